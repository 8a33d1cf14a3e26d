"""The largest error against training that is given ten times our time."""

import math

import numpy as np

from benchmarks import peers
from benchmarks.measure import apart, compile_timed, data_folder, row, table, warm_up
from tests import oracle

DISC = {"z": "disc(1)"}
COMPLEX = [oracle.BUMP, "z*exp(3*I*abs(z)**2)/(1+abs(z)**2)", "sin(z)*conj(z)+1/(3+re(z))"]


def _compile(target, domain, activation, tol):
    seconds, _, result = compile_timed(target, domain, tol=tol, activation=activation)
    if not result:
        return seconds, math.inf, 0
    return seconds, oracle.error(result, target, domain, activation, 20_000), result.network.units


def _compare(name, target, domain, activation, tol):
    seconds, error, units = apart(_compile, target, domain, activation, tol)[0]
    theirs, size = peers.train_best(target, domain, activation, 10 * seconds)
    # The loosest request that still matches the trained network says which is the smaller.
    matched = _compile(target, domain, activation, theirs)[2]
    row(name, activation, seconds, error, units, theirs, size, theirs / error, matched)
    return theirs / error


def main():
    warm_up()
    peers.train("x", {"x": (0, 1)}, "relu", (2,), 0.1)
    table(
        "Against training",
        *["target", "activation", "our seconds", "our error", "our units"],
        *["trained error", "its units", "error ratio", "our units at its error"],
    )
    for activation, tol in (("modrelu", 1e-7), ("cardioid", 5e-6), ("split_tanh", 1e-7)):
        for target in COMPLEX:
            _compare(f"`{target}`", target, DISC, activation, tol)
    if folder := data_folder():
        formulas = list(oracle.feynman(folder / "FeynmanEquations.csv"))[3::10]
        for activation in ("relu", "tanh"):
            ratios = [_compare(n, f, d, activation, 1e-6 * size) for n, f, d, size in formulas]
            row("median", activation, *[""] * 5, float(np.median(ratios)), "")
