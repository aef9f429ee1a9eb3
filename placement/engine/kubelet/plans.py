"""Making a kubelet of a host's records, and plans of what it gives to pods.

The kubelet knows nothing of bookings and unit rules. A pod does not fit where its choice would
break one.
"""

import functools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from placement.engine.budget import Budget
from placement.engine.kubelet.admission import Kubelet
from placement.engine.kubelet.cpus import CpuManager
from placement.engine.kubelet.devices import DeviceManager, UnalignedDevices
from placement.engine.kubelet.memory import MemoryManager
from placement.engine.kubelet.votes import Admission, Manager, Nodes, Refused
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part
from placement.engine.numa.plan import Pinning, Plan, plan_of
from placement.engine.numa.splits import ClassNeed, Split, find_splits
from placement.model.fleet.cpu_packing import Topology, ids_in, mask_of
from placement.model.fleet.cpus import PCPU, Core
from placement.model.fleet.hardware import is_memory_class
from placement.model.requests.containers import Container
from placement.model.requests.queries import NEVER_SPLIT, Group
from placement.model.requests.verdicts import BOOKED
from placement.model.search.trees import ProviderNode, kernel_order

_STEPS_FOR_A_CONTAINER = 20
_MOST_MADE_UP = 4096  # CPU ids of one provider


