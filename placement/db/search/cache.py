"""A worker's caches of trees, and of each tree's totals by class.

Every write to what is cached gives its tree a new revision. An entry is used only if it has the
revision that the request has just read, so nothing needs to be invalidated. Status and heartbeats
are not cached: each request reads them.
"""

import functools
import math
import sys
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, batches
from placement.db.sql.dialects import as_real, as_text
from placement.db.tables import inventories, providers, trees
from placement.model.hardware import NOWHERE, locate
from placement.model.names import NUMA_ROOT
from placement.model.trees import InventoryState, ProviderNode, Tree


def concatenated(table: sa.Table, *names: str) -> sa.ScalarSelect[str]:
    """Return a correlated subquery for a provider's rows in `table`, as one text.

    Spaces separate the named columns, and commas the rows.
    """
    row = as_text(*(table.c[name] for name in names), separator=" ")
    rows = sa.select(sa.func.aggregate_strings(row, ","))
    return rows.where(table.c.provider_id == providers.c.id).scalar_subquery()


# The columns that `trees_of` reads. One statement, so a tree and its revision always agree.
PROVIDER_ROWS = sa.select(
    *providers.c["id", "uuid", "name", "parent_id", "root_id"],
    concatenated(tables.provider_traits, "trait"),
    concatenated(tables.provider_aggregates, "aggregate"),
    concatenated(
        inventories, "resource_class", "capacity", "used", "min_unit", "max_unit", "step_size"
    ),
    providers.c.reported_name,
    sa.select(trees.c.revision).where(trees.c.id == providers.c.id).scalar_subquery(),
)
_OF_TREES = Prepared(PROVIDER_ROWS.where(providers.c.root_id.in_(KEYS)))

# An inventory can be overfull, and an imported one can have a capacity below zero.
_free, _capacity = (
    sa.case((each >= conditions.ONE, each), else_=0)
    for each in (conditions.free(inventories), inventories.c.capacity)
)
_is_numa_node = conditions.TRAITS.on_provider(inventories.c.provider_id, [NUMA_ROOT])
_SUMS = Prepared(
    sa.select(
        sa.select(trees.c.revision).where(trees.c.id == inventories.c.root_id).scalar_subquery(),
        *inventories.c["root_id", "resource_class"],
        sa.func.sum(as_real(_free)),
        sa.func.sum(as_real(_capacity)),
        sa.func.max(_free),
        sa.func.max(_capacity),
        sa.func.min(sa.case((_is_numa_node, 1), else_=0)),
    )
    .where(inventories.c.root_id.in_(KEYS))
    .group_by(*inventories.c["root_id", "resource_class"])
)


class Room(NamedTuple):
    """An amount of one class in a tree: the sum, and the most on any one NUMA node."""

    in_all: float
    on_one_numa_node: float  # infinite if a provider other than a NUMA node has some


class Total(NamedTuple):
    free: Room
    capacity: Room


