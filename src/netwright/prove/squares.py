"""The error of a stage made of standard blocks: a product, a conjugate or a polynomial.

With ideal squares the stage is a polynomial P, which Taylor models compare with its formula f.
The network disturbs each operand, argument and square, and `Noise` follows those errors to the
result. What a square's Taylor model leaves out may count as one more of them.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from netwright.arrays import EPS, Array, as_pairs, as_real_matrix
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.expr.graph import Expr
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.program import QUADRATICS, Block, Form, Meaning, Stage, quadratic
from netwright.model.regions import Disc, Interval
from netwright.prove.context import Context, Value
from netwright.prove.distance import WORK, distance, gap
from netwright.prove.folds import chain_error
from netwright.prove.noise import Noise, through
from netwright.prove.profile import real_layers
from netwright.prove.stages import at_own_value
from netwright.rigorous.affine import EXACT, ROUNDING, pair
from netwright.rigorous.ball import Ball
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import dot_up, norm_up, up
from netwright.rigorous.supremum import Bounds, grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack, basis

# A polynomial for one of these is so steep inside that a slight noise would swamp its bound.
_ITERATED = [
    *(al.call(op, al.variable(0)) for op in ("abs", "relu")),
    al.power(al.variable(0), al.HALF),
]
_NARROW = 1e-6  # an argument's range, beside a reach of about 1
_MOST_CELLS = 20_000
_MOST_COEFFICIENTS = 8e6  # of the noise, in a batch


@dataclass(frozen=True)
class _Node:
    """`signal` is within `error` of the ideal function of a point within `deviation` of
    `argument`, provided that this point lies in `reach`. Both sizes are pairs."""

    signal: int
    meaning: Meaning
    argument: Form
    deviation: Array
    error: Array
    reach: Ball


@lru_cache(maxsize=16)
def _ideal(meaning: Meaning, is_complex: bool) -> tuple[Expr, ...]:
    u = al.variable(0, not is_complex)
    monomials = al.power(u, 2), al.abs2(u), al.power(al.conj(u), 2), u, al.conj(u)
    e = al.linear(zip(QUADRATICS[meaning], monomials, strict=True))
    return al.realify((e,), (not is_complex,), is_complex)


@lru_cache(maxsize=512)
def _block_error(block: Block, activation: Activation, effort: float) -> float:
    unit = Domain((Disc(1) if activation.is_complex else Interval(-1, 1),))
    require(block.reach == unit, "a standard block is not on the unit disc")
    target, layers = _ideal(block.meaning, activation.is_complex), real_layers(block)
    return distance(layers, activation, target, unit, slack=0.15 / effort, work=WORK / 4).upper


def _nodes(context: Context, stage: Stage) -> list[_Node]:
    program, deviation = context.program, context.deviations.arguments
    nodes, k = [], stage.start
    while k < stage.stop - 1:
        block, argument, last = program.steps[k].block, program.steps[k].arguments[0], k
        if not block or not block.meaning or k not in deviation:
            raise OutOfReachError("a stage mixes standard blocks with other steps")
        if block.meaning == "fold":
            error, last = chain_error(program, context.activation, k, deviation)
            reach = Ball(0.5, 0.5)
        else:
            error = pair(_block_error(block, context.activation, context.effort))
            reach = Ball(0.0, 1.0)
        nodes.append(
            _Node(program.first[last], block.meaning, argument, deviation[k], error, reach)
        )
        k = last + 1
    ends_in_sum = k == stage.stop - 1 and not program.steps[k].block
    require(ends_in_sum, "a stage of standard blocks does not end in their sum")
    return nodes


def _ball(parts: list[TaylorModel]) -> Ball:
    return Ball.of([model.range for model in parts])


class _Cells:
    """The stage on a batch of cells. Each signal's ideal value lies in its models and in its
    ball, and the network's value strays from that by its noise."""

    def __init__(self, is_complex: bool, signals: int, cells: int) -> None:
        self.is_complex, self.noise = is_complex, Noise(signals, cells, is_complex)
        self.models: dict[int, list[TaylorModel]] = {}
        self.balls: dict[int, Ball] = {}
        self.in_reach = np.ones(cells, bool)  # whether every argument so far is
        self.lost = np.zeros(cells, bool)  # whether one is not, and a smaller cell would not help
        self.typical: list[Array] = []  # each symbol's exact size, if the cell were a point

    def apply(self, form: Form) -> tuple[list[TaylorModel], Ball]:
        table, signals = (
            np.array([[*form.terms.values(), form.constant]], complex),
            list(form.terms),
        )
        table = table if self.is_complex else table.real
        weights, constant = table[:, :-1], table[:, -1]
        stack = TaylorStack.of([m for s in signals for m in self.models[s]])
        models = stack.affine(as_real_matrix(weights), as_pairs(constant)).models()
        sizes, ball = np.abs(weights[0]), _ball(models)
        if self.is_complex:  # a disc may be tighter than the box around it
            centres = np.array([self.balls[s].centre for s in signals])
            rounding = EPS * (len(signals) + 4) * (sizes @ np.abs(centres) + abs(form.constant))
            radius = dot_up(sizes, np.array([self.balls[s].radius for s in signals])) + rounding
            ball = ball.or_smaller(Ball(weights[0] @ centres + form.constant, up(radius)))
        return models, ball

    def enter(self, signal: int, operand: Value, parts: list[TaylorModel]) -> None:
        zeros = np.zeros(parts[0].remainder.size)
        self.models[signal] = parts
        if self.is_complex and operand.region.real:
            nothing = TaylorModel.constant(parts[0].basis, IntervalArray(zeros, zeros))
            self.models[signal] = [*parts, nothing]
        self.balls[signal] = _ball(parts).or_smaller(Ball.around(operand.region))
        self.noise.define(signal, self.noise.blank, operand.error)
        self.typical.append(zeros + operand.error[EXACT])

    def evaluate(self, node: _Node) -> None:
        """With a and b the Wirtinger derivatives of a square F at c, and |u - c| <= r,
        |F(u + d) - F(u) - a d - b conj(d)| <= (2 r + |d|) |d|.
        """
        models, ideal = self.apply(node.argument)
        value, a, b = quadratic(node.meaning, ideal.centre)
        curved, slope, size = (
            node.meaning != "conj",
            np.abs(a) + np.abs(b),
            1 + np.abs(ideal.centre),
        )
        results = enclose(_ideal(node.meaning, self.is_complex), models)
        left_out = np.zeros(len(size))
        if not self.is_complex or results[0].basis.dimension == 1:  # else the balls do better
            left_out = norm_up([model.remainder for model in results], 0)
            results = [
                TaylorModel.make(m.basis, m.coefficients, np.zeros(len(size))) for m in results
            ]
        self.models[node.signal], added = results, node.error + pair(left_out)
        if self.is_complex:
            spread = (slope + curved * ideal.radius) * ideal.radius + 16 * EPS * size**2
            self.balls[node.signal] = _ball(results).or_smaller(Ball(value, up(spread + left_out)))
        coefficients, rounding = self.noise.of(node.argument)
        linear = node.deviation + rounding
        moved = up(self.noise.size(coefficients) + linear)
        radius = up(ideal.radius + moved.sum(axis=1) + 8 * EPS * size)
        added = (
            added + slope[:, None] * linear + (curved * (ideal.radius + radius))[:, None] * moved
        )
        self.noise.define(node.signal, through(coefficients, a, b), up(added))
        self.typical.append(node.error[EXACT] + slope * node.deviation[EXACT])
        inside = up(np.abs(ideal.centre - node.reach.centre) + radius) <= node.reach.radius
        self.lost |= self.in_reach & ~inside & (ideal.radius < _NARROW)
        self.in_reach &= inside


