"""Is an activation universal, and at what width? Theorems 1.1, 4.2, 5.3, 6.3 and 6.4."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from netwright.activation import points
from netwright.activation.smoothness import MAX_ORDER, polyharmonic_order, witnesses
from netwright.arrays import show_number
from netwright.errors import check_count
from netwright.expr import algebra as al
from netwright.expr.arb import evaluate_balls, precision
from netwright.expr.breaks import all_breaks
from netwright.expr.graph import Expr
from netwright.expr.rewrite import expand_branches
from netwright.measure.features import negative_point
from netwright.model.activation import Activation, as_activation
from netwright.rigorous.enclose import enclose_on_boxes
from netwright.rigorous.interval import IntervalArray

Verdict = Literal["universal", "not universal", "hypotheses not met", "undecided"]


@dataclass(frozen=True)
class Fact:
    """One step of the argument. `proved` is False for numerical evidence."""

    statement: str
    proved: bool
    point: complex | None = None


@dataclass(frozen=True)
class Analysis:
    """The verdict on an activation for `n` inputs and `m` outputs. `print` gives the argument."""

    activation: Activation
    n: int
    m: int
    verdict: Verdict
    reason: str
    facts: tuple[Fact, ...]
    paper_width: int | None = None
    width: int | None = None
    lower_bound: int | None = None
    polyharmonic_order: int | None = None

    def __str__(self) -> str:
        lines = [f"{self.activation}", ""]
        lines += [f"  {'proved  ' if f.proved else 'evidence'}  {f.statement}" for f in self.facts]
        lines += ["", f"{self.verdict.capitalize()}: {self.reason}"]
        widths = {
            "the paper's width": self.paper_width,
            "netwright's": self.width,
            "lower bound": self.lower_bound,
        }
        shown = ", ".join(f"{name} {value}" for name, value in widths.items() if value)
        return "\n".join(lines + [f"For n = {self.n}, m = {self.m}: {shown}."] * bool(shown))


def _everywhere(activation: Activation, e: Expr) -> IntervalArray:
    line = IntervalArray(np.array([-np.inf]), np.array([np.inf]))
    return enclose_on_boxes([e], [line] * len(activation.graph))[0]


def _at(activation: Activation, z: complex) -> str:
    return f"{'z' if activation.is_complex else 'x'} = {show_number(z)}"


def _continuity(activation: Activation) -> tuple[bool, Fact]:
    for reach in points.REACHES + points.FAR_REACHES:
        domain = points.square(activation, reach)
        for guard in activation.guards:
            found = negative_point(al.realify((guard.value,), domain.real, False)[0], domain)
            if found is not None:
                z = complex(*found)
                return False, Fact(f"It is undefined at {_at(activation, z)}.", True, z)
    for fault in points.faults(activation)[:1]:
        if fault.kind != "removable":
            z = complex(*fault.where)
            what = "is unbounded near" if fault.kind == "pole" else f"jumps by {fault.size:.3g} at"
            return False, Fact(f"It {what} {_at(activation, z)}.", False, z)
    ranges = (_everywhere(activation, e) for e in all_breaks(activation.graph))
    if not activation.guards and all(r.lo[0] > 0 or r.hi[0] < 0 for r in ranges):
        return True, Fact("It is continuous, being composed of continuous functions.", True)
    return True, Fact(
        f"It is continuous: no pole or jump within {points.FAR_REACHES[-1]:.0e} of 0.", False
    )


def _is_smooth_at(activation: Activation, z: complex) -> bool:
    """Off every switch and break. On one, a formula's derivative need not be the function's."""
    tests = [e.args[0] for e in activation.switches] + all_breaks(activation.graph)
    return all(
        b > 0 or b < 0 for b in evaluate_balls(tests, points.coordinates(activation, z), 400)
    )


def _nonzero_at(activation: Activation, graph: tuple[Expr, ...]) -> complex | None:
    for z in [*points.round_points(activation)[1:3].tolist(), *witnesses(activation)]:
        balls = evaluate_balls(graph, points.coordinates(activation, z), 400)
        if any(b > 0 or b < 0 for b in balls) and _is_smooth_at(activation, z):
            return complex(z)
    return None


def _gradient_changes(activation: Activation) -> tuple[Expr, ...]:
    """Zero everywhere only for an affine function: unlike f'', it sees corners too."""
    for z in witnesses(activation):
        at = points.coordinates(activation, z)
        finite_slopes = all(b.is_finite() for b in evaluate_balls(activation.jacobian, at))
        if finite_slopes and _is_smooth_at(activation, z):
            fixed = al.substitute(activation.jacobian, [al.number(x) for x in at])
            return tuple(al.subtract(a, b) for a, b in zip(activation.jacobian, fixed, strict=True))
    return activation.jacobian


def _every_branch_seen(activation: Activation) -> bool:
    for switch in activation.switches:
        known = _everywhere(activation, switch.args[0])
        values = [
            evaluate_balls(switch.args[:1], points.coordinates(activation, z))[0]
            for z in witnesses(activation)
        ]
        if (known.hi[0] > 0 and not any(v > 0 for v in values)) or (
            known.lo[0] < 0 and not any(v < 0 for v in values)
        ):
            return False
    return True


def _degenerate(activation: Activation, facts: list[Fact]) -> str | None:
    """The class of Theorem 6.3 that the activation is in, if any."""
    affine = "real-affine" if activation.is_complex else "affine"
    classes = {
        affine: (
            _gradient_changes(activation),
            "its derivative is constant",
            "its derivative varies near",
        )
    }
    if activation.is_complex:
        classes["holomorphic"] = (
            activation.wirtinger[2:],
            "d/dconj(z) is 0 everywhere",
            "d/dconj(z) is not 0 at",
        )
        classes["antiholomorphic"] = (
            activation.wirtinger[:2],
            "d/dz is 0 everywhere",
            "d/dz is not 0 at",
        )
    for name, (graph, holds, fails) in classes.items():
        vanishes = all(expand_branches(e) is al.ZERO for e in graph)
        proved = vanishes and facts[0].proved  # a derivative says nothing of jumps
        z = None if vanishes else _nonzero_at(activation, graph)
        if z is None:
            facts.append(Fact(f"It is {name}: {holds}.", proved))
            return name
        facts.append(Fact(f"It is not {name}: {fails} {_at(activation, z)}.", True, z))
    return None


def _lower_bound(activation: Activation, n: int, m: int, facts: list[Fact]) -> int | None:
    """Theorem 6.4, up to the rotations and shifts that the layers absorb."""
    jacobians = [
        evaluate_balls(activation.jacobian, points.coordinates(activation, z))
        for z in witnesses(activation)
    ]
    bound = None
    for width, vectors, statement in (
        (
            2 * n,
            (slice(0, 2), slice(2, 4)),
            "It depends on one real direction only, so a width of 2n is needed (Theorem 6.4 i).",
        ),
        (
            2 * m,
            (slice(0, 4, 2), slice(1, 4, 2)),
            "Its values lie on one line, so a width of 2m is needed (Theorem 6.4 ii).",
        ),
    ):
        with precision(256):
            pairs = [j[v] for j in jacobians for v in vectors if abs(j[v][0]) + abs(j[v][1]) > 0]
            parallel = all((x * pairs[0][1] - y * pairs[0][0]).contains(0) for x, y in pairs)
        if parallel:
            bound = max(bound or 0, width)
            facts.append(Fact(statement, False))
    return bound


def _widths(
    activation: Activation, n: int, m: int, order: int | None, facts: list[Fact]
) -> tuple[int, int, str]:
    if not activation.is_complex:
        reason = "it is continuous and not affine, so width n+m+2 suffices (Kidger and Lyons)."
        return n + m + 2, n + m + (2 if order else 1), reason
    found = points.base_points(activation)
    for z, statement, proved in (
        (found.holomorphic, "d/dconj(z) is 0 and d/dz is not", False),
        (found.antiholomorphic, "d/dz is 0 and d/dconj(z) is not", False),
        (found.mixed, "neither Wirtinger derivative is 0", True),
        (found.invertible, "the Jacobian is invertible, so one neuron can carry a value", True),
    ):
        if z is not None:
            facts.append(Fact(f"At {_at(activation, z)}, {statement}.", proved, z))
    lonely = found.holomorphic is not None or found.antiholomorphic is not None
    if not lonely:
        facts.append(Fact("No point was found where exactly one Wirtinger derivative is 0.", False))
    case = "iii" if not lonely else "i" if found.holomorphic is not None else "ii"
    copies, extra = 1 if lonely else 2, 1 if not order else 4 if lonely else 5
    paper = copies * (n + m) + extra
    width = n + m + (3 if order else 1) if lonely or found.invertible is not None else paper
    reason = (
        "it is continuous and neither holomorphic, antiholomorphic nor real-affine (Theorem 1.1). "
        f"Theorem {'5.3' if order else f'4.2 {case}'} gives width "
        f"{'n+m' if lonely else '2n+2m'}+{extra}."
    )
    return paper, width, reason


@lru_cache(maxsize=256)
def _analyze(activation: Activation, n: int, m: int) -> Analysis:
    continuous, fact = _continuity(activation)
    facts = [fact]
    instead = "split_tanh or modrelu" if activation.is_complex else "relu or tanh"
    if not continuous:
        reason = f"the theorems need a continuous activation. {fact.statement} Try {instead}."
        return Analysis(activation, n, m, "hypotheses not met", reason, tuple(facts))
    kind = _degenerate(activation, facts)
    if kind and not (facts[-1].proved or _every_branch_seen(activation)):
        reason = f"it is {kind} at every point tried, but one of its branches was never reached."
        return Analysis(activation, n, m, "undecided", reason, tuple(facts))
    if kind:
        inherited = "holomorphic or antiholomorphic" if kind == "antiholomorphic" else kind
        reason = (
            f"it is {kind}, so every network and every limit of networks is {inherited} "
            f"(Theorem 6.3). Try {instead}."
        )
        return Analysis(
            activation, n, m, "not universal", reason, tuple(facts), polyharmonic_order=1
        )
    order, proved = polyharmonic_order(activation)
    if activation.is_complex:
        statement = (
            f"It is polyharmonic of order {order}."
            if order
            else f"It is not polyharmonic (orders up to {MAX_ORDER} were tested)."
        )
    else:
        statement = "It is a polynomial." if order else "It is not a polynomial."
    facts.append(Fact(statement, proved))
    paper, width, reason = _widths(activation, n, m, order, facts)
    singular = activation.is_complex and points.base_points(activation).invertible is None
    bound = _lower_bound(activation, n, m, facts) if singular else None
    return Analysis(activation, n, m, "universal", reason, tuple(facts), paper, width, bound, order)


def analyze(activation: str | Activation, n: int = 1, m: int = 1) -> Analysis:
    """Say whether deep narrow networks of an activation are universal, and how wide they must be.

    Args:
        activation: A catalogue name, or a formula in z (complex) or x (real).
        n: The network's inputs.
        m: Its outputs.

    Returns:
        The verdict and the widths, with each step of the argument marked as proved or as evidence.

    Raises:
        InputError: The activation cannot be read, or a count is not a positive whole number.
    """
    function = as_activation(activation)
    return replace(
        _analyze(function, check_count(n, "n"), check_count(m, "m")), activation=function
    )
