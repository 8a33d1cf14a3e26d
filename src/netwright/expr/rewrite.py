"""Rewrites that some passes ask for: expansion, and angles as ratios."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.algebra import HALF
from netwright.expr.graph import Expr, fold, ordered
from netwright.expr.interpret import Backend, interpret
from netwright.expr.library import modulus
from netwright.expr.parse import instance
from netwright.expr.primitives import PRIMITIVES

_MOST_TERMS = 4000


def _distribute(a: Expr, b: Expr) -> Expr:
    (a0, left), (b0, right) = al.terms(a), al.terms(b)
    if len(left) * len(right) > _MOST_TERMS:
        raise OutOfReachError(f"the expanded formula has more than {_MOST_TERMS} terms")
    left, right = [(a0, al.ONE), *left], [(b0, al.ONE), *right]
    return al.linear((p * q, al.multiply(s, t)) for p, s in left if p for q, t in right if q)


def expand(e: Expr) -> Expr:
    """Multiply out the sums and products at the top of `e`."""

    def is_leaf(current: Expr) -> bool:
        return current.op not in ("add", "mul")

    def rule(current: Expr, args: list[Expr]) -> Expr:
        if current.op != "mul":
            return current if is_leaf(current) else al.rebuild(current, args)
        result = al.ONE
        for (base, q), expanded in zip(al.factors(current), args, strict=True):
            if expanded.op == "add" and q.denominator == 1 and 0 < q <= 64:
                for _ in range(int(q)):
                    result = _distribute(result, expanded)
            else:
                result = _distribute(result, al.power(base, q))
        return result

    return fold([e], rule, is_leaf)[0]


def expand_branches(e: Expr) -> Expr:
    """Expand, after moving a sum inside its one `where`, so that its terms can cancel there."""
    branching = [term for _, term in al.terms(e)[1] if term.op == "where"]
    try:
        if len(branching) != 1:
            return expand(e)
        condition, *branches = branching[0].args
        sides = [expand(al.replace([e], {branching[0]: side})[0]) for side in branches]
    except OutOfReachError:
        return e
    return al.where(condition, *sides)


def is_polynomial(e: Expr) -> bool:
    """In the variables and their conjugates."""
    return all(
        current.op in ("var", "cvar", "add", "conj", "re", "im", "abs2")
        or (current.op == "mul" and all(_is_whole_power(*pair) for pair in al.factors(current)))
        for current in ordered([e])
        if current.variables
    )


def _is_whole_power(base: Expr, q: Fraction) -> bool:
    return not base.variables or (q > 0 and q.denominator == 1)


def one_argument_form(roots: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Angles and branches of several variables, by functions of one argument.

    The result equals the original wherever the second list, of denominators, is positive.
    """
    denominators = []

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op not in ("where", "atan2", "cosarg", "sinarg"):
            return al.rebuild(e, args)
        several = len(e.variables) > 1 or any(a.op == "cvar" for a in ordered(e.args))
        if e.op == "where" and several:
            condition, positive, otherwise = args
            slope = al.divide(al.subtract(positive, otherwise), condition)
            if is_polynomial(slope):
                return al.add(otherwise, al.multiply(al.call("relu", condition), slope))
        if e.op == "where" or not several:
            return al.rebuild(e, args)
        y, x = args
        whole = x.op == "re" and y.op == "im" and x.args == y.args
        radius = modulus(x.args[0] if whole else al.from_parts(x, y))
        denominators.append(al.add(radius, x) if e.op == "atan2" else radius)
        ratio = al.divide(x if e.op == "cosarg" else y, denominators[-1])
        return al.scale(2, al.call("atan", ratio)) if e.op == "atan2" else ratio

    return fold(roots, rule), denominators


@lru_cache(maxsize=256)
def bounded_form(graph: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """The same activation, with enclosures that stay small on cells that hold 0.

    x / |z| and y / |z| become single nodes, and a branch on the sign of x sees only its own side.
    """
    x, y = al.variable(0), al.variable(1)
    square = al.add(al.power(x, 2), al.power(y, 2))

    def rule(e: Expr, args: list[Expr]) -> Expr:
        e = al.rebuild(e, args)
        if e.op == "where" and e.args[0] is x and not is_polynomial(al.add(*e.args[1:])):
            sides = [al.scale(s, al.call("relu", al.scale(s, x))) for s in (1, -1)]
            pairs = zip(e.args[1:], sides, strict=True)
            return al.where(x, *(al.replace([branch], {x: side})[0] for branch, side in pairs))
        powers = dict(al.factors(e))
        for part, op in ((x, "cosarg"), (y, "sinarg")):
            if powers.get(square) == Fraction(-1, 2) and powers.get(part, 0) >= 1:
                return al.product([(e, 1), (part, -1), (square, 0.5), (al.call(op, y, x), 1)])
        return e

    return tuple(fold(graph, rule))


def _without(e: Expr, factor: Expr) -> Expr | None:
    """e / factor, if every branch and term of `e` has that factor."""
    if e.op in ("where", "add"):
        parts = [_without(a, factor) for a in e.args[e.op == "where" :]]
        found = [part for part in parts if part]
        if len(found) < len(parts) or (e.op == "add" and e.data[0]):
            return None
        return al.rebuild(e, [*e.args[: e.op == "where"], *found])
    return al.divide(e, factor) if dict(al.factors(e)).get(factor, 0) >= 1 else None


def _spell_out(roots: Sequence[Expr], spelled: tuple[str, ...]) -> list[Expr]:
    """Replace by its macro each primitive that is not among those `spelled`."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op in PRIMITIVES and e.op not in spelled and PRIMITIVES[e.op].macro:
            return _spell_out([instance(PRIMITIVES[e.op].macro, args)], spelled)[0]
        return al.rebuild(e, args)

    return fold(roots, rule)


@lru_cache(maxsize=256)
def _spelled_form(graph: tuple[Expr, ...], spelled: tuple[str, ...]) -> tuple[list[Expr], bool]:
    gains = {_without(e, al.variable(k)) for k, e in enumerate(graph)}
    gain = gains.pop() if len(graph) == 2 and len(gains) == 1 else None
    return _spell_out([gain] if gain else graph, spelled), gain is not None


def apply_graph(graph: tuple[Expr, ...], backend: Backend, inputs: Sequence[Any]) -> list[Any]:
    """An activation on a back end. If it is z times a real gain, the gain is computed once."""
    roots, is_gain = _spelled_form(graph, tuple(filter(backend.spells, PRIMITIVES)))
    values = interpret(roots, backend, inputs)
    return [x * values[0] for x in inputs] if is_gain else values


@lru_cache(maxsize=256)
def analytic_form(graph: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """As `bounded_form`. Also tanh(|z|) x / |z| becomes x times a function of |z|^2, in which
    form it is as smooth at 0 as it truly is."""
    x, y = al.variable(0), al.variable(1)
    square = al.add(al.power(x, 2), al.power(y, 2))
    saturated = al.call("tanh", al.power(square, HALF))

    def rule(e: Expr, args: list[Expr]) -> Expr:
        e = al.rebuild(e, args)
        powers = dict(al.factors(e))
        for part, op in ((x, "cosarg"), (y, "sinarg")):
            direction = al.call(op, y, x)
            if powers.get(saturated, 0) >= 1 and powers.get(direction, 0) >= 1:
                gain = al.call("tanh_gain", square)
                return al.product([(e, 1), (saturated, -1), (direction, -1), (part, 1), (gain, 1)])
        return e

    return tuple(fold(bounded_form(graph), rule))
