"""POST /schedule: choosing hosts for a request, and claiming them in the same call.

It uses optimistic concurrency: the choice is made without locks, and checked again by the write.
A lost race starts over, so NoFit means that no host fits. The steps of `claim` are:

1. `idempotency.replay` returns the stored answer, if this request was claimed before.
2. `choose` ranks the hosts and plans the best. A plan names providers and amounts, but no CPU ids.
3. `_write_claims` runs one transaction, in which
   - `claims.write` locks the trees, takes the capacity and stores the allocations;
   - `cpu_ids.assign`, called by it, picks the exact CPU ids of each PCPU allocation;
   - `_require_unchanged` checks that the chosen providers are still what they were chosen for;
   - `cpu_ids.held_by` reads the ids back for the answer.
"""

import dataclasses
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.search import rank_bounds
from placement.db.search.cache import TreeCache
from placement.db.search.loader import TreeLoader, reload_schedulable
from placement.db.search.shape import shape_of_schedule
from placement.db.search.stats import read_stats
from placement.engine import near_misses
from placement.engine.budget import Budget
from placement.engine.numa.policies import applied
from placement.engine.schedule import gangs
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.claims import Amounts, Claim
from placement.model.cpus import PCPU
from placement.model.errors import Conflict, Invalid, Unavailable
from placement.model.explanations import Explanation, NoFit, Step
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
from placement.model.trees import ProviderNode
from placement.service import cpu_ids
from placement.service.consumer_side import claims, explain, idempotency
from placement.service.reads import catalog
from placement.service.reads.locations import locations_of
from placement.service.reads.pools import topology_policies

_RETRY_SECONDS = 30
_AFFINITY_PHRASES = {
    Affinity.ANY: "",
    Affinity.SAME_HOST: " on one host",
    Affinity.DIFFERENT_HOSTS: " on different hosts",
}


@dataclass(frozen=True, slots=True)
class Outcome:
    """What `choose` found: a plan on one host for each consumer that fits."""

    ranked_plans: list[RankedPlan]
    is_complete: bool  # there is one for each consumer or, for a dry run, any at all
    # How many hosts could take one consumer. A complete search stops early, and so counts too few.
    hosts_that_fit: int


class _Outdated(Conflict):
    """A provider is no longer what it was chosen for."""


def claim(
    database: Database, cache: TreeCache, settings: Settings, request: ScheduleRequest
) -> list[Placement]:
    """Place every consumer of the request or none, and return their placements.

    It raises NoFit, with an explanation, if they do not all fit.
    """
    deadline = time.monotonic() + _RETRY_SECONDS
    while time.monotonic() < deadline:
        if earlier := idempotency.replay(database, request):
            return database.read_autocommit(_completed, earlier)
        outcome = database.read_autocommit(choose, cache, settings, request)
        if not outcome.is_complete:
            # It may have been this very request, sent twice, that took the last room.
            if earlier := idempotency.replay(database, request):
                return database.read_autocommit(_completed, earlier)
            why = database.read_autocommit(explain_refusal, cache, settings, request, outcome)
            raise NoFit(why)
        try:
            return database.write_as_consumer(_write_claims, request, outcome.ranked_plans)
        except (Conflict, Invalid):
            continue  # another write came between the choice and the claim
    raise Unavailable("The fleet kept changing under this request. Nothing was claimed.")


def dry_run(
    database: Database, cache: TreeCache, settings: Settings, request: ScheduleRequest
) -> list[Placement] | Explanation:
    """Return the best placements without claiming them, or an explanation if there is none."""
    outcome = database.read_autocommit(choose, cache, settings, request)
    if outcome.is_complete:
        return [_placement_of(ranked) for ranked in outcome.ranked_plans]
    return database.read_autocommit(explain_refusal, cache, settings, request, outcome)


def choose(
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    request: ScheduleRequest,
    *,
    as_if_empty: bool = False,
) -> Outcome:
    """Return a plan for each consumer or, if the request names none, for each of the best hosts.

    It writes and locks nothing. Hosts are visited in the order of their rank bounds, and only those
    that could still win are filtered, loaded and planned. `as_if_empty` chooses as if nothing were
    allocated, disabled or down.
    """
    request, host_policies = _resolve_pools(connection, request)
    asked = shape_of_schedule(request)
    shape, amounts = asked.parameterized()
    stats = read_stats(connection, shape, as_if_empty=as_if_empty)
    if not stats.names_exist:
        catalog.require_known_in(connection, request)
    loader = TreeLoader(connection, cache, stats, with_sharing_providers=bool(stats.shared))

    tree_filter = rank_bounds.TreeFilter(connection, shape, amounts, stats)
    budget = Budget(settings.limits.search_budget)
    state = ScheduleState(request, loader.context, host_policies, budget)
    bounds = rank_bounds.find(connection, cache.totals, asked, stats)
    ranking = Ranking(state, bounds, lambda root_ids: loader.load(tree_filter(root_ids)))
    if request.consumers:
        ranked_plans = gangs.place(ranking, len(request.consumers))
    else:
        ranked_plans = gangs.best_hosts(ranking, request.limit)
    return Outcome(
        ranked_plans,
        len(ranked_plans) >= max(1, len(request.consumers)),
        len(ranking.returned_root_ids),
    )


