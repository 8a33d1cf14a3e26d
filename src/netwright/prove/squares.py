"""The error of a stage made of standard blocks: a product, a conjugate or a polynomial.

With ideal squares the stage is a polynomial, which Taylor models compare with its formula.
Each block's own error then counts times the result's sensitivity to it, enclosed cell by cell.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netwright.activation.catalogue import Activation
from netwright.arrays import EPS, Array, as_pairs, as_real_matrix
from netwright.bound.polyline import linear_pieces
from netwright.bound.removable import enclose_cells
from netwright.bound.supremum import grid, supremum
from netwright.domain import Disc, Domain, Interval, Region
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.enclose import enclose
from netwright.expr.graph import Expr
from netwright.expr.interval import Intervals
from netwright.expr.taylor import UP, Model, Stack, basis
from netwright.program import QUADRATICS, Block, Form, Program, Stage, quadratic
from netwright.prove.distance import WORK, distance, gap
from netwright.prove.neurons import real_layers, steepness

Ball = tuple[Array, Array]  # complex centres and radii, one for each cell


@dataclass(frozen=True)
class _Node:
    """`signal` is within `error` of the ideal function of a point within `stray` of `argument`,
    provided that this point is within `radius` of `centre`."""

    signal: int
    meaning: str
    argument: Form
    stray: float
    error: float
    centre: float = 0.0
    radius: float = 1.0


@lru_cache(maxsize=16)
def _ideal(meaning: str, is_complex: bool) -> tuple[Expr, ...]:
    u = al.variable(0, not is_complex)
    monomials = al.power(u, 2), al.abs2(u), al.power(al.conj(u), 2), u, al.conj(u)
    e = al.linear(zip(QUADRATICS[meaning], monomials, strict=True))
    return al.realify((e,), (not is_complex,), is_complex)


@lru_cache(maxsize=512)
def _block_error(block: Block, activation: Activation) -> float:
    unit = Domain((Disc(1) if activation.is_complex else Interval(-1, 1),))
    if block.reach != unit:
        raise OutOfReachError("a standard block is not on the unit disc")
    target = _ideal(block.meaning, activation.is_complex)
    return distance(real_layers(block), activation, target, unit, slack=0.15, work=WORK / 4).upper


@lru_cache(maxsize=512)
def _fold_errors(block: Block, activation: Activation) -> tuple[Array, float]:
    """The outputs' distance from the ideal zigzag and interpolant on [0, 1]; and their slope."""
    radix = len(block.bias)
    if not activation.ramp or block.reach != Domain((Interval(-0.0625, 1.0625),)):
        raise OutOfReachError("a fold does not have its standard form")
    pieces = linear_pieces(real_layers(block), activation.ramp, 0.0, 1.0)
    t = np.arange(radix + 1) / radix
    x, slope = np.append(t, pieces.knots), steepness(block, activation, True)[0]
    ideal = np.arange(radix + 1) % 2, t * (1 - t)
    # Two polylines differ most at a knot of one of them.
    gaps = [
        np.abs(np.interp(x, pieces.knots, v) - np.interp(x, t, w)).max()
        for v, w in zip(pieces.values.T, ideal, strict=True)
    ]
    return gaps + pieces.error + 8 * EPS * (1 + radix + slope + np.abs(pieces.values).max()), slope


def _sawtooth(
    program: Program, activation: Activation, start: int, stray: dict[int, float]
) -> tuple[_Node, int]:
    """q(t) = I(t) + q(z(t)) / radix^2 on [0, 1], where q(t) = t (1 - t) lies in [0, 1/4].

    `outside` bounds the distance from each fold's argument to the ideal zigzag before it.
    """
    weight, outside, error, expected, k = 1.0, 0.0, 0.0, dict[int, float](), start
    while (block := program.steps[k].block) is not None:
        linked = k == start or program.steps[k].arguments == (Form.of(program.first[k - 1]),)
        if block.meaning != "fold" or not linked or not outside <= 0.0625:
            raise OutOfReachError("a chain of folds is broken")
        (zigzag, interpolant), slope = _fold_errors(block, activation)
        expected[program.first[k] + 1] = weight
        error += weight * (interpolant + slope * outside)
        weight /= len(block.bias) ** 2
        k += 1
        outside = (zigzag + slope * outside + stray.get(k, 0.0)) * UP
        error += weight * outside
    total = program.steps[k].arguments[0]
    if total.terms != expected:
        raise OutOfReachError("a chain of folds is summed with the wrong weights")
    error += max(abs(total.constant), abs(total.constant - weight / 4)) + EPS * len(expected)
    return _Node(
        program.first[k],
        "fold",
        program.steps[start].arguments[0],
        stray[start],
        error * UP,
        0.5,
        0.5,
    ), k + 1


