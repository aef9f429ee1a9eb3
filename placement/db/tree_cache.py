"""Trees loaded in bulk, and kept for as long as their revision stands."""

import functools
import sys
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.batches import KEYS, batches
from placement.db.dialects import as_text
from placement.db.prepared import Prepared
from placement.db.tables import inventories, providers, trees
from placement.db.tree_totals import TotalsCache
from placement.model.trees import Node, Stock, Tree


def joined(table: sa.Table, *names: str) -> sa.ScalarSelect[str]:
    """A provider's rows in another table, as one text."""
    row = as_text(*(table.c[name] for name in names), separator=" ")
    rows = sa.select(sa.func.aggregate_strings(row, ","))
    return rows.where(table.c.provider_id == providers.c.id).scalar_subquery()


# One statement, so that a tree and its revision are of one moment.
_PROVIDERS = Prepared(
    sa.select(
        *providers.c["id", "uuid", "name", "parent_id", "root_id"],
        joined(tables.provider_traits, "trait"),
        joined(tables.provider_aggregates, "aggregate"),
        joined(
            inventories, "resource_class", "capacity", "used", "min_unit", "max_unit", "step_size"
        ),
        sa.select(trees.c.revision).where(trees.c.id == providers.c.id).scalar_subquery(),
    ).where(providers.c.root_id.in_(KEYS))
)


# Fleets are uniform, so most nodes share these values with many others.
@functools.lru_cache(maxsize=2048)
def _stock(text: str | None) -> dict[str, Stock]:
    rows = (row.split() for row in text.split(",")) if text else ()
    return {sys.intern(name): Stock(*map(int, numbers)) for name, *numbers in rows}


@functools.lru_cache(maxsize=512)
def name_set(text: str | None) -> frozenset[str]:
    return frozenset(map(sys.intern, text.split(",")) if text else ())


class TreeCache:
    """The least recently used trees go first, once there are more than `most_providers` nodes."""

    def __init__(self, most_providers: int) -> None:
        self.totals = TotalsCache()
        self._room = most_providers
        self._trees: OrderedDict[int, Tree] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, connection: sa.Connection, revisions: Mapping[int, int]) -> dict[int, Tree]:
        """The trees at `revisions`, or as they have become since. One that has gone is left out."""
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
            for tree in _load(connection, missing):
                found[tree.root.id] = self._keep(tree)
        return {root_id: found[root_id] for root_id in revisions if root_id in found}

    def _keep(self, tree: Tree) -> Tree:
        with self._lock:
            if outdated := self._trees.pop(tree.root.id, None):
                self._room += len(outdated.nodes)
            self._trees[tree.root.id] = tree
            self._room -= len(tree.nodes)
            while self._room < 0:
                self._room += len(self._trees.popitem(last=False)[1].nodes)
        return tree


def _load(connection: sa.Connection, root_ids: Collection[int]) -> Iterator[Tree]:
    children: dict[int | None, list[Any]] = defaultdict(list)
    for row in sorted(_PROVIDERS.rows_for(connection, root_ids)):
        children[row[3]].append(row)

    def descend(row: Any, parent: Node | None) -> Iterator[Node]:
        own_id, uuid, name, _, root_id, traits, aggregates, stock, _ = row
        node = Node(
            id=own_id,
            uuid=uuid,
            name=name,
            parent_uuid=parent.uuid if parent else None,
            root_id=root_id,
            lineage=(*parent.lineage, own_id) if parent else (own_id,),
            traits=name_set(traits),
            aggregates=name_set(aggregates),
            stock=_stock(stock),
        )
        yield node
        for child in children.get(own_id, ()):
            yield from descend(child, node)

    return (Tree(root[-1], tuple(descend(root, None))) for root in children[None])
