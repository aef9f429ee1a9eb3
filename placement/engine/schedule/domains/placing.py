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
from placement.engine.schedule.domains.supplies import Supplies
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
    """Return how many consumers the rules allow, planning at most so many sets of alike hosts."""
    limits, domains = DomainLimits(rules), rules.domains.at(rules.within)
    known = Capacities(fleet, state, hosts, bool(rules.apart), MOST_COUNTED + 1)
    supplies = Supplies(fleet, state, hosts)
    supplies.bound(limits)
    while (left := most_sets - known.planned_count) > 0:
        if not known.plan(domains == limits.held_within(known.hoped).argmax(), left):
            break
    least = limits.most(supplies.surely_served(limits, known.least))
    return Count(min(least, MOST_COUNTED), limits.most(known.most))


class _Search:
    """Each try that falls short plans more hosts or lowers a limit, so the tries come to an end."""

    def __init__(
        self, fleet: Fleet, rules: DomainRules, ranking_of: RankingOf, hosts: Mask, count: int
    ) -> None:
        self._fleet, self._rules, self._domains = fleet, rules, rules.domains
        self._ranking_of, self._hosts, self._count = ranking_of, hosts, count
        self._whole = ranking_of(hosts)
        self._state, self._budget = self._whole.state, self._whole.state.budget
        self._known = Capacities(fleet, self._state, hosts, bool(rules.apart), count)
        self._proven, self._guessed = DomainLimits(rules), DomainLimits(rules)  # maybe too low
        self._allotter = Allotter(self._guessed, self._whole, self._known.room)
        self._knows_supplies = False

    def run(self) -> Placed:
        """Return the plans of the first allotment that holds as many as it promises."""
        while True:
            most, target = self._aim()
            bound = self._proven.most(self._known.most)
            if target < self._count and (bound >= self._count or not self._rules.binds):
                if found := self._decide():
                    return found
            elif not target:
                return self._whole, []
            elif found := self._try(self._allotter.allot(most, target), target):
                found[0].most_that_fit = bound
                return found

    def _aim(self) -> tuple[Ints, int]:
        """Return what each host is taken to hold, and how many of the consumers then fit."""
        known, limits, count = self._known, self._guessed, self._count
        if limits.most(known.hoped) < count <= limits.most(known.most):
            known.settle()
        hoped = min(limits.most(known.hoped), count)
        if self._budget.allowance.left <= 0 and (sure := min(limits.most(known.least), count)):
            # The planned hosts will do, unless only others can tell whether the gang fits.
            return (known.hoped, hoped) if sure < hoped == count else (known.least, sure)
        return known.hoped, hoped

    def _decide(self) -> Placed | None:
        """Return the gang on any hosts of the roomiest domain, or None after lowering its limit."""
        rules, number = self._rules, int(self._proven.held_within(self._known.most).argmax())
        ranking = self._ranking_of(self._hosts & (self._domains.at(rules.within) == number))
        plans = gangs.place(ranking, self._count)
        if not rules.binds or (len(plans) == self._count and not rules.has_shares):
            return ranking, plans
        if len(plans) == self._count:
            raise LimitExceeded(
                "It is too hard to tell whether the hosts' sharing providers can serve the gang "
                "under its rules; name a smaller domain",
                "search_budget",
                self._budget.limit,
            )
        for each in self._proven, self._guessed:
            each.lower(rules.within, number, ranking.most_that_fit)
        return None

    def _try(self, allotment: Allotment, count: int) -> Placed | None:
        """Return plans for `count` consumers, or else None after learning why they do not fit."""
        shares = allotment.shares
        parts = self._domains.at(max(shares)) if shares else None
        ranking = self._ranking_of(allotment.hosts, parts)
        plans = self._in_turn(ranking, shares, count)
        if len(plans) < count:
            self._budget.allowance.left -= _STEPS_FOR_A_TRY + STEPS_FOR_A_HOST * len(plans)
            if self._learn(allotment):
                return None
            plans = self._repacked(ranking, plans, shares, count)
        if len(plans) == count:
            return ranking, plans
        self._guess(allotment, plans)
        return None

    def _learn(self, allotment: Allotment) -> bool:
        """Find out more of what the allotment's hosts hold. Return False if all was known."""
        if not self._knows_supplies:
            self._knows_supplies, supplies = True, Supplies(self._fleet, self._state, self._hosts)
            if supplies.bound(self._proven, self._guessed):
                return True
        if is_new := self._known.plan(allotment.hosts):
            # Planning as many others again keeps the number of tries logarithmic.
            self._known.plan(self._hosts, self._known.planned_count)
        return is_new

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
            return int(self._known.least[self._fleet.table.root_ids.searchsorted(root_id)])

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

    def _guess(self, allotment: Allotment, plans: list[RankedPlan]) -> None:
        """Limit domains to what they have got, as they compete for a sharing provider.

        The next try keeps those that have got any, and so has less to find elsewhere.
        """
        tree, shares = self._domains.tree, allotment.shares
        by_leaf = self._domains.hosts_by_leaf([each.rank.root_id for each in plans])
        got = tree.sums(by_leaf, depth := min(shares, default=tree.depths[-1]))
        numbers = np.unique(self._domains.at(depth)[allotment.hosts])
        if shares:
            numbers = numbers[got[numbers] < shares[depth][numbers]]
        self._guessed.lower(depth, numbers, got[numbers])
        self._allotter.kept = by_leaf > 0
