"""The one branch and bound: an upper bound on a function over a domain."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netwright.arrays import Array, quiet
from netwright.domain import Domain

Cells = tuple[Array, Array]  # lower and upper corners, one row a cell
# For each cell: a bound over all of it, and a value reached at its centre.
Measure = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Supremum:
    upper: float  # rigorous, however the search ended
    lower: float  # the largest value seen: it only steers the search
    peaks: Array  # coordinates of where that was seen, then of other values above `limit`


def split(cells: Cells, domain: Domain, times: int = 1) -> Cells:
    """Halve each cell across its relatively longest side; drop halves outside the domain."""
    lo, hi = cells
    sides = np.maximum(domain.box[1] - domain.box[0], 1e-300)
    for _ in range(times):
        rows, axis = np.arange(len(lo)), np.argmax((hi - lo) / sides, axis=1)
        middle = np.clip(lo[rows, axis] / 2 + hi[rows, axis] / 2, lo[rows, axis], hi[rows, axis])
        lo, hi = np.concatenate([lo, lo]), np.concatenate([hi, hi])
        hi[rows, axis] = lo[rows + len(rows), axis] = middle
    kept = domain.meets(lo, hi)
    return lo[kept], hi[kept]


def grid(domain: Domain, halvings: int) -> Cells:
    return split((domain.box[0][None], domain.box[1][None]), domain, halvings)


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

    The search also ends at a value above `limit`, or when the `budget` of cells is spent.
    Splitting cannot bring a bound nearer to the truth than `resolution`.
    """
    settled = lower = -np.inf
    peaks, lo, hi = cells[0][:0], *cells
    waiting = lo[:0], hi[:0], np.zeros(0)
    with quiet():
        for _ in range(rounds):
            upper, reached = np.full(len(lo), np.inf), np.full(len(lo), -np.inf)
            for start in range(0, len(lo), batch):
                if time.monotonic() < deadline:
                    rows = slice(start, start + batch)
                    upper[rows], reached[rows] = measure(lo[rows], hi[rows])
            budget -= len(lo)
            centres = lo / 2 + hi / 2
            reached[np.isnan(reached) | ~domain.meets(centres, centres, 0.0)] = -np.inf
            if reached.max(initial=-np.inf) > lower:
                lower = float(reached.max())
                count = np.clip(np.count_nonzero(reached > limit), 1, 1000)
                peaks = centres[np.argsort(-reached, kind="stable")[:count]]
            upper[np.isnan(upper)] = np.inf
            lo, hi, upper = (np.concatenate(p) for p in zip((lo, hi, upper), waiting, strict=True))
            atomic = np.all(np.nextafter(lo, np.inf) >= hi, axis=1)
            done = (upper <= max(min(enough(lower), limit), lower + resolution)) | atomic
            settled = max(settled, upper[done].max(initial=-np.inf))
            unsettled = upper[~done].max(initial=-np.inf)
            if done.all() or lower > limit or budget <= 0 or time.monotonic() > deadline:
                break
            # The worst cells go first, so that a spent budget leaves the best bound it can.
            order = np.flatnonzero(~done)[np.argsort(-upper[~done], kind="stable")]
            now, later = np.split(order, [int(min(max(budget / 6, 64), 2**17))])
            waiting = lo[later], hi[later], upper[later]
            times = int(np.clip(np.log2(min(batch, 128) / len(now)), 1, 4))
            lo, hi = split((lo[now], hi[now]), domain, times)
    return Supremum(float(max(settled, unsettled)), lower, peaks)
