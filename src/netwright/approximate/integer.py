"""The integer pieces of fewest bytes that follow a function, found greedily."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netwright import progress
from netwright.arrays import NONZERO, Array
from netwright.model.fixed import MOST_BEND, MOST_GUARD_BITS, MOST_PIECES, Format, Pieces, on_piece

EXHAUSTIVE = 2**16  # with no more codes than this, each one is checked by itself
_SAMPLES = 96  # of a piece, when there are more
_ROOM = 1e-6  # of an output step, for the rounding of the reference values and of the proof


@dataclass
class Search:
    target: Callable[[Array], Array]  # from input codes to output steps, not saturated
    input: Format
    output: Format
    first: int
    last: int
    lsb: float
    hints: Array  # codes at which the target has some detail

    def __post_init__(self) -> None:
        self.exhaustive = self.last - self.first < EXHAUSTIVE
        if self.exhaustive:
            self._all = self._limited(np.arange(self.first, self.last + 1))

    def _limited(self, codes: Array) -> Array:
        """A piece may run a little past saturation, so that no knot is needed at that corner."""
        room = 2.0**self.output.bits / 8
        return np.clip(self.target(codes), self.output.least - room, self.output.most + room)

    def _samples(self, start: int, size: int) -> tuple[Array, Array]:
        """Offsets and values, up to the next piece's first code."""
        end = min(1 << size, self.last - start)
        if self.exhaustive:
            return np.arange(end + 1), self._all[start - self.first :][: end + 1]
        inside = self.hints[slice(*np.searchsorted(self.hints, [start, start + end]))] - start
        offsets = np.union1d(np.rint(np.linspace(0, end, _SAMPLES)).astype(int), inside)
        return offsets, self._limited(start + offsets)

    def _fits(self, offsets: Array, y: Array, size: int, guard: int, piece: list[int]) -> bool:
        least, most, (left, right, bend) = self.output.least, self.output.most, piece
        wanted, r = np.clip(y, least, most), offsets / 2.0**size
        found = on_piece(offsets, np.array(size), *np.array(piece)) >> guard
        found = np.clip(found, least, most)
        if np.any(np.diff(found) * np.diff(wanted) < 0):
            return False
        if self.exhaustive:
            return bool(np.abs(found - wanted).max() < self.lsb - _ROOM)
        # The proof will allow half a step for the rounding, and for the bits dropped from r.
        exact = (left + (right - left) * r + bend * r * (r - 1)) / 2**guard - 0.5
        dropped = (abs(right - left) + abs(bend)) * 2.0 ** (-24 - guard) * (size > 24)
        error = np.abs(np.clip(exact, least, most) - wanted).max() + dropped
        return bool(error < 0.97 * (self.lsb - 0.5))

    def _piece(self, start: int, size: int, guard: int, curved: bool) -> list[int] | None:
        """Its two values and its bend. It meets the target at both ends, so neighbours join up."""
        offsets, y = self._samples(start, size)
        scaled, r = (y + 0.5) * 2**guard, offsets / 2.0**size  # the half makes floor round
        left, reach = round(scaled[0]), r[-1] + NONZERO
        arch, slope = r * (r - reach), (round(scaled[-1]) - left) / reach * (len(y) > 1)
        bend = round((scaled - left - slope * r) @ arch / (arch @ arch + NONZERO)) * curved
        rise = round(slope + bend * (1 - reach))
        if np.diff(y).min(initial=0) >= 0 or np.diff(y).max(initial=0) <= 0:
            bend = min(max(bend, -abs(rise)), abs(rise))  # then the piece is monotone too
        piece = [left, left + rise, bend]
        small = abs(bend) < MOST_BEND and abs(rise) < 2 ** (self.output.bits + guard + 1)
        return piece if small and self._fits(offsets, y, size, guard, piece) else None

    def _cover(self, guard: int, curved: bool, sizes: range, most: float) -> Pieces | None:
        """From the left, the longest piece that fits each time, among these sizes."""
        start, rows, size = self.first, list[list[int]](), sizes[-1]
        while start <= self.last:
            progress.check_time()
            enough = max((self.last - start).bit_length(), sizes[0])
            longest, size, piece = min(enough, sizes[-1]), min(size + 1, enough, sizes[-1]), None
            while size in sizes and not (piece := self._piece(start, size, guard, curved)):
                longest = size = size - 1
            while (
                piece and size < longest and (more := self._piece(start, size + 1, guard, curved))
            ):
                size, piece = size + 1, more
            if not piece or len(rows) >= most:
                return None
            rows.append([size, *piece])
            start += 1 << size
        found, lefts, rights, bends = np.array(rows, np.int64).T
        values = np.append(lefts, rights[-1])
        return Pieces(self.input, self.output, self.first, self.last, guard, found, values, bends)

    def smallest(self) -> Pieces | None:
        """Guard bits widen each record and lengthen each piece, so several counts are tried."""
        best: Pieces | None = None
        for curved in (True, False):
            for guard in (3, 2, 1, 4, MOST_GUARD_BITS, 0) if self.exhaustive else (4,):
                sizes: range | None = range(32)
                while sizes:
                    most = best.bytes * 8 / (self.output.bits + guard) if best else math.inf
                    found = self._cover(guard, curved, sizes, min(most, MOST_PIECES))
                    if found and (not best or found.bytes < best.bytes):
                        best = found
                    shortest = int(found.sizes[:-1].min(initial=found.sizes[0])) if found else 0
                    # Equal pieces need shorter records, and no search.
                    sizes = range(shortest, shortest + 1) if found and len(sizes) > 1 else None
        return best
