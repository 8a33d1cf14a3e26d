"""A target on a domain, with a tolerance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from netwright.arrays import Array, quiet, round_up
from netwright.bound.search import features, negative_point
from netwright.bound.singular import singularities
from netwright.domain import Domain
from netwright.errors import InputError, ToleranceError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate_accurately
from netwright.expr.graph import Expr
from netwright.expr.parse import Formula, parse, printable
from netwright.network import Network

MAX_OUTPUTS = 1000


class Sampler:
    """A user's callable, on rows of points. It need not take arrays."""

    def __init__(self, function: Callable[..., Any], domain: Domain) -> None:
        self.function, self.domain = function, domain
        # Seven points: an array result is trusted only if it matches the calls on scalars.
        points = domain.sample(7, 0)
        expected = self._one_by_one(points)
        try:
            together = self._together(points)
            size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            self.takes_arrays = together.shape == expected.shape and np.allclose(
                together, expected, rtol=0, atol=1e-13 * size, equal_nan=True
            )
        except Exception:  # any failure on arrays only means that it wants scalars
            self.takes_arrays = False

    def _columns(self, points: Array) -> list[Array]:
        return [
            np.array(z.real if real else z)
            for z, real in zip(points.T, self.domain.real, strict=True)
        ]

    def _together(self, points: Array) -> Array:
        with quiet():
            result = self.function(*self._columns(points))
        if isinstance(result, tuple | list):
            result = np.broadcast_arrays(*result, points[:, 0])[:-1]
        values = np.asarray(result) * 1.0
        values = values[:, None] if values.ndim == 1 else values
        return values if len(values) == len(points) != values.shape[1] else values.T

    def _one_by_one(self, points: Array) -> Array:
        results = []
        with quiet():
            for row in zip(*(column.tolist() for column in self._columns(points)), strict=True):
                try:
                    results.append(self.function(*row))
                except Exception as error:
                    error.add_note(f"The target raised this at {self.domain.show(np.array(row))}.")
                    raise
        try:
            values: Array = np.array(results).reshape(len(points), -1) * 1.0
        except (TypeError, ValueError):
            raise InputError(
                f"The target returned {printable(repr(results[0])[:60])}: "
                "return a number, or a sequence of the same length at every point."
            ) from None
        return values.astype(complex) if values.dtype == object else values

    def __call__(self, points: Array) -> Array:
        return self._together(points) if self.takes_arrays else self._one_by_one(points)


@dataclass(frozen=True, eq=False)
class Problem:
    """What was asked for. A loaded problem whose target was not a formula has only its `label`."""

    domain: Domain
    tol: float | None
    formulas: tuple[Formula, ...] = ()
    function: Callable[[Array], Array] | None = None
    label: str = ""
    original: Network | None = None  # the target, when it is a network
    trouble: tuple[Array, ...] = ()  # points at which an earlier attempt missed

    @staticmethod
    def of(target: Any, domain: Any, tol: float | None) -> Problem:
        region = Domain.of(domain)
        if callable(target):
            return Problem(region, tol, function=Sampler(target, region), label="a Python callable")
        texts = target.split(";") if isinstance(target, str) else target
        if not isinstance(texts, list | tuple) or not all(isinstance(t, str) for t in texts):
            raise InputError(
                f"target is a {type(target).__name__}: give a formula, a list of them or a "
                "callable."
            )
        if not 0 < len(texts) <= MAX_OUTPUTS:
            raise InputError(f"target has {len(texts)} formulas: give 1 to {MAX_OUTPUTS}.")
        return Problem(region, tol, tuple(parse(text.strip(), region.variables) for text in texts))

    @staticmethod
    def of_network(original: Network, domain: Domain, tol: float | None) -> Problem:
        original = original.in_float64()
        label = f"a network of width {original.width} and depth {original.depth}"
        return Problem(domain, tol, function=original, label=label, original=original)

    @property
    def provable(self) -> bool:
        return bool(self.formulas or (self.original and self.original.depth == 2))

    @property
    def target(self) -> str:
        return printable("; ".join(f.text for f in self.formulas) or self.label)

    @cached_property
    def exprs(self) -> tuple[Expr, ...]:
        return tuple(f.expr for f in self.formulas)

    @cached_property
    def real_valued(self) -> bool:
        if self.function:
            return not np.iscomplexobj(self.typical)
        return all(al.parts(e)[1] is al.ZERO for e in self.exprs)

    @property
    def is_complex(self) -> bool:
        return not (all(self.domain.real) and self.real_valued)

    @cached_property
    def graph(self) -> tuple[Expr, ...]:
        """The formulas in real coordinates, as pairs unless they are real-valued."""
        return al.realify(self.exprs, self.domain.real, not self.real_valued)

    @cached_property
    def typical(self) -> Array:
        return self.values(self.domain.sample(512, 1))

    @cached_property
    def size(self) -> float:
        return float(np.linalg.norm(self.typical, axis=1).max())

    def values(self, points: Array) -> Array:
        if self.function:
            values = self.function(points)
        else:
            accuracy = 1e-4 * (self.tol or 1e-9)
            values = evaluate_accurately(self.graph, self.domain.coordinates(points), accuracy)
            values = values if self.real_valued else values.view(complex)
        bad = ~np.all(np.abs(values) < 1e150, axis=1)
        if bad.any():
            raise InputError(
                f"The target is undefined or too large at {self.domain.show(points[bad][0])}. "
                "Choose a domain that leaves this point out."
            )
        return values

    def details(self) -> Array:
        """Points at the fine features of a formula of one or two real dimensions."""
        if not self.formulas or self.domain.dimension > 2:
            return self.domain.sample(1, 0)
        return features(self.graph, self.domain, max(self.tol or 0, 1e-5 * self.size))

    def check(self) -> None:
        """Refuse a formula that is undefined, unbounded or torn on the domain."""
        domain = self.domain
        for guard in (g for formula in self.formulas for g in formula.guards):
            point = negative_point(al.realify((guard.value,), domain.real, False)[0], domain)
            if point is not None:
                raise InputError(
                    f"{printable(guard.text)} is undefined at "
                    f"{domain.show(domain.points(point[None])[0])}. Shrink the domain, or write "
                    "its argument as a complex number by adding 0j."
                )
        for worst in singularities(self.graph, domain)[:1] if self.formulas else ():
            point = domain.points(worst.where[None])[0]
            if worst.kind == "pole":
                raise InputError(
                    f"The target is unbounded near {domain.show(point)}. "
                    "Choose a domain that leaves this point out."
                )
            if self.tol is not None and worst.size > 2 * self.tol:
                raise jump_error(domain, point, worst.size)


def jump_error(domain: Domain, point: Array, size: float) -> ToleranceError:
    cut = "" if all(domain.real) else " (a branch cut or an isolated point)"
    return ToleranceError(
        f"The target jumps by {size:.3g} at {domain.show(point)}{cut}, and no continuous network "
        f"gets below half the jump. Raise tol above {round_up(size / 2)}, or leave the jump out of "
        "the domain.",
        point=point,
    )
