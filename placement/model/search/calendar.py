"""What is booked of each inventory over time, as arrays that judge the whole fleet at once.

An inventory's *peak* in a window is the most that is booked of it at any one moment. Ordinary
claims must leave room for the peak of all time, so a stored tree shows that much as taken. A
booking must leave room only for the peak of its own window, so it sees the tree with the difference
given back.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from placement.model.holdings.reservations import ALWAYS, TIME_BITS, Window
from placement.model.search.host_table import Floats, HostTable, Ints, Totals
from placement.model.search.totals import kind_of
from placement.model.search.trees import InventoryKey, ProviderNode, Tree

Booking = tuple[int, str, int, int, int]  # a provider's id, a class, a start, an end and an amount


class Timelines(NamedTuple):
    """The booked amount of each of some numbered inventories, as a step function of time."""

    steps: Ints  # ascending: an inventory's number in the high bits, and a time in the low ones
    levels: Ints  # from each step until the next. Every inventory begins and ends with 0.

    @classmethod
    def of(cls, inventories: Sequence[InventoryKey], bookings: Iterable[Booking]) -> "Timelines":
        """Return the timelines of these inventories, by a sweep over the starts and ends."""
        number = {key: at << TIME_BITS for at, key in enumerate(inventories)}
        rows = [(number[each[:2]], *each[2:]) for each in bookings if each[:2] in number]
        bases, starts, ends, amounts = np.array(rows, np.int64).reshape(-1, 4).T
        firsts = np.arange(len(inventories)) << TIME_BITS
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


def peaks_of(bookings: Sequence[Booking], window: Window) -> dict[InventoryKey, int]:
    """Return the peak in a window of each inventory that has some of the bookings."""
    keys = list({each[:2] for each in bookings})
    peaks = Timelines.of(keys, bookings).peaks(np.arange(len(keys)), *window)
    return dict(zip(keys, peaks.tolist(), strict=True))


class Columns(NamedTuple):
    """A row for each inventory of the trees that have bookings, in the order of `_rows_of`."""

    root_ids: Ints
    layouts: Ints  # the tree's Kind.when_empty
    numa_node_ids: Ints  # or 0
    classes: Ints  # as `_hashed` gives their names
    weights: Ints  # by which a hash of the tree's state multiplies this inventory's amount
    rooms: Ints  # what would be free with nothing booked. Below 0 if claims exceed the capacity.
    peaks: Ints  # of all time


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

    @classmethod
    def of(cls, trees: Iterable[Tree], bookings: Iterable[Booking]) -> "Calendar":
        keys, rows = [], []
        for tree in trees:
            layout = kind_of(tree).when_empty
            for at, provider, name in _rows_of(tree):
                keys.append((provider.id, name))
                place = tree.root.id, layout, provider.numa_node_id or 0
                slack = provider.inventories[name].slack
                rows.append((*place, _hashed(name), _hashed(f"{at} {name}"), slack))
        timelines = Timelines.of(keys, bookings)
        peaks = timelines.peaks(np.arange(len(keys)), *ALWAYS)
        columns = np.array(rows, np.int64).reshape(-1, len(Columns._fields) - 1).T.copy()
        columns[-1] += peaks
        return cls(Columns._make((*columns, peaks)), timelines)

    def updated(self, root_ids: Ints, newer: "Calendar") -> "Calendar":
        """Return a calendar without these trees, and with all that `newer` has."""
        kept = ~np.isin(self.columns.root_ids, root_ids)
        columns = (np.append(a[kept], b) for a, b in zip(self.columns, newer.columns, strict=True))
        steps, levels = self.timelines
        own = kept[numbers := steps >> TIME_BITS]
        renumbered = steps[own] - ((~kept).cumsum()[numbers[own]] << TIME_BITS)
        added = newer.timelines.steps + (int(kept.sum()) << TIME_BITS)
        timelines = np.append(renumbered, added), np.append(levels[own], newer.timelines.levels)
        return Calendar(Columns._make(columns), Timelines(*timelines))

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
        (booked,) = columns.peaks.nonzero()
        peaks = np.zeros_like(columns.peaks)
        peaks[booked] = self.timelines.peaks(booked, *window)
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
        peaks = self.timelines.peaks(numbers, starts, starts + window.length)
        free = np.clip(self.columns.rooms[numbers] - peaks, 0, most)
        amounts = np.where(starts == window.start, free, np.diff(free, prepend=0))
        numbers, starts, amounts = (each[amounts != 0] for each in (numbers, starts, amounts))
        return Changes(
            self.columns.root_ids[numbers], starts, amounts, self.columns.weights[numbers]
        )

    def last_end(self, classes: Collection[str]) -> int:
        """Return the time from which nothing is booked of these classes, or 0."""
        is_own = np.isin(self.columns.classes, [*map(_hashed, classes)])
        steps = self.timelines.steps
        return int((steps[is_own[steps >> TIME_BITS]] & ALWAYS.end).max(initial=0))


def _rows_of(tree: Tree) -> list[tuple[int, ProviderNode, str]]:
    """Return each inventory as its provider's position, that provider and its class, by node."""
    rows = [(at, e, name) for at, e in enumerate(tree.providers) for name in e.inventories]
    return sorted(rows, key=lambda row: (row[1].numa_node_id or 0, row[0], row[2]))


@functools.lru_cache(maxsize=4096)
def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True) | 1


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
