"""Finding victims whose leaving makes a request fit. Nothing is locked or written.

`engine.preemption` proposes them, and the usual search then places the whole request on a snapshot
without them. Only what it has placed is returned.
"""

import dataclasses
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from placement.db.search.view import FleetView
from placement.engine.budget import STEPS_FOR_A_HOST, Budget
from placement.engine.moves.tally import Clusters
from placement.engine.moves.wants import Want
from placement.engine.numa.plan import amounts_of
from placement.engine.preemption import hosts, sharing
from placement.engine.preemption.bounds import Sums
from placement.engine.preemption.gangs import Gang
from placement.engine.preemption.lenders import Choice, Lenders, Victims, price, without_needless
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import LimitExceeded
from placement.model.holdings.holds import GRACE_MS
from placement.model.holdings.reservations import Window
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation
from placement.model.requests.scheduling import Affinity, ScheduleRequest, Strategy
from placement.model.search.loans import Bin
from placement.model.search.trees import Tree
from placement.service.consumer_side.search import choosing, sites
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.preemption.records import Records
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import preemptible
from placement.service.reads.preemptible import Member

_STEPS_FOR_A_HINT, _MORE_FOR_A_CONSUMER = 200_000, 2000
_TRIED_WITH_SHARING = 4  # hosts, whose price is known only with their sharing providers' victims
_STEPS_FOR_A_SEARCH = 8 * STEPS_FOR_A_HOST
_WOULD_FIT = "It would fit by preempting claims that are preemptible, which `preempt` asks for."
_NEEDS_LIMITS = " That needs a limit on each of its classes in the project's quota."


class Preemption(NamedTuple):
    outcome: Outcome  # which is complete
    victims: Sequence[Member]
    gangs: Set[str]  # of those


def find(fleet: Snapshot, request: ScheduleRequest, refused: Outcome) -> list[Preemption]:
    """Return the cheapest way to place a request, or for a dry run one on each of the best hosts.

    `refused` is its outcome as things are, on the same pinned snapshot.
    """
    return _find(fleet, request, refused, fleet.settings.limits.search_budget)


def with_hint(
    why: Explanation, fleet: Snapshot, request: ScheduleRequest, refused: Outcome, viewer: Owner
) -> Explanation:
    """Return the explanation of a refusal, which says so if a short search finds victims."""
    if why.ever_fits is False or request.preempt or request.preemptible or request.duration:
        return why
    steps = _STEPS_FOR_A_HINT + _MORE_FOR_A_CONSUMER * len(request.consumers)
    steps = min(steps, fleet.settings.limits.search_budget)
    with suppress(LimitExceeded):
        if _find(fleet, dataclasses.replace(request, limit=1), refused, steps):
            lacks = choosing.unlimited(request, refused.view.stats, viewer)
            hint = _WOULD_FIT + _NEEDS_LIMITS * bool(lacks)
            return dataclasses.replace(why, hint=" ".join(filter(None, (hint, why.hint))))
    return why


def _find(
    fleet: Snapshot, request: ScheduleRequest, refused: Outcome, steps: int
) -> list[Preemption]:
    if not preemptible.exist(fleet.connection):
        return []
    budget, stats = Budget(steps), refused.view.stats
    # For a dry run in slices, the outcome has the consumers of one.
    request = request.for_consumers(refused.ranking.state.request.consumers)
    found = _Search(fleet, request, refused.view, budget).cheapest()
    if not found and refused.completes_slices and (new := request.in_new_slices()):
        view = fleet.view(choosing.resolved(new, stats, fleet.settings)[0], stats)
        return _Search(fleet, new, view, budget).cheapest()
    return found


