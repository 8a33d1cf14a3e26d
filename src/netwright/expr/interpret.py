"""The one interpreter, which every back end uses."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add, mul
from typing import Any

import numpy as np

from netwright.expr import algebra as al
from netwright.expr.graph import Expr, ordered
from netwright.expr.primitives import PRIMITIVES


class Backend:
    """A kind of value with + and *, on which a real graph can be evaluated."""

    def number(self, value: Fraction) -> Any:
        raise NotImplementedError

    def pi(self) -> Any:
        return self.number(Fraction(np.pi))

    def call(self, op: str, *args: Any) -> Any:
        """A function of the table, or "where", "sqrt" (of the positive part) or "reciprocal"."""
        raise NotImplementedError

    def apply(self, op: str, *args: Any) -> Any:
        """As `call`, but by the primitive's own steps if this back end has no spelling for it."""
        steps = PRIMITIVES[op].steps if op in PRIMITIVES and not self.spells(op) else None
        return steps(self, *args) if steps else self.call(op, *args)

    def spells(self, op: str) -> bool:
        """Whether `call` takes this primitive."""
        return True

    def power(self, x: Any, q: Fraction) -> Any:
        if q < 0:
            return self.call("reciprocal", self.power(x, -q))
        if q.denominator == 2:
            return self.power(self.call("sqrt", x), 2 * q)
        if q.denominator > 2:
            exponent = self.call("log", x) * self.number(q)
            return self.call("where", x, self.call("exp", exponent), self.number(Fraction(0)))
        if q == 1:
            return x
        half = self.power(x, Fraction(q // 2))
        return half * half * x if q % 2 else half * half

    def linear(self, constant: Fraction, weights: Sequence[Fraction], values: list[Any]) -> Any:
        items = [v if q == 1 else v * self.number(q) for q, v in zip(weights, values, strict=True)]
        return reduce(add, [*items, self.number(constant)] if constant or not items else items)

    def finish(self, e: Expr, value: Any) -> Any:
        """A hook on each node's value."""
        return value


@lru_cache(maxsize=512)
def _order(roots: tuple[Expr, ...]) -> list[Expr]:
    return ordered(roots)


def interpret(roots: Sequence[Expr], backend: Backend, inputs: Sequence[Any]) -> list[Any]:
    """Evaluate a graph with inputs[k] for variable k."""
    values: dict[Expr, Any] = {}
    powers: dict[tuple[Expr, Fraction], Any] = {}
    for e in _order(tuple(roots)):
        args = [values[a] for a in e.args]
        if e.op in ("var", "cvar"):
            value = inputs[int(e.data[0])]
        elif e.op == "add":
            value = backend.linear(e.data[0], e.data[1:], args)
        elif e.op == "mul":
            for pair, x in zip(al.factors(e), args, strict=True):
                if pair not in powers:
                    powers[pair] = x if pair[1] == 1 else backend.power(x, pair[1])
            value = reduce(mul, (powers[pair] for pair in al.factors(e)))
        else:
            value = backend.pi() if e is al.PI else backend.apply(e.op, *args)
        values[e] = backend.finish(e, value)
    return [values[root] for root in roots]
