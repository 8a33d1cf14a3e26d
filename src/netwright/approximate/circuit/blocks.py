"""Standard blocks: the squares of Proposition 3.2, and the conjugation of 3.1 and 5.2.

The paper reads them off a Taylor expansion, with units at z0 + h * w * u for a few roots of
unity w. Here least squares on rings of such units cancels the higher terms too; one ring of
two or four gives the paper's formulas back. With a corner in place of a curve, a square is a
chain of folds.
"""

import math
from functools import lru_cache

import numpy as np

from netwright.activation.points import bends, round_points
from netwright.approximate.neuron import Neuron
from netwright.approximate.ridge.growth import fit_ridge
from netwright.approximate.ridge.sums import as_block
from netwright.approximate.univariate.ramps import ramp_block
from netwright.arrays import NONZERO, Array, finite, quiet
from netwright.errors import OutOfReachError
from netwright.model.domain import Domain
from netwright.model.polyline import Polyline
from netwright.model.program import Block, Builder, Form, Meaning, quadratic
from netwright.model.regions import Disc, Interval

Rings = tuple[int, int]  # units a ring, and rings

_COMPLEX_SHAPES = sorted(
    [(n, 1) for n in (1, 2, 3, 4, 5, 6, 8)]
    + [(n, r) for n in (3, 4, 5, 6, 7, 8, 10, 12) for r in (2, 3, 4)],
    key=math.prod,
)
_STEPS = 2.0 ** -np.concatenate(
    [[-2, -1, 0], np.arange(1, 4, 0.5), [4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 32, 44]]
)
_MOST_RADIX = 20_000
_REAL_SHAPES = [(1, 1), (2, 1), (1, 3), (2, 2), (1, 5), (2, 3), (2, 4), (2, 5), (2, 6)]


@lru_cache(maxsize=8)
def _reach(is_complex: bool) -> tuple[Domain, Array]:
    domain = Domain((Disc(1) if is_complex else Interval(-1, 1),))
    if not is_complex:
        return domain, np.cos(np.linspace(0, np.pi, 48))
    rings = [
        r * np.exp(2j * np.pi * (np.arange(n) + r) / n)
        for r, n in ((1, 41), (0.92, 31), (0.75, 29), (0.5, 19), (0.25, 11))
    ]
    return domain, np.concatenate([[0], *rings])


def stencil(shape: Rings, is_complex: bool) -> Array:
    """Opposite units come in turn, which keeps the partial sums small."""
    count, rings = shape
    if count == 1:
        return np.cos(np.pi * (np.arange(rings) + 0.2 * (rings > 1)) / rings)
    stride = count // 2
    order = (
        np.arange(count).reshape(2, -1).T.ravel() if count % 2 == 0 else np.arange(count) * stride
    )
    radii = np.sqrt(np.arange(rings, 0, -1) / rings)
    points = np.outer(radii, np.exp(2j * np.pi * order / count))
    points = np.round(points.real, 14) + 1j * np.round(points.imag, 14)
    return points.ravel() if is_complex else points.real.ravel()


def fit_stencil(
    neuron: Neuron, meaning: Meaning, base: Array, inner: Array
) -> tuple[Array, Array, Array]:
    """Outer weights, offsets and errors for units base[k] + inner[k, j] * u, for each k."""
    u = _reach(neuron.is_complex)[1]
    target = quadratic(meaning, u)[0]
    with quiet():
        p = base[:, None] + u[:, None, None] * inner
        values = finite(neuron(p), 1e50)
        noise = neuron.noise(p, values)
        mean = values.mean(axis=0)
        columns = np.moveaxis(values - mean, 0, 1)
        penalty = np.eye(inner.shape[1]) * noise[:, None] * len(u) ** 0.5
        q, r = np.linalg.qr(np.concatenate([columns, penalty], axis=1))
        outer = np.linalg.solve(r, ((target - target.mean()) @ q[:, : len(u)].conj())[..., None])[
            ..., 0
        ]
        miss = np.einsum("kuj,kj->ku", columns, outer) - (target - target.mean())
        error = 1.1 * np.abs(miss).max(axis=1) + 2 * np.linalg.norm(outer * noise, axis=1)
    return outer, target.mean() - (outer * mean).sum(axis=1), np.nan_to_num(error, nan=np.inf)


@lru_cache(maxsize=256)
def _bases(neuron: Neuron, meaning: Meaning) -> Array:
    """The few base points at which a mid-sized stencil does best."""
    bases = np.concatenate([round_points(neuron.activation)[:37], bends(neuron.activation)[0][:12]])
    steps = np.outer(np.abs(bases) + 0.5, 2.0 ** -np.arange(1, 9))
    shape = stencil((6, 2) if neuron.is_complex else (2, 2), neuron.is_complex)
    error = fit_stencil(neuron, meaning, np.repeat(bases, 8), np.outer(steps, shape))[2]
    order = np.argsort(
        np.round(np.log(error.reshape(-1, 8).min(axis=1) + NONZERO), 1), kind="stable"
    )
    return np.unique(np.append(bases[order[:2]], 0))


