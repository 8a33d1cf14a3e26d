"""Continuous piecewise-linear functions as blocks, for activations with one corner."""

from dataclasses import dataclass

import numpy as np

from netwright.approximate.kit import Kit
from netwright.arrays import Array
from netwright.domain import Domain, Region
from netwright.program import Block


@dataclass(frozen=True)
class Polyline:
    """Piece k runs from knots[k] to knots[k + 1]. `values` has a column for each output."""

    knots: Array
    values: Array

    @classmethod
    def through(cls, knots: Array, values: Array) -> "Polyline":
        """From knots in order, of which rounding may have made some equal."""
        distinct = np.diff(knots, prepend=-np.inf) > 0
        return cls(knots[distinct], values[distinct])

    def __call__(self, x: Array) -> Array:
        return np.column_stack([np.interp(x, self.knots, v) for v in self.values.T])

    @property
    def slopes(self) -> Array:
        return np.diff(self.values, axis=0) / np.diff(self.knots)[:, None]


def ramp_block(
    kit: Kit, line: Polyline, reach: Region, pivot: int | None = None, meaning: str = ""
) -> Block:
    """One unit a piece: a corner at each inner knot, and one for the `pivot` piece's slope.

    Units face away from the pivot, by default the flattest piece. A steep slope then never
    has to be cancelled by other units.
    """
    assert kit.activation.ramp
    (left, right), slopes, knots = kit.activation.ramp, line.slopes, line.knots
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
    return kit.block(
        (inner[:, None], bias, outer.T, offset), Domain((reach,)), line.values, meaning
    )
