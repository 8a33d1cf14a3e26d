"""The errors that netwright raises. Each message gives the value, the cause and a next step."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class NetwrightError(Exception):
    """The base of every netwright error."""

    exit_code = 1


class InputError(NetwrightError, ValueError):
    """A bad formula, domain, file or argument, or a target that is undefined on its domain."""

    exit_code = 2


class ToleranceError(NetwrightError):
    """The tolerance was not reached, or a claim is false.

    `best` is the best `Compiled` found, and `point` a counterexample. Either may be None.
    """

    exit_code = 3

    def __init__(self, message: str, best: Any = None, point: Any = None) -> None:
        super().__init__(message)
        self.best = best
        self.point = point


class NotUniversalError(NetwrightError):
    """The tolerance was missed, and this activation or width cannot reach every function."""

    exit_code = 4


class OutOfReachError(Exception):
    """Internal: a construction or a proof does not apply. The message says why."""


def check_tolerance(tol: Any, name: str = "tol") -> float:
    if isinstance(tol, bool) or not isinstance(tol, Real) or not 0 < float(tol) < math.inf:
        raise InputError(f"{name} is {tol!r}: give a positive finite number.")
    return float(tol)


def check_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}: give a whole number, {least} or more.")
    return int(value)


def printable(text: str) -> str:
    """Users' text, with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def misspelling_of(name: str, known: Iterable[str]) -> str | None:
    """The known name that differs only in case, underscores, a final e or the order of its
    letters. A merely similar name may be another function, as log is to log10."""

    def letters(text: str) -> list[str]:
        return sorted(text.lower().replace("_", "").removesuffix("e"))

    return next((other for other in known if letters(other) == letters(name)), None)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise OutOfReachError(otherwise)
