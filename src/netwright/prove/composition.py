"""The proof from a witness: its stages' errors compose, and their formulas give the target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright import progress
from netwright.arrays import Array
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.expr.graph import Expr, fold, ordered
from netwright.expr.rewrite import expand, is_polynomial, one_argument_form
from netwright.expr.targets import without_overflow
from netwright.model.program import Form, Stage
from netwright.model.regions import Region
from netwright.model.target import Formulas, Original
from netwright.prove.conics import conic_error, is_conic
from netwright.prove.context import Context, Value
from netwright.prove.distance import formula_distance
from netwright.prove.profile import steepness
from netwright.prove.squares import squares_error
from netwright.prove.stages import block_error, is_inside, sum_error
from netwright.rigorous.affine import EXACT, pair
from netwright.rigorous.identities import as_lengths, hinged, settled, through_logarithms
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.ranges import extent, local_range, restrict, value_range
from netwright.rigorous.rounding import norm_up, up

_MOST_COMPARED = 4  # real dimensions in which two different formulas can be compared by search


def _roots(roots: Sequence[Expr]) -> list[Expr]:
    """The bases of fractional powers that algebra does not know to be nonnegative."""
    bases = (b for e in ordered(roots) for b, q in al.factors(e) if q.denominator > 1)
    return [base for base in dict.fromkeys(bases) if not base.nonnegative]


def _monic(e: Expr) -> Expr:
    """The same for all positive multiples of an expression."""
    items = al.terms(e)[1]
    return al.scale(1 / abs(items[0][0]), e) if items else e


def _clipped(roots: Sequence[Expr], bases: set[Expr]) -> list[Expr]:
    """The same functions, with the positive part written out in each root of these bases.

    A stage takes the root of a negative number as 0. Algebra may instead treat it as undefined,
    and so turn sqrt(x) / x * sqrt(x) into 1. It cannot do that to sqrt(relu(x)).
    """

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op == "mul":
            args = [
                al.call("relu", arg) if q.denominator > 1 and _monic(base) in bases else arg
                for (base, q), arg in zip(al.factors(e), args, strict=True)
            ]
        return al.rebuild(e, args)

    return fold(roots, rule)


class _Composition:
    def __init__(self, context: Context, goal: Formulas) -> None:
        self.context, self.goal, self.domain = context, goal, goal.domain
        pairs = zip(self.domain.variables.values(), self.domain.regions, strict=True)
        self.values = {k: Value(e, region, pair(0.0)) for k, (e, region) in enumerate(pairs)}
        self.origin: dict[int, int] = {}  # each result's stage, by its first step
        self.guarded = {_monic(guard.value) for guard in goal.guards}
        self.clipped: set[Expr] = set()
        self.peaks = self.domain.sample(1, 0)[:0]

    def _meanings(self, local: tuple[Expr, ...], operands: list[Value]) -> list[Expr]:
        """The stage's formulas of the inputs. A root keeps its plain form only if its base is
        not negative wherever the target is defined."""
        meanings, doubtful = [operand.meaning for operand in operands], set[Expr]()
        for base in _roots(local):
            whole = _monic(al.substitute([base], meanings)[0])
            if not whole.nonnegative and whole not in self.guarded:
                found = local_range(base, tuple(operand.region for operand in operands))
                if not (isinstance(found, IntervalArray) and found.lo[0] >= 0):
                    doubtful.add(_monic(base))
                    self.clipped.add(whole)
        return al.substitute(_clipped(local, doubtful) if doubtful else local, meanings)

    def _error(self, stage: Stage, operands: list[Value], limit: float) -> Array:
        program = self.context.program
        step = program.steps[stage.start]
        if stage.stop - stage.start > 1:
            return squares_error(self.context, stage, operands)
        if not step.block:
            return sum_error(step.arguments[0], stage, operands)
        inputs = tuple(range(len(self.domain.regions)))
        if stage.results != program.outputs or stage.operands != inputs:
            return block_error(self.context, stage, operands, np.inf)[0]
        error, self.peaks = block_error(self.context, stage, operands, limit)
        return error

    def add(self, stage: Stage, limit: float) -> None:
        require(set(stage.operands) <= self.values.keys(), "a stage reads another's inner signal")
        operands = [self.values[signal] for signal in stage.operands]
        symbols = [al.variable(k, operand.region.real) for k, operand in enumerate(operands)]
        used = {e for e in ordered(stage.local) if e.op in ("var", "cvar")}
        require(used <= set(symbols), "a stage's formula has an unknown variable")
        # Built again by algebra, so that a formula from a file is in normal form.
        stage = replace(stage, local=tuple(al.substitute(stage.local, symbols)))
        in_field = self.context.activation.is_complex or all(e.real for e in stage.local)
        require(in_field, "a stage's formula is in the wrong field")
        ranged = [(operand.meaning, operand.region) for operand in operands]
        meanings = self._meanings(stage.local, operands)
        if is_conic(self.context, stage):
            region = value_range(stage.local[0], ranged, meanings[0], self.domain)
            error = conic_error(self.context, stage, operands, region)
        else:
            error = self._error(stage, operands, limit)
        require(error[EXACT] < np.inf, "a stage's error has no bound that could be proved")
        for signal, local, meaning in zip(stage.results, stage.local, meanings, strict=True):
            region = Region()  # nothing reads it
            if signal in self.context.program.operands:
                region = value_range(local, ranged, meaning, self.domain)
            self.values[signal], self.origin[signal] = Value(meaning, region, error), stage.start

    def output_error(self) -> Array:
        """A stage's bound is already the Euclidean norm over its results, so it counts once."""
        outputs = self.context.program.outputs
        require(set(outputs) <= self.values.keys(), "an output is no stage's result")
        distinct = len(set(outputs)) == len(outputs)
        errors = {
            self.origin.get(signal, -1) if distinct else k: self.values[signal].error
            for k, signal in enumerate(outputs)
        }
        return up(norm_up(list(errors.values()), 0) + self.context.deviations.outputs)

    def _is_form_of(self, ours: list[Expr], exprs: Sequence[Expr]) -> bool:
        exprs = without_overflow(_clipped(exprs, self.clipped) if self.clipped else exprs)
        if ours == exprs:
            return True
        rewritten, denominators = one_argument_form(exprs)
        return ours == rewritten and all(
            extent(*restrict(e, self.domain))[0] > 0 for e in denominators
        )

    def target_distance(self, floor: float) -> float:
        """A bound on the distance between the composed formulas and the target."""
        ours = without_overflow([self.values[k].meaning for k in self.context.program.outputs])
        exprs, domain = self.goal.in_field(self.context.activation.is_complex), self.domain
        for identity in (lambda roots, _: roots, settled, as_lengths, hinged, through_logarithms):
            if self._is_form_of(ours, identity(exprs, domain)):
                return 0.0
        exprs = tuple(_clipped(settled(exprs, domain), self.clipped))
        gaps = (al.subtract(a, b) for a, b in zip(ours, exprs, strict=True))
        if all(map(is_polynomial, exprs)) and all(expand(e) is al.ZERO for e in gaps):
            return 0.0
        require(domain.dimension <= _MOST_COMPARED, "the stages do not compose to the target")
        pairs = not all(e.real for e in (*ours, *exprs))
        graphs = (al.realify(tuple(roots), domain.real, pairs) for roots in (ours, exprs))
        found = formula_distance(next(graphs), next(graphs), domain, floor)
        self.peaks = np.concatenate([self.peaks, domain.points(found.peaks)])
        return found.upper


