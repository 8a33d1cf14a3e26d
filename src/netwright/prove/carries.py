"""Rigorous facts about a carry neuron: the activation near its base point, to second order."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from netwright.activation.catalogue import Activation
from netwright.arrays import EPS, Array
from netwright.bound.polyline import WIDE_EPS, Wide
from netwright.bound.supremum import grid, supremum
from netwright.domain import Domain, Interval
from netwright.expr import algebra as al
from netwright.expr.ball import evaluate_balls, precision
from netwright.expr.derive import jacobian
from netwright.expr.enclose import enclose
from netwright.expr.graph import Expr, ordered
from netwright.expr.rewrite import expand_branches
from netwright.expr.taylor import UP, Model
from netwright.prove.neurons import around, real_slope

_X, _Y, _S = map(al.variable, range(3))
_R = al.call("relu", _X)
# In polar form, the variables are a radius, a cosine and a sine.
_POLAR = {
    al.add(al.power(_X, 2), al.power(_Y, 2)): al.power(_R, 2),
    al.call("cosarg", _Y, _X): _Y,
    al.call("sinarg", _Y, _X): _S,
}


def _largest(graph: tuple[Expr, ...], domain: Domain, floor: float, order: int = 2) -> float:
    """A bound on the graph's Euclidean norm."""

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        models = enclose(graph, Model.coordinates(lo, hi, order))
        seen = [np.maximum(np.abs(m.coefficients[0]) - m.rest, 0) for m in models]
        upper = np.hypot.reduce([m.range.magnitude for m in models], axis=0) * UP
        return upper, np.hypot.reduce(seen, axis=0)

    return supremum(
        measure, domain, grid(domain, 6), lambda seen: 1.4 * seen + floor, budget=12_000
    ).upper


@dataclass(frozen=True)
class Expansion:
    """activation(base + d) is near value + matrix @ d + d @ bend @ d, in real coordinates.

    The coefficients need no trust: `error` bounds whatever they leave out.
    """

    activation: Activation
    base: complex
    a: complex
    b: complex

    @cached_property
    def matrix(self) -> Array:
        full = real_slope(self.a, self.b)
        return full if self.activation.is_complex else full[:1, :1]

    @cached_property
    def point(self) -> Array:
        return np.array([self.base.real, self.base.imag])[: len(self.matrix)]

    @cached_property
    def bend(self) -> Array:
        parts = len(self.matrix)
        balls = evaluate_balls(jacobian(self.activation.jacobian, parts), self.point.tolist())
        hessian = np.array([float(ball) for ball in balls]).reshape(parts, parts, parts)
        far = self.base == 0 and not np.allclose(self.activation.slopes(np.zeros(1))[0], self.a)
        usable = np.isfinite(hessian).all() and not far
        return (hessian + hessian.transpose(0, 2, 1)) / 4 if usable else np.zeros_like(hessian)

    @cached_property
    def value(self) -> tuple[Array, float]:
        """The activation at the base point in extended precision, and that value's error."""
        balls = evaluate_balls(self.activation.graph, self.point.tolist())
        with precision(256):
            high = [float(ball) for ball in balls]
            low = [float(ball - x) for ball, x in zip(balls, high, strict=True)]
        error = sum(2 * float(ball.rad()) for ball in balls)
        return np.array(high, Wide) + low, error + 2 * WIDE_EPS * np.abs(high).sum() * any(low)

    def quadratic(self, sizes: Array) -> tuple[Array, Array]:
        """Centres and radii of d @ bend @ d, for rows of bounds on the parts of d."""
        squares = sizes**2 @ np.einsum("okk->ko", self.bend) / 2
        everything = np.einsum("nj,ojk,nk->no", sizes, np.abs(self.bend), sizes) * UP
        return squares, everything - sizes**2 @ np.einsum("okk->ko", np.abs(self.bend)) / 2

    def error(self, half_octaves: int) -> float:
        """A bound on the remainder for |d| <= 2^(half_octaves / 2)."""
        radius = 2.0 ** (half_octaves / 2) * UP
        if self.base == 0 and radius > 256 and not self.bend.any():
            # The far scale: the error is bounded, though its slope is not small.
            return _far_error(self, 2.0 ** (8 * (half_octaves // 16 + 1)))
        if (
            self.base == 0
            and _POLAR.keys() & ordered(self.activation.graph)
            and not self.bend.any()
        ):
            return _polar_error(self, radius)
        # Integrate the slope's error along the ray, over the inner half and then the outer.
        inner = 2.0 ** (half_octaves / 2 - 1) * UP
        slopes = _slope_error(self, inner) + _slope_error(self, radius)
        return self.value[1] + slopes * radius / 2 * UP


@lru_cache(maxsize=1024)
def _slope_error(line: Expansion, radius: float) -> float:
    parts, graph = len(line.matrix), []
    offsets = [al.linear([(1, al.variable(k))], -x) for k, x in enumerate(line.point.tolist())]
    for e, slope, bend in zip(
        line.activation.jacobian,
        line.matrix.ravel().tolist(),
        line.bend.reshape(-1, parts).tolist(),
        strict=True,
    ):
        graph.append(
            al.linear([(1, e), *((-2 * w, d) for w, d in zip(bend, offsets, strict=True))], -slope)
        )
    floor = 64 * EPS * (abs(line.a) + abs(line.b)) + 0.01 * np.abs(line.bend).sum() * radius
    return _largest(tuple(graph), around(line.activation, line.base, radius), floor)


def _less_linear(line: Expansion) -> list[Expr]:
    return [
        al.linear([(1, e), *((-w, al.variable(k)) for k, w in enumerate(row))])
        for e, row in zip(line.activation.graph, line.matrix.tolist(), strict=True)
    ]


@lru_cache(maxsize=64)
def _far_error(line: Expansion, radius: float) -> float:
    graph = tuple(map(expand_branches, _less_linear(line)))
    error = _largest(graph, around(line.activation, 0j, radius), 1e-22 * radius)
    return error + float(np.abs(line.value[0]).sum()) * UP


@lru_cache(maxsize=256)
def _polar_error(line: Expansion, radius: float) -> float:
    """For a formula in |z| or arg(z), whose slope is 0/0 at the origin. Letting the cosine and
    the sine vary independently only adds points."""
    parts = {_X: al.multiply(_R, _Y), _Y: al.multiply(_R, _S)}
    graph = tuple(al.replace(_less_linear(line), _POLAR | parts))
    box = Domain((Interval(0, radius), Interval(-1, 1), Interval(-1, 1)))
    floor = 64 * EPS * radius * (abs(line.a) + abs(line.b))
    return _largest(graph, box, floor, 4) + float(np.abs(line.value[0]).sum()) * UP
