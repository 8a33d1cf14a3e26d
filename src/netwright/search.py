"""The driver for the general routes: choose a carry, build, lower, certify, and retry."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from netwright.approximate.kit import Kit
from netwright.approximate.routes import Route
from netwright.arrays import quiet
from netwright.certificate import Compiled
from netwright.errors import OutOfReachError
from netwright.lower import carry as carries
from netwright.lower.carry import Carry
from netwright.lower.limits import Limits, TooDeepError, lower
from netwright.lower.schedule import TooNarrowError
from netwright.problem import Problem
from netwright.program import Program
from netwright.prove.certify import Trial

_SHARE = 0.75  # of the tolerance for the program; the rest is for carries, rounding and the proof


def total(result: Compiled) -> float:
    return result.certificate.bound + result.certificate.rounding


def kit_for(limits: Limits, carry: Carry | None, caution: float = 1.0) -> Kit:
    drift = 2.0 ** math.ceil(math.log2(4 * caution * (carry.error if carry else limits.eps)))
    kind = carry.kind if carry and carry.error > 1e3 * limits.eps else ""
    conjugate = carry is not None and carry.kind == "conjugate"
    alternating = kind in ("one neuron", "conjugate")
    return Kit(limits.activation, limits.eps * caution, drift, conjugate, alternating)


def mildest(limits: Limits, carry: Carry | None, program: Program, relative: float) -> Carry | None:
    """The carry with the smallest weights whose error this program will not notice."""
    gains = [step.block.gain for step in program.steps if step.block]
    accuracy = 1e-4 * relative / ((program.units + 1) * max([*gains, 1.0]))
    return carry and carries.choose(limits.activation, limits.dtype, carry.kind, accuracy)


@dataclass
class Search:
    """Keeps the best network seen, and why each route gave up."""

    problem: Problem
    limits: Limits
    conjugates: bool = True  # whether a carry may conjugate the units' values
    best: Compiled | None = None
    obstacles: dict[str, str] = field(default_factory=dict)

    @property
    def tol(self) -> float:
        assert self.problem.tol
        return self.problem.tol

    @property
    def succeeded(self) -> bool:
        return self.best is not None and total(self.best) <= self.tol

    def _record(self, result: Compiled) -> None:
        def rank(item: Compiled) -> tuple[float, bool]:
            return max(total(item), self.tol), item.certificate.kind != "proved"

        if self.best is None or rank(result) < rank(self.best):
            self.best = result

    def _trial(
        self, programs: Iterator[Program], carry: Carry | None, relative: float, stretch: float
    ) -> Trial:
        obstacle = OutOfReachError()
        for program in programs:
            chosen = mildest(self.limits, carry, program, relative)
            try:
                network, witness = lower(
                    program,
                    chosen and replace(chosen, step=chosen.step * stretch),
                    self.limits,
                    0.01 * self.tol / (self.problem.size + self.tol),
                )
                return Trial(network, self.problem, witness)
            except TooNarrowError as error:
                obstacle = error
            except TooDeepError as error:
                obstacle = error
                if not self.limits.activation.ramp:  # only corners offer shallower programs
                    break
        raise obstacle

    def _causes(self, trial: Trial) -> tuple[float, float]:
        """At the worst points: the program's own error, and what the network adds to it."""
        assert trial.witness
        worst, program = trial.worst.points[:32], trial.witness.program
        with quiet():
            ideal = program.run(self.limits.activation, worst)[:, program.outputs]
            own, added = (
                np.linalg.norm(ideal - f(worst), axis=1).max()
                for f in (self.problem.values, trial.network)
            )
        return own, added + trial.rounding

    def _refine(self, name: str, route: Route, carry: Carry | None) -> bool:
        """Build with one carry, and retry on a near miss. True if a better carry might help."""
        problem, share, caution, stretch = self.problem, _SHARE, 1.0, 1.0
        relative, previous = self.tol / (problem.size + self.tol), math.inf
        inexact = carry is not None and carry.error > 1e3 * self.limits.eps
        for _ in range(4):
            programs = route(kit_for(self.limits, carry, caution), problem, share * self.tol)
            trial = self._trial(programs, carry, relative, stretch)
            certificate, met_before = trial.certify(self.tol), self.succeeded
            self._record(Compiled(trial.network, certificate, self.problem, name, trial.witness))
            own, added = self._causes(trial)
            miss = (trial.proved + trial.rounding if self.succeeded else trial.error) / self.tol
            previous = previous if met_before == self.succeeded else math.inf
            slow = name == "ridge" and trial.network.units > 150  # a longer sum rarely proves
            unfitted = own > max(0.1 * problem.size, 10 * self.tol)
            hopeless = unfitted or not miss < min(
                0.85 * previous, (1.5 if slow else 200) if self.succeeded else 1e4
            )
            # After a shortfall the fit itself has given up, and asking for more cannot help.
            if (
                certificate.kind == "proved"
                or hopeless
                or (trial.witness and trial.witness.program.shortfall)
            ):
                break
            previous, relative = miss, 0.0
            if self.succeeded and miss < 1.3:
                share *= 0.75  # the proof nearly closed
            elif self.succeeded:
                # Only the proof is open. A shorter step errs less, though it rounds worse.
                carried = trial.proved > 3 * own and (inexact or trial.rounding > 0.03 * self.tol)
                caution *= 4 * miss if carried else 1
                stretch /= 2 if carried and inexact and trial.rounding < 0.15 * self.tol else 1
                share *= (0.6 if inexact else 1) if carried else max(0.8 / miss, 0.25)
            elif added > 0.25 * self.tol:
                # The carries round: a longer alternating step helps, as do smaller weights.
                stretch, caution = 4.0 if inexact else 1.0, caution * 4
            if not self.succeeded and own > 0.5 * self.tol:
                share *= max(0.8 / miss, 0.25)
            problem = replace(problem, trouble=(*problem.trouble, trial.worst.points))
        return carry is not None and (added > 0.1 * own or (inexact and not unfitted))

    def attempt(self, name: str, route: Route) -> None:
        needed = self.tol / (self.problem.size + self.tol) / 30
        offered: list[Carry | None] = [
            *carries.offered(self.limits.activation, self.limits.dtype, needed, self.conjugates)
        ]
        if self.limits.depth == 2:
            offered = [
                None,
                *(
                    c
                    for c in offered[:1]
                    if c and c.layers == 1 and name not in ("ridge", "doubling")
                ),
            ]
        tried, cramped = math.inf, math.inf
        for carry in offered or [None]:
            if self.succeeded or (carry and (carry.error > tried / 5 or carry.neurons >= cramped)):
                continue
            try:
                if not self._refine(name, route, carry):
                    return
                tried = carry.error if carry else tried
            except (TooNarrowError, TooDeepError) as error:
                self.obstacles[name] = str(error)
                cramped = carry.neurons if carry and carry.layers == 1 else cramped
            except OutOfReachError as error:
                self.obstacles[name] = str(error)
                return
