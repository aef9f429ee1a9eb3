"""Sets of cells that hold enough, found without listing every subset.

The fewest cells for one cluster.
"""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

from placement.engine.budget import Budget, Spare
from placement.engine.numa.fit import NumaNodes, fit, usable_inventories, wanted_holders
from placement.engine.numa.host import Host, room_by_numa_node
from placement.engine.numa.layout import Layout, Part, needs
from placement.engine.numa.policies import AlignmentUnit
from placement.model.trees import ProviderNode

FEW_NUMA_NODES = 6
_ENOUGH = 1 - 1e-9
_WEIGHING_ROUNDS = 40
_Column = list[float]  # a share for each cell


class Supply:
    """What each cell can give towards some parts, as shares of what they lack without any cell."""

    def __init__(self, host: Host, parts: Sequence[Part]) -> None:
        self._numa_nodes = numa_nodes = host.numa_nodes
        self._fullest_first = host.fullest_first
        self._columns: list[_Column] = []  # one for each class and each trait
        usable = [usable_inventories(host, part.group, None) for part in parts]
        for name, amount in needs(parts).items():
            rooms = room_by_numa_node(
                usable[0][name] if len(parts) == 1 else host.inventories[name]
            )
            if (lacking := amount - rooms.get(None, 0)) > 0:
                self._columns.append(
                    [min(1, rooms.get(numa_node, 0) / lacking) for numa_node in numa_nodes]
                )
        for part, inventories in zip(parts, usable, strict=True):
            for holders in wanted_holders(part.group, inventories):
                if None not in (holding := {inventory.numa_node for inventory in holders}):
                    self._columns.append([numa_node in holding for numa_node in numa_nodes])

    def least_size(self) -> int:
        """No smaller set can be enough."""
        sums = (_best_sums(column) for column in self._columns)
        return max((bisect.bisect(each, _ENOUGH) for each in sums), default=1)

    def is_quick_to_list(self, size: int) -> bool:
        return size == 1 or len(self._numa_nodes) <= FEW_NUMA_NODES

    def sets(self, size: int, budget: Budget) -> Iterator[frozenset[ProviderNode]]:
        """Each set of that many cells whose sums are enough. It may still not fit."""
        if not self.is_quick_to_list(size):
            yield from self._branch_and_bound(size, budget)
            return
        for places in itertools.combinations(range(len(self._numa_nodes)), size):
            for column in self._columns:
                if sum(map(column.__getitem__, places)) < _ENOUGH:
                    break
            else:
                yield frozenset(map(self._numa_nodes.__getitem__, places))

    def guess(self) -> frozenset[ProviderNode]:
        """A small set: again and again, the cell that gives most of what is most lacking."""
        left = dict(zip(self._numa_nodes, zip(*self._columns, strict=True), strict=False))
        lacking, chosen = [1.0] * len(self._columns), []

        def gain(numa_node: ProviderNode) -> float:
            # Rounded, so that of the cells that complete the set, the host's order decides.
            return round(_dot(lacking, [*map(min, lacking, left[numa_node])]), 12)

        while left and max(lacking) > 1 - _ENOUGH:
            chosen.append(max(left, key=gain))
            given = left.pop(chosen[-1])
            lacking = [max(0, lack - share) for lack, share in zip(lacking, given, strict=True)]
        return frozenset(self._traded_down(chosen) if self._fullest_first else chosen)

    def _traded_down(self, chosen: list[ProviderNode]) -> list[ProviderNode]:
        """Fuller cells in place of the chosen, as far as the set stays enough."""
        rows = dict(zip(self._numa_nodes, zip(*self._columns, strict=True), strict=False))
        for at, numa_node in enumerate(chosen):
            others = [rows[other] for other in chosen if other is not numa_node]
            lacking = [_ENOUGH - sum(row[n] for row in others) for n in range(len(rows[numa_node]))]
            unused = (each for each in self._numa_nodes if each is numa_node or each not in chosen)
            chosen[at] = next(
                (c for c in unused if all(map(operator.ge, rows[c], lacking))), numa_node
            )
        return chosen

    def _scarcest_blend(self, size: int) -> _Column:
        """The blend of the columns in which `size` cells come out worst.

        A set that is enough in each column is enough in any blend, so this one cuts the search
        most. It catches cells that are rich in one class and poor in another.
        """
        rows = list(zip(*self._columns, strict=True))
        weights, blends = [1.0] * len(self._columns), []
        for turn in range(1, _WEIGHING_ROUNDS):
            total = sum(weights)
            blend = [_dot(weights, row) / total for row in rows]
            richest = sorted(range(len(rows)), key=blend.__getitem__)[-size:]
            blends.append((sum(map(blend.__getitem__, richest)), blend))
            sums = [sum(map(column.__getitem__, richest)) for column in self._columns]
            low, spread = min(sums), (max(sums) - min(sums)) or 1
            weights = [
                weight * math.exp((low - each) / spread * 0.85**turn)
                for weight, each in zip(weights, sums, strict=True)
            ]
        return min(blends)[1]

    def _branch_and_bound(self, size: int, budget: Budget) -> Iterator[frozenset[ProviderNode]]:
        count = len(self._numa_nodes)
        budget.spend(count * _WEIGHING_ROUNDS * (1 + len(self._columns) // 4))
        blend = self._scarcest_blend(size) if self._columns else [1.0] * count
        order = sorted(range(count), key=lambda at: -blend[at])
        columns = [[column[at] for at in order] for column in (blend, *self._columns)]
        rows = list(zip(*columns, strict=True))

        @functools.cache
        def most_from(at: int) -> list[tuple[float, ...]]:
            """For each number of cells from there on, the most that they give in each column."""
            return list(zip(*(_best_sums(column[at:]) for column in columns), strict=True))

        def extend(start: int, chosen: list[int], have: list[float]) -> Iterator[list[int]]:
            more = size - len(chosen)
            if not more:
                yield from [chosen] if min(have) >= _ENOUGH else []
                return
            tried: set[tuple[float, ...]] = set()
            for at in range(start, count - more + 1):
                budget.spend(2 * len(have) + len(tried))
                if min(map(operator.add, have, most_from(at)[more])) < _ENOUGH:
                    return
                # If nothing could be made of a cell, nothing can of a later one that is no richer.
                if not any(all(map(operator.le, rows[at], row)) for row in tried):
                    with_it = list(map(operator.add, have, rows[at]))
                    is_fruitless = True
                    for found in extend(at + 1, [*chosen, at], with_it):
                        is_fruitless = False
                        yield found
                    tried.update([rows[at]] if is_fruitless else [])

        for places in extend(0, [], [0.0] * len(columns)):
            yield frozenset(self._numa_nodes[order[at]] for at in places)


def _best_sums(column: _Column) -> list[float]:
    return [0, *itertools.accumulate(sorted(column, reverse=True))]


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return math.fsum(map(operator.mul, left, right))


def narrowest(
    host: Host, unit: AlignmentUnit, budget: Budget, *, thorough: bool = True
) -> Layout | None:
    """None only if it cannot lie within its widest, unless the search is not to be `thorough`."""
    budget.spend(2 * len(unit.parts) * sum(map(len, host.inventories.values())))
    supply = Supply(host, unit.parts)

    def on(numa_nodes: NumaNodes, steps: Budget) -> Layout | None:
        return fit(host, [(part, numa_nodes) for part in unit.parts], steps)

    def of_size(size: int, steps: Budget) -> Layout | None:
        return next(
            filter(None, (on(numa_nodes, steps) for numa_nodes in supply.sets(size, steps))), None
        )

    least = supply.least_size()
    while least <= unit.widest and supply.is_quick_to_list(least):
        if layout := of_size(least, budget):
            return layout
        least += 1
    if least > unit.widest:
        return None

    # The fewest is NP-hard to find, so start from a good guess and take off a cell at a time.
    best = on(supply.guess(), budget) or on(None, budget)
    if best and thorough:
        with Spare() as steps:
            while unit.width_in(best) > least:
                size = min(unit.width_in(best) - 1, unit.widest)
                if narrower := of_size(size, steps):
                    best = narrower
                else:
                    least = size + 1
                    if least > unit.widest:
                        return None
        if unit.width_in(best) > unit.widest:
            return of_size(unit.widest, budget)
    return best if best and unit.width_in(best) <= unit.widest else None
