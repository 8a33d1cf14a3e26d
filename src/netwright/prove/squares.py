"""The error of a stage made of standard blocks: a product, a conjugate or a polynomial.

With ideal squares the stage is a polynomial P, which Taylor models compare with its formula f.
The network disturbs each operand, argument and square by some error e_j. By the mean value
theorem, its result is within |P - f| + sum(|dP / de_j| e_j) of f, where each derivative is
enclosed over all that the disturbances can reach.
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
from netwright.prove.profile import real_layers
from netwright.rigorous.affine import EXACT, ROUNDING, pair
from netwright.rigorous.ball import Ball
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import dot_up, up
from netwright.rigorous.supremum import Bounds, grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack, basis

_MOST_CELLS = 20_000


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
    ball, and the network's value is within its `noise` of the ideal one."""

    def __init__(self, is_complex: bool) -> None:
        self.is_complex = is_complex
        self.models: dict[int, list[TaylorModel]] = {}
        self.balls: dict[int, Ball] = {}
        self.noise: dict[int, Array] = {}

    def apply(self, form: Form) -> tuple[list[TaylorModel], Ball, Array]:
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
        return models, ball, dot_up(sizes, np.array([self.noise[s] for s in signals]))

    def evaluate(self, node: _Node) -> tuple[tuple[Ball, Ball], Array]:
        """The node's two Wirtinger derivatives wherever its argument may be, and whether that
        is within its reach."""
        models, ideal, noise = self.apply(node.argument)
        noise = noise + node.deviation.sum()
        value, a, b = quadratic(node.meaning, ideal.centre)
        curved, slope, size = (
            node.meaning != "conj",
            np.abs(a) + np.abs(b),
            1 + np.abs(ideal.centre),
        )
        self.models[node.signal] = enclose(_ideal(node.meaning, self.is_complex), models)
        if self.is_complex:
            spread = up((slope + curved * ideal.radius) * ideal.radius + 16 * EPS * size**2)
            self.balls[node.signal] = _ball(self.models[node.signal]).or_smaller(
                Ball(value, spread)
            )
        radius = up(ideal.radius + noise + 8 * EPS * size)
        self.noise[node.signal] = up((slope + 2 * curved * radius) * noise + node.error.sum())
        square, mixed, conjugate = map(abs, QUADRATICS[node.meaning][:3])
        slopes = Ball(a, (2 * square + mixed) * radius), Ball(b, (mixed + 2 * conjugate) * radius)
        return slopes, up(np.abs(ideal.centre - node.reach.centre) + radius) <= node.reach.radius


def _pass_back(adjoints: dict[int, list[Ball]], form: Form, adjoint: list[Ball]) -> None:
    """The result moves by adjoint[0] d + adjoint[1] conj(d) with the form: tell its signals."""
    for signal, weight in form.terms.items():
        weights = Ball(weight, 0.0), Ball(weight.conjugate(), 0.0)
        shares = [ball * w for ball, w in zip(adjoint, weights, strict=False)]
        if signal in adjoints:
            shares = [a + b for a, b in zip(shares, adjoints[signal], strict=True)]
        adjoints[signal] = shares


def _disturbance(
    result: Form,
    nodes: list[_Node],
    slopes: list[tuple[Ball, Ball]],
    errors: dict[int, Array],
    is_complex: bool,
) -> tuple[Array, Array]:
    """sum(|dP / de_j| e_j) by reverse differentiation: a pair of bounds, and its exact part's
    value at the centres. On the reals no node reads conj(u), so one derivative is enough."""
    adjoints: dict[int, list[Ball]] = {}
    one, zero = (Ball(np.full(1, x), np.zeros(1)) for x in (1.0, 0.0))
    _pass_back(adjoints, result, [one, zero] if is_complex else [one])
    terms = []
    for node, (a, b) in zip(nodes[::-1], slopes[::-1], strict=True):
        if after := adjoints.get(node.signal):
            before = [after[0] * a]
            if is_complex:
                before = [before[0] + after[1] * b.conj(), after[0] * b + after[1] * a.conj()]
            terms += [(after, node.error), (before, node.deviation)]
            _pass_back(adjoints, node.argument, before)
    terms += [(adjoints.get(signal, []), error) for signal, error in errors.items()]
    bound, typical = np.zeros((1, 2)), np.zeros(1)
    for adjoint, error in terms:
        for ball in adjoint:
            bound = up(bound + ball.magnitude[:, None] * error)
            typical = typical + np.abs(ball.centre) * error[EXACT]
    return bound, typical


def _search(context: Context, stage: Stage, nodes: list[_Node], operands: list[Value]) -> Array:
    is_complex = context.activation.is_complex
    result = context.program.steps[stage.stop - 1].arguments[0]
    domain = Domain(tuple(operand.region for operand in operands))
    errors = {signal: o.error for signal, o in zip(stage.operands, operands, strict=True)}
    # On the reals, each cell grows to hold the network's operands too, which is tighter than noise.
    growth = 0.0 if is_complex else up(np.array([o.error.sum() for o in operands]))
    target = al.realify(stage.local, domain.real, is_complex)
    simple = len(nodes) <= 4 and domain.dimension > 1  # a product: its sensitivities are affine
    order = 2 if simple else 7 if domain.dimension == 1 else 5

    def measure(lo: Array, hi: Array) -> Bounds:
        if not is_complex:
            lo, hi = np.nextafter(lo - growth, -np.inf), np.nextafter(hi + growth, np.inf)
        cells, x = _Cells(is_complex), TaylorModel.coordinates(lo, hi, order)
        zeros = np.zeros(len(lo))
        for signal, region, columns in zip(errors, domain.regions, domain.columns, strict=True):
            cells.models[signal] = x[columns]
            if is_complex and region.real:
                cells.models[signal].append(
                    TaylorModel.constant(x[0].basis, IntervalArray(zeros, zeros))
                )
            cells.balls[signal] = _ball(x[columns]).or_smaller(Ball.around(region))
            cells.noise[signal] = zeros + errors[signal].sum() * is_complex
        slopes, in_reach = zip(*map(cells.evaluate, nodes), strict=True)
        upper, seen = gap(cells.apply(result)[0], enclose_cells(target, domain, lo, hi, order))
        bound, typical = _disturbance(result, nodes, list(slopes), errors, is_complex)
        upper = np.where(np.all(in_reach, axis=0), up(upper + bound[:, EXACT]), np.inf)
        return Bounds(upper, seen + typical, share=bound[:, ROUNDING] + zeros)

    whole = simple and not all(domain.real)  # the discs themselves, not the boxes that tile them
    work = 30 * basis(domain.dimension, order).degrees.size * len(nodes)
    found = supremum(
        measure,
        domain,
        grid(domain, 0 if whole else 7 + simple),
        lambda seen: (1 + 0.2 / context.effort) * seen,
        budget=0 if simple and context.effort == 1 else min(WORK / work, _MOST_CELLS),
        batch=1024,
        rounds=12,
    )
    return pair(found.upper, found.share)


def squares_error(context: Context, stage: Stage, operands: list[Value]) -> Array:
    """The pair of bounds on the distance from the stage's result to its formula."""
    nodes = _nodes(context, stage)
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
