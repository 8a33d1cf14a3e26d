"""A CReLU network whose imaginary parts are all 0 is a real ReLU network, unit for unit."""

import numpy as np

from netwright.arrays import limits_of
from netwright.errors import require
from netwright.expr import algebra as al
from netwright.expr.parse import Formula
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.target import Formulas
from netwright.prove.profile import drop_imaginary
from netwright.rigorous.rounding import dot_up, up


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
