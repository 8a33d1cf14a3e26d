"""The proof for a whole network: its stages' errors compose, and their formulas give the target."""

import numpy as np

from netwright import progress
from netwright.activation.catalogue import Activation
from netwright.arrays import EPS, Array, as_pairs, as_real_matrix
from netwright.bound.ranges import constant_ball, extent, restrict, value_range
from netwright.bound.supremum import Supremum
from netwright.certificate import Witness
from netwright.domain import Disc, Domain, Region, Round
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.graph import Expr, ordered
from netwright.expr.rewrite import expand, is_polynomial, one_argument_form
from netwright.expr.taylor import UP
from netwright.network import Network
from netwright.problem import Problem
from netwright.program import Form, Program, Stage, is_well_formed
from netwright.prove import squares
from netwright.prove.distance import WORK, distance, formula_distance
from netwright.prove.layers import strays
from netwright.prove.neurons import drop_imaginary, real_layers, steepness


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise OutOfReachError(problem)


def _inside(region: Region, error: float, reach: Region) -> bool:
    if isinstance(reach, Round):
        return (
            isinstance(reach, Disc)
            and (abs(region.center - reach.center) + region.radius + error) * UP <= reach.radius
        )
    (lo, hi), (low, high) = ([complex(*end) for end in r.box()] for r in (region, reach))
    room = [(lo - low).real, (high - hi).real, (lo - low).imag, (high - hi).imag][
        : 2 if reach.real else 4
    ]
    return min(room) >= error * UP


def _line_error(form: Form, stage: Stage, regions: list[Region], errors: list[float]) -> float:
    """A function of one real value that is near enough to a straight line."""
    _require(len(regions) == 1 and regions[0].real, "a sum stands for a formula that is not linear")
    slope, constant = complex(form.terms.get(stage.operands[0], 0)), complex(form.constant)
    line = al.add(
        al.multiply(al.complex_number(slope), al.variable(0)), al.complex_number(constant)
    )
    misses = [
        extent(p, Domain(tuple(regions))) for p in al.parts(al.subtract(stage.local[0], line))
    ]
    return (float(np.linalg.norm(np.abs(misses).max(axis=1))) + abs(slope) * errors[0]) * UP


def _sum_error(form: Form, stage: Stage, regions: list[Region], errors: list[float]) -> float:
    """A stage that is one sum: compare its weights with the formula's."""
    constant, items = al.terms(stage.local[0])
    wanted: dict[int | None, list[Expr]] = {None: [al.number(constant)]}
    for q, term in items:
        index = next(iter(term.variables), None)
        symbol = al.ONE if index is None else al.variable(index, regions[index].real)
        wanted.setdefault(index, []).append(al.scale(q, al.divide(term, symbol)))
    _require(set(form.terms) <= set(stage.operands), "a sum reads a signal that is not its operand")
    total = 0.0
    for index in [None, *range(len(regions))]:
        weight = form.constant if index is None else form.terms.get(stage.operands[index], 0)
        miss = al.subtract(al.add(*wanted.get(index, [])), al.complex_number(complex(weight)))
        if miss.variables:
            return _line_error(form, stage, regions, errors)
        centre, radius = (
            (float(abs(exact)), 0.0)
            if (exact := al.rational(miss)) is not None
            else constant_ball(miss)
        )
        size = 1.0 if index is None else abs(regions[index].center) + regions[index].radius
        total += (abs(centre) + radius) * size + (
            0 if index is None else abs(weight) * errors[index]
        )
    return total * UP


