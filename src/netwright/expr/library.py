"""The functions that a formula may call, in terms of the primitives.

Each takes real or complex arguments; complex ones use the principal branch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

from netwright.expr import algebra as al
from netwright.expr.algebra import HALF, ONE, PI, ZERO, I, call
from netwright.expr.graph import Expr
from netwright.expr.primitives import PRIMITIVES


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


def _hypot(*args: Expr) -> Expr:
    return al.power(al.add(*map(al.abs2, args)), HALF)


def _cbrt(x: Expr) -> Expr:
    sides = ((s, call("relu", al.scale(s, x))) for s in (1, -1))
    return al.linear((s, al.power(side, Fraction(1, 3))) for s, side in sides)


def _acosh(x: Expr) -> Expr:
    return call("asinh", al.power(al.subtract(al.power(x, 2), ONE), HALF))


def _real_atanh(x: Expr) -> Expr:
    return al.linear((s * HALF, call("log1p", al.scale(s, x))) for s in (1, -1))


def _primitive(op: str) -> Callable[[Expr], Expr]:
    return lambda x: call(op, x)


def _from_quarter_turn(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda z: al.subtract(al.scale(HALF, PI), function(z))


@dataclass(frozen=True)
class Callee:
    """What a name in a formula calls."""

    on_reals: Callable[..., Expr]
    on_complex: Callable[..., Expr] | None = None
    domain: str = ""  # a formula in x that is not negative where a real argument is valid
    real_valued: bool = False
    arity: int | None = 1  # None is two or more


def _anywhere(function: Callable[[Expr], Expr], real_valued: bool = False) -> Callee:
    return Callee(function, function, real_valued=real_valued)


def _logarithm(base: int) -> Callee:
    unit = call("log", al.number(base))
    return Callee(
        lambda x: al.divide(call("log", x), unit), lambda z: al.divide(complex_log(z), unit), "x"
    )


def _complex_asin(z: Expr) -> Expr:
    return _rotated(_asinh, z)


# The primitives that extend to complex arguments.
_COMPLEX: dict[str, Callable[[Expr], Expr]] = {
    "exp": exp,
    "log": complex_log,
    "sin": lambda z: _circular(z, "sin", "cos", 1),
    "cos": lambda z: _circular(z, "cos", "sin", -1),
    "tanh": tanh,
    "asin": _complex_asin,
    "atan": lambda z: _rotated(_atanh, z),
    "softplus": lambda z: complex_log(al.add(ONE, exp(z))),
    "abs": modulus,
    "asinh": _asinh,
    "log1p": lambda z: complex_log(al.add(ONE, z)),
}
FUNCTIONS = {
    name: Callee(_primitive(op), _COMPLEX.get(op), primitive.domain, real_valued=op == "abs")
    for op, primitive in PRIMITIVES.items()
    for name in primitive.names
}
FUNCTIONS |= {
    "re": _anywhere(lambda z: al.parts(z)[0], real_valued=True),
    "im": _anywhere(lambda z: al.parts(z)[1], real_valued=True),
    "arg": _anywhere(arg, real_valued=True),
    "conj": _anywhere(al.conj),
    "sqrt": Callee(lambda x: al.power(x, HALF), complex_sqrt, domain="x"),
    "tan": _anywhere(tan),
    "arccos": Callee(
        _from_quarter_turn(_primitive("asin")), _from_quarter_turn(_complex_asin), "1-x^2"
    ),
    "sinh": _anywhere(lambda z: _hyperbolic(z, -1)),
    "cosh": _anywhere(lambda z: _hyperbolic(z, 1)),
    "sigmoid": _anywhere(_sigmoid),
    "gelu": Callee(_gelu),
    "silu": _anywhere(lambda z: al.multiply(z, _sigmoid(z))),
    "sign": Callee(_sign, lambda z: al.where(al.abs2(z), exp(al.multiply(I, arg(z))), ZERO)),
    "max": Callee(lambda *args: reduce(_larger, args), arity=None),
    "min": Callee(lambda *args: reduce(_smaller, args), arity=None),
    "clip": Callee(lambda x, lo, hi: _smaller(_larger(x, lo), hi), arity=3),
    "atan2": Callee(lambda y, x: call("atan2", y, x), arity=2),
    "hypot": Callee(_hypot, _hypot, real_valued=True, arity=None),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "exp2": _anywhere(lambda z: exp(al.multiply(z, call("log", al.number(2))))),
    "expm1": _anywhere(lambda z: al.subtract(exp(z), ONE)),
    "cbrt": Callee(_cbrt),
    "erfc": Callee(lambda x: al.subtract(ONE, call("erf", x))),
    "acosh": Callee(_acosh, domain="x-1"),
    "atanh": Callee(_real_atanh, _atanh, "1-x^2"),
    "pow": Callee(al.power, arity=2),  # the parser reads it as the operator
}
FUNCTIONS["acos"] = FUNCTIONS["arccos"]
FUNCTIONS |= {f"arc{name[1:]}": FUNCTIONS[name] for name in ("atan2", "acosh", "atanh")}
