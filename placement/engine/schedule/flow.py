"""An upper bound on the consumers of hosts that compete for sharing providers, by maximum flow.

It is a relaxation: each class is judged alone, and NUMA nodes only by each host's own limit. Where
a consumer takes one amount from sharing providers, the bound is nearly always reached.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from placement.engine.budget import Budget
from placement.engine.numa.host import HostInventory
from placement.model.queries import Group
from placement.model.trees import InventoryKey

Rooms = Mapping[InventoryKey, int]  # what is left of the inventories that hosts compete for
Usable = Mapping[Group, Mapping[str, Sequence[HostInventory]]]  # on one host, by group and class
_Reach = frozenset[InventoryKey]


class Measure(NamedTuple):
    """A way to count one class: a consumer's `groups` need so many `pieces` of some `size`."""

    resource_class: str
    groups: tuple[Group, ...]
    size: int
    pieces: int


class Supply(NamedTuple):
    """Where one host gets the pieces of a measure."""

    own: int  # the pieces that no other host competes for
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
        if len(kinds) > 1:
            divisor = math.gcd(*(n for _, n in whole)) if whole == amounts else 1
            for size in sorted({divisor, *(n for _, n in whole)}):
                counted = [(e, n) for e, n in (whole if size > 1 else amounts) if n >= size]
                own = tuple(dict.fromkeys(each for each, _ in counted))
                yield Measure(name, own, size, sum(n // size for _, n in counted))


class FlowBound:
    """Bounds the consumers of some hosts. Hosts that reach the same inventories count as one."""

    def __init__(self, measures: Sequence[Measure]) -> None:
        self._measures, self._most = measures, 0
        self._own = [0 for _ in measures]
        self._wanted = [Counter[_Reach]() for _ in measures]  # the pieces beyond the hosts' own

    def copy(self) -> "FlowBound":
        other = FlowBound(self._measures)
        other._most, other._own = self._most, list(self._own)
        other._wanted = [each.copy() for each in self._wanted]
        return other

    def supplies(self, usable: Usable, rooms: Rooms) -> list[Supply]:
        """Return a host's supply of each measure."""
        found = []
        for name, groups, size, _ in self._measures:
            free = {(e.provider.id, name): e.free for group in groups for e in usable[group][name]}
            own = sum(amount // size for key, amount in free.items() if key not in rooms)
            found.append(Supply(own, frozenset(key for key in free if key in rooms)))
        return found

    def add(self, supplies: Sequence[Supply], most: int, times: int) -> None:
        """Count so many more hosts that each hold `most` consumers. Negative `times` undoes it."""
        self._most += times * most
        for at, (measure, (own, reach)) in enumerate(zip(self._measures, supplies, strict=True)):
            self._own[at] += times * min(own, most * measure.pieces)
            self._wanted[at][reach] += times * max(0, most * measure.pieces - own)

    def most_consumers(self, rooms: Rooms, budget: Budget) -> int:
        most = self._most
        for measure, own, wanted in zip(self._measures, self._own, self._wanted, strict=True):
            pieces = {key: room // measure.size for key, room in rooms.items()}
            most = min(most, (own + _max_flow(+wanted, pieces, budget)) // measure.pieces)
        return most

    def most_on(self, supplies: Sequence[Supply], rooms: Rooms, up_to: int) -> int:
        """Return a bound on the consumers of one host that has the `rooms` to itself."""
        for (_, _, size, pieces), (own, reach) in zip(self._measures, supplies, strict=True):
            up_to = min(up_to, (own + sum(rooms[key] // size for key in reach)) // pieces)
        return up_to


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
