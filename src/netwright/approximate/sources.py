"""The sources of programs for a problem, and their estimated sizes."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from netwright.activation.points import corners
from netwright.activation.smoothness import polyharmonic_order
from netwright.approximate.circuit.build import build_circuit, circuits
from netwright.approximate.circuit.decompose import Decomposer, T, decompose
from netwright.approximate.circuit.splits import Splitter, Unfuser, saturates
from netwright.approximate.neuron import Neuron
from netwright.approximate.polynomial import fit_polynomial
from netwright.approximate.ridge.doubling import build_doubling
from netwright.approximate.ridge.growth import fit_ridge
from netwright.approximate.ridge.sums import as_block
from netwright.arrays import NONZERO, Array, finite
from netwright.errors import OutOfReachError, require
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import SWITCHES, Expr, fold, ordered
from netwright.expr.rewrite import expand, is_polynomial, one_argument_form
from netwright.measure.features import details
from netwright.model.activation import Activation
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.model.program import Builder, Form, Program
from netwright.model.target import Formulas, Original, Surrogate
from netwright.rigorous.identities import (
    Facts,
    as_lengths,
    clamped,
    hinged,
    settled,
    through_logarithms,
)

MAX_SAMPLED_DIMENSION = 5
MOST_ON_A_GRID = 4  # dimensions in which separating the variables beats going term by term
_HOPELESS_RIDGE = 1e5  # estimated units: fifty times what a fit can reach
_DIGITS_AT_CORNERS = 3


@dataclass(frozen=True)
class Draft:
    program: Program
    gave_up: bool = False  # some fit ran out of effort, so asking it for more cannot help


Trouble = tuple[Array, ...]  # points at which earlier attempts missed
# A source yields programs within `tol`, the smallest first; the rest suit tighter limits.
Source = Callable[[Neuron, Problem, float, Trouble], Iterator[Draft]]


def _require_few_dimensions(problem: Problem) -> None:
    if problem.domain.dimension > MAX_SAMPLED_DIMENSION:
        raise OutOfReachError(
            f"past {MAX_SAMPLED_DIMENSION} real dimensions, samples serve only where a polynomial "
            "of modest degree follows them"
        )


@lru_cache(maxsize=2)
def _spread(problem: Problem) -> tuple[Array, Array]:
    _require_few_dimensions(problem)
    count = (2000, 9000, 16_000, 24_000, 30_000)[problem.domain.dimension - 1]
    points = np.concatenate([problem.domain.sample(count, 2), details(problem)])
    return points, problem.values(points)


def _pool(problem: Problem, trouble: Trouble) -> tuple[Array, Array]:
    points, values = _spread(problem)
    return np.concatenate([points, *trouble]), np.concatenate(
        [values, *map(problem.values, trouble)]
    )


@lru_cache(maxsize=2)
def _without_branches(exprs: tuple[Expr, ...], domain: Domain) -> list[Expr]:
    """Branches that only seem to join up are clamped too. The checker must then search."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op != "where" or not (e.real and e.variables) or Decomposer(True).chain(e) != (e, T):
            return al.rebuild(e, args)
        gap = al.subtract(*args[1:])
        c, d = evaluate([args[0], gap], list(domain.sample(20_000, 3).T)).real.T
        steepest = float(finite(np.abs(d[c > 0]) / c[c > 0], 1e12).max(initial=0))
        return clamped(args[0], args[1], args[2], 2 * steepest)

    return fold(one_argument_form(exprs)[0], rule)


def _exprs(problem: Problem, is_complex: bool) -> tuple[Expr, ...]:
    goal = problem.goal
    return settled(goal.in_field(is_complex), goal.domain) if isinstance(goal, Formulas) else ()


def has_corners(problem: Problem) -> bool:
    return any(e.op in SWITCHES and e.variables for e in ordered(_exprs(problem, True)))


def _circuit(neuron: Neuron, problem: Problem, tol: float, _: Trouble) -> Iterator[Draft]:
    require(isinstance(problem.goal, Formulas), "a circuit needs a formula")
    roots = _without_branches(_exprs(problem, neuron.is_complex), problem.domain)
    return map(Draft, circuits(neuron, roots, problem.domain, tol))


def _logarithms(neuron: Neuron, problem: Problem, tol: float, _: Trouble) -> Iterator[Draft]:
    assert isinstance(problem.goal, Formulas)
    exprs = through_logarithms(problem.goal.in_field(neuron.is_complex), problem.domain)
    return map(
        Draft, circuits(neuron, _without_branches(exprs, problem.domain), problem.domain, tol)
    )


def _splitter(problem: Problem, activation: Activation, eps: float, balanced: bool) -> Splitter:
    relative = problem.accuracy.limit / (problem.size + NONZERO)
    return Splitter(balanced, Facts(problem.domain), activation, relative, eps)


