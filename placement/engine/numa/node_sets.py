"""Choosing the fewest NUMA nodes for one alignment unit, without listing every subset of them."""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Collection, Iterator, Sequence

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.fit import NumaNodes, fit, trait_holders, usable_inventories
from placement.engine.numa.host import Host, room_by_numa_node
from placement.engine.numa.layout import Layout, Part, total_amounts
from placement.engine.numa.policies import AlignmentUnit
from placement.model.search.trees import ProviderNode

FEW_NUMA_NODES = 6  # up to this many, every subset is listed
_ENOUGH = 1 - 1e-9  # the whole of a need, allowing for rounding
_WEIGHING_ROUNDS = 40

_Column = list[float]  # for each NUMA node, the fraction of one need that it can meet


def narrowest_layout(
    host: Host, unit: AlignmentUnit, budget: Budget, *, thorough: bool = True
) -> Layout | None:
    """Return a layout of the unit on as few NUMA nodes as can be found.

    Return None only if it cannot lie within its `max_width`. Where the sets of nodes are few, it
    tries them by rising width, which is exact. Otherwise it starts from a greedy set, and improves
    on that within a soft budget. Unless `thorough`, it stops at the greedy set, and so may miss a
    layout.
    """
    budget.spend(2 * len(unit.parts) * sum(map(len, host.inventories.values())))
    node_sets = NodeSetSearch(host, unit.parts)

    def layout_on(numa_nodes: NumaNodes, steps: Budget) -> Layout | None:
        return fit(host, [(part, numa_nodes) for part in unit.parts], steps)

    def layout_of_width(width: int, steps: Budget) -> Layout | None:
        layouts = (layout_on(numa_nodes, steps) for numa_nodes in node_sets.of_width(width, steps))
        return next(filter(None, layouts), None)

    least = node_sets.min_width()
    while least <= unit.max_width and node_sets.is_quick_to_list(least):
        if layout := layout_of_width(least, budget):
            return layout
        least += 1
    if least > unit.max_width:
        return None

    # The minimum is NP-hard to find, so start from the greedy set and take off a node at a time.
    best = layout_on(node_sets.greedy(), budget) or layout_on(None, budget)
    if best and thorough:
        with SoftBudget(budget) as steps:
            while unit.width_in(best) > least:
                width = min(unit.width_in(best) - 1, unit.max_width)
                if narrower := layout_of_width(width, steps):
                    best = narrower
                else:
                    least = width + 1
                    if least > unit.max_width:
                        return None
        if unit.width_in(best) > unit.max_width:
            return layout_of_width(unit.max_width, budget)
    return best if best and unit.width_in(best) <= unit.max_width else None


