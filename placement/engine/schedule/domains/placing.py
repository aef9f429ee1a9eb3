"""Placing a gang in the domains that are allotted to it, and counting what the rules allow."""

import itertools
from collections import defaultdict
from typing import Protocol

import numpy as np

from placement.engine.budget import STEPS_FOR_A_HOST
from placement.engine.schedule import gangs
from placement.engine.schedule.domains.allotments import Allotment, Allotter
from placement.engine.schedule.domains.capacities import Capacities, Fleet
from placement.engine.schedule.domains.limits import DomainLimits
from placement.engine.schedule.gangs import Placed
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import LimitExceeded
from placement.model.requests.scheduling import MOST_COUNTED, Count
from placement.model.search.domain_rules import DomainRules
from placement.model.search.host_table import Ints, Mask

_STEPS_FOR_A_TRY = 16 * STEPS_FOR_A_HOST  # on some hosts, beside those for its plans


class RankingOf(Protocol):
    def __call__(self, some: Mask, parts: Ints | None = None) -> Ranking:
        """Return a new ranking of some hosts, as `RankBounds` takes them."""


def place(
    fleet: Fleet, rules: DomainRules, ranking_of: RankingOf, hosts: Mask, count: int
) -> Placed:
    """Return what `gangs.place` does, under the rules and in as few domains as the strategy asks.

    If not even one slice fits, the plans are for as much of one as does.
    """
    found = _Search(fleet, rules, ranking_of, hosts, count).run()
    if found[1] or rules.step == 1:
        return found
    return place(fleet, rules.for_one_slice(), ranking_of, hosts, rules.step)


def how_many(
    fleet: Fleet, rules: DomainRules, state: ScheduleState, hosts: Mask, most_sets: int
) -> Count:
    """Return how many consumers the rules allow, planning at most so many sets of alike hosts.

    Where a sharing provider may be too small for them all, it finds only an upper bound.
    """
    limits, domains = DomainLimits(rules), rules.domains.at(rules.within)
    known = Capacities(fleet, state, hosts, bool(rules.apart), MOST_COUNTED + 1)
    while (left := most_sets - known.planned_count) > 0:
        if not known.plan(domains == limits.held_within(known.hoped).argmax(), left):
            break
    least = min(limits.most(known.least), MOST_COUNTED)
    return Count(least if least <= known.fewest_served else 0, limits.most(known.most))


