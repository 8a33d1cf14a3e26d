"""A target, with the accuracy that is asked for."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netwright.arrays import Array, norm
from netwright.errors import InputError, printable
from netwright.model.accuracy import Accuracy
from netwright.model.domain import Domain
from netwright.model.regions import Ray
from netwright.model.target import LARGEST_VALUE, Formulas, Measurements, Target


@dataclass(frozen=True, eq=False)
class Problem:
    """Where an end of the interval is `endless`, the goal's domain is a finite core of it, past
    which the network is one straight line."""

    goal: Target
    accuracy: Accuracy
    endless: tuple[bool, bool] = (False, False)

    @cached_property
    def stated(self) -> Domain:
        """The domain as the user gave it."""
        if not any(self.endless):
            return self.domain
        (lo,), (hi,) = (end.tolist() for end in self.domain.box)
        ends = -math.inf if self.endless[0] else lo, math.inf if self.endless[1] else hi
        return Domain((Ray(*ends),), self.domain.names)

    @property
    def is_plain(self) -> bool:
        return self.accuracy.is_plain and not any(self.endless)

    @property
    def domain(self) -> Domain:
        return self.goal.domain

    @property
    def tol(self) -> float | None:
        return self.accuracy.tol

    @property
    def target(self) -> str:
        """The goal, as text that is safe to print."""
        return printable(self.goal.label)

    @cached_property
    def spread(self) -> Array:
        """Some points all over the domain, and at every scale of it."""
        return np.concatenate([self.domain.sample(512, 1), self.domain.decades(512)])

    @cached_property
    def typical(self) -> Array:
        """The target's values at `spread`, or the samples'."""
        return self.goal.y if isinstance(self.goal, Measurements) else self.values(self.spread)

    @cached_property
    def size(self) -> float:
        return float(norm(self.typical).max())

    @property
    def outputs(self) -> int:
        if isinstance(self.goal, Formulas):
            return len(self.goal.exprs)
        return int(self.typical.shape[1])

    @property
    def is_complex(self) -> bool:
        if isinstance(self.goal, Formulas):  # it may not have been checked for poles yet
            return not (all(self.domain.real) and self.goal.real_valued)
        return not all(self.domain.real) or np.iscomplexobj(self.typical)

    def values(self, points: Array) -> Array:
        values = self.goal.values(
            points, 0.0 if self.accuracy.is_relative else 1e-4 * (self.tol or 1e-9)
        )
        bad = ~np.all(np.abs(values) < LARGEST_VALUE, axis=1)
        if bad.any():
            raise InputError(
                f"The target is undefined or too large at {self.domain.show(points[bad][0])}. "
                "Choose a domain that leaves this point out."
            )
        return values
