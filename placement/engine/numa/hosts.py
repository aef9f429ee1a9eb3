"""One host as a set of inventories, each on a NUMA node (a "cell") or on none."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from placement.model.names import NUMA_ROOT
from placement.model.queries import Group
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

    def with_free(self, free: int) -> "Source":
        return _source(self.node, self.resource_class, self.stock, self.cell, free)


@dataclass(slots=True, eq=False)
class Host:
    root: Node
    cells: list[Node]  # the one to try first comes first
    sources: dict[str, list[Source]]  # by class, likewise

    def when_empty(self) -> "Host":
        sources = {
            name: [source.with_free(source.stock.capacity) for source in sources]
            for name, sources in self.sources.items()
        }
        return Host(self.root, self.cells, sources)

    def usable(self, group: Group, resource_class: str, amount: int) -> list[Source]:
        """Those that could give the group at least part of the amount."""
        banned = group.traits.banned
        return [
            source
            for source in self.sources[resource_class]
            if source.sizes and source.sizes[0] <= amount and banned.isdisjoint(source.node.traits)
        ]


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
    share_free: dict[Node | None, float] = {}

    def add(node: Node, cell: Node | None) -> None:
        for name, stock in node.stock.items():
            if name in sources:
                free = max(0, stock.capacity - stock.used - taken.get((node.id, name), 0))
                sources[name].append(_source(node, name, stock, cell, free))
                share_free[cell] = share_free.get(cell, 0) + free / (stock.capacity or 1)

    cell_of: dict[int, Node | None] = {}
    for node in tree.nodes:
        has_parent = len(node.lineage) > 1
        is_cut_off = has_parent and node.lineage[-2] not in cell_of
        if not is_cut_off and is_offered(node):
            above = cell_of[node.lineage[-2]] if has_parent else None
            cell_of[node.id] = node if NUMA_ROOT in node.traits else above
            add(node, cell_of[node.id])
    cells = [cell for cell in share_free if cell is not None]
    cells.sort(key=share_free.__getitem__, reverse=not fullest_first)
    place = {cell: position for position, cell in enumerate(cells)}
    for own in sources.values():
        own.sort(key=lambda source: place[source.cell] if source.cell else len(cells))

    # The host's own before what it shares, and the emptiest pool first, to leave others the most.
    own_counts = {name: len(own) for name, own in sources.items()}
    for pool in pools:
        if pool.root_id != tree.root.id and is_offered(pool):
            add(pool, None)
    for name, count in own_counts.items():
        sources[name][count:] = sorted(sources[name][count:], key=lambda source: -source.free)
    return Host(tree.root, cells, sources)


def _source(node: Node, resource_class: str, stock: Stock, cell: Node | None, free: int) -> Source:
    sizes = unit_sizes(stock.min_unit, min(stock.max_unit, free), stock.step_size)
    return Source(node, resource_class, stock, cell, free, sizes)
