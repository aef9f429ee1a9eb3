"""Leases: claims that are released when their time to live runs out, unless they are renewed."""

from collections.abc import Sequence

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import consumers
from placement.model.errors import Conflict, NotFound
from placement.service.consumer_side import claims

_RELEASED_AT_ONCE = 500

HAS_EXPIRED = consumers.c.expires_at <= NOW_MS
_EXPIRED = (
    sa.select(consumers.c.uuid)
    .where(HAS_EXPIRED)
    .order_by(consumers.c.expires_at)
    .limit(_RELEASED_AT_ONCE)
)
_STILL_EXPIRED = sa.select(consumers.c.uuid).where(consumers.c.uuid.in_(KEYS), HAS_EXPIRED)


def renew(connection: sa.Connection, uuid: str, ttl: int | None) -> None:
    """Let the lease run for `ttl` seconds from now, or else for as long as it last did."""
    # The row's lock orders this against expiry, and the clock is read only once it is held.
    if not claims.lock_consumers(connection, [uuid]):
        raise NotFound(f"Consumer {uuid} has no allocations. If it had a lease, that has run out.")
    own = consumers.c.uuid == uuid
    last_ttl = connection.scalar(sa.select(consumers.c.ttl).where(own))
    if last_ttl is None:
        raise Conflict(f"Consumer {uuid} has no lease: it was claimed without a ttl.")
    seconds = ttl or last_ttl
    ends = NOW_MS + sa.literal(seconds * 1000, sa.BigInteger)
    renewal = sa.update(consumers).where(own, ~HAS_EXPIRED).values(ttl=seconds, expires_at=ends)
    if not connection.execute(renewal).rowcount:
        raise NotFound(f"The lease of consumer {uuid} has run out.")


def release_expired(connection: sa.Connection, uuids: Sequence[str]) -> None:
    """Release those of the consumers whose leases are still expired once they are locked."""
    expired = rows_for(connection, _STILL_EXPIRED, claims.lock_consumers(connection, uuids))
    claims.release_all(connection, [uuid for (uuid,) in expired])


def sweep(database: Database) -> None:
    """Release every lease that has run out. Any number of workers may do this at once."""
    while expired := database.read_autocommit(
        lambda connection: connection.scalars(_EXPIRED).all()
    ):
        database.write_as_consumer(release_expired, expired)
