"""One search for the victims whose leaving makes a request fit.

`engine.preemption` proposes them, and the usual search then places the whole request on a snapshot
without them. Only what it has placed is returned.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np

from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.moves.tally import Clusters
from placement.engine.moves.wants import Want
from placement.engine.numa.plan import amounts_of
from placement.engine.preemption import hosts
from placement.engine.preemption.bounds import Sums
from placement.engine.preemption.gangs import Gang
from placement.engine.preemption.lenders import Choice, Lenders, Victims, price, without_needless
from placement.engine.preemption.sharing import Sharing
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import LimitExceeded
from placement.model.holdings.holds import GRACE_MS
from placement.model.requests.scheduling import Affinity, ScheduleRequest, Strategy
from placement.model.search.host_table import Mask
from placement.model.search.loans import Bin
from placement.model.search.trees import Tree
from placement.service.consumer_side.search import choosing, sites
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.preemption.records import Records
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads.preemptible import Member

_TRIED_BEFORE_MAINTENANCE = 16  # hosts, of which one's victims may leave in time
_SEARCHES_TO_SPARE = 32  # victims, for a request that may use sharing providers
_MORE_HOSTS = 256  # than a gang has consumers, among which the usual search is to choose


class Preemption(NamedTuple):
    outcome: Outcome  # which is complete
    victims: Sequence[Member]
    gangs: Set[str]  # of those


class Search:
    def __init__(
        self, fleet: Snapshot, request: ScheduleRequest, view: FleetView, budget: Budget
    ) -> None:
        self._fleet, self._request, self._view, self._budget = fleet, request, view, budget
        # Only whether it fits matters, and not where it would fit best.
        groups = {name: e._replace(preferred=frozenset()) for name, e in request.groups.items()}
        plain = dataclasses.replace(request, groups=groups, strategy=Strategy.PACK)
        self._plain, self._policies = choosing.resolved(plain, view.stats, fleet.settings)
        self._count, self._searches_left = max(1, len(request.consumers)), _SEARCHES_TO_SPARE
        self._records = Records(view, request, next(iter(fleet.ended_holds), ""))
        self._sums = Sums(self._records, view.needs, request.classes)
        self._lenders, self._scarce = self._lenders_beside(view), self._scarce_sharing_trees()

    def cheapest(self) -> list[Preemption]:
        """Return the best, or for a dry run the best hosts'. Those near maintenance come last."""
        view, limit = self._view, 1 if self._request.consumers else self._request.limit
        able = view.able()
        longest = view.stats.now + 1000 * self._fleet.settings.limits.max_preemptible_ttl
        closing = able & view.table.among(view.stats.withheld_until(longest + GRACE_MS))
        found = [*itertools.islice(self._each(able & ~closing, limit), limit)]
        if found or not closing.any():
            return found
        more = self._each(able, limit + _TRIED_BEFORE_MAINTENANCE)
        return [*itertools.islice(filter(self._is_in_time, more), limit)]

    def _is_in_time(self, found: Preemption) -> bool:
        ready_at = max(each.expires_at for each in found.victims)
        closed = self._view.stats.withheld_until(ready_at + GRACE_MS).tolist()
        return all(each.plan.root_ids.isdisjoint(closed) for each in found.outcome.ranked_plans)

    def _each(self, able: Mask, limit: int) -> Iterator[Preemption]:
        """Yield some choices that the usual search confirms, cheapest first and one for a host."""
        choices = self._choices(able, limit, ())
        if self._scarce:
            with suppress(LimitExceeded) if choices else nullcontext():
                choices += self._choices(able, limit, self._scarce)
        taken = set[int]()

        def last_resort() -> Iterator[Choice]:
            if choices and not (taken or self._lies_on_one_host):
                yield from self._by_one_layout(able, choices[-1].rows)

        choices.sort(key=lambda each: price(each.victims))
        for choice in itertools.chain(choices, last_resort()):
            if choice.rows <= taken:
                continue
            victims, rows = self._spared(choice, able) if self._view.stats.shared else choice
            if (outcome := self._placed(victims, rows)).is_complete:
                taken |= rows
                gangs = {each.uuid for each in victims if each.is_gang}
                yield Preemption(outcome, self._records.members(victims), gangs)

    def _lenders_beside(self, view: FleetView) -> Lenders:
        """Return the hosts as they are, with the sharing providers that a view has."""

        def as_seen(tree: Tree) -> Tree:
            view.loader.load_sharing_providers([tree])
            return tree

        given = self._plain, view.context, self._policies, self._budget
        state = ScheduleState(*given, to_count=not self._request.containers)
        return Lenders(self._records, Want(state, sites.hosts_for(self._view), as_seen))

    @property
    def _lies_on_one_host(self) -> bool:
        return self._count == 1 or self._plain.affinity is Affinity.SAME_HOST

    def _choices(self, able: Mask, limit: int, scarce: Sequence[int]) -> list[Choice]:
        """Return some choices. With `scarce` rows, their victims also free those sharing trees.

        Hosts are then chosen as if all victims had left those, and the ones needed are added.
        """
        lenders, every, count = self._lenders, self._lenders.victims_on(scarce), self._count
        if scarce:
            relieved = self._showing(every, ()).view(self._plain, self._view.stats)
            lenders = self._lenders_beside(relieved)
        sharing = Sharing(lenders, scarce)
        if self._lies_on_one_host:
            # Any other has been found not to fit, unless it now has more of a sharing provider.
            some = able if scarce else able & self._sums.lend
            return hosts.cheapest(lenders, sharing, self._sums.bounds(count), some, count, limit)
        clusters = Clusters(len(able))
        rules = sites.tally_for(self._view, self._plain, clusters), clusters
        is_alone = self._plain.affinity is Affinity.DIFFERENT_HOSTS or self._plain.apart
        gang = Gang(lenders, self._sums, able, rules, count, 1 if is_alone else count)
        if not (found := gang.greedily()):
            return []
        plans = [e.plan for e in self._placed(*found, every).ranked_plans] if scarce else []
        if len(plans) == count:
            rows = self._view.table.root_ids.searchsorted([each.root.id for each in plans]).tolist()
            completed = sharing.completed(found.victims, Counter(rows), amounts_of(plans))
            found = Choice(completed, {*rows})
        return [*filter(None, (gang.best_of_few(sharing, amounts_of(plans)), found))]

    def _by_one_layout(self, able: Mask, first: Set[int]) -> Iterator[Choice]:
        """Yield the victims in the way of the usual search's layout, were all on some hosts gone.

        That is for a gang whose hosts compete for sharing providers in a way that no count shows.
        """
        likely = np.flatnonzero(able & (self._sums.lend | self._view.with_room()))
        rows = {*first, *likely[: _MORE_HOSTS + self._count].tolist()}
        self._lenders.load(rows)
        outcome = self._placed(self._lenders.victims_on({*rows, *self._scarce}), rows)
        if outcome.is_complete:
            plans, table = [each.plan for each in outcome.ranked_plans], self._view.table
            used = np.flatnonzero(table.among({key for e in plans for key in e.root_ids})).tolist()
            needed = Sharing(self._lenders, used).completed(frozenset(), {}, amounts_of(plans))
            yield Choice(needed, rows)

    def _spared(self, choice: Choice, able: Mask) -> Choice:
        """Return a choice without the victims that the usual search can do without, if few.

        Sums keep to one layout. But the others may free another sharing provider or, for a gang,
        another host.
        """
        victims, rows = choice
        if not 1 < len(victims) <= self._searches_left:
            return choice
        self._searches_left -= len(victims)
        if not self._lies_on_one_host:
            theirs = np.concatenate([*map(self._records.rows_of, victims)])
            rows = {*rows, *theirs[able[theirs]][: _MORE_HOSTS + self._count].tolist()}
        return Choice(without_needless(victims, lambda e: self._placed(e, rows).is_complete), rows)

    def _scarce_sharing_trees(self) -> list[int]:
        """Return the rows of the sharing trees that have lent a class, and may have too little."""
        view, totals, found = self._view, self._plain.totals, set[int]()
        sharing_ids = {each for own in view.table.sharing.by_aggregate.values() for each in own}
        for name in view.stats.shared:
            lent = view.table.among(self._records.loans(name, Bin.TREE).root_ids)
            (rows,) = (lent & view.table.among(sharing_ids)).nonzero()
            for row, tree in zip(rows.tolist(), view.each_tree(rows), strict=True):
                least = min(each.inventories[name].free for each in tree.holders[name])
                found.update([row] if least < self._count * totals[name] else ())
        return sorted(found)

    def _showing(
        self, gone: Victims, rows: Iterable[int], of_sharing: Victims = frozenset()
    ) -> Snapshot:
        """Return the snapshot without some victims on some hosts and on the sharing trees."""
        leaving = dict.fromkeys(rows, gone) | dict.fromkeys(self._scarce, gone | of_sharing)
        self._lenders.load(leaving)
        return self._fleet.showing([self._lenders.site(*each).tree for each in leaving.items()])

    def _placed(self, gone: Victims, rows: Set[int], of_sharing: Victims = frozenset()) -> Outcome:
        """Return the outcome of the usual search among some hosts, once the victims have left."""
        only_on = frozenset(self._view.table.root_ids[list(rows)].tolist())
        request = dataclasses.replace(self._request, only_on=only_on)
        return choosing.choose(self._showing(gone, rows, of_sharing), request, self._view.stats)
