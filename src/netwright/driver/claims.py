"""Checking a claim about a network that is already built."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from netwright.arrays import NONZERO, round_up
from netwright.driver.conditional import UnmetError, moved_by, plain, with_conditions
from netwright.driver.request import Candidate
from netwright.driver.trial import Trial
from netwright.errors import OutOfReachError, ToleranceError
from netwright.measure import suspects
from netwright.measure.errors import QUICK, error_in_balls, measure_error
from netwright.measure.violations import find_violation
from netwright.model.accuracy import Accuracy
from netwright.model.problem import Problem
from netwright.model.target import Formulas, Measurements
from netwright.prove.checker import Checker, DirectChecker, checkers
from netwright.result.certificate import Certificate
from netwright.result.compiled import Compiled

# A stored bound is proved again if the new one is this close: the last digits of a search may
# differ from one processor to another.
_SAME = 1 + 1e-6
_NEGLIGIBLE = 2.0**-900  # and no bound is below a few underflows
_EFFORTS = (1.0, 8.0)


def _refute(trial: Trial, allowed: float, what: str = "The claim") -> None:
    goal, point = trial.problem.goal, trial.worst.points[0]
    if (
        not trial.worst.error <= allowed
        and isinstance(goal, Formulas)
        and trial.worst.error < math.inf
    ):
        # The reference values were rounded too.
        trial.worst = replace(trial.worst, error=error_in_balls(trial.network, goal, point)[1])
    if not trial.worst.error <= allowed:
        raise ToleranceError(
            f"{what} is false: the error is {trial.worst.error:.4g} at the counterexample "
            f"{goal.domain.show(point)}, above {allowed:.4g}. Make a new network, or raise tol.",
            point=point,
        )


def _checkers(trial: Trial, deadline: float) -> Iterator[Callable[[], Checker]]:
    """Those that suit the network, and last a search of all of it for as long as there is time."""
    network, goal, witness = trial.network, trial.problem.goal, trial.candidate.witness
    if witness:
        yield from itertools.islice(checkers(network, goal, witness), 1)
    if isinstance(goal, Formulas):
        trial.look_at(suspects.in_network(network, goal.domain))
        yield partial(DirectChecker, network, goal, deadline)


def _unproved(trial: Trial, tol: float, deadline: float, seconds: float) -> ToleranceError:
    cause = "No proof was found, and no counterexample"
    if trial.seen > tol >= trial.worst.error and trial.measured_rounding > 0.02 * tol:
        added = round_up(trial.measured_rounding)
        cause = f"Rounding in {trial.network.dtype} may add {added} to the error"
    elif time.monotonic() >= deadline:
        cause = f"Time ran out after {seconds:g} s, with no proof and no counterexample"
    proved = f", and the best bound is {round_up(trial.bound)}" if trial.bound < math.inf else ""
    return ToleranceError(
        f"{cause}, so the claim is unproved. The largest error seen is {trial.worst.error:.3g}"
        f"{proved}. Raise tol or seconds, or shrink the domain."
    )


def _check_tolerance(candidate: Candidate, problem: Problem, seconds: float) -> Certificate:
    """Prove that the network, run in its dtype, is within the problem's tolerance."""
    trial, tol, deadline = (
        Trial(candidate, problem),
        problem.accuracy.limit,
        time.monotonic() + seconds,
    )
    for make in _checkers(trial, deadline):
        _refute(trial, tol)
        trial.prove(make, tol)
        if trial.is_proved(tol) and (certificate := trial.certificate(tol)).kind == "proved":
            return certificate
    trial.sample()
    _refute(trial, tol)
    raise _unproved(trial, tol, deadline, seconds)


def _check_sampled(trial: Trial, claim: Certificate) -> Certificate:
    """A sampled bound promises no more than its search did, but a far worse point refutes it."""
    trial.reason = claim.reason
    trial.sample()
    _refute(trial, min(trial.problem.accuracy.limit, 2 * claim.total + _NEGLIGIBLE))
    return trial.certificate(trial.problem.accuracy.limit)


def _reprove(trial: Trial, checker: Checker, claim: Certificate) -> bool:
    """Whether the stored bound is proved again, and the stored rounding if that was proved."""
    bound, total = (x * _SAME + _NEGLIGIBLE for x in (claim.bound, claim.total))
    with_rounding = claim.rounding_kind == "proved"
    for effort in _EFFORTS:
        if (
            with_rounding
            and trial.total > total
            and trial.rounding_fits(checker, total - claim.bound)
        ):
            trial.run(checker, claim.total, True, effort)
        if trial.bound > bound:
            trial.run(checker, claim.bound, False, effort)
        if trial.bound <= bound and (trial.total <= total or not with_rounding):
            return True
        if trial.worst.error > total:
            break
    return False