def _nodes(
    program: Program, activation: Activation, stage: Stage, stray: dict[int, float]
) -> list[_Node]:
    nodes, k = [], stage.start
    while k < stage.stop - 1:
        step = program.steps[k]
        if not step.block or not step.block.meaning or k not in stray:
            raise OutOfReachError("a stage mixes standard blocks with other steps")
        if step.block.meaning == "fold":
            node, k = _sawtooth(program, activation, k, stray)
        else:
            error = _block_error(step.block, activation)
            node, k = (
                _Node(program.first[k], step.block.meaning, step.arguments[0], stray[k], error),
                k + 1,
            )
        nodes.append(node)
    if k != stage.stop - 1 or program.steps[k].block or stage.results != (program.first[k],):
        raise OutOfReachError("a stage of standard blocks does not end in their sum")
    return nodes


def _ball(parts: list[Model]) -> Ball:
    balls = [m.range.ball() for m in parts]
    return sum(b[0] * unit for b, unit in zip(balls, (1, 1j), strict=False)) + np.zeros(
        1
    ), np.hypot.reduce([b[1] for b in balls], axis=0) * UP


def _smaller(a: Ball, b: Ball) -> Ball:
    return np.where(a[1] < b[1], a[0], b[0]), np.minimum(a[1], b[1])


def _times(a: Ball, b: Ball) -> Ball:
    size = np.abs(a[0]), np.abs(b[0])
    return a[0] * b[0], (size[0] * (b[1] + 4 * EPS * size[1]) + a[1] * (size[1] + b[1])) * UP


class _Cells:
    """The stage's values on a batch of cells: ideal ones as models and balls, and their noise."""

    def __init__(self, is_complex: bool) -> None:
        self.is_complex = is_complex
        self.models: dict[int, list[Model]] = {}
        self.balls: dict[int, Ball] = {}
        self.noise: dict[int, Array] = {}

    def apply(self, form: Form) -> tuple[list[Model], Ball, Array]:
        kind = complex if self.is_complex else float
        weights, signals = np.array([list(form.terms.values())], kind), list(form.terms)
        stack = Stack.of([m for s in signals for m in self.models[s]])
        models = stack.affine(
            as_real_matrix(weights), as_pairs(np.array([form.constant], kind))
        ).models()
        sizes, ball = np.abs(weights[0]), _ball(models)
        if self.is_complex:  # a disc may be tighter than the box around it
            centres, radii = (
                np.array(part) for part in zip(*(self.balls[s] for s in signals), strict=True)
            )
            rounding = EPS * (len(signals) + 4) * (sizes @ np.abs(centres) + abs(form.constant))
            ball = _smaller(
                ball, (weights[0] @ centres + form.constant, (sizes @ radii + rounding) * UP)
            )
        return models, ball, sizes @ np.array([self.noise[s] for s in signals]) * UP

    def evaluate(self, node: _Node) -> tuple[Ball, Ball, Array]:
        """The node's two derivatives where its argument may be, and whether that is in reach."""
        models, (centre, radius), noise = self.apply(node.argument)
        noise = noise + node.stray
        value, a, b = quadratic(node.meaning, centre)
        curved, wide = (
            node.meaning != "conj",
            (radius + noise + 8 * EPS * (1 + np.abs(centre))) * UP,
        )
        slope = np.abs(a) + np.abs(b) + 2 * curved * wide
        self.models[node.signal] = enclose(_ideal(node.meaning, self.is_complex), models)
        spread = (np.abs(a) + np.abs(b) + curved * radius) * radius + 16 * EPS * (
            1 + np.abs(centre)
        ) ** 2
        self.balls[node.signal] = (
            _smaller(_ball(self.models[node.signal]), (value, spread * UP))
            if self.is_complex
            else (value, spread)
        )
        self.noise[node.signal] = (slope * noise + node.error) * UP
        weights = QUADRATICS[node.meaning]
        spreads = (2 * abs(weights[0]) + weights[1]) * wide, (weights[1] + 2 * weights[2]) * wide
        return (
            (a, spreads[0]),
            (b, spreads[1]),
            (np.abs(centre - node.centre) + wide) * UP <= node.radius,
        )


def _pull(into: dict[int, list[Ball]], form: Form, pair: list[Ball]) -> None:
    """The result moves by pair[0] d + pair[1] conj(d) with the form; pass that to its signals."""
    for signal, weight in form.terms.items():
        shares = [
            (c * w, (r + 4 * EPS * np.abs(c)) * (abs(w) * UP))
            for (c, r), w in zip(pair, (weight, weight.conjugate()), strict=False)
        ]
        if signal in into:
            shares = [_plus(a, b) for a, b in zip(shares, into[signal], strict=True)]
        into[signal] = shares


