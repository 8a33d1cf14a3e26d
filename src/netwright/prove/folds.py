"""The error of a chain of folds, which is how an activation with a corner makes a square."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from netwright.arrays import EPS, Array
from netwright.errors import OutOfReachError, require
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.polyline import Polyline
from netwright.model.program import Block, Form, Program
from netwright.model.regions import Interval
from netwright.prove.profile import real_layers, steepness
from netwright.rigorous.affine import pair
from netwright.rigorous.pieces import linear_pieces
from netwright.rigorous.rounding import UP, up

_OVERHANG = 0.0625  # how far outside [0, 1] a fold's argument may lie


@lru_cache(maxsize=512)
def _fold_errors(block: Block, activation: Activation) -> tuple[Array, float]:
    """The outputs' distance from the ideal zigzag and interpolant on [0, 1]; and their slope."""
    radix = len(block.bias)
    if not activation.ramp or block.reach != Domain((Interval(-_OVERHANG, 1 + _OVERHANG),)):
        raise OutOfReachError("a fold does not have its standard form")
    line, error = linear_pieces(real_layers(block), activation.ramp, 0.0, 1.0)
    t = np.arange(radix + 1) / radix
    ideal = Polyline(t, np.column_stack([np.arange(radix + 1) % 2, t * (1 - t)]))
    x, (slope, jitter) = np.append(t, line.knots), steepness(block, activation, True)
    gaps = np.abs(line(x) - ideal(x)).max(axis=0)  # two polylines differ most at a knot
    rounding = 8 * EPS * (1 + radix + slope + np.abs(line.values).max())
    return up(gaps + error + jitter + rounding), slope


def chain_error(
    program: Program, activation: Activation, start: int, deviation: Mapping[int, Array]
) -> tuple[Array, int]:
    """The distance from q(t) = t (1 - t) of the sum after the folds from step `start`, for t in
    [0, 1]; and the step of that sum.

    With z a fold's zigzag and I its interpolant, q(t) = I(t) + q(z(t)) / radix^2. The slope of q
    is at most 1, and the last q, which is left out, lies in [0, 1/4]. `outside` bounds the
    distance from each fold's argument to the ideal zigzag of the nearest point before it.
    """
    weight, outside, error, expected, k = 1.0, pair(0.0), pair(0.0), dict[int, float](), start
    while (block := program.steps[k].block) is not None:
        linked = k == start or program.steps[k].arguments == (Form.of(program.first[k - 1]),)
        require(block.meaning == "fold" and linked and k in deviation, "a chain of folds is broken")
        require(outside.sum() * UP <= _OVERHANG, "a fold's argument may leave its range")
        (zigzag, interpolant), slope = _fold_errors(block, activation)
        expected[program.first[k] + 1] = weight
        error += weight * (pair(interpolant) + slope * outside)
        weight /= len(block.bias) ** 2
        k += 1
        outside = up(pair(zigzag) + slope * outside + deviation.get(k, 0.0))
        error += weight * outside
    total = program.steps[k].arguments[0]
    require(total.terms == expected, "a chain of folds is summed with the wrong weights")
    left_out = max(abs(total.constant), abs(total.constant - weight / 4))
    return up(error + pair(left_out + EPS * len(expected))), k
