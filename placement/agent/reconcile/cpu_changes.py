"""When a host's CPUs may be laid out anew, and what it offers until then."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace

from placement.agent.describe.tree import ProviderState
from placement.agent.reconcile.recorded import RecordedProvider
from placement.model.cpus import PCPU, VCPU, format_cpu_list
from placement.model.providers import Inventory

CPU_CLASSES = frozenset({VCPU, PCPU})
_MAX_CPU_LIST_LENGTH = 60


def without_cpus(inventories: Mapping[str, Inventory]) -> dict[str, Inventory]:
    return {name: each for name, each in inventories.items() if name not in CPU_CLASSES}


def disruptive_change(
    desired: Mapping[str, ProviderState], recorded: Mapping[str, RecordedProvider]
) -> str | None:
    """The change, in words, if it is one that would put a CPU on offer in two ways."""
    current = {name: each.state for name, each in recorded.items()}
    classes = {name for each in desired.values() for name in _cpu_classes(each)}
    offering = {name for name, each in current.items() if _cpu_classes(each)}
    if any(_cpu_classes(each) - classes for each in current.values()):
        return f"The change to cpu_manager_policy {'static' if PCPU in classes else 'none'}"
    if any(current[name].reserved_cpus != desired[name].reserved_cpus for name in offering):
        reserved = format_cpu_list(cpu for each in desired.values() for cpu in each.reserved_cpus)
        return f"The change of the reserved CPUs to {reserved[:_MAX_CPU_LIST_LENGTH]}"
    to_offer = {name for name, each in desired.items() if _cpu_classes(each)}
    provider_of_cpu = {cpu: name for name, each in desired.items() for cpu in each.cpu_ids}
    moved = (
        provider_of_cpu.get(cpu, name) != name
        for name, each in current.items()
        for cpu in each.cpu_ids
    )
    if any(moved) or (offering - to_offer and to_offer - offering):
        return "The change of the NUMA layout"
    return None


def cpus_in_use(recorded: Iterable[RecordedProvider]) -> str:
    """Such as `4 VCPU`, and empty once the host is drained."""
    used = sum((Counter(each.used) for each in recorded), Counter[str]())
    return " and ".join(f"{used[name]} {name}" for name in sorted(CPU_CLASSES) if used[name])


def with_recorded_cpus(
    desired: ProviderState, current: ProviderState, online: Set[int]
) -> ProviderState:
    """`wanted` with the CPUs that are on record, less those that have gone offline."""
    cores = tuple(filter(None, (tuple(c for c in core if c in online) for core in current.cores)))
    reserved = current.reserved_cpus & online
    inventories = without_cpus(desired.inventories)
    if PCPU in current.inventories and (total := sum(map(len, cores))):
        inventories[PCPU] = Inventory(total, len(reserved))
    if VCPU in current.inventories:
        most = sum(desired.inventories[name].total for name in _cpu_classes(desired))
        if total := min(current.inventories[VCPU].total, most):
            inventories[VCPU] = Inventory(total)
    return replace(desired, inventories=inventories, cores=cores, reserved_cpus=reserved)


def with_lost_cpus(desired: ProviderState, lost: Set[int]) -> ProviderState:
    """CPUs that went offline under a consumer stay listed, and count only for that consumer."""
    if not lost:
        return desired
    rest = desired.inventories.get(PCPU, Inventory(0))
    return replace(
        desired,
        inventories={**desired.inventories, PCPU: replace(rest, total=rest.total + len(lost))},
        cores=(*desired.cores, *((cpu,) for cpu in sorted(lost))),
    )


def _cpu_classes(provider: ProviderState) -> frozenset[str]:
    return CPU_CLASSES.intersection(provider.inventories)
