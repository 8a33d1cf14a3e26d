"""Complex signals whose output turns with the input's phase, as an amplifier's does.

A unit with no bias commutes with a phase shift if its activation does. Two such units read every
tap, and start as a linear filter. The others read only the few taps nearest the strongest.
"""

from dataclasses import replace

import numpy as np

from netwright import progress
from netwright.arrays import NONZERO, Array, norm
from netwright.model.activation import Activation
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.refine.dense import Dense, from_planes, to_planes
from netwright.refine.marquardt import Marquardt, Points
from netwright.refine.terrain import terrain
from netwright.regress.dense import Scaled, error_on, finished, new_solver, update_decays
from netwright.regress.samples import Samples

_LONG, _SHORT, _WINDOW = 2, 8, 6  # units of each kind, and the taps that a short one reads
_ROUNDS = 6
_REACHES = 1.3, 8  # the least and the largest of the short units' first peak arguments
_MOST_INPUTS = 200
_FIRST_ROWS, _LATER_ROWS = 3000, 12_000
_MOST_WEIGHT = 64.0  # of each part, so that the network is sturdy
_ASYMMETRY = 0.9  # terms that break the symmetry count if they cut the error to this share


def _ridge(columns: Array, y: Array, share: float = 1e-7) -> Array:
    """An oversampled signal's taps are nearly dependent, so plain least squares would explode."""
    normal = columns.conj().T @ columns
    penalty = share * normal.diagonal().real + NONZERO
    return np.linalg.solve(normal + np.diag(penalty), columns.conj().T @ y)


def commutes_with_phase(activation: Activation) -> bool:
    z, turn = np.geomspace(0.01, 30, 50) * np.exp(0.3j), np.exp(1j)
    return activation.is_complex and np.allclose(activation(turn * z), turn * activation(z))


def _near_taps(samples: Samples, linear: Array) -> Array:
    """For each signal, the columns nearest in time to its strongest."""
    strength = norm(linear).reshape(-1, samples.taps)
    distance = np.abs(np.arange(samples.taps) - strength.argmax(axis=1)[:, None] - 0.1)
    return (distance.argsort(axis=1).argsort(axis=1) < _WINDOW).ravel()


def has_phase_symmetry(samples: Samples) -> bool:
    """Whether conjugates and even terms add nothing to a few terms that keep the symmetry."""
    step = 1 + len(samples.x) // _LATER_ROWS
    x, y, held = samples.x[::step], samples.y[::step], samples.held[::step]
    if any(samples.domain.real) or not held.any() or x.shape[1] > _MOST_INPUTS:
        return False
    x = x / (np.abs(x).max(axis=0) + NONZERO)
    near = x[:, _near_taps(samples, _ridge(x, y, 1e-3))]
    keeping = np.hstack([x, *(near * np.abs(near) ** k for k in (1, 2, 3))])
    breaking = np.hstack(
        [keeping, near.conj(), near**2, near**3, np.abs(near), np.abs(near) ** 2, near**0]
    )
    kept, broken = (
        norm((a[held] @ _ridge(a[~held], y[~held]) - y[held]).ravel()) for a in (keeping, breaking)
    )
    return bool(broken > _ASYMMETRY * kept and kept < 0.5 * norm(y[held].ravel()))


def _start(
    dense: Dense, samples: Samples, points: Points, activation: Activation, seed: int
) -> Marquardt:
    x, y, rng = from_planes(points.x).T, from_planes(points.y).T, np.random.default_rng(seed)
    linear, (inputs, units, outputs) = _ridge(x, y, 1e-3), dense.sizes
    near, long = _near_taps(samples, linear), min(_LONG * outputs, units)
    # An activation is nearest to a straight line either far out, like modReLU, or near 0.
    far = abs(activation(np.array([30.0 + 0j]))[0]) > 10 * abs(activation(np.array([0.5 + 0j]))[0])
    gains = np.resize([50.0, 25.0] if far else [0.1, 0.2], long) / np.abs(linear).max()
    noise = rng.standard_normal((units - long, inputs, 2)) @ [1, 1j]
    short = (linear.sum(axis=1) / np.abs(linear).max() + 0.2 * noise) * near
    short *= np.geomspace(*_REACHES, len(short))[:, None] / np.abs(x @ short.T).max(axis=0)[:, None]
    inner = np.vstack([gains[:, None] * linear.T[np.arange(long) // _LONG], short])
    outer = _ridge(activation(x @ inner.T), y, 1e-5).T
    reads = np.vstack([np.ones((long, inputs)), np.tile(near, (len(short), 1))])

    def packed(first: Array, last: Array) -> Array:
        layers = (np.pad(layer, ((0, 0), (0, 1))) for layer in (first, last))
        return np.concatenate([to_planes(layer.T, 2).ravel() for layer in layers])

    free = np.flatnonzero(packed(reads * (1 + 1j), np.full(outer.shape, 1 + 1j)))
    solver = new_solver(dense, packed(inner, outer), 1e-10, free)
    solver.limit(np.array(_MOST_WEIGHT))
    return solver


def fit_amplifier(samples: Samples, limits: Limits) -> tuple[Network, Network]:
    """The best of a few starts, blind to the held samples and then not."""
    scaled, outputs = Scaled(samples, 2, centred=False), samples.y.shape[1]
    units = int(min(limits.units or (_LONG + _SHORT) * outputs, limits.width))
    dense = Dense(
        replace(terrain(limits.activation), margin=0.0), (samples.x.shape[1], units, outputs)
    )
    groups = np.zeros(dense.parameters, int)  # the long units, the short ones, and the last layer
    first, last = dense.split(groups)
    first[:, _LONG * outputs :], last[:] = 1, 2

    def advance(solver: Marquardt, points: Points, rounds: int) -> None:
        for _ in range(rounds):
            solver.run(points, 6, 8 * limits.eps)
            update_decays(solver, points, groups)

    progress.report("refine: units that keep the phase symmetry")
    few, judges = (
        scaled.points(~samples.held, _FIRST_ROWS),
        scaled.points(samples.held, _LATER_ROWS),
    )
    solvers = [_start(dense, samples, few, limits.activation, seed) for seed in range(3)]
    for solver in solvers:
        advance(solver, few, 3)
    best = min(solvers, key=lambda solver: error_on(solver, judges))
    advance(best, scaled.points(~samples.held, _LATER_ROWS), _ROUNDS)
    return finished(scaled, best, limits, 8 * limits.eps)
