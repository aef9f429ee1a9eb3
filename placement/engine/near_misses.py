"""Near misses: a sentence on what a host lacks, for the explanation of a refused request.

The checks run from the coarsest to the finest, and the first that fails is reported. They look at
sums and do not search, so they may find nothing to say of a host that does not fit.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placement.engine.budget import Budget
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Part
from placement.engine.numa.node_sets import NodeSetSearch
from placement.model import wording
from placement.model.names import NUMA_ROOT
from placement.model.queries import Group
from placement.model.scheduling import TopologyPolicy
from placement.model.trees import ProviderNode


class Miss(NamedTuple):
    shortfall: float  # 0 to 1: roughly the fraction of an amount that is lacking
    words: str


def of_whole_amounts(host: Host, groups: Sequence[Group]) -> Miss | None:
    """Return what the host lacks for a candidates query, where no amount is split, or None."""
    amounts = [resource for group in groups for resource in group.resources]
    return _first(
        (_miss_in_total(host, *total) for total in _totals(groups)),
        (_miss_on_one_provider(host, *amount) for amount in amounts),
        (_miss_of_traits(host, group) for group in groups),
    )


def of_split_amounts(host: Host, groups: Sequence[Group], policy: TopologyPolicy) -> Miss | None:
    """Return what the host lacks for a /schedule request, where amounts may be split, or None."""
    unsplit = [each for group in groups for each in group.resources if group.is_unsplit(each[0])]
    confined = [group for group in groups if _is_confined(host, group, policy)]
    is_pod = policy is TopologyPolicy.POD_LEVEL
    on_one_node = _totals(groups) if is_pod else [r for group in confined for r in group.resources]
    return _first(
        (_miss_in_total(host, *total) for total in _totals(groups)),
        (_miss_on_one_provider(host, *amount) for amount in unsplit),
        (_miss_of_traits(host, group) for group in groups),
        (_miss_on_one_numa_node(host, *amount) for amount in on_one_node),
        (_miss_of_alignment(host, group) for group in confined),
    )


def _first(*misses: Iterable[Miss | None]) -> Miss | None:
    return next(filter(None, itertools.chain(*misses)), None)


def _totals(groups: Sequence[Group]) -> list[tuple[str, int]]:
    return list(sum((Counter(dict(group.resources)) for group in groups), Counter[str]()).items())


def _miss_in_total(host: Host, resource_class: str, amount: int) -> Miss | None:
    inventories = host.inventories[resource_class]
    if not inventories:
        return Miss(1, f"{host.root.name} has no {resource_class}")
    free = sum(inventory.free for inventory in inventories)
    if free >= amount:
        return None
    return Miss(1 - free / amount, f"{_has_free(host, resource_class)}; {amount} wanted")


def _miss_on_one_provider(host: Host, resource_class: str, amount: int) -> Miss | None:
    inventories = host.inventories[resource_class]
    if not inventories or any(amount in inventory.sizes for inventory in inventories):
        return None
    best = max(inventories, key=lambda inventory: inventory.free)
    if best.free >= amount:
        has_free = _has_free(host, resource_class)
        return Miss(0, f"{has_free}, but {_unit_rules(best)}; {amount} wanted")
    are_numa_nodes = all(NUMA_ROOT in inventory.provider.traits for inventory in inventories)
    place = "NUMA node" if are_numa_nodes else "provider"
    return _at_most(host, resource_class, best.free, amount, place)


def _miss_of_traits(host: Host, group: Group) -> Miss | None:
    """Return a miss if the host has a required trait only on providers that are full."""
    inventories = [inventory for name in group.classes for inventory in host.inventories[name]]
    for any_of in group.traits.required:
        holders = [each for each in inventories if not any_of.isdisjoint(each.provider.traits)]
        if holders and not any(inventory.free for inventory in holders):
            trait = " or ".join(sorted(any_of))
            holder = holders[0].provider.name
            return Miss(0.5, f"{host.root.name} has {trait}, but {holder} is full")
    return None


def _miss_on_one_numa_node(host: Host, resource_class: str, amount: int) -> Miss | None:
    rooms = Counter[ProviderNode | None]()
    for inventory in host.inventories[resource_class]:
        rooms[inventory.numa_node] += inventory.free
    best = rooms.pop(None, 0) + max(rooms.values(), default=0)
    return None if best >= amount else _at_most(host, resource_class, best, amount, "NUMA node")


def _miss_of_alignment(host: Host, group: Group) -> Miss | None:
    """Return a miss if no single NUMA node has all that the group needs."""
    if _fits_one_numa_node(host, group):
        return None
    asked = wording.group(group)
    return Miss(0.5, f"{host.root.name} has enough in all, but no one NUMA node {asked}")


def _is_confined(host: Host, group: Group, policy: TopologyPolicy) -> bool:
    """Return whether the policy keeps the group to one NUMA node of this host."""
    if policy is TopologyPolicy.RESTRICTED:
        return _fits_one_numa_node(host.when_empty(), group)
    return TopologyPolicy.RESTRICTED.is_weaker_than(policy)


def _fits_one_numa_node(host: Host, group: Group) -> bool:
    return not host.numa_nodes or any(
        NodeSetSearch(host, [Part(0, "", group)]).of_width(1, Budget(0))
    )


def _has_free(host: Host, resource_class: str) -> str:
    free = sum(inventory.free for inventory in host.inventories[resource_class])
    return f"{host.root.name} has {free} {resource_class} free"


def _at_most(host: Host, resource_class: str, best: int, amount: int, place: str) -> Miss:
    has_free = _has_free(host, resource_class)
    words = f"{has_free}, but at most {best} on one {place}; {amount} wanted"
    return Miss(1 - best / amount, words)


def _unit_rules(inventory: HostInventory) -> str:
    rules = inventory.stored
    return f"gives {rules.min_unit} to {rules.max_unit} at a time, in steps of {rules.step_size}"
