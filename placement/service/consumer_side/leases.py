"""Leases: claims that are released when their time to live runs out, unless they are renewed.

Each worker calls `sweep` every second. A request that a lease could refuse in between goes through
`without_expired`, which releases the lease and asks again. A reservation whose window is over is
ended in the same two ways.
"""

import contextlib
import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from placement.db import locks, tables, tree_changes
from placement.db.connection import errors
from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.sql.availability import LEASE_HAS_EXPIRED, RESERVATION_HAS_EXPIRED
from placement.db.sql.batches import KEYS, batches, run_for
from placement.db.sql.conditions import ONE, ZERO
from placement.db.sql.dialects import NOW_MS, can_skip_locked
from placement.db.tables import allocations, consumers, inventories, reservations
from placement.model.errors import (
    Conflict,
    ConsumerExists,
    CpusInUse,
    InventoryInUse,
    NoRoom,
    NotFound,
    ProviderInUse,
    QuotaExceeded,
    TraitsInUse,
)
from placement.model.explanations import NoFitInWindow
from placement.model.identity import ANYONE, Owner
from placement.service.consumer_side import bookings, claims

T = TypeVar("T")

_RELEASED_AT_ONCE = 1000
_SECOND = sa.literal(1000, sa.BigInteger)
# The refusals of a write that come from what consumers hold on the trees that it has locked.
_FOR_WHAT_IS_HELD = (NoRoom, InventoryInUse, ProviderInUse, TraitsInUse, CpusInUse, NoFitInWindow)

_HOLDINGS = (
    sa.select(consumers.c.uuid, *inventories.c["root_id", "resource_class", "sharing"], ZERO)
    .select_from(consumers.join(allocations).join(inventories))
    .where(LEASE_HAS_EXPIRED)
)
_EXPIRED = Prepared(
    sa.union_all(
        sa.select(consumers.c.uuid, ZERO).where(LEASE_HAS_EXPIRED),
        sa.select(reservations.c.uuid, ONE).where(RESERVATION_HAS_EXPIRED),
    )
)
_BOOKINGS_OF = Prepared(
    sa.select(
        tables.bookings.c.reservation, *inventories.c["root_id", "resource_class", "sharing"], ONE
    )
    .join_from(tables.bookings, inventories)
    .where(tables.bookings.c.reservation.in_(KEYS))
)
_RESERVATION_END = sa.select(reservations.c.ends_at).where(
    reservations.c.uuid == consumers.c.reservation
)
_HOLDINGS_OF = Prepared(_HOLDINGS.where(consumers.c.uuid.in_(KEYS)))
_BY_UUID = sa.select(consumers.c.uuid).where(consumers.c.uuid.in_(KEYS)).order_by(consumers.c.uuid)
_LOCK = {skip: Prepared(_BY_UUID.with_for_update(skip_locked=skip)) for skip in (False, True)}


class Holding(NamedTuple):
    """One allocation of a lease that has run out, or one booking of a window that is over."""

    uuid: str  # of the consumer or the reservation
    root_id: int
    resource_class: str
    sharing: bool
    is_booking: bool


class Expired(Exception):
    """These holdings may be the reason for a refusal. `without_expired` catches it."""

    def __init__(self, holdings: list[Holding]) -> None:
        self.holdings = holdings


def renew(connection: sa.Connection, uuid: str, ttl: int | None, owner: Owner = ANYONE) -> None:
    """Let the lease run for `ttl` seconds from now, or else for as long as it last did.

    The claim of a reservation's copy runs until the end of the window at most.
    """
    # The row's lock orders this against expiry, and the clock is read only once it is held.
    if not claims.lock_owned(connection, uuid, owner):
        raise NotFound(f"Consumer {uuid} has no allocations. If it had a lease, that has run out.")
    own = consumers.c.uuid == uuid
    lease = sa.select(consumers.c.ttl, _RESERVATION_END.scalar_subquery()).where(own)
    last_ttl, end = connection.execute(lease).one()
    if last_ttl is None and end is None:
        raise Conflict(f"Consumer {uuid} has no lease: it was claimed without a ttl.")
    seconds = ttl or last_ttl
    ends = NOW_MS + sa.literal(seconds * 1000, sa.BigInteger) if seconds else None
    ends = ends if end is None else _by(end, ends)
    renewal = (
        sa.update(consumers).where(own, ~LEASE_HAS_EXPIRED).values(ttl=seconds, expires_at=ends)
    )
    if not connection.execute(renewal).rowcount:
        raise NotFound(f"The lease of consumer {uuid} has run out.")


def follow_end(
    connection: sa.Connection, uuids: Sequence[str], old_end: int | None, end: int
) -> None:
    """Make locked consumers' leases end with their reservation at the latest.

    One that only the `old_end` has cut short runs on, as if it had just been renewed.
    """
    expiry, renewed = consumers.c.expires_at, NOW_MS + consumers.c.ttl * _SECOND
    was_cut = expiry == sa.literal(old_end or 0, sa.BigInteger)
    own = sa.case(
        (was_cut & (consumers.c.ttl.is_(None) | (renewed > expiry)), renewed), else_=expiry
    )
    following = sa.update(consumers).where(consumers.c.uuid.in_(KEYS))
    run_for(connection, following.values(expires_at=_by(end, own)), uuids)


def _by(end: int, time: sa.ColumnElement[int] | None) -> sa.ColumnElement[int]:
    """Return the earlier of two times. The second may be missing, or NULL."""
    latest = sa.literal(end, sa.BigInteger)
    return latest if time is None else sa.case((time < latest, time), else_=latest)


