import itertools

import numpy as np
import oracle
import pytest

import netwright as nw

BOX = {"x": (-1, 1), "y": (0, 2)}
HARD = ("III.9.52", "I.26.2", "I.8.14", "I.29.16", "I.30.5")
MOST_UNITS = {"I.6.2": 1522 * 2 / 3, "I.9.18": 2333 * 2 / 3}


@pytest.mark.parametrize("part", range(4))
def test_feynman_formulas(part):
    """A quarter at 1e-6, the hard ones among them; `make bench` sweeps them all."""
    formulas = list(oracle.feynman(oracle.data_file("FeynmanEquations.csv")))
    chosen = [f for k, f in enumerate(formulas) if k % 5 == 0 or f[0] in (*HARD, *MOST_UNITS)]
    for name, formula, domain, size in chosen[part::4]:
        result = nw.compile(formula, domain, tol=1e-6 * size)
        assert oracle.error(result, formula, domain, "relu", 1000) <= 1e-6 * size, name
        assert result.certificate.kind == "proved" or name in HARD, name
        assert result.network.units <= MOST_UNITS.get(name, np.inf)


def test_a_product_takes_few_units():
    domain = {"x": (1, 5), "y": (1, 5)}
    result = nw.compile("x*y", domain, tol=25e-6)
    assert result.network.units <= 45 and result.certificate.kind == "proved"
    assert oracle.error(result, "x*y", domain, "relu") <= 25e-6


@pytest.mark.parametrize(
    "activation", ["tanh", "silu", "gelu", "x**2", "sigmoid", "softplus", "relu"]
)
def test_real_activations_at_width_n_plus_m_plus_2(activation):
    result = nw.compile("sin(x*y)", BOX, tol=1e-5, activation=activation, max_width=5)
    assert result.network.width <= 5
    assert oracle.error(result, "sin(x*y)", BOX, activation) <= 1e-5


@pytest.mark.parametrize(("target", "depth"), [("x*y", 2), ("x*y", 3), ("sin(x*y)", 3)])
def test_a_depth_limit_trades_layers_for_units(target, depth):
    result = nw.compile(target, BOX, tol=3e-5, max_depth=depth)
    assert result.network.depth <= depth and result.certificate.kind == "proved"
    assert oracle.error(result, target, BOX, "relu") <= 3e-5


def test_corners_are_exact_with_relu():
    target = "max(abs(x-y), min(x, 0.3*y))"
    result = nw.compile(target, BOX, tol=1e-12)
    assert result.network.units < 16 and result.certificate.kind == "proved"
    assert oracle.error(result, target, BOX, "relu") <= 1e-12


@pytest.mark.parametrize(
    ("target", "domain", "tol"),
    [
        ("1/(1+x*x-x*y+y*y)", BOX, 1e-6),
        ("x**y", {"x": (1, 3), "y": (-1, 2)}, 1e-5),
        ("6.674e-11*m/r**2", {"m": (1e24, 6e24), "r": (6e6, 4e7)}, 1e-5),
        ("exp(x*y); x*y+sin(x*y)", BOX, 1e-7),
        ("where(x>y,(x-y)**2,0)", BOX, 1e-5),
        ("sign(log(3))*x*y", BOX, 1e-5),
        ("sign(y+1)*exp(x)*x", BOX, 1e-5),
        (
            "+".join(f"sin(v{k}*v{k + 1})" for k in range(29)),
            {f"v{k}": (0, 1) for k in range(30)},
            1e-3,
        ),
    ],
)
def test_circuits_are_proved(target, domain, tol):
    result = nw.compile(target, domain, tol=tol)
    assert result.certificate.kind == "proved"
    assert oracle.error(result, target, domain, "relu", 1000) <= tol


@pytest.mark.parametrize("target", ["abs(x*x*y)*y", "abs(x-0.3*y)*y", "sin(x*y/1e3)"])
def test_smooth_activations_prove_straight_and_cornered_nodes(target):
    result = nw.compile(target, BOX, tol=1e-5, activation="sigmoid")
    assert result.certificate.kind == "proved"
    assert oracle.error(result, target, BOX, "sigmoid") <= 1e-5


