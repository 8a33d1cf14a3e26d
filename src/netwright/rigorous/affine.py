"""Affine arithmetic on rows of values (Comba and Stolfi), with every rounding bounded.

Each size here is a *pair*, along a last axis. Entry EXACT bounds it when the network runs in
exact arithmetic, and the sum of both entries bounds it when the network runs in its dtype.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from netwright.arrays import EPS, TINY, Array, norm, sparse_product
from netwright.rigorous import wide
from netwright.rigorous.rounding import UP, dot_up, is_power_of_two

EXACT, ROUNDING = 0, 1
_WIDE_WORK = 200_000  # products for which double-double, which has no BLAS, is still quick


def pair(exact: ArrayLike, rounding: ArrayLike = 0.0) -> Array:
    result = np.empty((*np.shape(exact), 2))
    result[..., EXACT], result[..., ROUNDING] = exact, rounding
    return result


def explained(rows: Array, basis: Array, radii: Array) -> tuple[Array, Array]:
    """For double-double matrices: weights with which the basis nearly adds up to each row, and a
    bound on |rows - weights @ basis| @ radii, but for underflow. Any weights would be sound."""
    scaled, wanted = basis[..., 0] * radii, rows[..., 0] * radii
    norms = norm(scaled)
    norms[norms <= 1e-13 * norms.max()] = np.inf
    share = wanted @ np.linalg.pinv(scaled / norms[:, None], 1e-9)
    share[np.abs(share) <= EPS * np.abs(wanted).sum(axis=1)[:, None]] = 0
    share /= norms
    leftover = wide.size(wide.add(rows, -wide.matmul(share, basis)))
    terms = wide.size(rows) + np.abs(share) @ wide.size(basis)
    return share, dot_up(leftover + (len(basis) + 3) * wide.ERROR * terms, radii)


@dataclass
class Rows:
    """Values within `remainder` of constant + matrix @ symbols, where |symbols| <= radii.

    The constants are double-doubles, since a carry's weights cancel nearly all of them.
    """

    matrix: Array
    constant: Array
    remainder: Array

    def __getitem__(self, rows: Array | slice) -> "Rows":
        return Rows(self.matrix[rows], self.constant[rows], self.remainder[rows])

    def size(self, radii: Array) -> Array:
        """At least each row's absolute value."""
        total = dot_up(np.abs(self.matrix), radii) + self.remainder
        total[:, EXACT] += wide.size(self.constant)
        return total * UP

    def mapped(self, weight: Array, bias: Array, radii: Array) -> "Rows":
        """weight @ rows + bias, for a double-double bias. A sum of n products errs by at most
        (n + 2) u times the sum of their sizes."""
        sizes, count = np.abs(weight), (np.count_nonzero(weight, axis=1) + 2)[:, None]
        terms = count * (sizes @ dot_up(np.abs(self.matrix), radii))
        # Scaling by a power of two is exact, and most rows of a carry are no more than that.
        inexact = (count[:, 0] > 3) | ~is_power_of_two(weight).all(axis=1)
        matrix, rounding = sparse_product(weight, self.matrix), EPS / 2 * terms * inexact[:, None]
        rows = np.flatnonzero(inexact)
        if 0 < len(rows) * self.matrix.size < _WIDE_WORK:
            exact = wide.matmul(weight[rows], wide.of(self.matrix))
            matrix[rows] = exact[..., 0]
            rounding[rows] = dot_up(np.abs(exact[..., 1]), radii) + wide.ERROR * terms[rows]
        constants = sizes @ wide.size(self.constant) + wide.size(bias)
        rounding[:, EXACT] += wide.ERROR * count[:, 0] * constants
        underflow = TINY * (1 + radii.sum())  # of the matrix's entries
        remainder = (dot_up(sizes, self.remainder) + rounding + underflow) * UP
        return Rows(matrix, wide.add(wide.matmul(weight, self.constant), bias), remainder)

    def shifted(self, shift: Array) -> "Rows":
        """rows + shift, for a double-double shift."""
        rounding = wide.ERROR * (wide.size(self.constant) + wide.size(shift))
        remainder = (self.remainder + pair(rounding)) * UP
        return Rows(self.matrix, wide.add(self.constant, shift), remainder)

    def minus(self, other: "Rows", radii: Array) -> "Rows":
        matrix = self.matrix - other.matrix
        remainder = self.remainder + other.remainder + EPS * dot_up(np.abs(matrix), radii)
        return Rows(matrix, self.constant, remainder).shifted(-other.constant)

    @staticmethod
    def zeros(count: int, symbols: int) -> "Rows":
        return Rows(np.zeros((count, symbols)), np.zeros((count, 2)), np.zeros((count, 2)))

    def put(self, rows: Array, values: "Rows") -> None:
        self.matrix[rows], self.constant[rows] = values.matrix, values.constant
        self.remainder[rows] = values.remainder

    @staticmethod
    def stack(items: list["Rows"]) -> "Rows":
        fields = zip(*((i.matrix, i.constant, i.remainder) for i in items), strict=True)
        return Rows(*map(np.concatenate, fields))
