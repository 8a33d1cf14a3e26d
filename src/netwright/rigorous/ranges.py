"""Rigorous ranges of expressions: an interval for a real one, a disc for a complex one."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.errors import InputError, OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate, to_float
from netwright.expr.graph import Expr, fold, ordered
from netwright.model.domain import Domain
from netwright.model.regions import Disc, Interval, Region, Round
from netwright.rigorous.ball import Ball
from netwright.rigorous.enclose import enclose_on_boxes
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import UP, up
from netwright.rigorous.supremum import grid, supremum

_MOST_NODES = 120  # a longer formula takes longer to search than its range is worth
_MOST_DIMENSIONS = 8  # beyond this, splitting cells no longer tightens a range


def restrict(e: Expr, domain: Domain) -> tuple[Expr, Domain]:
    """The expression on just the variables that it uses."""
    used = sorted(e.variables) or [0]
    values = [al.ZERO] * len(domain.regions)
    for new, old in enumerate(used):
        values[old] = al.variable(new, domain.real[old])
    return al.substitute([e], values)[0], Domain(tuple(domain.regions[k] for k in used))


def _top(e: Expr, domain: Domain, width: float, budget: int) -> float:
    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        (model,) = enclose_cells((e,), domain, lo, hi, 2)
        return model.range.hi, model.coefficients[0] - model.remainder

    def enough(seen: float) -> float:  # close to the width, and close enough to keep the sign
        return seen + max(min(0.01 * width, 0.05 * abs(seen)), 1e-7 * width)

    start = grid(domain, 5 + min(domain.dimension, 3))
    return supremum(measure, domain, start, enough, budget=budget, rounds=16).upper


def extent(e: Expr, domain: Domain, budget: int = 2000) -> tuple[float, float]:
    """Bounds on a real expression, by branch and bound."""
    (graph,) = al.realify((e,), domain.real, False)
    values = evaluate([graph], list(domain.coordinates(domain.sample(64, 0)).T))
    width = float(np.ptp(np.nan_to_num(values, posinf=0, neginf=0)))
    return -_top(al.scale(-1, graph), domain, width, budget), _top(graph, domain, width, budget)


def constant_ball(e: Expr) -> Ball:
    """Around an expression without variables."""
    if (q := al.rational(e)) is not None:
        nearest = to_float(q)
        return Ball(nearest, up(EPS * abs(nearest)))
    ball = Ball.of(enclose_on_boxes(al.parts(e), [IntervalArray(np.zeros(1), np.zeros(1))]))
    return Ball(complex(ball.centre[0]), float(ball.radius[0]))


def _interval(e: Expr, regions: Sequence[Region]) -> IntervalArray:
    """Plain interval arithmetic, on the box around the regions."""
    domain = Domain(tuple(regions or [Interval(0, 0)]))
    sides = [IntervalArray(np.array([a]), np.array([b])) for a, b in zip(*domain.box, strict=True)]
    return enclose_on_boxes(al.realify((e,), domain.real, False), sides)[0]


def _disc(e: Expr, regions: Sequence[Region]) -> Ball:
    """Ball arithmetic, for a polynomial in the operands and their conjugates."""

    def rule(current: Expr, balls: list[Ball]) -> Ball:
        if not current.variables:
            return constant_ball(current)
        if current.op in ("var", "cvar"):
            return Ball.around(regions[int(current.data[0])])
        if current.op == "conj":
            return balls[0].conj()
        if current.op == "add":
            offset, *weights = (constant_ball(al.number(q)) for q in current.data)
            return sum((w * ball for w, ball in zip(weights, balls, strict=True)), offset)
        if current.op != "mul" or any(q < 0 or q.denominator > 1 for q in current.data):
            raise OutOfReachError("a complex value has no simple range")
        powers = zip(balls, current.data, strict=True)
        return reduce(Ball.__mul__, (ball for ball, q in powers for _ in range(int(q))))

    return fold([e], rule, lambda current: not current.variables)[0]


def _squared_modulus(region: Round) -> tuple[float, float]:
    offset = abs(region.center)
    least = max(region.inner - offset * UP, offset / UP - region.radius, 0)
    return max(least**2 / UP - TINY, 0), up((offset + region.radius) ** 2)


def _disc_of_curve(local: Expr, domain: Domain) -> Ball:
    """Around a complex function of one real operand."""
    centre = complex(*(sum(extent(p, domain)) / 2 for p in al.parts(local)))
    if not abs(centre) < np.inf:
        return Ball(0, np.inf)
    square = al.abs2(al.subtract(local, al.complex_number(centre)))
    return Ball(centre, up(extent(square, domain)[1] ** 0.5))


@lru_cache(maxsize=4096)
def local_range(local: Expr, regions: tuple[Region, ...]) -> Ball | IntervalArray:
    """The range of one operation whose operands vary independently."""
    function = len(regions) == 1 and regions[0].real
    if not local.real:
        return _disc_of_curve(local, Domain(regions)) if function else _disc(local, regions)
    if function:
        lo, hi = extent(local, Domain(regions))
    elif local is al.abs2(al.variable(0, False)) and isinstance(regions[0], Round):
        lo, hi = _squared_modulus(regions[0])
    else:
        return _interval(local, regions)
    return IntervalArray(np.array([lo]), np.array([hi]))


def naive_range(e: Expr, domain: Domain) -> tuple[float, float]:
    found = _interval(e, domain.regions)
    return float(found.lo[0]), float(found.hi[0])


def ceiling(e: Expr, domain: Domain) -> float:
    """A bound on |e|. If a divisor's terms are all positive, it is at least each of them."""
    forms = [e]
    for base, q in al.factors(e):
        constant, items = al.terms(base)
        terms = [al.scale(*item) for item in items] if q < 0 and base.op == "add" else []
        if constant >= 0 and all(naive_range(term, domain)[0] > 0 for term in terms):
            forms += [al.product([(e, 1), (base, -q), (term, q)]) for term in terms]
    return float(np.abs([naive_range(form, domain) for form in forms]).max(axis=1).min())


