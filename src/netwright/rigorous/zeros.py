"""A search for zeros. It only suggests places: whoever uses one checks it."""

from fractions import Fraction

import numpy as np

from netwright.arrays import NONZERO, Array, quiet
from netwright.expr.graph import Expr
from netwright.model.domain import Domain
from netwright.rigorous.enclose import enclose
from netwright.rigorous.supremum import grid, split
from netwright.rigorous.taylor import TaylorModel

_BEAM = 48  # cells kept a round: a zero set may be a whole curve


def zeros(e: Expr, domain: Domain) -> Array:
    """Coordinates of some zeros of a real graph. Unused variables take a generic value."""
    used = [k for k, c in enumerate(domain.columns) if e.variables & set(range(c.start, c.stop))]
    kept = [j for k in used for j in range(domain.columns[k].start, domain.columns[k].stop)]
    part = Domain(tuple(domain.regions[k] for k in used))
    sides, reach = part.box[1] - part.box[0], np.maximum(np.abs(part.box[0]), np.abs(part.box[1]))
    lo, hi = grid(part, 0)
    for _ in range(40 * part.dimension):
        inputs = dict(zip(kept, TaylorModel.coordinates(lo, hi, 1), strict=True))
        (model,) = enclose([e], [inputs.get(j, inputs[kept[0]]) for j in range(kept[-1] + 1)])
        with quiet():
            possible = np.flatnonzero((model.range.lo <= 0) & (model.range.hi >= 0))
            offset = np.abs(model.coefficients[0]) / (model.norm + model.remainder + NONZERO)
        # Cells that surely hold a zero come first, then those whose centre is nearest to one.
        sure = model.norm - 2 * np.abs(model.coefficients[0]) > model.remainder
        possible = possible[np.lexsort((offset[possible], ~sure[possible]))[:_BEAM]]
        lo, hi = lo[possible], hi[possible]
        if np.all(hi - lo <= 2.0**-51 * reach):
            break
        lo, hi = split((lo, hi), part, 3 if len(lo) > 8 else 6)
    centres = lo / 2 + hi / 2
    centres = centres[np.unique(np.round(centres / sides, 7), axis=0, return_index=True)[1]]
    found = np.repeat(
        domain.coordinates(domain.at(np.full((1, domain.dimension), 0.618))), len(centres), 0
    )
    found[:, kept] = centres
    return found


def simplest(point: Array, domain: Domain) -> list[Fraction]:
    """The point, with each coordinate that is within rounding of a simple fraction made one."""
    reach = np.maximum(np.abs(domain.box[0]), np.abs(domain.box[1]))
    simple = [Fraction(x).limit_denominator(10**5) for x in point.tolist()]
    return [
        q if abs(q - x) <= 2.0**-48 * r else Fraction(x)
        for q, x, r in zip(simple, point.tolist(), reach, strict=True)
    ]
