"""What the loop and the routes tell each other."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field

from netwright.driver.conditional import UnmetError
from netwright.driver.request import Candidate, Request
from netwright.driver.trial import Trial
from netwright.prove.checker import is_provable
from netwright.result.compiled import Compiled


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of a candidate. Its route gets this back, to steer the next attempt."""

    trial: Trial
    result: Compiled  # for the user's problem if it is accepted, and else for the trial's
    accepted: bool
    unmet: UnmetError | None = None  # if only a condition failed

    @property
    def settled(self) -> bool:
        """Accepted, and with a proof if the target allows one."""
        proved = self.result.certificate.kind == "proved"
        return self.accepted and (proved or not is_provable(self.trial.problem.goal))


# A route yields candidates, and each `yield` returns that candidate's outcome. It ends when it
# has nothing better to offer, or raises OutOfReachError to say why it cannot go on.
Attempts = Generator[Candidate, Outcome, None]


@dataclass(frozen=True)
class Route:
    name: str
    attempts: Callable[[], Attempts]


@dataclass
class Log:
    """What a search has found, and why each route gave up."""

    best: Outcome | None = None
    obstacles: dict[str, str] = field(default_factory=dict)
    out_of_time: bool = False

    @property
    def accepted(self) -> bool:
        return self.best is not None and self.best.accepted

    @property
    def sturdy(self) -> bool:
        return self.best is not None and self.best.accepted and self.best.result.sturdy

    def until_accepted(self, routes: Iterable[Route]) -> Iterator[Route]:
        for route in routes:
            yield route
            if self.accepted:
                return


# A plan yields routes one by one, so it can read in the log what the earlier ones achieved.
Plan = Callable[[Request, Log], Iterable[Route]]
