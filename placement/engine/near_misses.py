"""What a host lacks, in plain words."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placement.engine.budget import Budget
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Part
from placement.engine.numa.node_sets import Supply
from placement.model import wording
from placement.model.names import NUMA_ROOT
from placement.model.queries import Group
from placement.model.scheduling import NEVER_SPLIT, TopologyPolicy
from placement.model.trees import ProviderNode


class Miss(NamedTuple):
    shortfall: float  # as a share of what was wanted
    words: str


def of_whole_amounts(host: Host, groups: Sequence[Group]) -> Miss | None:
    """For the candidates query, where each amount comes from one provider."""
    amounts = [resource for group in groups for resource in group.resources]
    return _first(
        (_in_total(host, *total) for total in _totals(groups)),
        (_on_one_provider(host, *amount) for amount in amounts),
        (_of_traits(host, group) for group in groups),
    )


def of_split_amounts(host: Host, groups: Sequence[Group], policy: TopologyPolicy) -> Miss | None:
    amounts = [resource for group in groups for resource in group.resources]
    confined = [group for group in groups if _is_confined(host, group, policy)]
    is_pod = policy is TopologyPolicy.POD_LEVEL
    on_one_cell = _totals(groups) if is_pod else [r for group in confined for r in group.resources]
    return _first(
        (_in_total(host, *total) for total in _totals(groups)),
        (_on_one_provider(host, *amount) for amount in amounts if amount[0] in NEVER_SPLIT),
        (_of_traits(host, group) for group in groups),
        (_on_one_cell(host, *amount) for amount in on_one_cell),
        (_apart(host, group) for group in confined),
    )


def _first(*misses: Iterable[Miss | None]) -> Miss | None:
    return next(filter(None, itertools.chain(*misses)), None)


def _totals(groups: Sequence[Group]) -> list[tuple[str, int]]:
    return list(sum((Counter(dict(group.resources)) for group in groups), Counter[str]()).items())


def _is_confined(host: Host, group: Group, policy: TopologyPolicy) -> bool:
    """The policy keeps the group to one cell of this host."""
    if policy is TopologyPolicy.RESTRICTED:
        return _fits_a_cell(host.when_empty(), group)
    return TopologyPolicy.RESTRICTED.is_weaker_than(policy)


def _fits_a_cell(host: Host, group: Group) -> bool:
    return not host.numa_nodes or any(Supply(host, [Part(0, "", group)]).sets(1, Budget(0)))


def _apart(host: Host, group: Group) -> Miss | None:
    if _fits_a_cell(host, group):
        return None
    asked = wording.group(group)
    return Miss(0.5, f"{host.root.name} has enough in all, but no one NUMA node {asked}")


def _in_total(host: Host, resource_class: str, amount: int) -> Miss | None:
    inventories = host.inventories[resource_class]
    if not inventories:
        return Miss(1, f"{host.root.name} has no {resource_class}")
    free = sum(inventory.free for inventory in inventories)
    if free >= amount:
        return None
    return Miss(1 - free / amount, f"{_has(host, resource_class)}; {amount} wanted")


def _on_one_provider(host: Host, resource_class: str, amount: int) -> Miss | None:
    inventories = host.inventories[resource_class]
    if not inventories or any(amount in inventory.sizes for inventory in inventories):
        return None
    best = max(inventories, key=lambda inventory: inventory.free)
    if best.free >= amount:
        return Miss(0, f"{_has(host, resource_class)}, but {_unit_rules(best)}; {amount} wanted")
    are_cells = all(NUMA_ROOT in inventory.provider.traits for inventory in inventories)
    return _at_most(
        host, resource_class, best.free, amount, "NUMA node" if are_cells else "provider"
    )


def _on_one_cell(host: Host, resource_class: str, amount: int) -> Miss | None:
    rooms = Counter[ProviderNode | None]()
    for inventory in host.inventories[resource_class]:
        rooms[inventory.numa_node] += inventory.free
    best = rooms.pop(None, 0) + max(rooms.values(), default=0)
    return None if best >= amount else _at_most(host, resource_class, best, amount, "NUMA node")


def _of_traits(host: Host, group: Group) -> Miss | None:
    inventories = [inventory for name in group.classes for inventory in host.inventories[name]]
    for choice in group.traits.required:
        holders = [
            inventory
            for inventory in inventories
            if not choice.isdisjoint(inventory.provider.traits)
        ]
        if holders and not any(inventory.free for inventory in holders):
            trait = " or ".join(sorted(choice))
            return Miss(
                0.5, f"{host.root.name} has {trait}, but {holders[0].provider.name} is full"
            )
    return None


def _has(host: Host, resource_class: str) -> str:
    free = sum(inventory.free for inventory in host.inventories[resource_class])
    return f"{host.root.name} has {free} {resource_class} free"


def _at_most(host: Host, resource_class: str, best: int, amount: int, place: str) -> Miss:
    words = f"{_has(host, resource_class)}, but at most {best} on one {place}; {amount} wanted"
    return Miss(1 - best / amount, words)


def _unit_rules(inventory: HostInventory) -> str:
    state = inventory.state
    return f"gives {state.min_unit} to {state.max_unit} at a time, in steps of {state.step_size}"
