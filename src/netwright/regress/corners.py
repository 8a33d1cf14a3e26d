"""A smooth network as a ReLU one: each unit becomes a short polyline.

Smooth units need far fewer free parameters for a smooth shape, so they average noise away better.
"""

import numpy as np

from netwright.approximate.univariate import piecewise
from netwright.arrays import NONZERO, Array, norm
from netwright.model.network import Network

_LEVELS = np.geomspace(0.1, 3e-4, 14)  # of a unit's error, the coarsest first


def _with_corners(smooth: Network, x: Array, level: float) -> Network:
    (weight, bias), *rest = smooth.in_float64().layers
    layers, sums = [], x @ weight.T + bias
    for outer, offset in rest:
        effects, knots, changes, starts = norm(outer, 0), [], [], []
        for column, effect in zip(sums.T, effects / (effects.max() + NONZERO), strict=True):
            u = np.linspace(column.min() - 1e-6, column.max() + 1e-6, 400)
            line = piecewise.within(u, smooth.activation(u)[:, None], level / (effect + 1e-3))
            assert line
            knots.append(line.knots[:-1])
            changes.append(np.diff(line.slopes[:, 0], prepend=0))
            starts.append(line.values[0, 0])
        owner = np.repeat(np.arange(len(bias)), list(map(len, knots)))
        layers.append((weight[owner], bias[owner] - np.concatenate(knots)))
        weight, bias = outer[:, owner] * np.concatenate(changes), offset + outer @ starts
        sums = smooth.activation(sums) @ outer.T + offset
    return Network(
        [(w.astype(smooth.dtype), b.astype(smooth.dtype)) for w, b in (*layers, (weight, bias))],
        "relu",
    )


def with_corners(smooth: Network, x: Array, rms: float) -> Network:
    """The coarsest that is within `rms` of it, or else the finest. `x` spans where it is used."""
    wanted = smooth(x)
    for level in _LEVELS:
        network = _with_corners(smooth, x, level)
        if norm((network(x) - wanted).ravel()) <= rms * len(x) ** 0.5:
            break
    return network
