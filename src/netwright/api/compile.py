"""`compile`: a network from a formula or a callable."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Literal, get_args

from numpy.typing import DTypeLike

from netwright.api.arguments import (
    DomainLike,
    TargetLike,
    Width,
    check_samplable,
    read_activation,
    read_limits,
    read_outside,
    read_problem,
    read_seconds,
)
from netwright.api.callables import MAX_CALLABLE_DIMENSION
from netwright.approximate.univariate.piecewise import MAX_PIECES
from netwright.driver.loop import solve
from netwright.driver.plan import UNIVARIATE, has_polylines, plan
from netwright.driver.request import Method, Request
from netwright.errors import InputError
from netwright.model.accuracy import Minimize, Shape, Side, read_accuracy
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.target import Formulas, Function
from netwright.result.compiled import Compiled


def _check_combination(request: Request, method: Method) -> None:
    problem, limits = request.problem, request.limits
    if (limits.units or 0) > MAX_PIECES:
        raise InputError(
            f"units is {limits.units:,}, and the limit is {MAX_PIECES:,}: ask for fewer."
        )
    if method in UNIVARIATE and not has_polylines(request):
        raise InputError(
            f'method={method!r} needs one real variable and an activation like relu. Use "auto".'
        )
    if limits.bits and method not in ("auto", "refine"):
        raise InputError(f'method={method!r} cannot keep to weight_bits. Use "auto" or "refine".')
    if isinstance(problem.goal, Function):
        check_samplable(
            problem.goal,
            MAX_CALLABLE_DIMENSION,
            "Give the target as a formula, which may have many more.",
        )
    free_knots = (
        limits.activation.ramp == (0, 1) and method in ("auto", "piecewise") and not limits.bits
    )
    if any(problem.endless) and (request.clamp or not free_knots or problem.outputs > 1):
        raise InputError(
            'An infinite end needs one output, relu and method="auto", with no weight_bits and no '
            "outside. Give finite ends."
        )
    if method.startswith("continuum") and not problem.is_plain:
        raise InputError(f'method={method!r} takes only tol or units. Use "auto".')


def compile(
    target: TargetLike,
    domain: DomainLike,
    *,
    tol: float | None = None,
    units: int | None = None,
    rtol: float | None = None,
    minimize: Minimize = "absolute",
    side: Side | None = None,
    within: Sequence[float] | str | None = None,
    through: Mapping[float, float] | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    outside: Literal["clamp"] | None = None,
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
    """Build a network that follows `target` everywhere on `domain`, and prove its error.

    Give a tolerance (`tol`, `rtol` or both), or a size: `units`, or `max_width` with `max_depth`.

    Args:
        target: A formula, a list with one for each output, or a callable.
        domain: A region for each variable, by name, in the order of the inputs.
        tol: The absolute error allowed, as the Euclidean norm over the outputs.
        units: The most hidden units. With no tolerance, the best network of that size is built.
        rtol: The error at x may be tol + rtol * abs(f(x)).
        minimize: With a size: whether the "absolute" or the "relative" error is to be least.
        side: "above" or "below": the network never crosses the target.
        within: (lo, hi): the outputs stay in this range. An end may be infinite.
        through: {x: y}: points that are met, to rounding. One real variable.
        shape: "increasing", "decreasing", "convex", "concave", or several. One real variable.
        outside: "clamp": a point outside the domain moves to the nearest one inside.
        activation: A catalogue name, or a formula in z or x. By default relu or modrelu.
        max_width: The most units in a layer, or "min" for the narrowest network.
        max_depth: The most layers. One hidden layer is 2.
        max_weight: No weight or bias is larger in magnitude.
        weight_bits: Each layer's weights are signed integers of this many bits, times a power of 2.
        dtype: "float64" or "float32": what the network is designed and certified for.
        method: "auto" returns the smallest sturdy network that it finds, or else the mildest
            construction. The others name one route.
        require_proof: Whether a sampled error is refused. By default it is, for a formula.
        seconds: A time limit.

    Returns:
        The network with its certificate. The same call gives the same weights.

    Raises:
        InputError: An argument is wrong, or the target is undefined or unbounded on the domain.
        ToleranceError: The request was not met or not proved, or the time ran out. Its `best` is
            the best network found.
        NotUniversalError: The tolerance was missed, and the activation or width is to blame.

    Example:
        >>> f = compile("exp(x)", {"x": (-10, 0)}, rtol=1e-3)
        >>> f.certificate.kind
        'proved'
    """
    if (
        tol is None
        and rtol is None
        and units is None
        and not (isinstance(max_width, Integral) and max_depth)
    ):
        raise InputError(
            "Give tol or rtol (the error allowed), or a size: units, or max_width with max_depth."
        )
    if not isinstance(method, str) or method not in get_args(Method):
        raise InputError(f"method is {method!r}: choose from {', '.join(get_args(Method))}.")
    region = Domain.of(domain, endless=True)
    accuracy = read_accuracy(region, tol, rtol, minimize, side, within, through, shape)
    problem = read_problem(target, region, accuracy)
    chosen = read_activation(activation, problem.is_complex)
    limits = read_limits(chosen, dtype, max_width, max_depth, units, max_weight, weight_bits)
    if require_proof is None:
        require_proof = isinstance(problem.goal, Formulas)
    request = Request(problem, limits, require_proof, read_seconds(seconds), read_outside(outside))
    _check_combination(request, method)
    return solve(request, partial(plan, method))
