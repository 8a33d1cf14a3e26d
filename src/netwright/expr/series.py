"""Enclosures of the Taylor coefficients f^(k)(x) / k! of the smooth primitives.

Each rule takes intervals and gives the first `count` coefficients, valid for every x in them.
It is the recurrence of the differential equation in its comment, in interval arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from netwright.rigorous.interval import IntervalArray

Series: TypeAlias = "list[IntervalArray]"
_SQUARE = Fraction(2)


def integral(value: IntervalArray, slope: Series) -> Series:
    """The series of f, from f's value and the series of f'."""
    return [value] + [c * Fraction(1, k + 1) for k, c in enumerate(slope)]


def power(x: IntervalArray, count: int, q: Fraction) -> Series:
    series = [x.power(q)]  # x f' = q f
    inverse = (x if q.denominator == 1 else x.clip(0, math.inf)).reciprocal()
    for k in range(1, count):
        series.append(series[-1] * inverse * ((q - k + 1) / k))
    if q.denominator > 1:  # the positive part has a corner at 0
        series[1:] = [c.where(x.lo > 0, x.everything()) for c in series[1:]]
    return series


def exp(x: IntervalArray, count: int) -> Series:
    value = x.increasing("exp")
    return [value] + [value * Fraction(1, math.factorial(k)) for k in range(1, count)]


def logarithm(value: IntervalArray, u: IntervalArray, count: int) -> Series:
    """The series of log(u), where u is x plus a constant and `value` encloses log(u)."""
    return integral(value, power(u.clip(0, math.inf), count - 1, Fraction(-1)))


def wave(x: IntervalArray, count: int, quarter_turns: int) -> Series:
    sin, cos = x.wave("sin"), x.wave("cos")
    cycle = [sin, cos, -sin, -cos]
    return [cycle[(quarter_turns + k) % 4] * Fraction(1, math.factorial(k)) for k in range(count)]


def tanh(x: IntervalArray, count: int) -> Series:
    y = [x.increasing("tanh")]  # y' = 1 - y^2
    y.append(-(y[0].power(_SQUARE) - 1))
    for k in range(1, count - 1):
        pairs = reduce(add, (y[i] * y[k - i] for i in range((k + 1) // 2))) * 2
        square = pairs if k % 2 else pairs + y[k // 2].power(_SQUARE)
        y.append(square * Fraction(-1, k + 1))
    return y


def softplus(x: IntervalArray, count: int) -> Series:
    half = tanh(x * Fraction(1, 2), count)  # f' = (1 + tanh(x / 2)) / 2
    slope = [c * Fraction(1, 2 ** (k + 1)) for k, c in enumerate(half)]
    slope[0] += Fraction(1, 2)
    return integral(x.increasing("softplus"), slope[: count - 1])


def recurrence(
    first: IntervalArray,
    count: int,
    step: Callable[[int, IntervalArray, IntervalArray], IntervalArray],
) -> Series:
    """`count` - 1 coefficients: d[0] is `first`, and d[k + 1] is step(k, d[k], d[k - 1])."""
    d = [first * 0, first]
    for k in range(count - 2):
        d.append(step(k, d[-1], d[-2]))
    return d[1:]


def erf(x: IntervalArray, count: int) -> Series:
    bell = (-x.power(_SQUARE)).increasing("exp") * x.pi().power(Fraction(-1, 2)) * 2
    slope = recurrence(bell, count, lambda k, d, e: (x * d + e) * Fraction(-2, k + 1))  # d' = -2xd
    return integral(x.increasing("erf"), slope)


def atan(x: IntervalArray, count: int) -> Series:
    first = (x.power(_SQUARE) + 1).reciprocal()  # (1 + x^2) d = 1
    slope = recurrence(first, count, lambda k, d, e: -(x * d * 2 + e) * first)
    return integral(x.increasing("atan"), slope)


def asin(x: IntervalArray, count: int) -> Series:
    x = x.clip(-1, 1)
    inverse = (-(x.power(_SQUARE) - 1)).clip(0, 1).reciprocal()  # (1 - x^2) d' = x d

    def step(k: int, d: IntervalArray, e: IntervalArray) -> IntervalArray:
        return (x * d * (2 * k + 1) + e * k) * inverse * Fraction(1, k + 1)

    return integral(x.increasing("asin"), recurrence(inverse.power(Fraction(1, 2)), count, step))


def tanh_gain(s: IntervalArray, count: int) -> Series:
    """tanh(sqrt(s)) / sqrt(s) is sum(2 / (s + a_k)) with a_k = ((k + 1/2) pi)^2. So for s >= 0 the
    size of each coefficient falls as s grows, and their signs alternate."""
    sizes = s.clip(0, math.inf).falling(_tanh_gain_sizes, count)
    return [-size if k % 2 else size for k, size in enumerate(sizes)]


def _tanh_gain_sizes(s: Any, count: int) -> list[Any]:
    """At a ball. With g the gain, (2 s + 2 t) g' = 1 - g - (s + t) g^2 in the step t."""
    if s == 0:
        g = [s + 1]
        for k in range(1, count):
            g.append(-sum(g[i] * g[k - 1 - i] for i in range(k)) / (2 * k + 1))
        return list(map(abs, g))
    g, previous = [s.sqrt().tanh() / s.sqrt()], 0
    for k in range(count - 1):
        square = sum(g[i] * g[k - i] for i in range(k + 1))
        g.append(((k == 0) - (2 * k + 1) * g[k] - s * square - previous) / (2 * (k + 1) * s))
        previous = square
    return list(map(abs, g))


