"""The sets that one variable may range over."""

import cmath
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from numbers import Complex, Real
from typing import Any

import numpy as np

from netwright.arrays import NONZERO, Array
from netwright.errors import InputError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate_accurately
from netwright.expr.graph import Expr
from netwright.expr.parse import parse

_WIDE_RATIO = 200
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

    def nearest(self, z: Array) -> Array:
        lo, hi = self.box()
        x = np.clip(z.real, lo[0], hi[0])
        return x if self.real else x + 1j * np.clip(z.imag, lo[1], hi[1])

    def edges(self, slack: float) -> list[float]:
        """Left, right, bottom and top; then a centre, and the least and most distance from it.
        Each edge moves outward by `slack` of its own size, as rounding would move a point on it."""
        lo, hi = (complex(*end) for end in self.box())
        ends = zip((lo.real, hi.real, lo.imag, hi.imag), (-1, 1, -1, 1), strict=True)
        return [*(end + sign * slack * abs(end) for end, sign in ends), 0, 0, 0, np.inf]

    def nearest_graph(self) -> tuple[Expr, ...]:
        def clipped(x: Expr, lo: float, hi: float) -> Expr:
            low, high = al.number(lo), al.number(hi)
            return al.where(al.subtract(x, high), high, al.where(al.subtract(low, x), low, x))

        sides = enumerate(zip(*self.box(), strict=True))
        return (*(clipped(al.variable(k), *ends) for k, ends in sides), al.ZERO)[:2]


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

    @property
    def is_wide(self) -> bool:
        """Whether even samples would pass over whole decades at which the user's units work."""
        least, most = sorted([abs(self.lo), abs(self.hi)])
        return most > _WIDE_RATIO * (least if self.lo > 0 or self.hi < 0 else 1.0)

    def by_decades(self, u: Array) -> Array:
        """Points for coordinates in [0, 1], spread evenly in asinh(x / scale)."""
        least, most = sorted([abs(self.lo), abs(self.hi)])
        scale = max(least, NONZERO * most) if self.lo > 0 or self.hi < 0 else 1e-12 * most
        start, stop = np.arcsinh([self.lo / scale, self.hi / scale])
        return np.clip(scale * np.sinh(start + (stop - start) * u), self.lo, self.hi)


@dataclass(frozen=True)
class Ray(Region):
    """The real numbers from `lo` to `hi`, of which one or both are infinite. No pass works on
    it: see `Problem.endless`."""

    lo: float
    hi: float
    real = True

    def box(self) -> tuple[list[float], list[float]]:
        return [self.lo], [self.hi]

    def edges(self, slack: float) -> list[float]:
        lo, hi = (
            end if math.isinf(end) else end + sign * slack * abs(end)
            for end, sign in ((self.lo, -1), (self.hi, 1))
        )
        return [lo, hi, 0, 0, 0, 0, 0, np.inf]

    def __str__(self) -> str:
        return f"{_spell(self.lo)}:{_spell(self.hi)}"


def read_end(value: Any, name: str) -> float:
    """A real number or a formula for one, which may be infinite."""
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?inf(inity)?\s*", value, re.IGNORECASE):
        return float(value)
    return (
        float(value)
        if isinstance(value, Real) and math.isinf(value)
        else _number(value, name, True)
    )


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

    def nearest(self, z: Array) -> Array:
        offset = z - self.center
        distance = np.clip(np.abs(offset), self.inner, self.radius)
        moved = self.center + distance * np.exp(1j * np.angle(offset))
        return np.where(distance == np.abs(offset), z, moved)

    def edges(self, slack: float) -> list[float]:
        z, box = complex(self.center), [-np.inf, np.inf] * 2
        inner = max(self.inner - slack * (abs(z) + self.inner), 0)
        return [*box, z.real, z.imag, inner, self.radius + slack * (abs(z) + self.radius)]

    def nearest_graph(self) -> tuple[Expr, ...]:
        centre = complex(self.center).real, complex(self.center).imag
        x, y = (al.linear([(1, al.variable(k))], -c) for k, c in enumerate(centre))
        square, parts = al.add(al.power(x, 2), al.power(y, 2)), []
        for k, op in enumerate(("cosarg", "sinarg")):
            part = al.variable(k)
            for sign, radius in ((1, self.radius), (-1, self.inner))[: 1 + (self.inner > 0)]:
                beyond = al.linear([(sign, square)], -sign * Fraction(radius) ** 2)
                part = al.where(beyond, al.linear([(radius, al.call(op, y, x))], centre[k]), part)
            parts.append(part)
        return tuple(parts)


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
        lo, hi = read_end(value[0], "Interval's lo"), read_end(value[1], "Interval's hi")
        value = Ray(lo, hi) if math.isinf(lo) or math.isinf(hi) else Interval(lo, hi)
    if not isinstance(value, Region):
        raise InputError(f"{value!r} is not a region: write {_SPELLINGS}.")
    if isinstance(value, Interval | Ray) and value.lo > value.hi:
        raise InputError(f"the interval {value} is reversed: put the lower end first.")
    return value
