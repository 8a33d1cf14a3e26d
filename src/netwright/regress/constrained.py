"""Least squares for a polyline's values, when it must keep a range, points and a shape."""

import math
from typing import Any

import numpy as np

from netwright.arrays import NONZERO, Array
from netwright.errors import require
from netwright.model.accuracy import Accuracy
from netwright.model.polyline import Polyline


def _hats(knots: Array, x: Array) -> tuple[Array, Array]:
    """Each x lies this share of the way along this piece."""
    piece = np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)
    return piece, (x - knots[piece]) / (knots[piece + 1] - knots[piece])


def _constraints(knots: Array, accuracy: Accuracy, margin: float) -> tuple[Array, Array]:
    """G and h, for G v >= h on the knots' values v."""
    identity, rows, limits = np.eye(len(knots)), [np.zeros((0, len(knots)))], [np.zeros(0)]
    slopes = np.diff(identity, axis=0) / np.diff(knots)[:, None]
    signed = {
        "increasing": slopes,
        "decreasing": -slopes,
        "convex": np.diff(slopes, axis=0),
        "concave": -np.diff(slopes, axis=0),
    }
    for shape in accuracy.shape:
        rows.append(signed[shape] / np.abs(signed[shape]).max(axis=1, initial=NONZERO)[:, None])
        limits.append(np.zeros(len(rows[-1])))
    for sign, end in zip((1, -1), accuracy.within or (), strict=False):
        if math.isfinite(end):
            rows.append(sign * identity)
            limits.append(np.full(len(knots), sign * end + margin))
    return np.vstack(rows), np.concatenate(limits)


def constrained(knots: Array, x: Array, y: Array, accuracy: Accuracy, margin: float) -> Polyline:
    """With these knots. `margin` keeps the values inside `within`, for rounding.

    The pins are eliminated, and what is left is Lawson and Hanson's least-distance problem,
    whose dual is a nonnegative least-squares one.
    """
    from scipy import linalg, optimize, sparse

    def design(points: Array) -> Any:
        piece, share = _hats(knots, points)
        entries = (
            np.append(1 - share, share),
            (np.tile(np.arange(len(points)), 2), np.append(piece, piece + 1)),
        )
        return sparse.csr_array(entries, (len(points), len(knots)))

    lo, hi = accuracy.within or (-math.inf, math.inf)
    at, wanted = np.array(accuracy.through).reshape(-1, 2).T
    pins, wanted = design(at).toarray(), np.clip(wanted, lo + 2 * margin, hi - 2 * margin)
    base = np.linalg.lstsq(pins, wanted)[0] if len(at) else np.zeros(len(knots))
    free = linalg.null_space(pins) if len(at) else np.eye(len(knots))
    scale = float(np.abs(y).max()) + NONZERO
    require(
        np.allclose(pins @ base, wanted, rtol=0, atol=1e-12 * scale),
        "too few pieces meet every point",
    )
    if not free.size:
        return Polyline(knots, base[:, None])
    matrix, steps = design(x), np.diff(np.eye(len(knots)), axis=0)
    gram = (matrix.T @ matrix).toarray() + 1e-7 * steps.T @ steps  # an empty piece stays flat
    root = linalg.cholesky(free.T @ gram @ free)
    spread = linalg.solve_triangular(root, free.T, trans="T").T  # v = best + spread @ z costs |z|^2
    best = base + spread @ (spread.T @ (matrix.T @ y - gram @ base))
    rows, limits = _constraints(knots, accuracy, margin)
    if len(rows):
        dual = np.vstack([(rows @ spread).T, (limits - rows @ best) / (scale * len(x) ** 0.5)])
        unit = np.eye(len(dual))[-1]
        residual = dual @ optimize.nnls(dual, unit, maxiter=30 * dual.shape[1])[0] - unit
        require(abs(residual[-1]) > 1e-12, "no such polyline keeps every condition")
        best = best - spread @ residual[:-1] / residual[-1] * scale * len(x) ** 0.5
    return Polyline(knots, np.clip(best, lo + margin, hi - margin)[:, None])
