"""POST /reports/pods: giving pods' claims what the kubelet has really given them.

A pod that the kubelet has not admitted yet keeps its amounts, elsewhere on the host if it must.
Like an adoption, this records facts. It changes only classes that a pod has a claim of.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import allocations, providers
from placement.engine.kubelet.rehoming import Held, Sighting, rehome
from placement.model.changes import ChangeSet, Claim, Rules, Unchecked
from placement.model.descriptions.pods import MemoryBlocks, PodReport
from placement.model.fleet.cpus import PCPU, format_cpu_list
from placement.model.fleet.hardware import is_memory_class
from placement.model.fleet.providers import Amounts
from placement.model.requests.containers import kept_groups
from placement.model.requests.parsing import containers_of
from placement.model.requests.scheduling import Placement
from placement.model.search.trees import ProviderNode, Tree, kernel_order
from placement.service import scope
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.reads import pods as reads
from placement.service.reads.host_names import tree_of_host

_ALLOCATIONS = (
    sa.select(providers.c.uuid, *allocations.c["consumer_id", "resource_class", "amount"])
    .join_from(allocations, providers, providers.c.id == allocations.c.provider_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Correction(ChangeSet):
    """The claims of the pods that must change, with a sentence on each and on what cannot."""

    sentences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    unclaimed: Set[str] = field(default_factory=set)  # pods with exclusive CPUs, but no claim


def correct(fleet: Attempt, host: str, report: PodReport) -> Correction:
    """Return the claims that give the host's pods what its kubelet has given them."""
    scope.require_root_name(connection := fleet.writer, host)
    tree = tree_of_host(connection, host)
    # Nearly always nothing differs, which needs no lock. Without one, a claim that is made between
    # two reads could cause a false warning.
    found = _Corrector(connection, tree, report).run()
    if found.claims or found.warnings or found.memory_groups:
        locked = locking.consumers(connection, (e.uuid for e in reads.pods_on(connection, tree)))
        found = _Corrector(connection, locking.tree_of(connection, host), report).run()
        if {each.consumer_uuid for each in found.claims} - locked.keys():
            raise Raced  # the lock order forbids locking another consumer now
    if found.unclaimed:
        return replace(found, unclaimed=found.unclaimed - reads.ended_lately(connection, host))
    return found


