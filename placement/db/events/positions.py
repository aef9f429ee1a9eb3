"""Giving events their positions, and deleting those that are kept no longer.

Both write the one row of `event_log`, so they take turns, also across a Galera cluster.
"""

from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.sql.batches import BATCH_SIZE, KEYS, padded, run_for
from placement.db.sql.conditions import ZERO, probe
from placement.db.sql.dialects import can_skip_locked
from placement.db.tables import event_log, events

_own = events.c
HAS_POSITION = _own.position > ZERO  # the partial indexes have only these
ANY_WITHOUT_POSITION = probe(events, _own.position == ZERO)
_ENDS = sa.select(event_log.c.last_position, event_log.c.trimmed_position)
_STATE = Prepared(
    sa.select(*(sa.select(each).scalar_subquery() for each in _ENDS.selected_columns)).add_columns(
        ANY_WITHOUT_POSITION
    )
)
# By id, since a transaction inserts its events under the locks of their subjects.
_WITHOUT_POSITION = (
    sa.select(_own.id).where(_own.position == ZERO).order_by(_own.id).limit(BATCH_SIZE)
)
_GIVE = (
    sa.update(events)
    .where(_own.id.in_(KEYS))
    .values(position=_own.id + sa.bindparam("offset", type_=sa.BigInteger))
)
_SET_LAST = sa.update(event_log).where(event_log.c.last_position == sa.bindparam("seen"))
_DELETE = sa.delete(events).where(_own.id.in_(KEYS))


class Extent(NamedTuple):
    last: int  # the highest position that was given
    trimmed: int  # the highest that was deleted
    is_behind: bool  # some events have none yet


def extent(connection: sa.Connection) -> Extent:
    ((last, trimmed, is_behind),) = _STATE.rows(connection)
    return Extent(last or 0, trimmed or 0, bool(is_behind))


def give(connection: sa.Connection) -> bool:
    """Give positions to a batch of the events that have none, and return if more may be left."""
    if not (ends := _try_to_lock(connection)):
        return True
    last, _ = ends
    if not (ids := list(connection.scalars(_WITHOUT_POSITION))):
        return False
    # One statement does it, at the price of gaps between positions.
    offset = last + 1 - ids[0]
    connection.execute(_GIVE, {KEYS.key: padded(ids), "offset": offset})
    moved = {"seen": last, "last_position": ids[-1] + offset}
    if not connection.execute(_SET_LAST, moved).rowcount:
        raise Raced
    return len(ids) == BATCH_SIZE


def trim(database: Database, horizon: sa.ColumnElement[int]) -> bool:
    """Delete a batch of the events from before `horizon`, and return if more may be left.

    Those that are in a provider's trait history stay.
    """
    old = (
        sa.select(_own.id, _own.position)
        .where(_own.provider_id == ZERO, _own.happened_at <= horizon, _own.position != ZERO)
        .order_by(_own.happened_at)
        .limit(BATCH_SIZE)
    )
    if found := dict(map(tuple, database.read_autocommit(lambda each: each.execute(old).all()))):
        database.write_as_consumer(_delete, found)
    return len(found) == BATCH_SIZE


def raise_last(connection: sa.Connection, position: int) -> None:
    """Make later positions follow this one."""
    if not (ends := _try_to_lock(connection)):
        raise Raced
    connection.execute(sa.update(event_log), {"last_position": max(ends[0], position)})


def _delete(connection: sa.Connection, positions_by_id: dict[int, int]) -> None:
    if ends := _try_to_lock(connection):
        run_for(connection, _DELETE, sorted(positions_by_id))
        trimmed = max(ends[1], *positions_by_id.values())
        connection.execute(sa.update(event_log), {"trimmed_position": trimmed})


def _try_to_lock(connection: sa.Connection) -> tuple[int, int] | None:
    """Lock the log's row, which is created on first use, and return its two positions.

    It returns None if another holds the row, so a server that hangs holds up no sweep.
    """
    locking = _ENDS.with_for_update(skip_locked=can_skip_locked(connection.dialect))
    if row := connection.execute(locking).first():
        return row.last_position, row.trimmed_position
    if connection.execute(_ENDS).first():
        return None
    connection.execute(sa.insert(event_log), {"id": 0, "last_position": 0, "trimmed_position": 0})
    return 0, 0
