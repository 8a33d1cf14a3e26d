"""ReLU circuits: the AI Feynman formulas, and growth with a formula's size."""

import itertools
from statistics import median

import numpy as np

import netwright as nw
from benchmarks.measure import compile_timed, data_folder, row, table, timed, warm_up
from tests import oracle


def _compile(formula, domain, **tolerance):
    seconds, result = compile_timed(formula, domain, **tolerance)
    if result:
        assert oracle.error(result, formula, domain, "relu", 1000) <= result.certificate.total, (
            formula
        )
    return seconds, result and (result.network.units, result.certificate.rounding_kind)


def _growth():
    def measure(name, count, formula, domain, tol):
        seconds, result = timed(nw.compile, formula, domain, tol=tol)
        assert oracle.error(result, formula, domain, "relu", 1000) <= tol
        row(name, count, seconds, result.network.units)

    table("Growth with a formula", "formula", "terms", "seconds", "units")
    for count in (30, 300):
        terms = (f"sin(v{k % 8}*(v{(k + 3) % 8}+{k}/{count}))" for k in range(count))
        formula, domain = "+".join(terms), {f"v{k}": (0, 1) for k in range(8)}
        measure("sines of 8 variables", count, formula, domain, 1e-5 * count)
    for count in (100, 1000):
        domain = {f"v{k}": (0, 1) for k in range(count)}
        formula = "+".join(f"{v}**2" for v in domain)
        measure("a square of each variable", count, formula, domain, 1e-4 * count)


def _keeps_one_sign(formula, domain):
    """Clear of 0 in the corners too, where a distance such as I.8.14 vanishes."""
    corners = np.array(list(itertools.product(*domain.values())))
    values = oracle.target_values(
        formula, domain, np.vstack([corners, oracle.draw(domain, 50_000)])
    )
    return values.min() > 0 or values.max() < 0


def _summary(name, runs):
    built, times = [found for _, found in runs.values() if found], [s for s, _ in runs.values()]
    rounding, units = sum(kind == "proved" for _, kind in built), median(u for u, _ in built)
    missed = " ".join(key for key, (_, found) in runs.items() if not found)
    row(
        name,
        f"{len(built)} of {len(runs)}",
        rounding,
        median(times),
        max(times),
        round(units),
        missed,
    )


def main():
    warm_up()
    _growth()
    if not (folder := data_folder()):
        return
    formulas = list(oracle.feynman(folder / "FeynmanEquations.csv"))
    headings = "proved", "rounding too", "median seconds", "most seconds", "median units", "refused"
    table("The Feynman formulas with ReLU", "request", *headings)
    for tol in (1e-6, 1e-9):
        _summary(
            f"{tol:g} of the size",
            {n: _compile(f, d, tol=tol * size) for n, f, d, size in formulas},
        )
    signed = [(n, f, d) for n, f, d, _ in formulas if _keeps_one_sign(f, d)]
    _summary("rtol=1e-4", {n: _compile(f, d, rtol=1e-4) for n, f, d in signed})
