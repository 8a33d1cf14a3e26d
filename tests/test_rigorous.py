"""The arithmetic of the trusted base, against exact fractions and 50 digits."""

import itertools
import math
import operator
from fractions import Fraction

import mpmath as mp
import numpy as np
import oracle
import pytest

import netwright as nw
from netwright.expr import algebra as al
from netwright.expr.parse import parse
from netwright.expr.rewrite import analytic_form
from netwright.model.activation import as_activation
from netwright.model.domain import Domain
from netwright.prove.zonotope import through_corners
from netwright.rigorous import wide
from netwright.rigorous.affine import Rows, pair
from netwright.rigorous.asymptotes import asymptote
from netwright.rigorous.ball import Ball
from netwright.rigorous.continuity import is_continuous
from netwright.rigorous.enclose import enclose
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.pieces import linear_pieces
from netwright.rigorous.ranges import ceiling, local_range
from netwright.rigorous.removable import enclose_cells
from netwright.rigorous.rounding import dot_up, norm_up, up
from netwright.rigorous.subdivide import subdivided
from netwright.rigorous.supremum import grid, supremum
from netwright.rigorous.taylor import TaylorModel, TaylorStack, basis

exact = np.vectorize(Fraction, otypes=[object])


def awkward(rng, *shape, decades=3):
    return rng.standard_normal(shape) * 10 ** rng.uniform(-decades, decades, shape)


def whole(x):
    return exact(x[..., 0]) + exact(x[..., 1])


def graph(formula, names="x"):
    return parse(formula, {name: al.variable(k) for k, name in enumerate(names)}).expr


@pytest.mark.parametrize("decades", [1, 170])
@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul])
def test_intervals_hold_the_exact_result(op, decades):
    ends = np.sort(awkward(np.random.default_rng(0), 2, 2, 400, decades=decades), axis=1)
    with np.errstate(all="ignore"):
        result = op(IntervalArray(*ends[0]), IntervalArray(*ends[1]))
    for a in ends[0]:
        for b in ends[1]:
            true = op(exact(a), exact(b))
            assert all(result.lo <= true) and all(true <= result.hi)


@pytest.mark.parametrize("q", [-3, -1, 2, 5])
def test_interval_powers_hold_the_exact_result(q):
    ends = np.sort(awkward(np.random.default_rng(1), 2, 400), axis=0)
    result = IntervalArray(*ends).power(Fraction(q))
    for x in (*ends, ends.mean(axis=0)):
        assert all(result.lo <= exact(x) ** q) and all(exact(x) ** q <= result.hi)


def polynomial_at(model, cell, t):
    (dimension,), order = t.shape, model.basis.order
    monomials = [
        math.prod(t[list(m)])
        for d in range(order + 1)
        for m in itertools.combinations_with_replacement(range(dimension), d)
    ]
    return sum(Fraction(c) * m for c, m in zip(model.coefficients[:, cell], monomials, strict=True))


def check_models(formula, true, width, order, centres):
    """At exact points of each cell, the function is within the remainder of the polynomial."""
    rng = np.random.default_rng(2)
    inputs = TaylorModel.coordinates(centres - width, centres + width, order)
    (model,) = enclose([graph(formula, "xy") if isinstance(formula, str) else formula], inputs)
    assert np.isfinite(model.remainder).all()
    for cell in range(len(centres)):
        t = exact(rng.choice([-0.999, -0.3, 0.0, 0.7, 0.999], 2))
        point = [
            Fraction(x.coefficients[0, cell]) + Fraction(x.coefficients[1 + k, cell]) * t[k]
            for k, x in enumerate(inputs)
        ]
        value = true(*point)
        assert abs(value - polynomial_at(model, cell, t)) <= model.remainder[cell]
        assert model.range.lo[cell] <= value <= model.range.hi[cell]


@pytest.mark.parametrize(("width", "order"), [(0.1, 1), (0.05, 3), (1e-9, 5)])
@pytest.mark.parametrize(
    "formula",
    ["x+y", "x*y", "x/3-y/7", "(x*y-1)**3*x", "1/(3+x*y)", "abs(x-y)*max(x,y)", "x**2*y**4"],
)
def test_taylor_models_hold_the_exact_result(formula, width, order):
    centres = np.random.default_rng(3).uniform(-1, 1, (150, 2))
    check_models(formula, lambda x, y: eval(formula), width, order, centres)


