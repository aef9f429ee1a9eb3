"""How one worker is shared between its callers (fair queueing).

A request runs only while it has one of the worker's few permits. It takes the first as a stranger,
to be authenticated, and then queues with the other requests of its caller. A free permit goes to
the caller that has the fewest, so one that is alone has them all.

Two rules keep slow requests from holding the others up:

- Each slow request adds a spare permit, for the other callers.
- While others use the worker, only the oldest search of a tenant with costly requests computes. All
  threads share the GIL, so it loses little by that. The GIL then also changes hands sooner, which
  at other times would only cost throughput.
"""

import math
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from wsgiref.types import WSGIEnvironment

from placement.api.http import keys
from placement.model.errors import Abandoned, TooManyRequests

_SLOW_SECONDS = 0.05
_SHORT_QUEUE_SECONDS = 0.2
_COSTLY_CPU_SECONDS = 0.025
_MEMORY_SECONDS = 2  # for which a costly request, or another caller's, still counts
_SECONDS_BETWEEN_LOOKS = 1  # of a request that waits, at its client and for a spare permit
_PAUSE_SECONDS, _MOST_PAUSES = 0.05, 10  # at one checkpoint
_SPARED_SECONDS = 1
# After each wait for the database, a thread waits this long for the GIL of one that computes.
_SHORT_SWITCH_SECONDS, _USUAL_SWITCH_SECONDS = 0.001, sys.getswitchinterval()
_HUNG_UP = getattr(select, "POLLRDHUP", 0)  # Linux's. Elsewhere only a reset is seen.


class Sharer(NamedTuple):
    """Whose share a request counts in: a tenant's project, or else a user."""

    name: str
    is_tenant: bool = False


class _Share:
    """The requests that one caller has in the worker."""

    __slots__ = ("costly_until", "requests", "running", "sharer", "waiting")

    def __init__(self, sharer: Sharer) -> None:
        self.sharer, self.requests, self.costly_until = sharer, 0, 0.0
        self.running: list[Turn] = []  # the oldest first
        self.waiting = deque[Turn]()


class Turns:
    """A worker's permits, and the queues for them. All its threads share it."""

    def __init__(self, max_tenant_requests: int) -> None:
        self._max_tenant_requests = max_tenant_requests or math.inf
        self._permits = math.inf
        self.strangers = _Share(Sharer(""))
        self._shares: dict[Sharer, _Share] = {}
        self._queued: dict[_Share, None] = {}  # in round-robin order
        self._running: dict[Turn, float] = {}  # since when, the oldest first
        self._contested_until, self._switches_soon = 0.0, False
        self._lock = threading.Lock()

    def new(self, environ: WSGIEnvironment) -> "Turn":
        """Return a request's turn, which has no permit yet."""
        # Any other server limits the requests itself, by its threads.
        self._permits = environ.get(keys.PERMITS, math.inf)
        return Turn(self, self.strangers, environ)

    def acquire(self, turn: "Turn", *, is_resuming: bool = False) -> None:
        with self._lock:
            self._enqueue(turn, is_first=is_resuming)
        self._wait(turn)

    def assign(self, turn: "Turn", sharer: Sharer) -> None:
        """Move a stranger's turn to its caller's share, and wait if others should run first."""
        with self._lock:
            if (share := self._shares.get(sharer)) is None:
                share = self._shares[sharer] = _Share(sharer)
            if sharer.is_tenant and share.requests >= self._max_tenant_requests:
                raise TooManyRequests(sharer.name, share.requests)
            if len(self._shares) > 1:
                self._contested_until = time.monotonic() + _MEMORY_SECONDS
            self._stop(turn)
            turn.share = share
            share.requests += 1
            if self._keeps_permit(turn):
                self._start(turn)
                self._dispatch()
            else:
                self._enqueue(turn)
        self._wait(turn)

    def release(self, turn: "Turn", *, is_done: bool) -> None:
        with self._lock:
            share = turn.share
            if turn in self._running:
                self._stop(turn)
            elif turn.bell:
                share.waiting.remove(turn)
                if not share.waiting:
                    del self._queued[share]
            if is_done and share is not self.strangers:
                share.requests -= 1
                if not share.requests:
                    del self._shares[share.sharer]
                if self._switches_soon or share.costly_until:
                    self._set_switch_interval()
            self._dispatch()

    def must_pause(self, turn: "Turn") -> bool:
        """Return whether a running turn is past its share. It also gives out any spare permit."""
        with self._lock:
            self._dispatch()
            if turn.is_costly:
                self._set_switch_interval()
            oldest = next((each for each in turn.share.running if each.is_costly), turn)
            return turn.is_costly and turn is not oldest and self._is_held_back(turn.share)

    def _keeps_permit(self, turn: "Turn") -> bool:
        """Return whether a turn that has just been assigned goes on without queueing again."""
        share = turn.share
        if not (share.running or share.waiting):
            return True
        # While the strangers' queue is the only one, and short, sorting it is not worth the switch.
        is_only_queue = len(self._queued) == (self.strangers in self._queued)
        return is_only_queue and turn.age < _SHORT_QUEUE_SECONDS and self._may_start(share)

    def _enqueue(self, turn: "Turn", *, is_first: bool = False) -> None:
        share = turn.share
        if not self._queued and self._may_start(share):
            self._start(turn)
            return
        turn.bell = threading.Lock()
        turn.bell.acquire()
        (share.waiting.appendleft if is_first else share.waiting.append)(turn)
        self._queued[share] = None
        self._dispatch()

    def _wait(self, turn: "Turn") -> None:
        """Return once the turn has a permit, or raise Abandoned."""
        if not (bell := turn.bell):
            return
        while not bell.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
            turn.require_client()
            with self._lock:
                self._dispatch()
        turn.bell = None
        turn.require_client()

    def _dispatch(self) -> None:
        """Give out the permits that are free, each to the caller that has the fewest."""
        while self._queued and (able := [*filter(self._may_start, self._queued)]):
            share = min(able, key=lambda each: len(each.running))
            turn = share.waiting.popleft()
            del self._queued[share]
            if share.waiting:
                self._queued[share] = None
            self._start(turn)
            assert turn.bell is not None
            turn.bell.release()

    def _may_start(self, share: _Share) -> bool:
        over = len(self._running) - self._permits
        if over < 0:
            return True
        if over >= self._permits or (share.running and self._is_held_back(share)):
            return False
        slow_before = time.monotonic() - _SLOW_SECONDS
        others = (since for turn, since in self._running.items() if turn.share is not share)
        return over < sum(since < slow_before for since in others)

    def _is_held_back(self, share: _Share) -> bool:
        now = time.monotonic()
        return now < share.costly_until and (len(self._shares) > 1 or now < self._contested_until)

    def _set_switch_interval(self) -> None:
        self._switches_soon = soon = any(map(self._is_held_back, self._shares.values()))
        sys.setswitchinterval(_SHORT_SWITCH_SECONDS if soon else _USUAL_SWITCH_SECONDS)

    def _start(self, turn: "Turn") -> None:
        self._running[turn] = time.monotonic()
        turn.share.running.append(turn)

    def _stop(self, turn: "Turn") -> None:
        del self._running[turn]
        turn.share.running.remove(turn)


