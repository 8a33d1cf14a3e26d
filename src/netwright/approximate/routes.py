"""The routes from a problem to a program, and their estimated sizes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from netwright.activation.catalogue import Activation
from netwright.activation.points import corners, switches
from netwright.activation.smoothness import polyharmonic_order
from netwright.approximate.circuit import build_circuit, circuits
from netwright.approximate.decompose import Decomposer, T, decompose
from netwright.approximate.doubling import build_doubling
from netwright.approximate.kit import Kit
from netwright.approximate.polynomial import fit_polynomial
from netwright.approximate.ridge import as_block, fit_ridge
from netwright.arrays import Array, finite
from netwright.domain import Domain
from netwright.errors import OutOfReachError
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate
from netwright.expr.graph import SWITCHES, Expr, fold, ordered
from netwright.expr.rewrite import expand, is_polynomial, one_argument_form
from netwright.problem import Problem
from netwright.program import Builder, Form, Program

MAX_SAMPLED_DIMENSION = 5

# A route yields programs within `tol`, the smallest first; the rest suit tighter limits.
Route = Callable[[Kit, Problem, float], Iterator[Program]]


def _require_few_dimensions(problem: Problem) -> None:
    if problem.domain.dimension > MAX_SAMPLED_DIMENSION:
        raise OutOfReachError(
            f"samples cannot cover {problem.domain.dimension} real dimensions (the limit is "
            f"{MAX_SAMPLED_DIMENSION})"
        )


@lru_cache(maxsize=2)
def _pool(problem: Problem) -> tuple[Array, Array]:
    _require_few_dimensions(problem)
    count = (2000, 9000, 16_000, 24_000, 30_000)[problem.domain.dimension - 1]
    points = np.concatenate([problem.domain.sample(count, 2), problem.details(), *problem.trouble])
    return points, problem.values(points)


def _exprs(problem: Problem, kit: Kit) -> tuple[Expr, ...]:
    return problem.exprs if kit.is_complex else problem.graph


@lru_cache(maxsize=2)
def _without_branches(exprs: tuple[Expr, ...], domain: Domain) -> list[Expr]:
    """Where two branches join up, where(c, a, b) is b plus a - b clamped to within K relu(c)."""

    def rule(e: Expr, args: list[Expr]) -> Expr:
        if e.op != "where" or not (e.real and e.variables) or Decomposer(True).chain(e) != (e, T):
            return al.rebuild(e, args)
        gap = al.subtract(*args[1:])
        c, d = evaluate([args[0], gap], list(domain.sample(20_000, 3).T)).real.T
        steepest = float(finite(np.abs(d[c > 0]) / c[c > 0], 1e12).max(initial=0))
        room = al.scale(2.0 ** math.frexp(2 * steepest)[1], al.call("relu", args[0]))
        above, below = (al.call("relu", al.linear([(s, gap), (-1, room)])) for s in (1, -1))
        return al.linear([(1, args[1]), (-1, above), (1, below)])

    return fold(one_argument_form(exprs)[0], rule)


def _circuit(kit: Kit, problem: Problem, tol: float) -> Iterator[Program]:
    if not problem.formulas:
        raise OutOfReachError("a circuit needs a formula")
    roots = _without_branches(_exprs(problem, kit), problem.domain)
    yield from circuits(kit, roots, problem.domain, tol)


def _polynomial(kit: Kit, problem: Problem, tol: float) -> Iterator[Program]:
    if problem.formulas and all(map(is_polynomial, problem.exprs)):
        yield from _circuit(kit, problem, tol)
        yield build_circuit(
            kit, [expand(e) for e in _exprs(problem, kit)], problem.domain, tol, "unshared"
        )
        return
    share = 0.5 * tol / problem.typical.shape[1] ** 0.5
    roots = fit_polynomial(problem.values, problem.domain, share, _pool(problem)[0])
    yield from circuits(kit, roots, problem.domain, 0.5 * tol)


def _ridge(kit: Kit, problem: Problem, tol: float) -> Iterator[Program]:
    domain, (points, values) = problem.domain, _pool(problem)
    if not kit.alternating:
        kit = replace(kit, drift=16 * kit.drift)  # a long sum is carried through many layers
    inputs, count = range(len(domain.regions)), values.shape[1]
    reach = Domain(tuple(kit.reach(region, 0.0) for region in domain.regions))
    for groups in ([slice(count)], [slice(k, k + 1) for k in range(count)])[: 1 + (count > 1)]:
        builder, outputs = Builder(domain), list[int]()
        for group in groups:
            solution, error = fit_ridge(
                kit, domain, points, values[:, group], tol / len(groups) ** 0.5, 1 / len(groups)
            )
            results = builder.step(
                as_block(kit, solution, domain, reach, values[:, group]), *map(Form.of, inputs)
            )
            builder.close(_exprs(problem, kit)[group], inputs, results)
            outputs += results
            builder.shortfall |= error > 1.2 * tol
        yield builder.finish(outputs)


def _doubling(kit: Kit, problem: Problem, tol: float) -> Iterator[Program]:
    yield build_doubling(kit, _exprs(problem, kit), problem.domain, *_pool(problem), tol)


ROUTES: dict[str, Route] = {
    "circuit": _circuit,
    "polynomial": _polynomial,
    "ridge": _ridge,
    "doubling": _doubling,
}


def ranked(problem: Problem, activation: Activation, tol: float) -> list[str]:
    """The routes that may apply, by rough counts of their units, fitted to the benchmarks."""
    digits, dimension = max(math.log10(problem.size / tol + 1e-300), 1), problem.domain.dimension
    dimension = min(dimension, 40)  # no count overflows
    square = digits * (4 if activation.ramp else 2 if activation.is_complex else 0.7)
    exact = bool(problem.formulas) and all(map(is_polynomial, problem.exprs))
    costs = {"polynomial": 3 * square * (2 * digits) ** (dimension / 2)}
    if any(e.op in SWITCHES for e in ordered(problem.exprs)):
        costs["polynomial"] *= 100  # it converges slowly at a corner
    if problem.formulas:
        try:
            roots = _without_branches(problem.exprs, problem.domain)
            kinds = [r.kind for r in decompose(roots, True).values()]
            function = square * digits if activation.ramp else 2 * digits
            costs["polynomial" if exact else "circuit"] = sum(
                {"input": 0, "sum": 0, "function": function, "product": 2 * square}.get(
                    kind, square
                )
                for kind in kinds
            )
        except OutOfReachError:
            pass
    if polyharmonic_order(activation)[0]:
        costs["doubling"] = math.inf
    # A ridge sum's units count fourfold: it is much slower to fit and to prove.
    if "doubling" not in costs or not is_polynomial(activation.expr):
        units = 3 * digits ** (1 if dimension == 1 else 0.9 * dimension)
        if activation.ramp:
            units = 10 ** min(digits * dimension / 2, 100)
        elif dimension > 1 and (switches(activation) or len(corners(activation))):
            units = 10 ** min(0.5 + digits * dimension / 5, 100)
        costs["ridge"] = (
            1e300
            if "doubling" in costs
            else units * (1 if dimension == 1 and not activation.is_complex else 4)
        )
    return sorted(costs, key=costs.__getitem__)
