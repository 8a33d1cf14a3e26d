"""Each term in the bound of a stage or a carry, on a program where it is nearly all the error."""

import itertools
from dataclasses import replace

import numpy as np
import oracle
import pytest

import netwright as nw
from netwright.approximate.circuit.conics import Hypotenuse, Quotient
from netwright.approximate.circuit.iterations import plan_corner, plan_root
from netwright.approximate.circuit.quadratics import plan_chebyshev, plan_product
from netwright.approximate.neuron import Neuron
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.parse import parse
from netwright.lower import carry
from netwright.lower.lower import lower
from netwright.model.activation import as_activation
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.program import Builder, Form
from netwright.model.regions import Interval
from netwright.model.target import Formulas
from netwright.prove import carries
from netwright.prove.checker import WitnessChecker
from netwright.prove.context import Value
from netwright.prove.noise import Noise, through
from netwright.prove.stages import at_own_value
from netwright.rigorous import wide
from netwright.rigorous.affine import Rows, pair


class Case:
    """One stage for `target`. Its operands are the inputs, each moved by its entry of `shifts`."""

    def __init__(self, target, domain, plan, tol, shifts=(0, 0), activation="relu"):
        self.target, self.domain, self.name = target, oracle.domain_of(domain), activation
        self.goal = Formulas.of(target, Domain.of(self.domain))
        self.activation, builder = as_activation(activation), Builder(self.goal.domain)
        operands = []
        for k, real in enumerate(self.goal.domain.real):
            operands.append(builder.combine(Form.of(k) + shifts[k]))
            builder.close([al.variable(0, real)], [k], operands[-1:])
        plan = plan(Neuron(self.activation, 2.0**-52, 1e-12, False), *self.goal.domain.regions)
        result = plan.emit(builder, operands, tol, [abs(s) + 0.01 for s in shifts][: len(operands)])
        builder.close(self.goal.exprs, operands, [result])
        self.program = builder.finish([result])

    def edit(self, k, change):
        steps = list(self.program.steps)
        steps[k] = change(steps[k])
        self.program = replace(self.program, steps=tuple(steps))
        return self

    def lowered(self, width=12, kind="one neuron", **changes):
        chosen = replace(carry.choose(self.activation, "float64", kind, 1e-13), **changes)
        return lower(self.program, chosen, Limits(self.activation, "float64", width))

    def check(self, looseness, lowered=None):
        """The bound covers the error, and is near enough to it that a missing term would show."""
        network, witness = lowered or self.lowered()
        points = oracle.draw(self.domain, 20_000)
        if all(self.goal.domain.real):
            ends = [(r.lo, r.center, r.hi) for r in self.goal.domain.regions]
            points = np.vstack([points, list(itertools.product(*ends))])
        wanted = oracle.target_values(self.target, self.domain, points)
        error = np.abs(oracle.run(network.layers, self.name, points) - wanted).max()
        bound = WitnessChecker(network, self.goal, witness).prove(np.inf, rounding=False).bound
        assert error <= bound + 1e-13 and bound <= looseness * error


def hypotenuse(tol, shifts=(0, 0), domain="x=0:3;y=0:4"):
    return Case("sqrt(x**2+y**2)", domain, lambda n, *_: Hypotenuse(n, 5.0), tol, shifts)


def quotient(tol, shifts=(0, 0), size=2.0):
    return Case("x/y", "x=-1:1;y=0.5:40", lambda n, _, y: Quotient(n, size, y, 2), tol, shifts)


def reciprocal(tol, shifts=(0, 0)):
    return Case("1/x", "x=0.01:50", lambda n, x: Quotient(n, 100.0, x, 1), tol, shifts)


def product(activation, region, shifts):
    def plan(neuron, a, b):
        return plan_product(neuron, a, b, False)

    return Case("x*y", f"x={region};y={region}", plan, 1e-7, shifts, activation)


def cubic(shift):
    def plan(neuron, x):
        return plan_chebyshev(neuron, x, np.array([0, 0.75, 0, 0.25]), 0.0)

    return Case("x**3", "x=-1:1", plan, 1e-7, (shift, 0), "tanh")


