"""Networks from samples, against pwlf, and on measured data."""

import numpy as np
import pwlf

import netwright as nw
from benchmarks.measure import apart, data_folder, row, table, timed
from tests import oracle

SHAPES = ["sin(9*x)", "sqrt(x)", "exp(-80*(x-0.4)**2)", "abs(x-0.3)-2*abs(x-0.55)", "tanh(30*x-20)"]
MEASURED = [("titanium", 4), ("titanium", 6), ("nist_hahn1", 5), ("nist_chwirut1", 4)]


def _noisy(shape, count):
    rng = np.random.default_rng(len(shape))
    x = rng.random(count)
    return x, oracle.value(shape, x=x) + 0.03 * rng.standard_normal(count)


def _ours(x, y, pieces):
    seconds, result = timed(nw.fit, x, y, units=pieces)
    return seconds, float(np.sum((result(x) - y) ** 2))


def _large(count):
    return _ours(*_noisy(SHAPES[0], count), 10)[0]


def _against(name, x, y, pieces, method):
    model = pwlf.PiecewiseLinFit(x, y, seed=0)
    (seconds, residual), theirs = _ours(x, y, pieces), timed(getattr(model, method), pieces)[0]
    row(name, pieces, seconds, f"{residual:.7g}", theirs, f"{model.ssr:.7g}", theirs / seconds)


def main():
    _ours(*_noisy("x*x", 4000), 3)
    table("Growth with the samples, for 10 pieces", "samples", "seconds", "MB")
    for count in (10_000, 100_000, 1_000_000):
        seconds, memory = apart(_large, count)
        row(count, seconds, round(memory))
    headings = "data", "pieces", "seconds", "residual", "pwlf seconds", "its residual", "ratio"
    table("10,000 noisy samples, against pwlf.fitfast", *headings)
    for shape in SHAPES:
        _against(f"`{shape}`", *_noisy(shape, 10_000), 10, "fitfast")
    if folder := data_folder():
        table("Measured data, against pwlf's global search", *headings)
        for name, pieces in MEASURED:
            x, y = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1).T
            _against(name, x, y, pieces, "fit")
