"""What the network may be made of, and how large it may be."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from netwright.arrays import NONZERO, Array, as_pairs
from netwright.model.activation import Activation
from netwright.model.network import Network


@dataclass(frozen=True)
class Limits:
    activation: Activation
    dtype: Literal["float32", "float64"]
    width: float = math.inf
    depth: float = math.inf
    narrowest: bool = False  # the least width that meets the tolerance
    units: int | None = None
    weight: float = math.inf  # of any weight or bias
    bits: int | None = None  # of each layer's weights, as signed integers times a power of two

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)

    def excess(self, network: Network) -> str:
        """Which limit the network passes, if any."""
        for name, value, limit in (
            ("width", network.width, self.width),
            ("depth", network.depth, self.depth),
            ("number of units", network.units, self.units or math.inf),
            ("largest weight", network.largest_weight, self.weight),
        ):
            if value > limit:
                return f"its {name} is {value:.6g}"
        if self.bits and not all(fits_bits(weight, self.bits) for weight, _ in network.layers):
            return f"its weights need more than {self.bits} bits"
        return ""


def bit_step(weight: Array, bits: int) -> float:
    """The least power of two whose signed multiples of this many bits span the weights."""
    parts = as_pairs(weight)
    needed = max(parts.max() / (2 ** (bits - 1) - 1), -parts.min() / 2 ** (bits - 1), NONZERO)
    return float(2.0 ** math.ceil(math.log2(needed)))


def fits_bits(weight: Array, bits: int) -> bool:
    return not np.any(as_pairs(weight).astype(float) / bit_step(weight, bits) % 1)
