"""Register allocation as linear algebra.

A live value's column holds its weight in each sum that is still to be read. Registers need
only span those columns, so a value whose column depends on the others is added into them.
That one rule makes accumulators, frees dead values and reuses registers in place.
"""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from netwright.arrays import NONZERO, Array

Column = dict[int, complex]

_CANCELLED = 2e-14  # an entry this small beside its terms is a rounded 0
_SWAMPED = 8
_LONG = 64  # entries: eliminating such columns at every layer would take quadratic time
_PLAINLY_INDEPENDENT = 1e-3  # a singular value, of columns of length 1


def _rebalance(kept: list[int], matrix: Array, radii: Array) -> None:
    """A large value added into two small ones would swamp what tells them apart: exchange them."""
    shared = np.flatnonzero(np.count_nonzero(matrix, axis=0) > 1)
    for _ in range(len(kept) if len(shared) else 0):
        effect = np.abs(matrix) * radii / radii[kept][:, None]
        effect[:, np.count_nonzero(matrix, axis=0) < 2] = 0
        row, column = np.unravel_index(effect.argmax(), effect.shape)
        if effect[row, column] <= _SWAMPED:
            return
        pivot = matrix[row] / matrix[row, column]
        change = np.outer(matrix[:, column], pivot)
        matrix -= change
        matrix[np.abs(matrix) <= _CANCELLED * np.abs(change)] = 0
        matrix[row], kept[row] = pivot, int(column)


@dataclass
class _Reduced:
    """A column, less multiples of earlier ones. `sizes` are those of the terms that made each
    entry, rounded factors included, so that no rounding error is taken for a pivot."""

    entries: Column
    sizes: dict[int, float]
    taken: Column  # those multiples, by register, with their signs

    def subtract(self, other: "_Reduced", pivot: int) -> None:
        entries, sizes, head = self.entries, self.sizes, other.entries[pivot]
        factor = entries.pop(pivot) / head
        doubt = max(sizes[pivot], abs(factor) * other.sizes[pivot]) / abs(head)
        for row, weight in other.entries.items():
            if row != pivot:
                left = entries.pop(row, 0) - factor * weight
                size = max(sizes.get(row, 0), abs(factor) * other.sizes[row], doubt * abs(weight))
                sizes[row] = size
                if abs(left) > _CANCELLED * size:
                    entries[row] = left
        for register, weight in other.taken.items():
            self.taken[register] = self.taken.get(register, 0) - factor * weight

    def pivot(self, sharing: Counter[int]) -> int:
        """An entry that has not cancelled, in a row that few columns share."""
        return min(
            (abs(weight) < 1e-2 * self.sizes[row], sharing[row], -abs(weight), place, row)
            for place, (row, weight) in enumerate(self.entries.items())
        )[-1]


def _apart(columns: list[Column]) -> set[int]:
    """The long columns, if a few rows that no other column has show them to be independent."""
    long = [k for k, column in enumerate(columns) if len(column) > _LONG]
    last = {row for k in long for row in itertools.islice(reversed(columns[k]), _LONG // 4)}
    rows = last.difference(*(column for column in columns if len(column) <= _LONG))
    if not 0 < len(long) <= min(len(rows), _LONG):
        return set()
    sample = np.array([[columns[k].get(row, 0) for k in long] for row in rows], complex)
    sample /= np.linalg.norm(sample, axis=0) + NONZERO
    return set(long) if np.linalg.svdvals(sample)[-1] > _PLAINLY_INDEPENDENT else set()


def span(columns: list[Column], radii: Array) -> tuple[list[int], Array]:
    """The earliest independent columns, and the matrix that adds all the values into those."""
    apart = _apart(columns)
    sharing = Counter(row for k, column in enumerate(columns) if k not in apart for row in column)
    kept, echelon, merges = list[int](), dict[int, _Reduced](), list[tuple[int, Column]]()
    for index, column in enumerate(columns):
        # Such a column is independent, and of no use to the others.
        if index in apart or any(sharing[row] == 1 for row in column):
            kept.append(index)
            continue
        rest = _Reduced(dict(column), dict(zip(column, map(abs, column.values()), strict=True)), {})
        for pivot, other in echelon.items():
            if pivot in rest.entries:
                rest.subtract(other, pivot)
        if rest.entries:
            echelon[rest.pivot(sharing)], rest.taken[len(kept)] = rest, 1.0
            kept.append(index)
        else:
            merges.append((index, {register: -weight for register, weight in rest.taken.items()}))
    matrix = np.zeros((len(kept), len(columns)), complex)
    matrix[range(len(kept)), kept] = 1
    for index, made in merges:
        matrix[list(made), index] = list(made.values())
    _rebalance(kept, matrix, radii)
    return kept, matrix
