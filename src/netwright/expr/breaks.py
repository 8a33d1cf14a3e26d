"""Where a real graph may have a pole or a jump."""

from collections.abc import Sequence
from functools import lru_cache

from netwright.expr import algebra as al
from netwright.expr.graph import Expr, ordered
from netwright.expr.parse import instance
from netwright.expr.primitives import PRIMITIVES
from netwright.expr.rewrite import expand_branches


@lru_cache(maxsize=1024)
def joins_up(e: Expr) -> bool:
    """Whether the branches of a `where` agree at each zero of its condition at which both are
    defined. Solve the condition for one of its terms, substitute, and look for a literal 0."""
    condition, positive, otherwise = e.args
    for weight, term in al.terms(condition)[1]:
        solution = al.subtract(term, al.scale(1 / weight, condition))
        replacements = {term: solution}
        (base, q), *others = al.factors(term)
        # A root of 0 says only that its base is not positive.
        invertible = base.nonnegative or (al.rational(solution) or 0) > 0
        if not others and q.denominator > 1 and solution.nonnegative and invertible:
            replacements[base] = al.power(solution, 1 / q)
        try:
            sides = al.replace([positive, otherwise], replacements)
        except ZeroDivisionError:
            continue
        if expand_branches(al.subtract(*sides)) is al.ZERO:
            return True
    return False


@lru_cache(maxsize=4096)
def breaks(e: Expr) -> tuple[Expr, ...]:
    """Expressions off whose zeros this one node is continuous in its arguments.

    A negative root is undefined for a negative base too, so its break is the positive part.
    """
    if e.op == "mul":
        poles = ((base, q) for base, q in al.factors(e) if q < 0)
        return tuple(b if q.denominator == 1 else al.call("relu", b) for b, q in poles)
    if e.op == "where":
        return () if joins_up(e) else e.args[:1]
    if e.op in PRIMITIVES:
        return tuple(instance(text, e.args) for text in PRIMITIVES[e.op].breaks)
    return ()


def all_breaks(roots: Sequence[Expr]) -> list[Expr]:
    """Expressions at whose zeros a search should look for the graph's poles and jumps."""
    found = (c.args[0] if c.op == "relu" else c for e in ordered(roots) for c in breaks(e))
    return [c for c in dict.fromkeys(found) if c.variables]
