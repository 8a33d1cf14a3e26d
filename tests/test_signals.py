"""Fits of several variables, amplifiers and streams."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from backends import build_c

import netwright as nw
from netwright.cli.app import invoke


def nmse(values, wanted):
    return 20 * np.log10(np.linalg.norm(values.ravel() - wanted) / np.linalg.norm(wanted))


def amplified(seed, count=3000, oversampling=1):
    rng = np.random.default_rng(seed)
    x = np.convolve(
        rng.standard_normal((count, 2)) @ [1, 1j], np.hanning(2 * oversampling + 1), "same"
    )
    x /= np.abs(x).max()
    u = np.convolve(x, [0.1, 1, 0.2j], "same")
    y = 2 * u / (1 + 0.6 * abs(u) ** 2) * np.exp(0.3j * abs(u) ** 2)
    return x, y + rng.standard_normal((count, 2)) @ [2e-3, 2e-3j]


@pytest.fixture(scope="module")
def amplifier():
    return nw.fit(*amplified(0), taps=4, lookahead=1, dtype="float32")


def test_an_amplifier_is_cheap_sturdy_and_symmetric(amplifier):
    x, y = amplified(1)
    assert nmse(amplifier(x), y) < -40
    assert amplifier.sturdy
    assert amplifier.network.multiply_adds <= 200
    assert amplifier(1j * x) == pytest.approx(1j * amplifier(x), abs=5e-4)
    assert np.abs(amplifier(1.3 * x)).max() < 2 * np.abs(y).max()


def test_an_oversampled_amplifier_keeps_small_weights():
    result, (x, y) = (
        nw.fit(*amplified(2, oversampling=8), taps=12, lookahead=1),
        amplified(3, oversampling=8),
    )
    assert nmse(result(x), y) < -40
    assert result.sturdy


def test_a_broken_symmetry_is_not_assumed():
    x, y = amplified(4, 800)
    y = y + 0.2 * x.conj() + 0.1
    assert nmse(nw.fit(x, y, taps=3, lookahead=1, units=8)(x), y) < -25


@pytest.mark.parametrize("size", [1, 2, 37, 500])
def test_blocks_of_any_size_give_the_output_of_one_call(amplifier, size, tmp_path):
    nw.save(amplifier, tmp_path / "pa.npz")
    x, stream = amplified(1)[0][:300], nw.load(tmp_path / "pa.npz").stream()
    blocks = [stream(x[k : k + size]) for k in range(0, len(x), size)]
    assert np.concatenate([*blocks, stream(x[:0]), stream.flush()]) == pytest.approx(
        amplifier(x), abs=1e-5
    )


def test_the_c_file_keeps_the_delay_line(amplifier, tmp_path):
    library, state = build_c(amplifier, tmp_path), ctypes.create_string_buffer(4 * 8)
    x, y = amplified(1)[0][:100].astype(np.complex64), np.zeros(100, np.complex64)
    for k in range(100):
        library.net_step(state, x[k:].ctypes, y[k:].ctypes)
    assert y[1:] == pytest.approx(amplifier(x)[:-1, 0], abs=1e-4)


def saturating(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (count, 3))
    return x, np.tanh(5 * (x[:, 0] - x[:, 1])) + 0.03 * rng.standard_normal(count)


def test_a_table_gets_a_small_network_that_is_tame_just_outside():
    result, (x, y) = nw.fit(*saturating(600, 0), units=12), saturating(2000, 1)
    assert result.network.units <= 12
    assert result.sturdy
    assert np.std(result(1.0 * x)[:, 0] - y) < 0.04
    assert abs(result([[1.15, -1.15, 1.15]]).item() - 1) < 0.2
    with pytest.raises(nw.InputError, match="outside the domain"):
        result([[3.0, 0, 0]])


def test_a_wider_domain_stays_tame():
    wide = dict.fromkeys("abc", (-5, 5))
    result = nw.fit(*saturating(600, 0), domain=wide)
    assert np.abs(result(np.random.default_rng(2).uniform(-5, 5, (2000, 3)))).max() < 3
    x = np.linspace(0, 1, 200)
    curve = nw.fit(x, x**8, units=8, domain={"x": (0, 10)})
    assert curve.network.units <= 8
    assert abs(curve(10)) < 3
    with pytest.raises(nw.InputError, match="outside domain"):
        nw.fit(x, x, domain={"x": (0, 0.5)})


def test_rows_with_missing_readings_are_skipped_only_when_asked(capsys):
    path = str(Path(__file__).parent / "cases/files/lost_readings.csv")
    assert invoke(["fit", path]) == 2
    assert "line 4" in (error := capsys.readouterr().err) and "--skip-missing" in error
    assert invoke(["fit", path, "--skip-missing"]) == 0
    printed = capsys.readouterr()
    assert "5 samples" in printed.out and "missing reading: 2" in printed.err
    assert invoke(["fit", path, "--skip-missing", "--taps", "2"]) == 2
