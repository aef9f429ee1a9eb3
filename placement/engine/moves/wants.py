"""A request, with what the engine has said of it on each site (memoization)."""

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from placement.engine.budget import STEPS_FOR_A_HOST
from placement.engine.moves.sites import Site, Spot
from placement.engine.schedule import counting
from placement.engine.schedule.state import ScheduleState
from placement.model.search.host_table import Ints, Mask
from placement.model.search.totals import Room
from placement.model.search.trees import Tree

T = TypeVar("T")
_STEPS_FOR_A_GROUP = 100
_PARTS = 16  # an amount that is larger is lowered by such a part of it, and not by one


class Kept(Generic[T]):
    """The items of an iterator, which is read only as far as they are asked for."""

    def __init__(self, items: Iterator[T]) -> None:
        self._items, self._read = items, list[T]()

    def at(self, position: int) -> T | None:
        self._read += itertools.islice(self._items, max(0, position + 1 - len(self._read)))
        return self._read[position] if position < len(self._read) else None


class Offer(NamedTuple):
    """A spot, after how well it suits the request. The lower is the better."""

    minus_met: int
    width: int
    spot: Spot


class Hosts(NamedTuple):
    """What the fleet's table tells of where a request may go."""

    able: Mask  # in service, and with the labels and the capacity for it
    last: Mask | None  # which await maintenance
    needs: Mapping[str, Room]
    alike: Callable[[int], Ints]  # equal for those that as stored hold as many, up to so many


class Want:
    def __init__(
        self, state: ScheduleState, hosts: Hosts, as_seen: Callable[[Tree], Tree] = lambda e: e
    ) -> None:
        self.state, self.hosts, self._as_seen = state, hosts, as_seen
        self.misfits = np.zeros(len(hosts.able), np.bool_)  # known not to fit, as they are stored
        self._steps = STEPS_FOR_A_HOST + _STEPS_FOR_A_GROUP * len(state.request.groups)
        self._offers: dict[Hashable, Kept[tuple[Offer | None]]] = {}
        self._counts: dict[Hashable, int] = {}

    @functools.cached_property
    def alike(self) -> Ints:
        return self.hosts.alike(1)

    def tree_of(self, site: Site) -> Tree:
        return self._as_seen(site.tree)

    def count(self, site: Site, most: int) -> int:
        """Return how many copies a site holds, up to `most`."""
        if (found := self._counts.get(key := (site.key, most))) is None:
            self.state.budget.spend(self._steps)
            state = self.state.afresh(to_count=True)
            found = counting.on_host(state, self.tree_of(site), most, exactly=False).at_least
            self._counts[key] = found
        return found

    def cluster(self, site: Site) -> tuple[Hashable, int] | None:
        """Return the sharing providers that limit a site's copies most, and how many they hold."""
        state, tree = self.state, self.tree_of(site)
        if not (names := state.totals.keys() - tree.holders.keys()):
            return None
        shared = state.host(tree).inventories
        most, name = min(
            (sum(each.free for each in shared[name]) // state.totals[name], name) for name in names
        )
        return (name, *sorted(each.provider.id for each in shared[name])), most

    def offers(self, site: Site, searches: int = 1) -> Iterator[Offer]:
        """Yield the engine's choice for one consumer, and the others that so many searches find."""
        if not (kept := self._offers.get(site.key)):
            kept = self._offers[site.key] = Kept((each,) for each in self._every_offer(site))
        for position in range(searches):
            if not (found := kept.at(position)):
                return
            yield from filter(None, found)

    def offer(self, site: Site, hidden: Mapping[int, int]) -> Offer | None:
        """Return the engine's choice, if so much of some inventories is hidden from it."""
        state, ground = self.state, site.ground
        state.budget.spend(self._steps)
        state.taken = Counter({ground.keys[at]: amount for at, amount in hidden.items()})
        plans, state.taken = state.plans(self.tree_of(site)), Counter()
        if not plans:
            return None
        (plan,) = plans
        return Offer(-len(plan.preferred_met), plan.width, ground.spot_of(plan.amounts.items()))

    def held_by_copies(self, site: Site, count: int) -> dict[int, int]:
        """Return what so many copies would take of each inventory, by its position."""
        self.state.budget.spend(self._steps * count)
        taken = Counter[int]()
        for plan in self.state.plans(self.tree_of(site), count) or ():
            own = plan.amounts.keys() & site.ground.positions.keys()
            taken.update({site.ground.positions[key]: plan.amounts[key] for key in own})
        return taken

    def _every_offer(self, site: Site) -> Iterator[Offer | None]:
        """Yield for each search its offer, or None unless that is new (branch and bound).

        Any other spot takes less of some inventory than the last. So each branch hides a part of
        one, and those that hide whole inventories come first.
        """
        ground, spots, seen = site.ground, set[Spot](), set[object]()
        branches: list[tuple[int, int, tuple[tuple[int, int], ...]]] = [(0, 0, ())]
        while branches:
            partial, depth, caps = heapq.heappop(branches)
            offer = self.offer(site, {at: site.slack[at] - cap for at, cap in caps})
            yield offer if offer and offer.spot not in spots else None
            for at, amount in offer.spot if offer else ():
                if len(ground.by_class[ground.keys[at][1]]) > 1:
                    for cap in {0, amount - max(1, amount // _PARTS)}:
                        if (more := tuple(sorted((dict(caps) | {at: cap}).items()))) not in seen:
                            heapq.heappush(branches, (partial + bool(cap), depth + 1, more))
                            seen.add(more)
            spots.update([offer.spot] if offer else ())
