"""The topology as arrays, on which one operation sums up the hosts of every domain.

The *depth* of the top level is 1, and depth 0 has the whole fleet as its one domain. The domains of
a level are numbered in the map's order, so those of one parent are consecutive. A *leaf* is a
domain of the lowest level. The last number of each level stands for no domain.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from placement.model.descriptions.topology import lineage, no_such_domain
from placement.model.errors import UnknownName
from placement.model.search.host_table import EqualHosts, Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class DomainTree:
    """The domains, without their hosts."""

    levels: Sequence[str]
    names: Sequence[Sequence[str | None]]  # by depth and number
    of_leaves: Sequence[Ints]  # by depth, the domain that each leaf lies in

    @classmethod
    def of(cls, levels: Sequence[str], leaves: Sequence[str]) -> "DomainTree":
        """Return the tree of these leaves. Siblings keep the order in which they first appear."""
        seen: dict[str, int] = {}
        lineages = [tuple(lineage(each)) for each in leaves]
        lineages.sort(key=lambda own: [seen.setdefault(each, len(seen)) for each in own])
        names: list[list[str | None]] = [[None]]
        of_leaves = [np.zeros(len(lineages) + 1, np.int64)]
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

    @functools.cached_property
    def parents(self) -> list[Ints]:
        """By depth, the domain above each. The whole fleet is its own parent."""
        pairs = itertools.pairwise([self.of_leaves[0], *self.of_leaves])
        return [above[np.unique(own, return_index=True)[1]] for above, own in pairs]

    @property
    def depths(self) -> range:
        return range(len(self.names))

    @property
    def nowhere(self) -> int:
        """The leaf of the hosts that are in no domain."""
        return len(self.names[-1]) - 1

    def depth_of(self, level: str, key: str) -> int:
        """Return a level's depth, or raise UnknownName for the field `key`."""
        if level not in self.levels:
            raise UnknownName("level", [level], key, f"The levels are {', '.join(self.levels)}.")
        return self.levels.index(level) + 1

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

    def hosts_by_leaf(self, root_ids: Sequence[int]) -> Ints:
        """Return how many of the root ids, which may repeat, are of hosts in each leaf."""
        leaves = self.leaves[self.root_ids.searchsorted(root_ids)]
        return np.bincount(leaves, minlength=self.tree.nowhere + 1)

    def at(self, depth: int) -> Ints:
        """Return the domain of a level that each row lies in."""
        return self.tree.of_leaves[depth][self.leaves]

    def rows_by_domain(self, depth: int, hosts: Mask) -> dict[str, Ints]:
        """Return the rows of the hosts in each domain of a level that has any, by its name."""
        runs, names = EqualHosts.by(numbers := self.at(depth), hosts), self.tree.names[depth]
        found = zip(numbers[runs.firsts], runs.each(), strict=True)
        return {name: rows for number, rows in found if (name := names[number])}

    def number_of(self, root_id: int, depth: int) -> int:
        return int(self.tree.of_leaves[depth][self.leaf_of(root_id)])

    def name_of(self, root_id: int, depth: int = -1) -> str | None:
        """Return a host's domain of a level, by default the lowest, if it is in one."""
        return self.tree.names[depth][self.number_of(root_id, depth)]
