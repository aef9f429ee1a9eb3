"""Victims for a gang that spans hosts.

That is a weighted set cover. In each of the most promising arenas it takes, again and again, the
step with the least cost for each consumer that it places (lazy greedy), and then spares the victims
that later steps have made needless. Among few victims it also searches for the very best.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from placement.engine import covering
from placement.engine.budget import SoftBudget
from placement.engine.moves.tally import Clusters, Tally
from placement.engine.preemption.bounds import Sums
from placement.engine.preemption.lenders import (
    Choice,
    Lenders,
    Victim,
    Victims,
    price,
    without_needless,
)
from placement.engine.preemption.sharing import Sharing
from placement.engine.schedule.domains import runs
from placement.model.search.host_table import Ints, Mask
from placement.model.search.trees import InventoryKey

_RIVALS = 128  # parts that are examined beside those that are taken, shared among a gang's steps
_RIVAL_ARENAS = 8
_FEW_HOSTS, _FEW_VICTIMS, _STEPS_FOR_THE_BEST = 32, 32, 300_000

_Rate = tuple[float, int]  # the cost of one copy, and the first id among the victims, negated
_FREE: _Rate = 0, 0


class _Step(NamedTuple):
    victims: Victims
    copies: Mapping[int, int]  # by row


class _Draft:
    """The steps so far."""

    def __init__(self, earlier: "_Draft | None" = None) -> None:
        self.gone: set[Victim] = set(earlier.gone if earlier else ())
        # The copies on each row, and under each other key that limits them.
        self.taken: Counter[Hashable] = Counter(earlier.taken if earlier else ())


_Offer = Callable[[_Draft, int, int], _Step | None]  # for a part, and up to so many copies


class Gang:
    def __init__(
        self,
        lenders: Lenders,
        sums: Sums,
        hosts: Mask,
        rules: tuple[Tally, Clusters],
        count: int,
        most_on_each: int,
    ) -> None:
        self._lenders, (self._tally, self._clusters) = lenders, rules
        self._count, self._most_on_each = count, most_on_each
        first, nobody = sums.bounds(1), np.zeros(len(hosts))
        # From sums: the copies that cost nothing, those after all have left, and the rate between.
        self._free = sums.copies(nobody, most_on_each) * (hosts & (first.costs == 0))
        self._most = sums.copies(None, most_on_each) * (hosts & (first.costs < np.inf))
        costs, leavers, self._newest = sums.bounds(self._free + 1) if self._free.any() else first
        leavers, costs = (np.where(each < np.inf, each, count) for each in (leavers, costs))
        gains = np.maximum(1, sums.copies(leavers, most_on_each) - self._free)
        self._rates = np.maximum(leavers / gains, costs / count)

    def greedily(self) -> Choice | None:
        found: list[Choice] = []
        arenas = list(self._tally.arenas())
        for (bound, _), at in self._in_order(arenas, self._count):
            least = min((price(each.victims)[0] for each in found), default=np.inf)
            if bound * self._count > least + 0.5 or len(found) > _RIVAL_ARENAS:
                break
            if step := self._in_arena(arenas[at]):
                found.append(self._pruned(step, arenas[at]))
        return min(found, key=lambda each: price(each.victims), default=None)

    def _in_arena(self, rows: Ints) -> _Step | None:
        size, inside = self._tally.step, np.zeros(len(self._most), np.bool_)
        inside[rows] = True
        if size == 1 or not (domains := self._tally.slices(inside)):
            return self._on_hosts(_Draft(), rows, self._count)
        numbers = np.full(len(inside), -1)
        numbers[np.concatenate(domains)] = np.repeat(range(len(domains)), [*map(len, domains)])

        def offer(draft: _Draft, at: int, _: int) -> _Step | None:
            return self._on_hosts(draft, domains[at], size)

        def parts_of(gang: Victim) -> Ints:
            own = numbers[self._lenders.fleet.rows_of(gang)]
            return np.unique(own[own >= 0])

        return self._in_steps(_Draft(), self._in_order(domains, size), offer, parts_of, self._count)

    def _on_hosts(self, draft: _Draft, rows: Ints, wanted: int) -> _Step | None:
        rows = rows[self._most[rows] > 0]
        rates = np.where(self._free[rows] > 0, 0, self._rates[rows])

        def parts_of(gang: Victim) -> Ints:
            own = self._lenders.fleet.rows_of(gang)
            return own[np.isin(own, rows)]

        # Those of a gang that has gone may now cost nothing.
        for each in (each for each in draft.gone if each.is_gang):
            rates[np.isin(rows, parts_of(each))] = 0
        order = np.lexsort((-self._newest[rows], rates))
        loaded = zip(rates[order], self._lenders.each_loaded(rows[order]), strict=True)
        parts = (((rate, -self._newest[row]) if rate else _FREE, row) for rate, row in loaded)
        return self._in_steps(draft, parts, self._on_host, parts_of, wanted)

    def _on_host(self, draft: _Draft, row: int, wanted: int) -> _Step | None:
        """Return the cheapest victims for one more copy on a host, and all that then fit."""
        lenders, placed = self._lenders, draft.taken[row]
        room = min([wanted, *(most - draft.taken[key] for key, most in self._limits(row))])
        openings = lenders.openings(row, draft.gone, placed + 1)
        if room <= 0 or (victims := next(openings, None)) is None:
            return None
        gone = victims.union(draft.gone & lenders.victims_on([row]))
        more = lenders.want.count(lenders.site(row, gone), placed + room) - placed
        return _Step(victims, {row: max(1, more)})

    def _limits(self, row: int) -> Iterator[tuple[Hashable, int]]:
        """Yield the key of each set of hosts with this one that holds only so many, and that."""
        yield row, self._most_on_each
        if (rules := self._tally.rules) and rules.apart:
            yield ("apart", rules.domains.at(rules.apart)[row]), 1
        if rules and rules.lacking is not None:
            domain = rules.domains.at(rules.slices)[row]
            yield ("slice", domain), int(rules.lacking[domain])
        if cluster := self._lenders.want.cluster(self._lenders[row].site):
            yield cluster

    def _in_steps(
        self,
        earlier: _Draft,
        unseen: Iterator[tuple[_Rate, int]],
        offer: _Offer,
        parts_of: Callable[[Victim], Ints],
        wanted: int,
    ) -> _Step | None:
        """Return steps for so many copies as one, or None. A *part* is a host or a domain."""
        draft, copies, queue = _Draft(earlier), Counter[int](), list[tuple[_Rate, int]]()
        following = next(unseen, None)

        def rate_of(step: _Step) -> _Rate:
            cost, ids = price(step.victims)
            # A gang that goes frees its other parts too.
            parts = max([1, *(len(parts_of(e)) for e in step.victims if e.is_gang and e.cost)])
            return (cost / min(left, parts * sum(step.copies.values())), ids[0]) if cost else _FREE

        while left := wanted - copies.total():
            tried: list[tuple[_Rate, int, _Step]] = []
            while len(tried) <= _RIVALS // self._count:
                if following and not (queue and queue[0] <= following):
                    heapq.heappush(queue, following)
                    following = next(unseen, None)
                if not queue or (tried and min(tried)[0] <= queue[0][0]):
                    break
                _, part = heapq.heappop(queue)
                if all(part != each[1] for each in tried) and (step := offer(draft, part, left)):
                    tried.append((rate_of(step), part, step))
            if not tried:
                return None
            step = min(tried)[2]
            freed = (part for e in step.victims if e.is_gang for part in parts_of(e).tolist())
            for each in (*(each[:2] for each in tried), *((_FREE, part) for part in freed)):
                heapq.heappush(queue, each)
            draft.gone |= step.victims
            copies.update(step.copies)
            for row, number in step.copies.items():
                draft.taken.update({key: number for key, _ in self._limits(row)})
        return _Step(frozenset(draft.gone - earlier.gone), copies)

    def _in_order(self, areas: Sequence[Ints], wanted: int) -> Iterator[tuple[_Rate, int]]:
        """Yield the position of each set of rows that may hold so many, after its rate by sums."""
        rows = np.concatenate([np.empty(0, np.int64), *areas])
        which, size = np.repeat(np.arange(len(areas)), [*map(len, areas)]), len(areas)
        order = np.lexsort((-self._newest[rows], self._rates[rows], which))
        rows, which = rows[order], which[order]
        lacking = np.maximum(0, wanted - np.bincount(which, self._free[rows], size)).astype(int)
        taken = runs.cut((self._most - self._free)[rows], which, lacking[which])
        rates = np.bincount(which, taken * self._rates[rows], size) / wanted
        newest = np.full(size, np.iinfo(np.int64).max)
        np.minimum.at(newest, which[taken > 0], self._newest[rows[taken > 0]])
        (enough,) = (np.bincount(which, taken, size) == lacking).nonzero()
        for at in enough[np.lexsort((-newest[enough], rates[enough]))].tolist():
            yield (rates[at], -newest[at]) if rates[at] else _FREE, at

    def _pruned(self, step: _Step, arena: Ints) -> Choice:
        rows = set(step.copies)
        for each in (each for each in step.victims if each.is_gang):
            own = self._lenders.fleet.rows_of(each)
            rows.update(own[np.isin(own, arena) & (self._most[own] > 0)][: self._count].tolist())
        self._lenders.load(rows)
        return Choice(without_needless(step.victims, self._judge(rows)), rows)

    def _judge(self, rows: Set[int]) -> Callable[[Set[Victim]], bool]:
        """Return a test of whether these hosts hold the gang. It counts anew only what changes."""
        lenders, counts = self._lenders, np.zeros(len(self._most), np.int64)
        where = lenders.rows_by_victim(rows)
        for row in rows:
            if cluster := lenders.want.cluster(lenders[row].site):
                self._clusters.add(row, *cluster)
        last: Set[Victim] | None = None

        def will_do(gone: Set[Victim]) -> bool:
            nonlocal last
            changed = rows if last is None else {r for e in gone ^ last for r in where.get(e, ())}
            for row in changed:
                counts[row] = lenders.want.count(lenders.site(row, gone), self._most_on_each)
            last = gone
            return self._tally.total(counts) >= self._count

        return will_do

    def best_of_few(self, sharing: Sharing, taken: Mapping[InventoryKey, int]) -> Choice | None:
        """Return the very cheapest victims, if there are few and the steps for that last.

        They also free what the gang would have `taken` of the sharing providers.
        """
        lenders, rows = self._lenders, set(np.flatnonzero(self._most)[: _FEW_HOSTS + 1].tolist())
        if len(rows) > _FEW_HOSTS:
            return None
        lenders.load(rows)
        every = lenders.victims_on(rows).union(sharing.frees)
        paying = sorted((each for each in every if each.cost), reverse=True)
        if len(paying) > _FEW_VICTIMS:
            return None
        costless, shared, hosts_hold = (
            every.difference(paying),
            sharing.lacking(taken),
            self._judge(rows),
        )
        needs, free = lenders.want.hosts.needs.items(), self._free_on(rows, costless)
        lacking = shared - sharing.freed(costless)
        lacking += Counter({name: int(e.in_all) * self._count - free[name] for name, e in needs})
        candidates = [
            covering.Candidate(self._freed_by(rows, e) + sharing.freed([e]), e, cost=e.cost)
            for e in paying
        ]

        def chosen(positions: Iterable[int]) -> Victims:
            return costless.union(map(paying.__getitem__, positions))

        def will_do(gone: Victims) -> bool:
            return sharing.freed(gone) >= shared and hosts_hold(gone)

        search = covering.Search(
            candidates, [[lacking]], lambda e: will_do(chosen(e)), lenders.budget
        )
        with SoftBudget(lenders.budget, _STEPS_FOR_THE_BEST) as steps:
            for positions in search.exactly(steps):
                return Choice(without_needless(chosen(positions), will_do), rows)
        return None

    def _free_on(self, rows: Iterable[int], gone: Victims) -> Counter[str]:
        """Return what is neither allocated nor booked on some hosts, by class."""
        found = Counter[str]()
        for site in (self._lenders.site(row, gone) for row in rows):
            ground = site.ground
            for (_, name), own, used in zip(ground.keys, ground.stored, site.used, strict=True):
                found[name] += max(0, own.capacity - own.held - used)
        return found

    def _freed_by(self, rows: Iterable[int], victim: Victim) -> Counter[Hashable]:
        found = Counter[Hashable]()
        for site, parts in map(self._lenders.__getitem__, rows):
            for at, amount in (pair for e in parts if e.victim == victim for pair in e.spot):
                found[site.ground.keys[at][1]] += amount
        return found
