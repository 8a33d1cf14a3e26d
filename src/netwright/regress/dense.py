"""Small dense networks for samples: least squares, with weight decays that the data choose.

The decays maximise MacKay's evidence. Each input has its own, so idle inputs fade out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from netwright import progress
from netwright.arrays import NONZERO, Array, as_pairs
from netwright.errors import require
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.refine.dense import Dense, padded
from netwright.refine.marquardt import Marquardt, Points
from netwright.refine.scaling import Scaling, stored
from netwright.refine.search import Hidden, even_split
from netwright.refine.start import start
from netwright.refine.terrain import terrain
from netwright.regress.samples import Samples

_SIZES = (2, 4, 8, 14, 22, 32)  # units
_MOST_PARAMETERS = 700
_SEARCH_ROWS, _FINAL_ROWS = 3000, 40_000  # a fit this small gains little from more
_ROUNDINGS = (0.3, 0.3, 0.15, 0.1, 0.05, 0.02, 0.0, 0.0)  # of a ReLU's corner, round by round
_STEPS = 6  # in a round, between two updates of the decays
_GAIN = 0.98  # a larger network must cut the held-out error to this share
_ANCHORS, _ANCHOR_SHARE = 256, 1e-4  # points that hold a fit down far from the samples


@dataclass(frozen=True)
class Scaled:
    """The samples, with the inputs and outputs scaled to about 1."""

    samples: Samples
    parts: int
    centred: bool = True

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.samples.extent, self.samples.y, self.centred)

    def _anchors(self) -> tuple[Array, Array]:
        """Where the domain is wider than the samples, it should look like the nearest sample."""
        samples, radius = self.samples, self.scaling.radius
        points = samples.domain.sample(_ANCHORS, 4)
        points = points[~samples.extent.contains(points)]
        if not len(points):
            return samples.x[:0], samples.y[:0]
        step = 1 + len(samples.x) // _FINAL_ROWS
        nearest = KDTree(as_pairs(samples.x[::step] / radius)).query(as_pairs(points / radius))[1]
        return points, samples.y[::step][nearest]

    def points(self, chosen: Array, most: int) -> Points:
        far, held = self._anchors()
        rows = np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:most]
        x, y = (
            np.concatenate([self.samples.x[rows], far]),
            np.concatenate([self.samples.y[rows], held]),
        )
        shares = np.append(
            np.full(len(rows), 1 / len(rows)), np.full(len(far), _ANCHOR_SHARE / _ANCHORS)
        )
        order = padded(np.arange(len(x)))
        weights = np.sqrt(shares[order] * (np.arange(len(order)) < len(x)))
        return Points(*self.scaling.planes(x[order], y[order], self.parts), weights)

    def network(self, solver: Marquardt, limits: Limits) -> Network:
        return stored(self.scaling.layers(solver.dense, solver.w), limits)


def error_on(solver: Marquardt, points: Points) -> float:
    misses = solver.dense.forward(solver.w, points.x).outputs - points.y
    return float(np.nan_to_num(np.linalg.norm(misses * points.weights), nan=np.inf))


def _groups(dense: Dense) -> Array:
    """A number for each parameter. Those of one input, or of one later layer, share a decay."""
    groups, inputs = np.zeros(dense.parameters, int), dense.sizes[0]
    first, *later = dense.split(groups)
    first[:] = np.arange(inputs + 1)
    for k, layer in enumerate(later):
        layer[..., :-1], layer[..., -1] = inputs + 1 + k, inputs
    return groups


def update_decays(solver: Marquardt, points: Points, groups: Array) -> None:
    """With g_i = 1 - decay_i (H^-1)_ii the share of parameter i that the data determine, a group's
    decay becomes sum(g) / sum(w^2), times the noise's variance over the number of samples."""
    free = slice(None) if solver.free is None else solver.free
    decay, labels = solver.decay[free], groups[free]
    inverse = np.linalg.inv(solver.curvature + np.diag(decay)).diagonal()
    determined = np.clip(1 - decay * inverse, 0, 1)
    count = np.count_nonzero(points.weights) * points.y.shape[0] * points.y.shape[1]
    noise = solver.rms**2 / max(count - determined.sum(), 0.1 * count)
    sizes = np.bincount(labels, solver.w[free] ** 2) + NONZERO
    wanted = (noise * (np.bincount(labels, determined) + 0.1) / sizes)[labels]
    solver.decay[free] = np.clip(np.clip(wanted, decay / 10, decay * 4), 1e-14, 1.0)


