"""The pieces of a request, and what they take of a host.

A copy of a host, less what has been taken, as one consumer may use it.
"""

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

    owner: int
    name: str
    group: Group


Layout = dict[Part, Split]


def needs(parts: Iterable[Part]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for part in parts:
        for name, amount in part.group.resources:
            totals[name] = totals.get(name, 0) + amount
    return totals


def numa_nodes_of(splits: Iterable[Split]) -> set[ProviderNode]:
    return {inventory.numa_node for split in splits for inventory in split if inventory.numa_node}


def width_of(splits: Iterable[Split]) -> int:
    return len(numa_nodes_of(splits)) or 1


class Leftover:
    def __init__(self, host: Host) -> None:
        self.host = host.copy(lambda inventory: inventory.free)
        self.layout: Layout = {}
        self._originals = {
            copy: original
            for name, inventories in host.inventories.items()
            for copy, original in zip(self.host.inventories[name], inventories, strict=True)
        }
        self._held: dict[int, Counter[HostInventory]] = defaultdict(Counter)
        self._owner = 0

    def turn_to(self, owner: int) -> None:
        if owner != self._owner:
            for inventory in (*self._held[self._owner], *self._held[owner]):
                inventory.resize(inventory.free, self._held[owner][inventory])
            self._owner = owner

    def take(self, layout: Layout) -> None:
        held = self._held[self._owner]
        for part, split in layout.items():
            self.layout[part] = {self._originals[s]: amount for s, amount in split.items()}
            for inventory, amount in split.items():
                held[inventory] += amount
                inventory.resize(inventory.free - amount, held[inventory])
