"""First weights, with which every unit starts where the activation is smooth and curved."""

import itertools

import numpy as np

from netwright.arrays import NONZERO, Array
from netwright.refine.dense import Dense, from_planes, to_planes
from netwright.refine.terrain import Terrain

_SWING = 0.65  # of the length over which the activation bends: nonlinear, and not saturated
_MIXING = 0.15  # of a deep network's units, from one layer to the next


def _normal(rng: np.random.Generator, parts: int, *shape: int) -> Array:
    return from_planes(rng.standard_normal((parts, *shape))) / parts**0.5


def _units(terrain: Terrain, inner: Array, values: Array, rng: np.random.Generator) -> Array:
    """Rows of weights and a bias. Each unit's argument ranges about a point where the activation
    is curved, in the direction that its row of `inner` gives."""
    pick, mean = rng.integers(len(terrain.centres), size=len(inner)), values.mean(axis=1)
    reach = np.abs(inner @ (values - mean[:, None])).max(axis=1) + NONZERO
    inner = inner * (_SWING * terrain.swings[pick] / reach)[:, None]
    return np.column_stack([inner, terrain.centres[pick] - inner @ mean])


def _pack(layers: list[Array], parts: int) -> Array:
    return np.concatenate([to_planes(layer.T, parts).ravel() for layer in layers])


def _outputs_of(terrain: Terrain, layers: list[Array], x: Array, rounding: float) -> Array:
    """The last of these layers, activated."""
    sizes = (x.shape[1], *map(len, layers), 1)
    w = _pack([*layers, np.zeros((1, sizes[-2] + 1))], terrain.parts)
    return from_planes(Dense(terrain, sizes, rounding).forward(w, x).hidden[-1][: terrain.parts])


def start(dense: Dense, x: Array, rng: np.random.Generator) -> Array:
    """Parameters for `dense`, on the inputs `x`."""
    terrain, layers, values = dense.terrain, list[Array](), from_planes(x)
    deep = len(dense.sizes) > 5
    for k, (inputs, units) in enumerate(itertools.pairwise(dense.sizes[:-1])):
        inner = _normal(rng, terrain.parts, units, inputs)
        if deep and k:  # near the identity, or the inputs would be forgotten on the way
            inner = np.eye(units, inputs) + _MIXING * inner
        if k:
            inner /= np.abs(values - values.mean(axis=1)[:, None]).max(axis=1) + NONZERO
        layers.append(_units(terrain, inner, values, rng))
        values = _outputs_of(terrain, layers, x, dense.rounding)
    last = 0.01 * _normal(rng, terrain.parts, dense.sizes[-1], dense.sizes[-2] + 1)
    return _pack([*layers, last], terrain.parts)
