"""Which changes of a host's CPUs must wait until it is drained, and what it offers until then."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from placement.model.descriptions.applying import Cpus
from placement.model.fleet.cpus import PCPU, VCPU, format_cpu_list
from placement.model.fleet.providers import Inventory
from placement.service.provider_side.reporting.matching import Pair

_CPU_CLASSES = (PCPU, VCPU)
_MAX_CPU_LIST_LENGTH = 60


def settle(pairs: Sequence[Pair], policy_error: str | None) -> tuple[list[Pair], str | None]:
    """Return the pairs with the CPUs that each is to have, and why a change waits, if one does.

    CPUs that are offline, or that the host's container may not use, are withdrawn in either case.
    """
    online = {cpu for pair in pairs for cpu in pair.new.cpus.ids}
    waiting = policy_error
    if not waiting and (in_use := _in_use(pairs)) and (change := _disruptive_change(pairs, online)):
        booked = " or booked" * any(pair.old.booked & {*_CPU_CLASSES} for pair in pairs)
        waiting = f"{change} waits until the host is drained: {in_use} in use{booked}."
    if not waiting:
        return [_as_reported(pair, online) for pair in pairs], None
    classes = {name for pair in pairs for name in _current_classes(pair)}
    unusable = {cpu for pair in pairs for cpu in pair.new.unusable_cpus}
    return [_in_current_form(pair, online, unusable, classes) for pair in pairs], waiting


def _in_use(pairs: Sequence[Pair]) -> str:
    """Return the allocated CPUs as text, such as `4 VCPU`, or "" once the host is drained."""
    used = sum((Counter(pair.old.used) for pair in pairs), Counter[str]())
    return " and ".join(f"{used[name]} {name}" for name in _CPU_CLASSES if used[name])


def _current_classes(pair: Pair) -> set[str]:
    """Return the classes in which a provider's CPUs are offered or held."""
    return {name for name in _CPU_CLASSES if pair.old.offered_total(name) or name in pair.old.used}


def _disruptive_change(pairs: Sequence[Pair], online: Set[int]) -> str | None:
    """Return a description of the change if it needs a drained host, and otherwise None.

    A new CPU policy, other reserved CPUs or a new NUMA layout could offer a CPU in its new form
    while a consumer holds it in the old.
    """
    classes = {name for pair in pairs for name in _CPU_CLASSES if pair.total(name)}
    if any(_current_classes(pair) - classes for pair in pairs):
        return f"The change to cpu_manager_policy {'static' if PCPU in classes else 'none'}"
    if PCPU not in classes:
        return None
    for pair in pairs:
        old, new = pair.old.cpus, pair.new.cpus
        has_moved = old.ids & online - new.ids
        lacks_ids = not old.cores and pair.old.used.get(PCPU, 0) > new.claimable
        if has_moved or lacks_ids:
            return "The change of the NUMA layout"
    for pair in pairs:
        if pair.old.cpus.cores and pair.old.cpus.reserved & online != pair.new.cpus.reserved:
            reserved = format_cpu_list(cpu for each in pairs for cpu in each.new.cpus.reserved)
            return f"The change of the reserved CPUs to {reserved[:_MAX_CPU_LIST_LENGTH]}"
    return None


def _as_reported(pair: Pair, online: Set[int]) -> Pair:
    """Return the pair with its reported CPU ids, and those that have gone offline as missing.

    An offline CPU stays with its core, so that it keeps its holder and can come back while another
    change waits.
    """
    if VCPU in pair.new.inventories:
        return replace(pair, new=replace(pair.new, cpus=Cpus()))
    cores = [set(core) for core in pair.new.cpus.cores]
    core_of = {cpu: core for core in cores for cpu in core}
    for old_core in pair.old.cpus.cores:
        if offline := set(old_core) - online:
            if siblings := [core_of[cpu] for cpu in old_core if cpu in core_of]:
                siblings[0].update(offline)
            else:
                cores.append(offline)
    cpus = Cpus.of_cores(cores, pair.new.cpus.reserved, pair.old.cpus.ids - online)
    cpus = cpus.with_caches(pair.new.cpus.cache_of)
    return replace(pair, new=replace(pair.new, cpus=cpus))


def _in_current_form(pair: Pair, online: Set[int], unusable: Set[int], classes: Set[str]) -> Pair:
    """Return the pair with the CPUs that are online, in the host's current `classes`.

    An unusable CPU may have a holder, and so cannot be reserved by id. It is missing meanwhile.
    """
    old, count, beyond = pair.old, len(pair.new.cpus.ids), len(pair.new.unusable_cpus)
    cpus = replace(
        old.cpus, missing=old.cpus.ids - online | old.cpus.ids & unusable - old.cpus.reserved
    )
    if classes == {VCPU}:
        amounts = {VCPU: Inventory(count, beyond)}
    elif old.cpus.cores:
        total = len(cpus.ids & online)
        amounts = {PCPU: Inventory(total, total - cpus.claimable)}
    else:
        totals = {name: min(old.offered_total(name), count) for name in classes}
        amounts = {name: Inventory(each, min(each, beyond)) for name, each in totals.items()}
    rest = {name: each for name, each in pair.new.inventories.items() if name not in _CPU_CLASSES}
    inventories = rest | {name: each for name, each in amounts.items() if each.total}
    return replace(pair, new=replace(pair.new, inventories=inventories, cpus=cpus))
