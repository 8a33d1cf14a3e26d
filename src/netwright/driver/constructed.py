"""The routes that construct a program, choose a carry for it, and lower it."""

import contextlib
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from netwright.approximate.neuron import Neuron
from netwright.approximate.sources import SOURCES, Source
from netwright.arrays import NONZERO, Array, norm
from netwright.driver.outcome import Attempts, Outcome, Route
from netwright.driver.policy import POLICY, Aims
from netwright.driver.request import Candidate
from netwright.driver.trial import Trial
from netwright.errors import OutOfReachError, require
from netwright.lower import carry as carries
from netwright.lower.carry import Carry
from netwright.lower.lower import TooDeepError, lower
from netwright.lower.schedule import TooNarrowError
from netwright.model.accuracy import Accuracy
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.program import Program, Witness
from netwright.model.target import Formulas

_FITTED = ("ridge", "doubling")  # they fit one long sum to the whole target
_SHALLOW, _ROUGH = 3, 0.03  # a depth that few circuits fit, and a relative error that is quick
_MILD_WEIGHT = 64.0  # of a mild carry: the largest power of two that is still sturdy
_MILD_NOISE = 3e-4  # of the relative tolerance: the weight noise that mild blocks are fitted for


def _is_inexact(limits: Limits, carry: Carry | None) -> bool:
    return carry is not None and carry.error > 1e3 * limits.eps


def _neuron(limits: Limits, carry: Carry | None, caution: float) -> Neuron:
    drift = 2.0 ** math.ceil(math.log2(4 * caution * (carry.error if carry else limits.eps)))
    kind = carry.kind if carry else ""
    alternating = kind in ("one neuron", "conjugate") and _is_inexact(limits, carry)
    return Neuron(limits.activation, limits.eps * caution, drift, kind == "conjugate", alternating)


def _mildest(limits: Limits, carry: Carry, program: Program, relative: float) -> Carry:
    """The carry of this kind with the smallest weights whose error the program will not notice."""
    gains = [step.block.gain for step in program.steps if step.block]
    accuracy = 1e-4 * relative / ((program.units + 1) * max([*gains, 1.0]))
    return carries.choose(limits.activation, limits.dtype, carry.kind, accuracy)


def widths(problem: Problem, limits: Limits) -> list[float]:
    """The width limits to try, in order. The narrow paper's widest is 2n + 2m + 5."""
    values = len(problem.domain.regions) + problem.outputs
    widest = 2 * values + 5
    if not limits.narrowest:
        unlimited = limits.width == limits.depth == math.inf
        return [widest if unlimited and limits.activation.is_complex else limits.width]
    ladder = range(values + 1, widest + 1)
    if isinstance(problem.goal, Formulas):
        return [*ladder, 2 * widest, 4 * widest]
    # Each try costs a fit here. Only where a carry takes one neuron or two can much change.
    return [*(w for w in ladder if w <= values + 5 or w > 2 * values), 2 * widest, 4 * widest]


@dataclass(frozen=True)
class _Try:
    """One build, and about how many times tol its certificate would be."""

    miss: float
    carry: Carry | None
    aims: Aims
    long: bool


def _distance(trial: Trial, tol: float) -> float:
    """With no bound to go by, a proof is taken to add a half of tol, or to fail by as much."""
    if trial.bound < math.inf:
        return (trial.bound + trial.measured_rounding) / tol
    return max(trial.seen / tol, 1) + 0.5


