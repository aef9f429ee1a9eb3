"""Writing status and heartbeats. Neither bumps a generation.

A status is written under the tree's lock, so no claim that /schedule chose before it commits after
it. A heartbeat takes no such lock.
"""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from placement.db.sql import availability
from placement.db.sql.dialects import LATEST_MS
from placement.db.tables import provider_states, providers
from placement.model.errors import HeartbeatConflict
from placement.model.fleet.states import ENABLED, Liveness, Status, Switch
from placement.service import scope
from placement.service.events import heartbeats
from placement.service.provider_side import generations
from placement.service.reads.providers import WITH_STATE, provider_rows, status_of

_NAMED = providers.c.uuid == sa.bindparam("provider")
_STATE = WITH_STATE.where(providers.c.uuid == sa.bindparam("uuid"))
_CHANGE = sa.update(provider_states).where(
    provider_states.c.provider_id == sa.select(providers.c.id).where(_NAMED).scalar_subquery()
)
_TAKE_OVER = _CHANGE.values(
    reporter=sa.bindparam("sender"),
    last_seen=LATEST_MS,
    alive_until=LATEST_MS + sa.bindparam("ttl_ms", type_=sa.BigInteger),
)
_BEAT = _TAKE_OVER.where(provider_states.c.reporter == sa.bindparam("sender"), heartbeats.GOES_ON)
_BEAT_IF_FREE = _TAKE_OVER.where(
    (provider_states.c.reporter == sa.bindparam("sender"))
    | provider_states.c.last_seen.is_(None)
    | availability.is_down(provider_states)
)


def set_status(connection: sa.Connection, uuid: str, enabled: bool, reason: str | None) -> Status:
    """Enable the provider whatever its reasons, or disable it for one more reason."""
    return change_switch(connection, uuid, lambda old: old.set(enabled, reason))


def change_switch(
    connection: sa.Connection, uuid: str, change: Callable[[Switch], Switch]
) -> Status:
    """Store what `change` makes of the provider's switch under its lock, and return its status."""
    generations.lock(connection, uuid)
    scope.require_provider(connection, uuid)
    state = _ensure_row(connection, uuid)
    new = change(
        ENABLED if state.enabled is None else Switch.from_stored(state.enabled, state.reasons)
    )
    connection.execute(_CHANGE, {"provider": uuid, **new.stored()})
    return status_of(connection, uuid)


def record_heartbeat(
    connection: sa.Connection,
    uuid: str,
    reporter: str,
    ttl_seconds: int,
    waiting: str | None = None,
) -> None:
    """Record a heartbeat, which keeps the provider up for `ttl_seconds`.

    It takes one UPDATE, unless it is a reporter's first or ends an outage. It raises
    HeartbeatConflict while another reporter keeps the provider alive.
    """
    values = {
        "provider": uuid,
        "sender": reporter,
        "ttl_ms": ttl_seconds * 1000,
        "waiting_for": waiting,
    }
    scope.require_provider(connection, uuid)
    if connection.execute(_BEAT, values).rowcount:
        return
    heartbeats.record_turn(connection, _ensure_row(connection, uuid).id, Liveness.UP)
    if not connection.execute(_BEAT_IF_FREE, values).rowcount:
        (state,) = provider_rows(connection, _STATE, uuid)  # it may have been deleted
        raise HeartbeatConflict(
            f"Provider {uuid} is kept alive by the reporter '{state.reporter}'. "
            "Two machines may have the same name. Another reporter can take over once that "
            "heartbeat has run out or is deleted."
        )


def stop_monitoring(connection: sa.Connection, uuid: str, sign: str | None = None) -> None:
    """Delete the provider's heartbeat, so that it is never down. Its reporter becomes `sign`."""
    scope.require_provider(connection, uuid)
    heartbeats.record_turn(connection, _ensure_row(connection, uuid).id, Liveness.UNMONITORED)
    cleared = dict.fromkeys(("last_seen", "alive_until", "waiting_for")) | {"reporter": sign}
    connection.execute(_CHANGE, {"provider": uuid, **cleared})


def _ensure_row(connection: sa.Connection, uuid: str) -> Any:
    """Return the provider's row of WITH_STATE, and make sure that it has one of its own."""
    (state,) = provider_rows(connection, _STATE, uuid)
    if state.enabled is not None:
        return state
    # Locked, so that it cannot move meanwhile. If it had a state, this could deadlock with a
    # deletion, which takes the two rows in the other order.
    own = sa.select(*providers.c["id", "root_id"]).where(providers.c.uuid == sa.bindparam("uuid"))
    (provider,) = provider_rows(connection, own.with_for_update(), uuid)
    row = {"provider_id": provider.id, "is_root": provider.id == provider.root_id}
    connection.execute(sa.insert(provider_states), row | {"enabled": True})
    return state
