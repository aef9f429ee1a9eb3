"""Building the tree of providers that stands for a host."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from placement.agent import hardware
from placement.agent.describe import reserved_cpus
from placement.agent.hardware.machine import Machine, NumaNode, PciFunction
from placement.agent.storage.discovery import Storage, StorageDiscovery
from placement.model import hardware as names
from placement.model.applying import Cpus
from placement.model.cpus import PCPU, VCPU
from placement.model.errors import Invalid
from placement.model.names import FPGA_CONTEXT, MAX_PROVIDER_NAME_LENGTH, NUMA_ROOT
from placement.model.pools import CpuManagerPolicy, CpuPolicy
from placement.model.providers import MAX_AMOUNT, Inventory
from placement.model.reports import ReportedProvider


@dataclass(frozen=True, slots=True)
class DiscoveredHost:
    machine: Machine
    storage: Storage

    @property
    def warnings(self) -> list[str]:
        return [*self.machine.warnings, *self.storage.warnings]

    def tree(self, hostname: str, policy: CpuPolicy) -> list[ReportedProvider]:
        """Return the host's providers, parents first, with the local disk on the root."""
        root, *rest = describe(self.machine, hostname, policy)
        disk = _amounts({names.DISK_GB: self.storage.disk})
        return [replace(root, inventories={**root.inventories, **disk}), *rest]


def discover_host(root: Path, storage_discovery: StorageDiscovery) -> DiscoveredHost:
    return DiscoveredHost(hardware.discover(root), storage_discovery.discover())


def describe(machine: Machine, hostname: str, policy: CpuPolicy) -> list[ReportedProvider]:
    """Return the providers for a machine's hardware, parents before their children."""
    is_static = policy.cpu_manager_policy == CpuManagerPolicy.STATIC
    reserved = reserved_cpus.reserved_cpus(machine, policy) if is_static else None
    has_smt = any(len(core) > 1 for core in machine.cores)
    cpu_traits = frozenset(names.cpu_traits(machine.architecture, machine.flags, has_smt))
    numa_node_names = {
        numa_node.id: f"{hostname}:numa{numa_node.id}" for numa_node in machine.numa_nodes
    }

    root = ReportedProvider(hostname, None, {}, cpu_traits)
    tree = [_with_cpus(root, machine, machine.cpus_without_numa_node, reserved)]
    for numa_node in machine.numa_nodes:
        traits = frozenset([NUMA_ROOT, *(cpu_traits if numa_node.cpus else ())])
        provider = ReportedProvider(
            numa_node_names[numa_node.id],
            hostname,
            _memory(numa_node),
            traits,
            distances=numa_node.distances if len(machine.numa_nodes) > 1 else {},
        )
        tree.append(_with_cpus(provider, machine, numa_node.cpus, reserved))
    tree += _devices(machine, hostname, numa_node_names)

    longest = max((provider.name for provider in tree), key=len)
    if len(longest) > MAX_PROVIDER_NAME_LENGTH:
        raise Invalid(
            f"The host name is too long: a provider's name may have {MAX_PROVIDER_NAME_LENGTH} "
            f"characters, and {longest} has {len(longest)}."
        )
    return tree


def _with_cpus(
    provider: ReportedProvider,
    machine: Machine,
    cpus: frozenset[int],
    reserved: frozenset[int] | None,
) -> ReportedProvider:
    """Return `provider` with an inventory of `cpus`.

    They are VCPU if `reserved` is None. Otherwise the policy is static, and they are PCPU.
    """
    if not cpus:
        return provider
    ids = Cpus.of_cores(
        (cpus.intersection(core) for core in machine.cores), cpus & (reserved or set())
    ).with_caches(machine.caches)
    inventory = {VCPU if reserved is None else PCPU: Inventory(len(cpus), len(ids.reserved))}
    return replace(provider, inventories={**inventory, **provider.inventories}, cpus=ids)


def _amounts(totals: Mapping[str, int | None]) -> dict[str, Inventory | None]:
    """Return an inventory for each total above 0, and None for each that is unknown."""
    return {
        name: Inventory(min(total, MAX_AMOUNT)) if total else None
        for name, total in totals.items()
        if total != 0
    }


def _memory(numa_node: NumaNode) -> dict[str, Inventory | None]:
    """Return a NUMA node's inventories of memory and huge pages.

    Memory that is given out under another class, as huge pages or with a GPU, is reserved in
    MEMORY_MB so that it does not count twice.
    """
    if not (total := numa_node.memory_kb // 1024):
        return {}
    if numa_node.is_gpu_memory:
        return {names.MEMORY_MB: Inventory(total, reserved=total)}
    pages = {names.huge_page_class(size): count for size, count in numa_node.huge_pages.items()}
    huge_mb = names.huge_pages_mb({name: count or 0 for name, count in pages.items()})
    return {names.MEMORY_MB: Inventory(total, reserved=min(huge_mb, total)), **_amounts(pages)}


def _devices(
    machine: Machine, hostname: str, numa_node_names: Mapping[int, str]
) -> Iterator[ReportedProvider]:
    """Yield a provider for each device and FPGA slot, under its NUMA node or else the root."""

    def provider(
        label: str, pci: PciFunction, resource_class: str, total: int, traits: Iterable[str]
    ) -> ReportedProvider:
        return ReportedProvider(
            f"{hostname}:{label}",
            hostname if pci.numa_node is None else numa_node_names.get(pci.numa_node, hostname),
            _amounts({resource_class: total}),
            frozenset([*names.pci_traits(pci.vendor, pci.product), *traits]),
            gpu_ids=() if pci.virtual_functions else machine.gpu_ids.get(pci.address, ()),
        )

    for device in machine.devices:
        kind, pci = device.kind, device.pci
        # A device that is split into virtual functions is not also offered whole.
        split = pci.virtual_functions
        classes = names.VIRTUAL_FUNCTION_CLASSES if split else names.WHOLE_DEVICE_CLASSES
        traits = [names.SRIOV] if kind is names.DeviceKind.NIC else []
        yield provider(f"{kind}:{pci.address}", pci, classes[kind], split or 1, traits)
    for slot in machine.fpga_slots:
        label = f"fpga:{slot.card.address}:{slot.port}"
        loaded = names.fpga_traits(slot.maker, slot.region_id, slot.function_id)
        yield provider(label, slot.card, FPGA_CONTEXT, 1, loaded)
