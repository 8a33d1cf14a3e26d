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

from netwright.arrays import EPS, TINY, Array, jit
from netwright.expr.interval import Intervals

UP = 1 + 2.0**-36  # covers the roundings in a sum of up to 60,000 nonnegative terms


@dataclass(frozen=True, eq=False)
class Basis:
    """Monomials up to a total degree: 1, then t_0 ... t_(d-1), then the rest by degree."""

    dimension: int
    order: int
    degrees: Array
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
    return Basis(dimension, order, np.array([len(m) for m in monomials]), np.array(pairs), squares)


@jit
def _horner(
    a: Array, a_rest: Array, b: Array, b_rest: Array, addends: Array, degrees: Array, pairs: Array
) -> tuple[Array, Array]:
    """For each row c of `addends` in turn, a <- a * b + c. Works on 64 cells at a time."""
    size, count = a.shape
    order = degrees[-1]
    result, rest = np.empty_like(a), np.empty(count)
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
            rest[start + p] = a_rest[start + p]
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
                carried = rest[k] * (y_tail[0, p] + b_rest[k]) + b_rest[k] * norm
                rest[k] = (dropped + rounding + carried) * UP + TINY
            x, z = z, x
        for i in range(size):
            for p in range(n):
                result[i, start + p] = x[i, p]
    return result, rest


@jit
def _settle(c: Array, rest: Array, lo: Array, hi: Array, squares: Array) -> tuple[Array, Array]:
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
        slack = rest[k] * UP + spread[k] * (size + 8 * squares.size + 8) * EPS + abs(c[0, k]) * EPS
        low[k], high[k] = lo[k], hi[k]
        if slack < np.inf:
            low[k] = max(lo[k], c[0, k] - (below + slack + TINY))
            high[k] = min(hi[k], c[0, k] + (above + slack + TINY))
        width = high[k] - low[k]
        if not slack < np.inf or rest[k] > width / 2:
            c[:, k] = 0.0
            c[0, k] = low[k] / 2 + high[k] / 2 if width < np.inf else 0.0
            rest[k] = max(high[k] - c[0, k], c[0, k] - low[k]) * UP + TINY
    return low, high


