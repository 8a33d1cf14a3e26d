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
    pairs: Array  # rows (i, j, k): monomial i times monomial j is monomial k; by k
    squares: Array  # the index of each t_k^2; none below order 2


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
    pairs = [*sorted(pairs, key=lambda row: row[2]), (0, 0, -1)]  # the last ends a loop
    squares = np.array([index[k, k] for k in range(dimension) if order > 1], dtype=np.int64)
    exponents = np.array([[m.count(k) for m in monomials] for k in range(dimension)])
    return Basis(dimension, order, exponents.sum(axis=0), exponents, np.array(pairs), squares)


def _horner(shape: Basis, *operands: Array) -> tuple[Array, Array]:
    from netwright.rigorous.horner import horner  # which imports Numba

    return horner(list(operands), shape.degrees, shape.pairs)


@jit
def _settle(
    c: Array, remainder: Array, lo: Array, hi: Array, squares: Array, low: Array, high: Array
) -> None:
    """Meet [lo, hi] with the polynomial's range. A model worse than that becomes a constant."""
    size, count = c.shape
    for i in range(1, size):
        for k in range(count):
            high[k] += abs(c[i, k])
    for k in range(count):
        below = above = spread = high[k]
        for d in range(len(squares)):  # a t + b t^2 has an exact range
            a, bend = abs(c[1 + d, k]), c[squares[d], k]
            b = abs(bend)
            saved = a + b - (a * (a / (4 * b)) if a < 2 * b else a - b)
            below, above = below - saved * (bend > 0), above - saved * (bend <= 0)
        slack = remainder[k] * UP + (spread * (size + 8 * len(squares) + 8) + abs(c[0, k])) * EPS
        least, most = c[0, k] - (below + slack + TINY), c[0, k] + (above + slack + TINY)
        least, most = least if least > lo[k] else lo[k], most if most < hi[k] else hi[k]
        low[k], high[k] = least, most
        if not slack < np.inf or remainder[k] > (most - least) / 2:
            for i in range(size):
                c[i, k] = 0.0
            c[0, k] = middle = least / 2 + most / 2 if most - least < np.inf else 0.0
            below, above = middle - least, most - middle
            remainder[k] = (below if below > above else above) * UP + TINY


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
        lo, hi = np.empty(remainder.size), np.zeros(remainder.size)
        _settle(coefficients, remainder, known.lo, known.hi, shape.squares, lo, hi)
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
        result, remainder = _horner(shape, *factors, nothing)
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
        addends = np.ascontiguousarray(series[-2::-1])
        return _horner(self.basis, leading, np.zeros_like(remainder), shifted, remainder, addends)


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
