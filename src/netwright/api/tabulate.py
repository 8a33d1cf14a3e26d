"""`tabulate`: a function of one variable in integer arithmetic."""

import math
import re
from dataclasses import replace

import numpy as np

from netwright.api.arguments import DomainLike, TargetLike
from netwright.approximate.integer import Search
from netwright.arrays import Array, reproducible
from netwright.driver.check import check_target
from netwright.driver.tables import certify
from netwright.errors import InputError, ToleranceError, check_tolerance
from netwright.expr.library import FUNCTIONS
from netwright.expr.parse import NAME
from netwright.expr.symbolic import formula_of, is_symbolic
from netwright.measure.features import features
from netwright.model.accuracy import Accuracy
from netwright.model.domain import Domain
from netwright.model.fixed import MOST_PIECES, Format
from netwright.model.problem import Problem
from netwright.model.regions import Interval
from netwright.model.target import Formulas, Original
from netwright.result.compiled import Compiled
from netwright.result.table import FixedTable

_ATTEMPTS = 6  # each adds the code at which the last proof failed to those that are sampled


def _variable(formula: str) -> str:
    names = [n for n in re.findall(rf"(?<![\w.]){NAME}", formula) if n not in FUNCTIONS]
    return next((n for n in names if n not in ("pi", "e", "I", "where")), "x")


def _goal(
    target: TargetLike | Compiled, given: DomainLike | None, source: Format
) -> Formulas | Original:
    """On the part of the domain that the input format reaches."""
    target = formula_of(target) if is_symbolic(target) else target
    if not isinstance(target, str | Compiled):
        raise InputError(
            "tabulate takes a formula or a Compiled. Compile or fit anything else first."
        )
    lo, hi = source.least * source.step, source.most * source.step
    domains = [] if given is None else [Domain.of(given, endless=True)]
    domains += [target.problem.stated] if isinstance(target, Compiled) else []
    for domain in domains:
        if domain.dimension > 1:
            raise InputError(f"A table has one real variable, and the domain is {domain}.")
        lo, hi = max(lo, domain.box[0][0]), min(hi, domain.box[1][0])
    if math.ceil(lo / source.step) >= math.floor(hi / source.step):
        raise InputError(f"The domain holds fewer than two codes of {source}: change one of them.")
    domain = Domain((Interval(lo, hi),), domains[0].names if domains else (_variable(str(target)),))
    if isinstance(target, Compiled):
        if target.network.outputs > 1 or target.network.activation.is_complex:
            raise InputError("A table has one real output: tabulate each part by itself.")
        return replace(
            Original.of(target.network, domain), label=f"a network for {target.problem.target}"
        )
    goal = Formulas.of(target, domain)
    if len(goal.graph) > 1:
        raise InputError("A table has one real output: tabulate each part by itself.")
    check_target(Problem(goal, Accuracy()))
    return goal


def tabulate(
    target: TargetLike | Compiled,
    domain: DomainLike | None = None,
    *,
    input: str,
    output: str,
    lsb: float = 1.0,
) -> FixedTable:
    """Build a function of integer codes, and prove its error at every one of them.

    Args:
        target: A formula of one variable, or a Compiled of one variable.
        domain: Codes outside it are clamped. By default, all that `input` and the target cover.
        input: A format such as "s3.12" (a sign, 3 integer and 12 fraction bits) or "u12.0".
        output: Likewise. The target saturates at this format's ends.
        lsb: The error stays under this many output steps. It must be above 0.5.

    Returns:
        The smallest table found. It is callable on codes, and saves to .npz, .c and .v.

    Raises:
        InputError: An argument is malformed, or the target is undefined on the domain.
        ToleranceError: No table within the limit of size could be proved.
    """
    source, result = Format.of(input, "input"), Format.of(output, "output")
    if (lsb := check_tolerance(lsb, "lsb")) <= 0.5:
        raise InputError(
            f"lsb is {lsb:g}, and rounding alone costs half a step: give more than 0.5."
        )
    goal = _goal(target, domain, source)
    first, last = (
        math.ceil(goal.domain.box[0][0] / source.step),
        math.floor(goal.domain.box[1][0] / source.step),
    )

    def steps(codes: Array) -> Array:
        return goal.values(codes[:, None] * source.step, 1e-8 * result.step)[:, 0] / result.step

    with reproducible():
        search = Search(steps, source, result, first, last, lsb, np.zeros(0, int))
        if isinstance(goal, Formulas) and not search.exhaustive:
            search.hints = np.unique(
                features(goal.graph, goal.domain, result.step) // source.step
            ).astype(int)
        attempts = 1 if search.exhaustive else _ATTEMPTS
        while pieces := search.smallest():
            try:
                return certify(goal, pieces, lsb)
            except ToleranceError as error:
                if not (attempts := attempts - 1) or error.point is None:
                    raise
                search.hints = np.union1d(search.hints, error.point // source.step).astype(int)
    raise ToleranceError(
        f"The table needs more than {MOST_PIECES:,} pieces. Raise lsb, or use fewer output bits."
    )
