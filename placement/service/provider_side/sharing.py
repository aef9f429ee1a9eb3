"""Keeping the derived column `sharing` equal to the trait MISC_SHARES_VIA_AGGREGATE."""

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import conditions
from placement.model.fleet.providers import Provider
from placement.model.names import SHARES_VIA_AGGREGATE

_IS_SHARING = sa.select(
    conditions.TRAITS.on_provider(sa.bindparam("provider"), [SHARES_VIA_AGGREGATE])
)


def derived_columns(connection: sa.Connection, provider: Provider) -> dict[str, int | bool]:
    """Return the columns that a new inventory or aggregate row copies from its provider."""
    is_sharing = bool(connection.scalar(_IS_SHARING, {"provider": provider.id}))
    return {"provider_id": provider.id, "root_id": provider.root_id, "sharing": is_sharing}


def mark(connection: sa.Connection, provider: Provider, *, is_sharing: bool) -> None:
    """Set `sharing` on all of the provider's inventory and aggregate rows."""
    for table in (tables.inventories, tables.provider_aggregates):
        own = table.c.provider_id == provider.id
        connection.execute(sa.update(table).where(own), {"sharing": is_sharing})
