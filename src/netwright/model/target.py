"""The kinds of thing that a network may be asked to follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from netwright.arrays import Array
from netwright.errors import InputError, printable
from netwright.expr import algebra as al
from netwright.expr.evaluate import evaluate_accurately
from netwright.expr.graph import Expr
from netwright.expr.parse import Formula, Guard, parse
from netwright.expr.symbolic import formula_of, is_symbolic
from netwright.model.domain import Domain
from netwright.model.network import Network

MAX_OUTPUTS = 1000
LARGEST_VALUE = 1e150  # of a target: its square must not overflow


@dataclass(frozen=True, eq=False)
class Target:
    """By itself, a target that a file could not hold: only its description is left."""

    domain: Domain
    label: str

    def values(self, points: Array, accuracy: float) -> Array:
        """A row of outputs for each row of points, to within `accuracy` where that can be had."""
        raise InputError(
            f"The target was {printable(self.label)}, which a file does not hold, so it cannot be "
            "sampled again. Give a formula, a domain and a tol to verify the network against."
        )

    def displaced(self, scale: float, shift: float) -> Target:
        """scale * target + shift."""
        return Function(
            self.domain, self.label, lambda points: scale * self.values(points, 0.0) + shift
        )


@dataclass(frozen=True, eq=False)
class Formulas(Target):
    """A formula for each output."""

    formulas: tuple[Formula, ...]

    @staticmethod
    def of(given: object, domain: Domain) -> Formulas:
        given = formula_of(given) if is_symbolic(given) else given
        texts = given.split(";") if isinstance(given, str) else given
        if isinstance(texts, list | tuple):
            texts = [formula_of(text) if is_symbolic(text) else text for text in texts]
        if not isinstance(texts, list | tuple) or not all(isinstance(t, str) for t in texts):
            raise InputError(
                f"target is a {type(given).__name__}: give a formula, a list of them or a callable."
            )
        if not 0 < len(texts) <= MAX_OUTPUTS:
            raise InputError(f"target has {len(texts)} formulas: give 1 to {MAX_OUTPUTS}.")
        variables = domain.variables
        formulas = tuple(parse(text.strip(), variables, is_target=True) for text in texts)
        return Formulas(domain, "; ".join(f.text for f in formulas), formulas)

    @cached_property
    def exprs(self) -> tuple[Expr, ...]:
        return tuple(f.expr for f in self.formulas)

    @cached_property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(guard for f in self.formulas for guard in f.guards)

    @cached_property
    def real_valued(self) -> bool:
        return all(al.parts(e)[1] is al.ZERO for e in self.exprs)

    @cached_property
    def graph(self) -> tuple[Expr, ...]:
        """The formulas in real coordinates, as pairs unless they are real-valued."""
        return al.realify(self.exprs, self.domain.real, not self.real_valued)

    def in_field(self, is_complex: bool) -> tuple[Expr, ...]:
        """The expressions that a complex network, or a real one, must follow."""
        return self.exprs if is_complex else self.graph

    def values(self, points: Array, accuracy: float) -> Array:
        values = evaluate_accurately(self.graph, self.domain.coordinates(points), accuracy)
        return values if self.real_valued else values.view(complex)

    def displaced(self, scale: float, shift: float) -> Formulas:
        moved = (replace(f, expr=al.linear([(scale, f.expr)], shift)) for f in self.formulas)
        return replace(self, formulas=tuple(moved))


@dataclass(frozen=True, eq=False)
class Function(Target):
    """Anything that maps rows of points to rows of values. It can only be sampled."""

    function: Callable[[Array], Array]

    def values(self, points: Array, accuracy: float) -> Array:
        return self.function(points)


@dataclass(frozen=True, eq=False)
class Surrogate(Function):
    """A polynomial that stands in for a callable, the `truth`, which may be costly."""

    truth: Function
    polynomials: Callable[[], Sequence[Expr]]  # `function`, as formulas
    misfit: float  # the largest distance seen between the two


@dataclass(frozen=True, eq=False)
class Original(Function):
    """A network that is being rebuilt."""

    function: Network

    @staticmethod
    def of(network: Network, domain: Domain) -> Original:
        label = f"a network of width {network.width} and depth {network.depth}"
        return Original(domain, label, network.in_float64())


@dataclass(frozen=True, eq=False)
class Measurements(Target):
    """Values `y` that are known at the rows of `x` alone."""

    x: Array
    y: Array