class _Search:
    def __init__(
        self, fleet: Snapshot, request: ScheduleRequest, view: FleetView, budget: Budget
    ) -> None:
        self._fleet, self._request, self._view, self._budget = fleet, request, view, budget
        # Only whether it fits matters, and not where it would fit best.
        groups = {name: e._replace(preferred=frozenset()) for name, e in request.groups.items()}
        plain = dataclasses.replace(request, groups=groups, strategy=Strategy.PACK)
        self._plain, self._policies = choosing.resolved(plain, view.stats, fleet.settings)
        self._records = Records(view, request, next(iter(fleet.ended_holds), ""))
        self._sums = Sums(self._records, view.needs, request.classes)
        # By the time that the victims have left, maintenance must not have begun.
        now, longest = view.stats.now, 1000 * fleet.settings.limits.max_preemptible_ttl + GRACE_MS
        closing = view.stats.withheld_roots(Window(now, now + longest))
        self._hosts = view.able() & ~view.table.among(closing)
        self._lenders = self._lenders_beside(view)

    def cheapest(self) -> list[Preemption]:
        limit = 1 if self._request.consumers else self._request.limit
        choices = [*self._choices(self._lenders, limit), *self._with_sharing_providers(limit)]
        found, taken = list[Preemption](), set[int]()
        for victims, rows in sorted(choices, key=lambda each: price(each.victims)):
            is_wanted = len(found) < limit and not rows <= taken
            if is_wanted and (outcome := self._placed(victims, rows)).is_complete:
                gangs = {each.uuid for each in victims if each.is_gang}
                found.append(Preemption(outcome, self._records.members(victims), gangs))
                taken |= rows
        return found

    def _lenders_beside(self, view: FleetView) -> Lenders:
        """Return the hosts as they are, with the sharing providers that a view has."""

        def as_seen(tree: Tree) -> Tree:
            view.loader.load_sharing_providers([tree])
            return tree

        given = self._plain, view.context, self._policies, self._budget
        state = ScheduleState(*given, to_count=not self._request.containers)
        return Lenders(self._records, Want(state, sites.hosts_for(self._view), as_seen))

    def _choices(self, lenders: Lenders, limit: int) -> list[Choice]:
        request, count = self._plain, max(1, len(self._plain.consumers))
        if count == 1 or request.affinity is Affinity.SAME_HOST:
            # Any other has been found not to fit, unless it now has more of a sharing provider.
            some = self._hosts & self._sums.lend if lenders is self._lenders else self._hosts
            return hosts.cheapest(lenders, self._sums.bounds(count), some, count, limit)
        clusters = Clusters(len(self._hosts))
        rules = sites.tally_for(self._view, request, clusters), clusters
        is_alone = request.affinity is Affinity.DIFFERENT_HOSTS or request.apart
        gang = Gang(lenders, self._sums, self._hosts, rules, count, 1 if is_alone else count)
        return [*filter(None, [gang.cheapest()])]

    def _with_sharing_providers(self, limit: int) -> Iterator[Choice]:
        """Yield choices with victims that hold sharing providers, and may be on other hosts.

        It chooses hosts as if all of those had left, and then keeps only those that are needed.
        """
        if not (rows := self._sharing_rows()):
            return
        lenders, every = self._lenders, self._lenders.victims_on(rows)
        relieved = self._showing(every, rows).view(self._plain, self._view.stats)
        tried = max(limit, _TRIED_WITH_SHARING)
        for victims, own in self._choices(self._lenders_beside(relieved), tried):
            if (outcome := self._placed(victims | every, own)).is_complete:
                amounts = amounts_of(each.plan for each in outcome.ranked_plans)
                covering = sharing.cover(lenders, rows, victims, amounts)

                def will_do(fewer: Victims, own: Set[int] = own) -> bool:
                    self._budget.spend(_STEPS_FOR_A_SEARCH)
                    return self._placed(fewer, own).is_complete

                yield Choice(without_needless(covering, will_do), own)

    def _sharing_rows(self) -> list[int]:
        """Return the rows of the sharing trees that have lent some of a class that is wanted."""
        table, shared = self._view.table, self._view.stats.shared
        if not shared:
            return []
        sharing_ids = {each for own in table.sharing.by_aggregate.values() for each in own}
        lent = np.concatenate([self._records.loans(name, Bin.TREE).root_ids for name in shared])
        rows: list[int] = np.flatnonzero(table.among(sharing_ids) & table.among(lent)).tolist()
        self._lenders.load(rows)
        return rows

    def _showing(self, gone: Victims, rows: Set[int] | Sequence[int]) -> Snapshot:
        self._lenders.load(rows)
        return self._fleet.showing([self._lenders.site(row, gone).tree for row in rows])

    def _placed(self, gone: Victims, rows: Set[int]) -> Outcome:
        """Return the outcome of the usual search among some hosts, once the victims have left."""
        only_on = frozenset(self._view.table.root_ids[list(rows)].tolist())
        request = dataclasses.replace(self._request, only_on=only_on)
        after = self._showing(gone, {*rows, *self._sharing_rows()})
        return choosing.choose(after, request, self._view.stats)
