"""Statements over lists of any length."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa

T = TypeVar("T")

BATCH_SIZE = 1024  # well under every engine's limit on parameters
KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)


def batches(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    whole = list(items)
    return (whole[start : start + size] for start in range(0, len(whole), size))


def rows_for(
    connection: sa.Connection, statement: sa.Executable, keys: Iterable[Any], **values: Any
) -> list[Any]:
    """The rows of a SELECT that says `IN KEYS`."""
    return [
        row
        for batch in batches(keys)
        for row in connection.execute(statement, {"keys": padded(batch), **values}).all()
    ]


def run_for(
    connection: sa.Connection, statement: sa.Executable, keys: Iterable[Any], **values: Any
) -> None:
    """Run an UPDATE or DELETE that says `IN KEYS`."""
    for batch in batches(keys):
        connection.execute(statement, {"keys": padded(batch), **values})


def padded(keys: list[T]) -> list[T]:
    """Each length of list is another statement to prepare, so use only the powers of two."""
    return keys + keys[-1:] * ((1 << (len(keys) - 1).bit_length()) - len(keys))
