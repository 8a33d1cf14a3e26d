"""Ball arithmetic, by Arb. Every transcendental value in a proof comes from here."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np
from flint import arb, ctx

from netwright.arrays import EPS, TINY, Array
from netwright.expr.graph import Expr
from netwright.expr.ops import Backend, interpret

Ball = arb
precision = ctx.workprec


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
        if op in ("atan2", "cosarg", "sinarg"):
            angle = arb.atan2(*args)
            return angle if op == "atan2" else getattr(angle, op[:3])()
        if op == "jump":
            return arb.nan() if x.contains(0) else arb(0)
        if op == "sqrt":
            return x.sqrt() if x > 0 else arb(0).union(x.upper().max(0).sqrt())
        if op in _COMPOSED:
            return _COMPOSED[op](x)
        return getattr(x, op)()


_COMPOSED: dict[str, Callable[[Any], Any]] = {
    "reciprocal": lambda x: 1 / x,
    "abs": abs,
    "relu": lambda x: x.max(0),
    "softplus": lambda x: x.exp().log1p(),
    "asin": lambda x: x.min(1).max(-1).asin(),
}
_ARB = _Arb()


def evaluate_balls(roots: Sequence[Expr], point: Sequence[Any], bits: int = 256) -> list[Any]:
    """A real graph at one point, whose coordinates are floats, fractions or balls."""
    with precision(bits):
        return interpret(roots, _ARB, [x if isinstance(x, arb) else exactly(x) for x in point])


@lru_cache(maxsize=100_000)
def _at(op: str, exponent: tuple[int, int], x: float) -> complex:
    """The value and its radius, packed as one number. Neighbouring cells share many points."""
    if op == "power":
        ball = _ARB.power(arb(x), Fraction(*exponent))
    else:
        ball = (_COMPOSED.get(op) or getattr(arb, op))(arb(x))
    return complex(float(ball), float(ball.rad()))


def enclose(op: str, x: Array, exponent: Fraction = Fraction(1)) -> tuple[Array, Array]:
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
