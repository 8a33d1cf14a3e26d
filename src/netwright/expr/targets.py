"""Forms that a target is read into, since they can be enclosed where the typed ones cannot.

An activation keeps its typed form: exports run it operation by operation, and a saved ONNX file is
recognised by those operations.
"""

from collections.abc import Sequence

from netwright.expr import algebra as al
from netwright.expr.algebra import HALF, I
from netwright.expr.graph import Expr, fold
from netwright.expr.library import arg, exp


def exp_by_angles(z: Expr) -> Expr:
    """An angle in the exponent becomes a factor of its own, for `polar` to find."""
    items = al.terms(al.parts(z)[1])[1]
    turns = [al.multiply(I, term) for q, term in items if term.op == "atan2" and q == 1]
    return al.multiply(exp(al.subtract(z, al.add(*turns))), *map(exp, turns))


def polar(e: Expr) -> Expr:
    """In a product, |z| exp(I arg z) is z: smooth at 0, though its two factors are not."""
    constant, items = al.terms(e)
    powers = dict(al.factors(items[0][1])) if len(items) == 1 and not constant else {}
    for base, q in powers.items():
        if base.op == "abs2" and q >= HALF:
            (z,) = base.args
            direction = exp(al.multiply(I, arg(z)))
            if powers.get(direction) == 1:
                rest = [(b, p) for b, p in powers.items() if b is not direction]
                return al.scale(items[0][0], al.product([*rest, (base, -HALF), (z, 1)]))
    return e


def without_overflow(roots: Sequence[Expr]) -> list[Expr]:
    """log(1 + exp(u)) is softplus(u)."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op == "log" and (power := al.subtract(args[0], al.ONE)).op == "exp":
            return al.call("softplus", *power.args)
        return al.rebuild(e, args)

    return fold(roots, rule)
