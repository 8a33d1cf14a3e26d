"""Shortest polylines through a corridor of gates."""

import numpy as np

from netwright.arrays import NONZERO, Array
from netwright.jit import jit


@jit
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
    count = x.size
    hull_x, hull_y = np.empty((2, count + 2)), np.empty((2, count + 2))
    # Line s runs from hull 1 - s to a later contact on hull s. Mirrored for side s, it is steepest.
    first, size, contact = np.empty(2, np.int64), np.empty(2, np.int64), np.empty(2, np.int64)
    slope = np.empty(2)
    knots, values = np.empty(min(most, count) + 3), np.empty(min(most, count) + 3)

    def end(s: int, gate: int) -> float:
        return -low[gate] if s else high[gate]

    def misses(s: int, gate: int) -> bool:
        """Whether even the steepest line on side s passes below this gate."""
        rest_x, rest_y = hull_x[1 - s, first[1 - s]], -hull_y[1 - s, first[1 - s]]
        return slope[s] < np.inf and rest_y + slope[s] * (x[gate] - rest_x) < -end(1 - s, gate)

    def tighten(s: int, gate: int) -> None:
        """Turn line s down to this gate's end, rolling it along the other hull."""
        o, y, k = 1 - s, end(s, gate), first[1 - s]
        tangent = (y + hull_y[o, k]) / (x[gate] - hull_x[o, k])
        if tangent < slope[s]:
            while k + 1 < size[o] and hull_x[o, k + 1] < x[gate]:
                further = (y + hull_y[o, k + 1]) / (x[gate] - hull_x[o, k + 1])
                if further > tangent:
                    break
                k, tangent = k + 1, further
            first[o], slope[s], contact[s] = k, tangent, gate

    def extend_hull(s: int, gate: int) -> None:
        y, k = end(s, gate), size[s]
        while k >= first[s] + 2:
            run, rise = hull_x[s, k - 1] - hull_x[s, k - 2], hull_y[s, k - 1] - hull_y[s, k - 2]
            if (y - hull_y[s, k - 2]) * run > rise * (x[gate] - hull_x[s, k - 2]):
                break
            k -= 1
        hull_x[s, k], hull_y[s, k], size[s] = x[gate], y, k + 1

    def exit_of(s: int, gate: int, at: float, y: float, m: float) -> float:
        """Where the line through (at, y) of slope m leaves the corridor, just before `gate`."""
        sign = 1.0 - 2 * s
        before = max(sign * (y + m * (x[gate - 1] - at)) + end(1 - s, gate - 1), 0.0)
        after = -end(1 - s, gate) - sign * (y + m * (x[gate] - at))
        share = max(before / (before + after + NONZERO), overshoot)
        leave = x[gate - 1] + (x[gate] - x[gate - 1]) * share
        return max(min(leave, np.nextafter(x[gate], -np.inf)), x[gate - 1])

    for s in range(2):
        first[s], size[s], contact[s], slope[s] = 0, 1, 0, np.inf
        hull_x[s, 0], hull_y[s, 0] = x[0], end(s, 0)
    links, gate = 0, 1
    last_x = last_y = last_slope = last_contact = 0.0  # of the link before: its exit, and so on
    while links <= most:
        blocked = -1
        for s in range(2 if gate < count else 0):
            blocked = s if misses(s, gate) else blocked
        if gate < count and blocked < 0:
            for s in range(2):
                tighten(s, gate)
            for s in range(2):
                extend_hull(s, gate)
            gate += 1
            continue
        # Fix a link: the extreme line, or at the end the mean of the two.
        s = max(blocked, 0)
        sign, rest = 1.0 - 2 * s, first[1 - s]
        at, y, m = hull_x[1 - s, rest], -sign * hull_y[1 - s, rest], sign * slope[s]
        if blocked < 0:
            y = (y + hull_y[0, first[0]] - slope[1] * (at - hull_x[0, first[0]])) / 2
            m = (m - slope[1]) / 2
        knot = x[0]
        if links:
            crossing = last_x + (y + m * (last_x - at) - last_y) / (last_slope - m)
            knot = min(max(crossing, last_contact), last_x) if crossing == crossing else last_x
        flatter = links > 0 and abs(last_slope) < abs(m)
        knots[links] = knot
        values[links] = last_y + last_slope * (knot - last_x) if flatter else y + m * (knot - at)
        links += 1
        if blocked < 0:
            knots[links], values[links] = x[-1], y + m * (x[-1] - at)
            return knots[: links + 1], values[: links + 1]
        last_contact, last_x = x[contact[s]], exit_of(s, gate, at, y, m)
        last_y, last_slope = y + m * (last_x - at), m
        hull_x[1 - s, 0], hull_y[1 - s, 0] = last_x, -sign * last_y
        first[0], first[1], size[s], size[1 - s] = 0, 0, 0, 1
        for passed in range(contact[s], gate):
            extend_hull(s, passed)
        slope[1 - s], slope[s], contact[1 - s] = -slope[s], np.inf, gate - 1
    return knots[:0], values[:0]


