"""Rigorous facts about single neurons and single blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from netwright.activation.catalogue import Activation
from netwright.arrays import EPS, Array, as_pairs, as_real_matrix, quiet
from netwright.bound.polyline import WIDE_EPS, Wide, linear_pieces
from netwright.bound.supremum import grid, supremum
from netwright.domain import Disc, Domain, Interval, Rectangle
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.ball import evaluate_balls, precision
from netwright.expr.enclose import enclose
from netwright.expr.graph import Expr
from netwright.expr.interval import Intervals
from netwright.expr.rewrite import expand_branches
from netwright.expr.taylor import UP, Model, Stack
from netwright.program import Block
from netwright.prove.distance import RealLayers, activate, through


@lru_cache(maxsize=512)
def real_layers(block: Block, real: tuple[bool, ...] = ()) -> RealLayers:
    """The block on real coordinates. An argument marked `real` has no imaginary coordinate."""
    inner, outer = as_real_matrix(block.inner), as_real_matrix(block.outer)
    if block.conjugate:
        outer = outer * np.tile([1, -1], len(block.bias))
    return [(drop_imaginary(inner, real), as_pairs(block.bias)), (outer, as_pairs(block.offset))]


def drop_imaginary(matrix: Array, real: tuple[bool, ...]) -> Array:
    paired = matrix.shape[1] == 2 * len(real)
    return np.delete(
        matrix, [2 * k + 1 for k, is_real in enumerate(real) if is_real and paired], axis=1
    )


def _slope(wirtinger: list[Array]) -> Array:
    """|a| + |b|, the norm of u -> a u + b conj(u), from bounds on their parts."""
    return (np.hypot(*wirtinger[:2]) + np.hypot(*wirtinger[2:])) * UP


def _around(activation: Activation, z: complex, radius: float) -> Domain:
    radius = radius * UP + 4 * EPS * abs(z)
    return Domain(
        (Disc(radius, z) if activation.is_complex else Interval(z.real - radius, z.real + radius),)
    )


def _largest(
    graph: tuple[Expr, ...], domain: Domain, norm: Callable[[list[Array]], Array], floor: float
) -> float:
    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        models = enclose(graph, Model.coordinates(lo, hi, 2))
        seen = [np.maximum(np.abs(m.coefficients[0]) - m.rest, 0) for m in models]
        return norm([m.range.magnitude for m in models]), norm(seen)

    return supremum(
        measure, domain, grid(domain, 6), lambda seen: 1.4 * seen + floor, budget=12_000
    ).upper


@dataclass(frozen=True)
class Linearisation:
    """activation(base + d) is near value + matrix @ d."""

    activation: Activation
    base: complex
    a: complex
    b: complex

    @property
    def matrix(self) -> Array:
        a, b = self.a, self.b
        full = np.array([[a.real + b.real, b.imag - a.imag], [a.imag + b.imag, a.real - b.real]])
        return full if self.activation.is_complex else full[:1, :1]

    @property
    def point(self) -> Array:
        return np.array([self.base.real, self.base.imag])[: len(self.matrix)]


@lru_cache(maxsize=64)
def base_value(line: Linearisation) -> tuple[Array, float]:
    """The activation at the base point in extended precision, and that value's error."""
    balls = evaluate_balls(line.activation.graph, line.point.tolist())
    with precision(256):
        high = [float(ball) for ball in balls]
        low = [float(ball - x) for ball, x in zip(balls, high, strict=True)]
    error = sum(2 * float(ball.rad()) for ball in balls) + 2 * WIDE_EPS * np.abs(high).sum() * any(
        low
    )
    return np.array(high, Wide) + low, error


@lru_cache(maxsize=1024)
def _slope_error(line: Linearisation, radius: float) -> float:
    (ux, uy), (vx, vy) = (
        map(Fraction, row) for row in np.pad(line.matrix, (0, 2 - len(line.matrix))).tolist()
    )
    assumed = (
        [(ux + vy) / 2, (vx - uy) / 2, (ux - vy) / 2, (vx + uy) / 2]
        if line.activation.is_complex
        else [ux, 0, 0, 0]
    )
    graph = tuple(
        al.linear([(1, e)], -q) for e, q in zip(line.activation.wirtinger, assumed, strict=True)
    )
    return _largest(
        graph,
        _around(line.activation, line.base, radius),
        _slope,
        64 * EPS * (abs(line.a) + abs(line.b)),
    )


