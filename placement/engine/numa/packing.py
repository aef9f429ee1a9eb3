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
from placement.engine.numa.host import Host, room_by_numa_node
from placement.engine.numa.layout import Layout, Leftover, Part, needs, numa_nodes_of
from placement.engine.numa.node_sets import Supply, narrowest
from placement.engine.numa.policies import AlignmentUnit
from placement.model.trees import ProviderNode


def pack(
    host: Host, units: Sequence[AlignmentUnit], budget: Budget, *, narrow: bool
) -> Layout | None:
    """None only if there is no layout. Unless `narrow`, any will do."""
    supplies = {kind: Supply(host, c.parts) for kind, c in {c.kind: c for c in units}.items()}
    budget.spend(2 * len(supplies) * sum(map(len, host.inventories.values())))
    least = {kind: supply.least_size() for kind, supply in supplies.items()}
    if any(least[each.kind] > each.widest for each in units):
        return None
    units = _hardest_first(host, units, supplies)
    narrowest = sum(least[each.kind] for each in units)

    def width(layout: Layout) -> int:
        return sum(each.width_in(layout) for each in units)

    def guess(fullest_first: bool) -> Layout | None:
        return first_fit(host, units, budget, fullest_first=fullest_first)

    best = guess(host.fullest_first)
    if best and (not narrow or width(best) == narrowest):
        return best
    if not best and not most_copies(host, units):
        return None
    best = min(filter(None, [best, guess(not host.fullest_first)]), key=width, default=None)
    search = NodeAssignmentSearch(host, units, supplies)
    if not best:
        best = fit(host, [(part, None) for each in units for part in each.parts], budget)
        if best and any(each.width_in(best) > each.widest for each in units):
            best = search.within(sum(each.widest for each in units), budget)
    if best and narrow:
        with Spare() as steps:
            while width(best) > narrowest and (better := search.within(width(best) - 1, steps)):
                best = better
    return best


def _hardest_first(
    host: Host, units: Sequence[AlignmentUnit], supplies: dict[object, Supply]
) -> list[AlignmentUnit]:
    """Those with the fewest cells to choose from, then the largest; equal ones side by side."""
    free = {
        name: sum(s.free for s in inventories) or 1
        for name, inventories in host.inventories.items()
    }
    hardness = {}
    for number, (kind, unit) in enumerate({each.kind: each for each in units}.items()):
        choices = sum(1 for _ in supplies[kind].sets(1, Budget(0)))
        share = sum(amount / free[name] for name, amount in needs(unit.parts).items())
        hardness[kind] = choices, -share, number
    return sorted(units, key=lambda each: hardness[each.kind])


def first_fit(
    host: Host, units: Sequence[AlignmentUnit], budget: Budget, *, fullest_first: bool
) -> Layout | None:
    left = Leftover(host)
    left.host.fullest_first = fullest_first
    may_repeat = fullest_first or len(units) > 2 * len(host.numa_nodes)
    last: dict[object, Layout] = {}
    for unit in units:
        left.turn_to(unit.parts[0].owner)
        found = None
        if may_repeat and len(numa_nodes := numa_nodes_of(last.get(unit.kind, {}).values())) == 1:
            found = fit(left.host, [(part, numa_nodes) for part in unit.parts], budget)
        if not found:
            left.host.sort_numa_nodes()
            found = narrowest(left.host, unit, budget, thorough=False)
        if not found:
            return None
        last[unit.kind] = found
        left.take(found)
    return left.layout


_NumaNodes = frozenset[ProviderNode]


