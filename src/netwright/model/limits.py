"""What the network may be made of, and how large it may be."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from netwright.model.activation import Activation


@dataclass(frozen=True)
class Limits:
    activation: Activation
    dtype: Literal["float32", "float64"]
    width: float = math.inf
    depth: float = math.inf
    narrowest: bool = False  # the least width that meets the tolerance
    units: int | None = None

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)
