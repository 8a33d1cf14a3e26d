"""The one branch and bound: an upper bound on a function over a domain."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netwright import progress
from netwright.arrays import NONZERO, Array, quiet
from netwright.model.domain import Domain

Cells = tuple[Array, Array]  # lower and upper corners, one row a cell

# With this share of its budget left, a search gives up if it is this far above its limit and half
# the domain is still open.
_LEFT_AT_VERDICT, _FAR = 0.85, 1e3
_MOST_PEAKS = 1000
_MOST_SPLITS = 2**17  # in one round, which bounds its memory


class Bounds(NamedTuple):
    """What a measure says of a batch of cells."""

    upper: Array  # over all of each cell
    reached: Array  # about the value at its centre
    axis: Array | None = None  # the best side to cut; by default the relatively longest
    share: Array | None = None  # a second bound over each cell, which steers nothing


Measure = Callable[[Array, Array], tuple[Array, ...] | Bounds]


@dataclass(frozen=True)
class Supremum:
    upper: float  # rigorous, however the search ended
    lower: float  # the largest value seen: it only steers the search
    peaks: Array  # coordinates of where that was seen, then of other values above `limit`
    share: float = 0.0  # the largest `Bounds.share` over the cells that give `upper`


def _halves(cells: Cells, domain: Domain, times: int, first: Array | None) -> tuple[Cells, Array]:
    """As `split`, and with the index of each half's parent."""
    lo, hi = cells
    sides, count = np.maximum(domain.box[1] - domain.box[0], NONZERO), len(lo)
    for _ in range(times):
        divisible = np.nextafter(lo, np.inf) < hi
        rows, axis = np.arange(len(lo)), np.argmax((hi - lo) / sides * divisible, axis=1)
        if first is not None:
            axis, first = np.where((first >= 0) & divisible[rows, first], first, axis), None
        middle = np.clip(lo[rows, axis] / 2 + hi[rows, axis] / 2, lo[rows, axis], hi[rows, axis])
        lo, hi = np.concatenate([lo, lo]), np.concatenate([hi, hi])
        hi[rows, axis] = lo[rows + len(rows), axis] = middle
    kept = np.flatnonzero(domain.meets(lo, hi))
    return (lo[kept], hi[kept]), kept % max(count, 1)


def split(cells: Cells, domain: Domain, times: int = 1) -> Cells:
    """Halve each cell across its relatively longest side; drop halves outside the domain."""
    return _halves(cells, domain, times, None)[0]


def grid(domain: Domain, halvings: int) -> Cells:
    return split((domain.box[0][None], domain.box[1][None]), domain, halvings)


def _volume(cells: Cells, domain: Domain) -> float:
    sides = domain.box[1] - domain.box[0] + NONZERO
    return float(np.prod((cells[1] - cells[0] + NONZERO) / sides, axis=1).sum())


def _measured(
    measure: Measure, cells: Cells, inherited: Array, batch: int, deadline: float
) -> Array:
    """A column for each field of `Bounds`. A NaN, or a cell left unmeasured, has only the
    bounds that it `inherited` from the cell that it was cut from."""
    lo, hi = cells
    table = np.tile([[np.inf], [-np.inf], [-1.0], [np.inf]], len(lo))
    for start in range(0, len(lo), batch):
        progress.check_time()
        if time.monotonic() < deadline:
            rows = slice(start, start + batch)
            for field, values in zip(table, measure(lo[rows], hi[rows]), strict=False):
                if values is not None:
                    field[rows] = np.where(np.isnan(values), field[rows], values)
    table[[0, 3]] = np.where(inherited[:, 0] < table[0], inherited.T[[0, 3]], table[[0, 3]])
    return table.T


def supremum(
    measure: Measure,
    domain: Domain,
    cells: Cells,
    enough: Callable[[float], float],
    *,
    budget: float,
    limit: float = np.inf,
    resolution: float = 0.0,
    batch: int = 4096,
    rounds: int = 300,
    deadline: float = np.inf,
) -> Supremum:
    """Split `cells`, which must cover the domain, until each bound is at most `enough(lower)`.

    The settled cells and the waiting ones always cover the domain, so the largest of their
    bounds is rigorous. The search also ends at a value above `limit`, or when the `budget` of
    cells is spent. Splitting cannot bring a bound nearer to the truth than `resolution`.
    """
    lower, peaks, (lo, hi), verdict = -np.inf, cells[0][:0], cells, _LEFT_AT_VERDICT * budget
    settled = unsettled = np.full(4, -np.inf)
    waiting, inherited = (lo[:0], hi[:0], np.zeros((0, 4))), np.full((len(lo), 4), np.inf)
    with quiet():
        for _ in range(rounds):
            table, centres = (
                _measured(measure, (lo, hi), inherited, batch, deadline),
                lo / 2 + hi / 2,
            )
            budget -= len(lo)
            reached = np.where(domain.meets(centres, centres, 0.0), table[:, 1], -np.inf)
            if reached.max(initial=-np.inf) > lower:
                lower = float(reached.max())
                count = np.clip(np.count_nonzero(reached > limit), 1, _MOST_PEAKS)
                peaks = centres[np.argsort(-reached, kind="stable")[:count]]
            lo, hi, table = map(np.concatenate, zip((lo, hi, table), waiting, strict=True))
            upper, atomic = table[:, 0], np.all(np.nextafter(lo, np.inf) >= hi, axis=1)
            done = (upper <= max(min(enough(lower), limit), lower + resolution)) | atomic
            settled = np.maximum(settled, table[done].max(axis=0, initial=-np.inf))
            unsettled = table[~done].max(axis=0, initial=-np.inf)
            if done.all() or lower > limit or budget <= 0 or time.monotonic() > deadline:
                break
            far = budget < verdict and unsettled[0] > _FAR * limit > 0 and domain.dimension > 2
            if far and _volume((lo[~done], hi[~done]), domain) > _volume(cells, domain) / 2:
                break
            # The worst cells go first, so that a spent budget or time leaves the best bound it can.
            order = np.flatnonzero(~done)[np.argsort(-upper[~done], kind="stable")]
            most = max(budget / 6, 64) if deadline == np.inf else max(len(order) / 4, 2 * batch)
            now, later = np.split(order, [int(min(most, _MOST_SPLITS))])
            waiting = lo[later], hi[later], table[later]
            times = int(np.clip(np.log2(min(batch, 128) / len(now)), 1, 4))
            (lo, hi), parents = _halves(
                (lo[now], hi[now]), domain, times, table[now, 2].astype(int)
            )
            inherited = table[now[parents]]
    largest = np.maximum(settled, unsettled)
    return Supremum(float(largest[0]), lower, peaks, float(largest[3]))
