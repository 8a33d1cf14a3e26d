import cmath
import re

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netwright as nw

ROWS = oracle.cases("activations")


def size(text, n, m):
    return oracle.value(re.sub(r"(\d)([nm])", r"\1*\2", text), n=n, m=m) if text else None


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["name"])
def test_row_has_the_right_verdict_and_widths(row):
    analysis = nw.analyze(row["formula"], 3, 2)
    assert analysis.verdict == row["verdict"]
    assert analysis.paper_width == size(row["paper_width"], 3, 2)
    bound = re.search(r"W>=(.*)", row["lower_bound"])
    assert analysis.lower_bound == (bound and size(bound[1], 3, 2))
    if analysis.verdict == "universal":
        assert (analysis.lower_bound or 0) <= analysis.width <= analysis.paper_width


@pytest.mark.parametrize(
    ("activation", "verdict", "words"),
    [
        ("modrelu(b=0)", "not universal", "real-affine"),
        ("z**2+1e-9*conj(z)", "universal", "order 1"),
        ("z**2+1e-40*conj(z)", "universal", "order 1"),
        ("abs(z+1)**2-abs(z)**2", "not universal", "real-affine"),
        ("sin(z)**2+cos(z)**2+conj(z)", "not universal", "real-affine"),
        ("tanh(z)", "hypotheses not met", "split_tanh"),
        ("crelu", "universal", "not polyharmonic"),
        ("abs(z)**4", "universal", "order 3"),
        ("polar_tanh", "universal", "At z = 0, d/dconj(z) is 0"),
        ("x**2", "universal", "a polynomial"),
        ("3*x+1", "not universal", "affine"),
        ("floor(x)", "hypotheses not met", "jumps"),
        ("gelu", "universal", "Kidger"),
    ],
)
def test_hard_activations(activation, verdict, words):
    analysis = nw.analyze(activation)
    assert analysis.verdict == verdict
    assert words in str(analysis)


@pytest.mark.parametrize(
    ("activation", "paper", "ours"),
    [("modrelu", 7, 4), ("z*abs(z)**2", 11, 6), ("abs", 7, 7), ("tanh", 5, 4), ("x**2", 5, 5)],
)
def test_widths_beyond_the_paper(activation, paper, ours):
    analysis = nw.analyze(activation, n=2, m=1)
    assert (analysis.paper_width, analysis.width) == (paper, ours)


def test_the_catalogue_is_the_textbook_formulas():
    z = oracle.draw({"z": "disc(4)"})
    for name, formula in oracle.CATALOGUE.items():
        points = z if "z" in formula else z.real
        unit = nw.Network([(np.ones((1, 1)), np.zeros(1))] * 2, name)
        expected = oracle.value(formula, z=points, x=points)
        assert np.nanmax(np.abs(unit(points) - expected)) < 1e-13, name


def summary(formula):
    analysis = nw.analyze(formula, 2, 3)
    return analysis.verdict, analysis.paper_width, analysis.width, analysis.lower_bound


@settings(max_examples=30)
@given(
    row=st.sampled_from(ROWS),
    exponent=st.integers(-12, 12),
    shift=st.sampled_from(["0", "0.3", "(-1.25+0.7j)", "2j"]),
    angle=st.sampled_from([0, 0.5, 2, -1]),
    conjugate=st.booleans(),
)
def test_verdict_survives_scale_shift_rotation_and_conjugation(
    row, exponent, shift, angle, conjugate
):
    turn = cmath.rect(1, angle)
    moved = re.sub(r"\bz\b", f"(({turn.real:.2f}+{turn.imag:.2f}j)*z+{shift})", row["formula"])
    changed = f"1e{exponent}*{'conj' * conjugate}({moved})"
    assert summary(changed) == summary(row["formula"])


@pytest.mark.parametrize("activation", ["modrleu", "modrelu(q=1)", "I*x", 3, "x+z"])
def test_a_bad_activation_is_an_input_error(activation):
    with pytest.raises(nw.InputError):
        nw.analyze(activation)
