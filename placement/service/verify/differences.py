"""A stored value that is wrong, and how to put it right."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

Fix = Callable[[sa.Connection], object]


@dataclass(frozen=True, slots=True)
class Difference:
    """One stored value that is not what it should be, in words, and the function that fixes it."""

    description: str
    fix: Fix | None = None  # None if only a person can tell what is right


def wrong_value(
    subject: str,
    column: sa.ColumnElement[Any],
    stored: object,
    expected: object,
    *rows: sa.ColumnElement[bool],
) -> Difference:
    """Return a difference whose fix sets `column` to `expected` in the rows that match `rows`."""
    assert isinstance(column, sa.Column)
    return Difference(
        f"{subject}: {column} is {stored}, and should be {expected}",
        fix_by(sa.update(column.table).where(*rows).values({column: expected})),
    )


def fix_by(statement: sa.Executable) -> Fix:
    return functools.partial(sa.Connection.execute, statement=statement)
