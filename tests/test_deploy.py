"""Exported C, and integer tables in Python, C and Verilog."""

import ctypes
import shutil
import subprocess
from dataclasses import replace

import mpmath as mp
import numpy as np
import oracle
import pytest
from backends import build_c, on_c

import netwright as nw
from netwright.cli.app import invoke
from netwright.prove.lookup import lookups

INF = np.inf
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-c", "-o", "net.o"]
TABLES = [
    *oracle.TABLES,
    ("sqrt(v)", "u12.0", "u6.2", np.sqrt),
    ("sign(x)*3", "s3.4", "s2.5", lambda x: 3 * np.sign(x)),
    ("0*x+1", "u8.0", "u8.0", np.ones_like),
    ("sqrt(x)", "u0.32", "u0.20", np.sqrt),
    ("atan(x)", "s3.28", "s1.26", np.arctan),
    ("-x", "s31.0", "s31.0", np.negative),
]


def codes_of(layout):
    bits = (layout[0] == "s") + sum(map(int, layout[1:].split(".")))
    least = -(2 ** (bits - 1)) if layout[0] == "s" else 0
    return least, least + 2**bits - 1, 2.0 ** -int(layout.split(".")[1]), bits


def some_codes(layout):
    least, most, _, bits = codes_of(layout)
    if bits <= 16:
        return np.arange(least, most + 1)
    near = np.add.outer([least, 0, most], np.arange(-300, 300)).ravel().clip(least, most)
    return np.union1d(near, np.random.default_rng(0).integers(least, most, 30_000))


@pytest.fixture(scope="module", params=TABLES, ids=lambda case: case[0] + case[1])
def case(request):
    formula, source, result, truth = request.param
    return nw.tabulate(formula, input=source, output=result), source, result, truth


def test_a_table_is_within_a_step_and_monotone(case, tmp_path):
    table, source, result, truth = case
    codes, (least, most, step, bits) = some_codes(source), codes_of(result)
    wanted = np.clip(truth(codes * codes_of(source)[2]) / step, least, most)
    assert np.abs(table(codes) - wanted).max() <= table.certificate.bound / step + 1e-9 < 1
    assert np.all(np.diff(table(codes)) * np.diff(wanted) >= 0) or bits > 16
    assert bits > 16 or table.bytes <= 512
    nw.save(table, tmp_path / "table.npz")
    loaded = nw.load(tmp_path / "table.npz")
    assert np.array_equal(loaded(codes), table(codes))
    assert nw.verify(loaded).bound == table.certificate.bound


def test_its_c_agrees_and_has_no_undefined_behaviour(case, tmp_path):
    table, codes = case[0], some_codes(case[1])
    nw.save(table, tmp_path / "f.c")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "f.c"\nint main(void) { long long x;\n'
        'while (scanf("%lld", &x) == 1) printf("%lld\\n", (long long)f_eval(x));\nreturn 0; }'
    )
    flags = "-std=c99 -Wall -Wextra -Werror -fsanitize=undefined -fno-sanitize-recover main.c"
    subprocess.run(["cc", *flags.split()], cwd=tmp_path, check=True)
    text = "\n".join(map(str, codes))
    printed = subprocess.check_output(tmp_path / "a.out", input=text, text=True)
    assert list(map(int, printed.split())) == table(codes).tolist()


