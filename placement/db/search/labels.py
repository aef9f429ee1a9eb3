"""Which hosts have a trait or an aggregate.

Hosts with one `Kind.with_aggregates` have the same labels, and that changes with them. So SQL is
asked about one host of each kind, and the answer never has to be invalidated (memoization).
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache
from numpy.typing import NDArray

from placement.db.connection.driver import Prepared
from placement.db.search.columns import ColumnCache
from placement.db.search.index import Reader
from placement.db.sql.batches import BATCH_SIZE, KEYS
from placement.db.sql.conditions import LabelTable
from placement.model.search.host_table import Ints, Mask
from placement.model.search.totals import KIND, Kind

_MOST_BYTES = 2**22  # of answers, which take one for each kind
_UNKNOWN = -1
_NUMBERS = KIND, "number"


class Label(NamedTuple):
    """Some traits or aggregates, of which a host needs one."""

    table: LabelTable
    names: frozenset[str]
    on_root: bool  # or else on any provider


class LabelCache:
    """What SQL has said of each kind of host. All of a worker's threads share it."""

    def __init__(self, columns: ColumnCache) -> None:
        self._columns, self._lock = columns, threading.Lock()
        self._forget()

    def having(
        self, reader: Reader, label: Label, on_snapshot: Callable[[], sa.Connection]
    ) -> Mask:
        """Return the hosts that have the label. It asks for the connection only for a new kind."""
        with self._lock:
            if len(self._numbers) > 2 * len(reader.rows.ids) + BATCH_SIZE:
                self._forget()  # most of those kinds have gone
            numbers = self._columns.get(reader, _NUMBERS, 1, self._number)[0].astype(np.int64)
            answers = self._answers.get(label, np.empty(0, np.int8))
            if (new := len(self._numbers) - len(answers)) > 0:
                answers = np.append(answers, np.full(new, _UNKNOWN, np.int8))
                self._answers[label] = answers
        if len(unknown := np.flatnonzero((found := answers[numbers]) == _UNKNOWN)):
            kinds, firsts = np.unique(numbers[unknown], return_index=True)
            answers[kinds] = _have(on_snapshot(), label, reader.rows.ids[unknown[firsts]])
            found = answers[numbers]
        has: Mask = found > 0
        return has

    def _number(self, totals: dict[str, Any]) -> list[int]:
        return [self._numbers.setdefault(Kind(*totals[KIND]).with_aggregates, len(self._numbers))]

    def _forget(self) -> None:
        self._numbers: dict[int, int] = {}  # by kind
        self._answers = LRUCache[Label, NDArray[np.int8]](_MOST_BYTES, lambda e: len(e) + 1000)
        self._columns.forget(_NUMBERS)


def _have(connection: sa.Connection, label: Label, root_ids: Ints) -> Mask:
    """Return which of the trees have the label. For many, it lists all that do."""
    if len(label.names) == 1 and len(root_ids) <= 2 * BATCH_SIZE:
        statement = _holders(label.table, label.on_root, of_some_trees=True)
        rows = statement.rows_for(connection, root_ids.tolist(), name=min(label.names))
    else:
        statement = _holders(label.table, label.on_root, of_some_trees=False)
        rows = statement.rows_for(connection, sorted(label.names))
    return np.isin(root_ids, [root_id for (root_id,) in rows])


@functools.cache
def _holders(labels: LabelTable, on_root: bool, *, of_some_trees: bool) -> Prepared:
    """Return the statement for the trees with a label in KEYS, or those in KEYS with one `name`."""
    own = labels.table.c
    roots = sa.select(own.root_id).where(*[own.provider_id == own.root_id] * on_root)
    if of_some_trees:
        return Prepared(roots.where(own.root_id.in_(KEYS), labels.name == sa.bindparam("name")))
    return Prepared(roots.where(labels.name.in_(KEYS)))
