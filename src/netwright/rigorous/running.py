"""Running error analysis: how far an activation, computed in floating point, is from its formula.

It follows the very operations that the kernel and the exports perform. Each arithmetic one
obeys the model in `rounding`, and each primitive its record's `inaccuracy`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from netwright.arrays import EPS, Array, quiet
from netwright.expr import algebra as al
from netwright.expr.algebra import HALF
from netwright.expr.breaks import breaks
from netwright.expr.graph import Expr, ordered
from netwright.expr.interpret import Backend
from netwright.expr.parse import instance
from netwright.expr.primitives import PRIMITIVES, Primitive
from netwright.expr.rewrite import apply_graph
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.regions import Interval
from netwright.rigorous.enclose import enclose_on_boxes
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP, Arithmetic, up
from netwright.rigorous.supremum import grid, supremum

# PyTorch's export keeps divisors and the arguments of roots at least this many times `tiny`.
_CLAMP = 16
_SIGMOID, _HYPOT = 3, 2  # further errors, in eps: see `finish`
_ROUGH = 200  # an error of more than this many eps, absolute and relative, is worth a search


@dataclass(frozen=True, eq=False)
class _Value:
    """The true value v lies in `range`. The computed one is within relative * |v| + absolute."""

    backend: _Running
    range: IntervalArray
    relative: Array
    absolute: Array

    @property
    def error(self) -> Array:
        scaled = np.where(self.relative > 0, self.relative * self.range.magnitude, 0)
        return np.nan_to_num((scaled + self.absolute) * UP, nan=np.inf, posinf=np.inf)

    def __add__(self, other: _Value) -> _Value:
        a, b = self.range, other.range
        # Terms of one sign keep their relative error; terms that may cancel do not.
        alike = ((a.lo >= 0) & (b.lo >= 0)) | ((a.hi <= 0) & (b.hi <= 0))
        relative = np.where(alike, np.maximum(self.relative, other.relative), 0)
        absolute = np.where(alike, self.absolute + other.absolute, self.error + other.error)
        return self.backend.rounded(a + b, relative, absolute)

    def __mul__(self, other: _Value) -> _Value:
        a, b = self.range, other.range
        relative = self.relative + other.relative + self.relative * other.relative
        absolute = self.absolute * (b.magnitude + other.error)
        absolute += other.absolute * a.magnitude * (1 + self.relative)
        exact = self.is_power_of_two or other.is_power_of_two
        product = abs(a) * abs(a) if other is self else a * b
        return self.backend.rounded(product, relative, absolute, 0.0 if exact else 0.5)

    @property
    def is_power_of_two(self) -> bool:
        lo, hi = self.range.lo, self.range.hi
        return bool(np.all((lo == hi) & (np.abs(np.frexp(lo)[0]) == 0.5) & (self.error == 0)))


class _Running(Backend):
    def __init__(self, arithmetic: Arithmetic, sides: Sequence[IntervalArray], at_0: bool) -> None:
        """With `at_0`, the inputs are so small that their squares underflow."""
        self.arithmetic, self.sides, self.at_0 = arithmetic, sides, at_0
        self.zeros = np.zeros(sides[0].lo.size)
        self.inputs = [_Value(self, side, self.zeros, self.zeros) for side in sides]
        self.doubt = self.zeros  # the error of the last condition, where its sign is in doubt

    def rounded(
        self, true: IntervalArray, relative: Any, absolute: Any, eps: float = 0.5
    ) -> _Value:
        """The value after a last rounding, of this many times the dtype's eps."""
        u = eps * self.arithmetic.eps
        relative = (relative + u + relative * u) * UP + self.zeros
        absolute = up(absolute * (1 + u) + self.arithmetic.tiny)
        fits = true.magnitude * (1 + relative) + absolute < self.arithmetic.largest
        return _Value(self, true, relative, np.where(fits, absolute, np.inf))

    def number(self, value: Fraction) -> _Value:
        true = IntervalArray.of(value, self.zeros.size)
        odd = abs(value.numerator) // (value.numerator & -value.numerator or 1)
        fits = value.denominator.bit_count() == 1 and odd < 2 / self.arithmetic.eps
        if fits and (value == 0 or 1e-30 < abs(value) < 1e30):
            return _Value(self, true, self.zeros, self.zeros)
        return self.rounded(true, EPS / 2 * (self.arithmetic.eps > EPS), 0.0)

    def pi(self) -> _Value:
        return self.rounded(self.sides[0].pi(), 0.0, 0.0)

    def call(self, op: str, *args: _Value) -> _Value:
        if op in PRIMITIVES and PRIMITIVES[op].series:
            return self._smooth(PRIMITIVES[op], args[0])
        if op in ("atan2", "cosarg", "sinarg"):
            return self._angle(op, *args)
        result: _Value = getattr(self, f"_{op}")(*args)
        return result

    def _smooth(self, primitive: Primitive, x: _Value) -> _Value:
        """|f(x + d) - f(x)| <= |d| times the largest slope between."""
        assert primitive.series
        assumed, eps = primitive.inaccuracy, self.arithmetic.eps
        moved = (x.error + assumed.argument * eps * (x.range.magnitude + x.error)) * UP
        between = x.range.widened(moved)
        true, slope = primitive.series(between, 2)[:2]
        absolute = np.where(moved > 0, slope.magnitude * moved, 0) + assumed.absolute * eps
        if primitive.domain:
            (room,) = enclose_on_boxes([instance(primitive.domain, [al.variable(0)])], [between])
            absolute = np.where(room.lo > _CLAMP * self.arithmetic.tiny, absolute, np.inf)
        return self.rounded(true, 0.0, absolute + _CLAMP * self.arithmetic.tiny, assumed.relative)

    def _abs(self, x: _Value) -> _Value:
        return replace(x, range=abs(x.range))

    def _relu(self, x: _Value) -> _Value:
        absolute = np.where(x.relative < 1, x.absolute, np.inf)  # else the sign may be wrong
        return _Value(self, x.range.clip(0, np.inf), x.relative, absolute)

    def _floor(self, x: _Value) -> _Value:
        between = x.range.widened(x.error)
        lo, hi = np.floor(between.lo), np.floor(between.hi)
        return _Value(self, IntervalArray(lo, hi), self.zeros, np.where(x.error > 0, hi - lo, 0))

    def _sqrt(self, x: _Value) -> _Value:
        """|sqrt(v (1 + r)) - sqrt(v)| <= sqrt(v) r / (2 - r), and adding a moves a root by at
        most the lesser of sqrt(a) and a / sqrt(v)."""
        x = self._relu(x)
        true, added = x.range.power(HALF), x.absolute + _CLAMP * self.arithmetic.tiny
        absolute = np.fmin(np.sqrt(added), added / (true.lo * np.sqrt(1 - x.relative)))
        return self.rounded(true, x.relative / (2 - x.relative), absolute, 1.0)

    def _reciprocal(self, x: _Value) -> _Value:
        """|1 / (v (1 + r)) - 1 / v| <= r / (1 - r) / |v|."""
        least = abs(x.range).lo
        r = up(x.relative + x.absolute / least)
        safe = (r < 0.5) & (least > 2 * math.sqrt(_CLAMP * self.arithmetic.tiny))
        relative = np.where(safe, r / (1 - r), 0)
        return self.rounded(x.range.reciprocal(), relative, np.where(safe, 0, np.inf), 1.0)

    def _angle(self, op: str, y: _Value, x: _Value) -> _Value:
        """Off its breaks, an angle's gradient is 1 / radius."""
        e = al.call(op, al.variable(0), al.variable(1))
        sides = [y.range.widened(y.error), x.range.widened(x.error)]
        true, square, *cut = enclose_on_boxes([e, *breaks(e)], sides)
        own, anything = PRIMITIVES[op].inaccuracy.absolute * self.arithmetic.eps, 8.0
        if (y, x) == tuple(self.inputs[::-1]):
            absolute = self.zeros + (anything if self.at_0 else own)
        else:
            absolute = own + (x.error + y.error + self.arithmetic.tiny**0.4) / np.sqrt(square.lo)
            absolute = np.where(abs(cut[0]).lo > 0, absolute, anything) if cut else absolute
        fits = square.hi < self.arithmetic.largest
        return _Value(self, true, self.zeros, np.where(fits, np.fmin(absolute, anything), np.inf))

    def _where(self, condition: _Value, a: _Value, b: _Value) -> _Value:
        computed = condition.range.widened(condition.error)
        only_a, only_b = computed.lo > 0, computed.hi <= 0
        self.doubt = np.where(only_a | only_b, 0, condition.error)
        true = a.range.where(only_a, b.range.where(only_b, a.range.hull(b.range)))

        def choose(of_a: Array, of_b: Array, of_both: Array) -> Array:
            return np.where(only_a, of_a, np.where(only_b, of_b, of_both))

        either = np.maximum(a.error, b.error)
        relative = choose(a.relative, b.relative, self.zeros)
        return _Value(self, true, relative, choose(a.absolute, b.absolute, either))

    def finish(self, e: Expr, value: _Value) -> _Value:
        eps, terms = self.arithmetic.eps, al.terms(e)[1] if e.op == "add" else []
        if e.op == "where" and self.doubt.any():
            return self._with_wrong_branch(e, value)
        # Runtimes spell two sums in other ways: a sigmoid by exp, and x^2 + y^2 by hypot.
        if len(terms) == 1 and terms[0][1].op == "tanh" and e.data[0]:
            return replace(
                value, absolute=value.absolute + _SIGMOID * eps * abs(float(terms[0][0]))
            )
        if len(terms) == 2 and all(al.factors(term)[0][1] == 2 for _, term in terms):
            return replace(value, relative=value.relative + _HYPOT * eps)
        return value

    def _with_wrong_branch(self, e: Expr, value: _Value) -> _Value:
        """A `where` may take the wrong branch where its condition is within `doubt` of 0. That
        adds the largest gap between the branches there."""
        near_0 = IntervalArray(-self.doubt, self.doubt)
        gaps = enclose_on_boxes(_gaps(e, len(self.sides)), [*self.sides, near_0])
        gap = np.min([g.magnitude for g in gaps], axis=0)
        return replace(value, absolute=up(value.absolute + np.where(self.doubt > 0, gap, 0)))


