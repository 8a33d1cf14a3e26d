"""The checker alone, with no sampling to find an error first, on edited and forged witnesses."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import oracle
import pytest

import netwright as nw
from netwright.approximate.circuit.quadratics import plan_product
from netwright.approximate.circuit.unary import fit_unary
from netwright.approximate.neuron import Neuron
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.graph import node
from netwright.lower import carry
from netwright.lower.embed import magnified
from netwright.lower.lower import lower
from netwright.model.activation import as_activation
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.program import QUADRATICS, Block, Builder, Form
from netwright.model.regions import Interval
from netwright.model.target import Formulas
from netwright.prove.checker import WitnessChecker
from netwright.prove.expansion import Expansion

CIRCUITS = {
    "relu": ("abs(x*y-0.7)*y+x", {"x": "0:1", "y": "1:2"}, "relu", None),
    "tanh": ("exp(x*y)*y", {"x": "-1:1", "y": "0:1"}, "tanh", None),
    "modrelu": ("z*exp(-abs(z)**2)", {"z": "disc(1)"}, "modrelu", 5),
    "split_tanh": ("z*z*w+conj(z)", {"z": "disc(1)", "w": "disc(1)"}, "split_tanh", None),
}


@cache
def compiled(name):
    target, domain, activation, width = CIRCUITS[name]
    return nw.compile(
        target, domain, tol=1e-6, activation=activation, max_width=width, method="circuit"
    )


def bound_of(result, network=None, witness=None, goal=None):
    checker = WitnessChecker(
        network or result.network, goal or result.problem.goal, witness or result.witness
    )
    return checker.prove(np.inf, rounding=False).bound


def count_sound(name, cases):
    """How many of the (network, witness) pairs get a bound. Each bound must cover the error."""
    result, (target, domain, activation, _), proved = compiled(name), CIRCUITS[name], 0
    for network, witness in cases:
        try:
            bound = bound_of(result, network, witness)
        except OutOfReachError:
            continue
        points = oracle.draw(domain, 500)
        misses = oracle.run(network.layers, activation, points) - oracle.target_values(
            target, domain, points
        )
        worst = points[np.nanargmax(np.abs(misses))]
        assert oracle.exact_error(network.layers, activation, target, domain, worst) <= bound
        proved += 1
    return proved


def with_step(witness, k, **changes):
    steps = list(witness.program.steps)
    steps[k] = replace(steps[k], **changes)
    return replace(witness, program=replace(witness.program, steps=tuple(steps)))


def with_block(witness, k, **changes):
    return with_step(witness, k, block=replace(witness.program.steps[k].block, **changes))


def with_stage(witness, k, **changes):
    stages = list(witness.program.stages)
    stages[k] = replace(stages[k], **changes)
    return replace(witness, program=replace(witness.program, stages=tuple(stages)))


def lowered(program, activation):
    exact = carry.choose(activation, "float64", "one neuron", 1e-13)
    return lower(program, exact, Limits(activation, "float64", 12))


@pytest.mark.parametrize("name", CIRCUITS)
def test_a_changed_bias_in_any_layer_is_covered(name):
    result = compiled(name)

    def cases():
        layers, rng = result.network.layers, np.random.default_rng(0)
        for k in np.unique(np.linspace(0, len(layers) - 1, 12).astype(int)):
            weight, bias = layers[k]
            scale = 1.0 if k == len(layers) - 1 else np.abs(layers[0][0]).max(axis=1).min()
            moved = (
                weight,
                bias
                + 2e-5 * scale * rng.choice([-1, 0, 1, 1], len(bias) if k < len(layers) - 1 else 1),
            )
            yield (
                nw.Network([*layers[:k], moved, *layers[k + 1 :]], result.network.activation),
                result.witness,
            )
        yield (
            nw.Network([*layers[:-1], (weight, bias + 1e-3)], result.network.activation),
            result.witness,
        )

    assert count_sound(name, cases()) >= 2


@pytest.mark.parametrize("name", CIRCUITS)
def test_an_error_in_any_step_reaches_the_bound(name):
    """The network runs its program faithfully, and the program is a little wrong."""
    witness, activation = compiled(name).witness, compiled(name).network.activation

    def cases():
        steps = witness.program.steps
        for k in range(0, len(steps), 1 + len(steps) // 14):
            if block := steps[k].block:
                edited = with_block(witness, k, offset=block.offset + 3e-5)
            else:
                edited = with_step(witness, k, arguments=(steps[k].arguments[0] + 3e-5,))
            yield lowered(edited.program, activation)

    assert count_sound(name, cases()) >= 3


def edits(witness, rng):
    program = witness.program
    blocks = [k for k, step in enumerate(program.steps) if step.block]
    while True:
        k, s = int(rng.choice(blocks)), int(rng.integers(len(program.stages)))
        stage, other = program.stages[s], program.stages[rng.integers(len(program.stages))]
        yield with_block(witness, k, meaning=str(rng.choice(["", *QUADRATICS])))
        yield with_block(witness, k, conjugate=bool(rng.integers(2)))
        field = str(rng.choice(["inner", "bias", "outer", "offset", "centre", "radius"]))
        yield with_block(
            witness,
            k,
            **{field: getattr(program.steps[k].block, field) * rng.choice([0, 1e-3, 1 + 1e-7])},
        )
        yield with_stage(witness, s, operands=tuple(rng.permutation(stage.operands).tolist()))
        yield with_stage(witness, s, operands=other.operands)
        yield with_stage(witness, s, local=other.local)
        yield with_stage(witness, s, local=(al.linear([(1, stage.local[0])], 1e-4),))


@pytest.mark.parametrize("name", CIRCUITS)
def test_no_random_edit_of_a_witness_hides_an_error(name):
    result = compiled(name)
    k = next(k for k, step in enumerate(result.witness.program.steps) if step.block)
    flawed = with_block(
        result.witness, k, offset=result.witness.program.steps[k].block.offset + 3e-5
    )
    network, witness = lowered(flawed.program, result.network.activation)
    forged = itertools.islice(edits(witness, np.random.default_rng(1)), 21)
    assert count_sound(name, ((network, w) for w in forged)) >= 3


def first_step(witness, meaning):
    return next(
        k for k, s in enumerate(witness.program.steps) if s.block and s.block.meaning == meaning
    )


def stage_at(witness, step):
    return next(k for k, s in enumerate(witness.program.stages) if s.start <= step < s.stop)


def forgeries():
    """For each check: the circuit, how to forge its witness, and the refusal."""

    def block(meaning, /, **changes):
        def forge(w):
            k = first_step(w, meaning)
            return with_block(
                w,
                k,
                **{name: f(getattr(w.program.steps[k].block, name)) for name, f in changes.items()},
            )

        return forge

    def stage(meaning, **changes):
        def forge(w):
            k = stage_at(w, first_step(w, meaning))
            return with_stage(
                w, k, **{name: f(getattr(w.program.stages[k], name)) for name, f in changes.items()}
            )

        return forge

    def argument(meaning, change, offset=0):
        def forge(w):
            k = first_step(w, meaning) + offset
            return with_step(w, k, arguments=(change(w.program.steps[k].arguments[0]),))

        return forge

    def program(**changes):
        return lambda w: replace(
            w,
            program=replace(
                w.program, **{name: f(getattr(w.program, name)) for name, f in changes.items()}
            ),
        )

    def fold_sum(w):
        k = next(
            k
            for k, step in enumerate(w.program.steps)
            if not step.block and k > first_step(w, "fold")
        )
        return with_step(w, k, arguments=(w.program.steps[k].arguments[0] * (1 + 1e-9),))

    def narrower(reach):
        region = reach.regions[0]
        return Domain((Interval(region.lo + 0.01 * region.radius, region.hi),))

    return [
        ("relu", program(domain=lambda _: Domain.of({"x": "0:0.5", "y": "1:2"})), "another domain"),
        ("relu", lambda w: replace(w, roles=w.roles[1:]), "another shape"),
        ("relu", program(outputs=lambda _: (-1,)), "another shape"),
        ("relu", program(outputs=lambda _: (2,)), "no stage's result"),
        ("relu", program(stages=lambda s: s[1:]), "do not tile"),
        ("relu", program(stages=lambda s: s[:-1]), "belongs to no stage"),
        ("relu", program(stages=lambda _: ()), "no stages"),
        ("relu", lambda w: replace(w, roles=w.roles * [1, 0]), "out of order"),
        ("relu", block("", radius=lambda r: r.astype(np.float16)), "shape or type"),
        ("relu", block("", conjugate=lambda _: True), "label"),
        ("relu", block("", reach=narrower), "block's argument may leave its range"),
        ("relu", block("", bias=lambda b: b + 0.3), "block's argument"),
        ("relu", block("fold", reach=narrower), "standard form"),
        ("relu", block("fold", meaning=lambda _: "square"), "wrong shape"),
        ("relu", fold_sum, "wrong weights"),
        ("relu", argument("fold", lambda form: form * (1 + 1e-12), 1), "chain of folds is broken"),
        ("relu", argument("fold", lambda form: form + Form.of(10**6)), "before it is made"),
        ("relu", argument("fold", lambda form: form * (1 + 1e-30j)), "outside its field"),
        ("relu", argument("", lambda form: form + 1e-12), "not applied to its stage's operands"),
        ("relu", stage("fold", operands=lambda o: o[:1] * 2), "not distinct"),
        ("relu", stage("", operands=lambda _: (3,)), "inner signal"),
        ("relu", stage("", results=lambda _: (0,)), "misnamed"),
        ("relu", stage("", local=lambda _: (al.variable(5),)), "unknown variable"),
        ("relu", stage("", local=lambda e: (al.add(e[0], al.I),)), "wrong field"),
        ("relu", stage("", local=lambda e: (node("exp", e * 2),)), "malformed"),
        (
            "relu",
            stage("", local=lambda _: (al.power(al.linear([(1, al.variable(0))], -1), -1),)),
            "no bound",
        ),
        ("tanh", block("square", meaning=lambda _: "conj_square"), "label"),
        ("tanh", block("square", meaning=lambda _: ""), "mixes standard blocks"),
        ("tanh", block("square", reach=narrower), "not on the unit disc"),
        ("split_tanh", block("square", reach=lambda _: Domain((nw.Annulus(0.5, 1),))), "convex"),
    ]


@pytest.mark.parametrize(
    ("name", "forge", "words"), forgeries(), ids=[f"{k}" for k in range(len(forgeries()))]
)
def test_a_forged_witness_is_refused_by_its_own_check(name, forge, words):
    with pytest.raises(OutOfReachError, match=words):
        bound_of(compiled(name), witness=forge(compiled(name).witness))


def test_a_square_is_believed_only_within_its_reach():
    """The same product, with its squares' arguments and results scaled to pass the unit disc."""
    result = nw.compile(
        "x*y", {"x": "-1:1", "y": "-1:1"}, tol=1e-6, activation="tanh", method="circuit"
    )
    witness = result.witness
    for k, step in enumerate(witness.program.steps):
        witness = with_step(
            witness, k, arguments=(step.arguments[0] * (30 if step.block else 1 / 900),)
        )
    with pytest.raises(OutOfReachError, match="no bound"):
        bound_of(result, *lowered(witness.program, result.network.activation))


