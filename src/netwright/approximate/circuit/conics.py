"""Hypotenuses and quotients from chains of |u|, which an activation with one corner makes exactly.

Their size grows with the logarithm of the accuracy and of the operands' ranges, however near
those come to the pole or the infinite slope. `prove.conics` has the identities.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netwright.approximate.circuit.decompose import T
from netwright.approximate.circuit.unary import fit_unary
from netwright.approximate.neuron import Neuron
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.model.domain import Domain
from netwright.model.program import Block, Builder, Form
from netwright.model.regions import Interval

_MOST_FOLDS = 28  # more would only fold the rounding
_TYPICAL_FOLDS = 8
_ROOM = 1.1  # between a bound and the range that must hold it, with its errors


@lru_cache(maxsize=1024)
def _absolute(neuron: Neuron, reach: float) -> Block:
    """f(u) + f(-u) is a multiple of |u|, and loses no digit near 0."""
    assert neuron.activation.ramp
    left, right = neuron.activation.ramp
    signs = np.array([1.0] if left == -right else [1.0, -1.0])
    outer = np.full((1, len(signs)), 2 * reach / (len(signs) * (right - left)))
    layers = signs[:, None] / reach, np.zeros(len(signs)), outer, np.zeros(1)
    return neuron.block(layers, Domain((Interval(-reach, reach),)), np.array([[0.0], [reach]]))


def _power_below(x: float) -> float:
    return math.ldexp(0.5, math.frexp(x)[1])


def _nearly_absolute(neuron: Neuron, reach: float, tol: float) -> Block:
    """With no corner: one fit on [-1, 1], scaled. Every fourth power of two shares its fit."""
    level = 16.0 ** math.floor(math.log(min(tol / reach, 1e-2), 16))
    unit = fit_unary(neuron, al.call("abs", T), Interval(-1, 1), level, 0.0, False).construction
    if not isinstance(unit, Block):
        raise OutOfReachError("the activation makes no corner")
    layers = unit.inner / reach, unit.bias, unit.outer * reach, unit.offset * reach
    return neuron.block(layers, Domain((Interval(-reach, reach),)), np.array([[0.0], [reach]]))


def _fold(
    builder: Builder, neuron: Neuron, u: Form, size: float, noise: float, tol: float = 0.0
) -> Form:
    reach = 2 * _power_below(_ROOM * size + neuron.room * noise)
    exact = neuron.activation.ramp
    block = _absolute(neuron, reach) if exact else _nearly_absolute(neuron, reach, tol)
    return Form.of(builder.step(block, u)[0])


@dataclass(frozen=True)
class Hypotenuse:
    """sqrt(x^2 + y^2), which is at most `size`, for x, y >= 0."""

    neuron: Neuron
    size: float

    @property
    def gains(self) -> list[float]:
        return [1.0, 1.0]

    def emit(self, builder: Builder, operands: list[int], tol: float, slack: list[float]) -> int:
        """Each fold halves the angle that (x, y) may make with the x axis."""
        (x, y), angle, growth = map(Form.of, operands), math.pi / 4, 1.0
        noise, each = 2 * sum(slack) + 1e3 * self.neuron.eps * self.size, 0.0
        if not self.neuron.activation.ramp:  # half of tol goes to the folds' own errors
            noise, each, tol = noise + tol, tol / _TYPICAL_FOLDS / 2, tol / 2
        while True:
            t = math.tan(angle)
            across, growth = y - x * t, growth / math.cos(angle)
            x = Form.of(builder.combine(x + y * t))
            if math.tan(angle / 2) ** 2 <= max(tol / self.size, self.neuron.eps):
                return builder.combine(x * (2 / (growth * (1 + math.cos(angle)))))
            y = _fold(builder, self.neuron, across, growth * self.size * t, noise, each)
            angle /= 2


@dataclass(frozen=True)
class Quotient:
    """x / s, which is at most `size`, for s in `divisor`; or with one operand, 1 / s."""

    neuron: Neuron
    size: float
    divisor: Interval
    operands: int

    @property
    def gains(self) -> list[float]:
        require(self.divisor.lo > 0, "a divisor could not be proved to keep its sign")
        return [1 / self.divisor.lo, self.size / self.divisor.lo][-self.operands :]

    def _perspective(self, builder: Builder, u: Form, s: Form, tol: float) -> Form:
        """u^2 / s, for |u| <= s / 2."""
        largest, total, h = self.divisor.hi, Form(), 0.5
        for _ in range(_MOST_FOLDS):
            folded = _fold(builder, self.neuron, u, h * largest, 1e3 * self.neuron.eps * largest)
            total, u = total + folded * h - s * (h * h / 4), folded - s * (h / 2)
            h /= 2
            if h * h * largest / 2 <= tol:
                break
        return Form.of(builder.combine(total + s * (h * h / 2)))

    def emit(self, builder: Builder, operands: list[int], tol: float, slack: list[float]) -> int:
        """Every weight is a short sum of powers of two, so that none is rounded."""
        s, least = Form.of(operands[-1]), max(self.divisor.lo - slack[-1], self.divisor.lo / 2)
        if self.operands == 1:  # (c - s / 2)^2 / s = c^2 / s - c + s / 4
            c = _power_below(least / _ROOM)
            square = self._perspective(builder, s * -0.5 + c, s, tol * c * c)
            return builder.combine((square + c - s * 0.25) * c**-2)
        a, c = _power_below(0.25 / (_ROOM * self.size)), _power_below(least / (4 * _ROOM))
        plus, minus = (  # (a x + c)^2 - (a x - c)^2 = 4 a c x
            self._perspective(builder, Form({operands[0]: a}, shift), s, tol * 2 * a * c)
            for shift in (c, -c)
        )
        return builder.combine((plus - minus) * (0.25 / (a * c)))
