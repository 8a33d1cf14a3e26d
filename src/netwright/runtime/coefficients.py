"""Short polynomials for elementary functions, for back ends that lack them."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from netwright.expr.arb import exactly, precision

ERF_IS_1 = 3.92  # from here on, in float32
_ERF_DEGREE = 6


@cache
def interpolant(function: Callable[[Any], Any], lo: float, hi: float, count: int) -> list[float]:
    """Monomial coefficients of the interpolant at Chebyshev points, from exact arithmetic."""
    with precision(400):
        angles = (math.pi * (k + 0.4999) / count for k in range(count))
        nodes = [exactly((lo + hi) / 2 + (hi - lo) / 2 * math.cos(angle)) for angle in angles]
        c = [function(x) for x in nodes]
        for j in range(1, count):
            for k in range(count - 1, j - 1, -1):
                c[k] = (c[k] - c[k - 1]) / (nodes[k] - nodes[k - j])
        for j in range(count - 2, -1, -1):
            for k in range(j, count - 1):
                c[k] -= nodes[j] * c[k + 1]
        return [float(x) for x in c]


def _erf_ratio(shifted: Any) -> Any:
    x = (shifted + 2).sqrt()
    return x.erf() / x


def _erfc_scaled(shifted: Any) -> Any:
    x = 1 / (shifted + 0.33)
    return x.erfc() * (x * x).exp()


def erf_near() -> list[float]:
    """erf(x) / x for |x| <= 2, in powers of x^2 - 2."""
    return interpolant(_erf_ratio, -2, 2, 17)


def erf_far() -> list[float]:
    """erfc(x) exp(x^2) for 2 <= x <= 6, in powers of 1 / x - 0.33."""
    return interpolant(_erfc_scaled, -0.17, 0.17, 15)


@cache
def erf_rational() -> tuple[list[float], list[float]]:
    """For float32: P and Q with erf(x) near x P(x^2) / Q(x^2), for |x| <= ERF_IS_1."""
    count = 2 * _ERF_DEGREE + 1
    x = ERF_IS_1 * np.cos(np.pi / 2 * (np.arange(count) + 0.5) / count)
    ratios, powers = np.array([math.erf(v) / v for v in x]), np.vander(x**2, _ERF_DEGREE + 1, True)
    solved = np.linalg.solve(np.hstack([powers, -ratios[:, None] * powers[:, 1:]]), ratios).tolist()
    return solved[: _ERF_DEGREE + 1], [1.0, *solved[_ERF_DEGREE + 1 :]]
