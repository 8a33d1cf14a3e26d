"""The error of one stage, given the errors of its operands."""

from functools import lru_cache

import numpy as np

from netwright.arrays import Array
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.expr.derive import derive
from netwright.expr.graph import Expr, ordered
from netwright.expr.primitives import PRIMITIVES
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.program import Block, Form, Stage
from netwright.model.regions import Interval, Region, Round
from netwright.prove.context import Context, Value
from netwright.prove.distance import distance
from netwright.prove.profile import real_layers, steepness
from netwright.rigorous.affine import EXACT, pair
from netwright.rigorous.ball import Ball
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.ranges import constant_ball, extent
from netwright.rigorous.rounding import norm_up, up
from netwright.rigorous.supremum import Supremum, grid, supremum
from netwright.rigorous.taylor import TaylorModel


def is_inside(region: Region, error: float, reach: Region) -> bool:
    """Whether every point within `error` of the region lies in `reach`."""
    if isinstance(reach, Round):
        ball = Ball.around(region)
        return bool(up(abs(ball.centre - reach.center) + ball.radius + error) <= reach.radius)
    (lo, hi), (low, high) = ([complex(*end) for end in r.box()] for r in (region, reach))
    room = [(lo - low).real, (high - hi).real, (lo - low).imag, (high - hi).imag]
    return bool(min(room[: 2 if reach.real else 4]) >= up(error))


def _line_error(form: Form, stage: Stage, operands: list[Value]) -> Array:
    """A function of one real value that is near enough to a straight line."""
    is_function = len(operands) == 1 and operands[0].region.real
    require(is_function, "a sum stands for a formula that is not linear")
    slope, constant = complex(form.terms.get(stage.operands[0], 0)), complex(form.constant)
    line = al.add(
        al.multiply(al.complex_number(slope), al.variable(0)), al.complex_number(constant)
    )
    domain = Domain((operands[0].region,))
    misses = [extent(p, domain) for p in al.parts(al.subtract(stage.local[0], line))]
    return up(pair(norm_up(np.abs(misses).max(axis=1))) + abs(slope) * operands[0].error)


def sum_error(form: Form, stage: Stage, operands: list[Value]) -> Array:
    """A stage that is one sum. With w its weights and c its formula's,
    |sum(w (x + e)) - sum(c x)| <= sum(|w - c||x| + |w||e|)."""
    require(set(form.terms) <= set(stage.operands), "a sum reads a signal that is not its operand")
    constant, items = al.terms(stage.local[0])
    wanted: dict[int | None, list[Expr]] = {None: [al.number(constant)]}
    for q, term in items:
        index = next(iter(term.variables), None)
        symbol = al.ONE if index is None else al.variable(index, operands[index].region.real)
        wanted.setdefault(index, []).append(al.scale(q, al.divide(term, symbol)))
    total = pair(0.0)
    for index in [None, *range(len(operands))]:
        weight = form.constant if index is None else form.terms.get(stage.operands[index], 0)
        miss = al.subtract(al.add(*wanted.get(index, [])), al.complex_number(complex(weight)))
        if miss.variables:
            return _line_error(form, stage, operands)
        size = 1.0 if index is None else Ball.around(operands[index].region).magnitude
        total += pair(0.0 if miss is al.ZERO else constant_ball(miss).magnitude * size)
        if index is not None:
            total += abs(weight) * operands[index].error
    return up(total)


