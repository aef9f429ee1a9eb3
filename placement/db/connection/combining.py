"""Running several small writes in one round trip.

A round trip costs more than a one-row write does. PostgreSQL can run any writes as one statement,
each in a data-modifying CTE. The other engines, and large writes, run them one by one.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.connection import trait_guard
from placement.db.connection.driver import Compiled, compile_positional, fetch
from placement.db.sql.batches import KEYS

_MOST_ROWS = 16

Statement = sa.Insert | sa.Update | sa.Delete
Write = tuple[Statement, Sequence[Mapping[str, Any]]]  # it is run once for each of the rows
_Part = tuple[Statement, tuple[str, ...], int]  # with a row's names, and its number of KEYS


def run_together(connection: sa.Connection, *writes: Write) -> list[int]:
    """Run the writes, and return how many rows each has matched.

    None may read or write a row that another writes. Only numbers and text suit their parameters.
    """
    each_row = [(at, statement, row) for at, (statement, rows) in enumerate(writes) for row in rows]
    counts = [0] * len(writes)
    if connection.dialect.name == "postgresql" and 1 < len(each_row) <= _MOST_ROWS:
        parts = tuple((each, tuple(row), len(row.get(KEYS.key, ()))) for _, each, row in each_row)
        text, compiled = _combine(parts, connection.dialect)
        values = []
        for each, (_, _, row) in zip(compiled, each_row, strict=True):
            values += each.filled(row.get(KEYS.key, ()), row)
        trait_guard.check(connection, text)
        (matched,) = fetch(connection, text, values)
        for (at, _, _), count in zip(each_row, matched, strict=True):
            counts[at] += count
        return counts
    for at, (statement, rows) in enumerate(writes):
        # A list of KEYS is written out in the statement, so it cannot be one row among many.
        for some in [[row] for row in rows] if rows and KEYS.key in rows[0] else [rows]:
            counts[at] += connection.execute(statement, some).rowcount if some else 0
    return counts


@functools.lru_cache(maxsize=64)
def _combine(parts: tuple[_Part, ...], dialect: sa.Dialect) -> tuple[str, list[Compiled]]:
    """Return one statement that runs the parts in turn and selects their counts, and the parts."""
    compiled = [
        compile_positional(statement.returning(sa.literal_column("1")), dialect, key_count, names)
        for statement, names, key_count in parts
    ]
    texts, before = [], 0
    for at, each in enumerate(compiled):
        texts.append(f"write{at} AS ({_renumbered(each.text, before)})")
        before += len(each.values)
    counts = (f"(SELECT count(*) FROM write{at})" for at in range(len(parts)))
    return f"WITH {', '.join(texts)} SELECT {', '.join(counts)}", compiled


def _renumbered(text: str, offset: int) -> str:
    return re.sub(r"\$(\d+)", lambda number: f"${int(number[1]) + offset}", text)
