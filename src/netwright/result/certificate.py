"""What is claimed of a network."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from typing import Literal

from netwright.arrays import Array, round_up
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Original

Kind = Literal["proved", "sampled"]
RoundingKind = Literal["proved", "measured"]


@dataclass(frozen=True, eq=False)
class Certificate:
    """A network's error.

    Attributes:
        kind: "proved" if `bound` holds on the whole domain, and "sampled" if it is only the
            largest error found.
        bound: The error of the stored weights in exact arithmetic.
        rounding: What running them in the network's dtype may add.
        measured: The largest error seen when running them.
        worst_point: Where that was seen.
        reason: Why there is no proof, or where `rounding` stops holding.
        rounding_kind: "proved" if `bound + rounding` holds for a run at every point, and
            "measured" if `rounding` comes from experiments.
        relative: With minimize="relative": a run's error over the target's size, at worst.
    """

    kind: Kind
    bound: float
    rounding: float
    measured: float
    worst_point: Array
    reason: str = ""
    rounding_kind: RoundingKind = "measured"
    relative: float | None = None
    subject: str = field(default="", repr=False)  # a digest of weights, problem and claim

    @property
    def total(self) -> float:
        return self.bound + self.rounding

    def __str__(self) -> str:
        claim = f"at most {round_up(self.bound)} everywhere, proved"
        if self.kind != "proved":
            claim = f"{round_up(self.bound)} at worst, sampled: {self.reason}"
        claim += f"; rounding adds up to {round_up(self.rounding, 2)}, {self.rounding_kind}"
        if self.kind == "proved" and self.reason:
            claim += f" ({self.reason})"
        if self.relative is not None:
            claim += f"; relative error at most {round_up(self.relative)}"
        return claim

    def digest(self, network: Network, problem: Problem) -> str:
        """A field that format 1 lacks counts only where it differs from what that implied."""
        goal = problem.goal
        original = goal.function.digest() if isinstance(goal, Original) else None
        parts = [network.digest(), problem.target, problem.domain, problem.tol, original]
        parts += [self.kind, self.bound, self.rounding]
        if self.rounding_kind != "measured":
            parts.append(self.rounding_kind)
        if not problem.is_plain:
            parts += [problem.accuracy.conditions(), problem.endless, self.relative]
        return hashlib.sha256("|".join(map(str, parts)).encode()).hexdigest()

    def issued_for(self, network: Network, problem: Problem) -> Certificate:
        return replace(self, subject=self.digest(network, problem))
