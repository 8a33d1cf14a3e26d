"""`to_torch` and `from_torch`. PyTorch is optional, and loads on first use."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.arrays import quiet
from netwright.errors import InputError, NetwrightError, printable
from netwright.interop.tracing import ADVICE, UnsupportedError, as_network
from netwright.model.activation import Activation, Layered, as_activation
from netwright.model.network import Network
from netwright.result.compiled import Compiled, network_of

if TYPE_CHECKING:
    import torch


def _require_torch() -> None:
    if not find_spec("torch"):
        raise NetwrightError("This needs PyTorch: install it with `pip install torch`.")


def to_torch(result: Compiled | Network, elementwise: bool = False) -> "torch.nn.Module":
    """A network as a PyTorch module, in the network's dtype.

    Args:
        result: The network. From a Compiled, the module also has its `domain`.
        elementwise: Whether to map a tensor of any shape and dtype, as an activation does.

    Returns:
        A torch.nn.Sequential that maps (points, n) to (points, m); or the elementwise module.

    Raises:
        InputError: `elementwise` was asked of a network with several inputs or outputs.
        NetwrightError: PyTorch is not installed.
    """
    network = network_of(result)
    if elementwise and (network.inputs, network.outputs) != (1, 1):
        raise InputError("elementwise needs a network of one input and one output: leave it out.")
    _require_torch()
    import torch

    from netwright.interop.torch_layers import Clamp, Elementwise, as_module

    modules: list[torch.nn.Module] = [Clamp(network.clamp.spelled())] if network.clamp else []
    own = network.activation
    each = own.each if isinstance(own, Layered) else [own] * (network.depth - 1) + [None]
    shared = {activation: [as_module(activation)] for activation in set(each) if activation}
    for (weight, bias), activation in zip(network.layers, each, strict=True):
        linear = torch.nn.Linear(
            weight.shape[1], len(bias), device="meta"
        )  # draws no random numbers
        linear.weight, linear.bias = (torch.nn.Parameter(torch.tensor(a)) for a in (weight, bias))
        modules += [linear, *(shared[activation] if activation else [])]
    stack: Any = torch.nn.Sequential(*modules)
    if elementwise:
        stack = Elementwise(stack)
    if isinstance(result, Compiled):
        stack.domain = result.problem.stated.spelled()
    return stack


def _agrees(traced: Activation, declared: Activation) -> bool:
    """To six digits, at every scale. That allows for a guard such as z / (|z| + 1e-9)."""
    turns = np.exp(1j * np.arange(0.3, 6.3)) if declared.is_complex else np.array([-1.0, 1.0])
    z = np.outer(np.geomspace(1e-3, 1e15, 800), turns)
    if traced.is_complex != declared.is_complex:
        return False
    with quiet():
        return np.allclose(traced(z), declared(z), rtol=1e-6, atol=1e-6, equal_nan=True)


def from_torch(module: "torch.nn.Module", activation: str | Activation | None = None) -> Network:
    """Read a PyTorch module, by tracing what its `forward` does in eval mode.

    Args:
        module: It must map (points, n) to one tensor, by linear maps and elementwise
            activations in turn. Scaling and batch normalisation fold into the weights.
        activation: A name or formula for every one of them. The module must compute it.

    Returns:
        The same function. Half-precision weights become float32.

    Raises:
        InputError: The module does anything else. The message names the operation.
    """
    _require_torch()
    import torch

    from netwright.interop.torch_trace import trace

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"module is a {type(module).__name__}: give a torch.nn.Module.")
    start = "The module does not compute a perceptron"
    declared = None if activation is None else as_activation(activation)
    try:
        layers, activations = trace(module)
    except UnsupportedError as error:
        raise InputError(printable(f"{start}: {error}. {ADVICE}")) from None
    except InputError as error:
        raise InputError(f"{start}: {error}") from None
    if not declared:
        return as_network(layers, activations)
    for traced in set(activations):
        if traced != declared and not _agrees(traced, declared):
            raise InputError(f"{start} with {declared}: it applies {traced}. Leave activation out.")
    return Network(layers, declared)
