"""The ways to lay a request out on a host: by a search for the best, or as a kubelet would."""

from collections import Counter, defaultdict
from typing import Protocol

from placement.engine.budget import Budget
from placement.engine.kubelet.plans import RecordedKubelet
from placement.engine.kubelet.votes import AlwaysRefused, Refused
from placement.engine.near_misses import fits_without_same_parent
from placement.engine.numa import steering
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.host import Host
from placement.engine.numa.likeness import plan_like
from placement.engine.numa.plan import Pinning, Plan, plan, unarranged
from placement.model.requests import wording
from placement.model.requests.relocation import Relocation
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.requests.verdicts import BOOKED, Cause, Reason
from placement.model.search.trees import InventoryState, SearchContext


class Layouts(Protocol):
    # Whether a layout holds only for the host just as it was, and not wherever there is room for it
    is_predicted: bool

    def as_seen(self, stored: InventoryState) -> InventoryState:
        """Return an inventory without the rules that this way has its own for."""

    def take(self, plan: Plan, times: int) -> None:
        """Count what a plan takes beside amounts, so many `times`."""

    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        """Return plans for `count` consumers together, or None if they do not fit."""

    def most_consumers(self, host: Host, policy: TopologyPolicy, budget: Budget) -> int:
        """Return an upper bound on how many consumers the host can hold."""

    def why_not(self, host: Host, policy: TopologyPolicy, budget: Budget) -> Reason | None:
        """Return why one consumer has no plan, or None if it finds that there is one."""


def layouts_for(
    request: ScheduleRequest, context: SearchContext, *, to_count: bool = False
) -> Layouts:
    """Return the request's way. Plans that are only `to_count` need not be the best ones."""
    if request.containers:
        return _Predicted(request, context)
    if request.relocation:
        return _Relocated(request, request.relocation)
    return _Counted(request) if to_count else _Searched(request)


def sure_of_pods(policy: TopologyPolicy) -> TopologyPolicy:
    """Return a policy that a pod's groups meet wherever a kubelet with this one admits it."""
    is_narrow = policy is not TopologyPolicy.RESTRICTED
    return TopologyPolicy.SINGLE_NUMA_NODE if is_narrow else TopologyPolicy.NONE


class _Searched:
    is_predicted = False

    def __init__(self, request: ScheduleRequest) -> None:
        self._groups, self._is_gang = request.groups, len(request.consumers) > 1
        self._taken = defaultdict[int, Counter[Plan]](Counter)  # by root id

    def as_seen(self, stored: InventoryState) -> InventoryState:
        return stored

    def take(self, plan: Plan, times: int) -> None:
        if self._is_gang:  # or else the plan is another request's
            self._taken[plan.root.id][plan] += times

    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        taken = self._taken.get(host.root.id)
        return plan(host, self._groups, policy, budget, count, taken.elements() if taken else ())

    def most_consumers(self, host: Host, policy: TopologyPolicy, budget: Budget) -> int:
        return Aligner(host, self._groups, policy, budget).most_consumers()

    def why_not(self, host: Host, policy: TopologyPolicy, budget: Budget) -> Reason | None:
        if any(each.stored.held for own in host.inventories.values() for each in own):
            return Reason(Cause.NO_ROOM, BOOKED)
        if fits_without_same_parent(host, groups := self._groups.values(), policy):
            return Reason(Cause.NO_ROOM, f"there is room, but not with {wording.parents(groups)}")
        if policy is TopologyPolicy.POD_LEVEL:
            return Reason(Cause.NO_ROOM, "no NUMA node has all that is needed")
        return Reason(
            Cause.NO_ROOM, "what is free does not meet the groups' traits, units or policy"
        )


class _Counted(_Searched):
    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        return unarranged(host, self._groups, policy, budget, count)


class _Relocated(_Searched):
    """For one consumer that has a place already."""

    def __init__(self, request: ScheduleRequest, relocation: Relocation) -> None:
        super().__init__(request)
        self._relocation = relocation

    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        *_, exact, kept, pieces = self._relocation

        def search(shown: Host) -> Plan | None:
            if pieces:
                return plan_like(shown, self._groups, pieces, budget)
            return next(iter(plan(shown, self._groups, policy, budget) or ()), None)

        if exact:
            found = steering.taking_exactly(host, exact, search)
        else:
            found = steering.keeping_most(host, kept, search) if kept else search(host)
        return [found] if found else None


class _Predicted:
    is_predicted = True

    def __init__(self, request: ScheduleRequest, context: SearchContext) -> None:
        self._request, self._pod_scoped = request, context.pod_scoped
        self._taken = defaultdict[int, Counter[Pinning]](Counter)  # by root id

    def as_seen(self, stored: InventoryState) -> InventoryState:
        return stored.without_full_cores()

    def take(self, plan: Plan, times: int) -> None:
        if plan.pinning:
            self._taken[plan.root.id][plan.pinning] += times

    def plans(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | None:
        found = self._admit(host, policy, budget, count)
        return None if isinstance(found, Reason) else found

    def most_consumers(self, host: Host, policy: TopologyPolicy, budget: Budget) -> int:
        return Aligner(host, self._request.groups, sure_of_pods(policy), budget).most_consumers()

    def why_not(self, host: Host, policy: TopologyPolicy, budget: Budget) -> Reason | None:
        found = self._admit(host, policy, budget, 1)
        return found if isinstance(found, Reason) else None

    def _admit(
        self, host: Host, policy: TopologyPolicy, budget: Budget, count: int
    ) -> list[Plan] | Reason:
        is_pod_scope = not self._pod_scoped.isdisjoint(host.root.aggregates)
        kubelet = RecordedKubelet(
            host,
            +self._taken.get(host.root.id, Counter()),
            budget,
            is_restricted=policy is TopologyPolicy.RESTRICTED,
            is_pod_scope=is_pod_scope or policy is TopologyPolicy.POD_LEVEL,
        )
        try:
            return [kubelet.plan(self._request.containers) for _ in range(count)]
        except Refused as refusal:
            is_final = isinstance(refusal, AlwaysRefused)
            return Reason(Cause.TOO_SMALL if is_final else Cause.NO_ROOM, str(refusal))