def explain_refusal(
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    request: ScheduleRequest,
    outcome: Outcome,
) -> Explanation:
    """Return why the outcome is not complete, and whether the request would fit an empty fleet."""
    shape = shape_of_schedule(_resolve_pools(connection, request)[0])
    stats = read_stats(connection, shape.parameterized()[0])
    counts = explain.FilterCounts(connection, shape, stats)
    last_step = Step(_describe_last_step(request.policy), outcome.hosts_that_fit)
    steps = [*counts.steps(), last_step]
    if outcome.ranked_plans:
        count = len(request.consumers)
        affinity = _AFFINITY_PHRASES[request.affinity]
        steps.append(Step(f"room for all {count} consumers{affinity}", 0))
        misses = [f"Only {len(outcome.ranked_plans)} of the {count} consumers fit"]
    else:
        loader = TreeLoader(connection, cache, stats, with_sharing_providers=bool(stats.shared))
        diagnose = functools.partial(near_misses.of_split_amounts, policy=request.policy)
        misses = counts.near_misses(loader, last_step.constraint, diagnose)
    if_empty = choose(connection, cache, settings, request, as_if_empty=True)
    return _with_pool_names(connection, Explanation(steps, if_empty.is_complete, misses))


def _write_claims(
    connection: sa.Connection, request: ScheduleRequest, ranked_plans: Sequence[RankedPlan]
) -> list[Placement]:
    """Claim each plan for its consumer, and return the placements with their CPU ids."""
    placements = [
        dataclasses.replace(_placement_of(ranked), consumer_uuid=consumer.uuid)
        for ranked, consumer in zip(ranked_plans, request.consumers, strict=True)
    ]
    pairs = zip(request.consumers, placements, strict=True)
    claims.write(connection, [_claim_of(request, *pair) for pair in pairs])
    _require_unchanged(connection, ranked_plans)
    return _with_cpu_ids(connection, placements) if PCPU in request.classes else placements


def _placement_of(ranked: RankedPlan) -> Placement:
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
    ).located({each.uuid: each.location for each in providers})


def _claim_of(request: ScheduleRequest, consumer: NewConsumer, placement: Placement) -> Claim:
    return Claim(
        consumer.uuid,
        placement.allocations,
        consumer.project_id,
        consumer.user_id,
        consumer.consumer_type,
        idempotency_record=idempotency.record_of(request, consumer, placement),
    )


def _require_unchanged(connection: sa.Connection, ranked_plans: Sequence[RankedPlan]) -> None:
    """Raise _Outdated unless each chosen provider is still schedulable and what it was chosen for.

    The claim has locked the trees, so traits and aggregates that hold now hold at the commit.
    """
    chosen = {ranked.plan.root for ranked in ranked_plans} | {
        inventory.provider
        for ranked in ranked_plans
        for split in ranked.plan.splits.values()
        for inventory in split
    }
    current = reload_schedulable(connection, chosen)
    for each in chosen:
        if each.id not in current or _chosen_for(current[each.id]) != _chosen_for(each):
            raise _Outdated


def _chosen_for(provider: ProviderNode) -> object:
    """Return what a choice relies on in a provider, apart from the room that the claim checks."""
    return provider.lineage, provider.traits, provider.aggregates


def _completed(connection: sa.Connection, stored: list[Placement]) -> list[Placement]:
    """Return stored placements with what is not stored with them: CPU ids and locations."""
    locations = locations_of(connection, {uuid for each in stored for uuid in each.allocations})
    return [each.located(locations) for each in _with_cpu_ids(connection, stored)]


def _with_cpu_ids(connection: sa.Connection, placements: list[Placement]) -> list[Placement]:
    held = cpu_ids.held_by(connection, [each.consumer_uuid or "" for each in placements])
    return [each.with_cpus(held.get(each.consumer_uuid or "", {})) for each in placements]


def _resolve_pools(
    connection: sa.Connection, request: ScheduleRequest
) -> tuple[ScheduleRequest, dict[str, TopologyPolicy]]:
    """Return the request with pools turned into aggregates, and each aggregate's topology policy.

    The aggregate of the pool that it names is required. Those of pools whose policy is weaker than
    the request's are forbidden.
    """
    pools = topology_policies(connection)
    required = request.member_of.required
    if request.pool is not None:
        if request.pool not in pools:
            raise Invalid(f"pool: no such pool: {request.pool}.")
        required += (frozenset([pools[request.pool][0]]),)
    policies = {aggregate: policy for aggregate, policy in pools.values() if policy}
    too_weak = (each for each, policy in policies.items() if not applied(request.policy, policy))
    member_of = NameFilter(required, request.member_of.forbidden.union(too_weak))
    return dataclasses.replace(request, member_of=member_of), policies


def _with_pool_names(connection: sa.Connection, explanation: Explanation) -> Explanation:
    """Return the explanation with each pool's name and policy after its aggregate's uuid."""
    names = {
        aggregate: f"{aggregate} (pool {name}, topology policy {policy or DYNAMIC})"
        for name, (aggregate, policy) in topology_policies(connection).items()
    }

    def named(text: str) -> str:
        return functools.reduce(lambda text, pair: text.replace(*pair), names.items(), text)

    steps = [Step(named(step.constraint), step.hosts_left) for step in explanation.steps]
    return Explanation(steps, explanation.ever_fits, list(map(named, explanation.near_misses)))


def _describe_last_step(policy: TopologyPolicy) -> str:
    under = "" if policy is TopologyPolicy.NONE else f", under the topology policy {policy}"
    return f"all of it at once{under}"
