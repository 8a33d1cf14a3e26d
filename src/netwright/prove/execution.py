"""The rounding of any network, with no witness: how far a run in its dtype is from an exact one.

Let d be the difference between the two runs. A layer maps it to W d + (the sum's error), and the
activation to S d + (its own error), for some S among the slopes between the two inputs. So the
output differs by the sum of every local error times its path's product of W and S, which a
backward pass encloses on each cell.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from netwright.arrays import EPS, Array
from netwright.expr.arb import evaluate_balls
from netwright.expr.rewrite import bounded_form
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.prove.distance import RealLayers, activate
from netwright.prove.profile import modulus_of_continuity
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP, Arithmetic, dot_up, norm_up, up
from netwright.rigorous.running import activation_error
from netwright.rigorous.supremum import Supremum, grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack, basis

_MOST_VALUES = 300_000  # neurons times cells in a batch
_WORK = 1e6  # neurons times cells in a search


@dataclass(frozen=True)
class _Activated:
    """One layer of activations on some cells. Arrays end in an axis of cells."""

    slope: Array  # by unit: the middle of its Jacobian
    slope_radius: Array
    error: Array  # by part of a unit
    size: Array


def _activated(
    activation: Activation, arithmetic: Arithmetic, inputs: IntervalArray, cells: int
) -> _Activated:
    """For `inputs` that hold both runs' values."""
    parts = len(activation.graph)
    lo, hi = (end.reshape(-1, parts, cells) for end in (inputs.lo, inputs.hi))
    sides = [IntervalArray(lo[:, k].flatten(), hi[:, k].flatten()) for k in range(parts)]
    boxes = [TaylorModel.constant(basis(1, 1), side) for side in sides]
    models = enclose(bounded_form(activation.graph + activation.jacobian), boxes)
    slope, radius = np.array([model.range.ball() for model in models[parts:]]).swapaxes(0, 1)
    error = activation_error(activation, arithmetic, sides)
    sizes = np.array([model.range.magnitude for model in models[:parts]])
    reach = norm_up([side.magnitude for side in sides], 0)
    rough = ~(is_continuous(bounded_form(activation.graph), boxes) & (radius.max(axis=0) < 1e3))
    if rough.any() and (furthest := reach[rough].max()) < 1e100:
        slope[:, rough] = 0
        lipschitz, jitter = modulus_of_continuity(activation, furthest)
        radius[:, rough], error[rough] = lipschitz, error[rough] + jitter
        at_0 = sum(
            abs(float(ball.abs_upper())) for ball in evaluate_balls(activation.graph, [0.0] * parts)
        )
        sizes[:, rough] = np.fmin(sizes[:, rough], up(at_0 + lipschitz * reach[rough] + jitter))
    elif rough.any():
        radius[:, rough] = np.inf

    def by_unit(values: Array) -> Array:
        return np.moveaxis(values.reshape(len(values), -1, cells), 0, 1)

    shape, errors = (
        (-1, parts, parts, cells),
        by_unit(np.tile(error, (parts, 1))).reshape(-1, cells),
    )
    sizes = (by_unit(sizes).reshape(-1, cells) + errors) * UP
    return _Activated(by_unit(slope).reshape(shape), by_unit(radius).reshape(shape), errors, sizes)


def _times(
    subscripts: str, a: tuple[Array, Array], b: tuple[Array, Array], terms: int
) -> tuple[Array, Array]:
    """A product of two arrays of (middle, radius), whose entries are sums of `terms` products."""
    product = partial(np.einsum, subscripts, optimize=terms > 8)
    radius = product(a[1] + (terms + 2) * EPS * np.abs(a[0]), np.abs(b[0]) + b[1])
    radius = radius + product(np.abs(a[0]), b[1]) if b[1].any() else radius
    return product(a[0], b[0]), up(radius * (1 + terms * EPS))


def running_error(
    layers: RealLayers, activation: Activation, arithmetic: Arithmetic, lo: Array, hi: Array
) -> Array:
    """On each cell: a bound on the Euclidean distance between the two runs' outputs."""
    cells, parts = len(lo), activation.parts
    order = 3 if len(layers) > 4 and lo.shape[1] <= 3 else 1  # many layers need sharper ranges
    values = TaylorStack.of(TaylorModel.coordinates(lo, hi, order))
    sizes = np.maximum(-lo, hi).T
    crude = converted = arithmetic.conversion_error(sizes)  # a bound on |d| that sees no cancelling
    sizes, sums, steps = up(sizes + converted), [], list[_Activated]()
    for k, (weight, bias) in enumerate(layers):
        sums.append(arithmetic.layer_error(weight, bias, sizes))
        if k == len(layers) - 1:
            break
        values, crude = values.affine(weight, bias), dot_up(np.abs(weight), crude) + sums[-1]
        step = _activated(
            activation.at(k), arithmetic, values.flat().range.widened(crude.ravel()), cells
        )
        steepest = np.abs(step.slope) + step.slope_radius
        crude = np.einsum("upqc,uqc->upc", steepest, crude.reshape(-1, parts, cells))
        crude, sizes = up(crude.reshape(-1, cells) + step.error), step.size
        steps.append(step)
        if k < len(layers) - 2:
            values = activate(activation.at(k).graph, parts, values)

    outputs = len(layers[-1][1])
    last = np.broadcast_to(layers[-1][0][..., None], (*layers[-1][0].shape, cells))
    adjoint: tuple[Array, Array] = last, np.zeros(last.shape)
    total = sums[-1]

    def weighed(errors: Array) -> Array:
        return np.einsum("onc,nc->oc", np.abs(adjoint[0]) + adjoint[1], errors)

    for (weight, _), summed, step in zip(layers[-2::-1], sums[-2::-1], steps[::-1], strict=True):
        total = total + weighed(step.error)
        middle, radius = (a.reshape(outputs, -1, parts, cells) for a in adjoint)
        middle, radius = _times(
            "oupc,upqc->ouqc", (middle, radius), (step.slope, step.slope_radius), parts
        )
        adjoint = middle.reshape(outputs, -1, cells), radius.reshape(outputs, -1, cells)
        total = total + weighed(summed)
        adjoint = _times("onc,nm->omc", adjoint, (weight, np.zeros(weight.shape)), len(weight))
    neurons = sum(len(bias) for _, bias in layers)
    return norm_up(total + weighed(converted), 0) * (1 + 4 * neurons * EPS)


def rounding_error(
    layers: RealLayers, activation: Activation, arithmetic: Arithmetic, domain: Domain, room: float
) -> Supremum:
    """The largest `running_error` on the domain. The search stops once that is small beside
    `room`, and otherwise closes in on the place where it is largest."""
    neurons = sum(len(bias) for _, bias in layers) + 30 * len(layers)
    bound = partial(running_error, layers, activation, arithmetic)
    batch = 1 + _MOST_VALUES // (neurons * len(layers[-1][1]))

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        upper, centres = bound(lo, hi), lo / 2 + hi / 2
        return upper, np.zeros(len(lo)) if upper.max() <= 0.02 * room else bound(centres, centres)

    def enough(seen: float) -> float:
        return max(0.02 * room, 2 * seen if seen > room else min(1.5 * seen, room))

    cells = grid(domain, min(2 * domain.dimension, 6))
    return supremum(
        measure, domain, cells, enough, budget=min(_WORK / neurons, 3000), batch=batch, rounds=40
    )
