"""Reading bookings, and a worker's calendar of those of the whole fleet."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.batches import BATCH_SIZE, KEYS, batches
from placement.db.sql.conditions import ZERO
from placement.db.tables import bookings, providers, reservations
from placement.model.search.calendar import Booking, Calendar
from placement.model.search.host_table import HostTable
from placement.model.search.totals import kind_of
from placement.model.search.trees import Tree

TreeGetter = Callable[[Mapping[int, int]], Mapping[int, Tree]]  # from revisions, by root id

_of_reservation = reservations.c.uuid == bookings.c.reservation
_ASKED = reservations.c["starts_at", "ends_at", "project_id"]


def _with_windows(source: sa.FromClause, own: Any) -> sa.Select[Any]:
    end = sa.func.coalesce(bookings.c.ends_at, own.ends_at)
    columns = *bookings.c["provider_id", "resource_class"], own.starts_at, end, bookings.c.amount
    return sa.select(*columns, own.project_id).select_from(source)


BOOKINGS = _with_windows(bookings.outerjoin(reservations, _of_reservation), reservations.c)
# The outer join keeps the bookings first. Without a fence, PostgreSQL may read all reservations.
_own = sa.select(*_ASKED).where(_of_reservation).offset(ZERO).lateral("own")
_FENCED = _with_windows(bookings.join(_own, sa.true()), _own.c)
_ON_PROVIDERS = [Prepared(e.where(bookings.c.provider_id.in_(KEYS))) for e in (BOOKINGS, _FENCED)]
_root = sa.select(providers.c.root_id).where(providers.c.id == bookings.c.provider_id)
_BOOKED_TREES = Prepared(sa.select(_root.scalar_subquery()).select_from(bookings).distinct())
_is_booked = sa.exists().where(bookings.c.provider_id == providers.c.id)
_BOOKED_AMONG = Prepared(
    sa.select(providers.c.root_id, sa.case((_is_booked, 1), else_=0)).where(
        providers.c.root_id.in_(KEYS)
    )
)


def bookings_on(connection: sa.Connection, provider_ids: Iterable[int]) -> list[Booking]:
    statement = _ON_PROVIDERS[connection.dialect.name == "postgresql"]
    return statement.rows_for(connection, sorted(set(provider_ids)))


def calendar_of(connection: sa.Connection, trees: Collection[Tree]) -> Calendar:
    """Return the calendar of trees that are locked, or that are of the connection's snapshot."""
    return Calendar.of(trees, _bookings_in(connection, trees))


def _bookings_in(connection: sa.Connection, trees: Iterable[Tree]) -> list[Booking]:
    """Return the trees' bookings. What is booked is either held, or used by a copy's claim."""
    every = (each for tree in trees for each in tree.providers)
    taken = (e.id for e in every if any(own.held or own.used for own in e.inventories.values()))
    return bookings_on(connection, taken)


class CalendarCache:
    """The calendar of every tree that has bookings. All of a worker's threads share it.

    Every write of a booking revises its tree, so only trees with another revision are read again.
    Most have only had claims, and keep their timelines. It is empty until a request needs it.
    """

    def __init__(self) -> None:
        self._calendar = Calendar.of((), ())
        self._root_ids = self._revisions = np.empty(0, np.int64)  # of the fleet that it is of
        self._digests: dict[int, int] = {}  # of all that a tree's timelines follow from, by root id
        self._lock = threading.Lock()

    def get(self, connection: sa.Connection, table: HostTable, trees: TreeGetter) -> Calendar:
        """Return the calendar of the table's fleet. The connection must be on its snapshot."""
        with self._lock:
            if len(changed := table.changed_since(self._root_ids, self._revisions)):
                if len(changed) > BATCH_SIZE:
                    every = [root_id for (root_id,) in _BOOKED_TREES.rows(connection)]
                    booked = np.intersect1d(changed, every).tolist()
                else:
                    rows = _BOOKED_AMONG.rows_for(connection, changed.tolist())
                    booked = sorted({root_id for root_id, is_booked in rows if is_booked})
                calendar, digests = self._calendar, dict[int, int]()
                for some in batches(booked):
                    loaded = trees(table.revisions_of(some)).values()
                    calendar = self._with(
                        calendar, loaded, _bookings_in(connection, loaded), digests
                    )
                if gone := (self._digests.keys() & changed.tolist()) - digests.keys():
                    calendar = calendar.updated(np.array(list(gone)), Calendar.of((), ()))
                self._digests.update(digests)
                for root_id in gone:
                    del self._digests[root_id]
                self._calendar = calendar
                self._root_ids, self._revisions = table.root_ids, table.revisions.copy()
            return self._calendar

    def _with(
        self,
        calendar: Calendar,
        trees: Collection[Tree],
        booked: list[Booking],
        digests: dict[int, int],
    ) -> Calendar:
        """Return the calendar with these trees as they are now, and add their digests."""
        by_provider, same, others = defaultdict(list), dict[int, Tree](), dict[int, Tree]()
        for each in sorted(booked):
            by_provider[each[0]].append(each)
        for tree in trees:
            own = ((each.id, *by_provider.get(each.id, ())) for each in tree.providers)
            digest = digests[root_id := tree.root.id] = hash((kind_of(tree).when_empty, *own))
            (same if self._digests.get(root_id) == digest else others)[root_id] = tree
        if others:
            calendar = calendar.updated(
                np.array(list(others)), Calendar.of(others.values(), booked)
            )
        return calendar.with_rooms(same) if same else calendar
