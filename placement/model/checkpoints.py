"""The points at which a request's long work can be stopped or paused (cooperative scheduling).

A search passes one every few steps of its budget, and before each statement that only reads. They
find the request by a context variable, so the code between knows nothing of them. Outside a
`Watch` they do nothing.
"""

import math
import time
from contextvars import ContextVar
from typing import Protocol

from placement.model.errors import SearchTimedOut

_SECONDS_BETWEEN_LOOKS = 0.02


class Overseer(Protocol):
    def oversee(self, *, may_pause: bool) -> None:
        """Raise to stop the work, or block for a short while to pause it."""


class Watch:
    """Blocks in which checkpoints raise SearchTimedOut, `seconds` after the first one has begun.

    With 0 seconds they never do.
    """

    __slots__ = ("_overseer", "_seconds", "_token", "deadline", "due", "transactions")

    def __init__(self, overseer: Overseer, seconds: float = 0) -> None:
        self._overseer, self._seconds = overseer, seconds
        self.deadline = self.due = 0.0
        self.transactions = 0  # that are open, and whose locks others may be waiting for

    def __enter__(self) -> None:
        if not self.deadline:
            self.deadline = (now := time.monotonic()) + (self._seconds or math.inf)
            self.due = min(now + _SECONDS_BETWEEN_LOOKS, self.deadline)
        self._token = _WATCH.set(self)

    def __exit__(self, *_: object) -> None:
        _WATCH.reset(self._token)

    def look(self, *, may_pause: bool) -> None:
        self._overseer.oversee(may_pause=may_pause and not self.transactions)
        if (now := time.monotonic()) >= self.deadline:
            raise SearchTimedOut(self._seconds)
        self.due = min(now + _SECONDS_BETWEEN_LOOKS, self.deadline)


_WATCH = ContextVar[Watch | None]("watch", default=None)


def checkpoint(*, may_pause: bool = True) -> None:
    """Let the request be stopped here. One that may hold a lock of the worker must not pause."""
    if (watch := _WATCH.get()) and time.monotonic() >= watch.due:
        watch.look(may_pause=may_pause)


def seconds_left() -> float:
    """Return the time until the request's deadline."""
    return watch.deadline - time.monotonic() if (watch := _WATCH.get()) else math.inf


def count_transaction(change: int) -> None:
    """Note that a write has begun (1) or ended (-1). In between, the request is never paused."""
    if watch := _WATCH.get():
        watch.transactions += change
