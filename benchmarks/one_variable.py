"""ReLU networks of one variable, against pwlf and training."""

import numpy as np
import pwlf

import netwright as nw
from benchmarks.measure import apart, row, table, timed, warm_up
from tests import oracle

CASES = [("gelu(x)", -8, 8), ("sin(x)", 0, 2 * np.pi), ("exp(x)", -16, 0)]


def _compile(target, lo, hi, units):
    seconds, result = timed(nw.compile, target, {"x": (lo, hi)}, units=units)
    return seconds, result.certificate


def _within(tol):
    seconds, result = timed(nw.compile, "x*sin(x)", {"x": (0, 9)}, tol=tol)
    return seconds, result.network.units, result.certificate.kind


def _pwlf(target, lo, hi):
    x, fine = np.linspace(lo, hi, 1000), np.linspace(lo, hi, 100_001)
    model = pwlf.PiecewiseLinFit(x, oracle.value(target, x=x), seed=0)
    seconds = timed(model.fitfast, 32)[0]
    return seconds, np.abs(model.predict(fine) - oracle.value(target, x=fine)).max()


def main():
    warm_up()
    table("Growth with the units, for x*sin(x) on 0:9", "units", "seconds", "MB", "error", "kind")
    for units in (100, 1000, 10_000, 100_000):
        (seconds, claim), memory = apart(_compile, "x*sin(x)", 0, 9, units)
        row(units, seconds, round(memory), claim.bound, claim.kind)

    table("The same, by tolerance", "tol", "seconds", "MB", "units", "kind")
    for tol in (1.5e-5, 1.5e-7, 1.5e-9):
        (seconds, *rest), memory = apart(_within, tol)
        row(tol, seconds, round(memory), *rest)

    from benchmarks import peers

    table(
        "32 units, built and proved",
        *["target", "seconds", "error", "pwlf seconds", "its error"],
        *["training seconds", "its error", "quicker peer / ours"],
    )
    for target, lo, hi in CASES:
        seconds, claim = _compile(target, lo, hi, 32)
        fitted = _pwlf(target, lo, hi)
        spent, (error, _) = timed(peers.train, target, {"x": (lo, hi)}, "relu", (32,), 5)
        trained = spent, error
        row(target, seconds, claim.bound, *fitted, *trained, min(fitted[0], trained[0]) / seconds)
