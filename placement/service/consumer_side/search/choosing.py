"""Choosing hosts for a /schedule request, and counting its consumers. Nothing is locked."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from placement.db.search.stats import Pools, Stats
from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.numa.plan import Plan
from placement.engine.numa.policies import applied
from placement.engine.schedule import gangs
from placement.engine.schedule.bounds import Bias, RankBounds
from placement.engine.schedule.domains import placing
from placement.engine.schedule.domains.nearness import with_nearness
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.reuse import Reuse
from placement.engine.schedule.state import ScheduleState
from placement.engine.schedule.strategies import RankingStrategy, by_fullness
from placement.engine.schedule.tight.strategy import Tight
from placement.model.descriptions.hostlists import in_natural_order
from placement.model.descriptions.pools import policies_of
from placement.model.errors import LimitExceeded, QuotaExceeded, QuotaNeeded, UnknownName
from placement.model.holdings.reservations import Window
from placement.model.identity import ANYONE, Owner
from placement.model.memo import memoized
from placement.model.requests.queries import NameFilter
from placement.model.requests.scheduling import (
    MOST_COUNTED,
    Affinity,
    Count,
    NewConsumer,
    ScheduleRequest,
    Strategy,
    TopologyPolicy,
)
from placement.model.search.host_table import Ints, Mask
from placement.model.search.trees import Tree
from placement.model.settings import Limits, Settings
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import quotas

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
    def completes_slices(self) -> bool:
        """Whether its consumers are for what the slices of their gang lack."""
        return bool(self.view.domain_rules and self.view.domain_rules.lacking is not None)

    @property
    def is_allowed(self) -> bool:
        return self.is_complete and not self.quota_refusal

    @property
    def quota_refusal(self) -> QuotaExceeded | None:
        """The error of a quota for its plans or, if it is not complete, for any."""
        if not self.is_complete:
            return self.hopeless_refusal
        return self.refusal_of(self.ranked_plans[: len(self.ranking.state.request.consumers) or 1])

    @property
    def hopeless_refusal(self) -> QuotaExceeded | None:
        """The error of a quota, even if a booking could take every spare unit."""
        state = self.ranking.state
        return quota_refusal(state.request, self.view.stats, state.reuse)

    def refusal_of(self, plans: Sequence[RankedPlan]) -> QuotaExceeded | None:
        """Return the error of a quota for plans that place the request."""
        state, stats = self.ranking.state, self.view.stats
        return quota_refusal(state.request, stats, state.reuse, plans)

    def in_order(self, plans: list[RankedPlan]) -> list[RankedPlan]:
        """Return a gang's plans in the order of their domains, and then of their hosts' names."""
        if len(plans) < 2 or not (domains := self.view.domains):
            return plans
        roots = {each.plan.root.id: each.plan.root.name for each in plans}
        keys = {key: (domains.leaf_of(key), in_natural_order(name)) for key, name in roots.items()}
        return sorted(plans, key=lambda each: keys[each.plan.root.id])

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
    favoured: Set[str] = frozenset(),
) -> Outcome:
    """Return a plan for each consumer or, if the request names none, for each of the best hosts.

    With a `window` it chooses for a booking, which reuses the `favoured` classes first, or else
    those of which its quota is short. If `anywhere` will do, `tight` is not used. A dry run in
    slices places one slice. Consumers that cannot complete their gang's slices make new ones.
    """
    outcome = _choose(fleet, request, stats, window, anywhere, beside, favoured)
    if outcome.is_complete or not (outcome.completes_slices and (new := request.in_new_slices())):
        return outcome
    other = _choose(fleet, new, stats, window, anywhere, beside, favoured)
    return other if other.is_complete else outcome


def _choose(
    fleet: Snapshot,
    request: ScheduleRequest,
    stats: Stats,
    window: Window | None,
    anywhere: bool,
    beside: Won,
    favoured: Set[str],
) -> Outcome:
    request, host_policies = resolved(request, stats, fleet.settings)
    view = fleet.view(request, stats)
    view = view.during(window) if window else view
    if request.slice and not request.consumers and view.domain_rules:
        request = _for_one_slice(request, view.domain_rules.step, fleet.settings.limits)
    steps, reuse = fleet.settings.limits.search_budget, _reuse(view, request, favoured)
    choose_by = functools.partial(
        _choose_in,
        view,
        request,
        host_policies,
        beside=beside,
        reuse=reuse,
        shunned=_shunned(view, request),
    )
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


def _for_one_slice(request: ScheduleRequest, size: int, limits: Limits) -> ScheduleRequest:
    if size > limits.max_consumers:
        raise LimitExceeded("slice.size: too large", "max_consumers", limits.max_consumers)
    holder = NewConsumer("", request.project_id or "", "")
    return request.for_consumers((holder,) * size) if size > 1 else request


def _reuse(view: FleetView, request: ScheduleRequest, favoured: Set[str]) -> Reuse | None:
    """Return the spare units of a booking for one project, or None if there are none."""
    if not (view.window and view.stats.has_bookings and len(set(request.projects)) == 1):
        return None
    calendar, project_id = view.calendar(), request.projects[0]
    every = {name: calendar.spare(project_id, name, view.window) for name in request.totals}
    if spare := {name: own for name, own in every.items() if len(own.amounts)}:
        return Reuse(spare, request.totals, favoured or short_of_quota(request, view.stats))
    return None


def _shunned(view: FleetView, request: ScheduleRequest) -> Mask | None:
    """Return the hosts whose units other projects need, to book again within their quotas."""
    own = next(iter(request.projects), "")
    if not (view.window and view.stats.has_bookings and view.calendar().has_others_than(own)):
        return None
    others = quotas.limited(view.connection, view.needs) - {*request.projects}
    return view.table.among(view.calendar().hosts_of(others, view.needs)) if others else None


def short_of_quota(request: ScheduleRequest, stats: Stats) -> set[str]:
    """Return the classes of which a request for one project needs more than its quota has left."""
    wanted = {name: len(request.projects) * n for name, n in request.totals.items()}
    return {name for e in stats.quotas for name, n in wanted.items() if e.refusal({name: n})}


def quota_refusal(
    request: ScheduleRequest,
    stats: Stats,
    reuse: Reuse | None = None,
    plans: Sequence[RankedPlan] = (),
) -> QuotaExceeded | None:
    """Return the error that the commit would raise for a quota.

    A booking is not charged for the spare units that its `plans` take or, without any, for all that
    there are. Of several errors, it is one for which no release would help, if there is one.
    """
    if not (stats.quotas and stats.names_exist):
        return None
    counts, refusals = Counter(request.projects), list[QuotaExceeded | None]()
    for quota in stats.quotas:
        wanted = Counter({name: counts[quota.project_id] * n for name, n in request.totals.items()})
        if reuse:
            reused = reuse.covered((e.plan for e in plans), {}) if plans else Counter(reuse.totals)
            refusals += quota.refusal(wanted - reused), quota.refusal_of_time(wanted, reuse.idle)
        else:
            refusals.append(quota.refusal(wanted))
    return max(filter(None, refusals), key=lambda each: each.wanted > each.limit, default=None)


def unlimited(request: ScheduleRequest, stats: Stats, viewer: Owner) -> Set[str]:
    """Return the classes of a tenant's request on which its quota has no limit."""
    limited = {name for each in stats.quotas for name in each.limits}
    return request.classes - limited if viewer != ANYONE and stats.names_exist else set()


