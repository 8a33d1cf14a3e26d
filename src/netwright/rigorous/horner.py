"""The compiled loop that multiplies Taylor models, on LANES cells at a time."""

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.jit import compile_function
from netwright.rigorous.rounding import UP
from netwright.runtime.lanes import LANES, as_lanes, filled, load, store


@compile_function
def _horner(
    a: Array,
    a_remainder: Array,
    b: Array,
    b_remainder: Array,
    addends: Array,
    degrees: Array,
    pairs: Array,
    result: Array,
    scratch: Array,
) -> None:
    """The last row of `result` is the remainder."""
    (size, count), order, memory = a.shape, degrees[-1], as_lanes(scratch)
    y, tail = 2 * size, 3 * size  # places in memory: b, and its norm from each degree on
    for start in range(0, count, LANES):
        cell = start if start + LANES < count else count - LANES
        x, z, norm_y = 0, size, filled(0.0)
        memory[tail + order + 1] = norm_y
        for i in range(size - 1, -1, -1):
            memory[x + i], memory[y + i] = load(a, (i, cell)), load(b, (i, cell))
            norm_y += abs(memory[y + i])
            memory[tail + degrees[i]] = norm_y
        remainder, doubt = load(a_remainder, (cell,)), load(b_remainder, (cell,))
        for row in range(len(addends)):
            # b has next to no constant term, so each later step raises every degree by one.
            kept = order - (len(addends) - 1 - row)
            m, norm_x, dropped = 0, filled(0.0), filled(0.0)
            for k in range(size):
                total, spare = filled(0.0), kept - degrees[k]
                while pairs[m, 2] == k and spare >= 0:
                    total += memory[x + pairs[m, 0]] * memory[y + pairs[m, 1]]
                    m += 1
                memory[z + k] = total
                norm_x += abs(memory[x + k])
                dropped += abs(memory[x + k]) * memory[tail + (spare + 1) * (spare >= 0)]
            memory[z] += load(addends, (row, cell))
            # The constant term is one product and one sum; the others have `size` at most.
            constant = abs(memory[x] * memory[y])
            varying = (norm_x * norm_y * (1 + 4 * size * EPS) - constant) * float(size)
            rounding = (constant + abs(memory[z]) + varying) * EPS
            carried = remainder * (norm_y + doubt) + doubt * norm_x
            remainder = (dropped + rounding + carried) * UP + TINY
            x, z = z, x
        for i in range(size):
            store(result, (i, cell), memory[x + i])
        store(result, (size, cell), remainder)


def horner(operands: list[Array], degrees: Array, pairs: Array) -> tuple[Array, Array]:
    """For each row c of the addends in turn, a <- a * b + c. The operands are the coefficients
    and the remainder of a, those of b, and the addends. So are the results, of a."""
    size, count = operands[0].shape
    if count < LANES:
        cells = np.arange(LANES) % (count or 1)
        operands = [array.take(cells, axis=-1) for array in operands] if count else operands
    result = np.empty((size + 1, operands[1].size))
    _horner(*operands, degrees, pairs, result, np.empty((4 * size + 2, LANES)))
    result = np.ascontiguousarray(result[:, :count])
    return result[:-1], result[-1]
