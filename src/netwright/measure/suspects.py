"""Points on narrow features, of the target or of the network, which samples would miss."""

import contextlib
import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from netwright.arrays import Array, as_pairs, as_real_matrix, finite
from netwright.errors import InputError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr, ordered
from netwright.measure.errors import climb
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.target import Formulas
from netwright.prove.profile import drop_imaginary
from netwright.rigorous.pieces import linear_pieces

_STEEP_UNITS = (200, 25, 13)  # tried alone, in pairs and in triples: at most 300 groups each


_MOST_ARGUMENTS = 40  # of a target's nodes, whose special values are hunted


def _arguments(graph: tuple[Expr, ...]) -> list[Expr]:
    """What the nodes that are not polynomial are applied to."""
    found: list[Expr] = []
    for e in ordered(graph):
        if e.op == "mul":
            found += [base for base, q in al.factors(e) if q < 0 or q.denominator > 1]
        elif e.op != "add":
            found += e.args[:1]
    return [e for e in dict.fromkeys(found) if e.variables][-_MOST_ARGUMENTS:]


def _special_points(e: Expr, domain: Domain, starts: Array) -> Array:
    """Where an argument is least, largest and nearest to 0."""

    def height(score: Callable[[Array], Array], points: Array) -> Array:
        return finite(score(evaluate([e], list(domain.coordinates(points).T))[:, 0]), -np.inf)

    found = []
    for score in (np.negative, np.positive, lambda value: -np.abs(value)):
        heights = height(score, starts)
        best = np.append(np.argsort(-heights)[:4], np.arange(4))
        found.append(climb(partial(height, score), domain, starts[best], heights[best], 50)[0])
    return np.concatenate(found)


def in_target(goal: Formulas) -> list[Array]:
    """A formula's narrow features lie where some node's argument is extreme or 0, however many
    variables it has. These points close in on each such place, at every scale."""
    domain, found = goal.domain, []
    starts, shares = domain.sample(2000, 7), np.append(0, np.geomspace(1e-12, 0.3, 30))
    for e in _arguments(goal.graph):
        centres = _special_points(e, domain, starts)
        rays = centres + shares[:, None, None] * (starts[: len(centres)] - centres)
        found.append(rays.reshape(-1, centres.shape[1]))
    return found


def _on_steep_units(network: Network, domain: Domain) -> list[Array]:
    """Where one, two or three of the first layer's steepest units have an input near 0."""
    (weight, bias), parts = network.layers[0], network.activation.parts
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
            knots = linear_pieces([first, *rest], ramp, 0.0, 1.0)[0].knots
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
