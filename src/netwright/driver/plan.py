"""Which routes a request for a formula, a callable or a network is tried along."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from netwright import progress
from netwright.activation.analysis import Analysis, analyze
from netwright.approximate.sources import SOURCES, has_corners, ranked, registers, sources
from netwright.driver.conditional import stand_in
from netwright.driver.constructed import Construction, widths
from netwright.driver.corridors import corridor_attempts
from netwright.driver.loop import search
from netwright.driver.outcome import Log, Route
from netwright.driver.refined import MOST_DIMENSIONS, is_within_reach, refine_to_size, refine_within
from netwright.driver.request import Method, Request
from netwright.driver.twins import twin_routes
from netwright.driver.univariate import continuum_attempts, piecewise_attempts
from netwright.model.target import Formulas
from netwright.refine.terrain import is_piecewise_linear

UNIVARIATE = ("piecewise", "continuum", "continuum-one-sided")
_LEAST_MILD = 1e-4  # relative error: a mild carry of a smooth activation errs by about this much
_RESERVED_TIME = 0.6  # of `seconds`: over a half, since a fit that has begun runs to its end


def has_polylines(request: Request) -> bool:
    return request.problem.domain.dimension == 1 and bool(request.limits.activation.ramp)


def _analysis(request: Request) -> Analysis:
    problem = request.problem
    return analyze(request.limits.activation, len(problem.domain.regions), problem.outputs)


def _constructed(request: Request, method: Method) -> Iterator[Route]:
    (problem, outward), limits = stand_in(request.problem), request.limits
    names = ranked(problem, limits.activation) if method == "auto" else [str(method)]
    routes = Construction(problem, outward).routes
    if _analysis(request).verdict != "not universal":
        return routes(limits, sources(names, problem, limits))
    # Doubling needs |u|^2, and more width cannot help.
    chosen = [(name, SOURCES[name]) for name in names if name != "doubling" or name == method]
    return itertools.islice(routes(limits, chosen), len(chosen))


def _constructions(request: Request, method: Method, log: Log) -> Iterator[Route]:
    """A smooth activation's own best route is the smaller, unless the target has corners."""
    own = _constructed(request, method)
    twins = twin_routes(request) if method in ("auto", "circuit") else iter(())
    twins_first = request.limits.activation.ramp_of_parts or has_corners(request.problem)
    return log.until_accepted(
        itertools.chain(itertools.islice(own, 0 if twins_first else 1), twins, own)
    )


def _refined(
    request: Request,
    log: Log,
    ladder: Sequence[float] = (),
    settled: Callable[[], bool] = lambda: False,
) -> Iterator[Route]:
    """At each width in turn. Once a sturdy network is known, only smaller ones are tried."""
    problem, limits, most = request.problem, request.limits, math.inf
    if log.best and log.sturdy:
        most, units = log.best.result.network.weights, log.best.result.network.units
        limits = replace(limits, units=max(units - 1, 1))
    for width in ladder or widths(problem, limits)[: 3 if limits.narrowest else 1]:
        narrowed = replace(request, limits=replace(limits, width=width))
        yield Route("refine", partial(refine_within, narrowed, most, settled))
        if log.accepted:
            return


class _Reserve:
    """The constructions, which wait until refining fails or has used its share of a time limit."""

    def __init__(self, request: Request, log: Log) -> None:
        self.request, self.log = request, log
        self.seconds = progress.seconds_left() * _RESERVED_TIME

    @cached_property
    def routes(self) -> Iterator[Route]:
        """Those not yet tried."""
        return _constructions(self.request, "auto", self.log)

    def step_in(self) -> bool:
        """Whether a network is accepted. If none is, refining goes on."""
        if progress.seconds_left() < self.seconds:
            search(self.request, self.routes, self.log)
        return self.log.accepted


def _narrowest(request: Request, log: Log, refining: bool) -> Iterator[Route]:
    """A fit at the least width ends the search. Otherwise the constructions find a width."""
    least, *wider = widths(request.problem, request.limits)[:3]
    if refining:
        yield from _refined(request, log, [least])
    if log.accepted:
        return
    yield from _constructions(request, "auto", log)
    if log.best and log.accepted:
        wider = [width for width in [log.best.result.network.width] if width > least]
    if refining and wider:
        yield from _refined(request, log, wider)


def _automatic(request: Request, log: Log) -> Iterator[Route]:
    """Sturdy networks first. The constructions serve where those are out of reach."""
    (problem, outward), limits = stand_in(request.problem), request.limits
    if limits.bits:  # no construction has such weights
        yield from _refined(request, log)
        return
    promising = (
        is_within_reach(request.problem, limits) and _analysis(request).verdict != "not universal"
    )
    limited = limits.units or limits.weight < math.inf or request.problem.accuracy.through
    if is_piecewise_linear(limits.activation):  # folds are quick, and often sturdy
        yield from _constructions(request, "auto", log)
        if promising or (limited and not log.accepted):
            found = [log.best.result.network.width] if log.best and log.accepted else []
            yield from _refined(request, log, found if limits.narrowest else [])
        return
    if limits.narrowest:
        yield from _narrowest(request, log, bool(promising or limited))
        return
    reserve = _Reserve(request, log)
    if promising or limited:
        yield from _refined(request, log, settled=reserve.step_in)
    loose = problem.accuracy.limit >= _LEAST_MILD * problem.size
    if loose and not (log.sturdy or has_corners(problem)) and isinstance(problem.goal, Formulas):
        mild = Construction(problem, outward, mild=True).routes(
            limits, [("circuit", SOURCES["circuit"])]
        )
        yield next(mild)
    if not log.accepted:
        yield from reserve.routes


def _sized(request: Request, method: Method) -> Iterator[Route]:
    """With a size in place of a tolerance, each route offers its best."""
    problem, limits = request.problem, request.limits
    if method in ("auto", "refine") and problem.domain.dimension <= MOST_DIMENSIONS:
        yield Route("refine", partial(refine_to_size, request))
    if method in SOURCES:
        yield Route(method, partial(Construction(problem).sized, limits, method))
    # A smooth activation's circuits are fragile, so they serve only where refining cannot.
    suited = limits.activation.ramp or problem.domain.dimension > MOST_DIMENSIONS
    if method == "auto" and suited and not limits.bits:
        name = "circuit" if isinstance(problem.goal, Formulas) else "polynomial"
        yield Route(name, partial(Construction(problem).sized, limits, name))


def plan(method: Method, request: Request, log: Log) -> Iterator[Route]:
    if method.startswith("continuum"):
        yield Route(method, partial(continuum_attempts, request, method == "continuum"))
    elif method in ("auto", "piecewise") and has_polylines(request) and not request.limits.bits:
        if request.problem.is_plain:
            yield Route("piecewise", partial(piecewise_attempts, request))
        elif request.problem.outputs == 1:
            yield Route("piecewise", partial(corridor_attempts, request))
    if method in UNIVARIATE or log.accepted or any(request.problem.endless):
        return
    if request.problem.accuracy.shape and "piecewise" in log.obstacles:
        return  # no polyline of that shape stays near the target, so nothing else does
    if not request.problem.accuracy.is_bounded:
        yield from _sized(request, method)
    elif method == "auto":
        yield from _automatic(request, log)
    elif method == "refine":
        yield from _refined(request, log)
    else:
        yield from _constructions(request, method, log)


def plan_narrowing(request: Request, log: Log) -> Iterator[Route]:
    construction = Construction(request.problem, conjugates=False)  # the units must stay the same
    return log.until_accepted(construction.routes(request.limits, [("registers", registers)]))
