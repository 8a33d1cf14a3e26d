"""The error of a stage that folds its operands by |u|: a hypotenuse, or a quotient.

Both are homogeneous, as |u| is, so each fold gains a factor of four in accuracy at every scale.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

import numpy as np

from netwright.arrays import EPS, Array
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.expr.graph import Expr
from netwright.expr.rewrite import expand
from netwright.model.activation import Activation
from netwright.model.program import HYPOTENUSE, QUOTIENT, RECIPROCAL, Block, Form, Stage
from netwright.model.regions import Region
from netwright.prove.context import Context, Value
from netwright.prove.distance import distance
from netwright.prove.profile import real_layers
from netwright.rigorous.affine import pair
from netwright.rigorous.ball import Ball
from netwright.rigorous.pieces import linear_pieces
from netwright.rigorous.rounding import UP, norm_up, up

_MOST_STEPS = 200  # so that no power of two here underflows


@lru_cache(maxsize=512)
def _as_absolute(block: Block, activation: Activation) -> tuple[float, float]:
    """r and d such that the block is within d of |u| for |u| <= r."""
    if block.reach.dimension > 1 or len(block.offset) > 1:
        raise OutOfReachError("a fold does not have its standard form")
    lo, hi = block.reach.box[0][0], block.reach.box[1][0]
    require(lo < 0 < hi, "a fold does not have its standard form")
    if not activation.ramp:
        target = (al.call("abs", al.variable(0)),)
        return min(-lo, hi), distance(real_layers(block), activation, target, block.reach).upper
    line, error = linear_pieces(real_layers(block), activation.ramp, lo, hi)
    x = np.append(line.knots, 0.0)  # two polylines differ most at a knot
    gap = np.abs(line(x)[:, 0] - np.abs(x)).max() + 4 * EPS * np.abs(line.values).max()
    return min(-lo, hi), up(gap + error[0])


class _Steps:
    """A stage's steps, read in turn."""

    def __init__(self, context: Context, stage: Stage) -> None:
        require(stage.stop - stage.start <= _MOST_STEPS, "a stage has too many folds")
        self.context, self.k, self.last = context, stage.start, stage.stop - 1
        require(not context.program.steps[self.last].block, "a stage does not end in a sum")

    @property
    def form(self) -> Form:
        return self.context.program.steps[self.k].arguments[0]

    @property
    def at_fold(self) -> bool:
        return self.context.program.steps[self.k].block is not None

    def _take(self, wanted: Form) -> int:
        require(self.k < self.last and self.form == wanted, "a chain of folds is broken")
        self.k += 1
        return self.context.program.first[self.k - 1]

    def sum(self, wanted: Form) -> int:
        require(not self.at_fold, "a chain of folds is broken")
        return self._take(wanted)

    def fold(self, wanted: Form, size: float) -> tuple[int, Array]:
        """The signal for |wanted|, where that is at most `size`; and the error that it adds."""
        block = self.context.program.steps[self.k].block
        assert block
        reach, error = _as_absolute(block, self.context.activation)
        deviation = self.context.deviations.arguments[self.k]
        require(up(size + deviation.sum()) <= reach, "a fold's argument may leave its range")
        return self._take(wanted), up(deviation + pair(error))


def _hypotenuse_error(steps: _Steps, stage: Stage, operands: list[Value], size: float) -> Array:
    """(x, y) -> (x + t y, |y - t x|) multiplies a length by sqrt(1 + t^2), and a distance by at
    most that. It takes the wedge 0 <= y <= m x into that of max(t, (m - t) / (1 + m t)), where x
    is between 1 / sqrt(1 + m^2) and 1 times the length (Ben-Tal and Nemirovski)."""
    signed = any(not (o.meaning.nonnegative or o.region.box()[0][0] >= 0) for o in operands)
    require(not signed, "a side of a hypotenuse may be negative")
    (x, y), noise = stage.operands, norm_up([o.error for o in operands], 0)
    wedge, growth, folded = np.inf, 1.0, True
    while folded:
        t = steps.form.terms[y].real
        require(0 < t <= 1, "a chain of folds is broken")
        wedge = max(t, up(1 / t if wedge == np.inf else (wedge - t) / (1 + wedge * t)))
        growth, noise = growth * np.sqrt(1 + t * t), up(noise * np.sqrt(1 + t * t))
        across, x = Form({y: 1.0, x: -t}), steps.sum(Form({x: 1.0, y: t}))
        if folded := steps.at_fold:
            y, added = steps.fold(across, growth * size * min(wedge, 1) + noise.sum())
            noise = noise + added
    weight = steps.form.terms[x].real
    require(steps.k == steps.last and steps.form == Form({x: weight}), "a chain of folds is broken")
    gains = weight * growth * np.array([1, 1 / np.sqrt(1 + wedge**2)])
    rounding = 2 * EPS * (stage.stop - stage.start + 4) * abs(gains[0])
    return up(pair(size * (np.abs(gains - 1).max() + rounding)) + abs(weight) * noise)


