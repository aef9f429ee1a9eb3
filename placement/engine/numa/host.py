"""A host as the NUMA search sees it: inventories by class, each on one NUMA node or on none."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass, field, replace

from placement.model.search.trees import InventoryState, ProviderNode, Tree, unit_sizes

Taken = Mapping[tuple[int, str], int]  # by provider id and class, beyond what the tree shows
# What the strategy would lose by using some providers and NUMA nodes. The least comes first.
Losses = Mapping[ProviderNode, float]


@dataclass(slots=True, eq=False)
class HostInventory:
    """One provider's inventory of one class, with what is still free of it during a search."""

    provider: ProviderNode
    resource_class: str
    stored: InventoryState  # as the tree has it
    numa_node: ProviderNode | None  # None if it lies on no node, and so goes with any
    free: int  # less what the request has taken
    sizes: range  # the amounts that one group may take

    def resize(self, free: int, held: int = 0) -> "HostInventory":
        """Set `free` and `sizes`, and return this inventory.

        `held` is what the consumer has of it already, which counts towards max_unit.
        """
        stored, self.free = self.stored, free
        self.sizes = unit_sizes(stored.min_unit, min(stored.max_unit - held, free), stored.step)
        return self

    @property
    def is_limited_by_max_unit(self) -> bool:
        """Whether one consumer cannot take all that is free. Consumers then differ in a search."""
        return self.sizes.stop <= self.free


@dataclass(slots=True, eq=False)
class Host:
    """The inventories that one request can use on one host, those of sharing providers included."""

    tree: Tree
    root: ProviderNode
    numa_nodes: list[ProviderNode]  # those with a requested class, in the order to try them
    inventories: dict[str, list[HostInventory]]  # by class, in the order to try them
    has_numa: bool  # even if no node has a requested class
    fullest_first: bool  # set by the strategy
    traits_of_class: Callable[
        [str], frozenset[str]
    ]  # of the whole tree, also what is left out here
    losses: Losses = field(default_factory=dict)

    def when_empty(self) -> "Host":
        """Return a copy in which nothing is used."""
        return self.copy(lambda inventory: inventory.stored.when_empty().free)

    def copy(self, free: Callable[[HostInventory], int]) -> "Host":
        """Return a copy in which each inventory has the free amount that `free` gives for it."""
        inventories = {
            name: [
                HostInventory(old.provider, name, old.stored, old.numa_node, 0, old.sizes).resize(
                    free(old)
                )
                for old in own
            ]
            for name, own in self.inventories.items()
        }
        return replace(self, numa_nodes=list(self.numa_nodes), inventories=inventories)

    def only(self, numa_nodes: Set[ProviderNode]) -> "Host":
        """Return a view of these NUMA nodes and of what lies on none. It shares the inventories."""
        inventories = {
            name: [each for each in own if each.numa_node is None or each.numa_node in numa_nodes]
            for name, own in self.inventories.items()
        }
        kept = [each for each in self.numa_nodes if each in numa_nodes]
        return replace(self, numa_nodes=kept, inventories=inventories)

    def order_for_unsplit(self, inventory: HostInventory) -> tuple[bool, float, int]:
        """Return a key that puts the host's own inventories first, in the strategy's order."""
        is_shared = inventory.provider.root_id != self.root.id
        fullness = inventory.free if self.fullest_first and not is_shared else -inventory.free
        return is_shared, self.losses.get(inventory.provider, math.inf), fullness

    def sort_numa_nodes(self) -> None:
        """Order the nodes by the fractions of their inventories that are free.

        The emptiest comes first, unless `fullest_first` or the `losses` say otherwise. This order
        breaks ties between nodes.
        """
        free: dict[ProviderNode | None, float] = dict.fromkeys((None, *self.numa_nodes), 0)
        for inventories in self.inventories.values():
            for inventory in inventories:
                free[inventory.numa_node] += inventory.free / (inventory.stored.capacity or 1)
        self.numa_nodes.sort(key=free.__getitem__, reverse=not self.fullest_first)
        if self.losses:
            self.numa_nodes.sort(key=lambda each: self.losses.get(each, math.inf))


def host_of(
    tree: Tree,
    sharing_providers: Iterable[ProviderNode],
    classes: Collection[str],
    is_usable: Callable[[ProviderNode], bool],
    taken: Taken,
    *,
    fullest_first: bool = False,
    losses: Losses | None = None,
    as_seen: Callable[[InventoryState], InventoryState] = lambda stored: stored,
) -> Host:
    """Return the tree and its sharing providers as a Host, with only the inventories of `classes`.

    A provider that is not usable is left out, with all that is beneath it.
    """
    inventories: dict[str, list[HostInventory]] = {name: [] for name in classes}
    numa_nodes: dict[ProviderNode | None, None] = {}  # an ordered set

    def add(provider: ProviderNode, numa_node: ProviderNode | None) -> None:
        for name, recorded in provider.inventories.items():
            if name in inventories:
                free = (stored := as_seen(recorded)).free
                inventory = HostInventory(provider, name, stored, numa_node, free, stored.sizes)
                if taken and (more := taken.get((provider.id, name))):
                    inventory.resize(max(0, free - more))
                inventories[name].append(inventory)
                numa_nodes[numa_node] = None

    usable: dict[int | None, ProviderNode] = {}
    for provider in tree.providers:
        if (provider is tree.root or provider.lineage[-2] in usable) and is_usable(provider):
            usable[provider.id] = provider
            add(provider, usable.get(provider.numa_node_id))
    has_numa = any(provider.numa_node_id is not None for provider in usable.values())
    nodes = [*filter(None, numa_nodes)]
    host = Host(tree, tree.root, nodes, inventories, has_numa, fullest_first, tree.traits_of_class)
    host.losses = losses or {}
    host.sort_numa_nodes()
    position = {numa_node: at for at, numa_node in enumerate((*host.numa_nodes, None))}
    for own in inventories.values():
        if losses:
            own.sort(key=host.order_for_unsplit)
        own.sort(key=lambda inventory: position[inventory.numa_node])

    # The host's own inventories come first, then the emptiest sharing provider's, to leave other
    # hosts the most.
    if shared := [
        each for each in sharing_providers if each.root_id != tree.root.id and is_usable(each)
    ]:
        own_counts = {name: len(own) for name, own in inventories.items()}
        for sharing_provider in shared:
            add(sharing_provider, None)
        for name, count in own_counts.items():
            inventories[name][count:] = sorted(
                inventories[name][count:], key=lambda each: -each.free
            )
    return host


def room_by_numa_node(inventories: Iterable[HostInventory]) -> dict[ProviderNode | None, int]:
    """Return what is free on each NUMA node, and under None what lies on no node.

    Inventories whose unit rules allow no further allocation do not count.
    """
    rooms: dict[ProviderNode | None, int] = {}
    for inventory in inventories:
        if inventory.sizes:
            rooms[inventory.numa_node] = rooms.get(inventory.numa_node, 0) + inventory.free
    return rooms
