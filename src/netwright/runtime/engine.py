"""Packs layers for the kernel, and spreads points over threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from netwright.arrays import Array, as_pairs
from netwright.expr.graph import Expr

_BLOCK_BYTES = 256  # a neuron's values in one block: eight AVX2 registers, enough to hide latency
_TASK_WORK = 2**24  # weights times points in a task: a few milliseconds, so Ctrl-C is prompt


class Engine:
    """Runs stored layers. `weights` holds the nonzero weights row by row, then the biases.

    The kernel's `links` are: the counts of hidden units, slots and rows; each row's first
    weight and its slot; and each weight's source slot. Layers alternate between two banks.
    """

    def __init__(self, layers: Sequence[tuple[Array, Array]], graph: tuple[Expr, ...]) -> None:
        self.graph, self.dtype = graph, layers[0][0].dtype
        sizes = [layers[0][0].shape[1], *(len(bias) for _, bias in layers)]
        banks = 0, max(sizes[0::2])
        values, rows, sources, slots, count = [], [], [], [], 0
        for k, (weight, _) in enumerate(layers):
            row, column = weight.nonzero()
            values.append(weight[row, column])
            rows.append(row + count)
            sources.append(column + banks[k % 2])
            slots.append(np.arange(len(weight)) + banks[1 - k % 2])
            count += len(weight)
        self.weights = as_pairs(np.concatenate([*values, *(bias for _, bias in layers)]))
        self.starts = np.searchsorted(np.concatenate(rows), np.arange(count + 1))
        self.sources, self.slots = np.concatenate(sources), np.concatenate([*slots, [0]])
        self.counts = [count - sizes[-1], banks[1] + max(sizes[1::2]), count]
        self.outputs = sizes[-1]
        self._prepared: dict[int, tuple[Callable[..., None], Array]] = {}

    def _prepare(self, lanes: int) -> tuple[Callable[..., None], Array]:
        from netwright.runtime.kernel import kernel

        span = lanes * len(self.graph)
        plan = np.stack([self.starts, self.slots * span], axis=1).ravel()
        links = np.concatenate([self.counts, plan, self.sources * span]).astype(np.int32)
        self._prepared[lanes] = kernel(self.graph, lanes), links
        return self._prepared[lanes]

    def __call__(self, points: Array, weights: Array | None = None) -> Array:
        """Rows of contiguous points of this dtype, through the stored or the given weights."""
        count = len(points)
        lanes = 1 if count == 1 else _BLOCK_BYTES // self.dtype.itemsize
        run, links = self._prepared.get(lanes) or self._prepare(lanes)
        weights = self.weights if weights is None else weights
        result = np.empty((count, self.outputs), self.dtype)
        x, y = points.view(weights.dtype), result.view(weights.dtype)
        work = count * (links.size + 16)
        if work < _TASK_WORK // 4 or count <= lanes:
            run(x, y, weights, links)
            return result

        import numba

        threads = numba.get_num_threads()
        tasks = threads * -(-work // (threads * _TASK_WORK))
        step = lanes * -(-count // (tasks * lanes))
        starts = iter(range(0, count, step))

        def drain() -> None:
            for start in starts:
                run(x[start : start + step], y[start : start + step], weights, links)

        with ThreadPoolExecutor(max(threads - 1, 1)) as pool:
            helpers = [pool.submit(drain) for _ in range(threads - 1)]
            try:
                drain()
            finally:
                list(starts)  # after an interrupt, leave the helpers nothing to start
        for helper in helpers:
            helper.result()
        return result
