"""The hosts that one request may use, less what it has been given so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from placement.engine.budget import Allowance, Budget
from placement.engine.numa import policies
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.host import Host, host_of
from placement.engine.numa.plan import Plan, plan
from placement.engine.schedule.strategies import STRATEGIES
from placement.model.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.trees import SearchContext, Tree

_FRESH_PLANS = 64  # on one host, before earlier ones are used again


class ScheduleState:
    def __init__(
        self,
        request: ScheduleRequest,
        context: SearchContext,
        host_policies: Mapping[str, TopologyPolicy],
        budget: Budget,
    ) -> None:
        """`host_policies` is by aggregate."""
        self.request, self._context = request, context
        self._host_policies, self._budget = host_policies, budget
        self.strategy = STRATEGIES[request.strategy]
        self._classes = request.classes
        self.taken = Counter[tuple[int, str]]()
        self._earlier: dict[Tree, list[Plan]] = defaultdict(list)

    def host(self, tree: Tree) -> Host:
        return host_of(
            tree,
            self._context.sharing_providers(tree.aggregates),
            self._classes,
            self._context.is_schedulable,
            self.taken,
            fullest_first=self.strategy.fullest_first,
        )

    def policy(self, tree: Tree) -> TopologyPolicy | None:
        own = (self._host_policies[a] for a in tree.root.aggregates if a in self._host_policies)
        return policies.applied(self.request.policy, next(own, None))

    def plans(self, tree: Tree, count: int = 1, budget: Budget | None = None) -> list[Plan] | None:
        """For that many consumers together."""
        policy = self.policy(tree)
        if policy is None:
            return None
        steps = Allowance(budget or self._budget)
        return plan(self.host(tree), self.request.groups, policy, steps, count)

    def next_plan(self, tree: Tree) -> Plan | None:
        """For one consumer more. A host only gets fuller, so a plan that still fits is the best."""
        earlier = self._earlier[tree]
        found = earlier.pop(0) if len(earlier) == _FRESH_PLANS else None
        if not (found and self.still_fits(found)):
            found = next(iter(self.plans(tree) or ()), None)
        earlier.extend([found] if found else [])
        return found

    def most_consumers(self, tree: Tree) -> int:
        """No more than these can be added to the host, but perhaps fewer."""
        policy = self.policy(tree)
        if policy is None:
            return 0
        steps = Allowance(self._budget)
        return Aligner(self.host(tree), self.request.groups, policy, steps).most_consumers()

    def take(self, plans: Iterable[Plan], sign: int = 1) -> None:
        for each in plans:
            self.taken.update({place: sign * n for place, n in _amounts(each).items()})

    def still_fits(self, offered: Plan) -> bool:
        """A pool may have been drawn on from another host since the plan was made."""
        inventories = {
            (s.provider.id, s.resource_class): s for sp in offered.splits.values() for s in sp
        }
        return all(
            self.taken[place] + amount <= inventories[place].state.free
            for place, amount in _amounts(offered).items()
        )


def _amounts(planned: Plan) -> Counter[tuple[int, str]]:
    amounts = Counter[tuple[int, str]]()
    for split in planned.splits.values():
        for inventory, amount in split.items():
            amounts[inventory.provider.id, inventory.resource_class] += amount
    return amounts
