"""Regions and their products: parse, sample and test points."""

from __future__ import annotations

import cmath
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Complex
from typing import Any

import numpy as np

from netwright.arrays import EPS, Array, jit, show_number
from netwright.errors import InputError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate_accurately
from netwright.expr.graph import Expr
from netwright.expr.parse import NAME, parse, printable

MAX_VARIABLES = 1000
_SPELLINGS = "lo:hi, disc(radius), annulus(inner, outer) or rectangle(-1-1j, 1+1j)"


def _number(value: Any, name: str, real: bool) -> Any:
    if isinstance(value, str):
        formula = parse(value, {})
        graph = al.realify((formula.expr, *(g.value for g in formula.guards)), (), True)
        numbers = evaluate_accurately(graph, np.zeros((1, 1)), 0.0)[0]
        value = complex(*numbers[:2]) if np.all(numbers[2:] >= 0) else np.nan
    if not isinstance(value, Complex) or not abs(complex(value)) < 1e150 or (real and value.imag):
        kind = "real number" if real else "number"
        raise InputError(f"{name} is {value!r}: give a finite {kind} below 1e150.")
    return float(value.real) if real else complex(value)


def _spell(value: complex) -> str:
    return repr(value.real if value.imag == 0 else value).strip("()").removesuffix(".0")


class Region:
    """A set of values of one variable, inside the disc of `radius` about `center`."""

    real = False
    center: complex
    radius: float

    def _convert(self, **fields: bool) -> None:
        for name, real in fields.items():
            label = f"{type(self).__name__}'s {name}"
            object.__setattr__(self, name, _number(getattr(self, name), label, real))

    def box(self) -> tuple[list[float], list[float]]:
        """Lower and upper ends of each real coordinate."""
        raise NotImplementedError

    def at(self, u: Array) -> Array:
        """Points for rows of coordinates in [0, 1]; the faces map onto the boundary."""
        lo, hi = map(np.array, self.box())
        x = np.clip(lo * (1 - u) + hi * u, lo, hi)
        points: Array = x[:, 0] if self.real else x[:, 0] + 1j * x[:, 1]
        return points

    def gap(self, lo: Array, hi: Array) -> Array:
        """The distance to each box of coordinates: 0 or less if they meet."""
        low, high = self.box()
        distance: Array = np.maximum(low - hi, lo - high).max(axis=1)
        return distance


@dataclass(frozen=True)
class Interval(Region):
    """The real numbers from `lo` to `hi`."""

    lo: float
    hi: float
    real = True

    def __post_init__(self) -> None:
        self._convert(lo=True, hi=True)
        object.__setattr__(self, "center", self.lo / 2 + self.hi / 2)
        object.__setattr__(
            self, "radius", max(self.hi - self.center.real, self.center.real - self.lo)
        )

    def box(self) -> tuple[list[float], list[float]]:
        return [self.lo], [self.hi]

    def __str__(self) -> str:
        return f"{_spell(self.lo)}:{_spell(self.hi)}"


@dataclass(frozen=True)
class Rectangle(Region):
    """The complex numbers between two corners."""

    lower_left: complex
    upper_right: complex

    def __post_init__(self) -> None:
        self._convert(lower_left=False, upper_right=False)
        diagonal = self.upper_right - self.lower_left
        if min(diagonal.real, diagonal.imag) <= 0:
            raise InputError(
                f"{self} is reversed or empty: upper_right must lie above and right of lower_left."
            )
        object.__setattr__(self, "center", self.lower_left / 2 + self.upper_right / 2)
        object.__setattr__(self, "radius", abs(diagonal) / 2)

    def box(self) -> tuple[list[float], list[float]]:
        a, b = self.lower_left, self.upper_right
        return [a.real, a.imag], [b.real, b.imag]

    def __str__(self) -> str:
        return f"rectangle({_spell(self.lower_left)}, {_spell(self.upper_right)})"


class Round(Region):
    """The complex numbers whose distance from `center` lies between `inner` and `radius`."""

    inner: float

    def box(self) -> tuple[list[float], list[float]]:
        centre = np.array([self.center.real, self.center.imag])
        lo, hi = (
            np.nextafter(centre - self.radius, -np.inf),
            np.nextafter(centre + self.radius, np.inf),
        )
        return lo.tolist(), hi.tolist()

    def at(self, u: Array) -> Array:
        hole = (self.inner / self.radius) ** 2
        distance = self.radius * np.sqrt(hole + (1 - hole) * u[:, 0])
        points: Array = self.center + distance * np.exp(2j * cmath.pi * u[:, 1])
        return points

    def gap(self, lo: Array, hi: Array) -> Array:
        lo, hi = (x - [self.center.real, self.center.imag] for x in (lo, hi))
        nearest = np.hypot(*np.maximum(np.maximum(lo, -hi), 0).T)
        farthest = np.hypot(*np.maximum(-lo, hi).T)
        return np.maximum(nearest - self.radius, self.inner - farthest)

    def _spelled(self, name: str, *sizes: float) -> str:
        return f"{name}({', '.join(map(_spell, [*sizes, self.center] if self.center else sizes))})"


@dataclass(frozen=True)
class Disc(Round):
    """The complex numbers within `radius` of `center`."""

    radius: float
    center: complex = 0
    inner = 0.0

    def __post_init__(self) -> None:
        self._convert(radius=True, center=False)
        if self.radius <= 0:
            raise InputError(f"The disc's radius is {self.radius:g}: give a positive radius.")

    def __str__(self) -> str:
        return self._spelled("disc", self.radius)


