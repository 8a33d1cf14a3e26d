"""Points on narrow features, of the target or of the network, which samples would miss."""

import contextlib
import itertools

import numpy as np

from netwright.arrays import Array, as_pairs, as_real_matrix
from netwright.bound.polyline import linear_pieces
from netwright.bound.search import features
from netwright.domain import Domain, Interval, unit_samples
from netwright.errors import InputError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr
from netwright.expr.rewrite import is_polynomial
from netwright.network import Network
from netwright.problem import Problem
from netwright.program import Program
from netwright.prove.neurons import drop_imaginary

_STEEP_UNITS = (200, 25, 13)  # tried alone, in pairs and in triples: at most 300 groups each


def _hit(e: Expr, domain: Domain, u: Array, g: Expr, tol: float) -> Array:
    """Points at which `e` takes the values where `g` has fine detail."""

    def value(rows: Array) -> Array:
        return evaluate([e], list(domain.at(rows).T))[:, 0].real

    u = u[np.argsort(value(u))]
    known = value(u)
    if not known[0] < known[-1]:
        return domain.at(u[:1])
    graph = al.realify((g,), (True,), not g.real)
    wanted = features(graph, Domain((Interval(known[0], known[-1]),)), tol)[:, 0]
    above = np.clip(np.searchsorted(known, wanted), 1, len(u) - 1)
    lo, hi = u[above - 1], u[above]
    for _ in range(45):
        middle = (lo + hi) / 2
        low = (value(middle) < wanted)[:, None]
        lo, hi = np.where(low, middle, lo), np.where(low, hi, middle)
    return domain.at(lo)


def in_target(problem: Problem, program: Program, tol: float) -> list[Array]:
    """Points on the narrow features of each one-variable node, which samples would miss."""
    domain, found = problem.domain, []
    u = unit_samples(4000, domain.dimension, 7)
    meaning = dict(enumerate(domain.variables.values()))
    for stage in program.stages:
        operands = [meaning[s] for s in stage.operands]
        meaning |= zip(stage.results, al.substitute(stage.local, operands), strict=True)
        if len(operands) == 1 and operands[0].real:
            found += [
                _hit(operands[0], domain, u, g, tol) for g in stage.local if not is_polynomial(g)
            ]
    return found


def _on_steep_units(network: Network, domain: Domain) -> list[Array]:
    """Where one, two or three of the first layer's steepest units have an input near 0."""
    (weight, bias), parts = network.layers[0], len(network.activation.graph)
    matrix = drop_imaginary(as_real_matrix(weight), domain.real).reshape(len(bias), parts, -1)
    shifts, rng = as_pairs(bias).reshape(-1, parts), np.random.default_rng(8)
    sides = domain.box[1] - domain.box[0]
    steepness = np.abs(matrix * sides).sum(axis=(1, 2))
    effect = steepness * np.abs(network.layers[1][0]).max(axis=0)
    steep = np.argsort(-effect, kind="stable")[: _STEEP_UNITS[0]].tolist()
    starts, found = domain.coordinates(domain.sample(24, 8)), []
    for size in range(1, min(domain.dimension // parts, 3) + 1):
        few = steep[: _STEEP_UNITS[size - 1]]
        for group in map(list, itertools.combinations(few, size)):
            rows, shift = np.concatenate(matrix[group]), shifts[group].ravel()
            wanted = rng.standard_normal((len(starts), len(rows))) * (np.arange(24) % 2)[:, None]
            misses = wanted - starts @ rows.T - shift
            found.append(starts + misses @ np.linalg.pinv(rows * sides).T * sides)
    return found


def _on_chords(network: Network, domain: Domain, ramp: tuple[float, float]) -> list[Array]:
    """Every corner of a piecewise-linear network along some chords, however deep its cause."""
    (weight, bias), *rest = network.layers
    found = []
    for start, end in domain.sample(16, 9).reshape(8, 2, -1):
        first = weight @ (end - start)[:, None], weight @ start + bias
        with contextlib.suppress(InputError):  # too many pieces
            knots = linear_pieces([first, *rest], ramp, 0.0, 1.0).knots
            found.append(start + knots[:, None] * (end - start))
    return found


def in_network(network: Network, domain: Domain) -> list[Array]:
    """For a network made elsewhere. A ridge has too many cells for branch and bound to find it."""
    if network.depth < 2 or domain.dimension == 1:
        return []
    network, ramp = network.in_float64(), network.activation.ramp
    found = _on_steep_units(network, domain)
    if ramp and network.units <= 2000 and network.depth <= 8:
        found += _on_chords(network, domain, ramp)
    return [domain.points(x) for x in found]
