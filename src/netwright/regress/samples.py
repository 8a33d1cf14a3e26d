"""Users' measurements, checked, with the domain that they span."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.arrays import Array, round_up, sorted_rows
from netwright.errors import InputError, check_count
from netwright.model.domain import MAX_VARIABLES, Domain, variable_name
from netwright.model.regions import Disc, Interval, Region
from netwright.model.target import Measurements
from netwright.result.compiled import delay

MAX_VALUES = 200_000_000


def _table(given: Any, name: str) -> Array:
    try:
        array = (
            np.ma.filled(given * 1.0, np.nan) if np.ma.isMaskedArray(given) else np.asarray(given)
        )
        if array.dtype.kind == "O":
            array = array.astype(complex)
            array = array if array.imag.any() else array.real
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


def _names(headings: list[Any], x: Array, taps: int) -> tuple[str, ...]:
    names = [variable_name(text) if isinstance(text, str) else "" for text in headings]
    letter, count = "z" if np.iscomplexobj(x) else "x", x.shape[1]
    for bases in (names, [letter] if count == 1 else [f"{letter}{k + 1}" for k in range(count)]):
        delayed = tuple(base + f"_{k}" * bool(k) for base in bases for k in range(taps))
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


@dataclass(frozen=True, eq=False)
class Samples(Measurements):
    """`x` has its delayed copies already. `held` marks the fifth that judges a fit."""

    taps: int
    held: Array

    @staticmethod
    def of(x: Any, y: Any, taps: Any, also: Sequence[float] = ()) -> "Samples":
        """The domain `also` takes in these values of the inputs."""
        inputs, outputs, taps = _table(x, "x"), _table(y, "y"), check_count(taps, "taps")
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
        names, rows = _names(headings, inputs, taps), np.arange(len(inputs))
        inputs = delay(inputs, taps)
        regions = tuple(
            _extent(np.append(column, also)) for column in inputs.T[::taps] for _ in range(taps)
        )
        domain = Domain(regions, names)
        if taps > 1:  # neighbours in time share their inputs, so whole stretches are held out
            held = rows * 25 // len(rows) % 5 == 2
        elif domain.dimension == 1:
            held = np.zeros(len(rows), bool)
            held[sorted_rows(inputs[:, 0].real, outputs.real)[2:-1:5]] = True
        else:
            held = np.random.default_rng(0).permutation(rows) % 5 == 2
        inputs = inputs.real if all(domain.real) else inputs
        return Samples(
            domain, f"{len(rows):,} samples", inputs, outputs, taps, held & (len(rows) >= 10)
        )