class Turn:
    """One request's place in the worker. Only the request's own thread calls it."""

    __slots__ = ("_arrived", "_cpu_before", "_socket", "_turns", "bell", "is_costly", "share")

    def __init__(self, turns: Turns, share: _Share, environ: WSGIEnvironment) -> None:
        self._turns, self.share, self._socket = turns, share, environ.get("gunicorn.socket")
        self._arrived, self.is_costly, self._cpu_before = time.monotonic(), False, 0.0
        self.bell: threading.Lock | None = None  # while it waits. It is released with a permit.

    @property
    def age(self) -> float:
        return time.monotonic() - self._arrived

    def begin(self) -> None:
        """Wait for a permit, as a stranger."""
        self._turns.acquire(self)

    def belongs_to(self, sharer: Sharer) -> None:
        """Wait for a permit of this caller's, or raise TooManyRequests."""
        if sharer.is_tenant:
            self._cpu_before = time.thread_time()
        self._turns.assign(self, sharer)

    def end(self) -> None:
        self._note_cost()
        self._turns.release(self, is_done=True)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Give the permit up for a block that waits for the client."""
        self._turns.release(self, is_done=False)
        yield
        self._turns.acquire(self, is_resuming=True)

    @contextmanager
    def away(self) -> Iterator[None]:
        """Leave the caller's share too, for a block that waits long. It then queues anew."""
        sharer = self.share.sharer
        self.end()
        self.share = self._turns.strangers
        yield
        self.begin()
        self.belongs_to(sharer)

    def oversee(self, *, may_pause: bool) -> None:
        """Raise Abandoned if the client has gone, and pause while the request is past its share.

        The pause is short, in case the request has something that another is waiting for.
        """
        self.require_client()
        self._note_cost()
        for _ in range(_MOST_PAUSES):
            if not (self._turns.must_pause(self) and may_pause):
                return
            time.sleep(_PAUSE_SECONDS)

    def require_client(self) -> None:
        """Raise Abandoned if the client has hung up. Only gunicorn shows that.

        A client that has only ended its sending looks the same, so a quick request is spared.
        """
        if self._socket is not None and self.age > _SPARED_SECONDS:
            poller = select.poll()
            poller.register(self._socket, _HUNG_UP)
            if poller.poll(0):
                raise Abandoned("The client closed its connection. Nothing was changed.")

    def _note_cost(self) -> None:
        share = self.share
        if share.sharer.is_tenant and time.thread_time() - self._cpu_before > _COSTLY_CPU_SECONDS:
            self.is_costly, share.costly_until = True, time.monotonic() + _MEMORY_SECONDS
