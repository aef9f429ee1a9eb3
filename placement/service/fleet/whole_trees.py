"""Trees with all that their providers have."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.search.cache import joined
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import inventories, providers
from placement.model.fleet import Holding, Member, TreeQuery, WholeTree
from placement.model.providers import Inventory
from placement.model.states import Status
from placement.service import statuses
from placement.service.fleet import cpus, roots

_MEMBERS = statuses.WITH_STATE.add_columns(
    *providers.c["name", "generation"],
    joined(tables.provider_traits, "trait"),
    joined(tables.provider_aggregates, "aggregate"),
).where(providers.c.root_id.in_(KEYS))
_INVENTORIES = sa.select(
    *inventories.c["provider_id", "resource_class", "used"],
    *inventories.c["total", "reserved", "min_unit", "max_unit", "step_size", "allocation_ratio"],
).where(inventories.c.root_id.in_(KEYS))


def find(
    connection: sa.Connection, query: TreeQuery, size: int, after: str | None
) -> list[WholeTree]:
    page = roots.find(connection, query, size, after)
    ids = [root.id for root in page]
    holdings, cpus_of = _holdings(connection, ids), cpus.of_trees(connection, ids)
    children: dict[int | None, list[Any]] = defaultdict(list)
    for row in sorted(rows_for(connection, _MEMBERS, ids), key=lambda row: row[-4]):
        children[row.parent_id].append(row)

    def descend(row: Any, parent_uuid: str | None, above: Status | None) -> Iterator[Member]:
        own_id, uuid, *_, name, generation, traits, aggregates = row
        status = statuses.beneath(row, above)
        yield Member(
            uuid,
            name,
            parent_uuid,
            generation,
            holdings[own_id],
            _names(traits),
            _names(aggregates),
            status,
            cpus_of.get(own_id),
        )
        for child in children.get(own_id, ()):
            yield from descend(child, uuid, status)

    tops = {row.id: row for row in children[None]}
    return [WholeTree(root, list(descend(tops[root.id], None, None))) for root in page]


def _holdings(connection: sa.Connection, root_ids: list[int]) -> dict[int, dict[str, Holding]]:
    # Fleets are uniform, so most inventories are equal to many others.
    inventory = functools.cache(Inventory)
    found: dict[int, dict[str, Holding]] = defaultdict(dict)
    for provider_id, name, used, *fields in rows_for(connection, _INVENTORIES, root_ids):
        found[provider_id][name] = Holding(inventory(*fields), used)
    return found


def _names(text: str | None) -> list[str]:
    return sorted(text.split(",")) if text else []
