"""Enclosures of a function of one variable across its removable singularities."""

import contextlib
import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial

from netwright.arrays import Array, quiet
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.derive import derive
from netwright.expr.graph import Expr, ordered
from netwright.model.domain import Domain
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose, enclose_on_boxes
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.taylor import TaylorModel
from netwright.rigorous.zeros import simplest, zeros

_MOST_ORDER = 6  # of a zero that is cancelled; the derivatives grow quickly

_EXTRA_TERMS = 4  # of the series of a short smooth ratio, past those that cancel
_SHORT = 20  # nodes

# Given x on a cell, and on an interval that holds both it and the singular point: one node.
Patch = Callable[[TaylorModel, TaylorModel], TaylorModel]


def _vanishes(e: Expr, at: Fraction) -> bool:
    try:
        return al.substitute([e], [al.number(at)])[0] is al.ZERO
    except ZeroDivisionError:
        return False


def _reduced(
    derivatives: list[Expr], order: int, at: Fraction, x: TaylorModel, hull: TaylorModel
) -> TaylorModel:
    """N(x) / (x - a)^k by Taylor's theorem, with N's last derivative taken on the hull. N's first
    k derivatives must vanish at a, and all but the last be continuous on the hull."""
    point = TaylorModel.constant(x.basis, IntervalArray.of(at, x.remainder.size))
    *central, _ = enclose(derivatives[order:], [point])
    last = enclose(derivatives[-1:], [hull])[0].range
    last = last.where(is_continuous(tuple(derivatives[:-1]), [hull]), last.everything())
    total = TaylorModel.constant(x.basis, last * Fraction(1, math.factorial(len(derivatives) - 1)))
    for k, value in reversed(list(enumerate(central, order))):
        term = value.range * Fraction(1, math.factorial(k))
        total = total * (x - point) + TaylorModel.constant(x.basis, term)
    return total


def _ratio(
    tops: list[Expr],
    bottoms: list[Expr],
    order: int,
    at: Fraction,
    x: TaylorModel,
    hull: TaylorModel,
) -> TaylorModel:
    """With all the derivatives given, or with the fewest where that is tighter."""
    quotient, found = al.divide(al.variable(0), al.variable(1)), []
    for count in {order + 1, len(tops)}:
        parts = [_reduced(series[:count], order, at, x, hull) for series in (tops, bottoms)]
        found += enclose([quotient], parts)
    return found[-1].where(found[-1].remainder < found[0].remainder, found[0])


def _entropy(
    base: Expr, p: Fraction, k: Fraction, others: Expr, x: TaylorModel, hull: TaylorModel
) -> TaylorModel:
    """u^p log(u)^k is monotone from its limit 0 up to u = exp(-k / p)."""
    u, rest = enclose([base, others], [hull])
    t = al.variable(0)
    end = IntervalArray(u.range.hi, u.range.hi)
    (value,) = enclose_on_boxes([al.product([(t, p), (al.call("log", t), k)])], [end])
    monotone = u.range.hi < 3.0 ** -float(k / p)
    bounds = (value.hull(value * 0) * rest.range).where(monotone, end.everything())
    return TaylorModel.constant(x.basis, bounds)


def _patch(e: Expr, at: Fraction) -> Patch | None:
    powers = dict(al.factors(e))
    for log, k in powers.items():
        base = log.args[0] if log.op == "log" else None
        if base and k > 0 and powers.get(base, 0) > 0 and _vanishes(base, at):
            others = al.product((b, q) for b, q in powers.items() if b not in (log, base))
            return partial(_entropy, base, powers[base], k, others)
    top = al.product((b, q) for b, q in powers.items() if q > 0)
    bottom = al.product((b, -q) for b, q in powers.items() if q < 0)
    rows = [[top, bottom]]
    while len(rows) <= _MOST_ORDER and all(_vanishes(part, at) for part in rows[-1]):
        rows.append(derive(rows[-1], 0))
    order = len(rows) - 1
    if not order:
        return None
    for _ in range(_EXTRA_TERMS if len(ordered(rows[0])) <= _SHORT else 0):
        with contextlib.suppress(OutOfReachError):  # a derivative with no formula
            rows.append(derive(rows[-1], 0))
    return partial(_ratio, [row[0] for row in rows], [row[1] for row in rows], order, at)


@lru_cache(maxsize=256)
def _patches(
    roots: tuple[Expr, ...], domain: Domain
) -> list[tuple[Fraction, list[Expr], list[Patch]]]:
    """For each singular point, the graph with a new variable in place of each patched node."""
    products = [e for e in ordered(roots) if e.op == "mul" and e.variables]
    causes = dict.fromkeys(
        base.args[0] if base.op == "log" and q > 0 else base
        for e in products
        for base, q in al.factors(e)
        if base.variables and (q < 0 or base.op == "log")
    )
    points = {simplest(x, domain)[0] for cause in causes for x in zeros(cause, domain)[:8]}
    found = []
    for at in sorted(points):
        patches = {e: patch for e in products if (patch := _patch(e, at))}
        names = {e: al.variable(1 + k) for k, e in enumerate(patches)}
        if patches:
            found.append((at, al.replace(roots, names), list(patches.values())))
    return found


def enclose_cells(
    roots: tuple[Expr, ...], domain: Domain, lo: Array, hi: Array, order: int
) -> list[TaylorModel]:
    """Taylor models of a real graph on cells of the domain."""
    inputs = TaylorModel.coordinates(lo, hi, order)
    models = enclose(roots, inputs)
    if domain.dimension > 1:
        return models
    x = inputs[0]
    with quiet():
        for at, patched, patches in _patches(roots, domain):
            hull = x.range.hull(IntervalArray.of(at, len(lo)))
            (wide,) = TaylorModel.coordinates(hull.lo[:, None], hull.hi[:, None], order)
            values = [patch(x, wide) for patch in patches]
            pairs = zip(enclose(patched, [x, *values]), models, strict=True)
            models = [new.where(new.remainder < old.remainder, old) for new, old in pairs]
    return models
