"""Building the tree of providers that stands for a host."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from placement.agent import hardware
from placement.agent.describe import memory, reserved_cpus, switches
from placement.agent.hardware.machine import Machine, PciFunction
from placement.agent.storage.discovery import Storage, StorageDiscovery
from placement.model.descriptions.applying import Cpus
from placement.model.descriptions.pools import (
    NO_POOL,
    CpuManagerPolicy,
    CpuPolicy,
    MemoryPolicy,
    Pool,
)
from placement.model.descriptions.reports import ReportedProvider
from placement.model.errors import Invalid
from placement.model.fleet import hardware as names
from placement.model.fleet.cpus import PCPU, VCPU
from placement.model.fleet.providers import MAX_AMOUNT, Inventory
from placement.model.names import FPGA_CONTEXT, MAX_PROVIDER_NAME_LENGTH, NUMA_ROOT


@dataclass(frozen=True, slots=True)
class Offer:
    """How much of the machine its operator wants offered."""

    whole_host: bool = False  # even from inside a container
    system_reserved_mb: int | None = None  # None is the default for the host's size


@dataclass(frozen=True, slots=True)
class DiscoveredHost:
    machine: Machine
    storage: Storage
    offer: Offer

    @property
    def warnings(self) -> list[str]:
        return [*self.machine.warnings, *self.storage.warnings]

    def tree(self, hostname: str, pool: Pool) -> list[ReportedProvider]:
        """Return the host's providers, parents first, with the local disk on the root."""
        root, *rest = describe(
            self.machine, hostname, pool.cpu, self.offer.system_reserved_mb, pool.memory
        )
        disk = _amounts({names.DISK_GB: self.storage.disk})
        return [replace(root, inventories={**root.inventories, **disk}), *rest]

    def tree_despite(self, hostname: str, misfit: Pool) -> list[ReportedProvider]:
        """Return the providers for a pool that does not fit. Static memory stays as it last was."""
        tree = self.tree(hostname, NO_POOL)
        unknown = {names.MEMORY_MB: None}
        return [
            replace(each, inventories={**each.inventories, **unknown})
            if misfit.memory.is_static and names.MEMORY_MB in each.inventories
            else each
            for each in tree
        ]


def discover_host(root: Path, storage_discovery: StorageDiscovery, offer: Offer) -> DiscoveredHost:
    machine = hardware.discover(root, whole_host=offer.whole_host)
    return DiscoveredHost(machine, storage_discovery.discover(), offer)


def describe(
    machine: Machine,
    hostname: str,
    policy: CpuPolicy,
    system_reserved_mb: int | None = None,
    memory_policy: MemoryPolicy = NO_POOL.memory,
) -> list[ReportedProvider]:
    """Return the providers for a machine's hardware, parents before their children."""
    is_static = policy.cpu_manager_policy == CpuManagerPolicy.STATIC
    reserved = reserved_cpus.reserved_cpus(machine, policy) if is_static else None
    unusable = reserved_cpus.unusable_cpus(machine, reserved)
    memories = memory.inventories(machine, system_reserved_mb, memory_policy)
    has_smt = any(len(core) > 1 for core in machine.cores)
    cpu_traits = frozenset(names.cpu_traits(machine.architecture, machine.flags, has_smt))
    numa_node_names = {
        numa_node.id: f"{hostname}:numa{numa_node.id}" for numa_node in machine.numa_nodes
    }

    def with_cpus(provider: ReportedProvider, cpus: frozenset[int]) -> ReportedProvider:
        if not cpus:
            return provider
        ids = Cpus.of_cores(
            (cpus.intersection(core) for core in machine.cores),
            cpus & unusable.union(reserved or ()),
        ).with_caches(machine.caches)
        inventories = {
            PCPU if is_static else VCPU: Inventory(len(cpus), len(ids.reserved)),
            **provider.inventories,
        }
        return replace(provider, inventories=inventories, cpus=ids, unusable_cpus=cpus & unusable)

    root = ReportedProvider(hostname, None, {}, cpu_traits)
    tree = [with_cpus(root, machine.cpus_without_numa_node)]
    for numa_node in machine.numa_nodes:
        traits = frozenset([NUMA_ROOT, *(cpu_traits if numa_node.cpus else ())])
        provider = ReportedProvider(
            numa_node_names[numa_node.id],
            hostname,
            memories[numa_node.id],
            traits,
            distances=numa_node.distances if len(machine.numa_nodes) > 1 else {},
        )
        tree.append(with_cpus(provider, numa_node.cpus))
    tree += switches.with_switches(hostname, list(_devices(machine, hostname, numa_node_names)))

    longest = max((provider.name for provider in tree), key=len)
    if len(longest) > MAX_PROVIDER_NAME_LENGTH:
        raise Invalid(
            f"The host name is too long: a provider's name may have {MAX_PROVIDER_NAME_LENGTH} "
            f"characters, and {longest} has {len(longest)}."
        )
    return tree


def _amounts(totals: Mapping[str, int | None]) -> dict[str, Inventory | None]:
    """Return an inventory for each total above 0, and None for each that is unknown."""
    return {
        name: Inventory(min(total, MAX_AMOUNT)) if total else None
        for name, total in totals.items()
        if total != 0
    }


def _devices(
    machine: Machine, hostname: str, numa_node_names: Mapping[int, str]
) -> Iterator[switches.Plugged]:
    """Yield a provider for each device and FPGA slot, under its NUMA node or else the root."""

    def provider(
        label: str, pci: PciFunction, resource_class: str, total: int, traits: Iterable[str]
    ) -> ReportedProvider:
        return ReportedProvider(
            f"{hostname}:{label}",
            hostname if pci.numa_node is None else numa_node_names.get(pci.numa_node, hostname),
            _amounts({resource_class: total}),
            frozenset([*names.pci_traits(pci.vendor, pci.product), *traits]),
        )

    for device in machine.devices:
        kind, pci = device.kind, device.pci
        if device.parts is None:
            resource_class, total = names.WHOLE_DEVICE_CLASSES[kind], 1
        else:
            resource_class, total = names.VIRTUAL_FUNCTION_CLASSES[kind], device.parts
        traits = [names.SRIOV] if kind is names.DeviceKind.NIC else []
        traits += [names.PASSTHROUGH_ONLY] if device.is_passthrough_only else []
        found = provider(f"{kind}:{pci.address}", pci, resource_class, total, traits)
        yield replace(found, gpu_ids=device.gpu_ids), pci.ports
    for slot in machine.fpga_slots:
        label = f"fpga:{slot.card.address}:{slot.port}"
        loaded = names.fpga_traits(slot.maker, slot.region_id, slot.function_id)
        yield provider(label, slot.card, FPGA_CONTEXT, 1, loaded), slot.card.ports
