"""POST /reports/pods: giving pods' claims the CPUs that the kubelet has really given them.

A pod that the kubelet has not admitted yet keeps its amount, on other CPUs or on another NUMA node
if it must. Like an adoption, this records facts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import allocations, consumers, cpus, inventories, providers
from placement.model.changes import ChangeSet, Claim, Rules, Unchecked
from placement.model.errors import listed
from placement.model.fleet.cpus import PCPU, format_cpu_list
from placement.model.fleet.providers import Amounts
from placement.model.requests.containers import CLUSTER_PREFIX, POD
from placement.model.requests.scheduling import Placement
from placement.model.search.trees import Tree, kernel_order
from placement.service import scope
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.reads.host_names import tree_of_host

Checkpoint = Mapping[str, Mapping[str, Set[int]]]  # CPU ids, by a pod's uuid and a container's name
_Key = tuple[str, str]  # a provider's uuid and a class
_Held = Counter[_Key]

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Correction(ChangeSet):
    """The claims of the pods that must change, with a sentence on each and on what cannot."""

    claims: list[Claim] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def correct(fleet: Attempt, host: str, checkpoint: Checkpoint) -> Correction:
    """Return the claims that give the host's pods the CPUs that its kubelet has given them."""
    scope.require_root_name(connection := fleet.writer, host)
    tree = tree_of_host(connection, host)
    # Nearly always nothing differs, which needs no lock. Without one, a claim that is made between
    # two reads could cause a false warning.
    found = _correction(connection, tree, checkpoint)
    if not (found.claims or found.warnings):
        return found
    locked = locking.consumers(connection, (each.uuid for each in _pods(connection, tree.root.id)))
    found = _correction(connection, locking.tree_of(connection, host), checkpoint)
    if {each.consumer_uuid for each in found.claims} - locked.keys():
        raise Raced  # the lock order forbids locking another consumer now
    return found


def _pods(connection: sa.Connection, root_id: int) -> list[Any]:
    """Return the rows of the pods that have PCPU on the host, the oldest first."""
    rows = set(connection.execute(_PODS, {"root": root_id}))
    return sorted(each for each in rows if each.user_id.startswith(CLUSTER_PREFIX))


def _correction(connection: sa.Connection, tree: Tree, checkpoint: Checkpoint) -> Correction:
    """Return the claims that make the records agree with the checkpoint."""
    pods = {each.id: each for each in _pods(connection, tree.root.id)}
    by_id = {each.id: each for each in sorted(tree.holders.get(PCPU, ()), key=kernel_order)}
    rows = {row.cpu: row for row in rows_for(connection, _ONLINE_CPUS, by_id)}
    before: dict[int, _Held] = {pod_id: Counter() for pod_id in pods}
    for uuid, pod_id, name, amount in rows_for(connection, _ALLOCATIONS, pods):
        before[pod_id][uuid, name] = amount
    keys = [(each.uuid, PCPU) for each in by_id.values()]
    old = {n: +Counter({key: held[key] for key in keys}) for n, held in before.items()}

    found = Correction(rules=Rules.CAPACITY)
    usable = {c for c, row in rows.items() if not row.reserved and row.consumer_id in (None, *pods)}
    seen = {n: _admitted(pod, old[n].total(), checkpoint) for n, pod in pods.items()}
    true_ids = _usable_ids(pods, seen, usable, found.warnings)
    if unclaimed := {u for u in checkpoint if any(checkpoint[u].values())} - {
        e.uuid for e in pods.values()
    }:
        found.warnings.append(f"These pods have exclusive CPUs, but no claim: {listed(unclaimed)}.")

    new = {
        pod_id: Counter((by_id[rows[cpu].provider_id].uuid, PCPU) for cpu in ids)
        for pod_id, ids in true_ids.items()
    }
    room = _room(tree, keys, old.values())
    room.subtract(sum(new.values(), _Held()))
    new |= _kept_or_moved({n: each for n, each in old.items() if n not in new}, room)
    if min(room.values(), default=0) < 0:
        found.warnings.append("No pod is corrected, since there would be more claims than PCPU.")
        return found
    after = {n: held - old[n] + new[n] for n, held in before.items()}
    if not _move_devices(tree, after, {n: (old[n], new[n]) for n in pods}):
        found.warnings.append(
            "Some pods' devices could not follow their CPUs to another NUMA node."
        )

    taken = set[int]().union(*true_ids.values())
    for pod_id, pod in pods.items():
        had = {cpu for cpu, row in rows.items() if row.consumer_id == pod_id}
        ids = true_ids.get(pod_id)
        if after[pod_id] != before[pod_id] or (had != ids if ids else had & taken):
            found.claims.append(_claim(pod, after[pod_id], ids))
            words = format_cpu_list(ids) if ids else "others, until the kubelet admits it"
            found.sentences.append(f"pod {pod.uuid}: CPUs {format_cpu_list(had)} -> {words}.")
    return found


