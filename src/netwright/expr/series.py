"""Enclosures of the Taylor coefficients f^(k)(x) / k! of the smooth primitives.

Each rule takes intervals and gives the first `count` coefficients, valid for every x in them.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np

from netwright.expr.interval import Intervals

Series = list[Intervals]
_ABOVE_HALF_PI = 1.5707963267948968
_SQUARE = Fraction(2)


def pi(count: int) -> Intervals:
    return Intervals(np.full(count, math.pi), np.full(count, math.nextafter(math.pi, 4)))


def _integrate(value: Intervals, slope: Series) -> Series:
    return [value] + [c * Fraction(1, k + 1) for k, c in enumerate(slope)]


def power(x: Intervals, count: int, q: Fraction) -> Series:
    series = [x.power(q)]
    inverse = (x if q.denominator == 1 else x.clip(0, np.inf)).reciprocal()
    for k in range(1, count):
        series.append(series[-1] * inverse * ((q - k + 1) / k))
    if q.denominator > 1:  # the positive part has a corner at 0
        series[1:] = [
            c.where(x.lo > 0, Intervals(x.lo - np.inf, x.hi + np.inf)) for c in series[1:]
        ]
    return series


def _exp(x: Intervals, count: int) -> Series:
    value = x.increasing("exp", 0, np.inf)
    return [value] + [value * Fraction(1, math.factorial(k)) for k in range(1, count)]


def _log(x: Intervals, count: int) -> Series:
    x = x.clip(0, np.inf)
    return _integrate(x.increasing("log", -np.inf, np.inf), power(x, count - 1, Fraction(-1)))


def _wave(start: int) -> Callable[[Intervals, int], Series]:
    def rule(x: Intervals, count: int) -> Series:
        sin, cos = x.wave("sin"), x.wave("cos")
        cycle = [sin, cos, -sin, -cos]
        return [cycle[(start + k) % 4] * Fraction(1, math.factorial(k)) for k in range(count)]

    return rule


def _tanh(x: Intervals, count: int) -> Series:
    y = [x.increasing("tanh", -1, 1)]  # y' = 1 - y^2
    y.append(-(y[0].power(_SQUARE) - 1))
    for k in range(1, count - 1):
        pairs = reduce(add, (y[i] * y[k - i] for i in range((k + 1) // 2))) * 2
        square = pairs if k % 2 else pairs + y[k // 2].power(_SQUARE)
        y.append(square * Fraction(-1, k + 1))
    return y


def _softplus(x: Intervals, count: int) -> Series:
    slope = [c * Fraction(1, 2 ** (k + 1)) for k, c in enumerate(_tanh(x * Fraction(1, 2), count))]
    slope[0] += Fraction(1, 2)
    return _integrate(x.increasing("softplus", 0, np.inf), slope[: count - 1])


def _recur(
    first: Intervals, count: int, step: Callable[[int, Intervals, Intervals], Intervals]
) -> Series:
    d = [first * 0, first]
    for k in range(count - 2):
        d.append(step(k, d[-1], d[-2]))
    return d[1:]


def _erf(x: Intervals, count: int) -> Series:
    bell = (-x.power(_SQUARE)).increasing("exp", 0, 1) * pi(x.lo.size).power(Fraction(-1, 2)) * 2
    slope = _recur(bell, count, lambda k, d, e: (x * d + e) * Fraction(-2, k + 1))  # d' = -2xd
    return _integrate(x.increasing("erf", -1, 1), slope)


def _atan(x: Intervals, count: int) -> Series:
    first = (x.power(_SQUARE) + 1).reciprocal()  # (1 + x^2) d = 1
    slope = _recur(first, count, lambda k, d, e: -(x * d * 2 + e) * first)
    return _integrate(x.increasing("atan", -_ABOVE_HALF_PI, _ABOVE_HALF_PI), slope)


def _asin(x: Intervals, count: int) -> Series:
    x = x.clip(-1, 1)
    inverse = (-(x.power(_SQUARE) - 1)).clip(0, 1).reciprocal()  # (1 - x^2) d' = x d

    def step(k: int, d: Intervals, e: Intervals) -> Intervals:
        return (x * d * (2 * k + 1) + e * k) * inverse * Fraction(1, k + 1)

    slope = _recur(inverse.power(Fraction(1, 2)), count, step)
    return _integrate(x.increasing("asin", -_ABOVE_HALF_PI, _ABOVE_HALF_PI), slope)


RULES: dict[str, Callable[[Intervals, int], Series]] = {
    "exp": _exp,
    "log": _log,
    "sin": _wave(0),
    "cos": _wave(1),
    "tanh": _tanh,
    "softplus": _softplus,
    "erf": _erf,
    "atan": _atan,
    "asin": _asin,
}
