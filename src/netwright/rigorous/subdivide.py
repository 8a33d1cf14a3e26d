"""A sharper bound on Taylor models: their polynomials, expanded again on parts of each cell.

Where the remainder is small, only the bound on the polynomial keeps a cell open, or a corner that
lies outside the domain. Halving the polynomial costs a hundredth of enclosing a network anew.
"""

import math
from functools import cache

import numpy as np

from netwright.arrays import EPS, Array, norm
from netwright.model.domain import Domain
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import norm_up, up
from netwright.rigorous.taylor import TaylorModel, basis

_ORDER = 4  # terms of a higher degree join the remainder: the gap of a good fit has hardly any
_HALVINGS = 4  # of each side, at most
_MOST_PARTS = 48  # of a cell that are open at once; with more, a new enclosure is cheaper


@cache
def _halving(dimension: int, order: int, axis: int) -> Array:
    """For each half, the exact matrix that puts (s - 1) / 2 or (s + 1) / 2 for this coordinate."""
    monomials = [tuple(m) for m in basis(dimension, order).exponents.T.tolist()]
    matrices = np.zeros((2, len(monomials), len(monomials)))
    for row, m in enumerate(monomials):
        for k in range(m[axis] + 1):
            column = monomials.index((*m[:axis], k, *m[axis + 1 :]))
            matrices[:, row, column] = np.array([-1, 1]) ** (m[axis] - k) * math.comb(m[axis], k)
        matrices[:, row] /= 2 ** m[axis]
    return matrices


def subdivided(
    models: list[TaylorModel], domain: Domain, lo: Array, hi: Array, goal: float
) -> Array:
    """For each cell, a bound of at most `goal` on the models' Euclidean norm in the domain, or
    infinity. On a part, each model is at most its remainder plus its coefficients' sizes.

    No halving raises the sum of those sizes, and each errs by at most (order + 2) EPS times it.
    """
    order, steps = min(models[0].basis.order, _ORDER), _HALVINGS * domain.dimension
    whole = np.stack([m.coefficients.T for m in models], axis=1)  # by cell, model and monomial
    parts, dropped = np.split(whole, [basis(domain.dimension, order).degrees.size], axis=2)
    remainder = np.column_stack([m.remainder for m in models]) + np.abs(dropped).sum(axis=2)
    remainder = up(remainder + steps * (order + 2) * EPS * np.abs(parts).sum(axis=2))
    centre, half = (a.reshape(lo.shape) for a in IntervalArray(lo.ravel(), hi.ravel()).ball())
    owner, upper = np.arange(len(lo)), np.zeros(len(lo))
    for step in range(steps + 1):
        # The slack covers the rounding of the parts' centres.
        reach = half[owner]
        inside = domain.meets(centre - reach, centre + reach, (32 + 2 * steps) * EPS)
        bound = norm_up(up(np.abs(parts).sum(axis=2) + remainder[owner]))
        done = inside & (bound <= goal)
        np.maximum.at(upper, owner[done], bound[done])
        waiting = inside & ~done
        stuck = waiting & ~(norm(np.abs(parts[..., 0]) + remainder[owner]) < goal)
        upper[owner[stuck][domain.meets(centre[stuck], centre[stuck])]] = np.inf
        upper[np.bincount(owner[waiting], minlength=len(lo)) > _MOST_PARTS * (step < steps)] = (
            np.inf
        )
        waiting &= upper[owner] < np.inf
        if not waiting.any():
            break
        axis, parts = step % domain.dimension, parts[waiting]
        halves = parts.reshape(-1, parts.shape[2]) @ _halving(domain.dimension, order, axis)
        parts, half[:, axis] = halves.reshape(-1, *parts.shape[1:]), half[:, axis] / 2
        owner, centre = np.tile(owner[waiting], 2), np.tile(centre[waiting], (2, 1))
        centre[:, axis] += np.repeat([-1, 1], len(owner) // 2) * half[owner, axis]
    return upper