@lru_cache(maxsize=1024)
def _tightened(whole: Expr, domain: Domain, lo: float, hi: float) -> tuple[float, float]:
    e, used = restrict(whole, domain)
    size = len(ordered([e]))
    if used.dimension > _MOST_DIMENSIONS or size > _MOST_NODES:
        return lo, hi
    # A sign that naive intervals lose is worth a long search: a division may follow.
    values = evaluate([e], list(used.sample(256, 0).T)).real
    sign_lost = lo <= 0 <= hi and (values.min() > 0 or values.max() < 0)
    low, high = extent(e, used, 12_000 if sign_lost and used.dimension <= 3 else 1000)
    most = ceiling(e, used) if e.op == "mul" and min(e.data) < 0 else np.inf
    return max(lo, low, -most), min(hi, high, most)


def value_range(
    local: Expr, operands: Sequence[tuple[Expr, Region]], whole: Expr, domain: Domain
) -> Region:
    """The range of `whole`, which is `local` applied to the operands, each with its range.

    Where operands share a variable, or a disc has had to hold one, a search over the domain
    tightens the naive range.
    """
    found = local_range(local, tuple(region for _, region in operands))
    try:
        if isinstance(found, Ball):
            return Disc(found.radius, found.centre)
        lo, hi = float(found.lo[0]), float(found.hi[0])
        shared = sum(len(e.variables) for e, _ in operands) > len(whole.variables)
        if shared or any(e.args and not region.real for e, region in operands):
            lo, hi = _tightened(whole, domain, lo, hi)
        return Interval(lo, hi)
    except InputError:
        raise OutOfReachError(
            "part of the formula has no finite range that could be proved"
        ) from None
