"""Special functions, SymPy, wide ranges, and the identities that circuits may follow."""

import re

import mpmath as mp
import numpy as np
import oracle
import pytest
import sympy
from backends import BACKENDS
from scipy import special

import netwright as nw
from netwright import progress
from netwright.approximate.circuit import build
from netwright.driver import loop, trial
from netwright.expr.evaluate import evaluate
from netwright.model.domain import Domain
from netwright.model.target import Formulas
from netwright.rigorous.identities import as_lengths, hinged, settled, through_logarithms
from netwright.rigorous.removable import enclose_cells

FUNCTIONS = {
    "atan2(x,0.5-x)": lambda x: mp.atan2(x, 0.5 - x),
    "hypot(x,2)": lambda x: mp.hypot(x, 2),
    "pow(x,x)": lambda x: x**x,
    "clip(x,0.25,0.5)": lambda x: min(max(x, 0.25), 0.5),
    "log2(x)+log10(x)": lambda x: mp.log(x, 2) + mp.log10(x),
    "exp2(x)+expm1(x)+log1p(x)": lambda x: 2**x + mp.expm1(x) + mp.log1p(x),
    "cbrt(x-0.5)": lambda x: mp.sign(x - 0.5) * mp.cbrt(abs(x - 0.5)),
    "erfc(3*x)": lambda x: mp.erfc(3 * x),
    "asinh(20*x-10)": lambda x: mp.asinh(20 * x - 10),
    "acosh(1+x)+atanh(x)": lambda x: mp.acosh(1 + x) + mp.atanh(x),
    "erfinv(2*x-1)": lambda x: mp.erfinv(2 * x - 1),
    "lgamma(5*x)": lambda x: mp.loggamma(5 * x),
    "digamma(5*x)+trigamma(5*x)": lambda x: mp.psi(0, 5 * x) + mp.psi(1, 5 * x),
    "j0(20*x)+j1(20*x-9)": lambda x: mp.j0(20 * x) + mp.j1(20 * x - 9),
    "(exp(x-0.5)-1)/(x-0.5)": lambda x: mp.expm1(x - 0.5) / (x - 0.5),
    "(1-cos(4*x-2))/(4*x-2)^2": lambda x: (1 - mp.cos(4 * x - 2)) / (4 * x - 2) ** 2,
}


@pytest.mark.parametrize("formula", FUNCTIONS)
def test_a_function_is_proved_and_its_enclosures_hold(formula):
    truth, rng = FUNCTIONS[formula], np.random.default_rng(0)
    result, x = nw.compile(formula, {"x": (0.1, 0.9)}, tol=1e-3), rng.uniform(0.1, 0.9, 60)
    assert (
        np.abs(result(x) - [float(truth(mp.mpf(v))) for v in x]).max() <= result.certificate.total
    )
    goal, half = result.problem.goal, np.geomspace(1e-7, 0.09, len(x))
    (model,) = enclose_cells(goal.graph, goal.domain, (x - half)[:, None], (x + half)[:, None], 3)
    for t in (-0.999, 0.3, 0.999):
        with mp.workdps(40):
            wanted = np.array([float(truth(mp.mpf(v))) for v in x + t * half])
        found = np.polynomial.polynomial.polyval(t, model.coefficients)
        assert np.all(np.abs(found - wanted) <= model.remainder + 1e-13 * (1 + abs(wanted)))


def test_a_special_function_is_no_activation():
    with pytest.raises(nw.InputError, match="j0"):
        nw.compile("x", {"x": (0, 1)}, tol=0.1, activation="j0(x)")


def test_a_sympy_expression_is_a_target():
    x, y = sympy.symbols("x y")
    bend = sympy.Piecewise((x**2, x < y), (y * x, True))
    target = sympy.Abs(sympy.E**-x - sympy.Rational(1, 3)) * sympy.pi + bend - 0.25 * sympy.sqrt(y)
    result, points = (
        nw.compile(target, {x: (0, 1), y: (1 / 2, 1)}, tol=1e-3),
        oracle.draw({"x": (0, 1), "y": (0.5, 1)}),
    )
    assert result.certificate.kind == "proved"
    assert np.abs(result(points)[:, 0] - sympy.lambdify((x, y), target)(*points.T)).max() <= 1e-3


SOFTMAX = "; ".join(f"exp({v})/(exp(a)+exp(b)+exp(c)+exp(d))" for v in "abcd")
REWRITTEN = [
    ("min(x,1)*y+abs(y-3)*relu(x)", "x=2:3;y=0:1", 1e-3),
    ("a*x^2", "a=9:9;x=0:1", 1e-3),
    ("R*S/(R+S)", "R=10:1e6;S=10:1e6", 40),
    ("(x-1)*x/(1e-5+x+y^2)", "x=1e-5:2;y=1e-3:1", 1e-3),
    (SOFTMAX, "a=-8:8;b=-8:8;c=-8:8;d=-8:8", 1e-3),
    ("where(x>y,exp(x),exp(y)*cos(x-y))", "x=-1:1;y=0:2", 1e-4),
    ("where(d<g-1,(g-1)*d-d^2/2,(g-1)^2/2)", "d=0:5;g=1:5", 1e-4),
]


