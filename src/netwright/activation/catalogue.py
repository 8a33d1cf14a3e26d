"""Activations by name or by formula. A name is only a spelling of its formula."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from netwright.arrays import Array
from netwright.domain import split_arguments
from netwright.errors import InputError
from netwright.expr import algebra as al
from netwright.expr.derive import jacobian
from netwright.expr.evaluate import constant, evaluate
from netwright.expr.graph import SWITCHES, Expr, fold
from netwright.expr.parse import NAME, Guard, parse, printable


def _modrelu(b: str = "(-1)") -> str:
    if constant(parse(b, {}).expr).real >= 0:
        return f"where(abs(z)>0,(abs(z)+{b})*z/abs(z),0)"
    radius = b[2:-1] if re.fullmatch(r"\(-[\d.]+\)", b) else f"(-{b})"
    return f"where(abs(z)>{radius},(abs(z)-{radius})*z/abs(z),0)"


def _electro_optic(alpha: str = "0.1", g: str = "(0.05*pi)", bias: str = "pi") -> str:
    phase = f"({g}*abs(z)**2+{bias})/2"
    return f"I*sqrt(1-{alpha})*exp(-I*{phase})*cos({phase})*z"


def _kerr(g: str = "1") -> str:
    return "z*exp(-I*abs(z)**2)" if g == "1" else f"z*exp(-I*{g}*abs(z)**2)"


def _leaky_relu(negative_slope: str = "0.01") -> str:
    return f"where(x>0,x,{negative_slope}*x)"


def _elu(alpha: str = "1") -> str:
    return "where(x>0,x,exp(x)-1)" if alpha == "1" else f"where(x>0,x,{alpha}*(exp(x)-1))"


CATALOGUE: dict[str, Callable[..., str]] = {
    "modrelu": _modrelu,
    "cardioid": lambda: "0.5*(1+cos(arg(z)))*z",
    "crelu": lambda: "relu(re(z))+I*relu(im(z))",
    "zrelu": lambda: "where(min(re(z),im(z))>0,z,0)",
    "split_tanh": lambda: "tanh(re(z))+I*tanh(im(z))",
    "split_sigmoid": lambda: "sigmoid(re(z))+I*sigmoid(im(z))",
    "polar_tanh": lambda: "tanh(abs(z))*exp(I*arg(z))",
    "siglog": lambda: "z/(1+abs(z))",
    "kerr": _kerr,
    "electro_optic": _electro_optic,
    "abs": lambda: "abs(z)",
    "abs_squared": lambda: "z*conj(z)",
    "relu": lambda: "relu(x)",
    "leaky_relu": _leaky_relu,
    "tanh": lambda: "tanh(x)",
    "sigmoid": lambda: "sigmoid(x)",
    "softplus": lambda: "softplus(x)",
    "gelu": lambda: "gelu(x)",
    "silu": lambda: "silu(x)",
    "elu": _elu,
    "sin": lambda: "sin(x)",
}


@dataclass(frozen=True)
class Activation:
    """A function of one variable: `z` for a complex activation, `x` for a real one."""

    name: str = field(compare=False)
    formula: str = field(compare=False)
    is_complex: bool
    expr: Expr = field(repr=False)
    guards: tuple[Guard, ...] = field(repr=False)

    @cached_property
    def graph(self) -> tuple[Expr, ...]:
        """The activation in real coordinates: one function, or a pair."""
        return al.realify((self.expr,), (not self.is_complex,), self.is_complex)

    @cached_property
    def jacobian(self) -> tuple[Expr, ...]:
        return jacobian(self.graph, len(self.graph))

    @cached_property
    def wirtinger(self) -> tuple[Expr, ...]:
        """The parts of a and b in f(z + u) ~ f(z) + a u + b conj(u). On the reals, b is 0."""
        if not self.is_complex:
            return self.jacobian[0], al.ZERO, al.ZERO, al.ZERO
        ux, uy, vx, vy = self.jacobian
        pairs = (ux, 1, vy), (vx, -1, uy), (ux, -1, vy), (vx, 1, uy)
        return tuple(al.linear([(0.5, p), (0.5 * sign, q)]) for p, sign, q in pairs)

    @cached_property
    def ramp(self) -> tuple[float, float] | None:
        """The slopes left and right of 0, if the activation is two half-lines that meet there."""
        if self.is_complex:
            return None
        positive = al.call("exp", al.variable(0))
        slopes = []
        for side in (al.scale(-1, positive), positive):
            slope = al.divide(_on_half_line(self.expr, side), side)
            if slope.variables:
                return None
            slopes.append(constant(slope).real)
        return (
            (slopes[0], slopes[1]) if slopes[0] != slopes[1] and self(np.zeros(1))[0] == 0 else None
        )

    def _columns(self, z: Array) -> list[Array]:
        return [z.real, z.imag] if self.is_complex else [z]

    def __call__(self, z: Any) -> Array:
        z = np.asarray(z)
        values = evaluate(self.graph, self._columns(z))
        return (values.view(np.result_type(values, 1j)) if self.is_complex else values)[..., 0]

    def slopes(self, z: Array) -> tuple[Array, Array]:
        """The Wirtinger derivatives a and b."""
        values = evaluate(self.wirtinger, self._columns(z)).astype(float, copy=False)
        values = values.view(complex) if self.is_complex else values[..., ::2]
        return values[..., 0], values[..., 1]

    def __str__(self) -> str:
        return printable(
            self.formula if self.name == self.formula else f"{self.name} = {self.formula}"
        )


def _on_half_line(e: Expr, side: Expr) -> Expr:
    """`e` at a symbol of known sign, with each branch on that sign decided."""

    def rule(current: Expr, args: list[Expr]) -> Expr:
        if current.op == "var":
            return side
        if current.op in SWITCHES:
            ratio = al.rational(al.divide(args[0], al.terms(side)[1][0][1]))
            if ratio is not None:
                branches = {"relu": [args[0], al.ZERO], "abs": [args[0], al.scale(-1, args[0])]}
                return branches.get(current.op, args[1:])[ratio <= 0]
        return al.rebuild(current, args)

    return fold([e], rule)[0]


def _parameter(text: str) -> str:
    text = text.strip()
    e = parse(text, {}).expr
    if not e.real or not np.isfinite(constant(e)):
        raise InputError(
            f"The activation's parameter {printable(text)} must be a finite real number."
        )
    return text if re.fullmatch(r"[\w.]+", text) else f"({text})"


def _spelled_out(text: str) -> str:
    match = re.fullmatch(rf"({NAME})\s*(?:\((.*)\))?", text, re.DOTALL)
    if not match or text in ("x", "z") or {"x", "z"} & set(re.findall(NAME, match[2] or "")):
        return text
    if match[1].lower() not in CATALOGUE:
        close = difflib.get_close_matches(match[1].lower(), CATALOGUE, 1)
        raise InputError(
            f"Unknown activation '{match[1]}'. {f'Did you mean {close[0]}? ' if close else ''}"
            f"Give a formula in z or x, or one of: {', '.join(CATALOGUE)}."
        )
    entry = CATALOGUE[match[1].lower()]
    positional, named = split_arguments(match[2] or "")
    try:
        return entry(*map(_parameter, positional), **{k: _parameter(v) for k, v in named.items()})
    except TypeError:
        known = ", ".join(entry.__code__.co_varnames[: entry.__code__.co_argcount]) or "none"
        raise InputError(
            f"{printable(text)} has the wrong parameters. It takes: {known}."
        ) from None


@lru_cache(maxsize=256)
def _from_text(text: str) -> Activation:
    formula = _spelled_out(text)
    is_complex = "z" in re.findall(NAME, formula)
    parsed = parse(formula, {"z" if is_complex else "x": al.variable(0, not is_complex)})
    if not is_complex and not parsed.expr.real:
        raise InputError(
            f"The activation {printable(text)} has complex values: write it in z, not x."
        )
    return Activation(text, formula, is_complex, parsed.expr, parsed.guards)


def as_activation(value: Any) -> Activation:
    if isinstance(value, Activation):
        return value
    if not isinstance(value, str):
        raise InputError(
            f"activation is a {type(value).__name__}: give a catalogue name or a formula, as text."
        )
    return _from_text(value.strip())


def named(formula: str, name: str) -> Activation:
    """The activation of a saved file. Its formula decides, and its name is only a label."""
    return replace(as_activation(formula), name=str(name))
