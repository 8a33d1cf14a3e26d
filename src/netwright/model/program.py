"""The intermediate form: a single-assignment list of small shallow networks and sums.

Signals are numbered: first the inputs, then each step's outputs in turn. Stages group the
steps, and say which function of earlier signals each group approximates.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from netwright.arrays import NONZERO, Array
from netwright.expr import algebra as al
from netwright.expr.graph import Expr
from netwright.model.activation import Activation
from netwright.model.domain import Domain

Meaning = Literal["", "square", "abs_square", "conj_square", "conj", "fold"]

SQUARES: tuple[Meaning, ...] = ("abs_square", "square", "conj_square")

# The weights of u^2, |u|^2, conj(u)^2, u and conj(u) in what a standard block approximates.
QUADRATICS = {
    "square": (1, 0, 0, 0, 0),
    "abs_square": (0, 1, 0, 0, 0),
    "conj_square": (0, 0, 1, 0, 0),
    "conj": (0, 0, 0, 0, 1),
    "fold": (-1, 0, 0, 1, 0),  # a chain of folds, and the sum after it, give u (1 - u)
}

# The formulas that a stage of folds by |u| may stand for.
HYPOTENUSE = al.power(al.add(*(al.power(al.variable(k), 2) for k in range(2))), al.HALF)
QUOTIENT, RECIPROCAL = al.divide(al.variable(0), al.variable(1)), al.power(al.variable(0), -1)


def quadratic(meaning: Meaning, u: Array) -> tuple[Array, Array, Array]:
    """A standard block's ideal value, and its two Wirtinger derivatives."""
    a, b, c, d, e = QUADRATICS[meaning]
    v = u.conj()
    return (a * u + b * v + d) * u + (c * v + e) * v, 2 * a * u + b * v + d, b * u + 2 * c * v + e


@dataclass(frozen=True)
class Form:
    """constant + sum(weight * signal)."""

    terms: Mapping[int, complex] = field(default_factory=dict)
    constant: complex = 0.0

    @staticmethod
    def of(signal: int) -> Form:
        return Form({signal: 1.0})

    @staticmethod
    def sum(pairs: Iterable[tuple[complex, Form]], constant: complex = 0.0) -> Form:
        terms: dict[int, complex] = {}
        for weight, form in pairs:
            constant += weight * form.constant
            for signal, inner in form.terms.items():
                terms[signal] = terms.get(signal, 0) + weight * inner
        return Form({signal: weight for signal, weight in terms.items() if weight}, constant)

    def __add__(self, other: Form | complex) -> Form:
        return Form.sum([(1, self), (1, other if isinstance(other, Form) else Form({}, other))])

    def __sub__(self, other: Form | complex) -> Form:
        return self + other * -1

    def __mul__(self, weight: complex) -> Form:
        return Form.sum([(weight, self)])

    def through(self, forms: Mapping[int, Form] | list[Form]) -> Form:
        """With forms[s] put for each signal s."""
        return Form.sum(((weight, forms[s]) for s, weight in self.terms.items()), self.constant)

    def __call__(self, values: Mapping[int, Array] | list[Array]) -> Array:
        return np.asarray(
            sum((weight * values[s] for s, weight in self.terms.items()), self.constant)
        )


@dataclass(frozen=True, eq=False)
class Block:
    """outer @ activation(inner @ u + bias) + offset, for arguments u in `reach`.

    With `conjugate`, each unit's value is conjugated first (Theorem 4.2 ii). The outputs lie
    within about `radius` of `centre`. A standard block names its entry of QUADRATICS.
    """

    inner: Array
    bias: Array
    outer: Array
    offset: Array
    reach: Domain
    centre: Array
    radius: Array
    conjugate: bool = False
    meaning: Meaning = ""

    @cached_property
    def gain(self) -> float:
        """How much the outputs magnify relative errors that differ from unit to unit."""
        swing = np.abs(self.inner) @ [region.radius for region in self.reach.regions]
        return float((np.abs(self.outer) @ swing / (self.radius + NONZERO)).max())

    def units(self, activation: Activation, u: Array) -> Array:
        values = activation(u @ self.inner.T + self.bias)
        return values.conj() if self.conjugate else values

    def __call__(self, activation: Activation, u: Array) -> Array:
        return self.units(activation, u) @ self.outer.T + self.offset