def _usable_ids(
    pods: Mapping[int, Any], seen: Mapping[int, set[int]], usable: set[int], warnings: list[str]
) -> dict[int, set[int]]:
    """Return the pods' CPUs that can be recorded, each once, and warn of the others."""
    found = {}
    for pod_id, ids in seen.items():
        if ids - usable:
            warnings.append(
                f"The kubelet gave pod {pods[pod_id].uuid} CPU {format_cpu_list(ids - usable)}, "
                "which is reserved, unknown or another consumer's here."
            )
        if own := ids & usable:
            found[pod_id], usable = own, usable - own
    return found


def _room(tree: Tree, keys: Iterable[_Key], given_back: Iterable[_Held]) -> _Held:
    """Return what no consumer holds of the inventories, in their order, once some is given back."""
    by_uuid = {each.uuid: each.inventories for each in tree.providers}
    room = Counter({key: by_uuid[key[0]][key[1]].without_rules().slack for key in keys})
    room.update(sum(given_back, _Held()))
    return room


def _admitted(pod: Any, claimed: int, checkpoint: Checkpoint) -> set[int]:
    """Return the pod's CPUs in the checkpoint, or none while the kubelet is still admitting it."""
    by_container = checkpoint.get(pod.uuid, {})
    ids = set[int]().union(*by_container.values())
    groups = Placement.from_stored_form(pod.placement).shares.values() if pod.placement else ()
    expected = sum(any(PCPU in amounts for amounts in each.values()) for each in groups)
    return set() if len(ids) < claimed and len(by_container) < expected else ids


def _kept_or_moved(old: Mapping[int, _Held], room: _Held) -> dict[int, _Held]:
    """Return the PCPU of the pods that are not yet admitted, and take it from `room`.

    An amount stays where it still fits. The others go to the lowest node with room, or are split.
    """
    new, displaced = {pod_id: _Held() for pod_id in old}, []
    for pod_id, amounts in old.items():
        for key, amount in amounts.items():
            if amount <= room[key]:
                new[pod_id] += _take(room, [key], amount)
            else:
                displaced.append((pod_id, amount))
    for pod_id, amount in displaced:
        new[pod_id] += _take(room, [key for key in room if amount <= room[key]] or [*room], amount)
    return new


def _move_devices(
    tree: Tree, held: dict[int, _Held], cpus: Mapping[int, tuple[_Held, _Held]]
) -> bool:
    """Let devices follow the `cpus` that go from one NUMA node to another, and return if all could.

    The checkpoint has no devices, but the kubelet has aligned them with the CPUs.
    """
    node_of = {each.uuid: each.numa_node_id for each in tree.providers}
    moves: dict[int, tuple[_Held, int | None]] = {}
    for pod_id, amounts in cpus.items():
        old, new = ({node_of[uuid] for uuid, _ in each} for each in amounts)
        if len(old) == len(new) == 1 and old != new and None not in old | new:
            own = {
                k: n for k, n in held[pod_id].items() if k[1] != PCPU and node_of.get(k[0]) in old
            }
            moves[pod_id] = Counter(own), new.pop()
    keys = [(each.uuid, name) for each in tree.providers for name in each.inventories]
    room, moved = _room(tree, keys, (own for own, _ in moves.values())), {}
    for pod_id, (own, node) in moves.items():
        moved[pod_id] = held[pod_id] - own
        for (_, name), amount in own.items():
            there = [key for key in keys if key[1] == name and node_of[key[0]] == node]
            if sum(max(0, room[key]) for key in there) < amount:
                return False
            moved[pod_id] += _take(room, there, amount)
    held |= moved
    return True


def _take(room: _Held, keys: Sequence[_Key], amount: int) -> _Held:
    """Take an amount from the inventories in order. The last one's room may become negative."""
    taken = _Held()
    for key in keys:
        taken[key] = amount if key == keys[-1] else max(0, min(amount, room[key]))
        amount -= taken[key]
    room.subtract(taken)
    return +taken


def _claim(pod: Any, held: _Held, ids: set[int] | None) -> Claim:
    amounts = defaultdict[str, Amounts](dict)
    for (uuid, name), amount in held.items():
        amounts[uuid][name] = amount
    unchecked = Unchecked.GENERATION
    return Claim(pod.uuid, dict(amounts), pod.project_id, pod.user_id, None, unchecked, cpus=ids)
