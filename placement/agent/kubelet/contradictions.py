"""What the kubelet's files prove to be wrong in the host's pool, in words that say what to set.

No line names a pod, so that each stays the same while pods come and go.
"""

from collections import defaultdict
from collections.abc import Iterator, Set

from placement.agent.hardware.machine import Machine
from placement.agent.kubelet.checkpoints import Checkpoints, Container, CpuState, MemoryState
from placement.model.descriptions.pools import CpuManagerPolicy, Pool, TopologyScope
from placement.model.fleet.cpus import format_cpu_list
from placement.model.fleet.memory import format_bytes
from placement.model.requests.scheduling import TopologyPolicy


def find(files: Checkpoints, pool: Pool, machine: Machine, reserved: Set[int]) -> Iterator[str]:
    """Yield a line for each contradiction. `reserved` has the CPUs that the pool reserves here."""
    if files.cpus:
        yield from _of_cpus(files.cpus, pool, machine, reserved)
    if files.memory:
        yield from _of_memory(files.memory, pool, machine)
    yield from _of_alignment(files, pool, machine)


def of_strict_reservation(
    state: CpuState, pool: Pool, machine: Machine, reserved: Set[int]
) -> Iterator[str]:
    """Yield a line if the CPUs that the kubelet lets nobody use are not the `reserved` ones.

    Only under its option strict-cpu-reservation are there any, or between two writes of its file.
    """
    unused = machine.cpus.difference(state.shared, *state.exclusive.values())
    is_shown = state.is_static and state.shared and unused and not state.has_pod_level_cpus
    if is_shown and reserved and unused != reserved:
        own = format_cpu_list(unused)
        yield _advice(f"The kubelet reserves CPUs {own}", pool, f"--reserved-cpus {own}")


def _of_cpus(state: CpuState, pool: Pool, machine: Machine, reserved: Set[int]) -> Iterator[str]:
    if state.is_static != (pool.cpu.cpu_manager_policy == CpuManagerPolicy.STATIC):
        policy = "static" if state.is_static else "none"
        fact = f"The kubelet's cpuManagerPolicy is {policy}"
        yield _advice(fact, pool, f"--cpu-manager-policy {policy}")
    if any(cpus & reserved for cpus in state.exclusive.values()):
        yield _advice(
            f"The kubelet has given a pod some of the reserved CPUs {format_cpu_list(reserved)}",
            pool,
            "--reserved-cpus as its reservedSystemCPUs, or --kube-reserved-cpu and "
            "--system-reserved-cpu as its kubeReserved and systemReserved",
        )
    threads = len(machine.cpus) // len(machine.cores)  # as the kubelet counts them
    if pool.full_cores_only and any(len(cpus) % threads for cpus in state.exclusive.values()):
        yield _advice("The kubelet has given a pod a part of a core", pool, "--no-full-cores-only")


def _of_memory(state: MemoryState, pool: Pool, machine: Machine) -> Iterator[str]:
    if not state.is_static:
        if pool.memory.is_static:
            fact = "The kubelet's memoryManagerPolicy is None"
            yield _advice(fact, pool, "--memory-manager-policy none")
        return
    reserved = [state.reserved_bytes.get(node.id, 0) for node in machine.numa_nodes]
    option = f"--reserved-memory {','.join(map(format_bytes, reserved))}"
    if not pool.memory.is_static:
        fact = "The kubelet's memoryManagerPolicy is Static"
        yield _advice(fact, pool, f"--memory-manager-policy static {option}")
    elif state.reserved_bytes and reserved != pool.memory.reserved_bytes:
        yield _advice("The kubelet has another reservedMemory", pool, option)


def _of_alignment(files: Checkpoints, pool: Pool, machine: Machine) -> Iterator[str]:
    is_pod_level = pool.topology_policy is TopologyPolicy.POD_LEVEL
    if not is_pod_level and pool.topology_policy is not TopologyPolicy.SINGLE_NUMA_NODE:
        return
    is_pod_scope = is_pod_level or pool.topology_scope is TopologyScope.POD
    by_container, by_pod = _numa_nodes(files, machine, is_pod_scope), defaultdict(set)
    for container, nodes in by_container.items():
        by_pod[container.pod].update(nodes)
    if any(len(nodes) > 1 for nodes in by_container.values()):
        fact = "The kubelet has spread a container over several NUMA nodes"
        yield _advice(fact, pool, "--topology-policy as its topologyManagerPolicy")
    elif is_pod_scope and any(len(nodes) > 1 for nodes in by_pod.values()):
        fact = "The kubelet has put the containers of a pod on different NUMA nodes"
        options = "--topology-scope container, and --topology-policy as its topologyManagerPolicy"
        yield _advice(fact, pool, options)


def _numa_nodes(
    files: Checkpoints, machine: Machine, is_pod_scope: bool
) -> dict[Container, set[int]]:
    """Return the NUMA nodes of all that each container has, and that a kubelet would align."""
    found = defaultdict[Container, set[int]](set)
    for container, cpus in files.cpus.exclusive.items() if files.cpus else ():
        found[container].update(node.id for node in machine.numa_nodes if node.cpus & cpus)
    for device in files.devices.given if files.devices else ():
        if device.numa_node is not None:
            found[device.container].add(device.numa_node)
    # In pod scope, a pod with nothing but memory is admitted unaligned if it fits no set of nodes.
    aligned = {container.pod for container in found}
    for container, memory in files.memory.given.items() if files.memory else ():
        if container.pod in aligned or not is_pod_scope:
            found[container].update(memory.numa_nodes)
    return found


def _advice(fact: str, pool: Pool, options: str) -> str:
    if not pool.name:
        return f"{fact}, but this host is in no pool. Put it in one that has {options}."
    return f"{fact}, which contradicts pool {pool.name}. Use `placement pool set` with {options}."
