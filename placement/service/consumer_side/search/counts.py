"""How many consumers of a request would fit in the whole fleet. Alike hosts are planned once."""

import dataclasses

import numpy as np

from placement.db.search.view import FleetView
from placement.engine.schedule import counting
from placement.engine.schedule.domains import placing
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import (
    ALWAYS_COUNTED,
    MOST_COUNTED,
    Affinity,
    Count,
    Strategy,
)
from placement.model.search.host_table import EqualHosts, Mask
from placement.service.consumer_side.search.choosing import Outcome

_MOST_PLANNED = 256  # sets of alike hosts, among more than ALWAYS_COUNTED hosts


def how_many(outcome: Outcome) -> Count:
    """Return how many consumers of an allowed outcome's request the fleet and the quota allow."""
    view, state = outcome.view, outcome.ranking.state
    groups = {n: each._replace(preferred=frozenset()) for n, each in state.request.groups.items()}
    request = dataclasses.replace(state.request, groups=groups, strategy=Strategy.PACK)
    on_each = 1 if request.affinity is Affinity.DIFFERENT_HOSTS else MOST_COUNTED + 1
    rules = view.domain_rules

    def among(some: Mask) -> Count:
        fresh = ScheduleState(
            request, view.context, state.host_policies, state.budget, to_count=True
        )
        if rules and rules.binds and request.affinity is not Affinity.SAME_HOST:
            most_sets = _MOST_PLANNED if some.sum() > ALWAYS_COUNTED else ALWAYS_COUNTED
            return placing.how_many(view, rules, fresh, some, most_sets)
        return _count(view, fresh, EqualHosts.by(view.alike(on_each), some), on_each)

    hosts = view.eligible()
    members = view.members(request.same_aggregate).values() if request.same_aggregate else ()
    in_each = (hosts & view.table.among(view.table.root_ids[rows]) for rows in members)
    count = Count.largest(map(among, in_each if members else [hosts]))
    spare = state.reuse.totals if state.reuse else {}
    for quota in view.stats.quotas:
        at_most = quota.minus(spare).most_consumers(request.totals, count.at_most)
        count = Count(quota.most_consumers(request.totals, count.at_least), at_most)
    count = rules.allowed_of(count) if rules else count
    return count._replace(at_least=max(count.at_least, len(request.consumers), 1))


def _count(view: FleetView, state: ScheduleState, alike: EqualHosts, on_each: int) -> Count:
    """Return the count on some hosts. Of very many, it plans those whose totals promise most."""
    (runs,) = view.pass_filters(firsts := alike.firsts).nonzero()
    affinity, unplanned = state.request.affinity, np.zeros(0)
    if len(alike.rows) > ALWAYS_COUNTED and len(runs) > _MOST_PLANNED:
        most = view.table.most_copies(view.needs, on_each)[firsts]
        most *= 1 if affinity is Affinity.SAME_HOST else alike.sizes
        runs, rest = np.split(runs[(-most[runs]).argsort(kind="stable")], [_MOST_PLANNED])
        unplanned = most[rest]
    runs = runs[firsts[runs].argsort()]
    hosts = zip(view.each_tree(firsts[runs]), alike.sizes[runs].tolist(), strict=True)
    found = counting.how_many(state, hosts)
    if affinity is Affinity.SAME_HOST:
        return found._replace(at_most=max(found.at_most, int(unplanned.max(initial=0))))
    return found._replace(at_most=found.at_most + int(unplanned.sum()))
