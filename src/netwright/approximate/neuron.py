"""What the approximations know of the neurons that will run them."""

import math
from dataclasses import dataclass

import numpy as np

from netwright.arrays import EPS, NONZERO, Array, finite
from netwright.errors import require
from netwright.expr.evaluate import cancellation
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.program import Block, Meaning
from netwright.model.regions import Disc, Interval, Rectangle, Region, Round

_CHECKER = 8 * EPS  # what a proof must allow for its own rounding
_UNSHARED = 0.02  # of a carry's error, the rounding that differs from one reader to the next
_STEEP = 200.0  # the range of a unit's input


@dataclass(frozen=True)
class Neuron:
    activation: Activation
    eps: float  # of the network's dtype
    drift: float  # the relative error that carries add to a value
    conjugate: bool  # whether each unit's value reaches its sum conjugated
    alternating: bool = False  # whether the carries' errors cancel from one layer to the next
    # With a corner: a square has at most this many folds, and other functions are polylines.
    # Few folds need few layers, and one needs a single register. 0 leaves the choice free.
    folds: int = 0
    most_weight: float = math.inf  # that the user allows
    room: float = 1.0  # how much an argument's estimated error is overrated, in its block's reach

    @property
    def is_complex(self) -> bool:
        return self.activation.is_complex

    def __call__(self, p: Array) -> Array:
        return self.activation(p).conj() if self.conjugate else self.activation(p)

    def slopes(self, p: Array) -> tuple[Array, Array]:
        a, b = (finite(s, 0) for s in self.activation.slopes(p))
        return (b.conj(), a.conj()) if self.conjugate else (a, b)

    def noise(self, p: Array, values: Array) -> Array:
        """Each unit's error from rounding and drift, from its inputs and values at some samples.

        Fits weigh it against accuracy, which keeps their coefficients no larger than needed.
        """
        p, values = p[:48], values[:48]
        moved, swing = (np.abs(x - x[0]).max(axis=0) for x in (p, values))
        # A steep unit bends between the samples, where its slope is far above its mean one.
        slope = np.maximum(swing / (moved + NONZERO), moved > _STEEP)
        size = np.abs(values).max(axis=0) + np.abs(p).max(axis=0) * slope
        parts = [p[:2].real, p[:2].imag]
        size = np.maximum(size, cancellation(self.activation.graph, parts).max(axis=0))
        carried = np.maximum(swing, _UNSHARED * slope * moved)
        return (self.eps + _CHECKER) * size + self.drift * carried + NONZERO

    def reach(self, region: Region, margin: float, steepness: float = 1.0) -> Region:
        """The region, grown by `margin` in every direction that this field has, and a little more.

        `steepness` is the block's largest slope over its mean one: its values must not run away.
        """
        margin += (
            min(max(0.01 / steepness, 1e3 * self.eps), 1e-4) * region.radius
            + 64 * self.eps * abs(region.center)
            + 1e-200
        )
        margin *= self.room
        require(margin < 1e100, "a node's slope is too steep for floating point")
        if isinstance(region, Round):
            return Disc(region.radius + margin, region.center)
        lo, hi = (complex(*end) for end in region.box())
        if self.is_complex:
            return Rectangle(lo - margin * (1 + 1j), hi + margin * (1 + 1j))
        return Interval(lo.real - margin, hi.real + margin)

    def block(
        self,
        layers: tuple[Array, Array, Array, Array],
        reach: Domain,
        values: Array,
        meaning: Meaning = "",
    ) -> Block:
        """`values` are the block's outputs at points that span its reach."""
        centre = (values.real.min(axis=0) + values.real.max(axis=0)) / 2
        if self.is_complex:
            centre = centre + 1j * (values.imag.min(axis=0) + values.imag.max(axis=0)) / 2
        inner, bias, outer, offset = (np.asarray(a, centre.dtype) for a in layers)
        radius = np.abs(values - centre).max(axis=0)
        return Block(inner, bias, outer, offset, reach, centre, radius, self.conjugate, meaning)
