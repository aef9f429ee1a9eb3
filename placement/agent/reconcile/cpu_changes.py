"""When a host's CPUs may be laid out anew, and what it offers until then."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace

from placement.agent.describe.tree import Reported
from placement.agent.reconcile.recorded import Booked
from placement.model.cpus import PCPU, VCPU, format_cpu_list
from placement.model.providers import Inventory

CPU_CLASSES = frozenset({VCPU, PCPU})
_LONGEST_LIST = 60


def ids_of(provider: Reported) -> set[int]:
    return {cpu for core in provider.cores for cpu in core}


def without_cpus(inventories: Mapping[str, Inventory]) -> dict[str, Inventory]:
    return {name: each for name, each in inventories.items() if name not in CPU_CLASSES}


def disruption(wanted: Mapping[str, Reported], booked: Mapping[str, Booked]) -> str | None:
    """The change, in words, if it is one that would put a CPU on offer in two ways."""
    present = {name: each.state for name, each in booked.items()}
    classes = {name for each in wanted.values() for name in _cpu_classes(each)}
    offering = {name for name, each in present.items() if _cpu_classes(each)}
    if any(_cpu_classes(each) - classes for each in present.values()):
        return f"The change to cpu_manager_policy {'static' if PCPU in classes else 'none'}"
    if any(present[name].reserved_cpus != wanted[name].reserved_cpus for name in offering):
        reserved = format_cpu_list(cpu for each in wanted.values() for cpu in each.reserved_cpus)
        return f"The change of the reserved CPUs to {reserved[:_LONGEST_LIST]}"
    to_offer = {name for name, each in wanted.items() if _cpu_classes(each)}
    homes = {cpu: name for name, each in wanted.items() for cpu in ids_of(each)}
    moved = (homes.get(cpu, name) != name for name, each in present.items() for cpu in ids_of(each))
    if any(moved) or (offering - to_offer and to_offer - offering):
        return "The change of the NUMA layout"
    return None


def claims(booked: Iterable[Booked]) -> str:
    """Such as `4 VCPU`, and empty once the host is drained."""
    used = sum((Counter(each.used) for each in booked), Counter[str]())
    return " and ".join(f"{used[name]} {name}" for name in sorted(CPU_CLASSES) if used[name])


def held_back(wanted: Reported, present: Reported, online: Set[int]) -> Reported:
    """`wanted` with the CPUs that are on record, less those that have gone offline."""
    cores = tuple(filter(None, (tuple(c for c in core if c in online) for core in present.cores)))
    reserved = present.reserved_cpus & online
    inventories = without_cpus(wanted.inventories)
    if PCPU in present.inventories and (total := sum(map(len, cores))):
        inventories[PCPU] = Inventory(total, len(reserved))
    if VCPU in present.inventories:
        most = sum(wanted.inventories[name].total for name in _cpu_classes(wanted))
        if total := min(present.inventories[VCPU].total, most):
            inventories[VCPU] = Inventory(total)
    return replace(wanted, inventories=inventories, cores=cores, reserved_cpus=reserved)


def with_lost(wanted: Reported, lost: Set[int]) -> Reported:
    """CPUs that went offline under a consumer stay listed, and count only for that consumer."""
    if not lost:
        return wanted
    rest = wanted.inventories.get(PCPU, Inventory(0))
    return replace(
        wanted,
        inventories={**wanted.inventories, PCPU: replace(rest, total=rest.total + len(lost))},
        cores=(*wanted.cores, *((cpu,) for cpu in sorted(lost))),
    )


def _cpu_classes(provider: Reported) -> frozenset[str]:
    return CPU_CLASSES.intersection(provider.inventories)
