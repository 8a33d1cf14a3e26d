"""What is assumed of each runtime's functions, and what is proved from that."""

from fractions import Fraction

import mpmath as mp
import numpy as np
import oracle
import pytest
from backends import BACKENDS

import netwright as nw
from netwright.arrays import as_pairs
from netwright.model.domain import Domain
from netwright.model.target import Formulas
from netwright.prove.checker import DirectChecker
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.rounding import Arithmetic
from netwright.rigorous.running import activation_error

PRIMITIVE_RANGES = {
    "exp(x)": 80,
    "log(abs(x))": 1e6,
    "log1p(abs(x))": 1e6,
    "sin(x)": 1e4,
    "cos(x)": 1e4,
    "erf(x)": 7,
    "arctan(x)": 1e4,
    "arcsin(x)": 0.999,
    "sqrt(abs(x))": 1e6,
    "abs(x)**1.3": 1e3,
    "arg(z)": 1e3,
}


def on_numpy(network, points, _folder):
    return oracle.run(network.layers, network.activation.name, points)


def check_inaccuracy(name, dtype, reach, folder, count=1500):
    """One unit, on every runtime, against 50 digits and the error that the checker allows it."""
    unit = nw.Network([(np.ones((1, 1), dtype), np.zeros(1, dtype))] * 2, name)
    rng, activation = np.random.default_rng(0), unit.activation
    sizes = np.append(np.geomspace(1e-25, reach, count // 3), rng.uniform(0, min(reach, 9), count))
    turns = (
        np.exp(2j * np.pi * rng.random(len(sizes)))
        if activation.is_complex
        else rng.choice([-1, 1], len(sizes))
    )
    points = (sizes * turns).astype(unit.dtype)[:, None]
    parts = as_pairs(points).T.astype(float, order="C")
    with np.errstate(all="ignore"):
        allowed = activation_error(
            activation, Arithmetic.of(dtype), [IntervalArray(x, x) for x in parts]
        )
    assert np.isfinite(allowed).mean() > 0.8
    formula = oracle.exact_formula(oracle.CATALOGUE.get(name, name))
    with mp.workdps(50):
        true = [
            eval(formula, oracle.MPMATH | dict.fromkeys("xz", mp.mpmathify(p)))
            for p in points[:, 0].tolist()
        ]
        for backend in (*BACKENDS, on_numpy):
            misses = [
                complex(a - b)
                for a, b in zip(backend(unit, points, folder)[:, 0].tolist(), true, strict=True)
            ]
            ratios = np.abs(as_pairs(np.array(misses)[:, None])).max(axis=1) / (allowed + 1e-320)
            assert ratios.max() <= 1, (backend.__name__, ratios.max(), points[ratios.argmax()])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [*oracle.CATALOGUE, *PRIMITIVE_RANGES])
def test_every_runtime_is_as_accurate_as_assumed(name, dtype, tmp_path):
    check_inaccuracy(name, dtype, PRIMITIVE_RANGES.get(name, 60), tmp_path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sum_errs_by_no_more_than_its_bound_in_the_worst_order(dtype):
    """Each small term is just under half a unit of the first, and is lost."""
    values = np.append(1, np.full(300, 0.499 * np.finfo(dtype).eps)).astype(dtype)
    lost = sum(map(Fraction, values.tolist())) - Fraction(float(np.cumsum(values)[-1]))
    arithmetic = Arithmetic.of(dtype)
    assert (
        lost
        <= arithmetic.layer_error(np.ones((1, 301)), np.zeros(1), values[:, None].astype(float))[
            0, 0
        ]
    )
    weight, x = np.random.default_rng(0).uniform(1, 2, (2, 200, 1)).astype(dtype)
    true = np.array([Fraction(float(w)) * Fraction(float(x[0, 0])) for w in weight[:, 0]])
    bound = arithmetic.layer_error(weight.astype(float), np.zeros(200), x[:1].astype(float))[:, 0]
    assert all(abs(true - [Fraction(float(p)) for p in weight[:, 0] * x[0, 0]]) <= bound)


@pytest.mark.parametrize(
    ("target", "domain", "tol", "activation", "dtype", "method"),
    [
        ("exp(x)", {"x": "-2:2"}, 1e-4, "softplus", "float32", "auto"),
        ("exp(2*x)", {"x": "-2:2"}, 1e-2, "gelu", "float32", "circuit"),
        ("cosh(x)", {"x": "-2:2"}, 1e-3, "sigmoid", "float32", "circuit"),
        ("exp(x)", {"x": "-2:2"}, 1e-3, "silu", "float32", "circuit"),
        ("exp(x)", {"x": "-2:2"}, 1e-9, "gelu", "float64", "auto"),
        ("x", {"x": "1000:1001"}, 1e-3, "relu", "float32", "auto"),
        ("x-1000", {"x": "1000:1001"}, 1e-3, "relu", "float32", "auto"),
        ("(x-1000)*y", {"x": "1000:1001", "y": "0:1"}, 1e-2, "relu", "float32", "circuit"),
        ("exp(-x*y)", {"x": "0:1", "y": "1:2"}, 1e-3, "relu", "float32", "circuit"),
        ("z*abs(z)**2", {"z": "disc(1)"}, 1e-2, "split_tanh", "float32", "circuit"),
        ("z*exp(-abs(z)**2)", {"z": "disc(1)"}, 1e-8, "modrelu", "float64", "circuit"),
    ],
)
def test_the_certificate_covers_a_run_on_every_runtime(
    target, domain, tol, activation, dtype, method, tmp_path
):
    result = nw.compile(target, domain, tol=tol, activation=activation, dtype=dtype, method=method)
    points, claim = oracle.draw(domain, 3000), result.certificate
    wanted = oracle.target_values(target, domain, points)
    for backend in BACKENDS:
        values = backend(result, points, tmp_path)
        assert np.abs(values - wanted).max() <= claim.bound + claim.rounding <= tol
        if dtype == "float32":
            wider = [
                [a.astype(np.result_type(a, float)) for a in layer]
                for layer in result.network.layers
            ]
            assert np.abs(values - oracle.run(wider, activation, points)).max() <= claim.rounding


def test_rounding_is_proved_where_there_is_room_and_else_measured():
    domain = {"x": (-8, 8)}
    assert nw.compile("gelu(x)", domain, tol=1e-4).certificate.rounding_kind == "proved"
    tight = nw.compile("gelu(x)", domain, tol=1e-4, dtype="float32").certificate
    assert tight.rounding_kind == "measured" and "measured" in str(tight)


def test_rounding_is_found_where_it_is_magnified():
    layers = [(np.float32([[w]]), np.float32([b])) for w, b in ((1, 0), (1e6, -5e5), (1, 0))]
    with pytest.raises(nw.ToleranceError, match=r"x = 0\.5493|Rounding"):
        nw.verify(
            nw.Network(layers, "tanh"), "tanh(1e6*tanh(x)-5e5)", {"x": (0, 1)}, tol=1e-4, seconds=2
        )


def proved_rounding(layers, activation, ends):
    network = nw.Network([(np.float32([[w]]), np.float32([b])) for w, b in layers], activation)
    goal = Formulas.of("x", Domain.of({"x": ends}))
    return network, DirectChecker(network, goal).least_rounding(1.0)


def test_the_rounding_of_an_input_is_counted():
    """The only product is exact, so the input's own rounding is all that there is."""
    network, bound = proved_rounding([(1, 0), (1, 0)], "relu", (1000, 1001))
    x = np.linspace(1000, 1001, 999)
    assert 0 < np.abs(network(x) - x).max() <= bound


def test_the_rounding_of_an_activation_is_counted():
    """Near 0 the input rounds by far less than the value does."""
    network, bound = proved_rounding([(1, 0), (1, 0)], "exp(x)", (0, 1e-3))
    x = np.linspace(0, 1e-3, 999)
    assert 0 < np.abs(network(x) - np.exp(x)).max() <= bound
