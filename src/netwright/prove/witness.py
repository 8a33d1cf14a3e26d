"""The closed set of forms that a witness may hold. It may come from anyone's file."""

import cmath
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from netwright.errors import require
from netwright.expr import algebra as al
from netwright.expr.graph import Expr, ordered
from netwright.expr.primitives import PRIMITIVES
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.program import Block, Program, Witness
from netwright.model.regions import Annulus


def is_well_formed(e: Expr) -> bool:
    """Whether `algebra` could have made a node that was read from a file."""
    if e.op == "add":
        return len(e.data) == len(e.args) + 1
    if e.op == "mul":
        return len(e.data) == len(e.args) > 0 and all(
            0 < abs(q) < 1e6 and (a.real or (q > 0 and q.denominator == 1))
            for a, q in al.factors(e)
        )
    if e.op in ("var", "cvar"):
        return not e.args and e.data == (Fraction(abs(int(e.data[0]))),)
    if e.op in PRIMITIVES:
        return not e.data and len(e.args) == PRIMITIVES[e.op].arity and all(a.real for a in e.args)
    counts = {"I": 0, "pi": 0, "conj": 1, "re": 1, "im": 1, "abs2": 1, "where": 3}
    if e.data or counts.get(e.op) != len(e.args):
        return False
    return e.args[0].op == "cvar" if e.op == "conj" else e.op != "where" or e.args[0].real


def _are_indices(values: Iterable[object], stop: int) -> bool:
    return all(isinstance(k, int | np.integer) and 0 <= k < stop for k in values)


def _check_block(block: Block, arguments: int, activation: Activation) -> None:
    kind = np.dtype(complex if activation.is_complex else float)
    units, outputs = len(block.bias), len(block.offset)
    arrays = block.inner, block.bias, block.outer, block.offset, block.centre, block.radius
    shapes = [(units, arguments), (units,), (outputs, units), (outputs,), (outputs,), (outputs,)]
    require(
        [a.shape for a in arrays] == shapes
        and [a.dtype for a in arrays] == [kind] * 5 + [np.dtype(float)]
        and all(a.size and np.isfinite(a).all() for a in arrays)
        and np.all(block.radius >= 0),
        "a block's arrays have the wrong shape or type",
    )
    in_field = block.reach.real == (not activation.is_complex,) * arguments
    convex = not any(isinstance(region, Annulus) for region in block.reach.regions)
    require(in_field and convex, "a block's range is not a convex set of its field")
    # On the reals conj(u) is u, and the checker follows one derivative only.
    complex_meanings = "", "square", "abs_square", "conj_square", "conj"
    meanings = complex_meanings if activation.is_complex else ("", "square", "fold")
    labelled = block.meaning in meanings and (activation.is_complex or not block.conjugate)
    require(labelled, "a block has a label that its field does not have")
    standard = arguments == 1 and outputs == (2 if block.meaning == "fold" else 1)
    require(standard or not block.meaning, "a standard block has the wrong shape")


def _check_steps(program: Program, activation: Activation) -> None:
    for step, first in zip(program.steps, program.first, strict=False):
        for form in step.arguments:
            numbers = [form.constant, *form.terms.values()]
            require(_are_indices(form.terms, first), "a step reads a signal before it is made")
            require(
                all(isinstance(x, int | float | complex) and cmath.isfinite(x) for x in numbers)
                and (activation.is_complex or not any(x.imag for x in numbers)),
                "a sum has a weight outside its field",
            )
        require(step.block or len(step.arguments) == 1, "a sum has several arguments")
    for block, count in {(s.block, len(s.arguments)) for s in program.steps if s.block}:
        _check_block(block, count, activation)


def _check_stages(program: Program) -> None:
    """The stages tile the steps. Each reads earlier signals, and names its last step's outputs."""
    position = 0
    for stage in program.stages:
        tiles = _are_indices([stage.start, stage.stop], len(program.steps) + 1)
        require(
            tiles and stage.start == position < stage.stop, "the stages do not tile the program"
        )
        position = stage.stop
        require(
            _are_indices(stage.operands, program.first[stage.start])
            and len(set(stage.operands)) == len(stage.operands),
            "a stage's operands are not distinct earlier signals",
        )
        results = tuple(range(program.first[stage.stop - 1], program.first[stage.stop]))
        require(stage.results == results, "a stage's results are misnamed")
        require(
            len(stage.local) == len(results) and all(map(is_well_formed, ordered(stage.local))),
            "a stage's formula is malformed",
        )
    require(position == len(program.steps) or not program.stages, "a step belongs to no stage")


def check_witness(witness: Witness, network: Network, domain: Domain) -> None:
    """Raise OutOfReachError unless the witness has a form that the checker's steps cover."""
    program, roles = witness.program, witness.roles
    require(program.domain.regions == domain.regions, "the witness is for another domain")
    require(
        roles.shape == (network.units, 2)
        and roles.dtype.kind == "i"
        and len(domain.regions) == network.inputs
        and len(program.outputs) == network.outputs
        and _are_indices(program.outputs, program.first[-1]),
        "the witness is for another shape",
    )
    _check_steps(program, network.activation)
    _check_stages(program)
