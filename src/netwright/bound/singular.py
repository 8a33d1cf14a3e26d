"""Searches for the places where a formula has a pole or a jump.

Only the zeros of a few subexpressions can be such places. Interval subdivision finds those,
and high-precision values on shrinking spheres tell what happens there.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from netwright.arrays import Array, quiet
from netwright.bound.supremum import grid, split
from netwright.domain import Domain
from netwright.expr import algebra as al
from netwright.expr.ball import evaluate_balls
from netwright.expr.derive import joins_up
from netwright.expr.enclose import enclose
from netwright.expr.graph import Expr, ordered
from netwright.expr.taylor import Model

_BEAM = 48  # cells kept a round: a zero set may be a whole curve


@dataclass(frozen=True)
class Singularity:
    kind: str  # "pole", "jump" or "removable"
    where: Array  # coordinates
    size: float  # of a jump


def causes(roots: tuple[Expr, ...]) -> list[Expr]:
    """Expressions off whose zeros the real graph is continuous."""
    found: list[Expr] = []
    for e in ordered(roots):
        if e.op == "mul":
            found += [base for base, q in al.factors(e) if q < 0]
        elif e.op == "log" or (e.op == "where" and not joins_up(e)):
            found.append(e.args[0])
        elif e.op == "floor":
            found.append(al.call("sin", al.multiply(al.PI, e.args[0])))
        elif e.op in ("atan2", "cosarg", "sinarg"):
            found.append(al.add(*(al.power(a, 2) for a in e.args)))
            if e.op == "atan2":
                found.append(al.where(e.args[1], al.ONE, e.args[0]))
    return [e for e in dict.fromkeys(found) if e.variables]


def zeros(e: Expr, domain: Domain) -> Array:
    """Coordinates of some zeros of a real graph. Unused variables take a generic value."""
    used = [k for k, c in enumerate(domain.columns) if e.variables & set(range(c.start, c.stop))]
    kept = [j for k in used for j in range(domain.columns[k].start, domain.columns[k].stop)]
    part = Domain(tuple(domain.regions[k] for k in used))
    sides, reach = part.box[1] - part.box[0], np.maximum(np.abs(part.box[0]), np.abs(part.box[1]))
    lo, hi = grid(part, 0)
    for _ in range(40 * part.dimension):
        inputs = dict(zip(kept, Model.coordinates(lo, hi, 1), strict=True))
        (model,) = enclose([e], [inputs.get(j, inputs[kept[0]]) for j in range(kept[-1] + 1)])
        with quiet():
            possible = np.flatnonzero((model.range.lo <= 0) & (model.range.hi >= 0))
            offset = np.abs(model.coefficients[0]) / (model.norm + model.rest + 1e-300)
        # Cells that surely hold a zero come first, then those whose centre is nearest to one.
        sure = model.norm - 2 * np.abs(model.coefficients[0]) > model.rest
        possible = possible[np.lexsort((offset[possible], ~sure[possible]))[:_BEAM]]
        lo, hi = lo[possible], hi[possible]
        if np.all(hi - lo <= 2.0**-51 * reach):
            break
        lo, hi = split((lo, hi), part, 3 if len(lo) > 8 else 6)
    centres = lo / 2 + hi / 2
    centres = centres[np.unique(np.round(centres / sides, 7), axis=0, return_index=True)[1]]
    found = np.repeat(
        domain.coordinates(domain.at(np.full((1, domain.dimension), 0.618))), len(centres), 0
    )
    found[:, kept] = centres
    return found


def simplest(point: Array, domain: Domain) -> list[Fraction]:
    """The point, with each coordinate that is within rounding of a simple fraction made one."""
    reach = np.maximum(np.abs(domain.box[0]), np.abs(domain.box[1]))
    simple = [Fraction(x).limit_denominator(10**5) for x in point.tolist()]
    return [
        q if abs(q - x) <= 2.0**-48 * r else Fraction(x)
        for q, x, r in zip(simple, point.tolist(), reach, strict=True)
    ]


def _values(roots: tuple[Expr, ...], point: list[Fraction]) -> list[float]:
    return [float(b) if b.is_finite() else np.nan for b in evaluate_balls(roots, point, 400)]


def probe(roots: tuple[Expr, ...], domain: Domain, point: Array) -> Singularity:
    centre = simplest(point, domain)
    point = np.array(centre, float)
    reach = np.maximum(np.abs(domain.box[0]), np.abs(domain.box[1]))
    directions = np.random.default_rng(0).standard_normal((4 if len(point) < 3 else 6, len(point)))
    directions = np.concatenate([directions, -directions]) / np.abs(directions).max() * reach
    radii = np.array([1e-7, 1e-10, 1e-13])
    inside = [domain.contains(domain.points(point + r * directions)) for r in radii]
    directions = directions[np.all(inside, axis=0)]
    if not len(directions):
        return Singularity("removable", point, 0.0)
    values = np.array(
        [[_values(roots, list(map(Fraction, point + r * d))) for d in directions] for r in radii]
    )
    with quiet():
        sizes = np.abs(values).max(axis=(1, 2))
        growth = np.diff(sizes)
    # A logarithm grows by equal steps as the radius shrinks, and a finite limit by smaller ones.
    if not np.all(np.isfinite(sizes)) or (
        growth[0] > 1e-6 * sizes[0] and growth[1] > 0.9 * growth[0]
    ):
        return Singularity("pole", point, np.inf)
    own = np.array(_values(roots, centre))
    if np.all(np.isfinite(own)) and domain.contains(domain.points(point[None]), 1e-15)[0]:
        values = np.concatenate([values, np.broadcast_to(own, (3, 1, len(own)))], axis=1)
    spread = np.linalg.norm(values[:, :, None] - values[:, None], axis=-1).max(axis=(1, 2))
    jumps = spread[2] > max(0.6 * spread[0], 1e-14 * sizes[2])
    return Singularity("jump" if jumps else "removable", point, float(spread[2]) * jumps)


def singularities(roots: tuple[Expr, ...], domain: Domain) -> list[Singularity]:
    """The poles, jumps and removable points found, worst first."""
    found = []
    for cause in causes(roots):
        points = zeros(cause, domain)
        step = 1 if domain.dimension == 1 else 1 + len(points) // 6
        found += [probe(roots, domain, point) for point in points[::step]]
    return sorted(found, key=lambda s: (-float(f"{s.size:.3g}"), tuple(np.abs(s.where))))
