from dataclasses import replace
from functools import cache

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import BUMP, KERR

import netwright as nw

PROBLEMS = {
    "piecewise": ("tanh(x)*x", {"x": "-2:3"}, "relu", 1e-4, None),
    "narrow piecewise": ("exp(x)", {"x": "0:1"}, "relu", 1e-3, 3),
    "circuit": ("exp(-x*y)/(1+x)", {"x": "0:1", "y": "1:2"}, "relu", 1e-5, None),
    "smooth": ("sin(x*y)", {"x": "-1:1", "y": "0:2"}, "tanh", 1e-4, 5),
    "complex": (KERR, {"z": "disc(1)"}, "modrelu", 1e-5, 5),
    "inexact carry": (BUMP, {"z": "disc(1)"}, "cardioid", 1e-4, 5),
    "ridge": (BUMP, {"z": "disc(1)"}, "split_tanh", 1e-3, 3),
}


@cache
def compiled(name):
    target, domain, activation, tol, width = PROBLEMS[name]
    method = "ridge" if name == "ridge" else "auto" if "piecewise" in name else "circuit"
    return nw.compile(
        target, domain, tol=tol, activation=activation, max_width=width, method=method
    )


def formulas(leaves, functions):
    def grow(inner):
        return st.builds("({}{}{})".format, inner, st.sampled_from("+-**"), inner) | st.builds(
            str.format, st.sampled_from(functions), inner
        )

    return st.recursive(st.sampled_from(leaves), grow, max_leaves=5)


SMOOTH = [
    "sin({})",
    "tanh({})",
    "exp(-({})**2)",
    "(1/(2+({})**2))",
    "arctan({})",
    "erf({})",
    "({})**2",
]
REAL = [*SMOOTH, "abs({})", "sqrt(1.5+cos({}))", "relu({})", "log(2+sin({}))", "softplus({})"]
COMPLEX = ["conj({})", "exp(-abs({})**2)", "exp(I*re({}))", "(1/(1+abs({})**2))", "({})**2"]


def check_bound(target, domain, activation, tol, width):
    method = "auto" if tol > 2e-3 or list(domain) == ["x"] else "circuit"  # refining takes long
    result = nw.compile(
        target, domain, tol=tol, activation=activation, max_width=width, method=method
    )
    certificate, layers = result.certificate, result.network.layers
    assert certificate.kind == "proved"
    points = oracle.draw(domain, 3000)
    misses = oracle.run(layers, activation, points) - oracle.target_values(target, domain, points)
    assert np.nanmax(np.abs(misses)) <= certificate.bound + certificate.rounding + 1e-15
    for point in (certificate.worst_point, points[np.nanargmax(np.abs(misses))]):
        assert oracle.exact_error(layers, activation, target, domain, point) <= certificate.bound


@settings(max_examples=40)
@given(formulas(["x", "x", "0.7", "(3*x-1)"], REAL), st.integers(2, 7), st.sampled_from([None, 4]))
def test_bounds_of_one_variable_hold_to_50_digits(target, digits, width):
    check_bound(
        target + "*x", {"x": "-1.5:2"}, "relu", 10.0**-digits, width if digits < 5 else None
    )


@settings(max_examples=30)
@given(
    formulas(["x", "y", "(x*y)", "1.3"], REAL),
    st.integers(2, 7),
    st.sampled_from([("relu", None), ("relu", 9), ("tanh", None), ("leaky_relu", None)]),
)
def test_bounds_of_circuits_hold_to_50_digits(target, digits, kind):
    check_bound(target + "*y", {"x": "-1:1", "y": "0.5:2"}, kind[0], 10.0**-digits, kind[1])


@settings(max_examples=16)
@given(
    formulas(["z", "conj(z)", "0.5j"], COMPLEX),
    st.integers(2, 6),
    st.sampled_from(["modrelu", "cardioid", "split_tanh"]),
)
def test_bounds_of_complex_networks_hold_to_50_digits(target, digits, activation):
    check_bound(target + "*z", {"z": "disc(0.8)"}, activation, 10.0**-digits, None)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_saved_file_is_proved_again(name, tmp_path):
    nw.save(compiled(name), tmp_path / "f.npz")
    certificate = nw.verify(nw.load(tmp_path / "f.npz"))
    assert certificate.kind == "proved"
    assert certificate.measured <= certificate.bound + certificate.rounding <= PROBLEMS[name][3]


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_false_claim_never_verifies(name, tmp_path):
    result, (target, domain, _, tol, _) = compiled(name), PROBLEMS[name]
    *hidden, (weight, bias) = result.network.layers
    shifted = replace(
        result, network=nw.Network([*hidden, (weight, bias + 3 * tol)], result.network.activation)
    )
    with pytest.raises(nw.ToleranceError, match="false") as caught:
        nw.verify(shifted)
    assert caught.value.point is not None
    assert "for other weights" in str(shifted)
    with pytest.raises(nw.InputError, match="changed"):
        nw.save(shifted, tmp_path / "f.npz")
    variable = next(iter(domain))
    hidden_bump = f"{target}+{5 * tol}*exp(-1e16*(re({variable})-0.31)**2)"
    with pytest.raises(nw.ToleranceError):
        nw.verify(result, hidden_bump, domain, tol=tol, seconds=1)


