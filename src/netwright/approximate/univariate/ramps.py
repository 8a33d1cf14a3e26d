"""Continuous piecewise-linear functions as blocks, for activations with one corner."""

import math

import numpy as np

from netwright.approximate.neuron import Neuron
from netwright.arrays import NONZERO, Array
from netwright.model.domain import Domain
from netwright.model.polyline import Polyline
from netwright.model.program import Block, Meaning
from netwright.model.regions import Region


def balance(outer: Array, reach: Region, line: Polyline, most: float) -> Array:
    """A power of two for each unit, which moves size from its outer weight to its inner ones.

    A corner has no scale of its own, so this changes no value. It evens out the two weights:
    the stored ones if they have a limit, and otherwise those for inputs and outputs scaled to 1.
    """
    inner = reach.radius
    if most < math.inf:
        inner = max(abs(reach.center) + reach.radius, 1.0)
    else:
        outer = outer / (np.abs(line.values).max() + NONZERO)
    exponents = np.log2(
        np.maximum(outer * inner, 1.0 if most == math.inf else NONZERO)
    ) / 2 - np.log2(inner + NONZERO)
    return np.exp2(np.clip(np.round(exponents), -60, 60))


def ramp_block(
    neuron: Neuron, line: Polyline, reach: Region, pivot: int | None = None, meaning: Meaning = ""
) -> Block:
    """One unit a piece: a corner at each inner knot, and one for the `pivot` piece's slope.

    Units face away from the pivot, by default the flattest piece. A steep slope then never
    has to be cancelled by other units.
    """
    assert neuron.activation.ramp
    (left, right), slopes, knots = neuron.activation.ramp, line.slopes, line.knots
    balanced = pivot is None  # the paper's and the folds' units keep their weights of 1
    pivot = int(np.abs(slopes).max(axis=1).argmin()) if pivot is None else pivot
    facing = np.where(np.arange(1, len(slopes)) > pivot, 1.0, -1.0)
    outer = np.diff(slopes, axis=0) / (right - left)
    slope, anchor = slopes[pivot], knots[pivot]
    # On the pivot piece every corner unit is on its left half-line, of slope `left`.
    offset = line.values[pivot] - left * (facing * (anchor - knots[1:-1])) @ outer
    slope = slope - left * facing @ outer
    inner, bias = facing, -facing * knots[1:-1]
    if slope.any() or not len(outer):
        # The steeper half-line of the activation carries the slope.
        gain, edge = (right, knots[0]) if abs(right) >= abs(left) else (left, knots[-1])
        offset = offset - slope * (anchor - edge)
        inner, bias, outer = (
            np.append(1.0, inner),
            np.append(-edge, bias),
            np.vstack([slope / gain, outer]),
        )
    if balanced:
        scales = balance(np.abs(outer).max(axis=1), reach, line, neuron.most_weight)
        inner, bias, outer = inner * scales, bias * scales, outer / scales[:, None]
    return neuron.block(
        (inner[:, None], bias, outer.T, offset), Domain((reach,)), line.values, meaning
    )