@pytest.mark.parametrize(("formula", "text", "tol"), REWRITTEN)
def test_a_rewritten_formula_is_proved(formula, text, tol):
    domain = oracle.domain_of(text)
    result = nw.compile(formula, domain, tol=tol)
    assert oracle.error(result, formula, domain, "relu", 500) <= result.certificate.total <= tol


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        *(case[:2] for case in REWRITTEN),
        ("where(x>y,1+x,y)", "x=0:1;y=0:1"),  # it jumps
        ("where(x>y,sqrt(abs(x-y)),0)", "x=0:1;y=0:1"),  # it joins with an infinite slope
        ("abs(1-2*exp(-1e8*(x-0.3)^2))*y", "x=0.29:0.3;y=0:1"),  # its sign changes narrowly
        ("(1-2*exp(-1e8*(x-0.3)^2))*y/(y+x-0.28999)", "x=0.29:0.3;y=1e-6:1"),
        ("where(3*x<1,exp(3*x),e*(2-3*x))", "x=-1:1"),
        ("where(3*x<1,exp(3*x),2-3*x)", "x=-1:1"),  # it jumps
        ("sqrt(x**2-2*x*y*cos(t)+y**2)", "x=1:5;y=1:5;t=-4:4"),
        ("sqrt(x**2-3*x*y+y**2)", "x=3:5;y=0:1"),  # its last square has a minus sign
    ],
)
def test_an_identity_keeps_every_value(formula, text):
    given = oracle.domain_of(text)
    goal, points = Formulas.of(formula, Domain.of(given)), oracle.draw(given, 20_000)
    wanted = oracle.target_values(formula, given, points)
    for identity in (settled, hinged, as_lengths, through_logarithms):
        found = evaluate(identity(goal.exprs, goal.domain), list(points.T))
        assert np.allclose(found, wanted, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("formula", "ends", "options", "truth"),
    [
        ("erf(x)", (-60, 60), {"tol": 1e-4, "dtype": "float32"}, special.erf),
        ("gelu(x)", (-8, 8), {"tol": 1e-5, "dtype": "float32"}, lambda x: x * special.ndtr(x)),
        ("log(x)", (1e-30, 0.5), {"tol": 1e-2}, np.log),
        ("(exp(x)-1)/x", (-0.004, 0.004), {"tol": 1e-10}, special.exprel),
        ("log(1+exp(x))", (-800, 800), {"tol": 1e-4}, lambda x: np.logaddexp(x, 0)),
    ],
)
def test_hard_ranges_of_one_variable(formula, ends, options, truth):
    result, x = nw.compile(formula, {"x": ends}, **options), np.linspace(*ends, 100_001)
    assert np.abs(result(x) - truth(x)).max() <= options["tol"]


def test_a_domain_cannot_be_one_point():
    with pytest.raises(nw.InputError, match="single point"):
        nw.compile("a^2", {"a": (9, 9)}, tol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["softplus", "gelu", "silu", "elu"])
def test_a_smooth_rectifier_makes_corners(activation, dtype, tmp_path):
    target, domain = "max(a*b,abs(a-0.3))", {"a": "0:1", "b": "-1:1"}
    result = nw.compile(target, domain, tol=2e-4, activation=activation, dtype=dtype)
    points = oracle.draw(domain)
    for backend in BACKENDS:
        misses = backend(result, points, tmp_path) - oracle.target_values(target, domain, points)
        assert np.abs(misses).max() <= result.certificate.total
    nw.save(result, tmp_path / "f.npz")
    assert nw.verify(nw.load(tmp_path / "f.npz")).kind == "proved"


@pytest.mark.parametrize(
    ("target", "text", "tol", "most_units"),
    [
        ("R*S/(R+S)", "R=10:1e6;S=10:1e6", 0.4, 2000),
        ("x/(x+y)", "x=1e-6:1;y=1e-6:1", 1e-6, 2000),
        ("sqrt((a-b)**2+(c-d)**2)", "a=1:5;b=1:5;c=1:5;d=1:5", 5e-9, 200),
        ("sqrt(a**2+b**2-2*a*b*cos(t))", "a=1:5;b=1:5;t=-4:4", 1e-6, 2000),
        ("a/(exp(a*b)-1)", "a=0.01:5;b=0.1:1", 1e-7, 5000),
    ],
)
def test_a_node_near_a_pole_or_a_root_stays_small(target, text, tol, most_units, tmp_path):
    domain = oracle.domain_of(text)
    result = nw.compile(target, domain, tol=tol)
    assert oracle.error(result, target, domain, "relu", 1000) <= result.certificate.total <= tol
    assert result.network.units < most_units
    nw.save(result, tmp_path / "f.npz")
    assert nw.verify(nw.load(tmp_path / "f.npz")).kind == "proved"


def test_sines_make_a_corner():
    target, domain = "y*where(x<0.3,(x-0.3)**2,x-0.3)", {"x": "0:1", "y": "0:1"}
    result = nw.compile(target, domain, tol=1e-5, activation="sin")
    assert oracle.error(result, target, domain, "sin", 1000) <= result.certificate.total <= 1e-5


