"""What people do today: train in PyTorch, and run in NumPy, PyTorch or ONNX Runtime."""

import contextlib
import itertools
import math
import time

import numpy as np
import onnxruntime
import torch
import torch_levenberg_marquardt as tlm

import netwright as nw
from tests import oracle

torch.set_num_threads(1)
F = torch.nn.functional
TORCH = {name: getattr(torch, name) for name in ["abs", "conj", "cos", "exp", "sin", "tanh"]}
TORCH |= {name: getattr(F, name) for name in ["gelu", "relu", "sigmoid", "silu", "softplus"]}
TORCH |= {"re": torch.real, "im": torch.imag, "arg": torch.angle, "min": torch.minimum}
TORCH |= {"where": torch.where, "sqrt": math.sqrt, "pi": math.pi, "I": 1j}


def _split(function):
    return lambda z: torch.view_as_complex(function(torch.view_as_real(z)))


# Where PyTorch has a quicker or safer way than the textbook formula.
NATIVE = {
    "modrelu": lambda z: F.relu(z.abs() - 1) * z.sgn(),
    "cardioid": lambda z: 0.5 * (1 + z.sgn().real) * z,
    "crelu": _split(F.relu),
    "split_tanh": _split(torch.tanh),
    "split_sigmoid": _split(torch.sigmoid),
    "polar_tanh": lambda z: z.abs().tanh() * z.sgn(),
    "abs": lambda z: z.abs() + 0j,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
}


def _function(name, names):
    formula = oracle.CATALOGUE[name]
    return eval(f"lambda {'z' if 'z' in formula else 'x'}: {formula}", dict(names))


def torch_activation(name):
    return NATIVE.get(name) or _function(name, TORCH)


def forward(layers, activation, linear, values):
    for layer in layers[:-1]:
        values = activation(linear(values, *layer))
    return linear(values, *layers[-1])


def on_numpy(network, name):
    def run(points):
        with np.errstate(all="ignore"):
            return forward(layers, activation, lambda x, w, b: x @ w + b, points)

    layers = [(np.ascontiguousarray(weight.T), bias) for weight, bias in network.layers]
    activation = _function(name, oracle.NUMPY)
    return run


def on_torch(network, name):
    @torch.inference_mode()
    def run(points):
        return forward(layers, activation, F.linear, torch.from_numpy(points))

    layers = [tuple(map(torch.tensor, layer)) for layer in network.layers]
    activation = torch_activation(name)
    return run


def on_onnx_runtime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    runtime = onnxruntime.InferenceSession(model, options)
    return lambda points: runtime.run(None, {"input": points.view(points.real.dtype)})[0]


def in_chunks(run, points, size=1000):
    return [run(points[k : k + size]) for k in range(0, len(points), size)]


class Perceptron(torch.nn.Module):
    """Real parameters and values throughout, as the LM package needs: complex ones are pairs."""

    def __init__(self, sizes, activation, parts):
        super().__init__()
        torch.manual_seed(0)
        pairs = list(itertools.pairwise(sizes))
        weights = [torch.randn(b, a, parts).double() / (a * parts) ** 0.5 for a, b in pairs]
        biases = [torch.randn(b, parts).double() / 2 for _, b in pairs]
        self.weights, self.biases = map(torch.nn.ParameterList, (weights, biases))
        self.activation, self.parts = torch_activation(activation), parts

    def forward(self, x):
        def joined(values):
            return values[..., 0] if self.parts == 1 else torch.complex(*values.unbind(-1))

        layers = [tuple(map(joined, pair)) for pair in zip(self.weights, self.biases, strict=True)]
        y = forward(layers, self.activation, F.linear, joined(x.unflatten(-1, (-1, self.parts))))
        return y if self.parts == 1 else torch.cat([y.real, y.imag], -1)


def adam_then_lbfgs(model, x, y, seconds):
    """Adam for 40% of the time."""
    start, adam = time.perf_counter(), torch.optim.Adam(model.parameters())
    while (spent := (time.perf_counter() - start) / (0.4 * seconds)) < 1:
        adam.param_groups[0]["lr"] = 1e-2 * 0.02**spent
        rows = torch.randint(len(x), (256,))
        adam.zero_grad()
        F.mse_loss(model(x[rows]), y[rows]).backward()
        adam.step()
    lbfgs = torch.optim.LBFGS(
        model.parameters(),
        max_iter=5,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def closure():
        lbfgs.zero_grad()
        value = F.mse_loss(model(x), y) * 1e4  # L-BFGS drops curvature pairs below 1e-10
        value.backward()
        return value

    while time.perf_counter() - start < seconds:
        with contextlib.suppress(IndexError):  # its line search fails on a NaN
            lbfgs.step(closure)


def marquardt(model, x, y, seconds):
    """torch-levenberg-marquardt, on six points a parameter: more would only slow its steps."""
    start, count = time.perf_counter(), 6 * sum(p.numel() for p in model.parameters())
    damping = tlm.damping.StandardDampingStrategy(min_value=1e-16)
    trainer = tlm.training.LevenbergMarquardtModule(
        model, tlm.loss.MSELoss(), damping_strategy=damping, solve_method="solve"
    )
    while time.perf_counter() - start < seconds:
        if trainer.training_step(x[: max(count, 500)], y[: max(count, 500)])[2]:
            break


def train(target, domain, activation, hidden, seconds, method=adam_then_lbfgs):
    """The largest error at fresh points, after training on scaled ones; and the largest weight."""
    points = oracle.draw(domain, 4096 + 20_000, seed=5)
    values = oracle.target_values(target, domain, points)
    usable, parts = np.isfinite(values).all(axis=1), 1 + np.iscomplexobj(points)
    points, values = points[usable], values[usable] - values[usable].mean(axis=0)
    size, scaled = np.abs(values).max(), (points - points.mean(axis=0)) / points.std(axis=0)
    x, y = (torch.tensor(a.view(float)) for a in (scaled, values / size))
    model = Perceptron([points.shape[1], *hidden, 1], activation, parts)
    method(model, x[:4096], y[:4096], seconds)
    with torch.no_grad():
        misses = (model(x[4096:]) - y[4096:]).norm(dim=1).nan_to_num(math.inf)
        return float(misses.max()) * size, max(float(p.abs().max()) for p in model.parameters())


def trained_network(target, domain, hidden, steps):
    """A float32 ReLU network after some steps of Adam, as a user would have it."""
    points = oracle.draw(domain, 20_000, seed=5)
    x, y = (torch.tensor(a).float() for a in (points, oracle.target_values(target, domain, points)))
    torch.manual_seed(0)
    linear = [torch.nn.Linear(a, b) for a, b in itertools.pairwise([x.shape[1], *hidden, 1])]
    model = torch.nn.Sequential(
        *[part for layer in linear for part in (layer, torch.nn.ReLU())][:-1]
    )
    adam = torch.optim.Adam(model.parameters())
    for step in range(steps):
        adam.param_groups[0]["lr"] = 3e-3 * 0.02 ** (step / steps)
        rows = torch.randint(len(x), (256,))
        adam.zero_grad()
        F.mse_loss(model(x[rows]), y[rows]).backward()
        adam.step()
    return nw.from_torch(model)
