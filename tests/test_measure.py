"""The searches that look for errors, poles and jumps. No proof depends on them."""

import numpy as np
import pytest

import netwright as nw
from netwright.measure.errors import QUICK, measure_error
from netwright.measure.features import details
from netwright.measure.singularities import singularities
from netwright.model.accuracy import Accuracy
from netwright.model.domain import Domain
from netwright.model.problem import Problem
from netwright.model.target import Formulas

ZERO = nw.Network([(np.zeros((1, 2)), np.zeros(1))], "relu")


def problem(formula):
    return Problem(Formulas.of(formula, Domain.of({"x": (0, 1), "y": (0, 1)})), Accuracy(1e-3))


def test_climbing_reaches_the_top_of_a_peak():
    found = measure_error(ZERO, problem("exp(-400*((x-0.3)^2+(y-0.6)^2))"), [], QUICK)
    assert found.error == pytest.approx(1, abs=1e-4)
    assert found.points[0] == pytest.approx([0.3, 0.6], abs=1e-3)


def test_intervals_lead_to_a_spike_that_sampling_misses():
    spike = problem("exp(-1e11*((x-0.3)^2+(y-0.6)^2))")
    assert measure_error(ZERO, spike, [], QUICK).error < 1e-3
    assert measure_error(ZERO, spike, [details(spike)], QUICK).error > 0.5


@pytest.mark.parametrize(("formula", "kind"), [("y+1/(x-0.3)", "pole"), ("y+sign(x-0.3)", "jump")])
def test_a_singularity_is_named_and_placed(formula, kind):
    goal = problem(formula).goal
    found = singularities(goal.graph, goal.domain)[0]
    assert (found.kind, found.where[0]) == (kind, pytest.approx(0.3))
