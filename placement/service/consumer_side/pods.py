"""Recording what the pods on a host really hold: adopting one, and correcting their CPUs.

These claims are *facts*: the kubelet has chosen, and refusing would only make the records wrong. So
they pass quotas, bookings and unit rules. They never take what another consumer holds.
"""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import allocations, consumers, cpus, inventories, providers
from placement.db.tree_rows import load_trees
from placement.engine.budget import Budget
from placement.engine.numa import kubelet, policies
from placement.engine.numa.host import host_of
from placement.engine.numa.plan import plan
from placement.engine.schedule.ranking import Rank, RankedPlan
from placement.model.claims import Amounts, Claim, Unchecked
from placement.model.containers import CLUSTER_PREFIX, POD
from placement.model.cpus import PCPU, format_cpu_list
from placement.model.errors import ConsumerExists, NoRoom, NotFound
from placement.model.scheduling import Placement, ScheduleRequest, TopologyPolicy
from placement.model.settings import Limits
from placement.model.trees import ProviderNode, Tree, kernel_order
from placement.service import scope
from placement.service.consumer_side import claims, idempotency, schedule
from placement.service.consumer_side.stored_placements import from_stored_form
from placement.service.reads import catalog
from placement.service.reads.providers import why_withheld

Checkpoint = Mapping[str, Mapping[str, Set[int]]]  # CPU ids, by a pod's uuid and a container's name

