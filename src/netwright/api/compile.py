"""`compile`: a network from a formula or a callable."""

from functools import partial
from numbers import Integral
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
    max_weight: float | None = None,
    weight_bits: int | None = None,
    dtype: DTypeLike = "float64",
    method: Method = "auto",
    require_proof: bool | None = None,
    seconds: float | None = None,
) -> Compiled:
    """DOC"""
    if tol is None and units is None and not (isinstance(max_width, Integral) and max_depth):
        raise InputError(
            "Give tol (the largest error allowed), or a size: units, or max_width with max_depth."
        )
    if not isinstance(method, str) or method not in get_args(Method):
        raise InputError(f"method is {method!r}: choose from {', '.join(get_args(Method))}.")
    accuracy = Accuracy(None if tol is None else check_tolerance(tol))
    problem = Problem(read_target(target, Domain.of(domain)), accuracy)
    chosen = read_activation(activation, problem.is_complex)
    limits = read_limits(chosen, dtype, max_width, max_depth, units, max_weight, weight_bits)
    if require_proof is None:
        require_proof = isinstance(problem.goal, Formulas)
    request = Request(problem, limits, require_proof, read_seconds(seconds))
    if (limits.units or 0) > MAX_PIECES:
        raise InputError(f"units is {units:,}, and the limit is {MAX_PIECES:,}: ask for fewer.")
    if method in UNIVARIATE and not has_polylines(request):
        raise InputError(
            f'method={method!r} needs one real variable and an activation like relu. Use "auto".'
        )
    if limits.bits and method not in ("auto", "refine"):
        raise InputError(f'method={method!r} cannot keep to weight_bits. Use "auto" or "refine".')
    if isinstance(problem.goal, Function):
        check_samplable(problem.goal, "Give the target as a formula, which may have many more.")
    return solve(request, partial(plan, method))
