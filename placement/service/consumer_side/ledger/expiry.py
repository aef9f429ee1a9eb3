"""Ending the leases, reservations and holds that have run out.

Each worker calls `sweep` every second. In between, the driver calls `release` for those that may
have caused a refusal.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection import errors
from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.sql.availability import (
    HOLD_HAS_EXPIRED,
    LEASE_HAS_EXPIRED,
    RESERVATION_HAS_EXPIRED,
)
from placement.db.sql.batches import KEYS, batches, rows_for
from placement.db.sql.conditions import ONE, ZERO, by_row
from placement.db.tables import (
    allocations,
    bookings,
    consumers,
    hold_amounts,
    holds,
    inventories,
    reservations,
)
from placement.model.changes import ChangeSet
from placement.model.holdings.history import EndedBy
from placement.model.search.trees import NO_TREE
from placement.model.settings import HistorySettings
from placement.service.consumer_side.ledger import gangs, history, locking
from placement.service.consumer_side.ledger.bookings import forget_old
from placement.service.consumer_side.ledger.commit import commit
from placement.service.reads import holds as hold_reads
from placement.service.reads.reservations import bookings_of

_RELEASED_AT_ONCE = 1000
_place = inventories.c["root_id", "resource_class", "sharing"]
_EXPIRED = Prepared(
    sa.union_all(
        sa.select(consumers.c.uuid, ZERO).where(LEASE_HAS_EXPIRED),
        sa.select(reservations.c.uuid, ONE).where(RESERVATION_HAS_EXPIRED),
        sa.select(holds.c.uuid, ONE + ONE).where(HOLD_HAS_EXPIRED),
    )
)
_OF_LEASES = Prepared(
    sa.select(*consumers.c["uuid", "reservation"], *_place)
    .select_from(consumers.join(allocations).join(inventories))
    .where(consumers.c.uuid.in_(KEYS), by_row(LEASE_HAS_EXPIRED))
)
_OF_RESERVATIONS = Prepared(
    sa.select(sa.null(), bookings.c.reservation, *_place)
    .join_from(bookings, inventories)
    .where(bookings.c.reservation.in_(KEYS))
)
_OF_HOLDS = Prepared(
    sa.select(sa.null(), sa.null(), *_place, hold_amounts.c.hold)
    .join_from(hold_amounts, inventories)
    .where(hold_amounts.c.hold.in_(KEYS))
)
_STILL_EXPIRED = sa.select(reservations.c.uuid).where(
    reservations.c.uuid.in_(KEYS), by_row(RESERVATION_HAS_EXPIRED)
)


class Holding(NamedTuple):
    """One allocation, booking or amount of a hold that has run out, or a hold's charge."""

    consumer: str | None  # only for an allocation
    reservation: str | None
    root_id: int
    resource_class: str
    sharing: bool
    hold: str | None = None


def holdings(connection: sa.Connection, uuids: Iterable[str] | None = None) -> list[Holding]:
    """Return what is held by all that has run out, or by some leases."""
    rows, lapsed = [], []
    if uuids is None:
        # In two steps, as the plan of one join may be to read every allocation.
        expired = _EXPIRED.rows(connection)
        uuids, ended, lapsed = ([e for e, kind in expired if kind == each] for each in range(3))
        rows = _OF_RESERVATIONS.rows_for(connection, ended) + _OF_HOLDS.rows_for(connection, lapsed)
    charged = (
        Holding(None, None, NO_TREE, name, False, each.uuid)
        for each in hold_reads.by_uuid(connection, lapsed)
        for name in set().union(*each.charges.values())
    )
    return [*itertools.starmap(Holding, [*_OF_LEASES.rows_for(connection, uuids), *rows]), *charged]


def release(database: Database, expired: Collection[Holding], *, wait: bool) -> None:
    """End what has the holdings, in batches that each cover few trees.

    Unless it may `wait`, it leaves those that another write holds, or one of whose trees it holds.
    """
    for end, by_tree in _by_kind(expired):
        for some in batches(itertools.chain.from_iterable(by_tree), _RELEASED_AT_ONCE):
            database.write_as_consumer(end, some, wait)


