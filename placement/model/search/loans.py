"""What preemptible claims have of one class, as arrays that judge the whole fleet at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from placement.model.search.host_table import Ints, Mask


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
        found = cls(*np.array([*numbers, gangs, gangs], np.int64))
        return found.at(np.lexsort((-found.amounts, found.bins)))._counted()

    def at(self, rows: Ints | Mask) -> "Loans":
        return Loans._make(each[rows] for each in self)

    def updated(self, root_ids: Ints, newer: "Loans") -> "Loans":
        """Return the loans without these trees, and with all that `newer` has."""
        is_old = np.isin(self.root_ids, root_ids)
        if not (is_old.any() or len(newer.bins)):
            return self
        found = Loans._make(map(np.append, self.at(~is_old), newer))
        return found._counted() if self.gangs[is_old].any() or newer.gangs.any() else found

    def _counted(self) -> "Loans":
        (rows,), sizes = self.gangs.nonzero(), np.ones_like(self.gangs)
        _, which = np.unique(self.gangs[rows], return_inverse=True)
        _, members = np.unique(self.consumer_ids[rows], return_index=True)
        sizes[rows] = np.bincount(which[members])[which]
        return self._replace(gang_sizes=sizes)
