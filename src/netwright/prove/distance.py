"""The largest distance between a small network and a formula, by branch and bound."""

from collections.abc import Sequence

import numpy as np

from netwright.activation.catalogue import Activation
from netwright.activation.points import switches
from netwright.arrays import EPS, Array, quiet
from netwright.bound.polyline import linear_pieces
from netwright.bound.removable import enclose_cells
from netwright.bound.supremum import Supremum, grid, supremum
from netwright.domain import Domain
from netwright.expr.enclose import enclose
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr, ordered
from netwright.expr.interval import Intervals
from netwright.expr.rewrite import bounded_form
from netwright.expr.taylor import UP, Model, Stack, basis

RealLayers = Sequence[tuple[Array, Array]]  # acting on real coordinates

WORK = 1.2e8  # Taylor coefficients that one search may compute: a few seconds


def activate(graph: tuple[Expr, ...], parts: int, inputs: Stack) -> Stack:
    """A graph of one real or complex variable, on every unit."""
    models = enclose(
        bounded_form(graph), [inputs.flat(slice(k, None, parts)) for k in range(parts)]
    )
    return Stack.interleave(models, inputs.rest.shape[1])


def through(layers: RealLayers, activation: Activation, inputs: list[Model]) -> list[Model]:
    values = Stack.of(inputs).affine(*layers[0])
    for layer in layers[1:]:
        values = activate(activation.graph, len(activation.graph), values).affine(*layer)
    return values.models()


def gap(ours: list[Model], theirs: list[Model]) -> tuple[Array, Array]:
    """On each cell: a bound on the Euclidean distance, and about its value at the centre."""
    differences = [a - b for a, b in zip(ours, theirs, strict=True)]
    upper = np.hypot.reduce([d.range.magnitude for d in differences], axis=0) * UP
    return upper, np.hypot.reduce(
        [np.maximum(np.abs(d.coefficients[0]) - d.rest, 0) for d in differences], axis=0
    )


def _line(knots: Array, values: Array, error: float, x: Model) -> Model:
    k = np.clip(np.searchsorted(knots, x.range.lo, "right") - 1, 0, len(knots) - 2)
    x0, x1, y0, y1 = (Intervals(a, a) for a in (knots[k], knots[k + 1], values[k], values[k + 1]))
    line = (x - Model.constant(x.basis, x0)).times((y1 - y0) * (x1 - x0).reciprocal())
    return line + Model.constant(x.basis, Intervals.rounded(y0.lo - error, y0.hi + error))


def _has_corners(layers: RealLayers, activation: Activation, domain: Domain) -> bool:
    """Whether some unit seems to change branch on the domain. This only steers the search."""
    conditions, parts = [e.args[0] for e in switches(activation)], len(activation.graph)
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
        pieces = linear_pieces(layers, activation.ramp, domain.box[0][0], domain.box[1][0])
        cells = pieces.knots[:-1, None], pieces.knots[1:, None]
        order, batch, budget = 3, 8192, 30 * len(pieces.knots) + work / 600
        floor = 4 * pieces.error.max() + 100 * EPS * np.abs(pieces.values).max()

        def network(x: list[Model]) -> list[Model]:
            return [
                _line(pieces.knots, v, e, x[0])
                for v, e in zip(pieces.values.T, pieces.error, strict=True)
            ]

    else:
        order = 7 if dimension == 1 else 6 if dimension == 2 else 3
        if dimension > 4 or (dimension > 1 and _has_corners(layers, activation, domain)):
            order = 2  # across a corner, no order helps
        cost = basis(dimension, order).degrees.size * (sum(len(bias) for _, bias in layers) + 16)
        widest = basis(dimension, order).degrees.size * max(len(bias) for _, bias in layers)
        cells, batch, budget = grid(domain, 5 + (dimension > 1)), 1 + 400_000 // widest, work / cost
        floor = 0.0

        def network(x: list[Model]) -> list[Model]:
            return through(layers, activation, x)

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        return gap(
            network(Model.coordinates(lo, hi, order)), enclose_cells(target, domain, lo, hi, order)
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
) -> float:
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
    ).upper
