"""Formulas as explicit vector instructions.

The C library's functions are scalar, so the common ones are written out here: reduce the
argument, then sum a short polynomial. Each keeps its relative accuracy near 0, which a carry
at the origin depends on.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from netwright.expr.arb import Arb, precision
from netwright.expr.evaluate import to_float
from netwright.expr.graph import Expr
from netwright.expr.interpret import Backend
from netwright.runtime.coefficients import erf_far, erf_near, interpolant


@dataclass(frozen=True)
class Vector:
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

    def _binary(self, name: str, other: Any) -> Vector:
        make = getattr(self.builder, name)
        return Vector(self.builder, make(self.value, self.like(other).value, flags=["contract"]))

    def __add__(self, other: Any) -> Vector:
        return self._binary("fadd", other)

    def __sub__(self, other: Any) -> Vector:
        return self._binary("fsub", other)

    def __mul__(self, other: Any) -> Vector:
        return self._binary("fmul", other)

    def __truediv__(self, other: Any) -> Vector:
        return self._binary("fdiv", other)

    def intrinsic(self, name: str, *others: Any) -> Vector:
        kind, args = self.value.type, [self.value, *(self.like(o).value for o in others)]
        full = f"llvm.{name}.v{kind.count}f{64 if self.double else 32}"
        signature = ir.FunctionType(kind, [kind] * len(args))
        function = cgutils.get_or_insert_function(self.builder.module, signature, full)
        return Vector(self.builder, self.builder.call(function, args))

    def choose(self, symbol: str, other: Any, yes: Any, no: Any) -> Vector:
        """`yes` where `self symbol other` holds, else `no`: a NaN takes `no`."""
        mask = self.builder.fcmp_ordered(symbol, self.value, self.like(other).value)
        return Vector(
            self.builder, self.builder.select(mask, self.like(yes).value, self.like(no).value)
        )

    def at_least(self, least: float) -> Vector:
        return self.choose("<", least, least, self)

    def at_most(self, most: float) -> Vector:
        return self.choose(">", most, most, self)

    def bits(self, change: Callable[[Any, Callable[[int], Any]], Any]) -> Vector:
        """Apply `change` to the bit patterns. Its second argument makes an integer constant."""
        kind = ir.VectorType(ir.IntType(64 if self.double else 32), self.value.type.count)
        result = change(
            self.builder.bitcast(self.value, kind), lambda n: ir.Constant(kind, [n] * kind.count)
        )
        return Vector(self.builder, self.builder.bitcast(result, self.value.type))

    def polynomial(self, coefficients: Sequence[float]) -> Vector:
        """Even and odd halves by Horner's rule: two chains hide each other's latency."""
        square, halves = self * self, []
        for part in (coefficients[0::2], coefficients[1::2]):
            total = self.like(part[-1])
            for c in part[-2::-1]:
                total = total * square + c
            halves.append(total)
        return halves[1] * self + halves[0]


def _fit(
    x: Vector, function: Callable[[Any], Any], lo: float, hi: float, counts: tuple[int, int]
) -> Vector:
    return x.polynomial(interpolant(function, lo, hi, counts[x.double]))


def _reduce(x: Vector, n: Vector, period: Callable[[], Any], pieces: int) -> Vector:
    """x - n * period. Short leading pieces of the period keep each product exact."""
    with precision(300):
        rest = period()
        for kept in [28 if x.double else 10] * (pieces - 1) + [53]:
            mantissa, exponent = math.frexp(float(rest))
            piece = math.ldexp(round(math.ldexp(mantissa, kept)), exponent - kept)
            x, rest = x - n * piece, rest - piece
    return x


def _two_to(n: Vector) -> Vector:
    """2^n for whole n: adding a large number leaves n's biased value in the low bits."""
    width, bias = (52, 1023) if n.double else (23, 127)
    return (n + (2.0**width + bias)).bits(lambda word, whole: n.builder.shl(word, whole(width)))


