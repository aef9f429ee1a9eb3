"""What is booked of each inventory over time, as arrays that judge the whole fleet at once.

An inventory's *peak* in a window is the most that is booked of it at any one moment. Ordinary
claims must leave room for the peak of all time, so a stored tree shows that much as taken. A
booking must leave room only for the peak of its own window, so it sees the tree with the difference
given back. A quota counts the peak of its project's own bookings, so those have timelines too.
"""

import dataclasses
import functools
import hashlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from placement.model.holdings.reservations import ALWAYS, TIME_BITS, Window
from placement.model.memo import Memo, memoized
from placement.model.search.host_table import Floats, HostTable, Ints, Mask, Totals
from placement.model.search.totals import kind_of
from placement.model.search.trees import InventoryKey, ProviderNode, Tree

# A provider's id, a class, a start, an end, an amount and a project.
Booking = tuple[int, str, int, int, int, str]


class Timelines(NamedTuple):
    """The booked amount of each of some numbered inventories, as a step function of time."""

    steps: Ints  # ascending: an inventory's number in the high bits, and a time in the low ones
    levels: Ints  # from each step until the next. Every inventory begins and ends with 0.

    @classmethod
    def of(
        cls, keys: Sequence[Hashable], bookings: Iterable[Booking], *, by_project: bool = False
    ) -> "Timelines":
        """Return the timelines of some inventories, by a sweep over the starts and ends.

        The keys of those `by_project` have a project after the provider's id and the class.
        """
        number = {key: at << TIME_BITS for at, key in enumerate(keys)}
        rows = [
            (base, *each[2:5])
            for each in bookings
            if (base := number.get(_share_of(each) if by_project else each[:2])) is not None
        ]
        bases, starts, ends, amounts = np.array(rows, np.int64).reshape(-1, 4).T
        firsts = np.arange(len(keys)) << TIME_BITS
        steps, at = np.unique(np.r_[bases + starts, bases + ends, firsts], return_inverse=True)
        changes = np.zeros(len(steps), np.int64)
        np.add.at(changes, at[: 2 * len(rows)], np.r_[amounts, -amounts])
        return cls(steps, changes.cumsum())

    def peaks(self, numbers: Ints, starts: Ints | int, ends: Ints | int) -> Ints:
        """Return the inventories' peaks, in one window or each in its own (range maximum)."""
        if not len(numbers):
            return numbers
        bases = numbers << TIME_BITS
        first = self.steps.searchsorted(bases + starts, "right") - 1
        after = self.steps.searchsorted(bases + ends)
        begin = first.min()
        levels = np.append(self.levels[begin : after.max()], 0)
        return np.maximum.reduceat(levels, np.column_stack((first, after)).ravel() - begin)[::2]

    def followed_by(self, kept: Mask, others: "Timelines") -> "Timelines":
        """Return the `kept` ones of these and then the others, numbered anew."""
        own = kept[numbers := self.steps >> TIME_BITS]
        renumbered = self.steps[own] - ((~kept).cumsum()[numbers[own]] << TIME_BITS)
        added = others.steps + (int(kept.sum()) << TIME_BITS)
        return Timelines(np.append(renumbered, added), np.append(self.levels[own], others.levels))


def peaks_of(bookings: Sequence[Booking], window: Window) -> dict[InventoryKey, int]:
    """Return the peak in a window of each inventory that has some of the bookings."""
    keys = list({each[:2] for each in bookings})
    peaks = Timelines.of(keys, bookings).peaks(np.arange(len(keys)), *window)
    return dict(zip(keys, peaks.tolist(), strict=True))


def closed_by(bookings: Sequence[Booking], window: Window = ALWAYS) -> Counter[tuple[str, str]]:
    """Return the sum of each project's own peaks on all inventories, by project and class."""
    keys, found = list({*map(_share_of, bookings)}), Counter[tuple[str, str]]()
    peaks = Timelines.of(keys, bookings, by_project=True).peaks(np.arange(len(keys)), *window)
    for (_, name, project_id), peak in zip(keys, peaks.tolist(), strict=True):
        found[project_id, name] += peak
    return found


