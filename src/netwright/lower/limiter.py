"""Layers that hold a ReLU network's outputs in a range, in floating point too."""

import math

import numpy as np

from netwright.arrays import limits_of
from netwright.model.network import Network


def limited(network: Network, lo: float, hi: float) -> Network:
    """max(y, lo) is lo + relu(y - lo). Then min(., hi) is hi - relu(hi - .), and each last sum
    adds one term of a known sign to a limit."""
    kind, count = network.dtype.type, network.outputs
    *layers, (weight, bias) = network.layers
    # Each limit moves inward by a few roundings, which covers those of its own conversion.
    room = (
        4
        * limits_of(kind).eps
        * max((abs(end) for end in (lo, hi) if math.isfinite(end)), default=0)
    )
    for sign, end in ((1, lo + room * bool(lo)), (-1, hi - room)):
        if math.isfinite(end):
            layers.append((sign * weight, sign * (bias - kind(end))))
            weight, bias = sign * np.eye(count, dtype=kind), np.full(count, end, kind)
    return Network([*layers, (weight, bias)], network.activation)
