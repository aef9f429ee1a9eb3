"""Reading bookings, and a worker's calendar of those of the whole fleet."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.batches import BATCH_SIZE, KEYS, batches
from placement.db.tables import bookings, providers, reservations
from placement.model.search.calendar import Booking, Calendar
from placement.model.search.host_table import HostTable, Ints
from placement.model.search.trees import Tree

TreeGetter = Callable[[Mapping[int, int]], Mapping[int, Tree]]  # from revisions, by root id

_of_reservation = reservations.c.uuid == bookings.c.reservation
_WINDOW = [
    sa.select(column).where(_of_reservation).scalar_subquery()
    for column in reservations.c["starts_at", "ends_at"]
]
_ON_PROVIDERS = Prepared(
    sa.select(*bookings.c["provider_id", "resource_class"], *_WINDOW, bookings.c.amount).where(
        bookings.c.provider_id.in_(KEYS)
    )
)
_root = sa.select(providers.c.root_id).where(providers.c.id == bookings.c.provider_id)
_BOOKED_TREES = Prepared(sa.select(_root.scalar_subquery()).select_from(bookings).distinct())
_is_booked = sa.exists().where(bookings.c.provider_id == providers.c.id)
_BOOKED_AMONG = Prepared(
    sa.select(providers.c.root_id, sa.case((_is_booked, 1), else_=0)).where(
        providers.c.root_id.in_(KEYS)
    )
)


def bookings_on(connection: sa.Connection, provider_ids: Iterable[int]) -> list[Booking]:
    return _ON_PROVIDERS.rows_for(connection, sorted(set(provider_ids)))


def calendar_of(connection: sa.Connection, trees: Collection[Tree]) -> Calendar:
    """Return the calendar of trees that are locked, or that are of the connection's snapshot."""
    ids = (each.id for tree in trees for each in tree.providers if each.inventories)
    return Calendar.of(trees, bookings_on(connection, ids))


class CalendarCache:
    """The calendar of every tree that has bookings. All of a worker's threads share it.

    Every write of a booking revises its tree, so only trees with another revision are read again.
    It is empty until a request needs it.
    """

    def __init__(self) -> None:
        self._calendar = Calendar.of((), ())
        self._root_ids = self._revisions = np.empty(0, np.int64)  # of the fleet that it is of
        self._lock = threading.Lock()

    def get(self, connection: sa.Connection, table: HostTable, trees: TreeGetter) -> Calendar:
        """Return the calendar of the table's fleet. The connection must be on its snapshot."""
        with self._lock:
            if len(changed := self._changed(table)):
                if len(changed) > BATCH_SIZE:
                    every = [root_id for (root_id,) in _BOOKED_TREES.rows(connection)]
                    booked = np.intersect1d(changed, every).tolist()
                else:
                    rows = _BOOKED_AMONG.rows_for(connection, changed.tolist())
                    booked = sorted({root_id for root_id, is_booked in rows if is_booked})
                calendar = self._calendar
                for some in batches(booked) or [[]]:
                    newer = calendar_of(connection, trees(table.revisions_of(some)).values())
                    calendar, changed = calendar.updated(changed, newer), changed[:0]
                self._calendar = calendar
                self._root_ids, self._revisions = table.root_ids, table.revisions.copy()
            return self._calendar

    def _changed(self, table: HostTable) -> Ints:
        """Return the ids of the trees that are new, gone or at another revision."""
        if table.root_ids is self._root_ids:
            return table.root_ids[np.flatnonzero(table.revisions != self._revisions)]
        both, old, new = np.intersect1d(self._root_ids, table.root_ids, True, return_indices=True)
        same = both[self._revisions[old] == table.revisions[new]]
        return np.setdiff1d(np.union1d(self._root_ids, table.root_ids), same, assume_unique=True)
