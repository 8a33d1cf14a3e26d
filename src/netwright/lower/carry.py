"""Ways to pass a value through a layer unchanged (Proposition 3.1, and narrower ones).

Every carry feeds z0 + h * w * u to one unit for each w of its stencil, where |u| <= 1, and
reads u back from the linear term. The affine region, the origin, the far shift and the far
scale are all such choices of z0 and h; measuring a grid of them finds whichever exists.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netwright.activation.points import base_points, bends, corners, precise_slopes, round_points
from netwright.arrays import Array, finite, quiet
from netwright.expr.evaluate import cancellation
from netwright.model.activation import Activation

_STENCILS: dict[str, tuple[complex, ...]] = {
    "one neuron": (1,),
    "conjugate": (1,),
    "two layers": (1,),
    "two neurons": (1, 1j),
    "central": (1, -1),
    "cross": (1, 1j, -1, -1j),
}
_STEPS = 2.0 ** np.concatenate([np.arange(-60, -30, 3), np.arange(-30, 7), np.arange(9, 61, 3)])


@dataclass(frozen=True)
class Carry:
    kind: str
    base: complex
    value: complex  # of the activation at the base
    a: complex
    b: complex
    step: float
    error: float  # a layer, relative to the value's range

    @property
    def turns(self) -> Array:
        return np.array(_STENCILS[self.kind])

    @property
    def neurons(self) -> int:
        return len(_STENCILS[self.kind])

    @property
    def layers(self) -> int:
        return 2 if self.kind in ("conjugate", "two layers") else 1


def two_layer_weights(a: Array, b: Array) -> tuple[Array, Array]:
    """With A(u) = a u + b conj(u): the factor l and gain g in A(l A(u)) = g u."""
    size = np.abs(a) * (np.abs(a) + np.abs(b))
    return 1j * np.conj(a) / size, 1j * a * (np.abs(a) ** 2 - np.abs(b) ** 2) / size


@lru_cache(maxsize=64)
def _bases(activation: Activation) -> tuple[Array, Array, Array]:
    found = base_points(activation)
    special = [z for z in (found.holomorphic, found.antiholomorphic) if z is not None]
    special = [z if activation.is_complex else z.real for z in special] + corners(
        activation
    ).tolist()[:4]
    simple = round_points(activation)
    bases = np.concatenate([simple, np.round(bends(activation)[0][:12] * 64) / 64])
    with quiet():
        a, b = activation.slopes(bases)
    exact = [
        precise_slopes(activation, z) for z in [0, *special, 2.0**80]
    ]  # the last is the far scale
    slopes = np.array(exact) if activation.is_complex else np.array(exact).real
    return (
        np.append([0, *special, 0], bases),
        np.append(slopes[:, 0], a),
        np.append(slopes[:, 1], b),
    )


@lru_cache(maxsize=64)
def _errors(activation: Activation, dtype: str) -> dict[str, Array]:
    """For each kind, the error at every base point and step."""
    eps = float(np.finfo(dtype).eps)
    z0, a, b = (column[:, None, None] for column in _bases(activation))
    h = _STEPS[:, None]
    rim = (
        np.exp(2j * np.pi * np.arange(8) / 8 + 0.3j)
        if activation.is_complex
        else np.array([1.0, -1.0])
    )
    u = np.concatenate([rim, 0.3 * rim, [0.0]])
    with quiet():
        y0 = activation(z0)

        def through(v: Array) -> Array:
            return (activation(z0 + h * v) - y0) / h

        once = through(u)
        turned = {
            w: np.concatenate(
                [
                    *(np.roll(x, -shift, -1) for x in np.split(once[..., :-1], 2, -1)),
                    once[..., -1:],
                ],
                -1,
            )
            for w, shift in ((1, 0), (-1, len(rim) // 2), (1j, 2), (-1j, 6))
        }
        read = {"conjugate": (once / b).conj()} if activation.is_complex else {}
        for kind, turns in _STENCILS.items():
            if kind not in ("conjugate", "two layers") and (
                activation.is_complex or 1j not in turns
            ):
                read[kind] = sum(turned[w] * np.conj(w) for w in turns) / (len(turns) * a)
        gains = dict.fromkeys(read, np.abs(a)) | {"conjugate": np.abs(b)}
        if activation.is_complex:
            factor, gain = two_layer_weights(a, b)
            read["two layers"], gains["two layers"] = (
                through(factor * once) / gain,
                np.abs(gain) / 2,
            )
        p = z0 + h * u[:2]
        terms = cancellation(activation.graph, [p.real, p.imag]).max(axis=-1, keepdims=True)
        size = np.maximum(np.abs(z0) * (np.abs(a) + np.abs(b)) + np.abs(y0), terms / 2)
        rounding = eps / 2 * size / h
        errors = {}
        for kind, values in read.items():
            error = np.abs(values - u).max(axis=-1) + (rounding / gains[kind])[..., 0] + eps
            error[~(error < 1) | (np.abs(np.log2(_STEPS)) > 0.4 * np.finfo(dtype).maxexp)] = np.inf
            # Leave room: a range may be overestimated fourfold before the carry breaks down.
            error[:, :-2] = np.maximum(error[:, :-2], np.minimum(error[:, 2:], 1) / 4096)
            errors[kind] = error
    return errors


def _weights(activation: Activation, kind: str) -> Array:
    """The largest weight of this kind of carry, at every base point and step."""
    z0, a, b = _bases(activation)
    with quiet():
        slope = np.abs(b if kind == "conjugate" else a)[:, None]
        return finite(
            np.maximum(np.maximum(np.abs(z0)[:, None], _STEPS), 1 / (slope * _STEPS)), 1e300
        )


def choose(activation: Activation, dtype: str, kind: str, accuracy: float) -> Carry:
    """The carry of this kind with the mildest weights within `accuracy`, or else the best."""
    error, (z0, a, b) = _errors(activation, dtype)[kind], _bases(activation)
    good = error <= max(accuracy, 1.3 * error.min())
    row, column = np.unravel_index(
        np.where(good, _weights(activation, kind), np.inf).argmin(), error.shape
    )
    value = activation(z0[row : row + 1])[0].item()
    return Carry(
        kind,
        z0[row].item(),
        value,
        a[row].item(),
        b[row].item(),
        _STEPS[column],
        error[row, column],
    )


def offered(activation: Activation, dtype: str, needed: float, conjugates: bool) -> list[Carry]:
    """Each useful kind at its best. Those within `needed` come first, cheapest first."""
    kinds = [kind for kind, error in _errors(activation, dtype).items() if error.min() < 3e-2]
    carries = [
        choose(activation, dtype, kind, 0.0) for kind in kinds if conjugates or kind != "conjugate"
    ]
    carries = [
        c
        for c in carries
        if not any(
            other is not c
            and other.neurons <= c.neurons
            and other.layers <= c.layers
            and other.error <= 3 * c.error
            and (other.neurons < c.neurons or other.layers < c.layers or other.error < c.error)
            for other in carries
        )
    ]
    return sorted(carries, key=lambda c: (max(c.error, needed), c.layers, c.neurons))


def mild(activation: Activation, dtype: str, most: float) -> list[Carry]:
    """The most exact carry of one neuron whose weights are at most `most`, if there is one."""
    errors = _errors(activation, dtype)["one neuron"][_weights(activation, "one neuron") <= most]
    accuracy = float(errors.min(initial=np.inf))
    return [choose(activation, dtype, "one neuron", accuracy)] if accuracy < 1e-2 else []
