"""Reading a page of events, and waiting for the next one (long polling).

However many readers wait in a worker, one thread asks the database what is new, and wakes only
those whom that may concern.
"""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.events import positions
from placement.db.events.recording import SEVERAL_HOSTS
from placement.db.sql.batches import BATCH_SIZE
from placement.db.tables import events
from placement.model.errors import Unavailable
from placement.model.events.cursors import Cursor
from placement.model.events.records import EventPage, EventQuery
from placement.service.reads import events as reads

_POLL_SECONDS = 0.2
_TURN_SECONDS = 0.005
_CATCH_UP_SECONDS = 1  # which a reader spends at most on giving positions
_NEW = (
    sa.select(*events.c["position", "happened_at", "kind", "host", "project_id"])
    .where(events.c.position > sa.bindparam("seen"))
    .order_by(events.c.position)
    .limit(BATCH_SIZE)
)


@dataclass(slots=True, eq=False)
class Waiter:
    query: EventQuery
    seen: Cursor  # up to which nothing concerns it
    bell: threading.Event = field(default_factory=threading.Event)

    def may_want(self, row: Any) -> bool:
        query = self.query
        return (
            row.position > self.seen.position
            and row.kind in query.kinds
            and (query.host is None or row.host in (query.host, SEVERAL_HOSTS))
            and query.owner.project_id in (None, row.project_id)
        )


class Tail:
    """The end of the log, as one worker sees it. All its threads share it."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._waiters: set[Waiter] = set()
        self._by_project = Counter[str | None]()
        self._is_polled = False

    def page(self, query: EventQuery) -> EventPage:
        """Return the query's events, of all that were committed before unless it `has_more`."""
        self._catch_up()
        return self._database.read(reads.page, query)

    def host_named(self, word: str) -> str:
        """Return the name under which the log has a provider's host, even one just retired."""
        self._catch_up()
        return self._database.read_autocommit(reads.host_named, word)

    @contextlib.contextmanager
    def waiting(
        self, query: EventQuery, most: int, most_of_project: float
    ) -> Iterator[Waiter | None]:
        """Give a waiter, whose bell rings once its query may have an event.

        It gives None instead if too many readers wait already.
        """
        assert query.after is not None
        waiter, project = Waiter(query, query.after), query.owner.project_id
        with self._lock:
            is_full = len(self._waiters) >= most or (
                project is not None and self._by_project[project] >= most_of_project
            )
            if not is_full:
                self._waiters.add(waiter)
                self._by_project[project] += 1
                if not self._is_polled:
                    threading.Thread(target=self._poll, name="event-tail", daemon=True).start()
                    self._is_polled = True
        if is_full:
            yield None
            return
        try:
            yield waiter
        finally:
            with self._lock:
                self._waiters.remove(waiter)
                self._by_project -= Counter([project])

    def _catch_up(self) -> None:
        """Give positions to the events that have none."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        with contextlib.suppress(Unavailable):  # what has a position can still be read
            last = None
            while (found := self._database.read_autocommit(positions.extent)).is_behind:
                if found.last == last:  # another is at it
                    time.sleep(_TURN_SECONDS)
                last = found.last
                if time.monotonic() > deadline or not self._database.write_as_consumer(
                    positions.give
                ):
                    return

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if not (waiters := list(self._waiters)):
                    self._is_polled = False
                    return
            try:
                self._catch_up()
                rows = self._database.read_autocommit(_new, min(e.seen.position for e in waiters))
            except Exception:  # each reader then meets the failure itself, and answers with it
                rows = None
            for each in waiters:
                if rows is None or any(map(each.may_want, rows)):
                    each.bell.set()
                elif rows:
                    each.seen = max(each.seen, Cursor(rows[-1].position, rows[-1].happened_at))


def _new(connection: sa.Connection, seen: int) -> Sequence[Any]:
    return connection.execute(_NEW, {"seen": seen}).all()
