"""A formula's graph, node by node, so the size grows with the formula and not the dimension."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from netwright import progress
from netwright.approximate.circuit import quadratics
from netwright.approximate.circuit.conics import Hypotenuse, Quotient
from netwright.approximate.circuit.decompose import Decomposer, Recipe, decompose, radicands
from netwright.approximate.circuit.iterations import plan_corner, plan_root
from netwright.approximate.circuit.unary import Unary, fit_unary
from netwright.approximate.neuron import Neuron
from netwright.arrays import NONZERO
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.evaluate import constant
from netwright.expr.graph import Expr, ordered
from netwright.model.domain import Domain
from netwright.model.program import Block, Builder, Form, Program
from netwright.model.regions import Interval, Region
from netwright.rigorous.ranges import naive_range, value_range

# A node's size grows like this weight times log(1 / error), so errors in these ratios are cheapest.
_WEIGHTS = {
    "input": 0,
    "sum": 0,
    "function": 14,
    "corner": 1,
    "root": 56,
    "product": 2,
    "quotient": 2,
    "hypotenuse": 1,
    "iteration": 4,
    "abs2": 1,
    "conj": 0.3,
    "re": 0.3,
    "im": 0.3,
}
_CONICS = ("quotient", "hypotenuse")
_MOST_NODES = 20_000
_MOST_REPEATS = 4  # the growth that unsharing may cause: nested sharing grows exponentially
_STEEP = 1e3  # a node's largest slope, over its mean one


@dataclass
class _Node:
    recipe: Recipe
    cost: float  # its own weight
    weight: float  # with all that it depends on
    region: Region | None = None
    allowed: float = float("inf")  # the error of its value, from every source
    own: float = 0.0
    construction: Block | quadratics.Plan | Hypotenuse | Quotient | Form = field(
        default_factory=Form
    )


def _cost(neuron: Neuron, recipe: Recipe, operands: list[_Node]) -> float:
    """Corners make corners exactly. A finer root is steeper, and so rounds worse."""
    if recipe.kind != "function" or not neuron.activation.ramp:
        return _WEIGHTS[recipe.kind]
    if all(e.op in ("var", "add", "abs", "relu") for e in ordered([recipe.local])):
        return _WEIGHTS["corner"]
    assert operands[0].region
    ranges = (naive_range(e, Domain((operands[0].region,))) for e in radicands(recipe.local))
    return _WEIGHTS["root" if any(lo * _STEEP**2 < hi for lo, hi in ranges) else "function"]


def _linear_form(local: Expr, operands: Sequence[Expr]) -> Form:
    offset, items = al.terms(local)
    pairs = []
    for q, term in items:
        index = next(iter(term.variables), None)
        symbol = al.ONE if index is None else al.variable(index, operands[index].real)
        weight = constant(al.scale(q, al.divide(term, symbol)))
        pairs.append((weight, Form({}, 1.0) if index is None else Form.of(index)))
    return Form.sum(pairs, float(offset))


def _plan(neuron: Neuron, node: _Node, operands: list[_Node], frugal: bool) -> list[float]:
    """Choose the node's construction. Returns how much its value moves with each operand."""
    recipe, regions = node.recipe, [operand.region for operand in operands if operand.region]
    if recipe.kind == "sum":
        node.construction = _linear_form(recipe.local, recipe.operands)
        return [abs(node.construction.terms.get(k, 0)) for k in range(len(operands))]
    if recipe.kind == "function":
        assert isinstance(regions[0], Interval)
        fitted: Unary = fit_unary(
            neuron, recipe.local, regions[0], node.own, node.allowed - node.own, frugal
        )
        if node.region and fitted.lipschitz * regions[0].radius > _STEEP * node.region.radius:
            # Near an infinite slope, a coarser fit is also a flatter one.
            node.own = max(node.own, 0.6 * node.allowed)
            fitted = fit_unary(
                neuron, recipe.local, regions[0], node.own, node.allowed - node.own, frugal
            )
        node.construction = fitted.construction
        return [fitted.lipschitz]
    if recipe.kind in _CONICS:
        assert node.region and isinstance(regions[-1], Interval)
        size = abs(node.region.center) + node.region.radius + NONZERO
        node.construction = Hypotenuse(neuron, size)
        if recipe.kind == "quotient":
            node.construction = Quotient(neuron, size, regions[-1], len(regions))
        return node.construction.gains
    if recipe.kind == "iteration":
        assert isinstance(regions[0], Interval)
        if recipe.local.op == "mul":
            node.own = max(node.own, 0.6 * node.allowed)  # a coarser root is also a flatter one
            node.construction = plan_root(neuron, regions[0], node.own)
        else:
            node.construction = plan_corner(neuron, regions[0], recipe.local.op, node.own)
    elif recipe.kind == "product":
        node.construction = quadratics.plan_product(
            neuron, regions[0], regions[-1], len(regions) == 1
        )
    else:
        node.construction = quadratics.plan_unary(neuron, recipe.kind, regions[0])
    return node.construction.sensitivities()[0][: len(operands)]


