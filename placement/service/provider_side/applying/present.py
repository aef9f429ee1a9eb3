"""What the described providers have now, read in bulk."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import availability
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import pool_hosts, pools, providers
from placement.model.descriptions.applying import Contents, Cpus, ProviderSpec
from placement.model.fleet.cpus import cores_of
from placement.model.fleet.providers import INVENTORY_FIELDS, Inventory
from placement.model.fleet.states import Switch
from placement.service.provider_side.applying import fleet_records
from placement.service.reads import trait_history

_parent = providers.alias("parent")
_NAMED = (
    sa.select(*providers.c["id", "name", "uuid", "root_id"], _parent.c.name)
    .outerjoin_from(providers, _parent, _parent.c.id == providers.c.parent_id)
    .where(providers.c.name.in_(KEYS))
)
_TRAIT_CHANGES = trait_history.CHANGES.where(tables.events.c.provider_id.in_(KEYS))
_POOL_AGGREGATES = (
    sa.select(pool_hosts.c.host, pools.c.aggregate)
    .join_from(pool_hosts, pools)
    .where(pool_hosts.c.host.in_(KEYS))
)


@dataclass(frozen=True, slots=True)
class Present:
    """A provider as it is stored now. `parent` is a name."""

    uuid: str
    root_id: int
    parent: str | None
    contents: Contents
    record: Contents = fleet_records.EMPTY  # what fleet files last said of it
    once_removed: frozenset[str] = frozenset()  # traits, by its history, if it has no record


NOTHING = Present("", 0, None, Contents(frozenset(), frozenset(), frozenset(), Cpus(), Switch()))


def load(connection: sa.Connection, names: Collection[str]) -> dict[str, Present]:
    """Return those of the named providers that exist, by name."""
    rows = rows_for(connection, _NAMED, names)

    def owned(table: sa.Table, *columns: str, only: Sequence[Any] = ()) -> dict[int, list[Any]]:
        owner = table.c.provider_id
        statement = sa.select(owner, *table.c[columns]).where(owner.in_(KEYS), *only)
        by_provider = defaultdict(list)
        for row in rows_for(connection, statement, (row.id for row in rows)):
            by_provider[row[0]].append(row)
        return by_provider

    inventories = owned(tables.inventories, "resource_class", *INVENTORY_FIELDS)
    traits = owned(tables.provider_traits, "trait")
    aggregates = owned(tables.provider_aggregates, "aggregate")
    cpus = owned(tables.cpus, "cpu", "core", "reserved", only=[availability.CPU_IS_LISTED])
    states = owned(tables.provider_states, "enabled", "reasons")
    records = owned(tables.fleet_records, "record")
    removed = defaultdict[int, set[str]](set)
    for change in rows_for(connection, _TRAIT_CHANGES, (e.id for e in rows if e.id not in records)):
        removed[change.provider_id].update(trait_history.change_of(change).removed)
    found = {}
    for key, name, uuid, root_id, parent in rows:
        contents = Contents(
            frozenset((kind, Inventory(*values)) for _, kind, *values in inventories[key]),
            frozenset(row.trait for row in traits[key]),
            frozenset(row.aggregate for row in aggregates[key]),
            _cpus(cpus[key]),
            next((_switch(row) for row in states[key]), Switch()),
        )
        record = next((fleet_records.parse(row.record) for row in records[key]), NOTHING.record)
        found[name] = Present(uuid, root_id, parent, contents, record, frozenset(removed[key]))
    return found


def with_pools(connection: sa.Connection, described: Sequence[ProviderSpec]) -> list[ProviderSpec]:
    """Return the descriptions, each host's with the aggregate of the pool that names it."""
    hosts = [each.name for each in described if each.parent is None]
    of_host = dict(map(tuple, rows_for(connection, _POOL_AGGREGATES, hosts)))
    return [
        dataclasses.replace(each, pool=of_host[each.name]) if each.name in of_host else each
        for each in described
    ]


def _switch(row: Any) -> Switch:
    """Return the switch as a description gives it: if it is disabled, it has some reason."""
    switch = Switch.from_stored(row.enabled, row.reasons)
    return switch._replace(reasons=switch.causes or switch.reasons)


def _cpus(rows: list[Any]) -> Cpus:
    """Return the CPUs as a description gives them, which cannot say that one is offline."""
    return Cpus.of_cores(cores_of(rows), (row.cpu for row in rows if row.reserved))
