"""Noticing a jump of the database's clock, and accepting one that lasts.

Statements see through a jump by themselves (db/sql/dialects.py). Here the process's own clock
follows the database's, and leases and heartbeats are carried over from one time to the other.
Workers need not agree: each step leaves a lease as long as a renewal would, or as it was.
"""

import logging

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.sql import own_clock
from placement.db.sql.availability import LEASE_HAS_EXPIRED, is_down
from placement.db.sql.batches import KEYS, key_rows
from placement.db.sql.conditions import Condition, by_row
from placement.db.sql.dialects import DATABASE_MS, LATEST_MS
from placement.db.sql.lease_times import RENEWED, WINDOW_END, earlier
from placement.db.sql.own_clock import TOLERANCE_MS
from placement.db.tables import consumers, provider_states

DOUBT_MS = 60_000  # how long a jump must last to be believed
_LOG = logging.getLogger(__name__)

_lease, _beat = consumers.c, provider_states.c
# The end of one under notice is fixed, as a window's is.
_IS_LEASE = _lease.expires_at.is_not(None) & _lease.ttl.is_not(None) & _lease.notice.is_(None)


class ClockWatch:
    """Compares the database's clock with this process's own. `look` is due every second."""

    def __init__(self) -> None:
        self._own = own_clock.OWN
        self._own.offset, self._own.is_confirmed = _wall_offset(), False
        self._jump = self._jumped_at = 0  # 0 while the clocks agree
        self._is_carried_over = False
        self._next_shortening = own_clock.monotonic_ms() + DOUBT_MS

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._jump) or not self._own.is_confirmed

    def look(self, database: Database) -> None:
        offset, own = database.read_autocommit(_database_offset), self._own.offset
        if offset is None or own is None:
            return
        jump, now = offset - own, own_clock.monotonic_ms()
        if self._own.lag and jump + self._own.lag > TOLERANCE_MS:
            _carry_over(database, jump + self._own.lag, with_heartbeats=False)
        self._own.lag = -jump if jump < -TOLERANCE_MS and not self._own.is_confirmed else 0
        if abs(jump) > TOLERANCE_MS:
            if not self._jump or abs(jump - self._jump) > TOLERANCE_MS:
                self._jump, self._jumped_at, self._is_carried_over = jump, now, False
                _LOG.warning(
                    "The database's clock is %+d s from what this server's clock expects. "
                    "Unless that lasts for %d s, it ends no lease and no reservation.",
                    *(round(jump / 1000), DOUBT_MS // 1000),
                )
            has_lasted = now - self._jumped_at >= DOUBT_MS
            # If the wall clock is ahead too, a server that starts now will believe both at once.
            # This machine may then only have been paused, so no dead host must come back up.
            is_wall_ahead = _wall_offset() - own > TOLERANCE_MS
            if jump > 0 and (has_lasted or is_wall_ahead) and not self._is_carried_over:
                _carry_over(database, jump, self._own.is_confirmed and not is_wall_ahead)
                self._is_carried_over = True
            if not has_lasted:
                return
            _LOG.warning("The database's clock has kept its difference, and is now believed.")
        elif self._jump:
            _LOG.warning("The database's clock agrees with this server's again.")
        self._own.offset, self._own.is_confirmed, self._own.lag = offset, True, 0
        # Now and then too, for a jump that fell between two looks, or whose witness has stopped.
        if self._jump or now >= self._next_shortening:
            self._jump, self._next_shortening = 0, now + DOUBT_MS
            _shorten(database)


def _wall_offset() -> int:
    return own_clock.wall_ms() - own_clock.monotonic_ms()


def _database_offset(connection: sa.Connection) -> int | None:
    """Return the database's clock less the monotonic one, or None if it answered too slowly."""
    asked = own_clock.monotonic_ms()
    reading = connection.execute(sa.select(DATABASE_MS)).scalar_one()
    answered = own_clock.monotonic_ms()
    return reading - answered if answered - asked < TOLERANCE_MS / 4 else None


def _carry_over(database: Database, jump: int, with_heartbeats: bool) -> None:
    """Move running leases and heartbeats on by the jump. Other workers may have done so already."""
    by = sa.literal(jump, sa.BigInteger)
    expiry = earlier(earlier(_lease.expires_at + by, RENEWED), WINDOW_END)
    _update(database, _lease.id, _IS_LEASE & ~LEASE_HAS_EXPIRED, expires_at=expiry)
    if with_heartbeats:
        _move_heartbeats(
            database, ~is_down(provider_states), earlier(_beat.last_seen + by, LATEST_MS)
        )


def _shorten(database: Database) -> None:
    """Make the leases and heartbeats that were written in the future count from now."""
    too_long = _IS_LEASE & (_lease.expires_at > RENEWED + TOLERANCE_MS)
    _update(database, _lease.id, too_long, expires_at=RENEWED)
    _move_heartbeats(database, _beat.last_seen > LATEST_MS + TOLERANCE_MS, LATEST_MS)


def _move_heartbeats(database: Database, which: Condition, to: sa.ColumnElement[int]) -> None:
    # In this order, since an assignment sees the earlier ones on MariaDB and MySQL.
    until = to + (_beat.alive_until - _beat.last_seen)
    _update(database, _beat.provider_id, which, alive_until=until, last_seen=to)


def _update(
    database: Database, key: sa.Column[int], which: Condition, **values: sa.ColumnElement[int]
) -> None:
    """Update the rows in batches, so that few are locked at a time, and usually none."""
    keys = database.read_autocommit(lambda each: each.scalars(sa.select(key).where(which)).all())
    still = sa.update(key.table).where(key.in_(KEYS), by_row(which))
    update = still.ordered_values(*values.items())
    for row in key_rows(sorted(keys)):
        database.write_as_consumer(lambda each, row: each.execute(update, row), row)