class RecordedKubelet:
    """The kubelet of one host, as far as the records of some classes tell its state."""

    def __init__(
        self,
        host: Host,
        earlier: Collection[Pinning],
        budget: Budget,
        *,
        is_restricted: bool,
        is_pod_scope: bool,
    ) -> None:
        """`host` has them without `full_cores_only`, less the `earlier` pods' amounts."""
        self._host, self._earlier, self._budget = host, earlier, budget
        # Without NUMA nodes, the host counts as one.
        nodes: Sequence[ProviderNode | None] = sorted(host.numa_nodes, key=kernel_order)
        self._nodes = nodes or [None]
        self._cpus_of: dict[HostInventory, int] = {}  # bit masks
        self._free = {each: each.free for own in host.inventories.values() for each in own}
        managers: list[Manager] = []
        sizes, free = {}, {}
        for name, own in host.inventories.items():
            by_node = [[e for e in own if e.numa_node is node] for node in self._nodes]
            if not any(by_node):
                managers.append(UnalignedDevices(name, sum(map(_unbooked, own))))
            elif name == PCPU:
                managers.append(self._cpu_manager(by_node))
            else:
                # An unhealthy device is reserved here, and still counts towards a width.
                in_all = [sum([max(1, e.stored.capacity) for e in some]) for some in by_node]
                left = [sum(map(_unbooked, some)) for some in by_node]
                if is_memory_class(name):
                    sizes[name], free[name] = in_all, left
                else:
                    managers.append(DeviceManager(name, in_all, left))
        managers += [MemoryManager(sizes, free, self._memory_sets(), budget)] if free else []
        self._kubelet = Kubelet(len(self._nodes), managers, is_restricted, is_pod_scope, budget)

    def plan(self, containers: tuple[Container, ...]) -> Plan:
        """Return the plan of one more pod, or raise Refused."""
        self._budget.spend(_STEPS_FOR_A_CONTAINER * len(containers))
        pod, taken, layout = self._kubelet.admit(containers), Counter[HostInventory](), Layout()
        for name in (each.name for each in containers):
            if split := self._split(pod, name, taken):
                layout[Part(0, name, Group())] = split
        for inventory, amount in taken.items():
            self._free[inventory] -= amount
            if self._free[inventory] < 0:
                raise Refused(BOOKED)
            if amount not in inventory.sizes:
                raise _against_unit_rules(inventory.resource_class)
        return replace(plan_of(self._host, list(layout), layout), pinning=self._pinning(pod))

    def _cpu_manager(self, by_node: Sequence[Sequence[HostInventory]]) -> CpuManager:
        """Return it with the recorded ids. A provider that records none gets made-up ones."""
        recorded = [e.provider.cores for own in by_node for e in own if e.provider.cores]
        next_id = max((_topology(e.ids.cores).cpus.bit_length() for e in recorded), default=0)
        taken = mask_of({cpu for each in self._earlier for cpu in each.cpus})
        nodes, reserved, free = [], 0, 0
        for own in by_node:
            cores: list[Topology] = []
            for inventory in own:
                if known := inventory.provider.cores:
                    part, reserved = _topology(known.ids.cores), reserved | known.ids.reserved
                    left = part.cpus & ~known.ids.reserved & ~known.ids.assigned & ~taken
                else:
                    count = min(max(0, inventory.stored.capacity), _MOST_MADE_UP)
                    part = _topology(tuple((cpu,) for cpu in range(next_id, next_id + count)))
                    left, next_id = part.cpus, next_id + count
                # What is in use without ids is taken as the kubelet would.
                free |= left ^ part.take(left, max(0, left.bit_count() - _unbooked(inventory)))
                self._cpus_of[inventory] = part.cpus
                cores += part.parts
            nodes.append(Topology.joining(cores))
        is_whole = any(e.provider.inventories[PCPU].full_cores for e in self._cpus_of)
        return CpuManager(Topology.joining(nodes), reserved, free, is_whole)

    def _memory_sets(self) -> list[Nodes | None]:
        """Return the set that each node's memory is used in, if any."""
        number = {node.id: at for at, node in enumerate(self._nodes) if node}
        in_use = self._host.tree.memory_sets()
        in_use |= {node: own for each in self._earlier for own in each.memory_sets for node in own}
        sets = (in_use.get(node.id, ()) if node else () for node in self._nodes)
        return [tuple(sorted(number[e] for e in own if e in number)) or None for own in sets]

    def _split(self, pod: Admission, container: str, taken: Counter[HostInventory]) -> Split:
        """Return the inventories of what a container keeps, and add them to what is `taken`."""
        cpus = pod.cpus.get(container, 0)
        split = {e: n for e, own in self._cpus_of.items() if (n := (own & cpus).bit_count())}
        for (at, name), amount in (+pod.amounts[container]).items():
            own = self._host.inventories[name]
            own = own if at is None else [e for e in own if e.numa_node is self._nodes[at]]
            if len(own) == 1:  # whose room and unit rules `plan` checks
                split[own[0]] = amount
                continue
            left = {replace(e).resize(self._free[e] - taken[e], taken[e]): e for e in own}
            need = ClassNeed(0, amount, [e for e in left if e.sizes], name in NEVER_SPLIT)
            if not (found := need.inventories and find_splits([need], self._budget)):
                is_booked = any(each.stored.held for each in own)
                raise Refused(BOOKED) if is_booked else _against_unit_rules(name)
            split |= {left[each]: n for each, n in found[0].items()}
        taken.update(split)
        return split

    def _pinning(self, pod: Admission) -> Pinning:
        recorded = sum(own for e, own in self._cpus_of.items() if e.provider.cores)
        sets = ([self._nodes[at] for at in each] for each in pod.memory_nodes.values())
        used = {tuple(node.id for node in each if node) for each in sets}
        return Pinning(ids_in(sum(pod.cpus.values()) & recorded), frozenset(filter(None, used)))


def _unbooked(inventory: HostInventory) -> int:
    """Return what the kubelet takes to be free."""
    return max(0, inventory.free + inventory.stored.held + min(0, inventory.stored.slack))


@functools.lru_cache(maxsize=256)
def _topology(cores: tuple[Core, ...]) -> Topology:
    return Topology.of((core[0], cpu) for core in cores for cpu in core)


def _against_unit_rules(resource_class: str) -> Refused:
    return Refused(f"what the kubelet would give of {resource_class} breaks its unit rules")
