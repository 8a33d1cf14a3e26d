"""Sturdy networks, and limits on their size and their weights."""

import time

import numpy as np
import oracle
import pytest

import netwright as nw

SQUARE, DISC = {"x": (-1, 1), "y": (-1, 1)}, {"z": "disc(1)"}
BUMP = "z*exp(-abs(z)**2)"


def entries(network):
    return np.concatenate([part.ravel() for layer in network.layers for part in layer])


@pytest.mark.parametrize(
    ("target", "domain", "activation"),
    [
        ("sin(2*x)*y", SQUARE, "tanh"),
        ("exp(x*y)", SQUARE, "gelu"),
        (BUMP, DISC, "cardioid"),
        (BUMP, DISC, "modrelu"),
    ],
)
def test_the_default_network_is_sturdy(target, domain, activation):
    result = nw.compile(target, domain, tol=1e-3, activation=activation, dtype="float32")
    assert result.sturdy
    assert result.certificate.kind == "proved"
    assert oracle.error(result, target, domain, activation) <= result.certificate.total <= 1e-3
    assert np.abs(entries(result.network)).max() <= 100
    rng, points = np.random.default_rng(0), oracle.draw(domain)
    layers = result.network.layers
    noisy = [[a * (1 + 1e-6 * rng.normal(size=a.shape)) for a in layer] for layer in layers]
    moved = oracle.run(noisy, activation, points) - oracle.run(layers, activation, points)
    assert np.abs(moved).max() < 1e-3


def test_a_construction_with_huge_weights_is_called_fragile():
    result = nw.compile(BUMP, DISC, tol=1e-5, activation="cardioid", method="circuit")
    assert np.abs(entries(result.network)).max() > 1e4
    assert not result.sturdy


def test_more_units_give_less_error():
    small, large = (nw.compile("sin(2*x)*y", SQUARE, units=n, activation="tanh") for n in (4, 10))
    assert (small.network.units, large.network.units) <= (4, 10)
    assert large.certificate.total < small.certificate.total / 10


def test_no_weight_is_above_the_limit():
    result = nw.compile("exp(x*y)", SQUARE, tol=1e-2, activation="tanh", max_weight=2)
    assert np.abs(entries(result.network)).max() <= 2
    assert oracle.error(result, "exp(x*y)", SQUARE, "tanh") <= 1e-2


def test_weights_are_short_integers_times_a_power_of_two():
    result = nw.compile("x*y", SQUARE, tol=1e-2, activation="tanh", weight_bits=8)
    for weight, _ in result.network.layers:
        steps = weight / 2.0 ** (np.floor(np.log2(np.abs(weight).max())) - 6)
        assert np.array_equal(steps, np.round(steps))
    assert oracle.error(result, "x*y", SQUARE, "tanh") <= result.certificate.total <= 1e-2


def test_the_same_request_gives_the_same_weights():
    first, second = (nw.compile("x*y^2", SQUARE, tol=1e-3, activation="silu") for _ in range(2))
    assert np.array_equal(entries(first.network), entries(second.network))


def test_a_tight_bound_is_found_with_no_tolerance():
    rng = np.random.default_rng(1)
    layers = [(rng.normal(size=(m, n)), rng.normal(size=m)) for m, n in ((8, 2), (8, 8), (1, 8))]
    points = oracle.draw(SQUARE, 200_000)
    seen = np.abs(oracle.run(layers, "tanh", points)[:, 0] - points.prod(axis=1)).max()
    assert seen <= nw.verify(nw.Network(layers, "tanh"), "x*y", SQUARE).total <= 1.4 * seen


def test_a_search_stops_at_its_time_limit(monkeypatch):
    clock = iter(range(10**9))  # each look at the clock takes a second
    monkeypatch.setattr(time, "monotonic", lambda: float(next(clock)))
    with pytest.raises(nw.ToleranceError, match="seconds"):
        nw.compile("sin(9*x*y)", SQUARE, tol=1e-6, activation="tanh", seconds=5)
