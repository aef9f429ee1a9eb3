"""Several clusters, which compete for the cells: as few cells in all as the host allows.

Placing clusters one after another, never going back. It is quick, and may miss a layout.

Trying every choice of cells for several clusters, less the choices that mirror another.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget, Spare
from placement.engine.numa.bounds import most_copies
from placement.engine.numa.fit import fit
from placement.engine.numa.host import Host, rooms_by_cell
from placement.engine.numa.layout import Layout, Leftover, Part, cells_of, needs
from placement.engine.numa.node_sets import Supply, narrowest
from placement.engine.numa.policies import Cluster
from placement.model.trees import Node


def pack(host: Host, clusters: Sequence[Cluster], budget: Budget, *, narrow: bool) -> Layout | None:
    """None only if there is no layout. Unless `narrow`, any will do."""
    supplies = {kind: Supply(host, c.parts) for kind, c in {c.kind: c for c in clusters}.items()}
    budget.spend(2 * len(supplies) * sum(map(len, host.sources.values())))
    least = {kind: supply.least_size() for kind, supply in supplies.items()}
    if any(least[each.kind] > each.widest for each in clusters):
        return None
    clusters = _hardest_first(host, clusters, supplies)
    narrowest = sum(least[each.kind] for each in clusters)

    def width(layout: Layout) -> int:
        return sum(each.width_in(layout) for each in clusters)

    def guess(fullest_first: bool) -> Layout | None:
        return first_fit(host, clusters, budget, fullest_first=fullest_first)

    best = guess(host.fullest_first)
    if best and (not narrow or width(best) == narrowest):
        return best
    if not best and not most_copies(host, clusters):
        return None
    best = min(filter(None, [best, guess(not host.fullest_first)]), key=width, default=None)
    search = CellSearch(host, clusters, supplies)
    if not best:
        best = fit(host, [(part, None) for each in clusters for part in each.parts], budget)
        if best and any(each.width_in(best) > each.widest for each in clusters):
            best = search.within(sum(each.widest for each in clusters), budget)
    if best and narrow:
        with Spare() as steps:
            while width(best) > narrowest and (better := search.within(width(best) - 1, steps)):
                best = better
    return best


def _hardest_first(
    host: Host, clusters: Sequence[Cluster], supplies: dict[object, Supply]
) -> list[Cluster]:
    """Those with the fewest cells to choose from, then the largest; equal ones side by side."""
    free = {name: sum(s.free for s in sources) or 1 for name, sources in host.sources.items()}
    hardness = {}
    for number, (kind, cluster) in enumerate({each.kind: each for each in clusters}.items()):
        choices = sum(1 for _ in supplies[kind].sets(1, Budget(0)))
        share = sum(amount / free[name] for name, amount in needs(cluster.parts).items())
        hardness[kind] = choices, -share, number
    return sorted(clusters, key=lambda each: hardness[each.kind])


def first_fit(
    host: Host, clusters: Sequence[Cluster], budget: Budget, *, fullest_first: bool
) -> Layout | None:
    left = Leftover(host)
    left.host.fullest_first = fullest_first
    may_repeat = fullest_first or len(clusters) > 2 * len(host.cells)
    last: dict[object, Layout] = {}
    for cluster in clusters:
        left.turn_to(cluster.parts[0].owner)
        found = None
        if may_repeat and len(cells := cells_of(last.get(cluster.kind, {}).values())) == 1:
            found = fit(left.host, [(part, cells) for part in cluster.parts], budget)
        if not found:
            left.host.sort_cells()
            found = narrowest(left.host, cluster, budget, thorough=False)
        if not found:
            return None
        last[cluster.kind] = found
        left.take(found)
    return left.layout


_Cells = frozenset[Node]


class CellSearch:
    def __init__(
        self, host: Host, clusters: Sequence[Cluster], supplies: Mapping[object, Supply]
    ) -> None:
        """Equal clusters come side by side, and `supplies` is by their kind."""
        self._host, self._clusters = host, clusters
        self._supplies = [supplies[each.kind] for each in clusters]
        least = {kind: supply.least_size() for kind, supply in supplies.items()}
        self._least = [least[each.kind] for each in clusters]
        self._needs = [needs(each.parts) for each in clusters]
        self._rooms = {name: rooms_by_cell(sources) for name, sources in host.sources.items()}
        self._position = {cell: at for at, cell in enumerate(host.cells)}
        self._looks = _looks(host, clusters)
        self._kinds = _interchangeable(host, clusters)
        # What lies on no cell ties together the clusters on different cells.
        self._is_tied = any(None in rooms and len(rooms) > 1 for rooms in self._rooms.values())

    def within(self, width: int, budget: Budget) -> Layout | None:
        """A layout on at most that many cells, summed over the clusters."""
        spare = width - sum(self._least)
        every = assignments(len(self._clusters), lambda done: self._options(done, spare, budget))
        layouts = (fit(self._host, self._placed(chosen, None), budget) for chosen in every)
        return next(filter(None, layouts), None)

    def _options(self, done: list[_Cells], spare: int, budget: Budget) -> Iterator[_Cells]:
        at = len(done)
        budget.spend(2 * len(self._clusters) + 3 * len(self._host.cells))
        spare -= sum(map(len, done)) - sum(self._least[:at])
        has_twin = at > 0 and self._kinds[at - 1] == self._kinds[at]
        first = self._order(done[-1]) if has_twin else (0, [])
        left = self._left(done)
        if not self._could_finish(at, left):
            return
        mirrors = self._mirrors(done)
        widest = min(self._clusters[at].widest, self._least[at] + spare)
        for size in range(max(self._least[at], first[0]), widest + 1):
            for cells in self._supplies[at].sets(size, budget):
                budget.spend(6 * size)
                is_new = all(mirrors.get(cell, cell) in cells for cell in cells)
                if is_new and self._order(cells) >= first and self._holds(left, cells, at):
                    near = self._placed([*done, cells], None if self._is_tied else cells)
                    if fit(self._host, near, budget):
                        yield cells

    def _placed(self, chosen: list[_Cells], near: _Cells | None) -> list[tuple[Part, _Cells]]:
        return [
            (part, cells)
            for cluster, cells in zip(self._clusters, chosen, strict=False)
            if near is None or not near.isdisjoint(cells)
            for part in cluster.parts
        ]

    def _order(self, cells: _Cells) -> tuple[int, list[int]]:
        return len(cells), sorted(map(self._position.__getitem__, cells))

    def _left(self, done: list[_Cells]) -> dict[str, dict[Node | None, int]]:
        """The room by class and cell, less what clusters on one cell are sure to take."""
        left = {name: dict(rooms) for name, rooms in self._rooms.items()}
        for need, (cell, *others) in zip(self._needs, done, strict=False):
            for name, amount in () if others else need.items():
                own = min(amount, left[name].get(cell, 0))
                left[name][cell] = left[name].get(cell, 0) - own
                left[name][None] = left[name].get(None, 0) - (amount - own)
        return left

    def _holds(self, left: dict[str, dict[Node | None, int]], cells: _Cells, at: int) -> bool:
        return all(
            sum(left[name].get(cell, 0) for cell in (None, *cells)) >= amount
            for name, amount in self._needs[at].items()
        )

    def _could_finish(self, at: int, left: dict[str, dict[Node | None, int]]) -> bool:
        """Room that is too small for any single-cell cluster to come is lost."""
        singles = [
            self._needs[n] for n in range(at, len(self._needs)) if self._clusters[n].widest == 1
        ]
        for name, rooms in left.items():
            amounts = sorted((need[name] for need in singles if name in need), reverse=True)
            spare = rooms.get(None, 0)
            own = sorted((room for cell, room in rooms.items() if cell), reverse=True)
            wanted, room, reached = 0, spare, 0
            for amount in amounts:
                while reached < len(own) and own[reached] + spare >= amount:
                    room, reached = room + own[reached], reached + 1
                wanted += amount
                if wanted > room:
                    return False
        return True

    def _mirrors(self, done: list[_Cells]) -> dict[Node, Node]:
        """For a cell, the last one before it that is just like it and has the same guests."""
        guests: dict[Node, list[object]] = {cell: [] for cell in self._host.cells}
        for kind, cells in zip(self._kinds, done, strict=False):
            for cell in cells:
                guests[cell].append(kind if len(cells) == 1 else (kind, cells))
        mirrors, last = {}, dict[object, Node]()
        for cell, own in guests.items():
            key = self._looks[cell], *own
            mirrors[cell], last[key] = last.get(key, cell), cell
        return mirrors


def _looks(host: Host, clusters: Sequence[Cluster]) -> dict[Node | None, int]:
    """Cells that the request cannot tell apart get the same number."""
    traits = {name for each in clusters for p in each.parts for name in p.group.traits.names}
    looks: dict[Node | None, list[object]] = {cell: [] for cell in (None, *host.cells)}
    for s in itertools.chain(*host.sources.values()):
        looks[s.cell].append((s.resource_class, s.free, s.sizes, s.node.traits & traits))
    numbers: dict[object, int] = {}
    return {cell: numbers.setdefault(tuple(look), len(numbers)) for cell, look in looks.items()}


def _interchangeable(host: Host, clusters: Sequence[Cluster]) -> list[int]:
    """Clusters that can swap places get the same number. max_unit can tie one to its consumer."""
    own = [part for each in clusters for part in each.parts if part.owner == 0]
    is_tied = max(Counter(each.parts[0].owner for each in clusters).values()) > 1 and any(
        source.stock.max_unit < min(source.free, amount)
        for name, amount in needs(own).items()
        for source in host.sources[name]
    )
    numbers: dict[object, int] = {}
    keys = ((each.kind, each.parts[0].owner if is_tied else 0) for each in clusters)
    return [numbers.setdefault(key, len(numbers)) for key in keys]
