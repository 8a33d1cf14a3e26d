"""Why a request was not met, and what to relax."""

import math
from dataclasses import replace

from netwright.activation.analysis import Analysis, analyze
from netwright.arrays import round_up
from netwright.driver.outcome import Log
from netwright.driver.request import Request
from netwright.driver.trial import Trial
from netwright.errors import NetwrightError, NotUniversalError, ToleranceError
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.model.target import Formulas, Function, Measurements
from netwright.prove.checker import checkers
from netwright.result.compiled import Compiled

_LUCK = 2.0  # a network built anew for a larger tol may come out this much worse than the best


def _not_universal(analysis: Analysis, limits: Limits) -> str:
    if analysis.verdict == "not universal":
        return f"The activation {limits.activation} is not universal: {analysis.reason}"
    if analysis.lower_bound and limits.width < analysis.lower_bound:
        return (
            f"With the activation {limits.activation}, no depth makes a width of {limits.width} "
            f"universal: it needs {analysis.lower_bound} at least (Theorem 6.4). Use "
            f"max_width={analysis.width}, or modrelu."
        )
    return ""


def _reachable(trial: Trial) -> float:
    """A tolerance with room for this network's error, and for its proof where that is quick."""
    problem, witness = trial.problem, trial.candidate.witness
    if trial.bound == math.inf and trial.seen < problem.size:
        quick = witness or problem.domain.dimension <= 2
        for make in checkers(trial.network, problem.goal, witness) if quick else ():
            trial.prove(make, math.inf)
            if trial.bound == math.inf:
                return math.inf
    proved = trial.bound + trial.measured_rounding if trial.bound < math.inf else 0.0
    return _LUCK * max(trial.seen, proved)


def _steps(request: Request, log: Log, analysis: Analysis) -> list[str]:
    problem, limits = request.problem, request.limits
    steps = ["raise tol"] if problem.tol else []
    if problem.accuracy.rtol:
        steps.append("raise rtol")
    elif problem.is_plain and problem.tol and log.best and not log.best.accepted:
        tol = _reachable(log.best.trial)
        if problem.tol < tol < problem.size:  # a tol above the size would allow any network
            steps = [f"raise tol to {round_up(tol, 2)}"]
    if limits.width < (analysis.width or 0):
        steps.append(f"raise max_width ({analysis.width} makes this activation universal)")
    elif limits.width < math.inf:
        steps.append("raise max_width")
    if limits.depth < math.inf:
        steps.append("raise max_depth")
    if limits.units:
        steps.append("raise units")
    if limits.weight < math.inf:
        steps.append("raise max_weight")
    if limits.bits:
        steps.append("raise weight_bits")
    if limits.dtype == "float32":
        steps.append("use float64")
    if isinstance(problem.goal, Function) and problem.domain.dimension > 1:
        steps.append("give a formula")
    if isinstance(problem.goal, Measurements) and problem.tol:
        steps.append("leave tol out for a least-squares fit")
    return steps


def _miss(problem: Problem, best: Compiled | None) -> str:
    asked = [
        f"{name}={value:g}"
        for name, value in (("tol", problem.tol), ("rtol", problem.accuracy.rtol))
        if value
    ]
    start = f"{' with '.join(asked)} was not reached. " if asked else "No network was found. "
    if not best or not best.certificate.total < math.inf:
        return start
    error = round_up(best.certificate.total)
    if isinstance(problem.goal, Measurements):
        place = problem.domain.show(best.certificate.worst_point)
        return f"{start}The best fit misses the sample at {place} by {error}. "
    return f"{start}The best network found has an error of {error}. "


def _best(log: Log) -> Compiled | None:
    if not log.best:
        return None
    trial, limit = log.best.trial, log.best.trial.problem.accuracy.limit
    if trial.result.certificate.kind != "proved" and trial.seen <= limit and not log.out_of_time:
        trial.sample()  # the caller may use this network, so its figure must be thorough
    return replace(trial.result, certificate=trial.certificate(limit))


def refusal(request: Request, log: Log) -> NetwrightError:
    problem, limits, best = request.problem, request.limits, _best(log)
    point = best.certificate.worst_point if best else None
    if log.out_of_time:
        near = best and best.certificate.total <= best.problem.accuracy.limit < math.inf
        unproved = "The best network is near enough at every sample, but its proof is missing. "
        cause = unproved if near else _miss(problem, best)
        message = f"Time ran out after {request.seconds:g} s. {cause}"
        return ToleranceError(f"{message}Raise seconds or tol.", best, point)
    analysis = analyze(limits.activation, len(problem.domain.regions), problem.outputs)
    steps = ", ".join([*_steps(request, log, analysis), "or choose another activation"])
    if log.best and (unmet := log.best.unmet):
        place = "" if unmet.point is None else f" at {problem.domain.show(unmet.point)}"
        message = f"The best network is near enough, but {unmet}{place}."
        return ToleranceError(f"{message} You can drop a condition, {steps}.", best, unmet.point)
    if best and best.certificate.total <= best.problem.accuracy.limit:
        advice = f"You can {steps}" if isinstance(problem.goal, Formulas) else "Give a formula"
        return ToleranceError(
            f"The error was not proved: {best.certificate.reason}. {advice}. To accept a network "
            "whose error is only sampled, pass require_proof=False (--no-require-proof).",
            best,
        )
    if obstacle := _not_universal(analysis, limits):
        return NotUniversalError(_miss(problem, best) + obstacle)
    causes = "".join(f"The {name} route failed: {why}. " for name, why in log.obstacles.items())
    if analysis.verdict != "universal":
        causes += f"The activation may be the cause: {analysis.reason} "
    return ToleranceError(f"{_miss(problem, best)}{causes}You can {steps}.", best, point)
