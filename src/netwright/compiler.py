"""`compile`: read the request, check the target, choose the method, and run the passes."""

import math
from dataclasses import replace
from typing import Any

from netwright import one_variable, progress
from netwright.activation.analysis import analyze
from netwright.activation.catalogue import Activation, as_activation
from netwright.approximate import routes
from netwright.approximate.piecewise import MAX_PIECES
from netwright.arrays import reproducible, round_up
from netwright.certificate import Compiled
from netwright.errors import (
    InputError,
    NetwrightError,
    NotUniversalError,
    OutOfReachError,
    ToleranceError,
    check_count,
    check_tolerance,
)
from netwright.lower.limits import Limits
from netwright.problem import Problem
from netwright.search import Search, total

ONE_VARIABLE = ("piecewise", "continuum", "continuum-one-sided")
METHODS = ("auto", *routes.ROUTES, *ONE_VARIABLE)


def choose_activation(given: Any, is_complex: bool) -> Activation:
    activation = as_activation(("modrelu" if is_complex else "relu") if given is None else given)
    if is_complex and not activation.is_complex:
        raise InputError(
            f"The problem is complex, and the activation {activation} is real. Use a complex one, "
            "such as modrelu, cardioid or split_tanh, or a formula in z."
        )
    return activation


def _widths(problem: Problem, limits: Limits) -> list[float]:
    """The width limits to try, in order."""
    n, m = len(problem.domain.regions), problem.typical.shape[1]
    if limits.narrowest:
        least = min(analyze(limits.activation, n, m).width or n + m + 1, 2 * (n + m) + 1)
        start = n + m + 1 if least < 2 * (n + m) + 1 or problem.formulas else least
        return [*range(start, 2 * (n + m) + 6), *(2**k * (2 * (n + m) + 5) for k in (1, 2))]
    if limits.width == limits.depth == math.inf and limits.activation.is_complex:
        return [2 * (n + m) + 5]
    return [limits.width]


def refusal(
    problem: Problem, limits: Limits, best: Compiled | None, obstacles: dict[str, str]
) -> NetwrightError:
    """Why the tolerance was missed, and what to relax."""
    analysis = analyze(limits.activation, len(problem.domain.regions), problem.typical.shape[1])
    reached = f"The best network found has an error of {round_up(total(best))}. " if best else ""
    missed = (
        f"tol={problem.tol:g} was not reached. {reached}"
        if problem.tol
        else "No network was found. "
    )
    if analysis.verdict == "not universal":
        return NotUniversalError(
            f"{missed}The activation {limits.activation} is not universal: {analysis.reason}"
        )
    if analysis.lower_bound and limits.width < analysis.lower_bound:
        return NotUniversalError(
            f"{missed}With the activation {limits.activation}, no depth makes a width of "
            f"{limits.width} universal: it needs {analysis.lower_bound} at least (Theorem 6.4). "
            f"Use max_width={analysis.width}, or modrelu."
        )
    steps = (
        [f"raise tol to {round_up(1.1 * total(best), 2)}"]
        if best and total(best) < math.inf
        else ["raise tol"]
    )
    if limits.width < math.inf:
        enough = (
            f" ({analysis.width} makes this activation universal)"
            if (analysis.width or 0) > limits.width
            else ""
        )
        steps.append(f"raise max_width{enough}")
    steps += ["raise max_depth"] * (limits.depth < math.inf) + ["use float64"] * (
        limits.dtype == "float32"
    )
    steps += ["give a formula"] * (not problem.formulas and problem.domain.dimension > 1)
    causes = "".join(f"The {name} route failed: {why}. " for name, why in obstacles.items())
    if analysis.verdict != "universal":
        causes += f"The activation may be the cause: {analysis.reason} "
    point = best.certificate.worst_point if best else None
    return ToleranceError(
        f"{missed}{causes}You can {', '.join(steps)}, or choose another activation.", best, point
    )


def _by_routes(problem: Problem, limits: Limits, method: str) -> Search:
    assert problem.tol
    names = [method] if method != "auto" else routes.ranked(problem, limits.activation, problem.tol)
    analysis = analyze(limits.activation, len(problem.domain.regions), problem.typical.shape[1])
    if analysis.verdict == "not universal" and method == "auto":
        names = [name for name in names if name != "doubling"]  # it needs |u|^2
    search = Search(problem, limits)
    for width in _widths(problem, limits):
        search.limits = replace(limits, width=width)
        for name in names:
            if not search.succeeded:
                search.attempt(name, routes.ROUTES[name])
        if search.succeeded or analysis.verdict == "not universal":
            break
    return search


