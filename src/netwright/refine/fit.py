"""One network being fitted: least squares, and then the largest error."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.arrays import Array
from netwright.model.activation import Activation
from netwright.model.limits import Limits, bit_step
from netwright.model.network import Layers, Network
from netwright.refine.dense import Dense, padded
from netwright.refine.marquardt import Marquardt
from netwright.refine.pool import Pool
from netwright.refine.scaling import stored
from netwright.refine.start import grown, start
from netwright.result.sturdiness import MOST_WEIGHT
from netwright.runtime.lanes import LANES

PEAK = 1.7  # about the largest error that reweighting leaves, over the RMS error before it
_ROWS = 3  # residuals for each parameter, to start with
_GRID_NOISE = 0.03  # of a step of the weights: what rounding leaves once the rest make up for it
_ANNEALING = (0.3, 0.1, 0.03, 0.01, 0.0)  # the rounding of the corners, stage by stage
_ANNEALING_STEPS = 8
# In many dimensions a corner slips between the points, and a proof would crawl past it. So there
# a unit keeps clear by this share of its own range.
_MARGIN_OF_SPAN = 0.25
_LAWSON_STEPS = 6  # between two changes of the points' emphasis
_LAWSON_PATIENCE = 6  # such rounds with no gain


class Fit:
    """`error` is the largest on the pool, as of the last `measure`."""

    def __init__(
        self,
        pool: Pool,
        dense: Dense,
        rng: np.random.Generator,
        limits: Limits,
        parent: Marquardt | None = None,
    ) -> None:
        self.pool, self.rng, self.sigma = pool, rng, 8 * limits.eps
        if limits.bits:  # a fit that is far more exact than its grid has weights that cancel
            self.sigma = max(self.sigma, _GRID_NOISE * 2.0**-limits.bits)
        count = _ROWS * dense.parameters / (dense.terrain.parts * dense.sizes[-1])
        count = np.clip(count, 48 * pool.problem.domain.dimension, pool.spread)
        self.rows = np.append(padded(np.arange(int(count))), pool.pins)
        self.emphasis, self.error = np.ones(len(self.rows)), math.inf
        self.points, self.polished = pool.batch(self.rows, self.emphasis), False
        dense = replace(dense, rounding=_ANNEALING[0] * dense.terrain.rounded)
        x = self.points.x
        self.solver = Marquardt(
            dense, grown(dense, parent.dense, parent.w, x, rng) if parent else start(dense, x, rng)
        )
        if pool.problem.accuracy.is_bounded:  # past this the constructions do as well
            self.solver.limit(np.array(0.95 * MOST_WEIGHT / dense.terrain.parts**0.5))
        if limits.weight < math.inf:
            self.solver.limit(
                limits.weight * (1 - 1e-6) / dense.terrain.parts**0.5 / pool.scaling.units_of(dense)
            )
        for rounding in _ANNEALING if dense.terrain.rounded else ():
            self.solver.dense = replace(dense, rounding=rounding)
            self.advance(_ANNEALING_STEPS)

    @property
    def rms(self) -> float:
        return self.solver.rms

    def advance(self, steps: int) -> None:
        dense = self.solver.dense
        if dense.terrain.margin and self.pool.problem.domain.dimension > 3:
            found = dense.clearances(dense.forward(self.solver.w, self.points.x))
            spans = (_MARGIN_OF_SPAN * np.ptp(c, axis=1, keepdims=True) for c in found)
            margins = tuple(np.maximum(span, dense.terrain.margin) for span in spans)
            self.solver.dense = replace(dense, margins=margins)
        self.solver.run(self.points, steps, self.sigma)

    def measure(self) -> Array:
        """The errors on the pool. Some of the worst points join those that are fitted."""
        errors = self.pool.errors(self.solver.dense, self.solver.w)
        self.solver.work += 30 * errors.size * self.solver.dense.parameters
        self.error, missed = float(errors.max()), errors > errors[self.rows].max()
        if missed.any() and len(self.rows) < 3000:
            worst = np.argsort(-errors)[: min(np.count_nonzero(missed), 12 * LANES)]
            new = np.append(
                np.resize(worst, 4), self.rng.choice(worst, LANES * (1 + len(worst) // 100) - 4)
            )
            self.rows = np.append(self.rows, new)
            self.emphasis = np.append(self.emphasis, np.full(len(new), self.emphasis.mean()))
            self.points = self.pool.batch(self.rows, self.emphasis)
        return errors

    def polish(self, goal: float, rounds: int) -> None:
        """Lawson's reweighting, toward the least largest error. It keeps the best weights seen."""
        errors = self.measure()
        best, stale = (self.error, self.solver.w), 0
        for _ in range(rounds):
            if best[0] <= goal or stale >= _LAWSON_PATIENCE:
                break
            own = errors[self.rows]
            self.emphasis = self.emphasis**0.9 * (0.05 + own / own.max())
            self.emphasis = self.emphasis / self.emphasis.mean() + 0.01
            self.points = self.pool.batch(self.rows, self.emphasis)
            self.advance(_LAWSON_STEPS)
            errors = self.measure()
            stale = 0 if self.error < 0.98 * best[0] else stale + 1
            best = min(best, (self.error, self.solver.w), key=lambda pair: pair[0])
        (self.error, self.solver.w), self.polished = best, True

    def network(self, limits: Limits) -> Network:
        layers = self.pool.scaling.layers(self.solver.dense, self.solver.w)
        if self.pool.problem.accuracy.through and not limits.bits:
            layers[-1] = _pinned(layers, self.pool.problem.accuracy.through, limits.activation)
        if limits.bits:  # the scaling has rounded them a little
            layers = [(on_grid(weight, limits.bits), bias) for weight, bias in layers]
        return stored(layers, limits)

    @property
    def peak(self) -> float:
        """The largest error that reweighting has left, or is likely to."""
        return self.error if self.polished else PEAK * self.rms


def _pinned(
    layers: Layers, pins: Sequence[tuple[float, float]], activation: Activation
) -> tuple[Array, Array]:
    """The least change of the last layer that meets the points exactly."""
    (at, wanted), (weight, bias) = np.array(pins).T, layers[-1]
    hidden = Network(
        [*layers[:-1], (np.eye(weight.shape[1]), np.zeros(weight.shape[1]))], activation
    )(at[:, None])
    design = np.column_stack([hidden, np.ones(len(at))])
    change = np.linalg.lstsq(design, wanted - hidden @ weight[0] - bias[0])[0]
    return weight + change[:-1], bias + change[-1]


def on_grid(weight: Array, bits: int) -> Array:
    step = bit_step(weight * (1 - 1e-9), bits)
    return np.round(weight / step) * step
