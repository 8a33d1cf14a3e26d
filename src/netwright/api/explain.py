"""`explain`: what a ReLU network of one variable does."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from netwright.api.arguments import DomainLike
from netwright.arrays import Array
from netwright.errors import InputError, check_count
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.regions import as_region
from netwright.result.compiled import Compiled, domain_for, network_of
from netwright.rigorous.pieces import linear_pieces

_MOST_BINS = 10_000_000
_LISTED = 20


def _columns(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values


@dataclass(frozen=True, eq=False)
class Explanation:
    """The slope changes by slope_changes[k] at knots[k]; several outputs have a column each.

    `idle_units` numbers the hidden units, layer after layer, that have no kink inside the domain.
    """

    knots: Array
    slope_changes: Array
    idle_units: Array
    network: Network = field(repr=False)
    domain: Domain = field(repr=False)

    def curvature(self, bins: int = 20) -> tuple[Array, Array, Array]:
        """Each cell's centre, B+ and B-: the slope changes of its units that face right and
        left, over the cell's length. Their sum estimates f''."""
        if self.network.depth != 2 or check_count(bins, "bins") > _MOST_BINS:
            raise InputError(
                f"Curvature needs one hidden layer (this network has {self.network.depth - 1}) "
                f"and at most {_MOST_BINS:,} bins. Use knots and slope_changes."
            )
        (lo,), (hi,) = self.domain.box
        edges, (_, kinks, changes, facing) = (
            np.linspace(lo, hi, bins + 1),
            _kinks(self.network, lo, hi),
        )
        cells = np.clip(np.searchsorted(edges, kinks, "right") - 1, 0, bins - 1)
        totals = np.zeros((2, bins, changes.shape[1]))
        np.add.at(totals, ((facing < 0).astype(int), cells), changes * bins / (hi - lo))
        return (edges[:-1] + edges[1:]) / 2, _columns(totals[0]), _columns(totals[1])

    def __str__(self) -> str:
        lines = [
            f"{len(self.knots) + 1:,} linear pieces on {self.domain}; "
            f"{len(self.idle_units):,} of {self.network.units:,} units have no kink there",
            f"{'knot':>14}  slope change",
        ]
        for knot, change in zip(self.knots[:_LISTED], self.slope_changes, strict=False):
            lines.append(f"{knot:>14.8g}  {' '.join(f'{c:+.6g}' for c in np.ravel(change))}")
        hidden = len(self.knots) - _LISTED
        return "\n".join(lines + [f"{'...':>14}  and {hidden:,} more"] * (hidden > 0))


def _kinks(network: Network, lo: float, hi: float) -> tuple[Array, Array, Array, Array]:
    """For one hidden layer: the units with a kink inside, where, its size, and their weights."""
    assert network.activation.ramp
    ((inner, bias), (outer, _)), (left, right) = network.layers, network.activation.ramp
    with np.errstate(all="ignore"):
        kinks = -bias / inner[:, 0]
    units = np.flatnonzero((kinks > lo) & (kinks < hi))
    changes = (right - left) * np.abs(inner[units]) * outer.T[units]
    return units, kinks[units], changes, inner[units, 0]


def _shallow(network: Network, lo: float, hi: float) -> tuple[Array, Array, Array]:
    units, kinks, changes, _ = _kinks(network, lo, hi)
    knots, places = np.unique(kinks, return_inverse=True)
    totals, sizes = np.zeros((2, len(knots), network.outputs))
    np.add.at(totals, places, changes)
    np.add.at(sizes, places, np.abs(changes))
    bent = np.any(np.abs(totals) > 1e-15 * sizes, axis=1)
    return knots[bent], totals[bent], np.setdiff1d(np.arange(network.units), units)


def _deep(network: Network, lo: float, hi: float) -> tuple[Array, Array, Array]:
    """Follow the value and the slope through the layers, at the middle of each piece."""
    assert network.activation.ramp
    left, right = network.activation.ramp
    edges = linear_pieces(network.layers, (left, right), lo, hi)[0].knots
    # Rounding splits a corner that several units share into slivers.
    wide = np.flatnonzero(np.diff(edges) > min(1e-13 * max(-lo, hi), 1e-7 * (hi - lo)))
    values = (edges[wide] / 2 + edges[wide + 1] / 2)[:, None]
    slopes, kinked = np.ones_like(values), [np.zeros(0, bool)]
    for weight, bias in network.layers[:-1]:
        values, slopes = values @ weight.T + bias, slopes @ weight.T
        kinked.append((values.max(axis=0) > 0) & (values.min(axis=0) < 0))
        gains = np.where(values > 0, right, left)
        values, slopes = values * gains, slopes * gains
    outer = network.layers[-1][0]
    changes, sizes = np.diff(slopes @ outer.T, axis=0), np.abs(slopes) @ np.abs(outer.T)
    bent = np.any(np.abs(changes) > 1e-13 * (sizes[1:] + sizes[:-1]), axis=1)
    return edges[wide[1:]][bent], changes[bent], np.flatnonzero(~np.concatenate(kinked))


def explain(
    network: Network | Compiled, domain: DomainLike | Sequence[float] | str | None = None
) -> Explanation:
    """Read a ReLU network of one variable as a polyline.

    Args:
        network: It has one real input, and an activation with one corner.
        domain: An interval. By default, a Compiled's own.

    Returns:
        The knots, the slope changes and the idle units.

    Raises:
        InputError: The network is of another kind, or has too many pieces.
    """
    layers = network_of(network).in_float64()
    if layers.inputs != 1 or not layers.activation.ramp:
        raise InputError(
            f"explain needs one real input and an activation like relu. This network has "
            f"{layers.inputs}, with {layers.activation}: use plot or verify for it."
        )
    if domain is None and isinstance(network, Compiled):
        domain = network.problem.domain
    if isinstance(domain, tuple | list | str):
        domain = {"x": as_region(domain)}
    region = domain_for(layers, domain)
    (lo,), (hi,) = region.box
    knots, changes, idle = (_shallow if layers.depth == 2 else _deep)(layers, lo, hi)
    return Explanation(knots, _columns(changes), idle, layers, region)