def test_infinite_slopes_at_the_edge_are_proved():
    target, domain = "sqrt(x)*sqrt(y)", {"x": "0:5", "y": "0:3"}
    assert oracle.error(nw.compile(target, domain, tol=1e-6), target, domain, "relu") <= 1e-6


@pytest.mark.parametrize("limit", [{"max_depth": 2}, {"max_width": 2}])
def test_a_limit_that_no_circuit_fits_is_refused_from_a_rough_build(limit, monkeypatch):
    asked, fit = [], build.fit_unary

    def counted(neuron, g, region, tol, *rest):
        asked.append(tol)
        return fit(neuron, g, region, tol, *rest)

    monkeypatch.setattr(build, "fit_unary", counted)
    domain = {"x": "-1:1", "y": "0:1", "w": "1:2"}
    with pytest.raises(nw.ToleranceError, match=f"raise {next(iter(limit))}"):
        nw.compile("max(sin(3*x),y)*log(w)", domain, tol=1e-8, activation="tanh", **limit)
    assert min(asked) > 1e-5


@pytest.mark.parametrize(
    ("target", "text", "options"),
    [
        ("(z-50)/(z+50)", "z=rectangle(1-200j,500+200j)", {"tol": 1e-3, "method": "circuit"}),
        ("1/(1+I*f/16)", "f=1:1000", {"tol": 1e-4, "activation": "kerr", "max_width": "min"}),
        (
            "sqrt(x**2+y**4)",
            "x=-1:1;y=0:1",
            {"tol": 4e-5, "activation": "sigmoid", "method": "circuit"},
        ),
    ],
)
def test_a_pole_or_root_at_the_edge_is_proved_without_corners(target, text, options):
    domain, activation = oracle.domain_of(text), options.get("activation", "modrelu")
    result = nw.compile(target, domain, **options)
    assert oracle.error(result, target, domain, activation, 1000) <= options["tol"]


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("max(abs(x-0.8),y)-y**3/2", {"tol": 4e-15}),
        ("min(x,0.7)*tanh(4*y)", {"tol": 5e-7, "dtype": "float32"}),
        ("x*exp(y)", {"tol": 1e-13, "activation": "softplus"}),
    ],
)
def test_the_tolerance_that_a_refusal_names_is_met(target, options):
    domain = {"x": "0:1", "y": "-1:1"}
    with pytest.raises(nw.ToleranceError) as caught:
        nw.compile(target, domain, method="circuit", **options)
    tol = float(re.search(r"raise tol to ([^,]+),", str(caught.value))[1])
    result = nw.compile(target, domain, method="circuit", **options | {"tol": tol})
    assert oracle.error(result, target, domain, options.get("activation", "relu"), 1000) <= tol


@pytest.mark.parametrize(
    ("target", "text"), [("1/x", "x=1:1000"), ("3/(2-x)", "x=2.1:40"), ("1/(x-1)", "x=-50:0.5")]
)
def test_a_reciprocal_from_squares_is_small_and_narrow(target, text):
    domain, options = oracle.domain_of(text), {"tol": 1e-7, "max_width": 6, "method": "circuit"}
    result = nw.compile(target, domain, activation="abs_squared", **options)
    assert oracle.error(result, target, domain, "abs_squared", 1000) <= 1e-7
    assert result.network.units <= 100  # a polynomial, term by term, takes hundreds


def test_a_default_width_whose_carries_miss_by_far_is_left_at_once(monkeypatch):
    widths, judge = [], loop.judge

    def counted(candidate, request):
        widths.append(candidate.network.width)
        return judge(candidate, request)

    monkeypatch.setattr(loop, "judge", counted)
    domain = oracle.domain_of("z=rectangle(1-200j,500+200j)")
    nw.compile("(z-50)/(z+50)", domain, tol=1e-6, activation="abs_squared", method="circuit")
    assert widths[0] <= 9 < widths[1]


def test_time_that_runs_out_in_a_proof_is_not_called_a_miss(monkeypatch):
    judge = loop.judge

    def unproved(candidate, request):
        monkeypatch.setattr(loop, "judge", interrupted)
        return judge(candidate, request)

    def interrupted(*_):
        raise progress.TimeUpError

    monkeypatch.setattr(loop, "judge", unproved)
    monkeypatch.setattr(trial, "checkers", lambda *_: ())
    with pytest.raises(nw.ToleranceError, match=r"Time ran out .* its proof is missing"):
        nw.compile("x*y", {"x": (0, 1), "y": (0, 1)}, tol=1e-6, seconds=60)


def test_outputs_that_share_more_values_than_the_width_holds_build_them_twice():
    targets = ["+".join(f"{f}(x*(y+{k}/9))" for k in range(9)) for f in ("sin", "cos")]
    domain = {"x": "0:1", "y": "0:1"}
    result = nw.compile(targets, domain, tol=1e-5, max_width=10, method="circuit")
    assert oracle.error(result, targets, domain, "relu", 200) <= 1e-5
    assert result.network.units < 20_000  # the shallow circuits, tried next, are far larger
