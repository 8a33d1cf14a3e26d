import copy
import io

import numpy as np
import onnx
import oracle
import pytest
import torch
from backends import BACKENDS, build_c, on_onnx, run_onnx
from oracle import KERR

import netwright as nw

DISC = {"z": "disc(1)"}


def check_everywhere(result, target, domain, tol, folder, backends=BACKENDS):
    points = oracle.draw(domain, 500)
    expected = oracle.target_values(target, domain, points)
    for backend in backends:
        assert np.abs(backend(result, points, folder) - expected).max() <= tol, backend.__name__


@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-3), ("float32", 3e-2)])
@pytest.mark.parametrize("activation", oracle.CATALOGUE)
def test_every_activation_on_every_back_end(activation, dtype, tol, tmp_path):
    is_complex = "z" in oracle.CATALOGUE[activation]
    target, domain = ("abs(z)**2+z", DISC) if is_complex else ("x*y+x", dict.fromkeys("xy", "-1:1"))
    target = "(2+I)*z-1" if activation == "zrelu" else target  # it jumps, and is not universal
    tol = {"crelu": 1e-3, "abs": max(tol, 1e-2)}.get(activation, tol)
    result = nw.compile(target, domain, tol=tol, activation=activation, dtype=dtype)
    assert np.finfo(result.network.layers[0][0].dtype).dtype == dtype
    check_everywhere(result, target, domain, tol, tmp_path)


@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-13), ("float32", 2e-5)])
@pytest.mark.parametrize(
    ("formula", "region"),
    [
        ("exp(x)+sin(3*x)+cos(5*x)+tan(x/2)+sinh(x)+cosh(x)+tanh(2*x)+abs(x)+relu(x-1)", "-2:2"),
        (
            "erf(2*x)+sigmoid(x)+softplus(3*x)+gelu(x)+silu(x)+arctan(4*x)+floor(x)+sign(x)",
            "-3.3:3.3",
        ),
        (
            "log(x)+sqrt(x)+x**-1.3+arcsin(x)+2*arccos(x*x)+min(x,0.5)+max(x*x,0.3)+where(x<0.4,x,pi)",
            "0.2:0.95",
        ),
        (
            "exp(z)+conj(z)*arg(z)+log(z)+sqrt(z)+1/z+re(z)*im(z)+abs(z)+tanh(z)+arctan(z/2)",
            "annulus(0.3, 1)",
        ),
    ],
)
def test_every_operation_on_every_back_end(formula, region, dtype, tol, tmp_path):
    unit = nw.Network([(np.ones((1, 1), dtype), np.zeros(1, dtype))] * 2, formula)
    check_everywhere(unit, formula, {"z" if "z" in formula else "x": region}, tol, tmp_path)


@pytest.mark.parametrize(
    ("target", "domain", "tol"),
    [("1/sqrt(x)", {"x": "0.01:1"}, 1e-4), (KERR, DISC, 1e-3), ("sqrt(x)", {"x": "0:1"}, 1e-5)],
)
def test_float32_is_a_design_target(target, domain, tol, tmp_path):
    result = nw.compile(target, domain, tol=tol, dtype="float32")
    assert result.certificate.kind == "proved" or target == KERR
    check_everywhere(result, target, domain, tol, tmp_path)


def test_float32_says_what_it_can_reach():
    with pytest.raises(nw.ToleranceError, match=r"least tol that could work is .* use float64"):
        nw.compile("exp(x)", {"x": (0, 1)}, tol=1e-9, dtype="float32")


def exported_operators(result, folder):
    nw.save(result, folder / "net.onnx")
    model = onnx.load(folder / "net.onnx")
    onnx.checker.check_model(model, full_check=True)
    metadata = {item.key: item.value for item in model.metadata_props}
    assert metadata["domain"] == str(result.problem.domain) and "proved" in metadata["certificate"]
    assert nw.verify(nw.load(folder / "net.onnx")).kind == "proved"
    return {node.op_type for node in model.graph.node}


def test_a_deep_relu_network_stays_plain(tmp_path):
    result = nw.compile("exp(x)", {"x": "0:1"}, tol=1e-5, max_width=3)
    assert result.network.depth > 64 and exported_operators(result, tmp_path) == {"Gemm", "Relu"}
    check_everywhere(result, "exp(x)", {"x": "0:1"}, 1e-5, tmp_path, [on_onnx])


def test_other_deep_networks_scan(tmp_path):
    inner, bias, outer = np.random.default_rng(0).standard_normal((3, 80, 2)) @ [1, 1j]
    wide = nw.Network([(inner[:, None], bias), (outer[None], [0j])], "modrelu")
    result, points = nw.narrow(wide, DISC, tol=1e-9), oracle.draw(DISC, 200)
    assert "Scan" in exported_operators(result, tmp_path)
    expected = oracle.run(wide.layers, "modrelu", points)
    assert np.abs(on_onnx(result, points, tmp_path) - expected).max() <= 1e-9


