"""What the loop is asked for, and what the routes hand to it."""

import math
from dataclasses import dataclass
from typing import Literal

from netwright.arrays import Array
from netwright.model.limits import Limits
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.program import Witness
from netwright.result.report import FitReport

Method = Literal[
    "auto",
    "refine",
    "circuit",
    "polynomial",
    "ridge",
    "doubling",
    "piecewise",
    "continuum",
    "continuum-one-sided",
]


@dataclass(frozen=True)
class Request:
    problem: Problem
    limits: Limits
    require_proof: bool = False
    seconds: float = math.inf
    clamp: bool = False  # whether the network is to move outside points into the domain


@dataclass(frozen=True, eq=False)
class Candidate:
    """A network that a route offers. Nothing is believed of it yet."""

    network: Network
    method: str
    witness: Witness | None = None
    report: FitReport | None = None
    hints: tuple[Array, ...] = ()  # points at which earlier attempts missed
    tol: float | None = None  # of the plain problem that it was built for, if one stood in
    # How far a search for the worst point may stop short of its peak, for this kind of network.
    unseen: float = 1.02
    headroom: float = 0.0  # the share of tol without which a proof would take too long to try
