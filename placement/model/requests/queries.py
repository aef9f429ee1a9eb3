"""Queries for providers and for candidates, and the groups that requests are made of."""

from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from placement.model.fleet.hardware import DISK_GB

UNSUFFIXED = ""  # the suffix of the one group whose classes may come from different providers
NEVER_SPLIT = frozenset({DISK_GB})  # even /schedule takes an amount of these from one provider


# Filters and groups are tuples because every query hashes and compares them.
class NameFilter(NamedTuple):
    """A condition on traits or aggregates.

    It asks for at least one name from each set in `required`, and for none from `forbidden`.
    """

    required: tuple[frozenset[str], ...] = ()
    forbidden: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.required or self.forbidden)

    @property
    def names(self) -> frozenset[str]:
        return self.forbidden.union(*self.required)

    @property
    def contradictions(self) -> set[str]:
        """The required names whose whole set is also forbidden, so that nothing can pass."""
        return {name for any_of in self.required if any_of <= self.forbidden for name in any_of}

    def as_lists(self) -> tuple[list[list[str]], list[str]]:
        """Return the filter as sorted lists, which are equal for equal filters. They are stored."""
        return sorted(map(sorted, self.required)), sorted(self.forbidden)

    @classmethod
    def of_lists(cls, required: Iterable[Iterable[str]], forbidden: Iterable[str]) -> "NameFilter":
        return cls(tuple(map(frozenset, required)), frozenset(forbidden))

    @classmethod
    def all_of(cls, names: Iterable[str]) -> "NameFilter":
        return cls(tuple(frozenset([name]) for name in sorted(names)))

    def is_met_by(self, names: Set[str]) -> bool:
        """Return whether the names meet `required`. Unlike `passes`, it ignores `forbidden`."""
        return not any(map(names.isdisjoint, self.required))

    def passes(self, names: Set[str]) -> bool:
        return self.forbidden.isdisjoint(names) and self.is_met_by(names)


class Group(NamedTuple):
    """A part of a request: amounts by class, and conditions on the providers that give them."""

    resources: tuple[tuple[str, int], ...] = ()
    traits: NameFilter = NameFilter()
    aggregates: NameFilter = NameFilter()
    in_tree: str | None = None
    preferred: frozenset[str] = frozenset()  # traits that only order the answer
    unsplit: frozenset[str] = frozenset()  # more classes that /schedule may not split
    same_parent: frozenset[str] = frozenset()  # classes whose providers must have one parent

    @property
    def classes(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.resources)

    @property
    def trait_names(self) -> frozenset[str]:
        return self.traits.names | self.preferred

    def is_unsplit(self, resource_class: str) -> bool:
        """Return whether /schedule must take the group's amount of a class from one provider."""
        return resource_class in self.unsplit or resource_class in NEVER_SPLIT

    def requiring(self, traits: Iterable[str]) -> "Group":
        """Return a copy of the group that also requires each of these traits."""
        required = (*self.traits.required, *(frozenset([trait]) for trait in traits))
        return self._replace(traits=NameFilter(required, self.traits.forbidden))


def unsplit_amounts(groups: Iterable[Group]) -> Counter[tuple[str, int]]:
    """Return how many of the groups must take each amount of a class from one provider."""
    return Counter(
        (name, amount)
        for group in groups
        for name, amount in group.resources
        if group.is_unsplit(name)
    )


@dataclass(frozen=True, slots=True)
class ProviderQuery:
    """A query for the providers that could each serve the whole group alone."""

    group: Group = Group()
    name: str | None = None
    uuid: str | None = None


@dataclass(frozen=True, slots=True)
class CandidateQuery:
    """A parsed GET /allocation_candidates."""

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
        return frozenset([name for group in self.groups.values() for name, _ in group.resources])

    @property
    def traits(self) -> frozenset[str]:
        return self.root_traits.names.union(*(each.trait_names for each in self.groups.values()))