def require_limits(request: ScheduleRequest, stats: Stats, viewer: Owner) -> None:
    """Raise QuotaNeeded if a tenant would book for later, or preempt, what no limit counts."""
    if classes := unlimited(request, stats, viewer):
        raise QuotaNeeded(viewer.project_id or request.projects[0], classes, request.preempt)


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
    reuse: Reuse | None = None,
    shunned: Mask | None = None,
) -> Outcome:
    count, hosts = len(request.consumers), view.eligible()
    in_use = []
    if beside.trees:  # whose totals no longer tell their rank
        won = hosts & view.table.among(beside.trees)
        in_use, hosts = [beside.trees[e] for e in view.table.root_ids[won].tolist()], hosts & ~won
        view.loader.load_sharing_providers(in_use)
    on_one_host = count and request.affinity is Affinity.SAME_HOST
    rules, bias = view.domain_rules, Bias(None if shunned is None else shunned.astype(np.int64))
    if rules and strategy.fullest_first and (count < 2 or on_one_host):
        bias = with_nearness(bias, rules, view.table.most_copies(view.needs, MOST_COUNTED) * hosts)

    def ranking_of(some: Mask, parts: Ints | None = None) -> Ranking:
        state = ScheduleState(request, view.context, host_policies, budget, strategy, reuse)
        bounds = RankBounds(view, some & hosts, state, max(1, count), bias, parts)
        return Ranking(state, bounds, view.load, 1 if on_one_host else count or request.limit)

    def place_among(some: Mask) -> gangs.Placed:
        if rules and (rules.binds or strategy.fullest_first):
            return placing.place(view, rules, ranking_of, some & hosts, count)
        return (own := ranking_of(some)), gangs.place(own, count)

    if count < 2 or on_one_host:
        ranking = ranking_of(hosts)
        ranking.allow_for(beside.plans, in_use)
        found = gangs.place(ranking, count) if count else gangs.best_hosts(ranking, request.limit)
        return Outcome(view, ranking, found)
    if len(request.same_aggregate) < 2:
        outcome = Outcome(view, *place_among(hosts))
    else:
        on_each = 1 if request.affinity is Affinity.DIFFERENT_HOSTS else count
        most = view.table.most_copies(view.needs, on_each) * hosts
        members = view.members(request.same_aggregate)
        placed = gangs.place_in_one_aggregate(ranking_of, place_among, members, most, count)
        outcome = Outcome(view, *placed)
    return dataclasses.replace(outcome, ranked_plans=outcome.in_order(outcome.ranked_plans))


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
        required += (frozenset([pools[request.pool].aggregate]),)
    if request.same_aggregate:
        required += (request.same_aggregate,)
    asked = request.policy
    if request.policy_without_pool and TopologyPolicy.RESTRICTED in policies.values():
        asked = TopologyPolicy.RESTRICTED
    too_weak = (each for each, policy in policies.items() if not applied(asked, policy))
    member_of = NameFilter(required, request.member_of.forbidden.union(too_weak))
    strategy = request.strategy or default_strategy
    form = dataclasses.replace(
        request, policy=asked, member_of=member_of, strategy=strategy, consumers=()
    )
    return form, policies
