"""One host as a set of inventories, each on a NUMA node (a "cell") or on none.

The most of one class that one group could take without leaving a cell.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from placement.model.names import NUMA_ROOT
from placement.model.providers import MAX_AMOUNT
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import Node, Stock, Tree, unit_sizes

Taken = Mapping[tuple[int, str], int]  # by provider id and class, beyond what the tree shows


@dataclass(slots=True, eq=False)
class Source:
    node: Node
    resource_class: str
    stock: Stock
    cell: Node | None  # None fits with any
    free: int
    sizes: range  # what one group may take

    def resize(self, free: int, held: int = 0) -> "Source":
        """`held` is what the consumer has of it already, which counts towards max_unit."""
        stock, self.free = self.stock, free
        self.sizes = unit_sizes(stock.min_unit, min(stock.max_unit - held, free), stock.step_size)
        return self


@dataclass(slots=True, eq=False)
class Host:
    root: Node
    cells: list[Node]  # those with a wanted class. The one to try first comes first.
    sources: dict[str, list[Source]]  # by class, likewise
    has_numa: bool
    fullest_first: bool

    def when_empty(self) -> "Host":
        return self.copy(lambda source: source.stock.capacity)

    def copy(self, free: Callable[[Source], int]) -> "Host":
        sources = {
            name: [Source(s.node, name, s.stock, s.cell, 0, s.sizes).resize(free(s)) for s in own]
            for name, own in self.sources.items()
        }
        return Host(self.root, list(self.cells), sources, self.has_numa, self.fullest_first)

    def sort_cells(self) -> None:
        free: dict[Node | None, float] = dict.fromkeys((None, *self.cells), 0)
        for sources in self.sources.values():
            for source in sources:
                free[source.cell] += source.free / (source.stock.capacity or 1)
        self.cells.sort(key=free.__getitem__, reverse=not self.fullest_first)


def rooms_by_cell(sources: Iterable[Source]) -> dict[Node | None, int]:
    rooms: dict[Node | None, int] = {}
    for source in sources:
        if source.sizes:
            rooms[source.cell] = rooms.get(source.cell, 0) + source.free
    return rooms


def host_of(
    tree: Tree,
    pools: Iterable[Node],
    classes: Collection[str],
    is_offered: Callable[[Node], bool],
    taken: Taken,
    *,
    fullest_first: bool = False,
) -> Host:
    sources: dict[str, list[Source]] = {name: [] for name in classes}
    cells: dict[Node | None, None] = {}

    def add(node: Node, cell: Node | None) -> None:
        for name, stock in node.stock.items():
            if name in sources:
                free = max(0, stock.capacity - stock.used)
                source = Source(node, name, stock, cell, free, stock.sizes)
                if taken and (more := taken.get((node.id, name))):
                    source.resize(max(0, free - more))
                sources[name].append(source)
                cells[cell] = None

    cell_of: dict[int, Node | None] = {}
    for node in tree.nodes:
        has_parent = len(node.lineage) > 1
        is_cut_off = has_parent and node.lineage[-2] not in cell_of
        if not is_cut_off and is_offered(node):
            above = cell_of[node.lineage[-2]] if has_parent else None
            cell_of[node.id] = node if NUMA_ROOT in node.traits else above
            add(node, cell_of[node.id])
    host = Host(tree.root, [*filter(None, cells)], sources, any(cell_of.values()), fullest_first)
    host.sort_cells()
    place = {cell: position for position, cell in enumerate((*host.cells, None))}
    for own in sources.values():
        own.sort(key=lambda source: place[source.cell])

    # The host's own before what it shares, and the emptiest pool first, to leave others the most.
    if shared := [pool for pool in pools if pool.root_id != tree.root.id and is_offered(pool)]:
        own_counts = {name: len(own) for name, own in sources.items()}
        for pool in shared:
            add(pool, None)
        for name, count in own_counts.items():
            sources[name][count:] = sorted(sources[name][count:], key=lambda source: -source.free)
    return host


def largest_on_one_cell(resource_class: str, sources: Iterable[Source]) -> int:
    gifts = [(source.cell, source.sizes[-1]) for source in sources if source.sizes]
    if resource_class in NEVER_SPLIT:
        return max((most for _, most in gifts), default=0)
    by_cell: dict[Node | None, int] = defaultdict(int)
    for cell, most in gifts:
        by_cell[cell] += most
    anywhere = by_cell.pop(None, 0)
    return min(anywhere + max(by_cell.values(), default=0), MAX_AMOUNT)
