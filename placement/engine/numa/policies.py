"""The five topology policies. Each says which parts lie together, and on how many cells at most."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from placement.engine.numa.layout import Layout, Part, width_of
from placement.model.scheduling import TopologyPolicy

WidthWhenEmpty = Callable[[Part], int]


@dataclass(frozen=True, slots=True)
class AlignmentUnit:
    parts: tuple[Part, ...]
    widest: int

    @property
    def kind(self) -> object:
        """Equal for clusters that ask the same."""
        return self.widest, *[part.group for part in self.parts]

    def width_in(self, layout: Layout) -> int:
        return width_of(layout[part] for part in self.parts)


Policy = Callable[[Sequence[Part], int, WidthWhenEmpty], list[AlignmentUnit] | None]


def none(parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty) -> None:
    """Cells play no part."""


def best_effort(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    return [AlignmentUnit((part,), numa_node_count) for part in parts]


def restricted(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    return [AlignmentUnit((part,), when_empty(part)) for part in parts]


def single_numa_node(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    return [AlignmentUnit((part,), 1) for part in parts]


def pod_level(
    parts: Sequence[Part], numa_node_count: int, when_empty: WidthWhenEmpty
) -> list[AlignmentUnit]:
    return [
        AlignmentUnit(tuple(own), 1) for _, own in itertools.groupby(parts, lambda part: part.owner)
    ]


POLICIES: dict[TopologyPolicy, Policy] = {
    TopologyPolicy.NONE: none,
    TopologyPolicy.BEST_EFFORT: best_effort,
    TopologyPolicy.RESTRICTED: restricted,
    TopologyPolicy.SINGLE_NUMA_NODE: single_numa_node,
    TopologyPolicy.POD_LEVEL: pod_level,
}


def applied(asked: TopologyPolicy, of_host: TopologyPolicy | None) -> TopologyPolicy | None:
    """A host with a policy of its own applies it, or is passed over if it promises too little."""
    if of_host is None:
        return asked
    return None if of_host.is_weaker_than(asked) else of_host
