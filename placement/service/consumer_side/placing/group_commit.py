"""Committing a caller's concurrent claims in one transaction (group commit).

Claims that run side by side choose the same hosts, and most must choose again. So a claim that
finds another of its caller's under way in this worker waits for it. The first to wake then *leads*
a *batch* of all that have come meanwhile, on its own thread. A claim that finds none waits for
nothing.

Waiting pays only while the worker mostly computes. Where it mostly waits, as for a distant
database, claims are quicker side by side, and none waits.
"""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from placement.model.errors import PlacementError, Unavailable

T = TypeVar("T")
R = TypeVar("R")

_LARGEST_BATCH = 6  # a larger one costs no less for each claim, and holds its hosts for longer
BATCH_SECONDS = 0.06  # for its searches and its waits for hosts, so that none holds up the others
_PATIENCE_SECONDS = 0.1  # with a claim under way, which may search or wait for long if it is alone
_BUSY = 0.4  # the share of a claim's time in which the worker computes
_SMOOTHING = 0.1  # of its exponential moving average


@dataclass(slots=True, eq=False)
class _Member(Generic[T, R]):
    request: T
    is_taken: bool = False  # into a batch
    is_done: bool = False
    is_awaited_until: float = 0  # by the next batch, if it leads one
    result: R | Unavailable | None = None  # None if its batch has left it out


class GroupCommit(Generic[T, R]):
    """The claims of one worker that wait for a batch. All its threads share it."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[_Member[T, R]]] = {}
        self._leaders: dict[Hashable, _Member[T, R]] = {}  # of each caller's newest batch
        self._load = 1.0  # that average
        self._changed = threading.Condition(threading.Lock())

    def run(
        self,
        caller: Hashable,
        request: T,
        alone: Callable[[], R],
        together: Callable[[list[T]], Sequence[R | None]],
    ) -> R:
        """Return the request's result, from its own call of `alone` or some leader's of `together`.

        That gives None for each request that it leaves out, which then goes alone. So do all if it
        refuses them or times out, and thus each refusal is the request's own. Only an outage of the
        database is shared, since it may leave the outcome unknown.
        """
        own: _Member[T, R] = _Member(request)
        if batch := self._join(caller, own):
            began, computed = time.perf_counter(), time.process_time()
            try:
                if len(batch) == 1:
                    return alone()
                _run_batch(batch, together)
            finally:
                load = (time.process_time() - computed) / (time.perf_counter() - began or 1)
                self._load += _SMOOTHING * (load - self._load)
                self._end(caller, batch)
        if isinstance(own.result, Unavailable):
            raise own.result
        return alone() if own.result is None else own.result

    def _join(self, caller: Hashable, own: _Member[T, R]) -> list[_Member[T, R]]:
        """Return the batch that the member leads, or nothing once another's batch has ended."""
        with self._changed:
            self._waiting.setdefault(caller, []).append(own)
            while not own.is_taken and (leader := self._leaders.get(caller)):
                if (left := leader.is_awaited_until - time.monotonic()) <= 0:
                    break
                self._changed.wait(left)
            if own.is_taken:
                self._changed.wait_for(lambda: own.is_done)
                return []
            waiting = self._waiting.pop(caller)
            oldest = [each for each in waiting if each is not own][: _LARGEST_BATCH - 1]
            batch = [each for each in waiting if each is own or each in oldest]
            for each in batch:
                each.is_taken = True
            if rest := [each for each in waiting if not each.is_taken]:
                self._waiting[caller] = rest
            self._leaders[caller] = own
            if self._load >= _BUSY:
                own.is_awaited_until = time.monotonic() + _PATIENCE_SECONDS
            return batch

    def _end(self, caller: Hashable, batch: list[_Member[T, R]]) -> None:
        with self._changed:
            for each in batch:
                each.is_done = True
            if self._leaders.get(caller) in batch:
                del self._leaders[caller]
            if len(batch) > 1 or caller in self._waiting:
                self._changed.notify_all()


def _run_batch(
    batch: list[_Member[T, R]], together: Callable[[list[T]], Sequence[R | None]]
) -> None:
    results: Sequence[R | Unavailable | None]
    try:
        results = together([each.request for each in batch])
    except Unavailable as outage:
        results = [outage] * len(batch)
    except PlacementError:
        return
    for each, result in zip(batch, results, strict=True):
        each.result = result
