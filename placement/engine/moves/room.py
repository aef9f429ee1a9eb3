"""Making room for copies of a request.

It is greedy. It takes the opening with the fewest moves for each place that it gains, and of those
the one that moves least. Its tenants go where they break no place, and rather to hosts that would
be costly to open themselves. Under a gang's rules it does that in each arena, and keeps the best.
"""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from placement.engine.moves import finishing
from placement.engine.moves.openings import Opening, Openings, nearest_first, openings
from placement.engine.moves.rehousing import Rehousing
from placement.engine.moves.sites import Site
from placement.engine.moves.tally import Tally
from placement.engine.moves.wants import Offer, Want
from placement.engine.moves.world import Move, Tenant, World
from placement.model.requests.scheduling import MOST_COUNTED, Affinity
from placement.model.search.host_table import EqualHosts, Floats, Ints, Mask

_MOST_AT_ONCE = 4  # places that one opening is searched for
_FIRST_BATCH = 32
_BREADTH_FOR_ONE, _BREADTH = 512, 2048  # hosts that are compared for one place, and for more
_MOST_BATCHES = 4  # of that breadth, if none of their hosts can be opened
_ARENAS_COMPARED, _SLICES_COMPARED = 32, 6
_SEARCHES = 12  # for a spot that breaks no place
_KINDS_PROBED = 64
_NEVER = 1e6  # the cost of a host that will not be opened


