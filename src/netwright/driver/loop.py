"""The one loop from a request to an accepted result."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from netwright import progress
from netwright.arrays import reproducible
from netwright.driver.check import check_resolution, check_target
from netwright.driver.conditional import UnmetError, check_conditions, plain, with_conditions
from netwright.driver.outcome import Log, Outcome, Plan, Route
from netwright.driver.refusal import refusal
from netwright.driver.request import Candidate, Request
from netwright.driver.trial import Trial
from netwright.errors import OutOfReachError, require
from netwright.model.network import Network
from netwright.model.target import Function
from netwright.prove.checker import is_provable
from netwright.regress.surrogate import surrogate
from netwright.result.compiled import Compiled
from netwright.result.sturdiness import scaled_weight

FRAGILE_COST = 4.0  # a fragile fit must have this much less error than a sturdy one
_SIZE_COST = 0.002  # and one with a hundred times the weights, a hundredth less


def judge(candidate: Candidate, request: Request) -> Outcome:
    """Measure, prove, and decide. This is the only place that accepts a network."""
    problem, network = request.problem, candidate.network
    require(not request.limits.excess(network), request.limits.excess(network))
    if request.clamp:
        candidate = replace(
            candidate, network=Network(network.layers, network.activation, problem.domain)
        )
    trial = Trial(candidate, plain(problem, candidate.witness, candidate.tol))
    trial.certify(request.require_proof)
    result, claim = trial.result, trial.result.certificate
    within = claim.total <= trial.problem.accuracy.limit and claim.total < math.inf
    accepted = within and (claim.kind == "proved" or not request.require_proof)
    if problem.is_plain or not accepted:
        return Outcome(trial, result, accepted)
    try:
        claim = with_conditions(candidate, problem, claim)
    except UnmetError as unmet:
        return Outcome(trial, result, False, unmet)
    return Outcome(trial, replace(result, certificate=claim, problem=problem), True)


def _rank(outcome: Outcome) -> tuple[float, ...]:
    """The less, the better. Of the networks that meet a tolerance, the sturdy ones come first, by
    their number of weights. The fragile ones follow, by their largest weight."""
    result, claim = outcome.result, outcome.result.certificate
    if not outcome.accepted:
        return (
            True,
            max(claim.total / (result.problem.tol or 1), bool(result.problem.tol)),
            claim.kind != "proved",
        )
    if result.report and not result.problem.tol:
        error = (result.report.held_out or result.report.training).rms
        return (
            False,
            False,
            error * result.network.weights**_SIZE_COST * (1 if result.sturdy else FRAGILE_COST),
        )
    if not result.problem.accuracy.is_bounded:
        return False, not outcome.settled, claim.relative or claim.total
    if result.sturdy:
        return False, not outcome.settled, False, result.network.weights
    return (
        False,
        not outcome.settled,
        True,
        scaled_weight(result.network, result.problem.domain, result.scale),
    )


def _outcomes(route: Route, request: Request) -> Iterator[Outcome]:
    attempts = route.attempts()
    with contextlib.suppress(StopIteration):
        candidate = next(attempts)
        while True:
            outcome = judge(candidate, request)
            yield outcome
            candidate = attempts.send(outcome)


def search(request: Request, routes: Iterable[Route], log: Log) -> None:
    """Try each route, and keep the best outcome in the log."""
    for route in routes:
        try:
            for outcome in _outcomes(route, request):
                log.best = min(log.best, outcome, key=_rank) if log.best else outcome
        except OutOfReachError as error:
            log.obstacles[route.name] = str(error)


def with_surrogate(request: Request) -> Request:
    """A smooth callable of several variables is replaced by a polynomial, to spare evaluations."""
    problem = request.problem
    if (
        type(problem.goal) is Function
        and problem.domain.dimension > 1
        and problem.tol
        and problem.is_plain
    ):
        return replace(request, problem=replace(problem, goal=surrogate(problem) or problem.goal))
    return request


def solve(request: Request, plan: Plan) -> Compiled:
    """Check the request, plan its routes, search along them, and return or refuse."""
    log = Log()
    # Where no proof can be had, the first network within tol is the one that the refusal offers.
    futile = request.require_proof and not is_provable(request.problem.goal)
    request = replace(request, require_proof=request.require_proof and not futile)
    with reproducible():
        try:
            with progress.time_limit(request.seconds):
                check_target(request.problem)
                check_conditions(request.problem)
                check_resolution(request.problem, request.limits)
                request = with_surrogate(request)
                search(request, plan(request, log), log)
        except progress.TimeUpError:
            log.out_of_time = True
        if log.best and log.best.accepted and not futile:
            return log.best.result
        raise refusal(request, log)
