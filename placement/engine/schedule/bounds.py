"""Optimistic bounds on every host's rank, from its totals alone and without loading its tree.

They are worked out for the whole fleet at once, in arrays. `ranking` then visits hosts in the order
of their bounds (best-first branch and bound), so it loads only those that could still win.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from placement.engine.numa.host import Taken
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.queries import Group
from placement.model.requests.scheduling import Affinity, TopologyPolicy
from placement.model.search.host_table import EqualHosts, Floats, HostTable, Ints, Mask
from placement.model.search.totals import Room
from placement.model.search.trees import SearchContext, Tree

_SELECTED = 16  # so many sets of equal hosts are picked one by one, before the rest are sorted
_FIRST_BATCH, _LARGEST_BATCH = 64, 1024
_PENALTY = 2  # more than any cost of a strategy
_TIES = 1e-10  # less than any difference between its costs
_ODD = 0x2545F4914F6CDD1D  # by which different fingerprints have different products


class Fleet(Protocol):
    """What is known of the hosts before they are loaded. `db.search.view` implements it."""

    @property
    def table(self) -> HostTable: ...

    @property
    def needs(self) -> Mapping[str, Room]: ...

    @property
    def context(self) -> SearchContext: ...

    def awaiting_maintenance(self) -> Mask | None: ...

    def offers(self, hosts: Mask) -> EqualHosts: ...

    def each_tree(self, rows: Ints) -> Iterator[Tree]: ...

    def alike(self, consumers: int = 1) -> Ints: ...

    def pass_filters(self, rows: Ints) -> Mask: ...


class Bias(NamedTuple):
    """What orders hosts beside the strategy, by row. The lower number is the better."""

    penalties: Ints | None = None  # which outweigh the strategy
    ties: Ints | None = None  # which decide where it finds hosts equal


_NO_BIAS = Bias()


class RankBound(NamedTuple):
    """What the totals of some equal hosts tell of the best rank that they could have."""

    root_ids: Ints  # ascending
    standing: int
    cost: float
    fraction_free: float  # the mean over the requested classes, once one consumer is there
    fraction_each: float  # what each further consumer takes of that
    most_preferred: int
    min_width: int


class RankBounds:
    """The bounds of the hosts that have enough free in sum. Iterating gives the best first.

    For a `same-host` gang, the hosts whose totals are too small for all of it come last, the
    roomiest first. They can only tell how many consumers fit.
    """

    def __init__(
        self,
        fleet: Fleet,
        hosts: Mask,
        state: ScheduleState,
        count: int,
        bias: Bias = _NO_BIAS,
        parts: Ints | None = None,
    ) -> None:
        """Only the `hosts` are ranked, which must be offered and have room.

        Hosts count as equal only if they have the same number in `parts`.
        """
        request = state.request
        self._fleet, self._request, self._count = fleet, request, count
        self._table, self._hosts = fleet.table, hosts
        prefers = any(group.preferred for group in request.groups.values())
        self._preferred = self._most_preferred() if prefers else None
        # What sharing providers give is not the host's to fill, and is not among the needs.
        self._fractions_free = self._table.fractions_free(fleet.needs)
        self._standings, self._prints = self._stand(state)
        if self._standings is not None and count == 1:  # so a costly strategy judges only the best
            hosts = hosts & (self._standings == self._standings.min(where=hosts, initial=1))
        if (penalties := bias.penalties) is not None and count == 1 and hosts.any():
            hosts = hosts & (penalties == penalties[hosts].min())
        self._costs = state.strategy.costs(hosts, self._fractions_free)
        self._added, self._scale = _added_by(bias)
        if self._added is not None:
            self._costs = (self._costs + self._added) / self._scale
        for numbers in (each for each in (*bias, parts) if each is not None):
            self._prints = self._prints * _ODD + numbers
        self._extra_width = self._groups_wider_than_a_node()
        self._ruled_out = np.zeros(len(hosts), np.bool_)
        self.known_to_fit = 0  # on one host. No more hosts are given that could only hold as many.

    def __iter__(self) -> Iterator[RankBound]:
        if self._request.affinity is not Affinity.SAME_HOST:
            yield from map(self._bound, self._in_order(self._hosts, self.sort_key()))
            return
        most = self._table.most_copies(self._fleet.needs, self._count)
        holds_all = most == self._count
        yield from map(self._bound, self._in_order(self._hosts & holds_all, self.sort_key()))
        others = self._in_order(self._hosts & ~holds_all, -most)
        better = itertools.takewhile(lambda rows: most[rows[0]] > self.known_to_fit, others)
        yield from map(self._bound, better)

    def of_tree(self, tree: Tree, taken: Taken) -> RankBound:
        """Return the bound of one host by its tree, less what is `taken`, but with no cost."""
        needs, fractions = self._fleet.needs, 0.0
        for name, need in needs.items():
            own = [(each.id, each.inventories[name]) for each in tree.holders.get(name, ())]
            free = sum([each.free - taken.get((key, name), 0) for key, each in own])
            fractions += (free - need.in_all) / max(1, sum([each.capacity for _, each in own]))
        bound = self._bound(self._table.root_ids.searchsorted([tree.root.id]))
        return bound._replace(cost=0, fraction_free=fractions / max(1, len(needs)))

    def cost_of(self, root_id: int, by_strategy: float) -> float:
        if self._added is None:
            return by_strategy
        added = self._added[self._table.root_ids.searchsorted(root_id)]
        return float(by_strategy + added) / self._scale

    def precedence(self, *, with_standing: bool) -> Ints | None:
        """Return numbers from 0 that sort as the standing, the preferences and the width do."""
        key: Ints | int = 0 if self._extra_width is None else self._extra_width
        if self._preferred is not None:
            unmet = self._preferred.max(initial=0) - self._preferred
            key = key + (len(self._request.groups) + 1) * unmet
        if self._standings is not None and with_standing:
            levels = np.unique(self._standings[self._hosts]).searchsorted(self._standings)
            key = key + (np.max(key, initial=0) + 1) * levels
        return None if isinstance(key, int) else key

    def sort_key(self) -> Floats:
        """Return a number for each host that sorts as the Rank of its bound does."""
        before = self.precedence(with_standing=True)
        # A cost lies between 0 and 1. The best hosts add nothing to it, so it is not rounded.
        return self._costs if before is None else self._costs + 2 * before

    def rule_out(self, root_id: int) -> None:
        """Give no more of the hosts that are alike to one, since they would hold no more."""
        together = self._count if self._request.affinity is Affinity.SAME_HOST else 1
        alike = self._fleet.alike(together)
        self.rule_out_rows(alike == alike[self._table.root_ids.searchsorted(root_id)])

    def rule_out_rows(self, hosts: Mask) -> None:
        """Give no more of some hosts, among which are all their equals."""
        self._ruled_out |= hosts

    def is_ruled_out(self, root_id: int) -> bool:
        return bool(self._ruled_out[self._table.root_ids.searchsorted(root_id)])

    def _in_order(self, hosts: Mask, key: Floats) -> Iterator[Ints]:
        """Yield the rows of each set of equal hosts, by rising `key` and then by their first id.

        Most requests need only the first few, which are found by selection. The rest are sorted,
        and must pass the host filters.
        """
        key = np.where(hosts, key, np.inf)
        for _ in range(_SELECTED):
            if len(key) and self._ruled_out[best := key.argmin()]:
                key[self._ruled_out] = np.inf
                best = key.argmin()
            if not len(key) or key[best] == np.inf:
                return
            (rows,) = (self._prints == self._prints[best]).nonzero()
            rows = rows[hosts[rows]]
            key[rows] = np.inf
            yield rows
        equal = EqualHosts.by(self._prints, (key < np.inf) & ~self._ruled_out)
        firsts = equal.firsts
        order, size = np.lexsort((firsts, key[firsts])), _FIRST_BATCH
        while len(order):
            batch, order, size = order[:size], order[size:], min(4 * size, _LARGEST_BATCH)
            batch = batch[~self._ruled_out[firsts[batch]]]
            for run in batch[self._fleet.pass_filters(firsts[batch])]:
                if not self._ruled_out[firsts[run]]:
                    yield equal.rows[equal.starts[run] :][: equal.sizes[run]]

    def _stand(self, state: ScheduleState) -> tuple[Ints | None, Ints]:
        """Return the hosts' standings unless all are 0, and fingerprints that tell those apart."""
        table, classes = self._table, self._fleet.needs.keys()
        if reuse := state.reuse:
            together = self._count if self._request.affinity is Affinity.SAME_HOST else 1
            prints = table.fingerprints + reuse.hosts(table, classes)
            return -reuse.bounds(table, classes, together), prints
        if (last := self._fleet.awaiting_maintenance()) is None:
            return None, table.fingerprints
        return last.astype(np.int64), np.where(last, ~table.fingerprints, table.fingerprints)

    def _most_preferred(self) -> Ints:
        """Return, for each host, how many pairs of a group and its preferred trait could be met."""
        sets, wishes = self._fleet.offers(self._hosts), Counter(self._request.groups.values())
        counts = [
            sum(times * _could_meet(tree, self._fleet.context, e) for e, times in wishes.items())
            for tree in self._fleet.each_tree(sets.firsts)
        ]
        found = np.zeros(len(self._table), np.int64)
        found[sets.rows] = np.repeat(np.array(counts, np.int64), sets.sizes)
        return found

    def _groups_wider_than_a_node(self) -> Ints | None:
        """Return how many groups cannot lie on one NUMA node of each host, if any may be wider."""
        if self._request.policy not in (TopologyPolicy.BEST_EFFORT, TopologyPolicy.RESTRICTED):
            return None
        counts = np.zeros(len(self._table), np.int64)
        for group in self._request.groups.values():
            own = {name: Room(0, n) for name, n in group.resources if name in self._fleet.needs}
            counts += ~self._table.with_room(own)
        return counts

    def _bound(self, rows: Ints) -> RankBound:
        row, needs = rows[0], self._fleet.needs
        shares = (need.in_all / self._table.totals[n].capacity[row] for n, need in needs.items())
        width = 0 if self._request.policy is TopologyPolicy.NONE else len(self._request.groups)
        return RankBound(
            self._table.root_ids[rows],
            0 if self._standings is None else int(self._standings[row]),
            float(self._costs[row]),
            float(self._fractions_free[row]),
            float(sum(share / len(needs) for share in shares)),
            0 if self._preferred is None else int(self._preferred[row]),
            width if self._extra_width is None else width + int(self._extra_width[row]),
        )


def _added_by(bias: Bias) -> tuple[Floats | None, float]:
    """Return what a bias adds to each cost, and the divisor that keeps the sums below 1."""
    parts, scale = list[Floats](), 1.0
    if bias.penalties is not None:
        parts.append(bias.penalties * np.float64(_PENALTY))
        scale += float(parts[0].max(initial=0))
    if bias.ties is not None:
        parts.append(bias.ties * (_TIES / bias.ties.max(initial=1)))
    return sum(parts[1:], parts[0]) if parts else None, scale


def _could_meet(tree: Tree, context: SearchContext, group: Group) -> int:
    """Return how many preferred traits the root has, or a provider with room in a group's class."""
    lacking, classes = group.preferred - tree.root.traits, group.classes
    for each in (*tree.providers, *context.sharing_providers(tree.aggregates)) if lacking else ():
        if any(own.free for name, own in each.inventories.items() if name in classes):
            lacking -= each.all_traits
    return len(group.preferred) - len(lacking)
