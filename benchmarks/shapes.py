"""The kinds of fleet."""

import random
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import os_traits

from benchmarks.fleet import Fleet, Inventory, Provider

ZONES = ("00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002")
HOST_TRAITS = (
    *sorted(os_traits.get_traits("HW_CPU_X86"))[:20],
    *sorted(os_traits.get_traits("COMPUTE_IMAGE"))[:10],
)
RARE_TRAIT = "CUSTOM_RARE"
GPU = "CUSTOM_GPU_MILLI"
NODE_CPUS, NODE_GIB = 32, 128
VM_NODE = {"PCPU": 44, "MEMORY_MB": 184_388}
_NUMA_ROOT = os_traits.HW_NUMA_ROOT
_RACK_SIZE = 40
# Weights, by a number of CPUs on one node. A wide VM has as many on the other, and 0 is none.
_GAPS = {0: 40, 2: 24, 4: 17, 6: 9, 8: 6, 10: 2, 12: 1, 14: 1}
_NARROW_VMS = {2: 10, 4: 40, 8: 25, 16: 18, 32: 7}
_WIDE_VMS = {0: 40, 4: 10, 8: 10, 16: 15, 32: 25}
# Weights, by a number of GPUs.
_IDLE_GPUS = {0: 45, 1: 25, 2: 15, 3: 8, 4: 5, 6: 2}
_GPU_JOBS = {1: 50, 2: 30, 4: 20}


class Vm(NamedTuple):
    nodes: tuple[int, ...]
    cpus: int  # on each node, as is its memory
    memory_mb: int

    @property
    def amounts(self) -> dict[str, int]:
        return {"PCPU": self.cpus, "MEMORY_MB": self.memory_mb}

    @property
    def request(self) -> dict[str, Any]:
        groups = {f"cell{at}": {"resources": self.amounts} for at in range(len(self.nodes))}
        return {"groups": groups, "topology_policy": "single-numa-node"}


def perfload(fleet: Fleet, hosts: int) -> None:
    """Idle trees of seven providers, like those that OpenStack Placement's own CI measures."""
    for number in range(hosts):
        name = f"host{number}"
        host = fleet.host(name, traits=["COMPUTE_VOLUME_MULTI_ATTACH"], DISK_GB=20480)
        memory = Inventory(2048, min_unit=512, step_size=256)
        left = fleet.provider(
            f"{name}:numa0", host, [_NUMA_ROOT], VCPU=Inventory(4, reserved=2), MEMORY_MB=memory
        )
        memory = Inventory(2048, min_unit=256, max_unit=1024)
        right = fleet.provider(
            f"{name}:numa1", host, [_NUMA_ROOT, "CUSTOM_FOO"], VCPU=4, MEMORY_MB=memory
        )
        fleet.provider(f"{name}:gpu", left, VGPU=8)
        for slot, node in enumerate([left, right, right]):
            fleet.provider(f"{name}:fpga{slot}", node, FPGA=1)


def flat(fleet: Fleet, hosts: int) -> None:
    """Nova's hosts in racks and two zones, with 0 to 16 instances. One in 50 is disabled."""
    for number in range(hosts):
        disabled = [os_traits.COMPUTE_STATUS_DISABLED] if number % 50 == 0 else []
        host = _compute_node(fleet, number, disabled, ZONES[number % 2])
        for _ in range(fleet.random.randint(0, 16)):
            fleet.consumer(host, VCPU=8, MEMORY_MB=16384 - number % 1024, DISK_GB=80)


