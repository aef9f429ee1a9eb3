"""The request that a plan makes room for, as `engine.moves` asks for it."""

import contextlib
import dataclasses
from collections.abc import Mapping, Set

from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.moves.tally import Clusters, Tally
from placement.engine.moves.wants import Want
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import AgainstTopology, LimitExceeded
from placement.model.holdings.reservations import ReservationRequest, Window
from placement.model.identity import ANYONE
from placement.model.requests.scheduling import (
    Count,
    Members,
    ScheduleRequest,
    Strategy,
)
from placement.service.consumer_side.search import choosing, gangs, windows
from placement.service.consumer_side.search.sites import hosts_for, tally_for
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import reservations


class RoomGoal:
    def __init__(
        self, fleet: Snapshot, asked: ScheduleRequest, copies: int, budget: Budget
    ) -> None:
        # Only whether it fits matters, and not where it would fit best.
        groups = {name: e._replace(preferred=frozenset()) for name, e in asked.groups.items()}
        asked = dataclasses.replace(asked, groups=groups, strategy=Strategy.PACK, limit=1)
        self._request, rules = gangs.joining(fleet, asked, ANYONE)
        self._gang = gangs.Gang(fleet.connection, asked.gang, rules) if asked.gang else None
        self.members: Set[str] = self._gang.uuids if self._gang else set()
        self._fleet, self._stats, self._copies = fleet, fleet.stats(asked), copies
        self._window: Window | None = None
        if asked.duration:
            now = reservations.time_on(fleet.connection)
            self._window = ReservationRequest.firm(asked, now).window(now, fleet.settings.limits)
        anywhere = self._gang.confining(asked, Members()) if self._gang else asked
        request, policies = choosing.resolved(anywhere, self._stats, fleet.settings)
        view = self._view(request)
        state = ScheduleState(request, view.context, policies, budget, to_count=True)
        self.want = Want(state, hosts_for(view), view.loader.as_seen)
        self.roomy, self.clusters = view.eligible(), Clusters(len(view.table))
        stored = view.stored_table(view.needs).totals
        self.lent: Mapping[str, float] = {
            name: (view.table.totals[name].free - own.free).sum() for name, own in stored.items()
        }
        self._tallies: dict[tuple[int, ...], Tally] = {}

    @property
    def wanted(self) -> int:
        """The copies to make room for: in whole slices, and no more than a quota allows."""
        step = self.tally({}).step
        wanted = self._copies + -self._copies % step
        for quota in self._stats.quotas:
            wanted = quota.most_consumers(self._request.totals, wanted) // step * step
        return wanted

    def count(self, fleet: Snapshot, moved: Mapping[str, int]) -> Count:
        """Return what a dry run would count on a snapshot, once some consumers have `moved`."""
        request = self._beside_members(moved)
        outcome = windows.within_quota(fleet, request, fleet.stats(request), self._window)
        return windows.count(fleet, request, outcome) if outcome.is_allowed else Count(0, 0)

    def raised(
        self, count: Count, tallied: int, fleet: Snapshot, moved: Mapping[str, int]
    ) -> Count:
        """Return a `count` that is only a lower bound, raised towards what a search has tallied.

        A tally can overrate what sharing providers give, so with those the engine must place them.
        """
        if (most := min(tallied, count.at_most)) <= count.at_least:
            return count
        if not self._stats.shared:
            return count._replace(at_least=most)
        request, step = self._beside_members(moved), self.tally(moved).step
        with contextlib.suppress(LimitExceeded, AgainstTopology):
            asked = request, fleet.stats(request), self._window, Count(count.at_least, most), step
            return count._replace(at_least=windows.narrowed(fleet, *asked).at_least)
        return count

    def tally(self, moved: Mapping[str, int]) -> Tally:
        if (key := self._gang.hosts(moved) if self._gang else ()) not in self._tallies:
            settings = self._fleet.settings
            request, _ = choosing.resolved(self._beside_members(moved), self._stats, settings)
            rules = (view := self._view(request)).domain_rules
            if rules and rules.lacking is not None and rules.lacking.sum() < self._copies:
                view = self._view(request.in_new_slices() or request)
            self._tallies[key] = tally_for(view, request, self.clusters)
        return self._tallies[key]

    def _beside_members(self, moved: Mapping[str, int]) -> ScheduleRequest:
        if not (self._gang and self.members & moved.keys()):
            return self._request
        members = self._request.members._replace(every=self._gang.hosts(moved))
        return self._gang.confining(self._request, members)

    def _view(self, request: ScheduleRequest) -> FleetView:
        view = self._fleet.view(request, self._stats)
        return view.during(self._window) if self._window else view