SMOOTH = [
    "exp",
    "sin",
    "cos",
    "tanh",
    "erf",
    "arctan",
    "softplus",
    "log",
    "log1p",
    "arcsin",
    "sqrt",
]


@pytest.mark.parametrize(("width", "order"), [(0.05, 2), (1e-3, 7)])
@pytest.mark.parametrize("name", SMOOTH)
def test_taylor_models_of_primitives_hold_to_50_digits(name, width, order):
    def true(x, y):
        with mp.workdps(50):
            return Fraction(mp.nstr(oracle.MPMATH[name](mp.mpf(str(x * y))), 50))

    check_models(
        f"{name}(x*y)", true, width, order, np.random.default_rng(4).uniform(0.3, 0.85, (210, 2))
    )


def test_a_stack_of_models_bounds_the_rounding_of_a_layer():
    rng = np.random.default_rng(5)
    coefficients, weight, bias = awkward(rng, 3, 9, 20), awkward(rng, 4, 9), awkward(rng, 4)
    result = TaylorStack(basis(2, 1), coefficients, np.zeros((9, 20))).affine(weight, bias)
    true = np.array([exact(weight) @ exact(c) for c in coefficients])
    true[0] += exact(bias)[:, None]
    assert np.all(abs(true - exact(result.coefficients)).sum(axis=0) <= result.remainder)


def test_double_doubles_keep_their_stated_error():
    rng = np.random.default_rng(6)
    weight, x = (
        awkward(rng, 5, 40),
        wide.add(wide.of(awkward(rng, 40, 3)), wide.of(1e-20 * awkward(rng, 40, 3))),
    )
    sizes = np.abs(weight) @ wide.size(x)
    assert np.all(
        abs(whole(wide.matmul(weight, x)) - exact(weight) @ whole(x)) <= 42 * wide.ERROR * sizes
    )
    sums = whole(wide.cumsum(x))[1:] - np.cumsum(whole(x), axis=0)
    assert np.all(abs(sums) <= 42 * wide.ERROR * np.cumsum(wide.size(x), axis=0))


@pytest.mark.parametrize("symbols", [4, 3000])  # in double-double, and by BLAS
def test_affine_rows_hold_the_exact_result(symbols):
    rng = np.random.default_rng(7)
    radii = pair(np.abs(awkward(rng, symbols)))
    rows = Rows(awkward(rng, 9, symbols), wide.of(awkward(rng, 9)), np.zeros((9, 2)))
    weight, bias = awkward(rng, 9, 9), awkward(rng, 9)

    def check(result, matrix, constant):
        worst = abs(exact(result.matrix) - matrix) @ exact(radii[:, 0]) + abs(
            whole(result.constant) - constant
        )
        assert np.all(worst <= result.remainder[:, 0])
        assert np.all(abs(matrix) @ exact(radii[:, 0]) + abs(constant) <= result.size(radii)[:, 0])

    matrix, constant = exact(rows.matrix), whole(rows.constant)
    check(
        rows.mapped(weight, wide.of(bias), radii),
        exact(weight) @ matrix,
        exact(weight) @ constant + exact(bias),
    )
    check(rows.minus(rows[::-1], radii), matrix - matrix[::-1], constant - constant[::-1])


def test_bounds_of_long_and_tiny_sums_round_upward():
    terms = np.append(1.0, np.full(400_000, 2.0**-53))
    assert dot_up(terms, np.ones(len(terms))) >= 1 + 400_000 * Fraction(1, 2**53)
    assert norm_up([3e-200, 4e-200]) >= 5e-200 and up(1e-200 * 1e-200) > 0


def test_a_product_of_balls_holds_every_product():
    a, b = Ball(1 + 2j, 0.5), Ball(-3j, 0.25)
    turns = np.exp(2j * np.pi * np.arange(90) / 90)
    products = np.outer(a.centre + a.radius * turns, b.centre + b.radius * turns)
    assert np.abs(products - (a * b).centre).max() <= (a * b).radius


