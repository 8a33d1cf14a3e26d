"""The fewest pieces through a corridor that has pinned points and a shape to keep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.approximate.univariate.corridor import fewest_links, fewest_tangents, lower_hull
from netwright.arrays import EPS, Array
from netwright.errors import require
from netwright.model.accuracy import Shape
from netwright.model.polyline import Polyline

_SLIT = 2 * EPS  # of the largest value: the half-width of a pinned gate


@dataclass(frozen=True)
class Gates:
    x: Array
    low: Array
    high: Array

    def __getitem__(self, rows: slice) -> "Gates":
        return Gates(self.x[rows], self.low[rows], self.high[rows])

    def __neg__(self) -> "Gates":
        return Gates(self.x, -self.high, -self.low)

    def pinned(self, pins: Iterable[tuple[float, float]]) -> "Gates":
        """Each pin's x must be one of the gates'."""
        low, high = self.low.copy(), self.high.copy()
        for x, y in pins:
            k = int(np.searchsorted(self.x, x))
            slit = _SLIT * abs(y) * (0 < k < len(low) - 1)
            low[k], high[k] = y - slit, y + slit
        return Gates(self.x, low, high)

    def monotone(self, shape: Sequence[Shape]) -> "Gates":
        """The part of the corridor that a monotone function can use."""
        if "decreasing" in shape:
            return -(-self).monotone(["increasing"])
        if "increasing" not in shape:
            return self
        return Gates(
            self.x, np.maximum.accumulate(self.low), np.minimum.accumulate(self.high[::-1])[::-1]
        )


def _without_dips(line: Polyline) -> Polyline:
    """The running maximum. It stays in a monotone corridor, with no more pieces."""
    knots, values, top = (
        line.knots.copy(),
        line.values[:, 0],
        np.maximum.accumulate(line.values[:, 0]),
    )
    for k in np.flatnonzero((values[:-1] < top[:-1]) & (values[1:] > top[:-1])):
        knots[k] += (knots[k + 1] - knots[k]) * (top[k] - values[k]) / (values[k + 1] - values[k])
    return Polyline.through(knots, top[:, None])


def _negated(line: Polyline | None) -> Polyline | None:
    return line and Polyline(line.knots, -line.values)


def through_gates(gates: Gates, shape: Sequence[Shape], most: int) -> Polyline | None:
    """At most `most` pieces, or None. Raises OutOfReachError if no function of this shape fits."""
    opposite: dict[Shape, Shape] = {
        "increasing": "decreasing",
        "decreasing": "increasing",
        "concave": "convex",
    }
    if "concave" in shape or list(shape) == ["decreasing"]:
        return _negated(through_gates(-gates, [opposite[item] for item in shape], most))
    gates = gates.monotone(shape)
    x, low, high = gates.x, gates.low, gates.high
    if "convex" in shape:
        corners = lower_hull(x, high)
        high = np.interp(x, x[corners], high[corners])
    closed = low - high > 4 * EPS * np.abs(low)
    require(not closed.any(), f"no such function stays near enough at {x[closed.argmax()]:.6g}")
    if "convex" in shape:
        knots, values = fewest_tangents(x, low, high, 0.0 if "decreasing" in shape else np.inf)
    else:
        knots, values = fewest_links(x, low, np.maximum(low, high), most, 0.0)
    if not 0 < len(knots) <= most + 1:
        return None
    ends = [0, -1]  # a pinned end is met exactly
    values[ends] = np.where(low[ends] == gates.high[ends], low[ends], values[ends])
    line = Polyline.through(knots, values[:, None])
    return _without_dips(line) if list(shape) == ["increasing"] else line
