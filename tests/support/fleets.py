"""Schedule requests against trees in memory."""

from placement.engine.budget import Budget
from placement.engine.schedule.ranking import Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.names import NUMA_ROOT
from placement.model.queries import Group, NameFilter
from placement.model.scheduling import RankBound, ScheduleRequest, TopologyPolicy
from placement.model.settings import Limits
from placement.model.trees import SearchContext
from tests.support.trees import provider, tree


def numa_node(children=None, traits=(), **inventories):
    return provider(children, [NUMA_ROOT, *traits], **inventories)


def host_with(numa_nodes, **more):
    """Return a tree with these NUMA nodes, named n0, n1 and so on."""
    return tree(**{f"n{number}": each for number, each in enumerate(numa_nodes)}, **more)


def group(required=(), forbidden=(), preferred=(), **resources):
    """Return a Group. A required "A|B" asks for either trait."""
    traits = NameFilter(
        tuple(frozenset(each.split("|")) for each in required), frozenset(forbidden)
    )
    return Group(tuple(resources.items()), traits, preferred=frozenset(preferred))


def state_for(
    groups, policy="none", *, sharing_providers=(), host_policies=None, steps=None, **options
):
    """Return a ScheduleState for the groups, named g0, g1 and so on.

    `host_policies` gives hosts' own topology policies, by aggregate.
    """
    named = {f"g{number}": each for number, each in enumerate(groups)}
    request = ScheduleRequest(named, TopologyPolicy(policy), **options)
    context = SearchContext(
        sharing_providers=lambda among: [
            each for each in sharing_providers if each.aggregates & among
        ]
    )
    budget = Budget(Limits().search_budget if steps is None else steps)
    return ScheduleState(request, context, host_policies or {}, budget)


def ranking_of(state, trees):
    by_id = {each.root.id: each for each in trees}
    bounds = [rank_bound(state, each) for each in trees]
    return Ranking(state, bounds, lambda ids: {each: by_id[each] for each in ids})


def rank_bound(state, host):
    """Return the RankBound that the database would give for the host."""
    inventories, totals = state.host(host).inventories, state.request.totals
    free = each = 0
    for name, amount in totals.items():
        own = inventories[name]
        capacity = len(totals) * (sum(inventory.stored.capacity for inventory in own) or 1)
        free += max(0, sum(inventory.free for inventory in own) - amount) / capacity
        each += amount / capacity
    preferred = sum(
        any(
            trait in inventory.provider.traits and inventory.free
            for name in asked.classes
            for inventory in inventories[name]
        )
        for asked in state.request.groups.values()
        for trait in asked.preferred
    )
    return RankBound(host.root.id, free, each, preferred)