@pytest.mark.parametrize("ramp", [(0.0, 1.0), (0.3, 1.0), (-1.0, 1.0)])
@pytest.mark.parametrize("sizes", [(1, 12, 2), (1, 5, 4, 1)])
@pytest.mark.parametrize("steep", [True, False])  # whether the knots round, or only the values
def test_linear_pieces_are_within_their_error_of_the_network(sizes, ramp, steep):
    rng = np.random.default_rng(8)
    layers = [
        (awkward(rng, b, a, decades=1), awkward(rng, b, decades=1))
        for a, b in itertools.pairwise(sizes)
    ]
    layers[0] = 1e6 * layers[0][0], 1e6 * (layers[0][1] - 1e3 * layers[0][0][:, 0])
    if not steep:
        layers[0] = np.ones((sizes[1], 1)), -rng.uniform(990, 1010, sizes[1])
    line, error = linear_pieces(layers, ramp, 990.0, 1010.0)
    knots, values = exact(line.knots), exact(line.values)
    for k in range(len(knots) - 1):
        for share in (Fraction(0), Fraction(1, 10**14), Fraction(1, 3)):
            v = np.array([knots[k] + share * (knots[k + 1] - knots[k])])
            for depth, (weight, bias) in enumerate(layers):
                v = np.where(v > 0, v * Fraction(ramp[1]), v * Fraction(ramp[0])) if depth else v
                v = exact(weight) @ v + exact(bias)
            assert np.all(abs(v - values[k] - share * (values[k + 1] - values[k])) <= error)


@pytest.mark.parametrize("budget", [1, 40, 5000])
def test_a_supremum_is_an_upper_bound_however_its_search_ends(budget):
    domain, spike = Domain.of({"x": (0, 1)}), graph("exp(-((x-0.6137)/1e-7)^2)+sin(40*x)/2")

    def measure(lo, hi):
        (model,) = enclose([spike], TaylorModel.coordinates(lo, hi, 2))
        return model.range.hi, model.coefficients[0] - model.remainder

    found = supremum(measure, domain, grid(domain, 2), lambda seen: seen + 0.01, budget=budget)
    assert found.upper >= 1 + math.sin(40 * 0.6137) / 2


@pytest.mark.parametrize(
    ("formula", "lo", "hi", "continuous"),
    [
        ("tan(x)", 1.5, 1.6, False),
        ("tan(x)", 1.0, 1.5, True),
        ("where(x>0,1,0)-where(x>0,0.5,0)", -1, 1, False),
        ("where(x>0,x,exp(x)-1)", -1, 1, True),
        ("where(x>0,x/sin(x+pi),0)", -1, 1, False),
        ("where(x>1,1/x,1)", -0.5, 0.5, True),
        ("where(sqrt(x)>0,0,x)+floor(x)", 0.5, 1.5, False),
        ("atan(1/x)+atan(x)", -1, 1, False),
        ("log(x)", -2, -1, False),
    ],
)
def test_continuity_is_claimed_only_where_it_holds(formula, lo, hi, continuous):
    cell = TaylorModel.coordinates(np.array([[lo]], float), np.array([[hi]], float), 2)
    assert is_continuous([graph(formula)], cell)[0] == continuous


def test_no_limit_is_taken_across_a_pole():
    cell, quotient = np.array([[1.5707], [1.5709]]), graph("x/(tan(x)+1000000*x)")
    (model,) = enclose_cells((quotient,), Domain.of({"x": (-1, 2)}), cell[:1], cell[1:], 3)
    assert model.range.magnitude[0] == np.inf  # the denominator has a zero here


def test_a_range_is_that_of_the_operand_that_is_read():
    found = local_range(al.parts(al.variable(1, False))[0], (nw.Disc(1), nw.Disc(100)))
    assert found.lo[0] <= -100 and found.hi[0] >= 100


