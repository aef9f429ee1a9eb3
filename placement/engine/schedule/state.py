"""What one /schedule request has taken so far, and the plans that each host still allows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from placement.engine.budget import Budget, HostBudget
from placement.engine.numa import policies
from placement.engine.numa.host import Host, host_of
from placement.engine.numa.plan import Plan
from placement.engine.schedule.layouts import layouts_for
from placement.engine.schedule.reuse import Reuse
from placement.engine.schedule.strategies import RankingStrategy, by_fullness
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.requests.verdicts import Reason
from placement.model.search.trees import InventoryKey, ProviderNode, SearchContext, Tree

# How many plans are searched for on one host before they are used again, oldest first. That is
# enough to go round all the nodes of a very large host, so repeating them keeps the load even.
_FRESH_PLANS = 64
# Setting up a search, which the search itself does not count. Equal groups share a part of that.
_STEPS_FOR_A_GROUP, _STEPS_FOR_A_DISTINCT_GROUP = 25, 40


class ScheduleState:
    """One request's view of the fleet: the trees as loaded, less what its consumers have taken.

    Nothing is written to the database. It asks its `layouts` for each plan.
    """

    def __init__(
        self,
        request: ScheduleRequest,
        context: SearchContext,
        host_policies: Mapping[str, TopologyPolicy],
        budget: Budget,
        strategy: RankingStrategy | None = None,
        reuse: Reuse | None = None,
        *,
        to_count: bool = False,
    ) -> None:
        """`host_policies` holds each pool's topology policy, by the pool's aggregate."""
        self.request, self._context = request, context
        self.host_policies, self.budget = host_policies, budget
        self.strategy, self.reuse = strategy or by_fullness(request.strategy), reuse
        self.layouts = layouts_for(request, context, to_count=to_count)
        self._classes, self.totals = request.classes, request.totals
        self.taken: Counter[InventoryKey] = Counter()
        self._earlier: dict[Tree, list[Plan]] = defaultdict(list)

    def afresh(self, *, to_count: bool = False) -> "ScheduleState":
        """Return a state in which nothing is taken, and `pack` stands in for `tight`."""
        given = self.request, self._context, self.host_policies, self.budget
        return ScheduleState(*given, to_count=to_count)

    def sharing_providers(self, tree: Tree) -> list[ProviderNode]:
        """Return those that the host can use, its own included."""
        return [*self._context.sharing_providers(tree.aggregates), *tree.sharing_providers]

    def host(self, tree: Tree) -> Host:
        """Return the tree's schedulable inventories, less what the request has taken."""
        return host_of(
            tree,
            self._context.sharing_providers(tree.aggregates),
            self._classes,
            self._context.is_schedulable,
            self.taken,
            fullest_first=self.strategy.fullest_first,
            losses=self.strategy.losses(tree, self.taken),
            as_seen=self.layouts.as_seen,
        )

    def admits(self, root: ProviderNode) -> bool:
        """Return whether a host's root is schedulable, and has what the request asks of it."""
        return (
            self._context.is_schedulable(root)
            and self.request.root_traits.passes(root.traits)
            and self.request.member_of.passes(root.aggregates)
            and (not self.request.hosts or root.name in self.request.hosts)
        )

    def policy(self, tree: Tree) -> TopologyPolicy | None:
        """Return the topology policy to apply on this host, or None if its own is too weak."""
        asked, without_pool = self.request.policy, self.request.policy_without_pool
        return policies.on_host(asked, tree.root.aggregates, self.host_policies, without_pool)

    def plans(self, tree: Tree, count: int = 1, budget: Budget | None = None) -> list[Plan] | None:
        """Return plans for `count` more consumers together, or None if they do not fit."""
        policy = self.policy(tree)
        if policy is None:
            return None
        steps, groups = HostBudget(budget or self.budget), self.request.groups

        def on(host: Host, own: Budget) -> list[Plan] | None:
            return self.layouts.plans(host, policy, own, count)

        if (found := on(host := self.host(tree), steps)) and self.reuse:
            found = self.reuse.improved(found, host, self.taken, on, steps)
        if not found:
            distinct = len(set(groups.values()))
            steps.spend(_STEPS_FOR_A_GROUP * len(groups) + _STEPS_FOR_A_DISTINCT_GROUP * distinct)
        return found

    def why_not(self, tree: Tree) -> Reason | None:
        """Return why a host that has a `policy` has no plan."""
        policy = self.policy(tree) or self.request.policy
        return self.layouts.why_not(self.host(tree), policy, HostBudget(self.budget))

    def next_plan(self, tree: Tree) -> Plan | None:
        """Return the best plan for one more consumer, or None if it does not fit.

        In a large gang, an earlier plan is used again if it still fits. The host has only got
        fuller since, so that plan is still the best.
        """
        earlier = self._earlier[tree]
        found = earlier.pop(0) if len(earlier) == _FRESH_PLANS else None
        if not (found and self.times_free(found) > 0):
            found = next(iter(self.plans(tree) or ()), None)
        earlier.extend([found] if found else [])
        return found

    def most_consumers(self, tree: Tree) -> int:
        """Return an upper bound on how many more consumers the host can hold."""
        policy = self.policy(tree)
        if policy is None:
            return 0
        return self.layouts.most_consumers(self.host(tree), policy, HostBudget(self.budget))

    def take(self, plans: Iterable[Plan], times: int = 1) -> None:
        """Count the plans' amounts as taken so many `times`. With -1 they are given back."""
        for each in plans:
            self.layouts.take(each, times)
            for key, amount in each.amounts.items():
                self.taken[key] = self.taken.get(key, 0) + times * amount

    def forget_plans(self, tree: Tree) -> None:
        """Use no earlier plan of the host again, since it has got some of its room back."""
        self._earlier.pop(tree, None)

    def times_free(self, planned: Plan) -> int:
        """Return how many times the plan's amounts are still free.

        Since it was made, a consumer on another host may have drawn on the same sharing provider.
        """
        inventories, taken, amounts = planned.inventories, self.taken, planned.amounts.items()
        return min([(inventories[e].stored.free - taken.get(e, 0)) // n for e, n in amounts])
