"""Regions and their products: parse, sample and test points."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netwright.arrays import EPS, NONZERO, Array, limits_of, show_number
from netwright.errors import InputError, printable
from netwright.expr import algebra as al
from netwright.expr.graph import Expr
from netwright.expr.parse import NAME
from netwright.expr.symbolic import is_symbolic
from netwright.jit import jit
from netwright.model.regions import Disc, Interval, Ray, Region, as_region

MAX_VARIABLES = 1000


def variable_name(text: str) -> str:
    """A column's heading as the name of a variable."""
    name = "_".join(re.findall(r"\w+", text))
    return name if not name or re.fullmatch(NAME, name) else f"_{name}"


@jit
def _contains(points: Array, edges: Array, inside: Array) -> None:
    for row in range(len(points)):
        found = True
        for k in range(len(edges)):
            x, y, outer = points[row, k].real, points[row, k].imag, edges[k, 7]
            found &= (edges[k, 0] <= x) & (x <= edges[k, 1])
            found &= (edges[k, 2] <= y) & (y <= edges[k, 3])
            if outer < np.inf:
                x, y = (x - edges[k, 4]) / outer, (y - edges[k, 5]) / outer
                inner, square = edges[k, 6] / outer, x * x + y * y
                found &= (inner * inner <= square) & (square <= 1)
        inside[row] = found


