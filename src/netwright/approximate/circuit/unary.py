"""A function of one real value: the cheapest of a polyline, a ridge sum and a polynomial."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netwright.activation.smoothness import polyharmonic_order
from netwright.approximate.circuit import blocks, quadratics
from netwright.approximate.circuit.decompose import is_affine, radicands
from netwright.approximate.circuit.iterations import plan_reciprocal
from netwright.approximate.neuron import Neuron
from netwright.approximate.ridge.growth import fit_ridge
from netwright.approximate.ridge.sums import as_block
from netwright.approximate.univariate import piecewise
from netwright.approximate.univariate.ramps import ramp_block
from netwright.arrays import NONZERO, Array
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate_accurately
from netwright.expr.graph import SWITCHES, Expr, ordered
from netwright.expr.rewrite import is_polynomial
from netwright.measure.features import features
from netwright.model.domain import Domain
from netwright.model.program import SQUARES, Block
from netwright.model.regions import Interval
from netwright.rigorous.zeros import zeros

_MOST_DEGREE = 400
_LEAST_DOUBLED = 16  # a degree from which three squares a doubling beat one square a degree
_OVERSHOOT = 1e-8  # of a range: an inexact argument may pass a root at its end by this much


@dataclass(frozen=True)
class Unary:
    construction: Block | quadratics.Plan
    lipschitz: float
    error: float


def chebyshev_coefficients(values: Array, axis: int = 0) -> Array:
    """From values at cos(pi k / n), k = 0 ... n."""
    values = np.moveaxis(values, axis, 0)
    n = len(values) - 1
    series = np.fft.fft(np.concatenate([values, values[-2:0:-1]]), axis=0)[: n + 1] / n
    series[[0, n]] /= 2
    return np.moveaxis(series if np.iscomplexobj(values) else series.real, 0, axis)


def chop(series: Array, tol: float) -> Array:
    """Drop the smallest terms while their sizes add up to at most `tol`, and all rounding noise."""
    sizes = np.abs(series)
    sizes[sizes < 4e-16 * sizes.max()] = 0
    order = np.argsort(sizes, kind="stable")
    kept = series.copy()
    kept[order[np.cumsum(sizes[order]) <= tol]] = 0
    return kept[: np.flatnonzero(kept).max(initial=0) + 1]


class _Target:
    def __init__(self, g: Expr, region: Interval, tol: float) -> None:
        self.graph = al.realify((g,), (True,), not g.real)
        self.region, self.tol = region, tol
        self.nodes = np.clip(
            region.center + region.radius * np.cos(np.linspace(0, np.pi, 1025)),
            region.lo,
            region.hi,
        )
        at_nodes = self(self.nodes)
        self.series = chebyshev_coefficients(at_nodes[:, 0])
        visible = max(tol, 1e-5 * np.abs(at_nodes).max())
        self.details = (
            np.zeros(0)
            if is_polynomial(g)
            else features(self.graph, Domain((region,)), visible)[:, 0]
        )
        self.x = np.unique(np.concatenate([self.nodes, self.details]))
        self.y = self(self.x)
        self.lipschitz = (
            float(np.abs(np.diff(self.y[:, 0]) / np.diff(self.x)).max(initial=0)) + NONZERO
        )

    def __call__(self, x: Array) -> Array:
        values = evaluate_accurately(self.graph, x[:, None], 1e-3 * self.tol)
        if not np.isfinite(values).all():
            raise OutOfReachError(
                "a node of the formula is unbounded on the range proved for its argument"
            )
        return values.view(complex) if len(self.graph) == 2 else values

    def polynomial(self) -> tuple[Array, float]:
        series = chop(self.series[: _MOST_DEGREE + 1], 0.3 * self.tol)
        t = (self.x - self.region.center) / (self.region.radius + 1e-100)
        return series, float(
            np.abs(np.polynomial.chebyshev.chebval(t, series) - self.y[:, 0]).max()
        )


def _by_polynomial(
    neuron: Neuron, target: _Target, series: Array, error: float, incoming: float, frugal: bool
) -> Unary:
    planner = quadratics.plan_newton if frugal and len(series) > 3 else quadratics.plan_chebyshev
    plan = planner(neuron, target.region, series, incoming / target.lipschitz)
    plan.extra_error = error
    return Unary(plan, plan.sensitivities()[0][0], error)


def _by_doubling(neuron: Neuron, g: Expr, target: _Target, incoming: float) -> Unary | None:
    """The reciprocal of a linear function, on the range that its inexact argument may reach."""
    if not g.real or g is al.ZERO or not is_affine(al.power(g, -1)):
        return None
    region, (first, last) = target.region, 1 / target.y[[0, -1], 0]
    # Capped, so that the wider range stays clear of the pole.
    slack = min(incoming, 0.1 * np.abs(target.y).max()) / target.lipschitz
    beyond = (last - first) * slack / (2 * region.radius)
    ends = np.array([first - beyond, last + beyond])
    wider = Interval(region.lo - slack, region.hi + slack)
    plan = plan_reciprocal(neuron, wider, ends, target.tol) if ends.prod() > 0 else None
    return Unary(plan, plan.sensitivities()[0][0], plan.extra_error) if plan else None


def _by_corners(neuron: Neuron, target: _Target, incoming: float, frugal: bool) -> Unary:
    tol, region = target.tol, target.region
    line = piecewise.exact_polyline(target.graph, region)
    if line is None:
        series, error = target.polynomial()
        pieces = np.maximum(np.sqrt(np.abs(series[2:]) * len(series) / tol), 1)
        units = 2.5 * np.log2(pieces).sum() * (2 if frugal else 1.5)  # carries included
        cheaper = units < piecewise.pieces_needed(target.x, target.y, tol)
        if error <= 0.7 * tol and cheaper and not neuron.folds:
            return _by_polynomial(neuron, target, series, error, incoming, frugal)
        x, y = piecewise.sample(target, region, tol, target.details, 0.02)
        line = piecewise.within(x, y, 0.97 * tol)
        if line and abs(line.slopes[-1, 0]) > 100 * np.median(np.abs(line.slopes)) > 0:
            line = piecewise.from_both_ends(x, y, 0.97 * tol)
    if line is None:
        raise OutOfReachError(f"a node needs more than {piecewise.MAX_PIECES:,} linear pieces")
    lipschitz = float(np.abs(line.slopes).max()) + NONZERO
    steepness = lipschitz * region.radius / (float(np.abs(line.values).max()) + NONZERO)
    reach = neuron.reach(region, 4 * incoming / lipschitz, steepness + NONZERO)
    return Unary(ramp_block(neuron, line, reach), lipschitz, tol)


def _near_corners(target: _Target) -> Array:
    """Points at every distance from each corner or root: a smooth sum errs most there."""
    region, causes = target.region, [e.args[0] for e in ordered(target.graph) if e.op in SWITCHES]
    causes += [base for e in target.graph for base in radicands(e)]
    found = [zeros(e, Domain((region,)))[:8, 0] for e in causes[:8] if e.variables]
    nearest = np.clip(0.1 * target.tol / target.lipschitz / region.radius, 1e-13, 1e-3)
    steps = region.radius * np.geomspace(nearest, 0.03, 150)
    x = np.add.outer(np.concatenate([[], *found]), np.concatenate([-steps, [0], steps])).ravel()
    return x[np.abs(x - region.center) <= region.radius * (1 + _OVERSHOOT)]


def _by_ridge(neuron: Neuron, target: _Target, incoming: float) -> Unary:
    domain, rng = Domain((target.region,)), np.random.default_rng(0)
    x = np.union1d(target.x, _near_corners(target))
    x = x[np.append([0, -1], rng.permutation(len(x)))]
    points, values = x[:, None], target(np.clip(x, target.region.lo, target.region.hi))
    noise_in = min(incoming, target.tol) / target.lipschitz
    if (
        neuron.is_complex
    ):  # a real value arrives with a small imaginary error, which must not matter
        points = points + 0.3j * noise_in * rng.choice([-1, 1], points.shape)
    solution, error = fit_ridge(
        neuron, domain, points, values, 0.95 * target.tol, effort=0.1, most=300
    )
    block = as_block(
        neuron,
        solution,
        domain,
        Domain((neuron.reach(target.region, 4 * incoming / target.lipschitz),)),
        values,
    )
    slopes = neuron.slopes(points @ block.inner.T + block.bias)
    inner = block.inner[:, 0]
    steepest = np.abs(slopes[0] * inner @ block.outer.T) + np.abs(
        slopes[1] * inner.conj() @ block.outer.T
    )
    return Unary(block, max(float(steepest.max()), target.lipschitz), error)


@lru_cache(maxsize=256)
def fit_unary(
    neuron: Neuron, g: Expr, region: Interval, tol: float, incoming: float, frugal: bool
) -> Unary:
    """Within `tol` if it can be. `incoming` is the error that its argument's error may cause."""
    if region.radius <= 1e-15 * abs(region.center) + 1e-200:
        region = Interval(region.lo, region.hi + 1e-12 * abs(region.center) + 1e-100)
    target = _Target(g, region, tol)
    if neuron.activation.ramp:
        return _by_corners(neuron, target, incoming, frugal)
    curved = next((kind for kind in SQUARES if blocks.available(neuron, kind)), None)
    series, error = target.polynomial()
    if curved and len(series) <= 3 and error <= tol:
        return _by_polynomial(neuron, target, series, error, incoming, frugal)
    order = polyharmonic_order(neuron.activation)[0]
    spans_polynomials_only = order and (
        not neuron.is_complex or is_polynomial(neuron.activation.expr)
    )
    fitted = None if spans_polynomials_only else _by_ridge(neuron, target, incoming)
    if fitted and (fitted.error <= 3 * tol or not curved):
        return fitted
    if fitted and curved:
        floor = len(series) * np.abs(series[1:]).sum() * blocks.choose(neuron, curved, 0.0)[1]
        if fitted.error <= error + floor:
            return fitted
    if len(series) > _LEAST_DOUBLED and (doubled := _by_doubling(neuron, g, target, incoming)):
        return doubled
    return _by_polynomial(neuron, target, series, error, incoming, frugal)
