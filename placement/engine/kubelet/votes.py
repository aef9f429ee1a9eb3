"""A manager's vote for sets of NUMA nodes, and what managers give a pod."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from placement.engine.budget import Budget
from placement.model.requests.containers import Container

Nodes = tuple[int, ...]  # ascending
Place = tuple[int | None, str]  # a NUMA node or none, and a class


class Refused(Exception):
    """The kubelet refuses the pod. The message says why, and names no host."""


class AlwaysRefused(Refused):
    """It would refuse the pod whatever other pods held."""


class Vote(NamedTuple):
    """A resource votes for the sets of `width` nodes that have room: its preferred hints."""

    subject: str  # such as "4 PCPU"
    width: int  # the fewest nodes that could hold the amount on an empty host
    has_room: Callable[[Nodes], bool]


@dataclass(slots=True)
class Admission:
    """What each container of one pod holds so far."""

    amounts: dict[str, Counter[Place]] = field(default_factory=lambda: defaultdict(Counter))
    cpus: dict[str, int] = field(default_factory=dict)  # bit masks. `amounts` has no CPUs.
    memory_nodes: dict[str, Nodes] = field(default_factory=dict)
    init_containers: list[str] = field(default_factory=list)  # which have ended

    def left_over(self, name: str, givers: Sequence[str]) -> Counter[int | None]:
        """Return what some init containers hold of a class, by node."""
        found = Counter[int | None]()
        for giver in givers:
            found.update({at: n for (at, own), n in self.amounts[giver].items() if own == name})
        return +found

    def take_over(self, taker: str, name: str, amount: int, givers: Sequence[str]) -> int:
        """Pass up to an amount from init containers to a later one, and return what it lacks."""
        for own in map(self.amounts.__getitem__, givers):
            for place in (each for each in own if each[1] == name):
                some = min(amount, own[place])
                own[place] -= some
                self.amounts[taker][place] += some
                amount -= some
        return amount

    def take_free(self, taker: str, name: str, amount: int, free: list[int], nodes: Nodes) -> int:
        """Take up to an amount from what is `free` on nodes in turn, and return what it lacks."""
        for node in nodes:
            some = min(amount, free[node])
            free[node] -= some
            self.amounts[taker][node, name] += some
            amount -= some
        return amount


class Manager(Protocol):
    """It keeps the state of some classes on one host."""

    def vote(self, wanted: Mapping[str, int], pod: Admission) -> Vote | None:
        """Return its vote for its own classes among some amounts, or None if any nodes will do."""

    def allocate(self, container: Container, nodes: Nodes | None, pod: Admission) -> None:
        """Give a container its amounts on the chosen nodes, or raise Refused."""


def width_for(amount: int, sizes: Sequence[int]) -> int:
    """Return the fewest nodes of these sizes that hold an amount, or all if they do not."""
    sums = itertools.accumulate(sorted(sizes, reverse=True))
    return next((count for count, size in enumerate(sums, 1) if size >= amount), len(sizes))


def lowest_first(node_count: int, width: int, budget: Budget) -> Iterator[Nodes]:
    """Yield the sets of so many nodes in the order of their bit masks (colexicographic)."""
    if not width:
        yield ()
        return
    for highest in range(width - 1, node_count):
        for lower in lowest_first(highest, width - 1, budget):
            budget.spend(1)
            yield (*lower, highest)
