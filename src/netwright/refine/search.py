"""The search for a shape: a ladder of sizes, with a race between starts on each rung."""

import math

import numpy as np

from netwright import progress
from netwright.arrays import NONZERO
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.refine.bits import quantise
from netwright.refine.dense import Dense
from netwright.refine.fit import PEAK, Fit
from netwright.refine.pool import Pool
from netwright.refine.terrain import terrain

_MOST_PARAMETERS = 800  # a step costs their cube
_RUNGS = (1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 30, 36, 42, 48, 60, 75)  # units
_AIMLESS_WORK = 4e11  # operations, some fifteen seconds, for the least error of a given size
_CHUNK = 50  # steps between two looks at a fit's progress

Hidden = tuple[int, ...]  # the hidden layers' units


def even_split(units: int, layers: int) -> Hidden:
    return tuple((units + k) // layers for k in reversed(range(layers)))


class Ladder:
    """Its effort is counted in operations and not in seconds, so its results repeat."""

    def __init__(self, problem: Problem, limits: Limits) -> None:
        self.problem, self.limits, self.terrain = problem, limits, terrain(limits.activation)
        self.pool = Pool(problem, self.terrain.parts, shifted=limits.weight == math.inf)
        self.rng, self.fits = np.random.default_rng(0), list[Fit]()

    @property
    def work(self) -> float:
        return sum(fit.solver.work for fit in self.fits)

    def dense(self, shape: Hidden) -> Dense:
        return Dense(self.terrain, (len(self.problem.domain.regions), *shape, self.problem.outputs))

    def shapes(self, units: int) -> list[Hidden]:
        """The few shallowest that fit the limits. One hidden layer suits only small problems."""
        domain, least = self.problem.domain, max(math.ceil(units / self.limits.width), 1)
        bottleneck = min(len(domain.regions) + 1, 3, self.limits.width)
        depths = [least, *(d for d in range(least + 1, 4) if units >= d * bottleneck)]
        found = [even_split(units, depth) for depth in depths if depth < self.limits.depth]
        large = units > 8 and domain.dimension > 1 and not self.terrain.rounded
        if least == 1 and len(found) > 1 and large:
            found = found[1:]
        return [shape for shape in found if self.dense(shape).parameters <= _MOST_PARAMETERS]

    def rungs(self, most_weights: float = math.inf) -> list[int]:
        """The sizes that have a shape within the limits, and with fewer weights than this."""
        most = min(self.limits.units or math.inf, self.limits.width * (self.limits.depth - 1))
        rungs = [units for units in _RUNGS if units < most]
        if most < math.inf:
            rungs.append(int(most))
        parameters = most_weights * self.terrain.parts
        return [
            u for u in rungs if any(self.dense(s).parameters < parameters for s in self.shapes(u))
        ]

    def race(self, shapes: list[Hidden], starts: int, steps: int, parent: Fit | None) -> Fit:
        """Successive halving."""
        fits = [
            Fit(
                self.pool,
                self.dense(shapes[k % len(shapes)]),
                self.rng,
                self.limits,
                parent.solver if parent else None,
            )
            for k in range(starts)
        ]
        self.fits += fits
        while len(fits) > 1:
            for fit in fits:
                fit.advance(steps)
            fits = sorted(fits, key=lambda fit: fit.rms)[: len(fits) // 2]
        return fits[0]

    def pursue(self, fit: Fit, goal: float, chunks: int) -> None:
        """Fit on while the goal is in reach at the present rate, and then reweight."""
        for left in range(chunks, 0, -1):
            before = fit.rms
            if fit.rms * 1.5 * PEAK <= goal or (not goal and self.work > _AIMLESS_WORK):
                break
            fit.advance(_CHUNK)
            if (
                fit.rms * PEAK * (fit.rms / (before + NONZERO)) ** (left / 2) > goal > 0
                or fit.rms > 0.995 * before
            ):
                break
            if fit.rms < 4 * goal or not goal:
                fit.measure()
        if fit.rms * 0.8 * PEAK <= goal or not goal:
            fit.polish(goal, 40)

    def heirs(self, units: int, parent: Fit) -> list[Hidden]:
        """The shapes that a fit can grow into: those with as many layers, and none narrower."""
        if self.terrain.rounded or self.limits.bits:  # annealing or rounding would undo its fit
            return []
        old = parent.solver.dense.sizes[1:-1]
        return [
            s for s in self.shapes(units) if len(s) == len(old) and min(np.subtract(s, old)) >= 0
        ]

    def on_rung(self, units: int, goal: float, effort: float, parent: Fit | None = None) -> Fit:
        """The best fit found with this many units. A `goal` of 0 asks for the least error."""
        shapes, bits = self.heirs(units, parent) if parent else self.shapes(units), self.limits.bits
        starts = round(effort * (8 if self.terrain.rounded else 4))
        fit = self.race(shapes, max(starts, len(shapes)), 6 if self.terrain.rounded else 30, parent)
        progress.report(f"refine: {units} units, RMS error {fit.rms * self.pool.scale:.1e}")
        self.pursue(fit, goal / 3 if bits else goal, round(20 * effort))
        if bits and (fit.rms * PEAK <= goal or not goal):
            quantise(fit, bits)
            fit.polish(goal, 20)
        elif bits:
            fit.error, fit.polished = math.inf, False
        return fit
