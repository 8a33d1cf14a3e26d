"""Networks with an activation for each layer."""

import numpy as np
import onnxruntime
import oracle
import pytest
import torch
from backends import BACKENDS

import netwright as nw

SQUARE = {"x": (-1, 1), "y": (-1, 1)}
MIXES = [
    ["relu", "relu", "tanh"],
    ["tanh", None, None],
    ["gelu", "sigmoid", None],
    [None, None, "sin"],
    ["modrelu(-0.2)", "modrelu(-0.4)", "abs"],
]


def mixed(activations):
    rng, turn = np.random.default_rng(0), [1, 1j if "abs" in activations else 0]
    shapes = (5, 2), (4, 5), (1, 4)
    return nw.Network(
        [(rng.normal(size=(*s, 2)) @ turn, rng.normal(size=s[0]) / 3) for s in shapes], activations
    )


def by_hand(network, activations, x):
    for (weight, bias), name in zip(network.layers, activations, strict=True):
        x = x @ weight.T + bias
        if name and name.startswith("modrelu"):
            x = np.maximum(abs(x) + float(name[8:-1]), 0) * np.exp(1j * np.angle(x))
        elif name:
            x = oracle.value(f"{name}(x)", x=x)
    return x


@pytest.mark.parametrize("activations", MIXES, ids=str)
def test_every_runtime_and_file_keeps_each_activation(activations, tmp_path):
    network, x = mixed(activations), oracle.draw(SQUARE, 50)
    wanted = by_hand(network, activations, x)
    for backend in BACKENDS:
        assert backend(network, x, tmp_path) == pytest.approx(wanted, abs=1e-12)
    for name in ("net.npz", "net.onnx"):
        nw.save(network, tmp_path / name)
        assert nw.load(tmp_path / name).digest() == network.digest()
    assert nw.from_torch(nw.to_torch(network))(x) == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize("activations", MIXES[:4], ids=str)
def test_a_bound_follows_each_activation(activations):
    network, x = mixed(activations), oracle.draw(SQUARE, 100_000)
    seen = np.abs(by_hand(network, activations, x)[:, 0] - x[:, 0]).max()
    assert seen <= nw.verify(network, "x", SQUARE, tol=1.1 * seen).total
    with pytest.raises(nw.ToleranceError, match="false"):
        nw.verify(network, "x", SQUARE, tol=0.99 * seen)


def test_a_list_needs_an_activation_for_each_layer():
    with pytest.raises(nw.InputError, match="the last included"):
        mixed(["relu", "relu"])
    assert mixed(["relu", "relu", None]).digest() == mixed("relu").digest()


def test_a_controller_with_a_tanh_output_comes_from_torch():
    torch.manual_seed(0)
    parts = [torch.nn.Linear(2, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1), torch.nn.Tanh()]
    module, x = torch.nn.Sequential(*parts), torch.rand(20, 2)
    network = nw.from_torch(module)
    assert network.depth == 2
    assert network(x.numpy()) == pytest.approx(module(x).detach().numpy(), abs=1e-6)


@pytest.mark.parametrize("name", ["nav", "unicycle", "vcas", "weight_first"])
def test_public_networks_load_and_their_outputs_are_bounded(name):
    path = oracle.data_file(f"onnx/{name}.onnx")
    network, runtime = nw.load(path), onnxruntime.InferenceSession(path)
    (source,) = runtime.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in source.shape]
    x = np.random.default_rng(0).uniform(0.1, 0.2, (40, network.inputs)).astype(np.float32)
    wanted = np.array([runtime.run(None, {source.name: p.reshape(shape)})[0].ravel() for p in x])
    assert network(x) == pytest.approx(wanted, rel=1e-4, abs=1e-4)
    room, box = 0.1 + np.ptp(wanted), {f"x{k}": (0.1, 0.2) for k in range(network.inputs)}
    assert (
        nw.verify(network, domain=box, within=(wanted.min() - room, wanted.max() + room)).kind
        == "proved"
    )