class _Search:
    def __init__(
        self, fleet: Fleet, rules: DomainRules, ranking_of: RankingOf, hosts: Mask, count: int
    ) -> None:
        self._rules, self._domains, self._ranking_of = rules, rules.domains, ranking_of
        self._hosts, self._count, self._whole = hosts, count, ranking_of(hosts)
        state = self._whole.state
        self._budget, self._root_ids = state.budget, fleet.table.root_ids
        self._known = Capacities(fleet, state, hosts, bool(rules.apart), count)
        # The second also has guesses, which may be too low.
        self._proven, self._limits = DomainLimits(rules), DomainLimits(rules)
        self._allotter = Allotter(
            self._limits, self._whole.bounds, state.strategy, self._known.room
        )
        self._tried: set[tuple[int, int]] = set()  # domains by themselves, as depth and number
        self._loose: Placed | None = None  # which obeys the rules, in whatever domains

    def run(self) -> Placed:
        """Return the first allotment's plans that are as many as it promises."""
        while True:
            most, target = self._aim()
            is_spent = self._budget.allowance.left <= 0
            if self._loose and (target < self._count or is_spent):
                return self._loose
            if target < self._count and not self._rules.binds:
                return self._whole, gangs.place(self._whole, self._count)
            bound = self._proven.most(self._known.most)
            if target < self._count <= bound:
                raise LimitExceeded(
                    "It is too hard to tell whether the hosts' sharing providers can serve the "
                    "gang under its rules; name a smaller domain",
                    "search_budget",
                    self._budget.limit,
                )
            if not target:
                return self._whole, []
            if found := self._try(self._allotter.allot(most, target), target):
                found[0].most_that_fit = bound
                return found

    def _aim(self) -> tuple[Ints, int]:
        """Return what each host is taken to hold, and how many of the consumers then fit.

        Once the allowance is spent it keeps to the planned hosts, unless others may decide.
        """
        known, limits, count = self._known, self._limits, self._count
        if limits.most(known.hoped) < count <= limits.most(known.most):
            known.settle()
        hoped = min(limits.most(known.hoped), count)
        sure = min(limits.most(known.least), count) if self._budget.allowance.left <= 0 else 0
        return (
            (known.least, sure)
            if sure == count or 0 < sure <= hoped < count
            else (known.hoped, hoped)
        )

    def _try(self, allotment: Allotment, count: int) -> Placed | None:
        """Return plans for `count` consumers, or else None after learning why they do not fit."""
        known, shares = self._known, allotment.shares
        parts = self._domains.at(max(shares)) if shares else None
        ranking = self._ranking_of(allotment.hosts, parts)
        plans = self._in_turn(ranking, shares, count)
        if len(plans) < count:
            self._budget.allowance.left -= _STEPS_FOR_A_TRY + STEPS_FOR_A_HOST * len(plans)
            if known.plan(allotment.hosts):
                # Planning as many others again keeps the number of tries logarithmic.
                known.plan(self._hosts, known.planned_count)
                return None
            plans = self._repacked(ranking, plans, shares, count)
        if len(plans) == count:
            return ranking, plans
        if not self._learn_of_sharing(allotment):
            self._guess(allotment, plans)
        return None

    def _in_turn(self, ranking: Ranking, shares: dict[int, Ints], count: int) -> list[RankedPlan]:
        """Return what `gangs.place_in_turn` does, closing each domain that has got its share."""
        left, plans = {depth: own.copy() for depth, own in shares.items()}, []
        domains = {depth: self._domains.at(depth) for depth in shares}
        for ranked in itertools.islice(gangs.each_in_turn(ranking), count):
            plans.append(ranked)
            for depth, own in left.items():
                own[number := self._domains.number_of(ranked.rank.root_id, depth)] -= 1
                if not own[number]:
                    ranking.close(domains[depth] == number)
        return plans

    def _repacked(
        self, ranking: Ranking, plans: list[RankedPlan], shares: dict[int, Ints], count: int
    ) -> list[RankedPlan]:
        """Return more plans, by planning those of a host together, within the domains' shares."""

        def most_on(root_id: int) -> int:
            return int(self._known.least[self._root_ids.searchsorted(root_id)])

        if self._rules.apart or not plans:
            return plans
        if not shares:
            return gangs.repack(ranking, plans, count, most_on)
        by_domain, depth = defaultdict(list), self._rules.slices
        for each in plans:
            by_domain[self._domains.number_of(each.rank.root_id, depth)].append(each)
        return [
            each
            for number, own in by_domain.items()
            for each in gangs.repack_hosts(ranking, own, int(shares[depth][number]), most_on)
        ]

    def _learn_of_sharing(self, allotment: Allotment) -> bool:
        """Return whether a domain of the allotment is found to hold less than its hosts in sum.

        It places the gang in each by itself, from the top down.
        """
        rules, is_new = self._rules, False
        for depth in self._domains.tree.depths[: rules.apart or None]:
            held = self._proven.held(self._domains.by_leaf(self._known.most))[depth]
            domains = self._domains.at(depth)
            for number in np.unique(domains[allotment.hosts]).tolist():
                if (depth, number) in self._tried:
                    continue
                self._tried.add((depth, number))
                ranking = self._ranking_of(self._hosts & (domains == number))
                plans = gangs.place(ranking, self._count)
                self._budget.allowance.left -= _STEPS_FOR_A_TRY + STEPS_FOR_A_HOST * len(plans)
                if len(plans) == self._count:
                    if depth >= rules.within and not allotment.shares:
                        self._loose = ranking, plans
                elif ranking.most_that_fit < held[number]:
                    self._proven.lower(depth, number, ranking.most_that_fit)
                    self._limits.lower(depth, number, ranking.most_that_fit)
                    is_new = True
            if is_new:
                break
        return is_new

    def _guess(self, allotment: Allotment, plans: list[RankedPlan]) -> None:
        """Limit domains to what they have got, as they share a provider with only some others."""
        depth = min(allotment.shares, default=self._domains.tree.depths[-1])
        got = self._domains.tree.sums(
            self._domains.hosts_by_leaf([each.rank.root_id for each in plans]), depth
        )
        numbers = np.unique(self._domains.at(depth)[allotment.hosts])
        if allotment.shares:
            numbers = numbers[got[numbers] < allotment.shares[depth][numbers]]
        self._limits.lower(depth, numbers, got[numbers])
