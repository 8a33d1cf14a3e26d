import itertools
import math

import numpy as np
import oracle
import pytest

import netwright as nw


@pytest.mark.parametrize("row", oracle.cases("segments"), ids=lambda r: f"{r['target']}-{r['tol']}")
def test_row_is_proved_with_the_fewest_units(row):
    domain, tol = oracle.domain_of(row["domain"]), float(row["tol"])
    result = nw.compile(row["target"], domain, tol=tol)
    assert (result.certificate.kind, result.method, result.network.depth) == (
        "proved",
        "piecewise",
        2,
    )
    assert result.network.units <= int(row["allowed"])
    assert oracle.error(result, row["target"], domain, "relu") <= tol


@pytest.mark.parametrize(
    ("target", "region", "optimum"),
    [("gelu(x)", "-8:8", 5.06e-4), ("sin(x)", "0:2*pi", 1.45e-3), ("exp(x)", "-16:0", 2.46e-4)],
)
def test_32_units_are_within_a_hundredth_of_the_optimum(target, region, optimum):
    result = nw.compile(target, {"x": region}, units=32)
    assert result.network.units <= 32 and result.certificate.kind == "proved"
    error = oracle.error(result, target, {"x": region}, "relu", 50_000)
    assert error <= result.certificate.bound <= 1.01 * optimum


@pytest.mark.parametrize(
    ("target", "region", "tol"),
    [
        ("(exp(x)-1)/x", "-1:1", 1e-4),
        ("(1-cos(x-1))/(x-1)**2", "0:3", 1e-5),
        ("x*log(x)", "0:2", 1e-4),
        ("1/(1+x**-1.3)", "0:30", 1e-3),
        ("sqrt(x)", "0:1", 1e-5),
        ("sqrt(1-x**2)", "-1:1", 1e-4),
        ("arcsin(x)", "-1:1", 1e-4),
        ("2e-8*x**3-5e-4*x**2+9000", "0:20000", 1e-3),
        ("sin(x)", "1e6:1e6+5", 1e-4),
        ("1e-20*exp(1e12*x)", "0:1e-12", 1e-24),
        ("where(x>0,sqrt(x),-x)", "-1:1", 1e-3),
        ("sin(x); cos(x)", "0:3", 1e-4),
    ],
)
def test_hard_targets_are_proved(target, region, tol):
    result = nw.compile(target, {"x": region}, tol=tol)
    assert result.certificate.kind == "proved"
    assert oracle.error(result, target, {"x": region}, "relu") <= tol


@pytest.mark.parametrize(("centre", "width"), [(0.6137, 1e-6), (0.123456, 1e-9)])
def test_a_narrow_spike_is_fitted(centre, width):
    target = f"exp(-((x-{centre})/{width})**2)"
    result = nw.compile(target, {"x": (0, 1)}, tol=1e-2)
    x = centre + width * np.linspace(-5, 5, 1001)
    assert result.certificate.kind == "proved"
    assert np.abs(result(x) - oracle.value(target, x=x)).max() <= 1e-2


def test_trivial_targets_get_trivial_networks():
    constant = nw.compile("sin(x)**2+cos(x)**2-1", {"x": (0, 7)}, tol=1e-9)
    assert np.ptp(constant(np.linspace(0, 7, 50))) == 0
    assert nw.compile("3*x-2", {"x": (0, 1)}, tol=1e-12).network.units <= 1
    assert nw.compile("abs(x-0.3)", {"x": (0, 1)}, tol=1e-13).network.units == 2


@pytest.mark.parametrize(
    ("target", "domain", "tol", "kind", "words"),
    [
        ("2e-8*x**3-5e-4*x**2+9000", "x=0:20000", 1e-14, nw.ToleranceError, "least tol"),
        ("1/(x*x-2)", "x=0:3", 1e-3, nw.InputError, "x = 1.414"),
        ("tan(x)", "x=0:3", 1e-3, nw.InputError, "x = 1.57"),
        ("log(x)", "x=-1:1", 1e-3, nw.InputError, r"log\(x\) is undefined at x = -"),
        ("log(x)", "x=0:1", 1e-3, nw.InputError, "x = 0"),
        ("floor(x)", "x=0.5:2.5", 0.1, nw.ToleranceError, "x = 1.*half the jump"),
        ("sign(x-y)", "x=0:1; y=0:1", 0.1, nw.ToleranceError, "half the jump"),
        ("z/abs(z)", "z=disc(1)", 1e-2, nw.ToleranceError, "z = 0"),
        ("log(z)", "z=annulus(0.5, 1)", 1e-2, nw.ToleranceError, "branch cut"),
        ("1/(z-0.3j)", "z=disc(1)", 1e-2, nw.InputError, r"z = 0\+0.3j"),
    ],
)
def test_impossible_targets_name_the_place(target, domain, tol, kind, words):
    with pytest.raises(kind, match=words):
        nw.compile(target, oracle.domain_of(domain), tol=tol)


