"""What is copied onto, or summed up in, a provider's own rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import inventories
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.providers import Inventory
from placement.service.verifying.differences import Difference, wrong_value
from placement.service.verifying.lineage import Member

_INVENTORIES = sa.select(inventories, conditions.allocated(inventories).label("allocated")).where(
    inventories.c.provider_id.in_(KEYS)
)


def check(connection: sa.Connection, some: Mapping[int, Member]) -> Iterator[Difference]:
    yield from _sums(connection, some)
    for table in (inventories, tables.provider_traits, tables.provider_aggregates):
        yield from _copies(connection, table, some)


def _sums(connection: sa.Connection, some: Mapping[int, Member]) -> Iterator[Difference]:
    for row in rows_for(connection, _INVENTORIES, some):
        inventory = Inventory(row.total, row.reserved, allocation_ratio=row.allocation_ratio)
        for name, due in (("used", int(row.allocated)), ("capacity", inventory.capacity)):
            if (stored := getattr(row, name)) != due:
                yield wrong_value(
                    f"{some[row.provider_id].name}, {row.resource_class}",
                    inventories.c[name],
                    stored,
                    due,
                    inventories.c.provider_id == row.provider_id,
                    inventories.c.resource_class == row.resource_class,
                )


def _copies(
    connection: sa.Connection, table: sa.Table, some: Mapping[int, Member]
) -> Iterator[Difference]:
    columns = [column for column in table.c if column.name in ("root_id", "sharing")]
    shares = conditions.TRAITS.on_provider(table.c.provider_id, [SHARES_VIA_AGGREGATE])
    copies = sa.select(table.c.provider_id, shares, *columns).distinct()
    rows = rows_for(connection, copies.where(table.c.provider_id.in_(KEYS)), some)
    for provider_id, is_sharing, *values in rows:
        member = some[provider_id]
        dues: dict[str, Any] = {"root_id": member.root_id, "sharing": bool(is_sharing)}
        for column, stored in zip(columns, values, strict=True):
            if (due := dues[column.name]) not in (None, stored):
                own = table.c.provider_id == provider_id
                yield wrong_value(member.name, column, stored, due, own)
