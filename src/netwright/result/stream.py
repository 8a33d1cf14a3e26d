"""Running a fit with taps on a signal that comes in blocks."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from netwright.arrays import Array
from netwright.errors import InputError
from netwright.model.signals import windows


class Stream:
    """Call it on each block in turn. It starts from rest, and keeps the delay line in between.

    With a lookahead of k, a sample's output comes k samples later; `flush` gives the last k.
    """

    def __init__(
        self, run: Callable[[Array], Array], inputs: int, outputs: int, taps: int, lookahead: int
    ) -> None:
        self._run, self._outputs, self._taps, self._lookahead = run, outputs, taps, lookahead
        self._rest = self._line = np.zeros((taps - 1 - lookahead, inputs // taps))

    def __call__(self, block: ArrayLike) -> Array:
        array, channels = np.asarray(block), self._line.shape[1]
        if array.dtype.kind not in "biufc" or (channels > 1 and array.shape[-1:] != (channels,)):
            raise InputError(f"A block must hold numbers, shaped (samples, {channels}).")
        line = np.concatenate([self._line, array.reshape(-1, channels)])
        ready = len(line) >= self._taps
        values = self._run(windows(line, self._taps)) if ready else np.zeros((0, self._outputs))
        self._line = line[len(values) :]  # only now, so that a refused block changes nothing
        return values

    def flush(self) -> Array:
        """End the signal, and return to rest."""
        values = self(np.zeros((self._lookahead, self._line.shape[1])))
        self._line = self._rest
        return values
