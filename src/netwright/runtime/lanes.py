"""A type for compiled loops that holds LANES floats, with +, -, * and abs on all at once.

A loop that uses it reads as if it worked on one point, and keeps its sums in registers.
"""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import CPointer
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from netwright.runtime.vector import Vector, aligned

LANES = 16
_KIND = ir.VectorType(ir.DoubleType(), LANES)
_BYTES = 8 * LANES
_OPERATORS = {"+": "add", "-": "sub", "*": "mul"}


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(partial(models.PrimitiveModel, be_type=_KIND))


def _vector(builder: Any, value: Any) -> Vector:
    return Vector(builder, value) if value.type == _KIND else Vector.filled(builder, _KIND, value)


def _binary(symbol: str, _context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return _vector(builder, args[0]).binary(symbol, _vector(builder, args[1])).value


def _typer(_context: Any) -> Any:
    return lambda a, b: _lanes if a == _lanes and b in (_lanes, types.float64) else None


for _symbol, _name in _OPERATORS.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        type_callable(_function)(_typer)
        for _right in (_lanes, types.float64):
            lower_builtin(_function, _lanes, _right)(partial(_binary, _symbol))

type_callable(abs)(lambda _context: lambda a: _lanes if a == _lanes else None)
lower_builtin(abs, _lanes)(
    lambda _context, builder, _signature, args: Vector(builder, args[0]).intrinsic("fabs").value
)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, pairs = (
        signature.args[0],
        zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True),
    )
    index = [context.cast(builder, value, own, types.intp) for value, own in pairs]
    array = context.make_array(kind)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(pointer, _KIND.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_typing: Any, array: Any, index: Any) -> Any:
    """array[index] and the entries after it. The array is contiguous, and must have them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return (_lanes(array, index), generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_typing: Any, array: Any, index: Any, _value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return (types.void(array, index, _lanes), generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def filled(_typing: Any, _number: Any) -> Any:
    return _lanes(types.float64), lambda _context, builder, _, args: _vector(builder, args[0]).value


@intrinsic  # type: ignore[untyped-decorator]
def as_lanes(_typing: Any, scratch: Any) -> Any:
    """Aligned memory for one row less than an array of (rows, LANES) floats has."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(scratch)(context, builder, args[0]).data
        return aligned(builder, data, _BYTES, _KIND.as_pointer())

    return CPointer(_lanes)(scratch), generate