@lru_cache(maxsize=256)
def _gaps(e: Expr, index: int) -> list[Expr]:
    """Formulas for the gap between the branches, given that the condition is variable `index`."""
    condition, gap = e.args[0], al.subtract(*e.args[1:])
    excess = al.subtract(al.variable(index), condition)
    return [gap] + [
        al.replace([gap], {term: al.add(term, al.scale(1 / weight, excess))})[0]
        for weight, term in al.terms(condition)[1]
    ]


def _on_boxes(
    graph: tuple[Expr, ...], arithmetic: Arithmetic, sides: Sequence[IntervalArray]
) -> Array:
    def run(boxes: Sequence[IntervalArray], at_0: bool) -> Array:
        backend = _Running(arithmetic, boxes, at_0)
        return np.max([v.error for v in apply_graph(graph, backend, backend.inputs)], axis=0)

    with quiet():
        errors = run(sides, False)
        if any(len(e.args) == 2 and e.op in PRIMITIVES for e in ordered(graph)):  # an angle
            edge = arithmetic.tiny**0.4  # from here on, a square keeps all its digits
            near_0 = np.all([abs(side).lo <= edge for side in sides], axis=0)
            small = IntervalArray(np.array([-edge]), np.array([edge]))
            errors = np.maximum(errors, np.where(near_0, run([small] * len(sides), True), 0))
    return errors


