"""The linear pieces of a network of one variable whose activation has one corner, at 0."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from netwright.arrays import EPS, TINY, Array, quiet
from netwright.errors import InputError
from netwright.model.polyline import Polyline
from netwright.rigorous import wide
from netwright.rigorous.rounding import dot_up, is_power_of_two, up

_MOST_PIECES = 1_000_000
_MOST_ENTRIES = 60_000_000  # pieces times units of a layer


def _check(pieces: int, width: int) -> None:
    if pieces > _MOST_PIECES or pieces * width > _MOST_ENTRIES:
        raise InputError(
            f"The network has too many linear pieces here: the limits are {_MOST_PIECES:,} pieces, "
            f"and {_MOST_ENTRIES:,} for pieces times width. Choose a shorter interval."
        )


Ramp = tuple[float, float]  # the slopes left and right of 0: exact if -1, 0 or 1, else rounded
Layer = tuple[Array, Array]


def kinks_of(first: Layer) -> Array:
    """The float nearest to the zero of each unit's input. A constant unit's is infinite."""
    w, b = first[0][:, 0], first[1]
    with quiet():
        return np.where(w == 0, np.where(b > 0, -np.inf, np.inf), -b / w)


def active_sums(first: Layer, terms: Array, x: Array) -> Array:
    """At each x, the double-double sum of terms[j] over the units j whose input is positive.

    Each side is summed from its own end, so that no steep unit is added and then taken away.
    """
    kinks, total = kinks_of(first), np.zeros((len(x), *terms.shape[1:]))
    for sign, facing in ((1, first[0][:, 0] >= 0), (-1, first[0][:, 0] < 0)):
        units = np.flatnonzero(facing)[np.argsort(sign * kinks[facing])]
        passed = np.searchsorted(sign * kinks[units], sign * x)
        total = wide.add(total, wide.cumsum(terms[units])[passed])
    return total


def _shallow(
    first: Layer, second: Layer, ramp: Ramp, lo: float, hi: float
) -> tuple[Polyline, Array]:
    """With p the units' inputs, the output is offset + left * sum(c p) + (right - left) *
    sum(c relu(p)). Both sums are a slope times x plus an intercept, in double-double."""
    (left, right), w, b, outer = ramp, first[0][:, 0], first[1], second[0].T
    kinks = kinks_of(first)
    knots = np.unique(np.concatenate([[lo, hi], kinks[(kinks > lo) & (kinks < hi)]]))
    _check(len(knots), outer.shape[1])
    slopes, intercepts = (wide.scaled(a, wide.of(outer)) for a in (w, b))
    terms = np.stack([slopes, intercepts, np.abs(slopes), np.abs(intercepts)], axis=1)

    def at_knots(sums: Array) -> tuple[Array, Array]:
        sizes = np.abs(knots)[:, None] * sums[:, 2, :, 0] + sums[:, 3, :, 0]
        return wide.add(wide.scaled(knots, sums[:, 0]), sums[:, 1]), sizes

    positive, sizes = at_knots(active_sums(first, terms, knots))
    parts = [wide.scaled(np.full(len(knots), right), positive)]
    if left:
        whole, sizes = at_knots(np.repeat(wide.cumsum(terms)[-1:], len(knots), axis=0))
        parts.append(wide.scaled(np.full(len(knots), left), wide.add(whole, -positive)))
    values = wide.rounded(reduce(wide.add, parts, wide.of(second[1])))
    error = EPS / 2 * np.abs(values) + TINY * (1 + np.abs(knots)[:, None])
    error += (2 * len(w) + 12) * wide.ERROR * (sizes * (abs(left) + abs(right)) + np.abs(second[1]))
    if not {left, right} <= {-1, 0, 1}:
        error += EPS * sum(wide.size(part) for part in parts)
    # A knot lies beside its unit's true corner. That costs the unit's input there twice: once
    # in the value at the knot, and once in the chord.
    touched = np.flatnonzero(
        (kinks >= lo) & (kinks <= hi) & ~(is_power_of_two(w) & ((b == 0) | (np.abs(kinks) > TINY)))
    )
    product = wide.scaled(w[touched], wide.of(kinks[touched, None]))[:, 0]
    missed = up(wide.size(wide.add(product, wide.of(b[touched]))))
    moved = dot_up(np.abs(second[0][:, touched]), missed) * 2 * (abs(left) + abs(right))
    return Polyline(knots, values), up(error.max(axis=0) + moved)


def _through(line: Polyline, error: Array, layer: Layer, ramp: Ramp) -> tuple[Polyline, Array]:
    """The activation, with a new knot at each change of sign, and then one more layer."""
    x, v, (left, right) = line.knots, line.values, ramp
    row, unit = np.nonzero(np.sign(v[:-1]) * np.sign(v[1:]) < 0)
    _check(len(x) + len(row), max(layer[0].shape))
    share = v[row, unit] / (v[row, unit] - v[row + 1, unit])
    crossings = np.clip(x[row] + (x[row + 1] - x[row]) * share, x[0], x[-1])
    knots = np.unique(np.concatenate([x, crossings]))
    row = np.minimum(np.searchsorted(x, knots, "right") - 1, len(x) - 2)
    share = ((knots - x[row]) / (x[row + 1] - x[row]))[:, None]
    error = up(error + 8 * EPS * np.abs(v).max(axis=0))
    v = v[row] + share * (v[row + 1] - v[row])
    # Where rounding leaves a sign change inside a piece, the chord cuts the corner by this much.
    crossed = np.sign(v[:-1]) * np.sign(v[1:]) < 0
    error += 2 * (np.minimum(np.abs(v[:-1]), np.abs(v[1:])) * crossed).max(axis=0)
    v, (weight, bias) = np.where(v > 0, right * v, left * v), layer
    terms = dot_up(np.abs(weight), np.abs(v).max(axis=0)) + np.abs(bias)
    rounding = EPS * (np.count_nonzero(weight, axis=1) + 3) * terms
    carried = dot_up(np.abs(weight), up(error * max(abs(left), abs(right))))
    return Polyline(knots, v @ weight.T + bias), up(carried + rounding)


def linear_pieces(
    layers: Sequence[Layer], ramp: Ramp, lo: float, hi: float
) -> tuple[Polyline, Array]:
    """A polyline on [lo, hi], and for each output a bound on the network's distance from it."""
    layers = [(np.asarray(weight, float), np.asarray(bias, float)) for weight, bias in layers]
    with quiet():
        if len(layers) == 1:
            return _shallow((np.ones((1, 1)), np.zeros(1)), layers[0], (1.0, 1.0), lo, hi)
        line, error = _shallow(layers[0], layers[1], ramp, lo, hi)
        for layer in layers[2:]:
            line, error = _through(line, error, layer, ramp)
    return line, error
