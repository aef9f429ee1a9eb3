"""Which CPUs are not offered: the system's, and those that a container may not use."""

import math
from collections.abc import Mapping

from placement.agent.hardware.machine import Machine
from placement.model.descriptions.pools import CpuPolicy
from placement.model.errors import Invalid
from placement.model.fleet.cpu_packing import Topology, ids_in
from placement.model.fleet.cpus import format_cpu_list, parse_cpu_list

# A CPU's path through the topology: its socket and NUMA node (whichever kind holds more CPUs
# comes first), its core, and its own id.
_Position = tuple[int, int, int, int]
_NO_NUMA_NODE = -1


def reserved_cpus(machine: Machine, policy: CpuPolicy) -> frozenset[int]:
    """Return the ids of the reserved CPUs: those that the policy lists, or else a packed set.

    It raises Invalid if the host lacks the CPUs that the policy asks for.
    """
    online = machine.cpus
    if policy.reserved_cpus is not None:
        named = parse_cpu_list(policy.reserved_cpus)
        if absent := named - online:
            raise Invalid(
                f"The pool's reserved_cpus names CPU {format_cpu_list(absent)}, but this host's "
                f"online CPUs are {format_cpu_list(online)}."
            )
        return named
    if policy.reserved_count > len(online):
        raise Invalid(
            f"The pool's kube_reserved_cpu and system_reserved_cpu come to {policy.reserved_count} "
            f"CPUs, but this host has only {len(online)} online."
        )
    return _take_by_topology(_positions(machine), policy.reserved_count)


def unusable_cpus(machine: Machine, for_system: frozenset[int] | None) -> frozenset[int]:
    """Return the CPUs outside a container's cpuset, and those beyond its quota of time.

    `for_system` is None if the CPUs are shared. Then a quota of less than one CPU counts as one.
    """
    limits = machine.limits
    outside = machine.cpus - (limits.cpus or machine.cpus)
    if limits.cpu_quota is None:
        return outside
    left = machine.cpus - outside - (for_system or set())
    count = max(math.floor(limits.cpu_quota), 1 if for_system is None else 0)
    positions = {cpu: at for cpu, at in _positions(machine).items() if cpu in left}
    return outside | (left - _take_by_topology(positions, count))


def _positions(machine: Machine) -> dict[int, _Position]:
    """Return the position of each online CPU in the topology, by CPU id."""
    numa_node_of = {cpu: numa_node.id for numa_node in machine.numa_nodes for cpu in numa_node.cpus}
    numa_nodes_are_larger = len(set(machine.sockets.values())) >= len(set(numa_node_of.values()))
    positions = {}
    for core in machine.cores:
        for cpu in core:
            numa_node, socket = numa_node_of.get(cpu, _NO_NUMA_NODE), machine.sockets[cpu]
            outer, inner = (numa_node, socket) if numa_nodes_are_larger else (socket, numa_node)
            positions[cpu] = (outer, inner, core[0], cpu)
    return positions


def _take_by_topology(positions: Mapping[int, _Position], count: int) -> frozenset[int]:
    """Return `count` of the CPUs, packed as closely as the kubelet would."""
    machine = Topology.of(positions.values())
    return ids_in(machine.take(machine.cpus, count))
