"""POST /schedule: choosing hosts for a request, and claiming them in the same call.

It uses optimistic concurrency: hosts are chosen without locks. NoFit comes only from a snapshot, so
it is true of one moment. The steps of a claim are:

1. `idempotency.replay` returns the stored answer, if this request was claimed before.
2. `choosing.choose` ranks the hosts and plans the best. A plan has amounts, but no CPU ids.
3. `contention.lock_plans` locks the chosen trees, and chooses again for any that another write got.
4. `claims.write` takes the capacity, stores the allocations, and picks the exact CPU ids.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.database import Database, snapshot_on
from placement.db.connection.errors import NeedsSnapshot, Raced
from placement.db.search.cache import TreeCache
from placement.db.search.shape import shape_of_schedule
from placement.db.search.stats import Stats, read_stats
from placement.engine.schedule.ranking import RankedPlan
from placement.model.claims import Amounts, Claim
from placement.model.errors import ConsumerExists, LimitExceeded, QuotaExceeded
from placement.model.explanations import ExplainedQuotaExceeded, Explanation, NoFit
from placement.model.hardware import Locations
from placement.model.identity import Owner
from placement.model.reservations import Window
from placement.model.scheduling import (
    Count,
    NewConsumer,
    Placement,
    ScheduleRequest,
    Strategy,
)
from placement.model.settings import Settings
from placement.model.trees import Tree
from placement.model.workload import RequestShape
from placement.service import cpu_ids
from placement.service.consumer_side import claims, contention, explain, idempotency, leases
from placement.service.consumer_side.choosing import Outcome, choose, how_many
from placement.service.consumer_side.learning import Learner
from placement.service.consumer_side.views import refuse_expired_leases
from placement.service.reads.locations import locations_of


class DryRun(NamedTuple):
    placements: list[Placement]  # the best first
    explanation: Explanation | None  # if there are none
    how_many: Count | None  # if the request asks for a count


def claim(
    database: Database,
    cache: TreeCache,
    learner: Learner,
    settings: Settings,
    request: ScheduleRequest,
    viewer: Owner,
    caller: str | None = None,
) -> list[Placement]:
    """Place every consumer of the request or none, and return their placements.

    It raises QuotaExceeded, or else NoFit if they do not all fit. For one consumer, where the
    totals are likely to be enough to rank hosts, it first chooses outside a transaction, as a
    candidates query does. If other writes outrun it twice, it locks the trees that it has wanted
    before it takes its next snapshot (pessimistic locking).
    """
    outruns: list[set[int]] = []
    may_wait = True
    is_tight = (request.strategy or settings.placement.default_strategy) is Strategy.TIGHT
    prefers = any(group.preferred for group in request.groups.values())
    has_labels = request.traits or request.member_of or request.pool or request.same_aggregate
    on_snapshot = prefers or len(request.consumers) > 1 or bool(is_tight and has_labels)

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
            stats = stats_of(reader, request, on_snapshot=on_snapshot)
            try:
                if stats.has_consumers:
                    stats.require_snapshot()
                    return completed(reader, idempotency.replay(reader, request, minds_leases))
                if refusal := quota_refusal(reader, request, stats, minds_leases):
                    raise explained(refusal, reader, cache, settings, request, stats, viewer)
                outcome = choose(reader, cache, learner, settings, request, stats)
                if not outcome.is_complete:
                    stats.require_snapshot()
                    raise NoFit(explain.of_refusal(outcome, minds_leases, viewer))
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
                shapes = _shapes(outcome, ranked_plans) if is_tight else {}
                with leases.minded_for_quota(writer(), minds_leases):
                    return _write_claims(
                        writer(), cache, request, ranked_plans, trees, shapes, caller
                    )
        on_snapshot = True
        raise Raced  # only now, so that the empty transaction commits: see snapshot_on

    return leases.without_expired(
        database, lambda minds_leases: database.with_retries(lambda: attempt(minds_leases))
    )


def dry_run(
    database: Database,
    cache: TreeCache,
    learner: Learner,
    settings: Settings,
    request: ScheduleRequest,
    viewer: Owner,
) -> DryRun:
    """Return the best placements without claiming them, or an explanation if there is none."""

    def on_snapshot(connection: sa.Connection, minds_leases: bool) -> DryRun:
        stats = stats_of(connection, request)
        refusal = quota_refusal(connection, request, stats, minds_leases)
        outcome = choose(connection, cache, learner, settings, request, stats)
        if refusal or not outcome.is_complete:
            why = explain.of_quota(outcome, refusal, viewer) if refusal else None
            why = why or explain.of_refusal(outcome, minds_leases, viewer)
            return DryRun([], why, Count(0, 0) if request.count else None)
        if request.count and minds_leases:
            refuse_expired_leases(outcome.view)
        placements = [placement_of(ranked) for ranked in outcome.ranked_plans]
        return DryRun(placements, None, count_of(outcome) if request.count else None)

    return leases.read(database, on_snapshot)


def count_of(outcome: Outcome) -> Count:
    """Return how many consumers of the outcome's request the fleet and the quota allow."""
    count, request = how_many(outcome), outcome.ranking.state.request
    count = count._replace(at_least=max(count.at_least, len(request.consumers)))
    for quota in outcome.view.stats.quotas:
        count = Count(*(quota.most_consumers(request.totals, each) for each in count))
    return count


