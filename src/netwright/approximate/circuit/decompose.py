"""A formula as sums, products of two, and fused functions of one real value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.graph import Expr, ordered

T = al.variable(0)
Chain = tuple[Expr, Expr]  # (base, g): the value is g with the real `base` put for T


@dataclass(frozen=True)
class Recipe:
    """`local`, with the operands put for its variables, is the node itself."""

    kind: str  # a key of `build._WEIGHTS`
    local: Expr
    operands: tuple[Expr, ...]


def is_affine(g: Expr) -> bool:
    return all(
        [pair for pair in al.factors(term) if pair[0].variables] in ([], al.factors(T))
        for _, term in al.terms(g)[1]
    )


def applied(chain: Chain) -> Expr:
    return al.substitute([chain[1]], [chain[0]])[0]


def function_of(base: Expr, g: Expr) -> Recipe:
    return Recipe("sum" if is_affine(g) else "function", g, (base,))


def radicands(g: Expr) -> Iterator[Expr]:
    for e in ordered([g]):
        yield from (base for base, q in al.factors(e) if q.denominator > 1 and base.variables)


def _split_constant(e: Expr) -> tuple[Expr, Expr]:
    """A term as a constant factor and the rest."""
    pairs = al.factors(e)
    return al.product(p for p in pairs if not p[0].variables), al.product(
        p for p in pairs if p[0].variables
    )


class Decomposer:
    def __init__(self, balanced: bool) -> None:
        self.balanced = balanced  # products as trees, which are shallower, or as chains
        self.chains: dict[Expr, Chain | None] = {}

    def chain(self, e: Expr) -> Chain | None:
        """The longest chain of one-variable operations that ends in `e`."""
        for current in ordered([e], self.chains.__contains__):
            if current.variables and current not in self.chains:
                self.chains[current] = self._link(current)
        return self.chains[e]

    def _link(self, e: Expr) -> Chain | None:
        links = [self.chains[a] for a in e.args if a.variables]
        bases = {link[0] if link else None for link in links}
        if len(bases) == 1 and (first := links[0]):
            inner = [link[1] if (link := self.chains.get(a)) else a for a in e.args]
            return first[0], al.rebuild(e, inner)
        if not e.real:
            return None
        if e.op == "add":
            varying = [(q, term) for q, term in al.terms(e)[1] if term.variables]
            base = al.linear((q / varying[0][0], term) for q, term in varying)
            return base, al.add(al.subtract(e, al.linear(varying)), al.scale(varying[0][0], T))
        if e.op != "mul":
            return e, T
        constant, core = _split_constant(e)
        groups = self._groups(core)[0]
        if len(groups) == 1:
            return groups[0][0], al.multiply(constant, groups[0][1])
        whole = all(q.denominator == 1 for q in core.data)
        common = math.gcd(*map(int, core.data)) if whole else 1
        base = al.product((b, q / common) for b, q in al.factors(core))
        return base, al.multiply(constant, al.power(T, common))

    def _groups(self, e: Expr) -> tuple[list[Chain], list[tuple[Expr, Fraction]]]:
        """A product's real factors, gathered by base; and its other factors."""
        powers, groups, others = dict(al.factors(e)), dict[Expr, Expr](), []
        # In sin(u)^2 / u^2 with u = x * y, the normal form has scattered u: gather it again.
        for factor in list(powers):
            link = self.chain(factor)
            if link and link[0].op == "mul" and all(b in powers for b in link[0].args):
                ratios = sorted(powers[b] / q for b, q in al.factors(link[0]))
                ratio = ratios[0] if ratios[0] < 0 else ratios[len(ratios) // 2]
                if ratio.denominator == 1 and ratios[0] * ratios[-1] > 0:
                    groups[link[0]] = al.multiply(groups.get(link[0], al.ONE), al.power(T, ratio))
                    for b, q in al.factors(link[0]):
                        powers[b] -= ratio * q
                    powers = {b: q for b, q in powers.items() if q}
        for factor, q in powers.items():
            if link := self.chain(factor):
                groups[link[0]] = al.multiply(groups.get(link[0], al.ONE), al.power(link[1], q))
            else:
                others.append((factor, q))
        return list(groups.items()), others

    def recipe(self, e: Expr) -> Recipe:
        if e.op in ("var", "cvar"):
            return Recipe("input", e, ())
        if not e.variables:
            return Recipe("sum", e, ())
        link = self.chain(e)
        if link and link[0] is not e:
            return function_of(*link)
        if e.op in ("conj", "re", "im", "abs2"):
            return Recipe(e.op, al.rebuild(e, [al.variable(0, False)]), e.args)
        if e.op == "add" or (e.op == "mul" and _split_constant(e)[0] is not al.ONE):
            return self._sum(e)
        if e.op != "mul":
            raise OutOfReachError(f"{e.op} of several variables has no node-by-node form")
        return self._product(e)

    def _sum(self, e: Expr) -> Recipe:
        constant, items = al.terms(e)
        fixed, functions = [al.number(constant)], dict[Expr, list[Expr]]()
        shares: dict[Expr, list[Expr]] = {}  # for each operand, multiples of T
        for q, term in items:
            factor, core = _split_constant(term)
            if not term.variables:
                fixed.append(al.scale(q, term))
            elif link := self.chain(core):
                functions.setdefault(link[0], []).append(al.scale(q, al.multiply(factor, link[1])))
            else:
                shares.setdefault(core, []).append(al.scale(q, al.multiply(factor, T)))
        for base, parts in functions.items():
            g = al.add(*parts)
            operand, share = (base, g) if is_affine(g) else (applied((base, g)), T)
            shares.setdefault(operand, []).append(share)
        for k, (operand, parts) in enumerate(shares.items()):
            fixed += al.substitute(parts, [al.variable(k, operand.real)])
        return Recipe("sum", al.add(*fixed), tuple(shares))

    def _product(self, e: Expr) -> Recipe:
        groups, others = self._groups(e)
        items = [applied(group) for group in groups]
        if (
            len(others) == 1
            and not items
            and others[0][1] % 2 == 0
            and (self.balanced or others[0][1] == 2)
        ):
            half = al.power(others[0][0], others[0][1] / 2)
            return Recipe("product", al.power(al.variable(0, False), 2), (half,))
        if self.balanced and len(items) + len(others) > 1:
            items += [al.power(*pair) for pair in others]
        else:
            items += [base for base, q in others for _ in range(int(q))]
        # The largest factors first: few registers are live while they are computed.
        items.sort(key=lambda item: (not item.real and self.balanced, -len(ordered([item]))))
        cut = (len(items) + 1) // 2 if self.balanced else len(items) - 1
        left, right = al.multiply(*items[:cut]), al.multiply(*items[cut:])
        local = al.multiply(al.variable(0, left.real), al.variable(1, right.real))
        return Recipe("product", local, (left, right))


def decompose(roots: Sequence[Expr], decomposer: Decomposer) -> dict[Expr, Recipe]:
    """Every node that the roots need, operands first."""
    recipes, opened = dict[Expr, Recipe](), dict[Expr, Recipe]()
    stack = list(reversed(roots))
    while stack:
        e = stack[-1]
        if e in recipes:
            stack.pop()
        elif e in opened:
            if any(a not in recipes for a in opened[e].operands):
                raise OutOfReachError("the formula has no node-by-node form")
            recipes[stack.pop()] = opened[e]
        else:
            opened[e] = decomposer.recipe(e)
            stack += reversed(opened[e].operands)
    return recipes
