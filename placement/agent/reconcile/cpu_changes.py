"""Which changes of a host's CPUs must wait until it is drained, and what it offers until then."""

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
    """Return a description of the change if it needs a drained host, and otherwise None.

    A new CPU policy, other reserved CPUs or a new NUMA layout could offer a CPU in its new form
    while a consumer holds it in the old.
    """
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
    """Return the allocated CPUs as text, such as `4 VCPU`, or "" once the host is drained."""
    used = sum((Counter(each.used) for each in recorded), Counter[str]())
    return " and ".join(f"{used[name]} {name}" for name in sorted(CPU_CLASSES) if used[name])


def with_recorded_cpus(
    desired: ProviderState, current: ProviderState, online: Set[int]
) -> ProviderState:
    """Return `desired` with the CPUs of `current`, less those that have gone offline.

    This is what a provider offers while a disruptive change waits.
    """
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
    """Return `desired` plus the `lost` CPUs, which went offline while a consumer held them.

    They stay listed and counted in PCPU. Since they are allocated, nobody else can claim them.
    """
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
