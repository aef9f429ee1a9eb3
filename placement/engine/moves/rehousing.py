"""Finding a resident a new place: by best fit, or else after others have made way for it."""

import heapq
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Protocol

import numpy as np

from placement.engine.moves.openings import Opening, Openings, nearest_first, openings
from placement.engine.moves.sites import Site
from placement.engine.moves.wants import Offer, Want
from placement.engine.moves.world import Move, Resident, World
from placement.model.search.host_table import Floats, Mask

_COMPARED = 24  # hosts that fit a resident, of which it gets the best
_LOADED_AT_ONCE = 32
_MISSES = 32  # after so many, a host that does not fit also rules out those that are alike
_BREADTHS = 32, 128  # hosts that are compared, where one or two others must make way
_MOST_OPENINGS = 192  # that are looked at for one resident
_MOST_TRIES = 48, 12  # of those that differ in their residents' kinds, by depth
_KINDS_PROBED = 48


class Guard(Protocol):
    """What a goal asks of the places to which residents go."""

    @property
    def standing(self) -> Floats:
        """Of each host. Those with a lower one are taken first."""

    def sure_to_lose(self, want: Want) -> Mask:
        """Return the hosts on which, by sums alone, a request would cost the goal something."""

    def gentlest(self, want: Want, row: int, site: Site, first: Offer) -> tuple[int, Offer]:
        """Return what the goal loses by a resident's coming, and the offer with the least loss."""