@dataclass(frozen=True, eq=False)
class Model:
    basis: Basis
    coefficients: Array  # (monomials, cells)
    rest: Array
    range: Intervals

    @staticmethod
    def make(
        shape: Basis, coefficients: Array, rest: Array, known: Intervals | None = None
    ) -> Model:
        """Takes over both arrays."""
        if known is None:
            known = Intervals(np.full(rest.size, -np.inf), np.full(rest.size, np.inf))
        lo, hi = _settle(coefficients, rest, known.lo, known.hi, shape.squares)
        return Model(shape, coefficients, rest, Intervals(lo, hi))

    @staticmethod
    def constant(shape: Basis, values: Intervals) -> Model:
        coefficients = np.zeros((shape.degrees.size, values.lo.size))
        coefficients[0], rest = values.ball()
        return Model(shape, coefficients, rest, values)

    @staticmethod
    def coordinates(lo: Array, hi: Array, order: int) -> list[Model]:
        """The coordinates of cells whose corners are the rows of `lo` and `hi`."""
        shape, models = basis(lo.shape[1], order), []
        for k in range(lo.shape[1]):
            side = Intervals(lo[:, k].copy(), hi[:, k].copy())
            coefficients = np.zeros((shape.degrees.size, len(lo)))
            coefficients[0], coefficients[1 + k] = side.ball()
            models.append(Model(shape, coefficients, np.zeros(len(lo)), side))
        return models

    @cached_property
    def norm(self) -> Array:
        total: Array = np.abs(self.coefficients).sum(axis=0)
        return total

    def __add__(self, other: Model) -> Model:
        total = self.coefficients + other.coefficients
        rest = (self.rest + other.rest + EPS / 2 * np.abs(total).sum(axis=0)) * UP
        return Model.make(self.basis, total, rest, self.range + other.range)

    def __neg__(self) -> Model:
        return Model(self.basis, -self.coefficients, self.rest, -self.range)

    def __sub__(self, other: Model) -> Model:
        return self + -other

    def __mul__(self, other: Model) -> Model:
        nothing, shape = np.zeros((1, self.rest.size)), self.basis
        factors = self.coefficients, self.rest, other.coefficients, other.rest
        result, rest = _horner(*factors, nothing, shape.degrees, shape.pairs)
        known = abs(self.range) * abs(self.range) if other is self else self.range * other.range
        return Model.make(shape, result, rest, known)

    def times(self, factor: Intervals) -> Model:
        middle, radius = factor.ball()
        rest = (
            self.rest * factor.magnitude + self.norm * (radius + EPS * np.abs(middle))
        ) * UP + TINY
        return Model.make(self.basis, self.coefficients * middle, rest, self.range * factor)

    def within(self, known: Intervals, extra: Array | float = 0.0) -> Model:
        """A model of a function that lies in `known`, and within `extra` of this one."""
        return Model.make(self.basis, self.coefficients.copy(), (self.rest + extra) * UP, known)

    def where(self, mask: Array, other: Model) -> Model:
        coefficients = np.where(mask, self.coefficients, other.coefficients)
        rest = np.where(mask, self.rest, other.rest)
        return Model(self.basis, coefficients, rest, self.range.where(mask, other.range))

    def polynomial(self, centre: Array, series: Array) -> tuple[Array, Array]:
        """Coefficients and remainder of sum(series[k] * (self - centre)^k)."""
        shifted = self.coefficients.copy()
        shifted[0] -= centre
        rest = (self.rest + EPS * np.abs(shifted[0])) * UP
        leading = np.zeros_like(shifted)
        leading[0] = series[-1]
        addends, shape = np.ascontiguousarray(series[-2::-1]), self.basis
        result: tuple[Array, Array] = _horner(
            leading, np.zeros_like(rest), shifted, rest, addends, shape.degrees, shape.pairs
        )
        return result


@dataclass(frozen=True, eq=False)
class Stack:
    """Several models on the same cells: coefficients are (monomials, models, cells)."""

    basis: Basis
    coefficients: Array
    rest: Array

    @staticmethod
    def of(models: list[Model]) -> Stack:
        coefficients = np.stack([m.coefficients for m in models], axis=1)
        return Stack(models[0].basis, coefficients, np.stack([m.rest for m in models]))

    def affine(self, weight: Array, bias: Array) -> Stack:
        """weight @ models + bias. A sum of n products errs by at most (n + 1) EPS / 2 times
        the sum of their sizes, in any order."""
        coefficients = weight @ self.coefficients
        coefficients[0] += bias[:, None]
        rounding = EPS / 2 * (np.count_nonzero(weight, axis=1) + 2)[:, None]
        size = np.abs(weight) @ np.abs(self.coefficients).sum(axis=0) + np.abs(bias)[:, None]
        rest = np.abs(weight) @ np.minimum(self.rest, 1e300) + rounding * size
        unbounded = (weight != 0) @ ~(self.rest < 1e300)
        rest = np.where(unbounded, np.inf, rest * (UP + rounding) + TINY)
        return Stack(self.basis, coefficients, rest)

    def flat(self, rows: slice = slice(None)) -> Model:
        """Some of the models as one, with their cells end to end."""
        coefficients = self.coefficients[:, rows].reshape(self.basis.degrees.size, -1).copy()
        return Model.make(self.basis, coefficients, self.rest[rows].flatten())

    def models(self) -> list[Model]:
        return [self.flat(slice(k, k + 1)) for k in range(len(self.rest))]

    @staticmethod
    def interleave(parts: list[Model], cells: int) -> Stack:
        """The inverse of flat(slice(k, None, len(parts))) for each k."""
        size = parts[0].basis.degrees.size
        coefficients = np.stack([p.coefficients.reshape(size, -1, cells) for p in parts], axis=2)
        rest = np.stack([p.rest.reshape(-1, cells) for p in parts], axis=1)
        return Stack(parts[0].basis, coefficients.reshape(size, -1, cells), rest.reshape(-1, cells))
