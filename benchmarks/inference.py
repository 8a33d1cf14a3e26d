"""The kernel against NumPy, PyTorch and ONNX Runtime."""

import itertools
import tempfile
from pathlib import Path

import numpy as np

import netwright as nw
from benchmarks import peers
from benchmarks.measure import best_time, row, table
from tests import oracle

POINTS = 20_000
SMALL = [(2, 6, 6, 1), (3, 15, 15, 1)]  # as the refine route makes them


def _random(name, shape, dtype, rng):
    values = rng.standard_normal((*shape, 2)).astype(dtype)
    return (
        values @ np.array([1, 1j], np.result_type(dtype, 1j))
        if _is_complex(name)
        else values[..., 0]
    )


def _is_complex(name):
    return "z" in oracle.CATALOGUE[name]


def dense(name, sizes, dtype="float64"):
    """Random layers that neither die away nor overflow."""
    rng, gain = np.random.default_rng(0), 0.1 if name == "abs_squared" else 0.5
    layers = [
        (
            _random(name, (b, a), dtype, rng) * (gain / a**0.5),
            _random(name, (b,), dtype, rng) * gain,
        )
        for a, b in itertools.pairwise(sizes)
    ]
    return nw.Network(layers, name)


def registers(name, width, dtype, depth=200):
    """A compiled network of about this depth. Its accuracy does not change its speed."""
    carries = 4 if name in ("abs", "abs_squared") else 2
    wide = dense(name, [1, depth * (width - carries), 1])
    domain = {"u": "disc(1)" if _is_complex(name) else "-1:1"}
    try:
        return nw.narrow(wide, domain, tol=10.0, max_width=width, dtype=dtype).network
    except nw.ToleranceError as error:
        return error.best.network


def points_for(network, count=POINTS):
    region = "disc(1)" if network.activation.is_complex else "-1:1"
    domain = {f"x{k}": region for k in range(network.inputs)}
    return oracle.draw(domain, count).astype(network.dtype)


def exported(network):
    with tempfile.TemporaryDirectory() as folder:
        nw.save(network, Path(folder) / "network.onnx")
        return (Path(folder) / "network.onnx").read_bytes()


def _ratios(network, name, count):
    """The quickest peer's time over ours: for many points, and for one."""
    others = [peers.on_numpy(network, name), peers.on_torch(network, name)]
    others.append(peers.on_onnx_runtime(exported(network)))
    many = points_for(network, count)
    batch = min(
        best_time(peers.in_chunks, run, many, size, seconds=0.02)
        for run in others
        for size in (1000, count)
    )
    single = min(best_time(run, many[:1], seconds=0.01) for run in others)
    return batch / best_time(network, many, seconds=0.03), single / best_time(
        network, many[:1], seconds=0.01
    )


def main():
    table(
        "The quickest peer's time over ours, in float64 / float32",
        "activation",
        *("-".join(map(str, sizes)) for sizes in SMALL),
        "200 layers of 9",
        "one point, 2-6-6-1",
    )
    for name in oracle.CATALOGUE:
        columns = []
        for dtype in ("float64", "float32"):
            found = [_ratios(dense(name, sizes, dtype), name, POINTS) for sizes in SMALL]
            found.append(_ratios(registers(name, 9, dtype), name, 1000))
            columns.append([many for many, _ in found] + [found[0][1]])
        row(name, *(f"{a:.1f} / {b:.1f}" for a, b in zip(*columns, strict=True)))
