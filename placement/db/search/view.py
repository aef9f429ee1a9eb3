"""One request's view of the fleet."""

import copy
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from placement.db.search import filters, preferences
from placement.db.search.cache import TreeCache
from placement.db.search.loader import TreeLoader
from placement.db.search.shape import Shape
from placement.db.search.stats import Stats
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql import availability
from placement.model.host_table import Ints, Mask
from placement.model.trees import NO_TREE, SearchContext, Tree

_RARE = 2000  # holders of a trait or an aggregate, which are quicker to list than to probe for
_MOST_LABELS = 8


class FleetView:
    """The hosts' totals, the host filters and the trees, as one request needs them.

    On a snapshot, one host speaks for all equal hosts, and an answer that nothing fits is true of
    one moment. Outside one it offers only totals and trees, whose revisions tell that they are
    still those of the stats (optimistic reads), and raises NeedsSnapshot otherwise.
    """

    def __init__(
        self, connection: sa.Connection, cache: TreeCache, shape: Shape, stats: Stats
    ) -> None:
        self.connection, self._cache, self.shape, self.stats = connection, cache, shape, stats
        # A sharing provider can also be the one that a group without resources names.
        self._may_share = bool(stats.shared) or not all(each.resources for each in shape.groups)
        self.needs = shape.needs(stats.shared)
        withheld = (
            availability.withheld_non_roots(connection) if stats.has_withheld_non_roots else {}
        )
        # A fingerprint knows nothing of uuids or of status.
        self.table = cache.index.table(connection, stats.shard_revisions, self.needs).singling_out(
            {*stats.roots.values(), *withheld.values()}
        )
        self._start(TreeConditions(stats.has_states, bool(withheld)), frozenset(withheld))

    def when_empty(self) -> "FleetView":
        """Return a view in which nothing is allocated, disabled or down."""
        other = copy.copy(self)
        other.table = self.table.when_empty()
        other._start(TreeConditions(as_if_empty=True), frozenset())
        return other

    def _start(self, tree_conditions: TreeConditions, withheld: frozenset[int]) -> None:
        self.tree_conditions = tree_conditions
        self._verdicts: dict[int, bool] = {}  # of the host filters, by fingerprint
        self.loader = TreeLoader(
            self.connection,
            self._cache,
            self.table,
            tree_conditions,
            SearchContext(self.stats.roots, withheld=withheld),
            with_sharing_providers=self._may_share,
            on_snapshot=self.stats.on_snapshot,
        )

    def confirm_nothing_fits(self) -> None:
        """Raise NeedsSnapshot if a search that found nothing has read what has no revision."""
        if self.stats.has_states or self.stats.has_expired_leases:
            self.stats.require_snapshot()

    @property
    def context(self) -> SearchContext:
        return self.loader.context

    def with_room(self) -> Mask:
        """Return the hosts whose totals are enough, and that no `in_tree` rules out."""
        hosts = self.table.with_room(self.needs)
        for uuid in self.shape.confining_uuids(self.stats.shared):
            hosts &= self.table.root_ids == self.stats.roots.get(uuid, NO_TREE)
        return hosts

    def most_preferred(self) -> Ints:
        self.stats.require_snapshot()
        return preferences.most_preferred(self.connection, self.table, self.shape.groups)

    def with_rare_labels(self) -> Mask:
        """Return the hosts that have each required trait and aggregate that few providers have."""
        self.stats.require_snapshot()
        hosts = np.ones(len(self.table), np.bool_)
        labels = dict.fromkeys(filters.required_labels(self.shape, self.stats.shared))
        for label_table, names in list(labels)[:_MOST_LABELS]:
            holders = filters.holders(label_table).rows_for(self.connection, names, most=_RARE)
            if len(holders) < _RARE:
                hosts &= self.table.among({root_id for (root_id,) in holders})
        return hosts

    def pass_filters(self, rows: Ints) -> Mask:
        """Return which of these rows pass the host filters. SQL judges one of all equal hosts."""
        self.stats.require_snapshot()
        prints, verdicts = self.table.fingerprints[rows].tolist(), self._verdicts
        by_print = dict(zip(prints, self.table.root_ids[rows].tolist(), strict=True))
        if asked := {root: each for each, root in by_print.items() if each not in verdicts}:
            passing = filters.passing(
                self.connection, self.shape, self.stats.shared, self.tree_conditions, asked
            )
            verdicts |= {each: root_id in passing for root_id, each in asked.items()}
        return np.fromiter(map(verdicts.__getitem__, prints), np.bool_, len(prints))

    def load(self, root_ids: Sequence[int] | Ints, ahead: Sequence[int] = ()) -> dict[int, Tree]:
        """Return those of the trees whose roots are offered, by root id and in the same order."""
        return self.loader.load(self.loader.offered(root_ids), ahead)
