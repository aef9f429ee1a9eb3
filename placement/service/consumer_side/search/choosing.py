"""Choosing hosts for a /schedule request, and counting its consumers. Nothing is locked."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placement.db.search.stats import Pools, Stats, policies_of
from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.numa.plan import Plan
from placement.engine.numa.policies import applied
from placement.engine.schedule import gangs
from placement.engine.schedule.bounds import RankBounds
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.state import ScheduleState
from placement.engine.schedule.strategies import RankingStrategy, by_fullness
from placement.engine.schedule.tight.strategy import Tight
from placement.model.errors import LimitExceeded, QuotaExceeded, UnknownName
from placement.model.holdings.reservations import Window
from placement.model.memo import memoized
from placement.model.requests.queries import NameFilter
from placement.model.requests.scheduling import (
    Affinity,
    Count,
    ScheduleRequest,
    Strategy,
    TopologyPolicy,
)
from placement.model.search.host_table import Mask
from placement.model.search.trees import Tree
from placement.model.settings import Settings
from placement.service.consumer_side.search.snapshot import Snapshot

_STAND_INS = Strategy.PACK, Strategy.SPREAD  # for `tight`, where a gang's search is too long


class Won(NamedTuple):
    """The plans of the earlier requests in a transaction, and their trees as it has locked them."""

    trees: Mapping[int, Tree]
    plans: Sequence[Plan]


_NOTHING_WON = Won({}, ())


@dataclass(frozen=True, slots=True)
class Outcome:
    """What `choose` found: a plan on one host for each consumer that fits."""

    view: FleetView
    ranking: Ranking
    ranked_plans: list[RankedPlan]

    @property
    def is_complete(self) -> bool:
        """Whether there is a plan for each consumer or, for a dry run, any at all."""
        return len(self.ranked_plans) >= max(1, len(self.ranking.state.request.consumers))

    @property
    def fitting(self) -> Count:
        """How many of the consumers fit, if not all do."""
        return Count(len(self.ranked_plans), self.ranking.most_that_fit)


def choose(
    fleet: Snapshot,
    request: ScheduleRequest,
    stats: Stats,
    window: Window | None = None,
    *,
    anywhere: bool = False,
    beside: Won = _NOTHING_WON,
) -> Outcome:
    """Return a plan for each consumer or, if the request names none, for each of the best hosts.

    With a `window` it chooses for a reservation. If `anywhere` will do, `tight` is not used.
    """
    request, host_policies = resolved(request, stats, fleet.settings)
    view = fleet.view(request, stats)
    view = view.during(window) if window else view
    steps = fleet.settings.limits.search_budget
    choose_by = functools.partial(_choose_in, view, request, host_policies, beside=beside)
    if anywhere or request.strategy is not Strategy.TIGHT:
        return choose_by(Budget(steps), by_fullness(request.strategy))
    tight = Tight(view, fleet.learner.valuation(view), request, stats.shared, host_policies)
    try:
        return choose_by(Budget(steps), tight)
    except LimitExceeded:
        # A gang's last consumers may be easy to place once the first are laid out otherwise.
        for name in _STAND_INS if len(request.consumers) > 1 else ():
            budget = Budget(steps)
            budget.spend(steps - steps // len(_STAND_INS))  # they have one budget between them
            with contextlib.suppress(LimitExceeded):
                return choose_by(budget, by_fullness(name))
        raise


def quota_refusal(request: ScheduleRequest, stats: Stats) -> QuotaExceeded | None:
    """Return the error that the commit would raise for a quota.

    Of several, it is one for which no release would help, if there is one.
    """
    if not (stats.quotas and stats.names_exist):
        return None
    counts, totals = Counter(request.projects), request.totals
    refusals = [
        quota.refusal({name: counts[quota.project_id] * n for name, n in totals.items()})
        for quota in stats.quotas
    ]
    return max(filter(None, refusals), key=lambda each: each.wanted > each.limit, default=None)


def ever_fits(outcome: Outcome) -> bool | None:
    """Return whether the outcome's request would fit with nothing allocated, disabled or down.

    It is None if the budget ends first, which leaves the outcome itself as certain as it was.
    """
    try:
        return choose_again(outcome, outcome.view.when_empty()).is_complete
    except LimitExceeded:
        return None


def choose_again(outcome: Outcome, view: FleetView) -> Outcome:
    """Return whether and where the outcome's request would fit in another view."""
    state = outcome.ranking.state
    once = dataclasses.replace(state.request, limit=1)
    return _choose_in(view, once, state.host_policies, state.budget, by_fullness(once.strategy))


def _choose_in(
    view: FleetView,
    request: ScheduleRequest,
    host_policies: Mapping[str, TopologyPolicy],
    budget: Budget,
    strategy: RankingStrategy,
    beside: Won = _NOTHING_WON,
) -> Outcome:
    count, hosts = len(request.consumers), view.eligible()
    in_use = []
    if beside.trees:  # whose totals no longer tell their rank
        won = hosts & view.table.among(beside.trees)
        in_use, hosts = [beside.trees[e] for e in view.table.root_ids[won].tolist()], hosts & ~won
        view.loader.load_sharing_providers(in_use)
    on_one_host = count and request.affinity is Affinity.SAME_HOST

    def ranking_of(some: Mask) -> Ranking:
        state = ScheduleState(request, view.context, host_policies, budget, strategy)
        bounds = RankBounds(view, some & hosts, request, strategy, max(1, count))
        return Ranking(state, bounds, view.load, 1 if on_one_host else count or request.limit)

    ranking = ranking_of(hosts)
    ranking.allow_for(beside.plans, in_use)
    if not count:
        return Outcome(view, ranking, gangs.best_hosts(ranking, request.limit))
    if count == 1 or on_one_host or len(request.same_aggregate) < 2:
        return Outcome(view, ranking, gangs.place(ranking, count))
    on_each = 1 if request.affinity is Affinity.DIFFERENT_HOSTS else count
    most, members = (
        view.table.most_copies(view.needs, on_each),
        view.members(request.same_aggregate),
    )
    found = gangs.place_in_one_aggregate(ranking, ranking_of, members, most * hosts, count)
    return Outcome(view, *found)


def resolved(
    request: ScheduleRequest, stats: Stats, settings: Settings
) -> tuple[ScheduleRequest, dict[str, TopologyPolicy]]:
    """Return the request as the search takes it, and the pools' topology policies by aggregate.

    It has a strategy, and its `member_of` says all that it asks of aggregates. That of the pool
    which it names is required, and one of `same_aggregate`. Those of pools whose policy is weaker
    than the request's are forbidden.
    """
    form, policies = _resolved(request, stats.pools, settings.placement.default_strategy)
    return form.for_consumers(request.consumers), policies


@memoized
def _resolved(
    request: ScheduleRequest, pools: Pools, default_strategy: Strategy
) -> tuple[ScheduleRequest, dict[str, TopologyPolicy]]:
    required, policies = request.member_of.required, policies_of(pools)
    if request.pool is not None:
        if request.pool not in pools:
            raise UnknownName("pool", [request.pool], "pool")
        required += (frozenset([pools[request.pool][0]]),)
    if request.same_aggregate:
        required += (request.same_aggregate,)
    too_weak = (each for each, policy in policies.items() if not applied(request.policy, policy))
    member_of = NameFilter(required, request.member_of.forbidden.union(too_weak))
    strategy = request.strategy or default_strategy
    form = dataclasses.replace(request, member_of=member_of, strategy=strategy, consumers=())
    return form, policies
