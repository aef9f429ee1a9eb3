"""Planning what a report changes. It reads and writes no database.

Hardware that is gone is withdrawn at once. Hardware in a new form is held back for as long as a
consumer has it in the old one.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from placement.model.descriptions.applying import Cpus
from placement.model.descriptions.reports import ClassRecord, Record, Report, ReportOutcome, Stage
from placement.model.errors import listed
from placement.model.fleet import hardware
from placement.model.fleet.cpus import PCPU, VCPU, format_cpu_list
from placement.model.fleet.providers import Inventory
from placement.service.provider_side.reporting import cpu_changes, inventory_merge
from placement.service.provider_side.reporting.matching import Pair, pair_up
from placement.service.provider_side.reporting.parents import Parents
from placement.service.provider_side.reporting.stored import Stored


@dataclass(slots=True)
class Plan:
    """Each provider that changes, as it is and as it is to be, with parents first."""

    steps: list[tuple[Stored, Stored]] = field(default_factory=list)
    outcome: ReportOutcome = field(default_factory=ReportOutcome)
    emptied: list[Stored] = field(default_factory=list)  # switches to delete after the steps


def make_plan(report: Report, tree: Sequence[Stored]) -> Plan:
    """Return the plan that takes a stored tree as close to the report as its allocations allow."""
    pairs, others = pair_up(report, tree)
    online = {cpu for each in report.providers for cpu in each.cpus.ids}
    warnings: list[str] = []
    if foreign := {cpu for each in others for cpu in each.cpus.ids}:
        pairs = [_without_cpus(pair, foreign, warnings) for pair in pairs]
    pairs, waiting = cpu_changes.settle(pairs, report.policy_error)
    waits = [waiting] if waiting else []
    pairs = [_spare_booked_memory(pair, waits) for pair in pairs]
    pairs = _hold_back_growth(pairs, lambda name: name == VCPU, waits)
    pairs = _hold_back_growth(pairs, hardware.is_memory_class, waits)
    for name in (VCPU, hardware.MEMORY_MB):
        pairs = _keep_back_elsewhere(pairs, name, waits)
    pairs = _hold_back_new_forms(pairs, waits)
    pairs = [_hold_back_moved_gpu(pair, pairs, waits) for pair in pairs]
    is_lent = any(map(_is_lent, pairs))
    pairs = [_as_before_lent(pair) if _is_lent(pair) else pair for pair in pairs]

    parents = Parents(pairs, tree)
    targets = [_target(pair, parents) for pair in pairs]
    targets += (_limited_to(online, each) for each in others)
    before = [*(pair.old for pair in pairs), *others]
    needless = parents.needless(targets)
    steps = zip(before, targets, strict=True)
    overdrawn = [line for target in targets for line in _overdrawn(target)]
    warnings += (line for target in targets for line in _not_offered(target))
    return Plan(
        [(old, new) for old, new in steps if new != old and new not in needless],
        ReportOutcome(
            warnings=[*waits, *overdrawn, *warnings],
            waiting=next(iter(waits), None),
            is_settled=not (overdrawn or is_lent)
            and all(each == report.policy_error for each in waits),
        ),
        [each for each in needless if each.id],
    )


def _without_cpus(pair: Pair, foreign: set[int], warnings: list[str]) -> Pair:
    """Return the pair without the CPUs whose ids someone else's provider lists."""
    cpus = pair.new.cpus
    if not (twice := cpus.ids & foreign):
        return pair
    warnings.append(
        f"CPUs {format_cpu_list(twice)} are left out of {pair.old.name}: another provider has them."
    )
    rest = Cpus.of_cores((set(core) - twice for core in cpus.cores), cpus.reserved - twice)
    rest = rest.with_caches(cpus.cache_of)
    amounts = {
        name: Inventory(len(rest.ids), len(rest.reserved)) if name in (PCPU, VCPU) else each
        for name, each in pair.new.inventories.items()
        if rest.cores or name not in (PCPU, VCPU)
    }
    return replace(pair, new=replace(pair.new, inventories=amounts, cpus=rest))


def _limited_to(online: set[int], other: Stored) -> Stored:
    """Return someone else's provider, with its PCPU withdrawn while a CPU of it is offline."""
    classes = {PCPU: ClassRecord()} if other.cpus.ids - online else {}
    return replace(other, record=Record(classes=classes)) if classes or other.record else other


def _spare_booked_memory(pair: Pair, waits: list[str]) -> Pair:
    """Return the pair with no memory kept back, if none was and it would put a booking at risk."""
    name, amounts = hardware.MEMORY_MB, pair.amounts
    memory, last = amounts.get(name), pair.base.classes.get(name)
    kept_back = inventory_merge.memory_kept_back(amounts)
    if not (memory and kept_back and name in pair.old.booked) or (last and last.kept_back):
        return pair
    ratio = pair.old.inventories[name].allocation_ratio
    if pair.old.used[name] <= memory.capacity * ratio:
        return pair
    waits.append(f"{kept_back} {name} of {pair.old.name} are reserved once its bookings allow.")
    amounts[name] = replace(memory, reserved=memory.reserved - kept_back)
    return replace(pair, new=replace(pair.new, inventories=amounts))


