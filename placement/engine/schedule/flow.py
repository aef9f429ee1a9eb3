"""An upper bound on the consumers of hosts that compete for sharing providers, by maximum flow.

It is a relaxation: each class is judged alone, and NUMA nodes only by each host's own limit. Where
a consumer takes one amount from sharing providers, the bound is nearly always reached.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from placement.engine.budget import Budget
from placement.engine.numa.host import HostInventory
from placement.model.requests.queries import Group
from placement.model.search.trees import InventoryKey

_FEW_CONSUMERS, _MOST_BIT_STEPS = 4, 50_000  # up to which the waste on own inventories is counted

Rooms = Mapping[InventoryKey, int]  # what is left of the inventories that hosts compete for
Usable = Mapping[Group, Mapping[str, Sequence[HostInventory]]]  # on one host, by group and class
_Reach = frozenset[InventoryKey]


class Measure(NamedTuple):
    """A way to count one class: a consumer's `groups` need so many `pieces` of some `size`."""

    resource_class: str
    groups: tuple[Group, ...]
    size: int
    pieces: int
    lots: tuple[int, ...] = ()  # the pieces of each amount, if they differ and none may be split


class Supply(NamedTuple):
    """Where one host gets the pieces of a measure."""

    own: tuple[int, ...]  # of each inventory that no other host competes for
    reach: _Reach


