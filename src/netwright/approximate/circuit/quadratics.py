"""Products and polynomials from squares (Proposition 3.3), with the error shared among them."""

import numpy as np

from netwright.approximate.circuit import blocks
from netwright.approximate.neuron import Neuron
from netwright.arrays import NONZERO, Array
from netwright.model.program import Builder, Form, Meaning, quadratic
from netwright.model.regions import Region

_ROOM_IN_SQUARES = 0.1  # a square's error grows with its reach, so that grows by this power


class Plan:
    """Ideal squares and conjugates of affine forms, with their values at samples of the operands.

    Values are numbered: first the operands, then the nodes. The samples give each node's range
    and the result's sensitivity to it.
    """

    def __init__(self, neuron: Neuron, samples: list[Array], real: bool) -> None:
        self.neuron, self.values, self.operands = neuron, list(samples), len(samples)
        self.nodes: list[tuple[Meaning, Form, Array]] = []
        self.result = Form()
        self.margin = 1.004 if real else 1.04  # the samples may miss a node's peak by this much
        self.most_units = 99
        self.extra_error = 0.0  # of the ideal result
        # Discs for the operands, in a small plan: its proof then needs no search over them.
        self.discs: list[tuple[complex, float]] = []
        self.bounds: list[float] = []  # on each node's argument, from those discs

    def node(self, meaning: Meaning, u: Form) -> Form:
        if not u.terms:
            return Form({}, quadratic(meaning, np.array(u.constant))[0].item())
        self.nodes.append((meaning, u, u(self.values)))
        self.values.append(quadratic(meaning, self.nodes[-1][2])[0])
        if self.discs:
            centre = u([np.array(c) for c, _ in self.discs])
            radius = sum(abs(weight) * self.discs[k][1] for k, weight in u.terms.items())
            value, a, b = quadratic(meaning, centre)
            self.discs.append(
                (complex(value), float(abs(a) + abs(b) + (meaning != "conj") * radius) * radius)
            )
            self.bounds.append(float(abs(centre)) + radius)
        return Form.of(len(self.values) - 1)

    def _kind(self, *preferred: Meaning) -> Meaning:
        if not self.neuron.is_complex:
            return "square"
        return next(
            (kind for kind in preferred if blocks.available(self.neuron, kind)), preferred[0]
        )

    def conj(self, u: Form) -> Form:
        return self.node("conj", u)

    def real_square(self, t: Form) -> Form:
        return self.node(self._kind("abs_square", "square", "conj_square"), t)

    def abs_square(self, u: Form) -> Form:
        if self._kind("abs_square", "square", "conj_square") == "abs_square":
            return self.node("abs_square", u)
        return self.product(u, self.conj(u))

    def product(self, a: Form, b: Form, real: int = 0) -> Form:
        """By polarisation. With `real` 1, b is real; with 2, both are."""
        if not a.terms or not b.terms:
            return a * b.constant if a.terms else b * a.constant
        if real == 2:
            return (self.real_square(a + b) - self.real_square(a - b)) * 0.25
        kind = self._kind("square", "abs_square", "conj_square")
        if kind == "abs_square":
            b = b if real else self.conj(b)
            pairs = ((1 + 1j) / 4, a + b), ((-1 + 1j) / 4, a - b), (-0.5j, a - b * 1j)
            return Form.sum([(weight, self.node(kind, u)) for weight, u in pairs])
        result = (
            self.node(kind, a)
            if a == b
            else (self.node(kind, a + b) - self.node(kind, a - b)) * 0.25
        )
        return result if kind == "square" else self.conj(result)

    def sensitivities(self) -> tuple[list[float], list[float]]:
        """How much the result, and the nodes' arguments together, move with each value."""
        zeros = np.zeros_like(self.values[0], complex)
        direct, mirrored, exposure = ([zeros] * len(self.values) for _ in range(3))
        for k, weight in self.result.terms.items():
            direct[k] = direct[k] + weight
        for j in range(len(self.values) - 1, self.operands - 1, -1):
            meaning, form, u = self.nodes[j - self.operands]
            _, a, b = quadratic(meaning, u)
            along, across = (
                direct[j] * a + mirrored[j] * b.conj(),
                direct[j] * b + mirrored[j] * a.conj(),
            )
            growth = 1 / (np.abs(u).max() + 1e-100) + exposure[j] * (np.abs(a) + np.abs(b))
            for k, weight in form.terms.items():
                direct[k], mirrored[k] = (
                    direct[k] + along * weight,
                    mirrored[k] + across * np.conj(weight),
                )
                exposure[k] = exposure[k] + growth * abs(weight)
        gains = [
            float((np.abs(d) + np.abs(m)).max()) for d, m in zip(direct, mirrored, strict=True)
        ]
        return gains, [float(np.abs(s).max()) for s in exposure]

    def emit(self, builder: Builder, operands: list[int], tol: float, slack: list[float]) -> int:
        """Append the steps. `slack` is how far each operand may lie outside its samples."""
        gains, exposures = self.sensitivities()
        forms, noise = [Form.of(signal) for signal in operands], [np.asarray(e) for e in slack]
        left = max(tol - self.extra_error, 0.2 * tol)
        for j, (meaning, form, u) in enumerate(self.nodes, self.operands):
            noise_in = np.asarray(sum(abs(weight) * noise[k] for k, weight in form.terms.items()))
            size = 1.001 * self.bounds[j - self.operands] if self.discs else np.abs(u) * self.margin
            # This estimate sees no cancellation, so along a long chain it would grow without end.
            noise_in = np.minimum(noise_in, 0.5 * np.max(size))
            radius = float(np.max(size + noise_in)) or 1.0  # 0 for a factor that is constant
            radius *= 1 + 1e3 * self.neuron.drift + 64 * self.neuron.eps
            radius *= self.neuron.room**_ROOM_IN_SQUARES
            scale = radius if meaning == "conj" else radius**2
            share = left / (len(self.values) - j) / (gains[j] + NONZERO)
            allowed = min(share, 0.1 / (exposures[j] + NONZERO), scale) / scale
            construction, error = blocks.choose(self.neuron, meaning, allowed, self.most_units)
            left -= min(error, allowed) * scale * gains[j]
            forms.append(
                blocks.emit(builder, self.neuron, construction, form.through(forms) * (1 / radius))
                * scale
            )
            noise.append(
                (1 if meaning == "conj" else 2 * np.abs(u) + noise_in) * noise_in
                + min(error, 0.1) * scale
            )
        return builder.combine(self.result.through(forms))


