"""Piecewise-linear approximation of a function of one real variable."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from netwright import progress
from netwright.approximate.univariate.corridor import fewest_links, longest_chords
from netwright.arrays import Array, norm
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.breaks import all_breaks
from netwright.expr.derive import derive
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import SWITCHES, Expr, ordered
from netwright.model.polyline import Polyline
from netwright.model.regions import Interval

Curve = Callable[[Array], Array]  # points to rows of values

MAX_PIECES = 250_000
FINE = 4e-4  # sampling error over tol: small enough to give the count at 0.999 tol


def sample(
    function: Curve,
    region: Interval,
    tol: float | Curve,
    hints: Array,
    fineness: float = FINE,
    most: float = math.inf,
) -> tuple[Array, Array]:
    """Samples whose chords stay within `fineness * tol` of the function, where it is seen.

    `tol` may be a function of the values.

    With `most`, only the worst chords are refined once there are that many samples.
    """
    x = np.unique(np.concatenate([np.linspace(region.lo, region.hi, 1025), hints]))
    y = function(x)
    least = 8 * np.spacing(np.abs(y).max()) / fineness
    allowance = tol if callable(tol) else lambda _: np.maximum(tol, least)
    density = math.sqrt(
        fineness / 2 * (1 if callable(tol) else max(least / tol, 1))
    )  # pieces a sample
    unsure = np.arange(len(x) - 1)
    for _ in range(200):
        progress.check_time()
        left, right = x[unsure], x[unsure + 1]
        middle = left + 0.4871 * (right - left)  # off centre, so that no symmetry hides a bend
        share = ((middle - left) / (right - left))[:, None]
        miss = norm(function(middle) - y[unsure] * (1 - share) - y[unsure + 1] * share)
        allowed = np.maximum(fineness * allowance(y[unsure]), 8 * np.spacing(norm(y[unsure])))
        wanted = np.where(np.nextafter(left, np.inf) < right, np.sqrt(miss / allowed), 0)
        unsure, wanted = unsure[wanted > 1], wanted[wanted > 1]
        if not len(unsure):
            break
        if len(x) + wanted.sum() > most:
            worst = np.sort(np.argsort(-wanted)[:32])
            unsure, wanted = unsure[worst], np.minimum(wanted[worst], 16)
        # The cap keeps a corner from counting as a curve.
        if (len(x) + np.minimum(wanted, 4096).sum()) * density > 1.3 * MAX_PIECES:
            raise OutOfReachError(f"it needs more than {MAX_PIECES:,} linear pieces")
        parts = np.ceil(np.minimum(1.02 * wanted, 128)).astype(int)
        owner = np.repeat(unsure, parts - 1)
        rank = np.arange(len(owner)) - np.repeat(np.cumsum(parts - 1) - parts, parts - 1)
        new = x[owner] + (x[owner + 1] - x[owner]) * rank / np.repeat(parts, parts - 1)
        kept = (new > x[owner]) & (new < x[owner + 1]) & (np.diff(new, prepend=-np.inf) > 0)
        owner, new = owner[kept], new[kept]
        x, y = np.insert(x, owner + 1, new), np.insert(y, owner + 1, function(new), axis=0)
        added = owner + 1 + np.arange(len(owner))
        touched = np.zeros(len(x) - 1, bool)
        touched[added - 1] = touched[added] = True
        unsure = np.flatnonzero(touched)
    return x, y


def within(x: Array, y: Array, tol: float, most: int = MAX_PIECES) -> Polyline | None:
    """At most `most` pieces within `tol` of the samples: the fewest, for one output."""
    if norm(np.ptp(y, axis=0)) <= 2 * tol:
        return Polyline(x[[0, -1]], np.tile((y.min(axis=0) + y.max(axis=0)) / 2, (2, 1)))
    if y.shape[1] > 1:
        chosen = longest_chords(x, np.ascontiguousarray(y), tol)
        return Polyline(x[chosen], y[chosen]) if len(chosen) <= most + 1 else None
    knots, values = fewest_links(x, y[:, 0] - tol, y[:, 0] + tol, most, 0.0)
    return Polyline.through(knots, values[:, None]) if 0 < len(knots) <= most + 1 else None


def from_both_ends(x: Array, y: Array, tol: float) -> Polyline | None:
    """As `within`, with each end piece as flat as it can be. At an infinite slope, the short
    piece that the search ends with would magnify every error in its argument."""
    middle, halves = len(x) // 2, []
    for sign, rows in ((1, slice(middle + 1)), (-1, slice(None, middle - 1, -1))):
        room = np.append(np.full(len(x[rows]) - 1, tol), 0.0)  # the halves meet on the curve
        gates = y[rows, 0] - room, y[rows, 0] + room
        knots, values = fewest_links(sign * x[rows], *gates, MAX_PIECES // 2, 0.0)
        if not len(knots):
            return None
        halves.append(np.column_stack([sign * knots, values])[::sign])
    knots, values = np.concatenate(halves).T
    return Polyline.through(knots, values[:, None])


def least_error(x: Array, y: Array, pieces: int, guess: float) -> tuple[Polyline, float]:
    """The least tolerance that `pieces` reach on the samples, by bisection."""
    low, high, floor = 0.0, guess, 4 * np.spacing(np.abs(y).max())
    while (line := within(x, y, high, pieces)) is None:
        low, high = high, high * 1.5
    while high > floor and high > 1.0005 * low:
        middle = (low + high) / 2 if low else high / (1.1 if high == guess else 4)
        trial = within(x, y, middle, pieces)
        low, high, line = (middle, high, line) if trial is None else (low, middle, trial)
    return line, high


def pieces_needed(x: Array, y: Array, tol: float) -> float:
    """About the integral of sqrt(|f''| / (16 tol))."""
    bend = norm(np.diff(np.diff(y, axis=0) / np.diff(x)[:, None], axis=0))
    return 1 + float(np.sqrt(bend * (x[2:] - x[:-2]) / 2).sum() / (4 * np.sqrt(tol)))


def exact_polyline(roots: Sequence[Expr], region: Interval) -> Polyline | None:
    """The formula itself, if it is continuous and made of linear pieces."""
    if all_breaks(roots) or any(e is not al.ZERO for e in derive(derive(roots, 0), 0)):
        return None
    x = np.array([region.lo, region.hi])
    for e in ordered(roots):
        if e.op in SWITCHES and e.variables:
            if derive(derive(e.args[:1], 0), 0)[0] is not al.ZERO:
                return None
            v = evaluate(e.args[:1], [x])[:, 0]
            k = np.flatnonzero(np.sign(v[:-1]) * np.sign(v[1:]) < 0)
            x = np.unique(
                np.concatenate([x, (x[k] * v[k + 1] - x[k + 1] * v[k]) / (v[k + 1] - v[k])])
            )
    return Polyline(x, evaluate(roots, [x]).astype(float))
