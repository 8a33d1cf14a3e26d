"""Weights of few bits: round the most sensitive ones, let the others make up for it, and repeat."""

import numpy as np

from netwright.model.limits import bit_step
from netwright.refine.fit import Fit

_SHARE = 12  # one in this many of the free weights is rounded at a time
_STEPS = 4  # of refitting after each round
_HEADROOM = 1.15  # the grid may end this far short of the largest weight, which is then clipped


def quantise(fit: Fit, bits: int) -> None:
    """Leaves each layer's stored weights on its own grid, and only the biases free."""
    solver, factors = fit.solver, fit.pool.scaling.units_of(fit.solver.dense)
    grid, free = np.zeros(len(factors)), np.ones(len(factors), bool)
    for stored, steps in zip(*map(solver.dense.split, (solver.w * factors, grid)), strict=True):
        steps[..., :-1] = bit_step(stored[..., :-1] / _HEADROOM, bits)
    grid /= factors
    solver.limit(np.where(grid > 0, (2 ** (bits - 1) - 1) * grid, np.inf))
    fit.advance(3 * _STEPS)
    while len(waiting := np.flatnonzero(free & (grid > 0))):
        effect = solver.sensitivity[waiting] * grid[waiting] ** 2
        chosen = waiting[np.argsort(-effect, kind="stable")[: 1 + len(waiting) // _SHARE]]
        solver.w = solver.w.copy()
        most = np.floor(np.broadcast_to(solver.ceiling, grid.shape)[chosen] / grid[chosen] + 1e-9)
        solver.w[chosen] = (
            np.clip(np.round(solver.w[chosen] / grid[chosen]), -most, most) * grid[chosen]
        )
        free[chosen] = False
        solver.free, solver.damping = np.flatnonzero(free), max(solver.damping, 1e-8)
        fit.advance(_STEPS)
