"""Counts that settle a hopeless request at once: thirty nodes of one guest each hold no more."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from placement.engine.numa.fit import usable_inventories, wanted_holders
from placement.engine.numa.host import Host, HostInventory, room_by_numa_node
from placement.engine.numa.layout import needs
from placement.engine.numa.policies import AlignmentUnit
from placement.model.providers import MAX_AMOUNT
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import ProviderNode

_Rooms = Mapping[ProviderNode | None, int]
_Demand = tuple[_Rooms, int]  # what there is of something, and how much one guest takes


def most_copies(host: Host, units: Sequence[AlignmentUnit]) -> int:
    """How many times over all the clusters could fit, at most."""
    bounds = _by_sums, _by_seats, _by_kind
    return min(min(each(host, units), default=MAX_AMOUNT) for each in bounds)


def _by_sums(host: Host, units: Sequence[AlignmentUnit]) -> Iterator[int]:
    """Clusters touch only so many cells, and even the richest must hold what they need."""
    width = sum(each.widest for each in units) or 1
    for name, amount in needs([part for each in units for part in each.parts]).items():
        rooms = room_by_numa_node(host.inventories[name])
        yield sum(rooms.values()) // amount
        spare = rooms.pop(None, 0)
        sums = list(itertools.accumulate(sorted(rooms.values(), reverse=True), initial=spare))
        richest = enumerate(sums[width::width], start=1)
        yield from (copies - 1 for copies, room in richest if room < copies * amount)


def _by_seats(host: Host, units: Sequence[AlignmentUnit]) -> Iterator[int]:
    rooms = {name: room_by_numa_node(inventories) for name, inventories in host.inventories.items()}
    singles = Counter(tuple(needs(each.parts).items()) for each in units if each.widest == 1)
    amounts = [(dict(need), count) for need, count in singles.items()]
    alone = {(resource,) for need in singles for resource in need}
    for need in alone | singles.keys():
        # Guests that need at least this much fill only the cells with that much room.
        guests = [(own, n) for own, n in amounts if all(own.get(r, 0) >= a for r, a in need)]
        seats = _seats(host, [(rooms[name], amount) for name, amount in need])
        yield sum(seats.values()) // sum(count for _, count in guests)
        for name, amount in need:
            room = sum(rooms[name].get(numa_node, 0) for numa_node in (None, *seats))
            yield room // sum(own[name] * count for own, count in guests)
            yield _seats_with_help(rooms[name], amount) // sum(count for _, count in guests)


def _by_kind(host: Host, units: Sequence[AlignmentUnit]) -> Iterator[int]:
    """Equal clusters compete for the very same providers, which their traits may make few."""
    counts = Counter(each.kind for each in units)
    for kind, unit in {each.kind: each for each in units}.items():
        demands = list(_demands(host, unit))
        yield min(sum(rooms.values()) // amount for rooms, amount in demands) // counts[kind]
        if unit.widest == 1:
            yield sum(_seats(host, demands).values()) // counts[kind]


def _demands(host: Host, unit: AlignmentUnit) -> Iterator[_Demand]:
    for part in unit.parts:
        inventories = usable_inventories(host, part.group, None)
        for name, amount in part.group.resources:
            if name in NEVER_SPLIT:
                yield _pieces(inventories[name], amount), 1
            else:
                yield room_by_numa_node(inventories[name]), amount
        for holders in wanted_holders(part.group, inventories):
            yield _pieces(holders, 1), 1


def _pieces(inventories: Sequence[HostInventory], least: int) -> _Rooms:
    pieces = Counter[ProviderNode | None]()
    for inventory in inventories:
        pieces[inventory.numa_node] += inventory.free // max(least, inventory.sizes[0])
    return pieces


def _seats(host: Host, demands: Sequence[_Demand]) -> dict[ProviderNode | None, int]:
    """For each cell that seats any, how many, if it had all that lies on no cell to itself."""
    numa_nodes: Sequence[ProviderNode | None] = host.numa_nodes or [host.root]
    columns = [
        [(rooms.get(numa_node, 0) + rooms.get(None, 0)) // amount for numa_node in numa_nodes]
        for rooms, amount in demands
    ]
    seats = map(min, zip(*columns, strict=True))
    return {numa_node: count for numa_node, count in zip(numa_nodes, seats, strict=True) if count}


def _seats_with_help(rooms: _Rooms, amount: int) -> int:
    """What lies on no cell tops up the cells that lack least, and is then gone."""
    own, spare = [room for numa_node, room in rooms.items() if numa_node], rooms.get(None, 0)
    costs = [0, *itertools.accumulate(sorted(amount - room % amount for room in own))]
    topped_up = bisect.bisect(costs, spare) - 1
    return sum(room // amount for room in own) + topped_up + (spare - costs[topped_up]) // amount
