"""The routes for one real variable and an activation with one corner."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from netwright import progress
from netwright.approximate.neuron import Neuron
from netwright.approximate.univariate import piecewise
from netwright.approximate.univariate.anchored import anchored, hinged, two_tailed
from netwright.approximate.univariate.continuum import continuum, error_constant
from netwright.approximate.univariate.ramps import ramp_block
from netwright.approximate.univariate.shaped import Gates, through_gates
from netwright.arrays import NONZERO, Array, norm
from netwright.driver.check import jump_error, pole_error
from netwright.driver.outcome import Attempts
from netwright.driver.request import Candidate, Request
from netwright.errors import InputError, OutOfReachError
from netwright.lower import carry
from netwright.lower.lower import lower
from netwright.measure.features import details
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.model.polyline import Polyline
from netwright.model.problem import Problem
from netwright.model.program import Builder, Form, Witness
from netwright.model.regions import Interval
from netwright.model.target import Formulas, Function


def lower_polyline(
    line: Polyline, problem: Problem, limits: Limits, pivot: int | None = None
) -> tuple[Network, Witness]:
    neuron, builder = (
        Neuron(limits.activation, limits.eps, 0.0, False, most_weight=limits.weight),
        Builder(problem.domain),
    )
    results = builder.step(
        ramp_block(neuron, line, neuron.reach(problem.domain.regions[0], 0.0), pivot), Form.of(0)
    )
    builder.close(problem.goal.graph if isinstance(problem.goal, Formulas) else (), [0], results)
    if limits.narrowest:
        limits = replace(limits, width=min(len(results) + 2, len(line.knots) - 1))
    exact = (
        carry.choose(limits.activation, limits.dtype, "one neuron", 0.0)
        if limits.width < len(line.knots)
        else None
    )
    return lower(builder.finish(results), exact, limits)


_ATTEMPTS = 8


def polyline_candidate(
    line: Polyline, request: Request, method: str, pivot: int | None = None
) -> Candidate:
    network, witness = lower_polyline(line, request.problem, request.limits, pivot)
    # One hidden layer is proved piece by piece, with no witness.
    return Candidate(
        network, method, witness if network.depth > 2 else None, unseen=1 + piecewise.FINE / 8
    )


def _split(line: Polyline, request: Request) -> Candidate:
    """Two hidden layers, whose units stay small far from the middle, and so round less."""
    tails, limits = (line.slopes[0, 0], line.slopes[-1, 0]), request.limits
    layers = hinged(line, tails, limits.dtype) or two_tailed(
        line, tails, request.problem.accuracy, limits.dtype
    )
    return Candidate(Network(layers, limits.activation), "piecewise", unseen=1 + piecewise.FINE / 8)


def _refuse_jumps(problem: Problem, x: Array, y: Array, tol: float) -> None:
    """Sampling has narrowed any jump of a callable down to neighbouring floats."""
    rises = norm(np.diff(y, axis=0)) * (np.diff(x) <= 1e-15 * np.abs(x).max())
    k = int(rises.argmax())
    if rises[k] and np.abs(y[k]).max() > 1e7 * np.quantile(np.abs(problem.typical), 0.99) > 0:
        raise pole_error(problem.domain, x[k : k + 1])
    if rises[k] > 2 * tol:
        raise jump_error(problem.domain, x[k + 1 : k + 2], rises[k])


def _keeping_sign(line: Polyline, x: Array, y: Array, tol: float) -> Polyline:
    """If the target never changes sign: as few pieces that do not either, if there are any."""
    sign = 1 if y.min() >= 0 else -1 if y.max() <= 0 else 0
    margin = piecewise.FINE * tol  # for rounding
    if y.shape[1] > 1 or not sign or not y.any() or (sign * line.values).min() >= margin:
        return line
    gates = Gates(x, np.maximum(sign * y[:, 0] - tol, margin), sign * y[:, 0] + tol)
    found = through_gates(gates, (), len(line.knots) - 1)
    return Polyline(found.knots, sign * found.values) if found else line


class TargetCurve:
    """The target, as polylines."""

    def __init__(self, problem: Problem) -> None:
        region, goal = problem.domain.regions[0], problem.goal
        assert isinstance(region, Interval)
        self.problem, self.region, self.hints = problem, region, details(problem)[:, 0]
        self.exact = (
            piecewise.exact_polyline(goal.graph, region) if isinstance(goal, Formulas) else None
        )

    def __call__(self, x: Array) -> Array:
        return self.problem.values(x[:, None])

    def of_size(self, units: int) -> Polyline:
        if self.exact and len(self.exact.knots) <= units + 1:
            return self.exact
        x = np.union1d(np.linspace(self.region.lo, self.region.hi, 4097), self.hints)
        guess = ((piecewise.pieces_needed(x, self(x), 1.0) - 1) / units) ** 2
        guess += 1e-15 * self.problem.size + NONZERO
        for _ in range(4):  # the samples must be fine beside the error that they lead to
            x, y = piecewise.sample(self, self.region, guess, self.hints, 1.5e-3)
            line, error = piecewise.least_error(x, y, units, guess)
            if error > guess / 2:
                break
            guess = error
        return _keeping_sign(line, x, y, 1.005 * error)

    def within(self, tol: float) -> Polyline:
        problem, exact = self.problem, self.exact
        if isinstance(problem.goal, Function):
            coarse = max(tol, 1e-4 * problem.size)
            _refuse_jumps(
                problem, *piecewise.sample(self, self.region, coarse, self.hints, 0.1, 2e5), tol
            )
        x, y = piecewise.sample(self, self.region, tol, exact.knots if exact else self.hints)
        progress.report(f"piecewise: {len(x):,} samples")
        found = piecewise.within(x, y, tol * (1 - 1.1 * piecewise.FINE))
        if found is None:
            raise OutOfReachError(f"it needs more than {piecewise.MAX_PIECES:,} linear pieces")
        if exact and len(exact.knots) <= len(found.knots) and found.slopes.any():
            return exact
        return _keeping_sign(found, x, y, tol * (1 - 1.1 * piecewise.FINE))


def most_pieces(request: Request) -> int | None:
    """If a size is asked for, and no tolerance. A layer that carries gives up two of its units."""
    limits, carried = request.limits, 1 + request.problem.outputs
    if request.problem.accuracy.is_bounded:
        return None
    units = limits.units or math.inf
    if min(units, limits.width * (limits.depth - 1)) <= limits.width:
        return int(min(units, limits.width))
    layers = min(limits.depth - 1, units // limits.width)
    return int(min(max(layers * (limits.width - carried), limits.width), piecewise.MAX_PIECES))


def piecewise_attempts(request: Request) -> Attempts:
    """The fewest pieces for the tolerance, or the least error for the units.

    The checker steers: where it finds a feature that sampling missed, the fit is repeated.
    """
    problem, units = request.problem, most_pieces(request)
    curve, tol = TargetCurve(problem), problem.accuracy.limit
    aim = tol - min(0.01 * tol, 2000 * request.limits.eps * problem.size)  # room for rounding
    form = None
    for _ in range(_ATTEMPTS):
        line = curve.of_size(units) if units else curve.within(aim)
        outcome = (
            yield form(line, request) if form else polyline_candidate(line, request, "piecewise")
        )
        trial = outcome.trial
        if not (form or units or outcome.accepted) and (
            form := _other_form(line, request, trial.measured_rounding)
        ):
            continue
        nearly_proved = not trial.is_proved(tol) and trial.bound < 1.5 * tol
        surprised = units and trial.worst.error > 1.02 * trial.first_seen
        if outcome.accepted and not (nearly_proved or surprised):
            return
        curve.hints = np.concatenate([curve.hints, trial.worst.points[:, 0]])
        rounding = trial.measured_rounding
        excess = (trial.bound + rounding if nearly_proved else trial.seen) - tol
        if not surprised and (units or excess <= 0):
            return  # the network is right, and more pieces would not help its proof
        if not units and trial.worst.error < 1.02 * tol + 2 * rounding:  # no feature was missed
            aim = max(aim - 1.2 * excess - 1e-4 * tol, aim / 3)
            if aim < 0.05 * tol:
                return


def continuum_attempts(request: Request, two_sided: bool) -> Attempts:
    goal, tol = request.problem.goal, request.problem.accuracy.limit
    if not isinstance(goal, Formulas):
        raise InputError(
            'method="continuum" needs a formula, for its second derivative: give one, or use '
            '"piecewise".'
        )
    constant = error_constant(goal.graph, goal.domain)
    if not constant < math.inf:
        raise InputError(
            'method="continuum" needs three bounded derivatives on the domain: use "piecewise".'
        )
    # The error falls like the step, and the paper's bound says how many steps must suffice.
    assured = math.ceil(constant * 2 * goal.domain.regions[0].radius / tol) + 1
    steps, most = request.limits.units or 16, min(assured, piecewise.MAX_PIECES)
    while True:
        line, pivot = continuum(goal.graph, goal.domain, steps, two_sided)
        outcome = yield polyline_candidate(line, request, "continuum", pivot)
        if outcome.accepted or steps >= most:
            return
        growth = np.clip(1.03 * outcome.result.certificate.total / tol, 1.03, 100)
        steps = min(math.ceil(steps * growth), most)


def _exact_corners(line: Polyline, request: Request) -> Candidate:
    """One hidden layer whose biases are the knots themselves, however near to 0 those crowd."""
    limits, flattest = request.limits, int(np.abs(line.slopes).argmin())
    layers = anchored(line, flattest, request.problem.accuracy, limits.dtype, limits.weight)
    return Candidate(Network(layers, limits.activation), "piecewise", unseen=1 + piecewise.FINE / 8)


def _other_form(
    line: Polyline, request: Request, rounding: float
) -> Callable[[Polyline, Request], Candidate] | None:
    """After a miss: a form of network that follows this polyline better, if the limits allow."""
    limits, tol = request.limits, request.problem.accuracy.limit
    if (
        limits.activation.ramp != (0, 1)
        or request.problem.outputs > 1
        or limits.narrowest
        or len(line.knots) + 2 > limits.width
    ):
        return None
    if np.diff(line.knots).min() < 1e3 * limits.eps * np.abs(line.knots).max():
        return _exact_corners
    return _split if limits.depth > 2 and rounding > 0.2 * tol else None
