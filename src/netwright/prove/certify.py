"""The strongest certificate within reach for a network."""

import contextlib

import numpy as np

from netwright import progress
from netwright.arrays import Array, round_up
from netwright.certificate import Certificate, Witness
from netwright.errors import InputError, OutOfReachError
from netwright.network import Network
from netwright.problem import Problem
from netwright.prove import sample, suspects
from netwright.prove.stages import prove_directly, prove_narrowing, prove_witness

# A witness may come from a file, and a malformed one fails in the arithmetic of its arrays.
_MALFORMED = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError)


def _by_witness(
    network: Network, problem: Problem, witness: Witness, limit: float
) -> tuple[float, Array]:
    try:
        if problem.original:
            return prove_narrowing(network, problem, witness), problem.domain.sample(1, 0)
        return prove_witness(network, problem, witness, limit)
    except _MALFORMED as error:
        raise OutOfReachError("the witness does not fit the network") from error


def prove(
    network: Network, problem: Problem, witness: Witness | None, limit: float
) -> tuple[float, Array]:
    """A proved bound, which may be infinite, and the points that the search found worst."""
    piecewise = network.activation.ramp and problem.domain.dimension == 1 and problem.formulas
    direct = problem.domain.dimension == 1 and problem.formulas and network.depth <= 2
    if witness and not direct:
        try:
            return _by_witness(network, problem, witness, limit)
        except OutOfReachError:
            if not piecewise:
                raise
    try:
        found = prove_directly(network, problem, limit, 1e-3 if piecewise else 0.08)
    except InputError:
        raise OutOfReachError("the network has too many linear pieces") from None
    return found.upper, problem.domain.points(found.peaks)


def on_samples(
    network: Network, problem: Problem, x: Array, y: Array, fitted: Array | None = None
) -> Certificate:
    """The certificate of a fit."""
    errors = np.linalg.norm((network(x) if fitted is None else fitted) - y, axis=1)
    row, reason = int(errors.argmax()), "it holds at the samples only"
    rounding, worst = (
        sample.rounding(network, x[[row]], x[:: 1 + len(x) // 224]),
        float(errors[row]),
    )
    return Certificate("sampled", worst, rounding, worst, x[row], reason).issued_for(
        network, problem
    )


class Trial:
    """A network, measured; `certify` then proves or samples it in full."""

    def __init__(
        self, network: Network, problem: Problem, witness: Witness | None, unseen: float = 1.02
    ) -> None:
        """`unseen` allows for a local search stopping just short of the peak that it climbs."""
        self.unseen = unseen
        progress.report("measuring the error")
        self.network, self.problem, self.witness = network, problem, witness
        self.worst = sample.measure(network, problem, [], thorough=False)
        self.rounding = sample.rounding(network, self.worst.points, problem.domain.sample(224, 6))
        self.proved = np.inf
        self.reason = f"{problem.label or 'the target'} can only be sampled"

    @property
    def error(self) -> float:
        return self.unseen * self.worst.error + self.rounding

    def certificate(self, tol: float) -> Certificate:
        proved = self.proved + self.rounding <= tol and self.proved < np.inf
        kind, bound = (
            ("proved", self.proved) if proved else ("sampled", self.unseen * self.worst.error)
        )
        return Certificate(
            kind,
            float(bound),
            self.rounding,
            self.worst.error,
            self.worst.points[0],
            "" if proved else self.reason,
        ).issued_for(self.network, self.problem)

    def certify(self, tol: float) -> Certificate:
        problem, hints = self.problem, []
        if problem.provable and self.worst.error + self.rounding <= tol:
            try:
                self.proved, peaks = prove(
                    self.network, problem, self.witness, (tol - self.rounding) * (1 - 1e-9)
                )
                hints.append(peaks)
                self.reason = "no finite bound could be proved"
                if self.proved < np.inf:
                    self.reason = f"the best bound that could be proved is {round_up(self.proved)}"
            except OutOfReachError as error:
                self.reason = f"no proof, as {error}"
        elif problem.provable:
            self.reason = "it misses the tolerance"
        if self.proved + self.rounding <= tol and self.proved < np.inf:
            self.worst = sample.include(self.worst, self.network, problem, hints)
        elif self.worst.error + self.rounding <= tol:
            self.sample(tol, hints)
        return self.certificate(tol)

    def sample(self, tol: float, hints: list[Array]) -> None:
        progress.report("sampling the error")
        problem, points = self.problem, [self.worst.points, self.problem.details(), *hints]
        if problem.formulas and self.witness:
            with contextlib.suppress(*_MALFORMED):
                points += suspects.in_target(problem, self.witness.program, min(tol, problem.size))
        self.worst = sample.measure(self.network, problem, points, True)