@lru_cache(maxsize=64)
def _far_error(line: Linearisation, radius: float) -> float:
    graph = tuple(
        expand_branches(al.linear([(1, e), *((-w, al.variable(k)) for k, w in enumerate(row))]))
        for e, row in zip(line.activation.graph, line.matrix.tolist(), strict=True)
    )
    error = _largest(
        graph,
        _around(line.activation, 0j, radius),
        lambda x: np.hypot.reduce(x, axis=0) * UP,
        1e-22 * radius,
    )
    return error + float(np.abs(base_value(line)[0]).sum()) * UP


@lru_cache(maxsize=4096)
def carry_error(line: Linearisation, half_octaves: int) -> float:
    """A bound on the linearisation's error for |d| <= 2^(half_octaves / 2)."""
    radius = 2.0 ** (half_octaves / 2) * UP
    if line.base == 0 and radius > 256:  # the far scale: the error is bounded, its slope is not
        return _far_error(line, 2.0 ** (8 * (half_octaves // 16 + 1)))
    # Integrate the slope's error along the ray, over the inner half and then the outer.
    inner = 2.0 ** (half_octaves / 2 - 1) * UP
    return (
        base_value(line)[1]
        + (_slope_error(line, inner) + _slope_error(line, radius)) * radius / 2 * UP
    )


@lru_cache(maxsize=64)
def _modulus(activation: Activation, radius: float) -> tuple[float, float]:
    """L and k with |f(p) - f(q)| <= L |p - q| + k for |p|, |q| <= radius.

    Tiny cells where the slope has no bound, as at the cardioid's origin, count by their
    oscillation instead: a segment crosses each at most once.
    """
    oscillations = [0.0]

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        models = enclose(activation.wirtinger + activation.graph, Model.coordinates(lo, hi, 1))
        upper = _slope([m.range.magnitude for m in models[:4]])
        excused = ((hi - lo).max(axis=1) < 1e-14 * radius) & ~(upper < 1e3)
        oscillations.extend((m.range.hi - m.range.lo)[excused].sum() for m in models[4:])
        return np.where(excused, 0, upper), _slope(
            [np.maximum(np.abs(m.coefficients[0]) - m.rest, 0) for m in models[:4]]
        )

    domain = _around(activation, 0j, radius)
    slope = supremum(measure, domain, grid(domain, 6), lambda seen: 3 * seen, budget=20_000).upper
    return slope, float(sum(oscillations)) * UP


@dataclass(frozen=True)
class Profile:
    """A block on its reach, in real coordinates. With u the arguments less `origin`, the units'
    values are centre + linear @ u + r, where |r| <= radius.

    A change d <= pad in a unit's input moves it by at most lipschitz * d + jitter. The outputs
    lie within `spread` of `middle`.
    """

    origin: Array
    half: Array
    linear: Array
    centre: Array
    radius: Array
    pad: Array
    lipschitz: Array
    jitter: Array
    middle: Array
    spread: Array


def _output_ranges(block: Block, activation: Activation, first: Intervals) -> Intervals:
    layers, reach = real_layers(block), block.reach
    if activation.ramp and reach.dimension == 1:
        pieces = linear_pieces(layers, activation.ramp, reach.box[0][0], reach.box[1][0])
        return Intervals.rounded(
            pieces.values.min(axis=0) - pieces.error, pieces.values.max(axis=0) + pieces.error
        )
    centre, radius = as_pairs(block.centre), np.repeat(block.radius, len(activation.graph)) + 1e-300
    if np.all(np.maximum(first.hi - centre, centre - first.lo) <= 2 * radius):
        return first

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        ranges = [m.range for m in through(layers, activation, Model.coordinates(lo, hi, 2))]
        sizes = [
            np.maximum(r.hi - c, c - r.lo) / s
            for r, c, s in zip(ranges, centre, radius, strict=True)
        ]
        return np.max(sizes, axis=0) * UP, np.zeros(len(lo))

    batch = 1 + 50_000 // len(block.bias)
    factor = supremum(
        measure, reach, grid(reach, 6), lambda _: 2.0, budget=min(4 * batch, 600), batch=batch
    ).upper
    return first.meet(
        Intervals.rounded(centre - factor * radius * UP, centre + factor * radius * UP)
    )


@lru_cache(maxsize=512)
def profile(block: Block, activation: Activation) -> Profile:
    parts, reach, layers = len(activation.graph), block.reach, real_layers(block)
    lo, hi = grid(reach, 0 if activation.ramp else 4)
    origin, half = Intervals(*reach.box).ball()
    with quiet():
        u = Stack.of(Model.coordinates(lo, hi, 1 if activation.ramp or reach.dimension > 4 else 3))
        inputs = u.affine(*layers[0])
        values = activate(activation.graph, parts, inputs)
        linear = (
            (values.coefficients[1 : 1 + len(origin)] / ((hi - lo).T / 2)[:, None]).mean(axis=2).T
        )
        bend = (
            values.flat()
            - u.affine(np.eye(len(origin)), -origin).affine(linear, 0 * layers[0][1]).flat()
        ).range
        centre, radius = Intervals(
            bend.lo.reshape(-1, len(lo)).min(axis=1), bend.hi.reshape(-1, len(lo)).max(axis=1)
        ).ball()
        pad = 0.02 * (np.abs(layers[0][0]) @ half).reshape(-1, parts).max(axis=1) + 1e-6 * np.abs(
            block.bias
        )
        padded = Stack(
            inputs.basis, inputs.coefficients, (inputs.rest + np.repeat(pad, parts)[:, None]) * UP
        )
        slopes = (
            activate(activation.wirtinger, parts, padded)
            .flat()
            .range.magnitude.reshape(-1, 4, len(lo))
        )
        lipschitz, jitter = _slope(list(slopes.transpose(1, 0, 2))).max(axis=1), np.zeros(len(pad))
        rough = ~np.isfinite(lipschitz)
        if rough.any():
            size = padded.flat().range.magnitude.reshape(len(pad), -1)[rough].max() * 1.5
            lipschitz[rough], jitter[rough] = _modulus(
                activation, 16.0 ** np.ceil(np.log2(size) / 4)
            )
        outputs = values.affine(*layers[1]).flat().range
        first = Intervals(
            outputs.lo.reshape(-1, len(lo)).min(axis=1), outputs.hi.reshape(-1, len(lo)).max(axis=1)
        )
        middle, spread = _output_ranges(block, activation, first).ball()
    if not np.isfinite(np.concatenate([radius, lipschitz, jitter, spread])).all():
        raise OutOfReachError("a unit's value or slope has no bound on its range")
    return Profile(origin, half, linear, centre, radius, pad, lipschitz, jitter, middle, spread)


def steepness(block: Block, activation: Activation, sharp: bool) -> tuple[float, float]:
    """L and k: a change d of the arguments, within the reach, moves the outputs by L |d| + k.

    With `sharp`, the units' slopes may cancel: the sum's own slope is enclosed along a thin reach.
    """
    facts, reach, sizes = (
        profile(block, activation),
        block.reach,
        np.linalg.norm(block.outer, axis=0) * UP,
    )
    crude = float(sizes @ (facts.lipschitz * np.linalg.norm(block.inner, axis=1))) * UP
    jitter, (lo, hi) = float(sizes @ facts.jitter) * UP, reach.box
    if activation.ramp and reach.dimension == 1:
        w, b, (left, right) = block.inner[:, 0], block.bias, activation.ramp
        with quiet():
            order = np.argsort(-b / w)
        # The slope left of every corner, and then past each in turn.
        start = block.outer @ (w * np.where(w > 0, left, right))
        slopes = start[:, None] + np.cumsum(
            (block.outer * np.abs(w) * (right - left))[:, order], axis=1
        )
        steepest = max(np.linalg.norm(slopes, axis=0).max(), np.linalg.norm(start))
        total = np.abs(block.outer).sum(axis=0) @ np.abs(w) * (abs(left) + abs(right))
        return min(crude, float(steepest + 4 * (len(w) + 4) * EPS * total)), 0.0
    if (
        not sharp
        or len(reach.regions) > 1
        or not isinstance(reach.regions[0], Interval | Rectangle)
    ):
        return crude, jitter
    edges = np.clip(
        lo[0] + (hi[0] - lo[0]) * np.sin(np.linspace(0, np.pi / 2, 65)) ** 2, lo[0], hi[0]
    )
    lo, hi = np.tile(lo, (64, 1)), np.tile(hi, (64, 1))
    lo[1:, 0] = hi[:-1, 0] = edges[1:-1]
    (inner, bias), (outer, _) = real_layers(block)
    parts = len(activation.graph)
    with quiet():
        slopes = activate(
            activation.jacobian, parts, Stack.of(Model.coordinates(lo, hi, 4)).affine(inner, bias)
        )
        chain = np.einsum(
            "okp,kqd->odkpq", outer.reshape(len(outer), -1, parts), inner.reshape(-1, parts, parts)
        )
        chain = chain.reshape(len(outer) * parts, -1)
        entries = (
            slopes.affine(chain, np.zeros(len(chain)))
            .flat()
            .range.magnitude.reshape(len(chain), -1)
        )
        fine = float(np.linalg.norm(entries, axis=0).max()) * UP + 8 * EPS * crude
    return (fine, 0.0) if fine < crude else (crude, jitter)