def stats_of(
    connection: sa.Connection, request: ScheduleRequest, *, on_snapshot: bool = True
) -> Stats:
    uuids = [consumer.uuid for consumer in request.consumers if consumer.uuid]
    shape, projects = shape_of_schedule(request), _by_project(request)
    return read_stats(connection, shape, uuids, projects, on_snapshot=on_snapshot)


def _by_project(request: ScheduleRequest) -> Counter[str]:
    """Return how many consumers each project would get. A dry run stands for one."""
    projects = [each.project_id for each in request.consumers]
    return Counter(projects or filter(None, [request.project_id]))


def quota_refusal(
    connection: sa.Connection, request: ScheduleRequest, stats: Stats, minds_leases: bool
) -> QuotaExceeded | None:
    """Return the error that the claim path would raise for a quota.

    Of several, it is one for which no release would help, if there is one.
    """
    counts, totals = _by_project(request), request.totals
    refusals = [
        quota.refusal({name: counts[quota.project_id] * n for name, n in totals.items()})
        for quota in (stats.quotas if stats.names_exist else ())
    ]
    refusal = max(filter(None, refusals), key=lambda each: each.wanted > each.limit, default=None)
    if refusal and minds_leases and stats.has_expired_leases:
        raise leases.Expired(leases.expired_holdings(connection))
    return refusal


def explained(
    refusal: QuotaExceeded,
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    request: ScheduleRequest,
    stats: Stats,
    viewer: Owner,
    window: Window | None = None,
) -> QuotaExceeded:
    """Return a quota's refusal with whether the fleet could hold the request, if that is found."""
    stats.require_snapshot()
    try:
        outcome = choose(connection, cache, None, settings, request, stats, window)
        return ExplainedQuotaExceeded(refusal, explain.of_quota(outcome, refusal, viewer))
    except LimitExceeded:
        return refusal


def _shapes(outcome: Outcome, ranked_plans: Sequence[RankedPlan]) -> dict[int, str | None]:
    """Return the request's shape to store, under the policy of each chosen host, by its root id."""
    state, trees = outcome.ranking.state, outcome.ranking.trees
    shape = RequestShape.of(state.request, outcome.view.stats.shared)
    policies = {e.rank.root_id: state.policy(trees[e.rank.root_id]) for e in ranked_plans}
    stored = {
        each: each and shape._replace(policy=each).stored_form() for each in {*policies.values()}
    }
    return {root_id: stored[policy] for root_id, policy in policies.items()}


def _write_claims(
    connection: sa.Connection,
    cache: TreeCache,
    request: ScheduleRequest,
    ranked_plans: Sequence[RankedPlan],
    trees: Mapping[int, Tree],
    shapes: Mapping[int, str | None],
    caller: str | None,
) -> list[Placement]:
    """Claim each plan for its consumer, and return the placements with their CPU ids."""
    placements = [
        placement_of(ranked, consumer.uuid)
        for ranked, consumer in zip(ranked_plans, request.consumers, strict=True)
    ]
    wanted = [
        claim_of(request, consumer, placement, shapes.get(ranked.rank.root_id))
        for consumer, placement, ranked in zip(
            request.consumers, placements, ranked_plans, strict=True
        )
    ]
    try:
        has_cpu_ids = claims.write(connection, wanted, caller, trees=trees, cache=cache)
    except ConsumerExists:
        raise Raced from None  # with this very request, if the next attempt can replay it
    return with_cpu_ids(connection, placements) if has_cpu_ids else placements


def placement_of(ranked: RankedPlan, consumer_uuid: str | None = None) -> Placement:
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


def claim_of(
    request: ScheduleRequest, consumer: NewConsumer, placement: Placement, shape: str | None
) -> Claim:
    return Claim(
        consumer.uuid,
        placement.allocations,
        consumer.project_id,
        consumer.user_id,
        consumer.consumer_type,
        idempotency_record=idempotency.record_of(request, consumer, placement),
        shape=shape,
    )


def completed(connection: sa.Connection, stored: list[Placement]) -> list[Placement]:
    """Return stored placements with what is not stored with them: CPU ids and locations."""
    locations = locations_of(connection, {uuid for each in stored for uuid in each.allocations})
    return [each.located(locations) for each in with_cpu_ids(connection, stored)]


def with_cpu_ids(connection: sa.Connection, placements: list[Placement]) -> list[Placement]:
    held = cpu_ids.held_by(connection, [each.consumer_uuid or "" for each in placements])
    return [each.with_cpus(held.get(each.consumer_uuid or "", {})) for each in placements]
