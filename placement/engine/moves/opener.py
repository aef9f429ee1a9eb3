"""Opening places for copies on some hosts, one opening after another.

It is greedy. It takes the opening with the fewest moves for each place that it gains, and of those
the one that moves least. Its residents go where they break no place, and rather to hosts that would
be costly to open themselves. Openings stand in a queue at a bound on their cost, and are searched
for and tried only when that comes to the top (lazy evaluation).
"""

import heapq
import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from placement.engine.moves.copies import Copies
from placement.engine.moves.openings import Opening, Openings, nearest_first, openings
from placement.engine.moves.rehousing import Rehousing
from placement.engine.moves.sites import Site
from placement.engine.moves.wants import Offer, Want
from placement.engine.moves.world import Resident
from placement.model.search.host_table import Floats, Mask

_MOST_AT_ONCE = 4  # places that one opening is searched for
_FIRST_BATCH = 32  # hosts that are compared for one place, if one move makes it
_WIDER = 4  # times the world's breadth: for several places, and again if no host can be opened
_FEW = 2  # places, for the last of which others make way to a depth of 2
_SEARCHES = 12  # for a spot that breaks no place
_MOST_IN_VAIN = 8  # tries at a loss, after which a kind counts as homeless
_NEVER = 1e6  # the cost of a host that will not be opened


class _Entry(NamedTuple):
    """One of a host's openings in the queue, at a cost that it cannot beat."""

    cost: float  # in moves for each place
    places: int  # that it is searched for
    bulk: float
    makes_way: bool  # others may, for its residents
    row: int
    position: int  # among the host's openings
    known: int  # how many kinds were homeless when it was queued
    version: int  # of the host


