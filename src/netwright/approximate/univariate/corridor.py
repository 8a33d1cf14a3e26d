"""Shortest polylines through a corridor of gates."""

import math

import numpy as np

from netwright.arrays import NONZERO, Array
from netwright.jit import jit


def fewest_links(
    x: Array, low: Array, high: Array, most: int, overshoot: float
) -> tuple[Array, Array]:
    """The polyline with the fewest links between `low` and `high` (Imai and Iri).

    The lines that pass a run of gates lie between a steepest and a flattest one, each resting
    on a convex hull of gate ends (O'Rourke). When the next gate is out of reach, the extreme
    line on its side becomes a link, and the next link must cross it between its last contact
    and its exit. Side 0 is the upper boundary; side 1 is the lower, mirrored. The search stops
    after `most` + 1 links. With `overshoot`, a link may run that share of the way to the gate
    that blocks it: only the gates count then, and not the corridor between them.
    """
    knots, values = np.empty((2, min(most, x.size) + 3))
    hulls, counters = np.empty((2, 2, x.size + 2)), np.zeros((3, 2), np.int64)
    sides = np.stack([high, -low])
    count = _link(x, sides, most, overshoot, *hulls, *counters, np.empty(2), knots, values)
    return knots[:count], values[:count]


@jit
def _link(
    x: Array,
    ends: Array,
    most: int,
    overshoot: float,
    hull_x: Array,
    hull_y: Array,
    first: Array,
    size: Array,
    contact: Array,
    slope: Array,
    knots: Array,
    values: Array,
) -> int:
    """Line s runs from hull 1 - s to a later contact on hull s. Mirrored for side s, it is the
    steepest. Returns the number of knots, or 0."""

    def extend_hull(s: int, gate: int) -> None:
        y, k = ends[s, gate], size[s]
        while k >= first[s] + 2:
            run, rise = hull_x[s, k - 1] - hull_x[s, k - 2], hull_y[s, k - 1] - hull_y[s, k - 2]
            if (y - hull_y[s, k - 2]) * run > rise * (x[gate] - hull_x[s, k - 2]):
                break
            k -= 1
        hull_x[s, k], hull_y[s, k], size[s] = x[gate], y, k + 1

    for s in range(2):
        size[s], slope[s], hull_x[s, 0], hull_y[s, 0] = 1, np.inf, x[0], ends[s, 0]
    links, gate, count = 0, 1, len(x)
    last_x = last_y = last_slope = last_contact = 0.0  # of the link before: its exit, and so on
    while links <= most:
        blocked = -1
        for s in range(2 * (gate < count)):  # does even the steepest line pass below this gate?
            o = 1 - s
            reached = slope[s] * (x[gate] - hull_x[o, first[o]]) - hull_y[o, first[o]]
            blocked = s if reached < -ends[o, gate] else blocked
        if (gate < count) & (blocked < 0):
            for s in range(2):  # turn line s down to this gate's end, rolling it on the other hull
                o, y, k = 1 - s, ends[s, gate], first[1 - s]
                tangent = (y + hull_y[o, k]) / (x[gate] - hull_x[o, k])
                if tangent < slope[s]:
                    while k + 1 < size[o] and hull_x[o, k + 1] < x[gate]:
                        further = (y + hull_y[o, k + 1]) / (x[gate] - hull_x[o, k + 1])
                        if further > tangent:
                            break
                        k, tangent = k + 1, further
                    first[o], slope[s], contact[s] = k, tangent, gate
            for s in range(2):
                extend_hull(s, gate)
            gate += 1
            continue
        # Fix a link: the extreme line, or at the end the mean of the two.
        s = 1 if blocked > 0 else 0
        o, sign = 1 - s, 1.0 - 2 * s
        at, y, m = hull_x[o, first[o]], -sign * hull_y[o, first[o]], sign * slope[s]
        if blocked < 0:
            y = (y + hull_y[0, first[0]] - slope[1] * (at - hull_x[0, first[0]])) / 2
            m = (m - slope[1]) / 2
        knot = x[0]
        if links:
            knot = last_x + (y + m * (last_x - at) - last_y) / (last_slope - m)
            knot = last_contact if knot < last_contact else knot
            knot = knot if knot < last_x else last_x
        flatter = (links > 0) & (abs(last_slope) < abs(m))
        knots[links] = knot
        values[links] = last_y + last_slope * (knot - last_x) if flatter else y + m * (knot - at)
        links += 1
        if blocked < 0:
            knots[links], values[links] = x[-1], y + m * (x[-1] - at)
            return links + 1
        # The link leaves the corridor between the last gate that it passed and this one.
        left, right = x[gate - 1], x[gate]
        before = sign * (y + m * (left - at)) + ends[o, gate - 1]
        before, after = before * (before > 0), -ends[o, gate] - sign * (y + m * (right - at))
        share = before / (before + after + NONZERO)
        last_x = left + (right - left) * (share if share > overshoot else overshoot)
        last_x = last_x if last_x < right else math.nextafter(right, left)
        last_contact, last_y, last_slope = x[contact[s]], y + m * (last_x - at), m
        hull_x[o, 0], hull_y[o, 0] = last_x, -sign * last_y
        first[0], first[1], size[s], size[o] = 0, 0, 0, 1
        for passed in range(contact[s], gate):
            extend_hull(s, passed)
        slope[o], slope[s], contact[o] = -slope[s], np.inf, gate - 1
    return 0


