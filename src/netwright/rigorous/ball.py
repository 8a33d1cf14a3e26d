"""Complex ball arithmetic: the numbers within `radius` of `centre`, one ball or an array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.arrays import EPS
from netwright.model.regions import Region
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import norm_up, up


@dataclass(frozen=True)
class Ball:
    centre: Any
    radius: Any

    @staticmethod
    def around(region: Region) -> Ball:
        """A region's centre is rounded, so its own radius may fall a little short."""
        return Ball(region.center, up(region.radius + EPS * abs(region.center)))

    @staticmethod
    def of(parts: Sequence[IntervalArray]) -> Ball:
        """Around a real part, or a real and an imaginary one."""
        middles, radii = zip(*(part.ball() for part in parts), strict=True)
        centre = middles[0] + 1j * middles[1] if len(parts) == 2 else middles[0] + 0j
        return Ball(centre, norm_up(radii, 0))

    @property
    def magnitude(self) -> Any:
        return up(abs(self.centre) + self.radius)

    def conj(self) -> Ball:
        return Ball(np.conj(self.centre), self.radius)

    def __add__(self, other: Ball) -> Ball:
        total = self.centre + other.centre
        return Ball(total, up(self.radius + other.radius + EPS * abs(total)))

    def __mul__(self, other: Ball) -> Ball:
        """|(a + d)(b + e) - a b| <= |a||e| + |d|(|b| + |e|), and a b rounds by under 4 EPS."""
        a, b = abs(self.centre), abs(other.centre)
        radius = a * (other.radius + 4 * EPS * b) + self.radius * (b + other.radius)
        return Ball(self.centre * other.centre, up(radius))

    def widened(self, distance: Any) -> Ball:
        return Ball(self.centre, up(self.radius + distance))

    def or_smaller(self, other: Ball) -> Ball:
        """Of two balls around the same numbers, the smaller."""
        smaller = self.radius < other.radius
        return Ball(
            np.where(smaller, self.centre, other.centre),
            np.where(smaller, self.radius, other.radius),
        )
