"""Which of a request's classes are devices on a host, and how close together they lie in its tree.

A part's *holder* is the lowest common ancestor of its devices, such as a PCIe switch.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part, total_amounts
from placement.engine.numa.parents import parent_of
from placement.model.fleet.hardware import is_device_class
from placement.model.requests.queries import Group

Drawn = Collection[HostInventory]  # the inventories of a split
Users = Counter[int]  # how many of a request's parts have each holder, by its id
Scope = Sequence[Part]  # parts that move together
_Lineages = Collection[tuple[int, ...]]


class Closeness(NamedTuple):
    """How far apart the devices of some parts lie. Fields compare in order, and less is better."""

    divided: int  # parts whose devices are on several providers
    minus_depth: int  # of their holders
    branches: int  # providers that lie between those holders and the devices


class Devices:
    """The devices of one host that a request asks for.

    A class does not count if a sharing provider offers it, or only the root does.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self.classes = {
            name
            for name, own in host.inventories.items()
            if is_device_class(name)
            and any(each.provider is not host.root for each in own)
            and own[-1].provider.root_id == host.root.id  # sharing providers come last
        }

    def with_a_choice(self, parts: Collection[Part]) -> set[Part]:
        """Return the parts for which some devices could lie better in the tree than others."""
        if not self.classes:
            return set()
        choosing = set(filter(self._has_choice, {part.group for part in parts}))
        return {part for part in parts if part.group in choosing}

    def _has_choice(self, group: Group) -> bool:
        own = [self._host.inventories[name] for name, _ in group.resources if name in self.classes]
        if all(len(some) == 1 for some in own):
            return False
        providers = [each.provider for some in own for each in some]
        return len(set(providers)) < len(providers) or len(set(map(parent_of, providers))) > 1

    def largest_first(self, scopes: Iterable[Scope]) -> list[Scope]:
        """Return the scopes by the largest fraction that they need of one class of devices."""

        def size(scope: Scope) -> float:
            amounts = total_amounts(scope)
            return max(self.share(name, amounts[name]) for name in self.classes & amounts.keys())

        return sorted(scopes, key=size, reverse=True)

    def best_order(
        self, scopes: Sequence[Scope], in_turn: Callable[[Sequence[Scope]], Layout | None]
    ) -> Layout | None:
        """Return the better of the layouts that a greedy method finds, forwards and backwards.

        The first to choose may take the only subtree that suits a later one, although another
        would serve it as well. Backwards wins only if earlier parts lose nothing for later ones.
        """
        parts = [part for scope in scopes for part in scope]
        if len({tuple(part.group for part in scope) for scope in scopes}) == 1:
            return in_turn(scopes)

        def cost(layout: Layout) -> tuple[list[Closeness], int]:
            sharers = sum(math.comb(n, 2) for n in self.users(layout.values()).values())
            return [self.closeness([layout[part]]) for part in parts], sharers

        return min(filter(None, map(in_turn, (scopes, scopes[::-1]))), key=cost, default=None)

    def share(self, name: str, amount: int) -> float:
        """Return the amount as a fraction of the host's capacity of that class."""
        return amount / max(1, sum([e.stored.capacity for e in self._host.inventories[name]]))

    def holder_of(self, split: Drawn) -> int | None:
        """Return the id of its holder, or None unless its devices are on several providers."""
        return _common(own)[-1] if len(own := self._lineages(split)) > 1 else None

    def users(self, splits: Iterable[Drawn]) -> Users:
        """Return how many of the splits have each holder."""
        return Counter(filter(None, map(self.holder_of, splits)))

    def closeness(self, splits: Iterable[Drawn]) -> Closeness:
        divided = minus_depth = branches = 0
        for split in splits:
            if len(lineages := self._lineages(split)) > 1:
                depth = len(_common(lineages))
                divided, minus_depth = divided + 1, minus_depth - depth
                branches += len({above for each in lineages for above in each[depth:-1]})
        return Closeness(divided, minus_depth, branches)

    def _lineages(self, split: Drawn) -> _Lineages:
        return {each.provider.lineage for each in split if each.resource_class in self.classes}


def _common(lineages: _Lineages) -> tuple[int, ...]:
    """Return the longest common prefix, which is that of the first and the last in order."""
    first, last = min(lineages), max(lineages)
    return first[: sum([one == other for one, other in zip(first, last, strict=False)])]
