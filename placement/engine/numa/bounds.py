"""Upper bounds on how many copies of a request fit a host.

They come from counting alone, and so refuse a hopeless request without a search.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from placement.engine.numa.fit import trait_holders, usable_inventories
from placement.engine.numa.host import Host, HostInventory, room_by_numa_node
from placement.engine.numa.layout import total_amounts
from placement.engine.numa.parents import families, pigeonholes, tied_amounts, times_in
from placement.engine.numa.policies import AlignmentUnit
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.search.trees import ProviderNode

_Rooms = Mapping[ProviderNode | None, int]  # by NUMA node, with None for what lies on no node
_Requirement = tuple[_Rooms, int]  # what there is of something, and how much one unit takes


def most_copies(host: Host, units: Sequence[AlignmentUnit]) -> int:
    """Return an upper bound on how many copies of all these units fit the host together."""
    bounds = _by_sums, _by_single_nodes, _by_kind, _by_parents
    return min(min(each(host, units), default=MAX_AMOUNT) for each in bounds)


def _by_sums(host: Host, units: Sequence[AlignmentUnit]) -> Iterator[int]:
    """Yield bounds from the total room of each class.

    Some number of copies can use only so many nodes, and the nodes with most room must hold them.
    """
    width = sum(each.max_width for each in units) or 1
    for name, amount in total_amounts([part for each in units for part in each.parts]).items():
        rooms = room_by_numa_node(host.inventories[name])
        yield sum(rooms.values()) // amount
        off_node = rooms.pop(None, 0)
        sums = list(itertools.accumulate(sorted(rooms.values(), reverse=True), initial=off_node))
        richest = enumerate(sums[width::width], start=1)
        yield from (copies - 1 for copies, room in richest if room < copies * amount)


def _by_single_nodes(host: Host, units: Sequence[AlignmentUnit]) -> Iterator[int]:
    """Yield bounds from the units that are confined to one node.

    A pigeonhole check: a node holds a whole number of such units, and its remainder is lost.
    """
    rooms = {name: room_by_numa_node(inventories) for name, inventories in host.inventories.items()}
    singles = Counter(
        tuple(total_amounts(each.parts).items()) for each in units if each.max_width == 1
    )
    amounts = [(dict(need), count) for need, count in singles.items()]
    alone = {(resource,) for need in singles for resource in need}
    for need in alone | singles.keys():
        # Units that need at least this much can use only the nodes with that much room.
        as_large = [
            (own, count)
            for own, count in amounts
            if all(own.get(name, 0) >= least for name, least in need)
        ]
        copies = _copies_per_node(host, [(rooms[name], amount) for name, amount in need])
        yield sum(copies.values()) // sum(count for _, count in as_large)
        for name, amount in need:
            room = sum(rooms[name].get(numa_node, 0) for numa_node in (None, *copies))
            yield room // sum(own[name] * count for own, count in as_large)
            yield _copies_with_top_up(rooms[name], amount) // sum(count for _, count in as_large)


def _by_kind(host: Host, units: Sequence[AlignmentUnit]) -> Iterator[int]:
    """Yield bounds from equal units, which compete for the providers that have their traits."""
    counts = Counter(each.kind for each in units)
    for kind, unit in {each.kind: each for each in units}.items():
        requirements = list(_requirements(host, unit))
        yield min(sum(rooms.values()) // amount for rooms, amount in requirements) // counts[kind]
        if unit.max_width == 1:
            yield sum(_copies_per_node(host, requirements).values()) // counts[kind]


def _by_parents(host: Host, units: Sequence[AlignmentUnit]) -> Iterator[int]:
    """Yield bounds from the parts that have `same_parent`, and so compete for whole families."""
    groups = (part.group for each in units for part in each.parts)
    return (held // wanted for _, held, wanted in pigeonholes(host, groups))


def _requirements(host: Host, unit: AlignmentUnit) -> Iterator[_Requirement]:
    """Yield a requirement for each class and each condition of the unit's parts."""
    for part in unit.parts:
        inventories = usable_inventories(host, part.group, None)
        for name, amount in part.group.resources:
            if part.group.is_unsplit(name):
                yield _pieces(inventories[name], amount), 1
            else:
                yield room_by_numa_node(inventories[name]), amount
        for holders in trait_holders(part.group, inventories):
            yield _pieces(holders, 1), 1
        if amounts := tied_amounts(part.group):
            times = Counter[ProviderNode | None]()
            for family in families(amounts, inventories):
                numa_node, *others = {each.numa_node for own in family.values() for each in own}
                times[None if others else numa_node] += times_in(family, amounts)
            yield times, 1


def _pieces(inventories: Sequence[HostInventory], least: int) -> _Rooms:
    """Return, by NUMA node, how many pieces of at least `least` the inventories can give."""
    pieces = Counter[ProviderNode | None]()
    for inventory in inventories:
        pieces[inventory.numa_node] += inventory.free // max(least, inventory.sizes[0])
    return pieces


def _copies_per_node(
    host: Host, requirements: Sequence[_Requirement]
) -> dict[ProviderNode | None, int]:
    """Return how many units with these requirements each node holds, for nodes that hold any.

    Each node is counted as if it had all that lies on no node to itself.
    """
    numa_nodes: Sequence[ProviderNode | None] = host.numa_nodes or [host.root]
    columns = [
        [(rooms.get(numa_node, 0) + rooms.get(None, 0)) // amount for numa_node in numa_nodes]
        for rooms, amount in requirements
    ]
    copies = map(min, zip(*columns, strict=True))
    return {numa_node: count for numa_node, count in zip(numa_nodes, copies, strict=True) if count}


def _copies_with_top_up(rooms: _Rooms, amount: int) -> int:
    """Return how many times `amount` fits, if what lies on no node can be used only once.

    That room tops up the nodes that lack least for one more copy.
    """
    own, off_node = [room for numa_node, room in rooms.items() if numa_node], rooms.get(None, 0)
    costs = [0, *itertools.accumulate(sorted(amount - room % amount for room in own))]
    topped_up = bisect.bisect(costs, off_node) - 1
    return sum(room // amount for room in own) + topped_up + (off_node - costs[topped_up]) // amount
