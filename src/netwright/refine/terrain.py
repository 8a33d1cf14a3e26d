"""What a fit must know of an activation: its slopes, its corners, and where to start a unit."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netwright.activation.points import bends, corners
from netwright.arrays import NONZERO, Array, finite
from netwright.expr import algebra as al
from netwright.expr.algebra import HALF
from netwright.expr.derive import jacobian
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr, fold, ordered
from netwright.expr.library import FUNCTIONS
from netwright.expr.primitives import PRIMITIVES
from netwright.expr.rewrite import analytic_form
from netwright.model.activation import Activation

_START_CLEARANCE = 1.0  # a unit starts at least this far from a corner, if it can
_MARGIN = 0.25  # wider than the gaps between samples, or a corner could slip through one


@dataclass(frozen=True, eq=False)
class Terrain:
    """`graph` holds the activation's parts, its Jacobian, and then its clearance with gradient.

    The *clearance* is about the distance from the nearest corner, on the side where the
    activation is curved. A unit that keeps clear is smooth, so it fits and proves to many digits.
    An activation with no curved side has its corners rounded instead, by the graph's last variable.
    """

    parts: int
    graph: tuple[Expr, ...]
    rounded: bool
    margin: float  # the clearance that each unit should keep; 0 if there is nothing to avoid
    centres: Array  # of good starts for a unit's argument
    swings: Array  # how far the argument may range about each


def is_piecewise_linear(activation: Activation) -> bool:
    second = jacobian(activation.jacobian, len(activation.graph))
    return bool(activation.switches) and all(e is al.ZERO for e in second)


def _with_rounded_corners(activation: Activation, k: Expr) -> tuple[Expr, ...]:
    """|u| becomes sqrt(u^2 + k^2), and relu(u) the mean of that and u."""

    def soft_abs(u: Expr) -> Expr:
        return al.power(al.add(al.power(u, 2), al.power(k, 2)), HALF)

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op == "relu":
            return al.linear([(HALF, args[0]), (HALF, soft_abs(args[0]))])
        return soft_abs(args[0]) if e.op == "abs" else al.rebuild(e, args)

    if activation.ramp:
        (left, right), x = activation.ramp, al.variable(0)
        return (al.linear([((left + right) / 2, x), ((right - left) / 2, soft_abs(x))]),)
    return tuple(fold(activation.graph, rule))


def _is_analytic(activation: Activation) -> bool:
    """Whether its formula has no angle, root or quotient."""
    nodes = [e for e in ordered(analytic_form(activation.graph)) if e.variables]
    powers = [q for e in nodes for base, q in al.factors(e) if base.variables]
    angles = any(e.op in PRIMITIVES and len(e.args) == 2 for e in nodes)
    return not angles and all(q > 0 and q.denominator == 1 for q in powers)


def _clearance(activation: Activation, places: Array) -> Expr | None:
    columns, found = [places.real, places.imag], []
    for condition in dict.fromkeys(e.args[0] for e in activation.switches):
        curved_side = np.mean(evaluate([condition], columns) > 0) >= 0.5
        found.append(al.scale(1 if curved_side else -1, condition))
    if activation.is_complex and not found and not _is_analytic(activation):
        for z in corners(activation).tolist():
            offsets = (al.linear([(1, al.variable(k))], -x) for k, x in enumerate((z.real, z.imag)))
            found.append(al.power(al.add(*(al.power(d, 2) for d in offsets)), HALF))
    return FUNCTIONS["min"].on_reals(*found) if found else None


def _curved_points(activation: Activation) -> tuple[Array, Array]:
    """Points of modest size, each with the length over which the activation bends there."""
    places, lengths = bends(activation)
    step = 1e-3 * lengths
    bend = np.abs(activation(places + step) + activation(places - step) - 2 * activation(places))
    if activation.is_complex:
        bend += np.abs(
            activation(places + 1j * step) + activation(places - 1j * step) - 2 * activation(places)
        )
    good = (bend > 1e-9 * np.abs(activation(places)) + NONZERO) & (
        np.abs(places) < 8 * np.median(lengths)
    )
    return (places[good], lengths[good]) if good.sum() > 10 else (places, lengths)


@lru_cache(maxsize=64)
def terrain(activation: Activation) -> Terrain:
    parts = len(activation.graph)
    if is_piecewise_linear(activation):
        graph = _with_rounded_corners(activation, al.variable(parts))
        centres = (
            np.random.default_rng(0).uniform(-0.7, 0.7, (64, parts)) @ np.array([1, 1j])[:parts]
        )
        return Terrain(parts, graph + jacobian(graph, parts), True, 0.0, centres, np.ones(64))
    graph, (centres, lengths) = activation.graph + activation.jacobian, _curved_points(activation)
    swings, clearance = np.minimum(lengths, 2 * np.median(lengths)), _clearance(activation, centres)
    if clearance is None:
        return Terrain(parts, graph, False, 0.0, centres, swings)
    room = finite(evaluate([clearance], [centres.real, centres.imag])[:, 0], 0)
    clear = room >= min(_START_CLEARANCE, np.quantile(room, 0.8))
    margin = _MARGIN * min(float(room[clear].min()), 1.0)
    swings = np.minimum(swings, 0.8 * (room - margin))
    graph += (clearance, *jacobian((clearance,), parts))
    return Terrain(parts, graph, False, margin, centres[clear], swings[clear])
