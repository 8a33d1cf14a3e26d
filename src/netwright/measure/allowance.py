"""An allowance for rounding, by experiment, for a network whose proved one leaves no room."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from netwright.arrays import Array, finite, norm, quiet
from netwright.expr.evaluate import NumPy
from netwright.expr.primitives import PRIMITIVES
from netwright.model.network import Network

_SAFETY = 1.5  # over the largest change seen
_NUDGES = 8  # runs of the kernel with every weight moved
_PLACES = 32  # taken from each source of likely points
_MOST_VALUES = 2_000_000  # neurons times points that NumPy follows


class _Inexact(NumPy):
    """Gives each primitive a random error, up to the largest that any runtime may make."""

    def __init__(self, eps: float, rng: np.random.Generator) -> None:
        self.eps, self.rng = eps, rng

    def call(self, op: str, *args: Any) -> Any:
        value = super().call(op, *args)
        if op not in PRIMITIVES:
            return value
        assumed = PRIMITIVES[op].inaccuracy
        size = self.eps * (assumed.relative * np.abs(value) + assumed.absolute)
        noise = size * self.rng.uniform(-0.5, 0.5, np.shape(value))
        return (value + noise).astype(np.result_type(value))


def _by_numpy(network: Network, points: Array, rng: np.random.Generator) -> Array:
    """Another runtime: each sum in reverse order, and other versions of the functions."""
    values, backend = points, _Inexact(float(np.finfo(network.dtype).eps), rng)
    for k, (weight, bias) in enumerate(network.closed.layers):
        if k:
            values = network.activation.at(k - 1)(values, backend).astype(network.dtype)
        values = np.ascontiguousarray(values[:, ::-1]) @ weight[:, ::-1].T + bias
    return values


def _first_order(network: Network, points: Array) -> Array:
    """The rigorous term at single points, up to a factor: over every sum, the size of its terms
    times the output's sensitivity to it."""
    values, steps = points, []
    for k, (weight, bias) in enumerate(network.closed.layers):
        slopes = network.activation.at(k - 1).slopes(values) if k else None
        values = network.activation.at(k - 1)(values) if k else values
        steps.append((weight, slopes, np.abs(values) @ np.abs(weight).T + np.abs(bias)))
        values = values @ weight.T + bias
    adjoint, total = np.ones_like(values), np.zeros(len(points))
    for weight, slopes, sizes in reversed(steps):
        total += (np.abs(adjoint) * sizes).sum(axis=1)
        if slopes:
            adjoint = adjoint @ weight
            adjoint = adjoint * slopes[0] + (adjoint * slopes[1]).conj()
    return finite(total, 0)


def measure_rounding(network: Network, likely: Sequence[Array], typical: Array) -> float:
    """At the `likely` points, and at the `typical` ones, most sensitive first.

    Moving every weight and input by one unit in the last place disturbs each product and sum
    by more than its rounding does. A second evaluator shows the error of long sums, and that
    of other runtimes' functions.
    """
    engine, rng = network.engine, np.random.default_rng(5)
    few = max(2 * _PLACES, _MOST_VALUES // (network.units + 1))

    def nudged(values: Array) -> Array:
        real = values.view(engine.weights.dtype)
        toward = rng.choice(np.array([-np.inf, np.inf], real.dtype), real.shape)
        return np.where(real == 0, real, np.nextafter(real, toward)).view(values.dtype)

    with quiet():
        sensitive = typical[np.argsort(-_first_order(network, typical[:few]))[: _PLACES // 4]]
        places = [
            *(points[:_PLACES] for points in likely),
            np.tile(sensitive, (8, 1)),
            typical[:160],
        ]
        x = np.ascontiguousarray(np.concatenate(places), network.dtype)
        plain = engine(x)
        changes = [engine(nudged(x), nudged(engine.weights)) - plain for _ in range(_NUDGES)]
        changes.append(1.5 * (_by_numpy(network, x[:few], rng) - plain[:few]))
        largest = float(norm(np.concatenate(changes)).max())
        floor = float(np.finfo(network.dtype).eps) * float(norm(plain).max())
    return float(np.nan_to_num(_SAFETY * largest + floor, nan=np.inf, posinf=np.inf))
