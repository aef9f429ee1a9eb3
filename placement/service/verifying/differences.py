"""What a check finds."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

Mend = Callable[[sa.Connection], object]


@dataclass(frozen=True, slots=True)
class Difference:
    words: str
    mend: Mend | None = None  # None if only a person can tell what is right


def running(statement: sa.Executable) -> Mend:
    return functools.partial(sa.Connection.execute, statement=statement)


def wrong_value(
    subject: str,
    column: sa.ColumnElement[Any],
    stored: object,
    due: object,
    *rows: sa.ColumnElement[bool],
) -> Difference:
    assert isinstance(column, sa.Column)
    return Difference(
        f"{subject}: {column} is {stored}, and should be {due}",
        running(sa.update(column.table).where(*rows).values({column: due})),
    )
