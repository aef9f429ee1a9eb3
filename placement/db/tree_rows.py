"""Reading whole trees, one row for each provider."""

import dataclasses
import functools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.sql.batches import KEYS, batches
from placement.db.sql.conditions import ONE
from placement.db.sql.dialects import ByEngine, as_text
from placement.db.tables import cpus, inventories, pools, providers, trees
from placement.model.fleet.cpus import PCPU, FreeCores
from placement.model.fleet.hardware import NOWHERE, locate, parse_distances
from placement.model.search.trees import InventoryState, ProviderNode, Tree


def concatenated(table: sa.Table, *columns: str | sa.ColumnElement[Any]) -> sa.ScalarSelect[str]:
    """Return a correlated subquery for a provider's rows in `table`, as one text.

    Spaces separate the columns, and commas the rows.
    """
    row = as_text(
        *(table.c[each] if isinstance(each, str) else each for each in columns), separator=" "
    )
    rows = sa.select(sa.func.aggregate_strings(row, ","))
    rows = rows.with_hint(table, "FORCE INDEX (PRIMARY)", "mysql")  # it would scan an empty table
    return rows.where(table.c.provider_id == providers.c.id).scalar_subquery()


_FREE, _HELD, _RESERVED, _OFFLINE = "free", "held", "reserved", "offline"
_CPU_STATE = sa.case(
    (cpus.c.missing, sa.literal_column(f"'{_OFFLINE}'", sa.String)),
    (cpus.c.reserved, sa.literal_column(f"'{_RESERVED}'", sa.String)),
    (cpus.c.consumer_id.is_not(None), sa.literal_column(f"'{_HELD}'", sa.String)),
    else_=sa.literal_column(f"'{_FREE}'", sa.String),
)
_aggregates = sa.select(sa.func.aggregate_strings(pools.c.aggregate, ","))
_OF_FULL_CORE_POOLS = _aggregates.where(pools.c.full_cores_only == sa.true()).scalar_subquery()
_UNIT_RULES = "min_unit", "max_unit", "step_size"
# The columns that `_trees_of` reads. One statement, so a tree and its revision always agree.
_PROVIDER_ROWS = sa.select(
    *providers.c["id", "uuid", "name", "parent_id", "root_id"],
    concatenated(tables.provider_traits, "trait"),
    concatenated(tables.provider_aggregates, "aggregate"),
    concatenated(inventories, "resource_class", "held", "capacity", "used", *_UNIT_RULES),
    providers.c.reported_name,
    *providers.c["distances", "memory_group"],
    concatenated(cpus, "cpu", "core", sa.func.coalesce(cpus.c.cache, -ONE), _CPU_STATE),
    sa.case((providers.c.parent_id.is_(None), _OF_FULL_CORE_POOLS)),
    sa.select(trees.c.tree_revision).where(trees.c.id == providers.c.id).scalar_subquery(),
)
_OF_TREES = Prepared(_PROVIDER_ROWS.where(providers.c.root_id.in_(KEYS)))
_named = providers.alias("named")
_roots = sa.select(_named.c.root_id).where(_named.c.uuid.in_(KEYS)).scalar_subquery()
# As an array, so that PostgreSQL cannot make a join of it that reads every provider.
_in_roots = providers.c.root_id == sa.any_(sa.func.array(_roots))
_AROUND = Prepared(_PROVIDER_ROWS.where(ByEngine(_in_roots, providers.c.root_id.in_(_roots))))


def load_trees(connection: sa.Connection, root_ids: Iterable[int]) -> Iterator[Tree]:
    """Yield the trees as they are now, reading a batch at a time. One that has gone is left out."""
    for some in batches(root_ids):
        yield from _trees_of(_OF_TREES.rows_for(connection, some))


def load_trees_around(connection: sa.Connection, provider_uuids: Iterable[str]) -> dict[int, Tree]:
    """Return, by root id, the trees that these providers are in."""
    each_batch = (_AROUND.rows_for(connection, some) for some in batches(provider_uuids))
    return {tree.root.id: tree for rows in each_batch for tree in _trees_of(rows)}


def _trees_of(rows: Iterable[Any]) -> Iterator[Tree]:
    """Return the trees that rows of _PROVIDER_ROWS form, less providers with no parent row."""
    children: dict[int | None, list[Any]] = defaultdict(list)
    for row in sorted(rows):
        children[row[3]].append(row)

    def descend(row: Any, parent: ProviderNode | None, full_cores: bool) -> Iterator[ProviderNode]:
        own_id, uuid, name, _, root_id, traits, aggregates, inventory_text, *rest = row
        reported_name, distances, memory_group, cpu_text, full_core_pools, _ = rest
        provider = ProviderNode(
            id=own_id,
            uuid=uuid,
            name=name,
            parent_uuid=parent.uuid if parent else None,
            root_id=root_id,
            lineage=(*parent.lineage, own_id) if parent else (own_id,),
            traits=_parse_names(traits),
            aggregates=_parse_names(aggregates),
            inventories=_parse_inventories(inventory_text),
            location=locate(reported_name or name, parent.location) if parent else NOWHERE,
            cores=cpu_text and _parse_cores(cpu_text),
            distances=distances and parse_distances(distances),
            memory_group=memory_group,
        )
        if full_core_pools:
            full_cores = not provider.aggregates.isdisjoint(_parse_names(full_core_pools))
        if full_cores and provider.cores and (pcpu := provider.inventories.get(PCPU)):
            pcpu = dataclasses.replace(pcpu, full_cores=provider.cores)
            provider.inventories = {**provider.inventories, PCPU: pcpu}
        yield provider
        for child in children.get(own_id, ()):
            yield from descend(child, provider, full_cores)

    return (Tree(root[-1], tuple(descend(root, None, False))) for root in children[None])


# Fleets are uniform, so most providers can share these parsed values with many others.
@functools.lru_cache(maxsize=2048)
def _parse_inventories(text: str | None) -> dict[str, InventoryState]:
    rows = (row.split() for row in text.split(",")) if text else ()
    return {
        sys.intern(name): InventoryState(
            int(capacity), int(used), int(least), int(most), int(step), None, int(held)
        )
        for name, held, capacity, used, least, most, step in rows
    }


@functools.lru_cache(maxsize=512)
def _parse_cores(text: str) -> FreeCores:
    rows = map(str.split, text.split(","))
    return FreeCores.of(
        (int(cpu), int(core), int(cache), state == _RESERVED, state == _HELD)
        for cpu, core, cache, state in rows
        if state != _OFFLINE
    )


@functools.lru_cache(maxsize=512)
def _parse_names(text: str | None) -> frozenset[str]:
    return frozenset(map(sys.intern, text.split(",")) if text else ())