def sweep(database: Database) -> None:
    """End all that has run out. Any number of workers may do this at once.

    It first passes over every tree that another write holds, so that none holds up the others. It
    then queues for those trees, since a shared disk may never be free, until one wait times out.
    """
    if not (expired := database.read_autocommit(holdings)):
        return
    release(database, expired, wait=False)
    left = set(expired).intersection(database.read_autocommit(holdings))
    try:
        for end, by_tree in _by_kind(left):
            for some in by_tree:
                with database.transaction(as_consumer=True) as connection:
                    end(connection, some, True)
    except (errors.Raced, sa.exc.DBAPIError) as error:
        if not (isinstance(error, errors.Raced) or errors.is_race(error)):
            raise


def tidy(database: Database, settings: HistorySettings) -> bool:
    """Delete a batch of each kind of row that is kept no longer, and return if more may be left."""
    return (
        history.trim(database, settings)
        | forget_old(database, settings)
        | gangs.forget_unused(database)
    )


def _end_leases(connection: sa.Connection, uuids: Sequence[str], wait: bool) -> None:
    """Release those of the consumers whose leases are still expired once they are locked."""
    held = holdings(connection, locking.consumers(connection, uuids, wait=wait))
    trees = locks.try_to_lock_trees(connection, {each.root_id for each in held}, wait=wait)
    blocked = {each.consumer for each in held if each.root_id not in trees}
    ending = {each.consumer for each in held if each.consumer and each.consumer not in blocked}
    commit(connection, ChangeSet(releases=ending, ended_by=EndedBy.EXPIRY))


def _end_reservations(connection: sa.Connection, uuids: Sequence[str], wait: bool) -> None:
    """End those of the reservations whose windows are still over once they are locked."""
    locked = locking.reservations(connection, uuids, wait=wait)
    expired = [uuid for (uuid,) in rows_for(connection, _STILL_EXPIRED, locked)]
    locking.holders(connection, expired)
    booked = bookings_of(connection, expired)
    trees = locks.try_to_lock_trees(connection, {each.root_id for each in booked}, wait=wait)
    blocked = {each.reservation for each in booked if each.root_id not in trees}
    commit(connection, ChangeSet(endings={*expired} - blocked, ended_by=EndedBy.EXPIRY))


def _end_holds(connection: sa.Connection, uuids: Sequence[str], wait: bool) -> None:
    """End those of the holds that are still there. None is ever made to last longer."""
    held = hold_reads.amounts_of(connection, uuids)
    trees = locks.try_to_lock_trees(connection, {each.root_id for each in held}, wait=wait)
    blocked = {each.hold for each in held if each.root_id not in trees}
    ending = [each.uuid for each in hold_reads.by_uuid(connection, {*uuids} - blocked)]
    commit(connection, ChangeSet(ended_holds=ending))


def _by_kind(
    expired: Collection[Holding],
) -> Iterator[tuple[Callable[[sa.Connection, Sequence[str], bool], None], Iterator[list[str]]]]:
    """Yield what ends reservations, with their uuids by tree, and the same for the others."""
    yield _end_reservations, _by_tree(e for e in expired if not (e.consumer or e.hold))
    yield _end_holds, _by_tree(each for each in expired if each.hold)
    yield _end_leases, _by_tree(each for each in expired if each.consumer)


def _by_tree(expired: Iterable[Holding]) -> Iterator[list[str]]:
    """Yield each uuid once, in a list for each tree. Trees of sharing providers come first.

    The order is random otherwise, so that workers which sweep at once share the work.
    """
    by_tree: dict[tuple[bool, int], list[str]] = defaultdict(list)
    seen = set()
    for each in sorted(expired, key=lambda each: not each.sharing):
        if (uuid := each.consumer or each.reservation or each.hold) and uuid not in seen:
            seen.add(uuid)
            by_tree[each.sharing, each.root_id].append(uuid)
    for key in sorted(by_tree, key=lambda key: (not key[0], random.random())):
        yield from batches(by_tree[key], _RELEASED_AT_ONCE)
