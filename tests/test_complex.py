import numpy as np
import oracle
import pytest
from oracle import BUMP, KERR

import netwright as nw

DISC = {"z": "disc(1)"}
ROWS = oracle.cases("complex")


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["name"])
def test_row_is_proved_at_its_tolerance_and_width(row):
    tol, domain, width = float(row["tol"]), oracle.domain_of(row["domain"]), int(row["max_width"])
    result = nw.compile(
        row["target"], domain, tol=tol, activation=row["activation"], max_width=width
    )
    error = oracle.error(result, row["target"], domain, row["activation"])
    assert error <= result.certificate.bound + result.certificate.rounding <= tol
    assert result.network.width <= width and result.certificate.kind == "proved"


@pytest.mark.parametrize(
    ("target", "domain", "activation", "tol", "width"),
    [
        ("1/z", {"z": "annulus(0.5, 2)"}, "modrelu", 1e-6, None),
        ("sin(z)*conj(z)", {"z": "disc(0.5, 3+2j)"}, "split_tanh", 1e-5, None),
        ("1e6*z*abs(z)**2", {"z": "disc(1e-3)"}, "cardioid", 1e-8, 6),
        ("exp(I*t)*r", {"t": "0:6", "r": "1:2"}, "modrelu", 1e-7, None),
        ("z*x; x", {"z": "rectangle(-1-1j, 1+2j)", "x": "0:1"}, "kerr", 1e-7, None),
        ("a*b*conj(c)+d**2", dict.fromkeys("abcd", "disc(1)"), "polar_tanh", 1e-7, None),
        ("z**2*conj(z)", DISC, "z/(1+abs(z)**2)", 1e-7, 4),
        ("abs(z)**2", DISC, "crelu", 1e-3, None),
        ("z*abs(z)", DISC, "siglog", 1e-3, 4),
        ("z**3", DISC, "z**2+conj(z)", 1e-7, None),
    ],
)
def test_other_targets_regions_and_activations(target, domain, activation, tol, width):
    result = nw.compile(target, domain, tol=tol, activation=activation, max_width=width)
    assert oracle.error(result, target, domain, activation) <= tol
    assert result.network.width <= (width or 2 * (len(domain) + target.count(";") + 1) + 5)


@pytest.mark.parametrize(
    ("method", "activation", "width"),
    [
        ("ridge", "split_tanh", 3),
        ("ridge", "conj(tanh(re(z))+I*tanh(im(z)))", 3),
        ("ridge", "exp(re(z))", 5),
        ("polynomial", "z+conj(z)**2", 6),
        ("polynomial", "abs_squared", 9),
        ("circuit", "modrelu", 5),
    ],
)
def test_each_route_at_the_papers_width(method, activation, width):
    result = nw.compile(BUMP, DISC, tol=1e-3, activation=activation, max_width=width, method=method)
    assert result.method == method
    assert result.network.width <= width
    assert oracle.error(result, BUMP, DISC, activation) <= 1e-3


@pytest.mark.parametrize("activation", ["siglog", "polar_tanh"])
def test_a_carry_at_a_polar_origin_is_proved(activation):
    result = nw.compile(BUMP, DISC, tol=1e-5, activation=activation, max_width=5)
    assert result.certificate.kind == "proved"
    assert oracle.error(result, BUMP, DISC, activation) <= result.certificate.bound + 1e-6


def test_a_long_chain_of_products_keeps_its_ranges():
    target = "z*exp(60*I*abs(z)**2)"
    result = nw.compile(target, DISC, tol=1e-5, max_width=5, method="circuit")
    assert oracle.error(result, target, DISC, "modrelu", 300) <= 1e-5


def test_more_width_gives_less_depth():
    options = {"tol": 1e-4, "activation": "split_tanh", "method": "ridge"}
    depths = [nw.compile(BUMP, DISC, max_width=w, **options).network.depth for w in (3, 6, 16)]
    assert depths[0] > depths[1] > depths[2]
    shallow = nw.compile(BUMP, DISC, tol=1e-4, activation="split_tanh", max_depth=2)
    assert shallow.network.depth == 2
    assert oracle.error(shallow, BUMP, DISC, "split_tanh") <= 1e-4


