"""Whether a real graph is defined and continuous on a whole cell.

Every use of the mean value theorem needs this. It follows the graph node by node, as the
decorations of IEEE 1788 do, so that no algebra can cancel one jump against another.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from netwright.arrays import Array
from netwright.expr import algebra as al
from netwright.expr.breaks import breaks
from netwright.expr.graph import Expr, fold, ordered
from netwright.expr.primitives import PRIMITIVES
from netwright.rigorous.enclose import enclose
from netwright.rigorous.taylor import TaylorModel

_X, _Y = al.variable(0), al.variable(1)


def _conditions(e: Expr) -> tuple[Expr, ...]:
    if e.op in ("cosarg", "sinarg") and e.args == (_Y, _X):
        # Only the origin is in doubt. A function with a bounded gradient around it has a limit
        # there, and takes it, since arg(0) = 0 is the angle's limit along the positive axis.
        return ()
    return breaks(e)


@lru_cache(maxsize=256)
def _tests(roots: tuple[Expr, ...]) -> list[Expr]:
    nodes = ordered(roots)
    tests = [c for e in nodes for c in _conditions(e)]
    return list(dict.fromkeys(tests and tests + [e.args[0] for e in nodes if e.op == "where"]))


def is_continuous(roots: Sequence[Expr], inputs: Sequence[TaylorModel]) -> Array:
    """For each cell: True only if no pole or jump of any root can lie in it."""
    everywhere, tests = np.ones(inputs[0].remainder.size, bool), _tests(tuple(roots))
    if not tests:
        return everywhere
    ranges = {e: model.range for e, model in zip(tests, enclose(tests, inputs), strict=True)}

    def rule(e: Expr, below: list[Array]) -> Array:
        if e.op == "where":  # a branch that the cell never takes does not count
            sign = ranges[e.args[0]]
            below = [below[0], below[1] | (sign.hi <= 0), below[2] | (sign.lo > 0)]
        clear = [(ranges[c].lo > 0) | (ranges[c].hi < 0) for c in _conditions(e)]
        if e.op in PRIMITIVES and PRIMITIVES[e.op].domain and clear:
            clear = [ranges[c].lo > 0 for c in _conditions(e)]  # past its pole it is undefined
        return np.logical_and.reduce([everywhere, *below, *clear])

    return np.logical_and.reduce(fold(roots, rule))
