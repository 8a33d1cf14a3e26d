import contextlib

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netwright as nw
from netwright.model.accuracy import Accuracy
from netwright.model.domain import Domain
from netwright.model.problem import Problem
from netwright.model.target import Formulas

X = {"x": (0, 1)}
ANYWHERE = "abs re im conj arg exp log sqrt sin cos tan arcsin arccos arctan sinh cosh tanh"
REAL = "ln erf sigmoid softplus relu gelu silu floor sign"


@pytest.mark.parametrize(
    ("text", "region"),
    [(f"{name}(x)", "0.1:0.9") for name in f"{ANYWHERE} {REAL}".split()]
    + [(f"{name}(x)", "disc(0.4, -0.2+0.5j)") for name in ANYWHERE.split()]
    + [
        (text, "0.1:2")
        for text in ["-x^2+1", "2^-x^2", "x/2/3", "e**x*pi", "min(x,1,x*x)", "x**x*2j"]
    ],
)
def test_a_formula_means_what_numpy_means(text, region):
    points = oracle.draw({"x": region}, 200)
    values = Problem(Formulas.of(text, Domain.of({"x": region})), Accuracy(1e-9)).values(points)
    assert np.allclose(
        values, oracle.target_values(text, {"x": region}, points), rtol=1e-12, atol=1e-14
    )


@pytest.mark.parametrize("name", ["I", "e", "gamma", "beta", "lambda", "pi", "θ"])
def test_any_name_is_a_variable(name):
    assert nw.compile(f"{name}^2+1", {name: (0, 2)}, tol=1e-3)(1.5) == pytest.approx(3.25, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("2x", 1, r"write '\*'"),
        ("sin x", 0, "brackets"),
        ("x +", 3, "ends too soon"),
        ("sine(x)", 0, "did you mean sin"),
        ("x*y", 2, "a domain"),
        ("x.real", 1, "no attributes"),
        ("x[0]", 1, "no subscripts"),
        ("open('f','w')", 0, "Unknown function"),
        ("__import__('os').getpid()", 0, "Unknown function"),
        ("x/0", 2, "divides by zero"),
    ],
)
def test_a_syntax_error_points_at_the_place(text, column, advice):
    with pytest.raises(nw.InputError, match=advice) as caught:
        nw.compile(text, X, tol=1e-3)
    assert str(caught.value).splitlines()[-2:] == [f"  {text}", " " * (2 + column) + "^"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        *(
            ({"domain": {"x": r}}, "domain of x|infinite end|single point")
            for r in [(1, 0), (1, 1), "disc(0)", "0:inf", 3]
        ),
        *(({"tol": tol}, "tol") for tol in [0, -1, np.nan, "1e-3", None]),
        ({"max_width": 0}, "max_width"),
        ({"max_depth": 1}, "max_depth"),
        ({"dtype": "int8"}, "dtype"),
        ({"method": "train"}, "method"),
        ({"target": "x+" * 60_000 + "x"}, "limit is 100,000"),
        ({"target": "(" * 200 + "x" + ")" * 200}, "limit of 100"),
        ({"target": "x**10**10**10"}, "limit"),
        ({"tol": None, "units": 10**9}, "limit"),
        ({"target": "I*x", "activation": "relu"}, "complex"),
    ],
)
def test_a_bad_argument_is_named(change, words):
    with pytest.raises(nw.InputError, match=words):
        nw.compile(**{"target": "x*x", "domain": X, "tol": 1e-3} | change)


PIECES = [
    *"xz012.,()+-*/^<= ",
    "**",
    "e",
    "j",
    "I",
    "1e400",
    "where(",
    "max(",
    "log(",
    "abs(",
    "\x1b",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=12))
def test_any_text_parses_or_gets_a_printable_input_error(text):
    for target, region in ((text, "0:1"), ("x", text), ("x", f"disc({text})")):
        try:
            assert Formulas.of(target, Domain.of({"x": region, "z": "disc(1)"})).formulas
        except nw.InputError as error:
            assert str(error).replace("\n", "").isprintable()
    with contextlib.suppress(nw.InputError):
        assert nw.Network([(np.eye(1), np.zeros(1))], text).activation.formula


@pytest.mark.parametrize(
    "layers",
    [
        [],
        [(np.eye(2), np.zeros(3))],
        [(np.eye(1) * np.nan, np.zeros(1))],
        [(np.eye(1) * 1j, [0])],
        "text",
        [([[1]], [0])] * 200_001,
    ],
)
def test_bad_layers_are_refused(layers):
    with pytest.raises(nw.InputError):
        nw.Network(layers, "relu")
