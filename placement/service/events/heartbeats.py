"""The events of heartbeats that run out, begin and end.

`provider_states.logged_down` says what the log last told. The sweep and the next heartbeat both
look at it under the row's lock, so each outage is recorded once, however short it is.
"""

from typing import Any

import sqlalchemy as sa

from placement.db.events import recording
from placement.db.sql import availability
from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.sql.dialects import can_skip_locked
from placement.db.tables import provider_states, providers
from placement.model import clock
from placement.model.events.records import Event, Kind, State, Subject
from placement.model.fleet.states import Liveness

_own, _is_down = provider_states.c, availability.is_down(provider_states)
IS_NEWLY_DOWN = (_own.logged_down == sa.false()) & _is_down
GOES_ON = (_own.logged_down == sa.false()) & ~_is_down  # a heartbeat then makes no event
_STATES = (
    sa.select(*_own["provider_id", "alive_until", "logged_down"])
    .add_columns(_is_down.label("is_down"))
    .where(_own.provider_id.in_(KEYS))
    .order_by(_own.provider_id)
)
_MARK = sa.update(provider_states).where(_own.provider_id.in_(KEYS))
_root = providers.alias("root")
_NAMES = (
    sa.select(*providers.c["id", "name", "uuid"], _root.c.name)
    .join_from(providers, _root, _root.c.id == providers.c.root_id)
    .where(providers.c.id.in_(KEYS))
)


def record_outages(connection: sa.Connection, provider_ids: list[int]) -> None:
    """Record those of the providers that are newly down, unless another write holds them."""
    locking = _STATES.with_for_update(skip_locked=can_skip_locked(connection.dialect))
    rows = rows_for(connection, locking, provider_ids)
    down = {row.provider_id: row for row in rows if row.is_down and not row.logged_down}
    run_for(connection, _MARK, down, logged_down=True)
    for key, name, uuid, host in sorted(rows_for(connection, _NAMES, down)):
        recording.record(connection, _outage(Subject(name, uuid), host, down[key]))


def record_turn(connection: sa.Connection, provider_id: int, to: Liveness) -> None:
    """Lock a provider's state, and record that it is about to be up, or to be unmonitored."""
    for row in rows_for(connection, _STATES.with_for_update(), [provider_id]):
        ((_, name, uuid, host),) = rows_for(connection, _NAMES, [provider_id])
        subject, was_down = Subject(name, uuid), row.is_down or row.logged_down
        if row.logged_down:
            run_for(connection, _MARK, [provider_id], logged_down=False)
        elif was_down:
            recording.record(connection, _outage(subject, host, row))
        was = Liveness.UNMONITORED if row.alive_until is None else Liveness.UP
        kind = Kind.HOST_UP if to is Liveness.UP else Kind.STATUS_CHANGED
        before = _down(row) if was_down else {"state": was}
        recording.record(connection, Event(kind, subject, before, {"state": to}, [host]))


def _outage(subject: Subject, host: str, row: Any) -> Event:
    return Event(Kind.HOST_DOWN, subject, {"state": Liveness.UP}, _down(row), [host])


def _down(row: Any) -> State:
    return {"state": Liveness.DOWN, "since": clock.short_iso(row.alive_until)}
