"""What a fleet is asked for: the shapes of requests, which the strategy `tight` learns from."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

import orjson

from placement.model.memo import memoized
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.search.totals import Room

_LONGEST_STORED = 4096


class RequestShape(NamedTuple):
    """What one consumer needs of a host itself, without the groups' names and preferences."""

    groups: frozenset[tuple[Group, int]]  # each with how many there are of it
    policy: TopologyPolicy
    root_traits: NameFilter = NameFilter()
    member_of: NameFilter = NameFilter()

    @classmethod
    def of_allocations(cls, by_provider: Iterable[Mapping[str, int]]) -> "RequestShape":
        """Return the shape that a consumer's allocations suggest: a group for each provider."""
        groups = Counter(
            Group(tuple(sorted(each.items())), unsplit=frozenset(each)) for each in by_provider
        )
        return cls(frozenset(groups.items()), TopologyPolicy.SINGLE_NUMA_NODE)

    @property
    def totals(self) -> Counter[str]:
        totals = Counter[str]()
        for group, count in self.groups:
            totals.update({name: count * amount for name, amount in group.resources})
        return totals

    def stored_form(self) -> str | None:
        """Return the JSON of `consumers.shape`, or None if that would be too long to be of use."""
        groups = sorted(
            (group.resources, group.traits.as_lists(), sorted(group.unsplit), count)
            for group, count in self.groups
        )
        filters = self.root_traits.as_lists(), self.member_of.as_lists()
        text = orjson.dumps([groups, self.policy, *filters]).decode()
        return text if len(text) <= _LONGEST_STORED else None

    @classmethod
    def from_stored_form(cls, text: str) -> "RequestShape":
        stored, policy, *filters = orjson.loads(text)
        groups = frozenset(
            (
                Group(
                    tuple(map(tuple, amounts)),
                    NameFilter.of_lists(*traits),
                    unsplit=frozenset(unsplit),
                ),
                count,
            )
            for amounts, traits, unsplit, count in stored
        )
        root_traits, member_of = (NameFilter.of_lists(*each) for each in filters)
        return cls(groups, TopologyPolicy(policy), root_traits, member_of)


@memoized
def request_shape(request: ScheduleRequest, shared: Set[str]) -> RequestShape:
    """Return the shape of a request, less the classes that sharing providers have."""
    groups = Counter(
        Group(own, group.traits, unsplit=frozenset(n for n, _ in own if group.is_unsplit(n)))
        for group in request.groups.values()
        if (own := tuple(sorted(each for each in group.resources if each[0] not in shared)))
    )
    filters = request.root_traits, request.member_of
    return RequestShape(frozenset(groups.items()), request.policy, *filters)


class Workload(NamedTuple):
    """The shapes of a fleet's newest consumers, and what the fleet has to serve them with."""

    shapes: Counter[RequestShape]
    # By class: the sum over all hosts, and the most that any one NUMA node and provider has.
    capacities: Mapping[str, Room]