def _keep_back_elsewhere(pairs: list[Pair], name: str, waits: list[str]) -> list[Pair]:
    """Return the pairs with what consumers hold of one node's reserve reserved on the others.

    A container's limit and the system's share are the whole host's, and older claims may lie on
    the very node that is to give them up.
    """

    def room(pair: Pair) -> int:
        stored, used = pair.old.inventories.get(name), pair.old.used.get(name, 0)
        held = (
            math.ceil(used / stored.allocation_ratio) if stored and stored.allocation_ratio else 0
        )
        return pair.amounts[name].capacity - held if name in pair.amounts else 0

    def kept_back(pair: Pair) -> int:
        if name == hardware.MEMORY_MB:
            return inventory_merge.memory_kept_back(pair.amounts)
        return pair.amounts.get(name, Inventory(0)).reserved

    left = sum(min(max(0, -room(pair)), kept_back(pair)) for pair in pairs)
    result = []
    for pair in pairs:
        if (more := min(left, room(pair))) > 0:
            left, amounts = left - more, pair.amounts
            amounts[name] = replace(amounts[name], reserved=amounts[name].reserved + more)
            pair = replace(pair, new=replace(pair.new, inventories=amounts))
            waits.append(
                f"{more} more {name} of {pair.old.name} are reserved while consumers hold what "
                "another node is to keep back."
            )
        result.append(pair)
    return result


def _is_lent(pair: Pair) -> bool:
    """Return True if a GPU has changed drivers under a consumer, as when libvirt starts a guest."""
    changed = pair.new.traits ^ pair.base.traits
    return bool(pair.old.used) and not pair.missing and hardware.PASSTHROUGH_ONLY in changed


def _as_before_lent(pair: Pair) -> Pair:
    """Return the pair with that trait as it was, since no consumer may change a trait."""
    traits = pair.new.traits ^ {hardware.PASSTHROUGH_ONLY}
    return replace(pair, new=replace(pair.new, traits=traits))


def _hold_back_growth(
    pairs: list[Pair], is_alike: Callable[[str], bool], waits: list[str]
) -> list[Pair]:
    """Return the pairs with no growth of some classes, while less of one exists than is held.

    What one inventory has lost may be what another has gained, as when NUMA nodes are merged or
    memory becomes huge pages.
    """

    def is_short(pair: Pair, name: str) -> bool:
        amount, ratio = pair.amounts.get(name), pair.old.inventories[name].allocation_ratio
        return not amount or pair.old.used[name] > amount.capacity * max(ratio, 1)

    short = [
        f"{name} on {pair.old.name}"
        for pair in pairs
        for name in filter(is_alike, pair.old.used)
        if is_short(pair, name)
    ]
    result, grown = [], set()
    for pair in pairs:
        for name in filter(is_alike, pair.amounts if short else ()):
            if pair.total(name) > (most := pair.old.offered_total(name)):
                pair = pair.limited(name, most)
                grown.add(name)
        result.append(pair)
    if grown:
        waits.append(
            f"More {listed(grown)} is offered once consumers hold no more than is left of "
            f"{listed(short)}."
        )
    return result


def _hold_back_new_forms(pairs: list[Pair], waits: list[str]) -> list[Pair]:
    """Return the pairs without the classes of any device that a consumer holds as another class."""
    held: dict[str | None, set[str]] = defaultdict(set)
    for pair in pairs:
        if address := hardware.locate(pair.new.name).pci_address:
            held[address] |= (pair.old.used.keys() & pair.base.classes) - {*pair.new.inventories}
    result = []
    for pair in pairs:
        held_forms = held[hardware.locate(pair.new.name).pci_address]
        for name in list(pair.new.inventories):
            if others := held_forms - {name}:
                waits.append(
                    f"{pair.old.name} is offered as {name} once its {listed(others)} is released."
                )
                pair = pair.limited(name, 0)
        result.append(pair)
    return result


def _hold_back_moved_gpu(pair: Pair, pairs: list[Pair], waits: list[str]) -> Pair:
    """Return the pair with nothing, if it is a GPU that is held or disabled at a former address."""
    uuids = {each for each in pair.new.gpu_ids if not each.isdecimal()}
    for former in (each for each in pairs if each.missing and uuids & {*each.base.gpu_ids}):
        if former.old.used or not former.old.enabled:
            why = "is released" if former.old.used else "is enabled or deleted"
            waits.append(f"{pair.old.name} is offered once the same GPU, {former.old.name}, {why}.")
            return replace(pair, new=replace(pair.new, inventories={}))
    return pair


def _target(pair: Pair, parents: Parents) -> Stored:
    """Return the provider as it is to be stored. A missing one keeps all that it has."""
    old, base, new = pair.old, pair.base, pair.new
    target = replace(
        old, cpus=new.cpus, missing=pair.missing, reported_name=pair.reported_name, record=base
    )
    if pair.missing:
        return target
    inventories, classes = inventory_merge.merge(old, base.classes, pair.amounts)
    return replace(
        target,
        parent=parents.of(pair),
        inventories=inventories,
        traits=old.traits - base.traits | new.traits,
        distances=hardware.format_distances(new.distances) or None,
        record=replace(
            base, parent=parents.home(pair), classes=classes, traits=new.traits, gpu_ids=new.gpu_ids
        ),
    )


def _overdrawn(target: Stored) -> Iterator[str]:
    """Yield a line for each class of which consumers hold more than the hardware now has."""
    for name, used in sorted(target.used.items()):
        total = target.offered_total(name)
        if used > total * max(target.inventories[name].allocation_ratio, 1):
            taken = f"{used} allocated" + " or booked" * (name in target.booked)
            yield f"{target.name} has {total} {name} now. The {taken} stay until released."


def _not_offered(target: Stored) -> Iterator[str]:
    """Yield a line for each inventory of someone else's that would count hardware twice."""
    for name, record in sorted(target.record.classes.items()) if target.record else ():
        if record.stage is Stage.UNREPORTED and name in target.inventories:
            yield f"{name} of {target.name} is not offered, since the agent does not find it there."
