import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netwright as nw
from netwright.cli.app import invoke

COMMAND = [sys.executable, "-m", "netwright"]
X = np.arange(12) / 4
Y = np.abs(X - 1.25) + 0.5


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, code=0):
        assert invoke([*line.split(), "--json"]) == code, capsys.readouterr()
        return json.loads(capsys.readouterr().out)

    return call


def test_compile_verify_run_export(cli):
    made = cli(
        "compile z*exp(-abs(z)^2) --domain z=disc(1) --activation cardioid --tol 1e-4 --max-width "
        "5 --out f.npz --plot f.png"
    )
    assert made["width"] <= 5 and made["certificate"]["kind"] == "proved"
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")
    for name in ("f.onnx", "f.c"):
        assert Path(cli(f"export f.npz {name}")["out"]).exists()
    assert cli("verify f.onnx")["certificate"]["bound"] <= 1e-4
    for text in (
        "z\n0.3+0.4j\n",
        "I,Q\n0.3,0.4\n",
        "z_re;z_im\n0,3;0,4\n",
        "0.3+0.4i\n",
        "0.3,0.4\n",
    ):
        Path("p.csv").write_text(text)
        assert np.allclose(
            cli("run f.npz p.csv")["outputs"], np.exp(-0.25) * np.array([0.3, 0.4]), atol=1e-4
        ), text


def test_run_matches_columns_by_header_and_else_by_position(cli):
    cli("compile -x+2*y --domain x=0:1 --domain y=0:1 --tol 1e-9 --out f.npz")
    for text, value in (("y,note,x\n1,a,0\n", 2), ("1,0\n", -1)):
        Path("p.csv").write_text(text)
        assert np.allclose(cli("run f.npz p.csv")["outputs"], value)
    Path("p.csv").write_text("a,b\n1,0\n")
    assert "no column 'x'" in cli("run f.npz p.csv", 2)["message"]
    Path("p.csv").write_text("x,y\n1,3\n")
    assert "outside the domain" in cli("run f.npz p.csv", 2)["message"]
    assert "would be lost" in cli("run f.npz p.csv --out p.csv", 2)["message"]


def test_analyze_narrow_explain(cli):
    assert cli("analyze modrelu --inputs 2 --outputs 1 --plot a.svg")["width"] == 4
    units = cli("compile -cos(x) --domain x=0:3 --units 12 --out wide.onnx --plot w.png")["units"]
    assert cli("narrow wide.onnx --domain x=0:3 --tol 1e-9 --out narrow.onnx")["width"] == 3
    for name in ("wide", "narrow"):
        assert len(cli(f"explain {name}.onnx --domain x=0:3 --plot e.png")["knots"]) == units - 1
    assert cli("verify wide.onnx cos(x) --domain x=0:3 --tol 0.1", 3)["point"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("compile 2x --domain x=0:1 --tol 1e-3", 2),
        ("compile x --domain x=0:1 --tolerance 1e-3", 2),
        ("compile x --tol small", 2),
        ("verify missing.npz", 2),
        ("compile floor(x) --domain x=0:3 --tol 0.1 --out f.npz", 3),
        ("compile conj(z) --domain z=disc(1) --tol 1e-3 --activation exp(z)", 4),
    ],
)
def test_a_failure_is_one_json_object_with_its_exit_code(cli, line, code):
    assert cli(line, code)["message"]
    assert not list(Path().iterdir())


def table(header="x,y", separator=",", end="\n", decimal="."):
    rows = [f"{x}{separator}{y}".replace(".", decimal) for x, y in zip(X, Y, strict=True)]
    return end.join([header.replace(",", separator), *rows]) + end


