"""The records as one request sees them, with views of the fleet that overlays can change."""

import copy
import dataclasses
import functools
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.database import Database, snapshot_on
from placement.db.search.cache import TreeCache
from placement.db.search.shape import Shape, shape_of_query, shape_of_schedule
from placement.db.search.stats import Stats, read_stats
from placement.db.search.view import FleetView, Overlay
from placement.model.changes import ChangeSet
from placement.model.requests.queries import CandidateQuery
from placement.model.requests.scheduling import ScheduleRequest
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
        self._database, self.settings, self.cache, self.learner = worker
        self._stack, self._overlay = stack, _AS_STORED
        self._charges = Counter[tuple[str, str]]()
        self.is_pinned = False
        self.searched: FleetView | None = None  # the first view that was opened
        self.has_refused = False  # set by a search whose answer says that something lacks room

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

        Its views show the room, CPU ids and bookings afterwards, and its stats the quotas' use.
        """
        self.pin()
        before = Before(self.connection, changes)
        ids = {each.consumer_uuid: -number for number, each in enumerate(before.claims, 1)}
        ids |= {uuid: row.id for uuid, row in before.consumers.items()}
        effect, other = Effect(self.connection, before, before.trees(), ids), copy.copy(self)
        other._overlay = Overlay(effect.trees_after(), effect.bookings_after())
        other._charges = effect.charges
        return other

    def stats(self, request: ScheduleRequest) -> Stats:
        """Return the facts that a schedule request reads first."""
        uuids = [consumer.uuid for consumer in request.consumers if consumer.uuid]
        return self._stats(shape_of_schedule(request), uuids, list(request.projects))

    def view(
        self, request: CandidateQuery | ScheduleRequest, stats: Stats | None = None
    ) -> FleetView:
        """Return the request's view of the fleet, or raise Invalid for a name that is unknown."""
        if isinstance(request, CandidateQuery):
            shape = shape_of_query(request)
        else:
            shape = shape_of_schedule(request)
        stats = stats or self._stats(shape, [], [])
        if not stats.names_exist:
            catalog.require_known_in(self.connection, request)
        view = FleetView(self.connection, self.cache, shape, stats, self._overlay)
        self.searched = self.searched or view
        return view

    def _stats(self, shape: Shape, uuids: list[str], projects: list[str]) -> Stats:
        stats = read_stats(self.connection, shape, uuids, projects, on_snapshot=self.is_pinned)
        if self._overlay is _AS_STORED:
            return stats
        quotas = [each.plus(each.part_of(self._charges)) for each in stats.quotas]
        has_bookings = stats.has_bookings or bool(self._overlay.bookings)
        return dataclasses.replace(stats, quotas=quotas, has_bookings=has_bookings)
