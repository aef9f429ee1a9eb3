"""Schedule requests against trees in memory."""

import json

import numpy as np

from placement.db.search.shape import shape_of_schedule
from placement.engine.budget import Budget
from placement.engine.schedule.bounds import RankBounds
from placement.engine.schedule.ranking import Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.names import NUMA_ROOT
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.search.host_table import HostTable, SharingTrees, Totals
from placement.model.search.totals import fingerprint_of, totals_of
from placement.model.search.trees import SearchContext
from placement.model.settings import Limits
from tests.support.oracles.trees import provider, tree


def numa_node(children=None, traits=(), **inventories):
    return provider(children, [NUMA_ROOT, *traits], **inventories)


def host_with(numa_nodes, **more):
    """Return a tree with these NUMA nodes, named n0, n1 and so on."""
    return tree(**{f"n{number}": each for number, each in enumerate(numa_nodes)}, **more)


def group(required=(), forbidden=(), preferred=(), unsplit=(), same_parent=(), **resources):
    """Return a Group. A required "A|B" asks for either trait."""
    traits = NameFilter(
        tuple(frozenset(each.split("|")) for each in required), frozenset(forbidden)
    )
    return Group(
        tuple(resources.items()),
        traits,
        preferred=frozenset(preferred),
        unsplit=frozenset(unsplit),
        same_parent=frozenset(same_parent),
    )


def state_for(
    groups,
    policy="none",
    *,
    sharing_providers=(),
    host_policies=None,
    steps=None,
    to_count=False,
    **options,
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
    return ScheduleState(request, context, host_policies or {}, budget, to_count=to_count)


class FleetInMemory:
    """What the database would tell RankBounds of some trees, where no filter rules one out."""

    def __init__(self, state, trees):
        self._state, self._trees = state, sorted(trees, key=lambda each: each.root.id)
        shared = {
            name
            for each in trees
            for name, own in state.host(each).inventories.items()
            if any(inventory.provider.root_id != each.root.id for inventory in own)
        }
        self.needs = shape_of_schedule(state.request).needs(shared)
        self.context = state._context
        stored = [json.loads(totals_of(each)) for each in self._trees]
        self.table = HostTable(
            np.array([each.root.id for each in self._trees]),
            np.zeros(len(trees), int),
            np.array([fingerprint_of(totals_of(each)) for each in self._trees]),
            {
                name: Totals(*np.array([each.get(name, [0.0] * 6)[:6] for each in stored]).T)
                for name in self.needs
            },
            SharingTrees({}),
        )

    def with_room(self):
        return self.table.with_room(self.needs)

    def awaiting_maintenance(self):
        return None

    def offers(self, hosts):
        return self.table.equal_hosts(hosts)

    def each_tree(self, rows):
        return (self._trees[row] for row in rows)

    def alike(self, *_, **__):
        return self.table.fingerprints

    def pass_filters(self, rows):
        return np.ones(len(rows), bool)


def ranking_of(state, trees, count=1):
    by_id = {each.root.id: each for each in trees}
    fleet = FleetInMemory(state, trees)
    bounds = RankBounds(fleet, fleet.with_room(), state, count)
    return Ranking(state, bounds, lambda ids, _: {each: by_id[each] for each in ids}, count)
