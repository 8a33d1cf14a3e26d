"""`compile`: a network from a formula or a callable."""

from functools import partial
from typing import get_args

from numpy.typing import DTypeLike

from netwright.api.arguments import (
    DomainLike,
    TargetLike,
    Width,
    check_samplable,
    read_activation,
    read_limits,
    read_seconds,
    read_target,
)
from netwright.approximate.univariate.piecewise import MAX_PIECES
from netwright.driver.loop import solve
from netwright.driver.plan import UNIVARIATE, has_polylines, plan
from netwright.driver.request import Method, Request
from netwright.errors import InputError, check_tolerance
from netwright.model.accuracy import Accuracy
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.problem import Problem
from netwright.model.target import Formulas, Function
from netwright.result.compiled import Compiled


def compile(
    target: TargetLike,
    domain: DomainLike,
    *,
    tol: float | None = None,
    units: int | None = None,
    activation: str | Activation | None = None,
    max_width: Width = None,
    max_depth: int | None = None,
    dtype: DTypeLike = "float64",
    method: Method = "auto",
    require_proof: bool | None = None,
    seconds: float | None = None,
) -> Compiled:
    """DOC"""
    if (tol is None) == (units is None):
        raise InputError(
            "Give exactly one of tol (the largest error allowed) and units (the network's size)."
        )
    if not isinstance(method, str) or method not in get_args(Method):
        raise InputError(f"method is {method!r}: choose from {', '.join(get_args(Method))}.")
    accuracy = Accuracy(None if tol is None else check_tolerance(tol))
    problem = Problem(read_target(target, Domain.of(domain)), accuracy)
    chosen = read_activation(activation, problem.is_complex)
    limits = read_limits(chosen, dtype, max_width, max_depth, units)
    if require_proof is None:
        require_proof = isinstance(problem.goal, Formulas)
    request = Request(problem, limits, require_proof, read_seconds(seconds))
    if (limits.units or 0) > MAX_PIECES:
        raise InputError(f"units is {units:,}, and the limit is {MAX_PIECES:,}: ask for fewer.")
    if (units or method in UNIVARIATE) and not (
        has_polylines(request) and method in ("auto", *UNIVARIATE)
    ):
        raise InputError(
            f"{'units' if units else f'method={method!r}'} needs one real variable, an activation "
            'like relu, and a piecewise-linear method. Give tol, with method="auto".'
        )
    if isinstance(problem.goal, Function):
        check_samplable(problem.goal, "Give the target as a formula, which may have many more.")
    return solve(request, partial(plan, method))