def new_solver(dense: Dense, w: Array, decay: float, free: Array | None = None) -> Marquardt:
    solver = Marquardt(dense, w, free)
    solver.decay[:], solver.noise_share = decay, 0.0
    return solver


def _rounds(solver: Marquardt, points: Points, roundings: tuple[float, ...], sigma: float) -> None:
    for rounding in roundings:
        solver.dense = replace(solver.dense, rounding=rounding * solver.dense.terrain.rounded)
        solver.run(points, _STEPS, sigma)
        update_decays(solver, points, _groups(solver.dense))


def _shapes(units: int, limits: Limits) -> list[Hidden]:
    least = max(-(-units // int(min(limits.width, units))), 1)
    depths = [depth for depth in (least, least + 1) if depth < limits.depth]
    return [even_split(units, depth) for depth in depths if depth == least or units >= 3 * depth]


def _fits(
    scaled: Scaled, points: Points, units: int, limits: Limits, sigma: float
) -> Iterator[Marquardt]:
    """For each shape, the best of a few starts."""
    samples, rng = scaled.samples, np.random.default_rng(units)
    for shape in _shapes(units, limits):
        sizes = samples.x.shape[1], *shape, samples.y.shape[1]
        dense = Dense(terrain(limits.activation), sizes, _ROUNDINGS[0])
        if dense.parameters <= _MOST_PARAMETERS:
            solvers = [new_solver(dense, start(dense, points.x, rng), 1e-7) for _ in range(3)]
            for solver in solvers:  # until the shape is found, its misses would pass for noise
                solver.run(points, 4 * _STEPS, sigma)
            best = min(solvers, key=lambda solver: solver.rms)
            best.run(points, 4 * _STEPS, sigma)
            _rounds(best, points, _ROUNDINGS[:1] * 4 + _ROUNDINGS, sigma)
            yield best


def finished(
    scaled: Scaled, solver: Marquardt, limits: Limits, sigma: float
) -> tuple[Network, Network]:
    """The network as it is, blind to the held samples; and after more steps on all of them."""
    blind, every = scaled.network(solver, limits), np.ones(len(scaled.samples.x), bool)
    solver.run(scaled.points(every, _FINAL_ROWS), 2 * _STEPS, sigma)
    return blind, scaled.network(solver, limits)


def fit_dense(samples: Samples, limits: Limits, sigma: float = 1e-5) -> tuple[Network, Network]:
    """Ever larger networks, until two in a row do no better on the held samples.

    Each fit must bear a relative noise `sigma` in its weights.
    """
    scaled, most = (
        Scaled(samples, limits.activation.parts),
        min(limits.units or _SIZES[-1], limits.width * (limits.depth - 1)),
    )
    points = scaled.points(~samples.held, _SEARCH_ROWS)
    judges = scaled.points(samples.held, _FINAL_ROWS) if samples.held.any() else points
    best, least, stale = None, np.inf, 0
    for units in [*(size for size in _SIZES if size < most), int(most)]:
        progress.report(f"refine: {units} units")
        stale += 1
        for solver in _fits(scaled, points, units, limits, sigma):
            if (error := error_on(solver, judges)) < _GAIN * least:
                best, least, stale = solver, error, 0
        if stale >= 2 and units > _SIZES[2]:
            break
    require(best, "no network of a size that can be refined fits within the limits")
    assert best
    return finished(scaled, best, limits, sigma)
