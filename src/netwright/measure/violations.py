"""Counterexamples to `rtol`, `side`, `within`, `through` and `shape`, by running the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from netwright.arrays import NONZERO, Array, limits_of, norm
from netwright.measure.errors import climb, errors_at
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Formulas


@dataclass(frozen=True)
class Violation:
    what: str  # a clause about the network, such as "it leaves the range"
    point: Array


def _excesses(network: Network, problem: Problem, points: Array) -> dict[str, Array]:
    """For each condition: how far each point is past it."""
    accuracy, ours, found = problem.accuracy, network(points), {}
    if accuracy.within:
        lo, hi = accuracy.within
        found["it leaves the range"] = np.maximum(
            lo - ours.real.astype(float), ours.real.astype(float) - hi
        ).max(axis=1)
    if accuracy.rtol or accuracy.side:
        theirs = problem.values(points)
        if accuracy.rtol:
            found["its relative error is too large"] = (
                norm(ours - theirs) / (accuracy.allowance(norm(theirs)) + NONZERO) - 1
            )
        if accuracy.side:
            crossing = (theirs - ours if accuracy.side == "above" else ours - theirs).real
            found["it crosses the target"] = crossing.max(axis=1)
    return {what: np.nan_to_num(excess, nan=np.inf) for what, excess in found.items()}


def _wrong_shape(network: Network, problem: Problem, rounding: float) -> Violation | None:
    x = np.linspace(*problem.domain.box, 4001)
    values = network.in_float64()(x).real
    for shape in problem.accuracy.shape:
        changes = np.diff(values, 2 if shape in ("convex", "concave") else 1, axis=0)
        wrong = (-changes if shape in ("increasing", "convex") else changes).max(axis=1)
        if wrong.max() > 4 * rounding:
            return Violation(f"it is not {shape}", x[wrong.argmax()])
    return None


def find_violation(
    network: Network, problem: Problem, hints: Sequence[Array], rounding: float
) -> Violation | None:
    """`through` must hold to within `rounding`: that is all there is to check of it."""
    domain = problem.domain
    for x, y in problem.accuracy.through:
        allowed = rounding + 64 * limits_of(network.dtype).eps * max(problem.size, abs(y))
        if not abs(network(x) - y) <= allowed:
            return Violation(f"it misses {y:g}", np.array([x]))
    count = 3000 if isinstance(problem.goal, Formulas) else 40_000
    points = np.concatenate(
        [domain.sample(count, 8), domain.decades(count), *map(domain.nearest, hints)]
    )

    def height(what: str, rows: Array) -> Array:
        return _excesses(network, problem, rows)[what]

    for what, excess in _excesses(network, problem, points).items():
        best = np.argsort(-excess)[:24]
        tops, heights = climb(partial(height, what), domain, points[best], excess[best], 12)
        if heights.max() > 0:
            return Violation(what, tops[heights.argmax()])
    return _wrong_shape(network, problem, rounding) if problem.accuracy.shape else None


def relative_error_seen(network: Network, problem: Problem) -> float:
    def height(rows: Array) -> Array:
        return errors_at(network, problem, rows) / (norm(problem.values(rows)) + NONZERO)

    points = np.concatenate([problem.domain.sample(20_000, 8), problem.domain.decades(20_000)])
    best = points[np.argsort(-height(points))[:48]]
    return float(climb(height, problem.domain, best, height(best), 20)[1].max())
