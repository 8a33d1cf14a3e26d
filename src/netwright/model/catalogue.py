"""The activations that have names. A name is only a spelling of its formula."""

import re
from collections.abc import Callable

import numpy as np

from netwright.errors import InputError, misspelling_of, printable
from netwright.expr.evaluate import constant
from netwright.expr.parse import NAME, parse
from netwright.model.regions import split_arguments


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


def _parameter(text: str) -> str:
    text = text.strip()
    e = parse(text, {}).expr
    if not e.real or not np.isfinite(constant(e)):
        raise InputError(
            f"The activation's parameter {printable(text)} must be a finite real number."
        )
    return text if re.fullmatch(r"[\w.]+", text) else f"({text})"


def formula_named(text: str) -> str:
    match = re.fullmatch(rf"({NAME})\s*(?:\((.*)\))?", text, re.DOTALL)
    if not match or text in ("x", "z") or {"x", "z"} & set(re.findall(NAME, match[2] or "")):
        return text
    if match[1].lower() not in CATALOGUE:
        meant = misspelling_of(match[1], CATALOGUE)
        raise InputError(
            f"Unknown activation '{match[1]}'. {f'Did you mean {meant}? ' if meant else ''}"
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