def _share_of(booking: Booking) -> tuple[int, str, str]:
    return booking[0], booking[1], booking[5]


class Columns(NamedTuple):
    """A row for each inventory of the trees that have bookings, in the order of `_rows_of`."""

    root_ids: Ints
    layouts: Ints  # the tree's Kind.when_empty
    numa_node_ids: Ints  # or 0
    provider_ids: Ints
    classes: Ints  # as `_hashed` gives their names
    weights: Ints  # by which a hash of the tree's state multiplies this inventory's amount
    rooms: Ints  # what would be free with nothing booked. Below 0 if claims exceed the capacity.
    peaks: Ints  # of all time


class Shares(NamedTuple):
    """A row for each inventory and each project that has booked some of it."""

    numbers: Ints  # the inventory's row in the Columns
    classes: Ints
    projects: Ints  # as `_hashed` gives their ids
    peaks: Ints  # the project's own, of all time


class Spare(NamedTuple):
    """The inventories of a class that a window can have more of, within a project's own peak."""

    root_ids: Ints
    provider_ids: Ints
    amounts: Ints
    weights: Ints
    idle: int  # all that it has booked only for other times, free or not


class Changes(NamedTuple):
    """How the free amounts of one class change as a window moves later. The first are from 0."""

    root_ids: Ints
    starts: Ints  # of the window
    amounts: Ints
    weights: Ints