class Room:
    def __init__(self, world: World, want: Want, tally: Tally, wanted: int, roomy: Mask) -> None:
        """Only the `roomy` hosts may hold a copy as they are stored."""
        self._roomy = roomy
        self.world, self.want, self.tally, self.wanted = world, want, tally, wanted
        request = want.state.request
        is_alone = request.affinity is Affinity.DIFFERENT_HOSTS or request.apart
        self.on_each = 1 if is_alone else MOST_COUNTED
        self.has_passed_over = False  # some hosts, of a fleet that is too large to look at all
        self._stored = np.zeros(world.size, np.int64)  # the copies that each host holds
        self._best: tuple[int, list[Move]] = 0, []

    def search(self) -> None:
        """Leave the world with the best plan, also if the budget ends the search."""
        world = self.world
        self._count_stored()
        self._best = self.measure({}), []
        try:
            self._in_each_arena()
        finally:
            self._keep_if_better()
            world.undo()
            world.redo(self._best[1])
        finishing.prune(world, self.measure)
        if self.wanted <= self.most_on(np.arange(world.size)):
            finishing.shortest(world, np.zeros(world.size, np.bool_), self.measure, self.wanted)

    def measure(self, sites: Mapping[int, Site]) -> int:
        """Return how many of the wanted copies fit."""
        return min(self.wanted, self.total(sites))

    def total(self, sites: Mapping[int, Site]) -> int:
        return self.tally.total(self.counts(sites))

    def counts(self, sites: Mapping[int, Site]) -> Ints:
        counts = self._stored.copy()
        for row, site in sites.items():
            counts[row] = self.count(row, site)
        return counts

    def count(self, row: int, site: Site) -> int:
        if site is self.world.stored[row]:
            return int(self._stored[row])
        if (found := site.memo.get(self)) is None:
            found = site.memo[self] = self._counted(row, site) if self.want.hosts.able[row] else 0
        return int(found)

    def places_freed_by(self, tenant: Tenant, site: Site) -> int:
        """Return to how many places a tenant's leaving may add, by the pieces that it holds."""
        needs, pieces = self.want.hosts.needs, defaultdict[str, float](float)
        for at, amount in tenant.spot:
            if need := needs.get(name := site.ground.keys[at][1]):
                pieces[name] += (
                    amount / need.in_all
                    if amount > need.in_all
                    else need.on_one_numa_node / need.in_all
                )
        return max(1, math.ceil(min(pieces.values(), default=0)))

    def most_on(self, rows: Ints) -> int:
        """Return an upper bound on the copies that these hosts can ever hold, from sums."""
        most = self._most_when_empty[rows].sum()
        if not self.want.state.request.duration:  # which may also use what is booked for later
            needs, totals = self.want.hosts.needs.items(), self.world.fleet.totals
            most = min([most, *(totals(name).free.sum() // need.in_all for name, need in needs)])
        return int(most)

    @functools.cached_property
    def _most_when_empty(self) -> Floats:
        most = np.where(self.want.hosts.able, self.on_each, 0).astype(np.float64)
        for name, need in self.want.hosts.needs.items():
            most = np.minimum(most, self.world.fleet.totals(name).capacity // need.in_all)
        return most

    def _counted(self, rows: Ints | int, site: Site) -> int:
        """Return a site's copies, and tell the tally of the sharing providers that they need."""
        state, tree = self.want.state, self.want.tree_of(site)
        for name in sorted(state.totals.keys() - tree.holders.keys())[:1]:
            shared = state.host(tree).inventories[name]
            cluster = name, *sorted(each.provider.id for each in shared)
            self.tally.limit(rows, cluster, sum(e.free for e in shared) // state.totals[name])
        return self.want.count(site, self.on_each)

    def _count_stored(self) -> None:
        """Count the copies on every host. Of those that are alike, it asks the engine about one."""
        world, want = self.world, self.want
        alike = EqualHosts.by(want.hosts.alike(self.on_each), self._roomy)
        world.load(alike.firsts.tolist())
        for rows in np.split(alike.rows, alike.starts[1:]) if len(alike.rows) else ():
            self._stored[rows] = self._counted(rows, world.site(int(rows[0])))

    def _in_each_arena(self) -> None:
        world, arenas = self.world, list(self.tally.arenas())
        lack = np.zeros(world.size)
        lack[nearest_first(world, self.want, self.want.hosts.able, self._stored + 1)] = np.arange(
            self.want.hosts.able.sum()
        )
        arenas.sort(
            key=lambda rows: (-self._stored[rows].sum(), lack[rows].min(initial=world.size))
        )
        limit = world.max_moves
        try:
            for tried, rows in enumerate(arenas):
                count, best = self._best
                if count == self.wanted and (len(best) <= 1 or tried >= _ARENAS_COMPARED):
                    break
                if tried >= _BREADTH_FOR_ONE:
                    self.has_passed_over = True
                    break
                if (most := min(self.wanted, self.most_on(rows))) > count or most == self.wanted:
                    world.undo()
                    world.max_moves = len(best) - 1 if count == self.wanted else limit
                    self._fill(rows, most)
                    self._keep_if_better()
        finally:
            world.max_moves = limit

    def _fill(self, rows: Ints, wanted: int) -> None:
        """Open places in one arena. In slices, it completes the cheapest slice, again and again."""
        world, arena = self.world, _mask(self.world, rows)
        if (domains := self.tally.slices(arena)) is None:
            _Opener(self, arena, arena).open(wanted)
            return
        assert self.tally.rules
        step = self.tally.rules.step

        def total() -> int:
            return self.tally.total(self.counts(world.changed) * arena)

        while domains and (before := total()) < wanted:
            start, places = len(world.moves), self.tally.places(self.counts(world.changed) * arena)
            domains.sort(key=lambda own: -places[own].sum() % step or step)
            ways: list[list[Move]] = []
            for own in list(domains):
                now = int(places[own].sum())
                _Opener(self, _mask(world, own), arena).open(now - now % step + step)
                has_gained, moves = total() > before, world.undo(start)
                ways += [moves] * has_gained
                domains = [each for each in domains if has_gained or each is not own]
                if len(ways) == _SLICES_COMPARED or (has_gained and len(moves) == 1):
                    break
            for moves in sorted(ways, key=len)[:1]:
                world.redo(moves)

    def _keep_if_better(self) -> None:
        with self.world.budget.lifted():
            own = self.measure(self.world.changed), self.world.moves[:]
        self._best = max(self._best, own, key=lambda each: (each[0], -len(each[1])))


def _mask(world: World, rows: Ints) -> Mask:
    hosts = np.zeros(world.size, np.bool_)
    hosts[rows] = True
    return hosts


class _Entry(NamedTuple):
    """One of a host's openings in the queue, at a cost that it cannot beat."""

    cost: float  # in moves for each place
    places: int  # that it is searched for
    bulk: float
    depth: int  # to which others make way for its tenants
    row: int
    position: int  # among the host's openings
    known: int  # how many kinds were homeless when it was queued
    version: int  # of the host


class _Opener:
    """Opens places on some hosts, and breaks none on those that it guards."""

    def __init__(self, room: Room, hosts: Mask, guarded: Mask) -> None:
        self._room, self._world, self._hosts, self._guarded = room, room.world, hosts, guarded
        self.standing: Floats = np.full(room.world.size, -_NEVER)
        self._rehousing = Rehousing(room.world, np.zeros(room.world.size, np.bool_), self)
        self._queue: list[_Entry] = []
        self._versions: dict[int, int] = {}  # of the hosts that have been looked at
        self._homeless: tuple[set[Hashable], ...] = set(), set()  # by depth
        self._lacking = 0

    def open(self, wanted: int) -> None:
        """Open places until the hosts have so many, or a whole pass over them finds none."""
        while (lacking := wanted - self._places()) > 0:
            self._lacking, self._queue, self._versions = lacking, [], {}
            self._homeless = set(), set()
            self._one_pass()
            if self._lacking == lacking or not self._world.allows(1):
                break
        self._room.has_passed_over |= self._rehousing.has_passed_over

    def gentlest(self, want: Want, row: int, site: Site, first: Offer) -> tuple[int, Offer]:
        room = self._room
        if not (before := self._guarded[row] and room.count(row, site)):
            return 0, first

        def loss(offer: Offer) -> tuple[int, Offer]:
            return max(0, before - room.want.count(site.plus(0, offer.spot), room.on_each)), offer

        if (key := (self._room, want)) not in site.memo:
            best, totals = loss(first), want.state.totals
            needs = room.want.hosts.needs.items()
            if best[0] and all(
                site.room(n).in_all - totals.get(n, 0) >= e.in_all * (before - best[0] + 1)
                for n, e in needs
            ):
                beside = want.offer(site, room.want.held_by_copies(site, before))
                best = min(map(loss, [beside] if beside else want.offers(site, _SEARCHES)))
            site.memo[key] = best
        found: tuple[int, Offer] = site.memo[key]
        return found

    def _places(self) -> int:
        counts = self._room.counts(self._world.changed)
        return int(self._room.tally.places(counts * self._hosts).sum())

    def _one_pass(self) -> None:
        room, world, queue = self._room, self._world, self._queue
        counts = room.counts(world.changed)
        rows = nearest_first(world, room.want, self._hosts & (counts < room.on_each), counts + 1)
        breadth = _BREADTH_FOR_ONE if self._lacking == 1 else _BREADTH
        size, seen = _FIRST_BATCH if self._lacking == 1 else breadth, 0
        while self._lacking > 0 and world.allows(1):
            is_open = seen < breadth and not (queue and queue[0].cost <= 1 and seen)
            if seen < len(rows) and (is_open or (not queue and seen < _MOST_BATCHES * breadth)):
                world.load_tenants(some := rows[seen : seen + size])
                seen, size = seen + len(some), breadth
                if self._lacking > 1:
                    self._find_homeless(some)
                for row in some:
                    self._look_at(row)
            elif queue:
                self._take(heapq.heappop(queue))
            else:
                room.has_passed_over |= seen < len(rows)
                break

    def _find_homeless(self, rows: Sequence[int]) -> None:
        """Note the large kinds that have no place, by which a host would seem cheap to open."""
        kinds = {each.kind: each for row in rows for each in self._world.tenants(row)}
        largest = heapq.nlargest(_KINDS_PROBED, kinds.values(), key=lambda each: each.bulk)
        self._homeless[0].update(e.kind for e in largest if not self._rehousing.has_place(e))

    def _look_at(self, row: int) -> None:
        """Queue a host's openings, in place of those that it had."""
        room, self.standing[row] = self._room, -_NEVER
        self._versions[row] = self._versions.get(row, 0) + 1
        site, tenants = self._world.site(row), self._world.tenants(row)
        most = min(_MOST_AT_ONCE, self._lacking, room.on_each - room.count(row, site))
        for depth in 0, 1:
            able = [each for each in tenants if each.kind not in self._homeless[depth]]
            if depth and self._homeless[0].isdisjoint(each.kind for each in able):
                break  # making way is then tried only once one of them finds no place
            widest = max([room.places_freed_by(each, site) for each in able], default=0)
            for places in range(1, 1 + min(most, widest)):
                if (cost := self._queue_first(row, places, depth)) is None:
                    break
                self.standing[row] = max(self.standing[row], -_NEVER if depth else -cost)

    def _queue_first(self, row: int, places: int, depth: int) -> float | None:
        """Queue the first opening at a bound on its cost, and return that if there is one."""
        if (least := self._openings(row, places, depth).least) is None:
            return None
        cost, known = (max(1, least) + depth) / places, len(self._homeless[depth])
        heapq.heappush(
            self._queue, _Entry(cost, places, 0, depth, row, 0, known, self._versions[row])
        )
        return cost

    def _openings(self, row: int, places: int, depth: int) -> Openings:
        room = self._room
        copies = room.count(row, self._world.site(row)) + places
        return openings(self._world, room.want, row, copies, self._homeless[depth])

    def _take(self, entry: _Entry) -> None:
        """Carry out the queue's best entry, or queue it again at what it is found to cost."""
        world, (_, places, _, depth, row, position, known, version) = self._world, entry
        homeless = self._homeless[depth]
        if version != self._versions[row] or places > self._lacking:
            return
        if known < len(homeless) and not homeless.isdisjoint(e.kind for e in world.tenants(row)):
            self._queue_first(row, places, depth)
            if not depth:
                self._queue_first(row, places, 1)
            return
        found = self._openings(row, places, depth)
        if not (world.allows(found.least or 0) and (leavers := found.at(position))):
            return
        cost, bulk = (len(leavers) + depth) / places, sum(each.bulk for each in leavers) / places
        entry, queued = entry._replace(known=len(homeless), bulk=bulk), entry
        if (cost, bulk) > (queued.cost, queued.bulk):
            heapq.heappush(self._queue, entry._replace(cost=cost))
        elif world.allows(len(leavers) + depth):
            self._try(entry, leavers)

    def _try(self, entry: _Entry, leavers: Opening) -> None:
        world, row, start = self._world, entry.row, len(self._world.moves)
        before = self._guarded_places()
        staying = self._rehousing.clear(
            row, leavers, entry.depth, at_a_loss=bool(entry.depth and entry.places > 1)
        )
        gain = 0 if staying else min(self._lacking, self._guarded_places() - before)
        cost = (len(world.moves) - start) / gain if gain > 0 else None
        if cost is not None and cost <= max(
            entry.cost, *(each.cost for each in self._queue[:1]), 0
        ):
            self._lacking -= gain
            for each in {e for move in world.moves[start:] for e in (move.row, move.tenant.row)}:
                if each in self._versions:
                    self._look_at(each)
            return
        world.undo(start)
        if cost is not None:
            heapq.heappush(self._queue, entry._replace(cost=cost))
        if staying is leavers[0]:
            self._homeless[entry.depth].add(staying.kind)
        least = (len(leavers) + entry.depth) / entry.places
        heapq.heappush(self._queue, entry._replace(cost=least, position=entry.position + 1))
        if not (entry.depth or entry.position or staying is leavers[0]):
            self._queue_first(row, entry.places, 1)

    def _guarded_places(self) -> int:
        counts = self._room.counts(self._world.changed)
        return int(self._room.tally.places(counts * self._guarded).sum())