def _emit(builder: Builder, node: _Node, signals: list[int], slack: list[float]) -> int:
    if isinstance(node.construction, Form):
        result = builder.combine(node.construction.through([Form.of(signal) for signal in signals]))
    elif isinstance(node.construction, Block):
        (result,) = builder.step(node.construction, Form.of(signals[0]))
    else:
        covered = (
            node.recipe.kind in ("function", "iteration")
            and not node.construction.neuron.is_complex
        )
        result = node.construction.emit(builder, signals, node.own, [0.0] if covered else slack)
    builder.close([node.recipe.local], signals, [result])
    return result


def build_circuit(
    neuron: Neuron,
    roots: Sequence[Expr],
    domain: Domain,
    tol: float,
    style: str,
    decomposer: Callable[[bool], Decomposer] = Decomposer,
) -> Program:
    """Ranges flow up from the inputs, and the error budget flows down from the outputs."""
    nodes: dict[Expr, _Node] = {}
    recipes = decompose(roots, decomposer(style == "wide"))
    ranged = {a for recipe in recipes.values() for a in recipe.operands}
    for e, recipe in recipes.items():
        operands = [nodes[a] for a in recipe.operands]
        cost = _cost(neuron, recipe, operands)
        node = nodes[e] = _Node(recipe, cost, cost + sum(o.weight for o in operands) + 0.01)
        if recipe.kind == "input":
            node.region = domain.regions[int(e.data[0])]
        elif e in ranged or recipe.kind in ("function", *_CONICS):
            pairs = [
                (a, o.region) for a, o in zip(recipe.operands, operands, strict=True) if o.region
            ]
            node.region = value_range(recipe.local, pairs, e, domain)

    for root in roots:
        nodes[root].allowed = tol / len(roots) ** 0.5
    for count, node in enumerate(reversed(nodes.values())):
        if node.recipe.kind != "input":
            progress.report(f"circuit: node {count + 1} of {len(nodes)}")
            node.own = node.allowed * node.cost / node.weight
            operands = [nodes[a] for a in node.recipe.operands]
            for operand, gain in zip(
                operands, _plan(neuron, node, operands, style != "wide"), strict=True
            ):
                assert operand.region
                part = operand.weight / (node.weight - node.cost)
                share = (node.allowed - node.own) * part / (gain + NONZERO)
                operand.allowed = min(
                    operand.allowed, max(share, 1e-250), 0.02 * operand.region.radius + 1e-250
                )

    builder, signals = Builder(domain), dict[Expr, int]()
    stack, made = [(root, False) for root in reversed(roots)], list[int]()
    while stack:
        e, ready = stack.pop()
        arguments = recipes[e].operands
        # The heaviest operand first: few registers are live while it is computed.
        order = sorted(arguments, key=lambda a: nodes[a].weight)
        if recipes[e].kind == "input":
            made.append(int(e.data[0]))
        elif ready:
            found = {a: made.pop() for a in order}
            slack = [2 * nodes[a].allowed for a in arguments]
            made.append(_emit(builder, nodes[e], [found[a] for a in arguments], slack))
            signals[e] = made[-1]
        elif e in signals and style != "unshared":
            made.append(signals[e])
        else:
            stack += [(e, True), *((a, False) for a in order)]
        if len(builder.stages) > _MOST_NODES:
            raise OutOfReachError(f"the circuit has more than {_MOST_NODES:,} nodes")
    return builder.finish(made)


def _repeats_little(roots: Sequence[Expr]) -> bool:
    """Whether nodes are shared, and building each one again for each reader is affordable."""
    recipes, sizes = decompose(roots, Decomposer(False)), dict[Expr, int]()
    for e, recipe in recipes.items():
        sizes[e] = (recipe.kind != "input") + sum(sizes[a] for a in recipe.operands)
    count = sum(size > 0 for size in sizes.values())
    return count < sum(sizes[root] for root in roots) <= _MOST_REPEATS * count


def circuits(
    neuron: Neuron, roots: Sequence[Expr], domain: Domain, tol: float
) -> Iterator[Program]:
    """The smallest circuit first, and then those that need fewer registers or fewer layers."""
    kinds = [(0, "wide"), (0, "frugal")]
    if not neuron.activation.ramp or _repeats_little(roots):
        kinds.append((0, "unshared"))
    if neuron.activation.ramp:
        kinds += [(2, "wide"), (1, "wide"), (1, "unshared")]
    for folds, style in kinds:
        yield build_circuit(replace(neuron, folds=folds), roots, domain, tol, style)
