"""Which hosts a gang gets, by what each holds. The ranking then chooses among them."""

from typing import NamedTuple

import numpy as np

from placement.engine.schedule.domains.fewest import Leaves, fewest
from placement.engine.schedule.domains.limits import DomainLimits
from placement.engine.schedule.ranking import Ranking
from placement.model.search.host_table import Floats, Ints, Mask


class Allotment(NamedTuple):
    hosts: Mask
    shares: dict[int, Ints]  # by depth from the top, the most consumers that each domain gets


class Allotter:
    def __init__(self, limits: DomainLimits, ranking: Ranking, room: Ints) -> None:
        """`ranking` is of all the hosts, and `room` how many consumers each has room for."""
        self._limits, self._rules, self._domains = limits, limits.rules, limits.rules.domains
        self._tree, self._room = limits.tree, self._domains.by_leaf(room)
        self._strategy, reuse = ranking.state.strategy, ranking.state.reuse
        self._costs = ranking.bounds.sort_key()
        # A project's other bookings would scatter the gang, so only its quota may insist on them.
        self._precedence = ranking.bounds.precedence(with_standing=not reuse or reuse.is_needed)
        self.kept = np.zeros_like(self._rules.members)  # leaves that count as taken anyway

    def allot(self, most: Ints, count: int) -> Allotment:
        """Return the allotment for `count` consumers, which must fit if each host holds `most`."""
        rules, tree = self._rules, self._tree
        most, ahead = self._foremost(most, self._precedence, count)
        in_use = rules.members | self.kept | self._with_most(self._domains.by_leaf(ahead), count)
        # Slices that are dealt out in turn could be too many for a provider that domains share.
        if self._strategy.fullest_first or (rules.slices and self._limits.has_learned):
            amounts = self._packed(most, in_use, count)
            chosen, slices = in_use | (amounts > 0), tree.sums(amounts, rules.slices)
            chosen &= tree.sums_around(amounts, rules.within) > 0
        else:
            chosen, slices = self._spread(self._leaves(most, in_use), count)
        shares = {}
        if rules.is_sliced:
            shares[rules.slices] = slices
            chosen &= slices[tree.of_leaves[rules.slices]] > 0
        if rules.apart:
            shares[rules.apart] = np.ones(len(tree.names[rules.apart]), np.int64)
        return Allotment(chosen[self._domains.leaves] & (most > 0), shares)

    def _foremost(self, most: Ints, order: Ints | None, count: int) -> tuple[Ints, Ints]:
        """Return what the first hosts in an order hold, up to those with which there are enough.

        It also returns that for the hosts before those last ones, all of which are needed. Under
        `within`, only the domains are left that hold the most on the first hosts.
        """
        is_best = self._limits.held_within(most) >= count
        own, ahead, within = most, np.zeros_like(most), self._rules.within
        for last in () if order is None else np.unique(order[most > 0]):
            by_leaf = self._domains.by_leaf(own := most * (order <= last))
            if (is_enough := is_best & (self._limits.held(by_leaf)[within] >= count)).any():
                is_best = is_enough
                break
            held = np.minimum(self._limits.held(by_leaf, in_slices=False)[within], count)
            is_best &= held == held[is_best].max()
            ahead = own
        inside = is_best[self._domains.at(within)]
        return own * inside, ahead * inside

    def _with_most(self, ahead: Ints, count: int) -> Mask:
        """Return the leaves that have any of the first hosts.

        Where those are in more domains than there are slices, it is those with the most.
        """
        rules = self._rules
        if rules.step > 1:
            sums = np.minimum(self._tree.sums(ahead, rules.slices), rules.step)
            fewest_ahead = np.sort(sums)[-(count // rules.step) :][0]
            ahead = ahead * (sums >= fewest_ahead)[self._tree.of_leaves[rules.slices]]
        return ahead > 0

    def _packed(self, most: Ints, in_use: Mask, count: int) -> Ints:
        """Return each leaf's consumers in the fewest domains, and then in the strategy's low tiers.

        Hosts in no domain are used only if the others of those tiers are too few.
        """
        tree, nowhere = self._tree, self._tree.nowhere

        def amounts_on(some: Ints) -> Ints:
            leaves = self._leaves(some, in_use.copy())
            if (outside := leaves.most[nowhere]) and not in_use[nowhere]:
                leaves.most[nowhere] = 0
                if self._limits.held(leaves.most)[0][0] < count:
                    leaves.most[nowhere], leaves.in_use[nowhere] = outside, True
            return fewest(self._limits, leaves, count)

        def new_domains(amounts: Ints) -> list[int]:
            return [len(np.unique(each[in_use | (amounts > 0)])) for each in tree.of_leaves]

        tiers = self._strategy.tiers
        if tiers is None or not (tiers[most > 0] > tiers[most > 0].min()).any():
            return amounts_on(most)
        low = amounts_on(self._foremost(most, tiers, count)[0])
        return low if low[nowhere] else min(low, amounts_on(most), key=new_domains)

    def _spread(self, leaves: Leaves, count: int) -> tuple[Mask, Ints]:
        """Return the leaves of the domain with the best host, and its slices dealt out in turn."""
        rules, tree, held = self._rules, self._tree, self._limits.held(leaves.most)
        inside = tree.of_leaves[rules.within] == self._best_first(leaves, rules.within)[0]
        leaves = leaves._replace(most=leaves.most * inside)
        order = self._best_first(leaves, rules.slices)
        turns = np.minimum(held[rules.slices][order], count) // rules.step
        rounds = np.arange(turns.sum()) - np.repeat(turns.cumsum() - turns, turns)
        dealt = np.repeat(order, turns)[rounds.argsort(kind="stable")[: count // rules.step]]
        return inside, np.bincount(dealt, minlength=len(held[rules.slices])) * rules.step

    def _best_first(self, leaves: Leaves, depth: int) -> Ints:
        """Return the domains of a level that hold any, by their best host and then by room."""
        tree, (useful,) = self._tree, leaves.most.nonzero()
        keys = -tree.sums_around(leaves.room, depth), leaves.costs
        numbers = tree.of_leaves[depth][useful[np.lexsort([each[useful] for each in keys])]]
        return numbers[np.sort(np.unique(numbers, return_index=True)[1])]

    def _leaves(self, most: Ints, in_use: Mask) -> Leaves:
        (rows,) = most.nonzero()
        costs: Floats = np.full(len(in_use), np.inf)
        np.minimum.at(costs, self._domains.leaves[rows], self._costs[rows])
        return Leaves(self._domains.by_leaf(most), self._room, costs, in_use)
