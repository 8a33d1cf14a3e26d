"""Taylor models: on each cell, a polynomial and a bound on the function's distance from it.

The polynomial is in coordinates t that run over [-1, 1] across the cell. Its coefficients are
floats, and every rounding of them is bounded and added to the remainder. An interval `range`
rides along: it keeps signs and one-sided bounds where the polynomial says nothing.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.jit import jit
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP


@dataclass(frozen=True, eq=False)
class Basis:
    """Monomials up to a total degree: 1, then t_0 ... t_(d-1), then the others by degree."""

    dimension: int
    order: int
    degrees: Array
    exponents: Array  # a row for each coordinate
    pairs: Array  # rows (i, j, k): monomial i times monomial j is monomial k
    squares: Array  # the index of each t_k^2, or 0 below order 2


@cache
def basis(dimension: int, order: int) -> Basis:
    monomials = [
        m
        for d in range(order + 1)
        for m in itertools.combinations_with_replacement(range(dimension), d)
    ]
    index = {m: k for k, m in enumerate(monomials)}
    pairs = [
        (i, j, index[tuple(sorted(a + b))])
        for a, i in index.items()
        for b, j in index.items()
        if len(a) + len(b) <= order
    ]
    squares = np.array([index.get((k, k), 0) for k in range(dimension)], dtype=np.int64)
    exponents = np.array([[m.count(k) for m in monomials] for k in range(dimension)])
    return Basis(dimension, order, exponents.sum(axis=0), exponents, np.array(pairs), squares)


@jit
def _horner(
    a: Array,
    a_remainder: Array,
    b: Array,
    b_remainder: Array,
    addends: Array,
    degrees: Array,
    pairs: Array,
) -> tuple[Array, Array]:
    """For each row c of `addends` in turn, a <- a * b + c. Works on 64 cells at a time."""
    size, count = a.shape
    order = degrees[-1]
    result, remainder = np.empty_like(a), np.empty(count)
    x, y, z = np.zeros((size, 64)), np.zeros((size, 64)), np.zeros((size, 64))
    x_norm, y_tail = np.zeros((order + 1, 64)), np.zeros((order + 2, 64))
    for start in range(0, count, 64):
        n = min(64, count - start)
        y_tail[:] = 0
        for i in range(size):
            for p in range(n):
                x[i, p], y[i, p] = a[i, start + p], b[i, start + p]
                y_tail[degrees[i], p] += abs(y[i, p])
        for d in range(order - 1, -1, -1):
            for p in range(n):
                y_tail[d, p] += y_tail[d + 1, p]
        for p in range(n):
            remainder[start + p] = a_remainder[start + p]
        for row in range(addends.shape[0]):
            x_norm[:] = 0
            z[:] = 0
            for i in range(size):
                for p in range(n):
                    x_norm[degrees[i], p] += abs(x[i, p])
            for m in range(pairs.shape[0]):
                left, right, into = x[pairs[m, 0]], y[pairs[m, 1]], z[pairs[m, 2]]
                for p in range(n):
                    into[p] += left[p] * right[p]
            for p in range(n):
                k = start + p
                z[0, p] += addends[row, k]
                norm, dropped = 0.0, 0.0
                for d in range(order + 1):
                    norm += x_norm[d, p]
                    dropped += x_norm[d, p] * y_tail[order - d + 1, p]
                # The constant term is one product and one sum; the others have `size` at most.
                constant = x_norm[0, p] * abs(y[0, p])
                varying = (norm * y_tail[0, p] * (1 + 4 * size * EPS) - constant) * size
                rounding = EPS * (constant + abs(z[0, p]) + varying)
                carried = remainder[k] * (y_tail[0, p] + b_remainder[k]) + b_remainder[k] * norm
                remainder[k] = (dropped + rounding + carried) * UP + TINY
            x, z = z, x
        for i in range(size):
            for p in range(n):
                result[i, start + p] = x[i, p]
    return result, remainder


@jit
def _settle(
    c: Array, remainder: Array, lo: Array, hi: Array, squares: Array
) -> tuple[Array, Array]:
    """Meet [lo, hi] with the polynomial's range. A model worse than that becomes a constant."""
    size, count = c.shape
    low, high, spread = np.empty(count), np.empty(count), np.zeros(count)
    for i in range(1, size):
        for k in range(count):
            spread[k] += abs(c[i, k])
    for k in range(count):
        below = above = spread[k]
        for d in range(squares.size):
            if squares[d]:  # a t + b t^2 has an exact range
                a, b = abs(c[1 + d, k]), abs(c[squares[d], k])
                saved = a + b - (a * (a / (4 * b)) if a < 2 * b else a - b)
                if c[squares[d], k] > 0:
                    below -= saved
                else:
                    above -= saved
        slack = (
            remainder[k] * UP + spread[k] * (size + 8 * squares.size + 8) * EPS + abs(c[0, k]) * EPS
        )
        low[k], high[k] = lo[k], hi[k]
        if slack < np.inf:
            low[k] = max(lo[k], c[0, k] - (below + slack + TINY))
            high[k] = min(hi[k], c[0, k] + (above + slack + TINY))
        width = high[k] - low[k]
        if not slack < np.inf or remainder[k] > width / 2:
            c[:, k] = 0.0
            c[0, k] = low[k] / 2 + high[k] / 2 if width < np.inf else 0.0
            remainder[k] = max(high[k] - c[0, k], c[0, k] - low[k]) * UP + TINY
    return low, high


