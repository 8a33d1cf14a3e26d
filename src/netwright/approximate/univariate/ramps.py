"""Continuous piecewise-linear functions as blocks, for activations with one corner."""

import numpy as np

from netwright.approximate.neuron import Neuron
from netwright.model.domain import Domain
from netwright.model.polyline import Polyline
from netwright.model.program import Block, Meaning
from netwright.model.regions import Region


def ramp_block(
    neuron: Neuron, line: Polyline, reach: Region, pivot: int | None = None, meaning: Meaning = ""
) -> Block:
    """One unit a piece: a corner at each inner knot, and one for the `pivot` piece's slope.

    Units face away from the pivot, by default the flattest piece. A steep slope then never
    has to be cancelled by other units.
    """
    assert neuron.activation.ramp
    (left, right), slopes, knots = neuron.activation.ramp, line.slopes, line.knots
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
    return neuron.block(
        (inner[:, None], bias, outer.T, offset), Domain((reach,)), line.values, meaning
    )
