"""The fused kernel: a block of points goes through every layer while it sits in the cache.

One vector holds one neuron's value at each point of the block or, for a lone point, the values
of several neurons. Zero weights are left out, and the activation is inlined from its formula.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from netwright.arrays import Array
from netwright.expr.graph import Expr
from netwright.expr.rewrite import apply_graph
from netwright.jit import compile_function
from netwright.runtime.functions import WrittenOut
from netwright.runtime.vector import Vector, cache_key

_KERNELS: dict[str, tuple[tuple[Expr, ...], int, bool]] = {}  # the arguments of `kernel`, by key


_FLUSH_TO_ZERO = 0x8000  # a bit of the x86 register MXCSR


@intrinsic  # type: ignore[untyped-decorator]
def _swap_flush(_typing: Any, _wanted: Any) -> Any:
    """Set the flush-to-zero bit, and return what it was. An x86 core takes a hundred cycles
    over each subnormal result, and the powers of a carry's tiny input are full of them."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if not builder.module.triple.startswith("x86_64"):
            return args[0]
        word = ir.IntType(32)
        cell = cgutils.alloca_once(builder, word)
        access = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])

        def call(name: str) -> None:
            function = cgutils.get_or_insert_function(
                builder.module, access, f"llvm.x86.sse.{name}"
            )
            builder.call(function, [builder.bitcast(cell, cgutils.voidptr_t)])

        call("stmxcsr")
        old = builder.load(cell)
        builder.store(builder.or_(builder.and_(old, word(~_FLUSH_TO_ZERO)), args[0]), cell)
        call("ldmxcsr")
        return builder.and_(old, word(_FLUSH_TO_ZERO))

    return types.int32(types.int32), generate


@intrinsic(prefer_literal=True)
def _row(_typing, key, activated, state, into, bias, weights, sources, start, stop):  # type: ignore[no-untyped-def]
    """state[into] = activation(bias + sum of weights[k] * state[sources[k]]), k in start:stop."""
    if not all(isinstance(t, types.Literal) for t in (key, activated)):
        return None
    graph, lanes, across_units = _KERNELS[key.literal_value]
    parts = len(graph)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        memory, table, offsets = (
            context.make_array(signature.args[k])(context, builder, args[k]).data for k in (2, 5, 6)
        )
        kind = ir.VectorType(context.get_value_type(state.dtype), lanes)

        def address(base: Any, index: Any, shift: int) -> Any:
            return builder.gep(base, [builder.add(index, index.type(shift))])

        def read(pointer: Any, whole: bool) -> Vector:
            """A whole vector, or one number in every lane."""
            if whole:
                value = builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4)
                return Vector(builder, value)
            return Vector.filled(builder, kind, builder.load(pointer))

        def weight(index: Any) -> list[Vector]:
            step = lanes if across_units else 1
            index = builder.mul(index, index.type(parts * step))
            return [read(address(table, index, k * step), across_units) for k in range(parts)]

        totals = [cgutils.alloca_once_value(builder, v.value) for v in weight(args[4])]
        with cgutils.for_range(builder, args[8], args[7], args[8].type) as loop:
            source = builder.sext(builder.load(address(offsets, loop.index, 0)), args[8].type)
            x = [read(address(memory, source, k * lanes), not across_units) for k in range(parts)]
            w, sums = weight(loop.index), [Vector(builder, builder.load(t)) for t in totals]
            sums = [total + w[0] * part for total, part in zip(sums, x, strict=True)]
            if parts == 2:
                sums = [sums[0] - w[1] * x[1], sums[1] + w[1] * x[0]]
            for total, value in zip(totals, sums, strict=True):
                builder.store(value.value, total)
        values = [Vector(builder, builder.load(total)) for total in totals]
        if activated.literal_value:
            values = apply_graph(graph, WrittenOut(values[0]), values)
        for k, value in enumerate(values):
            slot = builder.bitcast(address(memory, args[3], k * lanes), kind.as_pointer())
            builder.store(value.value, slot, align=4)

    index = types.intp
    return types.void(key, activated, state, index, index, weights, sources, index, index), generate


@cache
def kernel(graph: tuple[Expr, ...], lanes: int, across_units: bool) -> Callable[..., None]:
    """The kernel for one activation. See `engine.Packed` for the layout of its arguments."""
    key = f"{cache_key(graph)}_{lanes}_{across_units:d}"
    _KERNELS[key] = graph, lanes, across_units
    span, block = lanes * len(graph), 1 if across_units else lanes

    def run(points: Array, results: Array, weights: Array, links: Array) -> None:
        x, y = points.view(weights.dtype), results.view(weights.dtype)
        hidden, slots, rows, first = links[0], links[1], links[2], 3 + x.shape[1] + y.shape[1]
        plan, sources = links[first : first + 2 * (rows + 1)], links[first + 2 * (rows + 1) :]
        memory = np.zeros(slots * span + 16, x.dtype)
        state = memory[(64 - memory.ctypes.data % 64) % 64 // x.itemsize :]
        biases, mode = sources.size, _swap_flush(_FLUSH_TO_ZERO)
        for start in range(0, x.shape[0], block):
            count = min(block, x.shape[0] - start)
            for column in range(x.shape[1]):
                base = links[3 + column]
                for p in range(count):
                    state[numba.uintp(base + p)] = x[numba.uintp(start + p), column]
            for j in range(hidden):
                at = numba.uintp(2 * j)
                begin, into, end = plan[at], plan[at + numba.uintp(1)], plan[at + numba.uintp(2)]
                _row(key, 1, state, into, biases + j, weights, sources, begin, end)
            for j in range(hidden, rows):
                begin, into, end = plan[2 * j], plan[2 * j + 1], plan[2 * j + 2]
                _row(key, 0, state, into, biases + j, weights, sources, begin, end)
            for column in range(y.shape[1]):
                base = links[3 + x.shape[1] + column]
                for p in range(count):
                    y[numba.uintp(start + p), column] = state[numba.uintp(base + p)]
        _swap_flush(mode)

    run.__qualname__ = f"kernel_{key}"  # its own cache file: processes never share an index
    compiled: Callable[..., None] = compile_function(run)
    return compiled
