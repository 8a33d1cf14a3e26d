"""Errors by measurement: fresh points, the boundary, and a local search for the worst."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from netwright.arrays import Array, as_pairs, norm, quiet
from netwright.expr import algebra as al
from netwright.expr.arb import Arb, evaluate_balls, precision
from netwright.expr.evaluate import limit_balls
from netwright.model.domain import Domain, unit_samples
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Formulas, Function, Measurements
from netwright.rigorous.pieces import linear_pieces

_MOVES = 12  # tried from each point in a round of climbing
_MOST_KEPT = 1000
_QUADRATIC_WORK = 2e9  # samples times units: past this, a polyline is run from its knots


@dataclass(frozen=True)
class Effort:
    samples: int
    climbers: int
    rounds: int


QUICK = Effort(3000, 24, 14)  # where a proof will follow
THOROUGH = Effort(40_000, 96, 30)  # where the measurement is all there is


@dataclass(frozen=True)
class Measurement:
    error: float
    points: Array  # the worst points seen, worst first

    @staticmethod
    def of(points: Array, errors: Array) -> "Measurement":
        order = np.argsort(-errors, kind="stable")[:_MOST_KEPT]
        return Measurement(float(errors[order[0]]), points[order])


def errors_at(network: Network, problem: Problem, points: Array) -> Array:
    with quiet():
        errors = norm(network(points) - problem.values(points))
    return np.where(np.isnan(errors), np.inf, errors)


def at_samples(network: Network, x: Array) -> Array:
    """The network's values at very many points."""
    ramp, shallow = network.activation.ramp, network.inputs == 1 and network.depth == 2
    if ramp and shallow and len(x) * network.units > _QUADRATIC_WORK:
        return linear_pieces(network.layers, ramp, x.min(), x.max())[0](x[:, 0])
    return network(x)


def climb(
    height: Callable[[Array], Array], domain: Domain, points: Array, heights: Array, rounds: int
) -> tuple[Array, Array]:
    """Move each point uphill by random steps, whose length follows the last one that helped."""
    rng, sides = np.random.default_rng(3), domain.box[1] - domain.box[0]
    points, heights, rows = points.copy(), heights.copy(), np.arange(len(points))
    lengths, shape = np.full(len(points), 0.1), (len(points), _MOVES, domain.dimension)
    for _ in range(rounds):
        sizes = lengths[:, None] * 10 ** rng.uniform(-2, 0.5, shape[:2])
        # A step that leaves some coordinates alone can follow a face or a crease.
        moves = rng.standard_normal(shape) * (rng.random(shape) < 0.7) * sizes[..., None] * sides
        trials = (domain.coordinates(points)[:, None] + moves).reshape(-1, shape[2])
        trials = domain.nearest(domain.points(trials))
        seen = height(trials).reshape(shape[:2])
        winner = seen.argmax(axis=1)
        better = seen[rows, winner] > heights
        points[better] = trials[rows * _MOVES + winner][better]
        heights[better] = seen[rows, winner][better]
        lengths = np.where(better, np.sqrt(lengths * 8 * sizes[rows, winner]), lengths / 3)
    return points, heights


def _fresh_points(network: Network, problem: Problem, effort: Effort) -> Array:
    domain, count = problem.domain, effort.samples
    if isinstance(problem.goal, Function):  # no proof will look between a polyline's knots
        count = max(count // 2, min(200 * network.units * (domain.dimension == 1), 2_000_000))
    elif network.depth == 2 and network.units > 20_000:  # a long sum is slow to run
        count = min(count, QUICK.samples)
    u = unit_samples(count, domain.dimension, 4 + (effort is THOROUGH))
    u[:2] = [[0.0], [0.5]]
    if domain.dimension > 2:  # the corners
        u[2 : count // 16] = np.round(u[2 : count // 16])
    centre = domain.nearest(np.array([[region.center for region in domain.regions]]))
    return np.concatenate([domain.at(u), centre, domain.decades(count // 4)])


def measure_error(
    network: Network, problem: Problem, hints: Sequence[Array], effort: Effort
) -> Measurement:
    goal, domain = problem.goal, problem.domain
    if isinstance(goal, Measurements):
        misses = norm(at_samples(network, goal.x) - goal.y)
        return Measurement.of(goal.x, np.where(np.isnan(misses), np.inf, misses))
    points = np.concatenate([_fresh_points(network, problem, effort), *map(domain.nearest, hints)])
    errors = errors_at(network, problem, points)
    # The very worst points crowd on one peak, so half the climbers start from lesser ones.
    best, half = np.argsort(-errors)[: 4 * effort.climbers], effort.climbers // 2
    best = np.append(best[:half], best[half::7])
    height = partial(errors_at, network, problem)
    return Measurement.of(*climb(height, domain, points[best], errors[best], effort.rounds))


def include(
    known: Measurement, network: Network, problem: Problem, extra: list[Array]
) -> Measurement:
    points = np.concatenate([known.points, *map(problem.domain.nearest, extra)])
    return Measurement.of(points, errors_at(network, problem, points))


def error_in_balls(network: Network, goal: Formulas, point: Array) -> tuple[float, float]:
    """At one point, to many digits: the error in exact arithmetic, and that of a run."""
    domain = goal.domain
    parts, run = network.activation.parts, as_pairs(network(point[None]))[0].tolist()
    target = al.realify(goal.exprs, domain.real, network.activation.is_complex)
    wanted = limit_balls(target, domain.coordinates(point[None])[0].tolist())
    with precision(400):
        values = list(
            map(Arb, as_pairs(point.astype(np.result_type(network.dtype, float))).tolist())
        )
        for k, (weight, bias) in enumerate(network.real_layers()):
            if k:
                units = (values[j : j + parts] for j in range(0, len(values), parts))
                graph = network.activation.at(k - 1).graph
                values = [y.mid() for unit in units for y in evaluate_balls(graph, unit, 400)]
            values = [
                sum((w * x for w, x in zip(row, values, strict=True) if w), Arb(b))
                for row, b in zip(weight.tolist(), bias.tolist(), strict=True)
            ]
        gaps = [[float(a - b) for a, b in zip(v, wanted, strict=True)] for v in (values, run)]
    exact, running = norm(gaps).tolist()
    return exact, running
