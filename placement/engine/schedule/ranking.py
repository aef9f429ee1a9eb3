"""Ranking the whole fleet, while loading and planning as few hosts as possible.

This is best-first search with lazy evaluation. A host's totals give it an optimistic rank, which it
cannot beat. It is loaded and planned only when that rank comes to the top, and is returned only
when no other host could still beat the true rank of its plan. The plan settles what it
reuses, the preferences met and the width. The strategy's cost is known from the start.

Of equal hosts only the first is queued, and the next once that one is taken. So a verdict on one
settles them all. A host without a plan also rules out those that are only alike for this request.
"""

import functools
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from placement.engine.budget import STEPS_FOR_A_HOST
from placement.engine.numa.layout import Part
from placement.engine.numa.node_sets import NodeSetSearch
from placement.engine.numa.plan import Plan
from placement.engine.schedule.bounds import RankBound, RankBounds
from placement.engine.schedule.sharing import HostSet
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import Affinity, TopologyPolicy
from placement.model.search.host_table import Mask
from placement.model.search.trees import Tree

_GROWTH, _LARGEST_BATCH = 4, 1024
_FIRST_EQUALS = 8  # the most of some equal hosts that are loaded before one of them has fitted
_READ_AHEAD = 16  # of the best equal hosts, which `spread` gives to the next requests
_FREE_RIVALS = 4  # hosts that are examined beside one that has a plan, before the allowance pays
_RIVALS_FOR_REUSE = (
    64  # likewise, for spare units that their sums promise and their plans may not reach
)


