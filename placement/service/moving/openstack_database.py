"""An OpenStack Placement database, opened read-only on one snapshot."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from placement.db.connection import engines
from placement.model.errors import SetupError, listed
from placement.service.moving import openstack_tables
from placement.service.moving.problems import explained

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


class Source:
    """The source database. Creating one checks that it has the tables and columns to be read."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        inspector = sa.inspect(connection)
        self._columns = {
            name: {column["name"] for column in inspector.get_columns(name)}
            for name in inspector.get_table_names()
            if name in openstack_tables.NAMES
        }
        self._check_schema()

    @property
    def has_consumer_types(self) -> bool:
        return openstack_tables.consumer_types.name in self._columns

    def rows(self, query: sa.Executable) -> Iterator[Any]:
        """Yield the query's rows as a stream. Read it to its end: MariaDB allows one at a time."""
        options = {"yield_per": _ROWS_PER_FETCH}
        with (
            explained(_UNREADABLE, self._connection.dialect),
            self._connection.execute(query, execution_options=options) as result,
        ):
            yield from result

    def count(self, table: sa.TableClause, *conditions: sa.ColumnElement[bool]) -> int:
        [(count,)] = self.rows(sa.select(sa.func.count()).select_from(table).where(*conditions))
        return int(count)

    def _check_schema(self) -> None:
        if openstack_tables.providers.name not in self._columns:
            raise SetupError(
                "The source is not an OpenStack Placement database: "
                f"it has no table {openstack_tables.providers.name}."
            )
        missing = []
        for table in openstack_tables.REQUIRED:
            if found := self._columns.get(table.name):
                missing += [f"{table.name}.{c.name}" for c in table.c if c.name not in found]
            else:
                missing.append(table.name)
        if missing:
            raise SetupError(
                f"The source's schema is too old: it lacks {listed(missing)}. "
                "Upgrade it with OpenStack Placement's own `placement-manage db sync` first."
            )


@contextmanager
def open_source(url: sa.URL) -> Iterator[Source]:
    engine = _create_engine(url)
    with explained(_UNREADABLE, engine.dialect), engine.connect() as connection:
        for statement in _READ_ONLY_SNAPSHOT[engine.name]:
            connection.exec_driver_sql(statement)
        yield Source(connection)


def _create_engine(url: sa.URL) -> sa.Engine:
    if url.get_backend_name() != "sqlite":
        return engines.open_url(url, poolclass=sa.NullPool)
    path = Path(url.database or "").absolute()
    if not path.is_file():
        raise SetupError(f"The source database cannot be read: there is no file {path}.")
    return engines.open_url(
        url,
        poolclass=sa.NullPool,
        creator=lambda: sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None),
    )