def _perspective_error(steps: _Steps, s: int, largest: float) -> tuple[int, Array]:
    """The signal for u^2 / s, and its error, where |u| <= s / 2 and s <= `largest`.

    If |u| <= h s, then v = |u| - h s / 2 has |v| <= h s / 2, and u^2 / s is
    v^2 / s + h |u| - h^2 s / 4. The last v^2 / s, which is left out, lies in [0, h^2 s].
    """
    wanted, h, noise, error = steps.form, 0.5, pair(0.0), pair(0.0)
    terms, multiple = dict[int, complex](), Fraction(0)  # of s, in the identity
    while steps.at_fold:
        folded, added = steps.fold(wanted, h * largest + noise.sum())
        noise = up(noise + added)
        terms[folded], error = h, error + h * noise
        multiple -= Fraction(h) ** 2 / 4
        wanted, h = Form({folded: 1.0, s: -h / 2}), h / 2
    given = steps.form.terms[s].real
    excess = Fraction(given) - multiple
    left_out = float(max(abs(excess), abs(excess - Fraction(h) ** 2)))
    return steps.sum(Form(terms | {s: given})), up(error + pair(left_out * largest))


def _as_formula(form: Form, values: dict[int, Expr]) -> Expr:
    return al.linear(((w.real, values[k]) for k, w in form.terms.items()), form.constant.real)


def _quotient_error(steps: _Steps, stage: Stage, operands: list[Value], size: float) -> Array:
    """The stage is a sum of terms u^2 / s, which exact algebra compares with x / s. It divides
    the network's own values, and |(x + d) / (s + e) - x / s| <= (|d| + |x / s| |e|) / (s - |e|)."""
    (*tops, bottom), s = operands, stage.operands[-1]
    (lo,), (hi,) = bottom.region.box()
    least, largest = (lo - up(bottom.error.sum())) / UP, up(hi + bottom.error.sum())
    require(least > 0, "a divisor may be 0")
    passed = up((sum(top.error for top in tops) + size * bottom.error) / least)
    values = {signal: al.variable(k) for k, signal in enumerate(stage.operands)}
    squares, errors = dict[int, Expr](), dict[int, Array]()
    while steps.at_fold:
        u = steps.form
        # u / s = b + a x / s + c / s, where 1 / s lies in (0, 1 / least].
        a = sum(abs(Fraction(w.real)) for k, w in u.terms.items() if k != s)
        b, c = Fraction(u.terms.get(s, 0).real), Fraction(u.constant.real)
        furthest = max(abs(b), abs(b + c / Fraction(least))) + a * Fraction(up(size + passed.sum()))
        require(furthest <= al.HALF, "a quotient may leave its range")
        signal, error = _perspective_error(steps, s, largest)
        squares[signal] = al.divide(al.power(_as_formula(u, values), 2), values[s])
        errors[signal] = error
    gap = al.subtract(_as_formula(steps.form, values | squares), stage.local[0])
    require(steps.k == steps.last and expand(gap) is al.ZERO, "the folds do not make the quotient")
    return up(passed + sum(abs(steps.form.terms.get(k, 0)) * e for k, e in errors.items()))


def is_conic(context: Context, stage: Stage) -> bool:
    blocks = [step.block for step in context.program.steps[stage.start : stage.stop] if step.block]
    return stage.stop - stage.start > 1 and not any(block.meaning for block in blocks)


def conic_error(context: Context, stage: Stage, operands: list[Value], result: Region) -> Array:
    """The pair of bounds on the distance from the stage's result to its formula, whose values
    lie in `result`."""
    proofs: dict[tuple[Expr, int], Callable[[_Steps, Stage, list[Value], float], Array]] = {
        (HYPOTENUSE, 2): _hypotenuse_error,
        (QUOTIENT, 2): _quotient_error,
        (RECIPROCAL, 1): _quotient_error,
    }
    proof = proofs.get((stage.local[0], len(operands)))
    if not proof or context.activation.is_complex:
        raise OutOfReachError("a stage of folds has no formula that folds can make")
    return proof(_Steps(context, stage), stage, operands, float(Ball.around(result).magnitude))
