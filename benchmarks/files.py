"""Exports, and the functions that take a network."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import netwright as nw
from benchmarks import peers
from benchmarks.inference import dense, exported, points_for, registers
from benchmarks.measure import apart, best_time, row, table, timed, warm_up

# As one would write them, from p to h. Complex values are (points, real parts then imaginary).
BY_HAND = {
    "relu": "h = Relu(p)",
    "tanh": "h = Tanh(p)",
    "split_tanh": "h = Tanh(p)",
    "modrelu": """x, y = Split<axis = 1>(p) xx = Mul(x, x) yy = Mul(y, y) s = Add(xx, yy)
        r = Sqrt(s) m = Max(r, one) d = Sub(m, one) g = Div(d, m) u = Mul(x, g) v = Mul(y, g)
        h = Concat<axis = 1>(u, v)""",
}


def by_hand(network, name):
    """An unrolled graph, for a network of one input and one output."""
    body = onnx.parser.parse_graph(f"g (double p) => (double h) {{ {BY_HAND[name]} }}").node
    nodes, arrays, value = [], {"one": np.ones(())}, "input"
    for k, (w, b) in enumerate(network.layers):
        if np.iscomplexobj(w):
            w, b = np.block([[w.real, -w.imag], [w.imag, w.real]]), np.append(b.real, b.imag)
        arrays |= {f"w{k}": w, f"b{k}": b}
        nodes.append(helper.make_node("Gemm", [value, f"w{k}", f"b{k}"], [f"p{k}"], transB=1))
        for node in body if k < network.depth - 1 else []:
            names = [
                [n if n == "one" else f"{n}{k}" for n in ns] for ns in (node.input, node.output)
            ]
            nodes.append(helper.make_node(node.op_type, *names))
            nodes[-1].attribute.extend(node.attribute)
        value = f"h{k}"
    ends = ([helper.make_tensor_value_info(n, 11, None)] for n in ("input", nodes[-1].output[0]))
    weights = [numpy_helper.from_array(array, key) for key, array in arrays.items()]
    graph = helper.make_graph(nodes, "by_hand", *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def _onnx_speed():
    table("Our ONNX graph against a hand-written one", "activation", "depth", "its time / ours")
    for name in BY_HAND:
        for depth in (20, 200):
            network = registers(name, 9, "float64", depth)
            points = points_for(network, 1000)
            runs = [peers.on_onnx_runtime(m) for m in (by_hand(network, name), exported(network))]
            assert np.allclose(*(run(points) for run in runs), atol=1e-4)
            theirs, ours = (best_time(run, points, seconds=0.5) for run in runs)
            row(name, network.depth, theirs / ours)


def _deep(folder):
    seconds, result = timed(nw.compile, "sin(x)", {"x": (0, 10)}, units=5000, max_width=3)
    times = {"compile": seconds, "verify": timed(nw.verify, result)[0]}
    for suffix in ("npz", "onnx", "c"):
        times[f"save .{suffix}"] = timed(nw.save, result, folder / f"deep.{suffix}")[0]
    for suffix in ("npz", "onnx"):
        times[f"load .{suffix}"] = timed(nw.load, folder / f"deep.{suffix}")[0]
    return times | {"to_torch": timed(nw.to_torch, result)[0]}


def _narrow(units):
    domain = dict.fromkeys("zw", "disc(1)")
    return timed(nw.narrow, dense("split_tanh", [2, units, 2]), domain, tol=1e-8)[0]


def _explain(*sizes):
    return timed(nw.explain, dense("relu", [1, *sizes, 1]), {"x": (-3, 3)})[0]


def main():
    warm_up()
    _onnx_speed()
    table("A ReLU network of 5,000 layers", "step", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        for step, seconds in apart(_deep, Path(folder))[0].items():
            row(step, seconds)
    table("narrow and explain, which have no peer", "job", "seconds", "MB")
    jobs = [(f"narrow {units:,} units", _narrow, units) for units in (200, 2000)]
    jobs += [(f"explain {units:,} units", _explain, units) for units in (1000, 100_000)]
    for name, *job in [*jobs, ("explain 5 layers of 200", _explain, *[200] * 5)]:
        seconds, memory = apart(*job)
        row(name, seconds, round(memory))