def corner(shift):
    return Case("abs(x)", "x=-1:1", lambda n, x: plan_corner(n, x, "abs", 1e-3), 1e-3, shift, "sin")


def root(shift):
    def plan(neuron, _):
        return plan_root(neuron, Interval(0, 1.01), 1e-3)

    return Case("sqrt(x)", "x=0.001:1", plan, 1e-3, shift, "sin")


CASES = {
    "hypotenuse, few folds": lambda: hypotenuse(1e-2),
    "hypotenuse, many folds": lambda: hypotenuse(1e-9),
    "hypotenuse, moved sides": lambda: hypotenuse(1e-9, (3e-4, 4e-4)),
    "quotient, few folds": lambda: quotient(1e-2),
    "quotient, moved dividend": lambda: quotient(1e-9, (1e-4, 0)),
    "quotient, moved divisor": lambda: quotient(1e-9, (0, -1e-2)),
    "reciprocal, few folds": lambda: reciprocal(1e-2),
    "reciprocal, moved": lambda: reciprocal(1e-7, (-1e-4, 0)),
    "product, moved": lambda: product("tanh", "-1:1", (1e-4, 1e-4)),
    "product, moved far": lambda: product("tanh", "-1:1", (0.3, 0.3)),
    "complex product, moved": lambda: product("modrelu", "disc(1)", (1e-4j, 1e-4)),
    "cubic, moved": lambda: cubic(1e-4),
    "corner": lambda: corner((0, 0)),
    "corner, moved": lambda: corner((4e-3, 0)),
    "root, moved": lambda: root((-9e-4, 0)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_stage_has_a_sharp_bound(name):
    CASES[name]().check(2.5)


def test_a_hypotenuse_is_shortest_at_the_edge_of_its_wedge():
    def short_of(step):
        return replace(step, arguments=(step.arguments[0] * 0.995,))

    hypotenuse(0.1).edit(-1, short_of).check(2.5)


def folds(case):
    return [k for k, step in enumerate(case.program.steps) if step.block]


@pytest.mark.parametrize("build", [hypotenuse, quotient, reciprocal])
@pytest.mark.parametrize("which", [0, 1])
def test_an_inexact_fold_reaches_the_bound(build, which):
    def lifted(step):
        return replace(step, block=replace(step.block, offset=step.block.offset + 1e-6))

    case = build(1e-8)
    case.edit(folds(case)[which], lifted).check(30)


def scaled(step):
    return replace(step, arguments=(step.arguments[0] * (1 + 1e-9),))


def short(step):
    return replace(step, block=replace(step.block, reach=Domain((Interval(-0.1, 0.1),))))


@pytest.mark.parametrize(
    ("forged", "words"),
    [
        (lambda: hypotenuse(1e-3, domain="x=0:3;y=-1:4"), "may be negative"),
        (lambda: hypotenuse(1e-3).edit(3, scaled), "chain of folds is broken"),
        (lambda: hypotenuse(1e-3).edit(3, short), "may leave its range"),
        (lambda: quotient(1e-3, size=0.4), "quotient may leave its range"),
        (lambda: quotient(1e-3, (0, -0.6)), "divisor may be 0"),
        (lambda: quotient(1e-3).edit(-1, scaled), "do not make the quotient"),
    ],
)
def test_forged_folds_are_refused(forged, words):
    with pytest.raises(OutOfReachError, match=words):
        forged().check(np.inf)


@pytest.mark.parametrize("is_complex", [False, True])
def test_noise_bounds_every_choice_of_its_symbols(is_complex):
    rng, cells = np.random.default_rng(0), 4000

    def draw(*shape):
        return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if is_complex else 0)

    noise, values = Noise(4, cells, is_complex), []
    for signal in range(4):
        form = Form(dict(enumerate(draw(signal).tolist())))
        (a, b), symbol = draw(2, 1), draw(cells)
        noise.define(signal, through(noise.of(form)[0], a, b), pair(np.ones(cells)))
        d = form(values) if values else 0
        values.append(a * d + b * np.conj(d) + symbol / np.abs(symbol))
        ratios = np.abs(values[-1]) / noise.sizes[signal][:, 0]
        assert 0.9 < ratios.max() <= 1 + 1e-12


@pytest.mark.parametrize(
    ("formula", "change"),
    [("sqrt(abs(x))", 1e-3), ("3*x**2", 6e-6), ("where(x>0.3,1,0)", 1), ("sin(1e9*x)", 2)],
)
def test_a_moved_operand_changes_a_function_by_no_more_than_its_bound(formula, change):
    local = (parse(formula, {"x": al.variable(0)}).expr,)
    error = pair(5e-7, 5e-7)
    region, bound = at_own_value(local, Value(al.ZERO, Interval(-1, 1), error), error)
    assert region.lo <= -1 - 1e-6 and region.hi >= 1 + 1e-6 and change <= bound.sum() < 3 * change


@pytest.mark.parametrize("parts", [1, 2])
def test_shared_squares_hold_each_carrys_second_order(parts):
    """The offsets are nearly, and not quite, multiples of one another."""
    rng = np.random.default_rng(1)
    first, bend = rng.standard_normal((parts, 3)), rng.standard_normal((parts,) * 3)
    turn = np.array([[0.3, -2.0], [2.0, 0.3]])[:parts, :parts]
    matrix = np.vstack([first, turn @ first + 0.003 * rng.standard_normal((parts, 3))])
    offsets = Rows(matrix, wide.of(np.zeros(2 * parts)), np.zeros((2 * parts, 2)))
    radii = pair(np.ones(3))
    found = carries.match(offsets, offsets, radii, parts)
    assert found.chosen.tolist() == [0, 0]
    sizes = carries.part_sizes(offsets, radii, parts)[found.chosen]
    weights, constant, error = carries.second_order(bend, found, sizes)
    (middles, _), (spreads, _) = carries.product_ranges(sizes)
    for symbols in itertools.product([-1, 0, 1], repeat=3):
        d = (matrix @ symbols).reshape(2, parts)
        products = np.outer(d[0], d[0])[np.triu_indices(parts)] - middles
        assert np.all(np.abs(products) <= spreads)
        true = np.einsum("nj,ojk,nk->no", d, bend, d).ravel()
        assert np.all(np.abs(true - weights @ products - constant[:, 0]) <= error + 1e-14)


def test_a_carry_that_passes_the_corner_reaches_the_bound():
    target, domain = "abs(x)+y", {"x": "-1:1", "y": "-1:1"}
    result = nw.compile(target, domain, tol=1e-6, method="circuit")
    relu = result.network.activation
    low = replace(carry.choose(relu, "float64", "one neuron", 0.0), base=0.5, value=0.5, step=1.0)
    network, witness = lower(result.witness.program, low, Limits(relu, "float64"))
    assert abs(network(np.array([[0.0, -1.0]]))[0, 0] + 1) >= 0.5
    proof = WitnessChecker(network, result.problem.goal, witness).prove(np.inf, rounding=False)
    assert proof.bound >= 0.5


@pytest.mark.parametrize("activation", ["softplus", "silu"])
def test_the_bend_of_a_carry_reaches_the_bound(activation):
    def plan(neuron, x):
        return plan_chebyshev(neuron, x, np.array([0, 0.75, 0, 0.25]), 0.0)

    case, unit = Case("x**3", "x=-1:1", plan, 1e-8, (0, 0), activation), np.zeros(1)
    base = {"base": 0.0, "value": case.activation(unit)[0], "a": 0.5, "step": 2.0**-12}
    case.check(100, case.lowered(**base))


def test_a_smooth_fold_reaches_the_bound():
    def plan(neuron, *_):
        return Hypotenuse(neuron, 5.0)

    def lifted(step):
        return replace(step, block=replace(step.block, offset=step.block.offset + 0.1))

    case = Case("sqrt(x**2+y**2)", "x=0:3;y=0:4", plan, 0.02, activation="tanh")
    case.edit(folds(case)[0], lifted).check(5)
