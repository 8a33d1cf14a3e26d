"""A small dense network as a vector of real parameters, with its exact Jacobian.

Arrays of values are (parts, units, points), so that every inner loop runs along the points. A
layer's parameters are (parts, units, inputs + 1): real parts, then imaginary ones, biases last.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from netwright.arrays import Array
from netwright.jit import compile_function
from netwright.refine.terrain import Terrain
from netwright.runtime.elementwise import LANES, elementwise

_kernel = partial(compile_function, fastmath=True)


@_kernel
def _affine(w: Array, a: Array, z: Array) -> None:
    parts, inputs, count = a.shape
    for i in range(w.shape[1]):
        for part in range(parts):
            into = z[part, i]
            into[:] = w[part, i, inputs]
            for j in range(inputs):
                same, real = a[part, j], w[0, i, j]
                if parts == 1:
                    for p in range(count):
                        into[p] += real * same[p]
                else:
                    other, imaginary = a[1 - part, j], w[1, i, j] * (2 * part - 1)
                    for p in range(count):
                        into[p] += real * same[p] + imaginary * other[p]


@_kernel
def _differentiate(g: Array, a: Array, rows: Array, start: int) -> None:
    """Each parameter's row of the Jacobian, from the derivatives `g` in the layer's sums."""
    parts, inputs, count = a.shape
    units = g.shape[1]
    for part in range(parts):
        for i in range(units):
            first = (part * units + i) * (inputs + 1)
            for j in range(inputs + 1):
                into, own = rows[first + j, start : start + count], g[part, i]
                if j == inputs:
                    for p in range(count):
                        into[p] = own[p]
                elif parts == 1:
                    real = a[0, j]
                    for p in range(count):
                        into[p] = own[p] * real[p]
                else:
                    real, imaginary, other, sign = a[0, j], a[1, j], g[1 - part, i], 1 - 2 * part
                    for p in range(count):
                        into[p] = own[p] * real[p] + sign * other[p] * imaginary[p]


@_kernel
def _back(w: Array, g: Array, slopes: Array) -> Array:
    """The derivatives in the sums of the layer before, whose activation has these slopes."""
    parts, units, count = g.shape
    before, total = np.empty((parts, w.shape[2] - 1, count)), np.empty((parts, count))
    for j in range(w.shape[2] - 1):
        total[:] = 0
        for part in range(parts):
            into = total[part]
            for i in range(units):
                same, other, real = g[part, i], g[parts - 1 - part, i], w[0, i, j]
                imaginary = w[1, i, j] * (1 - 2 * part) if parts == 2 else 0.0
                for p in range(count):
                    into[p] += real * same[p] + imaginary * other[p]
        for part in range(parts):
            into = before[part, j]
            into[:] = 0
            for source in range(parts):
                carried, slope = total[source], slopes[source * parts + part, j]
                for p in range(count):
                    into[p] += carried[p] * slope[p]
    return before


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

    def intrusions(self, run: Pass) -> list[Array]:
        """For each hidden unit and point: the square of its clearance's shortfall."""
        row = self.terrain.parts * (1 + self.terrain.parts)
        return [np.maximum(self.terrain.margin - layer[row], 0) ** 2 for layer in run.hidden]

    def differentiate(
        self, w: Array, run: Pass, seed: Array, into: Array, start: int, intrusion: float = 0.0
    ) -> None:
        """Fill columns of `into` from `start`: at each point, the gradient of sum(seed * outputs)
        plus `intrusion` times the sum of the intrusions."""
        parts, g, layers = self.terrain.parts, seed, self.split(w)
        slopes = slice(parts, parts + parts**2)
        for k in range(len(layers) - 1, 0, -1):
            below = run.hidden[k - 1]
            _differentiate(g, below[:parts], into[self._spans[k][0]], start)
            g = _back(layers[k], g, below[slopes])
            if intrusion:
                depth = np.maximum(self.terrain.margin - below[slopes.stop], 0)
                g -= 2 * intrusion * depth * below[-parts:]
        _differentiate(g, run.inputs, into[self._spans[0][0]], start)


def to_planes(rows: Array, parts: int) -> Array:
    """Rows of real or complex values, as (parts, columns, rows)."""
    return np.array([rows.real.T, rows.imag.T][:parts], float, order="C")


def from_planes(planes: Array) -> Array:
    return planes[0] + 1j * planes[1] if len(planes) == 2 else planes[0]
