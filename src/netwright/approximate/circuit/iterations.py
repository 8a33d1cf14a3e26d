"""Corners, square roots and reciprocals from squares alone, by iteration.

A sum of sines comes nearer to a corner only like 1 / units. Each step of Newton and Schulz's
iteration for the sign, s -> s (a - b s^2), doubles the slope at 0, so the size grows like the
logarithm of the accuracy. No value bypasses the squares: the checker would count its carry's
error again in every later step.
"""

import numpy as np

from netwright.approximate.circuit.quadratics import Plan
from netwright.approximate.neuron import Neuron
from netwright.arrays import Array
from netwright.errors import OutOfReachError
from netwright.model.program import Form
from netwright.model.regions import Interval

# The first steps are the best for s in [_TAME, 1]. Steeper ones would fold 1 back to near 0.
_TAME = 0.35
_MOST_STEPS = 45
_MOST_DOUBLINGS = 11  # of a reciprocal's degree: its samples must meet every peak
_SAMPLES = np.union1d(np.linspace(0, 1, 200), np.geomspace(1e-15, 1, 1400))


def _steps(accuracy: float) -> tuple[list[tuple[float, float]], float]:
    """The fewest (a, b) whose result S has |t| |1 - S(|t|)| <= `accuracy` on [-1, 1], and that
    error. Each is the best cubic for the interval [least, 1] (Chen and Chow)."""
    last, least = list[tuple[float, float]](), _TAME
    while not last or 1 - least > max(accuracy / 2, 1e-15):
        scale = (3 / (1 + least + least**2)) ** 0.5
        last.append((1.5 * scale, 0.5 * scale**3))
        least *= last[-1][0] - last[-1][1] * least**2
    for count in range(_MOST_STEPS):
        steps, s = last[:1] * count + last, _SAMPLES
        for a, b in steps:
            s = s * (a - b * s**2)
        if (error := float(np.max(_SAMPLES * np.abs(1 - s)))) <= accuracy:
            return steps, error
    raise OutOfReachError("a corner needs more digits than floating point has")


def _plan(neuron: Neuron, region: Interval, samples: Array) -> Plan:
    return Plan(neuron, [np.clip(samples, region.lo, region.hi)], True)


def plan_corner(neuron: Neuron, region: Interval, op: str, tol: float) -> Plan:
    """abs or relu, from |t| = t sign(t)."""
    reach = 1.01 * max(-region.lo, region.hi)
    plan = _plan(neuron, region, reach * np.append(-_SAMPLES, _SAMPLES))
    share = 1.0 if op == "abs" else 0.5
    steps, error = _steps(0.7 * tol / (share * reach))
    s = t = Form.of(0) * (1 / reach)
    for a, b in steps:
        s = plan.product(s, plan.real_square(s) * (-b / a) + 1, 2) * a
    plan.result = (plan.product(t, s, 2) * share + t * (1 - share)) * reach
    plan.extra_error = error * share * reach
    return plan


def plan_root(neuron: Neuron, region: Interval, tol: float) -> Plan:
    """sqrt(x) = t sign(t) for t = sqrt(x). The steps need only s^2 and t s, which start as x."""
    reach = 1.01 * region.hi
    plan = _plan(neuron, region, reach * _SAMPLES**2)
    steps, error = _steps(0.7 * tol / reach**0.5)
    square = root = Form.of(0) * (1 / reach)
    for k, (a, b) in enumerate(steps):
        factor = square * (-b / a) + 1
        root = plan.product(root, factor, 2) * a
        if k + 1 < len(steps):
            square = plan.product(square, plan.real_square(factor), 2) * a**2
    plan.result, plan.extra_error = root * reach**0.5, error * reach**0.5
    return plan


def plan_reciprocal(neuron: Neuron, region: Interval, ends: Array, tol: float) -> Plan | None:
    """1 / d, where d is linear, keeps its sign, and has these values at the region's ends.

    Goldschmidt's step keeps y d = 1 - e, as y -> y (1 + e) and e -> e^2. Centring e after each
    makes it a Chebyshev polynomial, so three squares double the degree of a near-best fit.
    """
    middle, largest = float(ends.mean()), 1 / float(np.abs(ends).min())
    slope = float(ends[0] - ends[1]) / (2 * middle)
    radii = [abs(slope)]  # of e, before each step
    while radii[-1] * largest > 0.5 * tol:
        if len(radii) > _MOST_DOUBLINGS:
            return None
        radii.append(radii[-1] ** 2 / (2 - radii[-1] ** 2))
    t = np.cos(np.linspace(0, np.pi, 12 * 2 ** len(radii) + 1))
    plan = _plan(neuron, region, region.center + region.radius * t)
    y, e = Form({}, 1 / middle), (Form.of(0) - region.center) * (slope / region.radius)
    for k, radius in enumerate(radii[:-1], 2):
        size, scale = float(np.abs(y(plan.values)).max()), 2 / (2 - radius**2)
        y = plan.product(y * (1 / size), (e + 1) * 0.5, 2) * (2 * size * scale)
        if k < len(radii):
            e = (plan.real_square(e) - radius**2 / 2) * scale
    plan.result, plan.extra_error = y, radii[-1] * largest
    return plan
