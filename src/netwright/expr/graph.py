"""The expression graph. Equal expressions are the same object, so `is` compares formulas."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from netwright.expr.primitives import PRIMITIVES

_Result = TypeVar("_Result")

SWITCHES = ("where", "relu", "abs")  # each changes its formula where its first argument is 0
_NONNEGATIVE = {"abs2", "pi", *(op for op, f in PRIMITIVES.items() if f.values[0] >= 0)}


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """One node. Build nodes with `algebra`, which keeps them in normal form.

    add: data[0] + sum(data[k + 1] * args[k]), so a number is a sum of no terms.
    mul: product(args[k] ** data[k]).
    var, cvar: the real or complex variable number data[0].
    where: args[1] if args[0] > 0, else args[2].
    """

    op: str
    args: tuple[Expr, ...]
    data: tuple[Fraction, ...]
    real: bool
    nonnegative: bool
    variables: frozenset[int]
    key: bytes  # a digest of the structure: it orders terms alike in every process

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_row_table, (to_table([self]),)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join([*map(str, self.data), *map(repr, self.args)])})"


_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_interning = threading.Lock()  # two threads must not each keep their own copy of a node


def node(op: str, args: tuple[Expr, ...] = (), data: tuple[Fraction, ...] = ()) -> Expr:
    numbers = tuple((q.numerator, q.denominator) for q in data)
    found = _interned.get((op, args, numbers))
    if found is not None:
        return found
    text = op + "".join(f" {top:x}/{bottom:x}" for top, bottom in numbers)
    key = hashlib.blake2b(text.encode() + b"".join(a.key for a in args), digest_size=16).digest()
    real = op not in ("cvar", "I", "conj")
    if op in ("add", "mul", "where"):
        real = all(a.real for a in args)
    nonnegative = op in _NONNEGATIVE
    if op == "add":
        nonnegative = min(data) >= 0 and all(a.nonnegative for a in args)
    elif op == "mul":
        nonnegative = real and all(
            a.nonnegative or q % 2 != 1 for a, q in zip(args, data, strict=True)
        )
    variables = frozenset(data[0:1] if op in ("var", "cvar") else ()).union(
        *(a.variables for a in args)
    )
    made = Expr(op, args, data, real, nonnegative, frozenset(map(int, variables)), key)
    with _interning:
        return _interned.setdefault((op, args, numbers), made)


def ordered(roots: Iterable[Expr], leaf: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Every node once, arguments first. The walk does not enter a node that is a `leaf`."""
    seen: set[Expr] = set()
    order: list[Expr] = []
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        current, finished = stack.pop()
        if finished:
            order.append(current)
        elif current not in seen:
            seen.add(current)
            stack.append((current, True))
            if leaf is None or not leaf(current):
                stack.extend((a, False) for a in reversed(current.args))
    return order


def fold(
    roots: Sequence[Expr],
    rule: Callable[[Expr, list[_Result]], _Result],
    leaf: Callable[[Expr], bool] | None = None,
) -> list[_Result]:
    """Apply `rule` to each node and the results of its arguments (none, for a `leaf`)."""
    results: dict[Expr, _Result] = {}
    for current in ordered(roots, leaf):
        entered = leaf is None or not leaf(current)
        results[current] = rule(current, [results[a] for a in current.args] if entered else [])
    return [results[root] for root in roots]


def to_table(roots: Sequence[Expr]) -> dict[str, Any]:
    """The graph as plain lists, for JSON."""
    order = ordered(roots)
    index = {current: k for k, current in enumerate(order)}
    rows = [[e.op, [index[a] for a in e.args], [str(q) for q in e.data]] for e in order]
    return {"nodes": rows, "roots": [index[root] for root in roots]}


def from_table(table: dict[str, Any]) -> list[Expr]:
    nodes: list[Expr] = []
    for op, args, data in table["nodes"]:
        numbers = tuple(Fraction(*map(int, text.split("/"))) for text in data)
        nodes.append(node(op, tuple(nodes[k] for k in args), numbers))
    return [nodes[k] for k in table["roots"]]


def _from_row_table(table: dict[str, Any]) -> Expr:
    return from_table(table)[0]