@dataclasses.dataclass(frozen=True, slots=True)
class Calendar:
    """The timelines of all inventories of some trees, as they are at one revision of each."""

    columns: Columns
    timelines: Timelines
    shares: Shares
    timelines_of_shares: Timelines
    memo: Memo = dataclasses.field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, trees: Iterable[Tree], bookings: Sequence[Booking]) -> "Calendar":
        keys, rows = [], []
        for tree in trees:
            layout = kind_of(tree).when_empty
            for at, provider, name in _rows_of(tree):
                keys.append((provider.id, name))
                place = tree.root.id, layout, provider.numa_node_id or 0, provider.id
                slack = provider.inventories[name].slack
                rows.append((*place, _hashed(name), _hashed(f"{at} {name}"), slack))
        timelines = Timelines.of(keys, bookings)
        peaks = timelines.peaks(np.arange(len(keys)), *ALWAYS)
        columns = np.array(rows, np.int64).reshape(-1, len(Columns._fields) - 1).T.copy()
        columns[-1] += peaks
        number = {key: at for at, key in enumerate(keys)}
        owned = list({_share_of(each) for each in bookings if each[:2] in number})
        owned.sort(key=lambda each: number[each[:2]])  # which keeps a range maximum linear
        own = Timelines.of(owned, bookings, by_project=True)
        shares = Shares(
            np.array([number[each[:2]] for each in owned], np.int64),
            np.array([_hashed(each[1]) for each in owned], np.int64),
            np.array([_hashed(each[2]) for each in owned], np.int64),
            own.peaks(np.arange(len(owned)), *ALWAYS),
        )
        return cls(Columns._make((*columns, peaks)), timelines, shares, own)

    def updated(self, root_ids: Ints, newer: "Calendar") -> "Calendar":
        """Return a calendar without these trees, and with all that `newer` has."""
        kept = ~np.isin(self.columns.root_ids, root_ids)
        columns = (np.append(a[kept], b) for a, b in zip(self.columns, newer.columns, strict=True))
        stays = kept[self.shares.numbers]
        older = self.shares._replace(numbers=(kept.cumsum() - 1)[self.shares.numbers])
        added = newer.shares._replace(numbers=newer.shares.numbers + int(kept.sum()))
        return Calendar(
            Columns._make(columns),
            self.timelines.followed_by(kept, newer.timelines),
            Shares._make(np.append(a[stays], b) for a, b in zip(older, added, strict=True)),
            self.timelines_of_shares.followed_by(stays, newer.timelines_of_shares),
        )

    def with_rooms(self, trees: Mapping[int, Tree]) -> "Calendar":
        """Return a calendar for some of its trees, by root id, after only their claims changed."""
        columns, rooms = self.columns, self.columns.rooms.copy()
        (own,) = np.isin(columns.root_ids, list(trees)).nonzero()
        in_order = map(trees.__getitem__, dict.fromkeys(columns.root_ids[own].tolist()))
        slacks = [e.inventories[name].slack for tree in in_order for _, e, name in _rows_of(tree)]
        rooms[own] = columns.peaks[own] + slacks
        return dataclasses.replace(self, columns=columns._replace(rooms=rooms))

    def tree_during(self, window: Window, tree: Tree, *, is_unbooked: bool = False) -> Tree:
        """Return a stored tree, or one that `is_unbooked`, as a booking for this window sees it."""
        numbers = np.flatnonzero(self.columns.root_ids == tree.root.id)
        changes = self.timelines.peaks(numbers, *window)
        changes -= 0 if is_unbooked else self.columns.peaks[numbers]
        if not changes.any():
            return tree
        keys = ((provider.id, name) for _, provider, name in _rows_of(tree))
        by_key = zip(keys, changes.tolist(), strict=True)
        return tree.after({}, {}, {key: change for key, change in by_key if change})

    def table_during(self, window: Window, table: HostTable) -> HostTable:
        """Return the table as a booking for this window sees it."""
        columns, prints, totals = self.columns, table.fingerprints.copy(), dict(table.totals)
        peaks = self._peaks(window)
        (lower,) = (peaks < columns.peaks).nonzero()
        reliefs = columns.weights[lower] * (columns.peaks[lower] - peaks[lower])
        np.add.at(prints, table.root_ids.searchsorted(columns.root_ids[lower]), reliefs)
        # Such a print stands for a state, which that of a host that is singled out does not.
        is_single = (table.fingerprints == table.root_ids) & (prints != table.fingerprints)
        prints[is_single] += table.revisions[is_single]
        for name in (each for each in totals if _hashed(each) in columns.classes[lower]):
            (own,) = (columns.classes == _hashed(name)).nonzero()
            free = np.maximum(columns.rooms[own] - peaks[own], 0).astype(np.float64)
            rows = table.root_ids.searchsorted(columns.root_ids[own])
            totals[name] = _with_free(totals[name], rows, columns.numa_node_ids[own], free)
        return dataclasses.replace(table, fingerprints=prints, totals=totals)

    def changes(self, name: str, window: Window, most: int) -> Changes:
        """Return the changes in what is free of a class, counted up to `most` on each inventory.

        This is a sliding-window maximum. A peak can change only when the window's start passes a
        step down, or its end a step up.
        """
        is_own, (steps, levels) = self.columns.classes == _hashed(name), self.timelines
        (own,) = is_own[steps >> TIME_BITS].nonzero()
        shifts = np.where(levels[own] > levels[own - 1], window.length - 1, 0)
        later = (steps[own] - shifts)[(steps[own] & ALWAYS.end) - shifts > window.start]
        points = np.sort(np.append((np.flatnonzero(is_own) << TIME_BITS) + window.start, later))
        numbers, starts = points >> TIME_BITS, points & ALWAYS.end
        peaks, (booked,) = np.zeros_like(numbers), self.columns.peaks[numbers].nonzero()
        peaks[booked] = self.timelines.peaks(
            numbers[booked], starts[booked], starts[booked] + window.length
        )
        free = np.clip(self.columns.rooms[numbers] - peaks, 0, most)
        amounts = np.where(starts == window.start, free, np.diff(free, prepend=0))
        numbers, starts, amounts = (each[amounts != 0] for each in (numbers, starts, amounts))
        return Changes(
            self.columns.root_ids[numbers], starts, amounts, self.columns.weights[numbers]
        )

    def spare(self, project_id: str, name: str, window: Window) -> Spare:
        """Return what a project has booked of a class for other times, and is free in a window."""
        columns, shares, own = self.columns, self.shares, self._shares_of([project_id], [name])
        amounts = shares.peaks[own]
        (busy,) = self._peaks(window)[shares.numbers[own]].nonzero()
        amounts[busy] -= self.timelines_of_shares.peaks(own[busy], *window)
        numbers, amounts = shares.numbers[own[amounts > 0]], amounts[amounts > 0]
        free, idle = columns.rooms[numbers] - self._peaks(window)[numbers], amounts.sum()
        numbers, amounts = numbers[free > 0], np.minimum(amounts, free)[free > 0]
        places = columns.root_ids[numbers], columns.provider_ids[numbers]
        return Spare(*places, amounts, columns.weights[numbers], int(idle))

    def ends_of(self, project_id: str, classes: Collection[str]) -> Ints:
        """Return the times at which less is booked of these classes for a project, in order."""
        steps, levels = self.timelines_of_shares
        is_own = np.isin(steps >> TIME_BITS, self._shares_of([project_id], classes))
        return np.unique(steps[is_own & (levels < np.roll(levels, 1))] & ALWAYS.end)

    def hosts_of(self, project_ids: Collection[str], classes: Collection[str]) -> Ints:
        """Return the root ids of the trees in which some projects have booked these classes."""
        return self.columns.root_ids.take(
            self.shares.numbers[self._shares_of(project_ids, classes)]
        )

    def has_others_than(self, project_id: str) -> bool:
        return bool((self.shares.projects != _hashed(project_id)).any())

    @memoized
    def _peaks(self, window: Window) -> Ints:
        (booked,), peaks = self.columns.peaks.nonzero(), np.zeros_like(self.columns.peaks)
        peaks[booked] = self.timelines.peaks(booked, *window)
        return peaks

    def _shares_of(self, project_ids: Collection[str], classes: Collection[str]) -> Ints:
        return np.flatnonzero(
            _is_any(self.shares.classes, classes) & _is_any(self.shares.projects, project_ids)
        )

    def last_end(self, classes: Collection[str]) -> int:
        """Return the time from which nothing is booked of these classes, or 0."""
        is_own = _is_any(self.columns.classes, classes)
        steps = self.timelines.steps
        return int((steps[is_own[steps >> TIME_BITS]] & ALWAYS.end).max(initial=0))


