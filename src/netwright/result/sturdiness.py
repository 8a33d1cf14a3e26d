"""Whether a network survives imprecise weights."""

import numpy as np

from netwright.arrays import Array, norm, quiet
from netwright.model.domain import Domain, normalise
from netwright.model.network import Network

WEIGHT_NOISE = 1e-6  # relative
MOST_WEIGHT = 100.0
MOST_CHANGE = 1e-3  # of the scaled output, under that noise
_DRAWS = 4


def noise_growth(network: Network, points: Array) -> float:
    """The largest change of the output when each weight moves by a random millionth of itself."""
    engine, rng = network.engine, np.random.default_rng(0)
    points, weights = np.ascontiguousarray(points, network.dtype), engine.weights
    noisy = weights * (1 + WEIGHT_NOISE * rng.standard_normal((_DRAWS, weights.size)))
    with quiet():
        clean = engine(points)
        changes = norm([engine(points, w.astype(weights.dtype)) - clean for w in noisy])
    return float(np.nan_to_num(changes, nan=np.inf, posinf=np.inf).max())


def scaled_layers(network: Network, domain: Domain, size: float) -> list[tuple[Array, Array]]:
    """For inputs in [-1, 1] or the unit disc, and a target whose largest value is 1."""
    (centre, radius), layers = normalise(domain), list(network.in_float64().layers)
    with quiet():
        layers[0] = layers[0][0] * radius, layers[0][1] + layers[0][0] @ centre
        layers[-1] = layers[-1][0] / size, layers[-1][1] / size
    return layers


def scaled_weight(network: Network, domain: Domain, size: float) -> float:
    return float(
        max(np.abs(a).max() for layer in scaled_layers(network, domain, size) for a in layer)
    )


def is_sturdy(network: Network, domain: Domain, size: float) -> bool:
    if not scaled_weight(network, domain, size) <= MOST_WEIGHT:
        return False
    kind, (centre, radius) = network.dtype, normalise(domain)
    layers = [(w.astype(kind), b.astype(kind)) for w, b in scaled_layers(network, domain, size)]
    points = (domain.sample(256, 0) - centre) / radius
    return noise_growth(Network(layers, network.activation), points) <= MOST_CHANGE
