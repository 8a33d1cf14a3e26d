"""Real graphs on Taylor models. A result holds at each point where the graph is defined."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from operator import add

import numpy as np

from netwright.arrays import EPS, Array, quiet
from netwright.expr import series
from netwright.expr.graph import Expr
from netwright.expr.interval import Intervals
from netwright.expr.ops import HALF, Backend, interpret
from netwright.expr.taylor import UP, Basis, Model


def _smooth(x: Model, rule: Callable[[Intervals, int], series.Series], snap: bool) -> Model:
    """Taylor's theorem about the model's constant term, with Lagrange's remainder."""
    count, order = x.rest.size, x.basis.order
    centre = np.clip(x.coefficients[0], x.range.lo, x.range.hi)
    if snap and count >= 200:  # centres on a grid share their calls to Arb
        step = np.ldexp(1.0, np.frexp(np.clip(x.range.hi - x.range.lo, 1e-100, 1.0))[1] - 5)
        centre = np.round(centre / step) * step
    hull = x.range.hull(Intervals(centre, centre))
    both = Intervals(np.concatenate([centre, hull.lo]), np.concatenate([centre, hull.hi]))
    coefficients = rule(both, order + 2)
    reach = np.maximum(hull.hi - centre, centre - hull.lo) * UP
    error, middles = coefficients[-1].magnitude[count:], []
    for coefficient in coefficients[-2::-1]:
        middle, radius = coefficient[:count].ball()
        error = error * reach + radius
        middles.append(middle)
    result, rest = x.polynomial(centre, np.array(middles[::-1]))
    return Model.make(x.basis, result, (rest + error) * UP, coefficients[0][count:])


class Models(Backend):
    def __init__(self, shape: Basis, count: int) -> None:
        self.basis, self.count = shape, count

    def constant(self, lo: Array | float, hi: Array | float) -> Model:
        zeros = np.zeros(self.count)
        return Model.constant(self.basis, Intervals(zeros + lo, zeros + hi))

    def number(self, value: Fraction) -> Model:
        return Model.constant(self.basis, Intervals.of(value, self.count))

    def pi(self) -> Model:
        return Model.constant(self.basis, series.pi(self.count))

    def linear(self, constant: Fraction, weights: Sequence[Fraction], values: list[Model]) -> Model:
        items = [
            v if q == 1 else -v if q == -1 else v.times(Intervals.of(q, self.count))
            for q, v in zip(weights, values, strict=True)
        ]
        return reduce(add, [*items, self.number(constant)] if constant or not items else items)

    def power(self, x: Model, q: Fraction) -> Model:
        if q.denominator == 1 and q > 0:
            result: Model = super().power(x, q)
            return result
        return _smooth(x, partial(series.power, q=q), snap=False)

    def call(self, op: str, *args: Model) -> Model:
        if op in series.RULES:
            return _smooth(args[0], series.RULES[op], snap=op not in ("log", "asin"))
        result: Model = getattr(self, op)(*args)
        return result

    def _corner(self, x: Model, left: float, known: Intervals) -> Model:
        """max(x, left * x). Across the corner: the chord's slope, and the band around it."""
        lo, hi = x.range.lo, x.range.hi
        chord = np.clip(np.nan_to_num((hi - left * lo) / (hi - lo)), left, 1)
        slope = np.where(lo >= 0, 1.0, np.where(hi <= 0, left, chord))
        band = np.maximum((1 - slope) * hi, (left - slope) * lo) * UP
        band = np.where((lo >= 0) | (hi <= 0), 0.0, np.where(np.isnan(band), np.inf, band))
        return (x.times(Intervals(slope, slope)) + self.constant(0.0, band)).within(known)

    def relu(self, x: Model) -> Model:
        return self._corner(x, 0.0, x.range.clip(0, np.inf))

    def abs(self, x: Model) -> Model:
        return self._corner(x, -1.0, abs(x.range))

    def floor(self, x: Model) -> Model:
        return self.constant(np.floor(x.range.lo), np.floor(x.range.hi))

    def jump(self, x: Model) -> Model:
        size = np.where((x.range.lo > 0) | (x.range.hi < 0), 0.0, np.inf)
        return self.constant(-size, size)

    def where(self, condition: Model, a: Model, b: Model) -> Model:
        positive, otherwise = condition.range.lo > 0, condition.range.hi <= 0
        if not np.all(positive | otherwise):
            mean = (a + b).times(Intervals.of(HALF, self.count))
            either = mean.within(a.range.hull(b.range), (a - b).range.magnitude / 2)
            b = b.where(otherwise, either)
        return a.where(positive, b)

    def _direction(self, y: Model, x: Model, side: Model) -> Model:
        square = x * x + y * y
        whole = self.constant(-1.0, 1.0)
        ratio = side * self.power(square, -HALF)
        return ratio.within(ratio.range.meet(whole.range)).where(square.range.lo > 0, whole)

    def cosarg(self, y: Model, x: Model) -> Model:
        return self._direction(y, x, x)

    def sinarg(self, y: Model, x: Model) -> Model:
        return self._direction(y, x, y)

    def atan2(self, y: Model, x: Model) -> Model:
        half_turn = self.pi().where(y.range.lo >= 0, -self.pi())
        flat = self.call("atan", y * self.power(x, Fraction(-1)))
        steep = half_turn.times(Intervals.of(HALF, self.count))
        steep -= self.call("atan", x * self.power(y, Fraction(-1)))
        result = self.constant(-np.pi * (1 + EPS), np.pi * (1 + EPS))
        result = (flat + half_turn).where((x.range.hi < 0) & (y.range.lo >= 0), result)
        result = flat.where(x.range.lo > 0, result)
        upright = abs(y.range).lo > np.maximum(x.range.lo, 0)
        return steep.where(upright, result)


def enclose(roots: Sequence[Expr], inputs: Sequence[Model]) -> list[Model]:
    with quiet():
        return interpret(roots, Models(inputs[0].basis, inputs[0].rest.size), inputs)
