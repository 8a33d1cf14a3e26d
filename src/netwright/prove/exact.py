"""A ReLU network of one variable in exact fractions: its shape, and its lines at infinity."""

from fractions import Fraction

import numpy as np

from netwright import progress
from netwright.arrays import Array
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.model.accuracy import Shape
from netwright.model.activation import Activation
from netwright.model.network import Network
from netwright.model.polyline import Polyline
from netwright.rigorous.pieces import Layer

_MOST_WORK = 5e6  # knots times weights, past the first two layers
_exactly = np.vectorize(Fraction, otypes=[object])


def _exact(layer: Layer) -> Layer:
    return _exactly(layer[0].astype(float)), _exactly(layer[1].astype(float))


def _ramp(activation: Activation) -> tuple[Fraction, Fraction]:
    """The slopes as the formula has them, and not as rounded."""
    at = [al.rational(al.substitute(activation.graph, [al.number(x)])[0]) for x in (-1, 1)]
    if not activation.ramp or at[0] is None or at[1] is None:
        raise OutOfReachError("its activation is not two half-lines with rational slopes")
    return -at[0], at[1]


def in_fractions(network: Network, lo: float, hi: float) -> Polyline:
    """The network on [lo, hi], with fractions for knots and values."""
    (left, right), ends = _ramp(network.activation), {Fraction(lo), Fraction(hi)}
    (w, b), *rest = map(_exact, network.layers)
    w, start = w[:, 0], Fraction(lo)
    if not rest:
        return Polyline(np.array(sorted(ends)), np.array([w * x + b for x in sorted(ends)]))
    # The second layer's sums: start at `lo`, and change slope at each corner in turn.
    (outer, offset), p = rest[0], w * start + b
    gains = np.array([left, right])[((p > 0) | ((p == 0) & (w > 0))).astype(int)]
    corners = sorted((-b[j] / w[j], int(j)) for j in np.flatnonzero(w) if lo < -b[j] / w[j] < hi)
    x, values, slope = [start], [outer @ (gains * p) + offset], outer @ (gains * w)
    for knot, j in [*corners, (Fraction(hi), 0)]:
        if knot > x[-1]:
            values.append(values[-1] + slope * (knot - x[-1]))
            x.append(knot)
        slope = slope + outer[:, j] * abs(w[j]) * (right - left)
    knots, sums = np.array(x), np.array(values)
    work = 0
    for weight, bias in rest[1:]:
        row, unit = np.nonzero(sums[:-1] * sums[1:] < 0)
        share = sums[row, unit] / (sums[row, unit] - sums[row + 1, unit])
        knots = np.append(knots, knots[row] + share * (knots[row + 1] - knots[row]))
        sums = np.vstack([sums, sums[row] + share[:, None] * (sums[row + 1] - sums[row])])
        knots, first = np.unique(knots, return_index=True)
        work += len(knots) * weight.size
        require(work <= _MOST_WORK, "it has too many pieces to follow exactly")
        progress.check_time()
        sums = np.where(sums[first] > 0, right * sums[first], left * sums[first]) @ weight.T + bias
    return Polyline(knots, sums)


def wrong_shape_at(line: Polyline, shape: Shape) -> float | None:
    """A knot at which an exact polyline does not have this shape, if there is one."""
    bends = shape in ("convex", "concave")
    signs = np.diff(line.slopes, axis=0) if bends else line.slopes
    wrong = np.flatnonzero(
        (signs < 0 if shape in ("increasing", "convex") else signs > 0).any(axis=1)
    )
    return float(line.knots[wrong[0] + bends]) if len(wrong) else None


def line_beyond(network: Network, end: float) -> tuple[Array, Array, Array]:
    """The outputs' slopes and intercepts from `end` outward, away from 0, and which of the
    outputs are a copy of x or -x there, which a run does not round.

    No unit may change sides there. Nor may an active one, or an output, add up two values that
    grow: their rounding would grow too, even where their sum did not.
    """
    require(network.activation.ramp == (0, 1), "an infinite end needs relu")
    outward, margin = 1 if end > 0 else -1, Fraction(1, 1000)
    slopes, values = np.array([Fraction(1)]), np.array([Fraction(end)])
    live, copies = np.array([True]), np.array([True])  # a run gives 0 for what is not live
    for k, (weight, bias) in enumerate(map(_exact, network.layers)):
        growing = np.count_nonzero(weight * slopes, axis=1)
        terms = np.count_nonzero(weight[:, live], axis=1)
        copies = (terms == 1) & (bias == 0) & (abs(weight[:, live & copies]) == 1).any(axis=1)
        sizes = abs(weight) @ abs(values) + abs(bias)
        slopes, values = weight @ slopes, weight @ values + bias
        require(np.all(growing <= 1), "its units cancel each other far out, where they would round")
        if k < network.depth - 1:
            settled = (slopes == 0) | (values * slopes * outward > margin * sizes * abs(slopes))
            require(settled.all(), f"it still bends beyond {end:g}")
            live = (values > 0) | ((slopes == 0) & (terms > 0))
            slopes, values = np.where(values > 0, slopes, 0), np.where(values > 0, values, 0)
    return slopes, values - slopes * Fraction(end), copies
