"""Ranking the fleet for a schedule request. Nothing is written here."""

import functools
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import prospects, shapes, survey
from placement.db.fleet_view import FleetView
from placement.db.tree_cache import TreeCache
from placement.engine import gangs, near_misses
from placement.engine.budget import Budget
from placement.engine.ranking import Fleet, Offer, Ranking
from placement.model.errors import Invalid
from placement.model.explanations import Explanation, Step
from placement.model.scheduling import Affinity, ScheduleRequest, TopologyPolicy
from placement.model.settings import Settings
from placement.service import vocabulary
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
    if request.pool is not None:
        raise Invalid(f"pool: no such pool: {request.pool}.")
    shape, amounts = shapes.of_schedule(request).blanked()
    facts = survey.take(connection, shape, emptied=emptied)
    if not facts.names_exist:
        vocabulary.require_known_in(connection, request)
    view = FleetView(connection, cache, facts, with_pools=bool(facts.shared))

    passing = prospects.Passing(connection, shape, amounts, facts)
    fleet = Fleet(request, view.surroundings, {}, Budget(settings.limits.search_budget))
    ranking = Ranking(
        fleet,
        prospects.find(connection, shape, amounts, facts),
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
    shape = shapes.of_schedule(request)
    facts = survey.take(connection, shape.blanked()[0])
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
    return Explanation(steps, ever.is_complete, misses)


_AFFINITIES = {
    Affinity.ANY: "",
    Affinity.SAME_HOST: " on one host",
    Affinity.DIFFERENT_HOSTS: " on different hosts",
}


def _together(policy: TopologyPolicy) -> str:
    under = "" if policy is TopologyPolicy.NONE else f", under the topology policy {policy}"
    return f"all of it at once{under}"
