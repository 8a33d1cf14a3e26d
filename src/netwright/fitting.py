"""`fit`: a network from measurements."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.approximate import regression, segmented
from netwright.approximate.circuit import circuits
from netwright.approximate.kit import Kit
from netwright.approximate.piecewise import MAX_PIECES
from netwright.approximate.ramps import Polyline
from netwright.arrays import Array, quiet, reproducible, round_up
from netwright.bound.polyline import linear_pieces
from netwright.certificate import Compiled, Errors, FitReport
from netwright.compiler import choose_activation
from netwright.errors import (
    InputError,
    OutOfReachError,
    ToleranceError,
    check_count,
    check_tolerance,
)
from netwright.expr.evaluate import evaluate
from netwright.lower.limits import Limits
from netwright.network import Network
from netwright.one_variable import lower_polyline
from netwright.problem import Problem
from netwright.program import Program
from netwright.prove.certify import on_samples
from netwright.samples import Samples
from netwright.search import Search, total


def _errors(fitted: Array, y: Array) -> Errors:
    misses = np.linalg.norm(fitted - y, axis=1)
    ratio = (misses @ misses + 1e-300) / (np.sum(np.abs(y) ** 2) + 1e-300)
    return Errors(
        float(np.mean(misses**2) ** 0.5), float(misses.max()), 10 * math.log10(ratio + 1e-300)
    )


def _result(
    network: Network, problem: Problem, method: str, samples: Samples, held_out: Array | None
) -> Compiled:
    x, y = samples.x, samples.y
    unseen = None if held_out is None else _errors(held_out, y[samples.held])
    if method == "piecewise" and network.depth == 2 and len(x) * network.units > 2e9:
        assert network.activation.ramp  # running every unit at every sample would be quadratic
        pieces = linear_pieces(network.layers, network.activation.ramp, x.min(), x.max())
        fitted = Polyline(pieces.knots, pieces.values)(x[:, 0])
    else:
        fitted = network(x)
    report = FitReport(len(x), _errors(fitted, y), unseen, samples.taps, (x, y))
    return Compiled(
        network, on_samples(network, problem, x, y, fitted), problem, method, None, report
    )


def _gates(x: Array, y: Array, tol: float) -> tuple[Array, Array, Array]:
    """Each distinct x, with its lowest and highest y."""
    distinct, order, starts = segmented.grouped(x, y)
    low, high = np.minimum.reduceat(y[order], starts), np.maximum.reduceat(y[order], starts)
    k, column = np.unravel_index((high - low).argmax(), low.shape)
    spread = high[k, column] - low[k, column]
    if spread > 2 * tol:
        rows = np.flatnonzero(x == distinct[k])
        first, second = sorted(rows[[y[rows, column].argmin(), y[rows, column].argmax()]])
        raise ToleranceError(
            f"Rows {first} and {second} (counting from 0) share x = {distinct[k]:g}, and their y "
            f"differ by {spread:.3g}, over twice tol. Raise tol above {round_up(spread / 2)}, or "
            "fit with units.",
            point=distinct[k : k + 1],
        )
    return distinct, low, high


def _extended(line: Polyline, problem: Problem) -> Polyline:
    """The end pieces, continued across the domain's margin."""
    knots, values, ends = line.knots.copy(), line.values.copy(), [0, -1]
    knots[ends] = np.concatenate(problem.domain.box)
    values[ends] += line.slopes[ends] * (knots - line.knots)[ends, None]
    return Polyline(knots, values)


def _fit_polyline(
    samples: Samples, problem: Problem, limits: Limits, units: int | None
) -> Compiled:
    x, y, held, tol = samples.x[:, 0], samples.y, samples.held, problem.tol

    def polyline(rows: Any, pieces: int | None, aim: float, effort: float) -> Polyline:
        if tol:
            return _extended(segmented.within_samples(*_gates(x[rows], y[rows], tol), aim), problem)
        return _extended(segmented.least_squares(x[rows], y[rows], pieces, effort), problem)

    aim, held_out = (tol or 0) * (1 - 1e-6), None
    for _ in range(5):
        line = polyline(slice(None), units, aim, 1.0)
        if held_out is None and held.any() and np.ptp(x[~held]) > 0:
            blind = polyline(~held, len(line.knots) - 1, aim, 0.1)
            held_out = blind(x[held])
        try:
            network = lower_polyline(line, problem, limits)[0]
        except OutOfReachError as error:
            raise ToleranceError(
                f"The fit has {len(line.knots) - 1} pieces, and {error}. Raise max_width or "
                "max_depth, or ask for fewer units."
            ) from None
        result = _result(network, problem, "piecewise", samples, held_out)
        if not tol or total(result) <= tol:
            break
        aim = max(aim - 1.5 * (total(result) - tol), aim / 2)
    return result


