"""Every host's totals as columns, on which one array operation judges the whole fleet."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.model.search.totals import Room, class_totals_of
from placement.model.search.trees import Tree

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]  # says of each row whether it is meant


class Totals(NamedTuple):
    """The first of the hosts' ClassTotals of one class. A host without it has 0."""

    free: Floats
    free_on_one_numa_node: Floats
    free_on_one_provider: Floats
    capacity: Floats
    capacity_on_one_numa_node: Floats
    capacity_on_one_provider: Floats


class EqualHosts(NamedTuple):
    """Some rows of a HostTable, in runs that each have one fingerprint. Rows ascend in a run."""

    rows: Ints
    starts: Ints  # where each run begins in `rows`
    sizes: Ints

    @classmethod
    def by(cls, prints: Ints, hosts: Mask) -> "EqualHosts":
        """Return the runs of hosts.

        It sorts each row's number with the low bits of its fingerprint above it, which is several
        times as quick as an indirect sort. Should those bits collide, a run is only split.
        """
        rows, bits = hosts.nonzero()[0], len(hosts).bit_length()
        rows = np.sort(prints[rows] << bits | rows) & ((1 << bits) - 1)
        prints, is_edge = prints[rows], np.ones(len(rows) + 1, np.bool_)
        is_edge[1:-1] = prints[1:] != prints[:-1]
        (edges,) = is_edge.nonzero()
        return cls(rows, edges[:-1], edges[1:] - edges[:-1])

    @property
    def firsts(self) -> Ints:
        """The first row of each run, which stands for the others."""
        return self.rows[self.starts]

    def each(self) -> list[Ints]:
        """Return the rows of each run."""
        return np.split(self.rows, self.starts[1:]) if len(self.rows) else []


class SharingTrees(NamedTuple):
    """The trees that have sharing providers, as the ids of their roots."""

    by_aggregate: Mapping[str, Sequence[int]]  # of those providers
    last_changed: Sequence[int] = ()  # a few that were written most recently


class ClassSet(NamedTuple):
    """The classes that a host has, and those of them of which some is free."""

    every: frozenset[str]
    free: frozenset[str]


class ClassSets(NamedTuple):
    distinct: Sequence[ClassSet]
    of_rows: Ints  # each host's, as a position in `distinct`


class Kinds(NamedTuple):
    """Each host's Kind."""

    structure: Floats
    with_aggregates: Floats
    when_empty: Floats
    has_aggregates_below: Floats
    is_marked_disabled: Floats
    is_sharing: Floats


class Pinning(NamedTuple):
    """What only pods ask of each host."""

    is_pinned: Floats  # its totals have the key PINNED
    odd_threads: Floats  # free PCPU that `full_cores_only` withholds, and a kubelet may give
    has_threads: Floats  # PINNED has them by place
    threads: Floats

    def by_place(self, places: int) -> tuple[Floats, Floats]:
        """Return the free CPUs in whole cores, and the others, with a column for each place."""
        padded = np.pad(self.threads, ((0, max(0, 2 * places - len(self.threads))), (0, 0)))
        return padded[: 2 * places : 2], padded[1 : 2 * places : 2]


class Usage(NamedTuple):
    """The last of the hosts' ClassTotals of one class. A host without it has 0."""

    booked: Floats
    usage: Floats
    unlimited_up_to: Floats
    is_fungible: Floats
    is_one_a_place: Floats
    by_place: Floats  # a column for each place, of what is free or else of the capacity


def realigned(old_ids: Ints, ids: Ints, *columns: NDArray[Any]) -> list[NDArray[Any]]:
    """Return copies of the columns with a row for each of `ids`, where a new one has 0."""
    if old_ids is ids:
        return [each.copy() for each in columns]
    _, source, target = np.intersect1d(old_ids, ids, assume_unique=True, return_indices=True)
    found = [np.zeros((*each.shape[:-1], len(ids)), each.dtype) for each in columns]
    for new, old in zip(found, columns, strict=True):
        new[..., target] = old[..., source]
    return found


