"""What preemptible claims have of one class, as arrays that judge the whole fleet at once."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from placement.model.search.host_table import Ints

_ANY_ROOM = 2**62


class Bin(enum.Enum):
    """What loans are summed by, in the order of the amounts of a `Room`."""

    TREE = enum.auto()
    NUMA_NODE = enum.auto()
    PROVIDER = enum.auto()


class Providers(NamedTuple):
    """Those of some trees, in the order of their ids."""

    ids: Ints
    parent_ids: Ints  # a root's own
    root_ids: Ints
    is_numa_node: Ints
    slacks: Ints  # of the class, or 0

    def nodes(self) -> Ints:
        """Return the position of each one's NUMA node, or else of its root (pointer jumping)."""
        above = self.ids.searchsorted(np.where(self.is_numa_node, self.ids, self.parent_ids))
        while (above[above] != above).any():
            above = above[above]
        return above


class Loans(NamedTuple):
    """A row for each claim in each bin. Those of a bin lie together, the largest amount first."""

    root_ids: Ints
    bins: Ints  # the id of a root, a NUMA node or another provider
    consumer_ids: Ints
    amounts: Ints
    slacks: Ints  # what is neither allocated nor booked there. A tree's totals have its own.
    gangs: Ints  # a hash of the claim's gang, or 0
    gang_sizes: Ints  # or 1

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]]) -> "Loans":
        """Return rows that have the first five columns, and then the uuid of a gang or None."""
        *numbers, uuids = zip(*rows, strict=True) if rows else [()] * 6
        gangs = [hash(each) if each else 0 for each in uuids]
        found = cls(*np.array([*numbers, gangs, np.ones(len(gangs), np.int64)], np.int64))._sorted()
        found._count(np.flatnonzero(found.gangs))
        return found

    def by_numa_node(self, providers: Providers) -> "Loans":
        """Return loans by provider as those by node. What lies on no node is of use to each."""
        nodes, roots = providers.nodes(), providers.ids.searchsorted(providers.root_ids)
        free = np.bincount(nodes, np.maximum(0, providers.slacks), len(nodes))
        is_node = providers.is_numa_node > 0
        slacks = np.where(is_node, free + np.where(is_node, 0, free)[roots], _ANY_ROOM)
        own = nodes[providers.ids.searchsorted(self.bins)]
        pairs = own * (1 + self.consumer_ids.max(initial=0)) + self.consumer_ids
        _, firsts, which = np.unique(pairs, return_index=True, return_inverse=True)
        summed = Loans._make(each[firsts] for each in self)._replace(
            bins=providers.ids[own[firsts]],
            amounts=np.bincount(which, self.amounts).astype(np.int64),
            slacks=np.minimum(slacks[own[firsts]], _ANY_ROOM).astype(np.int64),
        )
        return summed._sorted()

    def _sorted(self) -> "Loans":
        order = np.lexsort((-self.amounts, self.bins))
        return Loans._make(each[order] for each in self)

    def updated(self, root_ids: Ints, newer: "Loans") -> "Loans":
        """Return the loans without these trees, and with all that `newer` has."""
        is_old = np.isin(self.root_ids, root_ids)
        if not (is_old.any() or len(newer.bins)):
            return self
        # Whole runs of rows are copied, which is several times as quick as selecting each.
        edges = np.flatnonzero(np.diff(is_old, prepend=True, append=True)).tolist()
        kept = [*map(slice, edges[::2], edges[1::2])]
        pairs = zip(self, newer, strict=True)
        found = Loans._make(np.concatenate([*(old[e] for e in kept), new]) for old, new in pairs)
        if len(gangs := np.setdiff1d(np.append(self.gangs[is_old], newer.gangs), [0])):
            found._count(np.flatnonzero(np.isin(found.gangs, gangs)))
        return found

    def _count(self, rows: Ints) -> None:
        """Fill in `gang_sizes` of some rows, which are all those of their gangs."""
        _, which = np.unique(self.gangs[rows], return_inverse=True)
        _, members = np.unique(self.consumer_ids[rows], return_index=True)
        self.gang_sizes[rows] = np.bincount(which[members])[which]
