"""Relative error, sides, ranges, pinned points, shapes, clamps and infinite ends."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
import torch
from backends import BACKENDS
from scipy import special

import netwright as nw

INF = np.inf
SQUARE = {"x": (0, 1), "y": (0, 1)}


def run(result, points):
    points = np.reshape(points, (len(points), -1))
    return result.network(points.astype(result.network.dtype))[:, 0].astype(float)


def reopened(result, folder):
    nw.save(result, folder / "net.npz")
    return nw.load(folder / "net.npz")


def line(slope, offset):
    return nw.Network([([[1.0]], [10.0]), ([[slope]], [offset - 10 * slope])], "relu")


def test_relative_error_takes_few_units(tmp_path):
    result, x = nw.compile("exp(x)", {"x": (-10, 0)}, rtol=1e-3), np.linspace(-10, 0, 200_001)
    assert result.network.units <= 82
    assert np.abs(run(result, x) / np.exp(x) - 1).max() <= 1e-3
    assert nw.verify(reopened(result, tmp_path)).kind == "proved"


def test_the_least_relative_error_for_a_size():
    result = nw.compile("1/sqrt(x)", {"x": (0.02, 5360)}, units=16, minimize="relative")
    x = np.geomspace(0.02, 5360, 200_001)
    assert np.abs(run(result, x) * np.sqrt(x) - 1).max() <= result.certificate.relative <= 0.029


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_relative_error_in_several_variables(activation):
    result = nw.compile("exp(4*x*y)", SQUARE, rtol=2e-3, activation=activation)
    points = oracle.draw(SQUARE, 50_000)
    assert np.abs(run(result, points) / np.exp(4 * points.prod(axis=1)) - 1).max() <= 2e-3


def test_a_relative_error_cannot_pass_a_zero():
    with pytest.raises(nw.InputError, match=r"0 at or near x = 3\.14"):
        nw.compile("sin(x)", {"x": (1, 5)}, rtol=1e-3)
    result, x = nw.compile("sin(x)", {"x": (1, 5)}, rtol=1e-3, tol=1e-6), np.linspace(1, 5, 100_001)
    assert np.allclose(run(result, x), np.sin(x), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(("side", "sign"), [("above", 1), ("below", -1)])
def test_a_side_holds_with_rounding(side, sign, activation, dtype):
    options = {"tol": 2e-3, "side": side, "activation": activation, "dtype": dtype}
    result = nw.compile("sin(x)", {"x": (0, 6)}, **options)
    x = np.linspace(0, 6, 200_001).astype(dtype).astype(float)
    gap = sign * (run(result, x) - np.sin(x))
    assert 0 <= gap.min() <= gap.max() <= 2e-3


def test_a_range_in_several_variables(tmp_path):
    result = nw.compile("x*y", SQUARE, tol=1e-3, within=(0, 1))
    points = oracle.draw(SQUARE, 50_000)
    values = run(result, points)
    assert 0 <= values.min() <= values.max() <= 1
    assert np.abs(values - points.prod(axis=1)).max() <= 1e-3
    assert nw.verify(reopened(result, tmp_path)).kind == "proved"


def test_a_softmax_mask_does_not_leak():
    result = nw.compile("exp(x)", {"x": (-INF, 0)}, units=16, within=(0, 1), dtype="float32")
    x = -np.geomspace(1e-6, 1e38, 100_000)
    values = run(result, x)
    assert result.network.units <= 16
    assert 0 <= values.min() <= values.max() <= 1
    assert not values[x < -30].any()
    assert np.abs(values - np.exp(x)).max() <= result.certificate.total < 1e-3


def test_a_pinned_end_and_a_range():
    result = nw.compile("tanh(x)", {"x": (0, 8)}, units=6, through={0: 0}, within=(0, 1))
    values = run(result, np.linspace(0, 8, 10_001))
    assert values[0] == 0 <= values.min() <= values.max() <= 1
    assert result.certificate.total < 0.006


def test_a_shape_with_pinned_points():
    options = {"through": {0: 0, 0.25: 0.5, 1: 1}, "shape": ("increasing", "concave")}
    result = nw.compile("sqrt(x)", {"x": (0, 1)}, tol=1e-3, **options)
    values = run(result, np.linspace(0, 1, 4001))
    assert values[[0, 1000, -1]] == pytest.approx([0, 0.5, 1], abs=1e-13)
    assert np.diff(values).min() > 0
    assert np.diff(values, 2).max() < 1e-13


def test_a_shape_that_the_target_lacks_is_refused():
    with pytest.raises(nw.ToleranceError):
        nw.compile("sin(x)", {"x": (0, 6)}, tol=1e-2, shape="increasing")


def test_a_target_of_one_sign_gets_a_network_of_one_sign():
    x = np.linspace(-256, 0, 100_001)
    assert run(nw.compile("exp(x)", {"x": (-256, 0)}, units=16), x).min() >= 0


WHOLE_LINE = {
    "gelu(x)": lambda x: x * special.ndtr(x),
    "silu(x)": lambda x: x * special.expit(x),
    "softplus(x)": lambda x: np.logaddexp(x, 0),
    "sigmoid(x)": special.expit,
    "tanh(x)": np.tanh,
    "erf(x)": special.erf,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("formula", WHOLE_LINE)
def test_the_whole_real_line(formula, dtype, tmp_path):
    result = nw.compile(formula, {"x": (-INF, INF)}, tol=1e-4, dtype=dtype)
    half = np.append(np.linspace(0, 20, 50_000), np.geomspace(20, 1e36, 20_000))
    x = np.append(-half, half).astype(dtype).astype(float)
    assert np.abs(run(result, x) - WHOLE_LINE[formula](x)).max() <= 1e-4
    assert nw.verify(reopened(result, tmp_path)).kind == "proved"


def test_rounding_that_grows_along_a_tail_is_not_called_proved():
    certificate = nw.compile("x+tanh(x)", {"x": (-INF, INF)}, tol=1e-3).certificate
    assert certificate.rounding_kind == "measured"
    assert "sloping tail" in str(certificate)


@pytest.mark.parametrize("formula", ["x^2", "sin(x)", "log(1+x)", "sqrt(x)", "x+sin(x)"])
def test_an_infinite_end_needs_a_straight_asymptote(formula):
    with pytest.raises(nw.NetwrightError, match="asymptote"):
        nw.compile(formula, {"x": (0, INF)}, tol=1e-2)


@pytest.mark.parametrize(
    ("network", "target", "domain", "claim"),
    [
        (line(1, 1e-3), "x", (0.5, 2), {"rtol": 1.9e-3}),
        (line(1, 0), "x+1e-9*exp(-1e12*(x-0.3)^2)-1e-10", (0, 1), {"tol": 1, "side": "above"}),
        (line(1, 1e-6), "x", (0, 1), {"tol": 1, "side": "below"}),
        (line(1, 1e-12), "x", (0, 1), {"tol": 1, "within": (0, 1)}),
        (line(1, 1e-6), "x", (0, 1), {"tol": 1, "through": {0: 0}}),
        (line(-1e-12, 0), "0*x", (0, 1), {"tol": 1, "shape": "increasing"}),
        (line(1 + 1e-12, 0), "x", (0, INF), {"tol": 1}),
        (line(0, 0), "exp(-(x/1e3-1e6)^2)", (0, INF), {"tol": 0.5}),
    ],
)
def test_false_conditions_are_not_verified(network, target, domain, claim):
    with pytest.raises(nw.NetwrightError):
        nw.verify(network, target, {"x": domain}, seconds=3, **claim)


def test_a_range_is_verified_with_no_target():
    assert nw.verify(line(1, 0), domain={"x": (0, 1)}, within=(-0.01, 1.01)).kind == "proved"
    with pytest.raises(nw.ToleranceError, match="counterexample"):
        nw.verify(line(1, 0), domain={"x": (0, 1)}, within=(-0.01, 0.99))


def test_a_stored_condition_is_checked_again(tmp_path):
    result = nw.compile("sin(x)", {"x": (0, 3)}, tol=1e-2, side="above")
    problem = replace(result.problem, accuracy=replace(result.problem.accuracy, side="below"))
    certificate = result.certificate.issued_for(result.network, problem)
    with pytest.raises(nw.ToleranceError, match="false"):
        nw.verify(reopened(replace(result, problem=problem, certificate=certificate), tmp_path))


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_runtime_clamps(backend, tmp_path):
    real = nw.compile("sigmoid(x)", {"x": (-8, 8)}, tol=1e-3, outside="clamp")
    x = np.array([[-100.0], [0.5], [100.0]])
    found = backend(reopened(real, tmp_path), x, tmp_path)
    assert found == pytest.approx(special.expit(np.clip(x, -8, 8)), abs=1e-3)
    disc = nw.compile("z^2", {"z": nw.Disc(1)}, tol=1e-2, activation="cardioid", outside="clamp")
    found = backend(disc, np.array([[30j], [0.5]]), tmp_path)
    assert found[:, 0] == pytest.approx([-1, 0.25], abs=1e-2)


def test_an_elementwise_module_keeps_the_shape():
    module = nw.to_torch(nw.compile("gelu(x)", {"x": (-INF, INF)}, tol=1e-3), elementwise=True)
    x = 5 * torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(module(x), torch.nn.functional.gelu(x), atol=1.01e-3)


def test_an_elementwise_module_keeps_its_precision_under_autocast():
    result = nw.compile("gelu(x)", {"x": (-8, 8)}, tol=1e-4, dtype="float32")
    x = torch.linspace(-8, 8, 999)
    with torch.autocast("cpu"):
        y = nw.to_torch(result, elementwise=True)(x)
    assert (y - torch.nn.functional.gelu(x.double())).abs().max() <= 1e-4


def test_a_calibration_curve_is_monotone_and_pinned(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 300)
    y = np.minimum(2 * x, 1) + 0.05 * rng.normal(size=300)
    options = {"shape": "increasing", "through": {0: 0}, "within": (0, 1), "outside": "clamp"}
    result, grid = reopened(nw.fit(x, y, units=8, **options), tmp_path), np.linspace(0, 2, 2001)
    values = result(grid)
    assert np.diff(values).min() >= -1e-13
    assert abs(values[0]) < 1e-12
    assert 0 <= values.min() <= values.max() <= 1
    assert np.abs(values - np.minimum(2 * grid, 1)).max() < 0.08


def test_a_margin_does_not_cross_zero():
    ohms = np.geomspace(50, 1e5, 40)
    assert nw.fit(ohms, np.log(ohms), units=8).problem.domain.regions[0].lo >= 0


def test_the_plot_draws_the_conditions():
    result = nw.compile("exp(x)", {"x": (-INF, 0)}, tol=1e-2, within=(0, 1), through={0: 1})
    labels = [line.get_label() for axes in nw.plot(result).axes for line in axes.lines]
    assert {"range", "pinned"} <= set(labels)


def test_an_infinite_end_is_printed_as_it_was_given():
    assert "x=-inf:0\n" in str(nw.compile("exp(x)", {"x": "-inf:0"}, tol=1e-2))
