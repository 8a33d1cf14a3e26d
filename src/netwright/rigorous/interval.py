"""Arrays of intervals, rounded outward. An infinite end means "unbounded", never a value."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.expr.arb import bounds_at, several_bounds_at
from netwright.expr.evaluate import to_float
from netwright.expr.primitives import PRIMITIVES
from netwright.jit import jit

_LARGEST = 1e300
_LEVEL = 20.0  # from here on, tanh and erf round to 1


@jit
def _outward(lo: Array, hi: Array, low: Array, high: Array) -> None:
    for k in range(len(lo)):
        a, b = _LARGEST if lo[k] > _LARGEST else lo[k], -_LARGEST if hi[k] < -_LARGEST else hi[k]
        low[k] = a - abs(a) * EPS if a == a else -np.inf
        high[k] = b + abs(b) * EPS if b == b else np.inf


@jit
def _product(a: Array, b: Array, c: Array, d: Array, low: Array, high: Array) -> None:
    for k in range(len(a)):
        least, most = _LARGEST, -_LARGEST
        for corner in range(4):
            x, y = a[k] if corner & 1 else b[k], c[k] if corner & 2 else d[k]
            p = 0.0 if (x == 0) | (y == 0) else x * y
            least, most = p if p < least else least, p if p > most else most
        least, most = least - abs(least) * EPS - TINY, most + abs(most) * EPS + TINY
        # Underflow cannot change a sign that the factors fix.
        negative = ((a[k] < 0) & (d[k] > 0)) | ((c[k] < 0) & (b[k] > 0))
        positive = ((b[k] > 0) & (d[k] > 0)) | ((a[k] < 0) & (c[k] < 0))
        low[k] = least if negative | (least > 0) else 0.0
        high[k] = most if positive | (most < 0) else 0.0


@dataclass(frozen=True)
class IntervalArray:
    """[lo, hi], entry by entry; both are one-dimensional float64 arrays of one length."""

    lo: Array
    hi: Array

    @staticmethod
    def rounded(lo: Array, hi: Array) -> IntervalArray:
        """From ends that were each rounded once, without underflow. NaN means unknown."""
        low, high = np.empty(lo.size), np.empty(lo.size)
        _outward(lo, hi, low, high)
        return IntervalArray(low, high)

    @staticmethod
    def of(value: Fraction, count: int) -> IntervalArray:
        nearest = to_float(value)
        lo = nearest if nearest <= value else np.nextafter(nearest, -np.inf)
        hi = nearest if nearest >= value else np.nextafter(nearest, np.inf)
        return IntervalArray(np.full(count, lo), np.full(count, hi))

    def _like(self, other: Any) -> IntervalArray:
        return other if isinstance(other, IntervalArray) else self.of(Fraction(other), self.lo.size)

    def everything(self) -> IntervalArray:
        return IntervalArray(np.full(self.lo.size, -np.inf), np.full(self.lo.size, np.inf))

    def pi(self) -> IntervalArray:
        count = self.lo.size
        return IntervalArray(np.full(count, math.pi), np.full(count, math.nextafter(math.pi, 4)))

    def widened(self, distance: Array) -> IntervalArray:
        return self + IntervalArray(-distance, distance)

    def __getitem__(self, index: Any) -> IntervalArray:
        return IntervalArray(self.lo[index], self.hi[index])

    def __add__(self, other: Any) -> IntervalArray:
        other = self._like(other)
        return self.rounded(self.lo + other.lo, self.hi + other.hi)

    def __neg__(self) -> IntervalArray:
        return IntervalArray(-self.hi, -self.lo)

    def __sub__(self, other: Any) -> IntervalArray:
        return self + -self._like(other)

    def __mul__(self, other: Any) -> IntervalArray:
        other, low, high = self._like(other), np.empty(self.lo.size), np.empty(self.lo.size)
        _product(self.lo, self.hi, other.lo, other.hi, low, high)
        return IntervalArray(low, high)

    def __abs__(self) -> IntervalArray:
        return IntervalArray(np.maximum(np.maximum(self.lo, -self.hi), 0), self.magnitude)

    @property
    def magnitude(self) -> Array:
        return np.maximum(-self.lo, self.hi)

    def ball(self) -> tuple[Array, Array]:
        """Midpoints, and radii that cover the intervals."""
        middle = np.maximum(self.lo, -_LARGEST) / 2 + np.minimum(self.hi, _LARGEST) / 2
        return middle, np.maximum(self.hi - middle, middle - self.lo) * (1 + 2 * EPS)

    def clip(self, lo: float, hi: float) -> IntervalArray:
        return IntervalArray(np.clip(self.lo, lo, hi), np.clip(self.hi, lo, hi))

    def hull(self, other: IntervalArray) -> IntervalArray:
        return IntervalArray(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def meet(self, other: IntervalArray) -> IntervalArray:
        return IntervalArray(np.fmax(self.lo, other.lo), np.fmin(self.hi, other.hi))

    def where(self, mask: Array, other: IntervalArray) -> IntervalArray:
        return IntervalArray(np.where(mask, self.lo, other.lo), np.where(mask, self.hi, other.hi))

    def reciprocal(self) -> IntervalArray:
        positive, negative = (self.lo >= 0) & (self.hi > 0), (self.hi <= 0) & (self.lo < 0)
        lo = np.where(positive, np.maximum(1 / self.hi - TINY, 0), -1 / np.abs(self.hi) - TINY)
        hi = np.where(negative, np.minimum(1 / self.lo + TINY, 0), 1 / np.abs(self.lo) + TINY)
        signed = positive | negative
        return self.rounded(np.where(signed, lo, -np.inf), np.where(signed, hi, np.inf))

    def power(self, q: Fraction) -> IntervalArray:
        """A fractional power is that of the positive part."""
        if q < 0:
            return self.power(-q).reciprocal()
        if q.denominator == 2:
            x = self.clip(0, np.inf)
            return self.rounded(np.sqrt(x.lo), np.sqrt(x.hi)).power(2 * q)
        if q.denominator > 2:
            return self.clip(0, np.inf).increasing("power", q)
        if q == 1:
            return self
        half = abs(self).power(Fraction(q // 2))
        return half * half * self if q % 2 else half * half

    def _coarse(self) -> IntervalArray:
        """In a large batch, ends on a grid finer than the widths: many then coincide."""
        if self.lo.size < 200:
            return self
        width = np.minimum(self.hi - self.lo, 1.0)
        step = np.ldexp(1.0, np.frexp(width)[1] - 4)
        lo, hi = np.floor(self.lo / step) * step, np.ceil(self.hi / step) * step
        return IntervalArray(lo, hi).hull(self).where(width > 1e-100, self)

    def increasing(self, op: str, q: Fraction = Fraction(1)) -> IntervalArray:
        """An increasing primitive, or the "power" q, from its values at the two ends."""
        primitive = PRIMITIVES.get(op)
        least, most = primitive.values if primitive else (0, np.inf)
        x = self._coarse() if primitive and not primitive.domain else self
        ends = np.concatenate([x.lo, x.hi])
        finite, count = np.isfinite(ends), x.lo.size
        if primitive and primitive.asymptotes == ("-1", "1"):  # far out, all ends share one value
            finite &= np.concatenate([x.lo >= -_LEVEL, x.hi <= _LEVEL])
            ends = np.clip(ends, -_LEVEL, _LEVEL)
        lower, upper = bounds_at(op, np.where(finite, ends, 0.0), q)
        lo = np.where(finite[:count], lower[:count], least)
        hi = np.where(finite[count:], upper[count:], most)
        return IntervalArray(np.fmax(lo, least), np.fmin(hi, most))

    def wave(self, op: str) -> IntervalArray:
        """sin or cos: the values at the ends, and 1 or -1 where a peak may lie between."""
        x = self._coarse().clip(-1e15, 1e15)
        lower, upper = bounds_at(op, np.stack([x.lo, x.hi]))
        slack = 8 * EPS * (x.magnitude + 1)
        shift = 0.25 if op == "sin" else 0.0
        first, last = x.lo / (2 * np.pi) - shift - slack, x.hi / (2 * np.pi) - shift + slack
        hi = np.where(np.ceil(first) <= last, 1.0, np.fmin(upper.max(axis=0), 1))
        lo = np.where(np.ceil(first - 0.5) <= last - 0.5, -1.0, np.fmax(lower.min(axis=0), -1))
        return IntervalArray(lo, hi)

    def falling(
        self, functions: Callable[[Any, int], list[Any]], count: int
    ) -> list[IntervalArray]:
        """Several nonnegative functions that all fall on [0, inf), from their balls at the ends."""
        x, size = self._coarse(), self.lo.size
        lower, upper = several_bounds_at(functions, count, np.clip(np.append(x.lo, x.hi), 0, 1e100))
        pairs = zip(lower[:, size:] * (x.hi < 1e100), upper[:, :size], strict=True)
        return [IntervalArray(np.fmax(lo, 0), np.fmin(hi, np.inf)) for lo, hi in pairs]

    def mean_value(self, op: str, slope: IntervalArray) -> IntervalArray:
        """A primitive whose slope lies in `slope`: f(x) is in f(m) + slope (x - m)."""
        middle = self.ball()[0]
        central = self.rounded(*bounds_at(op, middle))
        return central + slope * (self - IntervalArray(middle, middle))

    def gentle(self, functions: Callable[[Any, int], list[Any]], count: int) -> list[IntervalArray]:
        """Several functions whose sizes and slopes are all at most 1, from their balls midway."""
        middle, radius = self._coarse().ball()
        pairs = zip(*several_bounds_at(functions, count, middle), strict=True)
        return [self.rounded(lo, hi).widened(radius).clip(-1, 1) for lo, hi in pairs]
