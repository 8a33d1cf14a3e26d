"""Enclosures of a function of one variable across its removable singularities."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial

import numpy as np

from netwright.arrays import Array, quiet
from netwright.bound.singular import simplest, zeros
from netwright.domain import Domain
from netwright.expr import algebra as al
from netwright.expr.derive import derive
from netwright.expr.enclose import enclose
from netwright.expr.graph import Expr, ordered
from netwright.expr.interval import Intervals
from netwright.expr.taylor import Model

# Given x on an interval that holds the singular point: bounds on one node there.
Patch = Callable[[Model], Intervals]


def _vanishes(e: Expr, at: Fraction) -> bool:
    try:
        return al.substitute([e], [al.number(at)])[0] is al.ZERO
    except ZeroDivisionError:
        return False


def _ratio(top: Expr, bottom: Expr, x: Model) -> Intervals:
    """If N and D vanish to order k at a point of X, then N / D lies in N^(k)(X) / D^(k)(X)."""
    a, b = enclose([top, bottom], [x])
    return a.range * b.range.reciprocal()


def _entropy(base: Expr, p: Fraction, k: Fraction, others: Expr, x: Model) -> Intervals:
    """u^p log(u)^k is monotone from its limit 0 up to u = exp(-k / p)."""
    u, rest = enclose([base, others], [x])
    end = Model.constant(x.basis, Intervals(u.range.hi, u.range.hi))
    t = al.variable(0)
    value = enclose([al.product([(t, p), (al.call("log", t), k)])], [end])[0].range
    unknown = Intervals(np.full_like(u.rest, -np.inf), np.full_like(u.rest, np.inf))
    return (value.hull(value * 0) * rest.range).where(u.range.hi < 3.0 ** -float(k / p), unknown)


def _patch(e: Expr, at: Fraction) -> Patch | None:
    powers = dict(al.factors(e))
    for log, k in powers.items():
        base = log.args[0] if log.op == "log" else None
        if base and k > 0 and powers.get(base, 0) > 0 and _vanishes(base, at):
            others = al.product((b, q) for b, q in powers.items() if b not in (log, base))
            return partial(_entropy, base, powers[base], k, others)
    top = al.product((b, q) for b, q in powers.items() if q > 0)
    bottom = al.product((b, -q) for b, q in powers.items() if q < 0)
    patch: Patch | None = None
    for _ in range(6):
        if not (_vanishes(top, at) and _vanishes(bottom, at)):
            break
        top, bottom = derive([top, bottom], 0)
        patch = partial(_ratio, top, bottom)
    return patch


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
) -> list[Model]:
    """Taylor models of a real graph on cells of the domain."""
    inputs = Model.coordinates(lo, hi, order)
    models = enclose(roots, inputs)
    if domain.dimension > 1:
        return models
    x = inputs[0]
    with quiet():
        for at, patched, patches in _patches(roots, domain):
            hull = x.range.hull(Intervals.of(at, len(lo)))
            (wide,) = Model.coordinates(hull.lo[:, None], hull.hi[:, None], order)
            values = [Model.constant(x.basis, patch(wide)) for patch in patches]
            pairs = zip(enclose(patched, [x, *values]), models, strict=True)
            models = [new.where(new.rest < old.rest, old) for new, old in pairs]
    return models