@dataclass(frozen=True, eq=False)
class TaylorModel:
    basis: Basis
    coefficients: Array  # (monomials, cells)
    remainder: Array
    range: IntervalArray

    @staticmethod
    def make(
        shape: Basis, coefficients: Array, remainder: Array, known: IntervalArray | None = None
    ) -> TaylorModel:
        """Takes over both arrays."""
        if known is None:
            known = IntervalArray(np.full(remainder.size, -np.inf), np.full(remainder.size, np.inf))
        lo, hi = _settle(coefficients, remainder, known.lo, known.hi, shape.squares)
        return TaylorModel(shape, coefficients, remainder, IntervalArray(lo, hi))

    @staticmethod
    def constant(shape: Basis, values: IntervalArray) -> TaylorModel:
        coefficients = np.zeros((shape.degrees.size, values.lo.size))
        coefficients[0], remainder = values.ball()
        return TaylorModel(shape, coefficients, remainder, values)

    @staticmethod
    def coordinates(lo: Array, hi: Array, order: int) -> list[TaylorModel]:
        """The coordinates of cells whose corners are the rows of `lo` and `hi`."""
        shape, models = basis(lo.shape[1], order), []
        for k in range(lo.shape[1]):
            side = IntervalArray(lo[:, k].copy(), hi[:, k].copy())
            coefficients = np.zeros((shape.degrees.size, len(lo)))
            coefficients[0], coefficients[1 + k] = side.ball()
            models.append(TaylorModel(shape, coefficients, np.zeros(len(lo)), side))
        return models

    @cached_property
    def norm(self) -> Array:
        total: Array = np.abs(self.coefficients).sum(axis=0)
        return total

    def __add__(self, other: TaylorModel) -> TaylorModel:
        total = self.coefficients + other.coefficients
        remainder = (self.remainder + other.remainder + EPS / 2 * np.abs(total).sum(axis=0)) * UP
        return TaylorModel.make(self.basis, total, remainder, self.range + other.range)

    def __neg__(self) -> TaylorModel:
        return TaylorModel(self.basis, -self.coefficients, self.remainder, -self.range)

    def __sub__(self, other: TaylorModel) -> TaylorModel:
        return self + -other

    def __mul__(self, other: TaylorModel) -> TaylorModel:
        nothing, shape = np.zeros((1, self.remainder.size)), self.basis
        factors = self.coefficients, self.remainder, other.coefficients, other.remainder
        result, remainder = _horner(*factors, nothing, shape.degrees, shape.pairs)
        known = abs(self.range) * abs(self.range) if other is self else self.range * other.range
        return TaylorModel.make(shape, result, remainder, known)

    def times(self, factor: IntervalArray) -> TaylorModel:
        middle, radius = factor.ball()
        remainder = (
            self.remainder * factor.magnitude + self.norm * (radius + EPS * np.abs(middle))
        ) * UP + TINY
        return TaylorModel.make(
            self.basis, self.coefficients * middle, remainder, self.range * factor
        )

    def within(self, known: IntervalArray, extra: Array | float = 0.0) -> TaylorModel:
        """A model of a function that lies in `known`, and within `extra` of this one."""
        return TaylorModel.make(
            self.basis, self.coefficients.copy(), (self.remainder + extra) * UP, known
        )

    def where(self, mask: Array, other: TaylorModel) -> TaylorModel:
        coefficients = np.where(mask, self.coefficients, other.coefficients)
        remainder = np.where(mask, self.remainder, other.remainder)
        return TaylorModel(self.basis, coefficients, remainder, self.range.where(mask, other.range))

    def polynomial(self, centre: Array, series: Array) -> tuple[Array, Array]:
        """Coefficients and remainder of sum(series[k] * (self - centre)^k)."""
        shifted = self.coefficients.copy()
        shifted[0] -= centre
        remainder = (self.remainder + EPS * np.abs(shifted[0])) * UP
        leading = np.zeros_like(shifted)
        leading[0] = series[-1]
        addends, shape = np.ascontiguousarray(series[-2::-1]), self.basis
        result: tuple[Array, Array] = _horner(
            leading,
            np.zeros_like(remainder),
            shifted,
            remainder,
            addends,
            shape.degrees,
            shape.pairs,
        )
        return result


