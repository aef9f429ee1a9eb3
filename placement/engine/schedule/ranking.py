"""Ranking the whole fleet, while loading and planning as few hosts as possible.

This is best-first search with lazy evaluation. A host's totals give it an optimistic rank, which it
cannot beat. It is loaded and planned only when that rank comes to the top, and is returned only
when no other host could still beat the true rank of its plan. The plan settles the preferences
met and the width. The cost is exact from the start, since it depends on the totals alone.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from placement.engine.numa.layout import Part
from placement.engine.numa.node_sets import NodeSetSearch
from placement.engine.numa.plan import Plan
from placement.engine.schedule.state import ScheduleState
from placement.model.scheduling import RankBound, TopologyPolicy
from placement.model.trees import Tree

_FIRST_BATCH, _LARGEST_BATCH = 8, 1024


class Rank(NamedTuple):
    """The order of hosts. Ranks compare field by field, and the lower is the better."""

    minus_met: int  # the number of preferences met, negated
    width: int
    cost: float  # 0 to 1, by the strategy
    root_id: int  # breaks ties

    @property
    def score(self) -> float:
        """The rank as one number. Higher is better, and the whole part counts preferences met."""
        # The constants keep the fraction below 1, and any cost below the step of one in width.
        return round(-self.minus_met + 1 / (1.001 + self.width + 0.998 * self.cost), 9)


@dataclass(frozen=True, slots=True)
class RankedPlan:
    """A plan for one consumer, with the rank that it gives its host."""

    rank: Rank
    plan: Plan


class Ranking:
    """A priority queue of the hosts that can hold one more consumer of a request."""

    def __init__(
        self,
        state: ScheduleState,
        bounds: Iterable[RankBound],
        load: Callable[[Sequence[int]], Mapping[int, Tree]],
    ) -> None:
        """`load` takes root ids, and returns the trees among them that pass the host filters."""
        self.state, self._load = state, load
        self.trees: dict[int, Tree] = {}  # those loaded so far, by root id
        self.returned_root_ids: set[int] = set()  # the root ids that next_best has returned
        self._request = request = state.request
        self._weighs_width = request.policy is not TopologyPolicy.NONE
        self._bounds = {each.root_id: each for each in bounds}
        self._placed = Counter[int]()  # the request's consumers on each host
        self._min_width = len(request.groups) if self._weighs_width else 0
        # In the order of Rank, with the best last: by id, then cost, then preferences. Three stable
        # sorts are far quicker than making a Rank for each host.
        self._unloaded = sorted(self._bounds.values(), reverse=True)
        self._unloaded.sort(key=lambda each: state.strategy.cost(each.fraction_free), reverse=True)
        self._unloaded.sort(key=attrgetter("most_preferred"))
        self._heap: list[tuple[Rank, bool]] = []  # True for a plan's rank, False for a bound
        self._plans: dict[int, Plan] = {}
        self._batch_size = _FIRST_BATCH

    def next_best(self) -> RankedPlan | None:
        """Return the best host's plan and take it off the queue, or None if no host is left."""
        while self._unloaded or self._heap:
            if self._unloaded and (
                not self._heap or self._best_case(self._unloaded[-1]) < self._heap[0][0]
            ):
                self._load_batch()
                continue
            rank, is_planned = heapq.heappop(self._heap)
            if is_planned and self.state.still_fits(self._plans[rank.root_id]):
                self.returned_root_ids.add(rank.root_id)
                return RankedPlan(rank, self._plans.pop(rank.root_id))
            self._refine(rank)
        return None

    def put_back(self, root_id: int) -> None:
        """Queue a host again, now that it has one consumer more."""
        self._placed[root_id] += 1
        heapq.heappush(self._heap, (self._best_case(self._bounds[root_id]), False))

    def rank_plan(self, plan: Plan) -> RankedPlan:
        """Return the plan with its true rank."""
        best_case = self._best_case(self._bounds[plan.root.id])
        width = plan.width if self._weighs_width else 0
        return RankedPlan(best_case._replace(minus_met=-len(plan.preferred_met), width=width), plan)

    def _best_case(self, bound: RankBound) -> Rank:
        """Return a rank that the host cannot beat, from its totals alone."""
        root_id, fraction_free, fraction_each, preferred = bound
        if self._placed:
            fraction_free = max(0, fraction_free - fraction_each * self._placed[root_id])
        cost = self.state.strategy.cost(fraction_free)
        return Rank(-preferred, self._min_width, cost, root_id)

    def _load_batch(self) -> None:
        """Load the most promising hosts that are not yet loaded, and queue them at their bounds."""
        ranks = list(map(self._best_case, self._unloaded[-self._batch_size :]))
        del self._unloaded[-self._batch_size :]
        self._batch_size = min(4 * self._batch_size, _LARGEST_BATCH)
        self.trees |= self._load([rank.root_id for rank in ranks])
        for rank in ranks:
            if rank.root_id in self.trees:
                heapq.heappush(self._heap, (rank, False))

    def _refine(self, rank: Rank) -> None:
        """Queue the host again, at a tighter bound or at its plan's rank, unless it has no plan."""
        tree = self.trees[rank.root_id]
        is_unrefined = rank.width == self._min_width and rank.root_id not in self.returned_root_ids
        if is_unrefined and (width := self._width_bound(tree)) > rank.width:
            heapq.heappush(self._heap, (rank._replace(width=width), False))
        elif plan := self.state.next_plan(tree):
            self._plans[rank.root_id] = plan
            heapq.heappush(self._heap, (self.rank_plan(plan).rank, True))

    def _width_bound(self, tree: Tree) -> int:
        """Return a lower bound on the width, from sums alone, which is much quicker than a plan."""
        if self._request.policy not in (TopologyPolicy.BEST_EFFORT, TopologyPolicy.RESTRICTED):
            return 0
        host = self.state.host(tree)
        parts = (Part(0, name, group) for name, group in self._request.groups.items())
        return sum(NodeSetSearch(host, [part]).min_width() for part in parts)
