"""Running a statement that says `IN KEYS` over a list of any length, a batch at a time."""

from collections.abc import Iterable
from typing import Any, TypeVar

import sqlalchemy as sa

T = TypeVar("T")

BATCH_SIZE = 1024  # well under every engine's limit on parameters
KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)


def batches(items: Iterable[T], size: int = BATCH_SIZE) -> list[list[T]]:
    whole = list(items)
    if len(whole) <= size:
        return [whole] if whole else []
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def rows_for(
    connection: sa.Connection, statement: sa.Executable, keys: Iterable[Any], **values: Any
) -> list[Any]:
    """Return the rows of a SELECT that says `IN KEYS`, running it once for each batch of keys."""
    return [
        row
        for batch in batches(keys)
        for row in connection.execute(statement, {"keys": padded(batch), **values}).all()
    ]


def run_for(
    connection: sa.Connection, statement: sa.Executable, keys: Iterable[Any], **values: Any
) -> None:
    """Run a write that says `IN KEYS`, once for each batch of keys."""
    for row in key_rows(keys):
        connection.execute(statement, row | values)


def key_rows(keys: Iterable[Any]) -> list[dict[str, Any]]:
    """Return the parameters of a statement that says `IN KEYS`, for each batch of keys."""
    return [{KEYS.key: padded(batch)} for batch in batches(keys)]


def padded(keys: list[T]) -> list[T]:
    """Return the keys, with the last one repeated until their number is a power of two.

    Each length of list is another statement to prepare, so this keeps the statements few.
    """
    return keys + keys[-1:] * ((1 << (len(keys) - 1).bit_length()) - len(keys))