@dataclass
class Construction:
    """The constructed routes for a problem. That may stand in for the user's own: then `outward`
    turns each candidate into one for the user's, and `inward` maps the user's points."""

    problem: Problem
    outward: Callable[[Candidate], Candidate] = lambda candidate: candidate
    inward: Callable[[Array], Array] = np.asarray
    mild: bool = False  # whether blocks and carries must keep their weights small
    conjugates: bool = True  # whether a carry may conjugate the units' values
    long_fits: int = 0
    hopeless: set[Source] = field(default_factory=set)  # whatever the width
    own_widths: Sequence[float] = ()  # that the user did not ask for

    @property
    def tol(self) -> float:
        return self.problem.accuracy.limit

    @property
    def relative(self) -> float:
        return self.tol / (self.problem.size + self.tol)

    def routes(self, limits: Limits, sources: Sequence[tuple[str, Source]]) -> Iterator[Route]:
        ladder = widths(self.problem, limits)
        steps = [(width, *source) for width in ladder for source in sources]
        if limits.width == math.inf > ladder[0] and not limits.narrowest:
            # A width that the user did not ask for is never the reason for a refusal. A wider
            # network carries less, and is tried before a second choice.
            self.own_widths = ladder
            steps += [(math.inf, *source) for source in sources]
            first = next((name for name, _ in sources if name not in _FITTED), "")
            steps[1:] = sorted(steps[1:], key=lambda step: (step[1] in _FITTED, step[1] != first))
        for width, name, source in steps:
            if source not in self.hopeless:
                yield Route(
                    name, partial(self._attempts, name, source, replace(limits, width=width))
                )

    def _build(
        self, source: Source, limits: Limits, carry: Carry | None, aims: Aims
    ) -> tuple[Network, Witness, bool]:
        """The source's first program that fits within the limits, and whether its fit gave up."""
        neuron, obstacle = _neuron(limits, carry, aims.caution), OutOfReachError()
        neuron = replace(neuron, room=aims.room)
        if self.mild:
            neuron = replace(neuron, eps=_MILD_NOISE * self.relative * aims.caution, drift=0.0)
        for draft in source(neuron, self.problem, aims.share * self.tol, aims.trouble):
            chosen = carry
            if (
                carry and not self.mild
            ):  # a retry takes the most exact carry, however large its weights
                chosen = _mildest(
                    limits, carry, draft.program, 0 if aims.trouble else self.relative
                )
                chosen = replace(chosen, step=chosen.step * aims.stretch)
            try:
                return *lower(draft.program, chosen, limits, 0.01 * self.relative), draft.gave_up
            except TooNarrowError as error:
                obstacle = error
            except TooDeepError as error:
                obstacle = error
                if not limits.activation.ramp:  # only corners offer shallower programs
                    break
        raise obstacle

    def _rehearse(self, source: Source, limits: Limits, carry: Carry | None) -> None:
        """Within a tight limit, build a rough program first: if that does not fit, none will."""
        values = len(self.problem.domain.regions) + self.problem.outputs
        tight = limits.depth <= _SHALLOW or limits.width <= values
        if tight and self.relative < _ROUGH**2 and isinstance(self.problem.goal, Formulas):
            self._build(source, limits, carry, Aims(share=_ROUGH / self.relative))

    def _causes(self, trial: Trial, network: Network, program: Program) -> tuple[float, float]:
        """At the worst points, over tol: the program's own error, and what the network adds."""
        worst = self.inward(trial.worst.points[:32])
        ideal = program.run(network.activation, worst)[:, program.outputs]
        own, added = (norm(ideal - f(worst)).max() for f in (self.problem.values, network))
        return own / self.tol, (added + trial.measured_rounding) / self.tol

    def _with_carry(
        self, name: str, source: Source, limits: Limits, carry: Carry | None, tries: list[_Try]
    ) -> Generator[Candidate, Outcome, bool]:
        """Build, and retry on a near miss. True if a better carry might help."""
        aims, inexact = Aims(), _is_inexact(limits, carry)
        previous = {True: math.inf, False: math.inf}  # the last miss, by whether it met tol
        self._rehearse(source, limits, carry)
        for _ in range(POLICY.attempts):
            network, witness, gave_up = self._build(source, limits, carry, aims)
            outcome = yield self.outward(Candidate(network, name, witness, hints=aims.trouble))
            trial = outcome.trial
            if outcome.accepted:
                tries.append(_Try(0.0, carry, aims, False))
            if outcome.settled:
                return False
            if outcome.unmet:  # a closer fit leaves the conditions more room
                aims = replace(aims, share=aims.share / 4)
                added, own, unfitted, inexact = 0.0, 0.0, True, False
                continue
            own, added = self._causes(trial, network, witness.program)
            unfitted = own > max(0.1 * self.problem.size / self.tol, 10)
            long = name in _FITTED and network.units > POLICY.long_fit
            self.long_fits += long
            if unfitted and name in _FITTED and not inexact:
                self.hopeless.add(source)
            tries.append(_Try(_distance(trial, self.tol), carry, aims, long))
            met, rounding = trial.seen <= self.tol, trial.measured_rounding / self.tol
            miss, farthest = trial.seen / self.tol, POLICY.farthest_miss
            if limits.width in self.own_widths and added > POLICY.farthest_narrow:
                return False  # the next route is wider, and so carries less
            if met:
                miss = trial.bound / self.tol + rounding
                farthest = POLICY.farthest_long_proof if long else POLICY.farthest_proof
            if met and not miss < POLICY.farthest_proof and not long and aims.room == 1:
                stretch = aims.stretch if inexact or self.mild else POLICY.headroom
                aims = replace(aims, stretch=stretch, room=POLICY.room)
                continue
            spent = gave_up or unfitted or (long and self.long_fits >= POLICY.most_long_fits)
            if spent or not miss < min(farthest, POLICY.progress * previous[met]):
                break
            if met:
                aims = aims.after_weak_proof(miss, own, rounding, inexact)
            else:
                aims = aims.after_miss(miss, own, added, inexact)
            previous[met], aims = (
                miss,
                replace(aims, trouble=(*aims.trouble, self.inward(trial.worst.points))),
            )
        if outcome.accepted or carry is None:
            return False
        return added > 0.1 * own or (inexact and not unfitted)

    def _carries(self, name: str, limits: Limits) -> list[Carry | None]:
        offered = carries.offered(
            limits.activation, limits.dtype, self.relative / 30, self.conjugates
        )
        if self.mild:
            offered = carries.mild(limits.activation, limits.dtype, _MILD_WEIGHT)
        if limits.depth > 2 and not (name == "ridge" and limits.width == math.inf):
            return [*offered] or [None]
        # In one hidden layer, only a circuit's linear terms may need carrying.
        return [None, *(c for c in offered[:1] if c.layers == 1 and name not in _FITTED)]

    def _attempts(self, name: str, source: Source, limits: Limits) -> Attempts:
        """With each carry in turn that is much more exact, or narrower, than those that failed."""
        tried, cramped, obstacle, tries = math.inf, math.inf, None, list[_Try]()
        for carry in self._carries(name, limits):
            if name in _FITTED and self.long_fits >= POLICY.most_long_fits:
                break
            if carry and (carry.error > tried / 5 or carry.neurons >= cramped):
                continue
            try:
                if not (yield from self._with_carry(name, source, limits, carry, tries)):
                    break
                tried = carry.error if carry else tried
            except (TooNarrowError, TooDeepError) as error:
                obstacle = error
                cramped = carry.neurons if carry and carry.layers == 1 else cramped
            except OutOfReachError:
                if name == "polynomial" and not limits.narrowest:  # none follows the target
                    self.hopeless.add(source)
                raise
        nearest = min(tries, key=lambda found: found.miss, default=None)
        if nearest and 0 < nearest.miss < POLICY.nearly and not self.mild:
            yield from self._varied(name, source, limits, nearest)
        elif obstacle:
            raise obstacle

    def _varied(self, name: str, source: Source, limits: Limits, best: _Try) -> Attempts:
        """Change one aim at a time, and start again from any change that helps."""
        left, judged = POLICY.variations // (4 if best.long else 1), set[tuple[str, float]]()
        waiting = best.aims.variations()
        while left and (aims := next(waiting, None)):
            with contextlib.suppress(OutOfReachError):
                network, witness, _ = self._build(source, limits, best.carry, aims)
                if (network.digest(), aims.room) in judged:
                    continue
                judged.add((network.digest(), aims.room))
                outcome = yield self.outward(Candidate(network, name, witness, hints=aims.trouble))
                if outcome.accepted:
                    return
                left -= 1
                if (miss := _distance(outcome.trial, self.tol)) < 0.97 * best.miss:
                    best, waiting = replace(best, miss=miss, aims=aims), aims.variations()

    def sized(self, limits: Limits, name: str) -> Attempts:
        """The most exact construction within `limits.units`, by bisection on the tolerance."""
        carry, best, obstacle = self._carries(name, limits)[0], None, OutOfReachError()
        low, high = math.log(1e3 * limits.eps), 0.0
        for _ in range(8):
            middle = (low + high) / 2
            tighter = Accuracy(math.exp(middle) * self.problem.size + NONZERO)
            inner = replace(self, problem=Problem(self.problem.goal, tighter))
            try:
                network, witness, _ = inner._build(SOURCES[name], limits, carry, Aims())
                require(not limits.excess(network), limits.excess(network))
                best, high = Candidate(network, name, witness), middle
            except OutOfReachError as error:
                obstacle, low = error, middle
        if not best:
            raise obstacle
        yield self.outward(best)
