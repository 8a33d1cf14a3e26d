"""A candidate on trial: it is measured, then proved or sampled, and gets its certificate."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from netwright import progress
from netwright.arrays import EPS, Array, norm, round_up
from netwright.driver.request import Candidate
from netwright.errors import OutOfReachError
from netwright.measure import suspects
from netwright.measure.allowance import measure_rounding
from netwright.measure.errors import QUICK, THOROUGH, error_in_balls, include, measure_error
from netwright.measure.features import details
from netwright.model.problem import Problem
from netwright.model.target import Formulas, Measurements, Surrogate
from netwright.prove.checker import Checker, checkers
from netwright.result.certificate import Certificate
from netwright.result.compiled import Compiled
from netwright.rigorous.rounding import up

_INSIDE = 1 - 1e-9  # searches aim this far inside a limit, for the roundings that follow them
_LAST_WORDS = 96  # evaluations of a costly callable, at a network's worst points
_UNSEEN_MISFIT = 2.0  # few values were compared with a surrogate, so its worst miss is larger


class Trial:
    """Gathers what is known of one network's error.

    `bound` is the least bound proved in exact arithmetic, and `total` the least proved for a run
    in the network's dtype.
    """

    def __init__(self, candidate: Candidate, problem: Problem) -> None:
        progress.report("measuring the error")
        self.candidate, self.problem, self.network = candidate, problem, candidate.network
        self.worst = measure_error(self.network, problem, candidate.hints, QUICK)
        self.first_seen = self.worst.error
        self.bound = self.total = math.inf
        self.reason = f"{problem.goal.label} can only be sampled"
        if isinstance(problem.goal, Measurements):
            self.reason = "it holds at the samples only"
        self._sensitive: list[Array] = []  # where the proved rounding is largest
        self._rounding: float | None = None
        self._sampled = isinstance(problem.goal, Measurements)
        self._misfit = problem.goal.misfit if isinstance(problem.goal, Surrogate) else 0.0

    @property
    def measured_rounding(self) -> float:
        if self._rounding is None:
            goal = self.problem.goal
            typical = goal.domain.sample(512, 6)
            if isinstance(goal, Measurements):
                typical = goal.x[:: 1 + len(goal.x) // 512]
            likely = [*self._sensitive, self.worst.points]
            self._rounding = measure_rounding(self.network, likely, typical)
        return self._rounding

    @property
    def sampled_bound(self) -> float:
        return self.candidate.unseen * self.worst.error + _UNSEEN_MISFIT * self._misfit

    @property
    def seen(self) -> float:
        """The error as far as sampling can tell, with its rounding."""
        return self.sampled_bound + self.measured_rounding

    def look_at(self, points: list[Array]) -> None:
        self.worst = include(self.worst, self.network, self.problem, points)

    def sample(self) -> None:
        """Search thoroughly for the largest error."""
        if self._sampled:
            return
        progress.report("sampling the error")
        hints = [self.worst.points, details(self.problem)]
        if isinstance(self.problem.goal, Formulas):
            hints += suspects.in_target(self.problem.goal)
        self.worst = measure_error(self.network, self.problem, hints, THOROUGH)
        self._sampled, goal = True, self.problem.goal
        if isinstance(goal, Surrogate):  # the callable itself has the last word, where it counts
            points, truth = self.worst.points[:_LAST_WORDS], replace(self.problem, goal=goal.truth)
            gaps = norm(truth.values(points) - self.problem.values(points))
            self._misfit = max(self._misfit, float(gaps.max()))

    def run(self, checker: Checker, limit: float, rounding: bool, effort: float = 1.0) -> None:
        """One proof. Its search may also find a worse point."""
        try:
            proof = checker.prove(limit * _INSIDE, rounding, effort)
        except OutOfReachError as error:
            self.reason = f"no proof, as {error}"
            return
        self.bound = min(self.bound, proof.bound)
        self.total = min(self.total, up(proof.bound + proof.rounding))
        self.reason = "no finite bound could be proved"
        if self.bound < math.inf:
            self.reason = f"the best bound that could be proved is {round_up(self.bound)}"
        self.look_at([proof.peaks])

    def rounding_fits(self, checker: Checker, room: float) -> bool:
        fits = checker.least_rounding(room) <= room
        if not fits and len(checker.peaks):
            self._sensitive.append(checker.peaks)
            self._rounding = None
            self.look_at([checker.peaks])
        return fits

    def _room(self, tol: float) -> float:
        """For the proved rounding. With no tolerance, it may add a quarter to the error."""
        if tol < math.inf:
            return tol - self.worst.error
        return self.worst.error / 4 + 1e3 * np.finfo(self.network.dtype).eps * self.problem.size

    def prove(self, make: Callable[[], Checker], tol: float) -> None:
        """With the rounding proved if that leaves room, and otherwise with it measured."""
        try:
            checker = make()
        except OutOfReachError as error:
            self.reason = f"no proof, as {error}"
            return
        if self.rounding_fits(checker, self._room(tol)):
            self.run(checker, tol, rounding=True)
            if self._is_fully_proved(tol) or self.total < 1.001 * self.bound:
                return
        if not self.is_proved(tol) and self.worst.error + self.measured_rounding <= tol:
            self.run(checker, tol - self.measured_rounding, rounding=False)

    def _is_fully_proved(self, tol: float) -> bool:
        return self.total < math.inf and self.total <= (
            tol if tol < math.inf else self.bound + self._room(tol)
        )

    def is_proved(self, tol: float) -> bool:
        if self._is_fully_proved(tol):
            return True
        return self.bound < tol and self.bound + self.measured_rounding <= tol

    def _reconcile(self, tol: float) -> None:
        """No certificate may contradict its own measurement. If one would, see with many digits
        which is at fault: the reference values, the allowance for rounding, or the proof."""
        full, goal = self._is_fully_proved(tol), self.problem.goal
        claimed = self.total if full else self.bound + self.measured_rounding
        if self.worst.error <= claimed:
            return
        exact = running = self.worst.error
        if isinstance(goal, Formulas):
            exact, running = error_in_balls(self.network, goal, self.worst.points[0])
        elif self.worst.error <= claimed + self.measured_rounding:  # the original rounds too
            exact = running = 0.0
        self.worst = replace(self.worst, error=running)
        if not exact <= self.bound:
            self.bound = self.total = math.inf
            self.reason = "a measurement contradicts the proof"
        elif not running <= claimed:
            self.total = math.inf
            self._rounding = max(self.measured_rounding, 1.5 * (running - exact))

    def certificate(self, tol: float) -> Certificate:
        """Proved if the proofs so far are within `tol`."""
        if self.is_proved(tol):
            self._reconcile(tol)
        error, point = self.worst.error, self.worst.points[0]
        if self._is_fully_proved(tol):
            rounding = self.total - self.bound + EPS * self.total
            found = Certificate("proved", self.bound, rounding, error, point, "", "proved")
        elif self.is_proved(tol):
            found = Certificate("proved", self.bound, self.measured_rounding, error, point)
        else:
            bound = self.sampled_bound
            found = Certificate("sampled", bound, self.measured_rounding, error, point, self.reason)
        return found.issued_for(self.network, self.problem)

    def certify(self, require_proof: bool) -> None:
        """Prove the error if that can be done. Otherwise sample it, unless that cannot matter."""
        goal, tol = self.problem.goal, self.problem.accuracy.limit
        for make in checkers(self.network, goal, self.candidate.witness):
            if self.worst.error > tol * (1 - self.candidate.headroom * require_proof):
                self.reason = "it misses the tolerance, or leaves a proof no room"
            elif not self.is_proved(tol):
                self.prove(make, tol)
        if not (require_proof or self.is_proved(tol)) and self.seen <= tol:
            self.sample()

    @cached_property
    def result(self) -> Compiled:
        offered, certificate = self.candidate, self.certificate(self.problem.accuracy.limit)
        return Compiled(
            self.network, certificate, self.problem, offered.method, offered.witness, offered.report
        )
