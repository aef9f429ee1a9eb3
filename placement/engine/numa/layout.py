"""Parts and layouts: the pieces of a request, and what they take of a host."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.splits import Split
from placement.model.queries import Group
from placement.model.trees import ProviderNode


@dataclass(slots=True, eq=False)
class Part:
    """One group of one consumer."""

    consumer: int  # its number among those that are planned together, from 0
    name: str  # of the group
    group: Group


Layout = dict[Part, Split]


class ResidualHost:
    """A working copy of a host, from which a greedy search takes one layout after another.

    `host` is what remains, as the current consumer may use it. `layout` is all that has been taken,
    in terms of the original host's inventories.
    """

    def __init__(self, host: Host) -> None:
        self.host = host.copy(lambda inventory: inventory.free)
        self.layout: Layout = {}
        self._originals = {
            copy: original
            for name, inventories in host.inventories.items()
            for copy, original in zip(self.host.inventories[name], inventories, strict=True)
        }
        self._held: dict[int, Counter[HostInventory]] = defaultdict(Counter)
        self._consumer = 0

    def switch_to(self, consumer: int) -> None:
        """Make this consumer the current one, since max_unit limits each consumer separately."""
        if consumer != self._consumer:
            for inventory in (*self._held[self._consumer], *self._held[consumer]):
                inventory.resize(inventory.free, self._held[consumer][inventory])
            self._consumer = consumer

    def take(self, layout: Layout) -> None:
        """Subtract a layout that was found on `self.host`, for the current consumer."""
        held = self._held[self._consumer]
        for part, split in layout.items():
            self.layout[part] = {self._originals[each]: amount for each, amount in split.items()}
            for inventory, amount in split.items():
                held[inventory] += amount
                inventory.resize(inventory.free - amount, held[inventory])


def total_amounts(parts: Iterable[Part]) -> dict[str, int]:
    """Return what the parts need together, by class."""
    totals: dict[str, int] = {}
    for part in parts:
        for name, amount in part.group.resources:
            totals[name] = totals.get(name, 0) + amount
    return totals


def numa_nodes_of(splits: Iterable[Split]) -> set[ProviderNode]:
    return {inventory.numa_node for split in splits for inventory in split if inventory.numa_node}


def width_of(splits: Iterable[Split]) -> int:
    """Return how many NUMA nodes the splits use together, and 1 if they use none."""
    return len(numa_nodes_of(splits)) or 1
