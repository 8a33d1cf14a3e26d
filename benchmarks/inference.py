"""The kernel against NumPy, PyTorch and ONNX Runtime."""

import functools
import itertools
import tempfile
from pathlib import Path

import numba
import numpy as np

import netwright as nw
from benchmarks import peers
from benchmarks.measure import best_time, row, table
from tests import oracle

POINTS, WIDTHS = 2000, (5, 9, 20)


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


def _ratios(network, name):
    """The quickest peer's time over ours: for many points, and for one."""
    others = [peers.on_numpy(network, name), peers.on_torch(network, name)]
    others.append(peers.on_onnx_runtime(exported(network)))
    many = points_for(network)
    batch = min(best_time(peers.in_chunks, run, many, seconds=0) for run in others)
    single = min(best_time(run, many[:1], seconds=0.01) for run in others)
    return batch / best_time(network, many, seconds=0.03), single / best_time(
        network, many[:1], seconds=0.01
    )


@functools.cache
def _peak(dtype):
    """Multiply-adds a second in a large matrix product."""
    matrix = np.ones((1500, 1500), dtype)
    return 1500**3 / best_time(np.matmul, matrix, matrix)


def _against_numpy():
    table(
        "Dense modReLU layers at depth 200, against NumPy in chunks of 1,000",
        *["width", "ratio", "for one point", "share of the peak rate", "two threads / one"],
    )
    for width in (3, 5, 9, 20):
        network = dense("modrelu", [1, *[width] * 199, 1])
        points, run = points_for(network, 20_000), peers.on_numpy(network, "modrelu")
        ours = best_time(network, points, seconds=0.5)
        ratio = best_time(peers.in_chunks, run, points) / ours
        single = best_time(run, points[:1]) / best_time(network, points[:1])
        numba.set_num_threads(min(2, numba.config.NUMBA_NUM_THREADS))
        threaded = best_time(network, points, seconds=0.5)
        numba.set_num_threads(1)
        share = network.multiply_adds * len(points) / ours / _peak("float64")
        row(width, ratio, single, f"{share:.0%}", ours / threaded)


def main():
    _against_numpy()
    table(
        "Compiled networks: the quickest peer's time over ours, in float64 / float32",
        "activation",
        *(f"width {width}" for width in WIDTHS),
        "one layer of 1,000",
        *(f"one point, width {width}" for width in WIDTHS[:2]),
    )
    for name in oracle.CATALOGUE:
        columns = []
        for dtype in ("float64", "float32"):
            networks = [registers(name, width, dtype) for width in WIDTHS]
            found = [_ratios(n, name) for n in [*networks, dense(name, [1, 1000, 1], dtype)]]
            columns.append([many for many, _ in found] + [one for _, one in found[:2]])
        row(name, *(f"{a:.1f} / {b:.1f}" for a, b in zip(*columns, strict=True)))