def crowded(fleet: Fleet, hosts: int) -> None:
    """All but each hundredth host have only 4 GiB free. Three hosts have the rare trait."""
    rare = {hosts // 3, hosts * 2 // 3, hosts - 1}
    for number in range(hosts):
        host = _compute_node(fleet, number, [RARE_TRAIT] if number in rare else [], ZONES[0])
        if number % 100:
            fleet.consumer(
                host, VCPU=64, MEMORY_MB=252 * 1024, DISK_GB=fleet.random.randint(1, 1000)
            )


def busy(fleet: Fleet, hosts: int) -> None:
    """Twenty allocations a host: six instances with a disk, and one that boots from a volume."""
    for number in range(hosts):
        host = _compute_node(fleet, number, [], ZONES[number % 2])
        for _ in range(6):
            fleet.consumer(host, VCPU=8, MEMORY_MB=16384, DISK_GB=80)
        fleet.consumer(host, VCPU=8, MEMORY_MB=16384)


def numa(fleet: Fleet, hosts: int) -> None:
    """Four partly used NUMA nodes and two FPGA slots a host, and a disk pool for each rack."""
    for first in range(0, hosts, _RACK_SIZE):
        rack = fleet.uuid()
        fleet.sharing_provider(f"pool{first}", rack, DISK_GB=1_000_000)
        for number in range(first, min(first + _RACK_SIZE, hosts)):
            host = fleet.host(f"server{number}", traits=HOST_TRAITS, aggregates=[rack])
            for node in range(4):
                _numa_node(fleet, host, f"server{number}:numa{node}", node)


def two_nodes(fleet: Fleet, hosts: int) -> None:
    """Two NUMA nodes of 32 PCPU a host, in racks of 40. No two hosts are equal.

    Each node has a consumer of a size of its own. Two hosts of each rack are nearly idle.
    """
    for number in range(hosts):
        host, pick = fleet.host(f"host{number}", aggregates=[_rack(number)]), fleet.random.randint
        for name in f"host{number}:numa0", f"host{number}:numa1":
            memory = Inventory(65536, reserved=pick(0, 64))
            node = fleet.provider(name, host, [_NUMA_ROOT], PCPU=32, MEMORY_MB=memory)
            if is_idle(number):
                fleet.consumer(node, MEMORY_MB=pick(1, 2048))
            else:
                fleet.consumer(node, PCPU=pick(2, 28), MEMORY_MB=pick(8192, 57344))


def is_idle(number: int) -> bool:
    return number % _RACK_SIZE < 2


def idle_two_nodes(fleet: Fleet, hosts: int) -> None:
    """Two unused NUMA nodes a host."""
    for number in range(hosts):
        host = fleet.host(f"host{number}")
        for name in f"host{number}:numa0", f"host{number}:numa1":
            fleet.provider(name, host, [_NUMA_ROOT], PCPU=NODE_CPUS, MEMORY_MB=1024 * NODE_GIB)


def fragmented(fleet: Fleet, hosts: int) -> None:
    """Hosts of VMs that hold 94% of the CPUs. The rest is in gaps of under 16, as after churn."""
    for number in range(hosts):
        vm_host(fleet, number, list(_vms(fleet.random)), with_requests=0.5)


def vm_host(fleet: Fleet, number: int, vms: Iterable[Vm], with_requests: float = 0) -> None:
    """A host of two NUMA nodes. Each VM has a request by the chance `with_requests`."""
    host = fleet.host(f"host{number}")
    nodes = [
        fleet.provider(f"host{number}:numa{at}", host, [_NUMA_ROOT], (), **VM_NODE) for at in (0, 1)
    ]
    for vm in vms:
        request = vm.request if fleet.random.random() < with_requests else None
        fleet.claim({nodes[at]: vm.amounts for at in vm.nodes}, request)


def fragmented_gpus(fleet: Fleet, hosts: int) -> None:
    """Eight GPUs a host, and no host idle. Half of the jobs have a request."""
    chance = fleet.random
    for number in range(hosts):
        host = fleet.host(f"host{number}", VCPU=128, MEMORY_MB=1024 * 1024)
        cards = [
            fleet.provider(f"host{number}:gpu{n}", host, (), (), **{GPU: 1000}) for n in range(8)
        ]
        busy = chance.sample(cards, 8 - _weighted(chance, _IDLE_GPUS))
        for count in _filling(chance, _GPU_JOBS, len(busy)):
            own, busy = busy[:count], busy[count:]
            is_shared = count == 1 and chance.random() < 0.4
            for share in chance.choices([200, 330, 500], k=2) if is_shared else [1000]:
                request = gpu_job([share] * count)
                held = {host: request["groups"]["host"]["resources"]}
                held |= {each: {GPU: share} for each in own}
                fleet.claim(held, request if chance.random() < 0.5 else None)


def gpu_job(shares: Sequence[int]) -> dict[str, Any]:
    """Return the request for these thousandths of a GPU each, with CPUs and memory to match."""
    cpus = sum(shares) * 12 // 1000
    host = {"resources": {"VCPU": cpus, "MEMORY_MB": 8192 * cpus}}
    return {"groups": {"host": host, **gpu_groups(shares)}}


def gpu_groups(shares: Sequence[int]) -> dict[str, Any]:
    """Return a group for each share, which must come from one GPU."""
    return {f"gpu{n}": {"resources": {GPU: e}, "unsplit": [GPU]} for n, e in enumerate(shares)}


def gpus(fleet: Fleet, hosts: int) -> None:
    """Hosts of 2, 4 or 8 GPUs that are shared in thousandths. Nearly all differ in their use."""
    for number in range(hosts):
        count = fleet.random.choice([2, 2, 4, 8, 8])
        host = fleet.host(f"host{number}", VCPU=16 * count, MEMORY_MB=65536 * count)
        for card in range(count):
            gpu = fleet.provider(f"host{number}:gpu{card}", host, **{GPU: 1000})
            if fleet.random.random() < 0.5:
                fleet.consumer(gpu, **{GPU: fleet.random.choice([200, 330, 460, 500, 810, 1000])})
        cpus = fleet.random.randint(1, 8 * count)
        fleet.consumer(host, VCPU=cpus, MEMORY_MB=1024 * cpus * fleet.random.randint(2, 6))


def training(fleet: Fleet, hosts: int) -> None:
    """Hosts of eight GPUs. Half are full, a tenth are partly used, and the others are idle."""
    for number in range(hosts):
        host, chance = fleet.host(f"host{number}", PGPU=8), fleet.random.random()
        if chance < 0.6:
            fleet.consumer(host, PGPU=8 if chance < 0.5 else fleet.random.randint(1, 7))


def wide(fleet: Fleet, hosts: int) -> None:
    """Eight like GPUs a host, of which one is taken."""
    for number in range(hosts):
        host = fleet.host(f"host{number}", VCPU=64)
        cards = [fleet.provider(f"host{number}:gpu{card}", host, PGPU=1) for card in range(8)]
        fleet.consumer(fleet.random.choice(cards), PGPU=1)


def one_pool(fleet: Fleet, hosts: int) -> None:
    """Roomy, diskless hosts that all use the same pool."""
    fleet.sharing_provider("pool", ZONES[0], DISK_GB=10**9)
    for number in range(hosts):
        fleet.host(f"host{number}", aggregates=ZONES[:1], VCPU=10**5, MEMORY_MB=10**8)


def _vms(chance: random.Random) -> Iterator[Vm]:
    """Yield the VMs of one host."""
    held = [VM_NODE["PCPU"] - _weighted(chance, _GAPS) for _ in (0, 1)]
    if wide := _weighted(chance, {n: weight for n, weight in _WIDE_VMS.items() if n <= min(held)}):
        yield Vm((0, 1), wide, 2048 * wide)
    for node, total in enumerate(held):
        for cpus in _filling(chance, _NARROW_VMS, total - wide):
            yield Vm((node,), cpus, cpus * chance.choice([2048, 4096]))


def _filling(chance: random.Random, weights: Mapping[int, int], total: int) -> Iterator[int]:
    """Yield sizes that add up to `total`, which is a multiple of the smallest."""
    while total:
        size = _weighted(chance, {n: weight for n, weight in weights.items() if n <= total})
        total -= size
        yield size


def _weighted(chance: random.Random, weights: Mapping[int, int]) -> int:
    return chance.choices([*weights], [*weights.values()])[0]


def _rack(number: int) -> str:
    return str(uuid.UUID(int=1 + number // _RACK_SIZE))


def _compute_node(fleet: Fleet, number: int, more_traits: list[str], zone: str) -> Provider:
    return fleet.host(
        f"host{number}",
        traits=[*HOST_TRAITS, *more_traits],
        aggregates=[zone, _rack(number)],
        VCPU=Inventory(32, allocation_ratio=4.0),
        MEMORY_MB=Inventory(256 * 1024 + 512, reserved=512),
        DISK_GB=2000,
    )


def _numa_node(fleet: Fleet, host: Provider, name: str, number: int) -> None:
    cpus = Inventory(12, reserved=0 if number else 2)
    node = fleet.provider(name, host, [_NUMA_ROOT], PCPU=cpus, MEMORY_MB=32768)
    for _ in range(fleet.random.randint(0, 5)):
        fleet.consumer(node, PCPU=2, MEMORY_MB=4096)
    if number % 2:
        function = fleet.random.choice(["SSL", "GZIP"])
        fleet.provider(f"{name}:fpga", node, [f"CUSTOM_FUNCTION_{function}"], CUSTOM_FPGA_SLOT=1)
