"""Clocks, peak memory and tables."""

import multiprocessing
import os
import resource
import time
from pathlib import Path

import numba

import netwright as nw

numba.set_num_threads(1)
PATIENCE = 30  # seconds, after which a request counts as refused


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def best_time(function, *arguments, seconds=0.15):
    """The least of at least three runs, after one to warm up."""
    function(*arguments)
    times = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(timed(function, *arguments)[0])
    return min(times)


def _with_memory(function, arguments):
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(function, *arguments):
    """The result in a forked process, which keeps its caches to itself; and its peak megabytes."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(_with_memory, (function, arguments))


def warm_up():
    """Load the libraries and compiled loops, on problems that no benchmark uses."""
    nw.compile("cosh(x)/(2+y)", {"x": (0, 1), "y": (0, 1)}, tol=1e-4)
    nw.compile("erf(x)", {"x": (0, 1)}, units=4)


def compile_timed(target, domain, **options):
    """The seconds taken, and the result or None."""

    def attempt():
        try:
            return nw.compile(target, domain, seconds=PATIENCE, **options)
        except nw.NetwrightError:
            return None

    return timed(attempt)


def data_folder():
    if not os.environ.get("NETWRIGHT_DATA"):
        print("\nSkipped: set NETWRIGHT_DATA to the folder of public data.")
        return None
    return Path(os.environ["NETWRIGHT_DATA"])


def row(*cells):
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(texts) + " |", flush=True)


def table(title, *headings):
    print(f"\n## {title}\n")
    row(*headings)
    row(*["---"] * len(headings))
