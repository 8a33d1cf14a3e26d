"""A network with one corner on a cell, by affine arithmetic (Singh and others' DeepZ).

Every value is c + sum(a_k t_k) + sum(b_j e_j) + r. The t are the cell's coordinates, and r is
rounding. Each unit that may cross its corner is replaced by its chord's slope and a band, whose
symbol e_j in [-1, 1] all its readers share. So, unlike a Taylor model's remainder, bands cancel.
"""

from collections.abc import Sequence

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.jit import jit
from netwright.rigorous.pieces import Ramp
from netwright.rigorous.rounding import UP
from netwright.rigorous.taylor import TaylorModel, TaylorStack

_MOST_BANDS = 200  # symbols; the bands of any further units join r


@jit
def _propagate(
    weights: Array,
    biases: Array,
    sizes: Array,
    ramp: Ramp,
    cells: tuple[Array, Array],
    results: tuple[Array, Array, Array],
    scratch: tuple[Array, ...],
) -> None:
    """The results are, for each cell and output, c and the a; a bound on the rest; and how much
    of that each coordinate causes. `weights` holds each layer's transposed matrix in turn."""
    (left, right), (centres, radii), (linear, rest, blame) = ramp, cells, results
    x, y, directions, lines = scratch
    extent, spread, x_error, y_error = lines[0], lines[1], lines[2], lines[3]
    dimension, rows, outputs = centres.shape[1], len(x), sizes[-1]
    for cell in range(len(centres)):
        used, w, b = 1 + dimension, 0, 0
        for k in range(dimension):
            for s in range(used):
                x[s, k] = 0.0
            x[0, k], x[1 + k, k], x_error[k] = centres[cell, k], radii[cell, k], 0.0
            extent[k] = abs(centres[cell, k]) + radii[cell, k]
        for layer in range(len(sizes) - 1):
            inputs, units = sizes[layer], sizes[layer + 1]
            gamma = (inputs + 2) * EPS  # each coefficient is a sum of `inputs` products
            for s in range(used):
                for i in range(units):
                    y[s, i] = 0.0
            for i in range(units):
                y[0, i], y_error[i], spread[i] = biases[b + i], gamma * abs(biases[b + i]), 0.0
            for j in range(inputs):
                if extent[j] == 0:
                    continue
                row, passed = weights[w + j * units :], x_error[j] + gamma * extent[j]
                for i in range(units):
                    y_error[i] += abs(row[i]) * passed
                for s in range(used):
                    into, value = y[s], x[s, j]
                    if value != 0:
                        for i in range(units):
                            into[i] += value * row[i]
            w, b = w + inputs * units, b + units
            for s in range(1, used):
                for i in range(units):
                    spread[i] += abs(y[s, i])
            x, y, x_error, y_error = y, x, y_error, x_error
            for i in range(units):
                x_error[i] = x_error[i] * (UP + gamma) + TINY
                if layer == len(sizes) - 2:
                    continue
                reach = (spread[i] + x_error[i] + EPS * abs(x[0, i])) * UP
                lo, hi = x[0, i] - reach, x[0, i] + reach
                slope, middle, band = right if lo >= 0 else left, 0.0, 0.0
                if not (lo >= 0 or hi <= 0):  # activation(p) - slope p is extreme at lo, 0 or hi
                    slope = (right * hi - left * lo) / (hi - lo)
                    at_lo, at_hi = (left - slope) * lo, (right - slope) * hi
                    least, most = (at_lo, at_hi) if at_lo < at_hi else (at_hi, at_lo)
                    least, most = least * (least < 0), most * (most > 0)
                    middle, band = least / 2 + most / 2, (most - least) / 2 * UP + TINY
                size = (abs(x[0, i]) + reach) * (
                    abs(slope) if band == 0 else abs(left) + abs(right)
                )
                x_error[i] = (abs(slope) * x_error[i] + 8 * EPS * size) * UP
                extent[i] = (size + abs(middle) + band + x_error[i]) * UP + TINY * (slope != 0)
                if band != 0 and used < rows:
                    for k in range(dimension):
                        directions[used, k] = abs(x[1 + k, i]) / reach
                for s in range(used):
                    x[s, i] *= slope
                x[0, i] += middle
                if band != 0 and used < rows:
                    for j in range(units):
                        x[used, j] = band if j == i else 0.0
                    used += 1
                else:
                    x_error[i] += band
        for i in range(outputs):
            total = x_error[i]
            for s in range(1 + dimension, used):
                total += abs(x[s, i])
                for k in range(dimension):
                    blame[k, cell] += abs(x[s, i]) * directions[s, k]
            for s in range(1 + dimension):
                linear[s, i, cell] = x[s, i]
            rest[i, cell] = total * UP


def through_corners(
    layers: Sequence[tuple[Array, Array]], ramp: Ramp, inputs: list[TaylorModel]
) -> tuple[list[TaylorModel], Array]:
    """The outputs on cells whose `inputs` are their coordinates, and each coordinate's blame."""
    weights = np.concatenate([weight.T.ravel() for weight, _ in layers])
    biases = np.concatenate([bias for _, bias in layers])
    sizes = np.array([len(inputs), *(len(bias) for _, bias in layers)])
    centres = np.column_stack([x.coefficients[0] for x in inputs])
    radii = np.column_stack([x.coefficients[1 + k] for k, x in enumerate(inputs)])
    rest, blame = np.empty((sizes[-1], len(radii))), np.zeros(radii.shape[::-1])
    coefficients = np.zeros((inputs[0].basis.degrees.size, *rest.shape))
    rows, widest = 1 + len(inputs) + _MOST_BANDS, sizes.max()
    shapes = (rows, widest), (rows, widest), (rows, len(inputs)), (4, widest)
    scratch, results = tuple(map(np.zeros, shapes)), (coefficients, rest, blame)
    _propagate(weights, biases, sizes, ramp, (centres, radii), results, scratch)
    return TaylorStack(inputs[0].basis, coefficients, rest).models(), blame
