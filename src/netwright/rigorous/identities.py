"""Other forms of a formula, equal to it on its domain. A circuit may follow any of them.

Samples only choose among rewrites. Each rewrite rests on a proved range.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache

import numpy as np

from netwright.arrays import Array, quiet
from netwright.errors import InputError, OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.algebra import HALF
from netwright.expr.derive import derive
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import SWITCHES, Expr, fold
from netwright.expr.rewrite import expand
from netwright.model.domain import Domain
from netwright.model.regions import Interval
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.ranges import ceiling, extent, naive_range, restrict
from netwright.rigorous.taylor import TaylorModel

# A product whose factors' largest values multiply to this many times its own is cheaper through
# logarithms: the pieces of 1/s grow like the square root of that ratio, and of log(s) like its log.
_WIDE = 100.0
_MOST_SQUARES = 12  # that are completed under one root


class Facts:
    """What samples show, and what can be proved, of expressions on a domain."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.columns = list(np.concatenate([domain.sample(256, 0), domain.decades(256)]).T)

    def seen(self, roots: Sequence[Expr]) -> Array:
        return evaluate(roots, self.columns).real

    def sign(self, e: Expr) -> int:
        """1 or -1 if a real expression is proved to have that strict sign, and otherwise 0."""
        values = self.seen([e])
        if not (e.real and (values.min() > 0 or values.max() < 0)):
            return 0
        lo, hi = naive_range(e, self.domain)
        if lo <= 0 <= hi:
            lo, hi = extent(*restrict(e, self.domain), 500)
        return 1 if lo > 0 else -1 if hi < 0 else 0


def clamped(condition: Expr, yes: Expr, no: Expr, steepest: float) -> Expr:
    """where(c, a, b), provided that |a - b| <= K c for c > 0: b plus a - b clamped to K relu(c)."""
    room = al.scale(2.0 ** math.frexp(steepest)[1], al.call("relu", condition))
    above, below = (al.call("relu", al.linear([(s, yes), (-s, no), (-1, room)])) for s in (1, -1))
    return al.linear([(1, yes), (-1, above), (1, below)])


def _joints(condition: Expr, gap: Expr) -> Iterator[tuple[Fraction, Expr, Expr]]:
    """Each (q, x, r) such that the condition is q (x - r), and the gap vanishes at x = r."""
    for q, x in al.terms(condition)[1]:
        root = al.linear([(1, x), (-1 / q, condition)])
        if x.op == "var" and not x.variables <= root.variables:
            with contextlib.suppress(ZeroDivisionError, InputError, OutOfReachError):
                if expand(al.replace([gap], {x: root})[0]) is al.ZERO:
                    yield q, x, root


def _joining_slope(condition: Expr, gap: Expr, domain: Domain) -> float:
    """A bound on |gap / c|, or infinity. At a joint, the mean value theorem bounds it by the gap's
    slope in x over |q|, between x and r."""
    for q, x, root in _joints(condition, gap) if all(domain.real) and gap.real else ():
        with contextlib.suppress(ZeroDivisionError, InputError, OutOfReachError):
            (k,), regions = x.variables, list(domain.regions)
            ends = [*naive_range(root, domain), domain.box[0][k], domain.box[1][k]]
            regions[k] = Interval(min(ends), max(ends))
            wider = Domain(tuple(regions))
            whole = TaylorModel.coordinates(wider.box[0][None], wider.box[1][None], 1)
            if is_continuous((gap,), whole).all():
                return float(np.abs(extent(al.scale(1 / q, derive([gap], k)[0]), wider, 500)).max())
    return math.inf


@lru_cache(maxsize=4)
def settled(roots: tuple[Expr, ...], domain: Domain) -> tuple[Expr, ...]:
    """Without the variables that have one value, or the branches that the domain decides, or
    the branches of several variables that are proved to join up."""
    facts = Facts(domain)

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op == "var" and not (region := domain.regions[int(e.data[0])]).radius:
            lo, hi = region.box()
            return al.number(lo[0]) if lo == hi else e
        if e.op in SWITCHES and (sign := facts.sign(args[0])):
            if e.op == "where":
                return args[1] if sign > 0 else args[2]
            return al.scale(sign if e.op == "abs" else max(sign, 0), args[0])
        if e.op == "where" and len(e.variables) > 1:
            steepest = _joining_slope(args[0], al.subtract(*args[1:]), domain)
            if steepest < math.inf:
                return clamped(args[0], args[1], args[2], steepest)
        if e.op == "atan2" and facts.sign(args[1]) > 0:
            return al.call("atan", al.divide(*args))
        return al.rebuild(e, args)

    return tuple(fold(roots, rule))