def sweep(database: Database) -> None:
    """Release the leases that have run out. Any number of workers may do this at once.

    It first passes over every tree that another write holds, so that none holds up the others. It
    then queues for those trees, since a shared disk may never be free, until one wait times out.
    """
    if not (holdings := database.read_autocommit(expired_holdings)):
        return
    _release(database, holdings, wait=False)
    left = set(holdings).intersection(database.read_autocommit(expired_holdings))
    try:
        for end, own in _by_kind(left):
            for some in _by_tree(own):
                with database.transaction(as_consumer=True) as connection:
                    end(connection, some)
    except (errors.Raced, sa.exc.DBAPIError) as error:
        if not (isinstance(error, errors.Raced) or errors.is_race(error)):
            raise


def without_expired(database: Database, attempt: Callable[[bool], T]) -> T:
    """Return what `attempt` does once no lease that has run out is in its way.

    Given True, `attempt` raises Expired in place of a refusal that such leases may have caused.
    They are released and it is called again. A locked tree is waited for only as a last resort.
    """
    for wait in (False, True):
        try:
            return attempt(True)
        except Expired as expired:
            _release(database, expired.holdings, wait=wait)
    return attempt(False)


def read(database: Database, search: Callable[[sa.Connection, bool], T]) -> T:
    """Return the result of `search` on one snapshot, as an attempt of `without_expired`."""
    return without_expired(database, lambda minds_leases: database.read(search, minds_leases))


def write(database: Database, work: Callable[[sa.Connection], T], *, as_consumer: bool) -> T:
    """Return the result of `work`, as one transaction that no lease that has run out can refuse."""

    def checked(connection: sa.Connection, minds_leases: bool) -> T:
        try:
            with minded_for_quota(connection, minds_leases):
                return work(connection)
        except _FOR_WHAT_IS_HELD:
            if minds_leases:
                locked = tree_changes.writes_of(connection).locked
                refuse(each for each in expired_holdings(connection) if each.root_id in locked)
            raise

    def attempt(minds_leases: bool) -> T:
        try:
            run = database.write_as_consumer if as_consumer else database.write
            return run(checked, minds_leases)
        except ConsumerExists as error:
            # Its transaction may have been aborted by the unique key, so another one asks.
            if minds_leases:
                refuse(database.read_autocommit(expired_holdings, [error.uuid]))
            raise

    return without_expired(database, attempt)


def expired_holdings(
    connection: sa.Connection, consumer_uuids: Iterable[str] | None = None
) -> list[Holding]:
    """Return what is held by all leases and reservations that have run out, or by some leases."""
    rows = []
    if consumer_uuids is None:
        # In two steps, as the plan of one join may be to read every allocation.
        expired = _EXPIRED.rows(connection)
        consumer_uuids = (uuid for uuid, is_booking in expired if not is_booking)
        rows = _BOOKINGS_OF.rows_for(connection, (uuid for uuid, is_one in expired if is_one))
    return list(map(Holding._make, [*_HOLDINGS_OF.rows_for(connection, consumer_uuids), *rows]))


def refuse(holdings: Iterable[Holding]) -> None:
    """Raise Expired if there are any holdings."""
    if found := list(holdings):
        raise Expired(found)


@contextlib.contextmanager
def minded_for_quota(connection: sa.Connection, minds_leases: bool) -> Iterator[None]:
    """Turn a quota's refusal into Expired, if leases that have run out hold some of its class."""
    try:
        yield
    except QuotaExceeded as error:
        if minds_leases:
            held = expired_holdings(connection)
            refuse(each for each in held if each.resource_class == error.resource_class)
        raise


def release_expired(connection: sa.Connection, uuids: Sequence[str], *, wait: bool = True) -> None:
    """Release those of the consumers whose leases are still expired once they are locked.

    Unless it may `wait`, it leaves those that another write holds, or one of whose trees it holds.
    """
    locking = _LOCK[not wait and can_skip_locked(connection.dialect)]
    locked = [uuid for (uuid,) in locking.rows_for(connection, sorted(uuids))]
    holdings = expired_holdings(connection, locked)
    trees = locks.try_to_lock_trees(connection, {each.root_id for each in holdings}, wait=wait)
    blocked = {each.uuid for each in holdings if each.root_id not in trees}
    claims.release_all(connection, {each.uuid for each in holdings} - blocked)


def _release(database: Database, holdings: Collection[Holding], *, wait: bool) -> None:
    """End the holdings' leases and reservations in batches, each of which covers few trees."""
    for end, own in _by_kind(holdings):
        uuids = itertools.chain.from_iterable(_by_tree(own))
        while some := list(itertools.islice(uuids, _RELEASED_AT_ONCE)):
            database.write_as_consumer(end, some, wait=wait)


def _by_kind(holdings: Collection[Holding]) -> Iterator[tuple[Callable[..., None], list[Holding]]]:
    """Yield the function that ends reservations with their holdings, and then that for leases."""
    yield bookings.end_expired, [each for each in holdings if each.is_booking]
    yield release_expired, [each for each in holdings if not each.is_booking]


def _by_tree(holdings: Iterable[Holding]) -> Iterator[list[str]]:
    """Yield each uuid once, in a list for each tree. Trees of sharing providers come first.

    The order is random otherwise, so that workers which sweep at once share the work.
    """
    by_tree: dict[tuple[bool, int], list[str]] = defaultdict(list)
    seen = set()
    for each in sorted(holdings, key=lambda each: not each.sharing):
        if each.uuid not in seen:
            seen.add(each.uuid)
            by_tree[each.sharing, each.root_id].append(each.uuid)
    for key in sorted(by_tree, key=lambda key: (not key[0], random.random())):
        yield from batches(by_tree[key], _RELEASED_AT_ONCE)
