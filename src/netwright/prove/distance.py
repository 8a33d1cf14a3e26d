"""The largest distance between a small network and a formula, by branch and bound."""

from collections.abc import Sequence

import numpy as np

from netwright.arrays import EPS, Array, norm, quiet
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr, ordered
from netwright.expr.rewrite import bounded_form
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.pieces import linear_pieces
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import norm_up
from netwright.rigorous.supremum import Supremum, grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack, basis

RealLayers = Sequence[tuple[Array, Array]]  # acting on real coordinates

WORK = 1.2e8  # Taylor coefficients that one search may compute: a few seconds


def activate(graph: tuple[Expr, ...], parts: int, inputs: TaylorStack) -> TaylorStack:
    """A graph of one real or complex variable, on every unit."""
    models = enclose(
        bounded_form(graph), [inputs.flat(slice(k, None, parts)) for k in range(parts)]
    )
    return TaylorStack.interleave(models, inputs.remainder.shape[1])


def through(
    layers: RealLayers, activation: Activation, inputs: list[TaylorModel]
) -> list[TaylorModel]:
    values = TaylorStack.of(inputs).affine(*layers[0])
    for layer in layers[1:]:
        values = activate(activation.graph, len(activation.graph), values).affine(*layer)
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


def _has_corners(layers: RealLayers, activation: Activation, domain: Domain) -> bool:
    """Whether some unit seems to change branch on the domain. This only steers the search."""
    conditions, parts = [e.args[0] for e in activation.switches], len(activation.graph)
    if not conditions or len(layers) > 2:
        return bool(conditions)
    inputs = domain.coordinates(domain.sample(200, 0)) @ layers[0][0].T + layers[0][1]
    positive = evaluate(conditions, [inputs[:, k::parts] for k in range(parts)]) > 0
    return bool((positive.any(axis=0) & ~positive.all(axis=0)).any())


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
    dimension = domain.dimension
    if activation.ramp and dimension == 1:
        pieces, errors = linear_pieces(layers, activation.ramp, domain.box[0][0], domain.box[1][0])
        cells = pieces.knots[:-1, None], pieces.knots[1:, None]
        order, batch, budget = 3, 8192, 30 * len(pieces.knots) + work / 600
        floor = 4 * errors.max() + 100 * EPS * np.abs(pieces.values).max()

        def network(x: list[TaylorModel]) -> list[TaylorModel]:
            return [
                _line(pieces.knots, v, e, x[0])
                for v, e in zip(pieces.values.T, errors, strict=True)
            ]

    else:
        order = 7 if dimension == 1 else 6 if dimension == 2 else 3
        if dimension > 4 or (dimension > 1 and _has_corners(layers, activation, domain)):
            order = 2  # across a corner, no order helps
        cost = basis(dimension, order).degrees.size * (sum(len(bias) for _, bias in layers) + 16)
        widest = basis(dimension, order).degrees.size * max(len(bias) for _, bias in layers)
        cells, batch, budget = grid(domain, 5 + (dimension > 1)), 1 + 400_000 // widest, work / cost
        floor = 0.0

        def network(x: list[TaylorModel]) -> list[TaylorModel]:
            return through(layers, activation, x)

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        return gap(
            network(TaylorModel.coordinates(lo, hi, order)),
            enclose_cells(target, domain, lo, hi, order),
        )

    # No cell does better than a point, which has only the rounding.
    points = domain.coordinates(domain.sample(6, 0))
    with quiet():
        upper, seen = measure(points, points)
    resolution = 1.3 * float(np.nan_to_num(upper - seen, posinf=0).max())
    floor = max(floor + 1.3 * resolution, 0.01 * slack * limit if limit < np.inf else 0)
    return supremum(
        measure,
        domain,
        cells,
        lambda seen: seen * (1 + slack) + floor,
        budget=budget,
        limit=limit,
        resolution=resolution,
        batch=batch,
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
