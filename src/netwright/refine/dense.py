"""A small dense network as a vector of real parameters, with its exact Jacobian.

Arrays of values are (parts, units, points), so that every inner loop runs along the points. A
layer's parameters are (parts, units, inputs + 1): real parts, then imaginary ones, biases last.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netwright.arrays import Array
from netwright.jit import compile_function
from netwright.refine.terrain import Terrain
from netwright.runtime.elementwise import elementwise
from netwright.runtime.lanes import LANES, filled, load, store


@compile_function
def _affine(w: Array, a: Array, z: Array) -> None:
    parts, inputs, count = a.shape
    for i in range(w.shape[1]):
        for p in range(0, count, LANES):
            real, imaginary = filled(w[0, i, inputs]), filled(w[parts - 1, i, inputs])
            for j in range(inputs):
                x = load(a, (0, j, p))
                real += x * w[0, i, j]
                if parts == 2:
                    y = load(a, (1, j, p))
                    real -= y * w[1, i, j]
                    imaginary += y * w[0, i, j] + x * w[1, i, j]
            store(z, (parts - 1, i, p), imaginary)
            store(z, (0, i, p), real)


@compile_function
def _differentiate(g: Array, a: Array, rows: Array, start: int) -> None:
    """Each parameter's row of the Jacobian, from the derivatives `g` in the layer's sums."""
    (parts, inputs, count), row = a.shape, 0
    for part in range(parts):
        for i in range(g.shape[1]):
            for j in range(inputs + 1):
                for p in range(0, count, LANES):
                    value = load(g, (part, i, p))
                    if j < inputs:
                        value *= load(a, (0, j, p))
                        if parts == 2:
                            other = load(g, (1 - part, i, p)) * (1 - 2.0 * part)
                            value += other * load(a, (1, j, p))
                    store(rows, (row, start + p), value)
                row += 1


@compile_function
def _back(w: Array, g: Array, slopes: Array, before: Array) -> None:
    """The derivatives in the sums of the layer before, whose activation has these slopes."""
    parts, units, count = g.shape
    for j in range(before.shape[1]):
        for p in range(0, count, LANES):
            real = imaginary = filled(0.0)
            for i in range(units):
                x = load(g, (0, i, p))
                real += x * w[0, i, j]
                if parts == 2:
                    y = load(g, (1, i, p))
                    real += y * w[1, i, j]
                    imaginary += y * w[0, i, j] - x * w[1, i, j]
            for part in range(parts):
                value = real * load(slopes, (part, j, p))
                if parts == 2:
                    value += imaginary * load(slopes, (2 + part, j, p))
                store(before, (part, j, p), value)


def padded(rows: Array) -> Array:
    """Repeated, to a length that the vector instructions take."""
    return np.resize(rows, -(-len(rows) // LANES) * LANES)


@dataclass(frozen=True, eq=False)
class Pass:
    """A forward pass. Each hidden layer has a row for each root of `Terrain.graph`."""

    inputs: Array
    hidden: list[Array]
    outputs: Array


@dataclass(frozen=True, eq=False)
class Dense:
    terrain: Terrain
    sizes: tuple[int, ...]  # the inputs, then each layer's units
    rounding: float = 0.0  # of the corners of a piecewise-linear activation
    margins: tuple[Array, ...] = ()  # for each hidden unit, in place of the terrain's

    @cached_property
    def _spans(self) -> list[tuple[slice, tuple[int, int, int]]]:
        shapes = [(self.terrain.parts, b, a + 1) for a, b in itertools.pairwise(self.sizes)]
        ends = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        return [(slice(*pair), shape) for pair, shape in zip(ends, shapes, strict=True)]

    @property
    def parameters(self) -> int:
        return self._spans[-1][0].stop

    def split(self, w: Array) -> list[Array]:
        """Views of each layer's parameters."""
        return [w[span].reshape(shape) for span, shape in self._spans]

    def forward(self, w: Array, x: Array) -> Pass:
        parts, graph, hidden, a = self.terrain.parts, self.terrain.graph, [], x
        assert x.shape[2] % LANES == 0
        *inner, last = self.split(w)
        activate = elementwise(graph, parts)
        for layer in inner:
            z = np.empty((parts, layer.shape[1], x.shape[2]))
            _affine(layer, a, z)
            hidden.append(np.empty((len(graph), *z.shape[1:])))
            activate(z, self.rounding + 1e-12, hidden[-1])  # so that no slope is 0 / 0
            a = hidden[-1][:parts]
        outputs = np.empty((parts, self.sizes[-1], x.shape[2]))
        _affine(last, a, outputs)
        return Pass(x, hidden, outputs)

    def clearances(self, run: Pass) -> list[Array]:
        """For each hidden layer: by unit and point."""
        return [layer[self.terrain.parts * (1 + self.terrain.parts)] for layer in run.hidden]

    def shortfalls(self, run: Pass) -> list[Array]:
        """Of the clearances from their margins. The square of one is an *intrusion*."""
        margins = self.margins or [np.array(self.terrain.margin)] * len(run.hidden)
        return [np.maximum(m - c, 0) for m, c in zip(margins, self.clearances(run), strict=True)]

    def differentiate(
        self, w: Array, run: Pass, seed: Array, into: Array, start: int, intrusion: float = 0.0
    ) -> None:
        """Fill columns of `into` from `start`: at each point, the gradient of sum(seed * outputs)
        plus `intrusion` times the sum of the intrusions."""
        parts, g, layers = self.terrain.parts, seed, self.split(w)
        slopes, shortfalls = (
            slice(parts, parts + parts**2),
            self.shortfalls(run) if intrusion else [],
        )
        for k in range(len(layers) - 1, 0, -1):
            below = run.hidden[k - 1]
            _differentiate(g, below[:parts], into[self._spans[k][0]], start)
            after, g = g, np.empty_like(below[:parts])
            _back(layers[k], after, below[slopes], g)
            if intrusion:
                g -= 2 * intrusion * shortfalls[k - 1] * below[-parts:]
        _differentiate(g, run.inputs, into[self._spans[0][0]], start)


def to_planes(rows: Array, parts: int) -> Array:
    """Rows of real or complex values, as (parts, columns, rows)."""
    return np.array([rows.real.T, rows.imag.T][:parts], float, order="C")


def from_planes(planes: Array) -> Array:
    return planes[0] + 1j * planes[1] if len(planes) == 2 else planes[0]


def packed(layers: list[Array], parts: int) -> Array:
    """The parameters of layers that each have their biases in a last column."""
    return np.concatenate([to_planes(layer.T, parts).ravel() for layer in layers])
