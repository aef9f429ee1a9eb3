"""Reading providers and what they have."""

import functools
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import conditions
from placement.db.sql.conditions import modified_at
from placement.db.tables import inventories, providers
from placement.model.errors import ProviderNotFound
from placement.model.providers import Inventories, Inventory, Labels, Provider
from placement.model.queries import Group, ProviderQuery
from placement.service import vocabulary


def _uuid_of(provider_id: sa.ColumnElement[int]) -> sa.ScalarSelect[str]:
    relative = providers.alias()
    return sa.select(relative.c.uuid).where(relative.c.id == provider_id).scalar_subquery()


def _with_provider(table: sa.Table, *columns: Any) -> sa.Executable:
    """At least one row if the provider exists, led by its generation."""
    return (
        sa.select(providers.c.generation, *columns)
        .select_from(providers.outerjoin(table, table.c.provider_id == providers.c.id))
        .where(providers.c.uuid == sa.bindparam("uuid"))
    )


_PROVIDERS = sa.select(
    *providers.c["id", "uuid", "name", "generation"],
    _uuid_of(providers.c.parent_id),
    providers.c.root_id,
    _uuid_of(providers.c.root_id),
    modified_at(providers),
).order_by(providers.c.id)
_PROVIDER = _PROVIDERS.where(providers.c.uuid == sa.bindparam("uuid"))
_MATCHES = {
    "name": providers.c.name == sa.bindparam("name"),
    "uuid": providers.c.uuid == sa.bindparam("uuid"),
    "in_tree": providers.c.root_id == conditions.root_of(sa.bindparam("in_tree")),
}
_INVENTORIES = _with_provider(
    inventories,
    *inventories.c["resource_class", "used"],
    modified_at(inventories),
    *inventories.c["total", "reserved", "min_unit", "max_unit", "step_size", "allocation_ratio"],
)
_TRAITS, _AGGREGATES = (
    _with_provider(name.table, modified_at(providers), name)
    for name in (tables.provider_traits.c.trait, tables.provider_aggregates.c.aggregate)
)


def provider_rows(connection: sa.Connection, statement: sa.Executable, uuid: str) -> list[Any]:
    rows = connection.execute(statement, {"uuid": uuid}).all()
    if not rows:
        raise ProviderNotFound(uuid)
    return list(rows)


def provider(connection: sa.Connection, uuid: str) -> Provider:
    return Provider(*provider_rows(connection, _PROVIDER, uuid)[0])


def require_known_names(connection: sa.Connection, group: Group) -> None:
    vocabulary.require_known(connection, vocabulary.TRAITS, group.traits.names)
    vocabulary.require_known(connection, vocabulary.CLASSES, group.classes)


def find_providers(connection: sa.Connection, query: ProviderQuery) -> list[Provider]:
    require_known_names(connection, query.group)
    given = {"name": query.name, "uuid": query.uuid, "in_tree": query.group.in_tree}
    keys = {key: value for key, value in given.items() if value is not None}
    statement = _finding(query.group._replace(in_tree=None), *keys)
    rows: Sequence[Any] = connection.execute(statement, keys).all()
    return [Provider(*row) for row in rows]


@functools.lru_cache(maxsize=64)
def _finding(group: Group, *keys: str) -> sa.Executable:
    clauses = conditions.serves(providers.c.id, providers.c.root_id, group)
    return _PROVIDERS.where(*clauses, *(_MATCHES[key] for key in keys))


def inventories_of(connection: sa.Connection, uuid: str) -> Inventories:
    rows = provider_rows(connection, _INVENTORIES, uuid)
    found = Inventories(rows[0].generation, {}, {}, {})
    for _, resource_class, used, modified, *fields in rows:
        if resource_class is not None:
            found.by_class[resource_class] = Inventory(*fields)
            found.used[resource_class] = used
            found.modified_at[resource_class] = modified
    return found


def traits_of(connection: sa.Connection, uuid: str) -> Labels:
    return _labels(provider_rows(connection, _TRAITS, uuid))


def aggregates_of(connection: sa.Connection, uuid: str) -> Labels:
    return _labels(provider_rows(connection, _AGGREGATES, uuid))


def _labels(rows: list[Any]) -> Labels:
    generation, modified, _ = rows[0]
    return Labels(generation, sorted(name for _, _, name in rows if name is not None), modified)
