"""Reading the history of a provider's traits."""

from typing import Any

import sqlalchemy as sa

from placement.db.tables import trait_history as history
from placement.model import clock
from placement.model.trait_changes import Author, TraitChange
from placement.service import catalog


def newest_first(provider_id: int) -> sa.Select[Any]:
    own = history.c.provider_id == provider_id
    return sa.select(history).where(own).order_by(history.c.generation.desc())


def page(
    connection: sa.Connection, uuid: str, kept: int, size: int, before: int | None
) -> list[TraitChange]:
    """Of the `kept` newest changes, up to `size` that led to a generation below `before`."""
    newest = newest_first(catalog.provider(connection, uuid).id).limit(kept).subquery()
    statement = sa.select(newest).order_by(newest.c.generation.desc()).limit(size)
    if before is not None:
        statement = statement.where(newest.c.generation < before)
    return [change_of(row) for row in connection.execute(statement)]


def change_of(row: Any) -> TraitChange:
    author = Author(row.user_id, row.project_id, row.request_id)
    changed_at = clock.from_ms(row.changed_at)
    return TraitChange(row.generation, changed_at, author, row.added.split(), row.removed.split())
