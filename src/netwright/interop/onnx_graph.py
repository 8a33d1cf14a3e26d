"""Multilayer perceptrons from ONNX graphs, as other tools write them."""

import math
from typing import Any

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from netwright.arrays import Array
from netwright.errors import InputError, printable
from netwright.interop.tracing import (
    ADVICE,
    GELU_BY_TANH,
    Signal,
    UnsupportedError,
    arithmetic,
    as_network,
    elementwise,
    layers_of,
)
from netwright.model.network import Network

_POINTS = 2  # in the example batch, where the file leaves that open
_ARITHMETIC = {"Add": "+", "Sub": "-", "Mul": "*", "Div": "/"}
_REARRANGING = (
    "Identity",
    "Flatten",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Slice",
    "Gather",
)
# What may make a constant. None of these loops, or makes an array from a shape.
_FOLDED = (
    *_REARRANGING,
    *_ARITHMETIC,
    "Constant",
    "Cast",
    "CastLike",
    "Concat",
    "Shape",
    "Sqrt",
    "Neg",
    "Pow",
)
_FORMULAS = {
    **{
        op: op.lower() + "({0})"
        for op in [
            "Relu",
            "Tanh",
            "Sigmoid",
            "Softplus",
            "Erf",
            "Sin",
            "Cos",
            "Exp",
            "Abs",
            "Log",
            "Sqrt",
        ]
    },
    "Pow": "({0}**{1})",
    "Neg": "(-{0})",
    "Max": "max({0},{1})",
    "Min": "min({0},{1})",
    "Greater": "{0}>{1}",
    "Less": "{0}<{1}",
    "Where": "where({0},{1},{2})",
    "PRelu": "where({0}>0,{0},{1}*{0})",
    "Softsign": "({0}/(1+abs({0})))",
    "HardSwish": "({0}*min(max({0}/6+1/2,0),1))",
    "Mish": "({0}*tanh(softplus({0})))",
    "Gelu": "gelu({0})",
}
# Formulas whose further arguments are attributes, with ONNX's defaults.
_WITH_ATTRIBUTES = {
    "LeakyRelu": ("where({0}>0,{0},{1}*{0})", {"alpha": 0.01}),
    "Elu": ("where({0}>0,{0},{1}*(exp({0})-1))", {"alpha": 1.0}),
    "Selu": (
        "({2}*where({0}>0,{0},{1}*(exp({0})-1)))",
        {"alpha": 1.67326319217681884765625, "gamma": 1.05070102214813232421875},
    ),
    "HardSigmoid": ("min(max({1}*{0}+{2},0),1)", {"alpha": 0.2, "beta": 0.5}),
}


def _wide(value: Any) -> Any:
    return value if isinstance(value, Signal) or value is None else np.asarray(value, float)


def _product(a: Any, b: Any) -> Signal:
    if not isinstance(b, Signal):
        return a.times(b) if b.ndim > 1 else _without_last(a.times(b[:, None]))
    if isinstance(a, Signal):
        raise UnsupportedError("it multiplies two layers together")
    if b.places.ndim == 1:
        return b.times(a.T)
    return _transposed(_transposed(b).times(a.T))


def _without_last(x: Signal) -> Signal:
    return x.rearranged(x.places[..., 0])


def _transposed(x: Any) -> Any:
    return x.rearranged(x.places.swapaxes(-1, -2)) if isinstance(x, Signal) else x.T


def _gemm(args: list[Any], options: dict[str, Any]) -> Signal:
    a, b = (
        _transposed(x) if options.get(key) else x
        for x, key in zip(args, ("transA", "transB"), strict=False)
    )
    shift = options.get("beta", 1) * args[2] if len(args) > 2 and args[2] is not None else 0
    return _product(a, b).scaled(options.get("alpha", 1), shift)


def _convolution(args: list[Any], options: dict[str, Any]) -> Signal:
    """A kernel that covers its whole input is a dense layer."""
    x, kernel, *bias = args
    plain = not any(options.get("pads", ())) and set(options.get("dilations", [1])) == {1}
    if (
        not plain
        or options.get("auto_pad", b"").startswith(b"SAME")
        or kernel.shape[1:] != x.places.shape[1:]
    ):
        raise UnsupportedError("its kernel slides over the input")
    y = x.rearranged(x.places.reshape(len(x.places), -1)).times(kernel.reshape(len(kernel), -1).T)
    y = y.scaled(1, bias[0] if bias and bias[0] is not None else 0)
    return y.rearranged(y.places.reshape(*y.places.shape, *[1] * (kernel.ndim - 2)))


def _clip(args: list[Any], options: dict[str, Any]) -> Signal:
    x: Signal = args[0]
    ends = [*args[1:], None, None]
    for name, function, end in zip(("min", "max"), ("max", "min"), ends, strict=False):
        end = options.get(name, end)
        if end is not None and abs(end) < np.finfo(np.float32).max:
            x = elementwise(function + "({0},{1})", [x, np.asarray(end)])
    return x