def _check_resolution(problem: Problem, limits: Limits) -> None:
    floor = 2 * limits.eps * problem.size
    if problem.tol and problem.tol < floor:
        raise ToleranceError(
            f"tol={problem.tol:g} is below the resolution of {limits.dtype} for a target of size "
            f"{problem.size:.3g}. The least tol that could work is {round_up(floor, 2)}"
            + (", or use float64." if limits.dtype == "float32" else ".")
        )


def _first_within(problem: Problem, limits: Limits, units: int | None, method: str) -> Compiled:
    best, obstacles = None, dict[str, str]()
    if method in ONE_VARIABLE or (
        method == "auto" and problem.domain.dimension == 1 and limits.activation.ramp
    ):
        try:
            if method.startswith("continuum"):
                best = one_variable.compile_continuum(problem, limits, units, method == "continuum")
            else:
                best = one_variable.compile_piecewise(problem, limits, units)
            if total(best) <= (problem.tol or math.inf):
                return best
        except OutOfReachError as error:
            obstacles["piecewise" if method == "auto" else method] = str(error)
    if method not in ONE_VARIABLE and problem.tol:
        search = _by_routes(problem, limits, method)
        if search.best and search.succeeded:
            return search.best
        best = min(filter(None, (best, search.best)), key=total, default=None)
        obstacles |= search.obstacles
    raise refusal(problem, limits, best, obstacles)


def build(problem: Problem, limits: Limits, units: int | None, method: str) -> Compiled:
    if problem.function and problem.domain.dimension > routes.MAX_SAMPLED_DIMENSION:
        raise InputError(
            f"Samples of a callable cannot cover {problem.domain.dimension} real dimensions; the "
            f"limit is {routes.MAX_SAMPLED_DIMENSION}. Give the target as a formula, which may "
            "have many more."
        )
    with reproducible():
        progress.report("checking the target")
        problem.check()
        _check_resolution(problem, limits)
        return _first_within(problem, limits, units, method)


def compile(
    target: Any,
    domain: Any,
    *,
    tol: float | None = None,
    units: int | None = None,
    activation: Any = None,
    max_width: int | str | None = None,
    max_depth: int | None = None,
    dtype: Any = "float64",
    method: str = "auto",
    require_proof: bool = False,
) -> Compiled:
    """Build a network within `tol` of `target` everywhere on `domain`, with no training.

    `target` is a formula, a list of formulas or a callable; `domain` maps each variable to a
    region. For one real variable, `units` may replace `tol`. The result's certificate is
    "proved" where a proof is within reach. A miss raises ToleranceError or NotUniversalError.
    """
    if (tol is None) == (units is None):
        raise InputError(
            "Give exactly one of tol (the largest error allowed) and units (the network's size)."
        )
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method is {method!r}: choose from {', '.join(METHODS)}.")
    units = None if units is None else check_count(units, "units")
    if units and units > MAX_PIECES:
        raise InputError(f"units is {units:,}, and the limit is {MAX_PIECES:,}: ask for fewer.")
    problem = Problem.of(target, domain, None if tol is None else check_tolerance(tol))
    limits = Limits.of(
        choose_activation(activation, problem.is_complex), dtype, max_width, max_depth
    )
    one_corner = problem.domain.dimension == 1 and limits.activation.ramp
    if (units or method in ONE_VARIABLE) and not (one_corner and method in ("auto", *ONE_VARIABLE)):
        raise InputError(
            f"{'units' if units else f'method={method!r}'} needs one real variable, an activation "
            'like relu, and a piecewise-linear method. Give tol, with method="auto".'
        )
    result = build(problem, limits, units, method)
    if require_proof and result.certificate.kind != "proved":
        step = "Raise tol or max_width" if problem.formulas else "Give a formula"
        raise ToleranceError(
            f"The error was not proved: {result.certificate.reason}. {step}, or drop "
            "require_proof.",
            result,
        )
    return result
