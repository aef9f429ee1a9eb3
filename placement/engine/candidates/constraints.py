"""Rules that tie the providers of several slots together.

Slots that compete for the same room, and whether there can be enough for them all.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from placement.engine.candidates.eligibility import Options
from placement.model.queries import PLAIN, CandidateQuery, Filter, Group
from placement.model.trees import Node, Slot


class Rule(Protocol):
    last: int  # once this slot is filled, `holds` can tell

    def holds(self, chosen: Sequence[Node]) -> bool: ...

    def narrow(self, options: Options) -> None:
        """Replace lists in `options` by shorter ones, leaving out what cannot meet the rule."""


class PlainTraits:
    """The providers of the plain group, which fill the first slots, have its traits together."""

    def __init__(self, count: int, traits: Filter) -> None:
        self.last = count - 1
        self._is_met_by = functools.cache(traits.is_met_by)

    def holds(self, chosen: Sequence[Node]) -> bool:
        return self._is_met_by(chosen[0].traits) or self._have_all(chosen[: self.last + 1])

    def narrow(self, options: Options) -> None:
        if not self._have_all([node for nodes in options[: self.last + 1] for node in nodes]):
            options[self.last] = []

    def _have_all(self, nodes: Sequence[Node]) -> bool:
        return self._is_met_by(frozenset().union(*(node.traits for node in nodes)))


class SameSubtree:
    """One of the providers is, or is above, each of the others."""

    def __init__(self, slots: Sequence[int]) -> None:
        self.last = max(slots)
        self._slots = slots
        self._others = [slot for slot in slots if slot != self.last]

    def holds(self, chosen: Sequence[Node]) -> bool:
        top, settled = chosen[self.last], True
        for slot in self._others:
            node = chosen[slot]
            if node.id in top.lineage:
                top = node
            elif top.id not in node.lineage:
                settled = False  # unless a later one lies above both
        return settled or (
            len(self._others) > 1 and all(top.id in chosen[slot].lineage for slot in self._others)
        )

    def narrow(self, options: Options) -> None:
        tops = {node.id for slot in self._slots for node in options[slot]}
        for slot in self._slots:
            tops.intersection_update(above for node in options[slot] for above in node.lineage)
        for slot in self._slots:
            options[slot] = [node for node in options[slot] if not tops.isdisjoint(node.lineage)]


class OnePerTree:
    """The slot's provider is the only one that the slots up to it use in its tree."""

    def __init__(self, slot: int) -> None:
        self.last = slot

    def holds(self, chosen: Sequence[Node]) -> bool:
        return self._agrees(chosen[self.last], chosen[: self.last])

    def narrow(self, options: Options) -> None:
        settled = {nodes[0] for nodes in options[: self.last] if len(nodes) == 1}
        options[self.last] = [n for n in options[self.last] if self._agrees(n, tuple(settled))]

    @staticmethod
    def _agrees(node: Node, others: Sequence[Node]) -> bool:
        return all(other is node or other.root_id != node.root_id for other in others)


class InOrder:
    """Of two equal groups whose mappings nobody will see, try one order and not both."""

    def __init__(self, first: int, second: int) -> None:
        self._first, self.last = first, second

    def holds(self, chosen: Sequence[Node]) -> bool:
        return chosen[self._first].id <= chosen[self.last].id

    def narrow(self, options: Options) -> None:
        lowest = min((node.id for node in options[self._first]), default=0)
        options[self.last] = [node for node in options[self.last] if node.id >= lowest]


def rules_of(query: CandidateQuery, slots: Sequence[Slot]) -> Iterator[Rule]:
    plain = query.groups.get(PLAIN, Group())
    if plain.traits.wanted:
        yield PlainTraits(len(plain.resources), plain.traits)
    for suffixes in query.same_subtrees:
        yield SameSubtree([index for index, slot in enumerate(slots) if slot.suffix in suffixes])
    if query.one_provider_per_tree:
        yield from map(OnePerTree, range(1, len(slots)))
    if not query.with_mappings and not query.same_subtrees:
        equals: dict[Group, list[int]] = {}
        for index, slot in enumerate(slots):
            if slot.suffix != PLAIN:
                equals.setdefault(query.groups[slot.suffix], []).append(index)
        for indexes in equals.values():
            yield from itertools.starmap(InOrder, itertools.pairwise(indexes))


Demand = tuple[int, Sequence[Node]]  # an amount, and the providers that it could come from


@dataclass(frozen=True, slots=True)
class Contest:
    """With no class, this is `isolate`: every provider has one place, and every group takes one."""

    resource_class: str | None
    amounts: dict[int, int]  # by slot

    def room(self, node: Node) -> int:
        return node.stock[self.resource_class].room if self.resource_class else 1


def contests_of(query: CandidateQuery, slots: Sequence[Slot]) -> list[Contest]:
    amounts: dict[str | None, dict[int, int]] = defaultdict(dict)
    for index, slot in enumerate(slots):
        for resource_class, amount in slot.resources:
            amounts[resource_class][index] = amount
        if query.isolate and slot.suffix != PLAIN:
            amounts[None][index] = 1
    return [Contest(name, by_slot) for name, by_slot in amounts.items() if len(by_slot) > 1]


def could_fit(demands: Sequence[Demand], left: Mapping[Node, int]) -> bool:
    """False only if the demands cannot all be met. Exact when their amounts are equal."""
    if demands and demands.count(demands[0]) == len(demands):
        amount, nodes = demands[0]
        return sum(left[node] // amount for node in nodes) >= len(demands)
    reachable = set().union(*(nodes for _, nodes in demands))
    if sum(amount for amount, _ in demands) > sum(left[node] for node in reachable):
        return False
    return all(
        _can_seat(
            [nodes for amount, nodes in demands if amount >= size],
            {node: left[node] // size for node in reachable},
        )
        for size in {amount for amount, _ in demands}
    )


def _can_seat(guests: Sequence[Sequence[Node]], seats: dict[Node, int]) -> bool:
    """Bipartite matching by augmenting paths, where a node may have several seats."""
    seated: dict[Node, list[int]] = defaultdict(list)

    def seat(guest: int, visited: set[Node]) -> bool:
        for node in guests[guest]:
            if seats[node]:
                seats[node] -= 1
                seated[node].append(guest)
                return True
        unvisited = [node for node in guests[guest] if node not in visited]
        visited.update(unvisited)
        for node in unvisited:
            for place, other in enumerate(seated[node]):
                if seat(other, visited):
                    seated[node][place] = guest
                    return True
        return False

    return all(seat(guest, set()) for guest in range(len(guests)))
