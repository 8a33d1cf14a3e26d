"""A polynomial near a sampled function (Theorem 5.3), as a formula that a circuit can compute.

Monomials are useless in floating point. The variables are separated by singular value
decompositions; a real factor is a Chebyshev series, and a factor on a disc or annulus is
sum(w^k g_k(|w|^2)) plus the same in conj(w), summed by Horner's rule.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from netwright import progress
from netwright.approximate.circuit.unary import chebyshev_coefficients, chop
from netwright.arrays import Array
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import Expr
from netwright.model.domain import Domain
from netwright.model.regions import Round

_MOST_SAMPLES = 1_500_000
_MOST_FACTORS = 600


@lru_cache(maxsize=4096)
def chebyshev(t: Expr, n: int) -> Expr:
    if n < 2:
        return t if n else al.ONE
    both = al.multiply(chebyshev(t, n // 2), chebyshev(t, n - n // 2))
    return al.linear([(2, both), (-1, chebyshev(t, n % 2))])


def series(t: Expr, coefficients: Array) -> Expr:
    real, imaginary = (
        al.linear((c, chebyshev(t, n)) for n, c in enumerate(part.tolist()) if c)
        for part in (coefficients.real, coefficients.imag)
    )
    return al.from_parts(real, imaginary)


def onto_unit(e: Expr, lo: float, hi: float) -> Expr:
    return al.linear([(2 / (hi - lo), e)], -(hi + lo) / (hi - lo))


def _nodes(lo: float, hi: float, n: int) -> Array:
    return np.clip((lo + hi) / 2 + (hi - lo) / 2 * np.cos(np.linspace(0, np.pi, n + 1)), lo, hi)


@dataclass(frozen=True)
class _Line:
    """One real coordinate of variable `index`, along `direction`."""

    index: int
    direction: complex
    coordinate: Expr
    lo: float
    hi: float
    n: int = 8

    @property
    def points(self) -> Array:
        return _nodes(self.lo, self.hi, self.n) * self.direction

    def refined(self, fibres: Array, tol: float) -> "_Line":
        tail = np.abs(chebyshev_coefficients(fibres)[-3:]).max()
        if self.n >= 300 and tail * self.n > 40 * tol:
            raise OutOfReachError(f"no polynomial of degree {self.n} follows the target")
        return replace(self, n=self.n * 3 // 2) if tail > tol and self.n < 300 else self

    def fit(self, values: Array, tol: float) -> Expr:
        if self.lo == self.hi:
            return al.complex_number(complex(values[0]))
        return series(
            onto_unit(self.coordinate, self.lo, self.hi), chop(chebyshev_coefficients(values), tol)
        )


@dataclass(frozen=True)
class _Polar:
    index: int
    region: Round
    n: int = 8
    angles: int = 9

    @property
    def squares(self) -> Array:
        return _nodes((self.region.inner / self.region.radius) ** 2, 1.0, self.n)

    @property
    def points(self) -> Array:
        turns = np.exp(2j * np.pi * np.arange(self.angles) / self.angles)
        return (
            self.region.center + self.region.radius * np.outer(turns, self.squares**0.5)
        ).ravel()

    def _modes(self, values: Array) -> dict[int, Array]:
        modes = np.fft.fft(values.reshape(self.angles, self.n + 1, -1), axis=0) / self.angles
        return {k: modes[k] for k in range(-(self.angles // 2), self.angles // 2 + 1)}

    def _radial(self, k: int, mode: Array, tol: float, most: int) -> tuple[Array, bool]:
        """The shortest g with r^|k| g(r^2) near the mode, and whether it is within `tol`."""
        basis = np.polynomial.chebyshev.chebvander(np.cos(np.linspace(0, np.pi, self.n + 1)), most)
        basis *= self.squares[:, None] ** (abs(k) / 2)
        for degree in range(most + 1):
            g = np.linalg.lstsq(basis[:, : degree + 1], mode, rcond=1e-13)[0]
            if np.abs(basis[:, : degree + 1] @ g - mode).max() <= tol:
                return g, True
        return g, False

    def refined(self, fibres: Array, tol: float) -> "_Polar":
        modes = {k: mode for k, mode in self._modes(fibres).items() if np.abs(mode).max() > tol}
        if max(map(abs, modes), default=0) >= self.angles // 2 - 1 and self.angles < 100:
            return replace(self, angles=self.angles // 4 * 6 + 3)
        resolved = all(self._radial(k, mode, tol, self.n - 3)[1] for k, mode in modes.items())
        return self if resolved or self.n > 80 else replace(self, n=self.n * 3 // 2)

    def fit(self, values: Array, tol: float) -> Expr:
        z = al.subtract(al.variable(self.index, False), al.complex_number(self.region.center))
        w = al.scale(1 / self.region.radius, z)
        t = onto_unit(al.abs2(w), self.squares[-1], 1.0)
        modes = {k: m[:, 0] for k, m in self._modes(values).items() if np.abs(m).max() > tol / 8}
        g = {
            k: series(t, self._radial(k, m, tol / len(modes), self.n - 2)[0])
            for k, m in modes.items()
        }
        sides = [g.get(0, al.ZERO)]
        for sign, base in ((1, w), (-1, al.conj(w))):
            total = al.ZERO
            for k in range(self.angles // 2, 0, -1):
                total = al.multiply(base, al.add(total, g.get(sign * k, al.ZERO)))
            sides.append(total)
        return al.add(*sides)


Axis = _Line | _Polar


def _axes(domain: Domain) -> list[Axis]:
    axes: list[Axis] = []
    for k, region in enumerate(domain.regions):
        if isinstance(region, Round):
            axes.append(_Polar(k, region))
        else:
            parts = al.parts(al.variable(k, region.real))
            axes += [
                _Line(k, (1, 1j)[j], parts[j], lo, hi)
                for j, (lo, hi) in enumerate(zip(*region.box(), strict=True))
            ]
    return axes


def _tabulate(
    function: Callable[[Array], Array], domain: Domain, axes: list[Axis], grids: list[Array]
) -> Array:
    if math.prod(map(len, grids)) > _MOST_SAMPLES:
        raise OutOfReachError(f"a polynomial for it needs more than {_MOST_SAMPLES:,} samples")
    mesh = np.meshgrid(*grids, indexing="ij")
    points = np.zeros((mesh[0].size, len(domain.regions)), float if all(domain.real) else complex)
    for axis, values in zip(axes, mesh, strict=True):
        points[:, axis.index] += values.ravel()
    return function(points).reshape(*mesh[0].shape, -1)


def _separate(values: Array, axes: list[Axis], tol: float, spent: list[int]) -> Callable[[], Expr]:
    """The factors are counted now and written out later, which takes far longer."""
    spent[0] += 1
    if spent[0] > _MOST_FACTORS:
        raise OutOfReachError(f"a polynomial for it needs more than {_MOST_FACTORS} factors")
    if len(axes) == 1:
        return partial(axes[0].fit, values, tol)
    u, sigma, v = np.linalg.svd(values.reshape(len(values), -1), full_matrices=False)
    peaks = np.abs(u).max(axis=0)
    sizes = sigma * peaks * np.abs(v).max(axis=1)
    kept = np.flatnonzero((np.cumsum(sizes[::-1])[::-1] > tol / 3) & (sigma > 1e-14 * sigma[0]))
    share = tol / (2 * len(kept) + 1)
    tables = ((v[r] * sigma[r] * peaks[r]).reshape(values.shape[1:]) for r in kept)
    rests = [_separate(table, axes[1:], share, spent) for table in tables]

    def written() -> Expr:
        progress.check_time()
        firsts = (axes[0].fit(u[:, r] / peaks[r], min(share / sizes[r], 0.3)) for r in kept)
        return al.add(*(al.multiply(a, rest()) for a, rest in zip(firsts, rests, strict=True)))

    return written


def fit_polynomial(
    function: Callable[[Array], Array], domain: Domain, tol: float, checks: Array
) -> list[Expr]:
    """One polynomial an output, each within `tol` at the `checks`."""
    axes, rng, expected = _axes(domain), np.random.default_rng(0), function(checks)
    for fineness in (0.1, 1e-3):
        for k in range(len(axes)):
            while True:
                grids = [
                    a.points if j == k else rng.choice(a.points, 3) for j, a in enumerate(axes)
                ]
                fibres = np.moveaxis(_tabulate(function, domain, axes, grids), k, 0)
                finer = axes[k].refined(fibres.reshape(len(fibres), -1), fineness * tol)
                if finer is axes[k]:
                    break
                axes[k] = finer
        progress.report("polynomial: separating the variables")
        table = _tabulate(function, domain, axes, [axis.points for axis in axes])
        tables = np.moveaxis(table, -1, 0)
        roots = [_separate(own, axes, tol * fineness**0.2, [0])() for own in tables]
        error = np.abs(evaluate(roots, list(checks.T)) - expected).max()
        if error <= tol:
            return roots
        if not error < 100 * tol:
            break
    raise OutOfReachError("no polynomial of usable degree follows the target")
