"""The driver for one real variable and an activation with one corner."""

import math
from dataclasses import replace

import numpy as np

from netwright import progress
from netwright.approximate import piecewise
from netwright.approximate.continuum import continuum, error_constant
from netwright.approximate.kit import Kit
from netwright.approximate.ramps import Polyline, ramp_block
from netwright.arrays import Array
from netwright.certificate import Compiled, Witness
from netwright.domain import Interval
from netwright.errors import InputError, OutOfReachError
from netwright.lower import carry
from netwright.lower.limits import Limits, lower
from netwright.network import Network
from netwright.problem import Problem, jump_error
from netwright.program import Builder, Form
from netwright.prove.certify import Trial


def lower_polyline(
    line: Polyline, problem: Problem, limits: Limits, pivot: int | None = None
) -> tuple[Network, Witness]:
    kit, builder = Kit(limits.activation, limits.eps, 0.0, False), Builder(problem.domain)
    results = builder.step(
        ramp_block(kit, line, kit.reach(problem.domain.regions[0], 0.0), pivot), Form.of(0)
    )
    builder.close(problem.graph if problem.formulas else (), [0], results)
    if limits.narrowest:
        limits = replace(limits, width=min(len(results) + 2, len(line.knots) - 1))
    exact = (
        carry.choose(limits.activation, limits.dtype, "one neuron", 0.0)
        if limits.width < len(line.knots)
        else None
    )
    return lower(builder.finish(results), exact, limits)


def _refuse_jumps(problem: Problem, x: Array, y: Array, tol: float) -> None:
    """Sampling has narrowed any jump down to neighbouring floats."""
    rises = np.linalg.norm(np.diff(y, axis=0), axis=1) * (np.diff(x) <= 1e-15 * np.abs(x).max())
    k = int(rises.argmax())
    if (
        problem.function
        and np.abs(y[k]).max() > 1e7 * np.quantile(np.abs(problem.typical), 0.99) > 0
    ):
        raise InputError(
            f"The target is unbounded near {problem.domain.show(x[k : k + 1])}. Choose a domain "
            "that leaves this point out."
        )
    if problem.function and rises[k] > 2 * tol:
        raise jump_error(problem.domain, x[k + 1 : k + 2], rises[k])


def _polyline(problem: Problem, tol: float | None, units: int | None, hints: Array) -> Polyline:
    region = problem.domain.regions[0]
    assert isinstance(region, Interval)

    def function(x: Array) -> Array:
        return problem.values(x[:, None])

    exact = piecewise.exact_polyline(problem.graph, region) if problem.formulas else None
    if tol is None:
        assert units
        if exact and len(exact.knots) <= units + 1:
            return exact
        x = np.unique(np.concatenate([np.linspace(region.lo, region.hi, 4097), hints]))
        guess = (
            (piecewise.pieces_needed(x, function(x), 1.0) - 1) ** 2 / units**2
            + 1e-15 * problem.size
            + 1e-300
        )
        for _ in range(4):  # the samples must be fine beside the error that they lead to
            x, y = piecewise.sample(function, region, guess, hints, 1.5e-3)
            line, error = piecewise.least_error(x, y, units, guess)
            if error > guess / 2:
                break
            guess = error
        return line
    if problem.function:
        _refuse_jumps(
            problem,
            *piecewise.sample(function, region, max(tol, 1e-4 * problem.size), hints, 0.1, 2e5),
            tol,
        )
    x, y = piecewise.sample(function, region, tol, hints if exact is None else exact.knots)
    progress.report(f"piecewise: {len(x):,} samples")
    found = piecewise.within(x, y, tol * (1 - 1.1 * piecewise.FINE))
    if found is None:
        raise OutOfReachError(f"it needs more than {piecewise.MAX_PIECES:,} linear pieces")
    return exact if exact and len(exact.knots) <= len(found.knots) and found.slopes.any() else found


def compile_piecewise(problem: Problem, limits: Limits, units: int | None) -> Compiled:
    """The fewest pieces for the tolerance, or the least error for the units.

    The checker steers: where it finds a feature that sampling missed, the fit is repeated.
    """
    tol, aim, hints = problem.tol or math.inf, problem.tol, problem.details()[:, 0]
    aim = aim and aim - min(0.01 * aim, 2000 * limits.eps * problem.size)  # room for rounding
    for _ in range(8):
        network, witness = lower_polyline(_polyline(problem, aim, units, hints), problem, limits)
        trial = Trial(network, problem, witness, unseen=1 + piecewise.FINE / 8)
        expected = trial.worst.error
        certificate = trial.certify(tol)
        total = certificate.bound + certificate.rounding
        result = Compiled(
            network, certificate, problem, "piecewise", witness if network.depth > 2 else None
        )
        nearly_proved = certificate.kind == "sampled" and trial.proved < 1.5 * tol
        if total <= tol and not nearly_proved and (aim or certificate.measured <= 1.02 * expected):
            break
        hints = np.concatenate([hints, trial.worst.points[:, 0]])
        excess = (trial.proved + trial.rounding if nearly_proved else total) - tol
        if (
            aim and certificate.measured < 1.02 * tol + 2 * trial.rounding
        ):  # rounding, and no missed feature
            aim -= 1.2 * excess + 1e-4 * tol
            if aim < 0.05 * tol:
                break
    return result


def compile_continuum(
    problem: Problem, limits: Limits, units: int | None, two_sided: bool
) -> Compiled:
    if not problem.formulas:
        raise InputError(
            'method="continuum" needs a formula, for its second derivative: give one, or use '
            '"piecewise".'
        )
    constant, tol = error_constant(problem.graph, problem.domain), problem.tol or math.inf
    if not constant < math.inf:
        raise InputError(
            'method="continuum" needs three bounded derivatives on the domain: use "piecewise".'
        )
    steps, assured = (
        units or 16,
        math.ceil(constant * 2 * problem.domain.regions[0].radius / tol) + 1,
    )
    while True:
        line, pivot = continuum(problem.graph, problem.domain, steps, two_sided)
        network, witness = lower_polyline(line, problem, limits, pivot)
        certificate = Trial(network, problem, witness).certify(tol)
        total = certificate.bound + certificate.rounding
        if total <= tol or steps >= min(assured, piecewise.MAX_PIECES):
            return Compiled(
                network, certificate, problem, "continuum", witness if network.depth > 2 else None
            )
        # The error falls like the step, and the paper's bound says how many steps must suffice.
        steps = min(math.ceil(steps * min(1.03 * total / tol, 100)), assured, piecewise.MAX_PIECES)