def test_c_tests_its_domain_and_keeps_text_as_text(tmp_path):
    result = nw.compile("θ*θ\n/2", {"θ": "annulus(0.5, 1)"}, tol=1e-4)
    object.__setattr__(result.network.activation, "name", "*/ #error ??/\n")
    try:
        library = build_c(result, tmp_path)
    finally:
        object.__setattr__(result.network.activation, "name", "modrelu")
    inside = [
        library.net_in_domain(np.array([z], complex).ctypes) for z in (1j, 0.7, 0.2, 1.01, np.nan)
    ]
    assert inside == [1, 1, 0, 0, 0]
    text = (tmp_path / "net.c").read_text()
    assert "annulus(0.5, 1)" in text and "proved" in text and "alloc(" not in text


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("activation", [n for n, f in oracle.CATALOGUE.items() if "z" in f])
def test_torch_gradients_are_finite_at_and_near_zero(activation, dtype):
    kind = torch.zeros(1, dtype=dtype).numpy().dtype
    module = nw.to_torch(nw.Network([(np.ones((1, 1), kind), np.zeros(1, kind))] * 2, activation))
    z = torch.tensor(
        [[0], [1e-40], [1e-30j], [1e-20], [-1e-12 + 1e-12j], [1e-200]],
        dtype=dtype,
        requires_grad=True,
    )
    values = module(z)
    (values.real + 2 * values.imag).sum().backward()
    assert all(t.isfinite().all() for t in [values, z.grad, *(p.grad for p in module.parameters())])


def test_a_torch_module_is_copied_saved_and_read_back():
    result = nw.compile(KERR, DISC, tol=1e-3, activation="cardioid")
    stream = io.BytesIO()
    torch.save(copy.deepcopy(nw.to_torch(result)), stream)
    stream.seek(0)
    network = nw.from_torch(torch.load(stream, weights_only=False))
    points = oracle.draw(DISC, 50)
    assert np.array_equal(network(points), result(points))


def perceptron(kind):
    torch.manual_seed(0)
    linear = torch.nn.Linear
    return torch.nn.Sequential(
        linear(2, 7), kind(), linear(7, 5, bias=False), kind(), linear(5, 1)
    ).eval()


POINTS = np.random.default_rng(0).standard_normal((40, 2)).astype(np.float32)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", ["ReLU", "Tanh", "Sigmoid", "GELU", "SiLU", "ELU", "LeakyReLU", "Softplus"]
)
def test_networks_come_back_from_torch_and_its_onnx(kind, tmp_path):
    module, x = perceptron(getattr(torch.nn, kind)), torch.from_numpy(POINTS)
    networks = [nw.from_torch(module)]
    for dynamo in (False, True):
        torch.onnx.export(module, (x,), tmp_path / "m.onnx", dynamo=dynamo, verbose=False)
        networks.append(nw.load(tmp_path / "m.onnx"))
    for network in networks:
        assert network.depth == 3
        assert np.allclose(network(POINTS), module(x).detach(), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_onnx_loads(tmp_path):
    from skl2onnx import to_onnx
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regressor = MLPRegressor(hidden_layer_sizes=(6, 4), max_iter=5, random_state=0)
    model = make_pipeline(StandardScaler(), regressor).fit(POINTS, POINTS[:, 0])
    onnx.save(to_onnx(model, POINTS), tmp_path / "m.onnx")
    assert np.allclose(nw.load(tmp_path / "m.onnx")(POINTS)[:, 0], model.predict(POINTS), atol=1e-5)


def keras_style(path, activation):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        dense (float[N, 2] x) => (float[N, 1] y)
        <float[2, 2] a = {{1, 2, -3, 4}}, float[2] b = {{0.5, -1}},
         float[2, 1] c = {{2, -1}}, float[1] d = {{3}}>
        {{ p = MatMul(x, a) q = Add(p, b) r = {activation}(q) s = MatMul(r, c) y = Add(s, d) }}"""
    )
    onnx.save(model, path)
    return path


def test_keras_style_onnx_loads_and_an_unknown_node_is_named(tmp_path):
    path = keras_style(tmp_path / "m.onnx", "Relu")
    assert np.allclose(nw.load(path)(POINTS), run_onnx(path, POINTS), atol=1e-5)
    with pytest.raises(nw.InputError, match="Softmax node"):
        nw.load(keras_style(path, "Softmax"))


def test_from_torch_refuses_what_is_not_a_plain_stack():
    class Residual(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x) + x[:, :1]

    with pytest.raises(nw.InputError, match="does not compute"):
        nw.from_torch(Residual(*perceptron(torch.nn.ReLU)))
    with pytest.raises(nw.InputError, match="softmax"):
        nw.from_torch(perceptron(lambda: torch.nn.Softmax(1)))


def test_the_kernel_agrees_for_any_count_of_points():
    result = nw.compile(KERR, DISC, tol=1e-6)
    points = oracle.draw(DISC, 100_003)
    whole = result(points)
    assert np.abs(whole - oracle.target_values(KERR, DISC, points)).max() <= 1e-6
    for count in (1, 2, 17, 33):
        assert np.abs(result(points[-count:]) - whole[-count:]).max() <= result.certificate.rounding
