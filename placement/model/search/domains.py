"""The topology as arrays, on which one operation sums up the hosts of every domain.

The domains of a level are numbered in the map's order, so those of one parent are consecutive. A
*leaf* is a domain of the lowest level. The last number of each level stands for no domain.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from placement.model.descriptions.topology import lineage, no_such_domain
from placement.model.errors import UnknownName
from placement.model.search.host_table import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class DomainTree:
    """The domains, without their hosts. A level's *depth* is its position in `levels`."""

    levels: Sequence[str]
    names: Sequence[Sequence[str | None]]  # by depth and number
    of_leaves: Sequence[Ints]  # by depth, the domain that each leaf lies in

    @classmethod
    def of(cls, levels: Sequence[str], leaves: Sequence[str]) -> "DomainTree":
        """Return the tree of these leaves. Siblings keep the order in which they first appear."""
        seen: dict[str, int] = {}
        lineages = [tuple(lineage(each)) for each in leaves]
        lineages.sort(key=lambda own: [seen.setdefault(each, len(seen)) for each in own])
        names, of_leaves = [], []
        for column in zip(*lineages, [None] * len(levels), strict=True):
            numbers = {name: at for at, name in enumerate(dict.fromkeys(column))}
            names.append(list(numbers))
            of_leaves.append(np.array([numbers[each] for each in column]))
        return cls(levels, names, of_leaves)

    @functools.cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """The depth and the number of each domain, by its name."""
        every = enumerate(self.names)
        return {name: (depth, at) for depth, own in every for at, name in enumerate(own) if name}

    @property
    def nowhere(self) -> int:
        """The leaf of the hosts that are in no domain."""
        return len(self.names[-1]) - 1

    def depth_of(self, level: str, key: str) -> int:
        """Return a level's depth, or raise UnknownName for the field `key`."""
        if level not in self.levels:
            raise UnknownName("level", [level], key, f"The levels are {', '.join(self.levels)}.")
        return self.levels.index(level)

    def leaves_of(self, domain: str) -> Mask:
        """Return the leaves in a domain of any level, or raise UnknownName."""
        if domain not in self.places:
            raise no_such_domain(domain, filter(None, self.names[-1]))
        depth, number = self.places[domain]
        found: Mask = self.of_leaves[depth] == number
        return found

    def sums(self, by_leaf: Ints | Mask, depth: int) -> Ints:
        """Return the sum of the leaves' numbers in each domain of a level."""
        return np.bincount(self.of_leaves[depth], by_leaf).astype(np.int64)

    def sums_around(self, by_leaf: Ints | Mask, depth: int) -> Ints:
        """Return for each leaf the sum in its domain of a level."""
        return self.sums(by_leaf, depth)[self.of_leaves[depth]]


class DomainMap(NamedTuple):
    """Where the hosts of a HostTable lie."""

    tree: DomainTree
    root_ids: Ints
    leaves: Ints  # of each row

    def by_leaf(self, by_row: Floats | Ints | Mask) -> Ints:
        """Return the sum of the rows' whole numbers in each leaf."""
        return np.bincount(self.leaves, by_row, self.tree.nowhere + 1).astype(np.int64)

    def leaf_of(self, root_id: int) -> int:
        return int(self.leaves[self.root_ids.searchsorted(root_id)])

    def name_of(self, root_id: int) -> str | None:
        """Return a host's lowest domain, if it is in one."""
        return self.tree.names[-1][self.leaf_of(root_id)]