def _plus(a: Ball, b: Ball) -> Ball:
    total = a[0] + b[0]
    return total, (a[1] + b[1] + EPS * np.abs(total)) * UP


def _sensitive(
    result: Form,
    nodes: list[_Node],
    slopes: list[tuple[Ball, Ball]],
    errors: dict[int, float],
    parts: int,
) -> tuple[Array, Array]:
    """By the mean value theorem: sum(|sensitivity| * error), as a bound and at the centres."""
    adjoints: dict[int, list[Ball]] = {}
    _pull(adjoints, result, [(np.ones(1), np.zeros(1)), (np.zeros(1), np.zeros(1))][:parts])
    weighted = []
    for node, (a, b) in zip(nodes[::-1], slopes[::-1], strict=True):
        if pair := adjoints.get(node.signal):
            back = [_times(pair[0], a)]
            if parts == 2:
                back = [
                    _plus(_times(pair[0], x), _times(pair[1], (y[0].conj(), y[1])))
                    for x, y in ((a, b), (b, a))
                ]
            weighted += [(pair, node.error), (back, node.stray)]
            _pull(adjoints, node.argument, back)
    weighted += [(adjoints.get(signal, []), error) for signal, error in errors.items()]
    centres = sum((np.abs(c) * error for pair, error in weighted for c, _ in pair), np.zeros(1))
    return (centres + sum(r * error for pair, error in weighted for _, r in pair)) * UP, centres


def stage_error(
    program: Program,
    activation: Activation,
    stage: Stage,
    regions: list[Region],
    errors: list[float],
    stray: dict[int, float],
) -> float:
    """`regions` hold the operands' true values, and the network's are within `errors`."""
    nodes, result = (
        _nodes(program, activation, stage, stray),
        program.steps[stage.stop - 1].arguments[0],
    )
    is_complex, local, passed = activation.is_complex, stage.local, 0.0
    factors = [al.variable(k, region.real) for k, region in enumerate(regions)]
    is_product = len(factors) == 2 and local == (al.multiply(*factors),)
    if is_complex and is_product and {node.meaning for node in nodes} == {"square"}:
        # The stage multiplies any two complex numbers, so apply it to the network's own values.
        sizes = [(abs(r.center) + r.radius) * UP for r in regions]
        passed = (sizes[0] * errors[1] + (sizes[1] + errors[1]) * errors[0]) * UP
        regions = [
            Disc((r.radius + e) * UP, r.center) for r, e in zip(regions, errors, strict=True)
        ]
        local, errors = (al.multiply(al.variable(0, False), al.variable(1, False)),), [0.0, 0.0]
    if not is_complex:  # on the reals, wider cells cover the operands' errors with no noise
        sides = [
            Intervals.rounded(np.array(r.box()[0]) - e, np.array(r.box()[1]) + e)
            for r, e in zip(regions, errors, strict=True)
        ]
        regions = [Interval(side.lo[0], side.hi[0]) for side in sides]
    domain = Domain(tuple(regions))
    target = al.realify(local, domain.real, is_complex)
    simple = len(nodes) <= 4 and domain.dimension > 1
    order = 2 if simple else 7 if domain.dimension == 1 else 5

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        cells, x, zeros = _Cells(is_complex), Model.coordinates(lo, hi, order), np.zeros(len(lo))
        nothing = [Model.constant(x[0].basis, Intervals(zeros, zeros))]
        for signal, region, columns, error in zip(
            stage.operands, regions, domain.columns, errors, strict=True
        ):
            cells.models[signal] = x[columns] + nothing * (is_complex and region.real)
            whole = zeros + region.center, zeros + (region.radius + EPS * abs(region.center)) * UP
            cells.balls[signal], cells.noise[signal] = (
                _smaller(_ball(x[columns]), whole),
                zeros + error * is_complex,
            )
        found = [cells.evaluate(node) for node in nodes]
        upper, seen = gap(cells.apply(result)[0], enclose_cells(target, domain, lo, hi, order))
        operands = dict(zip(stage.operands, errors, strict=True))
        bound, typical = _sensitive(result, nodes, [f[:2] for f in found], operands, 1 + is_complex)
        return np.where(
            np.all([f[2] for f in found], axis=0), (upper + bound) * UP, np.inf
        ), seen + typical

    whole = simple and not all(domain.real)  # the discs themselves, not the boxes that tile them
    budget = 0 if simple else WORK / (30 * basis(domain.dimension, order).degrees.size * len(nodes))
    cells = grid(domain, 0 if whole else 7 + simple)
    return (
        passed
        + supremum(
            measure,
            domain,
            cells,
            lambda seen: 1.2 * seen,
            budget=min(budget, 20_000),
            batch=1024,
            rounds=12,
        ).upper
        * UP
    )
