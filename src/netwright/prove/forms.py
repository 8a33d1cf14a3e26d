"""A program's sums, as rows over its inputs and its blocks' outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.arrays import TINY, Array, as_real_matrix
from netwright.errors import require
from netwright.model.program import Form, Program
from netwright.rigorous import wide
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP, dot_up


@dataclass(frozen=True)
class Flat:
    """Values within `error` of coefficients @ (the real parts numbered `names`, and then 1).

    The coefficients are double-doubles. Part k of signal s has the number s * parts + k.
    """

    names: Array
    coefficients: Array
    error: Array


class Signals:
    """Which signals the layers have made so far. Each part lies within `spread` of `middle`."""

    def __init__(self, program: Program, parts: int) -> None:
        self.definitions, self.parts = program.definitions, parts
        self._unused = program.first[-1] * parts  # the names from here on are for `spare`
        self.middle, self.spread = np.zeros((2, 2 * self._unused))
        self._made = np.zeros(self._unused, bool)
        self._sums: dict[int, Flat] = {}
        for k, region in enumerate(program.domain.regions):
            lo, hi = (np.array([*end, 0.0][:parts]) for end in region.box())
            self.make(self.names_of([k]), *IntervalArray(lo, hi).ball())

    def names_of(self, signals: Iterable[int]) -> Array:
        return np.array([s * self.parts + k for s in signals for k in range(self.parts)], int)

    def make(self, names: Array, middle: Array, spread: Array) -> None:
        self.middle[names], self.spread[names], self._made[names] = middle, spread, True

    def spare(self, spread: Array) -> Array:
        """Names that no signal has, for values within `spread` of 0."""
        names = self._unused + np.arange(len(spread))
        self.spread[names], self._unused = spread, self._unused + len(spread)
        return names

    def flatten(self, forms: Sequence[Form]) -> Flat:
        pending = [s for form in forms for s in form.terms if s in self.definitions]
        while pending:  # the sums that these read, innermost first
            signal = pending[-1]
            form = self.definitions[signal]
            missing = [s for s in form.terms if s in self.definitions and s not in self._sums]
            pending += missing
            if not missing and pending.pop() not in self._sums:
                self._sums[signal] = self._combine([form])
        return self._combine(forms)

    def _combine(self, forms: Sequence[Form]) -> Flat:
        read = sorted({s for form in forms for s in form.terms})
        plain = [s for s in read if s not in self.definitions]
        sums = [s for s in read if s in self.definitions]
        own, inner = self.names_of(plain), [self._sums[s] for s in sums]
        require(self._made[own].all(), "the witness reads a signal before the layers have made it")
        rows = [[*(f.terms.get(s, 0) for s in plain + sums), f.constant] for f in forms]
        table = np.array(rows, complex)
        weight = as_real_matrix(table if self.parts == 2 else table.real)
        names = np.unique(np.concatenate([own, *(flat.names for flat in inner)]))
        direct = np.zeros((len(weight), len(names) + 1))
        direct[:, np.searchsorted(names, own)] = weight[:, : len(own)]
        direct[:, -1] = weight[:, -self.parts]
        if not sums:
            return Flat(names, wide.of(direct), np.zeros(len(weight)))
        nested: Array = np.zeros((len(sums), self.parts, len(names) + 1, 2))
        for into, flat in zip(nested, inner, strict=True):
            into[:, np.append(np.searchsorted(names, flat.names), -1)] = flat.coefficients
        nested, weight = nested.reshape(-1, len(names) + 1, 2), weight[:, len(own) : -self.parts]
        sizes = np.append(np.abs(self.middle[names]) + self.spread[names], 1.0)
        terms = dot_up(np.abs(weight), dot_up(wide.size(nested), sizes)) + np.abs(direct) @ sizes
        error = dot_up(np.abs(weight), np.concatenate([flat.error for flat in inner]))
        error += (weight.shape[1] + 3) * wide.ERROR * terms + TINY * sizes.sum()
        return Flat(names, wide.add(wide.matmul(weight, nested), wide.of(direct)), error * UP)
