"""The shape of a request: all that its SQL depends on.

Building a statement costs far more than running it. Schedulers send few shapes with many amounts,
names and uuids, so statements are built and prepared once for each `parameterized` shape.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from typing import NamedTuple

from placement.db.connection.driver import AmountPlaceholder, NamePlaceholder
from placement.model.memo import Memo, memoized
from placement.model.requests.containers import Container
from placement.model.requests.queries import (
    NEVER_SPLIT,
    UNSUFFIXED,
    CandidateQuery,
    Group,
    NameFilter,
)
from placement.model.requests.relocation import Relocation
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.search.totals import Room

_NO_FILTER = NameFilter()


class _Fields(NamedTuple):
    unsuffixed: Group | None
    suffixed: tuple[Group, ...]
    root: Group  # what the tree's root must meet
    policy: TopologyPolicy | None = None  # only a schedule request has one
    hosts: frozenset[str] = frozenset()  # the names of the only roots that may serve, if any
    only_on: frozenset[int] = frozenset()  # as in a ScheduleRequest
    not_on: frozenset[int] = frozenset()
    containers: tuple[Container, ...] = ()
    leaves: frozenset[int] = frozenset()  # as in a Relocation, as is the next
    reaches: frozenset[frozenset[str]] = frozenset()


class Shape(_Fields):
    """A candidates query or a schedule request, in the one hashable form that the filters read."""

    @functools.cached_property
    def memo(self) -> Memo:
        return {}

    @property
    def is_schedule(self) -> bool:
        """Whether it is of a schedule request, whose amounts may come from several providers."""
        return self.policy is not None

    @property
    def groups(self) -> tuple[Group, ...]:
        return (self.unsuffixed, *self.suffixed) if self.unsuffixed else self.suffixed

    @property
    @memoized
    def classes(self) -> frozenset[str]:
        return frozenset([name for group in self.groups for name, _ in group.resources])

    @property
    @memoized
    def amounts(self) -> dict[str, Counter[int]]:
        """Return, for each class, how many groups want each amount."""
        amounts: dict[str, Counter[int]] = defaultdict(Counter)
        for group in self.groups:
            for name, amount in group.resources:
                amounts[name][amount] += 1
        return dict(amounts)

    @property
    def size(self) -> int:
        """The number of its amounts and names."""
        return sum(
            1 + len(group.resources) + len(group.trait_names) + len(group.aggregates.names)
            for group in (self.root, *self.groups)
        )

    @memoized
    def needs(self, shared: Set[str]) -> dict[str, Room]:
        """Return what a host must have free itself, of each class that is not `shared`."""
        needs, unsplit = {}, Counter[str]()
        for group in self.groups:
            for name, amount in group.resources:
                if not self.is_schedule or group.is_unsplit(name):
                    unsplit[name] = max(unsplit[name], amount)
        for name, amounts in sorted(self.amounts.items()):
            if name not in shared:
                total = sum(amounts.elements())
                on_one_node = unsplit[name]
                if self.policy is TopologyPolicy.SINGLE_NUMA_NODE:
                    on_one_node = max(amounts)
                elif self.policy is TopologyPolicy.POD_LEVEL:
                    on_one_node = total
                needs[name] = Room(total, on_one_node, unsplit[name])
        return needs

    @memoized
    def may_share(self, shared: Set[str]) -> bool:
        """Return whether a sharing provider could serve, if only a group without resources."""
        return bool(shared) or not all(group.resources for group in self.groups)

    @memoized
    def confining_uuids(self, shared: Set[str]) -> list[str]:
        """Return each `in_tree` that the host itself, and not a sharing provider, must meet."""
        own = [each for each in self.suffixed if each.in_tree and not each.classes <= shared]
        return [e.in_tree for e in (self.root, self.unsuffixed, *own) if e and e.in_tree]

    def unconfined(self, shared: Set[str]) -> "Shape":
        """Return the shape without `hosts`, and without each `in_tree` that confines the host."""
        suffixed = (e if e.classes <= shared else e._replace(in_tree=None) for e in self.suffixed)
        unsuffixed = self.unsuffixed and self.unsuffixed._replace(in_tree=None)
        return Shape(unsuffixed, tuple(suffixed), self.root._replace(in_tree=None), self.policy)

    def abridged(self, most_names: int) -> "Shape":
        """Return a shape that asks for no more, with at most so many traits and aggregates.

        A group that would go past that number keeps only its amounts and its `in_tree`. So does
        the root.
        """

        def group(given: Group) -> Group:
            nonlocal most_names
            if given.traits == given.aggregates == _NO_FILTER and not given.preferred:
                return given
            filters = given.traits, given.aggregates
            names = sum(sum(map(len, each.required)) + len(each.forbidden) for each in filters)
            if names > most_names:
                return Group(given.resources, in_tree=given.in_tree, unsplit=given.unsplit)
            most_names -= names
            return given._replace(preferred=frozenset())

        root, unsuffixed = group(self.root), self.unsuffixed and group(self.unsuffixed)
        return Shape(unsuffixed, tuple(map(group, self.suffixed)), root, self.policy)

    def parameterized(self, shared: Set[str]) -> tuple["Shape", frozenset[str], dict[str, object]]:
        """Return the shape and `shared` with placeholders, and the values that fill those in.

        Equal values get the same placeholder, so both shapes have the same host filters.
        """
        names: dict[str, NamePlaceholder] = {}
        amounts: dict[tuple[str, int], AmountPlaceholder] = {}

        def name(text: str) -> str:
            if text in NEVER_SPLIT:  # which the filters know by name
                return text
            return names.setdefault(text, NamePlaceholder(f"name{len(names)}"))

        def amount(resource: tuple[str, int]) -> int:
            return amounts.setdefault(resource, AmountPlaceholder(len(amounts)))

        def each_name(texts: Iterable[str]) -> frozenset[str]:
            return frozenset(map(name, sorted(texts)))

        def name_filter(given: NameFilter) -> NameFilter:
            if not given:
                return given
            return NameFilter(tuple(map(each_name, given.required)), each_name(given.forbidden))

        def group(given: Group) -> Group:
            return Group(
                tuple((name(resource[0]), amount(resource)) for resource in given.resources),
                name_filter(given.traits),
                name_filter(given.aggregates),
                given.in_tree and name(given.in_tree),
                unsplit=each_name(given.unsplit),
            )

        unsuffixed = self.unsuffixed and group(self.unsuffixed)
        distinct = {each: group(each) for each in dict.fromkeys(self.suffixed)}
        suffixed = tuple(map(distinct.__getitem__, self.suffixed))
        shape = Shape(unsuffixed, suffixed, group(self.root), self.policy)
        values: dict[str, object] = {each.key: text for text, each in names.items()}
        values |= {each.key: number for (_, number), each in amounts.items()}
        return shape, each_name(shared), values


def shape_of_query(query: CandidateQuery) -> Shape:
    suffixed = tuple(group for suffix, group in query.groups.items() if suffix != UNSUFFIXED)
    return Shape(query.groups.get(UNSUFFIXED), suffixed, Group(traits=query.root_traits))


@memoized
def shape_of_schedule(request: ScheduleRequest) -> Shape:
    """Return the shape. What any group forbids, the root must lack too."""
    required, forbidden = request.root_traits
    forbidden = forbidden.union(*(each.traits.forbidden for each in request.groups.values()))
    root = Group((), NameFilter(required, forbidden), request.member_of, request.in_tree)
    where = request.hosts, request.only_on, request.not_on
    leaves, reaches, *_ = request.relocation or Relocation()
    groups = tuple(request.groups.values())
    return Shape(None, groups, root, request.policy, *where, request.containers, leaves, reaches)
