"""Packs layers for the kernel, and spreads points over threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

import numpy as np

from netwright.arrays import Array
from netwright.expr.graph import Expr

_BLOCK_REGISTERS = 8  # of a neuron's values in one block: enough to hide the latency of its sum
_GROUP = 8  # units in one vector, when there is only one point
_TASK_WORK = 2**24  # weights times points in a task: worth a thread, and Ctrl-C is prompt

# A kernel, its weights and its links, and how many numbers its memory must hold.
Prepared = tuple[Callable[..., None], Array, Array, int]


@cache
def _register_bytes() -> int:
    from llvmlite.binding import get_host_cpu_features

    return 64 if get_host_cpu_features().get("avx512f") else 32


class Packed:
    """Layers as rows of `group` units each. Layers alternate between two banks of slots.

    Row j reads the units in `sources` from starts[j] to starts[j + 1], and writes to slots[j].
    `weights` holds those entries and then the biases, each as real parts and imaginary parts.
    """

    def __init__(self, layers: Sequence[tuple[Array, Array]], group: int) -> None:
        self.group, self.inputs, self.outputs = group, layers[0][0].shape[1], len(layers[-1][1])
        sizes = [-(-size // group) for size in (self.inputs, *(len(b) for _, b in layers))]
        banks = 0, max(sizes[0::2])
        values, biases, rows, sources, slots, count = [], [], [], [], [], 0
        for k, (weight, bias) in enumerate(layers):
            both = np.zeros((sizes[k + 1] * group, weight.shape[1] + 1), weight.dtype)
            both[: len(bias), :-1], both[: len(bias), -1] = weight, bias
            both = both.reshape(sizes[k + 1], group, -1)
            row, column = np.nonzero(both[..., :-1].any(axis=1))
            values.append(both[row, :, column])
            biases.append(both[..., -1].copy())
            rows.append(row + count)
            sources.append(column + banks[k % 2] * group)
            slots.append(np.arange(sizes[k + 1]) + banks[1 - k % 2])
            count += sizes[k + 1]
        entries = np.concatenate([*values, *biases])
        parts = [entries.real, entries.imag] if np.iscomplexobj(entries) else [entries]
        self.weights = np.stack(parts, axis=1).ravel()
        self.starts = np.searchsorted(np.concatenate(rows), np.arange(count + 1))
        self.sources, self.slots = np.concatenate(sources), np.concatenate([*slots, [0]])
        self.hidden, self.rows, self.room = count - sizes[-1], count, banks[1] + max(sizes[1::2])

    def prepare(self, graph: tuple[Expr, ...], lanes: int) -> Prepared:
        """The links are the counts of real inputs, real outputs, hidden rows and all rows; the
        places of the inputs and outputs; each row's start and place; and each source's place. A
        place is an offset into the kernel's memory."""
        from netwright.runtime.kernel import ALIGNMENT, kernel

        def place(units: Array) -> Array:
            return units // self.group * lanes * len(graph) + units % self.group

        first = self.slots[self.hidden] * self.group
        ends = place(np.append(np.arange(self.inputs), first + np.arange(self.outputs)))
        ends = np.add.outer(ends, lanes * np.arange(len(graph))).ravel()
        plan = np.stack([self.starts, place(self.slots * self.group)], axis=1).ravel()
        counts = [self.inputs * len(graph), self.outputs * len(graph), self.hidden, self.rows]
        links = np.concatenate([counts, ends, plan, place(self.sources)]).astype(np.int32)
        room = self.room * lanes * len(graph) + ALIGNMENT
        return kernel(graph, lanes, self.group > 1), self.weights, links, room


class Engine:
    """Runs stored layers: many points with a vector of points, and one with a vector of units."""

    def __init__(self, layers: Sequence[tuple[Array, Array]], graph: tuple[Expr, ...]) -> None:
        self.layers, self.graph, self.outputs = layers, graph, len(layers[-1][1])
        self.dtype = layers[0][0].dtype
        self.lanes = _BLOCK_REGISTERS * _register_bytes() // self.dtype.itemsize

    @cached_property
    def packed(self) -> Packed:
        return Packed(self.layers, 1)

    @cached_property
    def _for_many(self) -> Prepared:
        return self.packed.prepare(self.graph, self.lanes)

    @cached_property
    def _for_one(self) -> Prepared:
        return Packed(self.layers, _GROUP).prepare(self.graph, _GROUP)

    def __call__(self, points: Array, weights: Array | None = None) -> Array:
        """Rows of contiguous points of this dtype. `weights` may replace `packed.weights`."""
        count = len(points)
        run, stored, links, room = (
            self._for_one if count == 1 and weights is None else self._for_many
        )
        weights = stored if weights is None else weights
        result = np.empty((count, self.outputs), self.dtype)
        if count <= self.lanes or count * (links.size + 16) < _TASK_WORK:
            run(points, result, weights, links, np.zeros(room, stored.dtype))
        else:
            self._in_tasks((run, weights, links, room), points, result)
        return result

    def _in_tasks(self, prepared: Prepared, x: Array, y: Array) -> None:
        import numba

        (run, weights, links, room), threads = prepared, numba.get_num_threads()
        # Several tasks a thread, so that a core that is busy elsewhere holds nothing up.
        tasks = max(len(x) * (links.size + 16) // _TASK_WORK, 4 * threads)
        step = self.lanes * -(-len(x) // (tasks * self.lanes))
        starts = iter(range(0, len(x), step))

        def drain() -> None:
            memory = np.zeros(room, weights.dtype)
            for start in starts:
                run(x[start : start + step], y[start : start + step], weights, links, memory)

        with ThreadPoolExecutor(max(threads - 1, 1)) as pool:
            helpers = [pool.submit(drain) for _ in range(threads - 1)]
            try:
                drain()
            finally:
                list(starts)  # after an interrupt, leave the helpers nothing to start
        for helper in helpers:
            helper.result()

    @property
    def weights(self) -> Array:
        return self.packed.weights


class Chain:
    """Engines in turn, for layers whose activations differ."""

    def __init__(self, engines: list[Engine]) -> None:
        self.engines, self.weights = engines, np.concatenate([e.weights for e in engines])
        self.ends = np.cumsum([e.weights.size for e in engines])[:-1]

    def __call__(self, points: Array, weights: Array | None = None) -> Array:
        shares = [None] * len(self.engines) if weights is None else np.split(weights, self.ends)
        for engine, share in zip(self.engines, shares, strict=True):
            points = engine(points, share)
        return points
