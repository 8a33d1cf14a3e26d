"""The one loop from a request to an accepted result."""

import contextlib
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field

from netwright import progress
from netwright.arrays import reproducible
from netwright.driver.check import check_resolution, check_target
from netwright.driver.refusal import refusal
from netwright.driver.request import Candidate, Request
from netwright.driver.trial import Trial
from netwright.errors import OutOfReachError, require
from netwright.prove.checker import is_provable
from netwright.result.compiled import Compiled
from netwright.result.sturdiness import scaled_weight


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of a candidate. Its route gets this back, to steer the next attempt."""

    trial: Trial
    accepted: bool

    @property
    def result(self) -> Compiled:
        return self.trial.result

    @property
    def settled(self) -> bool:
        """Accepted, and with a proof if the target allows one."""
        proved = self.result.certificate.kind == "proved"
        return self.accepted and (proved or not is_provable(self.trial.problem.goal))


# A route yields candidates, and each `yield` returns that candidate's outcome. It ends when it
# has nothing better to offer, or raises OutOfReachError to say why it cannot go on.
Attempts = Generator[Candidate, Outcome, None]


@dataclass(frozen=True)
class Route:
    name: str
    attempts: Callable[[], Attempts]


@dataclass
class Log:
    """What a search has found, and why each route gave up."""

    best: Outcome | None = None
    obstacles: dict[str, str] = field(default_factory=dict)
    out_of_time: bool = False

    @property
    def accepted(self) -> bool:
        return self.best is not None and self.best.accepted

    @property
    def sturdy(self) -> bool:
        return self.best is not None and self.best.accepted and self.best.result.sturdy

    def until_accepted(self, routes: Iterable[Route]) -> Iterator[Route]:
        for route in routes:
            yield route
            if self.accepted:
                return


# A plan yields routes one by one, so it can read in the log what the earlier ones achieved.
Plan = Callable[[Request, Log], Iterable[Route]]


def judge(candidate: Candidate, request: Request) -> Outcome:
    """Measure, prove, and decide. This is the only place that accepts a network."""
    excess = request.limits.excess(candidate.network)
    require(not excess, excess)
    trial = Trial(candidate, request.problem)
    trial.certify(request.require_proof)
    certificate = trial.result.certificate
    within = certificate.total <= request.problem.accuracy.limit and certificate.total < math.inf
    return Outcome(trial, within and (certificate.kind == "proved" or not request.require_proof))


def _rank(outcome: Outcome) -> tuple[float, ...]:
    """The less, the better. Of the networks that meet a tolerance, the sturdy ones come first, by
    their number of weights. The fragile ones follow, by their largest weight."""
    result, tol = outcome.result, outcome.result.problem.tol
    if not (outcome.accepted and tol):
        return not outcome.accepted, max(result.certificate.total, tol or 0), not outcome.settled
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


def solve(request: Request, plan: Plan) -> Compiled:
    """Check the request, plan its routes, search along them, and return or refuse."""
    log = Log()
    with reproducible():
        try:
            with progress.time_limit(request.seconds):
                check_target(request.problem)
                check_resolution(request.problem, request.limits)
                search(request, plan(request, log), log)
        except progress.TimeUpError:
            log.out_of_time = True
        if log.best and log.best.accepted:
            return log.best.result
        raise refusal(request, log.best.trial if log.best else None, log.obstacles, log.out_of_time)
