"""Whether an activation is polyharmonic (on the reals: a polynomial), and of what order."""

from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from netwright.activation.points import REACHES, coordinates, corners, scattered, square
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.arb import Arb, evaluate_balls, exactly, precision
from netwright.expr.graph import SWITCHES, Expr, fold
from netwright.expr.rewrite import expand, is_polynomial
from netwright.model.activation import Activation
from netwright.rigorous.zeros import zeros

MAX_ORDER = 10
_CIRCLE = 24  # the mean over this many points is exact below degree 24, and 24 > 2 * MAX_ORDER
_BITS = 1200


@lru_cache(maxsize=64)
def witnesses(activation: Activation) -> list[complex]:
    """Generic points, and points on both sides of each switch of branch."""
    points = scattered(activation, 40).tolist()
    for e in activation.switches:
        for reach in REACHES:
            domain = square(activation, reach)
            near = domain.points(zeros(e.args[0], domain)[::12])[:, 0]
            steps = np.array([0.8 + 0.6j, -0.6 + 0.8j]) if activation.is_complex else np.ones(1)
            points += (
                (near[:, None] + np.outer([1e-3, -1e-3, 1e-9, -1e-9], steps).ravel())
                .ravel()
                .tolist()
            )
    return points


def _one_branch(activation: Activation, z: complex) -> list[Expr]:
    """The formula with every switch held as it is at z."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op not in SWITCHES:
            return al.rebuild(e, args)
        sides = {"relu": [args[0], al.ZERO], "abs": [args[0], al.scale(-1, args[0])]}.get(
            e.op, args[1:]
        )
        return sides[not evaluate_balls([e.args[0]], coordinates(activation, z))[0] > 0]

    return fold(activation.graph, rule)


def _is_piecewise(activation: Activation) -> bool:
    """A polyharmonic function is real-analytic, so one branch would serve everywhere."""
    points = witnesses(activation) if activation.switches else []
    branch = _one_branch(activation, points[0]) if points else []
    gaps = [al.subtract(a, b) for a, b in zip(branch, activation.graph, strict=False)]
    return any(
        ball > 0 or ball < 0
        for z in points
        for ball in evaluate_balls(gaps, coordinates(activation, z))
    )


def _laplacians(activation: Activation, z: complex, step: Fraction) -> list[Any]:
    """Multiples of |Laplacian^k| near z, for k = 1, 2, ...

    By Pizzetti's formula they are the coefficients of r^2k in the mean over a circle of radius r.
    """
    count = _CIRCLE if activation.is_complex else 2
    with precision(_BITS):
        turns = [Arb(2 * k) / count for k in range(count)]
        circle = [(t.cos_pi(), t.sin_pi()) for t in turns]
        centre = [exactly(Fraction(x) + step / 3) for x in coordinates(activation, z)]
        radii, table = [exactly(step * (j + 1)) for j in range(MAX_ORDER + 1)], []
        for r in radii:
            points = [[x + r * d for x, d in zip(centre, w, strict=False)] for w in circle]
            values = [evaluate_balls(activation.graph, point, _BITS) for point in points]
            table.append([sum(part) for part in zip(*values, strict=True)])
        sizes = []
        for k in range(1, MAX_ORDER + 1):
            table = [
                [
                    (b - a) / (radii[j + k] ** 2 - radii[j] ** 2)
                    for a, b in zip(*table[j : j + 2], strict=True)
                ]
                for j in range(len(table) - 1)
            ]
            sizes.append(sum(abs(part) for part in table[0]))
    return sizes


def _order_at(activation: Activation, z: complex) -> int | None:
    # An estimate of a true 0 is all aliasing, and shrinks with the circles.
    coarse, fine = (_laplacians(activation, z, Fraction(1, 2**bits)) for bits in (24, 34))
    vanishes = [
        b.is_finite() and (b.contains(0) or b * 1000 < a) for a, b in zip(coarse, fine, strict=True)
    ]
    return next((k + 1 for k in range(MAX_ORDER) if all(vanishes[k:])), None)


def _polynomial_order(activation: Activation) -> tuple[int, bool]:
    """The order, and whether it is proved. A coefficient such as sin(pi) may be 0 in disguise."""
    whole = activation.expr
    if activation.is_complex:  # z and conj(z) as independent variables
        a, b = al.variable(0), al.variable(1)
        x, y = al.linear([(0.5, a), (0.5, b)]), al.multiply(al.I, al.linear([(-0.5, a), (0.5, b)]))
        whole = al.substitute([al.from_parts(*activation.graph)], [x, y])[0]
    coefficients: dict[tuple[int, ...], list[Expr]] = {}
    for q, term in al.terms(expand(whole))[1]:
        degrees = tuple(int(dict(al.factors(term)).get(al.variable(k), 0)) for k in (0, 1))
        constant = al.product(pair for pair in al.factors(term) if not pair[0].variables)
        coefficients.setdefault(degrees, []).append(al.scale(q, constant))
    certain = possible = 0
    for degrees, items in coefficients.items():
        order = min(degrees) if activation.is_complex else degrees[0] // 2
        possible = max(possible, order)
        if any(b > 0 or b < 0 for b in evaluate_balls(al.parts(al.add(*items)), [], _BITS)):
            certain = max(certain, order)
    return certain + 1, certain == possible


@lru_cache(maxsize=64)
def polyharmonic_order(activation: Activation) -> tuple[int | None, bool]:
    """The least k with Laplacian^k = 0, or None; and whether that answer is proved."""
    if all(map(is_polynomial, activation.graph)):
        try:
            return _polynomial_order(activation)
        except OutOfReachError:
            pass
    if _is_piecewise(activation):
        return None, False
    orders = []
    for z in [0.3719 + 0.6131j, *corners(activation).tolist()]:
        order = _order_at(activation, z)
        if order is None:
            return None, False
        orders.append(order)
    return max(orders), False
