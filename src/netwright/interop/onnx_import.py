"""Reading ONNX files: our own with all that they record, and any other as a perceptron."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from netwright.arrays import Array
from netwright.errors import InputError, printable
from netwright.interop.onnx_export import from_arrays, to_graph
from netwright.interop.record import check_format, from_record, read_clamp
from netwright.model.activation import Layered, named
from netwright.model.network import Network
from netwright.result.compiled import Compiled


def _own(graph: Any, arrays: dict[str, Array], metadata: dict[str, str]) -> Network | None:
    """The network that the metadata describes, provided that the graph computes just that."""
    version = int(metadata["netwright_format"])
    check_format(version)
    activation = named(metadata["activation"], metadata["activation_name"])
    try:
        layers = from_arrays(arrays, json.loads(metadata["sizes"]), activation.is_complex)
    except KeyError:
        return None
    layers = layers[: len(activation.each)] if isinstance(activation, Layered) else layers
    network = Network(layers, activation, read_clamp(metadata.get("clamp", "null")))
    expected = to_graph(network, "weight_stack" in arrays, version)
    ends = [[item.name for item in (*g.input, *g.output)] for g in (graph, expected)]
    same = graph.node == expected.node and ends[0] == ends[1]
    pairs = (
        (arrays.get(item.name, np.zeros(0)), numpy_helper.to_array(item))
        for item in expected.initializer
    )
    return network if same and all(np.array_equal(*pair) for pair in pairs) else None


def read(path: Path) -> Compiled | Network:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    for item in model.graph.initializer:
        for entry in item.external_data:
            if entry.key == "location" and not (path.parent / entry.value).is_file():
                name = printable(entry.value)
                raise InputError(
                    f"its weights are in {name}, which is missing. Put that beside it."
                )
    onnx.load_external_data_for_model(model, str(path.parent))
    arrays = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}
    metadata = {item.key: item.value for item in model.metadata_props}
    network = _own(model.graph, arrays, metadata) if "netwright_format" in metadata else None
    if network and "record" in metadata:
        return from_record(metadata["record"], network)
    if network:
        return network
    from netwright.interop.onnx_graph import perceptron

    return perceptron(model, arrays)