class _Corrector:
    """It corrects one class after another, CPUs first."""

    def __init__(self, connection: sa.Connection, tree: Tree, report: PodReport) -> None:
        self._tree, self._report = tree, report
        self._pods = {each.id: each for each in reads.pods_on(connection, tree)}
        self._cpus = {row.cpu: row for row in reads.online_cpus(connection, [tree])}
        self._devices = reads.by_device_id(connection, tree) if report.devices else {}
        self._by_id = {each.id: each for each in tree.providers}
        by_uuid = {each.uuid: each for each in tree.providers}
        # By class and pod. What lies on sharing providers stays as it is.
        self._old = defaultdict[str, dict[int, Held]](lambda: defaultdict(Held))
        self._shared = defaultdict[int, dict[str, Amounts]](lambda: defaultdict(dict))
        for uuid, pod, name, amount in sorted(rows_for(connection, _ALLOCATIONS, self._pods)):
            if uuid not in by_uuid:
                self._shared[pod][uuid][name] = amount
            elif name in by_uuid[uuid].inventories:  # unless it was added after the tree was read
                self._old[name][pod][by_uuid[uuid]] = amount
        self._new: dict[str, Mapping[int, Held]] = dict(self._old)
        self._ids: dict[int, set[int]] = {}  # the CPUs of the admitted pods
        self._warnings: list[str] = []

    def run(self) -> Correction:
        claimed = {self._pods[pod].uuid for pod in self._old.get(PCPU, ())}
        unclaimed = {uuid for uuid, own in self._report.cpus.items() if any(own.values())} - claimed
        if PCPU in self._old and not self._correct_cpus():
            return Correction(warnings=self._warnings, unclaimed=unclaimed)
        for name in sorted(self._old.keys() - {PCPU}):
            self._correct(name)
        sentences = {pod: list(self._changes(pod)) for pod in self._pods}
        claims = [self._claim(pod) for pod, own in sentences.items() if own]
        blocks = (each for pod in self._pods for each in self._memory_of(pod).values())
        sets = {tuple(self._nodes(each.numa_node_ids)) for each in blocks}
        groups = self._tree.grouping(sorted(sets))
        return Correction(
            claims=claims,
            rules=Rules.CAPACITY,
            memory_groups=groups,
            # So that a change of groups alone gives the tree a new revision.
            trees={self._tree.root.id: self._tree} if groups and not claims else {},
            sentences=[line for own in sentences.values() for line in own],
            warnings=self._warnings,
            unclaimed=unclaimed,
        )

    def _correct_cpus(self) -> bool:
        """Give the pods their CPUs, each once, and return False if that cannot be."""
        held, rows = self._old[PCPU], self._cpus
        usable = {c for c, e in rows.items() if not e.reserved and e.consumer_id in (None, *held)}
        for pod in sorted(held):
            ids = self._cpus_of(pod)
            if ids - usable:
                self._warnings.append(
                    f"The kubelet gave pod {self._pods[pod].uuid} CPU "
                    f"{format_cpu_list(ids - usable)}, which is reserved, unknown or another "
                    "consumer's here."
                )
            if own := ids & usable:
                self._ids[pod], usable = own, usable - own
        sightings = [
            Sighting(pod, amount, [self._by_id[provider_id]])
            for pod, ids in self._ids.items()
            for provider_id, amount in Counter(rows[cpu].provider_id for cpu in ids).items()
        ]
        found = rehome(PCPU, self._tree.holders[PCPU], held, sightings)
        if not found or found.misplaced:
            self._warnings.append(
                "No pod is corrected, since there would be more claims than PCPU."
            )
            return False
        self._new[PCPU] = found.held
        return True

    def _correct(self, name: str) -> None:
        sight = self._memory_sightings if is_memory_class(name) else self._device_sightings
        seen = {pod: sight(pod, name) for pod in sorted(self._old[name])}
        guessed = {pod: self._beside_cpus(pod, name) for pod, own in seen.items() if not own}
        sightings = [each for own in (*seen.values(), *guessed.values()) for each in own]
        if not (found := rehome(name, self._tree.holders[name], self._old[name], sightings)):
            self._warnings.append(f"No pod's {name} is corrected, since the host has too little.")
            return
        self._new[name] = found.held
        for pod in sorted(found.misplaced):
            what = "could not follow its CPUs" if pod in guessed else "has no room where it is"
            self._warnings.append(f"The {name} of pod {self._pods[pod].uuid} {what} here.")

    def _cpus_of(self, pod: int) -> set[int]:
        """Return the pod's CPUs in the report, or none while the kubelet is still admitting it."""
        by_container = self._report.cpus.get(self._pods[pod].uuid, {})
        ids = set[int]().union(*by_container.values())
        expected = [name for name, own in _classes_by_container(self._pods[pod]) if PCPU in own]
        is_partial = len(ids) < self._old[PCPU][pod].total() and len(by_container) < len(expected)
        return set() if is_partial else ids

    def _memory_of(self, pod: int) -> Mapping[str, MemoryBlocks]:
        """Return the pod's memory in the report, or none until its last container is there."""
        found = self._report.memory.get(self._pods[pod].uuid, {})
        classes = _classes_by_container(self._pods[pod]) if found else ()
        expected = [name for name, own in classes if any(map(is_memory_class, own))]
        return found if found.keys() >= {*expected[-1:]} else {}

    def _memory_sightings(self, pod: int, name: str) -> list[Sighting]:
        return [
            Sighting(pod, each.amounts.get(name, 0), self._holders(name, each.numa_node_ids))
            for each in self._memory_of(pod).values()
        ]

    def _device_sightings(self, pod: int, name: str) -> list[Sighting]:
        devices = self._report.devices.get(self._pods[pod].uuid, {}).get(name, {})
        if len(devices) < self._old[name][pod].total():
            return []
        found = []
        for device, node in devices.items():
            known = self._devices.get(device)
            among = [known] if known and name in known.inventories else self._holders(name, {node})
            found.append(Sighting(pod, 1, among or self._tree.holders[name]))
        return found

    def _beside_cpus(self, pod: int, name: str) -> list[Sighting]:
        """Return a guess that what lay beside CPUs has gone to another NUMA node with them."""
        old, new = (
            {each.numa_node_id for each in held.get(PCPU, {}).get(pod, ())}
            for held in (self._old, self._new)
        )
        if not (len(old) == len(new) == 1 and old != new and None not in old | new):
            return []
        there = [each for each in self._tree.holders[name] if each.numa_node_id in new]
        return [
            Sighting(pod, amount, there if each.numa_node_id in old else [each])
            for each, amount in self._old[name][pod].items()
        ]

    def _holders(self, name: str, kernel_ids: Set[int | None]) -> list[ProviderNode]:
        own = (e for e in self._tree.holders[name] if e.location.numa_node_id in kernel_ids)
        return sorted(own, key=kernel_order)

    def _nodes(self, kernel_ids: Set[int]) -> list[int]:
        nodes = (each for each in self._tree.providers if each.numa_node_id == each.id)
        return [each.id for each in nodes if each.location.numa_node_id in kernel_ids]

    def _changes(self, pod: int) -> Iterator[str]:
        """Yield a sentence for each class of which the pod's claim changes."""
        had = {cpu for cpu, row in self._cpus.items() if row.consumer_id == pod}
        ids, uuid = self._ids.get(pod), self._pods[pod].uuid
        has_other_ids = had != ids if ids else any(had & own for own in self._ids.values())
        for name in (name for name, own in self._old.items() if pod in own):
            old, new = self._old[name][pod], self._new[name][pod]
            if name == PCPU and (has_other_ids or (old != new and not ids)):
                words = format_cpu_list(ids) if ids else "others, until the kubelet admits it"
                yield f"pod {uuid}: CPUs {format_cpu_list(had)} -> {words}."
            elif old != new:
                yield f"pod {uuid}: {name} {_words(old)} -> {_words(new)}."

    def _claim(self, pod: int) -> Claim:
        row, amounts = self._pods[pod], self._shared[pod]
        for name, by_pod in self._new.items():
            for provider, amount in by_pod.get(pod, Held()).items():
                amounts[provider.uuid][name] = amount
        who = row.project_id, row.user_id, None
        return Claim(row.uuid, dict(amounts), *who, Unchecked.GENERATION, cpus=self._ids.get(pod))


def _classes_by_container(pod: Any) -> list[tuple[str, set[str]]]:
    """Return the containers that were predicted to keep something.

    A correction forgets the placement, but keeps the request while the amounts stay.
    """
    if pod.placement:
        shares = Placement.from_stored_form(pod.placement).shares
        return [(name, set[str]().union(*own.values())) for name, own in shares.items()]
    groups = kept_groups(containers_of(orjson.loads(pod.request or "{}")))
    return [(name, set(each.classes)) for name, each in groups.items()]


def _words(held: Held) -> str:
    return ", ".join(sorted(f"{n} of {each.name}" for each, n in held.items())) or "none"