@lru_cache(maxsize=256)
def _largest_change(f: Expr, region: Region, step: float) -> float:
    """A bound on |f(y) - f(x)| for x in the region and |y - x| <= step. On a cell, that is at most
    the spread of f on the widened cell, and if f is continuous there, its slope times the step."""
    try:
        domain, graph = Domain((region,)), (f, *derive([f], 0))
    except OutOfReachError:  # its slope has no formula
        return np.inf

    def bound(lo: Array, hi: Array) -> Array:
        wide = IntervalArray(lo[:, 0].copy(), hi[:, 0].copy()).widened(np.full(len(lo), step))
        x = TaylorModel.coordinates(wide.lo[:, None], wide.hi[:, None], 1)
        values, slopes = (model.range for model in enclose(graph, x))
        by_slope = np.where(is_continuous((f,), x), slopes.magnitude * step, np.inf)
        return up(np.fmin(values.hi - values.lo, by_slope))

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        return bound(lo, hi), np.maximum(bound(lo, lo), bound(hi, hi))

    return supremum(measure, domain, grid(domain, 5), lambda seen: 1.05 * seen, budget=2000).upper


def at_own_value(
    local: tuple[Expr, ...], operand: Value, error: Array
) -> tuple[Interval, Array] | None:
    """For a real function f that is defined everywhere: an interval that holds every y within
    `error` of the operand x, and the pair of bounds on |f(y) - f(x)|.

    With these a stage P needs no bound on its slope, which at a root would be huge:
    |P(y) - f(x)| <= |P(y) - f(y)| + |f(y) - f(x)|.
    """
    f, region, total = local[0], operand.region, up(error.sum())
    partial = any(e.op in PRIMITIVES and PRIMITIVES[e.op].domain for e in ordered(local))
    if len(local) > 1 or partial or not (f.real and isinstance(region, Interval) and total < 1e300):
        return None
    wide = IntervalArray(np.array([region.lo]), np.array([region.hi])).widened(np.array([total]))
    exact, running = (_largest_change(f, region, float(step)) for step in (error[EXACT], total))
    return Interval(wide.lo[0], wide.hi[0]), pair(
        exact, up(running - exact) if running > exact else 0.0
    )


@lru_cache(maxsize=512)
def _distance(
    block: Block,
    activation: Activation,
    local: tuple[Expr, ...],
    domain: Domain,
    limit: float,
    slack: float,
) -> Supremum:
    target = al.realify(local, domain.real, activation.is_complex)
    layers = real_layers(block, domain.real)
    return distance(layers, activation, target, domain, limit=limit, slack=slack)


def block_error(
    context: Context, stage: Stage, operands: list[Value], limit: float
) -> tuple[Array, Array]:
    """A stage that is one block B, for the formula f: |B(x + e) - f(x)| <= |B(x) - f(x)| + L |e|.

    The search tries to get below `limit`. The second result holds the points that it found worst.
    """
    step, activation = context.program.steps[stage.start], context.activation
    block, deviation = step.block, context.deviations.arguments.get(stage.start)
    if not block or deviation is None or step.arguments != tuple(map(Form.of, stage.operands)):
        raise OutOfReachError("a block is not applied to its stage's operands")
    incoming = up(norm_up([operand.error for operand in operands], 0) + deviation)
    domain = Domain(tuple(operand.region for operand in operands))
    pairs = zip(domain.regions, block.reach.regions, strict=True)
    inside = all(is_inside(region, incoming.sum(), reach) for region, reach in pairs)
    require(inside, "a block's argument may leave its range")
    slope, jitter = steepness(block, activation, False)
    limit -= up(slope * incoming.sum() + jitter)
    limited = 0 < limit < np.inf
    slack = 0.5 if limited and domain.dimension > 1 else 0.08  # a limit holds whatever the slack
    found = _distance(
        block, activation, stage.local, domain, limit if limited else np.inf, slack / context.effort
    )
    if slope * incoming.sum() > 0.03 / context.effort * found.upper:
        slope, jitter = steepness(block, activation, True)
    error = up(pair(found.upper + jitter) + slope * incoming)
    steep = slope * incoming.sum() > found.upper and not activation.is_complex
    if steep and len(operands) == 1 and (own := at_own_value(stage.local, operands[0], incoming)):
        near = _distance(block, activation, stage.local, Domain(own[:1]), np.inf, slack)
        error = min(error, up(pair(near.upper) + own[1]), key=np.sum)
    return error, domain.points(found.peaks)
