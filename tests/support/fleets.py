"""Schedule requests against trees in memory."""

from placement.engine.budget import Budget
from placement.engine.schedule.ranking import Ranking
from placement.engine.schedule.state import Fleet
from placement.model.names import NUMA_ROOT
from placement.model.queries import Filter, Group
from placement.model.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.settings import Limits
from placement.model.trees import Surroundings
from tests.support.trees import node, tree


def cell(children=None, traits=(), **stock):
    return node(children, [NUMA_ROOT, *traits], **stock)


def host_with(cells, **more):
    return tree(**{f"n{number}": each for number, each in enumerate(cells)}, **more)


def group(required=(), forbidden=(), preferred=(), **resources):
    traits = Filter(tuple(frozenset(each.split("|")) for each in required), frozenset(forbidden))
    return Group(tuple(resources.items()), traits, preferred=frozenset(preferred))


def fleet_for(groups, policy="none", *, pools=(), own=None, steps=None, **options):
    """`own` gives hosts' own policies by aggregate."""
    named = {f"g{number}": each for number, each in enumerate(groups)}
    request = ScheduleRequest(named, TopologyPolicy(policy), **options)
    surroundings = Surroundings(pools=lambda among: [p for p in pools if p.aggregates & among])
    budget = Budget(Limits().search_budget if steps is None else steps)
    return Fleet(request, surroundings, own or {}, budget)


def ranking_of(fleet, trees):
    by_id = {each.root.id: each for each in trees}
    prospects = [prospect(fleet, each) for each in trees]
    return Ranking(fleet, prospects, lambda ids: {each: by_id[each] for each in ids})


def prospect(fleet, host):
    """What the database would say of the host."""
    sources, totals = fleet.host(host).sources, fleet.request.totals
    free = each = 0
    for name, amount in totals.items():
        capacity = len(totals) * (sum(source.stock.capacity for source in sources[name]) or 1)
        free += max(0, sum(source.free for source in sources[name]) - amount) / capacity
        each += amount / capacity
    preferred = sum(
        any(trait in s.node.traits and s.free for name in asked.classes for s in sources[name])
        for asked in fleet.request.groups.values()
        for trait in asked.preferred
    )
    return host.root.id, free, each, preferred
