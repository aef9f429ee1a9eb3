"""A provider's trait history: those events of its traits that are kept whatever their age."""

from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.tables import events
from placement.model import clock
from placement.model.fleet.trait_changes import TraitChange
from placement.service.reads.events import author_of
from placement.service.reads.providers import get_provider

CHANGES = sa.select(
    *events.c["provider_id", "generation", "happened_at", "state_before", "state_after"],
    *events.c["caller", "caller_project", "request_id"],
)


def page(
    connection: sa.Connection, uuid: str, kept: int, size: int, before: int | None
) -> list[TraitChange]:
    """Return up to `size` of the `kept` newest changes, newest first.

    Only those that led to a generation below `before` are returned (keyset pagination).
    """
    newest = newest_first(get_provider(connection, uuid).id).limit(kept).subquery()
    statement = sa.select(newest).order_by(newest.c.generation.desc()).limit(size)
    if before is not None:
        statement = statement.where(newest.c.generation < before)
    return [change_of(row) for row in connection.execute(statement)]


def newest_first(provider_id: int) -> sa.Select[Any]:
    return CHANGES.where(events.c.provider_id == provider_id).order_by(events.c.generation.desc())


def change_of(row: Any) -> TraitChange:
    """Return the change in a row of CHANGES."""
    old, new = (set(orjson.loads(each)["traits"]) for each in (row.state_before, row.state_after))
    time = clock.from_ms(row.happened_at)
    return TraitChange(row.generation, time, author_of(row), sorted(new - old), sorted(old - new))