def test_branches_that_join_up_need_no_jump():
    target = "where(x>y,exp(x),exp(y)*cos(x-y))"
    assert oracle.error(nw.compile(target, BOX, tol=1e-5), target, BOX, "relu") <= 1e-5


def test_callables_of_a_few_dimensions():
    domain = dict.fromkeys("abc", (0, 1))
    result = nw.compile(lambda a, b, c: np.exp(-a * b) + c * a, domain, tol=1e-3)
    assert oracle.error(result, "exp(-a*b)+c*a", domain, "relu") <= 1e-3
    with pytest.raises(nw.InputError, match="as a formula"):
        nw.compile(lambda *x: sum(x), dict.fromkeys("abcdefghk", (0, 1)), tol=1e-3)


def random_network(activation, sizes, seed=0):
    rng, layers = np.random.default_rng(seed), []
    for columns, rows in itertools.pairwise(sizes):
        both = rng.standard_normal((rows, columns + 1)) / columns**0.5
        if "z" in oracle.CATALOGUE[activation]:
            both = both + 1j * rng.standard_normal(both.shape) / columns**0.5
        layers.append((both[:, 1:], both[:, 0]))
    return nw.Network(layers, activation)


@pytest.mark.parametrize(
    ("activation", "sizes", "region", "tol", "width"),
    [
        ("split_tanh", (2, 200, 2), "disc(1)", 1e-8, 5),
        ("modrelu", (1, 30, 1), "disc(2)", 1e-8, 3),
        ("relu", (3, 100, 2), "-1:1", 1e-10, 6),
        ("tanh", (2, 40, 1), "0:3", 1e-8, 4),
        ("abs", (1, 20, 1), "disc(1)", 1e-4, 5),
        ("relu", (1, 8, 8, 1), "-2:2", 1e-6, 3),
    ],
)
def test_narrow_stays_within_tol_of_the_original(activation, sizes, region, tol, width):
    wide, domain = random_network(activation, sizes), dict.fromkeys("uvw"[: sizes[0]], region)
    result, points = nw.narrow(wide, domain, tol=tol), oracle.draw(domain)
    assert result.network.width <= width
    ours, theirs = (oracle.run(n.layers, activation, points) for n in (result.network, wide))
    assert np.linalg.norm(ours - theirs, axis=1).max() <= tol
    assert nw.verify(result).kind == result.certificate.kind


@pytest.mark.parametrize(
    ("formula", "names", "tol"),
    [("exp(-a*b)*sin(2*c+a)", "abc", 1e-4), ("a*b*c+sin(d+f)/(2+g)+h*k", "abcdfghk", 1e-3)],
)
def test_a_smooth_callable_is_called_few_times(formula, names, tol):
    calls, domain = [], dict.fromkeys(names, (0, 1))

    def costly(*values):
        calls.append(np.size(values[0]))
        return oracle.value(formula, **dict(zip(names, values, strict=True)))

    result = nw.compile(costly, domain, tol=tol)
    assert sum(calls) < 5000
    assert oracle.error(result, formula, domain, "relu", 20_000) <= result.certificate.total <= tol


def test_a_callable_that_no_polynomial_follows_is_sampled_densely():
    formula, domain = (
        "abs(x-y)+relu(x-0.9)",
        dict.fromkeys("xy", (0, 1)),
    )
    result = nw.compile(lambda x, y: oracle.value(formula, x=x, y=y), domain, tol=2e-2)
    assert oracle.error(result, formula, domain, "relu", 20_000) <= 2e-2


@pytest.mark.parametrize(("formula", "ends"), [("x*y", (2, 2)), ("exp(I*x*y)", (0, 1))])
def test_a_callable_may_have_a_fixed_variable_or_complex_values(formula, ends):
    domain, activation = {"x": ends, "y": (0, 1)}, "split_tanh" if "I" in formula else "relu"
    result = nw.compile(
        lambda x, y: oracle.value(formula, x=x, y=y), domain, tol=1e-4, activation=activation
    )
    assert oracle.error(result, formula, domain, activation) <= 1e-4