@dataclass(frozen=True)
class Domain:
    """A product of regions. A point is a row of values; its coordinates are the real parts
    and, for complex variables, the imaginary parts after them."""

    regions: tuple[Region, ...]
    names: tuple[str, ...] = ()

    @staticmethod
    def of(given: Any, endless: bool = False) -> Domain:
        """With `endless`, a lone interval may have an infinite end."""
        domain = given if isinstance(given, Domain) else Domain._read(given)
        if any(isinstance(r, Ray) for r in domain.regions) and not (
            endless and domain.dimension == 1
        ):
            raise InputError(
                f"The domain {domain} is not finite. That needs compile or verify, with a formula "
                "of one real variable and relu. Give finite ends."
            )
        return domain

    @staticmethod
    def _read(given: Any) -> Domain:
        if not isinstance(given, Mapping) or not 0 < len(given) <= MAX_VARIABLES:
            raise InputError(
                f"domain must map 1 to {MAX_VARIABLES} variables to regions, "
                'as in {"x": (0, 1), "z": Disc(1)}.'
            )
        regions = []
        given = {str(name) if is_symbolic(name) else name: value for name, value in given.items()}
        for name, value in given.items():
            if not isinstance(name, str) or not re.fullmatch(NAME, name):
                raise InputError(f"domain has the variable {name!r}: use letters, digits and _.")
            try:
                regions.append(as_region(value))
            except InputError as error:
                raise InputError(f"In the domain of {name}: {error}") from None
        if all(isinstance(r, Interval) and r.lo == r.hi for r in regions):
            raise InputError("The domain is a single point: give some variable an interval.")
        return Domain(tuple(regions), tuple(given))

    @cached_property
    def real(self) -> tuple[bool, ...]:
        return tuple(region.real for region in self.regions)

    @cached_property
    def columns(self) -> list[slice]:
        """Each variable's coordinates."""
        ends = np.cumsum([0] + [2 - real for real in self.real]).tolist()
        return [slice(a, b) for a, b in itertools.pairwise(ends)]

    @property
    def dimension(self) -> int:
        return int(self.columns[-1].stop)

    @property
    def variables(self) -> dict[str, Expr]:
        return {name: al.variable(k, self.real[k]) for k, name in enumerate(self.names)}

    @cached_property
    def box(self) -> tuple[Array, Array]:
        lo, hi = zip(*(region.box() for region in self.regions), strict=True)
        return np.concatenate(lo), np.concatenate(hi)

    def as_box(self) -> Domain:
        """The real coordinates, each on the interval that it spans."""
        sides = tuple(Interval(lo, hi) for lo, hi in zip(*self.box, strict=True))
        return Domain(sides, tuple(f"x{k}" for k in range(self.dimension)))

    def at(self, u: Array) -> Array:
        pairs = zip(self.regions, self.columns, strict=True)
        return np.stack([region.at(u[:, columns]) for region, columns in pairs], axis=1)

    def sample(self, count: int, seed: int) -> Array:
        return self.at(unit_samples(count, self.dimension, seed))

    def coordinates(self, points: Array) -> Array:
        if all(self.real):
            return np.asarray(points.real, float)
        columns = [
            (z.real,) if r else (z.real, z.imag) for z, r in zip(points.T, self.real, strict=True)
        ]
        return np.stack([part for column in columns for part in column], axis=1).astype(float)

    def points(self, coordinates: Array) -> Array:
        if all(self.real):
            return coordinates
        columns = [coordinates[:, c] @ np.array([1, 1j])[: c.stop - c.start] for c in self.columns]
        return np.stack(columns, axis=1)

    def meets(self, lo: Array, hi: Array, slack: float = 16 * EPS) -> Array:
        """Whether each box may meet the domain, grown by `slack` times its coordinates' size."""
        result = np.ones(len(lo), bool)
        for region, c in zip(self.regions, self.columns, strict=True):
            result &= region.gap(lo[:, c], hi[:, c]) <= slack * (abs(region.center) + region.radius)
        return result

    def decades(self, count: int) -> Array:
        """Points spread by their logarithms too, where an interval spans many decades."""
        rows = [k for k, r in enumerate(self.regions) if isinstance(r, Interval) and r.is_wide]
        u = unit_samples(count * bool(rows) or 1, self.dimension, 0)
        points = self.at(u)
        for k in rows:
            region = self.regions[k]
            assert isinstance(region, Interval)
            points[:, k] = region.by_decades(u[:, self.columns[k].start])
        return points

    def nearest(self, points: Array) -> Array:
        """Each point, or the nearest one to it in the domain."""
        return np.stack([r.nearest(z) for r, z in zip(self.regions, points.T, strict=True)], axis=1)

    def nearest_graphs(self, parts: int) -> list[tuple[Expr, ...]]:
        """For each variable, `nearest` as a graph of its parts. A point inside is unchanged."""
        return [region.nearest_graph()[:parts] for region in self.regions]

    @cached_property
    def _edges(self) -> Callable[[float], Array]:
        return cache(lambda slack: np.array([region.edges(slack) for region in self.regions]))

    def __getstate__(self) -> dict[str, Any]:
        return {"regions": self.regions, "names": self.names}

    def contains(self, points: Array, slack: float = 0.0) -> Array:
        """Whether each point is in the domain, once each edge has moved by `slack` of its size."""
        kind = complex if points.dtype.kind == "c" else float
        inside = np.empty(len(points), bool)
        _contains(np.ascontiguousarray(points, kind), self._edges(slack), inside)
        return inside

    def show(self, point: Array) -> str:
        return ", ".join(f"{n} = {show_number(v)}" for n, v in zip(self.names, point, strict=True))

    def spelled(self) -> dict[str, str]:
        return {name: str(region) for name, region in zip(self.names, self.regions, strict=True)}

    def __str__(self) -> str:
        return printable("; ".join(f"{name}={text}" for name, text in self.spelled().items()))

    def grown(self, share: float) -> Domain:
        """Each interval and disc, wider by this share of its radius."""

        def wider(region: Region) -> Region:
            room = share * region.radius
            if isinstance(region, Interval):
                return Interval(region.lo - room, region.hi + room)
            return Disc(region.radius + room, region.center) if isinstance(region, Disc) else region

        return Domain(tuple(map(wider, self.regions)), self.names) if share else self


def unit_samples(count: int, dimension: int, seed: int) -> Array:
    """Evenly spread rows in [0, 1]: a shifted lattice, stretched so that some land on the faces."""
    rng = np.random.default_rng(seed)
    if dimension > 6:
        u = rng.random((count, dimension))
    else:
        ratio = 2.0  # the root of x^(d + 1) = x + 1, whose powers make a low-discrepancy lattice
        for _ in range(40):
            ratio = (1 + ratio) ** (1 / (dimension + 1))
        steps = ratio ** -np.arange(1.0, dimension + 1)
        u = (rng.random(dimension) + np.arange(count)[:, None] * steps) % 1
    margin = min(0.15, 2.5 * count ** (-1 / dimension))
    return np.clip(u * (1 + 2 * margin) - margin, 0, 1)


def edge_slack(dtype: DTypeLike) -> float:
    """How far, relatively, a few roundings in this type may carry a point past an edge."""
    return 2.0**-22 if limits_of(dtype).bits <= 32 else 2e-15


def normalise(domain: Domain) -> tuple[Array, Array]:
    """The centre and radius that take each variable to [-1, 1] or the unit disc."""
    centre = np.array([region.center for region in domain.regions])
    return centre, np.array([region.radius + NONZERO for region in domain.regions])
