"""A SymPy expression as a formula's text. SymPy itself is never imported."""

from typing import Any

from netwright.errors import InputError

_OPERATORS = {"Add": " + ", "Mul": "*", "Pow": "**"}
_CONSTANTS = {"Pi": "pi", "Exp1": "exp(1)", "ImaginaryUnit": "1j"}
_RENAMED = {"Abs": "abs", "Max": "max", "Min": "min", "conjugate": "conj", "loggamma": "lgamma"}


def is_symbolic(given: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "sympy" for kind in type(given).__mro__)


def _bracketed(e: Any) -> str:
    text = formula_of(e)
    return text if e.is_Symbol or e.is_Function or text.isdigit() else f"({text})"


def _branch(condition: Any, yes: str, no: str) -> str:
    kind = type(condition).__name__
    if kind in ("And", "Or"):
        for part in condition.args:
            yes, no = (
                (_branch(part, yes, no), no) if kind == "And" else (yes, _branch(part, yes, no))
            )
        return yes if kind == "And" else no
    left, right = map(formula_of, condition.args)
    return f"where({left} {condition.rel_op} {right}, {yes}, {no})"


def formula_of(e: Any) -> str:
    """A function that formulas lack keeps its name, so that the parser can report it."""
    kind = type(e).__name__
    if getattr(e, "is_Matrix", False):
        return "; ".join(map(formula_of, e))
    if kind in _OPERATORS:
        return _OPERATORS[kind].join(map(_bracketed, e.args))
    if kind == "Piecewise":
        *branches, (last, always) = e.args
        if str(always) != "True":
            raise InputError("A Piecewise target needs a last branch whose condition is True.")
        text = formula_of(last)
        for value, condition in reversed(branches):
            text = _branch(condition, formula_of(value), text)
        return text
    if kind == "besselj":
        return f"j{e.args[0]}({formula_of(e.args[1])})"
    if e.args:
        return f"{_RENAMED.get(kind, kind)}({', '.join(map(formula_of, e.args))})"
    return _CONSTANTS.get(kind, repr(float(e)) if e.is_Float else str(e))
