"""Requests with conditions: the plain problem that stands in for one, and the final verdict."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from netwright import progress
from netwright.arrays import NONZERO, Array, norm
from netwright.driver.request import Candidate
from netwright.errors import InputError, OutOfReachError, ToleranceError, require
from netwright.measure.errors import QUICK, climb, measure_error
from netwright.measure.features import details
from netwright.measure.violations import find_violation, relative_error_seen
from netwright.model.accuracy import Accuracy
from netwright.model.problem import Problem
from netwright.model.program import Witness
from netwright.model.target import Formulas, Measurements
from netwright.prove.conditions import DEEPEST_LOCAL, Conditions, Known, displacement
from netwright.prove.curves import rounding_grows, tail_error, wrong_shape
from netwright.result.certificate import Certificate
from netwright.rigorous.rounding import up

_GROWING = "far out on a sloping tail, it is a few last digits of the value instead"
_CEILING = 2.0  # times the largest allowance seen: the absolute bound only needs to be finite


def plain(problem: Problem, witness: Witness | None = None, tol: float | None = None) -> Problem:
    """The problem whose absolute error a trial bounds, before the conditions are checked."""
    if problem.is_plain:
        return problem
    accuracy, goal = problem.accuracy, problem.goal
    if witness and (witness.scale, witness.shift) != (1, 0):
        goal = goal.displaced(witness.scale, witness.shift)
    if tol is None:
        tol = (
            _CEILING * float(accuracy.allowance(np.array(problem.size)))
            if accuracy.rtol
            else accuracy.tol
        )
    return Problem(goal, Accuracy(tol))


def extreme(problem: Problem, score: Callable[[Array], Array]) -> tuple[Array, float]:
    """About where a function of the target's values is largest, and its value there."""
    domain = problem.domain
    points = np.concatenate([domain.sample(4000, 9), details(problem)])

    def height(rows: Array) -> Array:
        return score(problem.values(rows))

    best = points[np.argsort(-height(points))[:16]]
    tops, heights = climb(height, domain, best, height(best), 60)
    return tops[heights.argmax()], float(heights.max())


def _check_relative(problem: Problem) -> None:
    point, least = extreme(problem, lambda values: -norm(values))
    values = problem.typical.real
    crosses = not problem.is_complex and problem.outputs == 1 and values.min() < 0 < values.max()
    near = problem.domain.nearest(point + 1e-7 * (problem.domain.sample(16, 0) - point))
    if crosses or -least <= 1e-2 * norm(problem.values(near)).max():
        raise InputError(
            f"The target is 0 at or near {problem.domain.show(point)}, where no relative error can "
            "be kept. Give a tol too, or leave that point out of the domain."
        )


def check_conditions(problem: Problem) -> None:
    """Refuse conditions that the target itself does not come near."""
    accuracy, domain = problem.accuracy, problem.domain
    if isinstance(problem.goal, Measurements):
        return
    if accuracy.is_relative and not accuracy.tol:
        _check_relative(problem)
    if not accuracy.is_bounded:
        return

    def closed(values: Array) -> Array:
        low, high = accuracy.corridor(values.real, accuracy.allowance(norm(values))[:, None])
        return (low - high).max(axis=1)

    if accuracy.within and (found := extreme(problem, closed))[1] > 0:
        raise ToleranceError(
            f"At {domain.show(found[0])} the target is too far outside the range of within. Widen "
            "that range, or raise the tolerance.",
            point=found[0],
        )
    for x, y in accuracy.through:
        values = problem.values(np.array([[x]])).real
        low, high = accuracy.corridor(values, accuracy.allowance(np.abs(values)))
        if not low.item() <= y <= high.item():
            raise ToleranceError(
                f"through asks for {y:g} at {domain.show(np.array([x]))}, where the other demands "
                f"allow only {low.item():.6g} to {high.item():.6g}. Move it, or relax them.",
                point=np.array([x]),
            )


@lru_cache(maxsize=1)
def stand_in(problem: Problem) -> tuple[Problem, Callable[[Candidate], Candidate]]:
    """A plain problem for the constructions, whose solutions keep `rtol`, `side` and `within`;
    and how to hand one of its candidates to the loop."""
    accuracy = problem.accuracy
    if problem.is_plain or not accuracy.is_bounded:
        return problem, lambda candidate: candidate
    least = -extreme(problem, lambda values: -norm(values))[1] if accuracy.rtol else 0.0
    room = float(accuracy.allowance(np.array(least))) * (0.9 if accuracy.rtol else 1)
    scale, shift, tol = 1.0, 0.0, room
    if accuracy.side or accuracy.within:  # aim at the middle of the corridor, at its two extremes
        ends = np.array(
            [
                -extreme(problem, lambda v: -v.real.min(axis=1))[1],
                extreme(problem, lambda v: v.real.max(axis=1))[1],
            ]
        )
        low, high = accuracy.corridor(ends, np.array(room / problem.outputs**0.5))
        moves, tol = (low + high) / 2 - ends, 0.9 * float((high - low).min()) / 2
        scale += float((moves[1] - moves[0]) / (ends[1] - ends[0] + NONZERO))
        shift = float(moves[0] - (scale - 1) * ends[0])
    if not tol > 0:
        raise ToleranceError(
            "side and within leave the network no room: widen the range, or drop one."
        )

    def outward(candidate: Candidate) -> Candidate:
        assert candidate.witness
        return replace(
            candidate, witness=replace(candidate.witness, scale=scale, shift=shift), tol=tol
        )

    goal = problem.goal if (scale, shift) == (1, 0) else problem.goal.displaced(scale, shift)
    return Problem(goal, Accuracy(tol)), outward


