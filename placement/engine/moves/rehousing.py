"""Finding a tenant a new place: by best fit, or else after others have made way for it."""

import heapq
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Protocol

import numpy as np

from placement.engine.moves.openings import Opening, nearest_first, openings
from placement.engine.moves.sites import Site
from placement.engine.moves.wants import Offer, Want
from placement.engine.moves.world import Move, Tenant, World
from placement.model.search.host_table import Floats, Mask

_COMPARED = 24  # hosts that fit a tenant, of which it gets the best
_LOADED_AT_ONCE = 32
_MISSES = 32  # after so many, a host that does not fit also rules out those that are alike
_BREADTHS = 32, 512  # hosts on which others may make way: at first, and if one move is not enough
_MOST_TRIES = 48  # openings for one tenant


class Guard(Protocol):
    """What a goal asks of the places to which tenants go."""

    @property
    def standing(self) -> Floats:
        """Of each host. Those with a lower one are taken first."""

    def gentlest(self, want: Want, row: int, site: Site, first: Offer) -> tuple[int, Offer]:
        """Return what the goal loses by a tenant's coming, and the offer with the least loss."""


class Rehousing:
    def __init__(self, world: World, closed: Mask, guard: Guard | None = None) -> None:
        """No tenant goes to the `closed` hosts."""
        self._world, self._closed, self._guard = world, closed.copy(), guard

    def clear(
        self, row: int, leavers: Opening, depth: int, *, at_a_loss: bool = False
    ) -> Tenant | None:
        """Move the leavers off a host that is closed meanwhile. Return the first that stays."""
        was_closed, self._closed[row] = self._closed[row], True
        try:
            staying = (e for e in leavers if not self.rehouse(e, depth, at_a_loss=at_a_loss))
            return next(staying, None)
        finally:
            self._closed[row] = was_closed

    def rehouse(self, tenant: Tenant, depth: int, *, at_a_loss: bool = False) -> bool:
        """Move a tenant and return True, or leave all as it is.

        Others may make way for it and, with a `depth` of 2, yet others for those.
        """
        world = self._world
        if not world.allows(1):
            return False
        hosts = world.open_to(tenant) & ~self._closed
        if self._directly(tenant, hosts & world.roomy(world.want(tenant)), at_a_loss):
            return True
        return any(self._making_way(tenant, hosts, each) for each in range(depth))

    def has_place(self, tenant: Tenant) -> bool:
        """Return whether a tenant could go somewhere at once, and at no loss."""
        world, guard, want = self._world, self._guard, self._world.want(tenant)
        fitting = self._fitting(want, world.open_to(tenant) & world.roomy(want) & ~self._closed)
        return any(not (guard and guard.gentlest(want, *each)[0]) for each in fitting)

    def _directly(self, tenant: Tenant, hosts: Mask, at_a_loss: bool) -> bool:
        world, guard, want = self._world, self._guard, self._world.want(tenant)
        found, harmless = [], 0
        for row, site, first in self._fitting(want, hosts):
            loss, offer = guard.gentlest(want, row, site, first) if guard else (0, first)
            if loss and not at_a_loss:
                continue
            is_last = want.hosts.last is not None and want.hosts.last[row]
            left = sum(
                [
                    (site.slack[at] - n) * world.scale(site.ground.keys[at][1])
                    for at, n in offer.spot
                ]
            )
            standing = guard.standing[row] if guard else 0
            found.append((loss, is_last, offer.minus_met, standing, offer.width, left, row, offer))
            if (harmless := harmless + (not loss)) == _COMPARED:
                break
        if found:
            *_, row, offer = min(found)
            world.make(Move(tenant, row, offer.spot))
        return bool(found)

    def _fitting(self, want: Want, hosts: Mask) -> Iterator[tuple[int, Site, Offer]]:
        """Yield the hosts that have a spot, first those whose sums look best."""
        world, (rows,) = self._world, hosts.nonzero()
        keys = [
            sum((world.free(e)[0, rows] * world.scale(e) for e in want.hosts.needs), rows * 0.0)
        ]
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

    def _making_way(self, tenant: Tenant, hosts: Mask, depth: int) -> bool:
        world, start, failed = self._world, len(self._world.moves), set[Hashable]()
        homeless = {tenant.kind}
        for row, leavers in self._openings(world.want(tenant), hosts, homeless):
            if (kinds := tuple(each.kind for each in leavers)) in failed:
                continue
            if len(failed) == _MOST_TRIES >> 2 * depth:
                break
            staying = self.clear(row, leavers, depth)
            there = world.open_to(tenant) & (np.arange(world.size) == row)
            if not staying and world.allows(1) and self._directly(tenant, there, False):
                return True
            world.undo(start)
            if staying is leavers[0]:
                homeless.add(staying.kind)
            else:
                failed.add(kinds)
        return False

    def _openings(
        self, want: Want, hosts: Mask, homeless: set[Hashable]
    ) -> Iterator[tuple[int, Opening]]:
        """Yield the hosts' openings, the smallest first, without kinds that have become `homeless`.

        It is best-first search. A host stands in the queue at a bound until that comes to the top.
        """
        world, rows = self._world, nearest_first(self._world, want, hosts, 1)
        queue: list[tuple[int, float, int, int, int]] = []

        def add(some: Sequence[int]) -> None:
            world.load_tenants(some)
            for row in some:
                world.budget.spend(5)
                if (least := openings(world, want, row, 1, homeless).least) is not None:
                    heapq.heappush(queue, (least, 0, row, 0, len(homeless)))

        few, many = _BREADTHS
        add(rows[:few])
        later = rows[few:many]
        while queue or later:
            if later and not (queue and queue[0][0] <= 1):
                add(later)
                later = []
                continue
            *cost, row, position, known = heapq.heappop(queue)
            if not world.allows(int(cost[0]) + 1):
                return
            if known < len(homeless) and not homeless.isdisjoint(
                e.kind for e in world.tenants(row)
            ):
                add([row])
            elif leavers := openings(world, want, row, 1, homeless).at(position):
                if [len(leavers), bulk := sum(each.bulk for each in leavers)] > cost:
                    heapq.heappush(queue, (len(leavers), bulk, row, position, len(homeless)))
                else:
                    heapq.heappush(queue, (len(leavers), bulk, row, position + 1, len(homeless)))
                    yield row, leavers
        world.has_passed_over |= len(rows) > many
