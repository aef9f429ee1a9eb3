"""Questions put to the fleet."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

UNSUFFIXED = ""  # the suffix of the one group whose classes may come from different providers


# Filters and groups are tuples because every query hashes and compares them.
class NameFilter(NamedTuple):
    """At least one name from each set in `wanted`, and none from `banned`."""

    required: tuple[frozenset[str], ...] = ()
    forbidden: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.required or self.forbidden)

    @property
    def names(self) -> frozenset[str]:
        return self.forbidden.union(*self.required)

    @property
    def contradictions(self) -> set[str]:
        return {name for choice in self.required if choice <= self.forbidden for name in choice}

    def is_met_by(self, names: Set[str]) -> bool:
        return not any(map(names.isdisjoint, self.required))

    def passes(self, names: Set[str]) -> bool:
        return self.forbidden.isdisjoint(names) and self.is_met_by(names)


class Group(NamedTuple):
    resources: tuple[tuple[str, int], ...] = ()
    traits: NameFilter = NameFilter()
    aggregates: NameFilter = NameFilter()
    in_tree: str | None = None
    preferred: frozenset[str] = frozenset()  # traits that only order the answer

    @property
    def classes(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.resources)

    @property
    def trait_names(self) -> frozenset[str]:
        return self.traits.names | self.preferred

    def requiring(self, traits: Iterable[str]) -> "Group":
        wanted = (*self.traits.required, *(frozenset([trait]) for trait in traits))
        return self._replace(traits=NameFilter(wanted, self.traits.forbidden))


@dataclass(frozen=True, slots=True)
class ProviderQuery:
    """Providers that each serve the whole group alone."""

    group: Group = Group()
    name: str | None = None
    uuid: str | None = None


@dataclass(frozen=True, slots=True)
class CandidateQuery:
    groups: dict[str, Group]  # by suffix
    isolate: bool = False
    root_traits: NameFilter = NameFilter()
    same_subtrees: tuple[frozenset[str], ...] = ()
    limit: int | None = None
    one_provider_per_tree: bool = False
    # Without mappings, candidates with equal allocations are one candidate.
    with_mappings: bool = True

    @property
    def classes(self) -> frozenset[str]:
        return frozenset().union(*(group.classes for group in self.groups.values()))

    @property
    def traits(self) -> frozenset[str]:
        return self.root_traits.names.union(*(g.trait_names for g in self.groups.values()))
