"""Symbolic derivatives of real graphs."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.graph import Expr, fold
from netwright.expr.parse import instance
from netwright.expr.primitives import PRIMITIVES


def _power_rule(e: Expr, base: Expr, q: Fraction, slope: Expr) -> Expr:
    term = al.scale(q, al.product([*al.factors(e), (base, -1), (slope, 1)]))
    if 0 < q < 1 and not base.nonnegative:  # a root of a negative number is 0, and flat
        return al.where(al.scale(-1, base), al.ZERO, term)
    return term


def derive(roots: Sequence[Expr], index: int) -> list[Expr]:
    """Partial derivatives in variable `index`, valid almost everywhere.

    They say nothing of jumps or poles. An enclosure of one bounds the root's change only on
    a cell where `rigorous.continuity` shows the root to be continuous.
    """

    def is_constant(e: Expr) -> bool:
        return index not in e.variables

    def rule(e: Expr, slopes: list[Expr]) -> Expr:
        if is_constant(e):
            return al.ZERO
        if e.op == "var":
            return al.ONE
        if e.op == "add":
            return al.linear(zip(e.data[1:], slopes, strict=True))
        if e.op == "where":
            return al.where(e.args[0], slopes[1], slopes[2])
        if e.op == "mul":
            pairs = zip(al.factors(e), slopes, strict=True)
            return al.add(*(_power_rule(e, *pair, s) for pair, s in pairs if s is not al.ZERO))
        if not all(PRIMITIVES[e.op].slopes):
            raise OutOfReachError(f"the derivative of {e.op} has no formula here")
        partials = (instance(text, e.args) for text in PRIMITIVES[e.op].slopes)
        return al.add(*(al.multiply(p, s) for p, s in zip(partials, slopes, strict=True)))

    return fold(roots, rule, is_constant)


@lru_cache(maxsize=256)
def jacobian(roots: tuple[Expr, ...], count: int) -> tuple[Expr, ...]:
    """Entry (i, k), in row-major order, is the derivative of root i in variable k."""
    columns = [derive(roots, k) for k in range(count)]
    return tuple(column[i] for i in range(len(roots)) for column in columns)