class Rank(NamedTuple):
    """The order of hosts. Ranks compare field by field, and the lower is the better."""

    standing: int  # 1 before its maintenance, or for a booking the value of its reuse, negated
    minus_met: int  # the number of preferences met, negated
    width: int
    cost: float  # 0 to 1, by the strategy
    root_id: int  # breaks ties

    @property
    def score(self) -> float:
        """The rank as one number. Higher is better, and the whole part counts preferences met.

        A host that awaits maintenance has a score below 0.
        """
        # The constants keep the fraction below 1, and any cost below the step of one in width.
        score = -self.minus_met + 1 / (1.001 + self.width + 0.998 * self.cost)
        return round(-1 / (1 + score) if self.standing > 0 else score, 9)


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
        bounds: RankBounds,
        load: Callable[[Sequence[int], Sequence[int]], Mapping[int, Tree]],
        expected: int,
    ) -> None:
        """`expected` hosts will be wanted.

        `load` returns the trees of some root ids, and may read a second list ahead.
        """
        self.state, self.bounds, self._load = state, bounds, load
        self.trees: dict[int, Tree] = {}  # those loaded so far, by root id
        self.returned_root_ids: set[int] = set()  # the root ids that next_best has returned
        self.most_that_fit = 0  # a bound on a gang's consumers, once it has been refused
        self.is_beside_others = False  # see `allow_for`
        self.has_closed = False  # see `close`
        self._request = state.request
        self._batch_size = expected
        self._unseen = iter(bounds)
        self._next_unseen = next(self._unseen, None)
        self._seen: list[RankBound] = []
        self._bound_of: dict[int, RankBound] = {}
        self._position: dict[int, int] = {}  # among its equals, of a host that stands for the rest
        self._placed = Counter[int]()  # the request's consumers on each host
        self._costs: dict[int, float] = {}  # of the hosts that have some
        self._standings: dict[int, int] = {}  # likewise, for a booking
        self._put_back: set[int] = set()  # hosts whose new costs are not yet known
        self._bounded: list[Rank] = []  # a heap of ranks that the hosts cannot beat
        self._planned: list[Rank] = []  # a heap of the true ranks of `_plans`
        self._plans: dict[int, Plan] = {}
        self._last: Rank | None = None  # of the host last returned, whose equals are not yet queued

    def allow_for(self, plans: Sequence[Plan], hosts: Iterable[Tree]) -> None:
        """Count other requests' plans as taken, and rank hosts of theirs that the bounds leave out.

        Those are ranked as given, even if they are newer than the bounds.
        """
        self.state.take(plans)
        self.is_beside_others = bool(plans)
        for tree in hosts:
            self.trees[root_id := tree.root.id] = tree
            self._bound_of[root_id] = self.bounds.of_tree(tree, self.state.taken)
            self.returned_root_ids.add(root_id)
            self._put_back.add(root_id)

    def next_best(self) -> RankedPlan | None:
        """Return the best host's plan and take it off the queue, or None if no host is left.

        Once the request's allowance is spent, it settles for the best of the hosts it has planned.
        """
        self._queue_next_equal_of_last()
        while self._put_back:
            self._queue_again(self._put_back.pop())
        allowance, rivals = self.state.budget.allowance, 0
        while True:
            unseen = self._next_unseen and self._best_case(self._next_unseen)
            rival = min(filter(None, [unseen, *self._bounded[:1]]), default=None)
            settles = rivals >= _FREE_RIVALS and allowance.left <= 0
            settles |= rivals >= _RIVALS_FOR_REUSE and bool(rival and self._only_reuses_more(rival))
            if self._planned and (rival is None or self._planned[0] < rival or settles):
                rank = heapq.heappop(self._planned)
                if self.has_closed and self.bounds.is_ruled_out(rank.root_id):
                    continue
                if self.state.times_free(plan := self._plans.pop(rank.root_id)) > 0:
                    self.returned_root_ids.add(rank.root_id)
                    self._last = rank
                    return RankedPlan(rank, plan)
                heapq.heappush(self._bounded, rank)
            elif rival is None:
                return None
            elif rival is unseen:
                self._load_unseen()
            else:
                rivals += bool(self._planned)
                allowance.left -= STEPS_FOR_A_HOST * (rivals > _FREE_RIVALS)
                self._refine(heapq.heappop(self._bounded))

    def close(self, hosts: Mask) -> None:
        """Return none of these hosts again, whatever is conceded. It needs all their equals."""
        self.bounds.rule_out_rows(hosts)
        self.has_closed = True

    def skip_alike_hosts(self) -> None:
        """Return none of the hosts that are alike to the last one."""
        if self._last:
            self._rule_out_alike(self._last.root_id)
        self.skip_equal_hosts()

    def skip_equal_hosts(self) -> None:
        self._last = None

    def put_back(self, root_id: int) -> None:
        """Rank a host again, now that it has one consumer more, if another host is asked for."""
        self._queue_next_equal_of_last()
        self._placed[root_id] += 1
        self._put_back.add(root_id)

    def concede(self, plans: Iterable[Plan], for_good: Set[int]) -> None:
        """Give back all the plans on some hosts, and let one on each stand for a rival's claim.

        The hosts are queued again at that rank, except for those whose root ids are `for_good`.
        """
        by_host = defaultdict(list)
        for plan in plans:
            by_host[plan.root.id].append(plan)
        for heap in (self._bounded, self._planned):
            heap[:] = sorted(rank for rank in heap if rank.root_id not in by_host)
        self._put_back -= by_host.keys()
        for root_id, own in by_host.items():
            self.state.take(own if root_id in for_good else own[1:], -1)
            self.state.forget_plans(self.trees[root_id])
            if root_id not in for_good:
                self._placed[root_id] = 0
                self.put_back(root_id)

    def host_sets(self, by_host: Mapping[int, list[Plan]], count: int) -> Iterator[HostSet]:
        """Yield the sets of equal hosts that were ranked, with their plans among those given.

        Of each set, no more than `count` hosts are of use.
        """
        for bound in self._seen:
            root_ids = bound.root_ids.tolist()
            tree = next(filter(None, map(self.trees.get, root_ids)), None)
            if tree and self.state.admits(tree.root):
                placed = [by_host[each] for each in root_ids if each in by_host]
                load = functools.partial(self._load_equals, bound, count)
                yield HostSet(tree, len(root_ids), placed, load)

    def rank_plan(self, plan: Plan) -> RankedPlan:
        """Return the plan with its true rank."""
        best_case = self._best_case(self._bound_of[plan.root.id], plan.root.id)
        width = 0 if self._request.policy is TopologyPolicy.NONE else plan.width
        rank = best_case._replace(minus_met=-len(plan.preferred_met), width=width)
        # For a gang on one host, one consumer's plan says too little.
        if (reuse := self.state.reuse) and self._request.affinity is not Affinity.SAME_HOST:
            rank = rank._replace(standing=-reuse.value_of([plan], self.state.taken))
        return RankedPlan(rank, plan)

    def _only_reuses_more(self, rival: Rank) -> bool:
        """Return whether the rival may reuse more than the best, though no quota needs that."""
        reuse = self.state.reuse
        return bool(reuse and not reuse.is_needed and rival.standing < self._planned[0].standing)

    def _best_case(self, bound: RankBound, root_id: int | None = None) -> Rank:
        """Return a rank that one of the hosts, by default the first, cannot beat."""
        root_id = int(bound.root_ids[0]) if root_id is None else root_id
        cost = self._costs.get(root_id, bound.cost)
        standing = self._standings.get(root_id, bound.standing)
        return Rank(standing, -bound.most_preferred, bound.min_width, cost, root_id)

    def _queue(self, bound: RankBound, position: int, rank: Rank) -> None:
        """Queue one of the bound's hosts at `rank`, to stand for those after it."""
        root_id = int(bound.root_ids[position])
        self._bound_of[root_id], self._position[root_id] = bound, position
        heapq.heappush(self._bounded, rank._replace(root_id=root_id))

    def _queue_again(self, root_id: int) -> None:
        state, bound, tree = self.state, self._bound_of[root_id], self.trees[root_id]
        left = max(0.0, bound.fraction_free - bound.fraction_each * self._placed[root_id])
        cost = state.strategy.cost_after(tree, state.taken, left)
        self._costs[root_id] = self.bounds.cost_of(root_id, cost)
        if reuse := state.reuse:
            self._standings[root_id] = -reuse.bound_on(
                tree, state.sharing_providers(tree), state.taken
            )
        heapq.heappush(self._bounded, self._best_case(bound, root_id))

    def _queue_next_equal(self, rank: Rank) -> None:
        """Queue the next of a host's equals in its place, if it still stands for any."""
        bound, position = self._bound_of[rank.root_id], self._position.pop(rank.root_id, None)
        if position is not None and position + 1 < len(bound.root_ids):
            self._queue(bound, position + 1, rank)

    def _queue_next_equal_of_last(self) -> None:
        if self._last:
            self._queue_next_equal(self._last)
            self._last = None

    def _load_unseen(self) -> None:
        """Load a batch of the most promising hosts not yet seen, and queue them at their bounds."""
        root_ids: list[int] = []
        ahead = self._next_unseen.root_ids[:_READ_AHEAD].tolist() if self._next_unseen else []
        while (bound := self._next_unseen) and len(root_ids) < self._batch_size:
            root_ids += bound.root_ids[: min(self._batch_size, _FIRST_EQUALS)].tolist()
            self._seen.append(bound)
            self._queue(bound, 0, self._best_case(bound))
            self._next_unseen = next(self._unseen, None)
        self._batch_size = min(_GROWTH * self._batch_size, _LARGEST_BATCH)
        self._load_trees(root_ids, ahead)

    def _load_trees(self, root_ids: list[int], ahead: Sequence[int] = ()) -> None:
        self.trees |= self._load(root_ids, ahead)

    def _load_equals(self, bound: RankBound, count: int) -> list[Tree]:
        """Return the first `count` of the bound's hosts.

        The caller may put a consumer on any of them, so none stands for the rest any longer.
        """
        root_ids = bound.root_ids[:count].tolist()
        self._load_trees([each for each in root_ids if each not in self.trees])
        for root_id in root_ids:
            self._bound_of[root_id] = bound
            self._position.pop(root_id, None)
        return [self.trees[each] for each in root_ids]

    def _refine(self, rank: Rank) -> None:
        """Queue the host again, at a tighter bound or at its plan's rank, unless it has no plan.

        Without a plan its equals are dropped too.
        """
        root_id, bound, state = rank.root_id, self._bound_of[rank.root_id], self.state
        if self.bounds.is_ruled_out(root_id):
            return
        if root_id not in self.trees:
            start = self._position[root_id]
            size = min(_GROWTH * start, _LARGEST_BATCH)
            self._load_trees(bound.root_ids[start : start + size].tolist())
        if not state.admits((tree := self.trees[root_id]).root):
            return
        is_untouched = root_id not in self.returned_root_ids
        if is_untouched and rank.width == bound.min_width < (width := self._width_bound(tree)):
            heapq.heappush(self._bounded, rank._replace(width=width))
        elif plan := state.next_plan(tree):
            self._plans[root_id] = plan
            heapq.heappush(self._planned, self.rank_plan(plan).rank)
        elif is_untouched:
            self._rule_out_alike(root_id)

    def _rule_out_alike(self, root_id: int) -> None:
        """Drop the hosts that are alike to one, unless the request has taken some of its room."""
        state = self.state
        may_have_drawn = state.sharing_providers(self.trees[root_id]) and any(state.taken.values())
        if not (self._placed[root_id] or may_have_drawn):
            self.bounds.rule_out(root_id)

    def _width_bound(self, tree: Tree) -> int:
        """Return a lower bound on the width, from sums alone, which is much quicker than a plan."""
        if self._request.policy not in (TopologyPolicy.BEST_EFFORT, TopologyPolicy.RESTRICTED):
            return 0
        host = self.state.host(tree)
        parts = (Part(0, name, group) for name, group in self._request.groups.items())
        return sum(NodeSetSearch(host, [part]).min_width() for part in parts)
