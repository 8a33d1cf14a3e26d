"""`fit`: a network from measurements."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from netwright.api.arguments import Width, read_activation, read_limits, read_seconds
from netwright.arrays import Array, round_up
from netwright.driver.fitted import plan_fit
from netwright.driver.loop import solve
from netwright.driver.plan import has_polylines
from netwright.driver.request import Request
from netwright.errors import InputError, ToleranceError, check_tolerance
from netwright.model.accuracy import Accuracy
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
    activation: str | Activation | None = None,
    max_width: Width = None,
    max_depth: int | None = None,
    dtype: DTypeLike = "float64",
    seconds: float | None = None,
) -> Compiled:
    """DOC"""
    samples = Samples.of(x, y, taps)
    if tol is not None and units is not None:
        raise InputError("Give tol or units, not both. With neither, the data choose the size.")
    problem = Problem(samples, Accuracy(None if tol is None else check_tolerance(tol)))
    is_complex = np.iscomplexobj(samples.x) or np.iscomplexobj(samples.y)
    limits = read_limits(
        read_activation(activation, is_complex), dtype, max_width, max_depth, units
    )
    request = Request(problem, limits, seconds=read_seconds(seconds))
    if units and not has_polylines(request):
        raise InputError(
            "units needs one real variable and an activation like relu. Give tol, or neither."
        )
    result = solve(request, plan_fit)
    if tol is None:
        _check_rounding(result, samples.y, limits)
    return result
