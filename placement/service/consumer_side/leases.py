"""Leases: claims that are released when their time to live runs out, unless they are renewed.

Each worker calls `sweep` every second. A request that a lease could refuse in between goes through
`without_expired`, which releases the lease and asks again.
"""

import contextlib
import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from placement.db import locks, tree_changes
from placement.db.connection import errors
from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, batches
from placement.db.sql.dialects import NOW_MS, can_skip_locked
from placement.db.tables import allocations, consumers, inventories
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
from placement.model.identity import ANYONE, Owner
from placement.service.consumer_side import claims

T = TypeVar("T")

_RELEASED_AT_ONCE = 1000
# The refusals of a write that come from what consumers hold on the trees that it has locked.
_FOR_WHAT_IS_HELD = (NoRoom, InventoryInUse, ProviderInUse, TraitsInUse, CpusInUse)

_HOLDINGS = (
    sa.select(consumers.c.uuid, *inventories.c["root_id", "resource_class", "sharing"])
    .select_from(consumers.join(allocations).join(inventories))
    .where(LEASE_HAS_EXPIRED)
)
_EXPIRED = Prepared(sa.select(consumers.c.uuid).where(LEASE_HAS_EXPIRED))
_HOLDINGS_OF = Prepared(_HOLDINGS.where(consumers.c.uuid.in_(KEYS)))
_BY_UUID = sa.select(consumers.c.uuid).where(consumers.c.uuid.in_(KEYS)).order_by(consumers.c.uuid)
_LOCK = {skip: Prepared(_BY_UUID.with_for_update(skip_locked=skip)) for skip in (False, True)}


class Holding(NamedTuple):
    """One allocation of a lease that has run out."""

    consumer_uuid: str
    root_id: int
    resource_class: str
    sharing: bool


class Expired(Exception):
    """These holdings may be the reason for a refusal. `without_expired` catches it."""

    def __init__(self, holdings: list[Holding]) -> None:
        self.holdings = holdings


def renew(connection: sa.Connection, uuid: str, ttl: int | None, owner: Owner = ANYONE) -> None:
    """Let the lease run for `ttl` seconds from now, or else for as long as it last did."""
    # The row's lock orders this against expiry, and the clock is read only once it is held.
    if not claims.lock_owned(connection, uuid, owner):
        raise NotFound(f"Consumer {uuid} has no allocations. If it had a lease, that has run out.")
    own = consumers.c.uuid == uuid
    last_ttl = connection.scalar(sa.select(consumers.c.ttl).where(own))
    if last_ttl is None:
        raise Conflict(f"Consumer {uuid} has no lease: it was claimed without a ttl.")
    seconds = ttl or last_ttl
    ends = NOW_MS + sa.literal(seconds * 1000, sa.BigInteger)
    renewal = (
        sa.update(consumers).where(own, ~LEASE_HAS_EXPIRED).values(ttl=seconds, expires_at=ends)
    )
    if not connection.execute(renewal).rowcount:
        raise NotFound(f"The lease of consumer {uuid} has run out.")


def sweep(database: Database) -> None:
    """Release the leases that have run out. Any number of workers may do this at once.

    It first passes over every tree that another write holds, so that none holds up the others. It
    then queues for those trees, since a shared disk may never be free, until one wait times out.
    """
    if not (holdings := database.read_autocommit(expired_holdings)):
        return
    _release(database, holdings, wait=False)
    uuids = {each.consumer_uuid for each in holdings}
    left = database.read_autocommit(expired_holdings, uuids)
    for some in _by_tree(left):
        try:
            with database.transaction(as_consumer=True) as connection:
                release_expired(connection, some)
        except (errors.Raced, sa.exc.DBAPIError) as error:
            if isinstance(error, errors.Raced) or errors.is_race(error):
                return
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
    """Return what is held by leases that have run out: by all of them, or by these consumers'."""
    if consumer_uuids is None:
        # In two steps, as the plan of one join may be to read every allocation.
        consumer_uuids = (uuid for (uuid,) in _EXPIRED.rows(connection))
    return list(map(Holding._make, _HOLDINGS_OF.rows_for(connection, consumer_uuids)))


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
    blocked = {each.consumer_uuid for each in holdings if each.root_id not in trees}
    claims.release_all(connection, {each.consumer_uuid for each in holdings} - blocked)


def _release(database: Database, holdings: Iterable[Holding], *, wait: bool) -> None:
    """Release the holdings' consumers in batches, each of which covers few trees."""
    uuids = itertools.chain.from_iterable(_by_tree(holdings))
    while some := list(itertools.islice(uuids, _RELEASED_AT_ONCE)):
        database.write_as_consumer(release_expired, some, wait=wait)


def _by_tree(holdings: Iterable[Holding]) -> Iterator[list[str]]:
    """Yield each consumer once, in a list for each tree. Trees of sharing providers come first.

    The order is random otherwise, so that workers which sweep at once share the work.
    """
    by_tree: dict[tuple[bool, int], list[str]] = defaultdict(list)
    seen = set()
    for each in sorted(holdings, key=lambda each: not each.sharing):
        if each.consumer_uuid not in seen:
            seen.add(each.consumer_uuid)
            by_tree[each.sharing, each.root_id].append(each.consumer_uuid)
    for key in sorted(by_tree, key=lambda key: (not key[0], random.random())):
        yield from batches(by_tree[key], _RELEASED_AT_ONCE)
