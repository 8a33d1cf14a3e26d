"""A program into a network, within the user's limits."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from netwright import progress
from netwright.activation.catalogue import Activation
from netwright.certificate import Witness
from netwright.errors import InputError, OutOfReachError, check_count
from netwright.lower.assemble import assemble, cancelling
from netwright.lower.carry import Carry
from netwright.lower.schedule import schedule
from netwright.network import Network
from netwright.program import Block, Program


class TooDeepError(OutOfReachError):
    """The schedule has more layers than the user allows."""


@dataclass(frozen=True)
class Limits:
    activation: Activation
    dtype: str
    width: float = math.inf
    depth: float = math.inf
    narrowest: bool = False

    @staticmethod
    def of(activation: Activation, dtype: Any, max_width: Any, max_depth: Any) -> "Limits":
        try:
            name = np.finfo(np.dtype(dtype)).dtype.name
        except (TypeError, ValueError):
            name = ""
        if name not in ("float32", "float64"):
            raise InputError(f'dtype is {dtype!r}: give "float64" or "float32".')
        narrowest = isinstance(max_width, str) and max_width == "min"
        if not (narrowest or max_width is None or isinstance(max_width, Integral)):
            raise InputError(f'max_width is {max_width!r}: give a whole number, or "min".')
        width = math.inf if narrowest or max_width is None else check_count(max_width, "max_width")
        depth = math.inf if max_depth is None else check_count(max_depth, "max_depth", 2)
        return Limits(activation, name, width, depth, narrowest)

    @property
    def eps(self) -> float:
        return float(np.finfo(self.dtype).eps)


def lower(
    program: Program, carry: Carry | None, limits: Limits, accuracy: float = math.inf
) -> tuple[Network, Witness]:
    """`accuracy` is the relative error that rounding between two blocks may cause."""
    progress.report(f"scheduling {program.units:,} units")

    def fragile(source: Block, reader: Block) -> bool:
        return limits.eps * cancelling(source, limits.activation) * reader.gain > accuracy

    shallow = not limits.width == limits.depth == math.inf
    layers = carry.layers if carry else 1
    for settle in (fragile, _sturdy) if carry and layers == 1 else (_sturdy,):
        plan = schedule(program, carry, limits.width, shallow, settle)
        depth = len(plan.layers) * layers + 1
        if depth <= limits.depth:
            break
    else:
        raise TooDeepError(f"it needs a depth of {depth}")
    try:
        return assemble(plan, carry, limits.activation, limits.dtype)
    except InputError as error:
        raise OutOfReachError(str(error).partition(". ")[0].lower()) from None


def _sturdy(_source: Block, _reader: Block) -> bool:
    return False
