"""An integer function with its target and its certificate."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from netwright.arrays import Array, round_up
from netwright.errors import InputError, printable
from netwright.model.fixed import Pieces
from netwright.model.target import Formulas, Original
from netwright.result.certificate import Certificate


@dataclass(frozen=True, eq=False, repr=False)
class FixedTable:
    """A function from integer codes to integer codes, the same in Python, C and Verilog.

    Attributes:
        lsb: The error is under this many output steps, at every input code.
        certificate: Its `bound` is in the target's own units, as for a network.
    """

    pieces: Pieces
    goal: Formulas | Original
    lsb: float
    certificate: Certificate

    @property
    def bytes(self) -> int:
        """The size of its constant data."""
        return self.pieces.bytes

    def __call__(self, codes: ArrayLike) -> Array:
        array, source = np.asarray(codes), self.pieces.input
        if array.dtype.kind not in "iuf" or not np.array_equal(array, np.rint(array)):
            raise InputError(
                f"A table takes integer codes: multiply by {1 / source.step:.0f}, and round."
            )
        return self.pieces(np.clip(array.astype(float), source.least, source.most).astype(np.int64))

    def digest(self) -> str:
        pieces, goal = self.pieces, self.goal
        parts = [goal.function.digest() if isinstance(goal, Original) else goal.label, goal.domain]
        parts += [pieces.input, pieces.output, pieces.first, pieces.last, pieces.guard]
        parts += [a.tolist() for a in (pieces.sizes, pieces.values, pieces.bends)]
        return hashlib.sha256(
            str([*map(str, parts), self.lsb, self.certificate.bound]).encode()
        ).hexdigest()

    @property
    def is_current(self) -> bool:
        """Whether the certificate was issued for these pieces and this target."""
        return self.certificate.subject == self.digest()

    def summary(self) -> dict[str, str]:
        pieces, steps = self.pieces, self.certificate.bound / self.pieces.output.step
        kind = "quadratic" if pieces.bends.any() else "linear"
        return {
            "target": self.goal.label,
            "input": f"{pieces.input}; codes are clamped to {pieces.first}:{pieces.last}",
            "output": f"{pieces.output}; the target saturates at its ends",
            "table": f"{len(pieces.sizes):,} {kind} pieces, {self.bytes:,} bytes",
            "error": f"at most {round_up(steps, 6)} of an output step at every code, proved",
        }

    def __repr__(self) -> str:
        return "\n".join(f"{name:<11}{printable(text)}" for name, text in self.summary().items())
