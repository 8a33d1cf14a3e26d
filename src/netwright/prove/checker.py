"""The checker's one entrance: a bound on a network's error, from its witness or with none."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from netwright import progress
from netwright.arrays import Array, quiet
from netwright.errors import InputError, OutOfReachError
from netwright.expr import algebra as al
from netwright.model.network import Network
from netwright.model.program import Witness
from netwright.model.target import Formulas, Original, Target
from netwright.prove.composition import composed_error, narrowing_error
from netwright.prove.context import Context, Deviations
from netwright.prove.distance import WORK, distance
from netwright.prove.execution import rounding_error
from netwright.prove.layers import Blur, deviations
from netwright.prove.profile import on_coordinates
from netwright.prove.twin import real_twin, twin_goal, unmagnified
from netwright.prove.witness import check_witness
from netwright.rigorous.affine import EXACT, ROUNDING
from netwright.rigorous.rounding import Arithmetic

# A witness may come from a file, and a malformed one may fail in the arithmetic of its arrays.
_MALFORMED = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError)
_MOST_WORK = 5 * WORK
_DEEPEST_SEARCHED = 100  # layers: past this, no enclosure of a whole network stays useful


@dataclass(frozen=True)
class Proof:
    """In exact arithmetic the error is at most `bound`, and in the network's dtype at most
    `bound + rounding`. Either may be infinite. `peaks` are the points that a search found worst."""

    bound: float
    rounding: float
    peaks: Array


def is_provable(goal: Target) -> bool:
    return isinstance(goal, Formulas) or (isinstance(goal, Original) and goal.function.depth == 2)


@contextmanager
def _unbelieving() -> Iterator[None]:
    try:
        with quiet():
            yield
    except _MALFORMED as error:
        raise OutOfReachError("the witness does not fit the network") from error


class WitnessChecker:
    """Follows the layers once, and then the stages as often as it is asked."""

    def __init__(self, network: Network, goal: Target, witness: Witness) -> None:
        self.peaks = goal.domain.sample(1, 0)[:0]
        self._arithmetic = network.arithmetic
        self._blur: Blur | None = None
        self._outward: Callable[[Array], Array] = np.asarray  # to points of the user's domain
        with _unbelieving():
            if witness.twin and isinstance(goal, Formulas):
                self._outward = goal.domain.points
                network, goal = real_twin(network, goal.domain), twin_goal(goal)
            elif witness.magnification:
                network, self._arithmetic, self._blur = unmagnified(network, witness.magnification)
            check_witness(witness, network, goal.domain)
        self.network, self.goal, self.witness = network, goal, witness

    def _follow(self, arithmetic: Arithmetic | None) -> Deviations:
        progress.report("proving: the layers")
        with _unbelieving():
            return deviations(self.network, self.witness, arithmetic, self._blur)

    @cached_property
    def _running(self) -> Deviations | None:
        with contextlib.suppress(OutOfReachError):
            found = self._follow(self._arithmetic)
            if np.isfinite([found.outputs, *found.arguments.values()]).all():
                return found
        return None

    @cached_property
    def _exact(self) -> Deviations:
        """Slight rounding barely widens the ranges that the exact bounds come from."""
        if self._running and self._running.outputs[ROUNDING] < 3 * self._running.outputs[EXACT]:
            return self._running.without_rounding()
        return self._follow(None)

    def least_rounding(self, _room: float) -> float:
        """No proof will have a smaller `rounding`."""
        return float(self._running.outputs[ROUNDING]) if self._running else np.inf

    def prove(self, limit: float, rounding: bool, effort: float = 1.0) -> Proof:
        """The searches try to bring the bound, with its rounding if asked, below `limit`."""
        running = self._running if rounding else None
        context = Context(
            self.witness.program, self.network.activation, running or self._exact, effort
        )
        with _unbelieving():
            if isinstance(self.goal, Original):
                error, peaks = narrowing_error(context, self.goal), self.peaks
            else:
                assert isinstance(self.goal, Formulas)
                error, peaks = composed_error(context, self.goal, limit)
                peaks = self._outward(peaks)
        bound, added = np.where(np.isnan(error), np.inf, error).tolist()
        return Proof(bound, added if running else np.inf, peaks)


class DirectChecker:
    """Compares the whole network with the formula, cell by cell."""

    def __init__(self, network: Network, goal: Formulas, deadline: float = np.inf) -> None:
        """With a `deadline`, time bounds the search in place of a budget of work."""
        self.network, self.goal, self.deadline = network, goal, deadline
        self.layers = on_coordinates(network, goal.domain)
        self.peaks = goal.domain.sample(1, 0)[:0]  # where the rounding is largest
        self._rounding = np.inf

    def least_rounding(self, room: float) -> float:
        network, domain = self.network, self.goal.domain
        if self._rounding == np.inf and network.depth <= _DEEPEST_SEARCHED:
            progress.report("proving: the rounding")
            found = rounding_error(
                self.layers, network.activation, network.arithmetic, domain, room
            )
            self._rounding, self.peaks = found.upper, domain.points(found.peaks)
        return self._rounding

    def prove(self, limit: float, rounding: bool, effort: float = 1.0) -> Proof:
        """As `WitnessChecker.prove`. The rounding is that of the last `least_rounding`."""
        activation, domain = self.network.activation, self.goal.domain
        piecewise = activation.ramp and domain.dimension == 1
        added = self._rounding if rounding else np.inf
        slack = 1e-3 if piecewise else 0.08  # how far above the worst error seen a bound may stop
        if (
            domain.dimension > 1
        ):  # there a sharp bound costs many times what one under the limit does
            slack = 0.3 if limit == np.inf else 1e3
        progress.report("proving: the whole network, cell by cell")
        try:
            found = distance(
                self.layers,
                activation,
                al.realify(self.goal.exprs, domain.real, activation.is_complex),
                domain,
                limit=limit - added if added < np.inf else limit,
                slack=slack / effort,
                work=_MOST_WORK if self.deadline == np.inf else np.inf,
                deadline=self.deadline,
            )
        except InputError:
            raise OutOfReachError("the network has too many linear pieces") from None
        return Proof(found.upper, added, domain.points(found.peaks))


Checker = WitnessChecker | DirectChecker


def checkers(
    network: Network, goal: Target, witness: Witness | None
) -> Iterator[Callable[[], Checker]]:
    """The checkers that suit this network, the likeliest first."""
    one_variable = isinstance(goal, Formulas) and goal.domain.dimension == 1
    shallow = one_variable and network.depth <= 2 and not (witness and witness.magnification)
    if witness and is_provable(goal) and not shallow:
        yield partial(WitnessChecker, network, goal, witness)
    if isinstance(goal, Formulas) and (
        not witness or shallow or (one_variable and network.activation.ramp)
    ):
        yield partial(DirectChecker, network, goal)
