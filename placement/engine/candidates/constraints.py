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
from placement.model.queries import UNSUFFIXED, CandidateQuery, Group, NameFilter
from placement.model.trees import Demand, ProviderNode


class Rule(Protocol):
    last: int  # once this slot is filled, `holds` can tell

    def holds(self, chosen: Sequence[ProviderNode]) -> bool: ...

    def narrow(self, options: Options) -> None:
        """Replace lists in `options` by shorter ones, leaving out what cannot meet the rule."""


class UnsuffixedTraits:
    """The providers of the plain group, which fill the first slots, have its traits together."""

    def __init__(self, count: int, traits: NameFilter) -> None:
        self.last = count - 1
        self._is_met_by = functools.cache(traits.is_met_by)

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        return self._is_met_by(chosen[0].traits) or self._have_all(chosen[: self.last + 1])

    def narrow(self, options: Options) -> None:
        if not self._have_all(
            [provider for providers in options[: self.last + 1] for provider in providers]
        ):
            options[self.last] = []

    def _have_all(self, providers: Sequence[ProviderNode]) -> bool:
        return self._is_met_by(frozenset().union(*(provider.traits for provider in providers)))


class SameSubtree:
    """One of the providers is, or is above, each of the others."""

    def __init__(self, demands: Sequence[int]) -> None:
        self.last = max(demands)
        self._demands = demands
        self._others = [demand for demand in demands if demand != self.last]

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        top, settled = chosen[self.last], True
        for demand in self._others:
            provider = chosen[demand]
            if provider.id in top.lineage:
                top = provider
            elif top.id not in provider.lineage:
                settled = False  # unless a later one lies above both
        return settled or (
            len(self._others) > 1
            and all(top.id in chosen[demand].lineage for demand in self._others)
        )

    def narrow(self, options: Options) -> None:
        tops = {provider.id for demand in self._demands for provider in options[demand]}
        for demand in self._demands:
            tops.intersection_update(
                above for provider in options[demand] for above in provider.lineage
            )
        for demand in self._demands:
            options[demand] = [
                provider for provider in options[demand] if not tops.isdisjoint(provider.lineage)
            ]


class OnePerTree:
    """The slot's provider is the only one that the slots up to it use in its tree."""

    def __init__(self, demand: int) -> None:
        self.last = demand

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        return self._agrees(chosen[self.last], chosen[: self.last])

    def narrow(self, options: Options) -> None:
        settled = {providers[0] for providers in options[: self.last] if len(providers) == 1}
        options[self.last] = [n for n in options[self.last] if self._agrees(n, tuple(settled))]

    @staticmethod
    def _agrees(provider: ProviderNode, others: Sequence[ProviderNode]) -> bool:
        return all(other is provider or other.root_id != provider.root_id for other in others)


class InOrder:
    """Of two equal groups whose mappings nobody will see, try one order and not both."""

    def __init__(self, first: int, second: int) -> None:
        self._first, self.last = first, second

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        return chosen[self._first].id <= chosen[self.last].id

    def narrow(self, options: Options) -> None:
        lowest = min((provider.id for provider in options[self._first]), default=0)
        options[self.last] = [provider for provider in options[self.last] if provider.id >= lowest]


def rules_of(query: CandidateQuery, demands: Sequence[Demand]) -> Iterator[Rule]:
    unsuffixed = query.groups.get(UNSUFFIXED, Group())
    if unsuffixed.traits.required:
        yield UnsuffixedTraits(len(unsuffixed.resources), unsuffixed.traits)
    for suffixes in query.same_subtrees:
        yield SameSubtree(
            [index for index, demand in enumerate(demands) if demand.suffix in suffixes]
        )
    if query.one_provider_per_tree:
        yield from map(OnePerTree, range(1, len(demands)))
    if not query.with_mappings and not query.same_subtrees:
        equals: dict[Group, list[int]] = {}
        for index, demand in enumerate(demands):
            if demand.suffix != UNSUFFIXED:
                equals.setdefault(query.groups[demand.suffix], []).append(index)
        for indexes in equals.values():
            yield from itertools.starmap(InOrder, itertools.pairwise(indexes))


_Need = tuple[int, Sequence[ProviderNode]]  # an amount, and the providers that it could come from


@dataclass(frozen=True, slots=True)
class SharedCapacity:
    """With no class, this is `isolate`: every provider has one place, and every group takes one."""

    resource_class: str | None
    amounts: dict[int, int]  # by slot

    def room(self, provider: ProviderNode) -> int:
        return provider.inventories[self.resource_class].room if self.resource_class else 1


def contests_of(query: CandidateQuery, demands: Sequence[Demand]) -> list[SharedCapacity]:
    amounts: dict[str | None, dict[int, int]] = defaultdict(dict)
    for index, demand in enumerate(demands):
        for resource_class, amount in demand.resources:
            amounts[resource_class][index] = amount
        if query.isolate and demand.suffix != UNSUFFIXED:
            amounts[None][index] = 1
    return [
        SharedCapacity(name, by_demand) for name, by_demand in amounts.items() if len(by_demand) > 1
    ]


def could_fit(demands: Sequence[_Need], left: Mapping[ProviderNode, int]) -> bool:
    """False only if the demands cannot all be met. Exact when their amounts are equal."""
    if demands and demands.count(demands[0]) == len(demands):
        amount, providers = demands[0]
        return sum(left[provider] // amount for provider in providers) >= len(demands)
    reachable = set().union(*(providers for _, providers in demands))
    if sum(amount for amount, _ in demands) > sum(left[provider] for provider in reachable):
        return False
    return all(
        _can_seat(
            [providers for amount, providers in demands if amount >= size],
            {provider: left[provider] // size for provider in reachable},
        )
        for size in {amount for amount, _ in demands}
    )


def _can_seat(guests: Sequence[Sequence[ProviderNode]], seats: dict[ProviderNode, int]) -> bool:
    """Bipartite matching by augmenting paths, where a node may have several seats."""
    seated: dict[ProviderNode, list[int]] = defaultdict(list)

    def seat(guest: int, visited: set[ProviderNode]) -> bool:
        for provider in guests[guest]:
            if seats[provider]:
                seats[provider] -= 1
                seated[provider].append(guest)
                return True
        unvisited = [provider for provider in guests[guest] if provider not in visited]
        visited.update(unvisited)
        for provider in unvisited:
            for place, other in enumerate(seated[provider]):
                if seat(other, visited):
                    seated[provider][place] = guest
                    return True
        return False

    return all(seat(guest, set()) for guest in range(len(guests)))
