"""The trees and sharing providers that one request reads."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.search.cache import TreeCache
from placement.db.search.stats import Survey
from placement.db.sql import availability
from placement.db.sql.batches import KEYS
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.trees import Node, Surroundings, Tree, no_pools

_member = tables.provider_aggregates
_members = sa.select(
    *_member.c["aggregate", "provider_id", "root_id"],
    sa.select(tables.trees.c.revision)
    .where(tables.trees.c.id == _member.c.root_id)
    .scalar_subquery()
    .label("revision"),
).where(_member.c.aggregate.in_(KEYS), _member.c.sharing == sa.true())
_SHARING_MEMBERS = Prepared(_members)
_OFFERED_MEMBERS = Prepared(_members.where(availability.root_is_offered(_member.c.root_id)))


class FleetView:
    def __init__(
        self, connection: sa.Connection, cache: TreeCache, facts: Survey, *, with_pools: bool
    ) -> None:
        self._connection, self._cache, self._reach = connection, cache, facts.reach
        self._with_pools = with_pools
        self._by_aggregate: dict[str, list[Node]] = {}
        self._pool_trees: dict[int, Tree] = {}
        self.trees: dict[int, Tree] = {}  # all that it has loaded
        self.surroundings = Surroundings(
            dict(facts.roots),
            self._pools_in if with_pools else no_pools,
            availability.inner_withheld(connection) if facts.reach.has_inner_out else frozenset(),
        )

    def load(self, revisions: Mapping[int, int]) -> dict[int, Tree]:
        """These trees, by root id. `surroundings` then knows their sharing providers."""
        page = self._get(revisions)
        if self._with_pools:
            self._load_pools(page.values())
        return page

    def _get(self, revisions: Mapping[int, int]) -> dict[int, Tree]:
        found = self._cache.get(self._connection, revisions)
        if self._reach.is_empty:
            found = {root_id: _emptied(tree) for root_id, tree in found.items()}
        self.trees |= found
        return found

    def _load_pools(self, page: Iterable[Tree]) -> None:
        new = frozenset().union(*{tree.aggregates for tree in page}) - self._by_aggregate.keys()
        statement = _OFFERED_MEMBERS if self._reach.has_states else _SHARING_MEMBERS
        rows = statement.rows_for(self._connection, sorted(new))
        known = self._pool_trees
        known |= self._get({root: revision for _, _, root, revision in rows if root not in known})
        members: dict[str, list[Node]] = defaultdict(list)
        for aggregate, provider_id, root_id, _ in rows:
            # The tree may be newer than the row.
            members[aggregate] += [
                node
                for node in (known[root_id].nodes if root_id in known else ())
                if node.id == provider_id
                and aggregate in node.aggregates
                and SHARES_VIA_AGGREGATE in node.traits
            ]
        self._by_aggregate |= {aggregate: members[aggregate] for aggregate in new}

    def _pools_in(self, aggregates: frozenset[str]) -> list[Node]:
        found = {node for aggregate in aggregates for node in self._by_aggregate.get(aggregate, ())}
        return sorted(found, key=lambda node: node.id)


def _emptied(tree: Tree) -> Tree:
    def emptied(node: Node) -> Node:
        stock = {name: dataclasses.replace(each, used=0) for name, each in node.stock.items()}
        return dataclasses.replace(node, stock=stock)

    return Tree(tree.revision, tuple(map(emptied, tree.nodes)))
