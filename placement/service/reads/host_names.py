"""Telling which of a request's `hosts` do not exist."""

from collections.abc import Set

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import providers

_ROOTS_NAMED = sa.select(providers.c.name).where(
    providers.c.name.in_(KEYS), providers.c.id == providers.c.root_id
)


def unknown(connection: sa.Connection, names: Set[str]) -> list[str]:
    """Return the names that no root has, in order."""
    return sorted(names - {name for (name,) in rows_for(connection, _ROOTS_NAMED, sorted(names))})
