"""What the books should say, given the host, what others have set, and what is allocated."""

import math
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from placement.agent.describe.names import (
    MEMORY_MB,
    VIRTUAL_FUNCTION_CLASSES,
    WHOLE_DEVICE_CLASSES,
    owns_class,
    owns_trait,
)
from placement.agent.describe.tree import Reported
from placement.agent.reconcile import cpu_changes
from placement.agent.reconcile.recorded import Booked, Books
from placement.agent.storage.discovery import DISK_GB
from placement.model.cpus import PCPU, format_cpu_list
from placement.model.names import FPGA_CONTEXT
from placement.model.providers import Inventory

_DEVICE_CLASSES = {*WHOLE_DEVICE_CLASSES.values(), *VIRTUAL_FUNCTION_CLASSES.values()}
_HUGE_PAGES = re.compile(r"CUSTOM_HUGEPAGES_([0-9]+)([KMG])")
_MIB = {"K": 1 / 1024, "M": 1, "G": 1024}


@dataclass(slots=True)
class Plan:
    targets: list[Reported] = field(default_factory=list)  # parents first
    removals: list[str] = field(default_factory=list)  # children first
    withdraws_cpus: bool = False  # all of them, before any is offered in its new form
    waiting: str | None = None
    notes: list[str] = field(default_factory=list)  # what is left undone, and why


def make_plan(tree: Sequence[Reported], books: Books, online: Set[int], knows_disk: bool) -> Plan:
    """Unless the agent `knows_disk`, the host's DISK_GB stays as it is."""
    result = Plan()
    wanted = {each.name: each for each in tree}
    gone = [name for name in books.own if name not in wanted]
    for name in gone:
        wanted[name] = Reported(name, books.own[name].state.parent, {}, frozenset())
    if change := cpu_changes.disruption(wanted, books.own):
        if claims := cpu_changes.claims(books.own.values()):
            result.waiting = f"{change} waits until the host is drained: {claims} in use."
        else:
            result.withdraws_cpus = True
    for name, provider in wanted.items():
        booked = books.own.get(name) or Booked(Reported(name, provider.parent, {}, frozenset()))
        if result.waiting:
            provider = cpu_changes.held_back(provider, booked.state, online)
        also_owned = {DISK_GB} if knows_disk and provider.parent is None else set()
        result.targets.append(merge(provider, booked, also_owned, result.notes))
    _remove_unused(result, gone, books)
    return result


def _remove_unused(result: Plan, gone: list[str], books: Books) -> None:
    """A provider whose hardware is gone stays while it has inventory or children."""
    while True:
        parents = books.parents_of_others | {each.parent for each in result.targets}
        unused = [
            each.name
            for each in result.targets
            if each.name in gone and not each.inventories and each.name not in parents
        ]
        if not unused:
            return
        result.removals += unused
        result.targets = [each for each in result.targets if each.name not in unused]


def merge(wanted: Reported, booked: Booked, also_owned: Set[str], notes: list[str]) -> Reported:
    """What it must leave undone is added to `notes`."""
    present = booked.state
    if lost := booked.assigned - cpu_changes.ids_of(wanted):
        notes.append(f"CPUs {format_cpu_list(lost)} of {wanted.name} are gone, but still assigned.")
    wanted = cpu_changes.with_lost(wanted, lost)
    traits = wanted.traits | {name for name in present.traits if not owns_trait(name)}
    if traits != present.traits and booked.used.get(FPGA_CONTEXT):
        notes.append(f"The traits of {wanted.name} stay as they are while the slot is allocated.")
        traits = present.traits
    inventories = _inventories(wanted, booked, also_owned, notes)
    return replace(wanted, inventories=inventories, traits=traits)


def resized(
    label: str, present: Inventory, total: int, reserved: int, used: int, notes: list[str]
) -> Inventory:
    """`present` at a new size, yet with room for what is allocated."""
    result = replace(present, total=total, reserved=min(reserved, total))
    if result.capacity >= min(used, present.capacity) and (total or not used):
        return result
    notes.append(
        f"{label} has shrunk to {result.capacity}, but the {used} allocated stay until released."
    )
    if used >= present.capacity:
        return present
    # No larger than it must be, since what is not there must not be offered.
    result = replace(result, total=result.reserved + math.ceil(used / present.allocation_ratio))
    return result if result.capacity >= used else replace(result, total=result.total + 1)


def _inventories(
    wanted: Reported, booked: Booked, also_owned: Set[str], notes: list[str]
) -> dict[str, Inventory]:
    present = booked.state
    result = {**wanted.inventories, **present.inventories}
    owned = [name for name in present.inventories if owns_class(name) or name in also_owned]
    # Memory comes last, since it reserves what the huge pages turn out to take.
    for name in sorted(owned, key=lambda each: each == MEMORY_MB):
        old, new = present.inventories[name], wanted.inventories.get(name, Inventory(0))
        by_others = max(0, old.reserved - _own_reserve(name, present, present.inventories))
        reserved = max(new.reserved, _own_reserve(name, wanted, result) + by_others)
        used = booked.used.get(name, 0)
        result[name] = resized(f"{name} of {wanted.name}", old, new.total, reserved, used, notes)
    result = {name: each for name, each in result.items() if each.total}
    # A device that is still held whole is not also offered in parts, nor the reverse.
    if (result.keys() - wanted.inventories.keys()) & _DEVICE_CLASSES:
        early = _DEVICE_CLASSES - present.inventories.keys()
        return {name: each for name, each in result.items() if name not in early}
    return result


def _own_reserve(name: str, provider: Reported, inventories: Mapping[str, Inventory]) -> int:
    """The agent's part of `reserved`. Any more was added by an operator, and stays."""
    if name == MEMORY_MB:
        pages = ((_HUGE_PAGES.fullmatch(key), each.total) for key, each in inventories.items())
        return math.ceil(sum(int(size[1]) * _MIB[size[2]] * n for size, n in pages if size))
    return len(provider.reserved_cpus) if name == PCPU else 0