class Opener:
    def __init__(self, copies: Copies, hosts: Mask, guarded: Mask) -> None:
        """It opens places on the `hosts`, and breaks none on the `guarded` ones."""
        self._copies, self._world, self._hosts, self._guarded = copies, copies.world, hosts, guarded
        self.standing: Floats = np.full(self._world.size, -_NEVER)
        self._rehousing = Rehousing(self._world, np.zeros(self._world.size, np.bool_), self)
        self._queue: list[_Entry] = []
        self._versions: dict[int, int] = {}  # of the hosts that have been looked at
        # The kinds that have no place, by whether others make way for them.
        self._homeless: dict[bool, set[Hashable]] = {}
        self._in_vain = Counter[Hashable]()  # how often each kind has broken as much as it opened
        self._lacking, self._depth = 0, 1

    def open(self, wanted: int) -> None:
        """Open places until the hosts have so many, or a whole pass over them finds none."""
        self._lacking = wanted - int(self._copies.places(self._hosts).sum())
        while (lacking := self._lacking) > 0 and self._world.allows(1):
            self._queue, self._versions = [], {}
            self._homeless = {False: set(), True: set()}
            self._one_pass()
            if self._lacking == lacking:
                if lacking > _FEW or self._depth == 2:
                    break
                self._depth = 2

    def sure_to_lose(self, want: Want) -> Mask:
        goal, own = self._copies.want, want.hosts.needs
        is_larger = all(
            name in own and all(map(operator.ge, own[name], need))
            for name, need in goal.hosts.needs.items()
        )
        is_choosy = any(
            each.traits or each.same_parent for each in goal.state.request.groups.values()
        )
        if is_larger and not is_choosy and self._copies.most_on_each > 1:
            return self._guarded  # whatever room it could have would be a place
        counts, hosts = self._copies.by_host({}), np.zeros_like(self._guarded)
        for name, need in goal.hosts.needs.items() if not goal.state.request.duration else ():
            left = self._world.free(name)[0] - want.state.totals.get(name, 0)
            hosts |= left < counts * need.in_all
        found: Mask = hosts & (counts > 0) & self._guarded
        return found

    def gentlest(self, want: Want, row: int, site: Site, first: Offer) -> tuple[int, Offer]:
        """Return the places that a resident's coming breaks, and the offer that breaks fewest."""
        copies, goal = self._copies, self._copies.want
        if not (before := self._guarded[row] and copies.on(row, site)):
            return 0, first

        def loss(offer: Offer) -> tuple[int, Offer]:
            return max(0, before - goal.count(site.plus(0, offer.spot), copies.most_on_each)), offer

        if (key := (goal, want)) not in site.memo:
            best, taken = loss(first), want.state.totals
            left = ((site.room(n).in_all - taken.get(n, 0), e) for n, e in goal.hosts.needs.items())
            if best[0] and all(free // need.in_all > before - best[0] for free, need in left):
                beside = want.offer(site, goal.held_by_copies(site, before))
                best = min(map(loss, [beside] if beside else want.offers(site, _SEARCHES)))
            site.memo[key] = best
        found: tuple[int, Offer] = site.memo[key]
        return found

    def _one_pass(self) -> None:
        copies, world, queue = self._copies, self._world, self._queue
        counts = copies.by_host({})
        hosts = self._hosts & (counts < copies.most_on_each)
        rows = world.with_residents(nearest_first(world, copies.want, hosts, counts + 1))
        breadth = world.breadth * (1 if self._lacking == 1 else _WIDER)
        seen, size = 0, _FIRST_BATCH if self._lacking == 1 else breadth
        while self._lacking > 0 and world.allows(1):
            most = breadth * (_WIDER if not queue else queue[0].cost > 1)
            if seen < most and (some := list(itertools.islice(rows, size))):
                self._look_at_all(some)
                seen, size = seen + len(some), breadth
            elif queue:
                self._take(heapq.heappop(queue))
            else:
                world.has_passed_over |= any(True for _ in rows)
                break

    def _look_at_all(self, rows: Sequence[int]) -> None:
        world = self._world
        world.load_residents(rows)
        if (
            self._lacking > 1
        ):  # a large resident that has no place makes its host seem cheap to open
            self._homeless[False] |= self._rehousing.homeless_among(rows)
        for row in rows:
            self._look_at(row)

    def _look_at(self, row: int) -> None:
        """Queue a host's openings, in place of those that it had."""
        self.standing[row], self._versions[row] = -_NEVER, self._versions.get(row, 0) + 1
        site, residents = self._world.site(row), self._world.residents(row)
        spare = self._copies.most_on_each - self._copies.on(row, site)
        # Where all have a place, making way is tried only once an opening has failed.
        needs_way = any(each.kind in self._homeless[False] for each in residents)
        for makes_way in (False, True)[: 1 + needs_way]:
            able = (each for each in residents if each.kind not in self._homeless[makes_way])
            widest = max([self._places_touched(each, site) for each in able], default=0)
            for places in range(1, 1 + min(_MOST_AT_ONCE, self._lacking, spare, widest)):
                if (cost := self._queue_first(row, places, makes_way)) is None:
                    break
                if not makes_way:
                    self.standing[row] = max(self.standing[row], -cost)

    def _places_touched(self, resident: Resident, site: Site) -> int:
        """Return to how many places a resident's leaving may add, by its size or by its pieces.

        Unless some resident's does, opening several at once is no cheaper than one after another.
        """
        needs, places = self._copies.want.hosts.needs, defaultdict[str, float](float)
        for at, amount in resident.spot:
            if need := needs.get(name := site.ground.keys[at][1]):
                places[name] += max(amount, need.on_one_numa_node) / need.in_all
        return max(1, math.ceil(min(places.values(), default=0)))

    def _openings(self, row: int, places: int, makes_way: bool) -> Openings[Resident]:
        count = self._copies.on(row, self._world.site(row)) + places
        return openings(self._world, self._copies.want, row, count, self._homeless[makes_way])

    def _queue_first(self, row: int, places: int, makes_way: bool) -> float | None:
        """Queue the first opening at a bound on its cost, and return that if there is one."""
        if (least := self._openings(row, places, makes_way).least) is None:
            return None
        cost, known = (max(1, least) + makes_way) / places, len(self._homeless[makes_way])
        entry = _Entry(cost, places, 0, makes_way, row, 0, known, self._versions[row])
        heapq.heappush(self._queue, entry)
        return cost

    def _take(self, entry: _Entry) -> None:
        """Try the queue's best entry, or queue it again at what it is found to cost."""
        world, (_, places, _, makes_way, row, position, known, version) = self._world, entry
        homeless = self._homeless[makes_way]
        if version != self._versions[row] or places > self._lacking:
            return
        if known < len(homeless) and any(each.kind in homeless for each in world.residents(row)):
            for each in {makes_way, True}:
                self._queue_first(row, places, each)
            return
        found = self._openings(row, places, makes_way)
        if not (world.allows((found.least or 0) + makes_way) and (leavers := found.at(position))):
            return
        cost, bulk = (len(leavers) + makes_way) / places, sum(e.bulk for e in leavers) / places
        known_now = entry._replace(known=len(homeless), bulk=bulk)
        if (cost, bulk) > (entry.cost, entry.bulk):
            heapq.heappush(self._queue, known_now._replace(cost=cost))
        elif world.allows(len(leavers) + makes_way):
            self._try(known_now, leavers)

    def _try(self, entry: _Entry, leavers: Opening) -> None:
        """Carry out an opening, and undo it again unless it is as cheap as the next."""
        world, row, start = self._world, entry.row, len(self._world.moves)
        before, depth = self._copies.places(self._guarded).sum(), self._depth * entry.makes_way
        at_a_loss = entry.makes_way and entry.places > 1
        staying = self._rehousing.clear(row, leavers, depth, at_a_loss=at_a_loss)
        gain = 0 if staying else int(self._copies.places(self._guarded).sum() - before)
        if gain > 0:
            cost = (len(world.moves) - start) / min(gain, self._lacking)
            if cost <= max(each.cost for each in (entry, *self._queue[:1])) or not self._queue:
                self._lacking -= gain
                touched = {e for move in world.moves[start:] for e in (move.row, move.resident.row)}
                for each in sorted(touched & self._versions.keys()):
                    self._look_at(each)
                return
            heapq.heappush(self._queue, entry._replace(cost=cost))
        world.undo(start)
        if at_a_loss and gain <= 0:
            self._in_vain[leavers[0].kind] += 1
        if self._in_vain[leavers[0].kind] >= _MOST_IN_VAIN and at_a_loss:
            self._homeless[True].add(leavers[0].kind)
        elif staying and (staying is leavers[0] or not self._rehousing.has_place(staying)):
            self._homeless[entry.makes_way].add(staying.kind)
        elif not (entry.makes_way or entry.position):
            self._queue_first(row, entry.places, True)
        least = (len(leavers) + entry.makes_way) / entry.places
        heapq.heappush(self._queue, entry._replace(cost=least, position=entry.position + 1))
