"""Following another framework's operations, one by one, until they spell out a perceptron.

A tensor is followed as an array of *places*: which unit of which example point each entry is.
Operations that only rearrange entries are run on that array by the framework itself.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from netwright.arrays import Array
from netwright.errors import InputError
from netwright.expr import algebra as al
from netwright.expr.evaluate import constant
from netwright.expr.parse import parse
from netwright.model.activation import Activation, as_activation
from netwright.model.catalogue import CATALOGUE
from netwright.model.network import Network, check_size

_POINT = 2**32  # a place is point * _POINT + unit
_LONGEST_FORMULA = 10_000
_MOST_CANCELLED = 1000  # how much larger than a float32 layer's terms those folded into it may be
GELU_BY_TANH = "({0}*(1+tanh(sqrt(2/pi)*({0}+0.044715*{0}**3)))/2)"
ADVICE = "Give dense layers and elementwise activations, with no skip connection."


class UnsupportedError(Exception):
    """Internal: an operation has no place in a perceptron. The message may say why."""


@dataclass(frozen=True, eq=False)
class _Sums:
    """weight @ (the activated units `before`, or the inputs) + bias. None is the identity."""

    before: tuple[_Sums, Activation] | None
    weight: Array | None
    bias: Array
    constants: Array  # the sizes of all that has been added up into `bias`

    @property
    def matrix(self) -> Array:
        if self.weight is not None:
            return self.weight
        check_size(0, 0, len(self.bias) ** 2)
        return np.eye(len(self.bias))

    def mapped(self, matrix: Array, shift: Any) -> _Sums:
        weight = matrix if self.weight is None else matrix @ self.weight
        constants = np.abs(matrix) @ self.constants + np.abs(shift)
        return _Sums(self.before, weight, matrix @ self.bias + shift, constants)

    def scaled(self, units: Array, gain: Any, shift: Any) -> _Sums:
        """Some of the units, each times its gain and plus its shift."""
        gain = np.broadcast_to(gain, units.shape)
        same = np.array_equal(units, np.arange(len(self.bias))) and np.all(gain == 1)
        weight = self.weight if same else gain[:, None] * self.matrix[units]
        constants = np.abs(gain) * self.constants[units] + np.abs(shift)
        return _Sums(self.before, weight, gain * self.bias[units] + shift, constants)


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor whose entries are `formula` of the sums at `places`."""

    sums: _Sums
    places: Array
    variable: str  # of the formula: z in a complex network, and x in a real one
    formula: str
    points: int  # in the example batch

    @staticmethod
    def of_inputs(points: int, shape: Sequence[int], variable: str = "x") -> Signal:
        count = math.prod(shape) // points
        check_size(0, count, count * points)
        places = np.add.outer(np.arange(points) * _POINT, np.arange(count)).reshape(shape)
        return Signal(
            _Sums(None, None, np.zeros(count), np.zeros(count)), places, variable, variable, points
        )

    def _settled(self) -> _Sums:
        """The same values as plain sums: the formula is folded in, or becomes an activation."""
        if self.formula == self.variable:
            return self.sums
        count, shifts = (
            len(self.sums.bias),
            re.findall(rf"\({self.variable}\+\([^()]*\)\)", self.formula),
        )
        rest = self.formula.replace(shifts[0], "") if shifts else self.variable
        if not re.search(rf"\b{self.variable}\b", rest):  # a bias that is the same for each unit
            sums = self.sums.scaled(np.arange(count), 1, constant(parse(shifts[0][3:-1], {}).expr))
            return replace(
                self, sums=sums, formula=self.formula.replace(shifts[0], self.variable)
            )._settled()
        activation = as_activation(f"({self.formula})")
        symbol = al.variable(0, self.variable == "x")
        offset, items = al.terms(activation.expr)
        gain = al.divide(al.linear(pair for pair in items if pair[1].variables), symbol)
        if gain.variables:
            return _Sums((self.sums, activation), None, np.zeros(count), np.zeros(count))
        shift = al.linear((pair for pair in items if not pair[1].variables), offset)
        return self.sums.scaled(np.arange(count), constant(gain), constant(shift))

    def _fresh(self, sums: _Sums, places: Array) -> Signal:
        return replace(self, sums=sums, places=places, formula=self.variable)

    def scaled(self, gain: Any, shift: Any) -> Signal:
        """gain * self + shift, with NumPy's broadcasting. Each point must get the same."""
        check_size(0, 0, math.prod(np.broadcast_shapes(*map(np.shape, (self.places, gain, shift)))))
        places, gain, shift = np.broadcast_arrays(self.places, gain, shift)
        point = places.ravel() // _POINT
        order = np.argsort(point, kind="stable").reshape(len(np.unique(point)), -1)
        columns = [a.ravel()[order] for a in (places % _POINT, gain, shift)]
        if any((a != a[0]).any() for a in columns) or (point[order[:, 0]] != point[order].T).any():
            raise UnsupportedError("it treats the points of a batch differently")
        fresh = np.empty(places.size, int)
        fresh[order] = point[order] * _POINT + np.arange(order.shape[1])
        sums = self._settled().scaled(*(a[0] for a in columns))
        return self._fresh(sums, fresh.reshape(places.shape))

    def times(self, matrix: Array) -> Signal:
        """self @ matrix, where the last axis holds one point's values."""
        rows, sums = self.places.reshape(-1, matrix.shape[0]), self._settled()
        point, units = np.divmod(rows, _POINT)
        if matrix.ndim != 2 or (point[:, 0] != point.T).any() or (units != units[0]).any():
            raise UnsupportedError("it mixes the points of a batch, or is applied several times")
        sums = sums.scaled(units[0], 1, 0).mapped(matrix.T, 0)
        places = point[:, :1] * _POINT + np.arange(matrix.shape[1])
        return self._fresh(sums, places.reshape(*self.places.shape[:-1], -1))

    def rearranged(self, places: Array) -> Signal:
        return replace(self, places=np.asarray(places))


