"""Reading the arguments that several public functions share."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from netwright.api.callables import Sampler
from netwright.arrays import limits_of
from netwright.driver.check import with_finite_core
from netwright.errors import InputError, check_count, check_tolerance
from netwright.expr.symbolic import is_symbolic
from netwright.model.accuracy import Accuracy
from netwright.model.activation import Activation, as_activation
from netwright.model.domain import Domain
from netwright.model.limits import Limits
from netwright.model.problem import Problem
from netwright.model.regions import Ray, Region
from netwright.model.target import Formulas, Function, Target

DomainLike: TypeAlias = Domain | Mapping[str, Region | str | Sequence[float | str]]
TargetLike: TypeAlias = str | Sequence[str] | Callable[..., object]
_MOST_BITS = 24  # of a weight: float32 holds no more
Width: TypeAlias = int | Literal["min"] | None


def read_target(given: TargetLike, domain: Domain) -> Target:
    if callable(given) and not is_symbolic(given):
        return Function(domain, "a Python callable", Sampler(given, domain))
    return Formulas.of(given, domain)


def read_activation(given: str | Activation | None, is_complex: bool) -> Activation:
    activation = as_activation(("modrelu" if is_complex else "relu") if given is None else given)
    if is_complex and not activation.is_complex:
        raise InputError(
            f"The problem is complex, and the activation {activation} is real. Use a complex one, "
            "such as modrelu, cardioid or split_tanh, or a formula in z."
        )
    return activation


def read_limits(
    activation: Activation,
    dtype: DTypeLike,
    max_width: Width,
    max_depth: int | None = None,
    units: int | None = None,
    max_weight: float | None = None,
    weight_bits: int | None = None,
) -> Limits:
    try:
        bits = limits_of(dtype).dtype.name
    except (TypeError, ValueError):
        bits = ""
    if bits not in ("float32", "float64"):
        raise InputError(f'dtype is {dtype!r}: give "float64" or "float32".')
    narrowest = isinstance(max_width, str) and max_width == "min"
    if not (narrowest or max_width is None or isinstance(max_width, Integral)):
        raise InputError(f'max_width is {max_width!r}: give a whole number, or "min".')
    if weight_bits is not None and check_count(weight_bits, "weight_bits", 2) > _MOST_BITS:
        raise InputError(f"weight_bits is {weight_bits}: give 2 to {_MOST_BITS}, or leave it out.")
    return Limits(
        activation,
        "float32" if bits == "float32" else "float64",
        math.inf if narrowest or max_width is None else check_count(max_width, "max_width"),
        math.inf if max_depth is None else check_count(max_depth, "max_depth", 2),
        narrowest,
        None if units is None else check_count(units, "units"),
        math.inf if max_weight is None else check_tolerance(max_weight, "max_weight"),
        None if weight_bits is None else check_count(weight_bits, "weight_bits", 2),
    )


def read_seconds(seconds: float | None) -> float:
    if seconds is None:
        return math.inf
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 <= seconds < math.inf:
        raise InputError(f"seconds is {seconds!r}: give a finite time, such as 60.")
    return float(seconds)


def check_samplable(goal: Target, most: int, advice: str) -> None:
    if goal.domain.dimension > most:
        raise InputError(
            f"Samples of {goal.label} cannot cover {goal.domain.dimension} real dimensions; the "
            f"limit is {most}. {advice}"
        )


def read_problem(
    target: TargetLike, domain: Domain, accuracy: Accuracy, start: float = 16.0
) -> Problem:
    """`start` is the least distance from 0 at which an infinite end may be cut."""
    if not isinstance(domain.regions[0], Ray):
        return checked_conditions(Problem(read_target(target, domain), accuracy))
    if (callable(target) and not is_symbolic(target)) or accuracy.minimize == "relative":
        raise InputError(
            "An infinite end needs a formula, and tol, rtol or an absolute error. Give finite ends."
        )
    return checked_conditions(with_finite_core(target, domain, accuracy, start))


def checked_conditions(problem: Problem) -> Problem:
    accuracy, goal = problem.accuracy, problem.goal
    if not (accuracy.side or accuracy.within or accuracy.through or accuracy.shape):
        return problem
    if not (
        goal.real_valued if isinstance(goal, Formulas) else not np.iscomplexobj(problem.typical)
    ):
        raise InputError(
            "side, within, through and shape need real outputs: give re(...) and im(...) apart."
        )
    if (accuracy.through or accuracy.shape) and (
        problem.domain.dimension > 1 or problem.outputs > 1
    ):
        raise InputError("through and shape need one real variable and one output: leave them out.")
    return problem


def read_outside(outside: Literal["clamp"] | None) -> bool:
    if outside not in ("clamp", None):
        raise InputError(f'outside is {outside!r}: give "clamp", or leave it out.')
    return outside == "clamp"
