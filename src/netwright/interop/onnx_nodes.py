"""An activation's formula as ONNX nodes that ONNX Runtime has in the wanted precision."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from netwright.arrays import Array
from netwright.expr import algebra as al
from netwright.expr.evaluate import to_float
from netwright.expr.graph import Expr, fold
from netwright.expr.interpret import Backend
from netwright.expr.parse import instance
from netwright.expr.primitives import PRIMITIVES
from netwright.expr.rewrite import apply_graph
from netwright.model.activation import Activation, as_activation
from netwright.model.domain import Domain
from netwright.runtime.coefficients import erf_far, erf_near

# Operators for whole functions. ONNX Runtime has all but the first in float32 alone.
_WHOLE = {"sigmoid": "Sigmoid", "softplus": "Softplus", "elu": "Elu", "leaky_relu": "LeakyRelu"}


@dataclass(frozen=True)
class _Tensor:
    """With `inverted`, the value is 1 / tensor, so that a product can become a Div."""

    nodes: Nodes
    tensor: str
    inverted: bool = False
    nonnegative: bool = False

    @property
    def name(self) -> str:
        return self.nodes.add("Reciprocal", self.tensor) if self.inverted else self.tensor

    def __add__(self, other: _Tensor) -> _Tensor:
        return self.nodes.node("Add", self, other)

    def __mul__(self, other: _Tensor) -> _Tensor:
        top, bottom = (other, self) if self.inverted else (self, other)
        return _Tensor(
            self.nodes, self.nodes.add("Div" if bottom.inverted else "Mul", top.name, bottom.tensor)
        )


def _softplus_of_format_1(e: Expr, args: list[Expr]) -> Expr:
    return (
        instance("relu(x)+log(1+exp(-abs(x)))", args) if e.op == "softplus" else al.rebuild(e, args)
    )


class Nodes(Backend):
    def __init__(self, dtype: np.dtype[Any], version: int) -> None:
        self.dtype, self.version = dtype, version
        self.nodes: list[Any] = []
        self.arrays: dict[str, Any] = {}
        self._count = itertools.count()
        self._made: dict[tuple[str, ...], str] = {}

    def array(self, name: str, values: Array) -> str:
        if name not in self.arrays:
            self.arrays[name] = numpy_helper.from_array(np.asarray(values, self.dtype), name)
        return name

    def emit(
        self, op: str, inputs: Sequence[str], outputs: int = 1, **attributes: Any
    ) -> list[str]:
        names = [f"t{next(self._count)}" for _ in range(outputs)]
        self.append(op, inputs, names, **attributes)
        return names

    def append(self, op: str, inputs: Sequence[str], names: list[str], **attributes: Any) -> None:
        if self.version > 1:  # OMLT needs every node's name, and Gemm's defaults spelled out
            attributes |= {"name": names[0]} | ({"alpha": 1.0, "beta": 1.0} if op == "Gemm" else {})
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))

    def add(self, op: str, *inputs: str) -> str:
        if (op, *inputs) not in self._made:
            self._made[op, *inputs] = self.emit(op, inputs)[0]
        return self._made[op, *inputs]

    def node(self, op: str, *args: _Tensor) -> _Tensor:
        return _Tensor(self, self.add(op, *(a.name for a in args)))

    def number(self, value: Fraction | float) -> _Tensor:
        number = to_float(Fraction(value))
        return _Tensor(self, self.array(f"c{number!r}", np.array(number)))

    def finish(self, e: Expr, value: _Tensor) -> _Tensor:
        return replace(value, nonnegative=e.nonnegative)

    def call(self, op: str, *args: _Tensor) -> _Tensor:
        x = args[0]
        if op == "where":
            return self.node("Where", self.node("Greater", x, self.number(0)), *args[1:])
        if op == "reciprocal":
            return _Tensor(self, x.name, True)
        if op == "sqrt":
            return self.node("Sqrt", x if x.nonnegative else self.node("Relu", x))
        if op in ("erf", "atan") and self.dtype == np.float64:
            return self._erf(x) if op == "erf" else self._atan(x)
        return self.node(PRIMITIVES[op].spellings["onnx"], x)

    def _polynomial(self, x: _Tensor, coefficients: Sequence[float]) -> _Tensor:
        total = self.number(coefficients[-1])
        for c in coefficients[-2::-1]:
            total = total * x + self.number(c)
        return total

    def _erf(self, x: _Tensor) -> _Tensor:
        size, square = self.call("abs", x), x * x
        near = self._polynomial(square + self.number(-2), erf_near()) * x
        scaled = self._polynomial(self.call("reciprocal", size) + self.number(-0.33), erf_far())
        tail = scaled * self.call("exp", self.node("Neg", square))
        far = self.node("Sub", self.number(1), tail) * self.node("Sign", x)
        return self.call("where", size + self.number(-2), far, near)

    def _atan(self, x: _Tensor) -> _Tensor:
        """Halve the angle three times, and then the Taylor series is short."""
        one = self.number(1)
        for _ in range(3):
            x = x * self.call("reciprocal", self.node("Sqrt", x * x + one) + one)
        return self._polynomial(x * x, [8 * (-1) ** k / (2 * k + 1) for k in range(12)]) * x

    def _formula(self, graph: tuple[Expr, ...], names: Sequence[str]) -> list[str]:
        for key, op in list(_WHOLE.items())[: None if self.dtype == np.float32 else 1]:
            if graph == as_activation(key).graph:
                return [self.add(op, *names)]
        if graph == as_activation("silu").graph:
            return [self.add("Mul", *names, self.add("Sigmoid", *names))]
        inputs = [_Tensor(self, name) for name in names]
        if self.version == 1:
            graph = tuple(fold(graph, _softplus_of_format_1))
        results = apply_graph(graph, self, inputs)
        # A constant must still take the layer's shape.
        return [
            (r if e.variables else r + inputs[0] * self.number(0)).name
            for r, e in zip(results, graph, strict=True)
        ]

    def activate(self, activation: Activation, name: str) -> str:
        """For a complex activation, the first half of the rows holds the real parts."""
        graph = activation.graph
        same = (
            graph[0].variables <= {0} and al.substitute(graph[:1], [al.variable(1)])[0] is graph[-1]
        )
        if len(graph) == 1 or same:
            return self._formula(graph[:1], [name])[0]
        parts = self._formula(graph, self.emit("Split", [name], 2, axis=0))
        return self.emit("Concat", parts, axis=0)[0]

    def spells(self, op: str) -> bool:
        return "onnx" in PRIMITIVES[op].spellings

    def clamp(self, domain: Domain, parts: int, name: str) -> str:
        """Each row of points, moved to the nearest point of the domain."""
        columns = iter(self.emit("Split", [name], len(domain.regions) * parts, axis=1))
        moved = [
            self._formula(graph, [next(columns) for _ in graph])
            for graph in domain.nearest_graphs(parts)
        ]
        return self.emit("Concat", [part for value in moved for part in value], axis=1)[0]
