"""Where providers lie in their hosts: on which NUMA node, and on which PCI device."""

import functools
from collections.abc import Iterable

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import providers
from placement.model.fleet.hardware import NOWHERE, Location, locate

HARDWARE_NAME = sa.func.coalesce(providers.c.reported_name, providers.c.name)
_asked = providers.alias("asked")
_IN_TREES = sa.select(*providers.c["id", "uuid", "parent_id"], HARDWARE_NAME.label("name")).where(
    providers.c.root_id.in_(sa.select(_asked.c.root_id).where(_asked.c.uuid.in_(KEYS)))
)


def locations_of(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, Location]:
    """Return the location of each provider in the trees of these providers, by uuid."""
    rows = {row.id: row for row in rows_for(connection, _IN_TREES, uuids)}

    @functools.cache
    def location(provider_id: int) -> Location:
        row = rows[provider_id]
        return NOWHERE if row.parent_id is None else locate(row.name, location(row.parent_id))

    return {row.uuid: location(row.id) for row in rows.values()}