def _rim(region: Region) -> Array:
    turns = np.array([1.0, -1.0]) if region.real else np.exp(2j * np.pi * np.arange(24) / 24)
    return region.center + region.radius * turns


def _scale(region: Region) -> float:
    """The radius, or more for a value so nearly constant that its error might exceed it."""
    return max(region.radius, 1e-4 * abs(region.center), 1e-100)


def _centred(k: int, region: Region) -> Form:
    return (Form.of(k) - region.center) * (1 / (region.radius + 1e-100))


def plan_product(neuron: Neuron, a: Region, b: Region, same: bool) -> Plan:
    """a * b. Only the centred parts need multiplying; the rest is linear."""
    grid = [_rim(a)] if same else [g.ravel() for g in np.meshgrid(_rim(a), _rim(b))]
    plan, second = Plan(neuron, grid, a.real and b.real), 0 if same else 1
    plan.discs = [(r.center, r.radius) for r in (a, b)[: second + 1] if not (a.real and b.real)]
    u, v = ((Form.of(k) - r.center) * (1 / _scale(r)) for k, r in ((0, a), (second, b)))
    core = plan.product(*((v, u) if a.real else (u, v)), real=a.real + b.real)
    linear = Form.of(0) * b.center + Form.of(second) * a.center - a.center * b.center
    plan.result = core * (_scale(a) * _scale(b)) + linear
    return plan


def plan_unary(neuron: Neuron, op: str, region: Region) -> Plan:
    """conj, re, im or abs2 of a complex operand."""
    plan, z = Plan(neuron, [_rim(region)], False), Form.of(0)
    plan.discs = [(region.center, region.radius)]
    if op == "abs2":
        plan.result = plan.abs_square(z)
    else:
        mirrored = plan.conj(_centred(0, region)) * region.radius + region.center.conjugate()
        plan.result = {"conj": mirrored, "re": (z + mirrored) * 0.5, "im": (z - mirrored) * -0.5j}[
            op
        ]
    return plan


def _polynomial_plan(
    neuron: Neuron, region: Region, degree: int, slack: float
) -> tuple[Plan, Form]:
    t = np.cos(np.linspace(0, np.pi, 24 * degree + 1))
    return Plan(neuron, [region.center + (region.radius + slack) * t], True), _centred(0, region)


def plan_chebyshev(neuron: Neuron, region: Region, coefficients: Array, slack: float) -> Plan:
    """One square a degree, in log2(degree) rounds, with about degree / 2 values live.

    T_2k = 2 T_k^2 - 1, and T_(2k+1) = (T_k + T_(k+1))^2 - T_k^2 - T_(k+1)^2 - T_1.
    """
    plan, t = _polynomial_plan(neuron, region, len(coefficients), slack)
    series, squares = {0: Form({}, 1.0), 1: t}, {}

    def square(k: int) -> Form:
        if k not in squares:
            squares[k] = plan.real_square(term(k))
        return squares[k]

    def term(n: int) -> Form:
        if n not in series:
            k = n // 2
            if n % 2:
                known = square(k) + square(k + 1) + t
                series[n] = plan.real_square(term(k) + term(k + 1)) - known
            else:
                series[n] = square(k) * 2 - 1
        return series[n]

    plan.result = Form.sum([(c, term(n)) for n, c in enumerate(coefficients.tolist()) if c])
    return plan


def plan_newton(neuron: Neuron, region: Region, coefficients: Array, slack: float) -> Plan:
    """Newton's form at Leja points: as stable as Clenshaw's recurrence, with one value live."""
    plan, t = _polynomial_plan(neuron, region, len(coefficients), slack)
    grid = np.cos(np.linspace(0, np.pi, 2001))
    rest, nodes, heads = coefficients, [], []
    spread = np.ones_like(grid) - 1e-3 * grid**2
    while len(rest) > 1:
        nodes.append(float(grid[spread.argmax()]))
        spread *= 2 * np.abs(grid - nodes[-1])
        rest, head = map(np.asarray, np.polynomial.chebyshev.chebdiv(rest, [-nodes[-1], 1]))
        heads.append(head[0].item())
    total = Form({}, rest[0].item())
    real = 1 if np.iscomplexobj(coefficients) else 2
    for node, head in zip(nodes[::-1], heads[::-1], strict=True):
        size, width = float(np.abs(total(plan.values)).max()) + NONZERO, 1 + abs(node)
        total = (
            plan.product(total * (1 / size), (t - node) * (1 / width), real) * (size * width) + head
        )
    plan.result = total
    return plan
