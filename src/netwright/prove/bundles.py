"""One symbol for the many terms of a running sum, so that a long sum is checked in linear time.

If the neurons hold some signals x only through w @ x, so does every later sum that the network
gets right. Then a = w @ (x - middle) can stand for them all. For any weights c and s,

    |c @ x - c @ middle - s @ a| <= |c - s @ w| @ spread.
"""

from dataclasses import dataclass

import numpy as np

from netwright.arrays import EPS, TINY, Array
from netwright.prove.forms import Flat, Signals
from netwright.rigorous import wide
from netwright.rigorous.affine import explained
from netwright.rigorous.rounding import UP, dot_up

# These trade time for tightness. Any values would be sound.
LEAST_BUNDLED = 128
_VISIBLE = 1e-9  # of a column's largest entry
_LIKE_ROUNDING = 16 * EPS  # of a row: what a bundle may leave out


@dataclass(frozen=True)
class Bundle:
    """The symbols `names` are weights @ (the signals `members`, less their middles)."""

    names: Array
    weights: Array
    members: Array


def alike(matrix: Array) -> Array:
    """The largest set of columns that show in the same rows."""
    sizes = np.abs(matrix)
    patterns = np.packbits(sizes > _VISIBLE * sizes.max(axis=0), axis=0).T.copy()
    keys = patterns.view(f"V{patterns.shape[1]}").ravel()
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.flatnonzero(groups == counts.argmax())


class Bundles:
    def __init__(self, signals: Signals) -> None:
        self.signals, self._made = signals, list[Bundle]()
        self._is_member = np.zeros(len(signals.middle), bool)

    def make(self, members: Array, held: Array, sizes: Array) -> tuple[Array, Array, Array] | None:
        """New symbols, their weights in the rows `held`, and a bound on what they leave out of
        each. None if that would show beside the rows' `sizes`."""
        signals, spread = self.signals, self.signals.spread[members]
        neuron = int((np.abs(held) @ spread).argmax()) // signals.parts
        weights = held[neuron * signals.parts : (neuron + 1) * signals.parts]
        share, leftover = explained(wide.of(held), wide.of(weights), spread)
        if not np.all(leftover <= _LIKE_ROUNDING * sizes + 2 * TINY):
            return None
        names = signals.spare(dot_up(np.abs(weights), spread))
        self._made.append(Bundle(names, weights, members))
        self._is_member[members] = True
        return names, share, leftover + TINY * spread.sum()

    def rewritten(self, flat: Flat) -> Flat:
        """The same values. A later bundle may have an earlier one among its members."""
        for bundle in self._made if self._is_member[flat.names].any() else ():
            flat = self._through(flat, bundle)
        return flat

    def _through(self, flat: Flat, bundle: Bundle) -> Flat:
        _, own, places = np.intersect1d(bundle.members, flat.names, return_indices=True)
        if not len(own):
            return flat
        middle, spread = self.signals.middle[bundle.members], self.signals.spread[bundle.members]
        read = np.zeros((len(flat.error), len(bundle.members), 2))
        read[:, own] = flat.coefficients[:, places]
        share, leftover = explained(read, wide.of(bundle.weights), spread)
        old = flat.coefficients[:, -1]
        constant = wide.add(wide.matmul(middle[None], read.swapaxes(0, 1))[0], old)
        terms = dot_up(wide.size(read), np.abs(middle)) + wide.size(old)
        error = flat.error + leftover + (len(middle) + 3) * wide.ERROR * terms
        error += TINY * (1 + spread.sum())
        rest = np.delete(flat.coefficients[:, :-1], places, axis=1)
        return Flat(
            np.append(np.delete(flat.names, places), bundle.names),
            np.hstack([rest, wide.of(share), constant[:, None]]),
            error * UP,
        )
