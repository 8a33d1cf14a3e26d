"""Complex signals whose output turns with the input's phase, as an amplifier's does.

A unit with no bias commutes with a phase shift if its activation does. Such units read only the
few taps nearest the strongest. Two more for each output read every tap, and make a linear filter.
"""

import math
from dataclasses import replace

import numpy as np

from netwright import progress
from netwright.arrays import NONZERO, Array, norm
from netwright.model.activation import Activation
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.refine.dense import Dense, from_planes, packed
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
_FAR, _SHIFT = 1e4, 90.0  # biases at which modReLU is linear: in a fit, and in a sturdy network
_ASYMMETRY = 0.9  # terms that break the symmetry count if they cut the error to this share


def _ridge(columns: Array, y: Array, share: float = 1e-7) -> Array:
    """An oversampled signal's taps are nearly dependent, so plain least squares would explode."""
    normal = columns.conj().T @ columns
    penalty = share * normal.diagonal().real + NONZERO
    return np.linalg.solve(normal + np.diag(penalty), columns.conj().T @ y)


def _commutes_with_phase(activation: Activation) -> bool:
    z, turn = np.geomspace(0.01, 30, 50) * np.exp(0.3j), np.exp(1j)
    return activation.is_complex and np.allclose(activation(turn * z), turn * activation(z))


def _near_taps(samples: Samples, linear: Array) -> Array:
    """For each signal, the columns nearest in time to its strongest."""
    strength = norm(linear).reshape(-1, samples.taps)
    distance = np.abs(np.arange(samples.taps) - strength.argmax(axis=1)[:, None] - 0.1)
    return (distance.argsort(axis=1).argsort(axis=1) < _WINDOW).ravel()


def _has_phase_symmetry(samples: Samples) -> bool:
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


def _is_linear_far_out(activation: Activation) -> bool:
    """Like modReLU. The others are nearest to a straight line at 0."""
    a, b = activation.slopes(np.array([_SHIFT + 0j]))
    return bool(abs(b[0]) < 0.02 * abs(a[0]) and abs(a[0]) > 0.5)


def _start(
    dense: Dense, samples: Samples, points: Points, activation: Activation, seed: int
) -> Marquardt:
    x, y, rng = from_planes(points.x).T, from_planes(points.y).T, np.random.default_rng(seed)
    linear, (inputs, units, outputs) = _ridge(x, y, 1e-3), dense.sizes
    near, long = _near_taps(samples, linear), _LONG * outputs
    noise = rng.standard_normal((units - long, inputs, 2)) @ [1, 1j]
    short = (linear.sum(axis=1) / np.abs(linear).max() + 0.2 * noise) * near
    short *= np.geomspace(*_REACHES, len(short))[:, None] / np.abs(x @ short.T).max(axis=0)[:, None]
    # The layers, with biases last; and which of their entries may move.
    first, last = (
        np.zeros(shape, complex) for shape in ((units, inputs + 1), (outputs, units + 1))
    )
    reads, writes = np.zeros(first.shape, bool), np.zeros(last.shape, bool)
    first[long:, :-1], reads[long:, :-1], writes[:, long:-1] = short, near, True
    if _is_linear_far_out(activation):  # one unit of each pair is the filter, until `_shifted`
        bends = activation(x @ short.T)
        solved = _ridge(np.hstack([x, bends]), y, 1e-5).T
        first[:outputs, :-1], first[:outputs, -1], reads[:outputs, :-1] = (
            solved[:, :inputs],
            _FAR,
            True,
        )
        last[:, :outputs], last[:, long:-1] = np.eye(outputs), solved[:, inputs:]
        last[:, -1] = -activation(np.array([_FAR + 0j]))[0]
    else:
        first[:long, :-1] = np.vstack([0.1 * linear.T, 0.2 * linear.T]) / np.abs(linear).max()
        last[:, :-1] = _ridge(activation(x @ first[:, :-1].T), y, 1e-5).T
        reads[:long, :-1] = writes[:, :long] = True

    free = packed([reads * (1 + 1j), writes * (1 + 1j)], 2) != 0
    solver = new_solver(dense, packed([first, last], 2), 0.0, np.flatnonzero(free))
    solver.decay[free] = 1e-10
    solver.limit(np.where(free, _MOST_WEIGHT, np.inf))
    return solver


def _shifted(network: Network) -> Network:
    """Each filter as two units with biases B and i B, whose terms in conj(u) cancel."""
    (inner, bias), (outer, _) = ([a.copy() for a in layer] for layer in network.layers)
    count, shifts = network.outputs, _SHIFT * np.array([1, 1j])
    if not _is_linear_far_out(network.activation):
        return network
    gain = network.activation.slopes(shifts)[0].sum()
    inner[count : 2 * count], bias[: 2 * count] = inner[:count], np.repeat(shifts, count)
    outer[:, : 2 * count] = np.tile(outer[:, :count] / gain, 2)
    offset = -outer[:, : 2 * count] @ network.activation(bias[: 2 * count])
    return Network([(inner, bias), (outer, offset.astype(outer.dtype))], network.activation)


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
    blind, network = finished(scaled, best, limits, 8 * limits.eps)
    return _shifted(blind), _shifted(network)


def suits(samples: Samples, limits: Limits) -> bool:
    """Whether the units can keep the symmetry, the samples do, and the filters leave some room."""
    room = min(limits.units or math.inf, limits.width) > _LONG * samples.y.shape[1]
    return room and _commutes_with_phase(limits.activation) and _has_phase_symmetry(samples)
