"""Users' measurements, checked, with the domain that they span."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.arrays import Array, norm, numbers, quiet, round_up, sorted_rows
from netwright.errors import InputError, check_count
from netwright.model.domain import MAX_VARIABLES, Domain, edge_slack, normalise, variable_name
from netwright.model.regions import Disc, Interval, Region
from netwright.model.signals import delay
from netwright.model.target import Measurements

MAX_VALUES = 200_000_000
_TAME = 3.0  # times the samples' largest distance from their mean


def _table(given: Any, name: str) -> Array:
    try:
        array = np.ma.filled(given * 1.0, np.nan) if np.ma.isMaskedArray(given) else numbers(given)
    except (TypeError, ValueError):
        array = np.array("")
    if array.dtype.kind not in "biufc" or array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must hold numbers, shaped (samples,) or (samples, columns).")
    array = array.reshape(len(array), -1).astype(np.result_type(array, float))
    bad = np.flatnonzero(~np.all(np.abs(array) < 1e100, axis=1))
    if len(bad):
        raise InputError(
            f"{name} is {', '.join(f'{v:g}' for v in array[bad[0]][:8])} in row {bad[0]} (counting "
            f"from 0; it is sample number {bad[0] + 1}). Give finite values, or remove the row."
        )
    return array


def _names(headings: list[Any], x: Array, taps: int, lookahead: int) -> tuple[str, ...]:
    names = [variable_name(text) if isinstance(text, str) else "" for text in headings]
    letter, count = "z" if np.iscomplexobj(x) else "x", x.shape[1]
    for bases in (names, [letter] if count == 1 else [f"{letter}{k + 1}" for k in range(count)]):
        lags = range(-lookahead, taps - lookahead)
        delayed = tuple(
            base + f"_{k}".replace("-", "ahead") * bool(k) for base in bases for k in lags
        )
        if all(bases) and len(set(delayed)) == count * taps:
            break
    return delayed


def _extent(values: Array) -> Region:
    """With a margin, since new data will reach a little further."""
    lo, hi = values.real.min(), values.real.max()
    if not values.imag.any():
        margin = (
            0.01 * (hi - lo) + 4 * np.spacing(max(-lo, hi)) if hi > lo else 0.01 * abs(lo) or 0.01
        )
        digits = 1 - math.floor(math.log10(margin))  # short numbers, for people to read
        low, high = round(float(lo - margin), digits), round(float(hi + margin), digits)
        # A quantity that has one sign in every sample keeps it: no ohms are negative.
        return Interval(
            max(low, 0.0) if 0 <= lo < hi else low, min(high, 0.0) if lo < hi <= 0 else high
        )
    centre = complex(lo + hi, values.imag.min() + values.imag.max()) / 2
    centre = 0 if np.abs(values).max() < 1.5 * np.abs(values - centre).max() else centre
    radius = 1.05 * np.abs(values - centre).max() or 0.01 * abs(centre)
    return Disc(float(round_up(radius)), centre)


def _widened(extent: Domain, given: Domain, x: Array, taps: int, lookahead: int) -> Domain:
    """The user's regions: by name, or in order if there is one for each signal."""
    signals = extent.names[lookahead::taps]
    names = given.names if set(given.names) <= set(signals) else signals
    if len(names) != len(given.regions):
        raise InputError(f"domain must name some of {', '.join(signals)}, or give each a region.")
    chosen = dict(zip(names, given.regions, strict=True))
    regions = [chosen.get(signals[k // taps], own) for k, own in enumerate(extent.regions)]
    renamed = given.names if names is signals and taps == 1 else extent.names
    domain = Domain(tuple(regions), renamed)
    if not (inside := domain.contains(x, edge_slack(float))).all():
        row = int(inside.argmin())
        raise InputError(f"Sample {row} ({domain.show(x[row])}) is outside domain: widen that.")
    return domain


@dataclass(frozen=True, eq=False)
class Samples(Measurements):
    """`x` has its delayed copies already. `held` marks the fifth that judges a fit."""

    taps: int
    lookahead: int
    held: Array
    extent: Domain  # of the samples: the domain, unless the user gave a wider one

    def is_tame(self, function: Callable[[Array], Array], margin: float) -> bool:
        """Whether values stay of the samples' order of size, to this far outside the domain."""
        points, middle = self.domain.grown(margin).sample(2000, 5), self.y.mean(axis=0)
        if self.taps > 1:  # a signal's taps do not vary independently
            centre = normalise(self.domain)[0]
            points = centre + (self.x[:: 1 + len(self.x) // 20_000] - centre) * (1 + margin)
        with quiet():
            return bool(
                norm(function(points) - middle).max() <= _TAME * norm(self.y - middle).max()
            )

    @staticmethod
    def of(
        x: Any, y: Any, taps: Any, lookahead: Any = 0, given: Any = None, also: Sequence[float] = ()
    ) -> "Samples":
        """The domain is the `given` one, if any. It `also` takes in these values of the inputs."""
        inputs, outputs, taps = _table(x, "x"), _table(y, "y"), check_count(taps, "taps")
        if (lookahead := check_count(lookahead, "lookahead", 0)) >= taps:
            raise InputError(f"lookahead is {lookahead}, of {taps} taps: give more taps than that.")
        if len(inputs) != len(outputs):
            raise InputError(
                f"x has {len(inputs)} samples and y has {len(outputs)}: give one y for each x."
            )
        if inputs.shape[1] * taps > MAX_VARIABLES or inputs.size * taps > MAX_VALUES:
            raise InputError(
                f"With {taps} taps there are {inputs.shape[1] * taps:,} variables and "
                f"{inputs.size * taps:,} values. The limits are {MAX_VARIABLES:,} and "
                f"{MAX_VALUES:,}: use fewer."
            )
        if not np.any(inputs != inputs[0]):
            raise InputError("Every sample has the same x: give samples at two places or more.")
        headings = list(getattr(x, "columns", [getattr(x, "name", "")]))
        names, rows = _names(headings, inputs, taps, lookahead), np.arange(len(inputs))
        inputs = delay(inputs, taps, lookahead)
        columns = (np.append(inputs[:, k : k + taps], also) for k in range(0, len(names), taps))
        extent = Domain(tuple(r for r in map(_extent, columns) for _ in range(taps)), names)
        domain = (
            extent if given is None else _widened(extent, Domain.of(given), inputs, taps, lookahead)
        )
        if taps > 1:  # neighbours in time share their inputs, so whole stretches are held out
            held = rows * 25 // len(rows) % 5 == 2
        elif domain.dimension == 1:
            held = np.zeros(len(rows), bool)
            held[sorted_rows(inputs[:, 0].real, outputs.real)[2:-1:5]] = True
        else:
            held = np.random.default_rng(0).permutation(rows) % 5 == 2
        inputs = inputs.real if all(domain.real) else inputs
        label, held = f"{len(rows):,} samples", held & (len(rows) >= 10)
        return Samples(domain, label, inputs, outputs, taps, lookahead, held, extent)
