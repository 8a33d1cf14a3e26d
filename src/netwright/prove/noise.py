"""How far a stage's signals stray from their ideal values, by affine arithmetic on each cell.

Each error that enters is a symbol e, and a signal strays by sum(A e + B conj(e)) over the symbols.
So what cancels in the network cancels in the bound. On the reals there is no B.
"""

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.model.program import Form
from netwright.rigorous.rounding import UP


class Noise:
    """Sizes are pairs, by cell. Coefficients are by A or B, then symbol, then cell."""

    def __init__(self, symbols: int, cells: int, is_complex: bool) -> None:
        self.blank: Array = np.zeros((1 + is_complex, 0, cells), complex if is_complex else float)
        self.radii, self.count = np.zeros((symbols, cells, 2)), 0
        self.coefficients: dict[int, Array] = {}
        self.sizes: dict[int, Array] = {}

    def size(self, coefficients: Array) -> Array:
        gains = np.abs(coefficients).sum(axis=0) + TINY  # which covers their underflow
        total: Array = np.einsum("sc,scp->cp", gains, self.radii[: len(gains)]) * UP + TINY
        return total

    def define(self, signal: int, inherited: Array, radius: Array) -> None:
        """The signal strays by these coefficients, and by a new symbol of this size."""
        coefficients = np.zeros_like(
            self.blank, shape=(len(self.blank), self.count + 1, self.radii.shape[1])
        )
        coefficients[:, : inherited.shape[1]], coefficients[0, -1] = inherited, 1
        self.radii[self.count], self.count = radius, self.count + 1
        self.coefficients[signal], self.sizes[signal] = coefficients, self.size(coefficients)

    def of(self, form: Form) -> tuple[Array, Array]:
        """The coefficients of a sum, and a bound on what their rounding leaves out. That also
        covers the rounding of one `through`."""
        total = np.zeros_like(self.blank, shape=(len(self.blank), self.count, self.radii.shape[1]))
        terms = np.zeros(self.radii.shape[1:])
        for signal, weight in form.terms.items():
            own = self.coefficients[signal]
            total[:, : own.shape[1]] += (weight if len(own) == 2 else weight.real) * own
            terms += abs(weight) * self.sizes[signal]
        return total, (2 * len(form.terms) + 16) * EPS * terms


def through(coefficients: Array, a: Array, b: Array) -> Array:
    """Those of a d + b conj(d), from those of d."""
    if len(coefficients) == 1:
        return (a + b).real * coefficients
    return a * coefficients + b * coefficients[::-1].conj()
