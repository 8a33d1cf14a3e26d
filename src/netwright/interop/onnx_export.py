"""A network as an ONNX model: Gemm and elementwise nodes, on real numbers."""

import json
from typing import Any

import numpy as np
from onnx import helper

from netwright.arrays import Array, as_pairs, as_real_matrix
from netwright.interop.onnx_nodes import Nodes
from netwright.interop.record import FORMAT, to_record
from netwright.model.activation import Layered
from netwright.model.network import Network
from netwright.result.compiled import Compiled

_OPSET, _IR_VERSION = 17, 8
_SCAN_DEPTH = 64  # a runtime takes about a millisecond to load each unrolled layer


def _planar(count: int, parts: int) -> Array:
    """Indices of the real parts, and then of the imaginary parts."""
    return np.arange(count * parts).reshape(count, parts).T.ravel()


def _real_layers(network: Network, width: int | None) -> list[tuple[Array, Array]]:
    """Hidden layers are planar. With `width`, unread copies of a unit pad each to that size."""
    layers, parts = [], network.activation.parts
    for k, (weight, bias) in enumerate(network.layers):
        first, last = k == 0, k == network.depth - 1
        if width:
            rows = np.minimum(np.arange(len(bias) if last else width), len(bias) - 1)
            padded = np.zeros((len(rows), weight.shape[1] if first else width), weight.dtype)
            padded[:, : weight.shape[1]] = weight[rows]
            weight, bias = padded, bias[rows]
        order = slice(None) if last else _planar(len(bias), parts)
        columns = slice(None) if first else _planar(weight.shape[1], parts)
        layers.append((as_real_matrix(weight)[order][:, columns], as_pairs(bias)[order]))
    return layers


class _Graph:
    """A complex network's hidden values are (units, points), so that its halves are contiguous."""

    def __init__(self, network: Network, version: int) -> None:
        self.network, self.flipped = network.closed, network.activation.is_complex
        self.nodes = Nodes(np.finfo(network.dtype).dtype, version)
        self.kind = helper.np_dtype_to_tensor_dtype(self.nodes.dtype)

    def info(self, name: str, shape: list[Any] | None = None) -> Any:
        return helper.make_tensor_value_info(name, self.kind, shape)

    def store(self, key: object, weight: Array, bias: Array, last: bool = False) -> tuple[str, str]:
        bias = bias[..., None] if self.flipped and not last else bias
        return self.nodes.array(f"weight_{key}", weight), self.nodes.array(f"bias_{key}", bias)

    def hidden(self, x: str, weight: str, bias: str, layer: int) -> str:
        inputs = [weight, x, bias] if self.flipped else [x, weight, bias]
        (summed,) = self.nodes.emit("Gemm", inputs, transB=int(not layer or not self.flipped))
        return self.nodes.activate(self.network.activation.at(layer), summed)

    def scan(self, x: str, layers: list[tuple[Array, Array]]) -> str:
        outer, self.nodes.nodes = self.nodes.nodes, []
        result = self.hidden("state", "weight", "bias", 1)
        inputs = [self.info(name) for name in ("state", "weight", "bias")]
        body = helper.make_graph(self.nodes.nodes, "layer", inputs, [self.info(result)])
        self.nodes.nodes = outer
        weights, biases = map(np.stack, zip(*layers, strict=True))
        stacks = self.store("stack", weights, biases)
        return self.nodes.emit("Scan", [x, *stacks], body=body, num_scan_inputs=2)[0]

    def build(self, scanned: bool) -> Any:
        network, x = self.network, "input"
        if network.clamp:
            x = self.nodes.clamp(network.clamp, network.activation.parts, x)
        *hidden, final = _real_layers(network, network.width if scanned else None)
        for k, layer in enumerate(hidden[:1] if scanned else hidden):
            x = self.hidden(x, *self.store(k, *layer), k)
        if scanned:
            x = self.scan(x, hidden[1:])
        inputs = [x, *self.store(len(hidden), *final, last=True)]
        flip: dict[str, Any] = {"transA": 1} if self.flipped and hidden else {}
        self.nodes.append("Gemm", inputs, ["output"], transB=1, **flip)
        nodes = self.nodes.nodes
        source, result = (
            [self.info(name, ["points", count * (1 + self.flipped)])]
            for name, count in (("input", network.inputs), ("output", network.outputs))
        )
        return helper.make_graph(nodes, "netwright", source, result, [*self.nodes.arrays.values()])


def to_graph(network: Network, scanned: bool, version: int = FORMAT) -> Any:
    """An older `version` gives the graph that its files hold, which is how they are recognised."""
    return _Graph(network, version).build(scanned)


def to_model(network: Network, compiled: Compiled | None) -> Any:
    padding_is_cheap = network.depth * network.width <= 3 * network.units
    plain = network.activation.ramp == (0, 1)  # verifiers and optimisers read only Gemm and Relu
    scanned = (
        network.depth > _SCAN_DEPTH
        and padding_is_cheap
        and not (plain or isinstance(network.activation, Layered))
    )
    model = helper.make_model(
        to_graph(network, scanned),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="netwright",
    )
    metadata = {
        "netwright_format": str(FORMAT),
        "activation": network.activation.formula,
        "activation_name": network.activation.name,
        "sizes": json.dumps(network.closed.sizes),
        "clamp": json.dumps(network.clamp and network.clamp.spelled()),
    }
    if compiled:
        metadata |= {
            "target": compiled.problem.target,
            "domain": str(compiled.problem.stated),
            "certificate": str(compiled.certificate),
            "record": to_record(compiled),
        }
    helper.set_model_props(model, metadata)
    return model


def from_arrays(
    arrays: dict[str, Array], sizes: list[int], is_complex: bool
) -> list[tuple[Array, Array]]:
    """The layers that `to_graph` stored."""
    layers, depth = [], len(sizes) - 1
    for k in range(depth):
        weight, bias = (
            arrays[f"{name}_{k}"] if f"{name}_{k}" in arrays else arrays[f"{name}_stack"][k - 1]
            for name in ("weight", "bias")
        )
        both = np.column_stack([weight, bias])
        if is_complex:
            real, imaginary = (both[0::2], both[1::2]) if k == depth - 1 else np.split(both, 2)
            both = real + 0j
            both.imag = imaginary
        columns = both[:, : 2 * sizes[0] : 2] if is_complex and k == 0 else both[:, : sizes[k]]
        layers.append((columns[: sizes[k + 1]], both[: sizes[k + 1], -1]))
    return layers
