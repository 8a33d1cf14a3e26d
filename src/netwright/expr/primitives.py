"""One record for each primitive function: all that any pass knows about it.

Formulas in the records are in x, or in y and x for an angle, whose arguments come in that order.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from flint import arb

from netwright.expr import series

_ABOVE_HALF_PI = 1.5707963267948968
_RADIUS = "sqrt(x^2+y^2)"
_COSINE, _SINE = "cos(arg(x+I*y))", "sin(arg(x+I*y))"
_HALF_TURN = "where(y<0,-pi,pi)"


@dataclass(frozen=True)
class Inaccuracy:
    """What is assumed of every runtime's version of a function, in units of the dtype's eps.

    The result is within relative * |f| + absolute of f at a point within argument * |x| of x.
    tests/test_rounding.py measures each runtime against these figures.
    """

    relative: float = 0.0
    absolute: float = 0.0
    argument: float = 0.0


@dataclass(frozen=True)
class Primitive:
    """A function of real arguments."""

    numpy: Callable[..., Any]
    ball: Callable[..., Any]  # on Arb's balls
    slopes: tuple[str, ...]  # for each argument, a partial derivative almost everywhere, or ""
    series: Callable[..., Any] | None = None  # see `series`; a function with corners has none
    values: tuple[float, float] = (-math.inf, math.inf)
    exact: Callable[[Fraction], Fraction | int | None] = lambda _: None  # at a rational, if known
    domain: str = ""  # it is defined where this is not negative
    breaks: tuple[str, ...] = ()  # every pole and jump lies at a zero of one of these
    names: tuple[str, ...] = ()  # in users' formulas
    spellings: Mapping[str, str] = field(default_factory=dict)  # in "onnx" and "torch"
    macro: str = ""  # for a back end with no spelling
    # The same, as operations in this very order, where algebra would undo a compensated sum.
    steps: Callable[[Any, Any], Any] | None = None
    inaccuracy: Inaccuracy = Inaccuracy()
    # Formulas that it is within 2 exp(-|x|) of, for x below -1 and above 1; and whether it is
    # only within 1 / |x| of them.
    asymptotes: tuple[str, str] = ("", "")
    slow: bool = False

    @property
    def arity(self) -> int:
        return len(self.slopes)


def _special(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return function


def _spelled(name: str) -> dict[str, str]:
    return {"onnx": name.capitalize(), "torch": name}


def _angle(y: Any, x: Any) -> Any:
    return np.arctan2(y + 0.0, x + 0.0)  # adding 0.0 clears the sign of a zero


def _direction(side: int) -> Callable[[Any, Any], Any]:
    def direction(y: Any, x: Any) -> Any:
        radius = np.sqrt(x * x + y * y)
        return np.where(radius == 0, side, (y, x)[side] / radius)

    return direction


def _compensated_log1p(backend: Any, x: Any) -> Any:
    """u = 1 + x loses x - (u - 1), which the slope 1 / u of the logarithm restores."""
    one, minus_one = backend.number(Fraction(1)), backend.number(Fraction(-1))
    u = x + one
    lost = x + (u + minus_one) * minus_one
    return backend.call("log", u) + lost * backend.call("reciprocal", u)


PRIMITIVES = {
    "exp": Primitive(
        np.exp,
        arb.exp,
        ("exp(x)",),
        series.exp,
        values=(0, math.inf),
        exact={Fraction(0): 1}.get,
        names=("exp",),
        asymptotes=("0", ""),
        spellings=_spelled("exp"),
        inaccuracy=Inaccuracy(relative=2),
    ),
    "log": Primitive(
        np.log,
        arb.log,
        ("1/x",),
        lambda x, count: series.logarithm(x.clip(0, math.inf).increasing("log"), x, count),
        exact={Fraction(1): 0}.get,
        domain="x",
        breaks=("x",),
        names=("log", "ln"),
        spellings=_spelled("log"),
        inaccuracy=Inaccuracy(relative=3),
    ),
    "log1p": Primitive(
        np.log1p,
        arb.log1p,
        ("1/(1+x)",),
        lambda x, count: series.logarithm(x.clip(-1, math.inf).increasing("log1p"), x + 1, count),
        exact={Fraction(0): 0}.get,
        domain="1+x",
        breaks=("1+x",),
        names=("log1p",),
        spellings={"torch": "log1p"},
        steps=_compensated_log1p,
        inaccuracy=Inaccuracy(relative=4),
    ),
    "sin": Primitive(
        np.sin,
        arb.sin,
        ("cos(x)",),
        lambda x, count: series.wave(x, count, 0),
        values=(-1, 1),
        exact={Fraction(0): 0}.get,
        names=("sin",),
        spellings=_spelled("sin"),
        inaccuracy=Inaccuracy(relative=3, argument=0.5),
    ),
    "cos": Primitive(
        np.cos,
        arb.cos,
        ("-sin(x)",),
        lambda x, count: series.wave(x, count, 1),
        values=(-1, 1),
        exact={Fraction(0): 1}.get,
        names=("cos",),
        spellings=_spelled("cos"),
        inaccuracy=Inaccuracy(relative=3, argument=0.5),
    ),
    "tanh": Primitive(
        np.tanh,
        arb.tanh,
        ("1-tanh(x)^2",),
        series.tanh,
        values=(-1, 1),
        exact={Fraction(0): 0}.get,
        names=("tanh",),
        asymptotes=("-1", "1"),
        spellings=_spelled("tanh"),
        inaccuracy=Inaccuracy(relative=4),
    ),
    "erf": Primitive(
        _special("erf"),
        arb.erf,
        ("2*exp(-x^2)/sqrt(pi)",),
        series.erf,
        values=(-1, 1),
        exact={Fraction(0): 0}.get,
        names=("erf",),
        asymptotes=("-1", "1"),
        spellings=_spelled("erf"),
        inaccuracy=Inaccuracy(absolute=5),
    ),
    "atan": Primitive(
        np.arctan,
        arb.atan,
        ("1/(1+x^2)",),
        series.atan,
        values=(-_ABOVE_HALF_PI, _ABOVE_HALF_PI),
        exact={Fraction(0): 0}.get,
        names=("arctan", "atan"),
        asymptotes=("-pi/2", "pi/2"),
        slow=True,
        spellings=_spelled("atan"),
        inaccuracy=Inaccuracy(relative=4),
    ),
    "asin": Primitive(
        lambda x: np.arcsin(np.clip(x, -1, 1)),
        lambda x: x.min(1).max(-1).asin(),
        ("where(x^2>1,0,1/sqrt(1-x^2))",),
        series.asin,
        values=(-_ABOVE_HALF_PI, _ABOVE_HALF_PI),
        exact={Fraction(0): 0}.get,
        domain="1-x^2",
        names=("arcsin", "asin"),
        spellings={"torch": "asin"},
        macro="arg(sqrt(1-x^2)+I*x)",
        inaccuracy=Inaccuracy(relative=5, argument=0.5),
    ),
    "softplus": Primitive(
        lambda x: np.logaddexp(x, 0),
        lambda x: x.exp().log1p(),
        ("sigmoid(x)",),
        series.softplus,
        values=(0, math.inf),
        names=("softplus",),
        asymptotes=("0", "x"),
        macro="relu(x)+log1p(exp(-abs(x)))",
        inaccuracy=Inaccuracy(relative=4),
    ),
    # tanh(sqrt(x)) / sqrt(x) for x >= 0. Only `rewrite.analytic_form` makes it, for enclosures.
    "tanh_gain": Primitive(
        lambda x: np.where(x > 0, np.tanh(np.sqrt(x)) / np.sqrt(x), 1.0),
        lambda x: x.sqrt().tanh() / x.sqrt(),
        ("(1-tanh(sqrt(x))^2-tanh(sqrt(x))/sqrt(x))/(2*x)",),
        series.tanh_gain,
        values=(0, 1),
    ),
    "abs": Primitive(
        np.abs,
        abs,
        ("where(x>0,1,-1)",),
        values=(0, math.inf),
        exact=abs,
        names=("abs",),
        spellings=_spelled("abs"),
    ),
    "relu": Primitive(
        lambda x: np.maximum(x, 0),
        lambda x: x.max(0),
        ("where(x>0,1,0)",),
        values=(0, math.inf),
        exact=lambda q: max(q, Fraction(0)),
        names=("relu",),
        spellings={"onnx": "Relu", "torch": "relu"},
        macro="where(x>0,x,0)",
    ),
    "floor": Primitive(
        np.floor,
        arb.floor,
        ("0",),
        exact=math.floor,
        breaks=("sin(pi*x)",),
        names=("floor",),
        spellings=_spelled("floor"),
    ),
    "atan2": Primitive(
        _angle,
        arb.atan2,
        (f"{_COSINE}/{_RADIUS}", f"-{_SINE}/{_RADIUS}"),
        breaks=("x^2+y^2", "where(x>0,1,y)"),
        macro=f"where(x^2+y^2>0, where(abs(x)>abs(y), atan(y/x)+where(x>0,0,{_HALF_TURN}),"
        f"{_HALF_TURN}/2-atan(x/y)), 0)",
        inaccuracy=Inaccuracy(absolute=5),
    ),
    "cosarg": Primitive(
        _direction(1),
        lambda y, x: arb.atan2(y, x).cos(),
        (f"-{_SINE}*{_COSINE}/{_RADIUS}", f"{_SINE}^2/{_RADIUS}"),
        values=(-1, 1),
        breaks=("x^2+y^2",),
        macro=f"where(x^2+y^2>0,x/{_RADIUS},1)",
        inaccuracy=Inaccuracy(absolute=2),
    ),
    "sinarg": Primitive(
        _direction(0),
        lambda y, x: arb.atan2(y, x).sin(),
        (f"{_COSINE}^2/{_RADIUS}", f"-{_SINE}*{_COSINE}/{_RADIUS}"),
        values=(-1, 1),
        breaks=("x^2+y^2",),
        macro=f"where(x^2+y^2>0,y/{_RADIUS},0)",
        inaccuracy=Inaccuracy(absolute=2),
    ),
}


def _polygamma(order: int, name: str, derivative: str) -> Primitive:
    """A derivative of lgamma, for x > 0."""

    def on_floats(x: Any) -> Any:
        values = _special("polygamma")(order - 1, x) if order else _special("gammaln")(x)
        return np.where(np.less(x, 0), np.nan, values)

    def on_balls(x: Any) -> Any:
        if not x > 0:
            return arb.nan()
        if order < 2:
            return x.digamma() if order else x.lgamma()
        return (-1) ** order * math.factorial(order - 1) * arb(order).zeta(x)

    rule = partial(series.lgamma, order=order)
    return Primitive(
        on_floats, on_balls, (derivative,), rule, domain="x", breaks=("x",), names=(name,)
    )


def _bessel(order: int, derivative: str) -> Primitive:
    return Primitive(
        _special(f"j{order}"),
        lambda x: x.bessel_j(order),
        (derivative,),
        partial(series.bessel, order=order),
        values=(-1, 1),
        names=(f"j{order}",),
    )


# Not every runtime has these, so they serve in targets and never in activations.
TARGETS_ONLY = {
    "asinh": Primitive(
        np.arcsinh, arb.asinh, ("1/sqrt(1+x^2)",), series.asinh, names=("asinh", "arcsinh")
    ),
    "erfinv": Primitive(
        _special("erfinv"),
        arb.erfinv,
        ("sqrt(pi)/2*exp(erfinv(x)^2)",),
        series.erfinv,
        domain="1-x^2",
        breaks=("1-x^2",),
        names=("erfinv",),
    ),
    "lgamma": _polygamma(0, "lgamma", "digamma(x)"),
    "digamma": _polygamma(1, "digamma", "trigamma(x)"),
    "trigamma": _polygamma(2, "trigamma", ""),
    "j0": _bessel(0, "-j1(x)"),
    "j1": _bessel(1, "j0(x)-j1(x)/x"),
}
PRIMITIVES |= TARGETS_ONLY
