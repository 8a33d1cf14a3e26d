"""A row that may be data is never dropped, or made the header."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import netwright as nw
from netwright.cli.data import read_points, read_samples
from netwright.interop.tables import read_columns

FILES = Path(__file__).parent / "cases/files"


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("comment_under_header.csv", ["x"], [2, 4, 5, 9]),
        ("labelled_header.dat", ["y"], [24, 35, 44, 55, 66]),
        ("unnamed_index.csv", ["x"], [2, 4, 5, 9, 9.5]),
        ("units_row.csv", ["time"], [1, 1.9, 3.2, 3.9, 5.1]),
        ("instrument.csv", ["freq"], [0.9, 0.8, 0.6, 0.3, 0.2]),
        ("thousands.csv", ["volts"], [1156.5, 2310, 3498.5, 4601]),
    ],
)
def test_a_table_is_read_as_it_was_meant(name, inputs, outputs):
    x, y, _ = read_samples(FILES / name, None, [], [])
    assert x.columns == inputs and y[:, 0].tolist() == outputs


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("trailing_minus.csv", "line 2"),
        ("error_row.csv", "line 2"),
        ("pandas_default.csv", "line 1"),
        ("mixed_marks.csv", "line 4.*'1.000'"),
        ("empty_output.csv", "column 'y'"),
        ("hashes.csv", "line 3"),
        ("lost_readings.csv", "line 4"),
    ],
)
def test_a_doubtful_table_is_refused_by_its_line(name, words):
    with pytest.raises(nw.InputError, match=words):
        read_samples(FILES / name, None, [], [])


def test_q_may_come_before_i():
    network = nw.Network([([[1j]], [0])], "modrelu")
    assert read_points(FILES / "q_then_i.csv", network)[0][:, 0].tolist() == [
        0.2 + 0.1j,
        0.4 - 0.3j,
        -0.5,
    ]


def test_an_empty_row_is_refused_where_it_would_shift_the_rest():
    with pytest.raises(nw.InputError, match="line 3"):
        read_points(FILES / "empty_row.csv", nw.Network([(np.eye(2), np.zeros(2))], "relu"))
    with pytest.raises(nw.InputError, match="line 3"):
        read_samples(FILES / "empty_row.csv", None, [], [], in_time=True)
    assert len(read_samples(FILES / "empty_row.csv", None, [], [])[1]) == 2


def test_frames_and_tensors_are_read_as_numbers():
    x = np.linspace(0, 1, 40)
    plain = nw.fit(x, x * x, units=3)
    frame, tensor = pd.DataFrame({"x": x}, dtype="Float64"), torch.tensor(x, requires_grad=True)
    for given, wanted in ((frame, frame["x"] ** 2), (tensor, tensor**2)):
        assert np.array_equal(nw.fit(given, wanted, units=3)(given).ravel(), plain(x))


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), ("\t", "."), (" ", ".")])
@pytest.mark.parametrize("count", [50, 6000])  # a long table is read another way
@pytest.mark.parametrize("header", [True, False])
def test_sorted_samples_are_read_whole(separator, mark, count, header, tmp_path):
    values = np.sort(np.random.default_rng(0).standard_normal((count, 2)), axis=0)
    frame = pd.DataFrame(values, columns=["I", "Q"])
    frame.to_csv(tmp_path / "t.csv", sep=separator, decimal=mark, index=False, header=header)
    assert np.array_equal(read_columns(tmp_path / "t.csv").values((0, 1)), values @ [1, 1j])


def test_a_semicolon_outranks_marks_inside_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("x;y\n-2,5;1 595,25\n-1,5;1 331,5\n0,5;16,25\n")
    assert read_columns(tmp_path / "t.csv").values((1,)).tolist() == [1595.25, 1331.5, 16.25]
