"""Recording the changes that come with time, and trimming the log."""

from typing import Any

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.events import positions
from placement.db.sql.batches import batches
from placement.db.sql.conditions import probe
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import provider_states, reservations
from placement.model.settings import HistorySettings
from placement.service.consumer_side.ledger import events
from placement.service.events import heartbeats
from placement.service.reads.history import HOUR_MS, horizon

_HAS_STARTED = reservations.c.unlogged_start <= NOW_MS
_DOWN = sa.select(provider_states.c.provider_id).where(heartbeats.IS_NEWLY_DOWN)
_STARTED = sa.select(reservations.c.uuid).where(_HAS_STARTED)
_DUE = Prepared(
    sa.select(
        probe(provider_states, heartbeats.IS_NEWLY_DOWN),
        probe(reservations, _HAS_STARTED),
        positions.ANY_WITHOUT_POSITION,
    )
)


def sweep(database: Database) -> None:
    """Record the hosts that are newly down and the reservations that have started.

    Any number of workers may do this at once. It also gives a batch of events their positions, so
    that few are left for the next reader.
    """
    ((is_down, has_started, is_behind),) = database.read_autocommit(lambda each: _DUE.rows(each))
    for is_due, statement, record in (
        (is_down, _DOWN, heartbeats.record_outages),
        (has_started, _STARTED, events.record_starts),
    ):
        for some in batches(database.read_autocommit(_keys, statement) if is_due else ()):
            database.write_as_consumer(record, some)
    if is_behind:
        database.write_as_consumer(positions.give)


def trim(database: Database, settings: HistorySettings) -> bool:
    """Delete a batch of the events that are kept no longer, and return if more may be left.

    It goes by whole hours, so that it seldom outdates the cursor of one who reads the oldest.
    """
    oldest = horizon(settings)
    return positions.trim(database, oldest - oldest % HOUR_MS if settings.days else oldest)


def _keys(connection: sa.Connection, statement: sa.Select[Any]) -> list[Any]:
    return sorted(connection.scalars(statement))