@lru_cache(maxsize=256)
def _within(graph: tuple[Expr, ...], arithmetic: Arithmetic, reach: float) -> float:
    """The largest error where no part of the input exceeds `reach`."""

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        centres = lo / 2 + hi / 2
        ends = zip(np.vstack([lo, centres]).T, np.vstack([hi, centres]).T, strict=True)
        errors = _on_boxes(graph, arithmetic, [IntervalArray(a.copy(), b.copy()) for a, b in ends])
        return errors[: len(lo)], errors[len(lo) :]

    domain = Domain((Interval(-reach, reach),) * len(graph))
    return supremum(measure, domain, grid(domain, 6), lambda seen: 2 * seen, budget=6000).upper


def activation_error(
    activation: Activation, arithmetic: Arithmetic, sides: Sequence[IntervalArray]
) -> Array:
    """For inputs in each box: a bound on the error of each part of the computed activation."""
    if activation.graph == (al.call("relu", al.variable(0)),):
        return np.zeros(sides[0].lo.size)
    errors = _on_boxes(activation.graph, arithmetic, sides)
    # A wide box may hold both a branch and a pole that the branch never comes near.
    sizes = np.max([side.magnitude for side in sides], axis=0)
    rough = ~(errors < _ROUGH * arithmetic.eps * sizes) & (sizes < 1e100)
    rough &= ~(errors < _ROUGH * arithmetic.eps)
    reaches = np.ldexp(1.0, np.frexp(sizes)[1])
    for reach in np.unique(reaches[rough]).tolist():
        rows = rough & (reaches == reach)
        errors[rows] = np.fmin(errors[rows], _within(activation.graph, arithmetic, reach))
    return errors