@lru_cache(maxsize=4)
def hinged(roots: tuple[Expr, ...], domain: Domain) -> tuple[Expr, ...]:
    """Branches a and b of one variable that join at r, as a(r + h) + b(x - h) - a(r). There
    h = relu(c) / q is x - r on the side of a, and 0 on that of b."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        one = e.op == "where" and len(e.variables) == 1
        for q, x, root in _joints(args[0], al.subtract(*args[1:])) if one else ():
            h = al.scale(1 / q, al.call("relu", args[0]))
            places = (args[1], al.add(root, h)), (args[2], al.subtract(x, h)), (args[1], root)
            with contextlib.suppress(ZeroDivisionError, InputError, OutOfReachError):
                a, b, joint = (al.replace([branch], {x: at})[0] for branch, at in places)
                if np.isfinite(naive_range(al.abs2(joint), domain)).all():
                    return al.linear([(1, a), (1, b), (-1, joint)])
        return al.rebuild(e, args)

    return tuple(fold(settled(roots, domain), rule))


def _log_sum(logs: list[Expr]) -> Expr:
    """log(e^a + e^b) = (a + b + softplus(a - b) + softplus(b - a)) / 2, in a balanced tree."""
    if len(logs) == 1:
        return logs[0]
    a, b = _log_sum(logs[: len(logs) // 2]), _log_sum(logs[len(logs) // 2 :])
    bends = (al.call("softplus", al.subtract(*pair)) for pair in ((a, b), (b, a)))
    return al.scale(HALF, al.add(a, b, *bends))


def _logarithm(e: Expr, facts: Facts) -> Expr:
    """Of an expression that is proved to be positive."""
    constant, items = al.terms(e)
    if e.op == "exp":
        return e.args[0]
    if e.op == "mul" and all(facts.sign(base) > 0 for base in e.args):
        return al.linear((q, _logarithm(base, facts)) for base, q in al.factors(e))
    if e.op == "add" and len(e.variables) > 1 and _has_positive_terms(e, facts):
        logs = [al.add(al.call("log", al.number(q)), _logarithm(term, facts)) for q, term in items]
        return _log_sum([*logs, al.call("log", al.number(constant))] if constant else logs)
    return al.call("log", e)


def _has_positive_terms(e: Expr, facts: Facts) -> bool:
    constant, items = al.terms(e)
    return constant >= 0 and all(q > 0 and facts.sign(term) > 0 for q, term in items)


@lru_cache(maxsize=4)
def through_logarithms(roots: tuple[Expr, ...], domain: Domain) -> tuple[Expr, ...]:
    """Each wide product of positive factors, as the exponential of a sum of logarithms."""
    facts = Facts(domain)

    def rule(e: Expr, args: list[Expr]) -> Expr:
        e = al.rebuild(e, args)
        pairs = [(base, q) for base, q in al.factors(e) if base.real and base.variables]
        if len(pairs) < 2 or min(q for _, q in pairs) > 0 or len(e.variables) < 2:
            return e
        with quiet():
            values = facts.seen([al.power(*pair) for pair in pairs])
            kept = (values > 0).all(axis=0)
            logs = np.log(values[:, kept])
        if kept.sum() < 2 or logs.max(axis=0).sum() - logs.sum(axis=1).max() < math.log(_WIDE):
            return e
        core = al.product(pair for pair in pairs if facts.sign(pair[0]) > 0)
        top = ceiling(core, domain)
        if core.op != "mul" or not 0 < top < math.inf:
            return e
        # The sum is below `level`. Saying so keeps its exponential's range and slope small.
        level = al.number(math.ceil(8 * math.log(top) + 0.01) / 8)
        room = al.call("relu", al.subtract(level, _logarithm(core, facts)))
        return al.multiply(al.divide(e, core), al.call("exp", al.subtract(level, room)))

    return tuple(fold(settled(roots, domain), rule))


def _powers(term: Expr, of: Expr | None = None) -> list[Fraction]:
    return [q for base, q in al.factors(term) if of is None or of is base]


def _completed(radicand: Expr) -> Expr | None:
    """The same sum with its squares completed, if that shows it to be nonnegative."""
    squares, rest = list[Expr](), expand(radicand)
    while not rest.nonnegative:
        items = al.terms(rest)[1]
        pivots = [(q, e.args[0]) for q, e in items if q > 0 and _powers(e) == [2]]
        mixed = ((q, x, [(p, e) for p, e in items if _powers(e, x) == [1]]) for q, x in pivots)
        q, x, linear = next((found for found in mixed if found[2]), (0, al.ZERO, []))
        if not linear or len(squares) == _MOST_SQUARES:
            return None
        side = al.linear([(1, x), *((p / (2 * q), al.divide(e, x)) for p, e in linear)])
        squares.append(al.scale(q, al.power(side, 2)))
        rest = expand(fold([expand(al.subtract(rest, squares[-1]))], _as_sines)[0])
    return al.add(*squares, rest)


def _as_sines(e: Expr, args: list[Expr]) -> Expr:
    """cos^2 = 1 - sin^2."""
    if e.op != "mul":
        return al.rebuild(e, args)
    return al.product(
        (al.subtract(al.ONE, al.power(al.call("sin", *base.args), 2)), 1)
        if base.op == "cos" and q == 2
        else (base, q)
        for base, q in zip(args, e.data, strict=True)
    )


@lru_cache(maxsize=4)
def as_lengths(roots: tuple[Expr, ...], domain: Domain) -> tuple[Expr, ...]:
    """Each root of a quadratic form, as in the law of cosines, as the root of a sum of squares."""

    def radicand(base: Expr) -> Expr:
        if base.op == "add" and len(base.variables) > 1 and not base.nonnegative:
            with contextlib.suppress(OutOfReachError):
                return _completed(base) or base
        return base

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op == "mul":
            pairs = zip(args, e.data, strict=True)
            args = [radicand(base) if q.denominator > 1 else base for base, q in pairs]
        return al.rebuild(e, args)

    return tuple(fold(settled(roots, domain), rule))
