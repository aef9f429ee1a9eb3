"""Reading a list of any length at one moment, with only a batch of its rows in memory.

A short list takes one statement. For a long one, the keys are read first, and then the rows of each
batch of keys, all on one snapshot. So its conditions are evaluated once, and by their usual plan.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from placement.db.connection.database import snapshot_on
from placement.db.sql.batches import BATCH_SIZE, KEYS, batches, rows_for
from placement.model.checkpoints import checkpoint

T = TypeVar("T")
Batch = TypeVar("Batch")

_MOST_AT_ONCE = 4 * BATCH_SIZE


class LongList:
    """The rows of a SELECT without an order, which come in batches of ascending `key`."""

    def __init__(
        self, whole: sa.Select[Any], key: sa.Column[int], unfiltered: sa.Select[Any]
    ) -> None:
        """`unfiltered` has the same columns as `whole`, and is what a batch is read from."""
        self._whole, self._key, self._unfiltered = whole, key, unfiltered
        self._head = whole.limit(sa.literal_column(str(_MOST_AT_ONCE + 1)))

    def read(
        self,
        connection: sa.Connection,
        values: Mapping[str, Any],
        convert: Callable[[Sequence[Any]], Batch],
        take: Callable[[Iterable[Batch]], T],
    ) -> T:
        """Return what `take` makes of the converted batches, of which there is at least one.

        The connection is from `Database.autocommit`.
        """
        if len(rows := connection.execute(self._head, values).all()) <= _MOST_AT_ONCE:
            return take([convert(rows)])
        connection.commit()  # only SQLAlchemy takes it to be in a transaction
        with snapshot_on(connection):
            return take(map(convert, self._batches(connection, values)))

    def _batches(
        self, connection: sa.Connection, values: Mapping[str, Any]
    ) -> Iterator[Sequence[Any]]:
        only_keys = self._whole.with_only_columns(self._key)
        keys = set(connection.scalars(only_keys, values))
        if len(keys) <= 1:  # it has shrunk, perhaps to the one row of an outer join
            yield connection.execute(self._whole, values).all()
            return
        of_keys = self._unfiltered.where(self._key.in_(KEYS))
        for some in batches(sorted(keys)):
            checkpoint()
            yield rows_for(connection, of_keys, some)
