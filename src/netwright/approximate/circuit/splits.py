"""Where a circuit should not fuse: at poles, roots and cusps, whose functions have no small block.

Samples choose among the splits. The checker composes the nodes again, so none needs trust.
"""

import math
from collections.abc import Sequence

import numpy as np

from netwright.approximate.circuit.decompose import (
    Chain,
    Decomposer,
    Recipe,
    T,
    applied,
    function_of,
    radicands,
)
from netwright.expr import algebra as al
from netwright.expr.algebra import HALF
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr
from netwright.expr.rewrite import is_polynomial
from netwright.model.activation import Activation
from netwright.model.program import HYPOTENUSE, QUOTIENT, RECIPROCAL
from netwright.rigorous.identities import Facts

_NEAR_POLE = 20.0  # the ratio of an argument's largest size to its least
# A polyline for 1 / s, with s in [1, r], has about sqrt((r - 1)^2 / (r * relative error)) / 4
# pieces. From this many, a chain of folds is smaller.
_MOST_PIECES = 35
_QUOTIENT_ROUNDINGS = 100  # a quotient's relative error is about this many times eps * r
_ROOT_ROUNDINGS = 1e7  # and a smooth sum's, which a root near 0 needs to be under its error squared


def saturates(activation: Activation) -> bool:
    slopes = activation.slopes(np.array([-101.3, -100.0, 100.0, 101.3]))[0]
    return not activation.is_complex and bool(np.abs(slopes).max() < 1e-3)


def _side(term: Expr) -> Expr | None:
    """The nonnegative root of a term, if the formula shows that it has one."""
    pairs = al.factors(term)
    signed = al.product((base, q / 2) for base, q in pairs if not base.nonnegative and q % 2 == 0)
    rest = al.product((base, q / 2) for base, q in pairs if base.nonnegative)
    root = al.multiply(al.call("abs", signed), rest)
    return root if al.power(root, 2) is term else None


def _root(items: Sequence[tuple[al.Rational, Expr]]) -> Expr:
    if len(items) > 1:
        return al.power(al.linear(items), HALF)
    side = _side(items[0][1])
    assert side
    return al.multiply(al.power(al.number(items[0][0]), HALF), side)


def _outside_root(e: Expr, base: Expr, g: Expr) -> tuple[Expr, Recipe | None] | None:
    """If g takes a root of its argument: that root, and unless it is e, the function of it."""
    for radicand in radicands(g):
        if (q := al.rational(al.divide(radicand, T))) and q > 0:
            root, side = al.power(al.scale(q, base), HALF), al.call("relu", T)
            (local,) = al.substitute([g], [al.scale(1 / q, al.power(side, 2))])
            return root, None if e is root else function_of(root, al.replace([local], {side: T})[0])
    return None


def _ratio(e: Expr, facts: Facts) -> float:
    sizes = np.abs(facts.seen([e]))
    return float(sizes.max() / sizes.min()) if sizes.min() > 0 else math.inf


class Unfuser(Decomposer):
    """Each corner, and each root that starts near 0, is a node for `iterations`."""

    def __init__(self, balanced: bool, facts: Facts) -> None:
        super().__init__(balanced)
        self.facts = facts

    def _link(self, e: Expr) -> Chain | None:
        return (e, T) if e.op in ("abs", "relu") else super()._link(e)

    def recipe(self, e: Expr) -> Recipe:
        if e.op in ("abs", "relu") and e.variables:
            return Recipe("iteration", al.call(e.op, T), e.args)
        base, g = (e.variables and self.chain(e)) or (e, T)
        found = _outside_root(e, base, g)
        if found and base.nonnegative and not self.facts.sign(base):
            return found[1] or Recipe("iteration", al.power(T, HALF), (al.power(e, 2),))
        return super().recipe(e)


class Splitter(Decomposer):
    """With a corner, |u| is exact. An activation that saturates comes near enough for a length."""

    def __init__(
        self, balanced: bool, facts: Facts, activation: Activation, relative: float, eps: float
    ) -> None:
        super().__init__(balanced)
        self.facts, self.relative, self.eps = facts, relative, eps
        self.rules = [self._off_pole]
        if activation.ramp:
            self.rules += [self._quotient, self._hypotenuse, self._cusp]
        elif saturates(activation) and relative**2 < _ROOT_ROUNDINGS * eps:
            self.rules.append(self._vanishing_length)
        self.used, self.smooth = False, set[Expr]()  # what is left of a function off its pole

    def recipe(self, e: Expr) -> Recipe:
        for rule in self.rules if e.real and e.variables and e not in self.smooth else ():
            if found := rule(e):
                self.used = True
                return found
        return super().recipe(e)

    def _off_pole(self, e: Expr) -> Recipe | None:
        """1 / (exp(t) - 1) is 1 / t times t / (exp(t) - 1), which is smooth."""
        for factor, q in al.factors(e):
            base, g = (factor.variables and self.chain(factor)) or (factor, T)
            if q > 0 or q.denominator > 1 or is_polynomial(g) or g.op == "mul":
                continue
            vanishes = evaluate([g], [np.zeros(1)])[0, 0] == 0
            if vanishes and self.facts.sign(base) and _ratio(base, self.facts) > _NEAR_POLE:
                smooth = applied((base, al.power(al.divide(g, T), q)))
                if (rest := al.divide(e, smooth)).variables:
                    self.smooth.add(smooth)
                    return Recipe("product", al.multiply(T, al.variable(1)), (smooth, rest))
        return None

    def _quotient(self, e: Expr) -> Recipe | None:
        below = [(b, -q) for b, q in al.factors(e) if q < 0 and b.variables]
        signs = [self.facts.sign(base) for base, _ in below]
        if not below or not all(signs):
            return None
        divisor = al.product((al.scale(s, b), q) for (b, q), s in zip(below, signs, strict=True))
        ratio, dividend = _ratio(divisor, self.facts), al.multiply(e, divisor)
        costly = (ratio - 1) ** 2 / ratio > (4 * _MOST_PIECES) ** 2 * self.relative
        if not costly or _QUOTIENT_ROUNDINGS * self.eps * ratio > self.relative:
            return None
        if dividend is al.ONE:
            return Recipe("quotient", RECIPROCAL, (divisor,))
        if not dividend.variables:
            return Recipe("sum", al.multiply(dividend, T), (al.divide(e, dividend),))
        return Recipe("quotient", QUOTIENT, (dividend, divisor))

    def _hypotenuse(self, e: Expr) -> Recipe | None:
        base, g = self.chain(e) or (e, T)
        items = al.terms(base)[1]
        if len(items) < 2 or not all(q > 0 and _side(term) for q, term in items):
            return None
        found = _outside_root(e, base, g)
        if not found or found[1]:
            return found and found[1]
        items = al.terms(al.power(e, 2))[1]
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return Recipe("hypotenuse", HYPOTENUSE, tuple(map(_root, halves)))

    def _vanishing_length(self, e: Expr) -> Recipe | None:
        found = self._hypotenuse(e)
        if not found:
            return None
        length = e if found.kind == "hypotenuse" else found.operands[0]
        return None if self.facts.sign(length) else found

    def _cusp(self, e: Expr) -> Recipe | None:
        """In one polyline, the steep slopes on the two sides of sqrt|t| would have to cancel."""
        base, g = self.chain(e) or (e, T)
        for radicand in radicands(g):
            if radicand.op == "abs":
                (local,) = al.replace([g], {radicand: al.variable(1)})
                if local.variables == {1}:
                    return function_of(applied((base, radicand)), al.substitute([local], [T, T])[0])
        return None