def _lengths(problem: Problem, activation: Activation) -> list[Expr]:
    assert isinstance(problem.goal, Formulas)
    identity = as_lengths if activation.ramp or saturates(activation) else settled
    exprs = identity(problem.goal.in_field(activation.is_complex), problem.domain)
    return _without_branches(exprs, problem.domain)


def _split(neuron: Neuron, problem: Problem, tol: float, _: Trouble) -> Iterator[Draft]:
    roots = _lengths(problem, neuron.activation)
    splitter = partial(_splitter, problem, neuron.activation, neuron.eps)
    for style in ("wide", "frugal"):
        yield Draft(build_circuit(neuron, roots, problem.domain, tol, style, splitter))


def _has_splits(problem: Problem, activation: Activation, eps: float) -> bool:
    if not isinstance(problem.goal, Formulas):
        return False
    splitter = _splitter(problem, activation, eps, True)
    with contextlib.suppress(OutOfReachError):
        decompose(_lengths(problem, activation), splitter)
    return splitter.used


def _iterated(neuron: Neuron, problem: Problem, tol: float, _: Trouble) -> Iterator[Draft]:
    roots = _hinges(problem, neuron.is_complex)
    unfuser = partial(Unfuser, facts=Facts(problem.domain))
    for style in ("wide", "frugal"):
        yield Draft(build_circuit(neuron, roots, problem.domain, tol, style, unfuser))


def _hinges(problem: Problem, is_complex: bool) -> list[Expr]:
    assert isinstance(problem.goal, Formulas)
    exprs = hinged(problem.goal.in_field(is_complex), problem.domain)
    return _without_branches(exprs, problem.domain)


def _has_iterations(problem: Problem, activation: Activation) -> bool:
    if isinstance(problem.goal, Formulas) and not activation.ramp:
        with contextlib.suppress(OutOfReachError):
            roots = _hinges(problem, activation.is_complex)
            recipes = decompose(roots, Unfuser(True, Facts(problem.domain)))
            return any(recipe.kind == "iteration" for recipe in recipes.values())
    return False


def _levels_off(activation: Activation) -> bool:
    """Whether its slope settles far out. Only then can a steep unit bend in one place alone."""
    slopes = activation.slopes(np.array([100.0, 101.3, 1000.0]))[0]
    return bool(np.abs(slopes - slopes[0]).max() < 0.05)


def is_wide(problem: Problem, activation: Activation) -> bool:
    """Whether some product in the formula is cheaper through logarithms."""
    goal, is_complex = problem.goal, activation.is_complex
    return isinstance(goal, Formulas) and _exprs(problem, is_complex) != through_logarithms(
        goal.in_field(is_complex), goal.domain
    )


def _polynomial(neuron: Neuron, problem: Problem, tol: float, trouble: Trouble) -> Iterator[Draft]:
    exprs, domain = _exprs(problem, neuron.is_complex), problem.domain
    if exprs and all(map(is_polynomial, exprs)):
        yield from _circuit(neuron, problem, tol, trouble)
        yield Draft(build_circuit(neuron, list(map(expand, exprs)), domain, tol, "unshared"))
        return
    if isinstance(problem.goal, Surrogate) and domain.dimension > MOST_ON_A_GRID:
        yield from map(Draft, circuits(neuron, problem.goal.polynomials(), domain, tol))
        return
    share = 0.5 * tol / problem.outputs**0.5
    roots = fit_polynomial(problem.values, domain, share, _pool(problem, trouble)[0])
    yield from map(Draft, circuits(neuron, roots, domain, 0.5 * tol))


def _groupings(outputs: int) -> list[list[slice]]:
    """All the outputs in one block; then one block an output, which the two-layer carry needs."""
    together, apart = [slice(outputs)], [slice(k, k + 1) for k in range(outputs)]
    return [together, apart] if outputs > 1 else [together]


def _ridge(neuron: Neuron, problem: Problem, tol: float, trouble: Trouble) -> Iterator[Draft]:
    domain, (points, values) = problem.domain, _pool(problem, trouble)
    if not neuron.alternating:
        neuron = replace(
            neuron, drift=16 * neuron.drift
        )  # a long sum is carried through many layers
    inputs = range(len(domain.regions))
    reach = Domain(tuple(neuron.reach(region, 0.0) for region in domain.regions))
    for groups in _groupings(problem.outputs):
        builder, outputs, gave_up = Builder(domain), list[int](), False
        for group in groups:
            share, wanted = tol / len(groups) ** 0.5, values[:, group]
            solution, error = fit_ridge(
                neuron, domain, points, wanted, share, 1 / len(groups), whole=True
            )
            block = as_block(neuron, solution, domain, reach, wanted)
            results = builder.step(block, *map(Form.of, inputs))
            builder.close(_exprs(problem, neuron.is_complex)[group], inputs, results)
            outputs += results
            gave_up |= error > 1.2 * tol
        yield Draft(builder.finish(outputs), gave_up)


