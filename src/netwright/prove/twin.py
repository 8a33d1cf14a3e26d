"""Networks that are a real ReLU network, unit for unit: their *twin*.

A CReLU network is one if its imaginary parts are all 0. A network of softplus, GELU or the like
is near one if its units' inputs are magnified.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from netwright.arrays import limits_of
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.expr.parse import Formula
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.regions import Interval
from netwright.model.target import Formulas
from netwright.prove.layers import Blur
from netwright.prove.profile import drop_imaginary
from netwright.rigorous.affine import pair
from netwright.rigorous.asymptotes import asymptote
from netwright.rigorous.interval import IntervalArray
from netwright.rigorous.ranges import extent
from netwright.rigorous.rounding import Arithmetic, dot_up, is_power_of_two, up
from netwright.rigorous.running import activation_error

_CORE = 32.0  # past this, an activation is compared with relu by its asymptotes
_HEADROOM = 2.0**10  # below overflow, for the steps inside an activation


def twin_goal(goal: Formulas) -> Formulas:
    """The real and imaginary parts, as formulas of real coordinates on the domain's box."""
    parts = al.realify(goal.exprs, goal.domain.real, True)
    return Formulas(
        goal.domain.as_box(), goal.label, tuple(Formula(goal.label, e, ()) for e in parts)
    )


def real_twin(network: Network, domain: Domain) -> Network:
    """It computes the same sums, in floating point too, since the others add only zeros.

    That needs the first layer's imaginary sums to be negative on the whole box, rounding
    included, and every later hidden layer to be real.
    """
    (weight, bias), *hidden, last = network.real_layers()
    weight, arithmetic = drop_imaginary(weight, domain.real), network.arithmetic
    sizes = np.abs(domain.box).max(axis=0)
    sizes = up(sizes + arithmetic.conversion_error(sizes))
    rounding = arithmetic.layer_error(weight[1::2], bias[1::2], sizes[:, None])[:, 0]
    silent = up(dot_up(np.abs(weight[1::2]), sizes) + rounding) <= -bias[1::2]
    real = not any(w[1::2, ::2].any() or b[1::2].any() for w, b in hidden)
    require(
        network.activation.ramp_of_parts and silent.all() and real, "the network is not real inside"
    )
    layers = [
        (weight[::2], bias[::2]),
        *((w[::2, ::2], b[::2]) for w, b in hidden),
        (last[0][:, ::2], last[1]),
    ]
    kind = limits_of(network.dtype).dtype
    return Network([(w.astype(kind), b.astype(kind)) for w, b in layers], "relu")


@lru_cache(maxsize=64)
def distance_from_relu(activation: Activation) -> float:
    """A bound on |f(x) - relu(x)| for all real x. It is infinite if none is found."""
    if activation.is_complex or activation.guards:
        return np.inf
    (f,), x, sizes = activation.graph, al.variable(0), list[float]()
    for end, gap in ((-_CORE, f), (_CORE, al.subtract(f, x))):
        try:
            slope, rest = asymptote(gap, end)
        except OutOfReachError:
            return np.inf
        sizes += [np.inf if slope else rest.magnitude[0]]
        sizes += extent(gap, Domain((Interval(min(end, 0), max(end, 0)),)))
    return float(np.abs(sizes).max())


@lru_cache(maxsize=64)
def _relative_rounding(activation: Activation, arithmetic: Arithmetic, largest: float) -> float:
    """r such that the computed f(x) is within r (1 + |x|) of f(x), for |x| <= `largest`."""
    ends = np.append(0, np.geomspace(0.25, largest, 600))
    sides = IntervalArray(np.append(ends[:-1], -ends[1:]), np.append(ends[1:], -ends[:-1]))
    errors = activation_error(activation, arithmetic, [sides])
    return float(up(np.max(errors / (1 + np.tile(ends[:-1], 2)))))


def unmagnified(network: Network, factor: float) -> tuple[Network, Arithmetic, Blur]:
    """The twin, the arithmetic that it runs in, and how its units differ from relu.

    With k a power of two, each sum is exactly k times the twin's, in floating point too, unless
    it overflows. And |f(k p) / k - relu(p)| <= c / k, where c bounds |f - relu|.
    """
    require(factor >= 1 and is_power_of_two(np.array(factor)), "its scale is no power of two")
    (weight, bias), *hidden, (outer, offset) = network.layers
    shrunk = [weight, bias, *(b for _, b in hidden)]
    require(all(np.array_equal(a / factor * factor, a) for a in shrunk), "its twin underflows")
    layers = [(weight / factor, bias / factor), *((w, b / factor) for w, b in hidden)]
    twin, own = Network([*layers, (outer * factor, offset)], "relu"), network.arithmetic
    gap, largest = distance_from_relu(network.activation), min(own.largest / _HEADROOM, 1e100)
    require(gap < np.inf, "its activation is not near relu")
    relative = _relative_rounding(network.activation, own, largest)
    blur = Blur(pair(up(gap / factor), up(relative / factor)), relative)
    return twin, replace(own, largest=largest / factor), blur
