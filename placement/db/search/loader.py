"""Loading the trees and sharing providers that one request reads."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.connection.errors import NeedsSnapshot
from placement.db.search.cache import TreeCache
from placement.db.sql import availability
from placement.model.search.host_table import HostTable, Ints
from placement.model.search.trees import ProviderNode, SearchContext, Tree

_REVISION = operator.attrgetter("revision")
_OUT_OF_SERVICE_AMONG = Prepared(availability.OUT_OF_SERVICE_AMONG)


def out_of_service_among(connection: sa.Connection, provider_ids: Iterable[int]) -> set[int]:
    return {own_id for (own_id,) in _OUT_OF_SERVICE_AMONG.rows_for(connection, provider_ids)}


class TreeLoader:
    """Loads trees through the cache for one request, and keeps the `context` of their search."""

    def __init__(
        self,
        connection: sa.Connection,
        cache: TreeCache,
        table: HostTable,
        withheld_roots: Ints,
        context: SearchContext,
        *,
        with_sharing_providers: bool,
        on_snapshot: bool,
        seen_as: Sequence[Callable[[Tree], Tree]],
    ) -> None:
        """Each tree is passed through `seen_as` in turn, for a view with an overlay."""
        self._seen_as = seen_as
        self._connection, self._cache, self._on_snapshot = connection, cache, on_snapshot
        self._table, self._withheld_roots = table, withheld_roots
        self._with_sharing_providers = with_sharing_providers
        self._by_aggregate: dict[str, list[ProviderNode]] = {}
        self.sharing_trees: dict[int, Tree] = {}  # those with a sharing provider, by root id
        self.context = context
        if with_sharing_providers:
            # Not a method: a reference cycle would keep the table, and the index would copy it.
            look_up = functools.partial(_providers_in, self._by_aggregate)
            self.context = dataclasses.replace(context, sharing_providers=look_up)

    def load(self, revisions: dict[int, int], ahead: Sequence[int] = ()) -> dict[int, Tree]:
        """Return these trees by root id, and make their sharing providers known to `context`."""
        if not self._with_sharing_providers:
            return self._get(revisions, ahead)
        # A claim changes a host and its sharing providers together, so one statement reads both.
        page = self._get(revisions, (*ahead, *self._table.sharing.last_changed))
        self._load_sharing_providers(page.values())
        return page

    def _offered(self, root_ids: Sequence[int] | Ints) -> dict[int, int]:
        """Return the revisions of the trees whose roots are offered, by root id."""
        if len(self._withheld_roots):
            root_ids = np.array(root_ids)[~np.isin(root_ids, self._withheld_roots)]
        return self._table.revisions_of(root_ids)

    def _get(self, revisions: dict[int, int], ahead: Sequence[int] = ()) -> dict[int, Tree]:
        later = functools.partial(self._table.revisions_of, ahead)
        found = self._cache.get(self._connection, revisions, later)
        if not self._on_snapshot and list(map(_REVISION, found.values())) != [*revisions.values()]:
            raise NeedsSnapshot
        for step in self._seen_as:
            found = {root_id: step(tree) for root_id, tree in found.items()}
        return found

    def _load_sharing_providers(self, page: Iterable[Tree]) -> None:
        """Load the sharing providers in those of the trees' aggregates that are not yet known."""
        new = frozenset().union(*{tree.aggregates for tree in page}) - self._by_aggregate.keys()
        roots = {each: self._table.sharing.by_aggregate.get(each, ()) for each in new}
        known = self.sharing_trees
        if unknown := set().union(*roots.values()) - known.keys():
            known |= self._get(self._offered(sorted(unknown)))
        for aggregate, root_ids in roots.items():
            self._by_aggregate[aggregate] = [
                provider
                for root_id in root_ids
                if root_id in known
                for provider in known[root_id].sharing_providers
                if aggregate in provider.aggregates
            ]


def _providers_in(
    by_aggregate: Mapping[str, list[ProviderNode]], aggregates: frozenset[str]
) -> list[ProviderNode]:
    found = {provider for aggregate in aggregates for provider in by_aggregate.get(aggregate, ())}
    return sorted(found, key=lambda provider: provider.id)
