import itertools
import pickle
from pathlib import Path

import numpy as np
import oracle
import pytest

import netwright as nw

SAVED = Path(__file__).parent / "saved"
DISC = {"z": "disc(1)"}


@pytest.fixture
def path(tmp_path):
    nw.save(
        nw.compile("z*abs(z)**2", DISC, tol=1e-5, max_width=5, method="circuit"), tmp_path / "f.npz"
    )
    return tmp_path / "f.npz"


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {key: change(arrays[key]) for key, change in changes.items()})


@pytest.mark.parametrize("suffix", [".npz", ".onnx"])
def test_everything_survives_a_round_trip(suffix, tmp_path):
    x = np.linspace(0, 1, 50)
    formula = nw.compile(
        "z*w; conj(z)", {"z": "disc(1, 2j)", "w": "0:1"}, tol=1e-2, dtype="float32"
    )
    wide = nw.compile("exp(x)", {"x": (0, 1)}, units=9)
    narrowed = nw.narrow(wide.network, {"x": (0, 1)}, tol=1e-9)
    sampled = nw.compile(np.sin, {"x": (0, 1)}, tol=1e-3)
    for result in (formula, wide, narrowed, sampled, nw.fit(x, x * x, units=3), formula.network):
        nw.save(result, tmp_path / f"f{suffix}")
        loaded = nw.load(tmp_path / f"f{suffix}")
        assert type(loaded) is type(result) and str(loaded) == str(result)
        pairs = zip(*(getattr(r, "network", r).layers for r in (loaded, result)), strict=True)
        assert all(np.array_equal(a[k], b[k]) for a, b in pairs for k in (0, 1))
    assert str(pickle.loads(pickle.dumps(formula))) == str(formula)


@pytest.mark.parametrize("file", sorted(SAVED.glob("*")), ids=lambda file: file.name)
def test_files_of_every_format_version_open_whole(file):
    """These files are never regenerated: users hold others like them."""
    loaded = nw.load(file)
    target, domain = loaded.problem.target, loaded.problem.domain.spelled()
    assert (
        oracle.error(loaded, target, domain, loaded.network.activation.formula)
        <= loaded.problem.tol
    )
    assert nw.verify(loaded).kind == "proved"


def test_numpy_alone_reads_the_file(path):
    with np.load(path, allow_pickle=False) as archive:
        sizes, weights, biases = archive["sizes"], archive["weights"], archive["biases"]
        activation, layers = str(archive["activation"]), []
    for columns, rows in itertools.pairwise(sizes):
        layers.append((weights[: rows * columns].reshape(rows, columns), biases[:rows]))
        weights, biases = weights[rows * columns :], biases[rows:]
    assert abs(oracle.run(layers, activation, np.array([[0.5j]])) - 0.125j) < 1e-5


def test_a_newer_or_edited_file_is_refused(path):
    rewrite(path, biases=lambda biases: biases + 1e-3)
    with pytest.raises(nw.InputError, match="changed after its certificate"):
        nw.load(path)
    rewrite(path, netwright_format=lambda version: version + 1)
    with pytest.raises(nw.InputError, match=r"version 3.*Upgrade"):
        nw.load(path)


def test_an_edited_claim_is_refused(path):
    rewrite(path, record=lambda text: text.item().replace(b'"bound":', b'"bound":1e-12,"old":'))
    with pytest.raises(nw.InputError, match="changed after its certificate"):
        nw.load(path)


def test_a_pickle_is_never_loaded(path):
    rewrite(path, record=lambda _: np.array([{}], object))
    with pytest.raises(nw.InputError, match="damaged"):
        nw.load(path)


@pytest.mark.parametrize("suffix", [".npz", ".onnx"])
def test_damage_gives_an_input_error_or_the_same_network(path, suffix):
    result, rng, path = nw.load(path), np.random.default_rng(0), path.with_suffix(suffix)
    nw.save(result, path)
    whole = path.read_bytes()
    for k in range(60):
        cut = rng.integers(len(whole))
        path.write_bytes(whole[:cut] + (rng.bytes(1) + whole[cut + 1 :]) * (k % 3 > 0))
        try:
            loaded = nw.load(path)
        except nw.InputError:
            continue
        assert loaded(0.3j) == result(0.3j)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def interrupted(stream, **_):
        stream.write(b"part")
        raise KeyboardInterrupt

    result, before = nw.load(path), path.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", interrupted)
    with pytest.raises(KeyboardInterrupt):
        nw.save(result, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("name", "words"), [("no.npz", "Check the path"), ("f.pt", "suffix")])
def test_a_wrong_path_is_explained(tmp_path, name, words):
    with pytest.raises(nw.InputError, match=words):
        nw.load(tmp_path / name)
