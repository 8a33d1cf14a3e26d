"""A polynomial for a smooth callable, from few of its values.

Each round adds the neighbours of its terms that best match what is left, and drops the terms
that no longer count. Points that crowd to the edges keep least squares stable.
"""

import bisect
import itertools
from functools import partial

import numpy as np

from netwright import progress
from netwright.approximate.sources import MOST_ON_A_GRID
from netwright.arrays import Array, norm
from netwright.model.domain import Domain, unit_samples
from netwright.model.problem import Problem
from netwright.model.target import Function, Surrogate
from netwright.refine.pool import towards_edges
from netwright.regress.sparse import Polynomial, Term

# Of the tolerance, for the polynomial. On a grid, its own misses would be followed at great cost.
_SHARE, _SHARE_ON_A_GRID = 0.1, 0.02
_MARGIN = 0.6  # of that, at the points that chose its terms: fresh ones will show more
_MOST_TERMS = 2000  # a fit costs their cube
_OVERSAMPLING = 2  # values for each term
_CHECKS = 400  # fresh values that a polynomial must match
_CUT = 0.002  # of the error allowed: a term with a smaller coefficient is dropped
_LEAST_NEW = 40  # terms in a round
_PATIENCE = 4  # rounds, in which the error must halve
_MOST_CHILDREN = 8000


def _varying(domain: Domain) -> list[int]:
    """The factor of each variable that is not fixed. One more is its conjugate."""
    return [2 * k for k, region in enumerate(domain.regions) if region.radius]


def _children(terms: list[Term], domain: Domain) -> list[Term]:
    """One degree more in a factor, or two, since an even or odd function skips every other."""
    steps: list[Term] = []
    for f in _varying(domain):
        steps += [(f,), (f, f)] if domain.real[f // 2] else [(f,), (f + 1,), (f, f + 1)]
    return [tuple(sorted(term + step)) for term in terms for step in steps]


class _Survey:
    """The values that have been paid for."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.seeds = problem, itertools.count(100)
        self.x, self.y = problem.spread[:0], problem.typical[:0]

    def more(self, count: int) -> tuple[Array, Array]:
        domain = self.problem.domain
        x = domain.at(
            towards_edges(domain, unit_samples(count, domain.dimension, next(self.seeds)))
        )
        y = self.problem.values(x)
        self.x, self.y = np.concatenate([self.x, x]), np.concatenate([self.y, y])
        return x, y

    def fitted(self, terms: list[Term]) -> Polynomial:
        if (lacking := _OVERSAMPLING * len(terms) + 100 - len(self.x)) > 0:
            self.more(lacking)
        progress.report(f"surrogate: {len(terms)} terms from {len(self.x)} values")
        return Polynomial(terms, self.y[:0], 1e-24, self.problem.domain).refitted(self.x, self.y)

    def misses(self, model: Polynomial) -> Array:
        """At the points that no fit has seen."""
        return norm(model(self.problem.spread) - self.problem.typical)

    def shortest(self, model: Polynomial, allowed: float) -> Polynomial:
        """The fewest of its largest terms that still match."""
        terms = [model.terms[k] for k in np.argsort(-norm(model.coefficients), kind="stable")]

        def matches(count: int) -> bool:
            return bool(self.misses(self.fitted(terms[:count])).max() <= allowed)

        return self.fitted(terms[: bisect.bisect_left(range(len(terms)), True, 1, key=matches)])


def surrogate(problem: Problem) -> Surrogate | None:
    """None if no polynomial of usable size matches the callable."""
    goal, domain = problem.goal, problem.domain
    allowed = problem.accuracy.limit * (
        _SHARE if domain.dimension > MOST_ON_A_GRID else _SHARE_ON_A_GRID
    )
    assert isinstance(goal, Function)
    # A product of several variables may matter though none of its factors does.
    factors = _varying(domain)
    products = [t for n in range(len(factors) + 1) for t in itertools.combinations(factors, n)]
    survey, history = _Survey(problem), list[float]()
    terms = [(), *_children([()], domain)]
    survey.more(_CHECKS)
    while len(terms) <= _MOST_TERMS:
        model = survey.fitted(terms)
        misses = survey.misses(model)
        if misses.max() <= _MARGIN * allowed:
            short = survey.shortest(model, _MARGIN * allowed)
            x, y = survey.more(_CHECKS)
            misfit = float(max(survey.misses(short).max(), norm(short(x) - y).max()))
            if misfit <= allowed:
                formulas = partial(short.formulas, np.zeros(problem.outputs))
                return Surrogate(domain, goal.label, short, goal, formulas, misfit)
        history.append(float(norm(misses)))
        if min(history[-_PATIENCE:]) > min(history[:-_PATIENCE], default=np.inf) / 2:
            break
        sizes = norm(model.coefficients)
        terms = [terms[k] for k in np.argsort(-sizes) if sizes[k] > _CUT * allowed]
        known, near = set(model.terms), dict.fromkeys(products + _children(terms, domain))
        children = [t for t in near if t not in known][:_MOST_CHILDREN]
        terms += model.promising(children, survey.x, survey.y)[: max(_LEAST_NEW, len(terms))]
    return None
