"""The error that is asked for."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Accuracy:
    """`tol` is None where a size is given in its place."""

    tol: float | None = None

    @property
    def limit(self) -> float:
        return self.tol or math.inf
