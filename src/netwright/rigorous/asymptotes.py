"""A function of one variable on a half-line [start, inf): a straight line, and a bounded rest.

Intervals cannot see that x (1 + erf(x)) / 2 - x is small, since it is infinity times 0. So each
node is rewritten as a sum of powers of x, whose coefficients may hold new variables that range
over known intervals. Algebra then cancels the growing terms exactly.
"""

from fractions import Fraction

import numpy as np

from netwright.arrays import quiet
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.expr.derive import derive
from netwright.expr.graph import SWITCHES, Expr, fold
from netwright.expr.parse import instance
from netwright.expr.primitives import PRIMITIVES
from netwright.expr.rewrite import expand
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose, enclose_on_boxes
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP
from netwright.rigorous.taylor import TaylorModel, basis

_X = al.variable(0)
_DECAY = 6  # an exponential tail is bounded by this power of 1 / x


class _Tail:
    def __init__(self, start: float) -> None:
        self.start, self.sides = start, [IntervalArray(np.array([start]), np.array([np.inf]))]

    def range(self, e: Expr) -> IntervalArray:
        return enclose_on_boxes([e], self.sides)[0]

    def _unknown(self, values: IntervalArray) -> Expr:
        require(np.isfinite(values.magnitude[0]), "part of it grows or swings without bound")
        self.sides.append(values)
        return al.variable(len(self.sides) - 1)

    def _either_sign(self, size: IntervalArray) -> Expr:
        return self._unknown(IntervalArray(-size.hi, size.hi))

    def _near_limit(self, g: Expr, u: Expr) -> Expr:
        """For bounded u = c + d, the mean value theorem: g(u) = g(c) + g'(somewhere) d."""
        offset, items = al.terms(u)
        c = al.linear((pair for pair in items if not pair[1].variables), offset)
        between = self.range(u).hull(self.range(c))
        cell = [TaylorModel.constant(basis(1, 1), between)]
        slope = enclose(derive([g], 0), cell)[0].range
        if not (is_continuous([g], cell)[0] and np.isfinite(slope.magnitude[0])):
            return self._unknown(enclose([g], cell)[0].range)
        return al.add(
            al.substitute([g], [c])[0], al.multiply(self._unknown(slope), al.subtract(u, c))
        )

    def _power(self, u: Expr, q: Fraction) -> Expr:
        if q.denominator == 1 and q > 0:
            return al.power(u, q)
        offset, items = al.terms(u)
        degrees = [dict(al.factors(term)).get(_X, Fraction(0)) for _, term in items]
        degree = max(degrees + [Fraction(0)] * bool(offset), default=0)
        unit = expand(al.multiply(u, al.power(_X, -degree)))  # x is positive
        return al.multiply(al.power(_X, degree * q), self._near_limit(al.power(_X, q), unit))

    def _saturated(self, op: str, u: Expr) -> Expr:
        """If |u| >= r x and r start >= m, then exp(-|u|) <= exp(-r start) (start / x)^m."""
        primitive, rate = PRIMITIVES[op], self.range(expand(al.divide(u, _X)))
        asymptote, least = primitive.asymptotes[int(rate.lo[0] > 0)], abs(rate).lo
        rate = IntervalArray(least, least)
        if not (asymptote and least[0] * self.start >= _DECAY * UP):
            return self._unknown(self.range(al.call(op, u)))
        if primitive.slow:
            rest = al.divide(self._either_sign(rate.reciprocal()), _X)
        else:
            size = (rate * Fraction(-self.start)).increasing("exp") * 2
            fading = al.scale(Fraction(self.start) ** _DECAY, al.power(_X, -_DECAY))
            rest = al.multiply(
                self._unknown(size.hull(size * 0))
                if primitive.values[0] == 0
                else self._either_sign(size),
                fading,
            )
        return al.add(instance(asymptote, [u]), rest)

    def decide(self, e: Expr, args: list[Expr]) -> Expr:
        """A branch that is never taken goes first, since it may well grow without bound."""
        if e.op not in SWITCHES:
            return al.rebuild(e, args)
        sign = self.range(args[0])
        if not (sign.lo[0] > 0 or sign.hi[0] <= 0):
            return al.rebuild(e, args)
        branches = {"relu": [args[0], al.ZERO], "abs": [args[0], al.scale(-1, args[0])]}
        return branches.get(e.op, args[1:])[int(sign.hi[0] <= 0)]

    def rewrite(self, e: Expr, args: list[Expr]) -> Expr:
        if not e.variables or e.op in ("var", "add"):
            return al.rebuild(e, args)
        if e.op == "mul":
            factors = (self._power(u, q) for u, q in zip(args, e.data, strict=True))
            return expand(al.multiply(*factors))
        if e.op in SWITCHES and (decided := self.decide(e, args)) is not al.rebuild(e, args):
            return decided
        if e.op in SWITCHES or len(args) > 1:
            return self._unknown(self.range(al.rebuild(e, args)))
        if np.isfinite(self.range(args[0]).magnitude[0]):
            return expand(self._near_limit(al.call(e.op, _X), args[0]))
        return expand(self._saturated(e.op, args[0]))


def asymptote(e: Expr, end: float) -> tuple[Fraction, IntervalArray]:
    """A slope s and an interval that holds e - s x, from `end` outward, away from 0.

    Raises OutOfReachError if none is found.
    """
    tail, sign = _Tail(abs(end)), 1 if end > 0 else -1
    try:
        with quiet():
            outward = fold(al.substitute([e], [al.scale(sign, _X)]), tail.decide)
            (form,) = fold(outward, tail.rewrite)
            slope = next((q for q, term in al.terms(form)[1] if term is _X), Fraction(0))
            rest = tail.range(al.subtract(form, al.scale(slope, _X)))
    except ZeroDivisionError:
        raise OutOfReachError("it divides by something that fades away") from None
    require(np.isfinite(rest.magnitude[0]), "it does not approach a line whose slope is a fraction")
    return sign * slope, rest
