"""Lower bounds on the price of each host, for the whole fleet at once and from sums alone.

In each bin that lacks some of a class, the largest claims must leave at least. So few hosts have to
be loaded before none that is left can be cheaper (best-first branch and bound).
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from placement.engine.preemption.lenders import Price
from placement.engine.schedule.domains import runs
from placement.model.search.host_table import Floats, Ints, Mask, Totals
from placement.model.search.loans import Bin, Loans
from placement.model.search.totals import Room

_NEWEST_RANKED = 4096  # claims. Older ones are all taken to be as new as the last of those.
_ANY_ID = np.iinfo(np.int64).max


class Arrays(Protocol):
    """All hosts at once. `consumer_side.search.preemption.records` implements it."""

    root_ids: Ints
    under_notice: Ints  # consumers' ids
    costless: Ints  # those of them that no hold counts on

    def totals(self, name: str) -> Totals: ...

    def loans(self, name: str, by: Bin) -> Loans: ...

    def in_one(self, by: Bin, name: str) -> Floats:
        """Return how much of a class each host must have on one NUMA node, or on one provider."""


class Bounds(NamedTuple):
    """A host that cannot hold the copies has an infinite cost."""

    costs: Floats
    leavers: Floats  # how many of its own consumers must be given notice
    newest: Ints  # at that cost, the highest id that the oldest of them can have

    def price(self, row: int) -> Price:
        return (cost := int(self.costs[row])), (-int(self.newest[row]),) if cost else ()

    def in_order(self, hosts: Mask) -> Ints:
        """Return the rows of those of the hosts that may hold the copies, the cheapest first."""
        (rows,) = (hosts & (self.costs < np.inf)).nonzero()
        newest = self.newest[rows]
        order: Ints = (self.costs[rows] * (1 + newest.max(initial=0)) - newest).argsort()
        return rows[order]


class _Bins:
    """Some loans by bin. Those under notice count as gone or, if a hold has them, as staying."""

    def __init__(self, fleet: Arrays, loans: Loans) -> None:
        self.loans, self.size, self._amounts = loans, len(fleet.root_ids), loans.amounts
        is_first = np.diff(loans.bins, prepend=-1) != 0
        (self._starts,), self._of_loans = is_first.nonzero(), is_first.cumsum() - 1
        self.rows = fleet.root_ids.searchsorted(loans.root_ids[self._starts])
        self.free = loans.slacks[self._starts]  # with what costs nothing
        if len(fleet.costless):
            self.free += self._sums(loans.amounts * np.isin(loans.consumer_ids, fleet.costless))
        if len(fleet.under_notice):
            self._amounts = loans.amounts * ~np.isin(loans.consumer_ids, fleet.under_notice)
        self.total, self.largest = self._sums(self._amounts), self._most(self._amounts)

    @property
    def newest(self) -> Ints:
        return self._most(self.loans.consumer_ids)

    def by_host(self, values: Ints | Floats, otherwise: float = 0) -> Floats:
        """Return a value of each bin by its row, if the bins are whole trees."""
        found = np.full(self.size, otherwise, np.float64)
        found[self.rows] = values
        return found

    def leavers(self, lacks: Floats) -> Floats:
        """Return how many must leave each bin to free so much: its largest, by prefix sums."""
        if (lacks <= 0).all():
            return np.zeros_like(lacks)
        before = self._amounts.cumsum() - self._amounts
        ends = (before[self._starts] + lacks)[self._of_loans]
        counts = self._sums((before < ends) & (self._amounts > 0))
        return np.where(self.total >= lacks, counts, np.inf)

    def smallest_gangs(self, lacks: Floats) -> Ints:
        """Return the size of each bin's smallest gang if it lacks more than others have, or 0."""
        sizes = self.loans.gang_sizes
        needs_one = self._sums(self._amounts * (sizes == 1)) < lacks
        smallest = -self._most(-np.where(sizes > 1, sizes, sizes.max(initial=1)))
        return smallest * needs_one

    def oldest_needed(self, lacks: Floats, leavers: Floats, costs: Floats) -> Ints:
        """Return for each bin the id of the oldest among its newest `leavers`, or else 0.

        It passes over those that free too little to be among any who cost only so much.
        """
        least = np.maximum(1, lacks - (np.minimum(costs, 2**31) - 1) * self.largest)
        is_useful = self._amounts >= np.where(leavers <= costs, least, np.inf)[self._of_loans]
        ids, (useful,) = self.loans.consumer_ids, is_useful.nonzero()
        found = self._most(ids * is_useful)
        if len(useful) > _NEWEST_RANKED:
            useful = useful[ids[useful].argpartition(-_NEWEST_RANKED)[-_NEWEST_RANKED:]]
            found = np.minimum(found, ids[useful].min())
        useful = useful[np.lexsort((-ids[useful], self._of_loans[useful]))]
        bins = self._of_loans[useful]
        is_last = runs.positions(bins) == leavers[bins] - 1
        found[bins[is_last]] = ids[useful[is_last]]
        return found

    def _sums(self, values: Ints | Mask) -> Ints:
        return np.add.reduceat(values, self._starts, dtype=np.int64)

    def _most(self, values: Ints) -> Ints:
        return np.maximum.reduceat(values, self._starts)