class NodeSetSearch:
    """Finds sets of NUMA nodes whose summed room is enough for some parts: a covering problem.

    There is a column for each class and each required trait. It gives the fraction that each node
    can meet of that need, after what lies on no node is counted. A set is *enough* if it sums to 1
    in every column. That is necessary but not sufficient, so `fit` has the last word.
    """

    def __init__(self, host: Host, parts: Sequence[Part]) -> None:
        self._numa_nodes = numa_nodes = host.numa_nodes
        self._fullest_first = host.fullest_first
        self._columns: list[_Column] = []  # one for each class and each trait
        usable = [usable_inventories(host, part.group, None) for part in parts]
        for name, amount in total_amounts(parts).items():
            own = usable[0][name] if len(parts) == 1 else host.inventories[name]
            rooms = room_by_numa_node(own)
            if (lacking := amount - rooms.get(None, 0)) > 0:
                self._columns.append([min(1, rooms.get(each, 0) / lacking) for each in numa_nodes])
        for part, inventories in zip(parts, usable, strict=True):
            for holders in trait_holders(part.group, inventories):
                if None not in (holding := {inventory.numa_node for inventory in holders}):
                    self._columns.append([numa_node in holding for numa_node in numa_nodes])

    def min_width(self) -> int:
        """Return a lower bound on the number of nodes in a set that is enough."""
        sums = (_best_sums(column) for column in self._columns)
        return max((bisect.bisect(each, _ENOUGH) for each in sums), default=1)

    def is_quick_to_list(self, width: int) -> bool:
        return width == 1 or len(self._numa_nodes) <= FEW_NUMA_NODES

    def of_width(self, width: int, budget: Budget) -> Iterator[frozenset[ProviderNode]]:
        """Yield the sets of that many nodes that are enough."""
        if not self.is_quick_to_list(width):
            yield from self._branch_and_bound(width, budget)
            return
        for indexes in itertools.combinations(range(len(self._numa_nodes)), width):
            if self.is_enough(indexes):
                yield frozenset(map(self._numa_nodes.__getitem__, indexes))

    def is_enough(self, indexes: Collection[int]) -> bool:
        """Return whether the nodes at these positions in the host's order are enough."""
        return all(sum(map(column.__getitem__, indexes)) >= _ENOUGH for column in self._columns)

    def greedy(self) -> frozenset[ProviderNode]:
        """Return a small set, by greedy set cover.

        It keeps adding the node that gives most of what is most lacking.
        """
        left = dict(zip(self._numa_nodes, zip(*self._columns, strict=True), strict=False))
        lacking, chosen = [1.0] * len(self._columns), []

        def gain(numa_node: ProviderNode) -> float:
            # Rounded, so that of the nodes that complete the set, the host's order decides.
            return round(_dot(lacking, [*map(min, lacking, left[numa_node])]), 12)

        while left and max(lacking) > 1 - _ENOUGH:
            chosen.append(max(left, key=gain))
            given = left.pop(chosen[-1])
            lacking = [max(0, lack - got) for lack, got in zip(lacking, given, strict=True)]
        return frozenset(self._swap_for_fuller(chosen) if self._fullest_first else chosen)

    def _swap_for_fuller(self, chosen: list[ProviderNode]) -> list[ProviderNode]:
        """Return the set with fuller nodes in place of the chosen, as far as it stays enough."""
        rows = dict(zip(self._numa_nodes, zip(*self._columns, strict=True), strict=False))
        for at, numa_node in enumerate(chosen):
            others = [rows[other] for other in chosen if other is not numa_node]
            lacking = [_ENOUGH - sum(row[n] for row in others) for n in range(len(rows[numa_node]))]
            unused = (each for each in self._numa_nodes if each is numa_node or each not in chosen)
            enough = (each for each in unused if all(map(operator.ge, rows[each], lacking)))
            chosen[at] = next(enough, numa_node)
        return chosen

    def _surrogate_column(self, width: int) -> _Column:
        """Return a weighted mean of the columns in which the best `width` nodes come out worst.

        This is a surrogate constraint, and its weights are found by multiplicative weights. A set
        that is enough in each column is enough in any such mean, so this one prunes the most. It
        catches nodes that are rich in one class and poor in another.
        """
        rows = list(zip(*self._columns, strict=True))
        weights, blends = [1.0] * len(self._columns), []
        for iteration in range(1, _WEIGHING_ROUNDS):
            total = sum(weights)
            blend = [_dot(weights, row) / total for row in rows]
            richest = sorted(range(len(rows)), key=blend.__getitem__)[-width:]
            blends.append((sum(map(blend.__getitem__, richest)), blend))
            sums = [sum(map(column.__getitem__, richest)) for column in self._columns]
            low, spread = min(sums), (max(sums) - min(sums)) or 1
            weights = [
                weight * math.exp((low - each) / spread * 0.85**iteration)
                for weight, each in zip(weights, sums, strict=True)
            ]
        return min(blends)[1]

    def _branch_and_bound(self, width: int, budget: Budget) -> Iterator[frozenset[ProviderNode]]:
        """Yield the sets of that many nodes that are enough, by branch and bound.

        A branch is cut when even the best of the remaining nodes cannot complete some column.
        """
        count = len(self._numa_nodes)
        budget.spend(count * _WEIGHING_ROUNDS * (1 + len(self._columns) // 4))
        blend = self._surrogate_column(width) if self._columns else [1.0] * count
        order = sorted(range(count), key=lambda at: -blend[at])
        columns = [[column[at] for at in order] for column in (blend, *self._columns)]
        rows = list(zip(*columns, strict=True))

        @functools.cache
        def most_from(at: int) -> list[tuple[float, ...]]:
            """Return, for each number of nodes from `at` on, the most they give in each column."""
            return list(zip(*(_best_sums(column[at:]) for column in columns), strict=True))

        def extend(start: int, chosen: list[int], have: list[float]) -> Iterator[list[int]]:
            more = width - len(chosen)
            if not more:
                yield from [chosen] if min(have) >= _ENOUGH else []
                return
            dead_ends: set[tuple[float, ...]] = set()
            for at in range(start, count - more + 1):
                budget.spend(2 * len(have) + len(dead_ends))
                if min(map(operator.add, have, most_from(at)[more])) < _ENOUGH:
                    return
                # Dominance: if a node led to no set, nor will a later one that gives no more.
                if not any(all(map(operator.le, rows[at], row)) for row in dead_ends):
                    with_it = list(map(operator.add, have, rows[at]))
                    is_dead_end = True
                    for found in extend(at + 1, [*chosen, at], with_it):
                        is_dead_end = False
                        yield found
                    dead_ends.update([rows[at]] if is_dead_end else [])

        for indexes in extend(0, [], [0.0] * len(columns)):
            yield frozenset(self._numa_nodes[order[at]] for at in indexes)


def _best_sums(column: _Column) -> list[float]:
    """Return the sum of the k largest values, for each k from 0."""
    return [0, *itertools.accumulate(sorted(column, reverse=True))]


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return math.fsum(map(operator.mul, left, right))
