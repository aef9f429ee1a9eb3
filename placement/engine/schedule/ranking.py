"""Hosts in order of merit, over the whole fleet, while looking closely at as few as may be.

Its sums give each host a rank that it cannot beat. A host is planned only when that rank comes up,
and given out only when no other could still beat its true rank.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from placement.engine.numa.layout import Part
from placement.engine.numa.node_sets import Supply
from placement.engine.numa.plan import Plan
from placement.engine.schedule.state import ScheduleState
from placement.model.scheduling import RankBound, TopologyPolicy
from placement.model.trees import Tree

_FIRST_BATCH, _LARGEST_BATCH = 8, 1024


class Rank(NamedTuple):
    """Lower is better."""

    unmet: int  # minus the preferences met
    width: int
    cost: float  # 0 to 1, by the strategy
    root_id: int

    @property
    def score(self) -> float:
        """Higher is better. The whole part counts preferences."""
        return round(-self.unmet + 1 / (1.001 + self.width + 0.998 * self.cost), 9)


@dataclass(frozen=True, slots=True)
class Offer:
    rank: Rank
    plan: Plan


class Ranking:
    def __init__(
        self,
        state: ScheduleState,
        bounds: Iterable[RankBound],
        load: Callable[[Sequence[int]], Mapping[int, Tree]],
    ) -> None:
        """`load` gives the trees among some ids that pass the sieves."""
        self.state, self._load = state, load
        self.trees: dict[int, Tree] = {}
        self.given_out: set[int] = set()
        self._request = request = state.request
        self._weighs_width = request.policy is not TopologyPolicy.NONE
        self._bounds = {each.root_id: each for each in bounds}
        self._given = Counter[int]()
        self._least_width = len(request.groups) if self._weighs_width else 0
        # The best last. Three stable sorts are far quicker than making a Rank for each.
        self._unseen = sorted(self._bounds.values(), reverse=True)
        self._unseen.sort(key=lambda bound: state.strategy.cost(bound.share_free), reverse=True)
        self._unseen.sort(key=attrgetter("most_preferred"))
        self._seen: list[tuple[Rank, bool]] = []  # with whether the rank is a plan's
        self._plans: dict[int, Plan] = {}
        self._batch = _FIRST_BATCH

    def next_best(self) -> Offer | None:
        """The best host that has not been given out, or has been put back."""
        while self._unseen or self._seen:
            if self._unseen and (
                not self._seen or self._best_case(self._unseen[-1]) < self._seen[0][0]
            ):
                self._see_more()
                continue
            rank, is_planned = heapq.heappop(self._seen)
            if is_planned and self.state.still_fits(self._plans[rank.root_id]):
                self.given_out.add(rank.root_id)
                return Offer(rank, self._plans.pop(rank.root_id))
            self._look_closer(rank)
        return None

    def put_back(self, root_id: int) -> None:
        """Rank a host anew, now that it has one consumer more."""
        self._given[root_id] += 1
        heapq.heappush(self._seen, (self._best_case(self._bounds[root_id]), False))

    def offer(self, planned: Plan) -> Offer:
        best_case = self._best_case(self._bounds[planned.root.id])
        width = planned.width if self._weighs_width else 0
        return Offer(best_case._replace(unmet=-len(planned.preferred_met), width=width), planned)

    def _best_case(self, bound: RankBound) -> Rank:
        root_id, share_free, share_each, preferred = bound
        if self._given:
            share_free = max(0, share_free - share_each * self._given[root_id])
        cost = self.state.strategy.cost(share_free)
        return Rank(-preferred, self._least_width, cost, root_id)

    def _see_more(self) -> None:
        ranks = list(map(self._best_case, self._unseen[-self._batch :]))
        del self._unseen[-self._batch :]
        self._batch = min(4 * self._batch, _LARGEST_BATCH)
        self.trees |= self._load([rank.root_id for rank in ranks])
        for rank in ranks:
            if rank.root_id in self.trees:
                heapq.heappush(self._seen, (rank, False))

    def _look_closer(self, rank: Rank) -> None:
        tree = self.trees[rank.root_id]
        is_first_look = rank.width == self._least_width and rank.root_id not in self.given_out
        if is_first_look and (width := self._width_at_least(tree)) > rank.width:
            heapq.heappush(self._seen, (rank._replace(width=width), False))
        elif planned := self.state.next_plan(tree):
            self._plans[rank.root_id] = planned
            heapq.heappush(self._seen, (self.offer(planned).rank, True))

    def _width_at_least(self, tree: Tree) -> int:
        """From sums alone, which is much quicker than a plan."""
        if self._request.policy not in (TopologyPolicy.BEST_EFFORT, TopologyPolicy.RESTRICTED):
            return 0
        host = self.state.host(tree)
        parts = (Part(0, name, group) for name, group in self._request.groups.items())
        return sum(Supply(host, [part]).least_size() for part in parts)
