"""A real ReLU network inside one of another activation, unit for unit. See `prove.twin`."""

import numpy as np

from netwright.arrays import quiet
from netwright.errors import require
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.network import Network


def embed(real: Network, domain: Domain, activation: Activation) -> Network:
    """`real` maps the domain's coordinates to the outputs' real and imaginary parts in turn.

    A first unit's real part is a x + b y = Re((a - i b) z). Its imaginary part cannot be 0, so
    its bias holds that below 0, where the activation drops it.
    """
    require(real.depth > 1, "it has no hidden layer")
    (weight, bias), *hidden, (outer, offset) = real.layers
    inner = np.conj(domain.points(weight)).astype(np.result_type(real.dtype, 1j))
    reach = np.abs(inner) @ [2 * (abs(r.center) + r.radius) for r in domain.regions]
    reach = np.maximum(reach, 1.0)
    layers = [
        (inner, bias - 1j * reach),
        *hidden,
        (outer[::2] + 1j * outer[1::2], offset[::2] + 1j * offset[1::2]),
    ]
    return Network([(w.astype(inner.dtype), b.astype(inner.dtype)) for w, b in layers], activation)


def magnified(real: Network, activation: Activation, factor: float) -> Network:
    """For an activation f that stays near relu, like softplus: f(k p) / k tends to relu(p)."""
    require(real.depth > 1, "it has no hidden layer")
    (weight, bias), *hidden, (outer, offset) = real.layers
    with quiet():
        layers = [(weight * factor, bias * factor), *((w, b * factor) for w, b in hidden)]
    require(all(np.isfinite(a).all() for layer in layers for a in layer), "its weights overflow")
    return Network([*layers, (outer / factor, offset)], activation)
