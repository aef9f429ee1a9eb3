"""POST /schedule: choosing hosts for a request, and claiming them in the same call.

It uses optimistic concurrency: hosts are chosen without locks. NoFit comes only from a snapshot, so
it is true of one moment. The steps of a claim are:

1. `idempotency.replay` returns the stored answer, if this request was claimed before.
2. `choose` ranks the hosts and plans the best. A plan names providers and amounts, but no CPU ids.
3. `contention.lock_plans` locks the chosen trees, and chooses again for any that another write got.
4. `claims.write` takes the capacity, stores the allocations, and picks the exact CPU ids.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.database import Database, snapshot_on
from placement.db.connection.errors import NeedsSnapshot, Raced
from placement.db.search.cache import TreeCache
from placement.db.search.shape import shape_of_schedule
from placement.db.search.stats import PoolPolicies, Stats, read_stats
from placement.db.search.view import FleetView
from placement.engine import near_misses
from placement.engine.budget import Budget
from placement.engine.numa.policies import applied
from placement.engine.schedule import gangs
from placement.engine.schedule.bounds import RankBounds
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.claims import Amounts, Claim
from placement.model.errors import ConsumerExists, Invalid
from placement.model.explanations import Explanation, NoFit, Step
from placement.model.hardware import Locations
from placement.model.pools import DYNAMIC
from placement.model.queries import NameFilter
from placement.model.scheduling import (
    Affinity,
    NewConsumer,
    Placement,
    ScheduleRequest,
    TopologyPolicy,
)
from placement.model.settings import Settings
from placement.model.trees import Tree
from placement.service import cpu_ids
from placement.service.consumer_side import claims, contention, explain, idempotency, leases
from placement.service.consumer_side.views import open_view, refuse_expired_leases
from placement.service.reads.locations import locations_of

_AFFINITY_PHRASES = {
    Affinity.ANY: "",
    Affinity.SAME_HOST: " on one host",
    Affinity.DIFFERENT_HOSTS: " on different hosts",
}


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


def claim(
    database: Database, cache: TreeCache, settings: Settings, request: ScheduleRequest
) -> list[Placement]:
    """Place every consumer of the request or none, and return their placements.

    It raises NoFit, with an explanation, if they do not all fit. For one consumer without
    preferences it first chooses outside a transaction, as a candidates query does. If other writes
    outrun it twice, it locks the trees that it has wanted before it takes its next snapshot
    (pessimistic locking).
    """
    outruns: list[set[int]] = []
    may_wait = True
    prefers = any(group.preferred for group in request.groups.values())
    on_snapshot = prefers or len(request.consumers) > 1

    def attempt(minds_leases: bool) -> list[Placement]:
        nonlocal on_snapshot, may_wait
        with ExitStack() as stack:
            # Always before the writer, or two calls could each hold the connection the other needs.
            reader = stack.enter_context(database.autocommit())
            # Begun late, since on SQLite a transaction keeps all other writes waiting.
            writer = functools.cache(
                lambda: stack.enter_context(database.transaction(as_consumer=True))
            )
            if len(outruns) > 1:
                locks.try_to_lock_trees(writer(), set().union(*outruns), wait=True)
            if on_snapshot:
                stack.enter_context(snapshot_on(reader))
            stats = _read_stats(reader, request, on_snapshot=on_snapshot)
            try:
                if stats.has_consumers:
                    stats.require_snapshot()
                    return _completed(reader, idempotency.replay(reader, request, minds_leases))
                outcome = choose(reader, cache, settings, request, stats)
                if not outcome.is_complete:
                    stats.require_snapshot()
                    raise NoFit(_explain_refusal(outcome, minds_leases))
                ranked_plans, trees = contention.lock_plans(
                    writer(), outcome.view, outcome.ranking, outcome.ranked_plans, may_wait
                )
            except NeedsSnapshot:
                pass
            except contention.Outrun as outrun:
                outruns.append(outrun.root_ids)
            except sa.exc.DBAPIError:
                may_wait = False  # as a wait for a lock may have timed out
                raise
            else:
                return _write_claims(writer(), cache, request, ranked_plans, trees)
        on_snapshot = True
        raise Raced  # only now, so that the empty transaction commits: see snapshot_on

    return leases.without_expired(
        database, lambda minds_leases: database.with_retries(lambda: attempt(minds_leases))
    )


def dry_run(
    database: Database, cache: TreeCache, settings: Settings, request: ScheduleRequest
) -> list[Placement] | Explanation:
    """Return the best placements without claiming them, or an explanation if there is none."""

    def on_snapshot(connection: sa.Connection, minds_leases: bool) -> list[Placement] | Explanation:
        outcome = choose(connection, cache, settings, request, _read_stats(connection, request))
        if outcome.is_complete:
            return [_placement_of(ranked) for ranked in outcome.ranked_plans]
        return _explain_refusal(outcome, minds_leases)

    return leases.read(database, on_snapshot)


def choose(
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    request: ScheduleRequest,
    stats: Stats,
) -> Outcome:
    """Return a plan for each consumer or, if the request names none, for each of the best hosts.

    It writes and locks nothing.
    """
    request, host_policies = _resolve_pools(stats.pools, request)
    view = open_view(connection, cache, request, shape_of_schedule(request), stats)
    return _choose_in(view, request, host_policies, Budget(settings.limits.search_budget))


def _read_stats(
    connection: sa.Connection, request: ScheduleRequest, *, on_snapshot: bool = True
) -> Stats:
    uuids = [consumer.uuid for consumer in request.consumers]
    return read_stats(connection, shape_of_schedule(request), uuids, on_snapshot=on_snapshot)


def _choose_in(
    view: FleetView,
    request: ScheduleRequest,
    host_policies: Mapping[str, TopologyPolicy],
    budget: Budget,
) -> Outcome:
    state = ScheduleState(request, view.context, host_policies, budget)
    count = len(request.consumers)
    expected = 1 if count and request.affinity is Affinity.SAME_HOST else count or request.limit
    ranking = Ranking(state, RankBounds(view, request, max(1, count)), view.load, expected)
    if count:
        return Outcome(view, ranking, gangs.place(ranking, count))
    return Outcome(view, ranking, gangs.best_hosts(ranking, request.limit))


def _explain_refusal(outcome: Outcome, minds_leases: bool) -> Explanation:
    """Return why the outcome is not complete, and whether the request would fit an empty fleet."""
    view, state = outcome.view, outcome.ranking.state
    once = dataclasses.replace(state.request, limit=1)
    ever_fits = _choose_in(view.when_empty(), once, state.host_policies, state.budget).is_complete
    if minds_leases and ever_fits:
        refuse_expired_leases(view)
    request, counts = state.request, explain.FilterCounts(view)
    at_once = Step(_describe_last_step(request.policy), len(outcome.ranking.returned_root_ids))
    if not outcome.ranked_plans:
        diagnose = functools.partial(near_misses.of_split_amounts, policy=request.policy)
        last_steps, misses = [at_once], counts.near_misses(at_once.constraint, diagnose)
    else:
        count = len(request.consumers)
        for_all = Step(f"room for all {count} consumers{_AFFINITY_PHRASES[request.affinity]}", 0)
        # The search for one host looks only at the roomiest, and so has not counted the others.
        last_steps = [for_all] if request.affinity is Affinity.SAME_HOST else [at_once, for_all]
        misses = [f"Only {len(outcome.ranked_plans)} of the {count} consumers fit"]
    explanation = Explanation([*counts.steps(), *last_steps], ever_fits, misses)
    return _with_pool_names(view.stats.pools, explanation)


def _write_claims(
    connection: sa.Connection,
    cache: TreeCache,
    request: ScheduleRequest,
    ranked_plans: Sequence[RankedPlan],
    trees: Mapping[int, Tree],
) -> list[Placement]:
    """Claim each plan for its consumer, and return the placements with their CPU ids."""
    placements = [
        _placement_of(ranked, consumer.uuid)
        for ranked, consumer in zip(ranked_plans, request.consumers, strict=True)
    ]
    pairs = zip(request.consumers, placements, strict=True)
    wanted = [_claim_of(request, *pair) for pair in pairs]
    try:
        has_cpu_ids = claims.write(connection, wanted, trees=trees, cache=cache)
    except ConsumerExists:
        raise Raced from None  # with this very request, if the next attempt can replay it
    return _with_cpu_ids(connection, placements) if has_cpu_ids else placements


def _placement_of(ranked: RankedPlan, consumer_uuid: str | None = None) -> Placement:
    plan = ranked.plan
    shares: dict[str, dict[str, Amounts]] = {name: {} for name in plan.splits}
    for name, split in plan.splits.items():
        for inventory, amount in split.items():
            shares[name].setdefault(inventory.provider.uuid, {})[inventory.resource_class] = amount
    providers = (inventory.provider for split in plan.splits.values() for inventory in split)
    return Placement(
        plan.root.uuid,
        plan.root.name,
        shares,
        {name: [each.uuid for each in used] for name, used in plan.numa_nodes.items()},
        sorted(set(plan.preferred_met)),
        ranked.rank.score,
        consumer_uuid,
        locations=Locations.by_group(shares, {each.uuid: each.location for each in providers}),
    )


def _claim_of(request: ScheduleRequest, consumer: NewConsumer, placement: Placement) -> Claim:
    return Claim(
        consumer.uuid,
        placement.allocations,
        consumer.project_id,
        consumer.user_id,
        consumer.consumer_type,
        idempotency_record=idempotency.record_of(request, consumer, placement),
    )


def _completed(connection: sa.Connection, stored: list[Placement]) -> list[Placement]:
    """Return stored placements with what is not stored with them: CPU ids and locations."""
    locations = locations_of(connection, {uuid for each in stored for uuid in each.allocations})
    return [each.located(locations) for each in _with_cpu_ids(connection, stored)]


def _with_cpu_ids(connection: sa.Connection, placements: list[Placement]) -> list[Placement]:
    held = cpu_ids.held_by(connection, [each.consumer_uuid or "" for each in placements])
    return [each.with_cpus(held.get(each.consumer_uuid or "", {})) for each in placements]


def _resolve_pools(
    pools: PoolPolicies, request: ScheduleRequest
) -> tuple[ScheduleRequest, dict[str, TopologyPolicy]]:
    """Return the request with pools turned into aggregates, and each aggregate's topology policy.

    The aggregate of the pool that it names is required. Those of pools whose policy is weaker than
    the request's are forbidden.
    """
    if not pools and request.pool is None:
        return request, {}
    required = request.member_of.required
    if request.pool is not None:
        if request.pool not in pools:
            raise Invalid(f"pool: no such pool: {request.pool}.")
        required += (frozenset([pools[request.pool][0]]),)
    policies = {aggregate: policy for aggregate, policy in pools.values() if policy}
    too_weak = (each for each, policy in policies.items() if not applied(request.policy, policy))
    member_of = NameFilter(required, request.member_of.forbidden.union(too_weak))
    return dataclasses.replace(request, member_of=member_of), policies


def _with_pool_names(pools: PoolPolicies, explanation: Explanation) -> Explanation:
    """Return the explanation with each pool's name and policy after its aggregate's uuid."""
    names = {
        aggregate: f"{aggregate} (pool {name}, topology policy {policy or DYNAMIC})"
        for name, (aggregate, policy) in pools.items()
    }

    def named(text: str) -> str:
        return functools.reduce(lambda text, pair: text.replace(*pair), names.items(), text)

    steps = [Step(named(step.constraint), step.hosts_left) for step in explanation.steps]
    return Explanation(steps, explanation.ever_fits, list(map(named, explanation.near_misses)))


def _describe_last_step(policy: TopologyPolicy) -> str:
    under = "" if policy is TopologyPolicy.NONE else f", under the topology policy {policy}"
    return f"all of it at once{under}"