class Rehousing:
    def __init__(self, world: World, closed: Mask, guard: Guard | None = None) -> None:
        """No resident goes to the `closed` hosts."""
        self._world, self._closed, self._guard = world, closed.copy(), guard

    def clear(
        self, row: int, leavers: Opening, depth: int, *, at_a_loss: bool = False
    ) -> Resident | None:
        """Move the leavers off a host that is closed meanwhile. Return the first that stays."""
        was_closed, self._closed[row] = self._closed[row], True
        try:
            staying = (e for e in leavers if not self.rehouse(e, depth, at_a_loss=at_a_loss))
            return next(staying, None)
        finally:
            self._closed[row] = was_closed

    def rehouse(self, resident: Resident, depth: int, *, at_a_loss: bool = False) -> bool:
        """Move a resident and return True, or leave all as it is.

        Others may make way for it and, with a `depth` of 2, yet others for those.
        """
        world = self._world
        if not world.allows(1):
            return False
        hosts = self._open_to(resident, at_a_loss)
        if self._directly(resident, hosts & world.roomy(world.want(resident)), at_a_loss):
            return True
        return any(self._making_way(resident, hosts, each) for each in range(depth))

    def homeless_among(self, rows: Sequence[int]) -> set[Hashable]:
        """Return those of the hosts' largest kinds that have no place."""
        kinds = {each.kind: each for row in rows for each in self._world.residents(row)}
        largest = heapq.nlargest(_KINDS_PROBED, kinds.values(), key=lambda each: each.bulk)
        return {each.kind for each in largest if not self.has_place(each)}

    def has_place(self, resident: Resident) -> bool:
        """Return whether a resident could go somewhere at once, and at no loss."""
        world, guard, want = self._world, self._guard, self._world.want(resident)
        fitting = self._fitting(want, self._open_to(resident, False) & world.roomy(want))
        return any(not (guard and guard.gentlest(want, *each)[0]) for each in fitting)

    def _open_to(self, resident: Resident, at_a_loss: bool) -> Mask:
        hosts = self._world.open_to(resident) & ~self._closed
        if self._guard and not at_a_loss:
            hosts &= ~self._guard.sure_to_lose(self._world.want(resident))
        return hosts

    def _directly(self, resident: Resident, hosts: Mask, at_a_loss: bool) -> bool:
        world, guard, want = self._world, self._guard, self._world.want(resident)
        found, harmless = [], 0
        alike = world.fleet.alike(resident.mover, world.stored[resident.row].ground.tree)
        for row, site, first in self._fitting(want, hosts, alike):
            loss, offer = guard.gentlest(want, row, site, first) if guard else (0, first)
            if loss and not at_a_loss:
                continue
            is_last = want.hosts.last is not None and want.hosts.last[row]
            keys = site.ground.keys
            left = sum([(site.slack[at] - n) * world.scale(keys[at][1]) for at, n in offer.spot])
            standing = guard.standing[row] if guard else 0
            suits = offer.minus_met, standing, alike is not None and not alike[row], offer.width
            found.append((loss, is_last, suits, left, row, offer))
            if (harmless := harmless + (not loss)) == _COMPARED:
                break
        if found:
            *_, row, offer = min(found)
            world.make(Move(resident, row, offer.spot))
        return bool(found)

    def _fitting(
        self, want: Want, hosts: Mask, alike: Mask | None = None
    ) -> Iterator[tuple[int, Site, Offer]]:
        """Yield the hosts that have a spot, first those whose sums look best."""
        world, (rows,) = self._world, hosts.nonzero()
        keys = [
            sum((world.free(e)[0, rows] * world.scale(e) for e in want.hosts.needs), rows * 0.0)
        ]
        keys += [] if alike is None else [~alike[rows]]
        keys += [self._guard.standing[rows]] if self._guard else []
        keys += [] if want.hosts.last is None else [want.hosts.last[rows]]
        order, misses = iter(rows[np.lexsort(keys)].tolist()), 0
        hopeful = (row for row in order if not want.misfits[row] or row in world.changed)
        while some := list(itertools.islice(hopeful, _LOADED_AT_ONCE)):
            world.load(some)
            for row in some:
                world.budget.spend(5)
                if first := next(want.offers(site := world.site(row)), None):
                    yield row, site, first
                elif row not in world.changed and not want.misfits[row]:
                    misses += 1
                    want.misfits[want.alike == want.alike[row] if misses > _MISSES else row] = True

    def _making_way(self, resident: Resident, hosts: Mask, depth: int) -> bool:
        world, want, start = self._world, self._world.want(resident), len(self._world.moves)
        homeless, failed = {resident.kind}, set[Hashable]()
        every = self._openings(want, hosts, homeless, probes=not depth)
        for row, leavers in itertools.islice(every, _MOST_OPENINGS):
            if (kinds := tuple(each.kind for each in leavers)) in failed:
                continue
            if len(failed) == _MOST_TRIES[depth]:
                break
            staying = self.clear(row, leavers, depth)
            there = world.open_to(resident) & (np.arange(world.size) == row)
            if not staying and world.allows(1) and self._directly(resident, there, False):
                return True
            world.undo(start)
            if staying and (staying is leavers[0] or not self.has_place(staying)):
                homeless.add(staying.kind)
            else:
                failed.add(kinds)
        return False

    def _openings(
        self, want: Want, hosts: Mask, homeless: set[Hashable], *, probes: bool
    ) -> Iterator[tuple[int, Opening]]:
        """Yield the hosts' openings, the smallest first, without kinds that have become `homeless`.

        It is best-first search. A host stands in the queue at a bound until that comes to the top.
        If it `probes`, it looks for such kinds before it compares hosts.
        """
        world, nearest = self._world, nearest_first(self._world, want, hosts, 1)
        rows, seen = world.with_residents(nearest), 0
        breadths = [min(each, world.breadth) for each in _BREADTHS] + [world.breadth]
        queue: list[tuple[int, float, int, int, Openings[Resident]]] = []

        def add(row: int) -> None:
            if (own := openings(world, want, row, 1, homeless)).least is not None:
                heapq.heappush(queue, (own.least, 0, row, 0, own))

        while True:
            # The worse the best opening is, the more hosts are worth a look.
            most = breadths[min(max(1, queue[0][0]), len(breadths)) - 1 if queue else -1]
            more = next(each for each in breadths if each > seen) - seen if seen < most else 0
            if some := list(itertools.islice(rows, more)):
                world.load_residents(some)
                homeless |= self.homeless_among(some) if probes else set()
                seen += len(some)
                for row in some:
                    add(row)
                continue
            if not queue:
                break
            size, bulk, row, position, own = heapq.heappop(queue)
            if not world.allows(size + 1):
                return
            if any(each.kind in homeless for each in own.leavers):
                add(row)
            elif leavers := own.at(position):
                cost = len(leavers), sum(each.bulk for each in leavers)
                is_next = cost <= (size, bulk)
                heapq.heappush(queue, (*cost, row, position + is_next, own))
                if is_next:
                    yield row, leavers
        world.has_passed_over |= any(True for _ in rows)
