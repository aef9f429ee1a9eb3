"""Filling empty tables as fast as each engine allows."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from placement.db.connection import engines
from placement.model import clock

Row = tuple[Any, ...]
# Told what is being done, how many rows have been copied, and how many the source has.
Progress = Callable[[str, int, int], None]

_ROWS_PER_BATCH = 10_000
# For the named tables that we may alter: how to drop each foreign key and non-unique index, and
# how to restore it. PostgreSQL's own definitions are used, so what comes back is what was there.
_POSTGRESQL_DROP_AND_RESTORE = sa.text("""
    WITH ours AS (
        SELECT oid FROM pg_class
        WHERE oid = ANY (CAST(:tables AS regclass[])) AND pg_has_role(relowner, 'USAGE')
    )
    SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
    FROM pg_index WHERE indrelid IN (TABLE ours) AND NOT indisunique
    UNION ALL
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                  conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE conrelid IN (TABLE ours) AND contype = 'f'
""")


class Writer:
    """Inserts rows in batches, counts them by table, and reports its progress."""

    def __init__(
        self, target: sa.Connection, expected: Mapping[str, int], progress: Progress
    ) -> None:
        """`expected` has the number of rows, by name, for each table that counts as progress."""
        self.target = target
        self.rows: Counter[str] = Counter()
        self._expected, self._progress = expected, progress

    def write(self, table: sa.Table, columns: Sequence[str], rows: Iterable[Row]) -> None:
        stream = iter(rows)
        while batch := list(itertools.islice(stream, _ROWS_PER_BATCH)):
            insert(self.target, table, columns, batch)
            self.rows[table.name] += len(batch)
            self.announce(f"Copying {table.name.replace('_', ' ')}")

    def announce(self, stage: str) -> None:
        total = sum(self._expected.values())
        self._progress(stage, min(total, sum(self.rows[name] for name in self._expected)), total)


def timestamps(created_at: object, updated_at: object) -> tuple[str, str | None]:
    """Return a row's two timestamps as text. A missing `created_at` takes `updated_at`."""
    updated = _as_text(updated_at) if isinstance(updated_at, datetime) else None
    return timestamp(created_at if isinstance(created_at, datetime) else updated_at), updated


def timestamp(moment: object) -> str:
    """Return the moment, or the present if it is missing, in whole seconds as text for any driver.

    MariaDB's zero date, which its driver gives as a string, counts as missing.
    """
    return _as_text(moment if isinstance(moment, datetime) else clock.now())


@lru_cache(maxsize=1024)
def _as_text(moment: datetime) -> str:
    # With six zeros, as SQLAlchemy writes it to SQLite, where timestamps compare as text.
    return f"{moment.replace(microsecond=0)}.000000"


def insert(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: list[Row]
) -> None:
    """Insert rows straight through the driver: by COPY on PostgreSQL, or else by executemany."""
    quote = connection.dialect.identifier_preparer.quote
    into = f"{quote(table.name)} ({', '.join(map(quote, columns))})"
    if connection.dialect.name == "postgresql":
        cursor: Any = connection.connection.cursor()
        with closing(cursor), cursor.copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    else:
        marks = ", ".join(["?" if connection.dialect.name == "sqlite" else "%s"] * len(columns))
        connection.exec_driver_sql(f"INSERT INTO {into} VALUES ({marks})", rows)


@contextmanager
def loading(connection: sa.Connection, tables: Sequence[sa.Table]) -> Iterator[None]:
    """Make the tables quick to fill with rows that bring their own ids, within this transaction.

    On PostgreSQL it drops their foreign keys and non-unique indexes, restores them at the end, and
    then advances the id sequences. Elsewhere it does nothing.
    """
    if connection.dialect.name != "postgresql":
        yield
        return
    engines.allow_scans(connection)
    # One pass over a full table is many times quicker than a check for each row.
    statements = connection.execute(
        _POSTGRESQL_DROP_AND_RESTORE, {"tables": [t.name for t in tables]}
    ).all()
    verbatim = {"no_parameters": True}
    for drop, _ in statements:
        connection.exec_driver_sql(drop, execution_options=verbatim)
    yield
    for _, restore in statements:
        connection.exec_driver_sql(restore, execution_options=verbatim)
    for table in tables:
        if (key := table.autoincrement_column) is not None:
            sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
            connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))


def count(connection: sa.Connection, table: sa.FromClause) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()


def analyze(engine: sa.Engine, tables: Sequence[sa.Table]) -> None:
    """Tell the planner what the tables now hold. It runs outside any transaction."""
    # PostgreSQL answers from an index alone only on pages that a vacuum has seen.
    verbs = {"sqlite": "ANALYZE", "postgresql": "VACUUM ANALYZE", "mysql": "ANALYZE TABLE"}
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.detach()  # so that the connection pool never hands it out in this mode
        for table in tables:
            connection.exec_driver_sql(f"{verbs[engine.name]} {table.name}")
