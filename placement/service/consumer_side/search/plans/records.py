"""The records of one snapshot, as `engine.moves` asks for them."""

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from placement.db.search.labels import Label
from placement.db.sql.conditions import TRAITS
from placement.engine.budget import STEPS_FOR_A_HOST, Budget
from placement.engine.moves.sites import Site
from placement.engine.moves.wants import Want
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import AgainstTopology, Conflict, UnknownName
from placement.model.holdings.movers import Mover
from placement.model.plans import Fixed
from placement.model.requests.scheduling import Members, ScheduleRequest, Strategy
from placement.model.search.host_table import Mask, Totals
from placement.model.search.trees import Tree
from placement.service.consumer_side.search import choosing, gangs, relocating
from placement.service.consumer_side.search.sites import hosts_for, sites_of, totals_in
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import movers

_STEPS_FOR_A_VIEW = 8 * STEPS_FOR_A_HOST
_ANY = ScheduleRequest({})


class Records:
    def __init__(
        self, fleet: Snapshot, fixed: Fixed, budget: Budget, goal: ScheduleRequest = _ANY
    ) -> None:
        """`goal` is the request that room is made for."""
        self._fleet, self._fixed, self._budget, self._goal = fleet, fixed, budget, goal
        self.view = fleet.view(_ANY, fleet.stats(_ANY))
        self.root_ids, self.offered = self.view.table.root_ids, self.view.offered()
        self.fingerprints = self.view.table.fingerprints
        self.holders: dict[int, list[Mover]] = {}  # of anything in the trees that were read, by row
        self._outdated: dict[Hashable, str] = {}  # why a kind's request cannot be met
        self._kinds: dict[object, int] = {}
        self._kind_by_uuid: dict[str, int] = {}
        self._wants: dict[int, Want] = {}
        self._totals: dict[str, Totals] = {}
        self._with_traits: dict[frozenset[str], Mask] = {}
        self._gangs: dict[str, gangs.Gang] = {}
        self._allowed: dict[tuple[str, Members], Mask] = {}

    def totals(self, name: str) -> Totals:
        if name not in self._totals:
            self._totals[name] = totals_in(self.view, name)
        return self._totals[name]

    def sites(self, rows: Sequence[int]) -> Iterator[Site]:
        return sites_of(self.view, rows, self._goal)

    def with_movers(self, rows: Sequence[int]) -> list[int]:
        root_ids = self.root_ids[list(rows)].tolist()
        found = movers.trees_with_any(self._fleet.connection, root_ids, self._fixed)
        return [row for row, root_id in zip(rows, root_ids, strict=True) if root_id in found]

    def movers(self, rows: Sequence[int]) -> Iterator[tuple[int, Mover]]:
        by_root_id = dict(zip(self.root_ids[list(rows)].tolist(), rows, strict=True))
        self.holders |= {row: [] for row in rows}
        for mover in movers.in_trees(self._fleet.connection, by_root_id):
            for root_id in {each.root_id for each in mover.allocation_rows} & by_root_id.keys():
                self.holders[by_root_id[root_id]].append(mover)
            if not (mover.has_run_out or self.obstacle(mover)) and mover.host in by_root_id:
                yield by_root_id[mover.host], mover

    def obstacle(self, mover: Mover) -> str | None:
        """Return a sentence on why the plan may not move a consumer, or None if it may."""
        if self._fixed.has(mover):
            return "It is fixed for this plan."
        return mover.obstacle or self._outdated.get(self._kind_by_uuid.get(mover.uuid))

    def kind_of(self, mover: Mover, tree: Tree) -> Hashable:
        kind = self._kinds.setdefault(relocating.kind_of(mover, tree), len(self._kinds))
        self._kind_by_uuid[mover.uuid] = kind
        return (kind, mover.uuid) if mover.gang_rules else kind

    def want_of(self, mover: Mover) -> Want:
        if (kind := self._kind_by_uuid[mover.uuid]) not in self._wants:
            trees = self.view.load(sorted({each.root_id for each in mover.allocation_rows}))
            request = relocating.to_move(mover, trees)
            try:
                self._wants[kind] = self._want_for(request)
            except (UnknownName, AgainstTopology) as error:
                self._outdated[kind] = relocating.outdated(error)
                unbound = dataclasses.replace(request, pool=None, domain=None)
                self._wants[kind] = self._want_for(unbound)
                self._wants[kind].hosts.able.fill(False)
        return self._wants[kind]

    def allowed(self, mover: Mover, moved: Mapping[str, int]) -> Mask | None:
        if not (mover.gang and mover.gang_rules):
            return None
        if not (gang := self._gangs.get(mover.gang)):
            gang = gangs.Gang(self._fleet.connection, mover.gang, mover.gang_rules)
            self._gangs[mover.gang] = gang
        self._budget.spend(len((others := gang.others(mover, moved)).every) // 4)
        if (key := (mover.gang, others)) not in self._allowed:
            self._budget.spend(_STEPS_FOR_A_VIEW // 4 + len(self.root_ids) // 100)
            try:
                confined = gang.confining(_ANY, others)
                request, _ = choosing.resolved(confined, self.view.stats, self._fleet.settings)
                self._allowed[key] = self._fleet.view(request, self.view.stats).eligible()
            except (Conflict, UnknownName, AgainstTopology):
                self._allowed[key] = np.zeros(len(self.root_ids), np.bool_)
        return self._allowed[key]

    def alike(self, mover: Mover, tree: Tree) -> Mask | None:
        if not (traits := frozenset().union(*relocating.device_traits(mover, tree).values())):
            return None
        if traits not in self._with_traits:
            each = (self.view.having(Label(TRAITS, frozenset([e]), on_root=False)) for e in traits)
            self._with_traits[traits] = functools.reduce(np.logical_and, each)
        return self._with_traits[traits]

    def _want_for(self, request: ScheduleRequest) -> Want:
        """Return a consumer's request, for which only a host's own providers may serve."""
        self._budget.spend(_STEPS_FOR_A_VIEW + len(self.root_ids) // 10)
        stats = relocating.stats_of(self._fleet, request)._replace(shared=frozenset())
        packing = dataclasses.replace(request, strategy=Strategy.PACK)
        request, policies = choosing.resolved(packing, stats, self._fleet.settings)
        view = self._fleet.view(request, stats)
        return Want(ScheduleState(request, view.context, policies, self._budget), hosts_for(view))
