"""The table of primitive functions, and the one interpreter that every back end uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add, mul
from typing import Any

import numpy as np

from netwright.expr import algebra as al
from netwright.expr.algebra import call
from netwright.expr.graph import Expr, fold, ordered

HALF = Fraction(1, 2)


@dataclass(frozen=True)
class Op:
    """A function of real arguments.

    `partials` gives its derivatives. `jump(c)` in one stands for a step where c = 0: it is 0
    elsewhere, and unbounded there. A back end without a spelling uses the `macro`.
    """

    numpy: Callable[..., Any]
    partials: Callable[..., tuple[Expr, ...]]
    c: str = ""
    onnx: str = ""
    torch: str = ""
    macro: Callable[..., Expr] | None = None


def _erf(x: Any) -> Any:
    from scipy.special import erf

    return erf(x)


def _radius2(y: Expr, x: Expr) -> Expr:
    return al.add(al.power(x, 2), al.power(y, 2))


def _turn(y: Expr, x: Expr, factor: Expr) -> tuple[Expr, Expr]:
    """`factor` times the gradient of the angle."""
    rate = al.multiply(factor, al.power(_radius2(y, x), -HALF))
    along_x = al.scale(-1, al.multiply(rate, call("sinarg", y, x)))
    return al.multiply(rate, call("cosarg", y, x)), along_x


def _angle_partials(y: Expr, x: Expr) -> tuple[Expr, ...]:
    cut = al.where(x, al.ZERO, call("jump", y))
    return tuple(al.add(partial, cut) for partial in _turn(y, x, al.ONE))


def _direction(side: int) -> Callable[[Expr, Expr], Expr]:
    def macro(y: Expr, x: Expr) -> Expr:
        ratio = al.multiply((y, x)[side], al.power(_radius2(y, x), -HALF))
        return al.where(_radius2(y, x), ratio, al.number(side))

    return macro


def _angle(y: Any, x: Any) -> Any:
    return np.arctan2(y + 0.0, x + 0.0)  # adding 0.0 clears the sign of a zero


def _numpy_direction(side: int) -> Callable[[Any, Any], Any]:
    def direction(y: Any, x: Any) -> Any:
        radius = np.sqrt(x * x + y * y)
        return np.where(radius == 0, side, (y, x)[side] / radius)

    return direction


def _atan2_macro(y: Expr, x: Expr) -> Expr:
    half_turn = al.where(al.scale(-1, y), al.scale(-1, al.PI), al.PI)
    flat = al.add(call("atan", al.divide(y, x)), al.where(x, al.ZERO, half_turn))
    steep = al.subtract(al.scale(HALF, half_turn), call("atan", al.divide(x, y)))
    angle = al.where(al.subtract(call("abs", x), call("abs", y)), flat, steep)
    return al.where(_radius2(y, x), angle, al.ZERO)


def _softplus_macro(x: Expr) -> Expr:
    tail = call("exp", al.scale(-1, call("abs", x)))
    return al.add(call("relu", x), call("log", al.add(al.ONE, tail)))


def _one_minus_square(x: Expr) -> Expr:
    return al.subtract(al.ONE, al.power(x, 2))


def sigmoid(x: Expr) -> Expr:
    return al.linear([(HALF, call("tanh", al.scale(HALF, x)))], HALF)


def _erf_slope(x: Expr) -> tuple[Expr]:
    bell = call("exp", al.scale(-1, al.power(x, 2)))
    return (al.scale(2, al.multiply(bell, al.power(al.PI, -HALF))),)


def _floor_slope(x: Expr) -> tuple[Expr]:
    return (call("jump", call("sin", al.multiply(al.PI, x))),)


OPS = {
    "exp": Op(np.exp, lambda x: (call("exp", x),), "exp", "Exp", "exp"),
    "log": Op(np.log, lambda x: (al.power(x, -1),), "log", "Log", "log"),
    "sin": Op(np.sin, lambda x: (call("cos", x),), "sin", "Sin", "sin"),
    "cos": Op(np.cos, lambda x: (al.scale(-1, call("sin", x)),), "cos", "Cos", "cos"),
    "tanh": Op(np.tanh, lambda x: (_one_minus_square(call("tanh", x)),), "tanh", "Tanh", "tanh"),
    "erf": Op(_erf, _erf_slope, "erf", "Erf", "erf"),
    "atan": Op(
        np.arctan, lambda x: (al.power(al.add(al.ONE, al.power(x, 2)), -1),), "atan", "Atan", "atan"
    ),
    "asin": Op(
        lambda x: np.arcsin(np.clip(x, -1, 1)),
        lambda x: (al.power(_one_minus_square(x), -HALF),),
        "asin",
        torch="asin",
        macro=lambda x: call("atan2", x, al.power(_one_minus_square(x), HALF)),
    ),
    "abs": Op(np.abs, lambda x: (al.where(x, al.ONE, al.number(-1)),), "fabs", "Abs", "abs"),
    "relu": Op(
        lambda x: np.maximum(x, 0),
        lambda x: (al.where(x, al.ONE, al.ZERO),),
        onnx="Relu",
        torch="relu",
        macro=lambda x: al.where(x, x, al.ZERO),
    ),
    "floor": Op(np.floor, _floor_slope, "floor", "Floor", "floor"),
    "softplus": Op(lambda x: np.logaddexp(x, 0), lambda x: (sigmoid(x),), macro=_softplus_macro),
    "atan2": Op(_angle, _angle_partials, macro=_atan2_macro),
    "cosarg": Op(
        _numpy_direction(1),
        lambda y, x: _turn(y, x, al.scale(-1, call("sinarg", y, x))),
        macro=_direction(1),
    ),
    "sinarg": Op(
        _numpy_direction(0), lambda y, x: _turn(y, x, call("cosarg", y, x)), macro=_direction(0)
    ),
    "jump": Op(np.zeros_like, lambda x: (call("jump", x),)),
}


def is_well_formed(e: Expr) -> bool:
    """Whether `algebra` could have made a node that was read from a file."""
    if e.op == "add":
        return len(e.data) == len(e.args) + 1
    if e.op == "mul":
        return len(e.data) == len(e.args) > 0 and all(
            0 < abs(q) < 1e6 and (a.real or (q > 0 and q.denominator == 1))
            for a, q in al.factors(e)
        )
    if e.op in ("var", "cvar"):
        return not e.args and e.data == (Fraction(abs(int(e.data[0]))),)
    if e.op in OPS:
        count = 2 if e.op in ("atan2", "cosarg", "sinarg") else 1
        return not e.data and len(e.args) == count and all(a.real for a in e.args)
    counts = {"I": 0, "pi": 0, "conj": 1, "re": 1, "im": 1, "abs2": 1, "where": 3}
    if e.data or counts.get(e.op) != len(e.args):
        return False
    return e.args[0].op == "cvar" if e.op == "conj" else e.op != "where" or e.args[0].real


def spell_out(roots: Sequence[Expr], spelled: Callable[[str], bool]) -> list[Expr]:
    """Replace by its macro each function that a back end cannot spell."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        macro = OPS[e.op].macro if e.op in OPS and not spelled(e.op) else None
        return spell_out([macro(*args)], spelled)[0] if macro else al.rebuild(e, args)

    return fold(roots, rule)