_ROOT_ID = sa.select(providers.c.id).where(
    providers.c.name == sa.bindparam("host"), providers.c.parent_id.is_(None)
)
_PODS = (
    sa.select(*consumers.c["id", "uuid", "project_id", "user_id", "placement"])
    .select_from(consumers.join(allocations).join(inventories))
    .where(inventories.c.root_id == sa.bindparam("root"), inventories.c.resource_class == PCPU)
    .where(consumers.c.consumer_type == POD, consumers.c.reservation.is_(None))
)
_ALLOCATIONS = (
    sa.select(providers.c.uuid, *allocations.c["consumer_id", "resource_class", "amount"])
    .join_from(allocations, providers, providers.c.id == allocations.c.provider_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)
_ONLINE_CPUS = sa.select(*cpus.c["provider_id", "cpu", "reserved", "consumer_id"]).where(
    cpus.c.provider_id.in_(KEYS), cpus.c.missing == sa.false()
)


class Correction(NamedTuple):
    claims: list[Claim]  # of the pods that must change
    changes: list[str]
    warnings: list[str]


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
    tree = _tree(connection, host, lock=True)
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


def correct(
    connection: sa.Connection, host: str, checkpoint: Checkpoint, caller: str | None
) -> Correction:
    """Give the host's pods the CPUs that its kubelet has given them, and return what changed."""
    scope.require_root_name(connection, host)
    root_id = _tree(connection, host).root.id
    # Nearly always nothing differs, which needs no lock.
    if not (found := _correction(connection, _tree(connection, host), checkpoint)).claims:
        return found
    locked = claims.lock_consumers(connection, (each.uuid for each in _pods(connection, root_id)))
    found = _correction(connection, _tree(connection, host, lock=True), checkpoint)
    if {each.consumer_uuid for each in found.claims} - locked.keys():
        raise Raced  # the lock order forbids locking another consumer now
    if found.claims:
        claims.write(connection, found.claims, caller, are_facts=True)
    return found


def _tree(connection: sa.Connection, host: str, *, lock: bool = False) -> Tree:
    if (root_id := connection.scalar(_ROOT_ID, {"host": host})) is None:
        raise NotFound(f"No host has the name {host}.")
    if lock:
        locks.lock_trees(connection, [root_id])
    for tree in load_trees(connection, [root_id]):
        return tree
    raise Raced


def _without_rules(tree: Tree) -> Tree:
    """Return a copy in which all is free that no consumer holds, in any amount."""

    def copied(provider: ProviderNode) -> ProviderNode:
        own = {name: each.without_rules() for name, each in provider.inventories.items()}
        return dataclasses.replace(provider, inventories=own)

    return Tree(tree.revision, tuple(map(copied, tree.providers)))


def _pods(connection: sa.Connection, root_id: int) -> list[Any]:
    """Return the rows of the pods that have PCPU on the host, the oldest first."""
    rows = set(connection.execute(_PODS, {"root": root_id}))
    return sorted(each for each in rows if each.user_id.startswith(CLUSTER_PREFIX))


def _correction(connection: sa.Connection, tree: Tree, checkpoint: Checkpoint) -> Correction:
    """Return the claims that make the records agree with the checkpoint.

    A pod that it lacks keeps its amount, on other CPUs or on another NUMA node if it must.
    """
    pods = {each.id: each for each in _pods(connection, tree.root.id)}
    by_id = {each.id: each for each in sorted(tree.holders.get(PCPU, ()), key=kernel_order)}
    rows = {row.cpu: row for row in rows_for(connection, _ONLINE_CPUS, by_id)}
    held = defaultdict[int, dict[str, Amounts]](dict)
    for uuid, pod_id, name, amount in rows_for(connection, _ALLOCATIONS, pods):
        held[pod_id].setdefault(uuid, {})[name] = amount
    on_host = [each.uuid for each in by_id.values()]
    old = {
        pod_id: +Counter({uuid: held[pod_id].get(uuid, {}).get(PCPU, 0) for uuid in on_host})
        for pod_id in pods
    }
    usable = {c for c, row in rows.items() if not row.reserved and row.consumer_id in (None, *pods)}
    room = Counter({e.uuid: e.inventories[PCPU].without_rules().slack for e in by_id.values()})
    for amounts in old.values():
        room.update(amounts)

    found, true_ids, new = Correction([], [], []), dict[int, set[int]](), {}
    for pod_id, pod in pods.items():
        seen = _admitted(pod, old[pod_id].total(), checkpoint)
        if seen - usable:
            found.warnings.append(
                f"The kubelet gave pod {pod.uuid} CPU {format_cpu_list(seen - usable)}, which is "
                "reserved, unknown or another consumer's here."
            )
        if own := seen & usable:
            true_ids[pod_id], usable = own, usable - own
            new[pod_id] = Counter(by_id[rows[cpu].provider_id].uuid for cpu in own)
            room.subtract(new[pod_id])
    new |= _kept_or_moved({n: each for n, each in old.items() if n not in new}, room)
    if min(room.values(), default=0) < 0:
        found.warnings.append("No pod is corrected, since there would be more claims than PCPU.")
        return found

    taken = set[int]().union(*true_ids.values())
    for pod_id, pod in pods.items():
        had = {cpu for cpu, row in rows.items() if row.consumer_id == pod_id}
        ids = true_ids.get(pod_id)
        if new[pod_id] == old[pod_id] and (had == ids if ids else had.isdisjoint(taken)):
            continue
        found.claims.append(_claim(pod, held[pod_id], old[pod_id], new[pod_id], ids))
        after = format_cpu_list(ids) if ids else "others, until the kubelet admits it"
        found.changes.append(f"pod {pod.uuid}: CPUs {format_cpu_list(had)} -> {after}.")
    return found


def _admitted(pod: Any, claimed: int, checkpoint: Checkpoint) -> set[int]:
    """Return the pod's CPUs in the checkpoint, or none while the kubelet is still admitting it."""
    by_container = checkpoint.get(pod.uuid, {})
    ids = set[int]().union(*by_container.values())
    groups = from_stored_form(pod.placement).shares.values() if pod.placement else ()
    expected = sum(any(PCPU in amounts for amounts in each.values()) for each in groups)
    return set() if len(ids) < claimed and len(by_container) < expected else ids


def _kept_or_moved(old: dict[int, Counter[str]], room: Counter[str]) -> dict[int, Counter[str]]:
    """Return each pod's PCPU by provider, and take it from `room`, which may become negative.

    An amount stays where it still fits. The others go to the lowest node with room, or are split.
    """
    new, displaced = {pod_id: Counter[str]() for pod_id in old}, []
    for pod_id, amounts in old.items():
        for uuid, amount in amounts.items():
            if amount <= room[uuid]:
                new[pod_id][uuid] += amount
                room[uuid] -= amount
            else:
                displaced.append((pod_id, amount))
    for pod_id, amount in displaced:
        while amount:
            uuid = next((e for e in room if amount <= room[e]), max(room, key=room.__getitem__))
            some = min(amount, room[uuid]) if room[uuid] > 0 else amount
            new[pod_id][uuid] += some
            room[uuid], amount = room[uuid] - some, amount - some
    return new


def _claim(
    pod: Any, held: dict[str, Amounts], old: Counter[str], new: Counter[str], ids: set[int] | None
) -> Claim:
    """Return the pod's claim with the `new` amounts of PCPU in place of the `old`."""
    amounts = {uuid: Counter(held.get(uuid, {})) for uuid in (*held, *new)}
    for uuid, own in amounts.items():
        own[PCPU] += new[uuid] - old[uuid]
    kept = {uuid: dict(+own) for uuid, own in amounts.items() if +own}
    unchecked = Unchecked.GENERATION
    return Claim(pod.uuid, kept, pod.project_id, pod.user_id, None, unchecked, cpus=ids)
