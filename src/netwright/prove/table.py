"""A bound on an integer table's error at every input code, in output steps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from netwright import progress
from netwright.arrays import Array, quiet
from netwright.model.fixed import POSITION_BITS, Pieces
from netwright.model.target import Formulas, Original
from netwright.prove.distance import through
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import up
from netwright.rigorous.taylor import TaylorModel

_MOST_CODES = 2**16  # to check one by one from the start
_MOST_CELLS = 2_000_000
_ORDER, _BATCH = 5, 4096


@dataclass(frozen=True)
class TableBound:
    upper: float
    worst: int  # the input code of the largest bound


def _point(values: Array) -> IntervalArray:
    return IntervalArray(values.astype(float), values.astype(float))


def _target(
    goal: Formulas | Original, pieces: Pieces, lo: Array, hi: Array, order: int
) -> TaylorModel:
    """In output steps, between these codes."""
    ends = lo[:, None] * pieces.input.step, hi[:, None] * pieces.input.step
    if isinstance(goal, Formulas):
        (model,) = enclose_cells(goal.graph, goal.domain, *ends, order)
    else:
        network = goal.function
        (model,) = through(
            list(network.real_layers()), network.activation, TaylorModel.coordinates(*ends, order)
        )
    return model.times(_point(np.full(len(lo), 1 / pieces.output.step)))


def _at_codes(goal: Formulas | Original, pieces: Pieces, lo: Array, _hi: Array) -> Array:
    wanted = _target(goal, pieces, lo, lo, 1).range.clip(pieces.output.least, pieces.output.most)
    return (wanted - _point(pieces(lo))).magnitude


def _on_cells(goal: Formulas | Original, pieces: Pieces, lo: Array, hi: Array) -> Array:
    """With p a piece's exact polynomial, the output is p - 1/2 rounded, and then saturated.
    So it errs by at most |p - 1/2 - f| + 1/2, plus p's change over the position's dropped bits."""
    k = np.searchsorted(pieces.starts, lo - pieces.first, "right") - 1
    unit = 2.0**-pieces.guard
    left, rise, bend = (a[k] * unit for a in (pieces.values, np.diff(pieces.values), pieces.bends))
    (code,) = TaylorModel.coordinates(lo[:, None].astype(float), hi[:, None].astype(float), _ORDER)

    def constant(values: Array) -> TaylorModel:
        return TaylorModel.constant(code.basis, _point(values))

    r = (code - constant(pieces.first + pieces.starts[k])).times(_point(2.0 ** -pieces.sizes[k]))
    ours = (r.times(_point(bend)) + constant(rise - bend)) * r + constant(left - 0.5)
    dropped = (
        (np.abs(rise) + np.abs(bend)) * 2.0**-POSITION_BITS * (pieces.sizes[k] > POSITION_BITS)
    )
    theirs, ends = _target(goal, pieces, lo, hi, _ORDER), (pieces.output.least, pieces.output.most)
    saturated = (ours.range.clip(*ends) - theirs.range.clip(*ends)).magnitude
    return up(np.fmin((ours - theirs).range.magnitude, saturated) + dropped + 0.5)


def _batched(measure: Callable[[Array, Array], Array], lo: Array, hi: Array) -> Array:
    bounds = [np.zeros(0)]
    for k in range(0, len(lo), _BATCH):
        progress.check_time()
        with quiet():
            bounds.append(measure(lo[k : k + _BATCH], hi[k : k + _BATCH]))
    return np.nan_to_num(np.concatenate(bounds), nan=np.inf, posinf=np.inf)


def table_error(goal: Formulas | Original, pieces: Pieces, limit: float) -> TableBound:
    """Cells of codes are halved until each is below `limit`, or a single code is not."""
    starts = pieces.first + pieces.starts
    lo, hi = starts[:-1], np.minimum(starts[1:] - 1, pieces.last)
    if pieces.last - pieces.first < _MOST_CODES:
        lo = hi = np.arange(pieces.first, pieces.last + 1)
    found, spent = TableBound(0.0, pieces.first), 0
    while len(lo):
        bounds, single, spent = np.empty(len(lo)), lo == hi, spent + len(lo)
        for rows, measure in ((single, _at_codes), (~single, _on_cells)):
            bounds[rows] = _batched(partial(measure, goal, pieces), lo[rows], hi[rows])
        halved = (bounds >= limit) & ~single & (spent < _MOST_CELLS)
        if np.count_nonzero(halved) > _BATCH:  # a true miss would take millions of cuts to reach
            probes = lo[halved][:: np.count_nonzero(halved) // 256]
            if (seen := _batched(partial(_at_codes, goal, pieces), probes, probes)).max() >= limit:
                return TableBound(np.inf, int(probes[seen.argmax()]))
        k = int(np.where(halved, -1, bounds).argmax())
        if not halved[k] and bounds[k] > found.upper:
            found = TableBound(float(bounds[k]), int(lo[k]))
        if found.upper >= limit:
            return TableBound(np.inf if halved.any() else found.upper, found.worst)
        lo, hi, middle = lo[halved], hi[halved], (lo[halved] + hi[halved]) // 2
        lo, hi = np.append(lo, middle + 1), np.append(middle, hi)
    return found
