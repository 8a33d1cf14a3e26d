"""`narrow`: Proposition 3.4 for a user's own network."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.approximate.kit import Kit
from netwright.arrays import reproducible
from netwright.certificate import Compiled, domain_for, network_of
from netwright.compiler import build, refusal
from netwright.domain import Domain
from netwright.errors import InputError, OutOfReachError, check_tolerance
from netwright.lower.limits import Limits
from netwright.network import Network
from netwright.problem import Problem
from netwright.program import Builder, Form, Program
from netwright.search import Search


def _registers(kit: Kit, problem: Problem, _tol: float) -> Iterator[Program]:
    """The network as one block; then as one block an output, which the two-layer carry needs."""
    assert problem.original
    domain, ((inner, bias), (outer, offset)) = problem.domain, problem.original.layers
    if kit.conjugate:
        raise OutOfReachError("a conjugating carry would change the units")
    reach = Domain(tuple(kit.reach(region, 0.01 * region.radius) for region in domain.regions))
    inputs, count = range(len(domain.regions)), len(offset)
    for groups in ([slice(count)], [slice(k, k + 1) for k in range(count)])[: 1 + (count > 1)]:
        builder, outputs = Builder(domain), list[int]()
        for group in groups:
            block = kit.block(
                (inner, bias, outer[group], offset[group]), reach, problem.typical[:, group]
            )
            outputs += builder.step(block, *map(Form.of, inputs))
        yield builder.finish(outputs)


def narrow(
    network: Network | Compiled,
    domain: Any,
    *,
    tol: float,
    max_width: int | str | None = None,
    dtype: Any = "float64",
) -> Compiled:
    """Rebuild a network deep and narrow, within `tol` of it on `domain`.

    By default the width is the least that reaches `tol`: n + m + 1 for most activations. One
    hidden layer keeps its units. A deeper network is fitted anew from samples, as a callable is.
    """
    original = network_of(network)
    problem = Problem.of_network(original, domain_for(original, domain), check_tolerance(tol))
    limits = Limits.of(original.activation, dtype, "min" if max_width is None else max_width, None)
    if original.depth != 2:
        try:
            return build(problem, limits, None, "auto")
        except InputError as error:
            raise InputError(
                f"A network with {original.depth - 1} hidden layers is narrowed from its samples. "
                f"{error}"
            ) from None
    values = original.inputs + original.outputs
    widths = [values * k + 1 for k in (1, 2, 4)] if limits.width == math.inf else [limits.width]
    search = Search(problem, limits, conjugates=False)
    with reproducible(), np.errstate(all="ignore"):
        for width in widths:
            if not search.succeeded:
                search.limits = replace(limits, width=width)
                search.attempt("registers", _registers)
        if search.best and search.succeeded:
            return search.best
        raise refusal(problem, limits, search.best, search.obstacles)
