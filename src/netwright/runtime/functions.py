"""The common functions in plain arithmetic, for the kernel and for exported C alike.

The C library's functions are scalar, so these are written out: reduce the argument, then sum a
short polynomial. Each keeps its relative accuracy near 0, which a carry at the origin depends on.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, Self

from netwright.expr.arb import Arb, precision
from netwright.expr.evaluate import to_float
from netwright.expr.interpret import Backend
from netwright.runtime.coefficients import ERF_IS_1, erf_rational, interpolant


class Number(ABC):
    """A floating value in code that is being generated. Its arithmetic appends to that code."""

    @property
    @abstractmethod
    def double(self) -> bool: ...

    @abstractmethod
    def like(self, other: Any) -> Any:
        """A Number as it is, or a constant of this one's type."""

    @abstractmethod
    def binary(self, symbol: str, other: Any) -> Self: ...

    @abstractmethod
    def intrinsic(self, name: str, *others: Any) -> Number: ...

    @abstractmethod
    def choose(self, symbol: str, other: Any, yes: Any, no: Any) -> Number:
        """`yes` where `self symbol other` holds, else `no`: a NaN takes `no`."""

    @abstractmethod
    def shifted_left(self, bits: int) -> Number:
        """The number whose bit pattern is this one's, shifted."""

    def __add__(self, other: Any) -> Self:
        return self.binary("+", other)

    def __sub__(self, other: Any) -> Self:
        return self.binary("-", other)

    def __mul__(self, other: Any) -> Self:
        return self.binary("*", other)

    def __truediv__(self, other: Any) -> Self:
        return self.binary("/", other)

    def at_least(self, least: float) -> Number:
        return self.choose("<", least, least, self)

    def at_most(self, most: float) -> Number:
        return self.choose(">", most, most, self)

    def polynomial(self, coefficients: Sequence[float]) -> Number:
        """Even and odd halves by Horner's rule: two chains hide each other's latency."""
        square, halves = self * self, []
        for part in (coefficients[0::2], coefficients[1::2]):
            total = self.like(part[-1])
            for c in part[-2::-1]:
                total = total * square + c
            halves.append(total)
        return halves[1] * self + halves[0]


def _fit(
    x: Number, function: Callable[[Any], Any], lo: float, hi: float, counts: tuple[int, int]
) -> Number:
    return x.polynomial(interpolant(function, lo, hi, counts[x.double]))


def _reduce(x: Number, n: Number, period: Callable[[], Any], pieces: int) -> Number:
    """x - n * period. Short leading pieces of the period keep each product exact."""
    with precision(300):
        rest = period()
        for kept in [28 if x.double else 10] * (pieces - 1) + [53]:
            mantissa, exponent = math.frexp(float(rest))
            piece = math.ldexp(round(math.ldexp(mantissa, kept)), exponent - kept)
            x, rest = x - n * piece, rest - piece
    return x


def _two_to(n: Number) -> Number:
    """2^n for whole n: adding a large number leaves n's biased value in the low bits."""
    width, bias = (52, 1023) if n.double else (23, 127)
    return (n + (2.0**width + bias)).shifted_left(width)


def _exp_tail(r: Any) -> Any:
    return (r.expm1() - r) / (r * r)


def _exp_parts(x: Number) -> tuple[Number, Number]:
    """2^n and expm1(r), where x = n log 2 + r."""
    n = (x * (1 / math.log(2))).intrinsic("rint")
    r = _reduce(x, n, lambda: Arb(2).log(), 2)
    return _two_to(n), _fit(r, _exp_tail, -0.35, 0.35, (5, 11)) * (r * r) + r


def _exp(x: Number) -> Number:
    # At these ends 2^n is 0 and infinity.
    least, most = (-709.0, 710.0) if x.double else (-88.0, 89.0)
    scale, small = _exp_parts(x.at_least(least).at_most(most))
    return (small + 1) * scale


def _expm1(x: Number) -> Number:
    """For x of modest size."""
    scale, small = _exp_parts(x)
    return small * scale + (scale - 1)


def _tanh(x: Number) -> Number:
    grown = _expm1(x.intrinsic("fabs").at_most(20.0) * 2)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def _atanh_ratio(square: Any) -> Any:
    return square.sqrt().atanh() / square.sqrt()


def _softplus(x: Number) -> Number:
    tail = _exp(x.intrinsic("fabs") * -1)
    s = tail / (tail * 0.5 + 1)  # log(1 + t) = 2 atanh(t / (t + 2))
    return _fit(s * s * 0.25, _atanh_ratio, 0, 1 / 9, (5, 11)) * s + x.at_least(0)


def _sin_tail(square: Any) -> Any:
    return (square.sqrt().sinc() - 1) / square


def _wave(x: Number, quarter_turns: int) -> Number:
    """sin(x + quarter_turns * pi / 2), from the sine's series on a half turn."""
    n = (x * (1 / math.pi) + quarter_turns / 2).intrinsic("rint")
    r = _reduce(x, n - quarter_turns / 2, Arb.pi, 3 if x.double else 4)
    square = r * r
    sine = _fit(square, _sin_tail, 0, 2.48, (5, 8)) * (square * r) + r
    half = n * 0.5
    return (half - half.intrinsic("rint")).intrinsic("fabs").choose(">", 0.25, sine * -1, sine)


def _short_erf(x: Number) -> Number:
    size = x.intrinsic("fabs").at_most(ERF_IS_1)
    top, bottom = map((size * size).polynomial, erf_rational())
    return size.choose(">=", ERF_IS_1, 1, (top * size / bottom).at_most(1)).intrinsic("copysign", x)


def _erfc_exponent(t: Any) -> Any:
    """log(erfc(x)) / (x (x + 3)), where t = (x - 3) / (x + 3)."""
    x = 3 * (1 + t) / (1 - t)
    return x.erfc().log() / (x * (x + 3))


def _erf(x: Number) -> Number:
    if not x.double:
        return _short_erf(x)
    size = x.intrinsic("fabs").at_most(6.0)  # from here on, erf rounds to 1
    shifted = size + 3
    exponent = _fit((size - 3) / shifted, _erfc_exponent, -1, 1 / 3, (20, 20)) * (size * shifted)
    return _expm1(exponent).intrinsic("copysign", x)


WRITTEN_OUT: dict[str, Callable[..., Number]] = {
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


class WrittenOut(Backend):
    def __init__(self, example: Number) -> None:
        self.example = example

    def number(self, value: Fraction) -> Number:
        return self.example.like(to_float(value))

    def call(self, op: str, *args: Number) -> Number:
        return WRITTEN_OUT[op](*args)

    def spells(self, op: str) -> bool:
        return op in WRITTEN_OUT
