"""The driver for the general routes: choose a carry, build, lower, certify, and retry."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from netwright.approximate.kit import Kit
from netwright.approximate.routes import Route
from netwright.arrays import Array, quiet
from netwright.certificate import Compiled
from netwright.errors import OutOfReachError
from netwright.lower import carry as carries
from netwright.lower.carry import Carry
from netwright.lower.limits import Limits, TooDeepError, lower
from netwright.lower.schedule import TooNarrowError
from netwright.problem import Problem
from netwright.program import Program
from netwright.prove.certify import Trial

_FITTED = ("ridge", "doubling")  # the routes that fit one long sum to the whole target
_MOST_LONG_FITS = 3


@dataclass
class _Aims:
    """What one build aims for. Each miss adjusts them, by its cause."""

    share: float = 0.75  # of tol for the program; the rest is for carries, rounding and the proof
    caution: float = 1.0  # how much the fits overrate noise, which keeps their weights small
    stretch: float = 1.0  # of the carries' step
    trouble: tuple[Array, ...] = ()

    def for_tolerance(self, miss: float, own: float, added: float, inexact: bool) -> None:
        """The errors are in units of tol: the program's own, and what the network adds."""
        if added > 0.25:  # the carries round: a longer alternating step helps
            self.stretch, self.caution = 4.0 if inexact else 1.0, self.caution * 4
        if own > 0.5:
            self.share *= max(0.8 / miss, 0.25)

    def for_proof(self, miss: float, excess: float, rounding: float, inexact: bool) -> None:
        """The network is within tol, and its bound is `excess` times the program's error."""
        if miss < 1.3:
            self.share *= 0.75
        elif excess > 3 and (inexact or rounding > 0.03):
            self.caution *= 4 * miss
            if inexact:  # a shorter step errs less, though it rounds worse
                self.share *= 0.6
                self.stretch /= 2 if rounding < 0.15 else 1
        else:
            self.share *= max(0.8 / miss, 0.25)


def _is_inexact(limits: Limits, carry: Carry | None) -> bool:
    return carry is not None and carry.error > 1e3 * limits.eps


def total(result: Compiled) -> float:
    return result.certificate.bound + result.certificate.rounding


def kit_for(limits: Limits, carry: Carry | None, caution: float = 1.0) -> Kit:
    drift = 2.0 ** math.ceil(math.log2(4 * caution * (carry.error if carry else limits.eps)))
    kind = carry.kind if carry else ""
    alternating = kind in ("one neuron", "conjugate") and _is_inexact(limits, carry)
    return Kit(limits.activation, limits.eps * caution, drift, kind == "conjugate", alternating)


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
    long_fits: int = 0  # each takes seconds, so a hopeless request gets only a few

    @property
    def tol(self) -> float:
        assert self.problem.tol
        return self.problem.tol

    @property
    def relative(self) -> float:
        return self.tol / (self.problem.size + self.tol)

    @property
    def succeeded(self) -> bool:
        return self.best is not None and total(self.best) <= self.tol

    def _record(self, result: Compiled) -> None:
        def rank(item: Compiled) -> tuple[float, bool]:
            return max(total(item), self.tol), item.certificate.kind != "proved"

        if self.best is None or rank(result) < rank(self.best):
            self.best = result

    def _trial(self, route: Route, carry: Carry | None, aims: _Aims) -> Trial:
        """The route's first program that fits within the limits, lowered and measured."""
        problem = replace(self.problem, trouble=aims.trouble) if aims.trouble else self.problem
        kit, obstacle = kit_for(self.limits, carry, aims.caution), OutOfReachError()
        for program in route(kit, problem, aims.share * self.tol):
            # A retry takes the most exact carry, however large its weights.
            chosen = mildest(self.limits, carry, program, 0.0 if aims.trouble else self.relative)
            chosen = chosen and replace(chosen, step=chosen.step * aims.stretch)
            try:
                network, witness = lower(program, chosen, self.limits, 0.01 * self.relative)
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
        aims, inexact, previous = _Aims(), _is_inexact(self.limits, carry), math.inf
        for _ in range(4):
            trial, met_before = self._trial(route, carry, aims), self.succeeded
            certificate = trial.certify(self.tol)
            self._record(Compiled(trial.network, certificate, self.problem, name, trial.witness))
            own, added = self._causes(trial)
            unfitted = own > max(0.1 * self.problem.size, 10 * self.tol)
            # After a shortfall the fit itself has given up, and asking for more cannot help.
            given_up = unfitted or (trial.witness and trial.witness.program.shortfall)
            slow = name in _FITTED and trial.network.units > 150
            self.long_fits += slow
            given_up = given_up or (slow and self.long_fits >= _MOST_LONG_FITS)
            if self.succeeded:  # a long sum that is far from a proof gets no nearer by growing
                miss, reach = (trial.proved + trial.rounding) / self.tol, 1.5 if slow else 200
            else:
                miss, reach = trial.error / self.tol, 1e4
            reach = min(reach, 0.85 * previous) if met_before == self.succeeded else reach
            if certificate.kind == "proved" or given_up or not miss < reach:
                break
            if self.succeeded:
                aims.for_proof(
                    miss, trial.proved / (own + 1e-300), trial.rounding / self.tol, inexact
                )
            else:
                aims.for_tolerance(miss, own / self.tol, added / self.tol, inexact)
            previous, aims.trouble = miss, (*aims.trouble, trial.worst.points)
        return carry is not None and (added > 0.1 * own or (inexact and not unfitted))

    def attempt(self, name: str, route: Route) -> None:
        needed = self.relative / 30
        offered: list[Carry | None] = [
            *carries.offered(self.limits.activation, self.limits.dtype, needed, self.conjugates)
        ]
        if self.limits.depth == 2:
            shallow = name in _FITTED  # nothing in it needs carrying
            offered = [None, *(c for c in offered[:1] if c and c.layers == 1 and not shallow)]
        tried, cramped = math.inf, math.inf
        for carry in offered or [None]:
            if self.succeeded or (name in _FITTED and self.long_fits >= _MOST_LONG_FITS):
                return
            if carry and (carry.error > tried / 5 or carry.neurons >= cramped):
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