@pytest.mark.parametrize("activation", ["modrelu", "electro_optic", "abs_squared", "z*abs(z)**2"])
def test_min_width_is_the_analysis_width(activation):
    result = nw.compile(BUMP, DISC, tol=1e-2, activation=activation, max_width="min")
    assert result.network.width <= nw.analyze(activation).width
    assert oracle.error(result, BUMP, DISC, activation) <= 1e-2


def test_a_callable_is_sampled():
    result = nw.compile(lambda z: z * np.exp(2j * abs(z) ** 2), {"z": nw.Disc(1)}, tol=1e-7)
    assert result.certificate.kind == "sampled"
    assert oracle.error(result, KERR, DISC, "modrelu") <= 1e-7
    with pytest.raises(nw.ToleranceError, match="Give a formula") as caught:
        nw.compile(lambda z: z * z, DISC, tol=1e-4, require_proof=True)
    assert caught.value.best.certificate.kind == "sampled"


def test_the_same_call_gives_the_same_weights():
    first, second = (
        nw.compile(KERR, DISC, tol=1e-3, activation="split_tanh", max_width=3) for _ in range(2)
    )
    for a, b in zip(first.network.layers, second.network.layers, strict=True):
        assert np.array_equal(a[0], b[0]) and np.array_equal(a[1], b[1])


def test_a_miss_gives_the_best_network_and_what_to_relax():
    with pytest.raises(nw.ToleranceError, match=r"raise tol to .*raise max_width") as caught:
        nw.compile(KERR, DISC, tol=1e-13, activation="cardioid", max_width=5, method="circuit")
    assert 1e-13 < oracle.error(caught.value.best, KERR, DISC, "cardioid") < 1e-3


@pytest.mark.parametrize(
    ("target", "activation", "width", "advice"),
    [
        ("conj(z)", "exp(z)", None, "holomorphic.*split_tanh"),
        ("z**2", "modrelu(b=0)", None, "real-affine"),
        ("z**2", "abs", 1, "Theorem 6.4.*max_width=5"),
    ],
)
def test_refusals_teach(target, activation, width, advice):
    with pytest.raises(nw.NotUniversalError, match=advice):
        nw.compile(target, DISC, tol=1e-3, activation=activation, max_width=width)


@pytest.mark.parametrize(
    ("target", "activation", "width"),
    [("z**3-z", "exp(z)", None), ("2*z+1", "modrelu(b=0)", None), ("abs(z)", "abs", 1)],
)
def test_a_limited_activation_builds_what_it_can(target, activation, width):
    result = nw.compile(target, DISC, tol=1e-4, activation=activation, max_width=width)
    assert oracle.error(result, target, DISC, activation.replace("modrelu(b=0)", "z")) <= 1e-4


def test_theorem_6_5_carries_through_a_weierstrass_sum():
    rough = "+".join(f"cos({3**k}*re(z))/{2**k}" for k in range(8))
    activation = f"sin(z)+({rough})*exp(-z)"
    result = nw.compile(BUMP, DISC, tol=1e-2, activation=activation, max_width=3)
    assert result.network.width == 3 and result.network.depth > 3
    assert oracle.error(result, BUMP, DISC, activation) <= 1e-2


def test_calling_checks_shapes_and_the_domain():
    result = nw.compile("z*z", DISC, tol=1e-6)
    assert np.shape(result(0.5j)) == () and abs(result(0.5j) + 0.25) < 1e-6
    assert result(np.zeros(3)).shape == (3,) and result(np.zeros((3, 1))).shape == (3, 1)
    assert result(np.zeros(0)).shape == (0,)
    assert np.isfinite(result(np.exp(1j * np.arange(100)))).all()
    for point in (1.001, np.nan):
        with pytest.raises(nw.InputError, match="outside the domain"):
            result(point)
    assert np.isfinite(result.network(1.001))
