"""The linear pieces of a network of one variable whose activation has one corner, at 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.errors import InputError

MAX_PIECES = 1_000_000
MAX_ENTRIES = 60_000_000  # pieces times units of a layer

Wide = np.longdouble  # as wide as the machine offers; the bounds use its own epsilon
WIDE_EPS = float(np.finfo(Wide).eps)


@dataclass(frozen=True)
class Pieces:
    """Each output is within `error` of the polyline through `knots` and its column of `values`."""

    knots: Array
    values: Array
    error: Array


def _check(pieces: int, width: int) -> None:
    if pieces > MAX_PIECES or pieces * width > MAX_ENTRIES:
        raise InputError(
            f"The network has too many linear pieces here: the limits are {MAX_PIECES:,} pieces, "
            f"and {MAX_ENTRIES:,} for pieces times width. Choose a shorter interval."
        )


def _ramps(knots: Array, places: Array, slopes: Array) -> Array:
    """sum(slopes[j] * relu(x - knots[places[j]])) at the knots, in linear time."""
    changes = np.zeros((len(knots), slopes.shape[1]), Wide)
    np.add.at(changes, places, slopes)
    rises = np.cumsum(changes[:-1], axis=0) * np.diff(knots.astype(Wide))[:, None]
    return np.concatenate([0 * changes[:1], np.cumsum(rises, axis=0)])


def _shallow(
    first: tuple[Array, Array],
    second: tuple[Array, Array],
    ramp: tuple[float, float],
    lo: float,
    hi: float,
) -> Pieces:
    (left, right), w, b, outer = (
        ramp,
        first[0][:, 0].astype(Wide),
        first[1].astype(Wide),
        second[0].T.astype(Wide),
    )
    with np.errstate(all="ignore"):
        kinks = (-b / w).astype(float)
    inside = (kinks > lo) & (kinks < hi)
    knots = np.unique(np.concatenate([[lo, hi], kinks[inside]]))
    _check(len(knots), outer.shape[1])
    # A unit with no corner inside is linear; so is the left half-line of every other.
    gains = np.where(~inside & (w * (Wide(lo) + hi) / 2 + b > 0), right, left)[:, None] * outer
    starts, span = w * lo + b, (knots - Wide(lo))[:, None]
    values = second[1] + starts @ gains + span * (w @ gains)
    sizes = np.abs(second[1]) + np.abs(starts) @ np.abs(gains) + span * (np.abs(w) @ np.abs(gains))
    places = np.searchsorted(knots, kinks)
    bends = (Wide(right) - left) * np.abs(w)[:, None] * outer
    for chosen, flip in ((inside & (w > 0), 1), (inside & (w < 0), -1)):
        at = places[chosen] if flip > 0 else len(knots) - 1 - places[chosen]
        values += _ramps(flip * knots[::flip], at, bends[chosen])[::flip]
        sizes += _ramps(flip * knots[::flip], at, np.abs(bends[chosen]))[::flip]
    # Rounding moves each corner, and may hide one that lies at the very end of the interval.
    nearest = np.clip(np.nan_to_num(kinks), lo, hi)
    exact = np.abs(w) == 1
    touched = inside | (np.abs(kinks - nearest) <= 2 * EPS * np.abs(nearest))
    moved = (np.abs(w * nearest + b) + WIDE_EPS * np.abs(b) * ~exact) * touched
    error = (
        (moved + WIDE_EPS * np.abs(w * lo) * ~exact) @ np.abs(outer) * 2 * (abs(left) + abs(right))
    )
    slopes_rounded = 0 if {left, right} <= {-1, 0, 1} else EPS  # the ramp's slopes are rounded too
    error = (
        error
        + ((2 * len(w) + 12) * WIDE_EPS + slopes_rounded) * sizes.max(axis=0)
        + EPS / 2 * np.abs(values).max(axis=0)
    )
    return Pieces(knots, values.astype(float), error.astype(float) * 1.001 + TINY)


def _through(pieces: Pieces, layer: tuple[Array, Array], ramp: tuple[float, float]) -> Pieces:
    x, v, (left, right) = pieces.knots, pieces.values, ramp
    row, unit = np.nonzero(np.sign(v[:-1]) * np.sign(v[1:]) < 0)
    _check(len(x) + len(row), max(layer[0].shape))
    share = v[row, unit] / (v[row, unit] - v[row + 1, unit])
    knots = np.unique(
        np.concatenate([x, np.clip(x[row] + (x[row + 1] - x[row]) * share, x[0], x[-1])])
    )
    row = np.minimum(np.searchsorted(x, knots, "right") - 1, len(x) - 2)
    share = ((knots - x[row]) / (x[row + 1] - x[row]))[:, None]
    error = pieces.error + 8 * EPS * np.abs(v).max(axis=0)
    v = v[row] + share * (v[row + 1] - v[row])
    # Where rounding leaves a sign change inside a piece, the chord cuts the corner by this much.
    crossed = np.sign(v[:-1]) * np.sign(v[1:]) < 0
    error += 2 * (np.minimum(np.abs(v[:-1]), np.abs(v[1:])) * crossed).max(axis=0)
    v, (weight, bias) = np.where(v > 0, right * v, left * v), layer
    rounding = (
        EPS
        * (np.count_nonzero(weight, axis=1) + 3)
        * (np.abs(weight) @ np.abs(v).max(axis=0) + np.abs(bias))
    )
    return Pieces(
        knots,
        v @ weight.T + bias,
        (np.abs(weight) @ error * max(abs(left), abs(right)) + rounding) * (1 + 1e-9),
    )


def linear_pieces(
    layers: Sequence[tuple[Array, Array]], ramp: tuple[float, float], lo: float, hi: float
) -> Pieces:
    """`ramp` holds the activation's slopes left and right of 0."""
    layers = [(np.asarray(weight, float), np.asarray(bias, float)) for weight, bias in layers]
    if len(layers) == 1:
        return _shallow((np.ones((1, 1)), np.zeros(1)), layers[0], (1.0, 1.0), lo, hi)
    pieces = _shallow(layers[0], layers[1], ramp, lo, hi)
    for layer in layers[2:]:
        pieces = _through(pieces, layer, ramp)
    return pieces
