"""Compiled loops for least-squares polylines with free knots.

With the knots fixed, the normal equations in the knots' values are tridiagonal. Eliminating
from one end leaves a *message* at each knot: the cost of all samples on that side, as
A v^2 - 2 B.v - G in the knot's value v. Between two messages, the exact cost of a knot at any
place takes constant time from running sums. Rows of `sums` are running totals of w, w x, w x^2,
then w y and w x y for each output; a message is (A, G, B...).
"""

from functools import partial

import numpy as np

from netwright.arrays import EPS, NONZERO, Array
from netwright.jit import compile_function

Totals = tuple[Array, Array, Array, Array, Array]  # x, w, y, sums, and which gaps may hold a knot
Messages = tuple[Array, Array, Array]  # at each knot: from the left and right, and its first sample
# Two knots' messages, places and first samples, and room for two more messages.
Span = tuple[Array, Array, float, float, int, int, Array, Array]

_SHORT = 12  # a piece with fewer samples is summed directly: running sums would cancel
_GOLDEN = 0.3819660112501051

_inner = partial(compile_function, no_cpython_wrapper=True)  # only other loops call these


@_inner
def _pass(data: Totals, old: Array, a: float, b: float, i: int, j: int, new: Array) -> None:
    """The message at knot b, from the one at knot a and the samples i:j between them."""
    x, w, y, sums, _ = data
    scale, outputs = 1 / (b - a), y.shape[1]
    stiffness = 1e-11  # a piece with no samples stays flat
    s0 = s1 = s2 = 0.0
    if j - i < _SHORT:
        for k in range(i, j):
            s = (x[k] - a) * scale
            s0, s1, s2 = s0 + w[k], s1 + w[k] * s, s2 + w[k] * s * s
    else:
        s0, first = sums[j, 0] - sums[i, 0], sums[j, 1] - sums[i, 1]
        s1 = (first - a * s0) * scale
        s2 = (sums[j, 2] - sums[i, 2] - a * (2 * first - a * s0)) * scale * scale
        stiffness += 2 * EPS * sums[-1, 0] * scale * scale  # outweighs the sums' rounding
    cross, inverse = s1 - s2 - stiffness, 1 / (old[0] + s0 - 2 * s1 + s2 + stiffness + NONZERO)
    curvature = s2 + stiffness - cross * cross * inverse
    new[0], new[1] = curvature if curvature > 1e-12 else 1e-12, old[1]
    for o in range(outputs):
        r0 = r1 = 0.0
        if j - i < _SHORT:
            for k in range(i, j):
                r0, r1 = r0 + w[k] * y[k, o], r1 + w[k] * y[k, o] * (x[k] - a) * scale
        else:
            r0 = sums[j, 3 + o] - sums[i, 3 + o]
            r1 = (sums[j, 3 + outputs + o] - sums[i, 3 + outputs + o] - a * r0) * scale
        moment = old[2 + o] + r0 - r1
        new[1] += moment * moment * inverse
        new[2 + o] = r1 - cross * moment * inverse


@_inner
def _cut(x: Array, t: float) -> int:
    """The first sample at or after t; but the last knot has every sample before it."""
    lo, hi = x.size * (t >= x[-1]), x.size
    while lo < hi:
        middle = (lo + hi) >> 1
        lo, hi = (middle + 1, hi) if x[middle] < t else (lo, middle)
    return lo


@compile_function
def _send(data: Totals, knots: Array, left: Array, right: Array, cuts: Array) -> None:
    for k in range(knots.size):
        cuts[k] = _cut(data[0], knots[k])
    for k in range(knots.size - 1):
        _pass(data, left[k], knots[k], knots[k + 1], cuts[k], cuts[k + 1], left[k + 1])
        r = knots.size - 1 - k
        _pass(data, right[r], knots[r], knots[r - 1], cuts[r - 1], cuts[r], right[r - 1])


def _messages(data: Totals, knots: Array) -> Messages:
    shape = knots.size, 2 + data[2].shape[1]
    messages = np.zeros(shape), np.zeros(shape), np.empty(knots.size, np.int64)
    _send(data, knots, *messages)
    return messages


@compile_function
def _gain(left: Array, right: Array) -> float:
    """The sum of squares that the polyline explains."""
    total = 0.0
    for o in range(2, left.size):
        total += (left[o] + right[o]) * (left[o] + right[o])
    return left[1] + right[1] + total / (left[0] + right[0])


@_inner
def _gain_at(data: Totals, span: Span, t: float, cut: int) -> float:
    left, right, a, b, i, j, one, two = span
    _pass(data, left, a, t, i, cut, one)
    _pass(data, right, b, t, cut, j, two)
    return _gain(one, two)


