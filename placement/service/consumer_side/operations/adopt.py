"""POST /schedule/adopt: claiming for a pod that is on its host already.

Such a claim is a *fact*: the kubelet has chosen, and refusing would only make the records wrong. So
it passes quotas, bookings and unit rules. It never takes what another consumer holds.

A pod that has its claim under another name of its cluster keeps it, and only the name changes.
"""

import dataclasses

import sqlalchemy as sa

from placement.db.tables import consumers
from placement.engine.budget import Budget
from placement.engine.numa import policies
from placement.engine.numa.host import host_of
from placement.engine.numa.plan import plan
from placement.engine.schedule.layouts import layouts_for
from placement.model.changes import ChangeSet, Committed, Rules
from placement.model.descriptions.pools import pod_scoped, policies_of
from placement.model.errors import NoRoom
from placement.model.holdings.claims import Consumer
from placement.model.requests.containers import CLUSTER_PREFIX, POD
from placement.model.requests.scheduling import (
    NewConsumer,
    Placement,
    ScheduleRequest,
    TopologyPolicy,
)
from placement.model.search.trees import ProviderNode, SearchContext, Tree
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import replay, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.reads import catalog
from placement.service.reads.consumers import get_consumer
from placement.service.reads.host_names import tree_of_host
from placement.service.reads.locations import locations_of
from placement.service.reads.pools import topologies
from placement.service.reads.providers import own_statuses
from placement.service.reads.topology import with_domains

_STORED = sa.select(*consumers.c["placement", "shape"]).where(
    consumers.c.uuid == sa.bindparam("uuid")
)


def adopt(fleet: Attempt, request: ScheduleRequest) -> ChangeSet | Committed[ChangeSet]:
    """Return the claim of a pod that is bound to the request's one host already.

    It gets the kubelet's layout or, if the records allow none, any. It raises NoRoom only if other
    consumers hold too much.
    """
    connection, (host,), (consumer,) = fleet.writer, request.hosts, request.consumers
    if locking.consumers(connection, [consumer.uuid]):
        if _is_renamed(held := get_consumer(connection, consumer.uuid), consumer, host):
            return _taking_over(connection, request, held)
        return replay.earlier(connection, request)
    catalog.require_known_in(connection, request)
    tree = locking.tree_of(connection, host)
    states = own_statuses(connection, (each.id for each in tree.providers))
    unclaimed = host_of(
        _without_rules(tree), (), request.classes, lambda e: not states[e.id].missing, {}
    )
    pools, weakest = topologies(connection), TopologyPolicy.RESTRICTED
    policy = policies.on_host(weakest, tree.root.aggregates, policies_of(pools), request.policy)
    layouts = layouts_for(request, SearchContext(pod_scoped=pod_scoped(pools)))
    budget = Budget(fleet.settings.limits.search_budget)
    plans = layouts.plans(unclaimed, policy or request.policy, budget, 1)
    if not (plans := plans or plan(unclaimed, request.groups, TopologyPolicy.BEST_EFFORT, budget)):
        wanted = ", ".join(f"{amount} {name}" for name, amount in request.totals.items())
        raise NoRoom(f"{host} has less than {wanted} that no other consumer holds.")
    ranked = results.unranked(plans[0])
    claims = results.claims_for(
        request, with_domains(connection, [results.placement_of(ranked, None)]), None
    )
    trees = {tree.root.id: tree}
    return results.pinned(ChangeSet(claims=claims, rules=Rules.CAPACITY, trees=trees), plans, trees)


def _is_renamed(held: Consumer, consumer: NewConsumer, host: str) -> bool:
    """Return whether both are one pod on this host, and differ only in their cluster's name."""
    return (
        held.user_id != consumer.user_id
        and all(each.user_id.startswith(CLUSTER_PREFIX) for each in (held, consumer))
        and held.consumer_type == consumer.consumer_type == POD
        and held.project_id == consumer.project_id
        and list(held.hosts.values()) == [host]
    )


def _taking_over(connection: sa.Connection, request: ScheduleRequest, held: Consumer) -> ChangeSet:
    """Return the change that makes a claim the request's, with the allocations that it has."""
    stored, shape = connection.execute(_STORED, {"uuid": held.uuid}).one()
    if stored:
        placement = Placement.from_stored_form(stored)
    else:
        tree = tree_of_host(connection, *request.hosts)
        placement = results.as_one_group(tree, held.uuid, held.allocations)
    placement = placement.located(locations_of(connection, set(placement.allocations)))
    (claim,) = results.claims_for(request, with_domains(connection, [placement]), None, [shape])
    claim = dataclasses.replace(claim, allocations=held.allocations, generation=held.generation)
    return ChangeSet(claims=[claim], rules=Rules.CAPACITY)


def _without_rules(tree: Tree) -> Tree:
    """Return a copy in which all is free that no consumer holds, in any amount."""

    def copied(provider: ProviderNode) -> ProviderNode:
        own = {name: each.without_rules() for name, each in provider.inventories.items()}
        return dataclasses.replace(provider, inventories=own)

    return Tree(tree.revision, tuple(map(copied, tree.providers)))
