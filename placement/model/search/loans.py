"""What preemptible claims have of one class, as arrays that judge the whole fleet at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from placement.model.search.host_table import Ints


class Loans(NamedTuple):
    """A row for each claim in each *bin*, which is a tree or else a provider.

    The rows of a bin lie together, the largest amount first.
    """

    root_ids: Ints
    bins: Ints
    consumer_ids: Ints
    amounts: Ints
    slacks: Ints  # what is neither allocated nor booked of a provider's inventory
    gangs: Ints  # a hash of the claim's gang, or 0
    gang_sizes: Ints  # or 1

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]]) -> "Loans":
        """Return rows that have the first five columns, and then the uuid of a gang or None."""
        *numbers, uuids = zip(*rows, strict=True) if rows else [()] * 6
        gangs = [hash(each) if each else 0 for each in uuids]
        columns = np.array([*numbers, gangs, np.ones(len(gangs), np.int64)], np.int64)
        found = cls(*columns)
        found = cls(*columns.take(np.lexsort((-found.amounts, found.bins)), 1))
        found._count(np.flatnonzero(found.gangs))
        return found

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
