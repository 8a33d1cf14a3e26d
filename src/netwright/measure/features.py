"""Searches that interval arithmetic guides to what sampling would miss."""

from functools import lru_cache

import numpy as np

from netwright.arrays import Array
from netwright.expr.arb import evaluate_balls
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr
from netwright.model.domain import Domain
from netwright.model.problem import Problem
from netwright.model.target import Formulas
from netwright.rigorous.enclose import enclose
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.supremum import grid, supremum
from netwright.rigorous.taylor import TaylorModel


@lru_cache(maxsize=64)
def features(roots: tuple[Expr, ...], domain: Domain, tol: float) -> Array:
    """Points that crowd where the real graph has detail of height `tol` or more."""
    seen = []

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        seen.append(lo / 2 + hi / 2)
        models = enclose_cells(roots, domain, lo, hi, 7 if domain.dimension == 1 else 4)
        return np.max([m.remainder - 1e-13 * m.norm for m in models], axis=0), np.zeros(len(lo))

    supremum(measure, domain, grid(domain, 5), lambda _: tol, budget=2500, batch=32 * 8, rounds=40)
    points = domain.points(np.concatenate(seen))
    inside: Array = points[domain.contains(points)]
    return inside


def negative_point(e: Expr, domain: Domain) -> Array | None:
    """Coordinates, well inside the domain, at which the real graph is certainly negative."""

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        (model,) = enclose([e], TaylorModel.coordinates(lo, hi, 1))
        return -model.range.lo, -model.coefficients[0] - model.remainder

    rounds = 10 * domain.dimension  # cells stay wider than the rounding of the domain's ends
    found = supremum(
        measure, domain, grid(domain, 0), lambda _: 0.0, budget=1500, limit=0.0, rounds=rounds
    )
    u = np.clip(
        np.random.default_rng(0).random((2000, domain.dimension)) * 1.2 - 0.1, 1e-9, 1 - 1e-9
    )
    samples = domain.coordinates(domain.at(u))
    lowest = samples[np.nan_to_num(evaluate([e], list(samples.T))).argmin()]
    for point in [*found.peaks[:1], lowest]:
        if evaluate_balls([e], point.tolist())[0] < 0:
            return np.asarray(point)
    return None


def details(problem: Problem) -> Array:
    """Points at the target's fine features, as far as they can be known beforehand."""
    goal, domain = problem.goal, problem.domain
    if isinstance(goal, Formulas) and domain.dimension <= 2:
        return features(goal.graph, domain, max(problem.tol or 0, 1e-5 * problem.size))
    return domain.decades(4000)
