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
from placement.model.holdings.reservations import NEVER, Window
from placement.model.search.host_table import HostTable, Ints
from placement.model.search.trees import ProviderNode, SearchContext, Tree

_REVISION = operator.attrgetter("revision")
_OUT_OF_SERVICE_AMONG = Prepared(availability.OUT_OF_SERVICE_AMONG)


def out_of_service_among(
    connection: sa.Connection, provider_ids: Iterable[int], window: Window | None
) -> set[int]:
    """Return those that are out of service, or have maintenance in the window or else now."""
    rows = _OUT_OF_SERVICE_AMONG.rows_for(connection, provider_ids, **(window or NEVER)._asdict())
    return {own_id for (own_id,) in rows}


def load_confirmed(
    connection: sa.Connection,
    cache: TreeCache,
    revisions: dict[int, int],
    ahead: Callable[[], Mapping[int, int]],
    *,
    on_snapshot: bool,
) -> dict[int, Tree]:
    """Return the trees at these revisions, or raise NeedsSnapshot if one has changed since."""
    found = cache.get(connection, revisions, ahead)
    if not on_snapshot and list(map(_REVISION, found.values())) != [*revisions.values()]:
        raise NeedsSnapshot
    return found


class SharingProviders:
    """The sharing providers that one request has loaded."""

    def __init__(self) -> None:
        self.trees: dict[int, Tree] = {}  # theirs, by root id
        self._by_aggregate: dict[str, list[ProviderNode]] = {}

    def add(
        self,
        page: Iterable[Tree],
        roots_in: Mapping[str, Sequence[int]],
        load: Callable[[list[int]], dict[int, Tree]],
    ) -> None:
        """Load those in the trees' aggregates, given the ids of their roots by aggregate."""
        new = frozenset().union(*{tree.aggregates for tree in page}) - self._by_aggregate.keys()
        roots, known = {each: roots_in.get(each, ()) for each in new}, self.trees
        if unknown := set().union(*roots.values()) - known.keys():
            known |= load(sorted(unknown))
        for aggregate, root_ids in roots.items():
            self._by_aggregate[aggregate] = [
                provider
                for root_id in root_ids
                if root_id in known
                for provider in known[root_id].sharing_providers
                if aggregate in provider.aggregates
            ]

    def in_any(self, aggregates: frozenset[str]) -> list[ProviderNode]:
        found = {each for name in aggregates for each in self._by_aggregate.get(name, ())}
        return sorted(found, key=lambda provider: provider.id)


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
        self._sharing = SharingProviders()
        self.sharing_trees = self._sharing.trees
        self.context = context
        if with_sharing_providers:
            self.context = dataclasses.replace(context, sharing_providers=self._sharing.in_any)

    def load(self, revisions: dict[int, int], ahead: Sequence[int] = ()) -> dict[int, Tree]:
        """Return these trees by root id, and make their sharing providers known to `context`."""
        if not self._with_sharing_providers:
            return self._get(revisions, ahead)
        # A claim changes a host and its sharing providers together, so one statement reads both.
        page = self._get(revisions, (*ahead, *self._table.sharing.last_changed))
        self.load_sharing_providers(page.values())
        return page

    def load_sharing_providers(self, trees: Iterable[Tree]) -> None:
        """Make the trees' sharing providers known to `context`, if the request can use any."""
        if self._with_sharing_providers:
            roots_in = self._table.sharing.by_aggregate
            self._sharing.add(trees, roots_in, lambda ids: self._get(self._offered(ids)))

    def as_seen(self, tree: Tree) -> Tree:
        """Return what `load` would for a tree that the caller has, or has changed."""
        self.load_sharing_providers([tree])
        return functools.reduce(lambda own, step: step(own), self._seen_as, tree)

    def _offered(self, root_ids: Sequence[int] | Ints) -> dict[int, int]:
        """Return the revisions of the trees whose roots are offered, by root id."""
        if len(self._withheld_roots):
            root_ids = np.array(root_ids)[~np.isin(root_ids, self._withheld_roots)]
        return self._table.revisions_of(root_ids)

    def _get(self, revisions: dict[int, int], ahead: Sequence[int] = ()) -> dict[int, Tree]:
        later = functools.partial(self._table.revisions_of, ahead)
        asked = self._connection, self._cache, revisions, later
        found = load_confirmed(*asked, on_snapshot=self._on_snapshot)
        for step in self._seen_as:
            found = {root_id: step(tree) for root_id, tree in found.items()}
        return found