@lru_cache(maxsize=4096)
def _ring_block(neuron: Neuron, meaning: Meaning, shape: Rings) -> tuple[Block, float]:
    """The error falls and then rises with the step, so a coarse look finds its valley."""
    bases, ring = _bases(neuron, meaning), stencil(shape, neuron.is_complex)
    coarse = np.arange(1, len(_STEPS), 3)
    inner = np.outer(np.tile(_STEPS[coarse], len(bases)), ring)
    errors = fit_stencil(neuron, meaning, np.repeat(bases, len(coarse)), inner)[2]
    row, column = divmod(int(errors.argmin()), len(coarse))
    inner = np.outer(_STEPS[max(coarse[column] - 2, 0) : coarse[column] + 3], ring)
    outer, offset, error = fit_stencil(neuron, meaning, np.full(len(inner), bases[row]), inner)
    k = int(np.argmax(error <= 1.2 * error.min()))
    reach, u = _reach(neuron.is_complex)
    layers = inner[k][:, None], np.full(len(ring), bases[row]), outer[k][None], offset[k : k + 1]
    return neuron.block(layers, reach, quadratic(meaning, u)[0][:, None], meaning), float(error[k])


@lru_cache(maxsize=256)
def _ridge_block(neuron: Neuron, meaning: Meaning, tol: float) -> tuple[Block, float]:
    reach = _reach(neuron.is_complex)[0]
    points = reach.sample(4000, 0)
    values = quadratic(meaning, points)[0]
    solution, error = fit_ridge(neuron, reach, points, values, tol, effort=0.1)
    return as_block(neuron, solution, reach, reach, values, meaning), error


def standard_block(
    neuron: Neuron, meaning: Meaning, tol: float, most: int = 99
) -> tuple[Block, float]:
    """The smallest block of at most `most` units within `tol`, or else the best; and its error."""
    found: list[tuple[Block, float]] = []
    for shape in _COMPLEX_SHAPES if neuron.is_complex else _REAL_SHAPES:
        if math.prod(shape) > most:
            break
        found.append(_ring_block(neuron, meaning, shape))
        if found[-1][1] <= tol:
            return found[-1]
        least = min(error for _, error in found)
        best = next(pair for pair in found if pair[1] <= 2 * least)
        stalled = math.prod(shape) > 2 * len(best[0].bias) + 4 and least < 1e-2
        if stalled and neuron.drift > 100 * neuron.eps:
            break  # only the carries' noise is left, and more units would need more carries
    return best


@lru_cache(maxsize=256)
def available(neuron: Neuron, meaning: Meaning) -> bool:
    """Whether the activation's Taylor series has this term."""
    return (
        min(
            _ring_block(neuron, meaning, shape)[1]
            for shape in ((2, 1), (8, 2) if neuron.is_complex else (2, 3))
        )
        < 1e-2
    )


@lru_cache(maxsize=1024)
def radices(pieces: int, most: int) -> tuple[int, ...]:
    """The cheapest folds that make at least `pieces`. A layer costs its units and a few carries."""
    options = []
    for count in range(1, most + 1):
        low = max(2, int(pieces ** (1 / count)))
        for raised in range(count + 1):
            if (low + 1) ** raised * low ** (count - raised) >= pieces:
                options.append((low + 1,) * raised + (low,) * (count - raised))
                break
    return min(options, key=lambda option: sum(option) + 1.5 * len(option))


@lru_cache(maxsize=256)
def _fold(neuron: Neuron, radix: int) -> Block:
    """A zigzag z and an interpolant I, with q(t) = I + q(z) / radix^2 for q(t) = t (1 - t)."""
    t = np.arange(radix + 1) / radix
    line = Polyline(t, np.column_stack([np.arange(radix + 1) % 2, t * (1 - t)]))
    return ramp_block(neuron, line, Interval(-0.0625, 1.0625), 0, "fold")


def _sawtooth(builder: Builder, neuron: Neuron, u: Form, folds: tuple[int, ...]) -> Form:
    t, parts, weight = (u + 1) * 0.5, {}, 1.0
    for radix in folds:
        zigzag, interpolant = builder.step(_fold(neuron, radix), t)
        t, parts[interpolant] = Form.of(zigzag), weight
        weight /= radix**2
    return Form.of(builder.combine(Form(parts, weight / 8))) * -4 + 1


def choose(
    neuron: Neuron, meaning: Meaning, tol: float, most: int = 99
) -> tuple[Block | tuple[int, ...], float]:
    """A way to compute a standard function of |u| <= 1, and its error."""
    if neuron.activation.ramp:
        pieces = max(2, math.ceil((2 * max(tol, neuron.eps)) ** -0.5))
        folds = radices(pieces, neuron.folds or 39)
        if max(folds) > _MOST_RADIX:
            raise OutOfReachError(f"within these limits a square needs over {_MOST_RADIX:,} units")
        return folds, 0.5 / math.prod(folds) ** 2
    if available(neuron, meaning):
        return standard_block(neuron, meaning, tol, most)
    return _ridge_block(neuron, meaning, 2.0 ** math.floor(math.log2(tol)))


def emit(builder: Builder, neuron: Neuron, construction: Block | tuple[int, ...], u: Form) -> Form:
    return (
        Form.of(builder.step(construction, u)[0])
        if isinstance(construction, Block)
        else _sawtooth(builder, neuron, u, construction)
    )
