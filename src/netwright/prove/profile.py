"""Rigorous facts about single neurons and single blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from netwright.arrays import EPS, NONZERO, TINY, Array, as_pairs, as_real_matrix, quiet
from netwright.errors import OutOfReachError
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.program import Block
from netwright.model.regions import Disc, Interval
from netwright.prove.distance import RealLayers, activate, activate_slopes, through
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.pieces import kinks_of, linear_pieces
from netwright.rigorous.rounding import UP, Arithmetic, dot_up, is_power_of_two, norm_up, up
from netwright.rigorous.running import activation_error
from netwright.rigorous.supremum import Bounds, Measure, grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack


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


def slope_norm(wirtinger: list[Array]) -> Array:
    """|a| + |b|, the norm of u -> a u + b conj(u), from bounds on their parts."""
    return up(np.hypot(*wirtinger[:2]) + np.hypot(*wirtinger[2:]))


def real_slope(a: Any, b: Any) -> Array:
    """The matrix of u -> a u + b conj(u)."""
    return np.array([[a.real + b.real, b.imag - a.imag], [a.imag + b.imag, a.real - b.real]])


def around(activation: Activation, z: complex, radius: float) -> Domain:
    radius = radius * UP + 4 * EPS * abs(z)
    return Domain(
        (Disc(radius, z) if activation.is_complex else Interval(z.real - radius, z.real + radius),)
    )


def modulus_of_continuity(activation: Activation, radius: float) -> tuple[float, float]:
    """L and k with |f(p) - f(q)| <= L |p - q| + k for |p|, |q| <= radius."""
    return _modulus(activation, 16.0 ** np.ceil(np.log2(radius * UP) / 4))


@lru_cache(maxsize=64)
def _modulus(activation: Activation, radius: float) -> tuple[float, float]:
    """Tiny cells where the slope has no bound, as at the cardioid's origin, count by their
    oscillation instead: a segment crosses each at most once.
    """
    oscillations = [0.0]

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        inputs = TaylorModel.coordinates(lo, hi, 1)
        models = enclose(activation.wirtinger + activation.graph, inputs)
        upper = slope_norm([m.range.magnitude for m in models[:4]])
        upper[~is_continuous(activation.graph, inputs)] = np.inf
        excused = ((hi - lo).max(axis=1) < 1e-14 * radius) & ~(upper < 1e3)
        oscillations.extend((m.range.hi - m.range.lo)[excused].sum() for m in models[4:])
        return np.where(excused, 0, upper), slope_norm(
            [np.maximum(np.abs(m.coefficients[0]) - m.remainder, 0) for m in models[:4]]
        )

    domain = around(activation, 0j, radius)
    slope = supremum(measure, domain, grid(domain, 6), lambda seen: 3 * seen, budget=20_000).upper
    return slope, up(math.fsum(oscillations))


@dataclass(frozen=True)
class Profile:
    """A block on its reach, in real coordinates. With u the arguments less `origin`, the units'
    values are centre + linear @ u + r, where |r| <= radius.

    A change d <= pad in a unit's input moves it by at most lipschitz * |d| + jitter, and by
    slope @ d to within slope_radius * |d| + jitter. The outputs lie within `spread` of `middle`.
    """

    origin: Array
    half: Array
    linear: Array
    centre: Array
    radius: Array
    pad: Array
    lipschitz: Array
    jitter: Array
    slope: Array
    slope_radius: Array
    middle: Array
    spread: Array
    inputs: IntervalArray  # each unit's input, with its pad: by unit, then part, then cell


def _is_thin(reach: Domain) -> bool:
    """Whether it is an interval, or a rectangle that only thickens one."""
    sides = reach.box[1] - reach.box[0]
    return len(reach.regions) == 1 and (len(sides) == 1 or sides[1] < 0.05 * sides[0])


def _over_reach(block: Block, measure: Measure, enough: Callable[[float], float]) -> float:
    """A short search for a supremum. A thin reach is only ever split along its length."""
    reach, (low, high), batch = block.reach, block.reach.box, 1 + 20_000 // len(block.bias)
    domain = Domain((Interval(low[0], high[0]),)) if _is_thin(reach) else reach

    def across(lo: Array, hi: Array) -> tuple[Array, ...] | Bounds:
        rest = [np.tile(end[domain.dimension :], (len(lo), 1)) for end in (low, high)]
        return measure(np.hstack([lo, rest[0]]), np.hstack([hi, rest[1]]))

    return supremum(
        across, domain, grid(domain, 6), enough, budget=min(40 * batch, 3000), batch=batch
    ).upper


def _output_ranges(block: Block, activation: Activation, first: IntervalArray) -> IntervalArray:
    layers, reach = real_layers(block), block.reach
    if activation.ramp and reach.dimension == 1:
        line, error = linear_pieces(layers, activation.ramp, reach.box[0][0], reach.box[1][0])
        return IntervalArray(line.values.min(axis=0), line.values.max(axis=0)).widened(error)
    centre, radius = (
        as_pairs(block.centre),
        np.repeat(block.radius, len(activation.graph)) + NONZERO,
    )
    if np.all(np.maximum(first.hi - centre, centre - first.lo) <= 2 * radius):
        return first

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        ranges = [m.range for m in through(layers, activation, TaylorModel.coordinates(lo, hi, 3))]
        sizes = [
            np.maximum(r.hi - c, c - r.lo) / s
            for r, c, s in zip(ranges, centre, radius, strict=True)
        ]
        return np.max(sizes, axis=0) * UP, np.zeros(len(lo))

    factor = _over_reach(block, measure, lambda _: 2.0)
    return first.meet(IntervalArray(centre, centre).widened(up(factor * radius)))


def _over_cells(values: IntervalArray, cells: int) -> IntervalArray:
    return IntervalArray(
        values.lo.reshape(-1, cells).min(axis=1), values.hi.reshape(-1, cells).max(axis=1)
    )


def _slopes(
    block: Block, activation: Activation, inputs: TaylorStack
) -> tuple[Array, Array, Array, Array]:
    """Each unit's lipschitz, jitter, slope and slope_radius, for inputs that these models cover."""
    parts, count, cells = len(activation.graph), len(block.bias), inputs.remainder.shape[1]
    ranges = activate_slopes(activation.wirtinger, activation, inputs).flat().range
    sizes = ranges.magnitude.reshape(count, 4, cells)
    lipschitz, jitter = slope_norm(list(sizes.transpose(1, 0, 2))).max(axis=1), np.zeros(count)
    middle, radius = (x.reshape(count, 4) for x in _over_cells(ranges, cells).ball())
    slope_radius = slope_norm(list(radius.T)) + 4 * EPS * lipschitz
    # A wide cell may overstate a slope beyond measure, where the activation's own is modest.
    central = activation.slopes(block.bias + block.inner @ [r.center for r in block.reach.regions])
    rough = ~(lipschitz < 30 * np.nanmax(np.append(np.abs(central).sum(axis=0), NONZERO)))
    if rough.any() and not activation.ramp:
        size = inputs.flat().range.magnitude.reshape(count, -1)[rough].max() * 1.5
        steepest, excess = modulus_of_continuity(activation, size)
        better = rough & ~(lipschitz < steepest)
        lipschitz[better], jitter[better] = steepest, excess
    steady = slope_radius < 0.7 * lipschitz
    a, b = np.where(steady[:, None], middle, 0.0).view(complex).T
    slope = np.moveaxis(real_slope(a, b), -1, 0)[:, :parts, :parts]
    return lipschitz, jitter, slope, np.where(steady, slope_radius, lipschitz)


