"""Which routes a request for a formula, a callable or a network is tried along."""

import itertools
from collections.abc import Iterator
from functools import partial

from netwright.activation.analysis import analyze
from netwright.approximate.sources import SOURCES, ranked, registers
from netwright.driver.constructed import Construction
from netwright.driver.loop import Log, Route
from netwright.driver.request import Method, Request
from netwright.driver.univariate import continuum_attempts, piecewise_attempts

UNIVARIATE = ("piecewise", "continuum", "continuum-one-sided")


def has_polylines(request: Request) -> bool:
    return request.problem.domain.dimension == 1 and bool(request.limits.activation.ramp)


def _constructed(request: Request, method: Method) -> Iterator[Route]:
    problem, limits = request.problem, request.limits
    names: list[str] = [method]
    analysis = analyze(limits.activation, len(problem.domain.regions), problem.outputs)
    if method == "auto":
        names = ranked(problem, limits.activation)
    routes = Construction(problem).routes
    if analysis.verdict != "not universal":
        return routes(limits, {name: SOURCES[name] for name in names})
    # Doubling needs |u|^2, and more width cannot help.
    sources = {name: SOURCES[name] for name in names if name != "doubling" or name == method}
    return itertools.islice(routes(limits, sources), len(sources))


def plan(method: Method, request: Request, log: Log) -> Iterator[Route]:
    if method.startswith("continuum"):
        yield Route(method, partial(continuum_attempts, request, method == "continuum"))
    elif method in ("auto", "piecewise") and has_polylines(request):
        yield Route("piecewise", partial(piecewise_attempts, request))
    if method not in UNIVARIATE and request.problem.tol and not log.accepted:
        yield from log.until_accepted(_constructed(request, method))


def plan_narrowing(request: Request, log: Log) -> Iterator[Route]:
    construction = Construction(request.problem, conjugates=False)  # the units must stay the same
    return log.until_accepted(construction.routes(request.limits, {"registers": registers}))
