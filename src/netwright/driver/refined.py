"""The route that fits a small dense network."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import numpy as np

from netwright.approximate.sources import has_corners
from netwright.arrays import NONZERO, norm
from netwright.driver.outcome import Attempts, Outcome
from netwright.driver.request import Candidate, Request
from netwright.errors import require
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.model.target import Surrogate
from netwright.refine.fit import Fit
from netwright.refine.search import Ladder
from netwright.refine.terrain import is_piecewise_linear, terrain

_AIM = 0.85  # of tol, on the pool: the true peaks lie a little higher, and a proof needs room
# Past three dimensions, or two with a corner, a proof with less takes longer than a better fit.
_HEADROOM = 0.08
_WORK = 4e11  # floating-point operations, some fifteen seconds, before the ladder is left
# Races on one rung: each one's effort, and the miss below which another is cheaper than growing.
_RETRIES = ((1.0, 5.0), (2.0, 2.0), (2.0, 0.0))
_FIRST_GROWN = 10  # units, from which the best smaller fit is grown before new ones are started
_FIRST_VERDICT = 15  # units, from which a search may be given up
_NEAR = 10.0  # a miss that a luckier start may make up
_CLOSE = 3.0  # and one that is worth the full work even at a corner
_LAST_RESORT = 3  # times the work, for a close search that has no other route after it
_SPECTRAL = 3.0  # a power of the units
_FAR = 300.0  # after a rung that misses by more, the next is skipped
# By real dimensions: the least relative error that a small network reaches and a proof can follow.
_REACH = {1: 1e-9, 2: 3e-8, 3: 1e-6, 4: 3e-5, 5: 2e-4, 6: 5e-4}
MOST_DIMENSIONS = max(_REACH)
_REACH_WITH_BARRIER = 4e-7
_REACH_OF_CORNERS = 2e-3  # a piecewise-linear network's error falls only like 1 / units^2


def is_within_reach(problem: Problem, limits: Limits) -> bool:
    """Whether the search can pay."""
    unproved = isinstance(problem.goal, Surrogate)
    reach = _REACH.get(problem.domain.dimension, _REACH[MOST_DIMENSIONS] if unproved else math.inf)
    spread = float(norm(problem.typical - problem.typical.mean(axis=0)).max())
    relative = np.quantile(problem.accuracy.allowance(norm(problem.typical)), 0.1) / (
        spread + NONZERO
    )
    if relative < max(reach, 8 * limits.eps):
        return False
    if is_piecewise_linear(limits.activation):
        return relative >= _REACH_OF_CORNERS
    if has_corners(problem):  # a sharp bend needs large weights
        return relative >= _REACH_OF_CORNERS / (1 if problem.domain.dimension > 1 else 10)
    return relative >= _REACH_WITH_BARRIER or not terrain(limits.activation).margin


def _headroom(problem: Problem) -> float:
    return _HEADROOM * (problem.domain.dimension + has_corners(problem) > 3)


def _offers(fit: Fit, limits: Limits, goal: float) -> Generator[Candidate, Outcome, bool]:
    """Offer a fit, and polish it where the trial finds it wanting. True once it is accepted."""
    problem = fit.pool.problem
    for _ in range(3):
        outcome = yield Candidate(fit.network(limits), "refine", headroom=_headroom(problem))
        trial, tol = outcome.trial, outcome.trial.problem.accuracy.limit
        if outcome.accepted:
            return True
        # Such a search has spent all its work, and a larger network's would be longer still.
        exhausted = trial.seen <= tol < trial.bound < math.inf and problem.domain.dimension > 2
        require(not exhausted, "its networks take too long to prove")
        fit.pool.add(trial.worst.points[:64])
        if outcome.unmet and outcome.unmet.point is not None:
            fit.pool.add(outcome.unmet.point[None])
        if trial.worst.error <= tol:  # the proof, a condition or the rounding needs more room
            goal = min(goal, fit.error) * 0.7
        fit.polish(goal, 30)
        if fit.error > 1.05 * goal:
            break
    return False


def _on_rung(
    ladder: Ladder, units: int, goal: float, parent: Fit | None, work: float
) -> Iterator[Fit]:
    """Fits of one size: the parent grown, and then new starts while they come near enough."""
    miss = math.inf
    if parent and units >= _FIRST_GROWN and ladder.heirs(units, parent):
        yield (fit := ladder.on_rung(units, goal, 0.5, parent))
        miss = fit.peak / goal
    for effort, near in _RETRIES:
        yield (fit := ladder.on_rung(units, goal, effort))
        miss = min(miss, fit.peak / goal)
        if miss > near or ladder.work > work / 2:
            return


def refine_within(
    request: Request, most_weights: float = math.inf, settled: Callable[[], bool] = lambda: False
) -> Attempts:
    """The smallest network on the ladder that meets the tolerance. After each fit that misses,
    `settled` may find a network elsewhere, and so end the search."""
    problem, limits = request.problem, request.limits
    ladder = Ladder(problem, limits)
    goal, rungs = _AIM * ladder.pool.tol / ladder.pool.scale, ladder.rungs(most_weights)
    # At a corner more units gain little, and in many dimensions the proof needs its time too.
    work = _WORK / (4 if has_corners(problem) else 2 if _headroom(problem) else 1)
    misses, best, skip = list[tuple[int, float]](), None, False
    for units in rungs:
        if skip and units != rungs[-1]:
            skip = False
            continue
        miss = math.inf
        for fit in _on_rung(ladder, units, goal, best, work):
            if fit.error <= goal and (yield from _offers(fit, limits, goal)):
                return
            if settled():
                return
            miss = min(miss, fit.peak / goal)
            best = fit if best is None or fit.rms < best.rms else best
        misses.append((units, miss))
        skip = miss > _FAR
        if miss < _CLOSE:  # with few bits, no construction will follow
            work = _WORK * (_LAST_RESORT if limits.bits else 1)
        if ladder.work > work or _is_hopeless(misses, rungs[-1], limits, ladder.work / work):
            break
    require(best, "no shape fits within the limits")
    if best and not limits.bits and problem.is_plain:
        best.measure()
        if best.error > goal:
            # For the refusal's figure.
            yield Candidate(best.network(limits), "refine", headroom=_headroom(problem))


def _is_hopeless(misses: list[tuple[int, float]], most: int, limits: Limits, spent: float) -> bool:
    """Whether the least miss, falling by its recent power of the units, would remain."""
    units, miss = misses[-1][0], min(miss for _, miss in misses)
    earlier = [(u, m) for u, m in misses if u <= units / 2]
    first = _FIRST_VERDICT * (1.6 if limits.width <= 4 else 1)  # deep fits vary more
    # Starts are a matter of luck, so a search that has come near goes on while it is cheap.
    if units < first or not earlier or (miss < _NEAR and spent < 0.5):
        return False
    rate = math.log(min(m for _, m in earlier) / miss) / math.log(units / earlier[-1][0])
    if rate > _SPECTRAL and spent < 0.5:  # such an error falls faster than any power
        return False
    doubt = 3.0 if units < 1.5 * _FIRST_VERDICT else 1.0  # small networks often sit on a plateau
    return bool(miss > doubt * (min(most, 2.5 * units) / units) ** (1.3 * rate))


def refine_to_size(request: Request) -> Attempts:
    """The least error for the largest size that the limits allow."""
    ladder = Ladder(request.problem, request.limits)
    rungs = ladder.rungs()
    require(rungs, "no shape fits within the limits")
    fit, accuracy = ladder.on_rung(rungs[-1], 0.0, 1.5), request.problem.accuracy
    outcome = yield Candidate(fit.network(request.limits), "refine")
    if outcome.unmet:  # now that the error is known, aim at the middle of a corridor of that size
        error = 3 * fit.error * ladder.pool.scale / ladder.pool.tol
        if accuracy.minimize == "relative":
            accuracy = replace(accuracy, minimize="absolute", rtol=error)
        else:
            accuracy = replace(accuracy, tol=error)
        bounded = replace(request.problem, accuracy=accuracy)
        fit = Ladder(bounded, request.limits).on_rung(rungs[-1], 0.0, 1.5)
        yield Candidate(fit.network(request.limits), "refine")
