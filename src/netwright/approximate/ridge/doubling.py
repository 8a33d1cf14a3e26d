"""Ridge sums of cosines made by repeated squaring, for polyharmonic activations.

T_16(p / 16) is near cos(p), and is four steps of q -> 2 q^2 - 1. Each step needs only the one
before, so a term takes one register and the width is n + m + 3: one less than Theorem 5.3's.
On the reals a square fits in two units of one layer, which gives n + m + 2.
"""

from collections.abc import Sequence

import numpy as np

from netwright.approximate.circuit import blocks
from netwright.approximate.circuit.quadratics import Plan
from netwright.approximate.neuron import Neuron
from netwright.approximate.ridge.growth import fit_ridge
from netwright.arrays import Array, as_pairs
from netwright.errors import OutOfReachError
from netwright.expr.graph import Expr
from netwright.model.activation import as_activation
from netwright.model.domain import Domain, normalise
from netwright.model.program import SQUARES, Builder, Form, Program
from netwright.model.regions import Interval

_STEPS = 4
_WAVE = "2*(2*(2*(2*(x/16)^2-1)^2-1)^2-1)^2-1"


def build_doubling(
    neuron: Neuron, exprs: Sequence[Expr], domain: Domain, points: Array, values: Array, tol: float
) -> tuple[Program, bool]:
    """The program, and whether some fit gave up short of its share of `tol`."""
    most = 99 if neuron.is_complex else 2
    kinds = [kind for kind in SQUARES if blocks.available(neuron, kind)]
    if not kinds:
        raise OutOfReachError("the activation has no curved point to make a square from")
    noise = 4**_STEPS * blocks.choose(neuron, kinds[0], 0.0, most)[1]
    wave = Neuron(as_activation(_WAVE), neuron.eps, noise, False)
    centre, radius = normalise(domain)
    x = domain.coordinates((points - centre) / radius)
    box = Domain((Interval(-1, 1),) * domain.dimension)
    builder, share, outputs = Builder(domain), tol / values.shape[1] ** 0.5, []
    inputs, gave_up = list(range(len(domain.regions))), False
    for k, target in enumerate(values.T):
        solution, error = fit_ridge(
            wave, box, x, as_pairs(target[:, None]), 0.6 * share, effort=0.3, most=200
        )
        gave_up |= error > share
        outer = solution.outer @ np.array([1, 1j])[: solution.outer.shape[1]]
        plan = Plan(neuron, list(points[:3000].T), False)
        plan.most_units, plan.extra_error, terms = most, error, []
        for weights, c in zip(solution.weights / 2**_STEPS, outer.tolist(), strict=False):
            slopes = domain.points(weights[None, :-1])[0].conj() / radius
            q = Form(dict(enumerate(slopes.tolist())), (weights[-1] - slopes @ centre).item())
            q = q if all(domain.real) else (q + plan.conj(q)) * 0.5
            for _ in range(_STEPS):
                q = plan.real_square(q) * 2 - 1
            terms.append((c, q))
        plan.result = Form.sum(terms, outer[-1].item())
        outputs.append(plan.emit(builder, inputs, share, [0.0] * len(inputs)))
        builder.close(exprs[k : k + 1], inputs, outputs[-1:])
    return builder.finish(outputs), gave_up