@dataclass(frozen=True)
class Step:
    """A block on its arguments. With no block, the one argument is itself the new signal."""

    block: Block | None
    arguments: tuple[Form, ...]

    @property
    def outputs(self) -> int:
        return len(self.block.offset) if self.block else 1


@dataclass(frozen=True)
class Stage:
    """Steps `start` to `stop` make `results`, which approximate `local` of the `operands`."""

    local: tuple[Expr, ...]
    operands: tuple[int, ...]
    start: int
    stop: int
    results: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Program:
    domain: Domain
    steps: tuple[Step, ...]
    stages: tuple[Stage, ...]
    outputs: tuple[int, ...]

    @cached_property
    def first(self) -> list[int]:
        """Each step's first signal, and then the number of signals."""
        return list(
            itertools.accumulate((s.outputs for s in self.steps), initial=len(self.domain.regions))
        )

    @cached_property
    def units(self) -> int:
        return sum(len(step.block.bias) for step in self.steps if step.block)

    @cached_property
    def operands(self) -> set[int]:
        return {signal for stage in self.stages for signal in stage.operands}

    @cached_property
    def definitions(self) -> dict[int, Form]:
        """The signals that are plain sums."""
        pairs = zip(self.steps, self.first, strict=False)
        return {signal: step.arguments[0] for step, signal in pairs if not step.block}

    @cached_property
    def flat(self) -> list[Form]:
        """Every signal in terms of the inputs and the blocks' outputs alone."""
        forms = [Form.of(k) for k in range(self.first[-1])]
        for signal, form in self.definitions.items():
            forms[signal] = form.through(forms)
        return forms

    def run(self, activation: Activation, points: Array) -> Array:
        """The reference interpreter: every signal's values, one column each."""
        values = list(points.T)
        for step in self.steps:
            u = np.stack([form(values) + np.zeros(len(points)) for form in step.arguments], axis=1)
            values += list((step.block(activation, u) if step.block else u).T)
        return np.stack(values, axis=1)


class Builder:
    """Appends steps and stages."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.signals = domain, len(domain.regions)
        self.steps: list[Step] = []
        self.stages: list[Stage] = []

    def step(self, block: Block | None, *arguments: Form) -> tuple[int, ...]:
        self.steps.append(Step(block, arguments))
        self.signals += self.steps[-1].outputs
        return tuple(range(self.signals - self.steps[-1].outputs, self.signals))

    def combine(self, form: Form) -> int:
        return self.step(None, form)[0]

    def close(self, local: Iterable[Expr], operands: Iterable[int], results: Iterable[int]) -> None:
        """The steps since the last stage make a new one."""
        start = self.stages[-1].stop if self.stages else 0
        self.stages.append(
            Stage(tuple(local), tuple(operands), start, len(self.steps), tuple(results))
        )

    def finish(self, outputs: Iterable[int]) -> Program:
        return Program(self.domain, tuple(self.steps), tuple(self.stages), tuple(outputs))


@dataclass(frozen=True, eq=False)
class Witness:
    """The builder's account of a network. The checker rechecks all of it against the weights.

    `roles` has a row for each hidden unit: its step and its index there, or -1 for a carry.
    `base` is the carries' base point, and the two Wirtinger derivatives that they assume.
    """

    program: Program
    roles: Array
    base: tuple[complex, complex, complex]
    twin: bool = False  # whether this is the account of a CReLU network's real twin
    # The program follows scale * target + shift, which leaves room for `side` or `within`.
    scale: float = 1.0
    shift: float = 0.0
    # If not 0: the account is of a ReLU network, whose units' inputs are this many times smaller.
    magnification: float = 0.0
