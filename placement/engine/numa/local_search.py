"""Laying some parts out again on other sets of NUMA nodes, while the rest stays where it is.

The best layout has its devices closest together (`subtrees`), then the nearest nodes by the
kernel's distances, and then the least `locality.Flaws`.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from placement.engine.budget import SoftBudget
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.devices import Devices, Scope, Users
from placement.engine.numa.host import Host
from placement.engine.numa.layout import Layout, Part, ResidualHost, numa_nodes_of, width_of
from placement.engine.numa.locality import Flaws, flaws_of, in_proportion
from placement.engine.numa.node_sets import NodeSetSearch
from placement.engine.numa.splits import Split
from placement.engine.numa.subtrees import Subtrees
from placement.model.search.trees import ProviderNode

_MOST_SUBSETS = 128  # of one size. Past that, only each node with its nearest neighbours is tried.

_Span = tuple[int, int, int]  # of some nodes: the greatest distance, their number, and the sum
_Spans = tuple[_Span, _Span]  # of a scope alone, and with its consumer's other parts
_NO_SPAN, _ONE_NODE = (0, 0, 0), (0, 1, 0)
_Key = tuple[Any, ...]  # which is empty for parts that have no choice of devices


class _Cost(NamedTuple):
    """The order of the layouts of one scope. Fields compare in order, and less is better."""

    width: int
    closeness: _Key
    leftovers: _Key  # after the span, so that no CPUs leave their devices to fill a subtree
    loss: float
    spans: _Spans
    flaws: Flaws


def scopes_of(aligner: Aligner, parts: Sequence[Part]) -> list[Scope]:
    """Return the parts of each alignment unit, or each part alone if the policy has no units."""
    units = aligner.units(parts)
    return [each.parts for each in units] if units else [(part,) for part in parts]


class Distances:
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


class LocalSearch:
    """Moves scopes on a `residual` host. Once the steps are spent, they stay where they are."""

    def __init__(
        self,
        residual: ResidualHost,
        consumers: Mapping[int, Sequence[Part]],
        aligner: Aligner,
        distances: Distances,
        devices: Devices,
        steps: SoftBudget,
    ) -> None:
        self.residual, self.devices, self._aligner = residual, devices, aligner
        self._consumers, self._distances, self._steps = consumers, distances, steps

    def width(self, layout: Layout) -> int:
        """Return the sum of the parts' widths, or 0 if the topology policy does not count it."""
        counts = self._aligner.units(list(layout))
        return sum(width_of([each]) for each in layout.values()) if counts else 0

    def place(self, scope: Scope) -> bool:
        """Lay out parts that have been given back, and return whether that has succeeded."""
        self.residual.switch_to(scope[0].consumer)
        self.residual.host.sort_numa_nodes()
        found = None
        with self._steps:
            found = self._aligner.on(self.residual.host).align(scope, self._steps)
        self.residual.take(found or {})
        return bool(found)

    def improve_consumer(self, consumer: int, settled: Set[Part]) -> None:
        """Lay out one consumer's parts again, but for those that are `settled`."""
        every = scopes_of(self._aligner, self._consumers[consumer])
        scopes = [each for each in every if each[0] not in settled]
        if len(scopes) > 1 and self._distances.are_known:
            self.improve([part for each in scopes for part in each])
        for scope in scopes:
            self.improve(scope)

    def improve(self, scope: Scope, users: Users | None = None) -> None:
        """Lay out some parts of one consumer again.

        With `users`, which must not count the scope itself, it also chooses their devices.
        """
        self.residual.switch_to(scope[0].consumer)
        best = in_proportion(self.residual.host, self.residual.give_back(scope))
        with self._steps:
            for better in self._ever_better(best, users):
                best = better
        self.residual.take(best)

    def _ever_better(self, present: Layout, users: Users | None) -> Iterator[Layout]:
        """Yield layouts of parts that have been given back, each better than all before it.

        It tries the sets of nodes from the nearest on, until a lower bound rules out the rest.
        """
        host, steps, placed = self.residual.host, self._steps, self.residual.layout
        scope = list(present)
        steps.spend(len(parts := self._consumers[scope[0].consumer]))
        others = numa_nodes_of(placed[each] for each in parts if each in placed)
        subtrees = None if users is None else Subtrees(host, self.devices, scope, users, steps)
        least = self._cost(present, others, subtrees)

        def if_better(found: Layout | None) -> Iterator[Layout]:
            nonlocal least
            found = found and in_proportion(host, found)
            if found and (cost := self._cost(found, others, subtrees)) < least:
                least = cost
                yield found

        # No set of nodes has better devices than the whole host, so those are a lower bound.
        closest: _Key = ()
        fewest: _Key = ()
        if subtrees and len(scope) == 1 and (ideal := subtrees.gathered(host, present)):
            closest, fewest = subtrees.rank(ideal.values())
            yield from if_better(ideal)

        def may_be_better(near: _Spans) -> bool:
            left = (near[0], fewest) if subtrees else ()
            return _Cost(least.width, closest, left, least.loss, near, Flaws()) < least

        if len(host.numa_nodes) < 2 or not may_be_better((_ONE_NODE, _NO_SPAN)):
            return
        limit = least.spans[0] if least.closeness <= closest else None
        sets = [(self._spans(each, others), each) for each in self._node_sets(present, limit)]
        for near, numa_nodes in sorted(sets, key=lambda pair: pair[0]):
            if not may_be_better(near):
                return
            view = host.only(numa_nodes)
            yield from if_better(found := self._aligner.on(view).align(scope, steps))
            if found and subtrees:
                yield from if_better(subtrees.gathered(view, found))

    def _cost(self, layout: Layout, others: Set[ProviderNode], subtrees: Subtrees | None) -> _Cost:
        loss = sum(_loss(self.residual.host, each) for each in layout.values())
        near = self._spans(numa_nodes_of(layout.values()), others)
        close, left = subtrees.rank(layout.values()) if subtrees else ((), ())
        leftovers = left and (near[0], left)
        return _Cost(self.width(layout), close, leftovers, loss, near, flaws_of(layout))

    def _spans(self, numa_nodes: Set[ProviderNode], others: Set[ProviderNode]) -> _Spans:
        self._steps.spend(1 + len(numa_nodes | others) ** 2 // 8)
        span, are_known = self._distances.span, self._distances.are_known
        return span(numa_nodes), span(numa_nodes | others) if are_known else _NO_SPAN

    def _node_sets(self, present: Layout, limit: _Span | None) -> Iterator[frozenset[ProviderNode]]:
        """Yield sets that have room in sum for the parts of a layout, in the host's order.

        An alignment unit keeps its width. It stops at the size from which none is within `limit`.
        """
        nodes, between = self.residual.host.numa_nodes, self._distances.between
        is_one_unit = len(self._aligner.units(parts := list(present)) or ()) == 1
        widths = [width_of(present.values())] if is_one_unit else range(1, len(nodes) + 1)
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
            if limit and (reach, width) > limit[:2]:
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
