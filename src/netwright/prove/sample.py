"""Errors by measurement: fresh points, the boundary, and a local search for the worst."""

from dataclasses import dataclass

import numpy as np

from netwright.arrays import Array, quiet
from netwright.domain import unit_samples
from netwright.network import Network
from netwright.problem import Problem


@dataclass(frozen=True)
class Measurement:
    error: float
    points: Array  # the worst points seen, worst first


def errors_at(network: Network, problem: Problem, points: Array) -> Array:
    with quiet():
        errors = np.linalg.norm(network(points) - problem.values(points), axis=1)
    return np.where(np.isnan(errors), np.inf, errors)


def measure(network: Network, problem: Problem, extra: list[Array], thorough: bool) -> Measurement:
    domain, rng = problem.domain, np.random.default_rng(3)
    count, climbers, rounds = (40_000, 96, 30) if thorough else (3000, 24, 14)
    if thorough and problem.formulas and network.depth == 2 and network.units > 20_000:
        count, climbers = count // 10, climbers // 4  # a long sum is slow, and the checker searches
    if problem.function:
        count = max(count // 2, min(200 * network.units * (domain.dimension == 1), 2_000_000))
    u = unit_samples(count, domain.dimension, 4 + thorough)
    u[:2] = [[0.0], [0.5]]
    u[2 : count // 16] = (
        np.round(u[2 : count // 16]) if domain.dimension > 2 else u[2 : count // 16]
    )
    errors = errors_at(network, problem, domain.at(u))
    best = np.argsort(-errors)[: 4 * climbers]
    best = np.append(best[: climbers // 2], best[climbers // 2 :: 7])
    u, errors, rows = u[best], errors[best], np.arange(len(best))
    for k in range(rounds):
        sizes = 0.3 * 10 ** rng.uniform(-2 - 2 * k / rounds, -k / rounds, (len(u), 12, 1))
        moves = rng.standard_normal((len(u), 12, u.shape[1])) * (
            rng.random((len(u), 12, u.shape[1])) < 0.7
        )
        trials = np.clip(u[:, None] + sizes * moves, 0, 1)
        seen = errors_at(network, problem, domain.at(trials.reshape(-1, u.shape[1]))).reshape(
            len(u), -1
        )
        winner = seen.argmax(axis=1)
        better = seen[rows, winner] > errors
        u[better], errors[better] = trials[rows, winner][better], seen[rows, winner][better]
    centre = np.array([[region.center for region in domain.regions]])
    order = np.argsort(-errors, kind="stable")
    found = Measurement(float(errors[order[0]]), domain.at(u[order]))
    return include(found, network, problem, [centre, *extra, *problem.trouble])


def include(
    known: Measurement, network: Network, problem: Problem, extra: list[Array]
) -> Measurement:
    points = np.concatenate([known.points, *extra])
    points = points[problem.domain.contains(points, 1e-15)]
    errors = errors_at(network, problem, points)
    order = np.argsort(-errors, kind="stable")[:1000]
    return Measurement(float(errors[order[0]]), points[order])


def _by_numpy(network: Network, points: Array) -> Array:
    """With each sum in reverse order, and the activation from NumPy's own functions."""
    values = points
    for k, (weight, bias) in enumerate(network.layers):
        values = np.ascontiguousarray(values[:, ::-1]) @ weight[:, ::-1].T + bias
        if k < network.depth - 1:
            values = network.activation(values).astype(network.dtype)
    return values


def rounding(network: Network, worst: Array, typical: Array) -> float:
    """An allowance for evaluating in the network's dtype, in any order, fused or not.

    Moving every weight and input by one unit in the last place disturbs each product and sum
    by more than its rounding does. A second evaluator shows the error of long sums.
    """
    engine, rng = network.engine, np.random.default_rng(5)
    x = np.ascontiguousarray(np.concatenate([worst[:32], typical]), network.dtype)
    plain = engine(x)

    def nudged(values: Array) -> Array:
        real = values.view(engine.packed.weights.dtype)
        toward = rng.choice(np.array([-np.inf, np.inf], real.dtype), real.shape)
        return np.where(real == 0, real, np.nextafter(real, toward)).view(values.dtype)

    with quiet():
        changes = [engine(nudged(x), nudged(engine.packed.weights)) - plain for _ in range(8)]
        few = max(16, min(len(x), 400_000 // (network.units + 1)))
        changes.append(2 * (_by_numpy(network, x[:few]) - plain[:few]))
        sizes = np.linalg.norm(np.concatenate(changes).astype(complex), axis=1)
        floor = np.finfo(network.dtype).eps * np.linalg.norm(plain.astype(complex), axis=1).max()
    return float(np.nan_to_num(1.5 * sizes.max() + floor, nan=np.inf, posinf=np.inf))
