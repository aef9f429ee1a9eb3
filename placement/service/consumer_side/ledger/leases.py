"""Renewing leases, and making those of a reservation's claims end with it at the latest."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, run_for
from placement.db.sql.dialects import LATEST_MS
from placement.db.sql.lease_times import RENEWED, WINDOW_END, earlier
from placement.db.tables import consumers
from placement.model.errors import Conflict, NotFound
from placement.service.consumer_side.effects.before import Before


def write(connection: sa.Connection, before: Before) -> None:
    changes = before.changes
    by_ends: dict[tuple[int | None, int], list[str]] = defaultdict(list)
    for uuid, ttl in changes.renewals.items():
        _renew(connection, uuid, ttl)
    for claim in changes.claims:
        if claim.copy:
            by_ends[None, before.reservations[claim.copy[0]].ends_at].append(claim.consumer_uuid)
    for row in before.consumers.values():
        if end := changes.new_ends.get(row.reservation):
            by_ends[before.reservations[row.reservation].ends_at, end].append(row.uuid)
    for (old_end, end), uuids in by_ends.items():
        _follow_end(connection, uuids, old_end, end)


def _renew(connection: sa.Connection, uuid: str, ttl: int | None) -> None:
    """Let a lease run from now. The clock is read under the row's lock, as expiry reads it."""
    own = consumers.c.uuid == uuid
    lease = sa.select(consumers.c.ttl, WINDOW_END).where(own)
    last_ttl, end = connection.execute(lease).one()
    if last_ttl is None and end is None:
        raise Conflict(f"Consumer {uuid} has no lease: it was claimed without a ttl.")
    seconds = ttl or last_ttl
    ends = LATEST_MS + sa.literal(seconds * 1000, sa.BigInteger) if seconds else None
    if end is not None:
        latest = sa.literal(end, sa.BigInteger)
        ends = latest if ends is None else earlier(latest, ends)
    renewal = (
        sa.update(consumers).where(own, ~LEASE_HAS_EXPIRED).values(ttl=seconds, expires_at=ends)
    )
    if not connection.execute(renewal).rowcount:
        raise NotFound(f"The lease of consumer {uuid} has run out.")


def _follow_end(
    connection: sa.Connection, uuids: Sequence[str], old_end: int | None, end: int
) -> None:
    """Cut the leases at `end`. One that only the `old_end` has cut runs on, as if just renewed."""
    expiry, latest = consumers.c.expires_at, sa.literal(end, sa.BigInteger)
    was_cut = expiry == sa.literal(old_end or 0, sa.BigInteger)
    own = sa.case(
        (was_cut & (consumers.c.ttl.is_(None) | (expiry < RENEWED)), RENEWED), else_=expiry
    )
    following = sa.update(consumers).where(consumers.c.uuid.in_(KEYS))
    run_for(connection, following.values(expires_at=earlier(latest, own)), uuids)
