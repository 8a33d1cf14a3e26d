"""`to_torch` and `from_torch`. PyTorch is optional, and loads on first use."""

import copy
from importlib.util import find_spec
from typing import Any

import numpy as np

from netwright.activation.catalogue import as_activation
from netwright.certificate import Compiled, network_of
from netwright.errors import InputError, NetwrightError
from netwright.network import Network

_EXPECTED = "Give a stack of torch.nn.Linear layers with one activation between each pair."


def _require_torch() -> None:
    if not find_spec("torch"):
        raise NetwrightError("This needs PyTorch: install it with `pip install torch`.")


def to_torch(result: Compiled | Network) -> Any:
    """A torch.nn.Sequential in the network's dtype. From a Compiled, it has a `domain` too."""
    network = network_of(result)
    _require_torch()
    import torch

    from netwright.interop.torch_layers import as_module

    modules: list[torch.nn.Module] = []
    activation = as_module(network.activation)
    for weight, bias in network.layers:
        linear = torch.nn.Linear(
            weight.shape[1], len(bias), device="meta"
        )  # draws no random numbers
        linear.weight, linear.bias = (torch.nn.Parameter(torch.tensor(a)) for a in (weight, bias))
        modules += [linear, activation]
    stack: Any = torch.nn.Sequential(*modules[:-1])
    if isinstance(result, Compiled):
        stack.domain = result.problem.domain.spelled()
    return stack


def _check_same(module: Any, network: Network) -> None:
    """A module's forward method is free to do anything with its layers, so run it."""
    import torch

    from netwright.interop.torch_layers import as_module

    rng, kind = np.random.default_rng(0), np.result_type(network.dtype, float)
    points = rng.standard_normal((64, 2 * network.inputs)) * np.geomspace(0.03, 10, 64)[:, None]
    x = torch.tensor(points.view(kind)[:, : network.inputs])
    twin, activation = copy.deepcopy(module).cpu().eval(), as_module(network.activation)
    for tensor in (*twin.parameters(), *twin.buffers()):
        tensor.data = tensor.data.to(torch.promote_types(tensor.dtype, torch.float64))
    with torch.no_grad():
        ours = x
        for k, layer in enumerate(network.layers):
            weight, bias = (torch.tensor(a.astype(kind)) for a in layer)
            ours = torch.nn.functional.linear(activation(ours) if k else ours, weight, bias)
        theirs = twin(x).reshape(len(x), -1)
    size = ours.abs().nan_to_num().amax(1, keepdim=True) + 1
    if theirs.shape != ours.shape or ((theirs - ours).abs() > 1e-6 * size).any():
        raise InputError(
            f"The module does not compute its linear layers with {network.activation} between "
            f"them. {_EXPECTED}"
        )


def from_torch(module: Any, activation: Any = None) -> Network:
    """Read a stack of linear layers. `activation` names one that netwright cannot recognise."""
    _require_torch()
    import torch

    from netwright.interop.torch_layers import formula_of

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"module is a {type(module).__name__}. {_EXPECTED}")
    layers, found = [], {}
    inert = torch.nn.Identity, torch.nn.Dropout, torch.nn.Flatten
    for _, part in module.named_modules(remove_duplicate=False):
        if isinstance(part, torch.nn.Linear):
            weight = part.weight.numpy(force=True)
            bias = np.zeros_like(weight[:, 0]) if part.bias is None else part.bias.numpy(force=True)
            layers.append((weight, bias))
        elif formula := formula_of(part):
            found[as_activation(formula)] = type(part).__name__
        elif activation is None and not (list(part.children()) or isinstance(part, inert)):
            raise InputError(
                f"The module holds a {type(part).__name__}. {_EXPECTED} If that is the "
                "activation, give its formula as activation=."
            )
    if not layers or len(found) > 1:
        raise InputError(
            f"The module has {' and '.join(found.values()) or 'no layers'}. {_EXPECTED}"
        )
    if activation is None and not found and len(layers) > 1:
        raise InputError(
            "The module's activation is not one of its layers: name it with activation=."
        )
    default = "modrelu" if np.iscomplexobj(layers[0][0]) else "relu"
    network = Network(layers, activation or next(iter(found), default))
    _check_same(module, network)
    return network
