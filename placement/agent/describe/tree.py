"""Building the tree of providers that stands for a host."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from placement.agent import hardware
from placement.agent.describe import names, reserved_cpus
from placement.agent.hardware.machine import DeviceKind, Machine, NumaNode, PciFunction
from placement.agent.storage.discovery import DISK_GB, Storage, StorageDiscovery
from placement.model.cpus import PCPU, VCPU
from placement.model.errors import Invalid, SetupError
from placement.model.names import FPGA_CONTEXT, MAX_PROVIDER_NAME_LENGTH, NUMA_ROOT
from placement.model.pools import CpuManagerPolicy, CpuPolicy
from placement.model.providers import Inventory


@dataclass(frozen=True)
class ProviderState:
    """One provider's contents, either as the agent desires them or as the service records them."""

    name: str
    parent: str | None  # the parent's name
    inventories: Mapping[str, Inventory]
    traits: frozenset[str]
    cores: tuple[tuple[int, ...], ...] = ()  # only where PCPU is reported
    reserved_cpus: frozenset[int] = frozenset()

    @property
    def cpu_ids(self) -> set[int]:
        return {cpu for core in self.cores for cpu in core}


@dataclass(frozen=True, slots=True)
class DiscoveredHost:
    machine: Machine
    storage: Storage

    def tree(self, hostname: str, policy: CpuPolicy) -> list[ProviderState]:
        """Return the host's providers, parents first, with the local disk on the root."""
        root, *rest = describe(self.machine, hostname, policy)
        disk = {DISK_GB: Inventory(self.storage.disk)} if self.storage.disk else {}
        return [replace(root, inventories={**root.inventories, **disk}), *rest]


def discover_host(root: Path, storage_discovery: StorageDiscovery) -> DiscoveredHost:
    """Return the host's hardware and storage.

    Everything is read before anything is reported, so that a bad file leaves no partial report.
    """
    try:
        return DiscoveredHost(hardware.discover(root), storage_discovery.discover())
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename}: {error.strerror}.") from error


def describe(machine: Machine, hostname: str, policy: CpuPolicy) -> list[ProviderState]:
    """Return the providers for a machine's hardware, parents before their children."""
    is_static = policy.cpu_manager_policy == CpuManagerPolicy.STATIC
    reserved = reserved_cpus.reserved_cpus(machine, policy) if is_static else None
    cpu_traits = frozenset(names.cpu_traits(machine))
    numa_node_names = {
        numa_node.id: f"{hostname}:numa{numa_node.id}" for numa_node in machine.numa_nodes
    }

    root = ProviderState(hostname, None, {}, cpu_traits)
    tree = [_with_cpus(root, machine, machine.cpus_without_numa_node, reserved)]
    for numa_node in machine.numa_nodes:
        traits = frozenset([NUMA_ROOT, *(cpu_traits if numa_node.cpus else ())])
        provider = ProviderState(
            numa_node_names[numa_node.id], hostname, _memory(numa_node), traits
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
    provider: ProviderState, machine: Machine, cpus: frozenset[int], reserved: frozenset[int] | None
) -> ProviderState:
    """Return `provider` with an inventory of `cpus`.

    They are VCPU if `reserved` is None. Otherwise the policy is static, and they are PCPU with ids.
    """
    if not cpus:
        return provider
    if reserved is None:
        return replace(provider, inventories={VCPU: Inventory(len(cpus)), **provider.inventories})
    cores = (tuple(cpu for cpu in core if cpu in cpus) for core in machine.cores)
    return replace(
        provider,
        inventories={PCPU: Inventory(len(cpus), len(reserved & cpus)), **provider.inventories},
        cores=tuple(filter(None, cores)),
        reserved_cpus=reserved & cpus,
    )


def _memory(numa_node: NumaNode) -> dict[str, Inventory]:
    """Return a NUMA node's inventories of memory and huge pages.

    Memory that is given out under another class, as huge pages or with a GPU, is reserved in
    MEMORY_MB so that it does not count twice.
    """
    if not (total := numa_node.memory_kb // 1024):
        return {}
    if numa_node.is_gpu_memory:
        return {names.MEMORY_MB: Inventory(total, reserved=total)}
    huge_mb = math.ceil(sum(size * count for size, count in numa_node.huge_pages.items()) / 1024)
    return {names.MEMORY_MB: Inventory(total, reserved=min(huge_mb, total))} | {
        names.huge_page_class(size): Inventory(count)
        for size, count in numa_node.huge_pages.items()
    }


def _devices(
    machine: Machine, hostname: str, numa_node_names: Mapping[int, str]
) -> Iterator[ProviderState]:
    """Yield a provider for each device and FPGA slot, under its NUMA node or else the root."""

    def provider(
        label: str, pci: PciFunction, resource_class: str, total: int, traits: Iterable[str]
    ) -> ProviderState:
        parent = hostname if pci.numa_node is None else numa_node_names.get(pci.numa_node, hostname)
        inventories = {resource_class: Inventory(total)}
        return ProviderState(f"{hostname}:{label}", parent, inventories, frozenset(traits))

    for device in machine.devices:
        kind, pci = device.kind, device.pci
        # A device that is split into virtual functions is not also offered whole.
        split = pci.virtual_functions
        classes = names.VIRTUAL_FUNCTION_CLASSES if split else names.WHOLE_DEVICE_CLASSES
        traits = list(names.pci_traits(pci))
        if kind is DeviceKind.NIC:
            traits.append(names.SRIOV)
        yield provider(f"{kind}:{pci.address}", pci, classes[kind], split or 1, traits)
    for slot in machine.fpga_slots:
        label = f"fpga:{slot.card.address}:{slot.port}"
        yield provider(label, slot.card, FPGA_CONTEXT, 1, names.fpga_traits(slot))
