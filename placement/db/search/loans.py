"""A worker's copy of what preemptible claims hold, in the whole fleet."""

import threading
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache

from placement.db.connection.driver import Prepared
from placement.db.sql.availability import IS_PREEMPTIBLE, IS_PREEMPTIBLE_BY_ROW
from placement.db.sql.batches import BATCH_SIZE, KEYS
from placement.db.sql.conditions import ZERO
from placement.db.tables import allocations, consumers, inventories
from placement.model.search.host_table import HostTable, Ints
from placement.model.search.loans import Loans

_MOST_KEPT = 16  # each takes 56 bytes a row
_own = inventories.c
_slack = _own.capacity - _own.used - _own.held
_source = inventories.join(allocations).join(consumers)
_summed = sa.cast(sa.func.sum(allocations.c.amount), sa.BigInteger)
_BY_BIN: dict[bool, Any] = {
    False: sa.select(
        _own.root_id, _own.root_id.label("bin"), consumers.c.id, _summed, ZERO, consumers.c.gang
    ).group_by(consumers.c.id, _own.root_id, consumers.c.gang),
    True: sa.select(
        *_own["root_id", "provider_id"], consumers.c.id, allocations.c.amount, _slack
    ).add_columns(sa.null()),
}
_ROWS = {
    key: each.select_from(_source).where(_own.resource_class == sa.bindparam("name"))
    for key, each in _BY_BIN.items()
}
_ALL = {key: Prepared(each.where(IS_PREEMPTIBLE)) for key, each in _ROWS.items()}
_IN_TREES = {
    key: Prepared(each.where(IS_PREEMPTIBLE_BY_ROW, _own.root_id.in_(KEYS)))
    for key, each in _ROWS.items()
}


class _Kept(NamedTuple):
    loans: Loans
    root_ids: Ints  # of the fleet that they are of
    revisions: Ints


class LoanCache:
    """The loans of the classes that requests have lately preempted for. All threads share it.

    Every write of a claim revises its tree, so only trees with another revision are read again.
    """

    def __init__(self) -> None:
        self._kept = LRUCache[tuple[str, bool], _Kept](_MOST_KEPT)
        self._lock = threading.Lock()

    def get(
        self, connection: sa.Connection, table: HostTable, name: str, by_provider: bool
    ) -> Loans:
        """Return those of the table's fleet. The connection must be on its snapshot."""
        with self._lock:
            kept = self._kept.get((name, by_provider))
            changed = table.changed_since(kept.root_ids, kept.revisions) if kept else table.root_ids
            if not kept or len(changed) > max(BATCH_SIZE, len(kept.loans.bins) // 4):
                loans = Loans.of(_ALL[by_provider].rows(connection, name=name))
            elif len(changed):
                rows = _IN_TREES[by_provider].rows_for(connection, changed.tolist(), name=name)
                loans = kept.loans.updated(changed, Loans.of(rows))
            else:
                return kept.loans
            self._kept[name, by_provider] = _Kept(loans, table.root_ids, table.revisions.copy())
            return loans