class Totals(dict[str, Total]):
    """A tree's totals by class.

    Trees with equal totals share one instance (interning). It compares by identity, so that it can
    be a dictionary key.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__


class TreeCache:
    """An LRU cache of trees by root id, which holds at most `most_providers` providers."""

    def __init__(self, most_providers: int) -> None:
        self.totals = TotalsCache()
        self._spare = most_providers  # how many more providers fit
        self._trees: OrderedDict[int, Tree] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, connection: sa.Connection, revisions: Mapping[int, int]) -> dict[int, Tree]:
        """Return the trees by root id, loading in bulk those not cached at their `revisions`.

        A tree that is loaded may be newer than its revision. One that has gone is left out.
        """
        found = {}
        with self._lock:
            for root_id, revision in revisions.items():
                tree = self._trees.get(root_id)
                if tree is not None and tree.revision == revision:
                    self._trees.move_to_end(root_id)
                    found[root_id] = tree
        if len(found) == len(revisions):
            return found
        for missing in batches(sorted(revisions.keys() - found.keys())):
            for tree in trees_of(_OF_TREES.rows_for(connection, missing)):
                found[tree.root.id] = self._store(tree)
        return {root_id: found[root_id] for root_id in revisions if root_id in found}

    def _store(self, tree: Tree) -> Tree:
        """Cache the tree and return it, evicting the least recently used trees to make room."""
        with self._lock:
            if outdated := self._trees.pop(tree.root.id, None):
                self._spare += len(outdated.providers)
            self._trees[tree.root.id] = tree
            self._spare -= len(tree.providers)
            while self._spare < 0:
                self._spare += len(self._trees.popitem(last=False)[1].providers)
        return tree


class TotalsCache:
    """A cache of each tree's totals. It is unbounded, as a ranking needs every (small) entry."""

    def __init__(self) -> None:
        self._revisions: dict[int, int] = {}
        self._totals: dict[int, Totals] = {}
        self._lock = threading.Lock()

    def get(
        self, connection: sa.Connection, revisions: Mapping[int, int], *, is_every_tree: bool
    ) -> dict[int, Totals]:
        """Return the totals by root id, at `revisions` or as they have become since.

        `is_every_tree` says that `revisions` covers the fleet, so other entries are dropped.
        """
        with self._lock:
            known, totals = self._revisions, self._totals
            found = {
                root: totals[root] for root, rev in revisions.items() if known.get(root) == rev
            }
        loaded, newer = _load_totals(connection, sorted(revisions.keys() - found.keys()))
        with self._lock:
            totals |= loaded
            known |= {root_id: newer.get(root_id, revisions[root_id]) for root_id in loaded}
            if is_every_tree and len(known) > len(revisions):
                for gone in known.keys() - revisions.keys():
                    del known[gone], totals[gone]
        return found | loaded


def trees_of(rows: Iterable[Any]) -> Iterator[Tree]:
    """Return the trees that rows of PROVIDER_ROWS form, less providers with no parent row."""
    children: dict[int | None, list[Any]] = defaultdict(list)
    for row in sorted(rows):
        children[row[3]].append(row)

    def descend(row: Any, parent: ProviderNode | None) -> Iterator[ProviderNode]:
        own_id, uuid, name, _, root_id, traits, aggregates, inventory_text, reported_name, _ = row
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
        )
        yield provider
        for child in children.get(own_id, ()):
            yield from descend(child, provider)

    return (Tree(root[-1], tuple(descend(root, None))) for root in children[None])


# Fleets are uniform, so most providers can share these parsed values with many others.
@functools.lru_cache(maxsize=2048)
def _parse_inventories(text: str | None) -> dict[str, InventoryState]:
    rows = (row.split() for row in text.split(",")) if text else ()
    return {sys.intern(name): InventoryState(*map(int, numbers)) for name, *numbers in rows}


@functools.lru_cache(maxsize=512)
def _parse_names(text: str | None) -> frozenset[str]:
    return frozenset(map(sys.intern, text.split(",")) if text else ())


def _load_totals(
    connection: sa.Connection, root_ids: list[int]
) -> tuple[dict[int, Totals], dict[int, int]]:
    """Return the trees' totals, and the revisions at which they were summed, both by root id."""
    rows, revisions = defaultdict(list), {}
    for revision, root_id, *sums in _SUMS.rows_for(connection, root_ids):
        revisions[root_id] = revision
        rows[root_id].append(tuple(sums))
    return {root_id: _interned_totals(*sorted(rows[root_id])) for root_id in root_ids}, revisions


@functools.lru_cache(maxsize=4096)
def _interned_totals(*rows: tuple[Any, ...]) -> Totals:
    return Totals({sys.intern(name): _total(*map(float, numbers)) for name, *numbers in rows})


def _total(
    free: float, capacity: float, most_free: float, most: float, on_numa_nodes: float
) -> Total:
    if not on_numa_nodes:
        most_free = most = math.inf
    return Total(Room(free, most_free), Room(capacity, most))
