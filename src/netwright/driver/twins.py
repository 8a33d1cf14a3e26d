"""The routes that build a real ReLU circuit, and embed it in a network of another activation."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from netwright.approximate.sources import sources
from netwright.arrays import norm
from netwright.driver.check import check_target
from netwright.driver.conditional import stand_in
from netwright.driver.constructed import Construction, widths
from netwright.driver.outcome import Route
from netwright.driver.request import Candidate, Request
from netwright.errors import NetwrightError
from netwright.lower.embed import embed, magnified
from netwright.model.activation import Activation, as_activation
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Formulas
from netwright.prove.twin import distance_from_relu, twin_goal

_UNSEEN = 2.0**10  # a proof may overrate the effect of rounded corners by this much
_MAGNIFICATIONS = 2.0 ** np.arange(12, 64, 4)


def _routes(construction: Construction, problem: Problem, limits: Limits) -> Iterator[Route]:
    for width in dict.fromkeys([*widths(problem, limits), limits.width]):
        real = replace(limits, activation=as_activation("relu"), width=width, narrowest=False)
        yield from construction.routes(real, sources(["circuit"], construction.problem, real))


def _in_crelu(request: Request) -> Iterator[Route]:
    """A circuit for the real and imaginary parts."""
    (problem, displaced), limits = stand_in(request.problem), request.limits
    goal = problem.goal
    assert isinstance(goal, Formulas)

    def outward(real: Candidate) -> Candidate:
        assert real.witness
        network = embed(real.network, goal.domain, limits.activation)
        return displaced(Candidate(network, real.method, replace(real.witness, twin=True)))

    twin = Problem(twin_goal(goal), problem.accuracy)
    try:
        check_target(twin)
    except NetwrightError:  # the box holds a pole that the domain leaves out
        return
    yield from _routes(Construction(twin, outward, goal.domain.coordinates), problem, limits)


def _magnification(real: Network, problem: Problem, activation: Activation) -> float:
    """The least at which the rounded corners no longer show. Few samples meet a corner, so this
    moves every unit by as much as one can."""
    points, (first, *later) = problem.domain.sample(500, 0), real.in_float64().layers
    exact = real.in_float64()(points)
    for factor in _MAGNIFICATIONS.tolist():
        shift = distance_from_relu(activation) / factor
        moved = Network(
            [first, *((w, b + shift * np.abs(w).sum(axis=1)) for w, b in later)], "relu"
        )
        if _UNSEEN * norm(moved(points) - exact).max() <= problem.accuracy.limit:
            break
    return factor


def _in_rectifier(request: Request) -> Iterator[Route]:
    (problem, displaced), limits = stand_in(request.problem), request.limits

    def outward(real: Candidate) -> Candidate:
        assert real.witness
        factor = _magnification(real.network, problem, limits.activation)
        witness = replace(real.witness, magnification=factor)
        network = magnified(real.network, limits.activation, factor)
        return displaced(replace(real, network=network, witness=witness))

    return _routes(Construction(problem, outward), problem, limits)


def twin_routes(request: Request) -> Iterator[Route]:
    activation = request.limits.activation
    if not isinstance(request.problem.goal, Formulas) or activation.ramp:
        return
    if activation.ramp_of_parts:
        yield from _in_crelu(request)
    elif distance_from_relu(activation) < math.inf:
        yield from _in_rectifier(request)
