"""The sharing providers that serve each tree."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from placement.db import availability, tables
from placement.db.batches import KEYS, rows_for
from placement.db.tree_cache import TreeCache
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.trees import Node, Tree

_member = tables.provider_aggregates
_SHARING_MEMBERS = sa.select(
    *_member.c["aggregate", "provider_id", "root_id"],
    sa.select(tables.trees.c.revision)
    .where(tables.trees.c.id == _member.c.root_id)
    .scalar_subquery()
    .label("revision"),
).where(
    _member.c.aggregate.in_(KEYS),
    _member.c.sharing == sa.true(),
    availability.root_is_offered(_member.c.root_id),
)


class SharingProviders:
    """Loaded a page of trees at a time."""

    def __init__(self, connection: sa.Connection, cache: TreeCache) -> None:
        self._connection, self._cache = connection, cache
        self._by_aggregate: dict[str, list[Node]] = {}
        self.trees: dict[int, Tree] = {}

    def load_for(self, page: Iterable[Tree]) -> None:
        reached = frozenset().union(*{tree.aggregates for tree in page})
        new = reached - self._by_aggregate.keys()
        rows = rows_for(self._connection, _SHARING_MEMBERS, sorted(new))
        revisions = {row.root_id: row.revision for row in rows if row.root_id not in self.trees}
        self.trees |= self._cache.get(self._connection, revisions)
        members: dict[str, list[Node]] = defaultdict(list)
        for aggregate, provider_id, root_id, _ in rows:
            # The tree may be newer than the row.
            nodes = self.trees[root_id].nodes if root_id in self.trees else ()
            members[aggregate] += [
                node
                for node in nodes
                if node.id == provider_id
                and aggregate in node.aggregates
                and SHARES_VIA_AGGREGATE in node.traits
            ]
        self._by_aggregate |= {aggregate: members[aggregate] for aggregate in new}

    def in_aggregates(self, aggregates: frozenset[str]) -> list[Node]:
        found = {node for aggregate in aggregates for node in self._by_aggregate.get(aggregate, ())}
        return sorted(found, key=lambda node: node.id)
