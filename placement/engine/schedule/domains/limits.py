"""How many consumers each domain holds, given its hosts, the rules, and what has been learned."""

import sys

import numpy as np

from placement.model.search.domain_rules import DomainRules
from placement.model.search.host_table import Ints


class DomainLimits:
    """The most consumers that each domain may get, whatever its hosts hold."""

    def __init__(self, rules: DomainRules) -> None:
        self.rules, self.tree = rules, rules.domains.tree
        self._limits = [np.full(len(names), sys.maxsize) for names in self.tree.names]
        self.has_learned = False
        if rules.apart:
            self._limits[rules.apart][:] = 1
        if rules.lacking is not None:
            self._limits[rules.slices][:] = rules.lacking
        self._pass_down()

    def lower(self, depth: int, numbers: Ints | int, most: Ints | int) -> None:
        self._limits[depth][numbers] = np.minimum(self._limits[depth][numbers], most)
        self.has_learned = True
        self._pass_down()

    def _pass_down(self) -> None:
        """Let no domain hold more than the one above it."""
        for depth in self.tree.depths[1:]:
            above = self._limits[depth - 1][self.tree.parents[depth]]
            np.minimum(self._limits[depth], above, out=self._limits[depth])

    def held(self, by_leaf: Ints, *, in_slices: bool = True) -> list[Ints]:
        """Return what each domain holds, by depth, if the hosts of each leaf hold so many."""
        found, rules = [], self.rules
        for depth in reversed(self.tree.depths):
            own = np.minimum(by_leaf, self._limits[depth])
            found.append(own - own % rules.step if in_slices and depth <= rules.slices else own)
            by_leaf = np.bincount(self.tree.parents[depth], found[-1]).astype(np.int64)
        return found[::-1]

    def held_within(self, by_row: Ints) -> Ints:
        """Return what each domain holds of those of which one must hold the whole gang."""
        return self.held(self.rules.domains.by_leaf(by_row))[self.rules.within]

    def most(self, by_row: Ints) -> int:
        """Return the largest gang that the rules allow, if each host holds so many."""
        return int(self.held_within(by_row).max())
