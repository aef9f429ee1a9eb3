"""Finding consumers, to hunt for claims that have leaked."""

import dataclasses
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import allocations, consumers, providers
from placement.model import clock
from placement.model.claims import UNKNOWN_TYPE, Consumer, ConsumerQuery
from placement.model.errors import Invalid, NotFound
from placement.model.names import SHARES_VIA_AGGREGATE, canonical_uuid
from placement.service import cpu_ids

_root = providers.alias("root")
_HELD = (
    sa.select(
        *allocations.c["consumer_id", "resource_class", "amount"],
        providers.c.uuid,
        _root.c.uuid,
        _root.c.name,
        conditions.TRAITS.on_provider(providers.c.id, [SHARES_VIA_AGGREGATE]),
    )
    .join_from(allocations, providers, providers.c.id == allocations.c.provider_id)
    .join(_root, _root.c.id == providers.c.root_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)
_COLUMNS = [field.name for field in dataclasses.fields(Consumer) if field.name in consumers.c]


def find(
    connection: sa.Connection, query: ConsumerQuery, size: int, after: str | None
) -> list[Consumer]:
    """In the order of their uuids."""
    clauses = [*_conditions(connection, query), *([consumers.c.uuid > after] if after else [])]
    return _load(connection, clauses, size)


def get(connection: sa.Connection, uuid: str) -> Consumer:
    found = _load(connection, [consumers.c.uuid == uuid], 1)
    if not found:
        raise NotFound(f"Consumer {uuid} has no allocations.")
    return found[0]


def _conditions(connection: sa.Connection, query: ConsumerQuery) -> Iterator[conditions.Condition]:
    if query.project_id is not None:
        yield consumers.c.project_id == query.project_id
    if query.user_id is not None:
        yield consumers.c.user_id == query.user_id
    if query.consumer_type is not None:
        yield sa.func.coalesce(consumers.c.consumer_type, UNKNOWN_TYPE) == query.consumer_type
    if query.older_than is not None:
        yield consumers.c.created_at <= clock.now() - timedelta(seconds=query.older_than)
    if query.host is not None:
        members = sa.select(providers.c.id).where(
            providers.c.root_id == _root_id(connection, query.host)
        )
        on_host = sa.select(allocations.c.consumer_id).where(allocations.c.provider_id.in_(members))
        yield consumers.c.id.in_(on_host)


def _root_id(connection: sa.Connection, host: str) -> int:
    for named in (providers.c.uuid == (canonical_uuid(host) or ""), providers.c.name == host):
        if root_id := connection.scalar(sa.select(providers.c.root_id).where(named)):
            return int(root_id)
    raise Invalid(f"host: no provider has the name or uuid {host}.")


def _load(
    connection: sa.Connection, clauses: list[conditions.Condition], size: int
) -> list[Consumer]:
    page = sa.select(consumers.c.id, *consumers.c[tuple(_COLUMNS)]).where(*clauses)
    rows = connection.execute(page.order_by(consumers.c.uuid).limit(size)).all()
    found = {row[0]: _consumer(dict(zip(_COLUMNS, row[1:], strict=True))) for row in rows}
    for owner, name, amount, uuid, root_uuid, root_name, shares in rows_for(
        connection, _HELD, found
    ):
        found[owner].allocations.setdefault(uuid, {})[name] = amount
        if not shares:
            found[owner].hosts[root_uuid] = root_name
    held = cpu_ids.held_by(connection, [consumer.uuid for consumer in found.values()])
    for consumer in found.values():
        for uuid, cores in held.get(consumer.uuid, {}).items():
            consumer.cpus[uuid] = [cpu for core in cores for cpu in core]
    return list(found.values())


def _consumer(values: dict[str, Any]) -> Consumer:
    values["expires_at"] = values["expires_at"] and clock.from_ms(values["expires_at"])
    return Consumer(**values)
