"""What one transaction remembers between its statements."""

import threading
import time
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.model.holdings.quotas import Charges
from placement.model.identity import Author
from placement.model.search.trees import Tree

_OPTION = "transaction"
_WARY_SECONDS = 60


class Write(NamedTuple):
    """A statement that is run once for each of the rows."""

    statement: sa.Insert | sa.Update | sa.Delete
    rows: Sequence[Mapping[str, Any]]
    is_guarded: bool = False  # a compare-and-swap, of which each row must match
    # Where the engine can tell at no cost, only the rows that then meet this count as matched.
    counted: sa.ColumnElement[bool] | None = None


class Wariness:
    """The projects that have lately passed a quota, whose last writes are judged before COMMIT.

    Each commit that is called off wastes an attempt, and leaves an error in PostgreSQL's log.
    """

    def __init__(self) -> None:
        self._until: dict[str, float] = {}
        self._lock = threading.Lock()

    def note(self, project_ids: Collection[str]) -> None:
        with self._lock:
            now = time.monotonic()
            kept = {key: until for key, until in self._until.items() if until > now}
            self._until = kept | dict.fromkeys(project_ids, now + _WARY_SECONDS)

    def covers(self, project_ids: Collection[str]) -> bool:
        now = time.monotonic()
        return any(self._until.get(each, now) > now for each in project_ids)


@dataclass(slots=True)
class Transaction:
    """The state of a connection, until it is returned to its pool."""

    guards_traits: bool = False  # see db/connection/trait_guard.py
    keeps_history: bool = True
    author: Author | None = None  # as the history and the events name it
    scope: Container[str] | None = None  # see service/scope.py
    now: datetime | None = None  # see db/timestamps.py
    # What db/locks.py has locked: the last in the lock order, and rows or revisions by their keys.
    last_lock: tuple[int, Any] = (0, 0)
    reservations: dict[str, Any] = field(default_factory=dict)  # None for one that does not exist
    consumers: dict[str, Any] = field(default_factory=dict)  # likewise
    names: set[str] = field(default_factory=set)
    trees: dict[int, int] = field(default_factory=dict)
    # What db/closing.py writes just before the commit.
    journal: Callable[[sa.Connection], None] | None = None  # see db/events/recording.py
    queued: list[Write] = field(default_factory=list)
    changed: dict[int, Tree | None] = field(default_factory=dict)  # None if it must be read again
    charges: Charges = field(default_factory=dict)
    preemptible: Charges = field(default_factory=dict)  # the part that preemptible claims have
    charged: Collection[str] = ()  # the projects of those, once they are written
    wariness: Wariness | None = None  # shared by all transactions of a Database
    check_quotas: Callable[[], None] = lambda: None
    close: Callable[[sa.Connection], object] = lambda _: None

    @property
    def caller(self) -> str | None:
        return self.author.user_id if self.author else None

    @staticmethod
    def of(connection: sa.Connection) -> "Transaction":
        found: Transaction | None = connection.get_execution_options().get(_OPTION)
        if found is None:
            connection.execution_options(**{_OPTION: (found := Transaction())})
        return found
