"""Ranking the fleet for a schedule request. Nothing is written here."""

import dataclasses
import functools
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db.search import rank_bounds
from placement.db.search.cache import TreeCache
from placement.db.search.loader import FleetView
from placement.db.search.shape import shape_of_schedule
from placement.db.search.stats import read_stats
from placement.engine import near_misses
from placement.engine.budget import Budget
from placement.engine.schedule import gangs
from placement.engine.schedule.ranking import Offer, Ranking
from placement.engine.schedule.state import Fleet
from placement.model.errors import Invalid
from placement.model.explanations import Explanation, Step
from placement.model.pools import DYNAMIC
from placement.model.queries import Filter
from placement.model.scheduling import Affinity, ScheduleRequest, TopologyPolicy
from placement.model.settings import Settings
from placement.service import pool_catalog, vocabulary
from placement.service.consumer_side import explaining


@dataclass(frozen=True, slots=True)
class Outcome:
    offers: list[Offer]
    is_complete: bool  # there is one for each consumer or, for a dry run, any at all
    hosts_that_fit: int  # for one consumer; right only if it is not complete


def choose(
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    request: ScheduleRequest,
    *,
    emptied: bool = False,
) -> Outcome:
    request, host_policies = _with_pools(connection, request)
    asked = shape_of_schedule(request)
    shape, amounts = asked.blanked()
    facts = read_stats(connection, shape, emptied=emptied)
    if not facts.names_exist:
        vocabulary.require_known_in(connection, request)
    view = FleetView(connection, cache, facts, with_pools=bool(facts.shared))

    passing = rank_bounds.Passing(connection, shape, amounts, facts)
    fleet = Fleet(request, view.surroundings, host_policies, Budget(settings.limits.search_budget))
    ranking = Ranking(
        fleet,
        rank_bounds.find(connection, cache.totals, asked, facts),
        lambda ids: view.load(passing(ids)),
    )
    if request.consumers:
        offers = gangs.place(ranking, len(request.consumers))
    else:
        offers = gangs.best_hosts(ranking, request.limit)
    return Outcome(offers, len(offers) >= max(1, len(request.consumers)), len(ranking.given_out))


def explain(
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    request: ScheduleRequest,
    outcome: Outcome,
) -> Explanation:
    """Why the outcome is not complete."""
    shape = shape_of_schedule(_with_pools(connection, request)[0])
    facts = read_stats(connection, shape.blanked()[0])
    sifting = explaining.Sifting(connection, shape, facts)
    together = Step(_together(request.policy), outcome.hosts_that_fit)
    steps = [*sifting.steps(), together]
    if outcome.offers:
        count = len(request.consumers)
        steps.append(Step(f"room for all {count} consumers{_AFFINITIES[request.affinity]}", 0))
        misses = [f"Only {len(outcome.offers)} of the {count} consumers fit"]
    else:
        view = FleetView(connection, cache, facts, with_pools=bool(facts.shared))
        diagnose = functools.partial(near_misses.of_split_amounts, policy=request.policy)
        misses = sifting.near_misses(view, together.constraint, diagnose)
    ever = choose(connection, cache, settings, request, emptied=True)
    return _naming_pools(connection, Explanation(steps, ever.is_complete, misses))


def _with_pools(
    connection: sa.Connection, request: ScheduleRequest
) -> tuple[ScheduleRequest, dict[str, TopologyPolicy]]:
    """The request with pools as conditions on aggregates, and each aggregate's own policy."""
    pools = pool_catalog.topology_policies(connection)
    wanted = request.member_of.wanted
    if request.pool is not None:
        if request.pool not in pools:
            raise Invalid(f"pool: no such pool: {request.pool}.")
        wanted += (frozenset([pools[request.pool][0]]),)
    policies = {aggregate: policy for aggregate, policy in pools.values() if policy}
    too_weak = (each for each, policy in policies.items() if policy.is_weaker_than(request.policy))
    member_of = Filter(wanted, request.member_of.banned.union(too_weak))
    return dataclasses.replace(request, member_of=member_of), policies


def _naming_pools(connection: sa.Connection, explanation: Explanation) -> Explanation:
    names = {
        aggregate: f"{aggregate} (pool {name}, topology policy {policy or DYNAMIC})"
        for name, (aggregate, policy) in pool_catalog.topology_policies(connection).items()
    }

    def named(text: str) -> str:
        return functools.reduce(lambda text, pair: text.replace(*pair), names.items(), text)

    steps = [Step(named(step.constraint), step.hosts_left) for step in explanation.steps]
    return Explanation(steps, explanation.ever_fits, list(map(named, explanation.near_misses)))


_AFFINITIES = {
    Affinity.ANY: "",
    Affinity.SAME_HOST: " on one host",
    Affinity.DIFFERENT_HOSTS: " on different hosts",
}


def _together(policy: TopologyPolicy) -> str:
    under = "" if policy is TopologyPolicy.NONE else f", under the topology policy {policy}"
    return f"all of it at once{under}"
