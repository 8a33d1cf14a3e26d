"""`verify`: recompute a claim from the weights."""

import math
import time
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from netwright import progress
from netwright.arrays import reproducible, round_up
from netwright.certificate import Certificate, Compiled, Witness, domain_for, network_of
from netwright.errors import InputError, OutOfReachError, ToleranceError, check_tolerance
from netwright.network import Network
from netwright.problem import Problem
from netwright.prove import sample, suspects
from netwright.prove.certify import Trial, on_samples
from netwright.prove.stages import prove_directly


def _refute(trial: Trial, allowed: float) -> None:
    if not trial.worst.error <= allowed:
        point = trial.worst.points[0]
        raise ToleranceError(
            f"The claim is false: the error is {trial.worst.error:.4g} at the counterexample "
            f"{trial.problem.domain.show(point)}, above {allowed:.4g}. Compile a new network, or "
            "raise tol.",
            point=point,
        )


def _search(trial: Trial, limit: float, deadline: float) -> None:
    """Branch and bound on the whole network: first for a sharp bound, then for any that serves."""
    network, problem = trial.network, trial.problem
    hints = suspects.in_network(network, problem.domain)
    trial.worst = sample.include(trial.worst, network, problem, hints)
    for slack, sharp in ((0.02, True), (1e6, False)):
        if trial.proved <= limit or trial.worst.error > limit:
            return
        progress.report("searching the domain, cell by cell")
        found = prove_directly(network, problem, limit, slack, deadline, not sharp)
        trial.proved = min(trial.proved, found.upper)
        peaks = problem.domain.points(found.peaks)
        trial.worst = sample.include(trial.worst, network, problem, [peaks])


def _prove(
    network: Network, problem: Problem, witness: Witness | None, tol: float, seconds: float
) -> Certificate:
    deadline = time.monotonic() + seconds
    trial = Trial(network, problem, witness)
    _refute(trial, tol)
    limit = (tol - trial.rounding) * (1 - 1e-9)
    if witness and limit > 0:
        trial.certify(tol)
    if problem.formulas and not trial.proved <= limit:
        try:
            _search(trial, limit if limit > trial.worst.error else tol, deadline)
        except OutOfReachError as error:
            trial.reason = str(error)
    _refute(trial, tol)
    certificate = trial.certificate(tol)
    if certificate.kind == "proved":
        return certificate
    cause = "No proof was found, and no counterexample"
    if trial.worst.error + trial.rounding > tol or trial.proved <= tol:
        cause = f"Rounding in {network.dtype} may add {round_up(trial.rounding)} to the error"
    elif time.monotonic() >= deadline:
        cause = f"Time ran out after {seconds:g} s, with no proof and no counterexample"
    proved = f", and the best bound is {round_up(trial.proved)}" if trial.proved < math.inf else ""
    raise ToleranceError(
        f"{cause}, so the claim is unproved. The largest error seen is {trial.worst.error:.3g}"
        f"{proved}. Raise tol or seconds, or shrink the domain."
    )


def _check_shape(network: Network, problem: Problem) -> None:
    outputs = problem.typical.shape[1]
    if outputs != network.outputs:
        raise InputError(
            f"The target has {outputs} outputs, and the network has {network.outputs}: "
            "give one formula for each."
        )
    if problem.is_complex and not network.activation.is_complex:
        raise InputError("The target is complex and the network is real: give a real target.")


def _own_claim(compiled: Compiled, seconds: float) -> Certificate:
    network, problem, claim = compiled.network, compiled.problem, compiled.certificate
    domain_for(network, problem.domain)
    claimed = claim.bound + claim.rounding
    tol = problem.tol or 1.02 * claimed + 1e-300  # a search elsewhere may end a little differently
    data = compiled.report and compiled.report.data
    if not (data or problem.formulas or problem.function):
        raise InputError(
            f"The target was {problem.target}, which a file does not hold, so it cannot be sampled "
            "again. Give a formula, a domain and a tol to verify the network against."
        )
    if data:
        certificate = on_samples(network, problem, *data)
        if certificate.measured > tol:
            raise ToleranceError(
                f"The claim is false: a sample is missed by {certificate.measured:.4g}. Fit again.",
                point=certificate.worst_point,
            )
        return certificate
    _check_shape(network, problem)
    problem.check()
    if claim.kind != "proved":
        trial = Trial(network, problem, compiled.witness)
        trial.reason = claim.reason
        trial.sample(tol, [])
        _refute(trial, tol)
        return trial.certificate(tol)
    certificate = _prove(network, problem, compiled.witness, tol, seconds)
    if certificate.measured > claimed + certificate.rounding:
        raise ToleranceError(
            f"The stored bound of {claim.bound:.3g} is false: the error reaches "
            f"{certificate.measured:.3g}. Compile the network again.",
            point=certificate.worst_point,
        )
    return certificate


def verify(
    network: Compiled | Network,
    target: Any = None,
    domain: Any = None,
    *,
    tol: float | None = None,
    seconds: float = 60,
) -> Certificate:
    """Prove again what a Compiled claims, or prove that any network is within `tol` of a formula.

    A false claim, or one still unproved after `seconds`, is a ToleranceError that says which.
    """
    layers = network_of(network)
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 <= seconds < math.inf:
        raise InputError(f"seconds is {seconds!r}: give a finite time, such as 60.")
    with reproducible(), np.errstate(all="ignore"):
        witness = None
        if isinstance(network, Compiled):
            own, witness = network.problem, network.witness
            if target is None and domain is None:
                if tol is not None:
                    network = replace(network, problem=replace(own, tol=check_tolerance(tol)))
                return _own_claim(network, seconds)
            target = [formula.text for formula in own.formulas] if target is None else target
            domain, tol = own.domain if domain is None else domain, own.tol if tol is None else tol
        if not target or domain is None or tol is None or callable(target):
            raise InputError(
                "To verify a network, give its target as a formula, a domain and a tol. "
                "A callable cannot be proved."
            )
        problem = Problem.of(target, domain_for(layers, domain), check_tolerance(tol))
        _check_shape(layers, problem)
        problem.check()
        return _prove(layers, problem, witness, tol, seconds)