def _block_error(
    program: Program,
    activation: Activation,
    stage: Stage,
    regions: list[Region],
    errors: list[float],
    stray: dict[int, float],
    limit: float,
) -> tuple[float, Array]:
    """A stage of one block: its distance from the formula, plus slope times incoming error."""
    step, domain = program.steps[stage.start], Domain(tuple(regions))
    block, signals = step.block, range(program.first[stage.start], program.first[stage.start + 1])
    assert block
    plain = step.arguments == tuple(map(Form.of, stage.operands)) and stage.results == tuple(
        signals
    )
    _require(plain and stage.start in stray, "a block is not applied to its stage's operands")
    incoming = (float(np.linalg.norm(errors)) + stray[stage.start]) * UP
    pairs = zip(regions, block.reach.regions, strict=True)
    _require(
        all(_inside(region, incoming, reach) for region, reach in pairs),
        "a block's argument may leave its range",
    )
    target = al.realify(stage.local, domain.real, activation.is_complex)
    slope, jitter = steepness(block, activation, False)
    limit = limit - (slope * incoming + jitter) * UP
    found = distance(
        real_layers(block, domain.real),
        activation,
        target,
        domain,
        limit=limit if limit > 0 else np.inf,
        slack=0.5 if 0 < limit < np.inf and domain.dimension > 1 else 0.08,  # the limit still holds
    )
    if slope * incoming > 0.03 * found.upper:
        slope, jitter = steepness(block, activation, True)
    return (found.upper + slope * incoming + jitter) * UP, domain.points(found.peaks)


def _same_formula(
    ours: list[Expr], problem: Problem, exprs: tuple[Expr, ...], floor: float
) -> float:
    """A bound on the distance between the stages' composed formulas and the target."""
    domain = problem.domain
    rewritten, denominators = one_argument_form(exprs)
    if ours == list(exprs) or (
        ours == rewritten and all(extent(*restrict(e, domain))[0] > 0 for e in denominators)
    ):
        return 0.0
    if all(map(is_polynomial, exprs)) and all(
        expand(al.subtract(a, b)) is al.ZERO for a, b in zip(ours, exprs, strict=True)
    ):
        return 0.0
    _require(domain.dimension <= 4, "the stages do not compose to the target")
    pairs = problem.is_complex or not all(e.real for e in ours)
    return formula_distance(
        al.realify(tuple(ours), domain.real, pairs),
        al.realify(exprs, domain.real, pairs),
        domain,
        floor,
    )


def _strays(network: Network, problem: Problem, witness: Witness) -> tuple[dict[int, float], float]:
    program = witness.program
    _require(program.domain.regions == problem.domain.regions, "the witness is for another domain")
    fits = len(witness.roles) == network.units and len(program.outputs) == network.outputs
    _require(
        fits and is_well_formed(program, network.activation), "the witness is for another shape"
    )
    progress.report("proving: the layers")
    return strays(network, witness)


