"""A worker's copy of what preemptible claims hold, in the whole fleet."""

import threading
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache

from placement.db.connection.driver import Prepared
from placement.db.search.facts import flag
from placement.db.sql.availability import IS_PREEMPTIBLE
from placement.db.sql.batches import BATCH_SIZE, KEYS
from placement.db.sql.conditions import TRAITS, ZERO, by_row
from placement.db.sql.id_lists import ids_in, listed
from placement.db.tables import allocations, consumers, inventories, providers
from placement.model.names import NUMA_ROOT
from placement.model.search.host_table import HostTable, Ints
from placement.model.search.loans import Bin, Loans, Providers

_MOST_KEPT = 16  # each takes 56 bytes a row
_own = inventories.c
_slack = _own.capacity - _own.used - _own.held
_source = inventories.join(allocations).join(consumers)
_summed = sa.cast(sa.func.sum(allocations.c.amount), sa.BigInteger)
_BY_BIN: dict[Bin, Any] = {
    Bin.TREE: sa.select(
        _own.root_id, _own.root_id.label("bin"), consumers.c.id, _summed, ZERO, consumers.c.gang
    ).group_by(consumers.c.id, _own.root_id, consumers.c.gang),
    Bin.PROVIDER: sa.select(
        *_own["root_id", "provider_id"], consumers.c.id, allocations.c.amount, _slack
    ).add_columns(sa.null()),
}
_ROWS = {
    key: each.select_from(_source).where(_own.resource_class == sa.bindparam("name"))
    for key, each in _BY_BIN.items()
}
_IDS = Prepared(sa.select(listed(consumers.c.id)).where(IS_PREEMPTIBLE))
_OF_IDS = {key: Prepared(each.where(consumers.c.id.in_(KEYS))) for key, each in _ROWS.items()}
_IN_TREES = {
    key: Prepared(each.where(by_row(IS_PREEMPTIBLE), _own.root_id.in_(KEYS)))
    for key, each in _ROWS.items()
}
_is_numa_node = flag(TRAITS.on_provider(providers.c.id, [NUMA_ROOT]))
_its_slack = sa.select(_slack).where(
    _own.provider_id == providers.c.id, _own.resource_class == sa.bindparam("name")
)
_described = listed(
    providers.c.id,
    sa.func.coalesce(providers.c.parent_id, providers.c.id),
    providers.c.root_id,
    _is_numa_node,
    sa.func.coalesce(_its_slack.scalar_subquery(), ZERO),
)
_PROVIDERS = Prepared(sa.select(_described).where(providers.c.root_id.in_(KEYS)))


def _read(connection: sa.Connection, name: str, by: Bin, root_ids: Ints | None) -> Loans:
    """Return the loans in some trees, or with None in all."""
    summed = Bin.PROVIDER if by is Bin.NUMA_NODE else by
    if root_ids is None:  # in batches too, so that no statement outlasts `answer_timeout`
        ids = np.sort(ids_in(_IDS.rows(connection)[0][0])).tolist()
        loans = Loans.of(_OF_IDS[summed].rows_for(connection, ids, name=name))
    else:
        loans = Loans.of(_IN_TREES[summed].rows_for(connection, root_ids.tolist(), name=name))
    if by is summed or not len(loans.bins):
        return loans
    texts = _PROVIDERS.rows_for(connection, np.unique(loans.root_ids).tolist(), name=name)
    rows = ids_in(",".join(text for (text,) in texts)).reshape(-1, len(Providers._fields))
    return loans.by_numa_node(Providers(*rows[rows[:, 0].argsort()].T))


class _Kept(NamedTuple):
    loans: Loans
    root_ids: Ints  # of the fleet that they are of
    revisions: Ints


class LoanCache:
    """The loans of the classes that requests have lately preempted for. All threads share it.

    Every write of a claim revises its tree, so only trees with another revision are read again.
    """

    def __init__(self) -> None:
        self._kept = LRUCache[tuple[str, Bin], _Kept](_MOST_KEPT)
        self._lock = threading.Lock()

    def get(self, connection: sa.Connection, table: HostTable, name: str, by: Bin) -> Loans:
        """Return those of the table's fleet. The connection must be on its snapshot."""
        with self._lock:
            kept = self._kept.get((name, by))
            changed = table.changed_since(kept.root_ids, kept.revisions) if kept else table.root_ids
            if not kept or len(changed) > max(BATCH_SIZE, len(kept.loans.bins) // 4):
                loans = _read(connection, name, by, None)
            elif len(changed):
                loans = kept.loans.updated(changed, _read(connection, name, by, changed))
            else:
                return kept.loans
            self._kept[name, by] = _Kept(loans, table.root_ids, table.revisions.copy())
            return loans
