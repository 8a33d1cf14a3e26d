"""A compiled network, what is claimed of it, and the evidence."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from netwright.arrays import Array, round_up
from netwright.bound.polyline import linear_pieces
from netwright.domain import Domain, Interval
from netwright.errors import InputError
from netwright.expr.parse import printable
from netwright.network import Network
from netwright.problem import Problem
from netwright.program import Program

_NOISE = 1e-6  # the relative weight noise of the summary


@dataclass(frozen=True, eq=False)
class Witness:
    """The builder's account of a network. The checker rechecks all of it against the weights.

    `roles` has a row for each hidden unit: its step and its index there, or -1 for a carry.
    `base` is the carries' base point, and the two Wirtinger derivatives that they assume.
    """

    program: Program
    roles: Array
    base: tuple[complex, complex, complex]


@dataclass(frozen=True, eq=False)
class Certificate:
    """`bound` is the error of the stored weights in exact arithmetic: over the whole domain if
    `kind` is "proved", and at the points tried if it is "sampled" (`reason` says why).
    `rounding` is a measured allowance for running them in the network's dtype. `measured` is
    the largest error seen, at `worst_point`."""

    kind: str
    bound: float
    rounding: float
    measured: float
    worst_point: Array
    reason: str = ""
    subject: str = field(default="", repr=False)  # a digest of weights, problem and claim

    def __str__(self) -> str:
        claim = f"at most {round_up(self.bound)} everywhere, proved"
        if self.kind != "proved":
            claim = f"{round_up(self.bound)} at worst, sampled: {self.reason}"
        return f"{claim}; rounding adds up to {round_up(self.rounding, 2)}"

    def digest(self, network: Network, problem: Problem) -> str:
        original = problem.original and problem.original.digest()
        parts = network.digest(), problem.target, problem.domain, problem.tol, original
        text = "|".join(map(str, [*parts, self.kind, self.bound, self.rounding]))
        return hashlib.sha256(text.encode()).hexdigest()

    def issued_for(self, network: Network, problem: Problem) -> Certificate:
        return replace(self, subject=self.digest(network, problem))


@dataclass(frozen=True)
class Table:
    """A look-up table: from knots[k] to knots[k + 1], values[k] + slopes[k] * (x - knots[k])."""

    knots: Array
    values: Array
    slopes: Array


@dataclass(frozen=True)
class Errors:
    """Errors against samples."""

    rms: float
    largest: float
    nmse_db: float

    def __str__(self) -> str:
        return f"RMS {self.rms:.4g}, largest {round_up(self.largest)}, NMSE {self.nmse_db:.2f} dB"


@dataclass(frozen=True, eq=False)
class FitReport:
    """`held_out` is from the same fit repeated without the samples that it is measured on."""

    samples: int
    training: Errors
    held_out: Errors | None
    taps: int = 1
    data: tuple[Array, Array] | None = field(default=None, repr=False)

    def figures(self) -> dict[str, Any]:
        """All but the samples themselves, which never go into a file."""
        figures = asdict(replace(self, data=None))
        del figures["data"]
        return figures


@dataclass(frozen=True, eq=False, repr=False)
class Compiled:
    """A network with its problem and certificate. Calling it checks the domain first."""

    network: Network
    certificate: Certificate
    problem: Problem
    method: str
    witness: Witness | None = None
    report: FitReport | None = None

    def __call__(self, points: Any) -> Any:
        domain = self.problem.domain
        rows, shape = self.network.rows(self.delayed(points))
        single = rows.dtype.char in "efF" or self.network.dtype.char in "fF"
        inside = domain.contains(rows, 2.0**-22 if single else 2e-15)  # a few roundings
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
        return delay(np.reshape(signal, (len(signal), -1)), taps)

    @property
    def is_current(self) -> bool:
        """Whether the certificate was issued for these weights and this problem."""
        return self.certificate.subject == self.certificate.digest(self.network, self.problem)

    @cached_property
    def table(self) -> Table:
        """The knots and slopes of a ReLU network of one real variable."""
        (region, *others), ramp = self.problem.domain.regions, self.network.activation.ramp
        if others or not ramp or not isinstance(region, Interval):
            raise InputError("Only a ReLU network of one real variable has a look-up table.")
        pieces = linear_pieces(self.network.layers, ramp, region.lo, region.hi)
        slopes = np.diff(pieces.values, axis=0) / np.diff(pieces.knots)[:, None]
        return Table(
            pieces.knots, *(a[:, 0] if a.shape[1] == 1 else a for a in (pieces.values, slopes))
        )

    @cached_property
    def noise_growth(self) -> float:
        """The largest change of the output when each weight moves by a millionth of itself."""
        engine, rng = self.network.engine, np.random.default_rng(0)
        points = np.ascontiguousarray(self.problem.domain.sample(256, 0), self.network.dtype)
        weights = engine.packed.weights
        noisy = weights * (1 + _NOISE * rng.standard_normal((3, weights.size)))
        with np.errstate(all="ignore"):
            clean = engine(points)
            changes = [engine(points, w.astype(weights.dtype)) - clean for w in noisy]
            return float(
                np.nan_to_num(np.linalg.norm(changes, axis=2), nan=np.inf, posinf=np.inf).max()
            )

    def summary(self) -> dict[str, str]:
        network, certificate = self.network, self.certificate
        shape = f"width {network.width}, depth {network.depth}, {network.units} units"
        worst = self.problem.domain.show(certificate.worst_point)
        lines = {
            "target": self.problem.target,
            "domain": str(self.problem.domain),
            "activation": str(network.activation),
            "method": self.method,
            "network": f"{shape}, {network.dtype}",
            "error": str(certificate)
            if self.is_current
            else "unknown: the certificate is for other weights",
            "measured": f"{certificate.measured:.3g} at {worst}",
        }
        if self.report:
            lines["training"] = f"{self.report.training} on {self.report.samples:,} samples"
            lines["held out"] = str(self.report.held_out or "too few samples to hold any out")
        lines["hardware"] = (
            f"{network.multiply_adds:,} multiply-adds a point, largest weight "
            f"{network.largest_weight:.3g}; weight noise of {_NOISE:g} adds "
            f"{self.noise_growth:.2g} to the error"
        )
        return lines

    def __repr__(self) -> str:
        return "\n".join(f"{name:<11}{printable(text)}" for name, text in self.summary().items())


def network_of(given: Any) -> Network:
    if not isinstance(given, Compiled | Network):
        raise InputError(
            f"Expected a Compiled or a Network, and got a {type(given).__name__}. "
            "Make one with compile, load, from_torch or Network."
        )
    return given.network if isinstance(given, Compiled) else given


def domain_for(network: Network, given: Any) -> Domain:
    domain = Domain.of(given)
    if len(domain.regions) != network.inputs:
        raise InputError(
            f"The domain has {len(domain.regions)} variables, and the network has "
            f"{network.inputs} inputs: give one region for each input."
        )
    if not (network.activation.is_complex or all(domain.real)):
        raise InputError("The network is real and the domain is complex: give intervals.")
    return domain


def delay(signal: Array, taps: int) -> Array:
    """Row t holds each column at times t, t - 1, ..., with zeros before the start."""
    padded = np.concatenate([np.zeros((taps - 1, signal.shape[1]), signal.dtype), signal])
    windows = np.lib.stride_tricks.sliding_window_view(padded, taps, axis=0)
    return windows[..., ::-1].reshape(len(signal), -1)
