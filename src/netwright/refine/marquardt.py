"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna), on all the weights.

The loss is the mean weighted square error, a barrier that keeps units clear of corners, and
sigma^2 sum(w_i^2 (|J_i|^2 + floor)). That is the square error which a relative noise sigma in
the weights would add, so it keeps weights from growing large and cancelling.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from netwright import progress
from netwright.arrays import Array
from netwright.refine.dense import Dense, Pass, padded

_PENALTY_FLOOR = 0.05  # a weight that has no effect still pays
_SIGMA = 0.1  # of the error: a weight noise of this share of it may double the error
_BARRIER = 500  # times the error: stiff beside it, and no stiffer, which would slow the steps
_PROBE = 0.1  # of a step, for the second derivative along it
_MOST_BEND = 0.75  # of the acceleration over the step: beyond, the model is not to be trusted
_TRIES = 14  # of ever more damping, before a point counts as a minimum
_STEP_OVERHEAD = 3e6  # of Python, in floating-point operations


@dataclass(frozen=True, eq=False)
class Points:
    """Points, the values wanted there, and a weight for each whose squares add up to 1."""

    x: Array
    y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class _State:
    w: Array
    run: Pass
    residual: Array
    intrusion: Array


class Marquardt:
    """Moves the parameters that are `free`, and counts its floating-point operations in `work`."""

    def __init__(self, dense: Dense, w: Array, free: Array | None = None) -> None:
        self.dense, self.w, self.free = dense, w, free
        self.damping, self.work, self.rms = 1e-3, 0.0, math.inf
        self.sensitivity = np.zeros(len(w))  # |J_i|^2
        self.barrier, self.noise_share = 1.0, _SIGMA
        self.decay = np.zeros(len(w))  # a further penalty on each parameter's square
        self.curvature = np.zeros((0, 0))  # J J^T for the free parameters, as of the last step
        self.ceiling: Array | float = math.inf  # no parameter grows past this

    def _at(self, w: Array, batch: Points) -> _State:
        run, intrusion = self.dense.forward(w, batch.x), np.zeros(0)
        if self.dense.terrain.margin and run.hidden:
            total = (np.concatenate(self.dense.shortfalls(run)) ** 2).sum(axis=0)
            intrusion = self.barrier / len(total) ** 0.5 * total
        return _State(w, run, ((run.outputs - batch.y) * batch.weights).ravel(), intrusion)

    def _jacobian(self, point: _State, batch: Points) -> Array:
        shape, count = point.run.outputs.shape, len(batch.weights)
        jacobian = np.empty((len(point.w), point.residual.size))
        for channel, index in enumerate(np.ndindex(shape[:2])):
            seed = np.zeros(shape)
            seed[index] = batch.weights
            self.dense.differentiate(point.w, point.run, seed, jacobian, channel * count)
        return jacobian

    def _barrier(self, point: _State, batch: Points) -> tuple[Array, Array]:
        """The Jacobian of the intrusions that are not 0, and their values."""
        rows = np.flatnonzero(point.intrusion)
        run = self.dense.forward(point.w, np.ascontiguousarray(batch.x[..., padded(rows)]))
        jacobian, scale = (
            np.empty((len(point.w), run.inputs.shape[2])),
            self.barrier / len(batch.weights) ** 0.5,
        )
        self.dense.differentiate(point.w, run, np.zeros_like(run.outputs), jacobian, 0, scale)
        return jacobian[:, : len(rows)], point.intrusion[rows]

    def _step(self, point: _State, batch: Points, sigma: float) -> _State | None:
        jacobian, free = (
            self._jacobian(point, batch),
            slice(None) if self.free is None else self.free,
        )
        jacobian = jacobian[free]
        normal, gradient = jacobian @ jacobian.T, jacobian @ point.residual
        self.sensitivity[free] = normal.diagonal()
        penalty = sigma**2 * (self.sensitivity + _PENALTY_FLOOR) + self.decay
        self.curvature = normal.copy() if self.decay.any() else normal
        if point.intrusion.any():
            rows, values = self._barrier(point, batch)
            rows = np.ascontiguousarray(rows[free])
            normal, gradient = normal + rows @ rows.T, gradient + rows @ values
        gradient += (penalty * point.w)[free]
        self.work += jacobian.size * (len(normal) + 60) + _STEP_OVERHEAD

        def loss(p: _State) -> float:
            return float(p.residual @ p.residual + p.intrusion @ p.intrusion + penalty @ p.w**2)

        def moved(step: Array) -> _State:
            w = point.w.copy()
            w[free] += step
            return self._at(np.clip(w, -self.ceiling, self.ceiling), batch)

        diagonal, before = normal.diagonal() + penalty[free], loss(point)
        at_ceiling = (np.abs(point.w) >= self.ceiling)[free] & (gradient * point.w[free] < 0)
        diagonal[at_ceiling] = 1e12  # it would only be clipped back
        for _ in range(_TRIES):
            np.fill_diagonal(normal, diagonal + self.damping)
            factor, failed = lapack.dpotrf(normal.T, lower=True, clean=False)
            self.work += len(normal) ** 3 + 20 * jacobian.size + _STEP_OVERHEAD
            if not failed:
                step = -lapack.dpotrs(factor, gradient, lower=True)[0]
                change = (moved(_PROBE * step).residual - point.residual) / _PROBE
                bend = jacobian @ (2 / _PROBE * (change - step @ jacobian))
                acceleration = -lapack.dpotrs(factor, bend, lower=True)[0]
                if acceleration @ acceleration <= _MOST_BEND**2 * (step @ step):
                    trial = moved(step + acceleration / 2)
                    if loss(trial) < before:
                        self.damping = max(self.damping / 2, 1e-17)
                        return trial
            self.damping *= 3
        return None

    def run(self, batch: Points, steps: int, sigma: float) -> None:
        """With `sigma` as it is, or a tenth of the error while that is larger."""
        self.barrier = min(1.0, _BARRIER * self.rms)
        point = self._at(self.w, batch)
        for _ in range(steps):
            progress.check_time()
            self.rms = float(np.linalg.norm(point.residual))
            better = self._step(point, batch, max(sigma, self.noise_share * self.rms))
            if better is None:
                self.damping = 1e-3
                break
            point = better
        self.w, self.rms = point.w, float(np.linalg.norm(point.residual))

    def limit(self, ceiling: Array) -> None:
        """From now on, no parameter is larger than this."""
        self.ceiling = np.minimum(self.ceiling, ceiling)
        self.w = np.clip(self.w, -self.ceiling, self.ceiling)
