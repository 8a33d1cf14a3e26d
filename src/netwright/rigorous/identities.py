"""Other forms of a formula, equal to it on its domain. A circuit may follow any of them.

Samples only choose among rewrites. Each rewrite rests on a proved range.
"""

import contextlib
import math
from collections.abc import Sequence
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
from netwright.rigorous.enclose import enclose_on_boxes
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.ranges import extent, restrict
from netwright.rigorous.taylor import TaylorModel

# A product whose factors' largest values multiply to this many times its own is cheaper through
# logarithms: the pieces of 1/s grow like the square root of that ratio, and of log(s) like its log.
_WIDE = 100.0


class _Facts:
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.columns = list(np.concatenate([domain.sample(256, 0), domain.decades(256)]).T)

    def seen(self, roots: Sequence[Expr]) -> Array:
        return evaluate(roots, self.columns).real

    def naive(self, e: Expr) -> tuple[float, float]:
        sides = [IntervalArray(a[None], b[None]) for a, b in zip(*self.domain.box, strict=True)]
        (found,) = enclose_on_boxes(al.realify((e,), self.domain.real, False), sides)
        return float(found.lo[0]), float(found.hi[0])

    def sign(self, e: Expr) -> int:
        """1 or -1 if a real expression is proved to have that strict sign, and otherwise 0."""
        values = self.seen([e])
        if not (e.real and (values.min() > 0 or values.max() < 0)):
            return 0
        lo, hi = self.naive(e)
        if lo <= 0 <= hi:
            lo, hi = extent(*restrict(e, self.domain), 500)
        return 1 if lo > 0 else -1 if hi < 0 else 0


def clamped(condition: Expr, yes: Expr, no: Expr, steepest: float) -> Expr:
    """where(c, a, b), provided that |a - b| <= K c for c > 0: b plus a - b clamped to K relu(c)."""
    room = al.scale(2.0 ** math.frexp(steepest)[1], al.call("relu", condition))
    above, below = (al.call("relu", al.linear([(s, yes), (-s, no), (-1, room)])) for s in (1, -1))
    return al.linear([(1, yes), (-1, above), (1, below)])


def _joining_slope(condition: Expr, gap: Expr, facts: _Facts) -> float:
    """A bound on |gap / c|, or infinity. If c = q (x - r) and the gap vanishes at x = r, the mean
    value theorem bounds it by the gap's slope in x over |q|, between x and r."""
    domain = facts.domain
    for q, x in al.terms(condition)[1] if all(domain.real) and gap.real else ():
        root = al.linear([(1, x), (-1 / q, condition)])
        if x.op != "var" or x.variables <= root.variables:
            continue
        with contextlib.suppress(ZeroDivisionError, InputError, OutOfReachError):
            if expand(al.replace([gap], {x: root})[0]) is not al.ZERO:
                continue
            (k,), regions = x.variables, list(domain.regions)
            ends = [*facts.naive(root), domain.box[0][k], domain.box[1][k]]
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
    facts = _Facts(domain)

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op == "var" and not (region := domain.regions[int(e.data[0])]).radius:
            lo, hi = region.box()
            return al.number(lo[0]) if lo == hi else e
        if e.op in SWITCHES and (sign := facts.sign(args[0])):
            if e.op == "where":
                return args[1] if sign > 0 else args[2]
            return al.scale(sign if e.op == "abs" else max(sign, 0), args[0])
        if e.op == "where" and len(e.variables) > 1:
            steepest = _joining_slope(args[0], al.subtract(*args[1:]), facts)
            if steepest < math.inf:
                return clamped(args[0], args[1], args[2], steepest)
        if e.op == "atan2" and facts.sign(args[1]) > 0:
            return al.call("atan", al.divide(*args))
        return al.rebuild(e, args)

    return tuple(fold(roots, rule))


def _log_sum(logs: list[Expr]) -> Expr:
    """log(e^a + e^b) = (a + b + softplus(a - b) + softplus(b - a)) / 2, in a balanced tree."""
    if len(logs) == 1:
        return logs[0]
    a, b = _log_sum(logs[: len(logs) // 2]), _log_sum(logs[len(logs) // 2 :])
    bends = (al.call("softplus", al.subtract(*pair)) for pair in ((a, b), (b, a)))
    return al.scale(HALF, al.add(a, b, *bends))


def _logarithm(e: Expr, facts: _Facts) -> Expr:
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


def _has_positive_terms(e: Expr, facts: _Facts) -> bool:
    constant, items = al.terms(e)
    return constant >= 0 and all(q > 0 and facts.sign(term) > 0 for q, term in items)


def _ceiling(e: Expr, facts: _Facts) -> float:
    """A bound on a product of positive factors. A divisor is at least each of its own terms."""
    bounds = [facts.naive(e)[1]]
    for base, q in al.factors(e):
        if q < 0 and base.op == "add" and _has_positive_terms(base, facts):
            terms = (al.scale(*item) for item in al.terms(base)[1])
            bounds += [facts.naive(al.product([(e, 1), (base, -q), (t, q)]))[1] for t in terms]
    return min(bounds)


@lru_cache(maxsize=4)
def through_logarithms(roots: tuple[Expr, ...], domain: Domain) -> tuple[Expr, ...]:
    """Each wide product of positive factors, as the exponential of a sum of logarithms."""
    facts = _Facts(domain)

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
        top = _ceiling(core, facts)
        if core.op != "mul" or not 0 < top < math.inf:
            return e
        # The sum is below `level`. Saying so keeps its exponential's range and slope small.
        level = al.number(math.ceil(8 * math.log(top) + 0.01) / 8)
        room = al.call("relu", al.subtract(level, _logarithm(core, facts)))
        return al.multiply(al.divide(e, core), al.call("exp", al.subtract(level, room)))

    return tuple(fold(settled(roots, domain), rule))
