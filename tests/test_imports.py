"""A model from elsewhere loads as the function that it computes, or is refused."""

import numpy as np
import onnx
import oracle
import pytest
import torch
from backends import run_onnx
from torch import nn
from torch.nn.utils import prune

import netwright as nw

POINTS = (
    np.random.default_rng(0).standard_normal((60, 2)) * np.geomspace(0.01, 1e4, 60)[:, None]
).astype(np.float32)


class Model(nn.Module):
    """Its layers are declared in the reverse of their order."""

    def __init__(self, forward, dtype=torch.float32):
        super().__init__()
        torch.manual_seed(0)
        self.last, self.first = nn.Linear(5, 1, dtype=dtype), nn.Linear(2, 5, dtype=dtype)
        self.norm, self.run = nn.BatchNorm1d(5), forward
        self.norm.running_mean.normal_()

    def forward(self, x):
        return self.run(self, x)


def check_same(model, points=POINTS, **options):
    network, expected = (
        nw.from_torch(model, **options),
        model.eval()(torch.tensor(points)).detach().numpy(),
    )
    sizes = np.abs(expected).max() * (1 + np.abs(points).max(axis=1)) / np.abs(points).max()
    assert np.all(
        np.abs(network(points).ravel() - expected.ravel())
        <= 1e-4 * (sizes + np.abs(expected).ravel())
    )
    return network


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.last(m.first(x.float()).relu()),
        lambda m, x: 2e-9 * m.last(torch.relu_(m.first(x))),
        lambda m, x: m.last(nn.functional.leaky_relu(m.norm(m.first(x)), np.float64(0.2)))[:, 0],
        lambda m, x: m.last(m.first((x - torch.tensor([1.0, 2.0])) / 3).clamp(0, 50)),
        lambda m, x: m.last(nn.functional.hardswish(m.first(x.flip(1)))).squeeze(-1),
        lambda m, x: m.last((h := m.first(x)) * torch.sigmoid(h)),
    ],
)
def test_forward_is_traced(forward):
    assert check_same(Model(forward)).depth == 2


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.last(m.first(x).relu()).clamp(max=20),
        lambda m, x: m.last(m.first(x.clamp(-50, 50)).relu()),
        lambda m, x: m.last(m.first(torch.sqrt(x.abs() + 273.15)).relu()),
    ],
)
def test_a_function_before_or_after_the_layers_is_kept(forward):
    check_same(Model(forward))
    with pytest.raises(nw.InputError, match="does not compute"):
        nw.from_torch(Model(forward), "relu")


def test_hooks_and_parametrisations_are_traced():
    model = Model(lambda m, x: m.last(m.first(x).tanh()))
    nn.utils.parametrizations.weight_norm(model.first)
    prune.l1_unstructured(model.last, "weight", 2)
    model.last.register_forward_hook(lambda _, __, y: 3 * y)
    check_same(model)


def test_a_complex_activation_is_traced():
    def forward(m, z):
        h = m.first(z)
        return m.last(torch.complex(h.real.tanh(), h.imag.tanh()))

    network = check_same(Model(forward, torch.complex64), POINTS * np.complex64(1 + 2j))
    assert network.activation.name == "split_tanh"


def through_a_view(m, x):
    h = m.first(x)
    h.view(-1).relu_()
    return m.last(h)


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.last(m.first(x if x.max() < 1e6 else x / 2).relu()),
        lambda m, x: m.last(m.first(x - x.mean(0)).relu()),
        lambda m, x: m.last(m.first(x.flip(0)).relu()),
        lambda m, x: m.last(m.first(x.half().float()).relu()),
        lambda m, x: m.last(m.first(x + torch.randn(2)).relu()),
        lambda m, x: m.last(m.first(x * float(x.numpy().max())).relu()),
        through_a_view,
    ],
)
@pytest.mark.parametrize("activation", [None, "relu"])
def test_anything_else_is_refused(forward, activation):
    with pytest.raises(nw.InputError, match="does not compute"):
        nw.from_torch(Model(forward), activation)


def saved(folder, body, shape="N, 2"):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        dense (float[{shape}] x) => (float[] y)
        <float[2, 2] a = {{1, 2, -3, 4}}, float[2] b = {{0.5, -1}}, float[2, 1] c = {{2, -1}},
         float[1] slope = {{0.25}}, float top = {{6}}, float[2] far = {{1e6, 2e6}},
         float[2] v = {{2, 3}}, int64 zero = {{0}}, int64[1] two = {{2}}>
        {{ p = MatMul(x, a) q = Add(p, b) {body} }}"""
    )
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


@pytest.mark.parametrize(
    "body",
    [
        "r = Selu(q) y = MatMul(r, c)",
        "r = PRelu(q, slope) y = MatMul(r, c)",
        "r = HardSwish(q) y = MatMul(r, c)",
        "r = Mish(q) y = MatMul(r, c)",
        'r = Clip(q, "", top) y = MatMul(r, c)',
        "r = Relu(q) s = MatMul(r, a) y = Gather<axis=1>(s, zero)",
        "r = Relu(q) s = Unsqueeze(r, two) y = Mul(s, b)",
        "n = BatchNormalization(q, v, b, b, v) r = Relu(n) y = MatMul(r, c)",
    ],
)
@pytest.mark.parametrize("shape", ["N, 2", "N, F"])
def test_onnx_shapes_and_types_are_followed(body, shape, tmp_path):
    path, points = saved(tmp_path, body, shape), POINTS[:30]
    network = nw.load(path)
    assert network.dtype == np.float32
    assert np.allclose(
        network(points), run_onnx(path, points).reshape(30, -1), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("r = CastLike(q, zero) y = CastLike(r, a)", "rounds to int64"),
        ("r = Cast<to=11>(q) y = Cast<to=1>(r)", "float32 and float64"),
        ("r = Relu(q) y = Add(r, x)", "skip connection"),
        ("r = Add(q, far) s = Sub(r, far) y = Relu(s)", "constants that cancel"),
        ("r = Transpose(q) y = MatMul(r, c)", "mixes the points"),
    ],
)
def test_onnx_that_cannot_be_reproduced_is_refused(body, words, tmp_path):
    with pytest.raises(nw.InputError, match=words):
        nw.load(saved(tmp_path, body))


@pytest.mark.parametrize("name", ["unicycle", "vcas", "weight_first"])
def test_public_controllers_agree_with_onnx_runtime(name):
    import onnxruntime

    path = oracle.data_file(f"onnx/{name}.onnx")
    network, shape = nw.load(path), onnxruntime.InferenceSession(path).get_inputs()[0].shape
    for x in np.random.default_rng(0).standard_normal((5, network.inputs)).astype(np.float32):
        expected = run_onnx(
            path, x.reshape([side if isinstance(side, int) else 1 for side in shape])
        )
        assert np.allclose(network(x[None]).ravel(), expected.ravel(), rtol=1e-4, atol=1e-4)


def test_masks_are_followed_as_numbers():
    def forward(m, z):
        h = m.first(z)
        quadrant = (h.real > 0) * (h.imag > 0)
        return m.last(h * quadrant + 0.25 * (h * ~quadrant) + (h.abs() < 1).float() * h)

    check_same(Model(forward, torch.complex64), POINTS * np.complex64(1 + 2j))