@dataclass(frozen=True, eq=False)
class TaylorStack:
    """Several models on the same cells: coefficients are (monomials, models, cells)."""

    basis: Basis
    coefficients: Array
    remainder: Array

    @staticmethod
    def of(models: list[TaylorModel]) -> TaylorStack:
        coefficients = np.stack([m.coefficients for m in models], axis=1)
        return TaylorStack(models[0].basis, coefficients, np.stack([m.remainder for m in models]))

    def affine(self, weight: Array, bias: Array) -> TaylorStack:
        """weight @ models + bias. A sum of n products errs by at most (n + 1) EPS / 2 times
        the sum of their sizes, in any order."""
        coefficients = weight @ self.coefficients
        coefficients[0] += bias[:, None]
        rounding = EPS / 2 * (np.count_nonzero(weight, axis=1) + 2)[:, None]
        size = np.abs(weight) @ np.abs(self.coefficients).sum(axis=0) + np.abs(bias)[:, None]
        remainder = np.abs(weight) @ np.minimum(self.remainder, 1e300) + rounding * size
        unbounded = (weight != 0) @ ~(self.remainder < 1e300)
        remainder = np.where(unbounded, np.inf, remainder * (UP + rounding) + TINY)
        return TaylorStack(self.basis, coefficients, remainder)

    def flat(self, rows: slice = slice(None)) -> TaylorModel:
        """Some of the models as one, with their cells end to end."""
        coefficients = self.coefficients[:, rows].reshape(self.basis.degrees.size, -1).copy()
        return TaylorModel.make(self.basis, coefficients, self.remainder[rows].flatten())

    def models(self) -> list[TaylorModel]:
        return [self.flat(slice(k, k + 1)) for k in range(len(self.remainder))]

    @staticmethod
    def interleave(parts: list[TaylorModel], cells: int) -> TaylorStack:
        """The inverse of flat(slice(k, None, len(parts))) for each k."""
        size = parts[0].basis.degrees.size
        coefficients = np.stack([p.coefficients.reshape(size, -1, cells) for p in parts], axis=2)
        remainder = np.stack([p.remainder.reshape(-1, cells) for p in parts], axis=1)
        return TaylorStack(
            parts[0].basis, coefficients.reshape(size, -1, cells), remainder.reshape(-1, cells)
        )