@pytest.mark.parametrize(
    "content",
    [
        table().encode(),
        table(separator=";", decimal=",").encode(),
        table(separator="\t").encode("utf-16"),
        table(separator="  ").encode(),
        table(separator=", ", end="\r\n").encode("utf-8-sig"),
        table(end="\n\n").encode(),
        table("").encode(),
        table(end=",checked\n").encode(),
        table('"Temp (°C)","Länge"').encode("cp1252"),
        ("Calibration, run 3 of 4\n\n" + table() + ",\n").encode(),
        ("# logger 2\n" + table("# x,y", " ")).encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_fit(cli, content):
    Path("data.csv").write_bytes(content)
    assert cli("fit data.csv --units 2 --out f.npz")["fit"]["samples"] == len(X)
    assert np.allclose(nw.load("f.npz")(X), Y, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (table().replace("0.75,1.0", "0.75,n/a"), "line 5"),
        (table().replace("0.75,1.0", "0.75,"), "line 5"),
        (table().replace("0.75,1.0", "0.75,nan"), "line 5"),
        (table().replace("0.75,1.0", "0.75,1,0"), "line 5"),
        (table().replace("0.0,1.75", "n/a,n/a"), "line 2"),
        (table().replace("0.75,1.0", "0.75,(1.0)"), "line 5"),
        (table() + "total,9\n", "line 14"),
        ("x;y\n1;1,000\n2;2,500\n3;3,000\n", "ambiguous"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_no_row_is_dropped_silently(cli, text, words):
    Path("data.csv").write_text(text)
    assert words in cli("fit data.csv", 2)["message"]


def test_fit_chooses_columns_and_takes_two_files(cli):
    np.savetxt(
        "d.csv", np.column_stack([Y, X * 0 + 7, X]), delimiter=",", header="out,id,in", comments=""
    )
    for columns in ("--x in --y out", "--x 3 --y 1"):
        assert (
            cli(f"fit d.csv {columns} --units 2 --plot f.png")["fit"]["training"]["largest"] < 1e-7
        )
    z = np.random.default_rng(0).standard_normal((400, 2))
    np.savetxt("in.csv", z, delimiter=",", header="I,Q", comments="")
    wanted = np.convolve(z @ [1, 1j], [1, 0.5j])[:400]
    np.save("out.npy", wanted)
    assert cli("fit in.csv out.npy --taps 2 --out f.npz --plot f.png")["inputs"] == 2
    cli("run f.npz in.csv --out y.npy")
    assert np.allclose(np.load("y.npy")[:, 0], wanted, atol=1e-4)


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*'12.,;\t\n\n\r"# -ex\0é', "1,2\n", "nan", "1j"]), max_size=25))
def test_any_table_is_read_or_refused(cli, pieces):
    from netwright.cli.data import read_samples

    Path("data.csv").write_text("".join(pieces), newline="")
    try:
        assert np.isfinite(read_samples(Path("data.csv"), None, [], [])[1]).all()
    except nw.InputError as error:
        assert str(error).isprintable()


def test_help_imports_nothing_heavy():
    report = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "compile" in report.stdout and "numpy" not in report.stderr


def test_ctrl_c_leaves_no_file(tmp_path):
    line = "compile abs(z-0.3)*sin(9*re(z)) --domain z=disc(1) --units 40 --out f.npz --json"
    with subprocess.Popen(
        [*COMMAND, *line.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    ) as process:
        time.sleep(3)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 130 and json.loads(output)["error"] == "Interrupted"
    assert not list(tmp_path.iterdir())


def test_two_processes_share_a_new_cache_and_none_is_needed(tmp_path):
    script = (
        "import netwright as nw; print(nw.Network([([[2.0]], [1.0])] * 2, 'x*x+0.125')([1, 2])[0])"
    )
    (tmp_path / "file").touch()
    settings = [
        {"NUMBA_CACHE_DIR": str(tmp_path / name)} for name in ("shared", "shared", "file/none")
    ]
    only_there = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", script],
            env=os.environ | only_there | extra,
            stdout=subprocess.PIPE,
        )
        for extra in settings
    ]
    assert [process.communicate()[0].strip() for process in processes] == [b"19.25"] * 3
