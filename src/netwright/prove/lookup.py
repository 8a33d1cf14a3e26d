"""A ReLU network of one variable as a table of lines in its dtype, with that table's error."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from netwright.arrays import EPS, Array, quiet
from netwright.model.network import Network
from netwright.model.polyline import Polyline
from netwright.model.problem import Problem
from netwright.prove.conditions import Conditions, Known
from netwright.prove.exact import line_beyond
from netwright.rigorous.pieces import linear_pieces
from netwright.rigorous.rounding import norm_up, up


@dataclass(frozen=True)
class Lookup:
    """From knots[k] on, a run gives slopes[k] * (x - origins[k]) + values[k], with a column for
    each output. Every number is one that the dtype holds, but for the two outer knots."""

    network: Network
    exact: Polyline
    exact_error: Array  # of that polyline, by output
    knots: Array
    origins: Array
    slopes: Array
    values: Array

    @cached_property
    def errors(self) -> Array:
        """For each piece: a bound on a run's distance from the exact network.

        The line and the network are both straight between the knots of either, so their gap is
        largest at one of those. With u the dtype's unit roundoff, a run adds u |s||x - o| for
        the difference and again for the product, u |y| for the sum, and u |s||x| for the input.
        """
        unit, x = np.finfo(self.network.dtype).eps / 2, np.union1d(self.knots, self.exact.knots)
        errors, steepest = np.zeros(self.slopes.shape), np.abs(self.slopes)
        steepest = np.maximum.reduce(
            [
                steepest,
                *(np.pad(steepest, ((1, 1), (0, 0)))[s] for s in (slice(2, None), slice(-2))),
            ]
        )
        sizes = np.abs(self.exact.values)
        for side in ("left", "right"):
            k = np.clip(np.searchsorted(self.knots, x, side) - 1, 0, len(errors) - 1)
            j = np.clip(np.searchsorted(self.exact.knots, x, side) - 1, 0, len(sizes) - 2)
            term = self.slopes[k] * (x - self.origins[k])[:, None]
            y = term + self.values[k]
            roundings = (1 + (self.origins[k] != 0))[:, None]
            run = unit * (roundings * np.abs(term) + np.abs(y) + steepest[k] * np.abs(x)[:, None])
            here = 2 * EPS * (np.abs(term) + 2 * sizes[j] + 2 * sizes[j + 1])  # this very check's
            np.maximum.at(errors, k, np.abs(y - self.exact(x)) + 1.001 * run + here)
        tiny = float(np.finfo(self.network.dtype).tiny)
        return norm_up(up(errors + self.exact_error + tiny * (1 + steepest)))

    def on_cells(self, lo: Array, hi: Array) -> Array:
        inner = self.knots[1:-1]
        first, last = (
            np.searchsorted(inner, lo[:, 0], "left"),
            np.searchsorted(inner, hi[:, 0], "right"),
        )
        spans = np.column_stack([first, last + 1]).ravel()
        return np.maximum.reduceat(np.append(self.errors, 0), spans)[::2]

    def keeps_relative_and_side(self, problem: Problem) -> bool:
        """Proved afresh, with this table's errors in place of the layers' rounding."""
        accuracy = replace(problem.accuracy, within=None)
        known = Known(float(self.errors.max()), on_cells=self.on_cells)
        return (
            Conditions(self.network, replace(problem, accuracy=accuracy), known).prove().upper <= 0
        )


def lookups(network: Network, problem: Problem) -> list[Lookup]:
    """With every origin at 0, which needs the least data; and with each at its piece's knot."""
    ((lo,), (hi,)), kind = problem.domain.box, network.dtype
    assert network.activation.ramp
    line, error = linear_pieces(network.layers, network.activation.ramp, lo, hi)

    def stored(values: Array) -> Array:
        return values.astype(kind).astype(float)

    with quiet():
        inner = stored(line.knots[1:-1])
        apart = np.diff(inner, prepend=lo) > 8 * np.finfo(kind).eps * np.abs(inner)
        knots = np.concatenate([[lo], inner[apart & (inner < hi)], [hi]])
        heights = line(knots)
        slopes, found = stored(Polyline(knots, heights).slopes), []
        middles = knots[:-1] / 2 + knots[1:] / 2
        for origins in (np.zeros(len(middles)), stored(knots[:-1])):
            values = stored(line(middles) - slopes * (middles - origins)[:, None])
            for k, end in ((0, lo), (-1, hi)):
                if problem.endless[k]:  # a tail is exactly the network's own line
                    origins[k] = 0
                    slopes[k], values[k] = (stored(a) for a in line_beyond(network, end)[:2])
            found.append(Lookup(network, line, error, knots, origins, slopes.copy(), values))
    return found
