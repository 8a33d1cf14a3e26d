"""The model of floating point: fl(a op b) = (a op b)(1 + d) + e, with |d| <= u and |e| <= tiny.

The checker's own arithmetic is float64, with u = EPS / 2. Its bounds are themselves rounded,
so each one that is computed passes through a function here, which moves it upward.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from netwright.arrays import EPS, TINY, Array, limits_of, norm

UP = 1 + 2.0**-36  # covers up to 60,000 roundings of nonnegative terms; longer sums use `dot_up`


def up(bound: Any) -> Any:
    """At least the true value of a short formula in nonnegative numbers, given its rounded one."""
    return bound * UP + TINY


def dot_up(sizes: Array, radii: Array) -> Array:
    """At least sizes @ radii, for nonnegative arrays of any length."""
    return (sizes @ radii) * (UP + EPS * sizes.shape[-1]) + TINY


def norm_up(values: ArrayLike, axis: int = -1) -> Array:
    """At least the Euclidean norm. Each hypot errs by less than 2 EPS."""
    return norm(values, axis) * (UP + 2 * EPS * np.shape(values)[axis]) + TINY


@dataclass(frozen=True)
class Arithmetic:
    """The floating point that a network runs in."""

    eps: float  # 2 u
    tiny: float  # the error of an underflow, even one that flushes to zero
    largest: float  # nothing overflows below this
    input_roundings: float = 1  # more where a clamp may move a point that is on a round edge

    @staticmethod
    def of(dtype: DTypeLike) -> "Arithmetic":
        limits = limits_of(dtype)
        return Arithmetic(float(limits.eps), max(float(limits.tiny), TINY), float(limits.max) / 4)

    def gamma(self, count: Array) -> Array:
        """Higham's gamma_n = n u / (1 - n u): the relative error of n roundings in a row."""
        product = count * (self.eps / 2)
        return np.where(product < 0.5, product / (1 - np.minimum(product, 0.5)), np.inf)

    def conversion_error(self, sizes: Array) -> Array:
        """Of real numbers this large, when they are rounded to this type."""
        return np.where(
            sizes < self.largest,
            up(sizes * (self.input_roundings * self.eps / 2)) + self.tiny,
            np.inf,
        )

    def layer_error(self, weight: Array, bias: Array, sizes: Array) -> Array:
        """At least |fl(weight @ v + bias) - (weight @ v + bias)|, for columns of |v| <= sizes.

        Each product rounds once, unless its weight is a power of two. A sum of n terms that
        are not 0 rounds each at most n - 1 times. That holds in any order, fused or not.
        """
        magnitudes = np.abs(weight)
        count = (weight != 0) @ (sizes != 0).astype(float) + (bias != 0)[:, None]
        products = dot_up(magnitudes * ~is_power_of_two(weight), sizes) * (self.eps / 2)
        terms = dot_up(magnitudes, sizes) + np.abs(bias)[:, None] + products
        error = products + self.gamma(np.maximum(count - 1, 0)) * terms + 4 * count * self.tiny
        return np.where(terms < self.largest, up(error), np.inf)


def is_power_of_two(weight: Array) -> Array:
    """Or 0, or the negative of one. Multiplying or dividing by it is exact, but for underflow."""
    return np.abs(np.frexp(weight)[0]) <= 0.5
