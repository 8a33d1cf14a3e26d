"""`verify`: recompute a claim from the weights."""

from collections.abc import Sequence
from dataclasses import replace

from netwright.api.arguments import DomainLike, read_seconds
from netwright.arrays import reproducible
from netwright.driver.check import check_target
from netwright.driver.claims import check_stored_claim, check_tolerance_claim, find_bound
from netwright.driver.request import Candidate
from netwright.errors import InputError, check_tolerance
from netwright.model.accuracy import Accuracy
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Formulas
from netwright.result.certificate import Certificate
from netwright.result.compiled import Compiled, domain_for, network_of


def _check_shape(network: Network, problem: Problem) -> None:
    if problem.outputs != network.outputs:
        raise InputError(
            f"The target has {problem.outputs} outputs, and the network has {network.outputs}: "
            "give one formula for each."
        )
    if problem.is_complex and not network.activation.is_complex:
        raise InputError("The target is complex and the network is real: give a real target.")


def verify(
    network: Compiled | Network,
    target: str | Sequence[str] | None = None,
    domain: DomainLike | None = None,
    *,
    tol: float | None = None,
    seconds: float = 60,
) -> Certificate:
    """DOC"""
    layers, seconds = network_of(network), read_seconds(seconds)
    compiled = network if isinstance(network, Compiled) else None
    if compiled and target is None and domain is None:
        problem = compiled.problem
    else:
        if compiled:
            own = compiled.problem
            target = own.goal.label if target is None and isinstance(own.goal, Formulas) else target
            domain, tol = own.domain if domain is None else domain, own.tol if tol is None else tol
        if not target or domain is None or callable(target):
            raise InputError(
                "To verify a network, give its target as a formula, and a domain. "
                "A callable cannot be proved."
            )
        problem = Problem(Formulas.of(target, domain_for(layers, domain)), Accuracy())
    if tol is not None:
        problem = Problem(problem.goal, Accuracy(check_tolerance(tol)))
    with reproducible():
        domain_for(layers, problem.domain)
        _check_shape(layers, problem)
        check_target(problem)
        if compiled and problem is compiled.problem:
            return check_stored_claim(compiled, seconds)
        if (
            compiled
            and problem.goal is compiled.problem.goal
            and compiled.certificate.kind != "proved"
        ):
            return check_stored_claim(replace(compiled, problem=problem), seconds)
        witness = compiled.witness if compiled else None
        check = check_tolerance_claim if problem.tol else find_bound
        return check(Candidate(layers, "", witness), problem, seconds)