def with_spike(network, place, width):
    """Three more units on the first input make a tent of height 1."""
    (inner, bias), (outer, offset) = network.layers
    rows = np.zeros((3, inner.shape[1]))
    rows[:, 0] = 1
    first = np.vstack([inner, rows]), np.append(bias, -place + width * np.array([0.5, 0, -0.5]))
    return nw.Network(
        [first, (np.hstack([outer, [[2 / width, -4 / width, 2 / width]]]), offset)], "relu"
    )


def test_a_hidden_spike_is_found():
    clean = compiled("piecewise").network
    assert nw.verify(clean, "tanh(x)*x", {"x": (-2, 3)}, tol=2e-4).kind == "proved"
    plane = nw.Network([(np.eye(2), np.ones(2)), (np.ones((1, 2)), [-2.0])], "relu")
    for network, target, domain in (
        (clean, "tanh(x)*x", {"x": (-2, 3)}),
        (plane, "x+y", {"x": (0, 1), "y": (0, 1)}),
    ):
        with pytest.raises(nw.ToleranceError, match=r"counterexample x = 0\.7312") as caught:
            nw.verify(with_spike(network, 0.73123, 1e-7), target, domain, tol=1e-2)
        assert abs(caught.value.point[0] - 0.73123) < 1e-7


def test_a_spike_at_one_point_of_the_plane_is_found():
    """Two tents at an angle, and a unit that fires only where both are high."""
    tents = np.repeat([[0.6, 0.8], [0.8, -0.6]], 3, axis=0)
    first = tents, -tents @ [0.31, 0.57] + np.tile([1e-7, 0, -1e-7], 2)
    second = np.tile([1e7, -2e7, 1e7], (1, 2)), [-1.0]
    network = nw.Network([first, second, (np.ones((1, 1)), [0.0])], "relu")
    with pytest.raises(nw.ToleranceError, match="counterexample") as caught:
        nw.verify(network, "0*x", {"x": (0, 1), "y": (0, 1)}, tol=1e-2)
    assert np.abs(caught.value.point - [0.31, 0.57]).max() < 2e-7


def test_a_network_from_elsewhere_is_proved_or_runs_out_of_time():
    domain = {"x": (-1, 1), "y": (0, 2)}
    wide = nw.compile("sin(x*y)", domain, tol=1e-3, activation="tanh", max_depth=2).network
    assert nw.verify(wide, "sin(x*y)", domain, tol=1.5e-3).kind == "proved"
    with pytest.raises(nw.ToleranceError, match="Time ran out") as caught:
        nw.verify(compiled("circuit").network, *PROBLEMS["circuit"][:2], tol=1e-5, seconds=0.5)
    assert caught.value.point is None


def test_a_sampled_result_is_sampled_again():
    result = nw.compile(lambda x: np.exp(x), {"x": (0, 1)}, tol=1e-4)
    assert nw.verify(result).kind == "sampled"


@pytest.mark.parametrize("name", PROBLEMS)
def test_rounding_covers_other_orders_of_summation(name):
    result, (_, domain, activation, *_) = compiled(name), PROBLEMS[name]
    points, rng, layers = oracle.draw(domain, 3000), np.random.default_rng(0), result.network.layers
    orders = [np.arange(points.shape[1]), *(rng.permutation(len(b)) for _, b in layers[:-1]), [0]]
    shuffled = [
        (w[rows][:, columns], b[rows])
        for (w, b), columns, rows in zip(layers, orders, orders[1:], strict=False)
    ]
    wider = [[a.astype(np.result_type(a, np.longdouble)) for a in layer] for layer in layers]
    exact = oracle.run(wider, activation, points)
    for values in (result(points), oracle.run(shuffled, activation, points)):
        assert np.nanmax(np.abs(values - exact)) <= result.certificate.rounding
