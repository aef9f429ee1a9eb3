"""Hosts with their preemptible claims. A host is loaded only when it is asked for."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from placement.engine.moves.openings import Openings
from placement.engine.moves.sites import Site, Spot
from placement.engine.moves.wants import Want
from placement.model.search.host_table import Ints

_STEPS_FOR_A_SITE, _STEPS_FOR_AN_OPENING = 150, 100_000
_FIRST_BATCH, _LARGEST_BATCH = 8, 512

Price = tuple[int, tuple[int, ...]]  # the lower is the better


class Victim(NamedTuple):
    """A preemptible consumer, or a whole gang of them."""

    first_id: int  # the lowest among its consumers, and so higher for a newer one
    cost: int  # how many would be given notice, which is 0 if they have it already
    uuid: str
    is_gang: bool


Victims = frozenset[Victim]


def price(victims: Iterable[Victim]) -> Price:
    """Return their cost, and then a key by which those whose oldest is newer come first."""
    paying = sorted(each for each in victims if each.cost)
    return sum(each.cost for each in paying), tuple(-each.first_id for each in paying)


def in_order_to_spare(victims: Iterable[Victim]) -> list[Victim]:
    """Return the costliest first, and of those the oldest."""
    return sorted(victims, key=lambda each: (-each.cost, each.first_id))


def without_needless(victims: Victims, will_do: Callable[[Victims], bool]) -> Victims:
    """Return the victims less each that can be spared."""
    for each in in_order_to_spare(victims):
        if will_do(fewer := victims - {each}):
            victims = fewer
    return victims


@dataclass(eq=False)
class Part:
    """What one victim has of one host."""

    victim: Victim
    spots: Mapping[int, Spot]  # by consumer id
    kind: Hashable = None
    spot: Spot = field(init=False)
    cost: int = field(init=False)

    def __post_init__(self) -> None:
        summed = Counter[int]()
        for each in self.spots.values():
            summed.update(dict(each))
        self.spot, self.cost = tuple(sorted(summed.items())), self.victim.cost

    def leaving(self, site: Site) -> Site:
        for consumer_id, spot in self.spots.items():
            site = site.minus(consumer_id, spot)
        return site


class Lender(NamedTuple):
    site: Site
    parts: Sequence[Part]  # the newest first, and none that a hold counts on


class Fleet(Protocol):
    """Single hosts and gangs. `consumer_side.search.preemption.records` implements it."""

    def lenders(self, rows: Sequence[int]) -> Iterable[Lender]: ...

    def rows_of(self, victim: Victim) -> Ints: ...


class Choice(NamedTuple):
    victims: Victims
    rows: Set[int]  # of the hosts that the request may then use


class Lenders:
    """What the engine says of one request on each host, once some victims are `gone`."""

    def __init__(self, fleet: Fleet, want: Want) -> None:
        self.fleet, self.want, self.budget = fleet, want, want.state.budget
        self._loaded: dict[int, Lender] = {}
        self._sites: dict[tuple[int, Victims], Site] = {}
        self._openings: dict[tuple[Site, int], Openings[Part]] = {}

    def __getitem__(self, row: int) -> Lender:
        self.load([row])
        return self._loaded[row]

    def load(self, rows: Iterable[int]) -> None:
        if new := sorted(each for each in rows if each not in self._loaded):
            self.budget.spend(_STEPS_FOR_A_SITE * len(new))
            self._loaded |= zip(new, self.fleet.lenders(new), strict=True)

    def each_loaded(self, rows: Ints) -> Iterator[int]:
        """Yield the rows in order, and load them in growing batches."""
        start, size = 0, _FIRST_BATCH
        while some := rows[start : start + size].tolist():
            self.load(some)
            yield from some
            start, size = start + size, min(2 * size, _LARGEST_BATCH)

    def victims_on(self, rows: Iterable[int]) -> Victims:
        return frozenset(each.victim for row in rows for each in self[row].parts)

    def site(self, row: int, gone: Set[Victim]) -> Site:
        site, parts = self[row]
        leaving = [each for each in parts if each.victim in gone]
        if (key := (row, frozenset(each.victim for each in leaving))) not in self._sites:
            for each in leaving:
                site = each.leaving(site)
            self._sites[key] = site
        return self._sites[key]

    def holds(self, row: int, gone: Set[Victim], copies: int) -> bool:
        return self.want.count(self.site(row, gone), copies) >= copies

    def rows_by_victim(self, rows: Iterable[int]) -> dict[Victim, list[int]]:
        found = defaultdict(list)
        for row in rows:
            for each in self[row].parts:
                found[each.victim].append(row)
        return found

    def openings(self, row: int, gone: Set[Victim], copies: int) -> Iterator[Victims]:
        """Yield a few sets of further victims with which a host holds the copies, cheapest first.

        All that cost nothing are in each, whether or not they are needed.
        """
        every = self.victims_on([row])
        if not self.holds(row, every, copies):
            return
        free = frozenset(each for each in every if not each.cost or each in gone)
        if (key := (site := self.site(row, free), copies)) not in self._openings:
            parts = [each for each in self[row].parts if each.victim not in free]
            given = self.budget, self.want, site, parts, copies, _STEPS_FOR_AN_OPENING
            self._openings[key] = Openings(*given)
        found, costless = self._openings[key], frozenset(e for e in free if e not in gone)
        if found.at(0) is None:  # as its sums look only at the most promising devices
            holds = functools.partial(self.holds, row, copies=copies)
            yield costless | without_needless(every - free, lambda some: holds(free | some))
        for opening in map(found.at, itertools.count()):
            if opening is None:
                return
            yield costless.union(each.victim for each in opening)
