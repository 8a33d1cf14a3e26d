"""A network with its problem and its certificate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.arrays import Array, norm, numbers
from netwright.errors import InputError, printable
from netwright.model.domain import Domain, edge_slack, variable_name
from netwright.model.network import Network
from netwright.model.polyline import Polyline
from netwright.model.problem import Problem
from netwright.model.program import Witness
from netwright.model.regions import Interval, Round
from netwright.model.signals import delay
from netwright.model.target import Formulas, Original
from netwright.result.certificate import Certificate
from netwright.result.report import FitReport
from netwright.result.stream import Stream
from netwright.result.sturdiness import WEIGHT_NOISE, is_sturdy, noise_growth
from netwright.rigorous.pieces import linear_pieces


@dataclass(frozen=True, eq=False, repr=False)
class Compiled:
    """A network with its problem and certificate. Calling it checks the domain first."""

    network: Network
    certificate: Certificate
    problem: Problem
    method: str
    witness: Witness | None = None
    report: FitReport | None = None

    def __call__(self, points: ArrayLike) -> Array:
        domain, given = self.problem.stated, self._by_name(points)
        delayed = self.delayed(given)
        rows, shape = self.network.rows(delayed)
        single = rows.dtype.char in "efF" or self.network.dtype.char in "fF"
        slack = edge_slack(np.float32 if single else np.float64)
        if self.network.clamp:
            inside = np.asarray(~np.isnan(rows).any(axis=1))
        elif delayed is given:
            inside = self._reach.contains(rows, slack)
        else:  # a signal's copies need no check of their own
            signals = Domain(self._reach.regions[self.signals])
            inside = signals.contains(np.reshape(numbers(given), (len(rows), -1)), slack)
        if np.count_nonzero(inside) < len(rows):
            row = int(inside.argmin())
            raise InputError(
                f"Point {row} ({domain.show(rows[row])}) is outside the domain {domain}, where the "
                "output means nothing. Compile on a larger domain, or call .network to run "
                "unchecked."
            )
        return self.network(rows).reshape(shape)[()]

    def delayed(self, signal: Any) -> Any:
        """For a fit with taps: a signal's delayed copies. Other points pass unchanged."""
        taps = self.report.taps if self.report else 1
        if (
            taps == 1
            or np.ndim(signal) == 0
            or (np.shape(signal)[-1] == self.network.inputs and np.ndim(signal) > 1)
        ):
            return signal
        assert self.report
        return delay(np.reshape(numbers(signal), (len(signal), -1)), taps, self.report.lookahead)

    def stream(self) -> Stream:
        """A callable for a signal in blocks. Its outputs, joined, are those of one call."""
        taps, lookahead = (self.report.taps, self.report.lookahead) if self.report else (1, 0)
        return Stream(self, self.network.inputs, self.network.outputs, taps, lookahead)

    @property
    def signals(self) -> slice:
        """Of the variables: those that are no delayed copy."""
        return slice(self.report.lookahead, None, self.report.taps) if self.report else slice(None)

    @property
    def is_current(self) -> bool:
        """Whether the certificate was issued for these weights and this problem."""
        return self.certificate.subject == self.certificate.digest(self.network, self.problem)

    def _by_name(self, points: Any) -> Any:
        """A data frame's columns, in the order of the variables that they are named after."""
        if not hasattr(points, "columns"):
            return points
        names = self.problem.domain.names[self.signals]
        headings = [variable_name(str(column)) for column in points.columns]
        if set(self.problem.domain.names) <= set(headings):
            names = self.problem.domain.names
        if set(names).isdisjoint(headings):
            return points
        for name in names:
            if headings.count(name) != 1:
                raise InputError(
                    f"The frame has {headings.count(name)} columns named {name}. Give one for "
                    f"each of {', '.join(names)}, or pass an array in that order."
                )
        return np.column_stack([points[points.columns[headings.index(name)]] for name in names])

    @cached_property
    def table(self) -> Polyline:
        """The knots, values and slopes of a ReLU network of one real variable."""
        (region, *others), ramp = self.problem.domain.regions, self.network.activation.ramp
        if others or not ramp or not isinstance(region, Interval):
            raise InputError("Only a ReLU network of one real variable has a look-up table.")
        line = linear_pieces(self.network.layers, ramp, region.lo, region.hi)[0]
        return Polyline(line.knots, line.values[:, 0]) if self.network.outputs == 1 else line

    @cached_property
    def noise_growth(self) -> float:
        """The largest change of the output when each weight moves by a millionth of itself."""
        return noise_growth(self.network, self.problem.domain.sample(256, 0))

    def summary(self) -> dict[str, str]:
        network, certificate = self.network, self.certificate
        shape = f"width {network.width}, depth {network.depth}, {network.units} units"
        worst = self.problem.domain.show(certificate.worst_point)
        lines = {
            "target": self.problem.target,
            "domain": str(self.problem.stated) + ", clamped" * bool(network.clamp),
            "activation": str(network.activation),
            "method": self.method,
            "network": f"{shape}, {network.dtype}",
            "error": str(certificate)
            if self.is_current
            else "unknown: the certificate is for other weights",
            "measured": f"{certificate.measured:.3g} at {worst}",
        }
        if conditions := self.problem.accuracy.conditions():
            lines["keeps"] = f"{'; '.join(conditions)} ({certificate.kind})"
        if self.report:
            lines["training"] = f"{self.report.training} on {self.report.samples:,} samples"
            lines["held out"] = str(self.report.held_out or "too few samples to hold any out")
        if self.report and self.report.taps > 1:
            lines["signal"] = (
                f"{self.report.taps} taps, {self.report.lookahead} of them ahead. Each call starts "
                "from rest; stream() keeps the delay line"
            )
        lines["hardware"] = (
            f"{'sturdy' if self.sturdy else 'fragile'}; {network.multiply_adds:,} multiply-adds a "
            f"point, largest weight {network.largest_weight:.3g}; weight noise of "
            f"{WEIGHT_NOISE:g} adds {self.noise_growth:.2g} to the error"
        )
        return lines

    def __repr__(self) -> str:
        return "\n".join(f"{name:<11}{printable(text)}" for name, text in self.summary().items())

    @cached_property
    def scale(self) -> float:
        """The target's largest value or, where a file does not hold the target, the network's."""
        problem = self.problem
        if isinstance(problem.goal, Formulas | Original):
            return problem.size or 1.0
        return float(norm(self.network(problem.domain.sample(512, 1))).max()) or 1.0

    @cached_property
    def sturdy(self) -> bool:
        """With the inputs and the output scaled to 1: no weight is above 100, and noise of a
        millionth in the weights moves the output by at most a thousandth."""
        return is_sturdy(self.network, self.problem.domain, self.scale)

    @cached_property
    def _reach(self) -> Domain:
        return self.problem.stated.grown(self.report.margin if self.report else 0.0)


def network_of(given: Any) -> Network:
    if not isinstance(given, Compiled | Network):
        raise InputError(
            f"Expected a Compiled or a Network, and got a {type(given).__name__}. "
            "Make one with compile, load, from_torch or Network."
        )
    return given.network if isinstance(given, Compiled) else given


def domain_for(network: Network, given: Any, endless: bool = False) -> Domain:
    domain = Domain.of(given, endless)
    if len(domain.regions) != network.inputs:
        raise InputError(
            f"The domain has {len(domain.regions)} variables, and the network has "
            f"{network.inputs} inputs: give one region for each input."
        )
    if not (network.activation.is_complex or all(domain.real)):
        raise InputError("The network is real and the domain is complex: give intervals.")
    if network.clamp and network.clamp.regions != domain.regions:
        boxes = not any(isinstance(r, Round) for r in network.clamp.regions)
        if not (
            boxes
            and network.clamp.real == domain.real
            and network.clamp.contains(domain.points(np.array(domain.box))).all()
        ):
            raise InputError(
                f"The network clamps its inputs to {network.clamp}: give a domain inside that."
            )
    return domain
