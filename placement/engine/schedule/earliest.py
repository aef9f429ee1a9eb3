"""The times at which a window could hold all copies of a request, in order: a sweep line.

As a window moves later, a host's room changes only where the window enters or leaves a booking.
Sums give an upper bound on the copies that each host holds between such changes. Where the bounds
add up to enough, hosts are planned one by one (lazy evaluation), each state only once. A time that
still seems possible is left to the caller, whose search of the whole fleet has the last word.
"""

import heapq
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from placement.engine.schedule.domains.limits import DomainLimits
from placement.model.holdings.reservations import Window
from placement.model.requests.scheduling import Affinity, ScheduleRequest
from placement.model.search.calendar import Calendar, Changes
from placement.model.search.domain_rules import DomainRules
from placement.model.search.host_table import HostTable, Ints, Mask

_NO_HOST = -1
_AT_ONCE = 1024


class _States(NamedTuple):
    """Each state that a host is in as the window moves, in the order of time."""

    starts: Ints
    rows: Ints  # in the host table, or _NO_HOST for more room on sharing providers
    bounds: Ints  # on the copies that it holds
    hashes: Ints  # which are equal for states that hold the request alike
    gains: Ints  # how many inventories have more room than before


class _InDomains:
    """A bound on the copies that the rules on domains allow, as those of the hosts change."""

    def __init__(self, limits: DomainLimits) -> None:
        self._limits, self._leaves = limits, limits.rules.domains.leaves
        self._by_row, self._by_leaf = Counter[int](), np.zeros(limits.tree.nowhere + 1, np.int64)

    def note(self, row: int, copies: int) -> None:
        self._by_leaf[self._leaves[row]] += copies - self._by_row[row]
        self._by_row[row] = copies

    def most(self) -> int:
        return int(self._limits.held(self._by_leaf)[self._limits.rules.within].max())


