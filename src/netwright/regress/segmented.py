"""Polylines from samples of one real variable: by least squares, or within a tolerance."""

import math

import numpy as np

from netwright import progress
from netwright.approximate.univariate.corridor import fewest_links, longest_chords
from netwright.arrays import NONZERO, Array, sorted_rows
from netwright.model.polyline import Polyline
from netwright.rigorous import wide

_MOST_CHOSEN = 300  # pieces, when the data decide
_SEARCH_WORK = 600  # relocations times pieces, for a large set of samples


def grouped(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """The distinct x; the rows in order of x and y; and where each x starts among those."""
    order = sorted_rows(x, y)
    starts = np.flatnonzero(np.diff(x[order], prepend=-np.inf))
    return x[order[starts]], order, starts


def _wild_gaps(line: Polyline, x: Array, y: Array) -> Array:
    """The gaps between samples in which the polyline leaves their range by far."""
    low, high = y.min(axis=0), y.max(axis=0)
    excess = (np.maximum(line.values - high, low - line.values) / (high - low + NONZERO)).max(
        axis=1
    )
    gaps = np.clip(np.searchsorted(x, line.knots), 1, len(x) - 1)
    wide = x[gaps] - x[gaps - 1] > 2.5 * np.median(np.diff(x[:: 1 + len(x) // 10_000]))
    return gaps[(excess > np.where(wide, 0.05, 0.3)) & ~np.isin(line.knots, x)]


class _Search:
    """On samples scaled to about 1, with their straight-line trend taken out."""

    def __init__(self, x: Array, y: Array) -> None:
        from netwright.regress import knots

        self.loops, self.count = knots, len(x)
        self.x, order, starts = grouped(x, y)
        w = np.diff(starts, append=len(x)).astype(float)
        self.means = np.add.reduceat(y[order], starts) / w[:, None]
        self.centre, self.half = (self.x[0] + self.x[-1]) / 2, (self.x[-1] - self.x[0]) / 2
        t = (self.x - self.centre) / self.half
        design = np.column_stack([np.ones(len(t)), t])
        self.trend = np.linalg.lstsq(design * w[:, None] ** 0.5, self.means * w[:, None] ** 0.5)[0]
        rest = self.means - design @ self.trend
        self.scale = float(np.abs(rest).max()) + NONZERO
        rest /= self.scale
        terms = np.column_stack([design, t * t, rest, t[:, None] * rest]) * w[:, None]
        sums = np.column_stack([wide.rounded(wide.cumsum(wide.of(column))) for column in terms.T])
        self.data = t, w, rest, sums, np.ones(len(t), bool)
        self.total = float(w @ (rest**2).sum(axis=1))
        self.scatter = (
            float(((y[order] - np.repeat(self.means, w.astype(int), 0)) ** 2).sum()) / self.scale**2
        )
        # Below this, a cost is the rounding of the samples or of the sums.
        noise = (
            np.spacing(np.abs(y).max())
            + np.spacing(np.abs(x).max()) * np.abs(self.trend[1]).max() / self.half
        )
        self.floor = 1e-12 * self.total + len(x) * min(4 * noise / self.scale, 1e3) ** 2
        self.zooms = 7 if len(t) < 3000 else 0  # among many samples, one is as good as its gap

    def grow(self, knots: Array, most: int) -> tuple[Array, float]:
        gains, places = self.loops.insertions(self.data, knots, self.zooms)
        best = np.argsort(-gains, kind="stable")[: min(most, 1 + len(knots) // 12)]
        knots = np.union1d(knots, places[best][np.isfinite(gains[best])])
        return knots, self.loops.descend(self.data, knots, self.total, 8, 1e-4, self.zooms)

    def greedy(self, pieces: int) -> tuple[Array, float]:
        knots, cost = self.data[0][[0, -1]], self.total
        while len(knots) <= pieces and cost > self.floor:
            count = len(knots)
            knots, cost = self.grow(knots, pieces + 1 - count)
            if len(knots) == count:
                break
        return knots, cost

    def chosen_size(self) -> int:
        """By Schwarz's criterion. A free knot counts for more than its two parameters."""
        knots, cost, scores = self.data[0][[0, -1]], self.total, dict[int, float]()
        while True:
            pieces = len(knots) - 1
            fit = self.count * math.log(max(cost + self.scatter, self.floor) + NONZERO)
            scores[pieces] = fit + 2.5 * pieces * math.log(self.count)
            best = min(scores, key=scores.__getitem__)
            if cost <= self.floor or pieces >= min(_MOST_CHOSEN, len(self.x) / 3, 2 * best + 12):
                return best
            knots, cost = self.grow(knots, _MOST_CHOSEN)

    def _without(self, knots: Array, count: int) -> Array:
        for _ in range(count):
            knots = np.delete(knots, 1 + self.loops.removals(self.data, knots).argmax())
        return knots

    def _relocated(self, knots: Array, rng: np.random.Generator) -> Array:
        """Add knots and drop the least useful, or drop some at random and add the best."""
        t, count = self.data[0], len(knots)
        if rng.random() < 0.4:
            k = int(rng.integers(1, count - 1))
            trial = np.delete(knots, range(k, min(k + int(rng.integers(1, 3)), count - 1)))
            self.loops.descend(self.data, trial, self.total, 2, 1e-3, 0)
            for _ in range(count - len(trial)):
                trial = self.grow(trial, 1)[0]
            return trial
        k = int(rng.integers(1, len(t) - 1))
        partner = np.clip(
            k + round(len(t) ** rng.random() * rng.choice([-0.3, 0.3])), 1, len(t) - 2
        )
        trial = np.union1d(knots, t[[k, partner]])
        self.loops.descend(self.data, trial, self.total, 2, 1e-3, self.zooms)
        return self._without(trial, len(trial) - count)

    def best(self, pieces: int, effort: float) -> Array:
        knots, cost = self.greedy(pieces)
        rng, best = np.random.default_rng(0), (cost, knots)
        trials = effort * _SEARCH_WORK * (5 if self.zooms else 1) / (len(knots) + 2)
        for _ in range(int(trials) if 2 < len(knots) < len(self.x) and cost > self.floor else 0):
            trial = self._relocated(knots, rng)
            value = self.loops.descend(self.data, trial, self.total, 12, 1e-5, self.zooms)
            # A small set has many local minima, so its search may also step a little uphill.
            if value < cost or (
                self.zooms and value < best[0] + 0.1 * rng.random() * (best[0] + self.scatter)
            ):
                knots, cost = trial, value
                best = (cost, knots) if cost < best[0] else best
        cost, knots = best
        cost = self.loops.descend(self.data, knots, self.total, 20 + 3000 // len(knots), 1e-9, 30)
        while cost <= 1e3 * self.floor and len(knots) > 2:  # an exact fit needs no spare knot
            fewer = self._without(knots, 1)
            if self.loops.descend(self.data, fewer, self.total, 50, 1e-6, 30) > max(
                cost, self.floor
            ):
                break
            knots = fewer
        return knots

    def polyline(self, knots: Array) -> Polyline:
        t = self.data[0]
        values = self.loops.values_at(self.data, knots) * self.scale
        nearest = np.searchsorted(t, knots)
        x = np.where(t[nearest] == knots, self.x[nearest], self.centre + self.half * knots)
        values += self.trend[0] + knots[:, None] * self.trend[1]
        return Polyline.through(x, values)


def least_squares(x: Array, y: Array, pieces: int | None, effort: float = 1.0) -> Polyline:
    """The polyline of at most `pieces` with the least squared error that a seeded search finds."""
    search = _Search(x, y)
    pieces = pieces or search.chosen_size()
    progress.report(f"fitting {pieces} pieces to {len(x):,} samples")
    for attempt in range(5):
        line = search.polyline(search.best(pieces, effort))
        wild = _wild_gaps(line, search.x, search.means)
        if not len(wild):
            break
        search.data[4][wild if attempt < 3 else slice(None)] = False
    return line


def within_samples(x: Array, low: Array, high: Array, tol: float) -> Polyline:
    """The fewest pieces within `tol` of rows from `low` to `high` at each distinct, sorted x."""
    middle = (low + high) / 2
    if low.shape[1] > 1:
        room = tol - np.linalg.norm(high - low, axis=1).max() / 2
        chosen = longest_chords(x, np.ascontiguousarray(middle), max(room, 0.0))
        return Polyline(x[chosen], middle[chosen])
    gates = np.minimum(high - tol, middle)[:, 0], np.maximum(low + tol, middle)[:, 0]
    lines = []
    # A corner between two samples may leave the corridor that joins their gates.
    for overshoot in (0.0, 0.999):
        knots, values = fewest_links(x, *gates, 2 * len(x), overshoot)
        line = Polyline.through(knots, values[:, None])
        if len(knots) and not (
            overshoot and len(_wild_gaps(line, x, np.concatenate(gates)[:, None]))
        ):
            miss = np.abs(line(x) - [low, high]).max()
            lines += [line] * bool(miss <= tol * (1 + 1e-7))
    return min([*lines, Polyline(x, middle)], key=lambda line: len(line.knots))
