"""The route for a polyline that must keep conditions, or has an infinite end."""

import contextlib
import math
from fractions import Fraction

import numpy as np

from netwright.approximate.univariate import piecewise
from netwright.approximate.univariate.anchored import anchored, hinged, two_tailed
from netwright.approximate.univariate.piecewise import FINE, MAX_PIECES
from netwright.approximate.univariate.shaped import Gates, through_gates
from netwright.arrays import NONZERO, Array, norm
from netwright.driver.outcome import Attempts
from netwright.driver.request import Candidate, Request
from netwright.driver.univariate import TargetCurve, most_pieces, polyline_candidate
from netwright.errors import OutOfReachError, require
from netwright.model.network import Network
from netwright.model.polyline import Polyline
from netwright.model.target import Formulas
from netwright.rigorous.asymptotes import asymptote

# For each attempt: the margin for rounding, in eps of the local value and of the largest one,
# and the share of the allowance that is kept back. The proof says when one is too little.
_MARGINS: tuple[tuple[float, float, float], ...] = (
    (24, 0, 1.2 * FINE),
    (100, 2, 3 * FINE),
    (300, 30, 0.01),
    (2000, 400, 0.04),
    (2e4, 5e3, 0.15),
)


class Corridor:
    def __init__(self, request: Request) -> None:
        self.problem, self.limits = request.problem, request.limits
        self.curve, self.accuracy = TargetCurve(request.problem), request.problem.accuracy
        self.local, self.overall, self.kept_back = _MARGINS[0]
        self.tails: list[tuple[float, float] | None] = [None, None]  # slopes and intercepts
        goal = self.problem.goal
        for k, (end,) in enumerate(self.problem.domain.box):
            if self.problem.endless[k] and isinstance(goal, Formulas):
                slope, rest = asymptote(goal.graph[0], end)
                exact = Fraction(float(np.array(float(slope), self.limits.dtype))) == slope
                require(
                    exact, f"{self.limits.dtype} cannot hold the slope {slope} of its asymptote"
                )
                middle = float(rest.ball()[0][0])
                self.tails[k] = float(slope), 0.0 if rest.lo[0] <= 0 <= rest.hi[0] else middle

    @property
    def _needs_two_layers(self) -> bool:
        """One hidden layer serves a single flat tail, towards which no unit faces."""
        return all(self.tails) or any(tail and tail[0] for tail in self.tails)

    def _inside(self, y: float, margin: float) -> float:
        lo, hi = self.accuracy.within or (-math.inf, math.inf)
        return min(max(y, lo + margin), hi - margin)

    def _exact_end(self) -> int | None:
        """The end at which the output can be exactly a limit of `within`, with no margin."""
        limits, pins = self.accuracy.within or (), dict(self.accuracy.through)
        if self._needs_two_layers:
            return None
        if any(self.problem.endless):
            return self.problem.endless.index(True)
        return next(
            (k for k, (end,) in enumerate(self.problem.domain.box) if pins.get(end) in limits), None
        )

    def samples(self, factor: float, fineness: float = FINE) -> tuple[Array, Array]:
        def allowance(y: Array) -> Array:
            return factor * self.accuracy.allowance(norm(y)) / (2 if self.accuracy.side else 1)

        hints = np.append(self.curve.hints, [x for x, _ in self.accuracy.through])
        if self.curve.exact:
            hints = np.append(hints, self.curve.exact.knots)
        return piecewise.sample(self.curve, self.curve.region, allowance, hints, fineness)

    def _with_tails(self, gates: Gates, margin: Array, most: int) -> Polyline | None:
        """Each tail's line runs inward for as long as it stays in the corridor."""
        rows, pins, ends = [0, len(gates.x) - 1], [], {}
        for k, tail in enumerate(self.tails):
            if tail:
                way, outermost = 1 - 2 * k, -k
                line = tail[0] * gates.x + tail[1]
                exact = self._exact_end() == k and not self.accuracy.side
                low, high = gates.low - margin * exact, gates.high + margin * exact
                line += np.clip(line[outermost], low[outermost], high[outermost]) - line[outermost]
                line = line if tail[0] else np.full(len(line), self._inside(line[outermost], 0.0))
                inside = np.append(((line >= low) & (line <= high))[::way][1:-2], False)
                rows[k] += way * min(int(inside.argmin()), rows[1] - rows[0] - 1)
                pins.append((gates.x[rows[k]], line[rows[k]]))
                ends[k] = gates.x[outermost], line[outermost]
        shape = self.accuracy.shape
        found = through_gates(gates[rows[0] : rows[1] + 1].pinned(pins), shape, most)
        if not found:
            return None
        points = [ends[0]] if 0 in ends else []
        points += [
            *zip(found.knots, found.values[:, 0], strict=True),
            *([ends[1]] if 1 in ends else []),
        ]
        knots, values = np.array(points).T
        return Polyline.through(knots, values[:, None])

    def polyline(
        self, x: Array, y: Array, factor: float, most: int = MAX_PIECES
    ) -> Polyline | None:
        """With `factor` times the allowance."""
        y, eps, size = y[:, 0], self.limits.eps, self.problem.size
        allowance = factor * self.accuracy.allowance(np.abs(y))
        rounding = eps * (self.local * np.abs(y) + self.overall * size)
        if self.accuracy.side or self.accuracy.within:
            rounding = np.maximum(
                rounding, self.local * eps * size * (not self.accuracy.is_relative)
            )
        rounding = np.minimum(rounding, 0.2 * allowance)
        margin = rounding + self.kept_back * allowance * bool(self.accuracy.side) / 2
        allowance = allowance * (1 - self.kept_back / (2 if self.accuracy.side else 1)) - rounding
        gates, end = Gates(x, *self.accuracy.corridor(y, allowance, margin)), self._exact_end()
        exact = None if end is None else x[-end]
        pins = [
            (at, self._inside(y, 0.0 if at == exact else margin[np.searchsorted(x, at)]))
            for at, y in self.accuracy.through
        ]
        return self._with_tails(gates.pinned(pins).monotone(self.accuracy.shape), margin, most)

    def of_size(self, units: int) -> Polyline:
        """The least allowance that so many pieces keep to, by bisection."""
        flat_tails = sum(tail is not None and not tail[0] for tail in self.tails)
        most = units - 2 * self._needs_two_layers + flat_tails - sum(map(bool, self.tails))
        require(most > 0, "its tails alone need more units")
        unit = 1.0 if self.accuracy.minimize == "relative" else self.problem.size + NONZERO
        low, high, best, sampled = 0.0, math.inf, None, math.inf
        factor = unit / units**2
        while high > 1.0005 * low and 8 * self.limits.eps * unit < factor < 1e3 * unit:
            if not sampled / 1.5 <= factor:
                (x, y), sampled = self.samples(factor), factor
            line = None
            with contextlib.suppress(OutOfReachError):  # the shape leaves no room at this factor
                line = self.polyline(x, y, factor, most)
            low, high, best = (low, factor, line) if line else (factor, high, best)
            factor = 4 * low if high == math.inf else math.sqrt(low * high) or high / 4
        if not best:
            raise OutOfReachError(f"no {units} pieces keep the conditions")
        return best

    def candidate(self, line: Polyline, request: Request) -> Candidate:
        accuracy, limits, end = self.accuracy, self.limits, self._exact_end()
        layers = None
        if self._needs_two_layers:
            slopes = [tail[0] if tail else line.slopes[-k, 0] for k, tail in enumerate(self.tails)]
            tails = slopes[0], slopes[1]
            layers = hinged(line, tails, limits.dtype) if all(self.tails) else None
            layers = layers or two_tailed(line, tails, accuracy, limits.dtype)
        elif limits.activation.ramp == (0, 1) and (
            any(self.tails) or (len(line.knots) <= limits.width + 1 and not limits.narrowest)
        ):
            layers = anchored(line, self._anchor(line, end), accuracy, limits.dtype, limits.weight)
        if layers is None:
            return polyline_candidate(line, request, "piecewise")
        return Candidate(Network(layers, limits.activation), "piecewise", unseen=1 + FINE / 8)

    def _anchor(self, line: Polyline, end: int | None) -> int:
        """The knot that the units face away from: rounding is least near it."""
        if end is not None:
            return end * (len(line.knots) - 1)
        sizes = (
            np.abs(line.values[:, 0])
            if self.accuracy.is_relative
            else np.abs(np.append(line.slopes[:, 0], line.slopes[-1]))
        )
        return int(sizes.argmin())


def corridor_attempts(request: Request) -> Attempts:
    corridor, units = Corridor(request), most_pieces(request)
    for margins in _MARGINS:
        corridor.local, corridor.overall, corridor.kept_back = margins
        line = corridor.of_size(units) if units else corridor.polyline(*corridor.samples(1.0), 1.0)
        if line is None:
            raise OutOfReachError(f"it needs more than {MAX_PIECES:,} linear pieces")
        outcome = yield corridor.candidate(line, request)
        if outcome.accepted:
            return
        found = [outcome.trial.worst.points[:, 0]]
        if outcome.unmet and outcome.unmet.point is not None:
            found.append(outcome.unmet.point)
        corridor.curve.hints = np.concatenate([corridor.curve.hints, *found])
