"""The narrow paper's formulas (3.1) to (3.7), against the blocks that netwright fits."""

import numpy as np
import oracle
import pytest

import netwright as nw
from netwright.approximate.circuit.blocks import fit_stencil
from netwright.approximate.neuron import Neuron
from netwright.lower import carry
from netwright.model.activation import as_activation

U = oracle.draw({"z": "disc(1)"}, 200)[:, 0]
H, ROOT_I = 2.0**-9, np.sqrt(1j)
CARDIOID = oracle.CATALOGUE["cardioid"]


def wirtinger(formula, z0, orders):
    """By central differences: 1 in `orders` is d/dz, and -1 is d/dconj(z)."""
    if not orders:
        return oracle.value(formula, z=z0 + 0j)
    steps = [(1, 1), (-1, -1), (1j, -1j * orders[0]), (-1j, 1j * orders[0])]
    return sum(w * wirtinger(formula, z0 + 1e-4 * s, orders[1:]) for s, w in steps) / 4e-4


@pytest.mark.parametrize(
    ("formula", "z0", "meaning", "turns", "weights", "orders"),
    [
        (f"conj({CARDIOID})", 1, "conj", [1], [1], [-1]),  # (3.2)
        (oracle.MODRELU, 2, "conj", [1, 1j], [0.5, 0.5j], [-1]),  # (3.4)
        ("exp(re(z))", 0, "abs_square", [1, -1, 1j, -1j], [0.25] * 4, [1, -1]),  # (3.5)
        (
            "z**2+3*conj(z)**2",
            0,
            "square",
            [1, -1, ROOT_I, -ROOT_I],
            [0.5, 0.5, -0.5j, -0.5j],
            [1, 1],
        ),  # (3.6)
        ("z+exp(conj(z))", 0, "conj_square", [1, -1], [1, 1], [-1, -1]),  # (3.7)
    ],
)
def test_least_squares_on_the_papers_points_gives_its_weights(
    formula, z0, meaning, turns, weights, orders
):
    neuron = Neuron(as_activation(formula), 2.0**-52, 0.0, False)
    (outer,), (offset,), _ = fit_stencil(
        neuron, meaning, np.array([z0 + 0j]), H * np.array([turns], complex)
    )
    papers = np.array(weights) / (H ** len(orders) * wirtinger(formula, z0, orders))
    assert np.allclose(outer, papers, rtol=0.03)
    units = oracle.value(formula, z=z0 + H * np.outer(U, turns))
    theirs = (units - wirtinger(formula, z0, [])) @ papers
    assert np.abs(units @ outer + offset - theirs).max() < 0.02


@pytest.mark.parametrize(
    ("formula", "kind", "turns", "weights"),
    [(CARDIOID, "one neuron", [1], [1]), ("exp(re(z))", "two neurons", [1, 1j], [0.5, -0.5j])],
)
def test_carries_are_formulas_3_1_and_3_3(formula, kind, turns, weights):
    found = carry.choose(as_activation(formula), "float64", kind, 1e-5)
    assert found.turns.tolist() == turns
    assert np.isclose(found.a, wirtinger(formula, found.base, [1]), rtol=1e-5)
    units = oracle.value(formula, z=found.base + found.step * np.outer(U, turns)) - found.value
    assert np.abs(units @ weights / (found.a * found.step) - U).max() <= 2e-5


@pytest.mark.parametrize("activation", ["z*conj(z)", "z**2+conj(z)", "z+conj(z)**2"])
def test_each_square_of_proposition_3_3_makes_a_product(activation):
    domain = {"z": "disc(1)", "w": "disc(2, 1j)"}
    result = nw.compile("z*w", domain, tol=1e-6, activation=activation)
    assert oracle.error(result, "z*w", domain, activation) <= 1e-6
