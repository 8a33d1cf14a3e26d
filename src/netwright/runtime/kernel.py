"""The fused kernel: a block of points goes through every layer while it sits in the cache.

One vector holds one neuron's value at each point of the block or, for a lone point, the values
of several neurons. Zero weights are left out, and the activation is inlined from its formula.
The kernel is written as LLVM instructions, which Numba compiles far sooner than Python's loops.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from netwright.arrays import Array
from netwright.expr.graph import Expr
from netwright.expr.rewrite import apply_graph
from netwright.jit import compile_function
from netwright.runtime.functions import WrittenOut
from netwright.runtime.vector import Vector, aligned, cache_key

ALIGNMENT = 64  # bytes
_KERNELS: dict[str, tuple[tuple[Expr, ...], int, bool]] = {}  # the arguments of `kernel`, by key
_FLUSH_TO_ZERO = 0x8000  # a bit of the x86 register MXCSR
_SHUFFLED = 16  # points whose columns are parted or joined in registers
_INDEX = cgutils.intp_t


@contextmanager
def _flushing(builder: Any) -> Iterator[None]:
    """Subnormal results become 0. An x86 core takes a hundred cycles over each, and the powers
    of a carry's tiny input are full of them."""
    word = ir.IntType(32)
    cell = cgutils.alloca_once_value(builder, word(0))

    def call(name: str) -> None:
        if builder.module.triple.startswith("x86_64"):
            access = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
            function = cgutils.get_or_insert_function(
                builder.module, access, f"llvm.x86.sse.{name}"
            )
            builder.call(function, [builder.bitcast(cell, cgutils.voidptr_t)])

    call("stmxcsr")
    old = builder.load(cell)
    builder.store(builder.or_(old, word(_FLUSH_TO_ZERO)), cell)
    call("ldmxcsr")
    yield
    builder.store(old, cell)
    call("ldmxcsr")