def composed_error(context: Context, goal: Formulas, limit: float) -> tuple[Array, Array]:
    """The pair of bounds on the network's error, and points where it seems above `limit`."""
    composition, stages = _Composition(context, goal), context.program.stages
    require(stages or not context.program.steps, "the program has no stages")
    for count, stage in enumerate(stages):
        progress.report(f"proving: stage {count + 1} of {len(stages)}")
        composition.add(stage, limit - context.deviations.outputs.sum())
    error = composition.output_error()
    floor = 0.1 / context.effort * min(error[EXACT], limit)
    return up(error + pair(composition.target_distance(floor))), composition.peaks


def narrowing_error(context: Context, goal: Original) -> Array:
    """The target is a shallow network, and each block must be that network, for some outputs."""
    program, (first, (outer, offset)) = context.program, goal.function.layers
    require(context.activation == goal.function.activation, "the activations differ")
    inputs, done, errors = tuple(map(Form.of, range(goal.function.inputs))), 0, []
    for k, step in enumerate(program.steps):
        block, rows = step.block, slice(done, done + step.outputs)
        if not block or block.conjugate or step.arguments != inputs:
            raise OutOfReachError("a step is not the original network")
        ours = block.inner, block.bias, block.outer, block.offset
        theirs = *first, outer[rows], offset[rows]
        require(all(map(np.array_equal, ours, theirs)), "a block is not the original network")
        deviation = context.deviations.arguments[k]
        sides = zip(goal.domain.regions, block.reach.regions, strict=True)
        inside = all(is_inside(region, deviation.sum(), reach) for region, reach in sides)
        require(inside, "a block's argument may leave its range")
        slope, jitter = steepness(block, context.activation, False)
        errors.append(slope * deviation + pair(jitter))
        done = rows.stop
    wanted = tuple(range(len(inputs), len(inputs) + len(offset)))
    require(program.outputs == wanted and done == len(offset), "the outputs are misnamed")
    return up(norm_up(errors, 0) + context.deviations.outputs)