def _apply(op: str, args: list[Any], options: dict[str, Any]) -> Signal:
    x = args[0]
    if op in _ARITHMETIC:
        return arithmetic(_ARITHMETIC[op], *args)
    if op in ("Gemm", "MatMul", "Conv", "Clip"):
        return {"Conv": _convolution, "Clip": _clip}.get(op, _gemm)(args, options)
    if op == "BatchNormalization" and not options.get("training_mode"):
        scale, shift, mean, variance = (a.reshape(-1, *[1] * (x.places.ndim - 2)) for a in args[1:])
        gain = scale / np.sqrt(variance + options.get("epsilon", 1e-5))
        return x.scaled(1, -mean).scaled(gain, shift)
    if op == "Scaler":
        return x.scaled(1, np.negative(options.get("offset", 0))).scaled(options.get("scale", 1), 0)
    if op == "Dropout" and not (len(args) > 2 and args[2]):  # the third input says "training"
        return x.rearranged(x.places)
    if op == "Gelu" and options.get("approximate") == b"tanh":
        return elementwise(GELU_BY_TANH, args)
    if op in _WITH_ATTRIBUTES:
        template, defaults = _WITH_ATTRIBUTES[op]
        values = [np.asarray(options.get(k, value), np.float32) for k, value in defaults.items()]
        return elementwise(template, [x, *values])
    if op in _FORMULAS and f"{{{len(args) - 1}}}" in _FORMULAS[op]:
        return elementwise(_FORMULAS[op], args)
    raise UnsupportedError


class _Follower:
    def __init__(self, model: Any, arrays: dict[str, Array]) -> None:
        self.opsets = {item.domain: item.version for item in model.opset_import}
        self.values: dict[str, Any] = {"": None, **arrays}
        self.types: dict[str, np.dtype[Any]] = {}  # of the signals

    def start(self, item: Any, features: int) -> None:
        tensor = item.type.tensor_type
        sides = [side.dim_value for side in tensor.shape.dim] or [0, 0]
        shape = [side or (features if k else _POINTS) for k, side in enumerate(sides)]
        points = 1 if math.prod(sides) == features else shape[0]  # one point may have no such axis
        self.values[item.name] = Signal.of_inputs(points, shape)
        self.types[item.name] = helper.tensor_dtype_to_np_dtype(tensor.elem_type)

    def _run(self, node: Any, args: list[Any]) -> Array:
        feeds = {name: a for name, a in zip(node.input, args, strict=True) if name}
        results: Any = ReferenceEvaluator(node, opsets=self.opsets).run(None, feeds)
        return np.asarray(results[0])

    def _cast(self, node: Any, options: dict[str, Any]) -> np.dtype[Any]:
        if node.op_type == "Cast":
            return np.dtype(helper.tensor_dtype_to_np_dtype(options["to"]))
        like = str(node.input[1])
        return self.types[like] if like in self.types else np.dtype(self.values[like].dtype)

    def step(self, node: Any) -> None:
        op, args, result = node.op_type, [self.values[name] for name in node.input], node.output[0]
        options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        signals = [name for name in node.input if name in self.types]
        if node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
            raise UnsupportedError(f"it is from the domain {node.domain}")
        if op in ("Cast", "CastLike"):
            kind = self._cast(node, options)
            if not isinstance(args[0], Signal):
                self.values[result] = args[0].astype(kind)
                return
            if kind not in (np.float32, np.float64):
                raise UnsupportedError(f"it rounds to {kind}")
            self.values[result], self.types[result] = args[0], kind
        elif op == "Shape" or not signals:
            if op not in _FOLDED:
                raise UnsupportedError("it makes a constant")
            self.values[result] = self._run(node, [getattr(a, "places", a) for a in args])
        else:
            if op in _REARRANGING and signals == node.input[:1]:
                self.values[result] = args[0].rearranged(
                    self._run(node, [args[0].places, *args[1:]])
                )
            else:
                self.values[result] = _apply(op, list(map(_wide, args)), options)
            self.types[result] = self.types[signals[-1]]


def _features(graph: Any, arrays: dict[str, Array]) -> int:
    """How many values the first matrix reads, for an input whose shape does not say."""
    for node in graph.node:
        for side, name in enumerate(node.input[:2] if node.op_type in ("Gemm", "MatMul") else ()):
            if name in arrays:
                flipped = any(a.name == "trans" + "AB"[side] and a.i for a in node.attribute)
                return int(arrays[name].shape[0 if side != flipped else -1])
    return 1


def perceptron(model: Any, arrays: dict[str, Array]) -> Network:
    graph, follower = model.graph, _Follower(model, arrays)
    inputs = [item for item in graph.input if item.name not in arrays]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise InputError(
            f"it has {len(inputs)} input and {len(graph.output)} output tensors. Export one of "
            "each."
        )
    follower.start(inputs[0], _features(graph, arrays))
    for node in graph.node:
        try:
            follower.step(node)
        except InputError:
            raise
        except (UnsupportedError, AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f": {error}" if isinstance(error, UnsupportedError) and error.args else ""
            name = f"the {node.op_type} node '{node.name or node.output[0]}'"
            raise InputError(printable(f"{name} is not supported{cause}. {ADVICE}")) from None
    kinds = {kind for name, kind in follower.types.items() if name != inputs[0].name}
    if len(kinds) > 1 or not kinds <= {np.dtype(t) for t in (np.float16, np.float32, float)}:
        names = " and ".join(sorted(map(str, kinds)))
        raise InputError(f"it computes in {names}. Export it in float32 or in float64 throughout.")
    try:
        layers, activations = layers_of(
            follower.values[graph.output[0].name], kinds != {np.dtype(float)}
        )
    except UnsupportedError as error:
        raise InputError(f"its output is not a perceptron's: {error}. {ADVICE}") from None
    return as_network(layers, activations)