def test_the_stages_must_compose_to_the_target():
    result = compiled("relu")
    other = Formulas.of(f"{CIRCUITS['relu'][0]}+1e-3*sin(y)", result.problem.domain)
    assert bound_of(result, goal=other) >= 1e-3


def test_a_root_of_a_negative_number_does_not_cancel():
    """Stages take sqrt(x) as 0 for x < 0, so this network is far from sin(x) there."""
    goal, activation = Formulas.of("sin(x)", Domain.of({"x": "-1:1"})), as_activation("relu")
    neuron, builder, t, s = (
        Neuron(activation, 2.0**-52, 0.0, False),
        Builder(goal.domain),
        al.variable(0),
        al.variable(1),
    )
    made, region = [], Interval(-1, 1)
    for g in (al.divide(al.call("sin", t), t), al.power(t, 0.5)):
        block = fit_unary(neuron, g, region, 3e-3, 1e-3, True).construction
        made.append(
            builder.step(block, Form.of(0))[0]
            if isinstance(block, Block)
            else block.emit(builder, [0], 1e-3, [0.0])
        )
        builder.close([g], [0], made[-1:])
    for _ in range(2):
        operands = [made[0] if len(made) == 2 else made[-1], made[1]]
        made.append(
            plan_product(neuron, Interval(0, 1), Interval(0, 1), False).emit(
                builder, operands, 1e-3, [0.05, 0.05]
            )
        )
        builder.close([al.multiply(t, s)], operands, made[-1:])
    network, witness = lowered(builder.finish(made[-1:]), activation)
    assert abs(network(-1.0)) < 0.1
    try:
        bound = WitnessChecker(network, goal, witness).prove(np.inf, rounding=False).bound
    except OutOfReachError:
        bound = np.inf
    assert bound >= 0.7


