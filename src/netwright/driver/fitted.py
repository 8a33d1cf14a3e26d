"""The routes for samples."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from netwright.approximate.circuit.build import circuits
from netwright.approximate.neuron import Neuron
from netwright.approximate.sources import Draft, Trouble
from netwright.approximate.univariate.anchored import anchored
from netwright.approximate.univariate.piecewise import MAX_PIECES
from netwright.approximate.univariate.shaped import Gates, through_gates
from netwright.arrays import Array, norm, quiet, round_up
from netwright.driver.constructed import Construction
from netwright.driver.loop import FRAGILE_COST, search
from netwright.driver.outcome import Attempts, Log, Route
from netwright.driver.plan import has_polylines
from netwright.driver.request import Candidate, Request
from netwright.driver.univariate import polyline_candidate
from netwright.errors import OutOfReachError, ToleranceError
from netwright.expr.evaluate import evaluate
from netwright.lower.limiter import limited
from netwright.measure.errors import at_samples
from netwright.model.accuracy import Accuracy
from netwright.model.activation import as_activation
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.model.polyline import Polyline
from netwright.model.problem import Problem
from netwright.model.target import Function
from netwright.regress import segmented, sparse
from netwright.regress.amplifier import fit_amplifier, suits
from netwright.regress.constrained import constrained
from netwright.regress.corners import with_corners
from netwright.regress.dense import fit_dense
from netwright.regress.samples import Samples
from netwright.result.report import FitReport, Residuals

_MARGINS = (0.3, 0.1, 0.03)  # of each region's radius: how far outside a fit may be called
_CORNER_SHARE = 0.15  # of a fit's error, for its polylines: they add a hundredth to it
_CORNER_NOISE = 1e-3  # smooth units that cancelled each other would need very fine polylines
_CLEAR_WIN = 0.85  # a polynomial's network is far larger, so it must cut the error to this share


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
    """The end pieces, continued across the domain. One that would run wild turns flat."""
    samples, ends = problem.goal, [0, -1]
    assert isinstance(samples, Samples)
    knots, values, far = line.knots.copy(), line.values.copy(), np.concatenate(problem.domain.box)
    slopes, room = line.slopes[ends], np.ptp(samples.y, axis=0).max()
    with quiet():
        reach = np.nan_to_num(room / np.abs(slopes).max(axis=1), nan=np.inf)
    knots[ends] = (
        far
        if samples.extent is samples.domain
        else np.clip(far, knots[ends] - reach, knots[ends] + reach)
    )
    values[ends] += slopes * (knots - line.knots)[ends, None]
    return Polyline.through(
        np.concatenate([far[:1], knots, far[1:]]), values[[0, *range(len(values)), -1]]
    )


def _reported(candidate: Candidate, samples: Samples, held_out: Array | None) -> Candidate:
    """`held_out` has the values, at the held samples, of the same fit made without them."""
    training = Residuals.of(at_samples(candidate.network, samples.x), samples.y)
    unseen = None if held_out is None else Residuals.of(held_out, samples.y[samples.held])
    margin = next((m for m in _MARGINS if samples.is_tame(candidate.network, m)), 0.0)
    report = FitReport(len(samples.x), training, unseen, samples.taps, samples.lookahead, margin)
    return Candidate(candidate.network, candidate.method, report=report, unseen=1.0)


def _polyline_attempts(request: Request, samples: Samples) -> Attempts:
    problem, units = request.problem, request.limits.units
    x, y, held, tol = samples.x[:, 0], samples.y, samples.held, problem.tol

    def polyline(rows: Array | slice, pieces: int | None, effort: float) -> Polyline:
        if tol:
            return _extended(segmented.within_samples(*_gates(x[rows], y[rows], tol), aim), problem)
        return _extended(segmented.least_squares(x[rows], y[rows], pieces, effort), problem)

    aim, held_out = (tol or 0) * (1 - 1e-6), None
    for _ in range(5):
        line = polyline(slice(None), units and min(units, MAX_PIECES), 1.0)
        if units and len(line.knots) > units + 1:  # a flat end took a piece
            line = polyline(slice(None), max(units - 2, 1), 1.0)
        if held_out is None and held.any() and np.ptp(x[~held]) > 0:
            held_out = polyline(~held, len(line.knots) - 1, 0.1)(x[held])
        outcome = yield _reported(polyline_candidate(line, request, "piecewise"), samples, held_out)
        if outcome.accepted or not tol:
            return
        aim = max(aim - 1.5 * (outcome.result.certificate.total - tol), aim / 2)  # for rounding


def _conditioned_attempts(request: Request, samples: Samples) -> Attempts:
    problem, limits, accuracy = request.problem, request.limits, request.problem.accuracy
    x, y, held, tol = samples.x[:, 0], samples.y, samples.held, problem.tol

    def within_tol(rows: Array | slice, margin: float) -> Polyline:
        assert tol
        at, least, most = _gates(x[rows], y[rows], tol)
        grid = np.union1d(at, [*dict(accuracy.through), *np.concatenate(problem.domain.box)])
        # Away from the samples, the corridor is only kept from going wild.
        room = np.where(np.isin(grid, at), tol - margin, tol + np.ptp(y))
        low = accuracy.corridor(np.interp(grid, at, most[:, 0]), room, margin)[0]
        high = accuracy.corridor(np.interp(grid, at, least[:, 0]), room, margin)[1]
        lo, hi = accuracy.within or (-math.inf, math.inf)
        pins = [(at, min(max(value, lo + margin), hi - margin)) for at, value in accuracy.through]
        line = through_gates(Gates(grid, low, high).pinned(pins), accuracy.shape, 2 * len(grid))
        assert line
        return line

    def least_squares(rows: Array | slice, margin: float, effort: float) -> Polyline:
        knots = _extended(
            segmented.least_squares(x[rows], y[rows], limits.units, effort), problem
        ).knots
        pins = np.array([at for at, _ in accuracy.through])
        # A piece holds two points at most, and cannot run on past one at the edge of the range.
        forced = [
            at
            for at, value in accuracy.through
            if value in (accuracy.within or ())
            or np.bincount(np.searchsorted(knots, pins)).max() > 2
        ]
        forced = [at for at in forced if knots[0] < at < knots[-1]]
        if limits.units and forced:
            fewer = max(limits.units - len(forced), 1)
            knots = _extended(
                segmented.least_squares(x[rows], y[rows], fewer, effort), problem
            ).knots
        return constrained(np.union1d(knots, forced), x[rows], y[rows, 0], accuracy, margin)

    for roundings in (30, 300, 3000):
        margin, held_out = roundings * limits.eps * problem.size, None
        line = within_tol(slice(None), margin) if tol else least_squares(slice(None), margin, 1.0)
        if held.any() and np.ptp(x[~held]) > 0:
            held_out = (within_tol(~held, margin) if tol else least_squares(~held, margin, 0.1))(
                x[held]
            )
        candidate = polyline_candidate(line, request, "piecewise")
        if candidate.network.depth == 2:
            anchor = int(np.abs(line.slopes).argmin())
            layers = anchored(line, anchor, accuracy, limits.dtype, limits.weight)
            candidate = Candidate(Network(layers, limits.activation), "piecewise")
        if (yield _reported(candidate, samples, held_out)).accepted:
            return


def _lower(model: sparse.Polynomial, offset: Array, accuracy: float, limits: Limits) -> Network:
    """The polynomial as a network, within `accuracy` of it if possible."""
    roots, domain = model.formulas(offset), model.domain
    goal = Function(domain, "a polynomial", lambda x: evaluate(roots, list(x.T)))
    problem, log = Problem(goal, Accuracy(accuracy)), Log()

    def source(neuron: Neuron, _: Problem, tol: float, _trouble: Trouble) -> Iterator[Draft]:
        return map(Draft, circuits(neuron, roots, domain, tol))

    routes = Construction(problem).routes(limits, [("polynomial", source)])
    search(Request(problem, limits), log.until_accepted(routes), log)
    if log.best and log.best.result.certificate.total <= max(5 * accuracy, 0.01 * problem.size):
        return log.best.result.network
    cause = log.obstacles.get("polynomial", "its network is too inexact")
    raise OutOfReachError(f"the fit has {len(model.terms)} terms, and {cause}")


def _polynomial_attempts(request: Request, samples: Samples, rival: FitReport | None) -> Attempts:
    x, held, tol = samples.x, samples.held, request.problem.tol
    offset = samples.y.mean(axis=0)
    y = samples.y - offset
    blind = sparse.choose_terms(samples.domain, x, y, held, tol)

    if rival and rival.held_out:
        share = _CLEAR_WIN if request.limits.activation.ramp else 1 / FRAGILE_COST
        wins = Residuals.of(blind(x[held]), y[held]).rms < share * rival.held_out.rms
        if not (wins and samples.is_tame(lambda points: blind(points) + offset, _MARGINS[-1])):
            return

    def worst(model: sparse.Polynomial) -> float:
        return float(norm(model(x) - y).max())

    if tol:  # the shortest prefix of the terms that is within tol
        counts = range(1, len(blind.terms))
        count = bisect.bisect_left(
            counts, True, key=lambda k: worst(blind.refitted(x, y, k)) <= 0.9 * tol
        )
        blind = blind.refitted(x[~held], y[~held], count + 1)
    model = blind.refitted(x, y)
    # A twentieth of the residual adds a hundredth of a decibel to it.
    floor = request.limits.eps**0.4 * np.abs(y).max()
    accuracy = max(0.05 * Residuals.of(model(x), y).rms, floor, 1e-100)
    if tol and worst(model) < tol:
        accuracy = (tol - worst(model)) / 2
    network, held_out = _lower(model, offset, accuracy, request.limits), None
    if request.problem.accuracy.within:
        network = limited(network, *request.problem.accuracy.within)
    if held.any():  # the blind fit's values, with what lowering adds to them
        held_out = blind(x[held]) + network(x[held]) - model(x[held])
    yield _reported(Candidate(network, "polynomial"), samples, held_out)


def _dense_attempts(request: Request, samples: Samples) -> Attempts:
    limits, within = request.limits, request.problem.accuracy.within
    if within:  # the limiter takes two more layers
        units = limits.units and max(limits.units - 2 * samples.y.shape[1], 1)
        limits = replace(limits, units=units, depth=max(limits.depth - 2, 2))

    def offered(blind: Network, network: Network) -> Candidate:
        if within:
            blind, network = limited(blind, *within), limited(network, *within)
        held_out = at_samples(blind, samples.x[samples.held]) if samples.held.any() else None
        return _reported(Candidate(network, "refine"), samples, held_out)

    symmetric = suits(samples, limits)
    yield offered(*(fit_amplifier if symmetric else fit_dense)(samples, limits))
    if limits.activation.ramp == (0, 1) and not limits.units and limits.width == math.inf:
        pair = fit_dense(samples, replace(limits, activation=as_activation("tanh")), _CORNER_NOISE)
        noise = Residuals.of(at_samples(pair[1], samples.x), samples.y).rms
        x = np.concatenate(
            [samples.x[:: 1 + len(samples.x) // 2000], samples.domain.sample(200, 0)]
        )
        yield offered(*(with_corners(network, x, _CORNER_SHARE * noise) for network in pair))


def plan_fit(request: Request, log: Log) -> Iterator[Route]:
    samples = request.problem.goal
    assert isinstance(samples, Samples)
    if has_polylines(request) and request.problem.is_plain:
        yield Route("piecewise", partial(_polyline_attempts, request, samples))
    elif has_polylines(request) and request.problem.outputs == 1:
        yield Route("piecewise", partial(_conditioned_attempts, request, samples))
    else:
        dense = Route("refine", partial(_dense_attempts, request, samples))
        first = not (request.problem.tol or request.limits.narrowest)
        if first:
            yield dense
        if not request.limits.units:
            rival = log.best.result.report if log.best and log.accepted else None
            yield Route("polynomial", partial(_polynomial_attempts, request, samples, rival))
        if not (first or log.accepted):
            yield dense
