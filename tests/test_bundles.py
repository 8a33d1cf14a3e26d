"""Long sums, whose terms the checker follows as one symbol."""

from fractions import Fraction
from functools import cache

import numpy as np
import oracle
import pytest

import netwright as nw
from netwright.model.domain import Domain
from netwright.model.program import Builder
from netwright.prove import bundles, layers
from netwright.prove.checker import WitnessChecker
from netwright.prove.forms import Flat, Signals
from netwright.rigorous import wide

TERMS = 400
DOMAIN = {"x": "0:1", "y": "0:1"}
TARGET = "+".join(f"abs(x-{k}/{TERMS}*y)" for k in range(1, TERMS))


def exact(weights, values):
    return sum(Fraction(w) * v for w, v in zip(weights.tolist(), values, strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_any_sum_keeps_its_value_through_nested_bundles(seed):
    rng, count = np.random.default_rng(seed), 12
    domain = Domain.of({f"v{k}": (k - 7, k + rng.uniform()) for k in range(count)})
    signals = Signals(Builder(domain).finish([0]), 1)
    found, weights = bundles.Bundles(signals), rng.normal(size=count)
    first = found.make(np.arange(5), weights[None, :5], np.full(1, 100))[0]
    members, outer = np.append(first, np.arange(5, 9)), np.append(1, weights[5:9])
    second = found.make(members, outer[None], np.full(1, 100))[0]
    read = np.append(3 * weights + (seed % 2) * 1e-3 * rng.normal(size=count), 0.5)
    flat = found.rewritten(Flat(np.arange(count), wide.of(read[None]), np.zeros(1)))
    assert flat.names.tolist() == [9, 10, 11, *second]
    assert flat.error[0] < (0.1 if seed % 2 else 1e-13)
    for signs in [np.sign(weights), *rng.choice([-1, 1], (50, count))]:
        moves = [Fraction(v) for v in (signs * signals.spread[:count]).tolist()]
        x = [Fraction(m) + v for m, v in zip(signals.middle.tolist(), moves, strict=False)]
        bundled = exact(weights[:9], moves[:9])
        assert abs(bundled) <= signals.spread[second[0]]
        values = [*x[9:], bundled, 1]
        ours = sum(exact(flat.coefficients[0, :, part], values) for part in (0, 1))
        assert abs(ours - exact(read, [*x, 1])) <= flat.error[0]


def test_rows_that_hold_two_different_sums_are_not_bundled():
    signals = Signals(Builder(Domain.of(DOMAIN)).finish([0]), 1)
    held = np.array([[1.0, 1.0], [1.0, 1 + 1e-9]])
    assert bundles.Bundles(signals).make(np.arange(2), held, np.ones(2)) is None


@cache
def long_sum():
    return nw.compile(TARGET, DOMAIN, tol=1e-6, max_width=8, method="circuit")


def bound_of(network):
    result = long_sum()
    return WitnessChecker(network, result.problem.goal, result.witness).prove(np.inf, False).bound


def test_a_long_sum_is_checked_with_few_symbols(monkeypatch):
    network, counts, advance = long_sum().network, [], layers._Checker.advance

    def counted(checker, *args):
        counts.append(np.count_nonzero(checker.names >= 0))
        advance(checker, *args)

    monkeypatch.setattr(layers._Checker, "advance", counted)
    assert bound_of(network) < 1e-9
    assert max(counts) < 0.75 * TERMS


def test_a_wrong_weight_inside_a_bundle_is_covered():
    result = long_sum()
    stored, points = list(result.network.layers), oracle.draw(DOMAIN, 200)
    unit = np.flatnonzero(result.witness.roles[: len(stored[0][1]), 0] >= 0)[0]
    weight = stored[1][0].copy()
    weight[:, unit] *= 1.001
    stored[1] = weight, stored[1][1]
    miss = np.abs(oracle.run(stored, "relu", points) - result.network(points)).max()
    assert 1e-5 < miss <= bound_of(nw.Network(stored, "relu"))
