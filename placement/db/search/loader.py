"""Loading the trees and sharing providers that one request reads."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.search.cache import TreeCache
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql import availability
from placement.db.sql.batches import KEYS
from placement.db.tree_rows import PROVIDER_ROWS, trees_of
from placement.model.trees import ProviderNode, SearchContext, Tree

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
_OFFERED_PROVIDERS = Prepared(
    PROVIDER_ROWS.add_columns(availability.ANY_NON_ROOT_WITHHELD).where(
        tables.providers.c.id.in_(KEYS), availability.root_is_offered(tables.providers.c.root_id)
    )
)


class TreeLoader:
    """Loads trees through the cache for one request, and keeps the `context` of their search."""

    def __init__(
        self,
        connection: sa.Connection,
        cache: TreeCache,
        tree_conditions: TreeConditions,
        context: SearchContext,
        *,
        with_sharing_providers: bool,
    ) -> None:
        self._connection, self._cache = connection, cache
        self._tree_conditions = tree_conditions
        self._with_sharing_providers = with_sharing_providers
        self._by_aggregate: dict[str, list[ProviderNode]] = {}
        self.sharing_trees: dict[int, Tree] = {}  # those with a sharing provider, by root id
        self.context = (
            dataclasses.replace(context, sharing_providers=self._sharing_providers_in)
            if with_sharing_providers
            else context
        )

    def load(self, revisions: Mapping[int, int]) -> dict[int, Tree]:
        """Return these trees by root id, and make their sharing providers known to `context`."""
        page = self._get(revisions)
        if self._with_sharing_providers:
            self._load_sharing_providers(page.values())
        return page

    def _get(self, revisions: Mapping[int, int]) -> dict[int, Tree]:
        found = self._cache.get(self._connection, revisions)
        if self._tree_conditions.as_if_empty:
            found = {root_id: _as_if_empty(tree) for root_id, tree in found.items()}
        return found

    def _load_sharing_providers(self, page: Iterable[Tree]) -> None:
        """Load the sharing providers in those of the trees' aggregates that are not yet known."""
        new = frozenset().union(*{tree.aggregates for tree in page}) - self._by_aggregate.keys()
        statement = _OFFERED_MEMBERS if self._tree_conditions.has_states else _SHARING_MEMBERS
        rows = statement.rows_for(self._connection, sorted(new))
        known = self.sharing_trees
        known |= self._get({root: revision for _, _, root, revision in rows if root not in known})
        members: dict[str, list[ProviderNode]] = defaultdict(list)
        for aggregate, provider_id, root_id, _ in rows:
            members[aggregate] += (p for p in known[root_id].providers if p.id == provider_id)
        self._by_aggregate |= {aggregate: members[aggregate] for aggregate in new}

    def _sharing_providers_in(self, aggregates: frozenset[str]) -> list[ProviderNode]:
        found = {
            provider
            for aggregate in aggregates
            for provider in self._by_aggregate.get(aggregate, ())
        }
        return sorted(found, key=lambda provider: provider.id)


def reload_schedulable(
    connection: sa.Connection, chosen: Collection[ProviderNode]
) -> dict[int, ProviderNode]:
    """Return, by id, those of the providers and their ancestors that may be scheduled now.

    It bypasses the cache, so a transaction that has locked their trees may call it.
    """
    ids = sorted({each for provider in chosen for each in provider.lineage})
    rows = _OFFERED_PROVIDERS.rows_for(connection, ids)
    any_withheld = any(row[-1] for row in rows)
    context = SearchContext(
        withheld=availability.withheld_non_roots(connection).keys() if any_withheld else set()
    )
    return {
        provider.id: provider
        for tree in trees_of(row[:-1] for row in rows)
        for provider in tree.providers
        if context.is_schedulable(provider)
    }


def _as_if_empty(tree: Tree) -> Tree:
    """Return a copy of the tree in which nothing is used."""

    def unused(provider: ProviderNode) -> ProviderNode:
        inventories = {
            name: dataclasses.replace(each, used=0) for name, each in provider.inventories.items()
        }
        return dataclasses.replace(provider, inventories=inventories)

    return Tree(tree.revision, tuple(map(unused, tree.providers)))