@lru_cache(maxsize=512)
def profile(block: Block, activation: Activation) -> Profile:
    parts, reach, layers = len(activation.graph), block.reach, real_layers(block)
    lo, hi = grid(reach, 0 if activation.ramp else 4)
    origin, half = IntervalArray(*reach.box).ball()
    with quiet():
        u = TaylorStack.of(
            TaylorModel.coordinates(lo, hi, 1 if activation.ramp or reach.dimension > 4 else 3)
        )
        inputs = u.affine(*layers[0])
        values = activate(activation.graph, parts, inputs)
        gradients = values.coefficients[1 : 1 + len(origin)] / ((hi - lo).T / 2)[:, None]
        linear = gradients.mean(axis=2).T
        tangent = u.affine(np.eye(len(origin)), -origin).affine(linear, 0 * layers[0][1])
        centre, radius = _over_cells((values.flat() - tangent.flat()).range, len(lo)).ball()
        swing = (np.abs(layers[0][0]) @ half).reshape(-1, parts).max(axis=1)
        pad = 0.02 * swing + 1e-6 * np.abs(block.bias)
        remainder = (inputs.remainder + np.repeat(pad, parts)[:, None]) * UP
        padded = TaylorStack(inputs.basis, inputs.coefficients, remainder)
        slopes = _slopes(block, activation, padded)
        first = _over_cells(values.affine(*layers[1]).flat().range, len(lo))
        middle, spread = _output_ranges(block, activation, first).ball()
    if not np.isfinite(np.concatenate([radius, *slopes[:2], spread])).all():
        raise OutOfReachError("a unit's value or slope has no bound on its range")
    return Profile(
        origin, half, linear, centre, radius, pad, *slopes, middle, spread, padded.flat().range
    )