def measures_of(groups: Sequence[Group], classes: Set[str]) -> Iterator[Measure]:
    """Yield measures for each kind of group alone, and for all groups in pieces of each size.

    Amounts that may not be split count in whole pieces, as an inventory's remainder is lost.
    """
    for name in sorted(classes):
        amounts = [(each, n) for each in groups for own, n in each.resources if own == name]
        whole = [(each, n) for each, n in amounts if each.is_unsplit(name)]
        kinds = Counter(amounts)
        for (group, amount), times in kinds.items():
            size = amount if group.is_unsplit(name) else 1
            yield Measure(name, (group,), size, times * amount // size)
        if len(kinds) > 1 and whole != amounts:
            yield Measure(name, tuple(each for each, _ in kinds), 1, sum(n for _, n in amounts))
        if len(set(whole)) > 1:
            for size in sorted({math.gcd(*(n for _, n in whole)), *(n for _, n in whole)}):
                own = tuple(dict.fromkeys(each for each, n in whole if n >= size))
                lots = tuple(n // size for _, n in whole if n >= size)
                yield Measure(name, own, size, sum(lots), lots)


class FlowBound:
    """Bounds the consumers of some hosts. Hosts that reach the same inventories count as one.

    A consumer's *cost* is the pieces that its host lacks for it. The flow says how many pieces the
    hosts can get in all, and those go to the cheapest consumers.
    """

    def __init__(self, measures: Sequence[Measure]) -> None:
        self._measures, self._most = measures, 0
        self._costs = [Counter[int]() for _ in measures]  # how many consumers have each
        self._wanted = [Counter[_Reach]() for _ in measures]  # the sums of the costs

    def copy(self) -> "FlowBound":
        other = FlowBound(self._measures)
        other._most = self._most
        other._costs = [each.copy() for each in self._costs]
        other._wanted = [each.copy() for each in self._wanted]
        return other

    def supplies(self, usable: Usable, rooms: Rooms) -> list[Supply]:
        """Return a host's supply of each measure."""
        found = []
        for name, groups, size, *_ in self._measures:
            free = {(e.provider.id, name): e.free for group in groups for e in usable[group][name]}
            own = tuple(amount // size for key, amount in free.items() if key not in rooms)
            found.append(Supply(own, frozenset(key for key in free if key in rooms)))
        return found

    def add(self, supplies: Sequence[Supply], most: int, times: int) -> None:
        """Count so many more hosts that each hold `most` consumers. Negative `times` undoes it."""
        self._most += times * most
        for at, (measure, (own, reach)) in enumerate(zip(self._measures, supplies, strict=True)):
            for cost, consumers in _costs(measure, own, most):
                if reach or not cost:
                    self._costs[at][cost] += times * consumers
                    self._wanted[at][reach] += times * consumers * cost

    def most_consumers(self, rooms: Rooms, budget: Budget) -> int:
        most = self._most
        for measure, costs, wanted in zip(self._measures, self._costs, self._wanted, strict=True):
            pieces = {key: room // measure.size for key, room in rooms.items()}
            left, served = _max_flow(+wanted, pieces, budget), 0
            budget.spend(len(costs))
            for cost, consumers in sorted(costs.items()):
                more = min(consumers, left // cost) if cost else consumers
                left, served = left - more * cost, served + more
            most = min(most, served)
        return most

    def most_on(self, supplies: Sequence[Supply], rooms: Rooms, up_to: int) -> int:
        """Return a bound on the consumers of one host that has the `rooms` to itself."""
        for measure, (own, reach) in zip(self._measures, supplies, strict=True):
            pieces = sum(own) + sum(rooms[key] // measure.size for key in reach)
            up_to = min(up_to, pieces // measure.pieces)
        return up_to


def _costs(measure: Measure, own: tuple[int, ...], most: int) -> Iterator[tuple[int, int]]:
    """Yield the least that each further consumer of a host costs, with how many cost that."""
    pieces, total = measure.pieces, sum(own)
    count = free = min(most, total // pieces)
    yield 0, free
    paid = 0
    while count < most and paid != count * pieces - total:
        count += 1
        is_among_first = measure.lots and count <= free + _FEW_CONSUMERS
        filled = (
            sum(_fullest(each, measure.lots, count) for each in own) if is_among_first else total
        )
        cost = max(0, count * pieces - filled - paid)
        yield cost, 1
        paid += cost
    yield pieces, most - count


@functools.lru_cache(1024)
def _fullest(room: int, lots: tuple[int, ...], times: int) -> int:
    """Return a bound on how much of a room some of the lots fill, taken so many times each.

    This is subset sum, with a bit for each sum.
    """
    if room * len(lots) * times > _MOST_BIT_STEPS:
        return room
    sums = 1
    for lot in filter(room.__ge__, lots * times):
        sums |= (sums << lot) % (2 << room)
    return sums.bit_length() - 1


def _max_flow(wanted: Mapping[_Reach, int], left: dict[InventoryKey, int], budget: Budget) -> int:
    """Return how much of what is wanted can be given, by shortest augmenting paths."""
    budget.spend(1 + len(left) // 4)
    given = defaultdict[InventoryKey, Counter[_Reach]](Counter)
    total = 0
    for start, missing in wanted.items():
        while missing and (path := _path(start, left, given, budget)):
            (_, end), *_ = path
            # Each reach on the path gives up an inventory to the one before it, and takes the next.
            moves = [(reach, key) for (reach, _), (_, key) in itertools.pairwise(path)]
            amount = min(missing, left[end], *(given[key][reach] for reach, key in moves))
            for reach, key in path:
                given[key][reach] += amount
            for reach, key in moves:
                given[key][reach] -= amount
            left[end] -= amount
            missing, total = missing - amount, total + amount
        for key in start if missing else ():
            given.pop(key, None)  # no path leads on from it, and none ever will
    return total


def _path(
    start: _Reach,
    left: Mapping[InventoryKey, int],
    given: Mapping[InventoryKey, Counter[_Reach]],
    budget: Budget,
) -> list[tuple[_Reach, InventoryKey]]:
    """Return who takes more of what, from an inventory with room back to `start`, or nothing."""
    before: dict[_Reach, tuple[_Reach, InventoryKey] | None] = {start: None}
    queue, seen = [start], set[InventoryKey]()
    for reach in queue:
        budget.spend(2 + len(reach))
        for key in reach - seen:
            if left[key]:
                path = [(reach, key)]
                while earlier := before[path[-1][0]]:
                    path.append(earlier)
                return path
            seen.add(key)
            for other, amount in given.get(key, Counter()).items():
                if amount and other not in before:
                    before[other] = reach, key
                    queue.append(other)
    return []
