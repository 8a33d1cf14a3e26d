"""`plot`: Matplotlib figures of results."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, hsv_to_rgb
from matplotlib.figure import Figure

from netwright.activation.analysis import Analysis
from netwright.api.explain import Explanation
from netwright.arrays import NONZERO, Array, norm, quiet, round_up
from netwright.errors import InputError, printable
from netwright.measure.features import details
from netwright.model.domain import Domain
from netwright.model.target import Formulas, Function, Measurements
from netwright.result.compiled import Compiled

_PIXELS = 241
_MOST_SLICES = 6
_MOST_DOTS = 5000


def _text(text: str) -> str:
    """Users' text is never read as mathematics."""
    return printable(text if len(text) <= 70 else text[:67] + "...").replace("$", r"\$")


def _figure(
    title: str, rows: int, columns: int, height: float = 3.0, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure((max(3.8 * columns, 7.5), height * rows + 0.6), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _title(result: Compiled) -> str:
    network, certificate = result.network, result.certificate
    claim = (
        f"error {round_up(certificate.bound)}, {certificate.kind}"
        if result.is_current
        else "error unknown"
    )
    return (
        f"{_text(result.problem.target)}\n{_text(network.activation.name)}, width {network.width}, "
        f"depth {network.depth}; {claim}"
        + "".join(f"; {_text(words)}" for words in result.problem.accuracy.conditions()[:3])
    )


def _conditions(result: Compiled, axis: Any) -> None:
    for end in filter(math.isfinite, result.problem.accuracy.within or ()):
        axis.axhline(end, color="C2", linestyle="--", label="range")
    for x, y in result.problem.accuracy.through:
        axis.plot(x, y, "o", color="C2", label="pinned")


def _curves(result: Compiled, points: Array, x: Array, name: str, top: Any, bottom: Any) -> None:
    problem, ours = result.problem, result.network(points)
    parts = [np.real, np.imag][: 1 + np.iscomplexobj(ours)]
    if isinstance(problem.goal, Formulas | Function):
        theirs = problem.values(points)
        for part in parts:
            top.plot(x, part(theirs), color="0.75", linewidth=4, label="target")
        misses = ours - theirs
        signed = misses.shape[1] == 1 and len(parts) == 1
        bottom.plot(x, misses if signed else np.linalg.norm(misses, axis=1), linewidth=0.8)
        for sign in (1, -1)[: 1 + signed]:
            bottom.axhline(sign * result.certificate.bound, color="C3", linestyle="--")
        if problem.accuracy.rtol or problem.accuracy.side:
            allowance = (
                problem.accuracy.allowance(norm(theirs))[:, None]
                if problem.accuracy.is_bounded
                else np.array(result.certificate.bound)
            )
            low, high = (
                end - theirs.real for end in problem.accuracy.corridor(theirs.real, allowance)
            )
            bottom.fill_between(x, low[:, 0] * signed, high[:, 0], color="C2", alpha=0.2)
    _conditions(result, top)
    for part, style in zip(parts, "-:", strict=False):
        top.plot(
            x, part(ours), style, color="C0", label="network" + ", imaginary part" * (style == ":")
        )
    handles = {line.get_label(): line for line in top.lines}
    top.legend(handles.values(), handles.keys())
    bottom.set(xlabel=_text(name), ylabel="error, and its bound")


def _slices(result: Compiled) -> Figure:
    """Along each variable in turn, through the point with the largest error seen."""
    domain = result.problem.domain
    count = min(len(domain.regions), _MOST_SLICES)
    figure, axes = _figure(_title(result), 2, count, 2.4, sharex="col")
    for k, region in enumerate(domain.regions[:count]):
        u = np.linspace(0, 1, int(np.clip(8 * result.network.units, 1000, 8000)))
        points = np.tile(result.certificate.worst_point, (len(u), 1))
        points[:, k] = region.at(np.column_stack([u, 0 * u + 0.5])[:, : 2 - region.real])
        if len(domain.regions) == 1 and isinstance(result.problem.goal, Formulas):
            points = np.sort(np.concatenate([points, details(result.problem)]), axis=0)
        name = domain.names[k] if region.real else f"Re {domain.names[k]}"
        _curves(result, points, points[:, k].real, name, *axes[:, k])
    return figure


def _colours(values: Array, largest: float) -> Array:
    """Hue is the phase, and brightness the modulus."""
    hue, size = (
        np.angle(values) / (2 * np.pi) % 1,
        np.nan_to_num(np.abs(values) / (largest + NONZERO)),
    )
    rgb = hsv_to_rgb(
        np.stack([np.nan_to_num(hue), 0 * size + 0.85, np.minimum(size, 1) ** 0.7], axis=-1)
    )
    return np.dstack([rgb, np.isfinite(values)])


def _plane(result: Compiled) -> Figure:
    domain: Domain = result.problem.domain
    x, y = (np.linspace(lo, hi, _PIXELS) for lo, hi in zip(*domain.box, strict=True))
    points = domain.points(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    inside = domain.contains(points)

    def image(values: Array) -> Array:
        full = np.full(len(points), np.nan, values.dtype)
        full[inside] = values
        return full.reshape(_PIXELS, _PIXELS)

    ours, theirs = result.network(points[inside]), result.problem.values(points[inside])
    figure, (axes,) = _figure(_title(result), 1, 3, 3.3, sharex=True, sharey=True)
    view = {
        "extent": (x[0], x[-1], y[0], y[-1]),
        "origin": "lower",
        "aspect": "auto" if all(domain.real) else "equal",
    }
    for axis, name, values in zip(axes, ("target", "network"), (theirs, ours), strict=False):
        if np.iscomplexobj(ours):
            axis.imshow(_colours(image(values[:, 0]), np.abs(theirs[:, 0]).max()), **view)
        else:
            figure.colorbar(axis.imshow(image(values[:, 0]), **view))
        axis.set_title(
            name
            + ", first output" * (ours.shape[1] > 1)
            + " (hue is phase)" * np.iscomplexobj(ours)
        )
    misses = image(np.linalg.norm(ours - theirs, axis=1))
    top = max(result.certificate.bound, np.nanmax(misses))
    figure.colorbar(axes[2].imshow(misses, cmap="magma", vmin=0, vmax=top, **view))
    axes[2].set_title("error, up to its bound")
    names = (
        domain.names if all(domain.real) else [f"{part} {domain.names[0]}" for part in ("Re", "Im")]
    )
    for axis in axes:
        axis.set_xlabel(_text(names[0]))
    axes[0].set_ylabel(_text(names[1]))
    return figure


def _fit(result: Compiled, x: Array, y: Array) -> Figure:
    figure, ((top,), (bottom,)) = _figure(_title(result), 2, 1, 2.4, sharex=True)
    domain, rows = result.problem.domain, slice(None, None, 1 + len(x) // _MOST_DOTS)
    x, y, fitted = x[rows], y[rows], result.network(x[rows])
    misses, dots = y - fitted, {"marker": ".", "linestyle": "none", "markersize": 3}
    if np.iscomplexobj(fitted):
        name, along = f"|{domain.names[0]}|", np.abs(x[:, 0])
        y, fitted, misses = np.abs(y), np.abs(fitted), np.abs(misses)
    else:
        name, along = (
            (domain.names[0], x[:, 0]) if domain.dimension == 1 else ("network", fitted[:, 0])
        )
    top.plot(along, y, color="0.6", **dots)
    if domain.dimension == 1 and not np.iscomplexobj(result.network.layers[0][0]):
        grid = np.linspace(along.min(), along.max(), 4000)
        top.plot(grid, result.network(grid), color="C0")
    else:
        top.plot(along, fitted, color="C0", **dots | {"markersize": 1})
    top.legend([top.lines[0], top.lines[-1]], ["samples", "network"])
    _conditions(result, top)
    bottom.plot(along, misses, color="C0", **dots)
    bottom.set(xlabel=_text(name), ylabel="residual")
    return figure


def _activation(analysis: Analysis) -> Figure:
    activation = analysis.activation
    marked = list(dict.fromkeys(f.point for f in analysis.facts[::-1] if f.point is not None))
    reach = max([3.0, *(1.2 * abs(z) for z in marked[:3])])
    t, title = (
        np.linspace(-reach, reach, _PIXELS + 1),
        f"{_text(str(activation))}\n{analysis.verdict}",
    )
    if not activation.is_complex:
        figure, (axes,) = _figure(title, 1, 2)
        for axis, name, values in zip(
            axes, ("value", "slope"), (activation(t), activation.slopes(t)[0]), strict=True
        ):
            axis.plot(t, values)
            axis.set(title=name, xlabel="x")
        return figure
    z = t + 1j * t[:, None]
    figure, (axes,) = _figure(title, 1, 3, 3.3, sharex=True, sharey=True)
    view = {"extent": (-reach, reach, -reach, reach), "origin": "lower"}
    axes[0].imshow(_colours(activation(z), np.nanquantile(np.abs(activation(z)), 0.9)), **view)
    axes[0].set(title="value (hue is phase)", xlabel="Re z", ylabel="Im z")
    sizes = np.abs(activation.slopes(z))
    top = float(np.nanquantile(sizes, 0.98)) or 1.0
    for axis, name, size in zip(axes[1:], ("|d/dz|", "|d/dconj(z)|"), sizes, strict=True):
        shown = axis.imshow(np.maximum(size, top * 1e-3), norm=LogNorm(top * 1e-3, top), **view)
        axis.plot(np.real(marked), np.imag(marked), "o", color="C3", markeredgecolor="white")
        axis.set(
            title=f"{name}, with base points",
            xlabel="Re z",
            xlim=(-reach, reach),
            ylim=(-reach, reach),
        )
    figure.colorbar(shown, ax=axes[2])
    return figure


def _curvature(explanation: Explanation) -> Figure:
    network, knots, domain = explanation.network, explanation.knots, explanation.domain
    title = f"{len(knots) + 1:,} linear pieces; {len(explanation.idle_units):,} idle units"
    figure, ((top,), (bottom,)) = _figure(title, 2, 1, 2.4, sharex=True)
    x = np.concatenate([domain.box[0], knots, domain.box[1]])
    top.plot(x, network(x), marker="." * (len(x) < 200), markevery=slice(1, -1))
    top.set_ylabel("network, and its knots")
    if network.depth == 2:
        centres, right, left = explanation.curvature(int(np.clip(len(knots) ** 0.5 * 1.5, 5, 60)))
        for values, name, width in (
            (right, "B+", 1),
            (left, "B-", 1),
            (right + left, "B+ + B-", 2.5),
        ):
            bottom.step(centres, values, where="mid", label=name, linewidth=width)
        bottom.legend()
    else:
        bottom.plot(knots, explanation.slope_changes, ".")
    bottom.set(
        xlabel=_text(domain.names[0]), ylabel="curvature" if network.depth == 2 else "slope change"
    )
    return figure


def plot(result: Compiled | Analysis | Explanation) -> Figure:
    """Draw a network with its target and error, an activation, or a network's curvature.

    Args:
        result: What compile, fit, narrow, analyze or explain returned.

    Returns:
        A Matplotlib figure, not yet shown or saved.

    Raises:
        InputError: The result is of another kind.
    """
    with quiet():
        if isinstance(result, Analysis):
            return _activation(result)
        if isinstance(result, Explanation):
            return _curvature(result)
        if not isinstance(result, Compiled):
            raise InputError(
                f"Cannot plot a {type(result).__name__}: give a Compiled, an Analysis or an "
                "Explanation."
            )
        goal = result.problem.goal
        if isinstance(goal, Measurements):
            return _fit(result, goal.x, goal.y)
        known = isinstance(goal, Formulas | Function)
        return _plane(result) if known and result.problem.domain.dimension == 2 else _slices(result)
