"""Delay lines: a signal's copies at neighbouring times."""

import numpy as np

from netwright.arrays import Array


def windows(signal: Array, taps: int) -> Array:
    """Row t holds each column at the times t + taps - 1, ..., t."""
    view = np.lib.stride_tricks.sliding_window_view(signal, taps, axis=0)
    return view[..., ::-1].reshape(len(view), -1)


def delay(signal: Array, taps: int, lookahead: int = 0) -> Array:
    """Row t holds each column at the times t + lookahead and before, with zeros past both ends."""
    return windows(np.pad(signal, ((taps - 1 - lookahead, lookahead), (0, 0))), taps)
