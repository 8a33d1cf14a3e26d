"""Floating-point evaluation of graphs, with NumPy."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from netwright.arrays import EPS, Array, finite, quiet
from netwright.expr.arb import evaluate_balls
from netwright.expr.graph import SWITCHES, Expr
from netwright.expr.interpret import Backend, interpret
from netwright.expr.primitives import PRIMITIVES

_FUNCTIONS: dict[str, Any] = {
    **{name: op.numpy for name, op in PRIMITIVES.items()},
    "where": lambda condition, a, b: np.where(condition > 0, a, b),
    "sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
    "reciprocal": lambda x: np.divide(1.0, x),
    "I": lambda: 1j,
    "conj": np.conj,
    "re": np.real,
    "im": np.imag,
    "abs2": lambda z: z.real * z.real + z.imag * z.imag,
}
_CHUNK = 2**15
_MOST_RECOMPUTED = 20_000  # points a call: beyond that, ball arithmetic takes seconds


def to_float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


class NumPy(Backend):
    def number(self, value: Fraction) -> Any:
        return to_float(value)

    def call(self, op: str, *args: Any) -> Any:
        return _FUNCTIONS[op](*args)

    def power(self, x: Any, q: Fraction) -> Any:
        return np.maximum(x, 0) ** float(q) if q.denominator > 2 else super().power(x, q)


class _Shaken(NumPy):
    """Moves each rounded result by a few units in the last place, to expose cancellation."""

    def __init__(self, size: float = EPS) -> None:
        self.size = size

    def finish(self, e: Expr, value: Any) -> Any:
        exact = not e.args or e.op in (*SWITCHES, "floor")
        return value if exact else value * (1 + (e.key[0] / 128 + 1) * self.size * (-1) ** e.key[1])


def evaluate(roots: Sequence[Expr], inputs: Sequence[Any], backend: Backend | None = None) -> Array:
    """The roots' values, stacked along a last axis."""
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    if math.prod(shape) > _CHUNK and shape[0] > 1:  # every node's values are kept, so do a part
        step, columns = max(_CHUNK // math.prod(shape[1:]), 1), np.broadcast_arrays(*inputs)
        chunks = ([c[k : k + step] for c in columns] for k in range(0, shape[0], step))
        return np.concatenate([evaluate(roots, chunk, backend) for chunk in chunks])
    with quiet():
        values = interpret(roots, backend or NumPy(), inputs)
    result = np.empty((*shape, len(roots)), np.result_type(*values))
    for k, value in enumerate(values):
        result[..., k] = value
    return result


def cancellation(roots: Sequence[Expr], inputs: Sequence[Any]) -> Array:
    """About the size of the terms that cancel in the roots: their rounding is EPS times this."""
    with quiet():
        change = evaluate(roots, inputs, _Shaken(1e-9)) - evaluate(roots, inputs)
        return finite(np.abs(change).max(axis=-1) / 3e-9, 0)


def constant(e: Expr) -> complex:
    """The value of an expression without variables: a float if it is real."""
    value: complex = evaluate([e], [])[0].item()
    return value


def limit_balls(roots: Sequence[Expr], point: Sequence[Any]) -> list[Any]:
    """Values at a point or, where it is a 0/0, just beside it."""
    balls = evaluate_balls(roots, point, 700)
    for side in (1, -1):
        if not all(ball.is_finite() for ball in balls):
            beside = [Fraction(x) + Fraction(side * (k + 3), 2**110) for k, x in enumerate(point)]
            balls = evaluate_balls(roots, beside, 1500)
    return balls


def evaluate_accurately(roots: Sequence[Expr], coordinates: Array, accuracy: float) -> Array:
    """A real graph at rows of coordinates, in high precision where float64 errs by `accuracy`.

    An `accuracy` of 0 asks for ten correct digits everywhere.
    """
    columns = list(np.ascontiguousarray(coordinates.T))
    values = evaluate(roots, columns).astype(float)
    with quiet():
        doubt = np.abs(values - evaluate(roots, columns, _Shaken()))
        doubt = np.nan_to_num(
            doubt - (64 * EPS if accuracy else 1e-10) * np.abs(values), nan=np.inf
        ).max(axis=1)
    doubtful = np.flatnonzero(doubt > accuracy)
    for row in doubtful[np.argsort(-doubt[doubtful])[:_MOST_RECOMPUTED]]:
        balls = limit_balls(roots, coordinates[row].tolist())
        values[row] = [float(ball) if ball.is_finite() else np.nan for ball in balls]
    return values