def literal(value: Any) -> str:
    """A Python number as it was typed, and an array's one value exactly."""
    if isinstance(value, int | float):
        return f"({float(value)!r})"
    distinct = np.unique(value)
    if len(distinct) != 1:
        raise UnsupportedError("it differs from unit to unit")
    z = complex(distinct[0])
    return f"({Decimal(z.real)}+{Decimal(z.imag)}*I)" if z.imag else f"({Decimal(z.real)})"


def elementwise(template: str, args: Sequence[Any]) -> Signal:
    """A formula with {0}, {1}, ... for the arguments, which are signals or constants."""
    signals = [a for a in args if isinstance(a, Signal)]
    shape = np.broadcast_shapes(*(np.shape(a.places if isinstance(a, Signal) else a) for a in args))
    check_size(0, 0, math.prod(shape))
    x, places = signals[0], np.broadcast_to(signals[0].places, shape)
    if any(s.sums is not x.sums or (s.places != places).any() for s in signals):
        raise UnsupportedError("it joins different units, as a skip connection does")
    formula = template.format(*(a.formula if isinstance(a, Signal) else literal(a) for a in args))
    if len(formula) > _LONGEST_FORMULA:
        raise UnsupportedError("its activation's formula is too long")
    return replace(x, places=places, formula=formula)


def arithmetic(symbol: str, a: Any, b: Any) -> Signal:
    """a + b, a - b, a * b or a / b. A constant that differs from unit to unit joins the layer."""
    x, c = (a, b) if isinstance(a, Signal) else (b, a)
    if isinstance(c, Signal) or np.size(c) == 1:
        return elementwise(f"({{0}}{symbol}{{1}})", [x, c] if symbol == "+" else [a, b])
    if symbol == "/" and x is b:
        raise UnsupportedError("it differs from unit to unit")
    if symbol in "*/":
        return x.scaled(c if symbol == "*" else 1 / c, 0)
    return x.scaled(1, c) if symbol == "+" else x.scaled(1, -c) if x is a else x.scaled(-1, c)


def _catalogued(activation: Activation) -> Activation:
    return next(
        (known for known in map(as_activation, CATALOGUE) if known == activation), activation
    )


def layers_of(output: Signal, single: bool) -> tuple[list[tuple[Array, Array]], list[Activation]]:
    """The layers, in float32 if `single`, and the activation after each but the last."""
    first_entries = np.unique(output.places // _POINT, return_index=True)[1]
    if len(first_entries) != output.points or np.any(np.diff(first_entries) < 0):
        raise UnsupportedError("it drops or reorders the points of a batch")
    chain, activations = [output.scaled(1, 0).sums], []
    while chain[-1].before:
        activations.append(chain[-1].before[1])
        chain.append(chain[-1].before[0])
    kind = np.result_type(np.float32 if single else float, 1j if output.variable == "z" else 1)
    for sums in chain:
        size = np.abs(sums.bias) + np.abs(sums.matrix).sum(axis=1)
        if single and np.any((sums.constants > _MOST_CANCELLED * size) & (size > 0)):
            raise InputError(
                "it adds large constants that cancel, and one float32 layer would hide their "
                "rounding. Fold them into the layer yourself, or use float64."
            )
    names = {activation: _catalogued(activation) for activation in set(activations)}
    layers = [(sums.matrix.astype(kind), sums.bias.astype(kind)) for sums in chain]
    return layers[::-1], [names[activation] for activation in activations[::-1]]


def as_network(layers: list[tuple[Array, Array]], activations: list[Activation]) -> Network:
    """`activations` has one for each layer but the last."""
    weight, bias = layers[-1]
    if len(set(activations)) <= 1:
        default = "modrelu" if np.iscomplexobj(weight) else "relu"
        return Network(layers, activations[0] if activations else default)
    if np.array_equal(weight, np.eye(len(bias))) and not bias.any():
        return Network(layers[:-1], activations)
    return Network(layers, [*activations, None])