def _search(context: Context, stage: Stage, nodes: list[_Node], operands: list[Value]) -> Array:
    is_complex = context.activation.is_complex
    result = context.program.steps[stage.stop - 1].arguments[0]
    domain = Domain(tuple(operand.region for operand in operands))
    target = al.realify(stage.local, domain.real, is_complex)
    simple = len(nodes) <= 4 and domain.dimension > 1  # a product: its sensitivities are affine
    order = 2 if simple else 7 if domain.dimension == 1 else 5
    signals = len(operands) + len(nodes)

    def measure(lo: Array, hi: Array) -> Bounds:
        cells, x = _Cells(is_complex, signals, len(lo)), TaylorModel.coordinates(lo, hi, order)
        for signal, operand, columns in zip(stage.operands, operands, domain.columns, strict=True):
            cells.enter(signal, operand, x[columns])
        for node in nodes:
            cells.evaluate(node)
        upper, seen = gap(cells.apply(result)[0], enclose_cells(target, domain, lo, hi, order))
        coefficients, rounding = cells.noise.of(result)
        bound = up(cells.noise.size(coefficients) + rounding)
        typical = (np.abs(coefficients).sum(axis=0) * cells.typical).sum(axis=0)
        upper = np.where(cells.in_reach, up(upper + bound[:, EXACT]), np.inf)
        # The slopes of a cell that is too wide to stay in reach mean nothing.
        seen = np.where(cells.lost, np.inf, np.where(cells.in_reach, seen + typical, 0))
        return Bounds(upper, seen, share=bound[:, ROUNDING])

    whole = simple and not all(domain.real)  # the discs themselves, not the boxes that tile them
    work = 30 * basis(domain.dimension, order).degrees.size * len(nodes)
    found = supremum(
        measure,
        domain,
        grid(domain, 0 if whole else 7 + simple),
        lambda seen: (1 + 0.2 / context.effort) * seen,
        budget=0 if simple and context.effort == 1 else min(WORK / work, _MOST_CELLS),
        batch=int(np.clip(_MOST_COEFFICIENTS / signals**2, 1, 1024)),
        rounds=40,
    )
    return pair(found.upper, found.share)


def squares_error(context: Context, stage: Stage, operands: list[Value]) -> Array:
    """The pair of bounds on the distance from the stage's result to its formula."""
    nodes = _nodes(context, stage)
    iterated = stage.local[0] in _ITERATED and len(operands) == 1
    if iterated and (moved := at_own_value(stage.local, operands[0], operands[0].error)):
        # Only an imaginary error is left as noise.
        imaginary = operands[0].error * context.activation.is_complex
        return up(moved[1] + _search(context, stage, nodes, [Value(al.ZERO, moved[0], imaginary)]))
    factors = [al.variable(k, operand.region.real) for k, operand in enumerate(operands)]
    is_product = len(factors) == 2 and stage.local == (al.multiply(*factors),)
    holomorphic = context.activation.is_complex and {n.meaning for n in nodes} == {"square"}
    if not (is_product and holomorphic):
        return _search(context, stage, nodes, operands)
    # The stage multiplies any two complex numbers, so apply it to the network's own values.
    # Then |(a + d)(b + e) - a b| <= |a||e| + (|b| + |e|)|d|.
    (a, d), (b, e) = ((Ball.around(operand.region), operand.error) for operand in operands)
    passed = up(a.magnitude * e + (b.magnitude + e.sum()) * d)
    balls = a.widened(d.sum()), b.widened(e.sum())
    own = [Value(al.ZERO, Disc(ball.radius, ball.centre), pair(0.0)) for ball in balls]
    product = al.multiply(al.variable(0, False), al.variable(1, False))
    return up(passed + _search(context, replace(stage, local=(product,)), nodes, own))