@pytest.mark.skipif(not shutil.which("iverilog"), reason="needs Icarus Verilog")
def test_its_verilog_agrees(case, tmp_path):
    (table, source, result, _), codes = case, some_codes(case[1])
    inputs, outputs = codes_of(source)[3], codes_of(result)[3]
    nw.save(table, tmp_path / "f.v")
    (tmp_path / "codes").write_text("\n".join(f"{c % 2**inputs:x}" for c in codes.tolist()))
    (tmp_path / "bench.v").write_text(
        f"module bench; reg [{inputs - 1}:0] x, codes[0:{len(codes) - 1}]; integer k;"
        f"wire {'signed' * (result[0] == 's')} [{outputs - 1}:0] y; f unit(.x(x), .y(y));"
        f'initial begin $readmemh("codes", codes); for (k = 0; k < {len(codes)}; k = k + 1) '
        'begin x = codes[k]; #1 $display("%0d", y); end end endmodule'
    )
    subprocess.run(["iverilog", "-g2001", "bench.v", "f.v"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["vvp", "-n", "a.out"], cwd=tmp_path, text=True)
    assert list(map(int, printed.split())) == table(codes).tolist()


@pytest.mark.parametrize("source", ["s3.8", "s3.24"])
def test_a_table_that_is_one_step_off_is_not_proved(source):
    table = nw.tabulate("tanh(x)", input=source, output="s0.15")
    values = table.pieces.values.copy()
    values[len(values) // 2] += 3 << table.pieces.guard >> 1
    with pytest.raises(nw.ToleranceError):
        nw.verify(replace(table, pieces=replace(table.pieces, values=values)))


def test_a_spike_between_samples_is_followed():
    table = nw.tabulate("exp(-(1e4*(x-0.3))^2)", input="u0.24", output="u1.10")
    assert abs(table(round(0.3 * 2**24)) - 1024) <= 1


def test_a_fit_is_tabulated_and_codes_outside_its_domain_are_clamped(tmp_path):
    x = np.linspace(100, 3900, 60)
    nw.save(curve := nw.fit(x, np.sqrt(x), units=8), tmp_path / "curve.npz")
    formats = ["--input", "u12.0", "--output", "u7.9", "--out", str(tmp_path / "table.npz")]
    assert invoke(["tabulate", str(tmp_path / "curve.npz"), *formats]) == 0
    table, codes = nw.load(tmp_path / "table.npz"), np.arange(100, 3900)
    assert np.abs(table(codes) - 512 * curve(codes)).max() < 1
    assert table(0) == table(20) != table(100)
    assert nw.verify(table).kind == "proved"


@pytest.mark.parametrize(
    ("formula", "change", "words"),
    [
        ("x", {"input": "q15"}, "s3.12"),
        ("x", {"output": "s20.20"}, "32 bits"),
        ("x", {"lsb": 0.5}, "half a step"),
        ("log(x)", {}, "undefined"),
        ("x*y", {}, "Unknown name"),
    ],
)
def test_a_bad_table_is_refused(formula, change, words):
    with pytest.raises(nw.InputError, match=words):
        nw.tabulate(formula, **{"input": "s3.4", "output": "s3.4"} | change)


LOOKED_UP = [
    ("gelu(x)", (-INF, INF), {"tol": 1e-4}),
    ("1/sqrt(x)", (0.02, 5360), {"rtol": 1e-2}),
    ("exp(x)", (-INF, 0), {"units": 16, "within": (0, 1)}),
    ("sin(x)", (100, 106), {"tol": 1e-3, "side": "above", "outside": "clamp"}),
    ("abs(x-1)", (-3, 3), {"tol": 1e-3}),
    ("2*x", (-3, 3), {"tol": 1e-3}),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("formula", "ends", "options"), LOOKED_UP)
def test_one_variable_is_a_look_up_that_keeps_the_claim(formula, ends, options, dtype, tmp_path):
    result = nw.compile(formula, {"x": ends}, dtype=dtype, **options)
    library = build_c(result, tmp_path)
    assert "look_up" in (tmp_path / "net.c").read_text()
    knots = result.table.knots
    x = np.concatenate([np.linspace(knots[0], knots[-1], 200_001), knots, [-1e30, 1e30]])
    x = x.astype(dtype)[(x.astype(dtype) >= np.float64(ends[0])) & (x <= ends[1])]
    y = np.empty_like(x)
    library.net_eval_many(x.ctypes, y.ctypes, ctypes.c_size_t(len(x)))
    wanted = oracle.value(formula, x=x.astype(float))
    allowed = options.get("tol", 0) + options.get("rtol", 0) * abs(wanted)
    assert np.all(abs(y - wanted) <= (1e-3 if "units" in options else allowed))
    assert "side" not in options or np.all(y >= wanted)
    assert "within" not in options or 0 == y.min() <= y.max() <= 1
    assert np.isnan(on_c(result, np.array([[np.nan]]), tmp_path)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_look_ups_error_bound_holds_to_50_digits(dtype):
    result = nw.compile("sin(3*x)*x", {"x": (20, 23)}, tol=1e-2, dtype=dtype)
    (w, b), (c, d) = (
        [[mp.mpf(float(v)) for v in a.ravel()] for a in p] for p in result.network.layers
    )
    points, kind, worst = np.random.default_rng(0).uniform(20, 23, 150), np.dtype(dtype).type, 0
    for table in lookups(result.network, result.problem):
        for x in points:
            k = np.searchsorted(table.knots[1:-1], kind(x), "right")
            y = kind(table.slopes[k, 0]) * (kind(x) - kind(table.origins[k]))
            with mp.workdps(50):
                exact = d[0] + sum(
                    r * max(p * mp.mpf(x) + q, 0) for p, q, r in zip(w, b, c, strict=True)
                )
                worst = max(
                    worst, abs(float(y + kind(table.values[k, 0])) - exact) / table.errors[k]
                )
    assert 0.01 < worst <= 1


def exported(dtype):
    square, common = {"x": (0, 1), "y": (0, 1)}, {"tol": 1e-2, "dtype": dtype}
    yield nw.compile("exp(x)", {"x": (0, 1)}, **common)
    yield nw.compile("x*y", square, **common)
    yield nw.compile("sin(x*y)", square, activation="gelu", outside="clamp", **common)
    yield nw.compile("z^2", {"z": "disc(1)"}, **common)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_c_builds_cleanly_everywhere_and_batches_agree(dtype, tmp_path):
    builds = ["cc -std=c99 -Wdouble-promotion", "c++ -std=c++11 -x c++"]
    if shutil.which("arm-none-eabi-gcc"):
        builds.append("arm-none-eabi-gcc -std=c99 -mcpu=cortex-m4 -mthumb -Wdouble-promotion")
    for result in exported(dtype):
        library, network = build_c(result, tmp_path), result.network
        for build in builds:
            subprocess.run([*build.split(), *STRICT, "net.c"], cwd=tmp_path, check=True)
        x = result.problem.domain.sample(150, 0).astype(network.dtype)
        y = np.zeros((len(x) + 1, 1), network.dtype)
        library.net_eval_many(x.ctypes, y.ctypes, ctypes.c_size_t(len(x)))
        assert y[-1] == 0
        assert np.abs(y[:-1] - network(x)).max() <= 2 * result.certificate.rounding


def test_c_refuses_a_short_double(tmp_path):
    nw.save(nw.compile("exp(x)", {"x": (0, 1)}, tol=1e-2), tmp_path / "net.c")
    short = ["cc", "-U__DBL_MANT_DIG__", "-D__DBL_MANT_DIG__=24", "-c", "net.c"]
    assert (
        "IEEE double" in subprocess.run(short, cwd=tmp_path, capture_output=True, text=True).stderr
    )