def _lower(model: regression.Polynomial, offset: Array, accuracy: float, limits: Limits) -> Network:
    """The polynomial as a network, within `accuracy` of it if possible."""
    roots, domain = model.formulas(offset), model.domain
    problem = Problem(
        domain, accuracy, function=lambda x: evaluate(roots, list(x.T)), label="a polynomial"
    )

    def route(kit: Kit, _: Problem, tol: float) -> Iterator[Program]:
        return circuits(kit, roots, domain, tol)

    values, search = len(domain.regions) + len(roots), Search(problem, limits)
    widths: list[float] = [limits.width]
    if limits.width == limits.depth == math.inf and (
        limits.narrowest or limits.activation.is_complex
    ):
        widths = [*range(values + (1 if limits.narrowest else 4), values + 6), 2 * values + 5]
    for width in widths:
        if not search.succeeded:
            search.limits = replace(limits, width=width)
            search.attempt("polynomial", route)
    if not search.best or total(search.best) > max(5 * accuracy, 0.01 * problem.size):
        cause = search.obstacles.get("polynomial", "its network is too inexact")
        raise ToleranceError(
            f"The fit is a polynomial of {len(model.terms)} terms, and {cause}. Raise max_width "
            "or max_depth, use float64, or choose another activation."
        )
    return search.best.network


def _fit_polynomial(samples: Samples, problem: Problem, limits: Limits) -> Compiled:
    x, held, tol = samples.x, samples.held, problem.tol
    offset = samples.y.mean(axis=0)
    y = samples.y - offset
    blind = regression.choose_terms(samples.domain, x, y, held, tol)

    def worst(model: regression.Polynomial) -> float:
        return float(np.linalg.norm(model(x) - y, axis=1).max())

    low, count = 0, len(blind.terms)
    while tol and low + 1 < count:  # the shortest prefix within tol, by bisection
        middle = (low + count) // 2
        low, count = (
            (low, middle) if worst(blind.refitted(x, y, middle)) <= 0.9 * tol else (middle, count)
        )
    blind = blind.refitted(x[~held], y[~held], count) if tol else blind
    model = blind.refitted(x, y)
    # A twentieth of the residual adds a hundredth of a decibel to it.
    accuracy = max(0.05 * _errors(model(x), y).rms, limits.eps**0.4 * np.abs(y).max(), 1e-100)
    if tol and worst(model) < tol:
        accuracy = (tol - worst(model)) / 2
    network = _lower(model, offset, accuracy, limits)
    held_out = None
    if held.any():  # the blind fit's values, with what lowering adds to them
        held_out = blind(x[held]) + network(x[held]) - model(x[held])
    return _result(network, problem, "polynomial", samples, held_out)


def fit_samples(
    samples: Samples,
    tol: Any,
    units: Any,
    activation: Any,
    max_width: Any,
    max_depth: Any,
    dtype: Any,
) -> Compiled:
    if tol is not None and units is not None:
        raise InputError("Give tol or units, not both. With neither, the data choose the size.")
    units = None if units is None else check_count(units, "units")
    tol = None if tol is None else check_tolerance(tol)
    problem = Problem(samples.domain, tol, label=f"{len(samples.x):,} samples")
    is_complex = np.iscomplexobj(samples.x) or np.iscomplexobj(samples.y)
    limits = Limits.of(choose_activation(activation, is_complex), dtype, max_width, max_depth)
    with reproducible(), quiet():
        if samples.domain.dimension == 1 and limits.activation.ramp:
            result = _fit_polyline(samples, problem, limits, units and min(units, MAX_PIECES))
        elif units:
            raise InputError(
                "units needs one real variable and an activation like relu. Give tol, or neither."
            )
        else:
            result = _fit_polynomial(samples, problem, limits)
    if tol and not total(result) <= tol:
        point = result.certificate.worst_point
        raise ToleranceError(
            f"tol={tol:g} was not reached: the best fit misses the sample at "
            f"{samples.domain.show(point)} by {round_up(total(result))}. Raise tol, or leave it "
            "out for a least-squares fit.",
            result,
            point,
        )
    rounding, size = result.certificate.rounding, np.abs(samples.y - samples.y.mean(axis=0)).max()
    if not tol and rounding > max(0.1 * size, 1e3 * limits.eps * np.abs(samples.y).max(), 1e-100):
        raise ToleranceError(
            f"Rounding in {limits.dtype} may add {round_up(rounding)} to a fit whose samples vary "
            f"by {size:.3g}. Subtract any large offset from x, or use float64.",
            result,
        )
    return result


def fit(
    x: Any,
    y: Any,
    *,
    tol: float | None = None,
    units: int | None = None,
    taps: int = 1,
    activation: Any = None,
    max_width: int | str | None = None,
    max_depth: int | None = None,
    dtype: Any = "float64",
) -> Compiled:
    """Build a network from samples, one a row. Its certificate speaks of those samples only.

    With `tol`, the smallest network found within it at every sample. With `units`, the least
    squared error for that size. With neither, the data choose. `taps` adds delayed copies of x.
    """
    return fit_samples(Samples.of(x, y, taps), tol, units, activation, max_width, max_depth, dtype)
