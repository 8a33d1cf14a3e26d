"""Proofs of `rtol`, `side` and `within`, for a run in the network's dtype.

On each cell a run's outputs are within r of some Taylor models N. With f the target, the claims
are |N - f| + r <= tol + rtol |f|, then N - r >= f or N + r <= f, and lo + r <= N <= hi - r.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from netwright.arrays import Array, norm, quiet
from netwright.expr import algebra as al
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.target import Formulas
from netwright.prove.distance import WORK, Enclosure, best_cut, blame_of, enclosure, sizes_of
from netwright.prove.execution import running_error
from netwright.prove.profile import on_coordinates
from netwright.rigorous.ranges import extent
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import UP, dot_up, norm_up, up
from netwright.rigorous.supremum import Bounds, Measure, Supremum, grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack

_MOST_CELLS = 60_000  # where only the target is enclosed
DEEPEST_LOCAL = 30  # layers, for a bound on the rounding of each cell by itself


@dataclass(frozen=True)
class Known:
    """What is already known of a network: a run is within `rounding` of an exact one. With
    `followed`, an exact one is within `bound` of those formulas, and is not enclosed again."""

    rounding: float
    bound: float = math.inf
    followed: Formulas | None = None
    on_cells: Callable[[Array, Array], Array] | None = None  # the rounding, if not the layers'


@dataclass(frozen=True)
class _Cells:
    ours: list[TaylorModel]
    gaps: list[TaylorModel]  # N - f
    least: Array  # of |f|
    central: Array  # about |f| at the centre
    axis: Array


class Conditions:
    def __init__(
        self, network: Network, problem: Problem, known: Known, deadline: float = np.inf
    ) -> None:
        assert isinstance(problem.goal, Formulas)
        self.network, self.accuracy, self.known = network, problem.accuracy, known
        self.domain, self.deadline, is_complex = (
            problem.domain,
            deadline,
            network.activation.is_complex,
        )
        self.parts, self.layers = 1 + is_complex, on_coordinates(network, self.domain)
        self.target = al.realify(problem.goal.exprs, self.domain.real, is_complex)
        if known.followed:
            self.followed = al.realify(known.followed.exprs, self.domain.real, is_complex)
            self.moved = tuple(
                al.subtract(*pair) for pair in zip(self.followed, self.target, strict=True)
            )
            order = 3 if self.domain.dimension <= 3 else 2 if self.domain.dimension <= 12 else 1
            self.enclosure = Enclosure(
                lambda x: ([], np.zeros(1)),
                order,
                grid(self.domain, 4),
                2048,
                5 * WORK / _MOST_CELLS,
            )
        else:
            with quiet():
                self.enclosure = enclosure(self.layers, network.activation, self.domain)

    def _cells(self, lo: Array, hi: Array) -> _Cells:
        order, count = self.enclosure.order, len(self.target)
        if self.known.followed:
            models = enclose_cells(
                self.target + self.followed + self.moved, self.domain, lo, hi, order
            )
            theirs, ours, gaps, blame = (
                models[:count],
                models[count:-count],
                models[-count:],
                np.zeros(1),
            )
        else:
            ours, blame = self.enclosure.outputs(TaylorModel.coordinates(lo, hi, order))
            theirs = enclose_cells(self.target, self.domain, lo, hi, order)
            gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
        least = norm([abs(model.range).lo for model in theirs], 0) / UP
        axis = best_cut(self.domain, lo, hi, blame + blame_of(theirs + gaps, 1))
        return _Cells(ours, gaps, least, norm([model.coefficients[0] for model in theirs], 0), axis)

    def _signs_hold(self, lo: Array, hi: Array, sign: int, end: float) -> Array:
        """With one hidden layer of ReLU: whether every unit that may be active moves its output
        away from `end`, which its bias does not pass. Rounding is monotone, so no run passes it."""
        if self.network.activation.ramp != (0, 1) or len(self.layers) != 2:
            return np.zeros(len(lo), bool)
        (weight, bias), (outer, offset) = self.layers
        wrong, arithmetic = (sign * outer > 0).any(axis=0), self.network.arithmetic
        weight, bias, sizes = weight[wrong], bias[wrong], np.maximum(-lo, hi).T
        moved = arithmetic.conversion_error(sizes)
        sums = TaylorStack.of(TaylorModel.coordinates(lo, hi, 1)).affine(weight, bias)
        error = dot_up(np.abs(weight), moved) + arithmetic.layer_error(
            weight, bias, up(sizes + moved)
        )
        silent = (
            (sums.flat().range.hi.reshape(error.shape) <= -up(error)).all(axis=0)
            if wrong.any()
            else np.ones(len(lo), bool)
        )
        return silent & np.all(sign * offset <= sign * end)

    def _inequalities(
        self, cells: _Cells
    ) -> Iterator[tuple[Array, Array, tuple[int, float] | None]]:
        """For each: a bound on left less right but for r, its value at the centre, and the end
        of `within` that it is about."""
        accuracy = self.accuracy

        def largest(models: list[TaylorModel], sign: int) -> tuple[Array, Array]:
            real = [model if sign > 0 else -model for model in models[:: self.parts]]
            centres = [model.coefficients[0] - model.remainder for model in real]
            return np.max([model.range.hi for model in real], axis=0), np.max(centres, axis=0)

        if accuracy.rtol:
            upper, seen = sizes_of(cells.gaps)
            yield (
                upper - accuracy.allowance(cells.least) / UP,
                seen - accuracy.allowance(cells.central),
                None,
            )
        if accuracy.side:
            yield *largest(cells.gaps, -1 if accuracy.side == "above" else 1), None
        for sign, end in zip((-1, 1), accuracy.within or (), strict=False):
            if math.isfinite(end):
                upper, seen = largest(cells.ours, sign)
                yield upper - sign * end, seen - sign * end, (sign, end)

    def _rounding(self, lo: Array, hi: Array, wanted: Array) -> Array:
        """r for each cell, made sharper for those that are `wanted`."""
        known, network = self.known, self.network
        if known.on_cells:
            return known.on_cells(lo, hi)
        rounding = np.full(len(lo), up(known.rounding + (known.bound if known.followed else 0)))
        if not known.followed and network.depth <= DEEPEST_LOCAL:
            rows, step = np.flatnonzero(wanted), 1 + 300_000 // (network.units + 1)
            for part in (rows[k : k + step] for k in range(0, len(rows), step)):
                local = running_error(
                    self.layers, network.activation, network.arithmetic, lo[part], hi[part]
                )
                rounding[part] = np.fmin(rounding[part], local)
        return rounding

    def _search(self, measure: Measure, enough: Callable[[float], float], limit: float) -> Supremum:
        plan, budget = (
            self.enclosure,
            np.inf if self.deadline < np.inf else 5 * WORK / self.enclosure.cost,
        )
        return supremum(
            measure,
            self.domain,
            plan.cells,
            enough,
            budget=budget,
            limit=limit,
            batch=plan.batch,
            deadline=self.deadline,
            rounds=1500,
        )

    def prove(self) -> Supremum:
        """They all hold if `upper` is not above 0. `share` then bounds the exact error |N - f|."""

        def measure(lo: Array, hi: Array) -> Bounds:
            cells, nowhere = self._cells(lo, hi), np.zeros(len(lo), bool)
            rows = list(self._inequalities(cells))
            crude, worst, reached = (
                self._rounding(lo, hi, nowhere),
                np.full(len(lo), -np.inf),
                np.full(len(lo), -np.inf),
            )
            close = [(upper <= 0) & (upper / UP + crude > 0) for upper, _, _ in rows]
            rounding = self._rounding(lo, hi, np.any([nowhere, *close], axis=0))
            middle = lo / 2 + hi / 2  # no cut can bring r below what it is there
            failing = [(upper <= 0) & (upper + rounding > 0) for upper, _, _ in rows]
            floor = np.any([nowhere, *failing], axis=0)
            fixed = np.where(
                floor | bool(self.known.followed), self._rounding(middle, middle, floor), 0
            )
            for upper, seen, end in rows:
                excess = np.nan_to_num(
                    np.where(upper < 0, upper / UP, upper * UP) + rounding,
                    nan=np.inf,
                    posinf=np.inf,
                )
                if end and (doubt := np.flatnonzero(excess > 0)).size:
                    excess[doubt[self._signs_hold(lo[doubt], hi[doubt], *end)]] = 0
                worst, reached = (
                    np.maximum(worst, excess),
                    np.maximum(reached, np.minimum(seen + fixed, excess)),
                )
            return Bounds(worst, reached, cells.axis, sizes_of(cells.gaps)[0])

        return self._search(measure, lambda _: 0.0, 0.0)

    def relative_error(self) -> float:
        """A bound on (|N - f| + r) / |f|."""

        def measure(lo: Array, hi: Array) -> Bounds:
            cells = self._cells(lo, hi)
            upper, seen = sizes_of(cells.gaps)
            rounding = self._rounding(lo, hi, self.known.rounding > 1e-3 * upper)
            fixed = rounding if self.known.followed else 0
            return Bounds(
                up((upper + rounding) / cells.least), (seen + fixed) / cells.central, cells.axis
            )

        slack = 1.002 if self.domain.dimension == 1 else 1.1
        return self._search(measure, lambda seen: slack * seen, np.inf).upper


def displacement(goal: Formulas, scale: float, shift: float) -> float:
    """A bound on the distance from the target to scale * target + shift."""
    moved = (al.linear([(Fraction(scale) - 1, e)], shift) for e in goal.graph)
    return float(norm_up([np.abs(extent(e, goal.domain)).max() for e in moved]))