def _check_stored(compiled: Compiled, seconds: float) -> Certificate:
    """A plain problem's certificate: its bound, its rounding, and the tolerance."""
    problem, claim, deadline = compiled.problem, compiled.certificate, time.monotonic() + seconds
    unseen = 1.0 if isinstance(problem.goal, Measurements) else Candidate.unseen
    hints = (claim.worst_point[None],)
    trial = Trial(
        Candidate(compiled.network, compiled.method, compiled.witness, hints=hints, unseen=unseen),
        problem,
    )
    if claim.kind != "proved":
        return _check_sampled(trial, claim)
    total = claim.total * _SAME + _NEGLIGIBLE
    if claim.total > problem.accuracy.limit:
        raise ToleranceError(
            f"The stored claim is false: its bound of {claim.total:.3g} is above its own tol. "
            "Make a new network."
        )
    for make in _checkers(trial, deadline):
        _refute(trial, total, "The stored claim")
        try:
            checker = make()
        except OutOfReachError:
            continue
        if not _reprove(trial, checker, claim):
            continue
        if claim.rounding_kind != "proved":  # its experiments may have missed the worst place
            trial.rounding_fits(checker, claim.rounding)
        _refute(trial, total, "The stored claim")
        if (
            certificate := trial.certificate(
                max(total, trial.bound + trial.measured_rounding) if trial.total > total else total
            )
        ).kind == "proved":
            return certificate
    trial.sample()
    _refute(trial, total, "The stored claim")
    raise _unproved(trial, claim.total, deadline, seconds)


def _find_bound(candidate: Candidate, problem: Problem, seconds: float) -> Certificate:
    """The tightest bound that can be proved in the time."""
    trial, deadline = Trial(candidate, problem), time.monotonic() + seconds
    for make in _checkers(trial, deadline):
        trial.prove(make, math.inf)
        if trial.bound <= 1.1 * trial.worst.error or (candidate.witness and trial.bound < math.inf):
            break
    if (certificate := trial.certificate(math.inf)).kind != "proved":
        raise _unproved(trial, math.inf, deadline, seconds)
    return certificate


def _unmet_error(problem: Problem, unmet: UnmetError) -> ToleranceError:
    if unmet.point is None:
        return ToleranceError(f"The claim is unproved: {unmet}. Relax it, or raise seconds.")
    place = problem.domain.show(unmet.point)
    message = f"The claim is false: {unmet} at the counterexample {place}."
    return ToleranceError(f"{message} Make a new network, or relax it.", point=unmet.point)


def check_new_claim(candidate: Candidate, problem: Problem, seconds: float) -> Certificate:
    """Prove the problem's tolerance and conditions; or with no tolerance, the best bound."""
    deadline, witness = time.monotonic() + seconds, candidate.witness
    if problem.is_plain and not moved_by(problem, witness):
        return (_check_tolerance if problem.tol else _find_bound)(candidate, problem, seconds)
    if seen := find_violation(candidate.network, problem, [], math.inf):
        raise _unmet_error(problem, UnmetError(seen.what, seen.point))
    inner = plain(problem, witness)
    if not inner.tol and problem.accuracy.within:  # any finite bound will do
        worst = measure_error(candidate.network, inner, [], QUICK).error
        inner = Problem(
            inner.goal,
            Accuracy(
                max(4 * worst, 2 * min(map(abs, problem.accuracy.within)), NONZERO)
                if not witness
                else None
            ),
        )
    claim = (
        _check_tolerance if inner.tol and not (witness and problem.accuracy.rtol) else _find_bound
    )(candidate, inner, seconds)
    try:
        return with_conditions(candidate, problem, claim, deadline)
    except UnmetError as unmet:
        raise _unmet_error(problem, unmet) from None


def check_stored_claim(compiled: Compiled, seconds: float) -> Certificate:
    """Check all that the certificate says: its bounds, the tolerance and the conditions."""
    problem, claim, deadline = compiled.problem, compiled.certificate, time.monotonic() + seconds
    if problem.is_plain and not moved_by(problem, compiled.witness):
        return _check_stored(compiled, seconds)
    inner = replace(claim, bound=claim.bound - moved_by(problem, compiled.witness))
    found = _check_stored(
        replace(compiled, problem=plain(problem, compiled.witness), certificate=inner), seconds
    )
    candidate = Candidate(compiled.network, compiled.method, compiled.witness)
    try:
        found = with_conditions(candidate, problem, found, deadline)
    except UnmetError as unmet:
        raise _unmet_error(problem, unmet) from None
    slack = _SAME if claim.kind == "proved" else 2
    if found.bound > claim.bound * slack + _NEGLIGIBLE or (found.relative or 0) > (
        claim.relative or math.inf
    ) * max(slack, 1.001):
        raise ToleranceError(
            f"The stored claim is unproved: the error is {found}. Make a new network."
        )
    return found
