"""What one transaction remembers between its statements."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.model.search.trees import Tree

_OPTION = "transaction"


class Write(NamedTuple):
    """A statement that is run once for each of the rows."""

    statement: sa.Insert | sa.Update | sa.Delete
    rows: Sequence[Mapping[str, Any]]
    is_guarded: bool = False  # a compare-and-swap, of which each row must match
    # Where the engine can tell at no cost, only the rows that then meet this count as matched.
    counted: sa.ColumnElement[bool] | None = None


@dataclass(slots=True)
class Transaction:
    """The state of a connection, until it is returned to its pool."""

    guards_traits: bool = False  # see db/connection/trait_guard.py
    keeps_history: bool = True
    caller: str | None = None  # as the history names it
    scope: Container[str] | None = None  # see service/scope.py
    now: datetime | None = None  # see db/timestamps.py
    # What db/locks.py has locked: the last in the lock order, and rows or revisions by their keys.
    last_lock: tuple[int, Any] = (0, 0)
    reservations: dict[str, Any] = field(default_factory=dict)  # None for one that does not exist
    consumers: dict[str, Any] = field(default_factory=dict)  # likewise
    names: set[str] = field(default_factory=set)
    trees: dict[int, int] = field(default_factory=dict)
    # What db/closing.py writes just before the commit.
    queued: list[Write] = field(default_factory=list)
    changed: dict[int, Tree | None] = field(default_factory=dict)  # None if it must be read again
    charges: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by project and class
    check_quotas: Callable[[], None] = lambda: None
    close: Callable[[sa.Connection], object] = lambda _: None

    @staticmethod
    def of(connection: sa.Connection) -> "Transaction":
        found: Transaction | None = connection.get_execution_options().get(_OPTION)
        if found is None:
            connection.execution_options(**{_OPTION: (found := Transaction())})
        return found
