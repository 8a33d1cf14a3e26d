"""Between the user's units and a fit's own, in which the inputs and outputs are about 1."""

import math
from dataclasses import dataclass

import numpy as np

from netwright.arrays import NONZERO, Array, norm, quiet
from netwright.errors import require
from netwright.model.domain import Domain, normalise
from netwright.model.limits import Limits
from netwright.model.network import Layers, Network
from netwright.refine.dense import Dense, from_planes, to_planes


@dataclass(frozen=True)
class Scaling:
    """A fit takes (x - centre) / radius to (y - offset) / scale."""

    centre: Array
    radius: Array
    offset: Array
    scale: float

    @staticmethod
    def of(domain: Domain, values: Array, shifted: bool) -> "Scaling":
        """Unless `shifted`, each stored weight and bias is a fixed multiple of its parameter."""
        (centre, radius), offset = normalise(domain), values.mean(axis=0) * shifted
        radius[radius <= NONZERO] = math.inf  # an input with one value gets no weights
        if not shifted:
            centre, radius = 0 * centre, radius + np.abs(centre)
        scale = norm(values - offset).max() or norm(values).max() or 1.0
        return Scaling(centre, radius, offset, float(scale))

    def planes(self, x: Array, y: Array, parts: int) -> tuple[Array, Array]:
        x, y = (x - self.centre) / self.radius, (y - self.offset) / self.scale
        return to_planes(x, parts), to_planes(y, parts)

    def layers(self, dense: Dense, w: Array) -> list[tuple[Array, Array]]:
        """The network in the user's units."""
        layers = [(a[:, :-1], a[:, -1]) for a in map(from_planes, dense.split(w))]
        weight = layers[0][0] / self.radius
        layers[0] = weight, layers[0][1] - weight @ self.centre
        layers[-1] = layers[-1][0] * self.scale, layers[-1][1] * self.scale + self.offset
        return layers

    def units_of(self, dense: Dense) -> Array:
        """For each parameter, the stored weight that 1 stands for."""
        factors = np.ones(dense.parameters)
        layers = dense.split(factors)
        layers[0][..., :-1] /= self.radius
        layers[-1] *= self.scale
        return factors


def stored(layers: Layers, limits: Limits) -> Network:
    """In the user's dtype."""
    kind = np.result_type(limits.dtype, 1j if limits.activation.is_complex else 1)
    with quiet():
        layers = [(weight.astype(kind), bias.astype(kind)) for weight, bias in layers]
    finite = all(np.isfinite(a).all() for layer in layers for a in layer)
    require(finite, f"its weights overflow {kind}")
    return Network(layers, limits.activation)
