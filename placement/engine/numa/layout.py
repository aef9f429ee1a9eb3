"""Parts and layouts: the pieces of a request, and what they take of a host."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.splits import Split
from placement.model.requests.queries import Group
from placement.model.search.trees import ProviderNode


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

    def __init__(self, host: Host, taken: Layout | None = None) -> None:
        """`taken` is a layout on the original host, to start from."""
        self.host = host.copy(lambda inventory: inventory.free)
        self.layout: Layout = {}
        self._originals = {
            copy: original
            for name, inventories in host.inventories.items()
            for copy, original in zip(self.host.inventories[name], inventories, strict=True)
        }
        self._held: dict[int, Counter[HostInventory]] = defaultdict(Counter)
        self._consumer = 0
        self._copies = {original: copy for copy, original in self._originals.items()}
        for part, split in (taken or {}).items():
            self.switch_to(part.consumer)
            self.take({part: self._copied(split)})

    def switch_to(self, consumer: int) -> None:
        """Make this consumer the current one, since max_unit limits each consumer separately."""
        if consumer != self._consumer:
            for inventory in (*self._held[self._consumer], *self._held[consumer]):
                inventory.resize(inventory.free, self._held[consumer][inventory])
            self._consumer = consumer

    def take(self, layout: Layout) -> None:
        """Subtract a layout that was found on `self.host`, for the current consumer."""
        for part, split in layout.items():
            self.layout[part] = {self._originals[each]: amount for each, amount in split.items()}
            self._subtract(split, 1)

    def give_back(self, parts: Iterable[Part]) -> Layout:
        """Undo `take` for parts of the current consumer, and return their layout on `self.host`."""
        layout = {part: self._copied(self.layout.pop(part)) for part in parts}
        for split in layout.values():
            self._subtract(split, -1)
        return layout

    def _copied(self, split: Split) -> Split:
        return {self._copies[each]: amount for each, amount in split.items()}

    def _subtract(self, split: Split, sign: int) -> None:
        held = self._held[self._consumer]
        for inventory, amount in split.items():
            held[inventory] += sign * amount
            inventory.resize(inventory.free - sign * amount, held[inventory])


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
