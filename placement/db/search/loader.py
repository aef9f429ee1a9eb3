"""Loading the trees and sharing providers that one request reads."""

import dataclasses
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import NeedsSnapshot
from placement.db.search.cache import TreeCache
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql import availability
from placement.db.sql.batches import KEYS
from placement.model.trees import ProviderNode, SearchContext, Tree

_REVISION = operator.attrgetter("revision")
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
        on_snapshot: bool,
    ) -> None:
        self._connection, self._cache, self._on_snapshot = connection, cache, on_snapshot
        self._tree_conditions = tree_conditions
        self._with_sharing_providers = with_sharing_providers
        self._by_aggregate: dict[str, list[ProviderNode]] = {}
        self.sharing_trees: dict[int, Tree] = {}  # those with a sharing provider, by root id
        self.context = (
            dataclasses.replace(context, sharing_providers=self._sharing_providers_in)
            if with_sharing_providers
            else context
        )

    def load(self, revisions: Mapping[int, int], ahead: Iterable[int] = ()) -> dict[int, Tree]:
        """Return these trees by root id, and make their sharing providers known to `context`."""
        page = self._get(revisions, ahead)
        if self._with_sharing_providers:
            self._load_sharing_providers(page.values())
        return page

    def _get(self, revisions: Mapping[int, int], ahead: Iterable[int] = ()) -> dict[int, Tree]:
        found = self._cache.get(self._connection, revisions, ahead)
        if not self._on_snapshot and list(map(_REVISION, found.values())) != [*revisions.values()]:
            raise NeedsSnapshot
        if self._tree_conditions.as_if_empty:
            found = {root_id: tree.with_usage(lambda *_: 0) for root_id, tree in found.items()}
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
