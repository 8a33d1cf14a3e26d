"""Searches for the places where a formula has a pole or a jump.

Only the zeros of a few subexpressions can be such places. Interval subdivision finds those,
and high-precision values on shrinking spheres tell what happens there.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from netwright import progress
from netwright.arrays import Array, norm, quiet
from netwright.expr.arb import evaluate_balls
from netwright.expr.breaks import all_breaks
from netwright.expr.graph import Expr
from netwright.model.domain import Domain
from netwright.rigorous.zeros import simplest, zeros


@dataclass(frozen=True)
class Singularity:
    kind: str  # "pole", "jump" or "removable"
    where: Array  # coordinates
    size: float  # of a jump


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
    spread = norm(values[:, :, None] - values[:, None]).max(axis=(1, 2))
    jumps = spread[2] > max(0.6 * spread[0], 1e-14 * sizes[2])
    return Singularity("jump" if jumps else "removable", point, float(spread[2]) * jumps)


def singularities(
    roots: tuple[Expr, ...], domain: Domain, beyond: float = 0.0
) -> list[Singularity]:
    """The poles, jumps and removable points found, at least `beyond` from 0, worst first."""
    found = []
    for cause in all_breaks(roots):
        progress.check_time()
        points = zeros(cause, domain)
        points = points[np.abs(points).max(axis=1) >= beyond]
        step = 1 if domain.dimension == 1 else 1 + len(points) // 6
        found += [probe(roots, domain, point) for point in points[::step]]
    return sorted(found, key=lambda s: (-float(f"{s.size:.3g}"), tuple(np.abs(s.where))))
