"""One host as a set of inventories, each on a NUMA node (a "cell") or on none.

The most of one class that one group could take without leaving a cell.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from placement.model.names import NUMA_ROOT
from placement.model.providers import MAX_AMOUNT
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import InventoryState, ProviderNode, Tree, unit_sizes

Taken = Mapping[tuple[int, str], int]  # by provider id and class, beyond what the tree shows


@dataclass(slots=True, eq=False)
class HostInventory:
    provider: ProviderNode
    resource_class: str
    state: InventoryState
    numa_node: ProviderNode | None  # None fits with any
    free: int
    sizes: range  # what one group may take

    def resize(self, free: int, held: int = 0) -> "HostInventory":
        """`held` is what the consumer has of it already, which counts towards max_unit."""
        state, self.free = self.state, free
        self.sizes = unit_sizes(state.min_unit, min(state.max_unit - held, free), state.step_size)
        return self


@dataclass(slots=True, eq=False)
class Host:
    root: ProviderNode
    numa_nodes: list[ProviderNode]  # those with a wanted class. The one to try first comes first.
    inventories: dict[str, list[HostInventory]]  # by class, likewise
    has_numa: bool
    fullest_first: bool

    def when_empty(self) -> "Host":
        return self.copy(lambda inventory: inventory.state.capacity)

    def copy(self, free: Callable[[HostInventory], int]) -> "Host":
        inventories = {
            name: [
                HostInventory(s.provider, name, s.state, s.numa_node, 0, s.sizes).resize(free(s))
                for s in own
            ]
            for name, own in self.inventories.items()
        }
        return Host(
            self.root, list(self.numa_nodes), inventories, self.has_numa, self.fullest_first
        )

    def sort_numa_nodes(self) -> None:
        free: dict[ProviderNode | None, float] = dict.fromkeys((None, *self.numa_nodes), 0)
        for inventories in self.inventories.values():
            for inventory in inventories:
                free[inventory.numa_node] += inventory.free / (inventory.state.capacity or 1)
        self.numa_nodes.sort(key=free.__getitem__, reverse=not self.fullest_first)


def room_by_numa_node(inventories: Iterable[HostInventory]) -> dict[ProviderNode | None, int]:
    rooms: dict[ProviderNode | None, int] = {}
    for inventory in inventories:
        if inventory.sizes:
            rooms[inventory.numa_node] = rooms.get(inventory.numa_node, 0) + inventory.free
    return rooms


def host_of(
    tree: Tree,
    sharing_providers: Iterable[ProviderNode],
    classes: Collection[str],
    is_offered: Callable[[ProviderNode], bool],
    taken: Taken,
    *,
    fullest_first: bool = False,
) -> Host:
    inventories: dict[str, list[HostInventory]] = {name: [] for name in classes}
    numa_nodes: dict[ProviderNode | None, None] = {}

    def add(provider: ProviderNode, numa_node: ProviderNode | None) -> None:
        for name, state in provider.inventories.items():
            if name in inventories:
                free = state.free
                inventory = HostInventory(provider, name, state, numa_node, free, state.sizes)
                if taken and (more := taken.get((provider.id, name))):
                    inventory.resize(max(0, free - more))
                inventories[name].append(inventory)
                numa_nodes[numa_node] = None

    numa_node_of: dict[int, ProviderNode | None] = {}
    for provider in tree.providers:
        has_parent = len(provider.lineage) > 1
        is_cut_off = has_parent and provider.lineage[-2] not in numa_node_of
        if not is_cut_off and is_offered(provider):
            above = numa_node_of[provider.lineage[-2]] if has_parent else None
            numa_node_of[provider.id] = provider if NUMA_ROOT in provider.traits else above
            add(provider, numa_node_of[provider.id])
    host = Host(
        tree.root,
        [*filter(None, numa_nodes)],
        inventories,
        any(numa_node_of.values()),
        fullest_first,
    )
    host.sort_numa_nodes()
    place = {numa_node: position for position, numa_node in enumerate((*host.numa_nodes, None))}
    for own in inventories.values():
        own.sort(key=lambda inventory: place[inventory.numa_node])

    # The host's own before what it shares, and the emptiest pool first, to leave others the most.
    if shared := [
        sharing_provider
        for sharing_provider in sharing_providers
        if sharing_provider.root_id != tree.root.id and is_offered(sharing_provider)
    ]:
        own_counts = {name: len(own) for name, own in inventories.items()}
        for sharing_provider in shared:
            add(sharing_provider, None)
        for name, count in own_counts.items():
            inventories[name][count:] = sorted(
                inventories[name][count:], key=lambda inventory: -inventory.free
            )
    return host


def largest_on_one_numa_node(resource_class: str, inventories: Iterable[HostInventory]) -> int:
    gifts = [
        (inventory.numa_node, inventory.sizes[-1]) for inventory in inventories if inventory.sizes
    ]
    if resource_class in NEVER_SPLIT:
        return max((most for _, most in gifts), default=0)
    by_numa_node: dict[ProviderNode | None, int] = defaultdict(int)
    for numa_node, most in gifts:
        by_numa_node[numa_node] += most
    anywhere = by_numa_node.pop(None, 0)
    return min(anywhere + max(by_numa_node.values(), default=0), MAX_AMOUNT)
