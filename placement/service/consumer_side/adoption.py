"""POST /schedule/adopt: claiming for a pod that is on its host already.

Such a claim is a *fact*: the kubelet has chosen, and refusing would only make the records wrong. So
it passes quotas, bookings and unit rules. It never takes what another consumer holds.
"""

import dataclasses

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.tables import providers
from placement.db.tree_rows import load_trees
from placement.engine.budget import Budget
from placement.engine.numa import kubelet, policies
from placement.engine.numa.host import host_of
from placement.engine.numa.plan import plan
from placement.engine.schedule.ranking import Rank, RankedPlan
from placement.model.errors import ConsumerExists, NoRoom, NotFound
from placement.model.scheduling import Placement, ScheduleRequest, TopologyPolicy
from placement.model.settings import Limits
from placement.model.trees import ProviderNode, Tree
from placement.service.consumer_side import claims, idempotency, schedule
from placement.service.reads import catalog
from placement.service.reads.providers import why_withheld

_ROOT_ID = sa.select(providers.c.id).where(
    providers.c.name == sa.bindparam("host"), providers.c.parent_id.is_(None)
)


def adopt(
    connection: sa.Connection, request: ScheduleRequest, limits: Limits, caller: str | None
) -> Placement:
    """Claim for a pod that is bound to the request's one host already, and return its placement.

    It gets the kubelet's layout or, if the records allow none, any. It raises NoRoom only if other
    consumers hold too much.
    """
    (host,), (consumer,) = request.hosts, request.consumers
    if claims.lock_consumers(connection, [consumer.uuid]):
        return schedule.completed(connection, idempotency.replay(connection, request, False))[0]
    catalog.require_known_in(connection, request)
    tree = tree_of(connection, host, lock=True)
    states = why_withheld(connection, (each.id for each in tree.providers))
    unclaimed = host_of(
        _without_rules(tree), (), request.classes, lambda e: states.get(e.id) != "missing", {}
    )
    of_pools = {
        key: own for key, own in schedule.stats_of(connection, request).pools.values() if own
    }
    policy = policies.on_host(request.policy, tree.root.aggregates, of_pools) or request.policy
    budget = Budget(limits.search_budget)
    plans = kubelet.plan(unclaimed, request.containers, policy, budget)
    if not (plans := plans or plan(unclaimed, request.groups, TopologyPolicy.BEST_EFFORT, budget)):
        wanted = ", ".join(f"{amount} {name}" for name, amount in request.totals.items())
        raise NoRoom(f"{host} has less than {wanted} that no other consumer holds.")
    ranked = RankedPlan(Rank(0, plans[0].width, 0, tree.root.id), plans[0])
    placement = schedule.placement_of(ranked, consumer.uuid)
    try:
        claim = schedule.claim_of(request, consumer, placement, None)
        claims.write(connection, [claim], caller, are_facts=True)
    except ConsumerExists:
        raise Raced from None
    return schedule.with_cpu_ids(connection, [placement])[0]


def tree_of(connection: sa.Connection, host: str, *, lock: bool = False) -> Tree:
    """Return the tree of the root with this name, or raise NotFound."""
    if (root_id := connection.scalar(_ROOT_ID, {"host": host})) is None:
        raise NotFound(f"No host has the name {host}.")
    if lock:
        locks.try_to_lock_trees(connection, [root_id], wait=True)
    for tree in load_trees(connection, [root_id]):
        return tree
    raise Raced


def _without_rules(tree: Tree) -> Tree:
    """Return a copy in which all is free that no consumer holds, in any amount."""

    def copied(provider: ProviderNode) -> ProviderNode:
        own = {name: each.without_rules() for name, each in provider.inventories.items()}
        return dataclasses.replace(provider, inventories=own)

    return Tree(tree.revision, tuple(map(copied, tree.providers)))