def longest_chords(x: Array, y: Array, tol: float) -> Array:
    """Indices of knots whose chords stay within `tol` of the rows of `y`, chosen greedily."""
    knots = np.zeros(x.size, np.int64)
    return knots[: _chords(x, y, tol, knots)]


@jit
def _chords(x: Array, y: Array, tol: float, knots: Array) -> int:
    count = 1
    while knots[count - 1] < x.size - 1:
        start = knots[count - 1]
        good, bad, stride = start + 1, x.size, 1
        while good + 1 < bad:
            end = good + stride if good + stride < x.size else x.size - 1
            end, near = end if bad == x.size else (good + bad) // 2, True
            for k in range(start + 1, end):
                share, total = (x[k] - x[start]) / (x[end] - x[start]), 0.0
                for j in range(y.shape[1]):
                    miss = y[start, j] + share * (y[end, j] - y[start, j]) - y[k, j]
                    total += (miss / tol) ** 2 if miss else 0.0
                near &= total <= 1
            good, bad, stride = (end, bad, 2 * stride) if near else (good, end, stride)
        knots[count] = good
        count += 1
    return count


def fewest_tangents(x: Array, low: Array, high: Array, steepest: float) -> tuple[Array, Array]:
    """The convex polyline with the fewest links between `low` and a convex `high`.

    From the first point of `low` that is not yet covered, take the tangent to `high`, or the
    slope `steepest` if that is less. The polyline is the largest of these lines.
    """
    knots, values = np.empty((2, x.size + 1))
    count = _tangents(x, low, high, steepest, knots, values)
    return knots[:count], values[:count]


@jit
def _tangents(
    x: Array, low: Array, high: Array, steepest: float, knots: Array, values: Array
) -> int:
    at, height, gate, links, slope = x[0], low[0], 1, 0, 0.0
    while True:
        previous, slope = slope, np.inf
        for k in range(gate, x.size):
            if (high[k] - height) / (x[k] - at) > slope:
                break
            slope = (high[k] - height) / (x[k] - at)
        slope = slope if slope < steepest else steepest
        if links == 0 or slope > previous:
            knots[links], values[links] = at, height
            links += 1
        first = gate
        while gate < x.size and (gate == first or height + slope * (x[gate] - at) >= low[gate]):
            gate += 1
        if gate == x.size:
            knots[links], values[links] = x[-1], height + slope * (x[-1] - at)
            return links + 1
        above = height + slope * (x[gate - 1] - at) - low[gate - 1]
        above, below = above * (above > 0), low[gate] - height - slope * (x[gate] - at)
        leave = x[gate - 1] + (x[gate] - x[gate - 1]) * above / (above + below)
        leave = leave if leave < x[gate] else math.nextafter(x[gate], -np.inf)
        at, height = leave, height + slope * (leave - at)


def lower_hull(x: Array, y: Array) -> Array:
    """The indices of the corners of the largest convex function below these points."""
    kept = np.empty(x.size, np.int64)
    return kept[: _hull(x, y, kept)]


@jit
def _hull(x: Array, y: Array, kept: Array) -> int:
    size = 0
    for k in range(x.size):
        while size >= 2:
            a, b = kept[size - 2], kept[size - 1]
            if (y[k] - y[a]) * (x[b] - x[a]) > (y[b] - y[a]) * (x[k] - x[a]):
                break
            size -= 1
        kept[size] = k
        size += 1
    return size
