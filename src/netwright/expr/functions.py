"""The functions that a formula may call, in terms of the primitives.

Each takes real or complex arguments; complex ones use the principal branch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from netwright.expr import algebra as al
from netwright.expr.algebra import ONE, PI, ZERO, I, call
from netwright.expr.graph import Expr
from netwright.expr.ops import HALF


def modulus(z: Expr) -> Expr:
    return call("abs", z) if z.real else al.power(al.abs2(z), HALF)


def arg(z: Expr) -> Expr:
    x, y = al.parts(z)
    return call("atan2", y, x)


def exp(z: Expr) -> Expr:
    x, y = al.parts(z)
    return al.multiply(call("exp", x), al.from_parts(call("cos", y), call("sin", y)))


def complex_log(z: Expr) -> Expr:
    return al.from_parts(al.scale(HALF, call("log", al.abs2(z))), arg(z))


def complex_sqrt(z: Expr) -> Expr:
    return al.multiply(al.power(al.abs2(z), HALF / 2), exp(al.multiply(I, al.scale(HALF, arg(z)))))


def _hyperbolic(z: Expr, sign: int) -> Expr:
    return al.linear([(HALF, exp(z)), (sign * HALF, exp(al.scale(-1, z)))])


def _circular(z: Expr, first: str, second: str, sign: int) -> Expr:
    x, y = al.parts(z)
    imaginary = al.scale(sign, al.multiply(call(second, x), _hyperbolic(y, -1)))
    return al.from_parts(al.multiply(call(first, x), _hyperbolic(y, 1)), imaginary)


def tanh(z: Expr) -> Expr:
    if z.real:
        return call("tanh", z)
    # (t + i tan y) / (1 + i t tan y) with t = tanh x, which cannot overflow.
    x, y = al.parts(z)
    t, c, s = call("tanh", x), call("cos", y), call("sin", y)
    top = al.from_parts(t, al.multiply(c, s, al.subtract(ONE, al.power(t, 2))))
    return al.divide(top, al.add(al.power(c, 2), al.power(al.multiply(t, s), 2)))


def _rotated(function: Callable[[Expr], Expr], z: Expr) -> Expr:
    return al.multiply(al.scale(-1, I), function(al.multiply(I, z)))


def tan(z: Expr) -> Expr:
    return al.divide(call("sin", z), call("cos", z)) if z.real else _rotated(tanh, z)


def _asinh(z: Expr) -> Expr:
    return complex_log(al.add(z, complex_sqrt(al.add(ONE, al.power(z, 2)))))


def _atanh(z: Expr) -> Expr:
    return al.linear(
        [(HALF, complex_log(al.add(ONE, z))), (-HALF, complex_log(al.subtract(ONE, z)))]
    )


def _sigmoid(z: Expr) -> Expr:
    return al.linear([(HALF, tanh(al.scale(HALF, z)))], HALF)


def _gelu(x: Expr) -> Expr:
    normal = call("erf", al.multiply(x, al.power(al.number(2), -HALF)))
    return al.multiply(x, al.linear([(HALF, normal)], HALF))


def _sign(x: Expr) -> Expr:
    return al.where(x, ONE, al.where(al.scale(-1, x), al.number(-1), ZERO))


def _larger(a: Expr, b: Expr) -> Expr:
    a, b = (b, a) if not a.variables else (a, b)
    return al.add(b, call("relu", al.subtract(a, b)))


def _smaller(a: Expr, b: Expr) -> Expr:
    return al.scale(-1, _larger(al.scale(-1, a), al.scale(-1, b)))


def _primitive(op: str) -> Callable[[Expr], Expr]:
    return lambda x: call(op, x)


def _from_quarter_turn(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda z: al.subtract(al.scale(HALF, PI), function(z))


@dataclass(frozen=True)
class Function:
    on_reals: Callable[..., Expr]
    on_complex: Callable[..., Expr] | None = None
    guard: Callable[[Expr], Expr] | None = None  # not negative, where a real argument is valid
    real_valued: bool = False
    variadic: bool = False


def _anywhere(function: Callable[[Expr], Expr], real_valued: bool = False) -> Function:
    return Function(function, function, real_valued=real_valued)


def _within_one(x: Expr) -> Expr:
    return al.subtract(ONE, al.power(x, 2))


def _complex_asin(z: Expr) -> Expr:
    return _rotated(_asinh, z)


FUNCTIONS = {
    "abs": _anywhere(modulus, real_valued=True),
    "re": _anywhere(lambda z: al.parts(z)[0], real_valued=True),
    "im": _anywhere(lambda z: al.parts(z)[1], real_valued=True),
    "arg": _anywhere(arg, real_valued=True),
    "conj": _anywhere(al.conj),
    "exp": _anywhere(exp),
    "log": Function(_primitive("log"), complex_log, guard=lambda x: x),
    "sqrt": Function(lambda x: al.power(x, HALF), complex_sqrt, guard=lambda x: x),
    "sin": _anywhere(lambda z: _circular(z, "sin", "cos", 1)),
    "cos": _anywhere(lambda z: _circular(z, "cos", "sin", -1)),
    "tan": _anywhere(tan),
    "arcsin": Function(_primitive("asin"), _complex_asin, _within_one),
    "arccos": Function(
        _from_quarter_turn(_primitive("asin")), _from_quarter_turn(_complex_asin), _within_one
    ),
    "arctan": Function(_primitive("atan"), lambda z: _rotated(_atanh, z)),
    "sinh": _anywhere(lambda z: _hyperbolic(z, -1)),
    "cosh": _anywhere(lambda z: _hyperbolic(z, 1)),
    "tanh": _anywhere(tanh),
    "erf": Function(_primitive("erf")),
    "sigmoid": _anywhere(_sigmoid),
    "softplus": Function(_primitive("softplus"), lambda z: complex_log(al.add(ONE, exp(z)))),
    "relu": Function(_primitive("relu")),
    "gelu": Function(_gelu),
    "silu": _anywhere(lambda z: al.multiply(z, _sigmoid(z))),
    "floor": Function(_primitive("floor")),
    "sign": Function(_sign, lambda z: al.where(al.abs2(z), exp(al.multiply(I, arg(z))), ZERO)),
    "max": Function(lambda *args: reduce(_larger, args), variadic=True),
    "min": Function(lambda *args: reduce(_smaller, args), variadic=True),
}
FUNCTIONS |= {"ln": FUNCTIONS["log"]}
FUNCTIONS |= {"a" + name: FUNCTIONS["arc" + name] for name in ("sin", "cos", "tan")}
