"""A provider tree at one revision, in the form that the search reads.

Nodes and trees compare by identity, which keeps the search's inner loops in C.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field

NO_TREE = 0  # no root has this id


def unit_sizes(min_unit: int, max_unit: int, step_size: int) -> range:
    """The amounts that one allocation may have under an inventory's unit rules."""
    return range(min_unit + -min_unit % step_size, max_unit + 1, step_size)


@dataclass(frozen=True, slots=True)
class Stock:
    """An inventory as the search sees it."""

    capacity: int
    used: int
    min_unit: int
    max_unit: int
    step_size: int
    room: int = field(init=False)  # the most that one more allocation may take
    sizes: range = field(init=False)  # every amount that fits now

    def __post_init__(self) -> None:
        room = max(0, min(self.max_unit, self.capacity - self.used))
        object.__setattr__(self, "room", room)
        object.__setattr__(self, "sizes", unit_sizes(self.min_unit, room, self.step_size))


@dataclass(slots=True, eq=False)
class Node:
    id: int
    uuid: str
    name: str
    parent_uuid: str | None
    root_id: int
    lineage: tuple[int, ...]  # ids from the root down to this node
    traits: frozenset[str]
    aggregates: frozenset[str]
    stock: Mapping[str, Stock]


@dataclass(slots=True, eq=False)
class Tree:
    revision: int
    nodes: tuple[Node, ...]  # parents before their children
    root: Node = field(init=False)
    aggregates: frozenset[str] = field(init=False)  # of any node
    holders: dict[str, list[Node]] = field(init=False)  # by resource class
    # The API keeps the tree's provider summaries here, so they last as long as the revision.
    rendered: bytes | None = None

    def __post_init__(self) -> None:
        self.root = self.nodes[0]
        self.aggregates = self.root.aggregates
        self.holders = {}
        for node in self.nodes:
            if not node.aggregates <= self.aggregates:
                self.aggregates |= node.aggregates
            for resource_class in node.stock:
                self.holders.setdefault(resource_class, []).append(node)


@dataclass(frozen=True, slots=True)
class Slot:
    """What one provider must give: a suffixed group, or one class of the plain group."""

    suffix: str
    resources: tuple[tuple[str, int], ...]


Choice = tuple[Node, ...]  # a provider for each slot


@dataclass(frozen=True, slots=True)
class Candidates:
    slots: tuple[Slot, ...]
    choices: list[Choice]
    trees: list[Tree]  # those that give a resource to some choice


Pools = Callable[[frozenset[str]], Sequence[Node]]  # the sharing providers in some aggregates


def no_pools(aggregates: frozenset[str]) -> Sequence[Node]:
    return ()


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What a search must know besides the tree itself."""

    roots: Mapping[str, int] = field(default_factory=dict)  # of each provider that in_tree names
    pools: Pools = no_pools
    withheld: Set[int] = frozenset()  # providers, other than whole trees, that are not offered

    def offers(self, node: Node) -> bool:
        return node.id not in self.withheld
