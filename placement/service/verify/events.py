"""The checks of the log of events."""

from collections.abc import Iterator

import sqlalchemy as sa

from placement.db.events import positions
from placement.db.sql.conditions import ZERO, probe
from placement.db.tables import event_log, events, providers, reservations
from placement.service.verify.differences import Difference, wrong_value

_own, _start = events.c, reservations.c.unlogged_start
_is_of_provider = probe(
    providers, providers.c.id == _own.provider_id, providers.c.uuid == _own.subject_uuid
)
_STRAY = sa.select(_own.id, _own.provider_id).where(_own.provider_id > ZERO, ~_is_of_provider)
_WRONG_STARTS = sa.select(reservations.c.uuid, _start).where(
    _start.is_not(None),
    reservations.c.ended | reservations.c.is_firm | (_start != reservations.c.starts_at),
)


def check_events(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each value by which an event could be missed, kept or made up."""
    last = positions.extent(connection).last
    if (highest := connection.scalar(sa.select(sa.func.max(_own.position))) or 0) > last:
        words = f"The log: {event_log.c.last_position} is {last}, and should be {highest}"
        yield Difference(words, lambda each: positions.raise_last(each, highest))
    for key, provider_id in connection.execute(_STRAY).all():
        yield wrong_value(f"Event {key}", _own.provider_id, provider_id, 0, _own.id == key)
    for uuid, start in connection.execute(_WRONG_STARTS).all():
        yield wrong_value(f"Reservation {uuid}", _start, start, None, reservations.c.uuid == uuid)
