"""Rigorous ranges of expressions: an interval for a real one, a disc for a complex one."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.bound.removable import enclose_cells
from netwright.bound.supremum import grid, supremum
from netwright.domain import Disc, Domain, Interval, Region, Round
from netwright.errors import InputError, OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.enclose import enclose
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr, fold, ordered
from netwright.expr.interval import Intervals
from netwright.expr.taylor import UP, Model, basis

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
        return model.range.hi, model.coefficients[0] - model.rest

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


def constant_ball(e: Expr) -> tuple[complex, float]:
    """A centre and radius for an expression without variables."""
    (x, dx), (y, dy) = (_interval(part, ()).ball() for part in al.parts(e))
    return complex(x[0], y[0]), float(dx[0] + dy[0]) * UP


def _interval(e: Expr, regions: Sequence[Region]) -> Intervals:
    shape = basis(1, 1)
    sides = [Intervals(*map(np.array, region.box())) for region in regions or [Interval(0, 0)]]
    return enclose([e], [Model.constant(shape, side) for side in sides])[0].range


def _disc(e: Expr, regions: Sequence[Region]) -> tuple[complex, float]:
    """Ball arithmetic, for a polynomial in the operands and their conjugates."""

    def times(a: tuple[complex, float], b: tuple[complex, float]) -> tuple[complex, float]:
        spread = abs(a[0]) * b[1] + abs(b[0]) * a[1] + a[1] * b[1]
        return a[0] * b[0], (spread + 4 * EPS * abs(a[0] * b[0])) * UP

    def rule(current: Expr, balls: list[tuple[complex, float]]) -> tuple[complex, float]:
        if not current.variables:
            return constant_ball(current)
        if current.op in ("var", "cvar"):
            region = regions[int(current.data[0])]
            return region.center, (region.radius + EPS * abs(region.center)) * UP
        if current.op == "conj":
            return balls[0][0].conjugate(), balls[0][1]
        if current.op == "add":
            items = [
                times((float(q), 0), b) for q, b in zip(current.data, [(1, 0), *balls], strict=True)
            ]
            rounding = EPS * len(items) * sum(abs(c) for c, _ in items)
            return sum(c for c, _ in items), (sum(r for _, r in items) + rounding) * UP
        if current.op != "mul" or any(q < 0 or q.denominator > 1 for q in current.data):
            raise OutOfReachError("a complex value has no simple range")
        result: tuple[complex, float] = (1, 0)
        for ball, q in zip(balls, current.data, strict=True):
            for _ in range(int(q)):
                result = times(result, ball)
        return result

    return fold([e], rule, lambda current: not current.variables)[0]


def _squared_modulus(region: Region) -> tuple[float, float]:
    if isinstance(region, Round):
        offset = abs(region.center)
        least = max(region.inner - offset * UP, offset - region.radius * UP, 0)
        return least**2 / UP, (offset + region.radius) ** 2 * UP
    x, y = (Intervals(np.array([a]), np.array([b])) for a, b in zip(*region.box(), strict=True))
    square = abs(x) * abs(x) + abs(y) * abs(y)
    return square.lo[0], square.hi[0]


@lru_cache(maxsize=4096)
def local_range(local: Expr, regions: tuple[Region, ...]) -> tuple[complex, float] | Intervals:
    """The range of one operation whose operands vary independently."""
    function = len(regions) == 1 and regions[0].real
    if not local.real:
        if not function:
            return _disc(local, regions)
        centre = complex(*(sum(extent(p, Domain(regions))) / 2 for p in al.parts(local)))
        if not abs(centre) < np.inf:
            return 0, np.inf
        square = al.abs2(al.subtract(local, al.complex_number(centre)))
        return centre, extent(square, Domain(regions))[1] ** 0.5 * UP
    if function:
        lo, hi = extent(local, Domain(regions))
    elif local.op == "abs2":
        lo, hi = _squared_modulus(regions[0])
    elif local.op in ("re", "im"):
        lo, hi = (end[local.op == "im"] for end in regions[0].box())
    else:
        return _interval(local, regions)
    return Intervals(np.array([lo]), np.array([hi]))


@lru_cache(maxsize=1024)
def _tightened(whole: Expr, domain: Domain, lo: float, hi: float) -> tuple[float, float]:
    e, used = restrict(whole, domain)
    size = len(ordered([e]))
    if used.dimension > _MOST_DIMENSIONS or size > 120:
        return lo, hi
    # A sign that naive intervals lose is worth a long search: a division may follow.
    values = evaluate([e], list(used.sample(256, 0).T)).real
    sign_lost = lo <= 0 <= hi and (values.min() > 0 or values.max() < 0)
    low, high = extent(e, used, 12_000 if sign_lost and used.dimension <= 3 else 1000)
    return max(lo, low), min(hi, high)


def value_range(
    local: Expr, operands: Sequence[tuple[Expr, Region]], whole: Expr, domain: Domain
) -> Region:
    """The range of `whole`, which is `local` applied to the operands, each with its range.

    Where operands share a variable, a search over the domain tightens the naive range.
    """
    found = local_range(local, tuple(region for _, region in operands))
    try:
        if not isinstance(found, Intervals):
            return Disc(found[1] + TINY, found[0])
        lo, hi = float(found.lo[0]), float(found.hi[0])
        if sum(len(e.variables) for e, _ in operands) > len(whole.variables):
            lo, hi = _tightened(whole, domain, lo, hi)
        return Interval(lo, hi)
    except InputError:
        raise OutOfReachError(
            "part of the formula has no finite range that could be proved"
        ) from None
