"""Proofs about a network of one real variable: its `shape`, and its tails."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from netwright.arrays import Array, norm
from netwright.errors import require
from netwright.expr import algebra as al
from netwright.expr.derive import derive
from netwright.expr.graph import Expr
from netwright.model.accuracy import Shape
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Formulas
from netwright.prove.exact import in_fractions, line_beyond, wrong_shape_at
from netwright.rigorous.asymptotes import asymptote
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP, norm_up, up
from netwright.rigorous.supremum import grid, supremum
from netwright.rigorous.taylor import TaylorModel

_MOST_SPELLED = 600  # weights of a network that is written out as one formula


def _as_formula(network: Network) -> list[Expr]:
    """The outputs' real parts, with the stored weights as exact numbers."""
    require(network.weights <= _MOST_SPELLED, "the network is too large to follow its derivatives")
    parts = network.activation.parts
    values = [al.variable(0), al.ZERO][:parts]
    for k, (weight, bias) in enumerate(network.real_layers()):
        if k:
            graph = network.activation.at(k - 1).graph
            units = (values[j : j + parts] for j in range(0, len(values), parts))
            values = [part for unit in units for part in al.substitute(graph, unit)]
        rows = zip(weight.tolist(), bias.tolist(), strict=True)
        values = [al.linear(zip(row, values, strict=True), offset) for row, offset in rows]
    return values[::parts]


def _wrong_sign_at(network: Network, domain: Domain, shape: Shape) -> float | None:
    """By the sign of a derivative, on cells where the lower ones are continuous."""
    lower = _as_formula(network)
    signed = derive(lower, 0)
    if shape in ("convex", "concave"):
        lower, signed = lower + signed, derive(signed, 0)
    wrong = [al.scale(-1 if shape in ("increasing", "convex") else 1, e) for e in signed]

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        x = TaylorModel.coordinates(lo, hi, 6)
        models = enclose(wrong, x)
        upper = np.max([model.range.hi for model in models], axis=0)
        seen = np.max([model.coefficients[0] - model.remainder for model in models], axis=0)
        return np.where(is_continuous(lower, x), upper, np.inf), seen

    found = supremum(measure, domain, grid(domain, 7), lambda _: 0.0, budget=3000, limit=0.0)
    require(found.upper <= 0 or found.lower > 0, f"it could not be shown to be {shape}")
    return None if found.upper <= 0 else float(found.peaks[0, 0])


def wrong_shape(
    network: Network, domain: Domain, shapes: Sequence[Shape]
) -> tuple[Shape, float] | None:
    """A shape that the exact network does not have, and where; or None, if it has them all."""
    line = (
        in_fractions(network, domain.box[0][0], domain.box[1][0])
        if shapes and network.activation.ramp
        else None
    )
    for shape in shapes:
        x = wrong_shape_at(line, shape) if line else _wrong_sign_at(network, domain, shape)
        if x is not None:
            return shape, x
    return None


def tail_error(network: Network, problem: Problem, end: float, rounding: float) -> float:
    """The exact error from `end` outward, where the conditions are checked too.

    The network is s x + c there, and the target s x plus some value in `rest`. If s is 0, a run
    gives just what it gives at `end`, so `within` and the `rounding` carry over.
    """
    assert isinstance(problem.goal, Formulas)
    accuracy, gaps, sizes = problem.accuracy, [], []
    slopes, intercepts, _ = line_beyond(network, end)
    for e, slope, intercept in zip(problem.goal.graph, slopes, intercepts, strict=True):
        wanted, rest = asymptote(e, end)
        require(slope == wanted, f"its slope beyond {end:g} is not exactly the target's")
        gaps.append(IntervalArray.of(Fraction(intercept), 1) - rest)
        if slope:
            rising = (slope > 0) == (end > 0)
            open_ended = not accuracy.within or math.isinf(accuracy.within[int(rising)])
            require(
                open_ended and not accuracy.side, "a rising tail cannot keep to a side or a range"
            )
        sizes.append(0.0 if slope else abs(rest).lo[0])
        room = gaps[-1].lo[0] if accuracy.side == "above" else -gaps[-1].hi[0]
        require(
            not accuracy.side or room >= up(rounding), f"it may cross the target beyond {end:g}"
        )
    error = float(norm_up([gap.magnitude[0] for gap in gaps]))
    if accuracy.is_bounded:
        require(
            up(error + rounding) <= accuracy.allowance(norm(sizes) / UP),
            f"its error beyond {end:g} is too large",
        )
    return error


def rounding_grows(network: Network, end: float) -> bool:
    """Whether a run rounds a value that grows beyond `end`. No absolute bound covers that."""
    slopes, _, copies = line_beyond(network, end)
    return bool(np.any((slopes != 0) & ~copies))