class _Lack(NamedTuple):
    """What some hosts lack of a class. One of a host's bins must make up for it."""

    hosts: Mask
    bins: _Bins
    amounts: Floats  # of each bin
    leavers: Floats  # likewise


class Sums:
    """What the loans of a request's classes tell of each host."""

    def __init__(self, fleet: Arrays, needs: Mapping[str, Room], classes: frozenset[str]) -> None:
        self._fleet, self._needs, self._size = fleet, needs, len(fleet.root_ids)
        self._trees = {name: _Bins(fleet, fleet.loans(name, Bin.TREE)) for name in sorted(classes)}
        self._costless = {name: each.by_host(each.free) for name, each in self._trees.items()}
        self._newest = np.max([e.by_host(e.newest) for e in self._trees.values()], 0).astype(int)
        self.lend = self._newest > 0  # the hosts that have preemptible claims of those classes

    def copies(self, leavers: Floats | None, most: int) -> Ints:
        """Return a bound on each host's copies once so many have left it, or with None, all."""
        found = np.full(self._size, float(most))
        for name, need in self._needs.items():
            bins = self._trees[name]
            freed = bins.by_host(bins.total)
            if leavers is not None:
                freed = np.minimum(freed, leavers * bins.by_host(bins.largest))
            free = self._fleet.totals(name).free + self._costless[name] + freed
            found = np.minimum(found, free // need.in_all)
        return found.astype(np.int64)

    def bounds(self, copies: Ints | int) -> Bounds:
        """Return what it costs at least for each host to hold so many."""
        on_hosts = [self._of_hosts(name, need, copies) for name, need in self._needs.items()]
        lacks, leavers = [*on_hosts, *self._inside_hosts], np.zeros(self._size)
        for each in lacks:
            own = np.full(self._size, np.inf)
            np.minimum.at(own, each.bins.rows, each.leavers)
            leavers = np.maximum(leavers, np.where(each.hosts, own, 0))
        costs, newest = leavers, self._newest
        for _, bins, amounts, _ in (e for e in on_hosts if e.bins.loans.gangs.any()):
            costs = np.maximum(costs, bins.by_host(bins.smallest_gangs(amounts)))
        for hosts, bins, amounts, own_leavers in (each for each in lacks if each.hosts.any()):
            ids = bins.oldest_needed(amounts, own_leavers, costs[bins.rows])
            highest = np.where(hosts, 0, _ANY_ID)
            np.maximum.at(highest, bins.rows, np.where(amounts > 0, ids, _ANY_ID))
            newest = np.minimum(newest, highest)
        return Bounds(costs, leavers, newest)

    def _of_hosts(self, name: str, need: Room, copies: Ints | int) -> _Lack:
        totals, bins = self._fleet.totals(name), self._trees[name]
        wanted = need.in_all * copies, need.on_one_numa_node, need.on_one_provider
        short = (amount - free for amount, free in zip(wanted, totals, strict=False))
        lacking = functools.reduce(np.maximum, short) - self._costless[name]
        return _Lack(lacking > 0, bins, lacking[bins.rows], bins.leavers(lacking[bins.rows]))

    @functools.cached_property
    def _inside_hosts(self) -> list[_Lack]:
        """What one copy lacks on a NUMA node or a provider, on the hosts that have several."""
        fleet, found = self._fleet, []
        for name in self._needs:
            totals, finer = fleet.totals(name), np.zeros(self._size)
            for by, free, capacity in (
                (Bin.PROVIDER, totals.free_on_one_provider, totals.capacity_on_one_provider),
                (Bin.NUMA_NODE, totals.free_on_one_numa_node, totals.capacity_on_one_numa_node),
            ):
                wanted = fleet.in_one(by, name)
                hosts = (wanted > np.maximum(free, finer)) & (totals.capacity > capacity)
                if (hosts & self.lend).any():
                    bins = _Bins(fleet, fleet.loans(name, by))
                    lacking = wanted[bins.rows] - bins.free
                    found.append(_Lack(hosts, bins, lacking, bins.leavers(lacking)))
                finer = wanted
        return found
