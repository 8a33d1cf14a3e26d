"""Against training: Levenberg-Marquardt, which an expert would use, and Adam with L-BFGS."""

from statistics import median

import numpy as np
import torch

import netwright as nw
from benchmarks import peers
from benchmarks.measure import compile_timed, row, table, warm_up
from tests import oracle

SQUARE, CUBE = dict.fromkeys("xy", "-1:1"), dict.fromkeys("xyt", "0:1")
# No other benchmark or test has these.
REAL = [
    ("exp(sin(2*x)*y)/(2+x)", SQUARE, "tanh"),
    ("log(2+x*y)*cos(2*x-y)", SQUARE, "sigmoid"),
    ("1/(1+4*x**2+y**2)", SQUARE, "gelu"),
    ("sqrt(1+x+y*t)*exp(-t*x)", CUBE, "tanh"),
    ("erf(2*x-y)*(1+t**2)", CUBE, "silu"),
    ("sin(7*x)*exp(-x)+x**3", {"x": "0:2"}, "softplus"),
    ("sin(2*x+y**2)", SQUARE, "relu"),
]
COMPLEX = [("sin(z)*conj(z)+1/(3+re(z))", {"z": "disc(1)"}, a) for a in ("modrelu", "split_tanh")]
UNITS, PEER_SECONDS = 18, 10


def _hidden(network):
    return network.sizes[1:-1]


def _error(result, target, domain, activation):
    return oracle.error(result, target, domain, activation, 20_000)


def _size(target, domain):
    return np.abs(oracle.target_values(target, domain, oracle.draw(domain))).max()


def at_a_size():
    headings = "our seconds", "our error", "its error", "its / ours"
    table(f"{UNITS} units, against {PEER_SECONDS} s of LM", "target", "activation", *headings)
    ratios, times = [], []
    for target, domain, activation in REAL[:-1]:
        seconds, result = compile_timed(target, domain, units=UNITS, activation=activation)
        hidden, size = _hidden(result.network), _size(target, domain)
        theirs = peers.train(target, domain, activation, hidden, PEER_SECONDS, peers.marquardt)[0]
        ours = _error(result, target, domain, activation)
        row(f"`{target}`", activation, seconds, ours / size, theirs / size, theirs / ours)
        ratios.append(theirs / ours)
        times.append(seconds)
    row("median", "", median(times), "", "", median(ratios))


def at_a_tolerance():
    headings = "units", "our seconds", "our error", "LM's / ours", "Adam's / ours"
    table("Equal shape, ten times our time", "target", "activation", *headings, "largest weights")
    ratios = []
    for target, domain, activation in REAL + COMPLEX:
        size = _size(target, domain)
        tol = size * (5e-3 if activation == "relu" else 1e-4)
        seconds, result = compile_timed(target, domain, tol=tol, activation=activation)
        network, ours = result.network, _error(result, target, domain, activation)
        (lm, weight), (adam, _) = (
            peers.train(target, domain, activation, _hidden(network), 10 * seconds, method)
            for method in (peers.marquardt, peers.adam_then_lbfgs)
        )
        figures = network.units, seconds, ours / size, lm / ours, adam / ours
        row(f"`{target}`", activation, *figures, f"{network.largest_weight:.3g} / {weight:.3g}")
        ratios.append((lm / ours, adam / ours))
    row("median", "", "", "", "", *map(median, zip(*ratios, strict=True)), "")


def fine_tuning():
    """Adam at its default rate, from a compiled network to a target 5% of its size away."""
    table("300 steps of Adam", "target", "activation", "RMS before", "largest on the way", "after")
    for target, domain, activation in (REAL[0], REAL[4], COMPLEX[0]):
        size, points = _size(target, domain), oracle.draw(domain, 1000)
        module = nw.to_torch(nw.compile(target, domain, tol=1e-3 * size, activation=activation))
        moved = oracle.target_values(target, domain, points) + 0.05 * size * np.sin(points[:, :1])
        x, y = torch.tensor(points), torch.tensor(moved)
        adam, errors = torch.optim.Adam(module.parameters()), []
        for _ in range(300):
            adam.zero_grad()
            loss = (module(x) - y).abs().square().mean()
            loss.backward()
            adam.step()
            errors.append(loss.item() ** 0.5 / size)
        row(f"`{target}`", activation, errors[0], max(errors), errors[-1])


def main():
    warm_up()
    for activation in {case[2] for case in REAL + COMPLEX}:  # load each one's kernels
        nw.compile("x*x", {"x": (0, 1)}, units=2, activation=activation, method="refine")
    peers.train("x", {"x": (0, 1)}, "tanh", (2,), 0.1, peers.marquardt)
    for part in (at_a_size, at_a_tolerance, fine_tuning):
        part()
