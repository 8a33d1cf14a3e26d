"""A program into a network, within the user's limits."""

import math

from netwright import progress
from netwright.errors import OutOfReachError
from netwright.lower.assemble import assemble, cancelling
from netwright.lower.carry import Carry
from netwright.lower.schedule import schedule
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.model.program import Block, Program, Witness


class TooDeepError(OutOfReachError):
    """The schedule has more layers than the user allows."""


def lower(
    program: Program, carry: Carry | None, limits: Limits, accuracy: float = math.inf
) -> tuple[Network, Witness]:
    """`accuracy` is the relative error that rounding between two blocks may cause."""
    progress.report(f"scheduling {program.units:,} units")

    def fragile(source: Block, reader: Block) -> bool:
        return limits.eps * cancelling(source, limits.activation) * reader.gain > accuracy

    shallow = not limits.width == limits.depth == math.inf
    layers = carry.layers if carry else 1
    for settle in (fragile, _never) if carry and layers == 1 else (_never,):
        plan = schedule(program, carry, limits.width, shallow, settle)
        depth = len(plan.layers) * layers + 1
        if depth <= limits.depth:
            break
    else:
        raise TooDeepError(f"it needs a depth of {depth}")
    return assemble(plan, carry, limits.activation, limits.dtype)


def _never(_source: Block, _reader: Block) -> bool:
    return False
