"""Reading who holds what."""

from typing import Any

import sqlalchemy as sa

from placement.db.tables import allocations, consumers, providers
from placement.model.claims import (
    UNKNOWN_TYPE,
    ConsumerAllocations,
    ProviderAllocations,
    Share,
    Usage,
)
from placement.service import catalog

_ALLOCATION = allocations.c["resource_class", "amount", "created_at"]
_OF_CONSUMER = (
    sa.select(
        *providers.c["uuid", "generation"],
        *_ALLOCATION,
        *consumers.c["project_id", "user_id", "consumer_type", "generation"],
    )
    .select_from(consumers.join(allocations))
    .join(providers, providers.c.id == allocations.c.provider_id)
    .where(consumers.c.uuid == sa.bindparam("uuid"))
)
_OF_PROVIDER = (
    sa.select(*consumers.c["uuid", "generation"], *_ALLOCATION, providers.c.generation)
    .select_from(providers)
    .outerjoin(allocations, allocations.c.provider_id == providers.c.id)
    .outerjoin(consumers, consumers.c.id == allocations.c.consumer_id)
    .where(providers.c.uuid == sa.bindparam("uuid"))
)


def of_consumer(connection: sa.Connection, uuid: str) -> ConsumerAllocations | None:
    rows = list(connection.execute(_OF_CONSUMER, {"uuid": uuid}).all())
    if not rows:
        return None
    project_id, user_id, consumer_type, generation = rows[0][5:]
    modified_at = max(row.created_at for row in rows)
    return ConsumerAllocations(
        project_id, user_id, consumer_type, generation, _shares(rows), modified_at
    )


def of_provider(connection: sa.Connection, uuid: str) -> ProviderAllocations:
    rows = catalog.provider_rows(connection, _OF_PROVIDER, uuid)
    if rows[0].uuid is None:
        return ProviderAllocations(rows[0][-1], {}, None)
    return ProviderAllocations(rows[0][-1], _shares(rows), max(row[4] for row in rows))


def _shares(rows: list[Any]) -> dict[str, Share]:
    shares: dict[str, Share] = {}
    for uuid, generation, resource_class, amount, *_ in rows:
        if uuid not in shares:
            shares[uuid] = Share(generation, {})
        shares[uuid].resources[resource_class] = amount
    return shares


def usage_by_type(
    connection: sa.Connection, project_id: str, user_id: str | None = None
) -> dict[str, Usage]:
    owned = [consumers.c.project_id == project_id]
    if user_id is not None:
        owned.append(consumers.c.user_id == user_id)
    kind = consumers.c.consumer_type
    counts = sa.select(kind, sa.func.count()).where(*owned).group_by(kind)
    usages = {name or UNKNOWN_TYPE: Usage(count, {}) for name, count in connection.execute(counts)}
    sums = (
        sa.select(kind, allocations.c.resource_class, sa.func.sum(allocations.c.amount))
        .select_from(consumers.join(allocations))
        .where(*owned)
        .group_by(kind, allocations.c.resource_class)
    )
    for name, resource_class, amount in connection.execute(sums):
        usages[name or UNKNOWN_TYPE].resources[resource_class] = int(amount)
    return usages
