"""The points that a fit works on, with the inputs and outputs scaled to about 1."""

import numpy as np

from netwright.arrays import NONZERO, Array, finite, norm
from netwright.measure.features import details
from netwright.model.domain import Domain, unit_samples
from netwright.model.problem import Problem
from netwright.model.regions import Disc, Round
from netwright.refine.dense import Dense, padded
from netwright.refine.marquardt import Points
from netwright.refine.scaling import Scaling
from netwright.runtime.lanes import LANES

_PIN_WEIGHT = 30.0
_POOL = (1024, 4096, 8192, 12_288, 16_384)  # points, by real dimensions


def towards_edges(domain: Domain, u: Array) -> Array:
    """Errors peak at the boundary, so points crowd there, much as Chebyshev's do."""
    u = u.copy()
    for region, columns in zip(domain.regions, domain.columns, strict=True):
        part = u[:, columns.start : columns.stop - isinstance(region, Round)]
        crowded = (
            np.sin(np.pi / 2 * part) if isinstance(region, Disc) else np.sin(np.pi / 2 * part) ** 2
        )
        part[:] = 0.3 * part + 0.7 * crowded
    return u


class Pool:
    """Any first part of the points covers the domain. The last ones are where trouble is."""

    def __init__(self, problem: Problem, parts: int, shifted: bool = True) -> None:
        self.problem, self.parts, domain = problem, parts, problem.domain
        self.spread = _POOL[min(domain.dimension, len(_POOL)) - 1]
        points = domain.at(towards_edges(domain, unit_samples(self.spread, domain.dimension, 2)))
        values = problem.values(points)
        self.scaling = Scaling.of(domain, values, shifted)
        self.tol = float(self._aim(values)[1].min())  # errors are weighted to this allowance
        self.x, self.y, self.weights = self._planes(points, values)
        self.add(details(problem)[::4])
        self.pins = np.arange(0)
        if problem.accuracy.through:  # weighted heavily, so that meeting them exactly costs little
            at, wanted = np.array(problem.accuracy.through).T
            self.add(at[:, None])
            self.pins = np.arange(-len(padded(at)), 0) + len(self.weights)
            self.y[0, 0, self.pins] = (padded(wanted) - self.scaling.offset.real) / self.scale
            self.weights[self.pins] = _PIN_WEIGHT

    @property
    def scale(self) -> float:
        return self.scaling.scale

    def _aim(self, values: Array) -> tuple[Array, Array]:
        """The middle of the corridor about each value, and its half-width."""
        accuracy = self.problem.accuracy
        allowance = accuracy.allowance(norm(values))
        if not (accuracy.is_bounded and (accuracy.side or accuracy.within)):
            return values, allowance
        low, high = accuracy.corridor(values.real, allowance[:, None] / values.shape[1] ** 0.5)
        return (low + high) / 2, np.maximum((high - low).min(axis=1) / 2, 1e-3 * allowance)

    def _planes(self, points: Array, values: Array) -> tuple[Array, Array, Array]:
        values, allowance = self._aim(values)
        return *self.scaling.planes(points, values, self.parts), self.tol / (allowance + NONZERO)

    def add(self, points: Array) -> None:
        points = points[padded(np.arange(len(points)))]
        x, y, weights = self._planes(points, self.problem.values(points))
        self.x, self.y = np.dstack([self.x, x]), np.dstack([self.y, y])
        self.weights = np.append(self.weights, weights)

    def batch(self, rows: Array, emphasis: Array) -> Points:
        x, y = (np.ascontiguousarray(a[..., rows]) for a in (self.x, self.y))
        return Points(x, y, self.weights[rows] * np.sqrt(emphasis / emphasis.sum()))

    def errors(self, dense: Dense, w: Array) -> Array:
        parts = np.array_split(np.arange(0, self.x.shape[2], LANES), 1 + self.x.shape[2] // 1024)
        chunks = (np.ascontiguousarray(self.x[..., p[0] : p[-1] + LANES]) for p in parts)
        outputs = np.dstack([dense.forward(w, x).outputs for x in chunks])
        return finite(self.weights * np.sqrt(((outputs - self.y) ** 2).sum(axis=(0, 1))), 1e100)
