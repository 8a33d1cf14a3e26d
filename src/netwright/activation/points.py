"""Base points of an activation, found from its formula."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netwright.arrays import NONZERO, Array, quiet
from netwright.expr import algebra as al
from netwright.expr.evaluate import limit_balls
from netwright.expr.graph import ordered
from netwright.measure.singularities import Singularity, singularities
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.regions import Interval, Rectangle
from netwright.rigorous.zeros import simplest, zeros

REACHES = (4.0, 256.0)  # half-sides of the squares that are searched for singularities
# A formula that may break at all is searched further out too, each square for its outer part.
FAR_REACHES = (2.0**14, 2.0**24, 2.0**36, 2.0**50)
_AROUND = np.exp(1j * (0.37 + np.arange(5) * 2 * np.pi / 5))


def square(activation: Activation, reach: float) -> Domain:
    corner = reach * (1 + 1j)
    region = Rectangle(-corner, corner) if activation.is_complex else Interval(-reach, reach)
    return Domain((region,), ("z" if activation.is_complex else "x",))


def coordinates(activation: Activation, z: complex) -> list[float]:
    return [float(z.real), float(z.imag)][: 1 + activation.is_complex]


@lru_cache(maxsize=64)
def faults(activation: Activation) -> list[Singularity]:
    found: list[Singularity] = []
    searched = 0.0
    for reach in REACHES + FAR_REACHES:
        if all(s.kind == "removable" for s in found):
            beyond = searched if reach in FAR_REACHES else 0.0
            found = singularities(activation.graph, square(activation, reach), beyond) + found
        searched = reach
    return sorted(found, key=lambda s: -s.size)


@lru_cache(maxsize=64)
def corners(activation: Activation) -> Array:
    """Isolated points where the formula is not smooth as written, such as the 0 of abs(z)."""
    domain = square(activation, REACHES[-1])
    products = (e for e in ordered(activation.graph) if e.op == "mul")
    roots = {
        base: 0
        for e in products
        for base, q in al.factors(e)
        if q.denominator > 1 and base.variables
    }
    found = [s.where for s in faults(activation)[:4]]
    found += [
        np.array(simplest(x, domain), float) for base in roots for x in zeros(base, domain)[:2]
    ]
    if not activation.is_complex:
        found += [x for e in activation.switches for x in zeros(e.args[0], domain)[:4]]
    return np.unique(domain.points(np.reshape(found, (-1, domain.dimension)))[:, 0])


def round_points(activation: Activation) -> Array:
    """Short binary fractions, simplest first. Fused weights at them are often exact."""
    sizes = [
        1,
        2,
        0.5,
        1.5,
        4,
        0.25,
        3,
        0.75,
        1.25,
        8,
        0.125,
        16,
        1 / 32,
        32,
        48,
        64,
        256,
        1 / 1024,
        4096,
    ]
    directions = [1, 1 + 1j, -1, 1j, -1j, -1 - 1j, 1 - 1j, -1 + 1j, 1 + 0.5j]
    return np.append(0, np.outer(sizes, directions if activation.is_complex else [1.0, -1.0]))


def scattered(activation: Activation, count: int) -> Array:
    """Generic points at every scale, about 0 and about each corner."""
    rng = np.random.default_rng(0)
    turns = (
        np.exp(2j * np.pi * rng.random(count))
        if activation.is_complex
        else rng.choice([-1.0, 1], count)
    )
    sizes = 2.0 ** np.clip(rng.laplace(0, 2.5, count), -14, 12)
    return rng.choice(np.append(corners(activation), 0), count) + sizes * turns


def slope_balls(activation: Activation, z: complex) -> list:  # type: ignore[type-arg]
    return limit_balls(activation.wirtinger, coordinates(activation, z))


def precise_slopes(activation: Activation, z: complex) -> tuple[complex, complex]:
    """The Wirtinger derivatives, with an exact 0 for a part that cannot be told from 0."""
    parts = [
        0.0 if b.is_finite() and b.contains(0) else float(b) for b in slope_balls(activation, z)
    ]
    return complex(*parts[:2]), complex(*parts[2:])


def _newton(activation: Activation, z: Array, which: int) -> Array:
    """Gauss-Newton towards zeros of one Wirtinger derivative, which may fill a curve."""
    step = 1e-4 * (np.abs(z) + 1e-3)
    with quiet():
        for _ in range(60):
            h = np.clip(1e-3 * step, 1e-9 * np.abs(z) + 1e-30, 1e-5)
            here, right, up = activation.slopes(np.stack([z, z + h, z + 1j * h]))[which]
            size = np.abs(right - here) + np.abs(up - here)
            p, q, r = (right - here) / size, (up - here) / size, here / size
            pp, qq, pq = abs(p) ** 2 + 1e-9, abs(q) ** 2 + 1e-9, (p * q.conj()).real
            rp, rq = (r * p.conj()).real, (r * q.conj()).real
            move = h * ((qq * rp - pq * rq) + 1j * (pp * rq - pq * rp)) / (pp * qq - pq**2)
            move = np.nan_to_num(move, posinf=0, neginf=0)
            step = np.abs(move)
            z = z - move * np.minimum(1, (0.5 + np.abs(z) / 2) / (step + NONZERO))
    return z


def _vanishes_alone(activation: Activation, z: complex, which: int) -> bool:
    """Whether one derivative is 0 at z and the other is not.

    No absolute threshold decides: their ratio must be far below its value all around z, which
    a derivative that only dies away fails, and the other derivative must be continuous at z.
    """

    def slopes(radius: float) -> Array:
        return np.array(
            [precise_slopes(activation, z + radius * w) for w in _AROUND[: 5 if radius else 1]]
        ).T

    here = slopes(0.0)[:, 0]
    other = here[1 - which]
    if not 0 < abs(other) < np.inf:
        return False
    with quiet():
        wide, close = slopes(1e-2), slopes(1e-6)
        steady = np.abs(close[1 - which] - other).max() < 0.1 * abs(other)
        steady &= np.abs(close[which]).max() <= 0.1 * np.abs(wide[which]).max() + 1e-200 * abs(
            other
        )
        ratio = np.abs(wide[which] / wide[1 - which])
        ratio = ratio[ratio > 0].min(initial=np.inf)
        exact = all(b.contains(0) for b in slope_balls(activation, z)[2 * which : 2 * which + 2])
        return bool(steady and (exact or abs(here[which] / other) <= 1e-6 * ratio < np.inf))


@dataclass(frozen=True)
class BasePoints:
    """Where the conjugate derivative alone vanishes, where the other alone does, where neither
    does, and where the Jacobian is invertible. Each is None if no such point was found."""

    holomorphic: complex | None
    antiholomorphic: complex | None
    mixed: complex | None
    invertible: complex | None


@lru_cache(maxsize=64)
def base_points(activation: Activation) -> BasePoints:
    generic = scattered(activation, 160)
    simple = np.concatenate([round_points(activation), corners(activation)])

    def lonely(which: int) -> complex | None:
        if all(e is al.ZERO for e in activation.wirtinger[2 - 2 * which : 4 - 2 * which]):
            return None
        for search in (False, True) if activation.is_complex else (False,):
            z = _newton(activation, generic, which) if search else simple
            if search:
                z = z[np.argsort(np.abs(z), kind="stable")]
                z = np.stack([np.round(z, 3), z], axis=1).ravel()
            with quiet():
                slopes = activation.slopes(z)
                ratio = np.abs(slopes[which] / slopes[1 - which])
            likely = (ratio < 1e-5) | (np.isin(z, corners(activation)) & ~(ratio > 0))
            for point in list(dict.fromkeys(z[likely].tolist()))[:10]:
                if _vanishes_alone(activation, point, which):
                    return complex(point) + 0
        return None

    mixed = invertible = None
    modest = generic[np.argsort(np.abs(np.abs(generic) - 1.5))[:8]]  # easier to read and to plot
    for z in np.concatenate([np.round(modest, 2), generic]).tolist():
        a, b, c, d = slope_balls(activation, z)
        first, second = a * a + b * b, c * c + d * d
        mixed = z if mixed is None and first > 0 and second > 0 else mixed
        invertible = z if invertible is None and (first > second or first < second) else invertible
        if mixed is not None and invertible is not None:
            break
    return BasePoints(lonely(1), lonely(0), mixed, invertible)


@lru_cache(maxsize=64)
def bends(activation: Activation) -> tuple[Array, Array]:
    """Points where the activation bends, each with the distance over which it does."""
    z = scattered(activation, 3000)
    lengths = 2.0 ** np.arange(-10, 11)
    directions = _AROUND[:3] if activation.is_complex else np.ones(1)
    steps = lengths[:, None, None] * directions[:, None]
    with quiet():
        ahead, behind = activation(z + steps) - activation(z), activation(z - steps) - activation(z)
        bend = np.nan_to_num(np.abs(ahead + behind).max(axis=1), posinf=0)
        change = (np.abs(ahead) + np.abs(behind)).max(axis=1)
        bent = (bend > 0.15 * change) & (change > 1e-3 * np.abs(activation(z)))
        length = np.where(bent.any(axis=0), lengths[bent.argmax(axis=0)], np.inf)
        # Curvature times its own length: steepness, which tells bends from flat tails.
        strength = bend[bent.argmax(axis=0), np.arange(len(z))] / length
    typical = np.quantile(strength[np.abs(z) < 8], 0.75)
    weight = np.minimum(strength, typical) / (1 + np.abs(z) / 4) ** 2 + NONZERO
    chosen = np.random.default_rng(1).choice(len(z), 512, p=weight / weight.sum())
    length = np.where(np.isfinite(length), length, 1.0)[chosen]
    return z[chosen], np.maximum(length, np.median(length))
