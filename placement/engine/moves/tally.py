"""How many copies of a request the fleet holds under its gang's rules, given each host's count."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from placement.engine.schedule.domains import runs
from placement.model.requests.scheduling import Count
from placement.model.search.domain_rules import DomainRules
from placement.model.search.host_table import EqualHosts, Ints, Mask


class Clusters:
    """Sets of hosts that draw on the same sharing providers, with the copies that those hold."""

    def __init__(self, size: int) -> None:
        self._of_rows = np.zeros(size, np.int64)  # the first has no limit
        self._numbers: dict[Hashable, int] = {None: 0}
        self._limits = [np.iinfo(np.int64).max]

    def add(self, rows: Ints | int, cluster: Hashable, most: int) -> None:
        if cluster not in self._numbers:
            self._numbers[cluster] = len(self._limits)
            self._limits.append(most)
        self._of_rows[rows] = self._numbers[cluster]

    def together(self, counts: Ints, arenas: Ints | int) -> Ints:
        """Return counts whose sum in each cluster is within its limit, in each numbered arena."""
        if (size := len(self._limits)) == 1:
            return counts
        return _capped(counts, self._of_rows + size * arenas, np.array(self._limits)[self._of_rows])

    def each_alone(self, counts: Ints) -> Ints:
        found: Ints = np.minimum(counts, np.array(self._limits)[self._of_rows])
        return found


class Tally:
    """An *arena* is a set of hosts in which the rules let all the copies lie together."""

    def __init__(
        self,
        hosts: Mask,
        on_one_host: bool,
        aggregates: Sequence[Mask],
        rules: DomainRules | None,
        clusters: Clusters,
    ) -> None:
        """One of the `aggregates`, if there are any, must hold all the copies."""
        self._hosts, self._on_one_host, self._clusters = hosts, on_one_host, clusters
        self._aggregates = [hosts & each for each in aggregates] or [hosts]
        self.rules = rules if rules and rules.binds else None
        self.step = rules.step if rules else 1  # of which the copies are a multiple

    def total(self, counts: Ints) -> int:
        return max(self._in_aggregate(counts * each) for each in self._aggregates)

    def places(self, counts: Ints) -> Ints:
        """Return the counts, less what the rules or sharing providers leave no use for."""
        counts, rules = counts * self._hosts, self.rules
        if rules and rules.apart:
            counts = self._clusters.each_alone(counts)
            counts = _capped(counts, rules.domains.at(rules.apart), np.ones_like(counts))
        return self._clusters.together(counts, rules.domains.at(rules.within) if rules else 0)

    def arenas(self) -> Iterator[Ints]:
        """Yield the rows of each."""
        rules = self.rules
        for hosts in self._aggregates:
            if self._on_one_host:
                yield from hosts.nonzero()[0][:, None]
            elif rules and rules.within:
                yield from EqualHosts.by(rules.domains.at(rules.within), hosts).each()
            else:
                yield hosts.nonzero()[0]

    def slices(self, hosts: Mask) -> list[Ints] | None:
        """Return the rows of each domain that holds whole slices, or None if there are none."""
        if not (self.rules and self.rules.is_sliced):
            return None
        return EqualHosts.by(self.rules.domains.at(self.rules.slices), hosts).each()

    def _in_aggregate(self, counts: Ints) -> int:
        rules = self.rules
        if self._on_one_host:
            most = int(self._clusters.each_alone(counts).max(initial=0))
            return rules.allowed_of(Count(most)).at_least if rules else most
        places = self.places(counts)
        if not rules:
            return int(places.sum())
        tree, by_leaf = rules.domains.tree, rules.domains.by_leaf(places)
        if rules.is_sliced:
            sums = tree.sums(by_leaf, rules.slices)
            sums = (
                sums - sums % rules.step
                if rules.lacking is None
                else np.minimum(sums, rules.lacking)
            )
            by_leaf = np.zeros_like(by_leaf)
            by_leaf[np.unique(tree.of_leaves[rules.slices], return_index=True)[1]] = sums
        return int(tree.sums(by_leaf, rules.within).max())


def _capped(counts: Ints, sets: Ints, limits: Ints) -> Ints:
    """Return counts whose sum in each of the numbered sets is within its rows' limit."""
    (rows,) = counts.nonzero()
    rows = rows[sets[rows].argsort(kind="stable")]
    found = np.zeros_like(counts)
    found[rows] = runs.cut(counts[rows], sets[rows], limits[rows])
    return found
