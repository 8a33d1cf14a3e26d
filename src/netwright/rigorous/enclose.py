"""Real graphs on Taylor models. A result holds at each point where the graph is defined."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from operator import add

import numpy as np

from netwright.arrays import EPS, TINY, Array, quiet
from netwright.expr import series
from netwright.expr.algebra import HALF
from netwright.expr.graph import Expr
from netwright.expr.interpret import Backend, interpret
from netwright.expr.primitives import PRIMITIVES
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP
from netwright.rigorous.taylor import Basis, TaylorModel, basis


def _smooth(
    x: TaylorModel, rule: Callable[[IntervalArray, int], series.Series], snap: bool
) -> TaylorModel:
    """Taylor's theorem about the model's constant term, with Lagrange's remainder."""
    count, order = x.remainder.size, x.basis.order
    centre = np.clip(x.coefficients[0], x.range.lo, x.range.hi)
    if snap and count >= 200:  # centres on a grid share their calls to Arb
        step = np.ldexp(1.0, np.frexp(np.clip(x.range.hi - x.range.lo, 1e-100, 1.0))[1] - 5)
        centre = np.round(centre / step) * step
    hull = x.range.hull(IntervalArray(centre, centre))
    both = IntervalArray(np.concatenate([centre, hull.lo]), np.concatenate([centre, hull.hi]))
    coefficients = rule(both, order + 2)
    reach = np.maximum(hull.hi - centre, centre - hull.lo) * UP
    error, middles = coefficients[-1].magnitude[count:], []
    for coefficient in coefficients[-2::-1]:
        middle, radius = coefficient[:count].ball()
        error = error * reach + radius + TINY
        middles.append(middle)
    result, remainder = x.polynomial(centre, np.array(middles[::-1]))
    return TaylorModel.make(x.basis, result, (remainder + error) * UP, coefficients[0][count:])


class _TaylorModels(Backend):
    def __init__(self, shape: Basis, count: int) -> None:
        self.basis, self.count = shape, count

    def constant(self, lo: Array | float, hi: Array | float) -> TaylorModel:
        zeros = np.zeros(self.count)
        return TaylorModel.constant(self.basis, IntervalArray(zeros + lo, zeros + hi))

    def number(self, value: Fraction) -> TaylorModel:
        return TaylorModel.constant(self.basis, IntervalArray.of(value, self.count))

    def pi(self) -> TaylorModel:
        return TaylorModel.constant(self.basis, IntervalArray.of(HALF, self.count).pi())

    def linear(
        self, constant: Fraction, weights: Sequence[Fraction], values: list[TaylorModel]
    ) -> TaylorModel:
        items = [
            v if q == 1 else -v if q == -1 else v.times(IntervalArray.of(q, self.count))
            for q, v in zip(weights, values, strict=True)
        ]
        return reduce(add, [*items, self.number(constant)] if constant or not items else items)

    def power(self, x: TaylorModel, q: Fraction) -> TaylorModel:
        if q.denominator == 1 and q > 0:
            result: TaylorModel = super().power(x, q)
            return result
        return _smooth(x, partial(series.power, q=q), snap=False)

    def call(self, op: str, *args: TaylorModel) -> TaylorModel:
        if op in PRIMITIVES and (rule := PRIMITIVES[op].series):
            return _smooth(args[0], rule, snap=not PRIMITIVES[op].domain)
        result: TaylorModel = getattr(self, op)(*args)
        return result

    def _corner(self, x: TaylorModel, left: float, known: IntervalArray) -> TaylorModel:
        """max(x, left * x). Across the corner: the chord's slope, and the band around it."""
        lo, hi = x.range.lo, x.range.hi
        chord = np.clip(np.nan_to_num((hi - left * lo) / (hi - lo)), left, 1)
        slope = np.where(lo >= 0, 1.0, np.where(hi <= 0, left, chord))
        band = np.maximum((1 - slope) * hi, (left - slope) * lo) * UP + TINY
        band = np.where((lo >= 0) | (hi <= 0), 0.0, np.where(np.isnan(band), np.inf, band))
        return (x.times(IntervalArray(slope, slope)) + self.constant(0.0, band)).within(known)

    def relu(self, x: TaylorModel) -> TaylorModel:
        return self._corner(x, 0.0, x.range.clip(0, np.inf))

    def abs(self, x: TaylorModel) -> TaylorModel:
        return self._corner(x, -1.0, abs(x.range))

    def floor(self, x: TaylorModel) -> TaylorModel:
        return self.constant(np.floor(x.range.lo), np.floor(x.range.hi))

    def where(self, condition: TaylorModel, a: TaylorModel, b: TaylorModel) -> TaylorModel:
        positive, otherwise = condition.range.lo > 0, condition.range.hi <= 0
        if not np.all(positive | otherwise):
            mean = (a + b).times(IntervalArray.of(HALF, self.count))
            either = mean.within(a.range.hull(b.range), (a - b).range.magnitude / 2)
            b = b.where(otherwise, either)
        return a.where(positive, b)

    def _direction(self, y: TaylorModel, x: TaylorModel, side: TaylorModel) -> TaylorModel:
        square = x * x + y * y
        whole = self.constant(-1.0, 1.0)
        ratio = side * self.power(square, -HALF)
        return ratio.within(ratio.range.meet(whole.range)).where(square.range.lo > 0, whole)

    def cosarg(self, y: TaylorModel, x: TaylorModel) -> TaylorModel:
        return self._direction(y, x, x)

    def sinarg(self, y: TaylorModel, x: TaylorModel) -> TaylorModel:
        return self._direction(y, x, y)

    def atan2(self, y: TaylorModel, x: TaylorModel) -> TaylorModel:
        half_turn = self.pi().where(y.range.lo >= 0, -self.pi())
        flat = self.call("atan", y * self.power(x, Fraction(-1)))
        steep = half_turn.times(IntervalArray.of(HALF, self.count))
        steep -= self.call("atan", x * self.power(y, Fraction(-1)))
        result = self.constant(-np.pi * (1 + EPS), np.pi * (1 + EPS))
        result = (flat + half_turn).where((x.range.hi < 0) & (y.range.lo >= 0), result)
        result = flat.where(x.range.lo > 0, result)
        upright = abs(y.range).lo > np.maximum(x.range.lo, 0)
        return steep.where(upright, result)


def enclose(roots: Sequence[Expr], inputs: Sequence[TaylorModel]) -> list[TaylorModel]:
    with quiet():
        return interpret(roots, _TaylorModels(inputs[0].basis, inputs[0].remainder.size), inputs)


def enclose_on_boxes(roots: Sequence[Expr], sides: Sequence[IntervalArray]) -> list[IntervalArray]:
    """The roots' ranges, by plain interval arithmetic."""
    inputs = [TaylorModel.constant(basis(1, 1), side) for side in sides]
    return [model.range for model in enclose(roots, inputs)]