def _doubling(neuron: Neuron, problem: Problem, tol: float, trouble: Trouble) -> Iterator[Draft]:
    exprs = _exprs(problem, neuron.is_complex)
    yield Draft(*build_doubling(neuron, exprs, problem.domain, *_pool(problem, trouble), tol))


def registers(neuron: Neuron, problem: Problem, _tol: float, _: Trouble) -> Iterator[Draft]:
    """Proposition 3.4 for a user's own network of one hidden layer, whose units it keeps."""
    assert isinstance(problem.goal, Original)
    domain, ((inner, bias), (outer, offset)) = problem.domain, problem.goal.function.layers
    reach = Domain(tuple(neuron.reach(region, 0.01 * region.radius) for region in domain.regions))
    for groups in _groupings(len(offset)):
        builder, outputs = Builder(domain), list[int]()
        for group in groups:
            layers = inner, bias, outer[group], offset[group]
            block = neuron.block(layers, reach, problem.typical[:, group])
            outputs += builder.step(block, *map(Form.of, range(len(domain.regions))))
        yield Draft(builder.finish(outputs))


SOURCES: dict[str, Source] = {
    "circuit": _circuit,
    "polynomial": _polynomial,
    "ridge": _ridge,
    "doubling": _doubling,
}


def sources(names: Sequence[str], problem: Problem, limits: Limits) -> list[tuple[str, Source]]:
    """By name. Near poles and roots, and over wide ranges, special circuits come first."""
    found = [(name, SOURCES[name]) for name in names]
    if "circuit" in names and is_wide(problem, limits.activation):
        found.insert(0, ("circuit", _logarithms))
    if "circuit" in names and _has_iterations(problem, limits.activation):
        after = names.index("circuit") + len(found) - len(names) + 1
        found.insert(after * _levels_off(limits.activation), ("circuit", _iterated))
    if "circuit" in names and _has_splits(problem, limits.activation, limits.eps):
        found.insert(0, ("circuit", _split))
    return found


def _circuit_units(
    exprs: tuple[Expr, ...], domain: Domain, square: float, function: float
) -> float:
    units = {"input": 0, "sum": 0, "function": function, "product": 2 * square}
    recipes = decompose(_without_branches(exprs, domain), Decomposer(True)).values()
    return sum(units.get(recipe.kind, square) for recipe in recipes)


def _ridge_units(activation: Activation, digits: float, dimension: int) -> float:
    units = 3 * digits ** (1 if dimension == 1 else 0.9 * dimension)
    if activation.ramp:
        units = 10 ** min(digits * dimension / 2, 100)
    elif dimension > 1 and (activation.switches or len(corners(activation))):
        units = 10 ** min(0.5 + digits * dimension / 5, 100)
    # They count fourfold in several dimensions, where a sum is much slower to fit and to prove.
    return units if dimension == 1 and not activation.is_complex else 4 * units


def ranked(problem: Problem, activation: Activation) -> list[str]:
    """The sources that may apply, by rough, empirical counts of their units."""
    digits = max(math.log10(problem.size / problem.accuracy.limit + NONZERO), 1)
    dimension, exprs = (
        min(problem.domain.dimension, 40),
        _exprs(problem, True),
    )  # no count overflows
    square = digits * (4 if activation.ramp else 2 if activation.is_complex else 0.7)
    costs = {"polynomial": 3 * square * (2 * digits) ** (dimension / 2)}
    # At a corner, the error of a polynomial or of one sum falls only like 1 / size.
    torn = has_corners(problem) and digits > _DIGITS_AT_CORNERS
    costs["polynomial"] *= 100 if has_corners(problem) else 1
    if exprs:
        name = "polynomial" if all(map(is_polynomial, exprs)) else "circuit"
        function = square * digits if activation.ramp else 2 * digits
        with contextlib.suppress(OutOfReachError):
            costs[name] = _circuit_units(exprs, problem.domain, square, function)
    if torn and "circuit" in costs:
        del costs["polynomial"]
    if not polyharmonic_order(activation)[0]:
        costs["ridge"] = _ridge_units(activation, digits, dimension)
        if costs["ridge"] > _HOPELESS_RIDGE or (torn and dimension > 1 and "circuit" in costs):
            del costs["ridge"]
        return sorted(costs, key=costs.__getitem__)
    last = ["doubling"] if is_polynomial(activation.expr) else ["ridge", "doubling"]
    return sorted(costs, key=costs.__getitem__) + last
