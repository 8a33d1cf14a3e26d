"""The one loop, with routes that offer networks made by hand."""

import numpy as np
import pytest

import netwright as nw
from netwright import progress
from netwright.driver.loop import solve
from netwright.driver.outcome import Route
from netwright.driver.request import Candidate, Request
from netwright.model.accuracy import Accuracy
from netwright.model.activation import as_activation
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.model.target import Formulas
from netwright.refine.search import Ladder

PROBLEM = Problem(Formulas.of("abs(x)", Domain.of({"x": (-1, 1)})), Accuracy(0.01))
REQUEST = Request(PROBLEM, Limits(as_activation("relu"), "float64"), require_proof=True)


def candidate(name, offset=0.0, spare=0, scale=1.0):
    """|x| + offset, with some idle units, and with its first weights scaled up."""
    inner = scale * np.array([[1.0], [-1.0], *[[0.0]] * spare])
    layers = [(inner, np.zeros(len(inner))), (np.ones((1, len(inner))) / scale, [offset])]
    return Candidate(nw.Network(layers, "relu"), name)


def solved(*candidates, request=REQUEST):
    routes = [Route(c.method, lambda c=c: (item for item in [c])) for c in candidates]
    return solve(request, lambda *_: routes)


def test_the_smallest_sturdy_network_within_tol_wins():
    offers = candidate("wrong", 0.02), candidate("fragile", scale=1e4), candidate("large", spare=3)
    assert solved(*offers, candidate("small", spare=1)).method == "small"
    assert solved(*offers).method == "large"
    assert solved(candidate("worse", scale=1e6), *offers[:2]).method == "fragile"


def test_a_route_learns_what_became_of_its_candidate():
    def attempts():
        outcome = yield candidate("first", 0.5)
        assert not outcome.accepted
        yield candidate("second", 0.5 - outcome.trial.worst.error)

    assert solve(REQUEST, lambda *_: [Route("steered", attempts)]).method == "second"


def test_a_refusal_holds_the_nearest_miss_and_a_tol_that_would_work():
    with pytest.raises(nw.ToleranceError, match=r"raise tol to 0\.04[01]") as caught:
        solved(candidate("far", 0.5), candidate("near", 0.02))
    assert caught.value.best.method == "near"


def test_no_network_passes_a_limit():
    with pytest.raises(nw.ToleranceError, match="raise max_width"):
        solved(
            candidate("wide", spare=3),
            request=Request(PROBLEM, Limits(as_activation("relu"), "float64", width=4)),
        )


def test_a_slow_search_for_a_sturdy_network_leaves_time_for_a_construction(monkeypatch):
    fits, on_rung = [], Ladder.on_rung
    monkeypatch.setattr(progress, "seconds_left", lambda: 10 - 5 * len(fits))
    monkeypatch.setattr(Ladder, "on_rung", lambda *args: fits.append(on_rung(*args)) or fits[-1])
    result = nw.compile("sin(3*x*y)", {"x": (-1, 1), "y": (0, 2)}, tol=1e-6, activation="tanh")
    assert len(fits) == 1
    assert result.certificate.kind == "proved"
