"""Rigorous facts about a carry neuron: the activation near its base point, to second order."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from netwright.arrays import EPS, Array
from netwright.expr import algebra as al
from netwright.expr.arb import evaluate_balls, precision
from netwright.expr.derive import jacobian
from netwright.expr.graph import Expr, ordered
from netwright.expr.rewrite import bounded_form, expand_branches
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.regions import Interval
from netwright.prove.distance import sizes_of
from netwright.prove.profile import around, real_slope
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import UP, Arithmetic, up
from netwright.rigorous.running import activation_error
from netwright.rigorous.supremum import grid, supremum
from netwright.rigorous.taylor import TaylorModel

_X, _Y, _S = map(al.variable, range(3))
_R = al.call("relu", _X)
_FAR = 256  # past this radius, a carry at the origin works by the far scale
# In polar form, the variables are a radius, a cosine and a sine.
_POLAR = {
    al.add(al.power(_X, 2), al.power(_Y, 2)): al.power(_R, 2),
    al.call("cosarg", _Y, _X): _Y,
    al.call("sinarg", _Y, _X): _S,
}


def _largest(
    graph: tuple[Expr, ...],
    domain: Domain,
    floor: float,
    order: int = 2,
    continuous: tuple[Expr, ...] = (),
) -> float:
    """A bound on the graph's Euclidean norm. It is infinite if `continuous` may not be."""

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        inputs = TaylorModel.coordinates(lo, hi, order)
        upper, seen = sizes_of(enclose(graph, inputs))
        return np.where(is_continuous(continuous, inputs), upper, np.inf), seen

    cells = grid(domain, 6)
    return supremum(measure, domain, cells, lambda seen: 1.4 * seen + floor, budget=12_000).upper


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
    def is_identity(self) -> bool:
        """Whether the activation is p itself for all p >= 0, and the base point is one of those."""
        ramp = self.activation.ramp
        return bool(ramp and ramp[1] == self.matrix[0, 0] == 1 and self.base.real > 0)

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
        """The activation at the base point as double-doubles, and their error."""
        balls = evaluate_balls(self.activation.graph, self.point.tolist())
        with precision(256):
            value = np.array([[float(ball), float(ball - float(ball))] for ball in balls])
        error = sum(2 * float(ball.rad()) for ball in balls) + EPS * np.abs(value[:, 1]).sum()
        return value, up(error)

    def error(self, half_octaves: int) -> float:
        """A bound on the remainder for |d| <= 2^(half_octaves / 2)."""
        radius = 2.0 ** (half_octaves / 2) * UP
        if self.base == 0 and radius > _FAR and not self.bend.any():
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
        return up(self.value[1] + slopes * radius / 2)

    def rounding(self, half_octaves: int, arithmetic: Arithmetic | None) -> float:
        """The activation's own, for the same d as `error`."""
        return _rounding(self, 2.0 ** (half_octaves / 2) * UP, arithmetic) if arithmetic else 0.0


@lru_cache(maxsize=1024)
def _slope_error(expansion: Expansion, radius: float) -> float:
    parts, graph = len(expansion.matrix), []
    offsets = [al.linear([(1, al.variable(k))], -x) for k, x in enumerate(expansion.point.tolist())]
    for e, slope, bend in zip(
        expansion.activation.jacobian,
        expansion.matrix.ravel().tolist(),
        expansion.bend.reshape(-1, parts).tolist(),
        strict=True,
    ):
        graph.append(
            al.linear([(1, e), *((-2 * w, d) for w, d in zip(bend, offsets, strict=True))], -slope)
        )
    floor = (
        64 * EPS * (abs(expansion.a) + abs(expansion.b))
        + 0.01 * np.abs(expansion.bend).sum() * radius
    )
    domain = around(expansion.activation, expansion.base, radius)
    return _largest(
        tuple(graph), domain, floor, continuous=bounded_form(expansion.activation.graph)
    )


def _less_linear(expansion: Expansion) -> list[Expr]:
    return [
        al.linear([(1, e), *((-w, al.variable(k)) for k, w in enumerate(row))])
        for e, row in zip(expansion.activation.graph, expansion.matrix.tolist(), strict=True)
    ]


@lru_cache(maxsize=64)
def _far_error(expansion: Expansion, radius: float) -> float:
    graph = tuple(map(expand_branches, _less_linear(expansion)))
    error = _largest(graph, around(expansion.activation, 0j, radius), 1e-22 * radius)
    return up(error + float(np.abs(expansion.value[0]).sum()))


@lru_cache(maxsize=256)
def _polar_error(expansion: Expansion, radius: float) -> float:
    """For a formula in |z| or arg(z), whose slope is 0/0 at the origin. Letting the cosine and
    the sine vary independently only adds points."""
    parts = {_X: al.multiply(_R, _Y), _Y: al.multiply(_R, _S)}
    graph = tuple(al.replace(_less_linear(expansion), _POLAR | parts))
    box = Domain((Interval(0, radius), Interval(-1, 1), Interval(-1, 1)))
    floor = 64 * EPS * radius * (abs(expansion.a) + abs(expansion.b))
    return up(_largest(graph, box, floor, 4) + float(np.abs(expansion.value[0]).sum()))


@lru_cache(maxsize=1024)
def _rounding(expansion: Expansion, radius: float, arithmetic: Arithmetic) -> float:
    lo, hi = grid(around(expansion.activation, expansion.base, radius), 4)
    sides = [IntervalArray(a.copy(), b.copy()) for a, b in zip(lo.T, hi.T, strict=True)]
    return float(activation_error(expansion.activation, arithmetic, sides).max())