class Backend:
    """A kind of value with + and *, on which a real graph can be evaluated."""

    def number(self, value: Fraction) -> Any:
        raise NotImplementedError

    def pi(self) -> Any:
        return self.number(Fraction(np.pi))

    def call(self, op: str, *args: Any) -> Any:
        """A function of the table, or "where", "sqrt" (of the positive part) or "reciprocal"."""
        raise NotImplementedError

    def power(self, x: Any, q: Fraction) -> Any:
        if q < 0:
            return self.call("reciprocal", self.power(x, -q))
        if q.denominator == 2:
            return self.power(self.call("sqrt", x), 2 * q)
        if q.denominator > 2:
            exponent = self.call("log", x) * self.number(q)
            return self.call("where", x, self.call("exp", exponent), self.number(Fraction(0)))
        if q == 1:
            return x
        half = self.power(x, Fraction(q // 2))
        return half * half * x if q % 2 else half * half

    def linear(self, constant: Fraction, weights: Sequence[Fraction], values: list[Any]) -> Any:
        items = [v if q == 1 else v * self.number(q) for q, v in zip(weights, values, strict=True)]
        return reduce(add, [*items, self.number(constant)] if constant or not items else items)

    def finish(self, e: Expr, value: Any) -> Any:
        """A hook on each node's value."""
        return value


@lru_cache(maxsize=512)
def _order(roots: tuple[Expr, ...]) -> list[Expr]:
    return ordered(roots)


def interpret(roots: Sequence[Expr], backend: Backend, inputs: Sequence[Any]) -> list[Any]:
    """Evaluate a graph with inputs[k] for variable k."""
    values: dict[Expr, Any] = {}
    powers: dict[tuple[Expr, Fraction], Any] = {}
    for e in _order(tuple(roots)):
        args = [values[a] for a in e.args]
        if e.op in ("var", "cvar"):
            value = inputs[int(e.data[0])]
        elif e.op == "add":
            value = backend.linear(e.data[0], e.data[1:], args)
        elif e.op == "mul":
            for pair, x in zip(al.factors(e), args, strict=True):
                if pair not in powers:
                    powers[pair] = x if pair[1] == 1 else backend.power(x, pair[1])
            value = reduce(mul, (powers[pair] for pair in al.factors(e)))
        else:
            value = backend.pi() if e is al.PI else backend.call(e.op, *args)
        values[e] = backend.finish(e, value)
    return [values[root] for root in roots]