class NodeAssignmentSearch:
    def __init__(
        self, host: Host, units: Sequence[AlignmentUnit], supplies: Mapping[object, Supply]
    ) -> None:
        """Equal clusters come side by side, and `supplies` is by their kind."""
        self._host, self._units = host, units
        self._supplies = [supplies[each.kind] for each in units]
        least = {kind: supply.least_size() for kind, supply in supplies.items()}
        self._least = [least[each.kind] for each in units]
        self._needs = [needs(each.parts) for each in units]
        self._rooms = {
            name: room_by_numa_node(inventories) for name, inventories in host.inventories.items()
        }
        self._position = {numa_node: at for at, numa_node in enumerate(host.numa_nodes)}
        self._looks = _looks(host, units)
        self._kinds = _interchangeable(host, units)
        # What lies on no cell ties together the clusters on different cells.
        self._is_tied = any(None in rooms and len(rooms) > 1 for rooms in self._rooms.values())

    def within(self, width: int, budget: Budget) -> Layout | None:
        """A layout on at most that many cells, summed over the clusters."""
        spare = width - sum(self._least)
        every = assignments(len(self._units), lambda done: self._options(done, spare, budget))
        layouts = (fit(self._host, self._placed(chosen, None), budget) for chosen in every)
        return next(filter(None, layouts), None)

    def _options(self, done: list[_NumaNodes], spare: int, budget: Budget) -> Iterator[_NumaNodes]:
        at = len(done)
        budget.spend(2 * len(self._units) + 3 * len(self._host.numa_nodes))
        spare -= sum(map(len, done)) - sum(self._least[:at])
        has_twin = at > 0 and self._kinds[at - 1] == self._kinds[at]
        first = self._order(done[-1]) if has_twin else (0, [])
        left = self._left(done)
        if not self._could_finish(at, left):
            return
        mirrors = self._mirrors(done)
        widest = min(self._units[at].widest, self._least[at] + spare)
        for size in range(max(self._least[at], first[0]), widest + 1):
            for numa_nodes in self._supplies[at].sets(size, budget):
                budget.spend(6 * size)
                is_new = all(
                    mirrors.get(numa_node, numa_node) in numa_nodes for numa_node in numa_nodes
                )
                if (
                    is_new
                    and self._order(numa_nodes) >= first
                    and self._holds(left, numa_nodes, at)
                ):
                    near = self._placed([*done, numa_nodes], None if self._is_tied else numa_nodes)
                    if fit(self._host, near, budget):
                        yield numa_nodes

    def _placed(
        self, chosen: list[_NumaNodes], near: _NumaNodes | None
    ) -> list[tuple[Part, _NumaNodes]]:
        return [
            (part, numa_nodes)
            for unit, numa_nodes in zip(self._units, chosen, strict=False)
            if near is None or not near.isdisjoint(numa_nodes)
            for part in unit.parts
        ]

    def _order(self, numa_nodes: _NumaNodes) -> tuple[int, list[int]]:
        return len(numa_nodes), sorted(map(self._position.__getitem__, numa_nodes))

    def _left(self, done: list[_NumaNodes]) -> dict[str, dict[ProviderNode | None, int]]:
        """The room by class and cell, less what clusters on one cell are sure to take."""
        left = {name: dict(rooms) for name, rooms in self._rooms.items()}
        for need, (numa_node, *others) in zip(self._needs, done, strict=False):
            for name, amount in () if others else need.items():
                own = min(amount, left[name].get(numa_node, 0))
                left[name][numa_node] = left[name].get(numa_node, 0) - own
                left[name][None] = left[name].get(None, 0) - (amount - own)
        return left

    def _holds(
        self, left: dict[str, dict[ProviderNode | None, int]], numa_nodes: _NumaNodes, at: int
    ) -> bool:
        return all(
            sum(left[name].get(numa_node, 0) for numa_node in (None, *numa_nodes)) >= amount
            for name, amount in self._needs[at].items()
        )

    def _could_finish(self, at: int, left: dict[str, dict[ProviderNode | None, int]]) -> bool:
        """Room that is too small for any single-cell cluster to come is lost."""
        singles = [
            self._needs[n] for n in range(at, len(self._needs)) if self._units[n].widest == 1
        ]
        for name, rooms in left.items():
            amounts = sorted((need[name] for need in singles if name in need), reverse=True)
            spare = rooms.get(None, 0)
            own = sorted((room for numa_node, room in rooms.items() if numa_node), reverse=True)
            wanted, room, reached = 0, spare, 0
            for amount in amounts:
                while reached < len(own) and own[reached] + spare >= amount:
                    room, reached = room + own[reached], reached + 1
                wanted += amount
                if wanted > room:
                    return False
        return True

    def _mirrors(self, done: list[_NumaNodes]) -> dict[ProviderNode, ProviderNode]:
        """For a cell, the last one before it that is just like it and has the same guests."""
        guests: dict[ProviderNode, list[object]] = {
            numa_node: [] for numa_node in self._host.numa_nodes
        }
        for kind, numa_nodes in zip(self._kinds, done, strict=False):
            for numa_node in numa_nodes:
                guests[numa_node].append(kind if len(numa_nodes) == 1 else (kind, numa_nodes))
        mirrors, last = {}, dict[object, ProviderNode]()
        for numa_node, own in guests.items():
            key = self._looks[numa_node], *own
            mirrors[numa_node], last[key] = last.get(key, numa_node), numa_node
        return mirrors


def _looks(host: Host, units: Sequence[AlignmentUnit]) -> dict[ProviderNode | None, int]:
    """Cells that the request cannot tell apart get the same number."""
    traits = {name for each in units for p in each.parts for name in p.group.traits.names}
    looks: dict[ProviderNode | None, list[object]] = {
        numa_node: [] for numa_node in (None, *host.numa_nodes)
    }
    for s in itertools.chain(*host.inventories.values()):
        looks[s.numa_node].append((s.resource_class, s.free, s.sizes, s.provider.traits & traits))
    numbers: dict[object, int] = {}
    return {
        numa_node: numbers.setdefault(tuple(look), len(numbers))
        for numa_node, look in looks.items()
    }


def _interchangeable(host: Host, units: Sequence[AlignmentUnit]) -> list[int]:
    """Clusters that can swap places get the same number. max_unit can tie one to its consumer."""
    own = [part for each in units for part in each.parts if part.owner == 0]
    is_tied = max(Counter(each.parts[0].owner for each in units).values()) > 1 and any(
        inventory.state.max_unit < min(inventory.free, amount)
        for name, amount in needs(own).items()
        for inventory in host.inventories[name]
    )
    numbers: dict[object, int] = {}
    keys = ((each.kind, each.parts[0].owner if is_tied else 0) for each in units)
    return [numbers.setdefault(key, len(numbers)) for key in keys]