def moved_by(problem: Problem, witness: Witness | None) -> float:
    """A bound on the distance between the target and what the witness follows."""
    if not witness or (witness.scale, witness.shift) == (1, 0):
        return 0.0
    if isinstance(problem.goal, Formulas):
        return displacement(problem.goal, witness.scale, witness.shift)
    return float(norm((witness.scale - 1) * problem.typical + witness.shift).max())


class UnmetError(Exception):
    """Internal: a condition is false at `point`, or with no point, could not be proved."""

    def __init__(self, cause: str, point: Array | None = None) -> None:
        super().__init__(cause)
        self.point = point


def _prove(
    candidate: Candidate, problem: Problem, claim: Certificate, deadline: float
) -> Certificate:
    network, accuracy, domain = candidate.network, problem.accuracy, problem.domain
    if wrong := wrong_shape(network, domain, accuracy.shape):
        raise UnmetError(f"it is not {wrong[0]}", np.array([wrong[1]]))
    ends = (
        [end for (end,), endless in zip(domain.box, problem.endless, strict=True) if endless]
        if any(problem.endless)
        else []
    )
    tails = [tail_error(network, problem, end, claim.rounding) for end in ends]
    known, polyline = Known(claim.rounding), network.activation.ramp and domain.dimension == 1
    followed = plain(problem, candidate.witness).goal
    # A network is enclosed again only where that is easy: a witness's is usually very deep.
    if (
        candidate.witness
        and isinstance(followed, Formulas)
        and not (polyline and followed is problem.goal and candidate.method == "piecewise")
    ):
        known = Known(claim.rounding, claim.bound, followed)
    elif claim.rounding_kind != "proved" and network.depth <= DEEPEST_LOCAL:
        known = Known(math.inf if accuracy.side or accuracy.within else claim.rounding)
    moved, relative = moved_by(problem, candidate.witness), None
    if accuracy.rtol or accuracy.side or accuracy.within:
        progress.report("proving: the conditions")
        found = Conditions(network, problem, known, deadline).prove()
        if not found.upper <= 0:
            seen = find_violation(network, problem, [domain.points(found.peaks)], claim.rounding)
            raise (
                UnmetError(seen.what, seen.point)
                if seen
                else UnmetError("its conditions could not be proved")
            )
    if any(rounding_grows(network, end) for end in ends):
        claim = replace(claim, rounding_kind="measured", reason=_GROWING)
    if accuracy.minimize == "relative":
        relative = Conditions(network, problem, known, deadline).relative_error()
    return replace(
        claim,
        bound=max([up(claim.bound + moved) if moved else claim.bound, *tails]),
        relative=relative,
    )


def with_conditions(
    candidate: Candidate, problem: Problem, claim: Certificate, deadline: float = math.inf
) -> Certificate:
    """From the certificate for `plain(problem)`, the one for the problem. Raises UnmetError."""
    network, accuracy = candidate.network, problem.accuracy
    if seen := find_violation(network, problem, [claim.worst_point[None]], claim.rounding):
        raise UnmetError(seen.what, seen.point)
    try:
        if claim.kind == "proved" and isinstance(problem.goal, Formulas):
            claim = _prove(candidate, problem, claim, deadline)
        else:
            require(not any(problem.endless), "an infinite end cannot be sampled")
            relative = (
                relative_error_seen(network, problem) if accuracy.minimize == "relative" else None
            )
            claim = replace(
                claim, bound=claim.bound + moved_by(problem, candidate.witness), relative=relative
            )
    except OutOfReachError as error:
        raise UnmetError(str(error)) from None
    if moved_by(problem, candidate.witness):
        worst = measure_error(network, problem, [claim.worst_point[None]], QUICK)
        claim = replace(claim, measured=worst.error, worst_point=worst.points[0])
    if not accuracy.rtol and claim.total > accuracy.limit:
        raise UnmetError("its error is too large")
    return claim.issued_for(network, problem)
