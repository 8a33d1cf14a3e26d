"""A continuous piecewise-linear function of one real variable."""

from dataclasses import dataclass

import numpy as np

from netwright.arrays import Array


@dataclass(frozen=True)
class Polyline:
    """From knots[k] to knots[k + 1] it is values[k] + slopes[k] * (x - knots[k]).

    `values` has a column for each output, or is flat for a table with one.
    """

    knots: Array
    values: Array

    @classmethod
    def through(cls, knots: Array, values: Array) -> "Polyline":
        """From knots in order, of which rounding may have made some equal."""
        distinct = np.diff(knots, prepend=-np.inf) > 0
        return cls(knots[distinct], values[distinct])

    def __call__(self, x: Array) -> Array:
        if self.values.ndim == 1:
            return np.interp(x, self.knots, self.values)
        return np.column_stack([np.interp(x, self.knots, v) for v in self.values.T])

    @property
    def slopes(self) -> Array:
        return (np.diff(self.values, axis=0).T / np.diff(self.knots)).T
