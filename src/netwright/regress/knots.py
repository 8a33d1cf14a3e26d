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

# Two knots' messages, places and first samples, and room for two more messages.
Span = tuple[Array, Array, float, float, int, int, Array, Array]

_SHORT = 12  # a piece with fewer samples is summed directly: running sums would cancel
_GOLDEN = 0.3819660112501051

# These allocate nothing, and counting references to their arrays would take most of their time.
_inner = partial(compile_function, _nrt=False, forceinline=True)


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
    new[0], new[1] = max(s2 + stiffness - cross * cross * inverse, 1e-12), old[1]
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
    return x.size if t >= x[-1] else int(np.searchsorted(x, t))


@compile_function
def _messages(data: Totals, knots: Array) -> tuple[Array, Array, Array]:
    """The messages from the left and from the right at each knot, and its first sample."""
    count, size = knots.size, 2 + data[2].shape[1]
    left, right = np.zeros((count, size)), np.zeros((count, size))
    cuts = np.empty(count, np.int64)
    for k in range(count):
        cuts[k] = _cut(data[0], knots[k])
    for k in range(count - 1):
        _pass(data, left[k], knots[k], knots[k + 1], cuts[k], cuts[k + 1], left[k + 1])
        r = count - 1 - k
        _pass(data, right[r], knots[r], knots[r - 1], cuts[r - 1], cuts[r], right[r - 1])
    return left, right, cuts


@_inner
def _gain(left: Array, right: Array) -> float:
    """The sum of squares that the polyline explains."""
    total = 0.0
    for o in range(2, left.size):
        total += (left[o] + right[o]) ** 2
    return left[1] + right[1] + total / (left[0] + right[0])


@_inner
def _gain_at(data: Totals, span: Span, t: float, cut: int) -> float:
    left, right, a, b, i, j, one, two = span
    _pass(data, left, a, t, i, cut, one)
    _pass(data, right, b, t, cut, j, two)
    return _gain(one, two)


@compile_function
def _within_gap(data: Totals, span: Span, cut: int, zooms: int) -> tuple[float, float]:
    """The best gain between two samples, and its place, by golden section."""
    p, q = data[0][cut - 1], data[0][cut]
    t = p + _GOLDEN * (q - p)
    top = _gain_at(data, span, t, cut)
    for _ in range(zooms):
        u = t + _GOLDEN * (q - t if q - t > t - p else p - t)
        if u <= p or u >= q:
            break
        value = _gain_at(data, span, u, cut)
        worse = t if value > top else u
        if value > top:
            t, top = u, value
        if worse > t:
            q = worse
        else:
            p = worse
    return top, t


@compile_function
def _place(
    data: Totals,
    left: Array,
    right: Array,
    a: float,
    b: float,
    i: int,
    j: int,
    now: float,
    zooms: int,
) -> tuple[float, float]:
    """The best place for one knot between a and b, and its gain. Unless NaN, `now` is its place.

    The search narrows from a coarse grid to one sample, and then into the gaps beside it.
    """
    x, free = data[0], data[4]
    first, last = i + (i < j and x[i] <= a), j - 1 - (j > i and x[j - 1] >= b)
    span = left, right, a, b, i, j, np.empty(left.size), np.empty(left.size)
    best, place, at = -np.inf, now, -1
    if now == now:
        at = _cut(x, now)
        best = _gain_at(data, span, now, at)
    lo, hi = first, last
    while lo <= hi:
        stride = 1 + (hi - lo) // (12 if lo == first and hi == last else 4)
        for k in range(lo, hi + 1, stride):
            value = _gain_at(data, span, x[k], k)
            if value > best:
                best, place, at = value, x[k], k
        if stride == 1:
            break
        lo, hi = max(first, at - stride + 1), min(last, at + stride - 1)
    if at < 0:
        return best, place
    for cut in range(at, at + 1 + (place == x[at])):  # two knots never share a gap
        if cut < x.size and free[cut] and x[cut - 1] >= a and x[cut] <= b and zooms:
            top, t = _within_gap(data, span, cut, zooms)
            if top > best and a < t < b:
                best, place = top, t
    return best, place


@compile_function
def descend(
    data: Totals, knots: Array, total: float, sweeps: int, stop: float, zooms: int
) -> float:
    """Move each inner knot to its best place in turn, until the cost falls by less than `stop`
    of itself. Returns the cost. `total` is the sum of squares of the samples."""
    cost = np.inf
    for sweep in range(sweeps + 1):
        left, right, cuts = _messages(data, knots)
        before, cost = cost, total - _gain(left[-1], right[-1])
        if sweep == sweeps or before - cost <= stop * cost + 1e-15 * total:
            break
        for k in range(1, knots.size - 1):
            ends = knots[k - 1], knots[k + 1], cuts[k - 1], cuts[k + 1]
            knots[k] = _place(data, left[k - 1], right[k + 1], *ends, knots[k], zooms)[1]
            cuts[k] = _cut(data[0], knots[k])
            _pass(data, left[k - 1], knots[k - 1], knots[k], cuts[k - 1], cuts[k], left[k])
    return cost


@compile_function
def insertions(data: Totals, knots: Array, zooms: int) -> tuple[Array, Array]:
    """For each piece, the gain with one more knot in it, and that knot."""
    left, right, cuts = _messages(data, knots)
    gains, places = np.empty(knots.size - 1), np.empty(knots.size - 1)
    for k in range(knots.size - 1):
        ends = knots[k], knots[k + 1], cuts[k], cuts[k + 1]
        gains[k], places[k] = _place(data, left[k], right[k + 1], *ends, np.nan, zooms)
    return gains, places


@compile_function
def removals(data: Totals, knots: Array) -> Array:
    """For each inner knot, the gain without it."""
    left, right, cuts = _messages(data, knots)
    gains, merged = np.empty(knots.size - 2), np.empty(left.shape[1])
    for k in range(gains.size):
        _pass(data, left[k], knots[k], knots[k + 2], cuts[k], cuts[k + 2], merged)
        gains[k] = _gain(merged, right[k + 2])
    return gains


@compile_function
def values_at(data: Totals, knots: Array) -> Array:
    left, right, _ = _messages(data, knots)
    values = np.empty((knots.size, left.shape[1] - 2))
    for k in range(knots.size):
        for o in range(values.shape[1]):
            values[k, o] = (left[k, 2 + o] + right[k, 2 + o]) / (left[k, 0] + right[k, 0])
    return values
