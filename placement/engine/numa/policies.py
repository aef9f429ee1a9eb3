"""The five topology policies, each a function from parts to alignment units."""

import itertools
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass

from placement.engine.numa.layout import Layout, Part, width_of
from placement.model.requests.scheduling import TopologyPolicy

WidthWhenEmpty = Callable[[Part], int]  # the fewest nodes that a part needs on the empty host


@dataclass(frozen=True, slots=True)
class AlignmentUnit:
    """Parts that must lie together on at most `max_width` NUMA nodes."""

    parts: tuple[Part, ...]
    max_width: int

    @property
    def kind(self) -> object:
        """A key that is equal for units that ask the same."""
        return self.max_width, *[part.group for part in self.parts]

    def width_in(self, layout: Layout) -> int:
        return width_of(layout[part] for part in self.parts)


# Takes the parts and the number of the host's NUMA nodes. Gives None if nodes do not matter.
Policy = Callable[[Sequence[Part], int, WidthWhenEmpty], list[AlignmentUnit] | None]


def applied(asked: TopologyPolicy, of_host: TopologyPolicy | None) -> TopologyPolicy | None:
    """Return the policy to use on a host, or None if the host must be passed over.

    `of_host` is the policy of the host's pool, or None if the host obeys each request. It is
    applied if it is no weaker than the one asked for.
    """
    if of_host is None:
        return asked
    return None if of_host.is_weaker_than(asked) else of_host


def on_host(
    asked: TopologyPolicy,
    aggregates: Set[str],
    of_pools: Mapping[str, TopologyPolicy],
    without_pool: TopologyPolicy | None = None,
) -> TopologyPolicy | None:
    """Return what `applied` does for a root in these aggregates, given the pools' by aggregate."""
    own = (of_pools[each] for each in aggregates if each in of_pools)
    return applied(asked, next(own, without_pool))


def none(parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty) -> None:
    """Return no units, since NUMA nodes are ignored."""


def best_effort(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    """Return a unit for each part, which may use any number of nodes."""
    return [AlignmentUnit((part,), numa_node_count) for part in parts]


def restricted(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    """Return a unit for each part, no wider than the part would be on the empty host."""
    return [AlignmentUnit((part,), when_empty(part)) for part in parts]


def single_numa_node(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    """Return a unit for each part, confined to one node."""
    return [AlignmentUnit((part,), 1) for part in parts]


def pod_level(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    """Return a unit for each consumer, which confines all its parts to the same node."""
    by_consumer = itertools.groupby(parts, lambda part: part.consumer)
    return [AlignmentUnit(tuple(own), 1) for _, own in by_consumer]


POLICIES: dict[TopologyPolicy, Policy] = {
    TopologyPolicy.NONE: none,
    TopologyPolicy.BEST_EFFORT: best_effort,
    TopologyPolicy.RESTRICTED: restricted,
    TopologyPolicy.SINGLE_NUMA_NODE: single_numa_node,
    TopologyPolicy.POD_LEVEL: pod_level,
}
