"""Reading pages of trees: as a few sums each, or with all that their providers have.

A page has up to `size` trees whose roots' names follow `after` (keyset pagination).
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from placement.db import tables
from placement.db.search.cache import TreeCache
from placement.db.search.domains import DOMAIN_OF_ROOT
from placement.db.search.tally import POOL_OF_ROOT
from placement.db.sql import availability, conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import as_text
from placement.db.sql.text_search import contains_in_any_case
from placement.db.tables import consumers, cpus, inventories, pools, providers, trees
from placement.model.errors import UnknownName
from placement.model.fleet.hardware import DeviceKind
from placement.model.fleet.overview import (
    Cpus,
    InventoryUsage,
    Member,
    Root,
    Sum,
    TreeQuery,
    TreeSummary,
    WholeTree,
)
from placement.model.fleet.providers import INVENTORY_FIELDS, Inventory
from placement.model.names import COMPUTE_STATUS_DISABLED, SHARES_VIA_AGGREGATE
from placement.model.search.totals import by_class
from placement.model.search.trees import ProviderNode
from placement.service.reads import maintenance, topology
from placement.service.reads.cpus import layout_of
from placement.service.reads.providers import WITH_STATE, own_statuses, status_beneath


class _Thread(NamedTuple):
    cpu: int
    core: int
    reserved: int
    missing: int
    is_listed: int


def _listed(*columns: sa.ColumnElement[int]) -> sa.ColumnElement[str]:
    """Return an aggregate of rows as one text: spaces between columns, commas between rows."""
    return sa.func.aggregate_strings(as_text(*columns, separator=" "), ",")


_ROOTS = (
    sa.select(*providers.c["id", "uuid", "name"], POOL_OF_ROOT, DOMAIN_OF_ROOT)
    .where(providers.c.id == providers.c.root_id)
    .order_by(providers.c.name)
)
_member = providers.alias("member")

_REVISIONS = sa.select(*trees.c["id", "tree_revision"]).where(trees.c.id.in_(KEYS))
_OF_ROOTS = WITH_STATE.add_columns(
    conditions.TRAITS.on_provider(providers.c.id, [SHARES_VIA_AGGREGATE]).label("is_sharing"),
    sa.select(trees.c.totals).where(trees.c.id == providers.c.id).scalar_subquery().label("totals"),
).where(providers.c.id.in_(KEYS))
_MARKED = sa.select(*tables.provider_traits.c["provider_id", "root_id"]).where(
    tables.provider_traits.c.trait == COMPUTE_STATUS_DISABLED,
    tables.provider_traits.c.root_id.in_(KEYS),
)
_WITHHELD_PARTS = (
    sa.select(*providers.c["id", "root_id"])
    .join_from(providers, tables.provider_states)
    .where(providers.c.root_id.in_(KEYS), tables.provider_states.c.is_root == sa.false())
    .where(availability.is_out_of_service(tables.provider_states))
)

_gpu_record = sa.select(tables.reports.c.record).where(
    tables.reports.c.provider_id == providers.c.id,
    providers.c.reported_name.contains(f":{DeviceKind.GPU}:"),
)
_MEMBERS = WITH_STATE.add_columns(
    _gpu_record.scalar_subquery(), *providers.c["name", "generation"]
).where(providers.c.root_id.in_(KEYS))
_INVENTORIES = sa.select(*inventories.c["provider_id", "resource_class", *INVENTORY_FIELDS]).where(
    inventories.c.root_id.in_(KEYS)
)

# CPUs are read as text, since a row for each CPU is far too slow.
_own = cpus.c.provider_id == providers.c.id
_of_trees = providers.c.root_id.in_(KEYS)
_flags = (
    sa.cast(each, sa.Integer)
    for each in (*cpus.c["reserved", "missing"], availability.CPU_IS_LISTED)
)
_threads = sa.select(_listed(cpus.c.cpu, cpus.c.core, *_flags))
_LAYOUTS = sa.select(providers.c.id, _threads.where(_own).scalar_subquery()).where(_of_trees)
_holder = sa.select(consumers.c.uuid).where(consumers.c.id == cpus.c.consumer_id)
_ASSIGNED = (
    sa.select(cpus.c.provider_id, _holder.scalar_subquery(), _listed(cpus.c.cpu))
    .where(cpus.c.provider_id.in_(sa.select(providers.c.id).where(_of_trees)))
    .where(cpus.c.consumer_id + 0 > 0)  # `+ 0` avoids its index, which spans the whole fleet
    .group_by(cpus.c.provider_id, cpus.c.consumer_id)
)


def find_summaries(
    connection: sa.Connection, query: TreeQuery, size: int, after: str | None
) -> list[TreeSummary]:
    """Return a page of trees, each with its root's status and its capacity and usage by class."""
    page = _find_roots(connection, query, size, after)
    ids = [root.id for root in page]
    rows = {row.id: row for row in rows_for(connection, _OF_ROOTS, ids)}
    windows = maintenance.of_roots(connection, ids)
    found = {
        root.id: TreeSummary(
            root,
            bool(row.is_sharing),
            status_beneath(row, None, windows),
            {
                name: Sum(e.capacity, e.used, e.booked, e.free)
                for name, e in by_class(orjson.loads(row.totals)).items()
            },
            Counter(),
        )
        for root in page
        for row in [rows[root.id]]
    }
    out = (row for each in (_MARKED, _WITHHELD_PARTS) for row in rows_for(connection, each, ids))
    root_of = {own_id: root_id for own_id, root_id in out if own_id != root_id}
    for own_id, status in own_statuses(connection, root_of).items():
        found[root_of[own_id]].parts_out_of_service[status.own_outage] += 1
    return list(found.values())


