"""Running several writes in few round trips.

A round trip costs more than a one-row write does, and the locks are held for all of them.
PostgreSQL runs a few writes as one statement, each in a data-modifying CTE, and pipelines the rows
of a large one. MariaDB and MySQL run all the rows of an UPDATE as one join.
"""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.connection import trait_guard
from placement.db.connection.driver import Compiled, compile_positional, defer_to_commit, fetch
from placement.db.connection.errors import CALLED_OFF, Raced
from placement.db.connection.transaction import Write
from placement.db.sql.batches import KEYS, batches

_MOST_ROWS = 32
_CHECKED_COUNT = f"CAST(CASE count(*) WHEN {{0}} THEN '{{0}}' ELSE '{CALLED_OFF}' END AS integer)"

# A statement, what it counts, a row's names, its number of KEYS, and the count that it must give.
_Part = tuple[Any, sa.ColumnElement[bool] | None, tuple[str, ...], int, int | None]


def run_together(connection: sa.Connection, *writes: Write) -> list[int]:
    """Run the writes, and return how many rows each has matched. A failed guard raises Raced.

    None may read or write a row that another writes. Only numbers and text suit their parameters,
    and an UPDATE of several rows must name each by its primary key.
    """
    if not (total := sum([len(each.rows) for each in writes])):
        return [0] * len(writes)
    if connection.dialect.name == "postgresql" and 1 < total <= _MOST_ROWS:
        counts = _run_as_one(connection, writes)
    else:
        counts = [_run(connection, each) if each.rows else 0 for each in writes]
    for each, count in zip(writes, counts, strict=True):
        if each.is_guarded and count != len(each.rows):
            raise Raced
    return counts


def run_with_commit(connection: sa.Connection, *writes: Write) -> None:
    """Have PostgreSQL run the writes in the commit's round trip, or if they are many, the last.

    Nobody reads their counts in time, so the statement checks them itself. It calls the commit off
    if a guard fails, or if a row meets its write's `counted`.
    """
    if sum([len(each.rows) for each in writes]) > _MOST_ROWS:
        run_together(connection, *writes[:-1])
        writes = writes[-1:]
    defer_to_commit(connection, *_as_one(connection, writes, checks_itself=True))


def _run(connection: sa.Connection, write: Write) -> int:
    statement, rows = write.statement, write.rows
    if KEYS.key in rows[0]:  # which are written out in the statement, so each row needs its own
        return sum(connection.execute(statement, row).rowcount for row in rows)
    if connection.dialect.name == "mysql" and statement.is_update and len(rows) > 1:
        return sum(_update_by_join(connection, statement, some) for some in batches(rows))
    return connection.execute(statement, rows).rowcount


def _run_as_one(connection: sa.Connection, writes: Sequence[Write]) -> list[int]:
    (matched,) = fetch(connection, *_as_one(connection, writes, checks_itself=False))
    counts = iter(matched)
    return [sum(itertools.islice(counts, len(each.rows))) for each in writes]


def _as_one(
    connection: sa.Connection, writes: Sequence[Write], *, checks_itself: bool
) -> tuple[str, list[Any]]:
    """Return the text and the values of one statement, which has a count for each row."""
    each_row, parts, values = [], [], []
    for statement, rows, is_guarded, counted in writes:
        is_checked = checks_itself and (is_guarded or counted is not None)
        needed = int(is_guarded) if is_checked else None
        for row in rows:
            each_row.append((keys := row.get(KEYS.key, ()), row))
            parts.append((statement, counted, tuple(row), len(keys), needed))
    text, compiled = _combine(tuple(parts), connection.dialect)
    for each, (keys, row) in zip(compiled, each_row, strict=True):
        values += each.filled(keys, row)
    trait_guard.check(connection, text)
    return text, values


@functools.lru_cache(maxsize=64)
def _combine(parts: tuple[_Part, ...], dialect: sa.Dialect) -> tuple[str, list[Compiled]]:
    """Return one statement that runs the parts in turn and selects their counts, and the parts."""
    texts, counts, compiled, before = [], [], [], 0
    for at, (statement, counted, names, key_count, needed) in enumerate(parts):
        returning = statement.returning((sa.true() if counted is None else counted).label("counts"))
        compiled.append(each := compile_positional(returning, dialect, key_count, names))
        texts.append(f"write{at} AS ({_renumbered(each.text, before)})")
        count = "count(*)" if needed is None else _CHECKED_COUNT.format(needed)
        counts.append(f"(SELECT {count} FROM write{at} WHERE counts)")
        before += len(each.sources)
    return f"WITH {', '.join(texts)} SELECT {', '.join(counts)}", compiled


def _renumbered(text: str, offset: int) -> str:
    return re.sub(r"\$(\d+)", lambda number: f"${int(number[1]) + offset}", text)


def _update_by_join(
    connection: sa.Connection, statement: Any, rows: Sequence[Mapping[str, Any]]
) -> int:
    """Return the rows matched by one UPDATE that takes its parameters from a derived table.

    That table is read first, so the rows are locked in its order and no others are.
    """
    names, table = tuple(rows[0]), statement.table.name
    compiled = _compiled(statement, connection.dialect, names)
    columns = {at: f"given.`:{each}`" for at, each in enumerate(compiled.sources) if each in names}
    places = (columns.get(at, "%s") for at in range(len(compiled.sources)))
    rest = re.sub("%s", lambda _: next(places), compiled.text.removeprefix(f"UPDATE {table}"))
    first = f"SELECT {', '.join(f'%s AS `:{name}`' for name in names)}"
    given = first + f" UNION ALL SELECT {', '.join(['%s'] * len(names))}" * (len(rows) - 1)
    values = [row[name] for row in rows for name in names]
    values += [each for at, each in enumerate(compiled.filled((), rows[0])) if at not in columns]
    text = f"UPDATE ({given}) AS given STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY){rest}"
    return connection.exec_driver_sql(text, tuple(values)).rowcount


@functools.lru_cache(maxsize=64)
def _compiled(statement: Any, dialect: sa.Dialect, names: tuple[str, ...]) -> Compiled:
    return compile_positional(statement, dialect, 0, names)
