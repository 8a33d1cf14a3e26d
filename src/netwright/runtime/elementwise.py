"""A real graph on long arrays, as vector instructions."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from netwright.arrays import Array
from netwright.expr.graph import Expr
from netwright.expr.rewrite import apply_graph
from netwright.jit import compile_function
from netwright.runtime.functions import WrittenOut
from netwright.runtime.lanes import LANES
from netwright.runtime.vector import Vector, cache_key

_GRAPHS: dict[str, tuple[tuple[Expr, ...], int]] = {}  # the arguments of `elementwise`, by key


@intrinsic(prefer_literal=True)
def _lanes(_typing, key, x, parameter, y, start, length):  # type: ignore[no-untyped-def]
    if not isinstance(key, types.Literal):
        return None
    graph, inputs = _GRAPHS[key.literal_value]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(ir.DoubleType(), LANES)

        def place(array: int, row: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            index = builder.add(args[4], builder.mul(args[5], args[5].type(row)))
            return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())

        values = [Vector(builder, builder.load(place(1, k), align=8)) for k in range(inputs)]
        values.append(Vector.filled(builder, kind, args[2]))
        for row, value in enumerate(apply_graph(graph, WrittenOut(values[0]), values)):
            builder.store(value.value, place(3, row), align=8)

    return types.void(key, x, types.float64, y, types.intp, types.intp), generate


@cache
def elementwise(graph: tuple[Expr, ...], inputs: int) -> Callable[[Array, float, Array], None]:
    """A function of (x, parameter, y) that fills y[k] with root k. The graph's variables are the
    `inputs` rows of x, and then the parameter. Both arrays are contiguous, with three axes,
    and each row's length is a multiple of LANES."""
    key = f"{cache_key(graph)}_{inputs}"
    _GRAPHS[key] = graph, inputs

    def run(x: Array, parameter: float, y: Array) -> None:
        length = x.shape[1] * x.shape[2]
        for start in range(0, length, LANES):
            _lanes(key, x, parameter, y, start, length)

    run.__qualname__ = f"elementwise_{key}"  # its own cache file, as for the kernel
    compiled: Callable[[Array, float, Array], None] = compile_function(run)
    return compiled
