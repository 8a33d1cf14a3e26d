"""`verify`: recompute a claim from the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from netwright.api.arguments import (
    DomainLike,
    checked_conditions,
    read_outside,
    read_problem,
    read_seconds,
)
from netwright.arrays import reproducible
from netwright.driver.check import check_target
from netwright.driver.claims import check_new_claim, check_stored_claim
from netwright.driver.request import Candidate
from netwright.driver.tables import check_table
from netwright.errors import InputError, ToleranceError
from netwright.model.accuracy import Minimize, Shape, Side, read_accuracy
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.regions import Ray
from netwright.model.target import Formulas, Original
from netwright.result.certificate import Certificate
from netwright.result.compiled import Compiled, domain_for, network_of
from netwright.result.table import FixedTable
from netwright.rigorous.pieces import linear_pieces


def _check_shape(network: Network, problem: Problem) -> None:
    if problem.outputs != network.outputs:
        raise InputError(
            f"The target has {problem.outputs} outputs, and the network has {network.outputs}: "
            "give one formula for each."
        )
    if problem.is_complex and not network.activation.is_complex:
        raise InputError("The target is complex and the network is real: give a real target.")


def _reach(network: Network) -> float:
    """Beyond its furthest corner, as far as the biases show."""
    if not network.activation.ramp or network.inputs != 1:
        return 16.0
    line = linear_pieces(network.layers, network.activation.ramp, -1e15, 1e15)[0]
    return max(16.0, 4 * float(np.abs(line.knots[1:-1]).max(initial=0)))


def _stated_problem(
    network: Compiled | Network, target: Any, domain: Any, asked: dict[str, Any]
) -> Problem:
    """What is not given is taken from a Compiled's own problem."""
    layers, own = network_of(network), network.problem if isinstance(network, Compiled) else None
    if own and target is None and domain is None:
        accuracy = read_accuracy(own.stated, **asked)
        if not accuracy.is_bounded:
            accuracy = replace(accuracy, tol=own.tol, rtol=own.accuracy.rtol)
        if isinstance(own.goal, Formulas | Original) or not accuracy.within:
            return checked_conditions(replace(own, accuracy=accuracy))
        asked = asked | {"tol": None}
    if own:
        domain = own.stated if domain is None else domain
        target = own.goal.label if target is None and isinstance(own.goal, Formulas) else target
        if target and asked["tol"] is None and asked["rtol"] is None:
            asked = asked | {"tol": own.tol, "rtol": own.accuracy.rtol}
    needs_target = asked["tol"] or asked["rtol"] or asked["side"]
    if (
        target is None
        and not needs_target
        and any(asked[name] for name in ("within", "through", "shape"))
    ):
        target = ["0"] * layers.outputs  # so the bound is one on the outputs themselves
    if not target or domain is None or callable(target):
        raise InputError(
            "To verify a network, give a domain, and its target as a formula or a range as "
            "within. A callable cannot be proved."
        )
    region = domain_for(layers, domain, endless=True)
    start = _reach(layers) if isinstance(region.regions[0], Ray) else 0.0
    return read_problem(target, region, read_accuracy(region, **asked), start)


def verify(
    network: Compiled | Network | FixedTable,
    target: str | Sequence[str] | None = None,
    domain: DomainLike | None = None,
    *,
    tol: float | None = None,
    rtol: float | None = None,
    minimize: Minimize = "absolute",
    side: Side | None = None,
    within: Sequence[float] | str | None = None,
    through: Mapping[float, float] | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    outside: Literal["clamp"] | None = None,
    seconds: float = 60,
) -> Certificate:
    """Prove again all that a Compiled claims, or prove a claim about any network.

    Args:
        network: By itself, a Compiled is checked against its own certificate.
        target: A formula for each output. With `within`, it may be left out.
        domain: A region for each input, by name.
        tol: The absolute error claimed. With no tolerance, the result is the tightest bound
            that can be proved in the time.
        rtol: The claim is tol + rtol * abs(f(x)).
        minimize: With "relative" and no tolerance, the result bounds the relative error too.
        side: "above" or "below": the network never crosses the target.
        within: (lo, hi): the outputs stay in this range.
        through: {x: y}: points that are met, to rounding.
        shape: "increasing", "decreasing", "convex", "concave", or several.
        outside: "clamp": the network moves outside points into the domain.
        seconds: The time allowed for searching the whole network.

    Returns:
        A certificate, recomputed from the weights.

    Raises:
        InputError: An argument is wrong, or does not fit the network.
        ToleranceError: The claim is false, and `point` is a counterexample; or it is unproved.
    """
    if isinstance(network, FixedTable):
        if any((target, domain, tol, rtol, side, within, through, shape, outside)):
            raise InputError("A table is checked against its own certificate: give it alone.")
        return check_table(network)
    layers, seconds = network_of(network), read_seconds(seconds)
    asked: dict[str, Any] = {
        "tol": tol,
        "rtol": rtol,
        "side": side,
        "within": within,
        "through": through,
        "shape": shape,
    }
    stored = (
        target is None
        and domain is None
        and minimize == "absolute"
        and all(value is None for value in asked.values())
    )
    compiled = network if isinstance(network, Compiled) else None
    problem = (
        compiled.problem
        if compiled and stored
        else _stated_problem(network, target, domain, asked | {"minimize": minimize})
    )
    if read_outside(outside) and not (
        layers.clamp and layers.clamp.regions == problem.domain.regions
    ):
        raise ToleranceError(
            'The network does not clamp to this domain. Compile it with outside="clamp".'
        )
    with reproducible():
        domain_for(layers, problem.stated, endless=True)
        _check_shape(layers, problem)
        check_target(problem)
        if compiled and (
            stored
            or (problem.goal is compiled.problem.goal and compiled.certificate.kind != "proved")
        ):
            return check_stored_claim(replace(compiled, problem=problem), seconds)
        candidate = (
            Candidate(layers, compiled.method, compiled.witness)
            if compiled
            else Candidate(layers, "")
        )
        return check_new_claim(candidate, problem, seconds)
