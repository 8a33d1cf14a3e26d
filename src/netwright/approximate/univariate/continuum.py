"""The continuum paper's construction: a ReLU network read off the second derivative.

f(x) = f(p) + f'(p) (x - p) + the integral of f''(t) relu(+-(x - t)) dt, with each unit facing
away from p. Equal steps h turn the integral into units with weights f''(t_j) h.
"""

import numpy as np

from netwright.errors import OutOfReachError
from netwright.expr.derive import derive
from netwright.expr.evaluate import evaluate_accurately
from netwright.expr.graph import Expr
from netwright.model.domain import Domain
from netwright.model.polyline import Polyline
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.ranges import extent
from netwright.rigorous.supremum import grid
from netwright.rigorous.taylor import TaylorModel


def error_constant(graph: tuple[Expr, ...], domain: Domain) -> float:
    """C = L |f''| + L^2 |f'''|: the error is at most C h."""
    first = derive(graph, 0)
    second = derive(first, 0)
    cells = TaylorModel.coordinates(*grid(domain, 10), 2)
    if not is_continuous([*graph, *first, *second], cells).all():
        return np.inf
    norms = [
        np.linalg.norm([np.abs(extent(e, domain)).max() for e in roots])
        for roots in (second, derive(second, 0))
    ]
    length = 2 * domain.regions[0].radius
    return float(length * norms[0] + length**2 * norms[1])


def continuum(
    graph: tuple[Expr, ...], domain: Domain, steps: int, two_sided: bool
) -> tuple[Polyline, int]:
    """The polyline, and its piece that holds p: the first, or the flattest if `two_sided`."""
    knots = np.linspace(domain.box[0][0], domain.box[1][0], steps + 1)
    first = derive(graph, 0)
    values, slopes, bends = (
        evaluate_accurately(e, knots[:, None], 1e-12) for e in (graph, first, derive(first, 0))
    )
    if not np.isfinite([slopes, bends]).all():
        raise OutOfReachError("the continuum construction needs a finite second derivative")
    h = np.diff(knots)[:, None]
    pivot = int(np.abs(slopes[:-1]).max(axis=1).argmin()) if two_sided else 0
    # Each cell's curvature goes to the unit at its left end.
    turned = np.cumsum(bends[:-1] * h, axis=0)
    pieces = slopes[pivot] + turned - (turned[pivot - 1] if pivot else 0)
    rises = np.concatenate([0 * values[:1], np.cumsum(pieces * h, axis=0)])
    return Polyline(knots, values[pivot] + rises - rises[pivot]), pivot
