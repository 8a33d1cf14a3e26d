"""Whole commands. A cold run starts with no compiled loops on disk."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import row, table

NETWRIGHT = [str(Path(sys.executable).with_name("netwright"))]
COMMANDS = [
    "--help",
    "compile z*exp(-abs(z)^2) --domain z=disc(1) --activation cardioid --tol 1e-4 --max-width 5 "
    "--out bump.npz",
    "compile gelu(x) --domain x=-8:8 --tol 1e-4 --out gelu.onnx",
    "compile x*exp(-y/x) --domain x=1:5 --domain y=0:3 --tol 1e-6",
    "tabulate tanh(x) --input s3.12 --output s0.15 --out tanh.c",
    "verify bump.npz",
    "fit 10000.csv --units 10",
    "fit 1000000.csv --units 10",
    "export gelu.onnx gelu.npz",
    "run gelu.npz 1000000.csv --out y.csv",
]
PANDAS = "import pandas; pandas.read_csv('1000000.csv')[['y']].to_csv('y.csv', index=False)"


# A child inherits its parent's peak memory, so a small process starts each command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _run(command, folder, cache):
    """Seconds and peak megabytes."""
    settings = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
    launch = [sys.executable, "-c", LAUNCHER, *command]
    seconds, memory = subprocess.check_output(launch, cwd=folder, env=settings).split()
    return float(seconds), int(memory) // 1024


def main():
    table("Commands", "command", "cold seconds", "warm seconds", "MB")
    commands = {f"netwright {line}": NETWRIGHT + line.split() for line in COMMANDS}
    commands["pandas: read_csv and to_csv, for the same"] = [sys.executable, "-c", PANDAS]
    with tempfile.TemporaryDirectory() as path:
        folder, rng = Path(path), np.random.default_rng(0)
        for count in (10_000, 1_000_000):
            x = rng.random(count)
            samples = np.column_stack([x, np.sin(9 * x) + 0.03 * rng.standard_normal(count)])
            np.savetxt(folder / f"{count}.csv", samples, "%.8f", ",", header="x,y", comments="")
        for k, (name, command) in enumerate(commands.items()):
            cold, *warm = (_run(command, folder, f"cache{k}") for _ in range(3))
            row(f"`{name}`", cold[0], *min(warm))
