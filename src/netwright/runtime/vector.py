"""Numbers as explicit vector instructions."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from netwright.expr.graph import Expr
from netwright.runtime.functions import Number


@dataclass(frozen=True)
class Vector(Number):
    """An LLVM vector of floats, with arithmetic that appends instructions."""

    builder: Any
    value: Any

    @staticmethod
    def filled(builder: Any, kind: Any, number: Any) -> Vector:
        """One number in every lane."""
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), kind.count), None)
        one = builder.insert_element(kind(None), number, ir.IntType(32)(0))
        return Vector(builder, builder.shuffle_vector(one, one, zeros))

    @property
    def double(self) -> bool:
        return isinstance(self.value.type.element, ir.DoubleType)

    def like(self, other: Any) -> Vector:
        if isinstance(other, Vector):
            return other
        kind = self.value.type
        return Vector(self.builder, ir.Constant(kind, [float(other)] * kind.count))

    def binary(self, symbol: str, other: Any) -> Vector:
        make = getattr(self.builder, {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}[symbol])
        return Vector(self.builder, make(self.value, self.like(other).value, flags=["contract"]))

    def intrinsic(self, name: str, *others: Any) -> Vector:
        kind, args = self.value.type, [self.value, *(self.like(o).value for o in others)]
        full = f"llvm.{name}.v{kind.count}f{64 if self.double else 32}"
        signature = ir.FunctionType(kind, [kind] * len(args))
        function = cgutils.get_or_insert_function(self.builder.module, signature, full)
        return Vector(self.builder, self.builder.call(function, args))

    def choose(self, symbol: str, other: Any, yes: Any, no: Any) -> Vector:
        mask = self.builder.fcmp_ordered(symbol, self.value, self.like(other).value)
        return Vector(
            self.builder, self.builder.select(mask, self.like(yes).value, self.like(no).value)
        )

    def shifted_left(self, bits: int) -> Vector:
        kind = ir.VectorType(ir.IntType(64 if self.double else 32), self.value.type.count)
        word = self.builder.bitcast(self.value, kind)
        word = self.builder.shl(word, ir.Constant(kind, [bits] * kind.count))
        return Vector(self.builder, self.builder.bitcast(word, self.value.type))


def aligned(builder: Any, pointer: Any, size: int, kind: Any) -> Any:
    """The next multiple of `size` bytes: a vector across two cache lines takes twice as long."""
    word = cgutils.intp_t
    gap = builder.and_(builder.neg(builder.ptrtoint(pointer, word)), word(size - 1))
    return cgutils.pointer_add(builder, pointer, gap, kind)


@cache
def _source_digest() -> bytes:
    """Numba watches only a kernel's own file, so its key covers the others that shape it."""
    package = Path(__file__).parents[1]
    files = [
        package / name
        for name in (
            "runtime/vector.py",
            "runtime/functions.py",
            "runtime/coefficients.py",
            "expr/primitives.py",
            "expr/interpret.py",
            "expr/rewrite.py",
        )
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


def cache_key(graph: tuple[Expr, ...]) -> str:
    return hashlib.sha256(_source_digest() + b"".join(e.key for e in graph)).hexdigest()[:24]
