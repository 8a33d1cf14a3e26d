"""Inputs that stand for kinds of silently wrong result."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import flint
import numpy as np
import oracle
import pandas
import pytest
from backends import build_c

import netwright as nw
from netwright.driver.request import Candidate
from netwright.driver.trial import Trial

SQUARE, CUBE = dict.fromkeys("xy", (-1, 1)), dict.fromkeys("xyw", (0, 1))
STEP = "abs(x-0.000001234)<1e-16"
PEAK = "x*y+exp(-((x-0.3)^2+(y-0.6)^2+(w-0.7)^2)/{})"


@pytest.mark.parametrize(
    ("target", "domain", "point", "options"),
    [
        (
            "sin(x)+exp(-abs(x/(tan(x)+1000000*x)))",
            {"x": (-1, 2)},
            [1.570796963414411],
            {"tol": 1e-2},
        ),
        ("1e-170*x*y", SQUARE, [0.31, 0.77], {"tol": 1e-173}),
        (
            "x*y*w",
            dict.fromkeys("xyw", (-1, 1)),
            [0.5, 0.646971392, 0.5],
            {
                "tol": 1e-3,
                "method": "circuit",
                "activation": f"tanh(x)+where({STEP},1,0)-where({STEP},0.5,0)",
            },
        ),
        (
            "x**2",
            {"x": (-1, 1)},
            [-1.0],
            {"tol": 1e-3, "activation": "where(x>0,x,2e16*(1-cos(1e-8))*x)"},
        ),
        (PEAK.format("1e-8"), CUBE, [0.3, 0.6, 0.7], {"tol": 1e-8, "require_proof": False}),
        (
            PEAK.format("1e-5"),
            CUBE,
            [0.3, 0.6, 0.7],
            {"tol": 1e-2, "max_depth": 2, "require_proof": False},
        ),
    ],
)
def test_a_result_is_right_at_the_hidden_point_or_is_refused(target, domain, point, options):
    try:
        result = nw.compile(target, domain, seconds=6, **options)
    except (nw.ToleranceError, nw.NotUniversalError) as error:
        assert "1e-170" not in target, error
        return
    layers, activation = result.network.layers, options.get("activation", "relu")
    error = oracle.exact_error(
        layers, activation, target.replace("^", "**"), domain, np.array(point)
    )
    assert error <= result.certificate.bound <= options["tol"]


def test_an_unproved_formula_is_refused_unless_that_is_allowed():
    arguments = "where(x**3>y**3,x,y)*a*b*c", dict.fromkeys("xyabc", (1, 2))
    with pytest.raises(nw.ToleranceError, match="require_proof=False") as caught:
        nw.compile(*arguments, tol=1e-3, method="circuit")
    assert caught.value.best.certificate.kind == "sampled"
    result = nw.compile(*arguments, tol=1e-3, method="circuit", require_proof=False)
    assert result.certificate.kind == "sampled" and oracle.error(result, *arguments, "relu") <= 1e-3


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("cases/forged/*")), ids=lambda f: f.stem
)
def test_a_file_with_a_false_claim_opens_and_is_rejected(file):
    loaded = nw.load(file)
    assert loaded.certificate.kind == "proved"
    with pytest.raises(nw.ToleranceError):
        nw.verify(loaded, seconds=1)


def test_a_stored_rounding_is_checked_too():
    result = nw.compile("x*y", SQUARE, tol=1e-3, dtype="float32")
    assert result.certificate.rounding_kind == "proved"
    claim = replace(result.certificate, rounding=result.certificate.rounding / 100)
    with pytest.raises(nw.ToleranceError, match=r"unproved|false"):
        nw.verify(replace(result, certificate=claim), seconds=0.5)


def test_no_certificate_contradicts_its_own_measurement():
    result = nw.compile("exp(x)", {"x": (0, 1)}, tol=1e-3)
    trial = Trial(Candidate(result.network, "piecewise"), result.problem)
    trial.bound = trial.total = 1e-6  # as a fault in the checker would leave them
    certificate = trial.certificate(1e-3)
    assert certificate.kind == "sampled" and "contradicts" in certificate.reason


def test_a_wide_range_is_sampled_by_decades():
    result = nw.compile(lambda f: np.exp(-(((f - 1e3) / 100) ** 2)), {"f": (1, 1e9)}, tol=1e-2)
    assert abs(result(1e3) - 1) <= 1e-2


@pytest.mark.parametrize(
    ("activation", "verdict", "words"),
    [
        ("relu(x-1)-relu(1-x)", "not universal", "affine"),
        ("max(x,1)+min(x,1)", "not universal", "affine"),
        ("relu(re(z)-1)-relu(1-re(z))+I*im(z)", "not universal", "affine|is holomorphic"),
        ("x+where(x>1000,1,0)-where(x>1000,5,0)", "hypotheses not met", "jumps"),
        ("x+1/(x-300)", "hypotheses not met", "unbounded near x = 300"),
    ],
)
def test_verdicts_hold_at_kinks_and_far_out(activation, verdict, words):
    analysis = nw.analyze(activation)
    assert analysis.verdict == verdict and re.search(words, analysis.reason)


def test_a_coefficient_may_be_zero_in_disguise():
    assert nw.analyze("z^2+conj(z)+sin(pi)*abs(z)^4").polyharmonic_order == 1


def test_slack_belongs_to_the_nearer_end(tmp_path):
    result = nw.compile("log(f)", {"f": (10, 1e9)}, tol=1e-2, dtype="float32")
    with pytest.raises(nw.InputError, match="outside the domain"):
        result(-200.0)
    library = build_c(result, tmp_path)
    assert [library.net_in_domain(np.float32([x]).ctypes) for x in (-200, 9.9, 10, 1e9)] == [
        0,
        0,
        1,
        1,
    ]


def test_names_decide_the_order_of_columns_and_arguments():
    frame = pandas.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    fitted = nw.fit(frame, frame["a"] - 2 * frame["b"])
    assert np.allclose(fitted(frame[["b", "a"]])[:, 0], frame["a"] - 2 * frame["b"], atol=1e-3)
    with pytest.raises(nw.InputError, match="named b"):
        fitted(frame.rename(columns={"b": "c"}))
    current = nw.compile(lambda V, R: V / R, {"R": (1, 2), "V": (3, 5)}, tol=1e-3)
    assert abs(current([2, 4])[0] - 2) <= 1e-3


@pytest.mark.parametrize(
    ("target", "activation"), [("sinc(x)", None), ("cot(x)", None), ("x", "selu")]
)
def test_no_hint_names_a_different_function(target, activation):
    with pytest.raises(nw.InputError, match="Unknown") as caught:
        nw.compile(target, {"x": (1, 2)}, tol=1e-3, activation=activation)
    assert "you mean" not in str(caught.value)


def test_two_threads_compile_at_once():
    def build(k):
        target = f"erf(x*{k + 1}/3)*y"
        result = nw.compile(target, SQUARE, tol=1e-5)
        assert oracle.error(result, target, SQUARE, "relu") <= result.certificate.total
        return result.network.digest()

    before = flint.ctx.prec
    with ThreadPoolExecutor(2) as pool:
        digests = list(pool.map(build, range(6)))
    assert flint.ctx.prec == before and digests == list(map(build, range(6)))


def test_nothing_depends_on_the_width_of_long_double():
    sources = Path(nw.__file__).parent.rglob("*.py")
    assert [
        path.name for path in sources if re.search("longdouble|float128", path.read_text())
    ] == []


def test_log1p_is_proved_across_its_removable_point():
    result = nw.compile("log1p(x)/x", {"x": "-0.5:1"}, tol=1e-6)
    assert result.certificate.kind == "proved"
    assert oracle.error(result, "log1p(x)/x", {"x": "-0.5:1"}, "relu") <= 1e-6
