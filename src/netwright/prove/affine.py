"""Affine arithmetic on rows. Symbol k lies within radii[k] of 0; every rounding is bounded."""

from dataclasses import dataclass

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.bound.polyline import WIDE_EPS, Wide
from netwright.expr.taylor import UP

_WIDE_WORK = 60_000  # products for which extended precision, which has no BLAS, is still quick


@dataclass
class Rows:
    """Values that lie within `slop` of constant + matrix @ symbols."""

    matrix: Array
    constant: Array
    slop: Array

    def __getitem__(self, rows: Array | slice) -> "Rows":
        return Rows(self.matrix[rows], self.constant[rows], self.slop[rows])

    def size(self, radii: Array) -> Array:
        return ((np.abs(self.matrix) @ radii + np.abs(self.constant) + self.slop) * UP).astype(
            float
        )

    def mapped(self, weight: Array, bias: Array, radii: Array) -> "Rows":
        sizes, count = np.abs(weight), np.count_nonzero(weight, axis=1) + 2
        terms = sizes @ (np.abs(self.matrix) @ radii)
        # Scaling by a power of two is exact, and most rows of a carry are no more than that.
        inexact = (count > 3) | (np.frexp(sizes)[0] > 0.5).any(axis=1)
        matrix, rounding = weight @ self.matrix, EPS / 2 * count * inexact * terms
        rows = np.flatnonzero(inexact)
        if 0 < len(rows) * self.matrix.size < _WIDE_WORK:
            wide = weight[rows].astype(Wide) @ self.matrix
            matrix[rows] = wide
            rounding[rows] = np.abs(wide - matrix[rows]) @ radii + WIDE_EPS * (count * terms)[rows]
        constants = sizes @ np.abs(self.constant).astype(float) + np.abs(bias).astype(float)
        slop = (sizes @ self.slop + rounding + WIDE_EPS / 2 * count * constants) * UP + TINY
        return Rows(matrix, weight @ self.constant + bias, slop)

    def minus(self, other: "Rows", radii: Array) -> "Rows":
        matrix, constant = self.matrix - other.matrix, self.constant - other.constant
        rounding = EPS * (np.abs(matrix) @ radii) + WIDE_EPS * np.abs(constant).astype(float)
        return Rows(matrix, constant, (self.slop + other.slop + rounding) * UP)

    @staticmethod
    def stack(items: list["Rows"]) -> "Rows":
        fields = zip(*((i.matrix, i.constant, i.slop) for i in items), strict=True)
        return Rows(*map(np.concatenate, fields))
