"""One request's view of the fleet."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np
import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.driver import Prepared
from placement.db.search import filters, preferences
from placement.db.search.bookings import calendar_of
from placement.db.search.cache import TreeCache
from placement.db.search.loader import TreeLoader
from placement.db.search.shape import Shape
from placement.db.search.stats import Stats
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql import availability
from placement.db.sql.batches import KEYS
from placement.db.tables import provider_aggregates
from placement.model.holdings.reservations import Window
from placement.model.search.calendar import Booking, Calendar
from placement.model.search.host_table import ClassSets, HostTable, Ints, Mask, Totals
from placement.model.search.trees import NO_TREE, SearchContext, Tree

_RARE = 2000  # holders of a trait or an aggregate, which are quicker to list than to probe for
_MOST_LABELS = 8
_member = provider_aggregates.c
_ROOTS_IN = Prepared(
    sa.select(_member.aggregate, _member.root_id).where(
        _member.aggregate.in_(KEYS), _member.provider_id == _member.root_id
    )
)


@dataclasses.dataclass(frozen=True, slots=True)
class Overlay:
    """How a view differs from the records. The parts apply in this order."""

    trees: Mapping[int, Tree] = dataclasses.field(default_factory=dict)  # as a change leaves them
    bookings: Sequence[Booking] = ()  # all that those trees then have
    window: Window | None = None  # only the bookings of this time take room, and all claims
    is_empty: bool = False  # nothing is allocated or booked
    is_in_service: bool = False  # nothing is disabled or down


class FleetView:
    """The hosts' totals, the host filters and the trees, as one request needs them.

    On a snapshot, one host speaks for all equal hosts, and an answer that nothing fits is true of
    one moment. Outside one it offers only totals and trees, whose revisions tell that they are
    still those of the stats (optimistic reads), and raises NeedsSnapshot otherwise.
    """

    def __init__(
        self,
        connection: sa.Connection,
        cache: TreeCache,
        shape: Shape,
        stats: Stats,
        overlay: Overlay,
    ) -> None:
        self.connection, self._cache, self.shape, self.stats = connection, cache, shape, stats
        self.needs = shape.needs(stats.shared)
        self._withheld = (
            availability.withheld_non_roots(connection) if stats.has_withheld_non_roots else {}
        )
        # A fingerprint knows nothing of uuids or of status.
        table = cache.index.table(connection, stats.shard_revisions, self.needs)
        self._stored = table.singling_out({*stats.roots.values(), *self._withheld.values()})
        # The root ids of those of the request's `hosts` that exist, by name.
        self.named = cache.names.root_ids(connection, shape.hosts, table) if shape.hosts else {}
        self._lay(overlay)

    def when_empty(self) -> "FleetView":
        return self._with(window=None, is_empty=True, is_in_service=True)

    def in_service(self) -> "FleetView":
        return self._with(is_in_service=True)

    def during(self, window: Window) -> "FleetView":
        return self._with(window=window)

    @property
    def window(self) -> Window | None:
        return self._overlay.window

    @property
    def changed(self) -> Set[int]:
        """The root ids of the trees that it shows after a change set."""
        return self._overlay.trees.keys()

    def calendar(self) -> Calendar:
        self.stats.require_snapshot()
        stored = functools.partial(self._cache.get, self.connection)
        calendar = self._cache.calendar.get(self.connection, self._stored, stored)
        if trees := self._overlay.trees:
            newer = Calendar.of(trees.values(), self._overlay.bookings)
            return calendar.updated(np.array(list(trees)), newer)
        return calendar

    def read_again(self, writer: sa.Connection, read: Mapping[int, Tree]) -> dict[int, Tree]:
        """Return this view's trees as they are now that `writer` has locked them.

        One that is newer is shown without the overlay's change set, which may no longer hold.
        """
        trees = locks.read_again(writer, read)
        newer = [tree for root_id, tree in trees.items() if tree is not read[root_id]]
        if self.window and newer:
            calendar = calendar_of(writer, newer)
            trees |= {tree.root.id: calendar.tree_during(self.window, tree) for tree in newer}
        return trees

    def _with(self, **changes: Any) -> "FleetView":
        other = copy.copy(self)
        other._lay(dataclasses.replace(self._overlay, **changes))
        return other

    def _lay(self, overlay: Overlay) -> None:
        """Work out the table, the trees and the host filters that the overlay gives."""
        self._overlay, stats = overlay, self.stats
        self.table = self._stored.with_trees(overlay.trees)
        steps: list[Callable[[Tree], Tree]] = []
        if overlay.trees:
            steps.append(lambda tree: overlay.trees.get(tree.root.id, tree))
        if overlay.window and stats.has_bookings:
            calendar = self.calendar()
            self.table = calendar.table_during(overlay.window, self.table)
            steps.append(functools.partial(calendar.tree_during, overlay.window))
        if overlay.is_empty:
            self.table = self.table.when_empty()
            steps.append(Tree.when_empty)
        withheld = frozenset(() if overlay.is_in_service else self._withheld)
        # SQL knows nothing of overlays, so under one it asks only what an empty host would offer.
        self.tree_conditions = TreeConditions(
            stats.has_states and not overlay.is_in_service, bool(withheld), as_if_empty=bool(steps)
        )
        self._verdicts: dict[int, bool] = {}  # of the host filters, by fingerprint
        # A sharing provider can also be the one that a group without resources names.
        may_share = bool(stats.shared) or not all(each.resources for each in self.shape.groups)
        self.loader = TreeLoader(
            self.connection,
            self._cache,
            self.table,
            self.tree_conditions,
            SearchContext(stats.roots, withheld=withheld),
            with_sharing_providers=may_share,
            on_snapshot=stats.on_snapshot,
            seen_as=steps,
        )

    def confirm_nothing_fits(self) -> None:
        """Raise NeedsSnapshot if a search that found nothing has read what has no revision."""
        if self.stats.has_states or self.stats.has_expired_leases:
            self.stats.require_snapshot()

    @property
    def context(self) -> SearchContext:
        return self.loader.context

    def confined_to(self) -> Mask | None:
        """Return the only hosts that `in_tree`, `hosts` and a gang leave, or None if all are."""
        table, shape = self.table, self.shape
        uuids = shape.confining_uuids(self.stats.shared)
        masks = [table.root_ids == self.stats.roots.get(uuid, NO_TREE) for uuid in uuids]
        masks += [table.among(self.named.values())] if shape.hosts else []
        masks += [table.among(shape.only_on)] if shape.only_on else []
        masks += [~table.among(shape.not_on)] if shape.not_on and not self._overlay.is_empty else []
        return functools.reduce(np.logical_and, masks) if masks else None

    def with_room(self) -> Mask:
        """Return the hosts whose totals are enough, among those that the request is confined to."""
        hosts, confined = self.table.with_room(self.needs), self.confined_to()
        return hosts if confined is None else hosts & confined

    def offered(self) -> Mask:
        """Return the hosts whose roots are offered."""
        withheld = availability.withheld_roots(self.connection) if self.stats.has_states else ()
        return ~self.table.among(withheld)

    def members(self, aggregates: Collection[str]) -> dict[str, Ints]:
        """Return the rows of the hosts whose roots are in each of the aggregates."""
        self.stats.require_snapshot()
        root_ids: dict[str, list[int]] = {each: [] for each in aggregates}
        for aggregate, root_id in _ROOTS_IN.rows_for(self.connection, sorted(aggregates)):
            root_ids[aggregate].append(root_id)
        return {each: self.table.root_ids.searchsorted(own) for each, own in root_ids.items()}

    def totals_of(self, resource_class: str) -> Totals:
        """Return the totals of any class, also of one that sharing providers have."""
        if self.window and (own := self.table.totals.get(resource_class)) and own.capacity.any():
            return own
        table = self.stored_table([resource_class])
        if self.window and self.stats.has_bookings:
            table = self.calendar().table_during(self.window, table)
        return table.totals[resource_class]

    def stored_table(self, classes: Collection[str]) -> HostTable:
        """Return the table with any classes' totals, whatever window this view shows."""
        index, revisions = self._cache.index, self.stats.shard_revisions
        tables = {name: index.table(self.connection, revisions, [name]) for name in classes}
        totals = {n: Totals(*map(np.copy, each.totals[n])) for n, each in tables.items()}
        return dataclasses.replace(self._stored, totals=totals).with_trees(self._overlay.trees)

    def class_sets(self) -> ClassSets:
        return self._cache.index.class_sets(self.table)

    def most_preferred(self) -> Ints:
        self.stats.require_snapshot()
        return preferences.most_preferred(
            self.connection, self.table, self.shape, self.tree_conditions.as_if_empty
        )

    def with_rare_labels(self, rare: int = _RARE) -> Mask:
        """Return the hosts that have each required trait and aggregate that few providers have."""
        self.stats.require_snapshot()
        hosts = np.ones(len(self.table), np.bool_)
        labels = dict.fromkeys(filters.required_labels(self.shape, self.stats.shared))
        for label_table, names in list(labels)[:_MOST_LABELS]:
            holders = filters.holders(label_table).rows_for(self.connection, names, most=rare)
            if len(holders) < rare:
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

    def load_any(self, rows: Ints) -> dict[int, Tree]:
        """Return the trees of these rows, offered or not, by root id and in the same order."""
        return self.loader.load(self.table.revisions_of(self.table.root_ids[rows]))
