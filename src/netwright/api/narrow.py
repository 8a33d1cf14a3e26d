"""`narrow`: Proposition 3.4 for a user's own network."""

from functools import partial

from numpy.typing import DTypeLike

from netwright.api.arguments import DomainLike, Width, check_samplable, read_limits, read_seconds
from netwright.approximate.sources import MAX_SAMPLED_DIMENSION
from netwright.driver.loop import solve
from netwright.driver.plan import plan, plan_narrowing
from netwright.driver.request import Request
from netwright.errors import InputError, check_tolerance
from netwright.model.accuracy import Accuracy
from netwright.model.activation import Layered
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Original
from netwright.result.compiled import Compiled, domain_for, network_of


def narrow(
    network: Network | Compiled,
    domain: DomainLike,
    *,
    tol: float,
    max_width: Width = None,
    dtype: DTypeLike = "float64",
    seconds: float | None = None,
) -> Compiled:
    """Rebuild a network deep and narrow, within `tol` of it on `domain`.

    One hidden layer keeps its units, and the change is proved. A deeper network is fitted anew
    from its samples, as a callable is.

    Args:
        network: The network to rebuild.
        domain: A region for each of its inputs, by name.
        tol: The largest change of the output allowed.
        max_width: The most units in a layer. By default it is the least that reaches `tol`,
            which is n + m + 1 for most activations.
        dtype: "float64" or "float32", for the new network.
        seconds: A time limit.

    Returns:
        The new network, with a certificate of its distance from the old one.

    Raises:
        InputError: An argument is wrong, or a deep network has too many inputs to sample.
        ToleranceError: `tol` was not reached, or the time ran out.
        NotUniversalError: `max_width` is below what the activation needs.
    """
    original = network_of(network)
    if isinstance(original.activation, Layered):
        raise InputError("narrow needs one activation for all hidden layers, and none on the last.")
    goal = Original.of(original, domain_for(original, domain))
    clamp = original.clamp is not None and original.clamp.regions == goal.domain.regions
    limits = read_limits(original.activation, dtype, "min" if max_width is None else max_width)
    request = Request(
        Problem(goal, Accuracy(check_tolerance(tol))), limits, False, read_seconds(seconds), clamp
    )
    if original.depth == 2:
        return solve(request, plan_narrowing)
    check_samplable(
        goal,
        MAX_SAMPLED_DIMENSION,
        "Only a network with one hidden layer is narrowed without samples.",
    )
    return solve(request, partial(plan, "auto"))
