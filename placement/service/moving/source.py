"""The database that is copied, opened read-only on one snapshot."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from placement.db.connection import engines
from placement.model.errors import SetupError, listed
from placement.service.moving.problems import CopyStopped, explained

# Queries whose rows differ after any write that matters, by the name of what they watch.
Watched = Mapping[str, sa.Executable]

_ROWS_PER_FETCH = 10_000
_READ_ONLY_SNAPSHOT = {
    "sqlite": ("BEGIN",),
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        # Every cursor is read to its end, which the planner would not assume.
        "SET LOCAL cursor_tuple_fraction = 1",
    ),
    "mysql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    ),
}
_UNREADABLE = "The source database cannot be read"
_STOP_IT = "Stop the service that writes to it, on every host, or rehearse with --no-final"


class Source:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Yield the connection, and blame the source for any error of its driver in the block."""
        with explained(_UNREADABLE, self._connection.dialect):
            yield self._connection

    def rows(self, query: sa.Executable) -> Iterator[Any]:
        """Yield the query's rows as a stream. Read it to its end: MariaDB allows one at a time."""
        options = {"yield_per": _ROWS_PER_FETCH}
        with (
            self.reading() as connection,
            connection.execute(query, execution_options=options) as result,
        ):
            yield from result

    def column(self, query: sa.Executable) -> list[Any]:
        """Return the values of a query of one column."""
        return [value for (value,) in self.rows(query)]

    def count(self, table: sa.FromClause, *conditions: sa.ColumnElement[bool]) -> int:
        [count] = self.column(sa.select(sa.func.count()).select_from(table).where(*conditions))
        return int(count)

    def fingerprints(self, watched: Watched) -> dict[str, int]:
        """Return the sum of the hashes of each query's rows, which their order does not affect."""
        return {
            name: sum(hash(repr(tuple(row))) for row in self.rows(query))
            for name, query in watched.items()
        }


@contextmanager
def open_source(url: sa.URL) -> Iterator[Source]:
    engine = open_existing(url, "source")
    with ExitStack() as opened:
        # Not around the yield, where an error of the same driver may be the target's.
        with explained(_UNREADABLE, engine.dialect):
            connection = opened.enter_context(engine.connect())
            for statement in _READ_ONLY_SNAPSHOT[engine.name]:
                connection.exec_driver_sql(statement)
        yield Source(connection)


def open_existing(url: sa.URL, role: Literal["source", "target"]) -> sa.Engine:
    """Return an engine with none of the service's session settings, which creates no file."""
    if url.get_backend_name() != "sqlite":
        return engines.open_url(url, poolclass=sa.NullPool)
    path = Path(url.database or "").absolute()
    if not path.is_file():
        raise SetupError(f"The {role} database cannot be opened: there is no file {path}.")
    address = f"{path.as_uri()}?mode={'ro' if role == 'source' else 'rw'}"
    return engines.open_url(
        url,
        poolclass=sa.NullPool,
        creator=lambda: sqlite3.connect(address, uri=True, isolation_level=None),
    )


def find_change(url: sa.URL, watched: Watched, before: dict[str, int], final: bool) -> str | None:
    """Return a warning if a new snapshot has other fingerprints. If `final`, raise CopyStopped."""
    with open_source(url) as source:
        now = source.fingerprints(watched)
    if now == before:
        return None
    changed = listed(name for name in watched if now[name] != before[name])
    change = f"The source changed while it was copied ({changed})"
    if final:
        raise CopyStopped([f"{change}. {_STOP_IT}"])
    return f"{change}. The copy lacks those writes, so do not serve from it."


def parents_first(providers: Iterable[Any], parent: str) -> tuple[list[Any], list[Any]]:
    """Return the rows in depth-first order from their roots, and the rows that no root leads to.

    `parent` names the column that holds the parent's `id`.
    """
    children = defaultdict(list)
    for row in providers:
        children[getattr(row, parent)].append(row)
    ordered, pending = [], children.pop(None, [])[::-1]
    while pending:
        ordered.append(pending.pop())
        pending += reversed(children.pop(ordered[-1].id, []))
    return ordered, [row for rows in children.values() for row in rows]