@dataclass(frozen=True)
class Annulus(Round):
    """The complex numbers whose distance from `center` lies between `inner` and `outer`."""

    inner: float
    outer: float
    center: complex = 0

    def __post_init__(self) -> None:
        self._convert(inner=True, outer=True, center=False)
        if not 0 <= self.inner < self.outer:
            raise InputError(f"{self} is reversed or empty: give radii with 0 <= inner < outer.")
        object.__setattr__(self, "radius", self.outer)

    def __str__(self) -> str:
        return self._spelled("annulus", self.inner, self.outer)


_NAMED: dict[str, Any] = {"disc": Disc, "disk": Disc, "annulus": Annulus, "rectangle": Rectangle}


def split_arguments(text: str) -> tuple[list[str], dict[str, str]]:
    """The positional and named arguments in "1, center=2j"."""
    pairs = [item.rpartition("=") for item in text.split(",") if item.strip()]
    return [v for _, sign, v in pairs if not sign], {k.strip(): v for k, sign, v in pairs if sign}


def variable_name(text: str) -> str:
    """A column's heading as the name of a variable."""
    name = "_".join(re.findall(r"\w+", text))
    return name if not name or re.fullmatch(NAME, name) else f"_{name}"


def as_region(value: Any) -> Region:
    if isinstance(value, str):
        match = re.fullmatch(r"(\w+)\s*\((.*)\)", value.strip(), re.DOTALL)
        if match and match[1].lower() in _NAMED:
            positional, named = split_arguments(match[2])
            try:
                value = _NAMED[match[1].lower()](*positional, **named)
            except TypeError:
                raise InputError(
                    f"{value!r} has the wrong arguments: write {_SPELLINGS}."
                ) from None
        elif value.count(":") == 1:
            value = value.split(":")
    if isinstance(value, tuple | list | np.ndarray) and np.shape(np.array(value, object)) == (2,):
        value = Interval(*value)
    if not isinstance(value, Region):
        raise InputError(f"{value!r} is not a region: write {_SPELLINGS}.")
    if isinstance(value, Interval) and value.lo >= value.hi:
        raise InputError(f"the interval {value} is reversed or empty: put the lower end first.")
    return value


@jit
def _contains(points: Array, edges: Array, slack: float) -> Array:
    inside = np.ones(len(points), np.bool_)
    for k in range(len(edges)):
        left, right, bottom, top, cx, cy, inner, outer, size = edges[k]
        room = slack * size
        above = room if top > bottom else 0.0
        least, most = (max(inner - room, 0) / size) ** 2, ((outer + room) / size) ** 2
        for row in range(len(points)):
            x, y = points[row, k].real, points[row, k].imag
            square = ((x - cx) / size) ** 2 + ((y - cy) / size) ** 2
            boxed = (left - room <= x) & (x <= right + room) & (bottom - above <= y)
            inside[row] &= boxed & (y <= top + above) & (least <= square) & (square <= most)
    return inside


@dataclass(frozen=True)
class Domain:
    """A product of regions. A point is a row of values; its coordinates are the real parts
    and, for complex variables, the imaginary parts after them."""

    regions: tuple[Region, ...]
    names: tuple[str, ...] = ()

    @staticmethod
    def of(given: Any) -> Domain:
        if isinstance(given, Domain):
            return given
        if not isinstance(given, Mapping) or not 0 < len(given) <= MAX_VARIABLES:
            raise InputError(
                f"domain must map 1 to {MAX_VARIABLES} variables to regions, "
                'as in {"x": (0, 1), "z": Disc(1)}.'
            )
        regions = []
        for name, value in given.items():
            if not isinstance(name, str) or not re.fullmatch(NAME, name):
                raise InputError(f"domain has the variable {name!r}: use letters, digits and _.")
            try:
                regions.append(as_region(value))
            except InputError as error:
                raise InputError(f"In the domain of {name}: {error}") from None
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

    @cached_property
    def _edges(self) -> Array:
        """For each variable: its box, its centre, the least and most distance, and its size."""
        rows = []
        for r in self.regions:
            (lo, hi), rim = (complex(*end) for end in r.box()), (0.0, np.inf)
            rim = (r.inner, r.radius) if isinstance(r, Round) else rim
            z = complex(r.center)
            rows.append(
                [
                    lo.real,
                    hi.real,
                    lo.imag,
                    hi.imag,
                    z.real,
                    z.imag,
                    *rim,
                    abs(z) + r.radius + 1e-300,
                ]
            )
        return np.array(rows)

    def contains(self, points: Array, slack: float = 0.0) -> Array:
        """Whether each point is in the domain, grown as for `meets`."""
        kind = complex if points.dtype.kind == "c" else float
        return _contains(np.ascontiguousarray(points, kind), self._edges, slack)

    def show(self, point: Array) -> str:
        return ", ".join(f"{n} = {show_number(v)}" for n, v in zip(self.names, point, strict=True))

    def spelled(self) -> dict[str, str]:
        return {name: str(region) for name, region in zip(self.names, self.regions, strict=True)}

    def __str__(self) -> str:
        return printable("; ".join(f"{name}={text}" for name, text in self.spelled().items()))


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
