"""The largest distance between a small network and a formula, by branch and bound."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.arrays import EPS, NONZERO, Array, finite, norm, quiet
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr, ordered
from netwright.expr.rewrite import analytic_form, bounded_form
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.prove.zonotope import through_corners
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.pieces import Ramp, kinks_of, linear_pieces
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import norm_up
from netwright.rigorous.subdivide import subdivided
from netwright.rigorous.supremum import Bounds, Cells, Supremum, grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack, basis

RealLayers = Sequence[tuple[Array, Array]]  # acting on real coordinates

WORK = 1.2e8  # Taylor coefficients that one search may compute: a few seconds


def activate(graph: tuple[Expr, ...], parts: int, inputs: TaylorStack) -> TaylorStack:
    """A graph of one real or complex variable, on every unit."""
    models = enclose(
        analytic_form(graph), [inputs.flat(slice(k, None, parts)) for k in range(parts)]
    )
    return TaylorStack.interleave(models, inputs.remainder.shape[1])


def through(
    layers: RealLayers, activation: Activation, inputs: list[TaylorModel]
) -> list[TaylorModel]:
    values = TaylorStack.of(inputs).affine(*layers[0])
    for k, layer in enumerate(layers[1:]):
        values = activate(activation.at(k).graph, activation.parts, values).affine(*layer)
    return values.models()


def activate_slopes(
    graph: tuple[Expr, ...], activation: Activation, inputs: TaylorStack
) -> TaylorStack:
    """Derivatives of the activation, on every unit: unbounded where it may not be continuous."""
    parts, cells = len(activation.graph), inputs.remainder.shape[1]
    flat = [inputs.flat(slice(k, None, parts)) for k in range(parts)]
    continuous = is_continuous(bounded_form(activation.graph), flat)
    unknown = TaylorModel.constant(inputs.basis, flat[0].range.everything())
    models = [m.where(continuous, unknown) for m in enclose(bounded_form(graph), flat)]
    return TaylorStack.interleave(models, cells)


def sizes_of(models: list[TaylorModel]) -> tuple[Array, Array]:
    """On each cell: a bound on the Euclidean norm, and about its value at the centre."""
    seen = [np.maximum(np.abs(m.coefficients[0]) - m.remainder, 0) for m in models]
    return norm_up([m.range.magnitude for m in models], 0), norm(seen, 0)


def gap(ours: list[TaylorModel], theirs: list[TaylorModel]) -> tuple[Array, Array]:
    return sizes_of([a - b for a, b in zip(ours, theirs, strict=True)])


def _line(knots: Array, values: Array, error: float, x: TaylorModel) -> TaylorModel:
    k = np.clip(np.searchsorted(knots, x.range.lo, "right") - 1, 0, len(knots) - 2)
    x0, x1, y0, y1 = (
        IntervalArray(a, a) for a in (knots[k], knots[k + 1], values[k], values[k + 1])
    )
    line = (x - TaylorModel.constant(x.basis, x0)).times((y1 - y0) * (x1 - x0).reciprocal())
    return line + TaylorModel.constant(x.basis, IntervalArray.rounded(y0.lo - error, y0.hi + error))


# The order of the Taylor models, by real dimensions. A higher one needs fewer cells, and each of
# them costs more. Across a corner, no order helps.
_ORDERS = {1: 7, 2: 7, 3: 6, 4: 6, 5: 4, 6: 3}
_ORDER_AT_CORNERS = 2
# For a batch of cells' coordinates: the outputs, and how much of their remainder each one causes.
Outputs = Callable[[list[TaylorModel]], tuple[list[TaylorModel], Array]]


@dataclass(frozen=True)
class Enclosure:
    """A way to enclose a network, and what a search with it needs."""

    outputs: Outputs
    order: int
    cells: Cells  # to start from
    batch: int
    cost: float  # of a cell, in units of WORK
    floor: float = 0.0  # no bound can be nearer to the truth


def _by_pieces(layers: RealLayers, ramp: Ramp, domain: Domain) -> Enclosure:
    """Each cell lies within one linear piece."""
    line, errors = linear_pieces(layers, ramp, domain.box[0][0], domain.box[1][0])

    def outputs(x: list[TaylorModel]) -> tuple[list[TaylorModel], Array]:
        columns = zip(line.values.T, errors, strict=True)
        return [_line(line.knots, *column, x[0]) for column in columns], np.zeros(1)

    cells, cost = (
        (line.knots[:-1, None], line.knots[1:, None]),
        1 / (30 * len(line.knots) / WORK + 1 / 600),
    )
    return Enclosure(
        outputs, 3, cells, 8192, cost, 4 * errors.max() + 100 * EPS * np.abs(line.values).max()
    )


def _crosses_corners(layers: RealLayers, activation: Activation, domain: Domain) -> bool:
    """Whether some unit seems to change branch on the domain. This only steers the search."""
    values, parts = domain.coordinates(domain.sample(200, 0)), activation.parts
    for depth, (weight, bias) in enumerate(layers[:-1]):
        sums, own = values @ weight.T + bias, activation.at(depth)
        columns = [sums[:, k::parts] for k in range(parts)]
        if own.switches:
            positive = evaluate([e.args[0] for e in own.switches], columns) > 0
            if (positive.any(axis=0) & ~positive.all(axis=0)).any():
                return True
        values = evaluate(own.graph, columns).reshape(len(values), -1)
    return False


def blame_of(models: list[TaylorModel], least_degree: int) -> Array:
    """For each coordinate and cell: the size of the terms in it, from this degree on."""
    shape = models[0].basis
    weights = shape.exponents * (shape.degrees >= least_degree)
    return sum((weights @ np.abs(model.coefficients) for model in models), np.zeros(1))


def enclosure(layers: RealLayers, activation: Activation, domain: Domain) -> Enclosure:
    dimension, units = domain.dimension, [len(bias) for _, bias in layers]
    if activation.ramp and dimension == 1 and domain.box[0][0] < domain.box[1][0]:
        return _by_pieces(layers, activation.ramp, domain)
    cells, order = grid(domain, 5 + (dimension > 1)), _ORDERS.get(dimension, _ORDER_AT_CORNERS)
    ramp, count = activation.at(0).ramp_of_parts, 1  # the first `count` layers end in this corner
    while count < len(layers) - 1 and activation.at(count) == activation.at(0):
        count += 1
    if ramp and count >= len(layers) - 2:
        cost = 20 * basis(dimension, 2).degrees.size + sum(w.size for w, _ in layers) / 20
        batch = int(np.clip(2e7 / cost, 16, 8192))

        def cornered(x: list[TaylorModel]) -> tuple[list[TaylorModel], Array]:
            models, blame = through_corners(layers[: count + 1], ramp, x)
            for layer in layers[count + 1 :]:  # an output activation of another kind
                values = activate(
                    activation.at(count).graph, activation.parts, TaylorStack.of(models)
                )
                models = values.affine(*layer).models()
            return models, blame

        return Enclosure(cornered, _ORDER_AT_CORNERS, cells, batch, cost)
    if dimension > 1 and _crosses_corners(layers, activation, domain):
        order = min(order, _ORDER_AT_CORNERS + (len(layers) > 2))

    def outputs(x: list[TaylorModel]) -> tuple[list[TaylorModel], Array]:
        models = through(layers, activation, x)
        return models, blame_of(models, order)

    terms = basis(dimension, order).degrees.size
    return Enclosure(
        outputs, order, cells, 1 + 400_000 // (terms * max(units)), terms * (sum(units) + 16)
    )


def distance(
    layers: RealLayers,
    activation: Activation,
    target: tuple[Expr, ...],
    domain: Domain,
    *,
    limit: float = np.inf,
    slack: float = 0.08,
    work: float = WORK,
    deadline: float = np.inf,
) -> Supremum:
    """A bound within about `slack` of the truth, and below `limit` if the truth is."""
    with quiet():
        network = enclosure(layers, activation, domain)

    def measure(lo: Array, hi: Array) -> Bounds:
        ours, blame = network.outputs(TaylorModel.coordinates(lo, hi, network.order))
        theirs = enclose_cells(target, domain, lo, hi, network.order)
        gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
        blame = blame + blame_of(theirs, network.order) + blame_of(gaps, 1)
        upper, seen = sizes_of(gaps)
        if domain.dimension > 2 and network.order > _ORDER_AT_CORNERS and limit < np.inf:
            upper = np.fmin(upper, subdivided(gaps, domain, lo, hi, limit))
        return Bounds(upper, seen, axis=best_cut(domain, lo, hi, blame))

    # No cell does better than a point, which has only the rounding. Steep units round the most.
    points = domain.coordinates(domain.sample(6, 0))
    if domain.dimension == 1 and not activation.ramp:
        steepest = kinks_of(layers[0])[np.argsort(-np.abs(layers[0][0][:, 0]))[:16], None]
        points = np.vstack([points, np.clip(steepest, *domain.box)])
    with quiet():
        upper, seen, *_ = measure(points, points)
    resolution = 1.3 * float(np.nan_to_num(upper - seen, posinf=0).max())
    floor = max(
        network.floor + 1.3 * resolution, 0.01 * min(slack, 1) * limit if limit < np.inf else 0
    )
    return supremum(
        measure,
        domain,
        network.cells,
        lambda seen: seen * (1 + slack) + floor,
        budget=work / network.cost,
        limit=limit,
        resolution=resolution,
        batch=network.batch,
        deadline=deadline,
        rounds=400 if work < np.inf else 10**9,
    )


def formula_distance(
    ours: tuple[Expr, ...], target: tuple[Expr, ...], domain: Domain, floor: float
) -> Supremum:
    cornered = domain.dimension > 1 and any(e.op == "where" for e in ordered(target))
    order = 2 if cornered else 7 if domain.dimension < 3 else 5

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        models = enclose_cells(ours + target, domain, lo, hi, order)
        return gap(models[: len(ours)], models[len(ours) :])

    budget = WORK / (basis(domain.dimension, order).degrees.size * len(ordered(ours + target)))
    return supremum(
        measure,
        domain,
        grid(domain, 6),
        lambda seen: max(1.2 * seen, floor),
        budget=min(budget, 60_000),
        batch=512,
    )


def best_cut(domain: Domain, lo: Array, hi: Array, blame: Array) -> Array:
    """For each cell, the side that its bound is most sensitive to, short of making slivers."""
    blame, sides = finite(blame, 0), np.maximum(domain.box[1] - domain.box[0], NONZERO)
    return ((blame + 0.02 * blame.sum(axis=0) + NONZERO) * np.sqrt((hi - lo) / sides).T).argmax(
        axis=0
    )