def asinh(x: IntervalArray, count: int) -> Series:
    inverse = (x.power(_SQUARE) + 1).reciprocal()  # (1 + x^2) d' = -x d

    def step(k: int, d: IntervalArray, e: IntervalArray) -> IntervalArray:
        return (x * d * (2 * k + 1) + e * k) * inverse * Fraction(-1, k + 1)

    return integral(x.increasing("asinh"), recurrence(inverse.power(Fraction(1, 2)), count, step))


def _convolved(a: Series, b: Series, k: int) -> IntervalArray:
    return reduce(add, (a[i] * b[k - i] for i in range(k + 1)))


def erfinv(x: IntervalArray, count: int) -> Series:
    y = [x.clip(-1, 1).increasing("erfinv")]  # y' = w, and w' = 2 y w^2
    w = [y[0].power(_SQUARE).increasing("exp") * x.pi().power(Fraction(1, 2)) * Fraction(1, 2)]
    squares: Series = []
    for k in range(count - 1):
        y.append(w[k] * Fraction(1, k + 1))
        squares.append(_convolved(w, w, k))
        w.append(_convolved(y, squares, k) * Fraction(2, k + 1))
    return y


def _zetas(x: Any, count: int) -> list[Any]:
    return [(x * 0 + k).zeta(x) for k in range(2, count + 2)]


def lgamma(x: IntervalArray, count: int, order: int) -> Series:
    """Of a derivative of lgamma. From k = 2 on, lgamma's coefficient is (-1)^k zeta(k, x) / k."""
    x = x.clip(0, math.inf)
    slope, zetas = x.increasing("digamma"), x.falling(_zetas, count + order)
    terms = [x.mean_value("lgamma", slope), slope]
    terms += [zeta * Fraction((-1) ** k, k) for k, zeta in enumerate(zetas, 2)]
    return [terms[k + order] * math.perm(k + order, order) for k in range(count)]


def _bessels(x: Any, count: int) -> list[Any]:
    return [x.bessel_j(n) for n in range(count)]


def bessel(x: IntervalArray, count: int, order: int) -> Series:
    """2 J_n' = J_(n-1) - J_(n+1), and J_(-1) = -J_1. No J_n is above 1 in size or in slope."""
    rows, terms = x.gentle(_bessels, count + order + 1), []
    for k in range(count):
        terms.append(rows[order] * Fraction(1, 2**k * math.factorial(k)))
        rows = [a - b for a, b in zip([-rows[1], *rows], rows[1:], strict=False)]
    return terms