def test_a_callable_need_not_take_arrays():
    result = nw.compile(lambda t: math.erf(t) if t > 0 else t, {"t": (-1, 2)}, tol=1e-4)
    assert result.certificate.kind == "sampled"
    assert oracle.error(result, "where(t>0,erf(t),t)", {"t": (-1, 2)}, "relu") <= 1e-4
    with pytest.raises(KeyError, match="mine"):
        nw.compile(lambda t: {}["mine"], {"t": (0, 1)}, tol=1e-3)
    with pytest.raises(nw.ToleranceError, match="half the jump"):
        nw.compile(math.floor, {"t": (0.5, 1.5)}, tol=0.1)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
@pytest.mark.parametrize("width", [3, 8, "min"])
def test_narrow_networks_keep_the_proof(activation, width):
    domain = {"x": "-3:4"}
    result = nw.compile("gelu(x)", domain, tol=1e-4, activation=activation, max_width=width)
    assert result.network.width <= (3 if width == "min" else width)
    assert result.certificate.kind == "proved"
    assert oracle.error(result, "gelu(x)", domain, activation) <= 1e-4


def test_the_table_is_the_network():
    result = nw.compile("1/sqrt(x)", {"x": (0.01, 1)}, tol=1e-3)
    table, x = result.table, np.linspace(0.01, 1, 5000)[:-1]
    k = np.searchsorted(table.knots, x, "right") - 1
    assert np.abs(table.values[k] + table.slopes[k] * (x - table.knots[k]) - x**-0.5).max() <= 1e-3


@pytest.mark.parametrize("method", ["continuum", "continuum-one-sided"])
def test_continuum_converges_like_its_step_within_the_papers_bound(method):
    errors = []
    for units in (50, 100, 200, 400):
        result = nw.compile("sin(x)", {"x": (1, 4)}, units=units, method=method)
        errors.append(oracle.error(result, "sin(x)", {"x": (1, 4)}, "relu"))
        assert result.network.units <= units
        assert errors[-1] <= result.certificate.bound * 1.0001 <= (3 + 3**2) * 3 / units
    assert all(1.8 < a / b < 2.2 for a, b in itertools.pairwise(errors))
    result = nw.compile("sin(x)", {"x": (1, 4)}, tol=1e-2, method=method)
    assert result.certificate.kind == "proved" and result.certificate.bound <= 1e-2


def test_explain_reads_knots_idle_units_and_curvature():
    inner, bias = np.array([[2.0], [-1], [1], [0]]), np.array([-0.5, 0.75, -5, 1])
    network = nw.Network([(inner, bias), (np.array([[3.0, -4, 1, 1]]), np.zeros(1))], "relu")
    explanation = nw.explain(network, {"x": (0, 1)})
    assert explanation.knots.tolist() == [0.25, 0.75]
    assert explanation.slope_changes.tolist() == [6, -4]
    assert explanation.idle_units.tolist() == [2, 3]
    assert np.array_equal(explanation.curvature(2), [[0.25, 0.75], [12, 0], [0, -8]])


def test_curvature_of_a_compiled_network_is_the_second_derivative():
    result = nw.compile("sin(x)", {"x": (0, 6)}, tol=1e-6)
    centres, right, left = nw.explain(result.network, {"x": (0, 6)}).curvature(20)
    assert np.abs(right + left + np.sin(centres)).max() < 0.03


def zigzag(depth):
    fold = np.array([[2.0, -4]] * 2), np.array([0, -0.5])
    layers = [(np.ones((2, 1)), fold[1]), *[fold] * (depth - 1), (fold[0][:1], np.zeros(1))]
    return nw.Network(layers, "relu")


def test_explain_follows_deep_networks_up_to_a_limit():
    explanation = nw.explain(zigzag(5), {"x": (0, 1)})
    assert np.allclose(explanation.knots, np.arange(1, 32) / 32)
    assert np.allclose(np.abs(explanation.slope_changes), 64)
    with pytest.raises(nw.InputError, match="too many linear pieces"):
        nw.explain(zigzag(40), {"x": (0, 1)})
