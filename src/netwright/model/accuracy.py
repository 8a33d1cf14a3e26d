"""The error and the shape that are asked for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from netwright.arrays import Array
from netwright.errors import InputError, check_tolerance
from netwright.model.domain import Domain
from netwright.model.regions import read_end

Side = Literal["above", "below"]
Shape = Literal["increasing", "decreasing", "convex", "concave"]
Minimize = Literal["absolute", "relative"]


@dataclass(frozen=True)
class Accuracy:
    """The error at x may be tol + rtol |f(x)|. With neither, a size is given in their place, and
    the error that `minimize` names is to be least. The other fields are *conditions*."""

    tol: float | None = None
    rtol: float | None = None
    minimize: Minimize = "absolute"
    side: Side | None = None
    within: tuple[float, float] | None = None
    through: tuple[tuple[float, float], ...] = ()
    shape: tuple[Shape, ...] = ()

    @property
    def limit(self) -> float:
        """On the absolute error, if that alone is limited."""
        return self.tol or math.inf

    @property
    def is_bounded(self) -> bool:
        return bool(self.tol or self.rtol)

    @property
    def is_relative(self) -> bool:
        return bool(self.rtol) or self.minimize == "relative"

    @property
    def is_plain(self) -> bool:
        return self == Accuracy(self.tol)

    def allowance(self, sizes: Array) -> Array:
        """Where the target is this large. With no tolerance, it is known only up to a factor."""
        if not self.is_bounded:
            return sizes if self.minimize == "relative" else np.ones_like(sizes)
        return (self.tol or 0.0) + (self.rtol or 0.0) * sizes

    def corridor(
        self, values: Array, allowance: Array, margin: Array | float = 0.0
    ) -> tuple[Array, Array]:
        """The least and the largest output allowed, for real values of the target. `margin` keeps
        them that far inside the limits that `side` and `within` set."""
        low = values + margin if self.side == "above" else values - allowance
        high = values - margin if self.side == "below" else values + allowance
        lo, hi = self.within or (-math.inf, math.inf)
        return np.maximum(low, lo + margin), np.minimum(high, hi - margin)

    def conditions(self) -> list[str]:
        """In words, all but `tol`."""
        words = []
        if self.rtol:
            words.append(f"error at most {f'{self.tol!r} + ' * bool(self.tol)}{self.rtol!r} |f|")
        if self.minimize == "relative":
            words.append("least relative error")
        if self.side:
            words.append(f"{self.side} the target")
        if self.within:
            words.append(f"within {self.within[0]!r}:{self.within[1]!r}")
        return [*words, *(f"{y!r} at {x!r}" for x, y in self.through), *self.shape]


def _choice(value: Any, name: str, choices: Any) -> Any:
    if not isinstance(value, str) or value not in get_args(choices):
        raise InputError(f"{name} is {value!r}: choose from {', '.join(get_args(choices))}.")
    return value


def _read_within(within: Any) -> tuple[float, float]:
    ends = within.split(":") if isinstance(within, str) else within
    if not isinstance(ends, Sequence | np.ndarray) or len(ends) != 2:
        raise InputError(f"within is {within!r}: give (lo, hi), where an end may be infinite.")
    lo, hi = (read_end(end, "An end of within") for end in ends)
    if not lo < hi:
        raise InputError(f"within is {within!r}: put the lower end first.")
    return lo, hi


def _read_through(through: Any, domain: Domain | None) -> tuple[tuple[float, float], ...]:
    if not isinstance(through, Mapping):
        raise InputError(f"through is {through!r}: map each x to its y, as in {{0: 0}}.")
    points = sorted(
        (read_end(x, "An x of through"), read_end(y, "A y of through")) for x, y in through.items()
    )
    for x, y in points:
        if not np.isfinite([x, y]).all() or (
            domain and not domain.box[0][0] <= x <= domain.box[1][0]
        ):
            raise InputError(
                f"through has the point {x:g}: {y:g}. Give finite points inside the domain."
            )
    return tuple(points)


def read_accuracy(
    domain: Domain | None,
    tol: float | None,
    rtol: float | None = None,
    minimize: Minimize = "absolute",
    side: Side | None = None,
    within: Sequence[float] | str | None = None,
    through: Mapping[Any, Any] | None = None,
    shape: Shape | Sequence[Shape] | None = None,
) -> Accuracy:
    """From the public arguments of the same names. Either tolerance may be 0 beside the other."""
    shapes = (
        [shape] if isinstance(shape, str) or not isinstance(shape, Sequence | None) else shape or ()
    )
    accuracy = Accuracy(
        None if tol is None or (tol == 0 and rtol) else check_tolerance(tol),
        None if rtol is None or (rtol == 0 and tol) else check_tolerance(rtol, "rtol"),
        _choice(minimize, "minimize", Minimize),
        None if side is None else _choice(side, "side", Side),
        None if within is None else _read_within(within),
        () if through is None else _read_through(through, domain),
        tuple(dict.fromkeys(_choice(item, "shape", Shape) for item in shapes)),
    )
    if accuracy.minimize == "relative" and accuracy.is_bounded:
        raise InputError('minimize="relative" goes with a size. With a tolerance, give rtol.')
    for opposites in ({"increasing", "decreasing"}, {"convex", "concave"}):
        if opposites <= set(accuracy.shape):
            raise InputError(f"shape is both {' and '.join(sorted(opposites))}: give one of them.")
    lo, hi = accuracy.within or (-math.inf, math.inf)
    if not all(lo <= y <= hi for _, y in accuracy.through):
        raise InputError("A point of through lies outside within: move it, or widen the range.")
    return accuracy
