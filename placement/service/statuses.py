"""Reading a provider's status."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from placement.db.sql import availability
from placement.db.tables import provider_states, providers
from placement.model import clock
from placement.model.states import Liveness, Status
from placement.service import catalog

WITH_STATE = sa.select(
    *providers.c["id", "uuid", "parent_id"],
    *provider_states.c["enabled", "reason", "reporter", "last_seen", "waiting"],
    availability.is_down(provider_states).label("is_down"),
).outerjoin_from(providers, provider_states)
_OF_TREE = WITH_STATE.where(providers.c.root_id == sa.bindparam("root"))
_UNTOUCHED = Status()


def of_provider(connection: sa.Connection, uuid: str) -> Status:
    provider = catalog.provider(connection, uuid)
    rows = connection.execute(_OF_TREE, {"root": provider.root_id}).all()
    return effective({row.id: row for row in rows}, provider.id)


def effective(rows: Mapping[int, Any], provider_id: int) -> Status:
    """`rows` has a row of WITH_STATE, by id, for the provider and each one above it."""
    row = rows[provider_id]
    return beneath(row, None if row.parent_id is None else effective(rows, row.parent_id))


def beneath(row: Any, parent: Status | None) -> Status:
    """The status of a row of WITH_STATE, given that of its parent."""
    own = _own(row)
    return own if parent is None else own.beneath(parent)


def _own(row: Any) -> Status:
    if row.enabled is None:
        return _UNTOUCHED
    withheld_by = row.uuid if row.is_down or not row.enabled else None
    if row.last_seen is None:
        return Status(row.enabled, row.reason, withheld_by=withheld_by)
    state = Liveness.DOWN if row.is_down else Liveness.UP
    seen = clock.from_ms(row.last_seen)
    return Status(row.enabled, row.reason, state, seen, row.reporter, withheld_by, row.waiting)
