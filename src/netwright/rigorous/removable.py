"""Enclosures of a function of one variable across its removable singularities."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial

from netwright.arrays import Array, quiet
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

# Given x on an interval that holds the singular point: bounds on one node there.
Patch = Callable[[TaylorModel], IntervalArray]


def _vanishes(e: Expr, at: Fraction) -> bool:
    try:
        return al.substitute([e], [al.number(at)])[0] is al.ZERO
    except ZeroDivisionError:
        return False


def _ratio(lower: tuple[Expr, ...], top: Expr, bottom: Expr, x: TaylorModel) -> IntervalArray:
    """Cauchy's mean value theorem: N / D lies in N^(k)(X) / D^(k)(X), provided that their
    `lower` derivatives vanish at a point of X and are continuous on all of X."""
    a, b = enclose([top, bottom], [x])
    return (a.range * b.range.reciprocal()).where(is_continuous(lower, [x]), x.range.everything())


def _entropy(base: Expr, p: Fraction, k: Fraction, others: Expr, x: TaylorModel) -> IntervalArray:
    """u^p log(u)^k is monotone from its limit 0 up to u = exp(-k / p)."""
    u, rest = enclose([base, others], [x])
    t = al.variable(0)
    end = IntervalArray(u.range.hi, u.range.hi)
    (value,) = enclose_on_boxes([al.product([(t, p), (al.call("log", t), k)])], [end])
    monotone = u.range.hi < 3.0 ** -float(k / p)
    return (value.hull(value * 0) * rest.range).where(monotone, end.everything())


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
    lower: tuple[Expr, ...] = ()
    for _ in range(_MOST_ORDER):
        if not (_vanishes(top, at) and _vanishes(bottom, at)):
            break
        lower += top, bottom
        top, bottom = derive([top, bottom], 0)
        patch = partial(_ratio, lower, top, bottom)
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
            values = [TaylorModel.constant(x.basis, patch(wide)) for patch in patches]
            pairs = zip(enclose(patched, [x, *values]), models, strict=True)
            models = [new.where(new.remainder < old.remainder, old) for new, old in pairs]
    return models
