"""Refusing a target that no network can follow, before any is built."""

from netwright import progress
from netwright.arrays import Array, round_up
from netwright.errors import InputError, ToleranceError, printable
from netwright.expr import algebra as al
from netwright.measure.features import negative_point
from netwright.measure.singularities import singularities
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.model.target import Formulas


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
        if worst.size > 2 * problem.accuracy.limit:
            raise jump_error(domain, point, worst.size)


def check_resolution(problem: Problem, limits: Limits) -> None:
    floor = 2 * limits.eps * problem.size
    if problem.tol and problem.tol < floor:
        raise ToleranceError(
            f"tol={problem.tol:g} is below the resolution of {limits.dtype} for a target of size "
            f"{problem.size:.3g}. The least tol that could work is {round_up(floor, 2)}"
            + (", or use float64." if limits.dtype == "float32" else ".")
        )