def _exp_tail(r: Any) -> Any:
    return (r.expm1() - r) / (r * r)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """2^n and expm1(r), where x = n log 2 + r."""
    n = (x * (1 / math.log(2))).intrinsic("rint")
    r = _reduce(x, n, lambda: Arb(2).log(), 2)
    return _two_to(n), _fit(r, _exp_tail, -0.35, 0.35, (5, 11)) * (r * r) + r


def _exp(x: Vector) -> Vector:
    # At these ends 2^n is 0 and infinity.
    least, most = (-709.0, 710.0) if x.double else (-88.0, 89.0)
    scale, small = _exp_parts(x.at_least(least).at_most(most))
    return (small + 1) * scale


def _tanh(x: Vector) -> Vector:
    scale, small = _exp_parts(x.intrinsic("fabs").at_most(20.0) * 2)
    grown = small * scale + (scale - 1)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def _atanh_ratio(square: Any) -> Any:
    return square.sqrt().atanh() / square.sqrt()


def _softplus(x: Vector) -> Vector:
    tail = _exp(x.intrinsic("fabs") * -1)
    s = tail / (tail * 0.5 + 1)  # log(1 + t) = 2 atanh(t / (t + 2))
    return _fit(s * s * 0.25, _atanh_ratio, 0, 1 / 9, (5, 11)) * s + x.at_least(0)


def _sin_tail(square: Any) -> Any:
    return (square.sqrt().sinc() - 1) / square


def _wave(x: Vector, quarter_turns: int) -> Vector:
    """sin(x + quarter_turns * pi / 2), from the sine's series on a half turn."""
    n = (x * (1 / math.pi) + quarter_turns / 2).intrinsic("rint")
    r = _reduce(x, n - quarter_turns / 2, Arb.pi, 3 if x.double else 4)
    square = r * r
    sine = _fit(square, _sin_tail, 0, 2.48, (5, 8)) * (square * r) + r
    half = n * 0.5
    return (half - half.intrinsic("floor")).choose(">", 0.25, sine * -1, sine)


def _erf(x: Vector) -> Vector:
    size = x.intrinsic("fabs").at_most(6.0)
    square = size * size
    near = (square - 2).polynomial(erf_near(x.double)) * size
    tail = (x.like(1) / size - 0.33).polynomial(erf_far(x.double)) * _exp(square * -1)
    return size.choose(">", 2, x.like(1) - tail, near).intrinsic("copysign", x)


WRITTEN_OUT: dict[str, Callable[..., Vector]] = {
    "exp": _exp,
    "tanh": _tanh,
    "softplus": _softplus,
    "erf": _erf,
    "sin": lambda x: _wave(x, 0),
    "cos": lambda x: _wave(x, 1),
    "relu": lambda x: x.at_least(0),
    "abs": lambda x: x.intrinsic("fabs"),
    "sqrt": lambda x: x.at_least(0).intrinsic("sqrt"),
    "reciprocal": lambda x: x.like(1) / x,
    "where": lambda condition, a, b: condition.choose(">", 0, a, b),
    "floor": lambda x: x.intrinsic("floor"),
    "log": lambda x: x.intrinsic("log"),
    "atan": lambda x: x.intrinsic("atan"),
}


class Vectors(Backend):
    def __init__(self, example: Vector) -> None:
        self.example = example

    def number(self, value: Fraction) -> Vector:
        return self.example.like(to_float(value))

    def call(self, op: str, *args: Vector) -> Vector:
        return WRITTEN_OUT[op](*args)

    def spells(self, op: str) -> bool:
        return op in WRITTEN_OUT


@cache
def _source_digest() -> bytes:
    """Numba watches only a kernel's own file, so its key covers the others that shape it."""
    package = Path(__file__).parents[1]
    files = [
        package / name
        for name in (
            "runtime/vector.py",
            "runtime/coefficients.py",
            "expr/primitives.py",
            "expr/interpret.py",
            "expr/rewrite.py",
        )
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


def cache_key(graph: tuple[Expr, ...]) -> str:
    return hashlib.sha256(_source_digest() + b"".join(e.key for e in graph)).hexdigest()[:24]
