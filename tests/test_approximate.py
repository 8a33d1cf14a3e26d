"""The approximations by themselves, before any network is made."""

import numpy as np
import oracle
import pytest

from netwright.approximate.circuit.build import build_circuit
from netwright.approximate.neuron import Neuron
from netwright.approximate.ridge.growth import fit_ridge
from netwright.approximate.univariate.corridor import fewest_links
from netwright.model.activation import as_activation
from netwright.model.domain import Domain
from netwright.model.target import Formulas


@pytest.mark.parametrize("pieces", [1, 7, 40])
def test_a_parabola_takes_the_links_that_theory_says(pieces):
    """A chord of length h leaves x^2 by h^2 / 4, and a corridor is 2 tol high."""
    x, tol = np.linspace(0, 1, 20_001), 1.01 / (8 * pieces**2)
    knots, values = fewest_links(x, x**2 - tol, x**2 + tol, 100, 0.0)
    assert len(knots) == pieces + 1
    assert np.abs(np.interp(x, knots, values) - x**2).max() <= tol * (1 + 1e-9)


def test_a_polyline_passes_every_gate_of_a_rough_corridor():
    rng = np.random.default_rng(0)
    x, middle, half = (
        np.cumsum(rng.random(500) + 0.1),
        np.cumsum(rng.standard_normal(500)),
        1 + rng.random(500),
    )
    knots, values = fewest_links(x, middle - half, middle + half, 500, 0.0)
    assert len(knots) < 200
    assert np.all(np.abs(np.interp(x, knots, values) - middle) <= half + 1e-9)


def test_a_ridge_sum_finds_the_units_that_made_its_target():
    domain = Domain.of({"x": (-1, 1)})
    points, neuron = domain.sample(500, 0), Neuron(as_activation("tanh"), 2.0**-52, 0.0, False)
    solution, error = fit_ridge(
        neuron, domain, points, np.tanh(3 * points - 1) - np.tanh(points + 0.5), 1e-6
    )
    assert error <= 1e-6 and len(solution.weights) <= 5


@pytest.mark.parametrize("formula", ["x*y*exp(-x)", "sqrt(x+y)/(1+y**2)"])
def test_a_circuit_shares_its_error_budget(formula):
    regions, relu = {"x": (0.5, 2), "y": (1, 3)}, as_activation("relu")
    goal, points = Formulas.of(formula, Domain.of(regions)), oracle.draw(regions)
    program = build_circuit(
        Neuron(relu, 2.0**-52, 0.0, False), goal.graph, goal.domain, 1e-5, "wide"
    )
    misses = program.run(relu, points)[:, program.outputs] - oracle.target_values(
        formula, regions, points
    )
    assert 1e-7 < np.abs(misses).max() <= 1e-5