def _rows_of(tree: Tree) -> list[tuple[int, ProviderNode, str]]:
    """Return each inventory as its provider's position, that provider and its class, by node."""
    rows = [(at, e, name) for at, e in enumerate(tree.providers) for name in e.inventories]
    return sorted(rows, key=lambda row: (row[1].numa_node_id or 0, row[0], row[2]))


@functools.lru_cache(maxsize=4096)
def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True) | 1


def _is_any(hashes: Ints, texts: Collection[str]) -> Mask:
    wanted = [*map(_hashed, texts)]
    return np.equal(hashes, wanted[0]) if len(wanted) == 1 else np.isin(hashes, wanted)


def _with_free(stored: Totals, rows: Ints, numa_node_ids: Ints, free: Floats) -> Totals:
    """Return the totals with new free Rooms for some hosts, given all their inventories in turn."""
    is_new_host = np.diff(rows, prepend=-1) != 0
    (hosts,) = is_new_host.nonzero()
    (nodes,) = (is_new_host | (np.diff(numa_node_ids, prepend=-1) != 0)).nonzero()
    on_nodes = np.add.reduceat(free * (numa_node_ids > 0), nodes)
    off_node = np.add.reduceat(free * (numa_node_ids == 0), hosts)
    in_all, on_one_node, on_one_provider = (each.copy() for each in stored[:3])
    in_all[rows[hosts]] = np.add.reduceat(free, hosts)
    on_one_node[rows[hosts]] = off_node + np.maximum.reduceat(on_nodes, nodes.searchsorted(hosts))
    on_one_provider[rows[hosts]] = np.maximum.reduceat(free, hosts)
    return Totals(in_all, on_one_node, on_one_provider, *stored[3:])
