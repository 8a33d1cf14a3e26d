"""How well a fit follows its samples."""

import math
from dataclasses import dataclass

from netwright.arrays import NONZERO, Array, norm, round_up


@dataclass(frozen=True)
class Residuals:
    """Errors against samples."""

    rms: float
    largest: float
    nmse_db: float

    @staticmethod
    def of(fitted: Array, y: Array) -> "Residuals":
        misses = norm(fitted - y)
        size, signal = float(norm(misses)), float(norm(y, None))
        nmse = 20 * (math.log10(size + NONZERO) - math.log10(signal + NONZERO))
        return Residuals(size / len(y) ** 0.5, float(misses.max()), nmse)

    def __str__(self) -> str:
        return f"RMS {self.rms:.4g}, largest {round_up(self.largest)}, NMSE {self.nmse_db:.2f} dB"


@dataclass(frozen=True, eq=False)
class FitReport:
    """`held_out` is from the same fit repeated without the samples that it is measured on."""

    samples: int
    training: Residuals
    held_out: Residuals | None
    taps: int = 1
    lookahead: int = 0
    margin: float = 0.0  # of each region's radius: how far outside it the fit was seen to be tame
