"""Arb arithmetic, by Arb. Every transcendental value in a proof comes from here."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np
from flint import arb, ctx

from netwright.arrays import EPS, TINY, Array
from netwright.expr.graph import Expr
from netwright.expr.interpret import Backend, interpret
from netwright.expr.primitives import PRIMITIVES

Arb = arb
_precision_lock = threading.RLock()


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """python-flint has one precision for the whole process, so threads take turns."""
    with _precision_lock, ctx.workprec(bits):
        yield


def exactly(value: Fraction | float) -> Any:
    return arb(value) if isinstance(value, float) else arb(value.numerator) / value.denominator


class _Arb(Backend):
    def number(self, value: Fraction) -> Any:
        return exactly(value)

    def pi(self) -> Any:
        return arb.pi()

    def power(self, x: Any, q: Fraction) -> Any:
        if q.denominator > 2 and x > 0:
            return x ** exactly(q)
        return super().power(x, q)

    def call(self, op: str, *args: Any) -> Any:
        x = args[0]
        if not x.is_finite():
            return arb.nan()
        if op == "where":
            return args[1] if x > 0 else args[2] if x <= 0 else args[1].union(args[2])
        if op == "sqrt":
            return x.sqrt() if x > 0 else arb(0).union(x.upper().max(0).sqrt())
        return 1 / x if op == "reciprocal" else PRIMITIVES[op].ball(*args)


_ARB = _Arb()


def evaluate_balls(roots: Sequence[Expr], point: Sequence[Any], bits: int = 256) -> list[Any]:
    """A real graph at one point, whose coordinates are floats, fractions or balls."""
    with precision(bits):
        return interpret(roots, _ARB, [x if isinstance(x, arb) else exactly(x) for x in point])


@lru_cache(maxsize=100_000)
def _at(op: str, exponent: tuple[int, int], x: float) -> complex:
    """The value and its radius, packed as one number. Neighbouring cells share many points."""
    ball = _ARB.power(arb(x), Fraction(*exponent)) if op == "power" else PRIMITIVES[op].ball(arb(x))
    return complex(float(ball), float(ball.rad()))


def bounds_at(op: str, x: Array, exponent: Fraction = Fraction(1)) -> tuple[Array, Array]:
    """Lower and upper bounds on a function at finite floats. NaN stands for no bound."""
    distinct, inverse = np.unique(x, return_inverse=True)
    with precision(80):
        balls = map(partial(_at, op, exponent.as_integer_ratio()), distinct.tolist())
        middle, radius = np.fromiter(balls, complex).view(float).reshape(-1, 2).T
    radius = 2 * radius + 2 * EPS * np.abs(middle) + TINY
    overflow = np.isinf(middle)
    lower = np.where(overflow, np.minimum(middle, 1e300), middle - radius)
    upper = np.where(overflow, np.maximum(middle, -1e300), middle + radius)
    return lower[inverse].reshape(x.shape), upper[inverse].reshape(x.shape)


@lru_cache(maxsize=20_000)
def _several(function: Callable[[Any, int], list[Any]], count: int, x: float) -> list[complex]:
    with precision(100 + count * max(3 - math.frexp(x)[1], 3)):  # a recurrence divides by x
        return [complex(float(ball), float(ball.rad())) for ball in function(arb(x), count)]


def several_bounds_at(
    function: Callable[[Any, int], list[Any]], count: int, x: Array
) -> tuple[Array, Array]:
    """As `bounds_at`, with a row for each of the `count` balls that `function` gives."""
    distinct, inverse = np.unique(x, return_inverse=True)
    balls = np.array([_several(function, count, value) for value in distinct.tolist()]).T
    radius = 2 * balls.imag + 2 * EPS * np.abs(balls.real) + TINY
    return (balls.real - radius)[:, inverse], (balls.real + radius)[:, inverse]
