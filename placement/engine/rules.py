"""Rules that tie the providers of several slots together."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Protocol

from placement.engine.eligibility import Options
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
