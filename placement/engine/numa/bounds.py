"""Counts that settle a hopeless request at once: thirty nodes of one guest each hold no more."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from placement.engine.numa.fit import sources_for, wanted_holders
from placement.engine.numa.host import Host, Source, rooms_by_cell
from placement.engine.numa.layout import needs
from placement.engine.numa.policies import Cluster
from placement.model.providers import MAX_AMOUNT
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import Node

_Rooms = Mapping[Node | None, int]
_Demand = tuple[_Rooms, int]  # what there is of something, and how much one guest takes


def most_copies(host: Host, clusters: Sequence[Cluster]) -> int:
    """How many times over all the clusters could fit, at most."""
    bounds = _by_sums, _by_seats, _by_kind
    return min(min(each(host, clusters), default=MAX_AMOUNT) for each in bounds)


def _by_sums(host: Host, clusters: Sequence[Cluster]) -> Iterator[int]:
    """Clusters touch only so many cells, and even the richest must hold what they need."""
    width = sum(each.widest for each in clusters) or 1
    for name, amount in needs([part for each in clusters for part in each.parts]).items():
        rooms = rooms_by_cell(host.sources[name])
        yield sum(rooms.values()) // amount
        spare = rooms.pop(None, 0)
        sums = list(itertools.accumulate(sorted(rooms.values(), reverse=True), initial=spare))
        richest = enumerate(sums[width::width], start=1)
        yield from (copies - 1 for copies, room in richest if room < copies * amount)


def _by_seats(host: Host, clusters: Sequence[Cluster]) -> Iterator[int]:
    rooms = {name: rooms_by_cell(sources) for name, sources in host.sources.items()}
    singles = Counter(tuple(needs(each.parts).items()) for each in clusters if each.widest == 1)
    amounts = [(dict(need), count) for need, count in singles.items()]
    alone = {(resource,) for need in singles for resource in need}
    for need in alone | singles.keys():
        # Guests that need at least this much fill only the cells with that much room.
        guests = [(own, n) for own, n in amounts if all(own.get(r, 0) >= a for r, a in need)]
        seats = _seats(host, [(rooms[name], amount) for name, amount in need])
        yield sum(seats.values()) // sum(count for _, count in guests)
        for name, amount in need:
            room = sum(rooms[name].get(cell, 0) for cell in (None, *seats))
            yield room // sum(own[name] * count for own, count in guests)
            yield _seats_with_help(rooms[name], amount) // sum(count for _, count in guests)


def _by_kind(host: Host, clusters: Sequence[Cluster]) -> Iterator[int]:
    """Equal clusters compete for the very same providers, which their traits may make few."""
    counts = Counter(each.kind for each in clusters)
    for kind, cluster in {each.kind: each for each in clusters}.items():
        demands = list(_demands(host, cluster))
        yield min(sum(rooms.values()) // amount for rooms, amount in demands) // counts[kind]
        if cluster.widest == 1:
            yield sum(_seats(host, demands).values()) // counts[kind]


def _demands(host: Host, cluster: Cluster) -> Iterator[_Demand]:
    for part in cluster.parts:
        sources = sources_for(host, part.group, None)
        for name, amount in part.group.resources:
            if name in NEVER_SPLIT:
                yield _pieces(sources[name], amount), 1
            else:
                yield rooms_by_cell(sources[name]), amount
        for holders in wanted_holders(part.group, sources):
            yield _pieces(holders, 1), 1


def _pieces(sources: Sequence[Source], least: int) -> _Rooms:
    pieces = Counter[Node | None]()
    for source in sources:
        pieces[source.cell] += source.free // max(least, source.sizes[0])
    return pieces


def _seats(host: Host, demands: Sequence[_Demand]) -> dict[Node | None, int]:
    """For each cell that seats any, how many, if it had all that lies on no cell to itself."""
    cells: Sequence[Node | None] = host.cells or [host.root]
    columns = [
        [(rooms.get(cell, 0) + rooms.get(None, 0)) // amount for cell in cells]
        for rooms, amount in demands
    ]
    seats = map(min, zip(*columns, strict=True))
    return {cell: count for cell, count in zip(cells, seats, strict=True) if count}


def _seats_with_help(rooms: _Rooms, amount: int) -> int:
    """What lies on no cell tops up the cells that lack least, and is then gone."""
    own, spare = [room for cell, room in rooms.items() if cell], rooms.get(None, 0)
    costs = [0, *itertools.accumulate(sorted(amount - room % amount for room in own))]
    topped_up = bisect.bisect(costs, spare) - 1
    return sum(room // amount for room in own) + topped_up + (spare - costs[topped_up]) // amount