@lru_cache(maxsize=512)
def unit_errors(block: Block, activation: Activation, arithmetic: Arithmetic) -> Array:
    """The rounding of each unit's activation, anywhere on the block's reach."""
    inputs, shape = profile(block, activation).inputs, (len(block.bias), len(activation.graph), -1)
    lo, hi = inputs.lo.reshape(shape), inputs.hi.reshape(shape)
    sides = [IntervalArray(lo[:, k].flatten(), hi[:, k].flatten()) for k in range(shape[1])]
    return activation_error(activation, arithmetic, sides).reshape(shape[0], -1).max(axis=1)


def _polyline_steepness(block: Block, left: float, right: float) -> tuple[float, float]:
    """The slope left of every corner, and then past each in turn."""
    w, kinks = block.inner[:, 0], kinks_of((block.inner, block.bias))
    start = block.outer @ (w * np.where(w > 0, left, right))
    changes = (block.outer * np.abs(w) * (right - left))[:, np.argsort(kinks)]
    steepest = max(norm_up(start[:, None] + np.cumsum(changes, axis=1), 0).max(), norm_up(start))
    sizes = up(np.abs(block.outer).sum(axis=0) * np.abs(w)) * (abs(left) + abs(right))
    # Corners that round to one float may come in any order, over a stretch of that float's size.
    reach = np.abs(block.reach.box).max()
    jitter = sizes @ ((EPS * np.minimum(np.abs(kinks), reach) + TINY) * ~is_power_of_two(w))
    return up(steepest + 4 * (len(w) + 4) * EPS * sizes.sum()), up(2 * jitter)


def _sum_steepness(block: Block, activation: Activation) -> float:
    """The slope of the whole sum, in which the units' slopes cancel, along a thin reach."""
    (inner, bias), (outer, _) = real_layers(block)
    parts = len(activation.graph)
    chain = np.einsum(
        "okp,kqd->odkpq", outer.reshape(len(outer), -1, parts), inner.reshape(-1, parts, parts)
    )
    chain = chain.reshape(-1, parts**2, len(inner) * parts)
    # From each output's Jacobian to its Wirtinger derivatives.
    halves = np.array([[1, 0, 0, 1], [0, -1, 1, 0], [1, 0, 0, -1], [0, 1, 1, 0]]) / 2
    chain = ((halves if parts == 2 else np.eye(4, 1)) @ chain).reshape(-1, chain.shape[2])

    def total(sizes: Array) -> Array:
        by_output = sizes.reshape(len(block.offset), 4, -1).transpose(1, 0, 2)
        return norm_up(slope_norm(list(by_output)), 0)

    def measure(lo: Array, hi: Array) -> tuple[Array, Array]:
        inputs = TaylorStack.of(TaylorModel.coordinates(lo, hi, 4)).affine(inner, bias)
        entries = activate_slopes(activation.jacobian, activation, inputs)
        entries = entries.affine(chain, np.zeros(len(chain)))
        sizes = entries.flat().range.magnitude.reshape(len(chain), -1)
        seen = np.maximum(np.abs(entries.coefficients[0]) - entries.remainder, 0)
        return total(sizes), total(seen)

    return _over_reach(block, measure, lambda seen: 1.3 * seen)


@lru_cache(maxsize=512)
def steepness(block: Block, activation: Activation, sharp: bool) -> tuple[float, float]:
    """L and k: a change d of the arguments, within the reach, moves the outputs by L |d| + k.

    The crude L adds up each unit's |outer| lipschitz |inner|. With `sharp`, they may cancel.
    """
    if activation.ramp and block.reach.dimension == 1:
        return _polyline_steepness(block, *activation.ramp)
    facts, sizes = profile(block, activation), norm_up(block.outer, 0)
    crude = float(dot_up(sizes, up(facts.lipschitz * norm_up(block.inner))))
    if sharp and _is_thin(block.reach):
        fine = up(_sum_steepness(block, activation) + 32 * EPS * crude)  # the chain was rounded
        if fine < crude:
            return fine, 0.0
    return crude, float(dot_up(sizes, facts.jitter))


def on_coordinates(network: Network, domain: Domain) -> RealLayers:
    """A network's layers on the domain's real coordinates."""
    (weight, bias), *rest = network.real_layers()
    return [(drop_imaginary(weight, domain.real), bias), *rest]
