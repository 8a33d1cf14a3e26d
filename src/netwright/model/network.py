"""An ordinary multilayer perceptron."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from netwright.arrays import Array, as_pairs, as_real_matrix, numbers, quiet
from netwright.errors import InputError
from netwright.model.activation import Activation, Layered, as_activation, layered
from netwright.model.domain import Domain
from netwright.model.regions import Round
from netwright.rigorous.rounding import Arithmetic
from netwright.runtime.engine import Chain, Engine

MAX_DEPTH = 200_000
MAX_UNITS = 2_000_000
MAX_WEIGHTS = 50_000_000

Layers = Sequence[tuple[Array, Array]]


def size_excess(depth: int, units: int, weights: int) -> str:
    """Which limit a network of this size would pass, if any."""
    for count, limit, name in (
        (depth, MAX_DEPTH, "layers"),
        (units, MAX_UNITS, "units"),
        (weights, MAX_WEIGHTS, "weights"),
    ):
        if count > limit:
            return f"{count:,} {name}, and the limit is {limit:,}"
    return ""


def check_size(depth: int, units: int, weights: int) -> None:
    if excess := size_excess(depth, units, weights):
        raise InputError(f"The network has {excess}. Use a smaller one.")


def _checked(layers: Any, is_complex: bool) -> tuple[tuple[Array, Array], ...]:
    try:
        check_size(len(layers), 0, 0)
        pairs = [(np.asarray(weight), np.asarray(bias)) for weight, bias in layers]
    except InputError:
        raise
    except (TypeError, ValueError):
        pairs = []
    kinds = {array.dtype for pair in pairs for array in pair}
    if not pairs or any(kind.kind not in "iufc" for kind in kinds):
        raise InputError("layers must be a sequence of (weight, bias) pairs of numeric arrays.")
    check_size(len(pairs), sum(b.size for _, b in pairs), sum(w.size for w, _ in pairs))
    if not is_complex and any(kind.kind == "c" for kind in kinds):
        raise InputError(
            "The weights are complex and the activation is real: use one written in z."
        )
    single = kinds <= {np.dtype(t) for t in (np.float16, np.float32, np.complex64)}
    dtype = np.result_type(np.float32 if single else np.float64, *[1j] * is_complex)
    result = []
    for k, (weight, bias) in enumerate(pairs):
        fits = weight.ndim == 2 and weight.size and bias.shape == weight.shape[:1]
        if not fits or (k and weight.shape[1] != len(pairs[k - 1][1])):
            raise InputError(
                f"Layer {k} has a weight shaped {weight.shape} and a bias shaped {bias.shape}. "
                "Give (out, in) and (out,), where in is the size of the layer before."
            )
        weight, bias = np.array(weight, dtype, order="C"), np.array(bias, dtype)
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise InputError(f"Layer {k} holds a NaN or an infinity: give finite weights.")
        weight.flags.writeable = bias.flags.writeable = False
        result.append((weight, bias))
    return tuple(result)


class Network:
    """Dense layers, with the activation after every layer but the last, on every unit.

    It keeps read-only copies of the arrays. To change a weight, build a new Network.

    Args:
        layers: (weight, bias) pairs, with each weight shaped (out, in).
        activation: A catalogue name, or a formula in z (complex) or x (real). Or a list with one
            for each layer, the last included, where None is the identity.
        clamp: If given, each input first moves to the nearest point of this domain.

    Raises:
        InputError: The arrays do not fit together, are not finite, or pass a limit of size.
    """

    def __init__(
        self,
        layers: Layers,
        activation: str | Activation | Sequence[str | Activation | None],
        clamp: Domain | None = None,
    ) -> None:
        each = activation.each if isinstance(activation, Layered) else activation
        self._activation = layered(each) if isinstance(each, list | tuple) else as_activation(each)
        self._layers = _checked(layers, self._activation.is_complex)
        if isinstance(each, list | tuple) and len(each) != self.depth:
            raise InputError(
                f"There are {len(each)} activations for {self.depth} layers. Give one for each, "
                "the last included, with None for the identity."
            )
        self.clamp = clamp
        self.dtype = self._layers[0][0].dtype
        self.inputs: int = self._layers[0][0].shape[1]
        self.outputs = len(self._layers[-1][1])
        if clamp and (
            len(clamp.regions) != self.inputs
            or not (self._activation.is_complex or all(clamp.real))
        ):
            raise InputError(
                f"clamp is {clamp}: give a region for each input, in the network's field."
            )

    @property
    def layers(self) -> Layers:
        return self._layers

    @property
    def activation(self) -> Activation:
        return self._activation

    @property
    def arithmetic(self) -> Arithmetic:
        clamps_discs = self.clamp and any(isinstance(r, Round) for r in self.clamp.regions)
        return replace(Arithmetic.of(self.dtype), input_roundings=24 if clamps_discs else 1)

    @property
    def sizes(self) -> list[int]:
        """The inputs, then each layer's units."""
        return [self.inputs, *(len(bias) for _, bias in self.layers)]

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def width(self) -> int:
        return max((len(bias) for _, bias in self.layers[:-1]), default=0)

    @property
    def units(self) -> int:
        return sum(len(bias) for _, bias in self.layers[:-1])

    @property
    def multiply_adds(self) -> int:
        """Real multiply-adds for one point: one for each weight that is not 0, or four."""
        return sum(int(np.count_nonzero(weight)) for weight, _ in self.layers) * (
            4 if self.activation.is_complex else 1
        )

    @property
    def weights(self) -> int:
        """How many are stored, biases included."""
        return sum(weight.size + bias.size for weight, bias in self.layers)

    @property
    def largest_weight(self) -> float:
        """Biases included."""
        return float(max(np.abs(array).max() for layer in self.layers for array in layer))

    def in_float64(self) -> Network:
        """The same weights, in double precision."""
        kind = np.result_type(self.dtype, float)
        layers = [(weight.astype(kind), bias.astype(kind)) for weight, bias in self.layers]
        return self if kind == self.dtype else Network(layers, self.activation, self.clamp)

    @cached_property
    def closed(self) -> Network:
        """The same function, with a last layer that is not activated: one more, if need be."""
        if not (isinstance(self.activation, Layered) and self.activation.each[-1]):
            return self
        identity = np.eye(self.outputs, dtype=self.dtype), np.zeros(self.outputs, self.dtype)
        return Network([*self.layers, identity], [*self.activation.each, None], self.clamp)

    def stages(self) -> list[Network]:
        """Networks of one activation each that compute this one in turn. The first one clamps."""
        if not isinstance(self.activation, Layered):
            return [self]
        layers, found, start = self.closed.layers, list[Network](), 0
        for activation, group in itertools.groupby(map(self.activation.at, range(len(layers) - 1))):
            stop = start + len(list(group))
            size = len(layers[stop - 1][1])
            identity = np.eye(size, dtype=self.dtype), np.zeros(size, self.dtype)
            last = layers[stop] if stop == len(layers) - 1 else identity
            found.append(
                Network([*layers[start:stop], last], activation, None if start else self.clamp)
            )
            start = stop
        return found or [Network(layers, self.activation.at(0), self.clamp)]

    def real_layers(self) -> Iterator[tuple[Array, Array]]:
        """The layers of `closed` in float64, acting on real and imaginary parts in turn."""
        kind = np.result_type(self.dtype, float)
        for weight, bias in self.closed.layers:
            yield as_real_matrix(np.asarray(weight, kind)), as_pairs(np.asarray(bias, kind))

    @cached_property
    def engine(self) -> Engine | Chain:
        engines = [Engine(stage.layers, stage.activation.graph) for stage in self.stages()]
        return Chain(engines) if len(engines) > 1 else engines[0]

    def digest(self) -> str:
        total = hashlib.sha256(self.activation.formula.encode())
        if self.clamp:
            total.update(str(self.clamp).encode())
        for weight, bias in self.layers:
            total.update(f"{weight.shape}{weight.dtype}".encode())
            for array in (weight, bias):
                total.update((array + 0).tobytes())  # adding 0 clears the sign of a zero
        return total.hexdigest()

    def rows(self, points: Any) -> tuple[Array, tuple[int, ...]]:
        """Points as rows, and the shape that their results should take."""
        try:
            array = numbers(points)
        except (TypeError, ValueError):
            array = np.array(None)
        if array.dtype.kind not in ("biufc" if self.activation.is_complex else "biuf"):
            kind = "numbers" if self.activation.is_complex else "real numbers"
            raise InputError(f"The points have dtype {array.dtype}: give an array of {kind}.")
        if self.inputs == 1 and (array.ndim < 2 or array.shape[-1] != 1):
            shape = array.shape if self.outputs == 1 else (*array.shape, self.outputs)
        elif array.ndim and array.shape[-1] == self.inputs:
            shape = (*array.shape[:-1], self.outputs)
        else:
            raise InputError(f"The points are shaped {array.shape}: give (points, {self.inputs}).")
        return array.reshape(-1, self.inputs), shape

    def __call__(self, points: Any) -> Any:
        if (
            type(points) is np.ndarray
            and points.shape[1:] == (self.inputs,)
            and points.dtype == self.dtype
            and not self.clamp
        ):
            return self.engine(np.ascontiguousarray(points))  # for one point, the rest would show
        rows, shape = self.rows(points)
        if self.clamp:
            with quiet():
                rows = self.clamp.nearest(rows.astype(np.result_type(rows, float)))
        return self.engine(np.ascontiguousarray(rows, self.dtype)).reshape(shape)[()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.layers, self.activation, self.clamp)

    def __repr__(self) -> str:
        return (
            f"Network({self.inputs} -> {self.outputs}, width {self.width}, depth {self.depth}, "
            f"{self.dtype}, {self.activation})"
        )
