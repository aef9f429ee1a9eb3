"""The conditions of a candidates query that tie several demands together.

A `Constraint` restricts which providers may be chosen together. A `SharedCapacity` stands for
demands that compete for the same room.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from placement.engine.candidates.eligibility import Options
from placement.model.requests.queries import UNSUFFIXED, CandidateQuery, Group, NameFilter
from placement.model.search.trees import Demand, ProviderNode

_Need = tuple[int, Sequence[ProviderNode]]  # an amount, and the providers that it could come from


class Constraint(Protocol):
    """A condition on the providers of several demands, which it knows by their indexes."""

    last: int  # the index of the last demand that it concerns

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        """Return whether the providers chosen for the demands up to `last` meet the constraint."""

    def prune(self, options: Options) -> None:
        """Drop the providers that cannot meet the constraint, for forward checking.

        It replaces the lists in `options` by shorter ones, and never changes a list in place.
        """


@dataclass(frozen=True, slots=True)
class SharedCapacity:
    """Two or more demands that take the same class, and so may compete for one inventory.

    With no class it stands for `group_policy=isolate`: every provider has room for one, and every
    suffixed group takes one.
    """

    resource_class: str | None
    amounts: dict[int, int]  # by the index of the demand

    def room(self, provider: ProviderNode) -> int:
        return provider.inventories[self.resource_class].room if self.resource_class else 1


def constraints_of(query: CandidateQuery, demands: Sequence[Demand]) -> Iterator[Constraint]:
    unsuffixed = query.groups.get(UNSUFFIXED, Group())
    if unsuffixed.traits.required:
        yield UnsuffixedTraits(len(unsuffixed.resources), unsuffixed.traits)
    for suffixes in query.same_subtrees:
        yield SameSubtree([index for index, each in enumerate(demands) if each.suffix in suffixes])
    if query.one_provider_per_tree:
        yield from map(OnePerTree, range(1, len(demands)))
    if not query.with_mappings and not query.same_subtrees:
        equals: dict[Group, list[int]] = {}
        for index, demand in enumerate(demands):
            if demand.suffix != UNSUFFIXED:
                equals.setdefault(query.groups[demand.suffix], []).append(index)
        for indexes in equals.values():
            yield from itertools.starmap(InOrder, itertools.pairwise(indexes))


def shared_capacities_of(query: CandidateQuery, demands: Sequence[Demand]) -> list[SharedCapacity]:
    amounts: dict[str | None, dict[int, int]] = defaultdict(dict)
    for index, demand in enumerate(demands):
        for resource_class, amount in demand.resources:
            amounts[resource_class][index] = amount
        if query.isolate and demand.suffix != UNSUFFIXED:
            amounts[None][index] = 1
    return [SharedCapacity(name, own) for name, own in amounts.items() if len(own) > 1]


def could_fit(needs: Sequence[_Need], left: Mapping[ProviderNode, int]) -> bool:
    """Return False only if the needs cannot all be met from the room that is `left`.

    It compares the sums, and then, for each amount, tries a bipartite matching of the needs that
    are at least so large. It is exact when all amounts are equal.
    """
    if needs and needs.count(needs[0]) == len(needs):
        amount, providers = needs[0]
        return sum(left[provider] // amount for provider in providers) >= len(needs)
    reachable = set().union(*(providers for _, providers in needs))
    if sum(amount for amount, _ in needs) > sum(left[provider] for provider in reachable):
        return False
    return all(
        _can_match(
            [providers for amount, providers in needs if amount >= size],
            {provider: left[provider] // size for provider in reachable},
        )
        for size in {amount for amount, _ in needs}
    )


class UnsuffixedTraits:
    """The providers of the unsuffixed group have its required traits between them.

    That group's demands are the first `count`.
    """

    def __init__(self, count: int, traits: NameFilter) -> None:
        self.last = count - 1
        self._is_met_by = functools.cache(traits.is_met_by)

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        return self._is_met_by(chosen[0].traits) or self._have_all(chosen[: self.last + 1])

    def prune(self, options: Options) -> None:
        if not self._have_all([each for own in options[: self.last + 1] for each in own]):
            options[self.last] = []

    def _have_all(self, providers: Sequence[ProviderNode]) -> bool:
        return self._is_met_by(frozenset().union(*(provider.traits for provider in providers)))


class SameSubtree:
    """`same_subtree`: one of the providers is, or is above, each of the others."""

    def __init__(self, indexes: Sequence[int]) -> None:
        self.last = max(indexes)
        self._indexes = indexes
        self._others = [index for index in indexes if index != self.last]

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        top, settled = chosen[self.last], True
        for index in self._others:
            provider = chosen[index]
            if provider.id in top.lineage:
                top = provider
            elif top.id not in provider.lineage:
                settled = False  # unless a later one lies above both
        return settled or (
            len(self._others) > 1 and all(top.id in chosen[index].lineage for index in self._others)
        )

    def prune(self, options: Options) -> None:
        tops = {provider.id for index in self._indexes for provider in options[index]}
        for index in self._indexes:
            tops.intersection_update(above for each in options[index] for above in each.lineage)
        for index in self._indexes:
            options[index] = [each for each in options[index] if not tops.isdisjoint(each.lineage)]


class OnePerTree:
    """A demand's provider is the only one of its tree that the demands up to it use."""

    def __init__(self, index: int) -> None:
        self.last = index

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        return self._agrees(chosen[self.last], chosen[: self.last])

    def prune(self, options: Options) -> None:
        settled = {providers[0] for providers in options[: self.last] if len(providers) == 1}
        options[self.last] = [
            each for each in options[self.last] if self._agrees(each, tuple(settled))
        ]

    @staticmethod
    def _agrees(provider: ProviderNode, others: Sequence[ProviderNode]) -> bool:
        return all(other is provider or other.root_id != provider.root_id for other in others)


class InOrder:
    """Symmetry breaking: two equal groups take their providers in the order of the ids.

    It applies when the answer has no mappings, so that both orders would look the same.
    """

    def __init__(self, first: int, second: int) -> None:
        self._first, self.last = first, second

    def holds(self, chosen: Sequence[ProviderNode]) -> bool:
        return chosen[self._first].id <= chosen[self.last].id

    def prune(self, options: Options) -> None:
        lowest = min((provider.id for provider in options[self._first]), default=0)
        options[self.last] = [provider for provider in options[self.last] if provider.id >= lowest]


def _can_match(
    options: Sequence[Sequence[ProviderNode]], capacity: dict[ProviderNode, int]
) -> bool:
    """Return whether each need can have one of its `options`, within the providers' `capacity`.

    Bipartite matching by augmenting paths, where a provider may be matched several times. It uses
    up `capacity`.
    """
    matched: dict[ProviderNode, list[int]] = defaultdict(list)

    def augment(need: int, visited: set[ProviderNode]) -> bool:
        for provider in options[need]:
            if capacity[provider]:
                capacity[provider] -= 1
                matched[provider].append(need)
                return True
        unvisited = [provider for provider in options[need] if provider not in visited]
        visited.update(unvisited)
        for provider in unvisited:
            for position, other in enumerate(matched[provider]):
                if augment(other, visited):
                    matched[provider][position] = need
                    return True
        return False

    return all(augment(need, set()) for need in range(len(options)))
