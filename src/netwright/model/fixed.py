"""Fixed-point formats, and a function of integer codes made of quadratic pieces."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from netwright.arrays import Array
from netwright.errors import InputError

MOST_PIECES = 65_536
# A position in a piece has at most this many bits, and a bend is below this size. Then the
# largest product, bend * t * (t - 2^T), is below 2^62.
POSITION_BITS, MOST_BEND = 24, 2**16
MOST_GUARD_BITS = 5
_MOST_VALUE = 2**38  # in size: 32 bits, the guard bits, and room beyond saturation


@dataclass(frozen=True)
class Format:
    """Such as s3.12: a sign, 3 integer bits and 12 fraction bits."""

    signed: bool
    integer: int
    fraction: int

    @staticmethod
    def of(given: object, name: str) -> Format:
        match = re.fullmatch(r"([su])(\d{1,2})\.(\d{1,2})", str(given).strip().lower())
        found = match and Format(match[1] == "s", int(match[2]), int(match[3]))
        if not found or not 1 <= found.bits <= 32:
            raise InputError(
                f'{name} is {given!r}: give a format of at most 32 bits, such as "s3.12" (a sign, '
                '3 integer and 12 fraction bits) or "u12.0".'
            )
        return found

    @property
    def bits(self) -> int:
        return self.signed + self.integer + self.fraction

    @property
    def step(self) -> float:
        return 2.0**-self.fraction

    @property
    def least(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def most(self) -> int:
        return self.least + (1 << self.bits) - 1

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{self.integer}.{self.fraction}"


def on_piece(offset: Array, size: Array, left: Array, right: Array, bend: Array) -> Array:
    """floor(left + (right - left) r + bend r (r - 1)) for r = offset / 2^size, in 64 bits."""
    t = (offset << (32 - size)) >> (32 - POSITION_BITS)
    curve = (bend * t * (t - (1 << POSITION_BITS))) >> POSITION_BITS
    return left + (((right - left) * t + curve) >> POSITION_BITS)


@dataclass(frozen=True)
class Field:
    """A column of numbers, each stored as (number - base) >> shift in `width` bits of a record."""

    offset: int
    width: int
    base: int
    shift: int
    stored: Array


@dataclass(frozen=True, eq=False)
class Pieces:
    """Piece k spans 2^sizes[k] codes, from values[k] to values[k + 1], which have `guard` more
    fraction bits than the output. The pieces run from the code `first` to at least `last`."""

    input: Format
    output: Format
    first: int
    last: int
    guard: int
    sizes: Array
    values: Array
    bends: Array

    def __post_init__(self) -> None:
        count, arrays = len(self.sizes), (self.sizes, self.values, self.bends)
        valid = (
            0 < count <= MOST_PIECES
            and [(a.dtype, a.shape) for a in arrays]
            == [(np.dtype(np.int64), (n,)) for n in (count, count + 1, count)]
            and self.input.least <= self.first <= self.last <= self.input.most
            and 0 <= self.guard <= MOST_GUARD_BITS
            and 0 <= self.sizes.min() <= self.sizes.max() < 32
            and -_MOST_VALUE < self.values.min() <= self.values.max() < _MOST_VALUE
            and -MOST_BEND < self.bends.min() <= self.bends.max() < MOST_BEND
            and self.starts[-2] <= self.last - self.first < self.starts[-1]
        )
        if not valid:
            raise InputError("The table's pieces do not fit together. Make it again.")

    @property
    def starts(self) -> Array:
        """Counted from `first`, with the last piece's end."""
        return np.append(0, np.cumsum(1 << self.sizes))

    @property
    def is_uniform(self) -> bool:
        return bool(self.sizes.min() == self.sizes.max())

    def __call__(self, codes: Array) -> Array:
        u, starts = np.clip(codes, self.first, self.last) - self.first, self.starts
        k = np.searchsorted(starts, u, "right") - 1
        y = on_piece(
            u - starts[k], self.sizes[k], self.values[k], self.values[k + 1], self.bends[k]
        )
        return np.clip(y >> self.guard, self.output.least, self.output.most)

    def fields(self) -> dict[str, Field]:
        """A record for each piece, and one more for the last value. Equal pieces need no start."""
        columns = {"value": self.values, "bend": np.append(self.bends, self.bends[-1])}
        if not self.is_uniform:
            columns["start"] = np.append(self.starts[:-1], 0)
            columns["stretch"] = self.sizes.max() - np.append(self.sizes, self.sizes[-1])
        fields, offset = {}, 0
        for name, column in columns.items():
            base, shift = int(column.min()), int(self.sizes.min()) if name == "start" else 0
            stored = (column - base) >> shift
            fields[name] = Field(offset, int(stored.max()).bit_length(), base, shift, stored)
            offset += fields[name].width
        return fields

    @property
    def record_bits(self) -> int:
        return max(sum(field.width for field in self.fields().values()), 1)

    def records(self) -> list[int]:
        columns = [[n << f.offset for n in f.stored.tolist()] for f in self.fields().values()]
        return [sum(parts) for parts in zip(*columns, strict=True)]

    @property
    def bytes(self) -> int:
        return len(self.values) * -(-self.record_bits // 8)
