"""The records as one request sees them, with views of the fleet that overlays can change."""

import functools
from collections.abc import Collection
from contextlib import ExitStack
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.database import Database, snapshot_on
from placement.db.search.bookings import bookings_on
from placement.db.search.cache import TreeCache
from placement.db.search.index import Reader
from placement.db.search.picking.picker import Picker
from placement.db.search.picking.ranges import Range
from placement.db.search.shape import Shape, shape_of_query, shape_of_schedule
from placement.db.search.stats import Stats, read_stats
from placement.db.search.view import FleetView, Overlay
from placement.model.changes import ChangeSet, Claim
from placement.model.holdings.movers import Allocation, Mover
from placement.model.holdings.quotas import Charges
from placement.model.requests.queries import CandidateQuery
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.trees import Tree
from placement.model.settings import Settings
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.effect import Effect
from placement.service.consumer_side.search.learning import Learner
from placement.service.reads import catalog

_AS_STORED = Overlay()


class Worker(NamedTuple):
    """What all the requests of one process share."""

    database: Database
    settings: Settings
    cache: TreeCache
    learner: Learner


class Snapshot:
    """The records for one attempt at a request. It connects when it is first read.

    Until it is pinned it reads outside a transaction, which saves two round trips. Revisions then
    confirm that it sees one moment, and a read that they cannot confirm raises NeedsSnapshot.
    """

    def __init__(self, worker: Worker, stack: ExitStack) -> None:
        """The `stack` closes its connections."""
        self._worker, (self._database, self.settings, self.cache, self.learner) = worker, worker
        self._stack, self._overlay = stack, _AS_STORED
        self._reader: Reader | None = None
        self._charges: tuple[Charges, Charges] = {}, {}  # all, and their preemptible part
        self.is_pinned = self.must_pin = False  # the latter before it reads its stats
        self.changed: Collection[str] = ()  # the consumers of the change set that it comes after
        self.ended_holds: Collection[str] = ()  # likewise
        self.views: list[FleetView] = []  # all that have been opened
        self.found_nothing: Picker | None = None  # of a query that expired leases may have failed
        self.lacked_room = False  # set by a search whose answer more room would have changed

    @functools.cached_property
    def connection(self) -> sa.Connection:
        return self._stack.enter_context(self._database.autocommit())

    def pin(self) -> None:
        """Make all later reads see one moment (snapshot isolation)."""
        if not self.is_pinned:
            self._stack.enter_context(snapshot_on(self.connection))
            self.is_pinned = True

    def after(self, changes: ChangeSet) -> "Snapshot":
        """Return the stored records as a change set would leave them. Nothing is written.

        Its views show the room, CPU ids and bookings afterwards, and its stats the quotas' use. A
        use case that will commit those changes too first locks their consumers, by the lock order.
        """
        assert self._overlay is _AS_STORED, "give one change set that has all the changes"
        self.pin()
        before = Before(self.connection, changes)
        ids = {each.consumer_uuid: -number for number, each in enumerate(before.claims, 1)}
        ids |= {uuid: row.id for uuid, row in before.consumers.items()}
        effect = Effect(self.connection, before, before.trees(), ids)
        other = self._under(Overlay(effect.trees_after(), effect.bookings_after()))
        other._charges, other.changed = (effect.charges, effect.preemptible), before.old_claims
        other.ended_holds = changes.ended_holds
        return other

    def returning(self, mover: Mover, held: Collection[Allocation]) -> "Snapshot":
        """Return the stored records with some of what a consumer holds free for it to take again.

        Unlike a release, that frees its amounts of an inventory that is overfull too.
        """
        kept = {
            each.provider_uuid: dict[str, int]()
            for each in mover.allocation_rows
            if each not in held
        }
        for each in (each for each in mover.allocation_rows if each not in held):
            kept[each.provider_uuid][each.resource_class] = each.amount
        claim = Claim(mover.uuid, kept, mover.project_id, mover.user_id, None, mover.generation)
        trees = self.after(ChangeSet(claims=[claim]))._overlay.trees.values()
        by_id = {each.id: each for tree in trees for each in tree.providers}
        excess = {
            (e.provider_id, e.resource_class): min(0, own.capacity - own.used - own.held - e.amount)
            for e in held
            for own in [by_id[e.provider_id].inventories[e.resource_class]]
        }
        return self.showing([each.after(excess, {}, {}) for each in trees])

    def showing(self, trees: Collection[Tree]) -> "Snapshot":
        """Return these records with other use of some trees, and with the quotas' as stored."""
        by_root_id = {**self._overlay.trees, **{each.root.id: each for each in trees}}
        ids = [each.id for tree in by_root_id.values() for each in tree.providers]
        return self._under(Overlay(by_root_id, bookings_on(self.connection, ids)))

    def _under(self, overlay: Overlay) -> "Snapshot":
        other = Snapshot(self._worker, self._stack)
        other.connection, other.is_pinned, other.views = self.connection, True, self.views
        other._overlay, other._reader = overlay, self._reader
        return other

    def stats(self, *requests: ScheduleRequest) -> Stats:
        """Return the facts that schedule requests read first, of all of them together.

        The quotas are as they bind preemptible claims, if all the requests are for such.
        """
        uuids = [own.uuid for each in requests for own in each.consumers if own.uuid]
        projects = {name: None for each in requests for name in each.projects}
        stats = self._stats([*map(shape_of_schedule, requests)], uuids, [*projects])
        return stats.binding(preemptible=all(each.preemptible for each in requests))

    def view(
        self, request: CandidateQuery | ScheduleRequest, stats: Stats | None = None
    ) -> FleetView:
        """Return the request's view of the fleet, or raise Invalid for a name that is unknown."""
        if isinstance(request, CandidateQuery):
            shape, scheduled = shape_of_query(request), None
        else:
            shape, scheduled = shape_of_schedule(request), request
        stats = stats or self._stats([shape], [], [])
        if not stats.names_exist:
            catalog.require_known_in(self.connection, request)
        view = FleetView(self.connection, self.cache, shape, stats, self._overlay, scheduled)
        self.views.append(view)
        return view

    def pick_for(self, query: CandidateQuery, first: Range | None) -> Picker:
        """Return what picks the query's trees, or raise Invalid for a name that is unknown.

        Without a `first` range several statements are sure to follow, so the snapshot is pinned.
        """
        assert self._overlay is _AS_STORED, "SQL knows nothing of overlays"
        if self.must_pin or not first:
            self.pin()
        pin = None if self.is_pinned else self.pin
        picker = Picker(self.connection, self.cache, shape_of_query(query), first, pin)
        if not picker.names_exist:
            catalog.require_known_in(self.connection, query)
        return picker

    def _stats(self, shapes: list[Shape], uuids: list[str], projects: list[str]) -> Stats:
        if self.must_pin:
            self.pin()
        asked = self.connection, self.cache, shapes, uuids, projects
        stats = read_stats(*asked, on_snapshot=self.is_pinned, earlier=self._reader)
        self._reader = stats.reader
        if self._overlay is _AS_STORED:
            return stats
        quotas = [each.after(*self._charges) for each in stats.quotas]
        has_bookings = stats.has_bookings or bool(self._overlay.bookings)
        return stats._replace(quotas=quotas, has_bookings=has_bookings)
