"""Symbolic derivatives of real graphs."""

from collections.abc import Sequence
from functools import lru_cache

from netwright.expr import algebra as al
from netwright.expr.graph import Expr, fold
from netwright.expr.ops import OPS
from netwright.expr.rewrite import expand_branches


@lru_cache(maxsize=1024)
def joins_up(e: Expr) -> bool:
    """Whether the branches of a `where` provably agree wherever its condition is 0.

    Solve the condition for one of its terms, substitute, and look for a literal 0.
    """
    condition, positive, otherwise = e.args
    for weight, term in al.terms(condition)[1]:
        solution = al.subtract(term, al.scale(1 / weight, condition))
        replacements = {term: solution}
        (base, q), *others = al.factors(term)
        if not others and q.denominator > 1 and solution.nonnegative:
            replacements[base] = al.power(solution, 1 / q)
        try:
            sides = al.replace([positive, otherwise], replacements)
        except ZeroDivisionError:
            continue
        if expand_branches(al.subtract(*sides)) is al.ZERO:
            return True
    return False


def derive(roots: Sequence[Expr], index: int) -> list[Expr]:
    """Partial derivatives in variable `index`.

    On a convex set where an enclosure of the result is finite, the root is Lipschitz with
    that constant: a step that may be there contributes an unbounded `jump`.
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
            step = al.ZERO if joins_up(e) else al.call("jump", e.args[0])
            return al.add(al.where(e.args[0], slopes[1], slopes[2]), step)
        if e.op == "mul":
            return al.linear(
                (q, al.product([*al.factors(e), (base, -1), (slope, 1)]))
                for (base, q), slope in zip(al.factors(e), slopes, strict=True)
                if slope is not al.ZERO
            )
        partials = OPS[e.op].partials(*e.args)
        return al.add(*(al.multiply(p, s) for p, s in zip(partials, slopes, strict=True)))

    return fold(roots, rule, is_constant)


@lru_cache(maxsize=256)
def jacobian(roots: tuple[Expr, ...], count: int) -> tuple[Expr, ...]:
    """Entry (i, k), in row-major order, is the derivative of root i in variable k."""
    columns = [derive(roots, k) for k in range(count)]
    return tuple(column[i] for i in range(len(roots)) for column in columns)
