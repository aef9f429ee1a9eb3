"""The layout that the kubelet gives a pod under its topology policy single-numa-node.

It is greedy, since it predicts another program's choice: containers in order, each on the lowest
NUMA node that fits, and no backtracking. In pod scope, one node must take them all.
"""

from collections import Counter
from collections.abc import Sequence

from placement.engine.budget import Budget
from placement.engine.numa.fit import fit
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Part, ResidualHost, numa_nodes_of
from placement.engine.numa.plan import Plan, plan_of
from placement.model.requests.containers import Container, Reuse, reuses
from placement.model.requests.queries import Group
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.trees import ProviderNode, kernel_order

_Kept = dict[str, Counter[HostInventory]]  # by container


def plan(
    host: Host,
    containers: Sequence[Container],
    policy: TopologyPolicy,
    budget: Budget,
    count: int = 1,
) -> list[Plan] | None:
    """Return a plan for each of `count` pods in turn, or None if the kubelet would refuse one.

    The kubelet knows nothing of bookings. If it would choose what is booked, that is None too.
    """
    nodes = sorted(host.numa_nodes, key=kernel_order)
    scopes = [[each] for each in nodes] if policy is TopologyPolicy.POD_LEVEL and nodes else [nodes]
    unbooked = host.copy(lambda each: each.free + each.stored.held + min(0, each.stored.slack))
    free = {(e.provider.id, name): e.free for name, own in host.inventories.items() for e in own}
    plans = []
    for _ in range(count):
        layouts = (_lay_out(unbooked, containers, each, budget) for each in scopes)
        if not (kept := next(filter(None, layouts), None)):
            return None
        layout = {Part(0, name, Group()): dict(+own) for name, own in kept.items() if +own}
        for inventory, amount in sum(kept.values(), Counter[HostInventory]()).items():
            inventory.resize(inventory.free - amount)
            free[inventory.provider.id, inventory.resource_class] -= amount
        plans.append(plan_of(host, list(layout), layout))
    return plans if min(free.values()) >= 0 else None


def _lay_out(
    host: Host, containers: Sequence[Container], nodes: Sequence[ProviderNode], budget: Budget
) -> _Kept | None:
    """Return what each container keeps of these nodes, or None if one finds no node."""
    residual, kept, taken_over = ResidualHost(host), _Kept(), reuses(containers)
    for container in containers:
        own = kept[container.name] = _take_over(kept, taken_over[container.name])
        lacking = Counter(dict(container.resources))
        for inventory, amount in own.items():
            lacking[inventory.resource_class] -= amount
        tied_to = numa_nodes_of([own])
        if len(tied_to) > 1 or any(amount % each.stored.step for each, amount in own.items()):
            return None
        if +lacking:
            part = Part(0, container.name, Group(tuple((+lacking).items())))
            choices = [{each} for each in tied_to or nodes] or [set()]
            layouts = (fit(residual.host, [(part, each)], budget) for each in choices)
            if not (layout := next(filter(None, layouts), None)):
                return None
            residual.take(layout)
            own.update(residual.layout[part])
    return kept


def _take_over(kept: _Kept, reused: Sequence[Reuse]) -> Counter[HostInventory]:
    """Take the amounts away from the init containers, and return them."""
    taken = Counter[HostInventory]()
    for giver, name, amount in reused:
        for inventory, left in kept[giver].items():
            if inventory.resource_class == name:
                taken[inventory] += (some := min(left, amount))
                kept[giver][inventory] -= some
                amount -= some
    return +taken
