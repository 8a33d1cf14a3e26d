"""`fit`: a network from measurements."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from netwright.api.arguments import (
    DomainLike,
    Width,
    checked_conditions,
    read_activation,
    read_limits,
    read_outside,
    read_seconds,
)
from netwright.arrays import Array, round_up
from netwright.driver.fitted import plan_fit
from netwright.driver.loop import solve
from netwright.driver.request import Request
from netwright.errors import InputError, ToleranceError
from netwright.model.accuracy import Shape, read_accuracy
from netwright.model.activation import Activation
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.regress.samples import Samples
from netwright.result.compiled import Compiled


def _check_rounding(result: Compiled, y: Array, limits: Limits) -> None:
    """With no tolerance to miss, a fit must still not drown in its own rounding."""
    rounding, size = result.certificate.rounding, np.abs(y - y.mean(axis=0)).max()
    if rounding > max(0.1 * size, 1e3 * limits.eps * np.abs(y).max(), 1e-100):
        raise ToleranceError(
            f"Rounding in {limits.dtype} may add {round_up(rounding)} to a fit whose samples vary "
            f"by {size:.3g}. Subtract any large offset from x, or use float64.",
            result,
        )


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    tol: float | None = None,
    units: int | None = None,
    taps: int = 1,
    lookahead: int = 0,
    domain: DomainLike | None = None,
    within: Sequence[float] | str | None = None,
    through: Mapping[float, float] | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    outside: Literal["clamp"] | None = None,
    activation: str | Activation | None = None,
    max_width: Width = None,
    max_depth: int | None = None,
    dtype: DTypeLike = "float64",
    seconds: float | None = None,
) -> Compiled:
    """Build a network from samples. Its certificate speaks of those samples only.

    With neither `tol` nor `units`, the data choose the size.

    Args:
        x: The inputs: an array or a data frame, with a sample in each row.
        y: The outputs, likewise.
        tol: The smallest network found within this of every sample.
        units: The least squared error for at most this many.
        taps: Each input is also used delayed by 1 to taps - 1 rows, with zeros before the start.
        lookahead: This many of the taps lie in the future.
        domain: Where the result must stay tame, if that is wider than the samples.
        within: (lo, hi): the outputs stay in this range.
        through: {x: y}: points that are met, to rounding. One real variable.
        shape: "increasing", "decreasing", "convex", "concave", or several. One real variable.
        outside: "clamp": a point outside the domain moves to the nearest one inside.
        activation: A catalogue name, or a formula in z or x. By default relu or modrelu.
        max_width: The most units in a layer, or "min".
        max_depth: The most layers.
        dtype: "float64" or "float32".
        seconds: A time limit.

    Returns:
        The network. Its domain is the samples' extent with a small margin, and its `report` has
        the training and the held-out errors.

    Raises:
        InputError: A value is not a finite number, or an argument is wrong.
        ToleranceError: `tol` or a limit was not met, or the time ran out.
    """
    accuracy = read_accuracy(None, tol, within=within, through=through, shape=shape)
    samples = Samples.of(x, y, taps, lookahead, domain, [at for at, _ in accuracy.through])
    if tol is not None and units is not None:
        raise InputError("Give tol or units, not both. With neither, the data choose the size.")
    problem = checked_conditions(Problem(samples, accuracy))
    is_complex = np.iscomplexobj(samples.x) or np.iscomplexobj(samples.y)
    limits = read_limits(
        read_activation(activation, is_complex), dtype, max_width, max_depth, units
    )
    request = Request(problem, limits, seconds=read_seconds(seconds), clamp=read_outside(outside))
    if not accuracy.is_plain and limits.activation.ramp != (0, 1):
        raise InputError("In a fit, within, through and shape need relu: leave activation out.")
    result = solve(request, plan_fit)
    if tol is None:
        _check_rounding(result, samples.y, limits)
    return result
