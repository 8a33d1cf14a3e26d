"""Fits of several variables: an amplifier against a memory polynomial, and tables against
scikit-learn."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.neural_network import MLPRegressor

import netwright as nw
from benchmarks.measure import best_time, data_folder, row, table, timed
from tests import oracle

# Of inputs a, b, ... in [0, 1]. The first three are Ishigami's, Friedman's and a borehole's.
TABLES = [
    (3, "sin(pi*(2*a-1))*(1+0.1*(pi*(2*c-1))**4)+7*sin(pi*(2*b-1))**2"),
    (5, "10*sin(pi*a*b)+20*(c-0.5)**2+10*d+5*f"),
    (8, "(170+120*(d-g+1))/(log((100+5e4*b)/(.05+.1*a))/(63e3+52e3*c)+2*(1120+560*h)"
        "/((.05+.1*a)**2*(9855+2190*k))+log((100+5e4*b)/(.05+.1*a))/(63+53*f)*1e-3)"),
    (4, "sqrt((100*a)**2+((125+1634*b)*c-1/((125+1634*b)*(1+10*d)))**2)"),
    (6, "sin(3*(a+b-c+0.5*d-f+g))"),
    (8, "abs(a-b+c-d+0.5*f-0.5*g)+0.3*h"),
    (3, "tanh(8*(a-b))*(1+c)"),
    (5, "1/(1+exp(-10*(a*b-0.3)))+0.5*tanh(6*(c-d))"),
    (4, "(1+a)*b/(0.05+0.3*c+b)"),
    (6, "exp(-3*((a-b)**2+(c-0.5)**2))*(1+d)"),
]  # fmt: skip
NOISE = 0.05  # of the target's standard deviation


def _peers(inputs):
    kernel = ConstantKernel() * RBF(np.ones(inputs)) + WhiteKernel(0.01)
    return [
        MLPRegressor(
            hidden_layer_sizes=(32, 32),
            activation="tanh",
            solver="lbfgs",
            max_iter=1500,
            random_state=0,
        ),
        GaussianProcessRegressor(kernel),
        HistGradientBoostingRegressor(random_state=0),
    ]


def _tables():
    headings = "inputs", "method", "units", "seconds", "RMS", "MLP", "GP", "boosting", "ratio"
    table("Tables of 1,000 noisy rows: the error on 4,000 more", *headings)
    ratios = []
    for seed, (inputs, formula) in enumerate(TABLES):
        rng = np.random.default_rng(seed)
        x = rng.random((5000, inputs))
        y = oracle.value(formula, **dict(zip("abcdfghk", x.T, strict=False)))
        x, y = 2 * x - 1, (y - y.mean()) / y.std() + NOISE * rng.standard_normal(len(y))
        seconds, result = timed(nw.fit, x[:1000], y[:1000])
        found = [result.network(x[1000:])[:, 0]]
        with warnings.catch_warnings(action="ignore"):
            found += [peer.fit(x[:1000], y[:1000]).predict(x[1000:]) for peer in _peers(inputs)]
        errors = [float(np.sqrt(np.mean((values - y[1000:]) ** 2))) for values in found]
        ratios.append(errors[0] / min(errors[1:]))
        row(inputs, result.method, result.network.units, seconds, *errors, ratios[-1])
    print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")


def _memory_polynomial(x):
    """66 terms: 20 linear taps, 3 orders on 10 taps, and 16 lagging and leading envelopes."""
    taps = [np.pad(x, (k, 0))[: len(x)] for k in range(20)]
    sizes = [np.abs(tap) for tap in taps[:10]]
    terms = taps + [taps[k] * sizes[k] ** order for k in range(10) for order in (1, 2, 3)]
    terms += [taps[k + a] * sizes[k + 1 - a] ** 2 for k in range(8) for a in (0, 1)]
    return np.array(terms).T


def _amplifier(folder):
    def read(name):
        return np.loadtxt(folder / f"DPA_200MHz/{name}.csv", delimiter=",", skiprows=1) @ [1, 1j]

    def nmse(values):
        return f"{20 * np.log10(np.linalg.norm(values - wanted) / np.linalg.norm(wanted)):.2f}"

    x, y, test, wanted = map(read, ("train_input", "train_output", "test_input", "test_output"))
    headings = "model", "fit, s", "test NMSE, dB", "multiply-adds", "ns a sample", "C, bytes"
    table("DPA_200MHz with 20 taps", *headings, "peak at 1.3 times")
    for dtype in ("float64", "float32"):
        seconds, result = timed(nw.fit, x, y, taps=20, dtype=dtype)
        with tempfile.TemporaryDirectory() as scratch:
            nw.save(result, path := Path(scratch, "amplifier.c"))
            size = path.stat().st_size
        speed, peak = 1e9 * best_time(result, x) / len(x), abs(result(1.3 * x)).max() / abs(y).max()
        row(
            dtype,
            seconds,
            nmse(result(test)[:, 0]),
            result.network.multiply_adds,
            speed,
            size,
            peak,
        )
    seconds, (weights, *_) = timed(np.linalg.lstsq, _memory_polynomial(x), y)

    def peer(signal):
        return _memory_polynomial(signal) @ weights

    speed, peak = 1e9 * best_time(peer, x) / len(x), abs(peer(1.3 * x)).max() / abs(y).max()
    row("memory polynomial", seconds, nmse(peer(test)), 4 * len(weights), speed, "", peak)


def main():
    if folder := data_folder():
        nw.fit(np.exp(1j * np.arange(99)), np.exp(1j * np.arange(99)), units=2)  # load the kernels
        _amplifier(folder)
    _tables()