class _Writer:
    """Appends the kernel's instructions. See `engine.Packed` for the layout of the links."""

    def __init__(self, builder: Any, key: str, weights: Any, links: Any, memory: Any) -> None:
        self.graph, self.lanes, self.across_units = _KERNELS[key]
        self.builder, self.weights, self.links = builder, weights, links
        self.state = aligned(builder, memory, ALIGNMENT, weights.type)
        self.kind = ir.VectorType(weights.type.pointee, self.lanes)

    def at(self, base: Any, index: Any, stride: Any = 1, shift: int = 0) -> Any:
        """The address of base[index * stride + shift]."""
        index, stride = (_INDEX(k) if isinstance(k, int) else k for k in (index, stride))
        return self.builder.gep(
            base, [self.builder.add(self.builder.mul(index, stride), _INDEX(shift))]
        )

    def link(self, base: Any, index: Any, stride: int = 1, shift: int = 0) -> Any:
        return self.builder.sext(self.builder.load(self.at(base, index, stride, shift)), _INDEX)

    def load(self, pointer: Any, count: int) -> Any:
        kind = ir.VectorType(self.kind.element, count)
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def read(self, pointer: Any, whole: bool) -> Vector:
        """A whole vector, or one number in every lane."""
        if whole:
            return Vector(self.builder, self.load(pointer, self.lanes))
        return Vector.filled(self.builder, self.kind, self.builder.load(pointer))

    def weight(self, index: Any) -> list[Vector]:
        parts, step = len(self.graph), self.lanes if self.across_units else 1
        places = (self.at(self.weights, index, parts * step, k * step) for k in range(parts))
        return [self.read(place, self.across_units) for place in places]

    def row(self, row: Any, plan: Any, sources: Any, bias: Any, activated: bool) -> None:
        """state[into] = activation(bias + sum(weights[k] * state[sources[k]])), k in start:stop."""
        builder, shifts = self.builder, range(0, len(self.graph) * self.lanes, self.lanes)
        start, into, stop = (self.link(plan, row, 2, k) for k in range(3))
        totals = [cgutils.alloca_once_value(builder, v.value) for v in self.weight(bias)]
        with cgutils.for_range(builder, stop, start) as loop:
            source = self.link(sources, loop.index)
            x = [
                self.read(self.at(self.state, source, 1, k), not self.across_units) for k in shifts
            ]
            w, sums = self.weight(loop.index), [Vector(builder, builder.load(t)) for t in totals]
            sums = [total + w[0] * part for total, part in zip(sums, x, strict=True)]
            if len(x) == 2:
                sums = [sums[0] - w[1] * x[1], sums[1] + w[1] * x[0]]
            for total, value in zip(totals, sums, strict=True):
                builder.store(value.value, total)
        values = [Vector(builder, builder.load(total)) for total in totals]
        if activated:
            values = apply_graph(self.graph, WrittenOut(values[0]), values)
        for shift, value in zip(shifts, values, strict=True):
            self.store(value.value, self.at(self.state, into, 1, shift))

    def _shuffle(self, table: Any, slots: list[Any], inward: bool) -> None:
        """As `copy`, for _SHUFFLED points of a few columns."""
        width, builder = len(slots), self.builder

        def pick(a: Any, b: Any, order: Any) -> Any:
            mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
            return builder.shuffle_vector(a, b, mask)

        if inward:
            rows = self.load(table, width * _SHUFFLED)
            for k, slot in enumerate(slots):
                self.store(pick(rows, rows, range(k, width * _SHUFFLED, width)), slot)
        else:
            order = [p + k * _SHUFFLED for p in range(_SHUFFLED) for k in range(width)]
            first, last = (self.load(slots[k], _SHUFFLED) for k in (0, -1))
            self.store(pick(first, last, order), table)

    def copy(self, table: Any, count: Any, columns: Any, places: Any, inward: bool) -> None:
        """Between rows of a table and their columns' places in the state."""
        builder, done = self.builder, cgutils.alloca_once_value(self.builder, _INDEX(0))
        groups = builder.udiv(count, _INDEX(_SHUFFLED))
        for width in () if self.across_units else range(1, 5 if inward else 3):
            with builder.if_then(builder.icmp_signed("==", columns, _INDEX(width))):
                slots = [self.at(self.state, self.link(places, k)) for k in range(width)]
                with cgutils.for_range(builder, groups) as group:
                    own = [self.at(slot, group.index, _SHUFFLED) for slot in slots]
                    self._shuffle(self.at(table, group.index, _SHUFFLED * width), own, inward)
                builder.store(builder.mul(groups, _INDEX(_SHUFFLED)), done)
        with (
            cgutils.for_range(builder, count, builder.load(done)) as point,
            cgutils.for_range(builder, columns) as column,
        ):
            entry = self.at(self.at(table, point.index, columns), column.index)
            slot = self.at(self.at(self.state, self.link(places, column.index)), point.index)
            builder.store(builder.load(entry if inward else slot), slot if inward else entry)

    def run(self, points: Any, results: Any, total: Any) -> None:
        builder, block = self.builder, _INDEX(1 if self.across_units else self.lanes)
        inputs, outputs, hidden, rows = (self.link(self.links, k) for k in range(4))
        x, y = (builder.bitcast(table, self.weights.type) for table in (points, results))
        input_places = self.at(self.links, 4)
        output_places = self.at(input_places, inputs)
        plan = self.at(output_places, outputs)
        sources, biases = self.at(plan, rows, 2, 2), self.link(plan, rows, 2)
        with _flushing(builder), cgutils.for_range_slice(builder, _INDEX(0), total, block) as loop:
            left = builder.sub(total, loop[0])
            count = builder.select(builder.icmp_signed("<", left, block), left, block)
            self.copy(self.at(x, loop[0], inputs), count, inputs, input_places, True)
            for first, last, activated in ((_INDEX(0), hidden, True), (hidden, rows, False)):
                with cgutils.for_range(builder, last, first) as row:
                    self.row(row.index, plan, sources, builder.add(biases, row.index), activated)
            self.copy(self.at(y, loop[0], outputs), count, outputs, output_places, False)


@intrinsic(prefer_literal=True)
def _run(_typing, key, points, results, weights, links, memory):  # type: ignore[no-untyped-def]
    if not isinstance(key, types.Literal):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pairs = zip(signature.args[1:], args[1:], strict=True)
        x, y, *rest = (context.make_array(kind)(context, builder, value) for kind, value in pairs)
        writer = _Writer(builder, key.literal_value, *(array.data for array in rest))
        writer.run(x.data, y.data, builder.extract_value(x.shape, 0))

    return types.void(key, points, results, weights, links, memory), generate


@cache
def kernel(graph: tuple[Expr, ...], lanes: int, across_units: bool) -> Callable[..., None]:
    """The kernel for one activation. All its arguments are contiguous."""
    key = f"{cache_key(graph)}_{lanes}_{across_units:d}"
    _KERNELS[key] = graph, lanes, across_units

    def run(points: Array, results: Array, weights: Array, links: Array, memory: Array) -> None:
        _run(key, points, results, weights, links, memory)

    run.__qualname__ = f"kernel_{key}"  # its own cache file: processes never share an index
    compiled: Callable[..., None] = compile_function(run)
    return compiled