def find_whole_trees(
    connection: sa.Connection, cache: TreeCache, query: TreeQuery, size: int, after: str | None
) -> list[WholeTree]:
    """Return a page of trees, each with its providers in depth-first order, siblings by name."""
    page = _find_roots(connection, query, size, after)
    ids = [root.id for root in page]
    loaded = cache.get(connection, dict(map(tuple, rows_for(connection, _REVISIONS, ids))))
    nodes = {each.id: each for tree in loaded.values() for each in tree.providers}
    inventories_of = _inventories_of_trees(connection, ids, nodes)
    cpus_of = _cpus_of_trees(connection, ids)
    windows = maintenance.of_roots(connection, ids)
    children: dict[int | None, list[Any]] = defaultdict(list)
    for row in sorted(rows_for(connection, _MEMBERS, ids), key=lambda row: row[-2]):
        children[row.parent_id].append(row)

    def descend(row: Any, parent: Member | None) -> Iterator[Member]:
        own_id, uuid, *_, record, name, generation = row
        node = nodes[own_id]
        member = Member(
            uuid,
            name,
            parent.uuid if parent else None,
            generation,
            inventories_of[own_id],
            sorted(node.traits),
            sorted(node.aggregates),
            status_beneath(row, parent.status if parent else None, windows),
            cpus_of.get(own_id),
            node.location,
            orjson.loads(record)["gpu_ids"] if record else (),
        )
        yield member
        for child in children.get(own_id, ()):
            yield from descend(child, member)

    roots = {row.id: row for row in children[None]}
    return [WholeTree(root, list(descend(roots[root.id], None))) for root in page]


def _find_roots(
    connection: sa.Connection, query: TreeQuery, size: int, after: str | None
) -> list[Root]:
    """Return the roots of a page, in the order of their names."""
    pool = sa.select(pools.c.name).where(pools.c.name == query.pool)
    if query.pool is not None and connection.scalar(pool) is None:
        raise UnknownName("pool", [query.pool], "pool")
    page = _ROOTS.where(*_conditions(query, after)).limit(size)
    if query.domain is not None:
        page = page.where(providers.c.name.in_(topology.hosts_in(connection, query.domain)))
    return [Root._make(row) for row in connection.execute(page).all()]


def _conditions(query: TreeQuery, after: str | None) -> Iterator[conditions.Condition]:
    if after is not None:
        yield providers.c.name > after
    if query.names:
        yield providers.c.name.in_(query.names)
    if query.in_tree is not None:
        yield providers.c.id == conditions.root_of(query.in_tree)
    if query.pool is not None:
        yield POOL_OF_ROOT.in_([query.pool])
    if query.search:
        is_match = contains_in_any_case(_member.c.name, query.search)
        yield conditions.probe(_member, _member.c.root_id == providers.c.id, is_match)


def _inventories_of_trees(
    connection: sa.Connection, root_ids: list[int], nodes: dict[int, ProviderNode]
) -> dict[int, dict[str, InventoryUsage]]:
    """Return the trees' inventories with their usage, by provider id and class."""
    # Fleets are uniform, so most inventories are equal to many others.
    inventory = functools.cache(Inventory)
    found: dict[int, dict[str, InventoryUsage]] = defaultdict(dict)
    for provider_id, name, *fields in rows_for(connection, _INVENTORIES, root_ids):
        state = nodes[provider_id].inventories[name]
        amounts = state.capacity, state.used, state.held, state.free
        found[provider_id][name] = InventoryUsage(inventory(*fields), *amounts)
    return found


def _cpus_of_trees(connection: sa.Connection, root_ids: list[int]) -> dict[int, Cpus]:
    """Return the CPUs of those of the trees' providers that record their ids, by provider id."""
    layout = functools.cache(_parse_layout)
    rows = rows_for(connection, _LAYOUTS, root_ids)
    found = {provider_id: Cpus(*layout(text), {}) for provider_id, text in rows if text}
    for provider_id, consumer, ids in rows_for(connection, _ASSIGNED, root_ids):
        found[provider_id].assigned[consumer] = [*map(int, ids.split(","))]
    return found


def _parse_layout(text: str) -> tuple[list[list[int]], list[int], list[int]]:
    """Return the cores, the reserved CPUs and the offline CPUs in a text from _LAYOUTS."""
    return layout_of(sorted(_Thread(*map(int, each.split())) for each in text.split(",")))
