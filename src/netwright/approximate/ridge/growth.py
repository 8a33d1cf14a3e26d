"""The search for a short ridge sum: grow it, prune it, and reweight its points."""

import numpy as np

from netwright import progress
from netwright.approximate.neuron import Neuron
from netwright.approximate.ridge.sums import LeastSquares, Solution, candidates, inputs
from netwright.arrays import NONZERO, Array, quiet
from netwright.model.domain import Domain

_WORK = 2.5e11  # floating-point operations before a fit settles for its best: some ten seconds
_MOST_UNITS = 1200
_ROUND_OVERHEAD = 2e8  # of Python, in operations
_FIRST_VERDICT = 0.06  # of the work
_FEW = 24  # units: a sum this short is not worth pruning once it is within the tolerance

History = list[tuple[int, float]]  # units, and the least error so far


class _Growth:
    """The sum so far. It is fitted on the `active` points, and `need` is its error at all."""

    def __init__(self, neuron: Neuron, domain: Domain, points: Array, values: Array) -> None:
        self.neuron, self.dimension, self.rng = neuron, domain.dimension, np.random.default_rng(0)
        self.x = inputs(neuron, domain, points)
        self.y = values.astype(self.x.dtype)
        self.emphasis, self.active = np.ones(len(self.x)), np.zeros(len(self.x), bool)
        self.weights, self.work, self.steepest = self.x[:0], 0.0, 0.0
        self.need = np.linalg.norm(self.y - self.y.mean(axis=0), axis=1) + NONZERO

    def _activate(self, count: int) -> None:
        """Enough points for this many units: some spread evenly, and some where the need is."""
        need, active = self.need, self.active
        active[: 60 * self.dimension + count * (2 + self.x.shape[1] + self.dimension)] = True
        active[np.argsort(-need)[: 8 + count : 2]] = True
        if need.max() > 1e-100:
            active[self.rng.choice(len(need), 16 + count // 2, p=need**2 / (need**2).sum())] = True

    def resize(self, adding: int) -> Solution:
        count, x, active = len(self.weights) + adding, self.x, self.active
        self._activate(count)
        problem = LeastSquares(self.neuron, x[active], self.y[active], self.emphasis[active])
        solution = problem.solve(self.weights)
        if adding > 0:
            spare = int(0.4 * count) if count > 12 else 0  # extra units, of which the best stay
            shares, size = self.need[active] / self.need.max() + 1e-3, 100 + 6 * adding + 4 * spare
            pool = candidates(self.neuron, x[active], shares, self.weights, size, self.rng)
            self.steepest = max(self.steepest, 4 * float(np.abs(pool).max()))
            solution = problem.grow(solution, pool, adding + spare)
        solution = problem.prune(solution, len(solution.weights) - count)
        rounds = int(np.clip(600 / (count * x.shape[1]), 3, 8))
        solution = problem.refine(solution, rounds, self.steepest)
        self.weights = solution.weights
        self.work += problem.work + 100.0 * problem.flops * len(x) * count + _ROUND_OVERHEAD
        return solution

    def measure(self, solution: Solution) -> float:
        """The largest error, with the units' noise. The worst points gain emphasis."""
        fitted = self.neuron(self.x @ solution.weights.T) @ solution.outer[:-1] + solution.outer[-1]
        misses = np.linalg.norm(fitted - self.y, axis=1)
        self.need = np.nan_to_num(misses, nan=1e100, posinf=1e100) + NONZERO
        self.emphasis = (
            self.emphasis**0.7 * (0.05 + self.need / self.need[self.active].max()) ** 0.7
        )
        return float(
            self.need.max() + 4 * np.linalg.norm(solution.outer[:-1] * solution.noise[:, None])
        )


def _rate(history: History) -> float:
    """The power of the units by which the error has lately fallen."""
    count, error = history[-1]
    before, earlier = next((pair for pair in history[::-1] if pair[0] <= count / 1.6), (0, 0.0))
    return max(float(np.log(earlier / error) / np.log(count / before)) if before else 0, 0.5)


def _pace(history: History, tol: float) -> float:
    """The share of units to add: about half of what the recent rate says is still needed."""
    return float(np.clip(0.5 * np.log(history[-1][1] / tol) / _rate(history), 0.05, 0.25))


def _is_hopeless(history: History, tol: float, spent: float) -> bool:
    """Whether the rest of the work would not do, even at twice the rate. It grows like units^3."""
    return spent > _FIRST_VERDICT and history[-1][1] / tol > 2 * spent ** (-2 * _rate(history) / 3)


def _has_stalled(history: History, dimension: int) -> bool:
    """With symmetry, a plateau can last until there are units for a whole new degree."""
    count, error = history[-1]
    patient = count <= (16 if dimension == 1 else 90)
    return not patient and error > 0.7 * min(e for k, e in history if k <= count / 2.5)


def fit_ridge(
    neuron: Neuron,
    domain: Domain,
    points: Array,
    values: Array,
    tol: float,
    effort: float = 1.0,
    most: int = _MOST_UNITS,
    whole: bool = False,
) -> tuple[Solution, float]:
    """The shortest sum found within `tol` at all the points, or else the best; and its error.

    Any prefix of the points must cover the domain. The error includes the units' noise. A sum for
    the `whole` target is of no use if it misses, so it is given up sooner.
    """
    growth, history, adding = _Growth(neuron, domain, points, values), History(), 1
    best: tuple[Solution, float] | None = None
    with quiet():
        while True:
            solution = growth.resize(adding)
            count, error = len(solution.weights), growth.measure(solution)
            best = (solution, error) if best is None or error < max(best[1], tol) else best
            history.append((count, best[1]))
            progress.report(f"ridge sum: {count} units, error {best[1]:.1e}")
            close = error < 1.5 * tol and adding != 0  # reweighting alone may do
            spent = growth.work / (_WORK * effort)
            if best[1] <= tol:
                if count < _FEW or spent > 0.5 or not (error <= tol or close):
                    return best
                adding = -(count // 12) if error <= tol else 0
            elif (
                _has_stalled(history, domain.dimension)
                or count >= most
                or spent > 1
                or (whole and _is_hopeless(history, tol, spent))
            ):
                return best
            else:
                more = min(max(1, round(_pace(history, tol) * count)), most - count)
                adding = 0 if close else more
