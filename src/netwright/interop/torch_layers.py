"""Activations as PyTorch modules."""

from fractions import Fraction
from typing import Any

import torch

from netwright.expr.evaluate import to_float
from netwright.expr.graph import Expr
from netwright.expr.interpret import Backend
from netwright.expr.primitives import PRIMITIVES
from netwright.expr.rewrite import apply_graph
from netwright.model.activation import Activation, as_activation
from netwright.model.domain import Domain

_STOCK = {
    "relu": torch.nn.ReLU,
    "leaky_relu": torch.nn.LeakyReLU,
    "tanh": torch.nn.Tanh,
    "sigmoid": torch.nn.Sigmoid,
    "gelu": torch.nn.GELU,
    "silu": torch.nn.SiLU,
    "elu": torch.nn.ELU,
}


class _Tensors(Backend):
    """Keeps every value and slope finite, even in a branch that is not taken: 0 * inf is NaN."""

    def __init__(self, example: torch.Tensor) -> None:
        self.example, self.limits = example, torch.finfo(example.dtype)

    def number(self, value: Fraction) -> torch.Tensor:
        return self.example.new_full((), to_float(value))

    def call(self, op: str, *args: torch.Tensor) -> Any:
        x, tiny = args[0], 16 * self.limits.tiny
        if op == "where":
            return torch.where(x > 0, *args[1:])
        if op == "reciprocal":
            return torch.where(x.abs() < tiny**0.5, tiny**0.5, x).reciprocal()
        if op in ("sqrt", "log"):
            return getattr(x.clamp(min=tiny), op)()
        if op == "exp":
            x = x.clamp(max=88.0 if self.limits.bits <= 32 else 709.0)
        return getattr(torch, PRIMITIVES[op].spellings["torch"])(x)

    def spells(self, op: str) -> bool:
        return "torch" in PRIMITIVES[op].spellings


def _applied(graph: tuple[Expr, ...], z: torch.Tensor) -> torch.Tensor:
    parts = [z.real, z.imag] if len(graph) == 2 else [z]
    values = [value.expand(z.shape) for value in apply_graph(graph, _Tensors(parts[0]), parts)]
    return torch.complex(*values) if len(values) == 2 else values[0]


class FormulaActivation(torch.nn.Module):
    """Applies a formula in x, or in z, to every element."""

    def __init__(self, formula: str) -> None:
        super().__init__()
        self.formula, self.graph = formula, as_activation(formula).graph

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return _applied(self.graph, z)

    def extra_repr(self) -> str:
        return repr(self.formula)


def as_module(activation: Activation) -> torch.nn.Module:
    stock = (kind() for name, kind in _STOCK.items() if as_activation(name) == activation)
    return next(stock, None) or FormulaActivation(activation.formula)


class Clamp(torch.nn.Module):
    """Moves each point to the nearest one in a domain, given as the regions' text by name."""

    def __init__(self, regions: dict[str, str]) -> None:
        super().__init__()
        self.regions, self.domain = regions, Domain.of(regions)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        graphs = self.domain.nearest_graphs(1 + points.is_complex())
        return torch.stack(
            [_applied(graph, z) for graph, z in zip(graphs, points.unbind(-1), strict=True)], -1
        )

    def extra_repr(self) -> str:
        return str(self.domain)


class Elementwise(torch.nn.Module):
    """Applies a network of one input and one output to every element of a tensor."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kind = next(self.network.parameters()).dtype
        # In a model under autocast, the layers would otherwise run in half precision.
        with torch.autocast(x.device.type, enabled=False):
            y = self.network(x.to(kind).reshape(-1, 1)).reshape(x.shape)
        return (
            y.to(x.dtype)
            if x.is_complex() == y.is_complex() and (x.is_floating_point() or x.is_complex())
            else y
        )
