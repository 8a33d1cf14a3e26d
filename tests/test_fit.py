import numpy as np
import oracle
import pandas
import pytest
from scipy import signal

import netwright as nw

X = np.linspace(0, 1, 50)


def run(result, x, activation="relu"):
    return oracle.run(result.network.layers, activation, np.reshape(x, (len(x), -1)))[:, 0]


@pytest.mark.parametrize(
    ("name", "pieces", "pwlf"),
    [
        ("titanium", 4, 0.06928),
        ("titanium", 6, 0.01819),
        ("nist_hahn1", 5, 2.72013),
        ("nist_chwirut1", 4, 2260.075),
    ],
)
def test_real_data_is_fitted_as_well_as_by_a_global_search(name, pieces, pwlf):
    x, y = np.loadtxt(oracle.data_file(f"{name}.csv"), delimiter=",", skiprows=1).T
    result, digits = nw.fit(x, y, units=pieces), len(str(pwlf).partition(".")[2])
    assert result.network.units <= pieces
    assert round(np.sum((run(result, x) - y) ** 2), digits) <= pwlf


def test_a_line_is_one_piece_and_results_repeat():
    assert nw.fit(X, 3 * X - 1, units=3).network.units == 1
    first, second = (nw.fit(X, np.sin(20 * X), units=8) for _ in range(2))
    assert np.array_equal(first(X), second(X))


def test_a_nan_names_its_row():
    with pytest.raises(nw.InputError, match=r"row 7 .* number 8"):
        nw.fit(X, np.where(np.arange(50) == 7, np.nan, X), units=3)


@pytest.mark.parametrize("seed", range(6))
def test_gaps_hold_no_wild_values(seed):
    x = np.array([0, 0.1, 0.2, 5, 9.8, 9.9, 10])
    y = np.random.default_rng(seed).standard_normal(7)
    for result in (nw.fit(x, y, units=5), nw.fit(x, y, tol=0.05)):
        values = result(np.linspace(0, 10, 2001))
        assert y.min() - 0.3 * np.ptp(y) <= values.min() and values.max() <= y.max() + 0.3 * np.ptp(
            y
        )


def test_order_repeats_and_offsets_do_not_matter():
    x = np.arange(64) / 64
    y, order = np.sin(7 * x), np.random.default_rng(0).permutation(128) % 64
    tidy = nw.fit(x, y, units=5)(x)
    assert np.allclose(nw.fit(x[order], y[order], units=5)(x), tidy, atol=1e-5)
    assert np.allclose(nw.fit(x + 1e9, y, units=5)(x + 1e9), tidy, atol=1e-5)


def test_tol_holds_at_every_sample_with_the_fewest_units():
    x = np.linspace(0, 2 * np.pi, 4000)
    result = nw.fit(x, np.sin(x), tol=0.01)
    assert result.network.units == 13 and result.certificate.kind == "sampled"
    assert np.abs(run(result, x) - np.sin(x)).max() <= 0.01
    with pytest.raises(nw.ToleranceError, match="Rows 1 and 3"):
        nw.fit([0, 1, 2, 1], [0, 1, 2, 1.5], tol=0.1)


def test_the_data_choose_the_size_and_the_report_is_true():
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    y = np.interp(x, [0, 0.2, 0.5, 0.9, 1], [0, 1, 0, 2, 1]) + 0.05 * rng.standard_normal(3000)
    result = nw.fit(pandas.Series(x, name="volts (V)"), pandas.Series(y))
    misses = run(result, x) - y
    assert result.network.units == 4 and "volts_V" in str(result)
    assert result.report.training.rms == pytest.approx(np.sqrt(np.mean(misses**2)))
    assert result.report.training.nmse_db == pytest.approx(10 * np.log10(misses @ misses / (y @ y)))
    assert result.report.held_out.rms == pytest.approx(0.05, rel=0.1)
    assert result.certificate.measured == pytest.approx(np.abs(misses).max())


@pytest.mark.parametrize(("activation", "width"), [("relu", None), ("tanh", 8)])
def test_several_variables_generalise(activation, width):
    rng = np.random.default_rng(0)
    x = rng.uniform([0, 100, -1], [1, 300, 1], (3000, 3))
    y = np.sin(2 * x[:, 0]) * x[:, 1] / 100 + x[:, 2] ** 2
    noisy = y + 0.01 * rng.standard_normal(len(y))
    result = nw.fit(
        pandas.DataFrame(x[:2000], columns=list("abc")),
        noisy[:2000],
        activation=activation,
        max_width=width,
    )
    assert np.std(run(result, x[2000:], activation) - y[2000:]) < 0.005
    assert result.network.width <= (width or np.inf)


def nmse(result, z, wanted, taps, rows=slice(None)):
    delayed = np.column_stack([np.append(np.zeros(k), z[: len(z) - k]) for k in range(taps)])
    wanted = wanted[rows]
    misses = run(result, delayed[rows], "modrelu") - wanted
    return 10 * np.log10(np.sum(np.abs(misses) ** 2) / np.sum(np.abs(wanted) ** 2))


def test_a_measured_amplifier():
    def read(name):
        return np.loadtxt(oracle.data_file(f"DPA_200MHz/{name}.csv"), delimiter=",", skiprows=1) @ [
            1,
            1j,
        ]

    result = nw.fit(read("train_input"), read("train_output"), taps=20, max_width=25)
    assert result.network.width <= 25
    assert nmse(result, read("test_input"), read("test_output"), 20) <= -35.2


def test_a_heavily_oversampled_amplifier():
    rng = np.random.default_rng(0)
    z = signal.lfilter(signal.firwin(801, 0.02), 1, rng.standard_normal((14_000, 2)) @ [1, 1j])[
        2000:
    ]
    z /= np.abs(z).max()
    u = signal.lfilter([1, 0.3j, -0.1], 1, z)
    wanted = signal.lfilter([1, -0.2], 1, u * np.exp(0.6j * abs(u) ** 2) / np.sqrt(1 + abs(u) ** 2))
    noisy = wanted + 1e-3 * np.std(wanted) * (rng.standard_normal((len(z), 2)) @ [1, 1j])
    result = nw.fit(z[:9000], noisy[:9000], taps=10)
    assert result.report.held_out.nmse_db < -50
    assert nmse(result, z, wanted, 10, slice(9000, None)) < -50


def test_a_fit_that_float32_cannot_run_is_refused():
    with pytest.raises(nw.ToleranceError, match="offset from x"):
        nw.fit(X + 1e9, np.sin(6 * X), units=5, dtype="float32")


def test_a_depth_limit_holds_for_several_variables():
    x = np.random.default_rng(0).random((300, 2))
    result = nw.fit(x, x[:, 0] * x[:, 1], tol=1e-3, max_depth=2)
    assert result.network.depth == 2
    assert np.abs(run(result, x) - x[:, 0] * x[:, 1]).max() <= 1e-3
