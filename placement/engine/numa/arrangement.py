"""Choosing among the layouts on one host that have the same rank.

The best has the nearest NUMA nodes, by the kernel's distances, and then the least `locality.Flaws`.
This is local search: each consumer, and then each of its alignment units, is laid out again on
other sets of nodes while the rest stays where it is. It has a soft budget.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Set

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.host import Host
from placement.engine.numa.layout import Layout, Part, ResidualHost, numa_nodes_of, width_of
from placement.engine.numa.locality import Flaws, flaws_of, in_proportion
from placement.engine.numa.node_sets import NodeSetSearch
from placement.engine.numa.splits import Split
from placement.model.search.trees import ProviderNode

_MOST_SUBSETS = 128  # of one size. Past that, only each node with its nearest neighbours is tried.

_Span = tuple[int, int, int]  # of some nodes: the greatest distance, their number, and the sum
_Cost = tuple[int, float, _Span, _Span, Flaws]
_NO_SPAN = (0, 0, 0)


def arrange(host: Host, aligner: Aligner, layout: Layout, budget: Budget) -> Layout:
    """Return the best layout found that is no wider, and has all that the parts require."""
    if len(host.numa_nodes) < 2:
        return layout
    by_consumer: dict[int, Layout] = defaultdict(dict)
    for part, split in layout.items():
        by_consumer[part.consumer][part] = split
    distances = _Distances(host.numa_nodes)
    if not (imperfect := [own for own in by_consumer.values() if not _is_ideal(own, distances)]):
        return layout
    search = _LocalSearch(ResidualHost(host, layout), aligner, distances, SoftBudget(budget))
    for own in imperfect:
        search.improve_consumer(list(own))
    return search.residual.layout


def _is_ideal(layout: Layout, distances: "_Distances") -> bool:
    splits = layout.values()
    widths = [width_of(splits)] if distances.are_known else (width_of([each]) for each in splits)
    return max(widths) == 1 and not any(flaws_of(layout))


class _Distances:
    """The kernel's distances between a host's NUMA nodes. If any is not known, all count as 0."""

    def __init__(self, numa_nodes: Sequence[ProviderNode]) -> None:
        ids = {each.location.numa_node_id for each in numa_nodes}
        self.are_known = all(each.distances and ids <= each.distances.keys() for each in numa_nodes)

    def between(self, one: ProviderNode, other: ProviderNode) -> int:
        other_id = other.location.numa_node_id
        if not self.are_known or one is other or not one.distances or other_id is None:
            return 0
        return one.distances[other_id]

    def span(self, numa_nodes: Collection[ProviderNode]) -> _Span:
        pairs = itertools.permutations(numa_nodes, 2) if self.are_known else ()
        each = list(itertools.starmap(self.between, pairs))
        return max(each, default=0), max(1, len(numa_nodes)), sum(each)


class _LocalSearch:
    def __init__(
        self, residual: ResidualHost, aligner: Aligner, distances: _Distances, steps: SoftBudget
    ) -> None:
        self.residual, self._aligner = residual, aligner
        self._distances, self._steps = distances, steps

    def improve_consumer(self, parts: list[Part]) -> None:
        self.residual.switch_to(parts[0].consumer)
        units = self._aligner.units(parts)
        scopes = [each.parts for each in units] if units else [(part,) for part in parts]
        if len(scopes) > 1 and self._distances.are_known:
            self._improve(parts, parts, width_counts=bool(units), is_one_unit=False)
        for scope in scopes:
            self._improve(scope, parts, width_counts=bool(units), is_one_unit=bool(units))

    def _improve(
        self, scope: Sequence[Part], parts: Sequence[Part], *, width_counts: bool, is_one_unit: bool
    ) -> None:
        """Lay out the parts in `scope` again, which are among one consumer's `parts`."""
        host, span = self.residual.host, self._distances.span
        best = in_proportion(host, self.residual.give_back(scope))
        with self._steps:
            self._steps.spend(len(parts))
            others = numa_nodes_of(self.residual.layout[each] for each in parts if each not in best)

            def spans(numa_nodes: Set[ProviderNode]) -> tuple[_Span, _Span]:
                self._steps.spend(1 + len(numa_nodes | others) ** 2 // 8)
                with_others = span(numa_nodes | others) if self._distances.are_known else _NO_SPAN
                return span(numa_nodes), with_others

            def cost(layout: Layout) -> _Cost:
                width = sum(width_of([each]) for each in layout.values()) if width_counts else 0
                loss = sum(_loss(host, each) for each in layout.values())
                return width, loss, *spans(numa_nodes_of(layout.values())), flaws_of(layout)

            least = cost(best)
            width = width_of(best.values())
            widths = [width] if is_one_unit else range(1, len(host.numa_nodes) + 1)
            sets = [(spans(each), each) for each in self._node_sets(scope, widths, least[2])]
            for near, numa_nodes in sorted(sets, key=lambda pair: pair[0]):
                if (*near, Flaws()) >= least[2:]:
                    break
                if found := self._aligner.on(host.only(numa_nodes)).align(scope, self._steps):
                    found = in_proportion(host, found)
                    if (own := cost(found)) < least:
                        best, least = found, own
        self.residual.take(best)

    def _node_sets(
        self, parts: Sequence[Part], widths: Sequence[int], present: _Span
    ) -> Iterator[frozenset[ProviderNode]]:
        """Yield sets of these sizes that have room in sum, in the host's order.

        It stops at the size from which none can be as near as the `present` one.
        """
        nodes, between = self.residual.host.numa_nodes, self._distances.between
        search, positions = NodeSetSearch(self.residual.host, parts), range(len(nodes))
        self._steps.spend(len(nodes) ** 2 // 4)
        nearest = [
            sorted(positions, key=lambda at: (nodes[at] is not one, between(one, nodes[at])))
            for one in nodes
        ]
        least = search.min_width()
        for width in (each for each in widths if each >= least):
            pairs = zip(nodes, nearest, strict=True)
            reach = min(between(one, nodes[own[width - 1]]) for one, own in pairs)
            if (reach, width) > present[:2]:
                return
            if math.comb(len(nodes), width) <= _MOST_SUBSETS:
                subsets = list(itertools.combinations(positions, width))
            else:
                subsets = sorted({tuple(sorted(own[:width])) for own in nearest})
            self._steps.spend(len(subsets) * width)
            for some in filter(search.is_enough, subsets):
                yield frozenset(map(nodes.__getitem__, some))


def _loss(host: Host, split: Split) -> float:
    """Return what the strategy loses by the worst of the split's providers and nodes."""
    places = (place for each in split for place in (each.provider, each.numa_node))
    return max(
        (host.losses[place] for place in places if place and place in host.losses), default=0
    )
