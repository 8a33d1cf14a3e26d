"""The fused kernel: a block of points goes through every layer while it sits in the cache.

One vector holds one neuron's value at each point of the block. Zero weights are left out,
and the activation is inlined from its formula.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from netwright.arrays import Array, compile_function
from netwright.expr.graph import Expr
from netwright.expr.rewrite import apply_graph
from netwright.runtime.vector import WRITTEN_OUT, Vector, Vectors

_GRAPHS: dict[str, tuple[Expr, ...]] = {}  # the activation that each kernel inlines


@intrinsic(prefer_literal=True)
def _neuron(_typing, key, lanes, parts, state, into, bias, weights, sources, start, stop):  # type: ignore[no-untyped-def]
    """state[into] = activation(bias + sum of weights[k] * state[sources[k]]), k in start:stop.

    An empty `key` means no activation. With two `parts`, values and weights are complex.
    """
    if not all(isinstance(t, types.Literal) for t in (key, lanes, parts)):
        return None
    count, size = lanes.literal_value, parts.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        memory, table, offsets = (
            context.make_array(signature.args[k])(context, builder, args[k]).data for k in (3, 6, 7)
        )
        kind = ir.VectorType(context.get_value_type(state.dtype), count)

        def element(base: Any, index: Any, shift: int) -> Any:
            return builder.gep(base, [builder.add(index, index.type(shift))])

        def slot(index: Any, part: int) -> Any:
            return builder.bitcast(element(memory, index, part * count), kind.as_pointer())

        def spread(index: Any) -> list[Vector]:
            zeros, first = (
                ir.Constant(ir.VectorType(ir.IntType(32), count), None),
                ir.IntType(32)(0),
            )
            index = builder.mul(index, index.type(size))
            scalars = [builder.load(element(table, index, part)) for part in range(size)]
            vectors = [builder.insert_element(ir.Constant(kind, None), x, first) for x in scalars]
            return [Vector(builder, builder.shuffle_vector(v, v, zeros)) for v in vectors]

        totals = [cgutils.alloca_once_value(builder, v.value) for v in spread(args[5])]
        with cgutils.for_range(builder, args[9], args[8], args[9].type) as loop:
            source = builder.sext(builder.load(element(offsets, loop.index, 0)), args[9].type)
            x = [Vector(builder, builder.load(slot(source, part), align=4)) for part in range(size)]
            w, sums = spread(loop.index), [Vector(builder, builder.load(t)) for t in totals]
            sums = [total + w[0] * part for total, part in zip(sums, x, strict=True)]
            if size == 2:
                sums = [sums[0] - w[1] * x[1], sums[1] + w[1] * x[0]]
            for total, value in zip(totals, sums, strict=True):
                builder.store(value.value, total)
        values = [Vector(builder, builder.load(total)) for total in totals]
        if key.literal_value:
            values = apply_graph(
                _GRAPHS[key.literal_value], Vectors(values[0]), values, WRITTEN_OUT.__contains__
            )
        for part, value in enumerate(values):
            builder.store(value.value, slot(args[4], part), align=4)

    index = types.intp
    return types.void(
        key, lanes, parts, state, index, index, weights, sources, index, index
    ), generate


@cache
def _source_digest() -> bytes:
    """Numba watches only this file, so the cache key covers the others that shape a kernel."""
    package = Path(__file__).parents[1]
    files = [
        package / name
        for name in ("runtime/vector.py", "runtime/fits.py", "expr/ops.py", "expr/rewrite.py")
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@cache
def kernel(graph: tuple[Expr, ...], lanes: int) -> Callable[..., None]:
    """The kernel for one activation. See `engine.Engine` for the layout of its arguments."""
    parts = len(graph)
    digest = hashlib.sha256(_source_digest() + b"".join(e.key for e in graph))
    key = f"{digest.hexdigest()[:24]}_{lanes}"
    _GRAPHS[key] = graph
    span = lanes * parts

    def run(x: Array, y: Array, weights: Array, links: Array) -> None:
        hidden, slots, rows = links[0], links[1], links[2]
        plan, sources = links[3 : 3 + 2 * (rows + 1)], links[3 + 2 * (rows + 1) :]
        memory = np.zeros(slots * span + 16, x.dtype)
        state = memory[(64 - memory.ctypes.data % 64) % 64 // x.itemsize :]
        first_bias = sources.size
        for start in range(0, x.shape[0], lanes):
            count = min(lanes, x.shape[0] - start)
            for column in range(x.shape[1]):
                for p in range(count):
                    state[numba.uintp(column * lanes + p)] = x[numba.uintp(start + p), column]
            for j in range(hidden):
                at = numba.uintp(2 * j)
                begin, into, end = plan[at], plan[at + numba.uintp(1)], plan[at + numba.uintp(2)]
                _neuron(
                    key, lanes, parts, state, into, first_bias + j, weights, sources, begin, end
                )
            for j in range(hidden, rows):
                begin, into, end = plan[2 * j], plan[2 * j + 1], plan[2 * j + 2]
                _neuron("", lanes, parts, state, into, first_bias + j, weights, sources, begin, end)
            for column in range(y.shape[1]):
                base = plan[2 * hidden + 1] + column * lanes
                for p in range(count):
                    y[numba.uintp(start + p), column] = state[numba.uintp(base + p)]

    run.__qualname__ = f"kernel_{key}"  # its own cache file: processes never share an index
    compiled: Callable[..., None] = compile_function(run)
    return compiled
