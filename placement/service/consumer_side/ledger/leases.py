"""Renewing leases, giving them notice, and making those of a reservation's claims end with it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, run_for
from placement.db.sql.dialects import LATEST_MS
from placement.db.sql.lease_times import RENEWED, WINDOW_END, earlier
from placement.db.tables import consumers
from placement.model.errors import Conflict, NotFound
from placement.model.holdings.claims import Ending
from placement.service.consumer_side.effects.before import Before

_GIVE_NOTICE = sa.update(consumers).where(consumers.c.uuid.in_(KEYS))


def write(connection: sa.Connection, before: Before) -> None:
    changes, stored = before.changes, before.copies
    for uuid, ttl in changes.renewals.items():
        _renew(connection, before.consumers[uuid], ttl)
    for why in set(changes.notices.values()):
        uuids = sorted(uuid for uuid, own in changes.notices.items() if own == why)
        run_for(connection, _GIVE_NOTICE, uuids, notice=why)
    ends = {each.reservation.uuid: each.reservation.window.end for each in changes.reservations}
    by_ends: dict[tuple[int | None, int], list[str]] = defaultdict(list)
    for claim in changes.claims:
        if claim.copy:
            end = ends.get(claim.copy[0]) or stored.end_of(claim.copy[0])
            by_ends[None, end].append(claim.consumer_uuid)
    for row in before.consumers.values() if changes.new_ends else ():
        goes_on = not (row.notice or row.uuid in changes.notices or row.uuid in stored.released)
        if goes_on and (new_end := changes.new_ends.get(row.reservation)):
            by_ends[stored.reservations[row.reservation].ends_at, new_end].append(row.uuid)
    for (old_end, end), uuids in by_ends.items():
        _follow_end(connection, uuids, old_end, end)


def _renew(connection: sa.Connection, row: Any, ttl: int | None) -> None:
    """Let a lease run from now. The clock is read under the row's lock, as expiry reads it."""
    own = consumers.c.uuid == row.uuid
    end, has_run_out = connection.execute(sa.select(WINDOW_END, LEASE_HAS_EXPIRED).where(own)).one()
    if row.ttl is None and end is None:
        raise Conflict(f"Consumer {row.uuid} has no lease: it was claimed without a ttl.")
    if row.notice and not has_run_out:
        raise Ending(row.uuid, row.notice, row.expires_at)
    seconds = ttl or row.ttl
    ends = LATEST_MS + sa.literal(seconds * 1000, sa.BigInteger) if seconds else None
    if end is not None:
        latest = sa.literal(end, sa.BigInteger)
        ends = latest if ends is None else earlier(latest, ends)
    renewal = (
        sa.update(consumers).where(own, ~LEASE_HAS_EXPIRED).values(ttl=seconds, expires_at=ends)
    )
    if has_run_out or not connection.execute(renewal).rowcount:
        raise NotFound(f"The lease of consumer {row.uuid} has run out.")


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
