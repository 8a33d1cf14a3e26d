"""What the proofs of single stages share."""

from dataclasses import dataclass

from netwright.arrays import Array
from netwright.expr.graph import Expr
from netwright.model.activation import Activation
from netwright.model.program import Program
from netwright.model.regions import Region
from netwright.rigorous.affine import EXACT, pair


@dataclass(frozen=True)
class Deviations:
    """Pairs of Euclidean distances from the program's forms."""

    arguments: dict[int, Array]  # by step
    outputs: Array

    def without_rounding(self) -> "Deviations":
        arguments = {step: pair(size[EXACT]) for step, size in self.arguments.items()}
        return Deviations(arguments, pair(self.outputs[EXACT]))


@dataclass(frozen=True)
class Context:
    program: Program
    activation: Activation
    deviations: Deviations
    effort: float = 1.0  # divides the slack of every search


@dataclass(frozen=True)
class Value:
    """What is known of a signal. It stands for `meaning`, a formula of the inputs whose values
    lie in `region`, and the network's value is within the pair `error` of that."""

    meaning: Expr
    region: Region
    error: Array