def prove_witness(
    network: Network, problem: Problem, witness: Witness, limit: float
) -> tuple[float, Array]:
    """A bound on the error of the stored weights, and points where it seems above `limit`."""
    program, domain, activation = witness.program, problem.domain, network.activation
    stray, last = _strays(network, problem, witness)
    meaning = dict(enumerate(domain.variables.values()))
    ranges, error, origin = (
        dict(enumerate(domain.regions)),
        dict.fromkeys(meaning, 0.0),
        dict[int, int](),
    )
    peaks, position = domain.sample(1, 0)[:0], 0
    for count, stage in enumerate(program.stages):
        progress.report(f"proving: stage {count + 1} of {len(program.stages)}")
        _require(
            stage.start == position < stage.stop
            and len(set(stage.operands)) == len(stage.operands),
            "the stages do not tile the program",
        )
        position = stage.stop
        operands = [meaning[s] for s in stage.operands]
        regions, errors = [ranges[s] for s in stage.operands], [error[s] for s in stage.operands]
        symbols = {al.variable(k, e.real) for k, e in enumerate(operands)}
        _require(
            all(e in symbols for e in ordered(stage.local) if e.op in ("var", "cvar")),
            "a stage's formula has a stray variable",
        )
        fields = [e.real for e in operands] == [region.real for region in regions]
        _require(
            fields and (activation.is_complex or all(e.real for e in stage.local)),
            "a stage's formula is in the wrong field",
        )
        steps = program.steps[stage.start : stage.stop]
        if len(steps) > 1:
            bound = squares.stage_error(program, activation, stage, regions, errors, stray)
        elif steps[0].block:
            whole = stage.results == program.outputs and stage.operands == tuple(
                range(len(domain.regions))
            )
            bound, seen = _block_error(
                program,
                activation,
                stage,
                regions,
                errors,
                stray,
                limit - last if whole else np.inf,
            )
            peaks = seen if whole else peaks
        else:
            _require(stage.results == (program.first[stage.start],), "a sum's result is misnamed")
            bound = _sum_error(steps[0].arguments[0], stage, regions, errors)
        _require(bound < np.inf, "a stage's error has no bound that could be proved")
        for signal, local, e in zip(
            stage.results, stage.local, al.substitute(stage.local, operands), strict=True
        ):
            meaning[signal], error[signal], origin[signal] = e, bound, count
            if signal in program.operands:
                ranges[signal] = value_range(
                    local, list(zip(operands, regions, strict=True)), e, domain
                )
    _require(position == len(program.steps), "the stages do not tile the program")
    # A stage's bound is already the Euclidean norm over its results.
    distinct = len(set(program.outputs)) == len(program.outputs)
    shares = {origin.get(s, -1) if distinct else k: error[s] for k, s in enumerate(program.outputs)}
    total = float(np.linalg.norm(list(shares.values()))) + last
    exprs = problem.exprs if activation.is_complex else problem.graph
    total += _same_formula(
        [meaning[s] for s in program.outputs], problem, exprs, 0.1 * min(total, limit)
    )
    return total * (UP + EPS), peaks


def prove_narrowing(network: Network, problem: Problem, witness: Witness) -> float:
    """The target is a shallow network, and each block must be that network, for some outputs."""
    assert problem.original
    program, (first, (outer, offset)) = witness.program, problem.original.layers
    _require(network.activation == problem.original.activation, "the activations differ")
    stray, last = _strays(network, problem, witness)
    inputs, done, bounds = tuple(map(Form.of, range(network.inputs))), 0, []
    for k, step in enumerate(program.steps):
        block, rows = step.block, slice(done, done + step.outputs)
        assert block
        pairs = zip(
            (block.inner, block.bias, block.outer, block.offset),
            (*first, outer[rows], offset[rows]),
            strict=True,
        )
        same = all(np.array_equal(*pair) for pair in pairs) and not block.conjugate
        _require(same and step.arguments == inputs, "a block is not the original network")
        sides = zip(problem.domain.regions, block.reach.regions, strict=True)
        _require(
            all(_inside(a, stray[k], b) for a, b in sides), "a block's argument may leave its range"
        )
        slope, jitter = steepness(block, network.activation, False)
        bounds.append(slope * stray[k] + jitter)
        done = rows.stop
    wanted = tuple(range(len(inputs), len(inputs) + len(offset)))
    _require(program.outputs == wanted and done == len(offset), "the outputs are misnamed")
    return (float(np.linalg.norm(bounds)) + last) * UP


def prove_directly(
    network: Network,
    problem: Problem,
    limit: float,
    slack: float,
    deadline: float = np.inf,
    tireless: bool = False,
) -> Supremum:
    """With no witness: the whole network against the target, cell by cell."""
    domain = problem.domain
    layers = [
        (
            as_real_matrix(np.asarray(w, np.result_type(w, float))),
            as_pairs(np.asarray(b, np.result_type(b, float))),
        )
        for w, b in network.layers
    ]
    if network.activation.is_complex:
        layers[0] = drop_imaginary(layers[0][0], domain.real), layers[0][1]
    target = al.realify(problem.exprs, domain.real, network.activation.is_complex)
    work = np.inf if tireless else WORK
    return distance(
        layers,
        network.activation,
        target,
        domain,
        limit=limit,
        slack=slack,
        work=work,
        deadline=deadline,
    )