@dataclass(frozen=True, slots=True)
class HostTable:
    """The fleet on one snapshot: a row for each tree, in the order of the roots' ids."""

    root_ids: Ints
    revisions: Ints
    fingerprints: Ints
    totals: Mapping[str, Totals]  # of the classes that the request asks for
    sharing: SharingTrees
    reader: object = None  # which keeps the columns from being written while it exists

    def __len__(self) -> int:
        return len(self.root_ids)

    def among(self, root_ids: Collection[int] | Ints) -> Mask:
        found = np.zeros(len(self), np.bool_)
        if len(root_ids) and len(self):
            ids = root_ids if isinstance(root_ids, np.ndarray) else np.fromiter(root_ids, np.int64)
            rows = self.root_ids.searchsorted(ids)
            found[rows[self.root_ids.take(rows, mode="clip") == ids]] = True
        return found

    def revisions_of(self, root_ids: Sequence[int] | Ints) -> dict[int, int]:
        """Return the revisions of these trees, which must be in the table, by root id."""
        rows = self.root_ids.searchsorted(root_ids)
        return dict(zip(self.root_ids[rows].tolist(), self.revisions[rows].tolist(), strict=True))

    def changed_since(self, root_ids: Ints, revisions: Ints) -> Ints:
        """Return the ids of the trees that are new, gone or at another revision."""
        if root_ids is self.root_ids:
            return root_ids[np.flatnonzero(revisions != self.revisions)]
        both, old, new = np.intersect1d(root_ids, self.root_ids, True, return_indices=True)
        same = both[revisions[old] == self.revisions[new]]
        return np.setdiff1d(np.union1d(root_ids, self.root_ids), same, assume_unique=True)

    def with_room(self, needs: Mapping[str, Room]) -> Mask:
        """Return the hosts that have at least this much free of each class."""
        found = np.ones(len(self), np.bool_)
        for name, need in needs.items():
            for free, amount, narrower in zip(
                self.totals[name], need, (*need[1:], 0), strict=False
            ):
                if amount > narrower:  # or the next check implies this one
                    found &= free >= amount
        return found

    def most_copies(self, needs: Mapping[str, Room], at_most: int) -> Floats:
        """Return an upper bound on how many times each host holds the needs, from sums alone."""
        most = np.full(len(self), float(at_most))
        for name, need in needs.items():
            most = np.minimum(most, np.floor(self.totals[name].free / need.in_all))
        return most

    def fractions_free(self, needs: Mapping[str, Room]) -> Floats:
        """Return the share of capacity that the needs leave free, averaged over their classes."""
        sums = np.zeros(len(self))
        for name, need in needs.items():
            own = self.totals[name]
            sums += (own.free - need.in_all) / np.maximum(own.capacity, 1)
        return sums / max(1, len(needs))

    def equal_hosts(self, hosts: Mask) -> EqualHosts:
        return EqualHosts.by(self.fingerprints, hosts)

    def singling_out(self, root_ids: Collection[int]) -> "HostTable":
        """Return a table in which these hosts are equal to no other."""
        if not root_ids:
            return self
        prints = np.where(self.among(root_ids), self.root_ids, self.fingerprints)
        return dataclasses.replace(self, fingerprints=prints)

    def with_trees(self, trees: Mapping[int, Tree]) -> "HostTable":
        """Return a table in which some hosts are as given, by root id, and equal to no other."""
        if not trees:
            return self
        rows = self.root_ids.searchsorted(list(trees))
        given, totals = [class_totals_of(each) for each in trees.values()], {}
        for name, stored in self.totals.items():
            columns, size = np.array(stored), len(stored)
            columns[:, rows] = np.array([each.get(name, [0] * size)[:size] for each in given]).T
            totals[name] = Totals(*columns)
        return dataclasses.replace(self.singling_out(trees), totals=totals)

    def with_more_free(self, name: str, more: Floats) -> "HostTable":
        """Return a table in which the hosts may have so much more of a class free, anywhere."""
        own = self.totals[name]
        totals = Totals._make((*(each + more for each in own[:3]), *own[3:]))
        return dataclasses.replace(self, totals={**self.totals, name: totals})

    def when_empty(self) -> "HostTable":
        """Return a table in which all capacity is free."""
        totals = {name: Totals(*each[3:], *each[3:]) for name, each in self.totals.items()}
        return dataclasses.replace(self, totals=totals)
