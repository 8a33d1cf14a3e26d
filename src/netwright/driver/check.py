"""Refusing a target that no network can follow, before any is built."""

import math

import numpy as np

from netwright import progress
from netwright.arrays import Array, round_up
from netwright.errors import InputError, OutOfReachError, ToleranceError, printable, require
from netwright.expr import algebra as al
from netwright.measure.features import negative_point
from netwright.measure.singularities import singularities
from netwright.model.accuracy import Accuracy
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.model.regions import Interval, Ray
from netwright.model.target import Formulas
from netwright.rigorous.asymptotes import asymptote

_FURTHEST_CORE = 1e15  # from 0, of the place where an infinite end is cut


def jump_error(domain: Domain, point: Array, size: float) -> ToleranceError:
    cut = "" if all(domain.real) else " (a branch cut or an isolated point)"
    return ToleranceError(
        f"The target jumps by {size:.3g} at {domain.show(point)}{cut}, and no continuous network "
        f"gets below half the jump. Raise tol above {round_up(size / 2)}, or leave the jump out of "
        "the domain.",
        point=point,
    )


def pole_error(domain: Domain, point: Array) -> InputError:
    return InputError(
        f"The target is unbounded near {domain.show(point)}. Choose a domain that leaves this "
        "point out."
    )


def check_target(problem: Problem) -> None:
    """Refuse a formula that is undefined, unbounded or torn on the domain."""
    goal, domain = problem.goal, problem.domain
    if not isinstance(goal, Formulas):
        return
    progress.report("checking the target")
    for guard in goal.guards:
        point = negative_point(al.realify((guard.value,), domain.real, False)[0], domain)
        if point is not None:
            raise InputError(
                f"{printable(guard.text)} is undefined at "
                f"{domain.show(domain.points(point[None])[0])}. Shrink the domain, or write "
                "its argument as a complex number by adding 0j."
            )
    for worst in singularities(goal.graph, domain)[:1]:
        point = domain.points(worst.where[None])[0]
        if worst.kind == "pole":
            raise pole_error(domain, point)
        if worst.size > 2 * problem.accuracy.limit and not problem.accuracy.rtol:
            raise jump_error(domain, point, worst.size)


def check_resolution(problem: Problem, limits: Limits) -> None:
    floor = 2 * limits.eps * problem.size
    if problem.accuracy.rtol and not problem.tol and problem.accuracy.rtol < 2 * limits.eps:
        raise ToleranceError(
            f"rtol is below the resolution of {limits.dtype}: raise it above {2 * limits.eps:.2g}."
        )
    if problem.tol and problem.tol < floor and not problem.accuracy.rtol:
        raise ToleranceError(
            f"tol={problem.tol:g} is below the resolution of {limits.dtype} for a target of size "
            f"{problem.size:.3g}. The least tol that could work is {round_up(floor, 2)}"
            + (", or use float64." if limits.dtype == "float32" else ".")
        )


def with_finite_core(
    formulas: object, domain: Domain, accuracy: Accuracy, start: float = 16.0
) -> Problem:
    """For an interval with an infinite end: cut it where the target has come near its line."""
    (region,), reach = domain.regions, start
    assert isinstance(region, Ray)
    ends, cause = (region.lo, region.hi), ""
    reach = max(
        reach, *(4 * abs(x) for x in (*ends, *dict(accuracy.through)) if math.isfinite(x)), 0
    )
    while reach < _FURTHEST_CORE:
        core = Interval(max(region.lo, -reach), min(region.hi, reach))
        goal = Formulas.of(formulas, Domain((core,), domain.names))
        problem = Problem(goal, accuracy, (math.isinf(ends[0]), math.isinf(ends[1])))
        try:
            require(goal.real_valued, "it is complex")
            rests = [
                asymptote(e, math.copysign(reach, x))[1]
                for e in goal.graph
                for x in ends
                if math.isinf(x)
            ]
            wanted = (
                accuracy.allowance(np.min([abs(rest).lo for rest in rests]))
                if accuracy.is_bounded
                else 1e-5 * problem.size
            )
            if max(rest.hi[0] - rest.lo[0] for rest in rests) <= 2e-3 * wanted:
                return problem
            cause = "it comes near one too slowly for this tolerance"
        except OutOfReachError as error:
            cause = str(error)
        reach *= 4
    raise InputError(
        f"An infinite end needs a target with a straight asymptote, and none was found: {cause}. "
        'Give finite ends, perhaps with outside="clamp".'
    )
