"""ReLU layers for a polyline, whose rounding vanishes at a chosen knot and keeps its shape."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from netwright.approximate.univariate.ramps import balance
from netwright.arrays import Array
from netwright.model.accuracy import Accuracy, Shape
from netwright.model.network import Layers
from netwright.model.polyline import Polyline
from netwright.model.regions import Interval


def _weights(slopes: Array, kind: Any, rising: int, bending: int) -> Array:
    """The changes of slope, outward from a flat start, in the dtype. Their exact running sums
    keep the sign `rising`, and they themselves the sign `bending`, where those are not 0."""
    total, weights = Fraction(0), list[Any]()
    for slope in slopes.tolist():
        weight = kind(float(Fraction(slope) - total))
        if weights and weight * bending < 0:
            weight = kind(0)
        while (total + Fraction(float(weight))) * rising < 0:
            weight = np.nextafter(weight, kind(rising * np.inf))
        total += Fraction(float(weight))
        weights.append(weight)
    return np.array(weights, kind)


def _signs(shape: Sequence[Shape]) -> tuple[int, int]:
    return ("increasing" in shape) - ("decreasing" in shape), ("convex" in shape) - (
        "concave" in shape
    )


def _on_grid(line: Polyline, kind: Any) -> Polyline:
    """With knots that the dtype holds, so that no bias rounds. The ends move outward."""
    knots = line.knots.astype(kind)
    for k, way in ((0, -np.inf), (-1, np.inf)):
        if (float(knots[k]) - line.knots[k]) * way < 0:
            knots[k] = np.nextafter(knots[k], kind(way))
    return Polyline.through(knots.astype(float), line.values)


def _stored(value: float, kind: Any, within: tuple[float, float] | None) -> Array:
    """A value in the dtype, which its rounding has not taken out of the range."""
    stored, (lo, hi) = kind(value), within or (-np.inf, np.inf)
    if not lo <= float(stored) <= hi:
        stored = np.nextafter(stored, kind(np.inf if float(stored) < lo else -np.inf))
    return np.array([stored], kind)


def anchored(
    line: Polyline, anchor: int, accuracy: Accuracy, dtype: str, most_weight: float
) -> Layers:
    """One unit a piece, each facing away from knot number `anchor`. There every unit is 0, so
    the output is exactly the bias; and so it is all along a flat piece beside that knot."""
    kind, (rising, bending) = np.dtype(dtype).type, _signs(accuracy.shape)
    start, line = line.knots[anchor], _on_grid(line, kind)
    anchor, slopes = int(np.abs(line.knots - start).argmin()), line.slopes[:, 0]
    right = _weights(slopes[anchor:], kind, rising, bending)
    left = _weights(-slopes[:anchor][::-1], kind, -rising, bending)
    facing = np.append(np.ones(len(right)), -np.ones(len(left)))
    corners, outer = (
        np.append(line.knots[anchor:-1], line.knots[anchor:0:-1]),
        np.append(right, left),
    )
    kept = np.flatnonzero(outer) if outer.any() else [0]
    bends = line.knots[1:-1] if len(line.knots) > 2 else line.knots
    reach = (
        Interval(line.knots[0], line.knots[-1]) if len(bends) < 2 else Interval(bends[0], bends[-1])
    )
    scales = balance(np.abs(outer[kept]).astype(float), reach, line, most_weight)
    inner = facing[kept] * scales
    first = inner[:, None].astype(kind), (-inner * corners[kept]).astype(kind)
    return [
        first,
        (
            (outer[kept] / scales)[None].astype(kind),
            _stored(line.values[anchor, 0], kind, accuracy.within),
        ),
    ]


def two_tailed(
    line: Polyline, tails: tuple[float, float], accuracy: Accuracy, dtype: str
) -> Layers:
    """For two infinite ends, with these slopes. In one hidden layer, units would have to cancel
    at one end, and their rounding would grow with x. So a first layer splits x at the middle
    knot m, into u = relu(x - m) and v = relu(m - x). Units relu(k - u) and relu(k - v) are then
    bounded, and one more for each tail carries its slope."""
    kind, (rising, bending) = np.dtype(dtype).type, _signs(accuracy.shape)
    line = _on_grid(line, kind)
    middle, slopes = max(len(line.knots) // 2, 1) - (len(line.knots) == 2), line.slopes[:, 0]
    slopes[[0, -1]] = tails
    rows, biases, outer, offset = (
        list[Array](),
        list[float](),
        list[float](),
        line.values[middle, 0],
    )
    halves = (
        (1, line.knots[middle:-1], slopes[middle:]),
        (-1, line.knots[middle:0:-1], slopes[:middle][::-1]),
    )
    for column, (sign, knots, rates) in enumerate(halves):
        if not len(rates):
            knots, rates = line.knots[middle : middle + 1], slopes[:1]
        # From the tail inward. The first weight is the tail's own slope, whose unit faces outward.
        weights = _weights(-sign * rates[::-1], kind, -sign * rising, bending).astype(float)
        distances = np.abs(knots[:0:-1] - line.knots[middle]).astype(kind).astype(float)
        offset -= weights[1:] @ distances
        rows += [np.eye(2)[column], *[-np.eye(2)[column]] * len(distances)]
        biases, outer = [*biases, 0, *distances], [*outer, -weights[0], *weights[1:]]
    kept = np.flatnonzero(outer) if any(outer) else [0]
    layers = [
        (np.array([[1.0], [-1.0]]), line.knots[middle] * np.array([-1.0, 1.0])),
        (np.array(rows)[kept], np.array(biases)[kept]),
        (np.array(outer)[None, kept], np.array([offset])),
    ]
    return [(weight.astype(kind), bias.astype(kind)) for weight, bias in layers]


def _hats(
    right: list[list[float]], left: list[list[float]]
) -> Iterator[tuple[float, float, float]]:
    """Pair off corners, each given as its distance and its moment: its change of slope times that
    distance. A hat has one moment at both its feet, so each uses up one corner of a pair."""
    while right and left:
        moment = min(right[-1][1], left[-1][1], key=abs)
        if len(right) == 1 or len(left) == 1:
            moment = (left if len(right) == 1 else right)[-1][1]
        yield right[-1][0], left[-1][0], moment
        for corners in (right, left):
            corners[-1][1] -= moment
        (left if left[-1][1] == 0 and (len(left) > 1 or len(right) == 1) else right).pop()


def hinged(line: Polyline, tails: tuple[float, float], dtype: str) -> Layers | None:
    """For tails that meet at a point m among the corners: that hinge, plus hats that peak at m,
    relu(k - u - a v) with u and v as in `two_tailed`. Every hat is 0 in both tails, so a tail
    that is x itself, as in GELU, does not round at all."""
    x, y, slopes = line.knots, line.values[:, 0], line.slopes[:, 0]
    if tails[0] == tails[1] or len(x) < 4:
        return None
    slopes[[0, -1]] = tails
    heights = y[[0, -1]] - np.multiply(tails, x[[0, -1]])  # of the tails, at 0
    middle = float(np.array((heights[0] - heights[1]) / (tails[1] - tails[0]), dtype))
    if not x[1] < middle < x[-2]:
        return None
    distances = x[1:-1] - middle
    corners = np.column_stack([np.abs(distances), np.diff(slopes) * np.abs(distances)])
    pairs = _hats(corners[distances > 0].tolist(), corners[distances < 0][::-1].tolist())
    right, left, moment = np.array(list(pairs)).T
    rows = np.vstack([np.eye(2), -np.column_stack([np.ones_like(right), right / left])])
    outer = np.array([tails[1], -tails[0], *(moment / right)])
    kept = np.flatnonzero(outer)[::-1]  # the large terms last
    layers = [
        (np.array([[1.0], [-1.0]]), middle * np.array([-1.0, 1.0])),
        (rows[kept], np.append([0.0, 0.0], right)[kept]),
        (outer[None, kept], np.array([heights[0] + tails[0] * middle])),
    ]
    return [(weight.astype(dtype), bias.astype(dtype)) for weight, bias in layers]
