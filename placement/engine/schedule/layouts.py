"""The ways to lay a request out on a host: by a search for the best, or as a kubelet would."""

from typing import Protocol

from placement.engine.budget import Budget
from placement.engine.kubelet.plans import RecordedKubelet
from placement.engine.kubelet.votes import Refused
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.host import Host
from placement.engine.numa.plan import Plan, plan
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.requests.verdicts import BOOKED
from placement.model.search.trees import InventoryState, SearchContext


class Layouts(Protocol):
    # Whether a layout holds only for the host just as it was, and not wherever there is room for it
    is_predicted: bool

    def as_seen(self, stored: InventoryState) -> InventoryState:
        """Return an inventory without the rules that this way has its own for."""

    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        """Return plans for `count` consumers together, or None if they do not fit."""

    def most_consumers(self, host: Host, policy: TopologyPolicy, budget: Budget) -> int:
        """Return an upper bound on how many consumers the host can hold."""

    def why_not(self, host: Host, policy: TopologyPolicy, budget: Budget) -> str:
        """Return why one consumer has no plan, in words that name no host. They may be none."""


def layouts_for(request: ScheduleRequest, context: SearchContext) -> Layouts:
    return _Predicted(request, context) if request.containers else _Searched(request)


def sure_of_pods(policy: TopologyPolicy) -> TopologyPolicy:
    """Return a policy that a pod's groups meet wherever a kubelet with this one admits it."""
    is_narrow = policy is not TopologyPolicy.RESTRICTED
    return TopologyPolicy.SINGLE_NUMA_NODE if is_narrow else TopologyPolicy.NONE


class _Searched:
    is_predicted = False

    def __init__(self, request: ScheduleRequest) -> None:
        self._groups = request.groups

    def as_seen(self, stored: InventoryState) -> InventoryState:
        return stored

    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        return plan(host, self._groups, policy, budget, count)

    def most_consumers(self, host: Host, policy: TopologyPolicy, budget: Budget) -> int:
        return Aligner(host, self._groups, policy, budget).most_consumers()

    def why_not(self, host: Host, policy: TopologyPolicy, budget: Budget) -> str:
        if any(each.stored.held for own in host.inventories.values() for each in own):
            return BOOKED
        if policy is TopologyPolicy.POD_LEVEL:
            return "no NUMA node has all that is needed"
        return "what is free does not meet the groups' traits, units or policy"


class _Predicted:
    is_predicted = True

    def __init__(self, request: ScheduleRequest, context: SearchContext) -> None:
        self._request, self._pod_scoped = request, context.pod_scoped

    def as_seen(self, stored: InventoryState) -> InventoryState:
        return stored.without_full_cores()

    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        found = self._admit(host, policy, budget, count)
        return None if isinstance(found, str) else found

    def most_consumers(self, host: Host, policy: TopologyPolicy, budget: Budget) -> int:
        return Aligner(host, self._request.groups, sure_of_pods(policy), budget).most_consumers()

    def why_not(self, host: Host, policy: TopologyPolicy, budget: Budget) -> str:
        found = self._admit(host, policy, budget, 1)
        return found if isinstance(found, str) else ""

    def _admit(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | str:
        is_pod_scope = not self._pod_scoped.isdisjoint(host.root.aggregates)
        kubelet = RecordedKubelet(
            host,
            budget,
            is_restricted=policy is TopologyPolicy.RESTRICTED,
            is_pod_scope=is_pod_scope or policy is TopologyPolicy.POD_LEVEL,
        )
        try:
            return [kubelet.plan(self._request.containers) for _ in range(count)]
        except Refused as refusal:
            return str(refusal)
