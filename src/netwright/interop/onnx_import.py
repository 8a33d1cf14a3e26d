"""Multilayer perceptrons from ONNX files, as other tools write them."""

import json
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netwright.activation.catalogue import CATALOGUE, Activation, as_activation, named
from netwright.arrays import Array
from netwright.certificate import Compiled
from netwright.errors import InputError
from netwright.expr import algebra as al
from netwright.expr.parse import printable
from netwright.interop.onnx_export import from_arrays, to_graph
from netwright.interop.record import check_format, from_record
from netwright.network import Network, check_size

_SAME = ("Identity", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Cast", "CastLike")
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_FORMULAS = {
    **{
        op: op.lower() + "({0})"
        for op in ["Relu", "Tanh", "Sigmoid", "Softplus", "Erf", "Sin", "Cos", "Exp", "Abs"]
    },
    "Add": "({0}+{1})",
    "Sub": "({0}-{1})",
    "Mul": "({0}*{1})",
    "Div": "({0}/{1})",
    "Pow": "({0}**{1})",
    "Neg": "(-{0})",
    "Max": "max({0},{1})",
    "Min": "min({0},{1})",
    "Clip": "min(max({0},{1}),{2})",
    "Greater": "{0}>{1}",
    "Where": "where({0},{1},{2})",
    "LeakyRelu": "where({0}>0,{0},{alpha}*{0})",
    "Elu": "where({0}>0,{0},{alpha}*(exp({0})-1))",
    "Softsign": "({0}/(1+abs({0})))",
    "Gelu": "gelu({0})",
    "Gelu tanh": "({0}*(1+tanh(sqrt(2/pi)*({0}+0.044715*{0}**3)))/2)",
}


@dataclass(frozen=True, eq=False)
class _Signal:
    """`formula`, on each x of weight @ (the output of `layers`) + bias. None is the identity."""

    layers: tuple[Any, ...]  # a linked list: the earlier layers, then a weight, bias and activation
    weight: Array | None
    bias: Array
    formula: str = "x"

    @property
    def matrix(self) -> Array:
        if self.weight is not None:
            return self.weight
        check_size(0, 0, len(self.bias) ** 2)
        return np.eye(len(self.bias))

    def settled(self) -> "_Signal":
        """The same value with the formula x."""
        if self.formula == "x":
            return self
        activation = as_activation(self.formula)
        constant, items = al.terms(activation.expr)
        if [term for _, term in items] == [al.variable(0)]:
            return replace(self, formula="x").scaled(
                np.array(float(items[0][0])), np.array(float(constant))
            )
        return _Signal((self.layers, self.matrix, self.bias, activation), None, 0 * self.bias)

    def mapped(self, matrix: Array, shift: Any) -> "_Signal":
        x = self.settled()
        return _Signal(
            x.layers, matrix if x.weight is None else matrix @ x.weight, matrix @ x.bias + shift
        )

    def scaled(self, gain: Any, shift: Any) -> "_Signal":
        x = self.settled()
        gain, shift = (np.broadcast_to(np.ravel(a), x.bias.shape) for a in (gain, shift))
        return _Signal(
            x.layers,
            x.weight if np.all(gain == 1) else gain[:, None] * x.matrix,
            gain * x.bias + shift,
        )


def _literal(value: Any) -> str:
    return f"({Decimal(float(np.asarray(value).item()))})"


def _with_vector(op: str, args: list[Any]) -> _Signal | None:
    """Arithmetic with one constant for each unit."""
    first = isinstance(args[0], _Signal)
    x, c = args if first else args[::-1]
    if not isinstance(c, np.ndarray) or c.size != c.reshape(-1, *c.shape[-1:]).shape[-1]:
        return None
    if c.size == 1 and not (x.formula == "x" and op == "Add" and len(x.bias) == 1):
        return None
    if op == "Div":
        return x.scaled(1 / c, 0) if first else None
    return x.scaled(*{"Add": (1, c), "Mul": (c, 0), "Sub": (1, -c) if first else (-1, c)}[op])


def _apply(op: str, args: list[Any], options: dict[str, Any]) -> _Signal | None:
    """The node's value, or None if a perceptron has no such node."""
    signals = [a for a in args if isinstance(a, _Signal)]
    x = signals[0]
    if op in _SAME and x is args[0] and options.get("to", _FLOATS[0]) in _FLOATS:
        return x
    if op in ("Gemm", "MatMul") and signals == args[:1] and not options.get("transA"):
        matrix = options.get("alpha", 1) * (args[1] if options.get("transB") else args[1].T)
        shift = options.get("beta", 1) * args[2].ravel() if len(args) > 2 else 0
        return x.mapped(np.atleast_2d(matrix), shift)
    if op == "BatchNormalization" and not options.get("training_mode"):
        gain = args[1] / np.sqrt(args[4] + options.get("epsilon", 1e-5))
        return x.scaled(gain, args[2] - gain * args[3])
    if op == "Scaler":
        return x.scaled(1, np.negative(options.get("offset", 0))).scaled(options.get("scale", 1), 0)
    if op in ("Add", "Sub", "Mul", "Div") and (result := _with_vector(op, args)):
        return result
    form = _FORMULAS.get("Gelu tanh" if options.get("approximate") == b"tanh" else op)
    if not form or any(s.bias is not x.bias for s in signals):
        return None
    alpha = _literal(options.get("alpha", np.float32(0.01 if op == "LeakyRelu" else 1)))
    formula = form.format(
        *(a.formula if isinstance(a, _Signal) else _literal(a) for a in args), alpha=alpha
    )
    return (
        replace(x, formula=formula)
        if len(formula) < 10_000 and len(args) <= 2 + ("{2}" in form)
        else None
    )


def _constant(op: str, args: list[Any], options: dict[str, Any]) -> Array | None:
    """None stands for a value, such as a shape, that no weight can be made from."""
    if op == "Constant":
        (value,) = options.values()
        return np.asarray(
            numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value, float
        )
    if args and isinstance(args[0], np.ndarray) and op in ("Identity", "CastLike", "Transpose"):
        return args[0].transpose(options.get("perm")) if op == "Transpose" else args[0]
    return args[0] if op == "Cast" and options["to"] in _FLOATS else None


def _follow(graph: Any, arrays: dict[str, Array]) -> _Signal:
    inputs = [item for item in graph.input if item.name not in arrays]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise InputError(
            f"it has {len(inputs)} input and {len(graph.output)} output tensors. Export one of "
            "each."
        )
    values: dict[str, Any] = {name: array.astype(float) for name, array in arrays.items()}
    sides = [side.dim_value for side in inputs[0].type.tensor_type.shape.dim]
    count = int(np.prod(sides[1:] or sides))
    check_size(0, count, 0)
    values[inputs[0].name] = _Signal((), None, np.zeros(max(count, 1)))
    for node in graph.node:
        op, args = node.op_type, [values[name] for name in node.input if name]
        options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        operands = args[:1] if op == "CastLike" else args
        if op == "Shape" or not any(isinstance(a, _Signal) for a in operands):
            values[node.output[0]] = _constant(op, args, options)
            continue
        try:
            values[node.output[0]] = _apply(op, args, options)
        except (AttributeError, IndexError, TypeError, ValueError):  # operands of the wrong kind
            values[node.output[0]] = None
        if values[node.output[0]] is None:
            raise InputError(
                printable(f"the {op} node '{node.name or node.output[0]}' is not supported. ")
                + "Export dense layers with one elementwise activation, and no skip connection."
            )
    result: _Signal = values[graph.output[0].name].settled()
    return result


def _catalogued(activation: Activation) -> Activation:
    return next(
        (known for known in map(as_activation, CATALOGUE) if known == activation), activation
    )


def _perceptron(graph: Any, arrays: dict[str, Array]) -> Network:
    output = _follow(graph, arrays)
    layers, activations, earlier = [(output.matrix, output.bias)], set[Activation](), output.layers
    while earlier:
        earlier, weight, bias, activation = earlier
        layers.append((weight, bias))
        activations.add(activation)
    activations = set(map(_catalogued, activations))
    if len(activations) > 1:
        names = " and ".join(sorted(a.name for a in activations))
        raise InputError(f"it mixes the activations {names}. Export a network with only one.")
    single = graph.input[0].type.tensor_type.elem_type != onnx.TensorProto.DOUBLE
    # Folding a scaler into the weights may need more digits than float32 has.
    if single and all(np.array_equal(a, a.astype(np.float32)) for layer in layers for a in layer):
        layers = [(weight.astype(np.float32), bias.astype(np.float32)) for weight, bias in layers]
    return Network(layers[::-1], next(iter(activations), "relu"))


def _own(graph: Any, arrays: dict[str, Array], metadata: dict[str, str]) -> Network | None:
    """The network that the metadata describes, provided that the graph computes just that."""
    check_format(int(metadata["netwright_format"]))
    activation = named(metadata["activation"], metadata["activation_name"])
    try:
        layers = from_arrays(arrays, json.loads(metadata["sizes"]), activation.is_complex)
    except KeyError:
        return None
    network = Network(layers, activation)
    expected = to_graph(network, "weight_stack" in arrays)
    ends = [[item.name for item in (*g.input, *g.output)] for g in (graph, expected)]
    same = graph.node == expected.node and ends[0] == ends[1]
    pairs = (
        (arrays.get(item.name, np.zeros(0)), numpy_helper.to_array(item))
        for item in expected.initializer
    )
    return network if same and all(np.array_equal(*pair) for pair in pairs) else None


def read(path: Path) -> Compiled | Network:
    model = onnx.load(path, format="protobuf")
    arrays = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}
    metadata = {item.key: item.value for item in model.metadata_props}
    network = _own(model.graph, arrays, metadata) if "netwright_format" in metadata else None
    if network and "record" in metadata:
        return from_record(metadata["record"], network)
    return network or _perceptron(model.graph, arrays)