@_inner
def _within_gap(data: Totals, span: Span, cut: int, zooms: int) -> tuple[float, float]:
    """The best gain between two samples, and its place, by golden section."""
    p, q = data[0][cut - 1], data[0][cut]
    top, t = -np.inf, p
    for _ in range(zooms + 1):
        u = t + _GOLDEN * (q - t if q - t > t - p else p - t)
        if (u <= p) | (u >= q):
            break
        value = _gain_at(data, span, u, cut)
        worse = t if value > top else u
        if value > top:
            t, top = u, value
        p, q = (p, worse) if worse > t else (worse, q)
    return top, t


@_inner
def _place(data: Totals, span: Span, now: float, zooms: int) -> tuple[float, float]:
    """The best place for one knot within the span, and its gain. Unless NaN, `now` is its place.

    The search narrows from a coarse grid to one sample, and then into the gaps beside it.
    """
    x, free, (a, b, i, j) = data[0], data[4], span[2:6]
    first, last = i + (i < j and x[i] <= a), j - 1 - (j > i and x[j - 1] >= b)
    best, place, at = -np.inf, now, -1
    if now == now:
        at = _cut(x, now)
        best = _gain_at(data, span, now, at)
    lo, hi, steps = first, last, 12
    while lo <= hi:
        stride, steps = 1 + (hi - lo) // steps, 4
        for k in range(lo, hi + 1, stride):
            value = _gain_at(data, span, x[k], k)
            if value > best:
                best, place, at = value, x[k], k
        if stride == 1:
            break
        lo = at - stride + 1 if at - stride >= first else first
        hi = at + stride - 1 if at + stride <= last else last
    if (at < 0) | (zooms == 0):
        return best, place
    for cut in range(at, at + 1 + (place == x[at])):  # two knots never share a gap
        if cut < x.size and free[cut] & (x[cut - 1] >= a) & (x[cut] <= b):
            top, t = _within_gap(data, span, cut, zooms)
            if (top > best) & (a < t) & (t < b):
                best, place = top, t
    return best, place


@compile_function
def _sweep(
    data: Totals, knots: Array, messages: Messages, moving: bool, zooms: int, found: Array
) -> None:
    """Fill a row of `found` with each piece's best new knot and its gain; or move each inner knot
    in turn. The two rows after those are room for messages."""
    (left, right, cuts), one, two = messages, found[-2], found[-1]
    for k in range(knots.size - 1 - moving):
        end = k + 1 + moving
        span = left[k], right[end], knots[k], knots[end], cuts[k], cuts[end], one, two
        found[k, 0], found[k, 1] = _place(data, span, knots[k + 1] if moving else np.nan, zooms)
        if moving:
            knots[k + 1], cuts[k + 1] = found[k, 1], _cut(data[0], found[k, 1])
            _pass(data, left[k], knots[k], knots[k + 1], cuts[k], cuts[k + 1], left[k + 1])


def descend(
    data: Totals, knots: Array, total: float, sweeps: int, stop: float, zooms: int
) -> float:
    """Move each inner knot to its best place in turn, until the cost falls by less than `stop`
    of itself. Returns the cost. `total` is the sum of squares of the samples."""
    cost, found = np.inf, np.empty((knots.size + 1, 2 + data[2].shape[1]))
    for sweep in range(sweeps + 1):
        messages = _messages(data, knots)
        before, cost = cost, total - _gain(messages[0][-1], messages[1][-1])
        if sweep == sweeps or before - cost <= stop * cost + 1e-15 * total:
            break
        _sweep(data, knots, messages, True, zooms, found)
    return cost


def insertions(data: Totals, knots: Array, zooms: int) -> tuple[Array, Array]:
    """For each piece, the gain with one more knot in it, and that knot."""
    found = np.empty((knots.size + 1, 2 + data[2].shape[1]))
    _sweep(data, knots, _messages(data, knots), False, zooms, found)
    return found[:-2, 0], found[:-2, 1]


@compile_function
def _skip(data: Totals, knots: Array, messages: Messages, merged: Array, gains: Array) -> None:
    left, right, cuts = messages
    for k in range(gains.size):
        _pass(data, left[k], knots[k], knots[k + 2], cuts[k], cuts[k + 2], merged)
        gains[k] = _gain(merged, right[k + 2])


def removals(data: Totals, knots: Array) -> Array:
    """For each inner knot, the gain without it."""
    gains = np.empty(knots.size - 2)
    _skip(data, knots, _messages(data, knots), np.empty(2 + data[2].shape[1]), gains)
    return gains


def values_at(data: Totals, knots: Array) -> Array:
    left, right, _ = _messages(data, knots)
    return (left + right)[:, 2:] / (left + right)[:, :1]