@pytest.mark.parametrize("width", [0.3, 1e-13])  # where the bands count, and where rounding does
@pytest.mark.parametrize("ramp", [(0.0, 1.0), (0.25, 1.0), (-1.0, 1.0)])
def test_a_zonotope_holds_the_exact_network(ramp, width):
    rng = np.random.default_rng(9)
    sizes, centres = itertools.pairwise((2, 3, 2, 1)), rng.uniform(-1, 1, (60, 2))
    layers = [(rng.standard_normal((b, a)), rng.standard_normal(b) / 2) for a, b in sizes]
    inputs = TaylorModel.coordinates(centres - width, centres + width, 2)
    (model,), _ = through_corners(layers, ramp, inputs)
    for cell, t in itertools.product(range(60), exact([[1, 1], [-1, 1], [0, 0], [-1, -0.5]])):
        v = np.array([polynomial_at(x, cell, t) for x in inputs])
        for depth, (weight, bias) in enumerate(layers):
            v = np.where(v > 0, v * Fraction(ramp[1]), v * Fraction(ramp[0])) if depth else v
            v = exact(weight) @ v + exact(bias)
        assert abs(v[0] - polynomial_at(model, cell, t)) <= model.remainder[cell]


@pytest.mark.parametrize("end", [-9.0, 9.0])
@pytest.mark.parametrize(
    "formula", ["tanh(x)", "softplus(x)", "silu(2*x)", "gelu(x)", "arctan(x)", "sqrt(1+x**2)"]
)
def test_an_asymptote_holds_to_50_digits(formula, end):
    slope, rest = asymptote(graph(formula), end)
    with mp.workdps(50):
        for x in (mp.mpf(end) * factor for factor in (1, 1.1, 3, 1e3, 1e12)):
            gap = eval(formula, oracle.MPMATH | {"x": x}) - mp.mpf(str(slope)) * x
            assert rest.lo[0] - 1e-35 <= gap <= rest.hi[0] + 1e-35


@pytest.mark.parametrize("width", [0.2, 1e-3])
def test_the_smooth_form_of_polar_tanh_holds_to_50_digits(width):
    def true(x, y):
        with mp.workdps(50):
            size = mp.hypot(mp.mpf(str(x)), mp.mpf(str(y)))
            return Fraction(mp.nstr(mp.tanh(size) / size, 50)) * x

    centres = np.random.default_rng(10).uniform(-5, 5, (150, 2)) * width
    check_models(analytic_form(as_activation("polar_tanh").graph)[0], true, width, 4, centres)


@pytest.mark.parametrize("regions", [["-1:1"] * 3, ["disc(1)", "0:1"]])
@pytest.mark.parametrize("order", [3, 6])
def test_a_subdivided_bound_holds_in_the_domain(regions, order):
    rng, domain = np.random.default_rng(11), Domain.of(dict(zip("abc", regions, strict=False)))
    (lo, hi), shape = grid(domain, 7)[:2], basis(3, order)
    terms = rng.standard_normal((shape.degrees.size, len(lo))) / 4.0 ** shape.degrees[:, None]
    terms[0] /= 8
    terms[-1] = 0.1  # with order 6, it is a term that is dropped
    model = TaylorModel.make(shape, terms.copy(), np.full(len(lo), 0.05))
    bounds, largest = subdivided([model], domain, lo, hi, 0.95), np.zeros(len(lo))
    for t in itertools.product(np.linspace(-1, 1, 5), repeat=3):
        point = (lo + hi) / 2 + (hi - lo) / 2 * t
        values = np.prod(np.array(t)[:, None] ** shape.exponents, axis=0) @ terms
        inside = np.hypot(*point.T[:2]) <= 1 if len(regions) == 2 else True
        largest = np.maximum(largest, (np.abs(values) + 0.05) * inside)
    assert np.all(largest <= bounds)
    assert np.any((bounds <= 0.95) & (model.range.magnitude > 0.95))


@pytest.mark.parametrize(
    ("formula", "largest", "sharp"),
    [("x/(x+y)", 0.999, True), ("x/(x+y-0.0015)", 2.0, False), ("x/(x-y/2000)", 2.0, False)],
)
def test_a_ceiling_drops_only_positive_terms(formula, largest, sharp):
    found = ceiling(graph(formula, "xy"), Domain.of({"x": (1e-3, 1), "y": (1e-3, 1)}))
    assert found >= largest * (1 - 1e-9) and (found < 1.001) == sharp


@pytest.mark.parametrize("op", ["tanh", "erf"])
def test_a_level_function_is_bounded_beyond_where_it_rounds_to_1(op):
    found = IntervalArray(np.array([-1e9, 25.0]), np.array([-25.0, 1e9])).increasing(op)
    assert found.lo[0] <= -1 < found.hi[0] and found.lo[1] < 1 <= found.hi[1]
