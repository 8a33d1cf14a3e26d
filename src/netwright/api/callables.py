"""A user's Python callable as a target."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from netwright.arrays import Array, quiet
from netwright.errors import InputError, printable
from netwright.model.domain import Domain

MAX_CALLABLE_DIMENSION = 8


def _bound_by_name(function: Callable[..., Any], names: tuple[str, ...]) -> Callable[..., Any]:
    """If the function has a parameter named after each variable, the names decide the order."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # many built-in functions have no signature
        return function
    if not set(names) <= set(parameters):
        return function
    positional = [n for n, p in parameters.items() if p.kind is p.POSITIONAL_ONLY and n in names]

    def call(*values: Any) -> Any:
        named = dict(zip(names, values, strict=True))
        return function(*[named.pop(name) for name in positional], **named)

    return call


class Sampler:
    """A user's callable, on rows of points. It need not take arrays."""

    def __init__(self, function: Callable[..., Any], domain: Domain) -> None:
        self.function, self.domain = _bound_by_name(function, domain.names), domain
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
