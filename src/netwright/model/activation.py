"""An activation: its formula, and what follows from that by algebra."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.arrays import EPS, Array
from netwright.errors import InputError, printable
from netwright.expr import algebra as al
from netwright.expr.arb import evaluate_balls
from netwright.expr.derive import jacobian
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import SWITCHES, Expr, fold, ordered
from netwright.expr.interpret import Backend
from netwright.expr.parse import NAME, Guard, parse
from netwright.expr.primitives import TARGETS_ONLY
from netwright.model.catalogue import formula_named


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
        """The slopes left and right of 0, if the activation is two half-lines that meet there.

        A slope of -1, 0 or 1 is exact, and any other is within EPS of itself.
        """
        if self.is_complex:
            return None
        positive = al.call("exp", al.variable(0))
        try:
            sides = al.scale(-1, positive), positive
            left, right = (_slope(al.divide(_on_half_line(self.expr, s), s)) for s in sides)
        except ZeroDivisionError:
            return None
        if left is None or right is None or left == right:
            return None
        return (left, right) if evaluate_balls(self.graph, [0.0])[0].is_zero() else None

    @cached_property
    def switches(self) -> list[Expr]:
        """The nodes that choose a branch by the sign of their first argument."""
        return [e for e in ordered(self.graph) if e.op in SWITCHES and e.variables]

    @cached_property
    def ramp_of_parts(self) -> tuple[float, float] | None:
        """As `ramp`, for the function of each real part. CReLU is ReLU on both parts."""
        split_relu = tuple(al.call("relu", al.variable(k)) for k in (0, 1))
        return (0.0, 1.0) if self.graph == split_relu else self.ramp

    def _columns(self, z: Array) -> list[Array]:
        return [z.real, z.imag] if self.is_complex else [z]

    def __call__(self, z: ArrayLike, backend: Backend | None = None) -> Array:
        z = np.asarray(z)
        values = evaluate(self.graph, self._columns(z), backend)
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

    @property
    def parts(self) -> int:
        """The real numbers in one value."""
        return 1 + self.is_complex

    def at(self, _layer: int) -> Activation:
        """The activation after one layer. Only `Layered` has more than one."""
        return self


@dataclass(frozen=True)
class Layered(Activation):
    """An activation for each layer, the last included. None is the identity.

    It has no graph of its own, so whatever needs one activation for all layers fails plainly.
    """

    each: tuple[Activation | None, ...]

    def at(self, layer: int) -> Activation:
        return self.each[layer] or as_activation("z" if self.is_complex else "x")

    @cached_property
    def graph(self) -> tuple[Expr, ...]:
        raise InputError("This needs one activation for all hidden layers, and none on the last.")

    @cached_property
    def ramp(self) -> None:
        return None

    @cached_property
    def ramp_of_parts(self) -> None:
        return None

    def __str__(self) -> str:
        return ", ".join(printable(a.name) if a else "none" for a in self.each)


def layered(given: Sequence[Any]) -> Activation:
    """An ordinary activation, if the list comes to that."""
    each = tuple(None if item is None else as_activation(item) for item in given)
    used = [activation for activation in each if activation]
    if len({a.is_complex for a in used}) > 1 or any(isinstance(a, Layered) for a in used):
        raise InputError(
            "The layers' activations must be all real or all complex: write each in z."
        )
    if used and not each[-1] and len(set(each[:-1])) == 1:
        return used[0]
    name, formula = (
        ";".join(getattr(a, key, "") for a in each) + ";" for key in ("name", "formula")
    )
    return Layered(name, formula, any(a.is_complex for a in used), al.ZERO, (), each)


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


@lru_cache(maxsize=256)
def _from_text(text: str) -> Activation:
    formula = formula_named(text)
    is_complex = "z" in re.findall(NAME, formula)
    parsed = parse(formula, {"z" if is_complex else "x": al.variable(0, not is_complex)})
    if not is_complex and not parsed.expr.real:
        raise InputError(
            f"The activation {printable(text)} has complex values: write it in z, not x."
        )
    if special := {e.op for e in ordered([parsed.expr])} & TARGETS_ONLY.keys():
        raise InputError(
            f"The activation uses {min(special)}, which not every runtime has. Write it with "
            "elementary functions or erf."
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
    if formula.endswith(";"):
        pairs = zip(formula[:-1].split(";"), name[:-1].split(";"), strict=True)
        return layered([named(text, label) if text else None for text, label in pairs])
    return replace(as_activation(formula), name=str(name))


def _slope(e: Expr) -> float | None:
    """A constant as a float, by ball arithmetic: its formula may cancel badly in float64."""
    if e.variables:
        return None
    (ball,) = evaluate_balls([e], [], 1000)
    value = float(ball)
    if value in (-1, 0, 1):
        return value if al.rational(e) == value else None
    accurate = 1e-100 < abs(value) < 1e100 and float(ball.rad()) < EPS / 4 * abs(value)
    return value if accurate else None
