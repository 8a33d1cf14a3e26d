"""An activation or a clamp as C statements, with no branch that would stop a vectoriser."""

from __future__ import annotations

from dataclasses import dataclass
from string import Template
from typing import Any

from netwright.expr.graph import Expr
from netwright.expr.rewrite import apply_graph
from netwright.interop.c_text import literal
from netwright.runtime.functions import Number, WrittenOut

_HELPERS = Template("""\
static inline $real ${name}_choose(int test, $real yes, $real no)
{
    $word a, b, mask = 0 - ($word)test;
    memcpy(&a, &yes, sizeof a);
    memcpy(&b, &no, sizeof b);
    a = (a & mask) | (b & ~mask);
    memcpy(&yes, &a, sizeof a);
    return yes;
}

static inline $real ${name}_shift($real x, int bits)
{
    $word a;
    memcpy(&a, &x, sizeof a);
    a <<= bits;
    memcpy(&x, &a, sizeof a);
    return x;
}
""")


@dataclass(frozen=True)
class _Value(Number):
    writer: Writer
    name: str

    @property
    def double(self) -> bool:
        return self.writer.real == "double"

    def like(self, other: Any) -> _Value:
        if isinstance(other, _Value):
            return other
        return _Value(self.writer, literal(float(other), self.writer.real))

    def binary(self, symbol: str, other: Any) -> _Value:
        return self.writer.define(f"{self.name} {symbol} {self.like(other).name}")

    def intrinsic(self, name: str, *others: Any) -> Number:
        if name == "rint":  # a sum this large has no fraction bits
            large = 2.0 ** (52 if self.double else 23)
            shift = self.like(large).intrinsic("copysign", self)
            return self.intrinsic("fabs").choose("<", large, self + shift - shift, self)
        arguments = ", ".join(self.like(value).name for value in (self, *others))
        return self.writer.define(f"{name}{'' if self.double else 'f'}({arguments})")

    def choose(self, symbol: str, other: Any, yes: Any, no: Any) -> Number:
        other, yes, no = (self.like(value).name for value in (other, yes, no))
        return self.writer.define(
            f"{self.writer.name}_choose({self.name} {symbol} {other}, {yes}, {no})"
        )

    def shifted_left(self, bits: int) -> Number:
        return self.writer.define(f"{self.writer.name}_shift({self.name}, {bits})")


class Writer:
    def __init__(self, name: str, real: str) -> None:
        self.name, self.real, self.lines = name, real, list[str]()

    def define(self, text: str) -> _Value:
        self.lines.append(f"const {self.real} t{len(self.lines)} = {text};")
        return _Value(self, f"t{len(self.lines) - 1}")

    def helpers(self) -> str:
        word = "uint64_t" if self.real == "double" else "uint32_t"
        return _HELPERS.substitute(name=self.name, real=self.real, word=word)

    def in_place(self, graph: tuple[Expr, ...], places: list[str]) -> list[str]:
        """The lines that apply a graph to the values in these places."""
        first = len(self.lines)
        values = [self.define(place) for place in places]
        results = apply_graph(graph, WrittenOut(values[0]), values)
        # A part that the graph does not read must not cause a warning.
        unused = [v for k, v in enumerate(values) if not any(k in e.variables for e in graph)]
        stores = (f"{place} = {r.name};" for place, r in zip(places, results, strict=True))
        return [*self.lines[first:], *(f"(void){value.name};" for value in unused), *stores]
