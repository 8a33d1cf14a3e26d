"""Register allocation as linear algebra.

A live value's column holds its weight in each sum that is still to be read. Registers need
only span those columns, so a value whose column depends on the others is added into them.
That one rule makes accumulators, frees dead values and reuses registers in place.
"""

from collections import Counter

import numpy as np

from netwright.arrays import Array

Column = dict[int, complex]

_CANCELLED = 2e-14  # an entry this small beside its terms is a rounded 0
_SWAMPED = 8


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


def span(columns: list[Column], radii: Array) -> tuple[list[int], Array]:
    """The earliest independent columns, and the matrix that adds all the values into those."""
    sharing = Counter(row for column in columns for row in column)
    kept: list[int] = []
    echelon: list[tuple[int, Column, Column]] = []  # pivot, reduced column, its make-up in `kept`
    merges: list[tuple[int, Column]] = []
    for index, column in enumerate(columns):
        private = next((row for row in column if sharing[row] == 1), None)
        if private is not None:  # independent, and of no use in making any other column
            kept.append(index)
            continue
        rest, sizes, made = dict(column), dict[int, float](), Column()
        for pivot, reduced, makeup in echelon:
            if pivot in rest:
                factor = rest[pivot] / reduced[pivot]
                for row, weight in reduced.items():
                    before, change = rest.pop(row, 0), factor * weight
                    sizes[row] = max(sizes.get(row, 0), abs(before), abs(change))
                    if row != pivot and abs(before - change) > _CANCELLED * sizes[row]:
                        rest[row] = before - change
                for register, weight in makeup.items():
                    made[register] = made.get(register, 0) + factor * weight
        if rest:
            pivot = min(
                rest,
                key=lambda row: (
                    abs(rest[row]) < 1e-2 * sizes.get(row, 0),
                    sharing[row],
                    -abs(rest[row]),
                ),
            )
            echelon.append(
                (pivot, rest, {r: -weight for r, weight in made.items()} | {len(kept): 1.0})
            )
            kept.append(index)
        else:
            merges.append((index, made))
    matrix = np.zeros((len(kept), len(columns)), complex)
    matrix[range(len(kept)), kept] = 1
    for index, made in merges:
        matrix[list(made), index] = list(made.values())
    _rebalance(kept, matrix, radii)
    return kept, matrix
