"""POST /schedule/adopt: claiming for a pod that is on its host already.

Such a claim is a *fact*: the kubelet has chosen, and refusing would only make the records wrong. So
it passes quotas, bookings and unit rules. It never takes what another consumer holds.

A pod that has its claim under another name of its cluster keeps it, and only the name changes.
"""

import dataclasses

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.tables import consumers, providers
from placement.db.tree_rows import load_trees
from placement.engine.budget import Budget
from placement.engine.numa import kubelet, policies
from placement.engine.numa.host import host_of
from placement.engine.numa.plan import plan
from placement.engine.schedule.ranking import Rank, RankedPlan
from placement.model.claims import Consumer
from placement.model.containers import CLUSTER_PREFIX, POD
from placement.model.errors import ConsumerExists, NoRoom, NotFound
from placement.model.scheduling import NewConsumer, Placement, ScheduleRequest, TopologyPolicy
from placement.model.settings import Limits
from placement.model.trees import ProviderNode, Tree
from placement.service.consumer_side import claims, idempotency, listing, schedule
from placement.service.consumer_side.stored_placements import from_stored_form
from placement.service.reads import catalog
from placement.service.reads.providers import why_withheld

_ROOT_ID = sa.select(providers.c.id).where(
    providers.c.name == sa.bindparam("host"), providers.c.parent_id.is_(None)
)
_STORED = sa.select(*consumers.c["placement", "shape"]).where(
    consumers.c.uuid == sa.bindparam("uuid")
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
        if _is_renamed(held := listing.get_consumer(connection, consumer.uuid), consumer, host):
            _take_over(connection, request, held, caller)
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


def _is_renamed(held: Consumer, consumer: NewConsumer, host: str) -> bool:
    """Return whether both are one pod on this host, and differ only in their cluster's name."""
    return (
        held.user_id != consumer.user_id
        and all(each.user_id.startswith(CLUSTER_PREFIX) for each in (held, consumer))
        and held.consumer_type == consumer.consumer_type == POD
        and held.project_id == consumer.project_id
        and list(held.hosts.values()) == [host]
    )


def _take_over(
    connection: sa.Connection, request: ScheduleRequest, held: Consumer, caller: str | None
) -> None:
    """Make a claim that of the request, with the allocations and CPU ids that it has."""
    stored, shape = connection.execute(_STORED, {"uuid": held.uuid}).one()
    placement = from_stored_form(stored) if stored else _as_one_group(connection, held)
    claim = schedule.claim_of(request, request.consumers[0], placement, shape)
    claim = dataclasses.replace(claim, allocations=held.allocations, generation=held.generation)
    claims.write(connection, [claim], caller, are_facts=True)


def _as_one_group(connection: sa.Connection, held: Consumer) -> Placement:
    """Return a placement for a claim that has none stored, as after a correction."""
    ((root, host),) = held.hosts.items()
    members = tree_of(connection, host).providers
    used = {each.numa_node_id for each in members if each.uuid in held.allocations}
    nodes = [each.uuid for each in members if each.id in used]
    return Placement(root, host, {"": held.allocations}, {"": nodes}, [], 0, held.uuid)


def _without_rules(tree: Tree) -> Tree:
    """Return a copy in which all is free that no consumer holds, in any amount."""

    def copied(provider: ProviderNode) -> ProviderNode:
        own = {name: each.without_rules() for name, each in provider.inventories.items()}
        return dataclasses.replace(provider, inventories=own)

    return Tree(tree.revision, tuple(map(copied, tree.providers)))