class Sweep:
    """Finds the starts, after that of a window, at which a request may fit."""

    def __init__(
        self,
        calendar: Calendar,
        table: HostTable,
        request: ScheduleRequest,
        shared: Set[str],
        window: Window,
        most_on: Callable[[int, Window, int], int],
        rules: DomainRules | None = None,
    ) -> None:
        """`table` has the stored totals of all the request's classes.

        `most_on` returns an upper bound on the copies that the host in a row holds in a window,
        given that of its sums.
        """
        self._calendar, self._table, self._request = calendar, table, request
        self._shared, self._window, self._most_on = shared, window, most_on
        self._count, self._needs = len(request.consumers), request.totals
        self._is_booked = np.isin(table.root_ids, calendar.columns.root_ids)
        self._changes = {
            name: calendar.changes(name, window, self._count * amount)
            for name, amount in self._needs.items()
        }
        self._shared_sums = {name: self._sums(name) for name in shared}
        self._limits = DomainLimits(rules) if rules and rules.has_shares else None
        self._verdicts: dict[int, int] = {}  # of `most_on`, by the hash of a state

    def starts(self, hosts: Mask, groups: Sequence[Ints] = ()) -> Iterator[int]:
        """Yield the starts at which the hosts may do, or those of one of the groups of rows."""
        states = self._states(hosts)
        parts = _of_each(states, groups) if groups else [states]
        return (start for start, _ in itertools.groupby(heapq.merge(*map(self._sweep, parts))))

    def _sweep(self, states: _States) -> Iterator[int]:
        planned: dict[int, int] = {}  # the copies on each host whose state has been planned
        bounded: dict[int, tuple[int, int]] = {}  # the bound and the hash of each other state
        sure, unsure, in_domains = 0, 0, self._limits and _InDomains(self._limits)
        for start, at_once in itertools.groupby(_each_of(states), operator.itemgetter(0)):
            has_gain = False
            for _, row, bound, state, gains in at_once:
                sure -= planned.pop(row, 0)
                unsure += bound - bounded.pop(row, (0,))[0]
                has_gain = has_gain or gains > 0
                if bound:
                    bounded[row] = bound, state
                if in_domains and row != _NO_HOST:
                    in_domains.note(row, bound)
            may_fit = has_gain and start > self._window.start and sure + unsure >= self._count
            if not may_fit or not self._shares_enough(start):
                continue
            if in_domains and in_domains.most() < self._count:
                continue
            while sure < self._count <= sure + unsure:
                row, (bound, state) = bounded.popitem()
                if state not in self._verdicts:
                    self._verdicts[state] = self._most_on(row, self._window.moved_to(start), bound)
                planned[row] = int(self._usable(np.array(min(bound, self._verdicts[state]))))
                sure, unsure = sure + planned[row], unsure - bound
                if in_domains:
                    in_domains.note(row, planned[row])
            if sure >= self._count:
                yield start

    def _usable(self, copies: Ints) -> Ints:
        """Return how many of the copies that fit on a host the affinity lets it have."""
        if self._request.affinity is Affinity.SAME_HOST:
            return np.where(copies >= self._count, self._count, 0)
        is_alone = self._request.affinity is Affinity.DIFFERENT_HOSTS
        return np.minimum(copies, 1 if is_alone else self._count)

    def _states(self, hosts: Mask) -> _States:
        """Return the hosts' states that matter: those with room, and those that end one."""
        table, firsts = self._table, np.flatnonzero(hosts)
        nothing = np.zeros(len(firsts), np.int64)
        parts = [Changes(table.root_ids[firsts], nothing + self._window.start, nothing, nothing)]
        parts += self._changes.values()
        root_ids, starts, amounts, weights = map(np.concatenate, zip(*parts, strict=True))
        classes = np.repeat(np.arange(len(parts)), [len(each.starts) for each in parts])
        rows = table.root_ids.searchsorted(root_ids)
        (own,) = hosts[rows].nonzero()
        own = own[np.lexsort((starts[own], rows[own]))]
        rows, starts, amounts, weights, classes = (
            each[own] for each in (rows, starts, amounts, weights, classes)
        )
        # A state is complete at the last of a host's changes at one time.
        (ends,) = (np.diff(rows, append=-1) | np.diff(starts, append=-1)).nonzero()
        begins = rows.searchsorted(rows[ends])

        def so_far(values: Ints) -> Ints:
            sums = np.append(0, values.cumsum())
            own_sums: Ints = sums[ends + 1] - sums[begins]
            return own_sums

        rows, copies = rows[ends], np.full(len(ends), self._count)
        for number, (name, amount) in enumerate(self._needs.items(), 1):
            if name not in self._shared:
                free = self._unbooked_free(name)[rows] + so_far(amounts * (classes == number))
                copies = np.minimum(copies, free // amount)
        bounds = self._usable(copies)
        hashes = self._first_hashes()[rows] + so_far(amounts * weights)
        gains = np.diff((amounts > 0).cumsum()[ends], prepend=0)
        matters = (bounds > 0) | (np.roll(bounds, 1) > 0)
        found = _States._make(e[matters] for e in (starts[ends], rows, bounds, hashes, gains))
        return _in_order([found, *(_gains(self._changes[name]) for name in self._shared)])

    def _unbooked_free(self, name: str) -> Ints:
        """Return what each host without bookings has free, up to what all the copies need."""
        free = np.minimum(self._table.totals[name].free, self._count * self._needs[name])
        return np.where(self._is_booked, 0, free).astype(np.int64)

    def _first_hashes(self) -> Ints:
        """Return each host's hash, before its changes are added."""
        table, columns = self._table, self._calendar.columns
        hashes = table.fingerprints.copy()
        hashes[table.root_ids.searchsorted(columns.root_ids)] = columns.layouts
        return np.where(table.fingerprints == table.root_ids, table.root_ids, hashes)

    def _sums(self, name: str) -> tuple[Ints, Ints]:
        """Return times, and what the whole fleet has free of a class before and after each."""
        changes = self._changes[name]
        order = changes.starts.argsort()
        amounts = np.append(self._unbooked_free(name).sum(), changes.amounts[order])
        return changes.starts[order], amounts.cumsum()

    def _shares_enough(self, start: int) -> bool:
        """Return whether the fleet as a whole has enough of each class that hosts may share."""
        sums: Mapping[str, tuple[Ints, Ints]] = self._shared_sums
        return all(
            free[times.searchsorted(start, "right")] >= self._count * self._needs[name]
            for name, (times, free) in sums.items()
        )


def _of_each(states: _States, groups: Sequence[Ints]) -> list[_States]:
    """Return the states of each group of rows, with those of no host."""
    order, found = states.rows.argsort(), []
    in_order = states.rows[order]
    for rows in (np.append(each, _NO_HOST) for each in groups):
        spans = zip(in_order.searchsorted(rows), in_order.searchsorted(rows, "right"), strict=True)
        own = np.sort(np.concatenate([order[start:end] for start, end in spans]))
        found.append(_States._make(column[own] for column in states))
    return found


def _each_of(states: _States) -> Iterator[tuple[int, ...]]:
    """Yield the states, converting only some at a time since a sweep often ends early."""
    for at in range(0, len(states.starts), _AT_ONCE):
        yield from zip(*(column[at : at + _AT_ONCE].tolist() for column in states), strict=True)


def _gains(changes: Changes) -> _States:
    """Return a state of no host for each time at which an inventory has more room."""
    starts = changes.starts[changes.amounts > 0]
    nothing = np.zeros(len(starts), np.int64)
    return _States(starts, nothing + _NO_HOST, nothing, nothing, nothing + 1)


def _in_order(parts: Sequence[_States]) -> _States:
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    order = columns[0].argsort(kind="stable")
    return _States._make(each[order] for each in columns)
