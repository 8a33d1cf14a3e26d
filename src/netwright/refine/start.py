"""First weights, with which every unit starts where the activation is smooth and curved."""

import itertools

import numpy as np

from netwright.arrays import NONZERO, Array
from netwright.refine.dense import Dense, from_planes, packed
from netwright.refine.terrain import Terrain

_SWING = 0.65  # of the length over which the activation bends: nonlinear, and not saturated
_DEEP = 4  # hidden layers. With more, each bends less, or their distortions would compound
_MIXING = 0.15  # of a deep network's units, from one layer to the next


def _normal(rng: np.random.Generator, parts: int, *shape: int) -> Array:
    return from_planes(rng.standard_normal((parts, *shape))) / parts**0.5


def _units(
    terrain: Terrain, inner: Array, values: Array, rng: np.random.Generator, swing: float = _SWING
) -> Array:
    """Rows of weights and a bias. Each unit's argument ranges about a point where the activation
    is curved, in the direction that its row of `inner` gives."""
    pick, mean = rng.integers(len(terrain.centres), size=len(inner)), values.mean(axis=1)
    reach = np.abs(inner @ (values - mean[:, None])).max(axis=1) + NONZERO
    inner = inner * (swing * terrain.swings[pick] / reach)[:, None]
    return np.column_stack([inner, terrain.centres[pick] - inner @ mean])


def _outputs_of(terrain: Terrain, layers: list[Array], x: Array, rounding: float) -> Array:
    """The last of these layers, activated."""
    sizes = (x.shape[1], *map(len, layers), 1)
    w = packed([*layers, np.zeros((1, sizes[-2] + 1))], terrain.parts)
    return from_planes(Dense(terrain, sizes, rounding).forward(w, x).hidden[-1][: terrain.parts])


def start(dense: Dense, x: Array, rng: np.random.Generator) -> Array:
    """Parameters for `dense`, on the inputs `x`."""
    terrain, layers, values = dense.terrain, list[Array](), from_planes(x)
    deep, swing = len(dense.sizes) > 5, _SWING * min(_DEEP / (len(dense.sizes) - 2), 1)
    for k, (inputs, units) in enumerate(itertools.pairwise(dense.sizes[:-1])):
        inner = _normal(rng, terrain.parts, units, inputs)
        if deep and k:  # near the identity, or the inputs would be forgotten on the way
            inner = np.eye(units, inputs) + _MIXING * inner
        if k:
            inner /= np.abs(values - values.mean(axis=1)[:, None]).max(axis=1) + NONZERO
        layers.append(_units(terrain, inner, values, rng, swing))
        values = _outputs_of(terrain, layers, x, dense.rounding)
    last = 0.01 * _normal(rng, terrain.parts, dense.sizes[-1], dense.sizes[-2] + 1)
    return packed([*layers, last], terrain.parts)


def grown(dense: Dense, parent: Dense, w: Array, x: Array, rng: np.random.Generator) -> Array:
    """Parameters for `dense` that compute a narrower network. Nothing reads the new units yet."""
    terrain, layers, values = dense.terrain, list[Array](), from_planes(x)
    for old, (inputs, units) in zip(
        map(from_planes, parent.split(w)), itertools.pairwise(dense.sizes), strict=True
    ):
        if layers:
            values = _outputs_of(terrain, layers, x, dense.rounding)
        spread = np.abs(values - values.mean(axis=1)[:, None]).max(axis=1) + NONZERO
        layers.append(
            _units(terrain, _normal(rng, terrain.parts, units, inputs) / spread, values, rng)
        )
        unread = np.zeros((len(old), inputs + 1 - old.shape[1]))
        layers[-1][: len(old)] = np.hstack([old[:, :-1], unread, old[:, -1:]])
    return packed(layers, terrain.parts)