def test_a_carry_is_not_expanded_across_a_jump():
    step = "abs(x-0.000001234)<1e-16"
    activation = as_activation(f"tanh(x)+where({step},1,0)-where({step},0.5,0)")
    assert Expansion(activation, 0j, 1 + 0j, 0j).error(-30) >= 0.5


def test_a_carry_counts_what_its_expansion_leaves_out():
    radius = 2.0**-3
    assert Expansion(as_activation("tanh"), 0j, 1 + 0j, 0j).error(-6) >= radius - np.tanh(radius)


@pytest.mark.parametrize("name", ["softplus", "gelu"])
def test_rounded_corners_reach_the_bound(name):
    """The twin is exact, so all the error comes from a magnification that is too small."""
    domain, activation = {"x": "0:1", "y": "0:1"}, as_activation(name)
    result = nw.compile("abs(x-y)", domain, tol=1e-6, method="circuit")
    network = magnified(result.network, activation, 256.0)
    error = oracle.exact_error(network.layers, name, "abs(x-y)", domain, np.array([0.5, 0.503]))
    assert 1e-4 < error <= bound_of(result, network, replace(result.witness, magnification=256.0))
    for factor, other, words in ((255.0, name, "power of two"), (256.0, "tanh", "not near relu")):
        with pytest.raises(OutOfReachError, match=words):
            forged = replace(result.witness, magnification=factor)
            bound_of(result, nw.Network(network.layers, other), forged)


def test_a_unit_is_followed_only_near_its_blocks_argument():
    """The argument is defined by the first unit, so only this check sees the last one move."""
    result = nw.compile("exp(x)", {"x": "0:1"}, tol=1e-3, max_width=3)
    *first, (weight, bias), last = result.network.layers
    network = nw.Network([*first, (weight, bias + 5), last], "relu")
    with pytest.raises(OutOfReachError, match="too far"):
        bound_of(result, network)