@jit
def longest_chords(x: Array, y: Array, tol: float) -> Array:
    """Indices of knots whose chords stay within `tol` of the rows of `y`, chosen greedily."""
    knots, count = np.zeros(x.size, np.int64), 1
    while knots[count - 1] < x.size - 1:
        start = knots[count - 1]
        good, bad, stride = start + 1, x.size, 1
        while good + 1 < bad:
            end = min(good + stride, x.size - 1) if bad == x.size else (good + bad) // 2
            worst = 0.0
            for k in range(start + 1, end):
                share, total = (x[k] - x[start]) / (x[end] - x[start]), 0.0
                for j in range(y.shape[1]):
                    miss = y[start, j] + share * (y[end, j] - y[start, j]) - y[k, j]
                    total += (miss / tol) ** 2 if miss else 0.0
                worst = max(worst, total)
            good, bad, stride = (end, bad, 2 * stride) if worst <= 1 else (good, end, stride)
        knots[count] = good
        count += 1
    return knots[:count]


@jit
def fewest_tangents(x: Array, low: Array, high: Array, steepest: float) -> tuple[Array, Array]:
    """The convex polyline with the fewest links between `low` and a convex `high`.

    From the first point of `low` that is not yet covered, take the tangent to `high`, or the
    slope `steepest` if that is less. The polyline is the largest of these lines.
    """
    knots, values = np.empty(x.size + 1), np.empty(x.size + 1)
    at, height, gate, links, slope = x[0], low[0], 1, 0, 0.0
    while True:
        previous, slope = slope, np.inf
        for k in range(gate, x.size):
            if (high[k] - height) / (x[k] - at) > slope:
                break
            slope = (high[k] - height) / (x[k] - at)
        slope = min(slope, steepest)
        if links == 0 or slope > previous:
            knots[links], values[links] = at, height
            links += 1
        first = gate
        while gate < x.size and (gate == first or height + slope * (x[gate] - at) >= low[gate]):
            gate += 1
        if gate == x.size:
            knots[links], values[links] = x[-1], height + slope * (x[-1] - at)
            return knots[: links + 1], values[: links + 1]
        above = max(height + slope * (x[gate - 1] - at) - low[gate - 1], 0.0)
        below = low[gate] - height - slope * (x[gate] - at)
        leave = x[gate - 1] + (x[gate] - x[gate - 1]) * above / (above + below)
        leave = min(leave, np.nextafter(x[gate], -np.inf))
        at, height = leave, height + slope * (leave - at)


@jit
def lower_hull(x: Array, y: Array) -> Array:
    """The indices of the corners of the largest convex function below these points."""
    kept, size = np.empty(x.size, np.int64), 0
    for k in range(x.size):
        while size >= 2:
            a, b = kept[size - 2], kept[size - 1]
            if (y[k] - y[a]) * (x[b] - x[a]) > (y[b] - y[a]) * (x[k] - x[a]):
                break
            size -= 1
        kept[size] = k
        size += 1
    return kept[:size]
