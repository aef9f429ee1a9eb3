"""Slots that compete for the same room, and whether there can be enough for them all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from placement.model.queries import PLAIN, CandidateQuery
from placement.model.trees import Node, Slot

Demand = tuple[int, Sequence[Node]]  # an amount, and the providers that it could come from


@dataclass(frozen=True, slots=True)
class Contest:
    """With no class, this is `isolate`: every provider has one place, and every group takes one."""

    resource_class: str | None
    amounts: dict[int, int]  # by slot

    def room(self, node: Node) -> int:
        return node.stock[self.resource_class].room if self.resource_class else 1


def contests_of(query: CandidateQuery, slots: Sequence[Slot]) -> list[Contest]:
    amounts: dict[str | None, dict[int, int]] = defaultdict(dict)
    for index, slot in enumerate(slots):
        for resource_class, amount in slot.resources:
            amounts[resource_class][index] = amount
        if query.isolate and slot.suffix != PLAIN:
            amounts[None][index] = 1
    return [Contest(name, by_slot) for name, by_slot in amounts.items() if len(by_slot) > 1]


def could_fit(demands: Sequence[Demand], left: Mapping[Node, int]) -> bool:
    """False only if the demands cannot all be met. Exact when their amounts are equal."""
    if demands and demands.count(demands[0]) == len(demands):
        amount, nodes = demands[0]
        return sum(left[node] // amount for node in nodes) >= len(demands)
    reachable = set().union(*(nodes for _, nodes in demands))
    if sum(amount for amount, _ in demands) > sum(left[node] for node in reachable):
        return False
    return all(
        _can_seat(
            [nodes for amount, nodes in demands if amount >= size],
            {node: left[node] // size for node in reachable},
        )
        for size in {amount for amount, _ in demands}
    )


def _can_seat(guests: Sequence[Sequence[Node]], seats: dict[Node, int]) -> bool:
    """Bipartite matching by augmenting paths, where a node may have several seats."""
    seated: dict[Node, list[int]] = defaultdict(list)

    def seat(guest: int, visited: set[Node]) -> bool:
        for node in guests[guest]:
            if seats[node]:
                seats[node] -= 1
                seated[node].append(guest)
                return True
        unvisited = [node for node in guests[guest] if node not in visited]
        visited.update(unvisited)
        for node in unvisited:
            for place, other in enumerate(seated[node]):
                if seat(other, visited):
                    seated[node][place] = guest
                    return True
        return False

    return all(seat(guest, set()) for guest in range(len(guests)))
