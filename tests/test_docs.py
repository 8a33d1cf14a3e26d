"""The manual's examples run, in order, page by page."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

from netwright.cli.app import invoke

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(r"^```(python|sh|console|c)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, capsys):
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "c":
            Path("main.c").write_text(text)
            subprocess.run("cc -std=c99 main.c -lm -o main && ./main", shell=True, check=True)
        for line in re.findall(r"^(?:\$ )?netwright (.*)", text.replace("\\\n", ""), re.M):
            assert invoke(shlex.split(line)) == 0, line
        printed = capsys.readouterr().out
        if language == "console":  # the figures may vary with the processor; the words may not
            shown = text.replace("\\\n", "").partition("\n")[2]
            assert re.findall(r"[a-z]{3,}", printed) == re.findall(r"[a-z]{3,}", shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text, tests = page.read_text(), "".join(p.read_text() for p in ROOT.glob("tests/test_*.py"))
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


@pytest.mark.parametrize("name", ["product", "trained_curvature", "weierstrass"])
def test_an_example_runs(name, capsys):
    runpy.run_path(str(ROOT / f"examples/{name}.py"))
    assert capsys.readouterr().out


def test_the_activation_table_is_current(capsys):
    runpy.run_path(str(ROOT / "examples/activation_table.py"))
    assert capsys.readouterr().out in (ROOT / "docs/activations.md").read_text()
