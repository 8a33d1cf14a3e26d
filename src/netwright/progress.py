"""Progress reports from the passes to whoever listens, and the user's time limit."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class TimeUpError(Exception):
    """Internal: the time that the user allowed has passed."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Within this block, `check_time` and `report` raise TimeUpError after `seconds`."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - time.monotonic()


def check_time() -> None:
    if seconds_left() < 0:
        raise TimeUpError


def report(message: str) -> None:
    check_time()
    if show := listener.get():
        show(message)
