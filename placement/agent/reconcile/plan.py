"""Planning what the service should record. It makes no requests.

The plan merges the desired state with what others have set and with what is allocated.
"""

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
from placement.agent.describe.tree import ProviderState
from placement.agent.reconcile import cpu_changes
from placement.agent.reconcile.recorded import RecordedProvider, RecordedTree
from placement.agent.storage.discovery import DISK_GB
from placement.model.cpus import PCPU, format_cpu_list
from placement.model.names import FPGA_CONTEXT
from placement.model.providers import Inventory

_DEVICE_CLASSES = {*WHOLE_DEVICE_CLASSES.values(), *VIRTUAL_FUNCTION_CLASSES.values()}
_HUGE_PAGES = re.compile(r"CUSTOM_HUGEPAGES_([0-9]+)([KMG])")
_MIB = {"K": 1 / 1024, "M": 1, "G": 1024}


@dataclass(slots=True)
class Plan:
    """The state to write for each provider, and the providers to delete."""

    targets: list[ProviderState] = field(default_factory=list)  # parents first
    removals: list[str] = field(default_factory=list)  # children first
    withdraws_cpus: bool = False  # remove all CPUs before any is offered in its new form
    waiting: str | None = None  # why a change of the CPUs is put off
    warnings: list[str] = field(default_factory=list)  # what is left undone, and why


def make_plan(
    tree: Sequence[ProviderState],
    recorded_tree: RecordedTree,
    online: Set[int],
    disk_is_measured: bool,
) -> Plan:
    """Return the plan that takes the recorded tree as close to `tree` as its allocations allow.

    `online` has the ids of the online CPUs. Unless `disk_is_measured`, the host's DISK_GB stays as
    it is.
    """
    result = Plan()
    desired = {each.name: each for each in tree}
    gone = [name for name in recorded_tree.providers if name not in desired]
    for name in gone:
        desired[name] = ProviderState(
            name, recorded_tree.providers[name].state.parent, {}, frozenset()
        )
    if change := cpu_changes.disruptive_change(desired, recorded_tree.providers):
        if cpus_in_use := cpu_changes.cpus_in_use(recorded_tree.providers.values()):
            result.waiting = f"{change} waits until the host is drained: {cpus_in_use} in use."
        else:
            result.withdraws_cpus = True
    for name, provider in desired.items():
        recorded = recorded_tree.providers.get(name) or RecordedProvider(
            ProviderState(name, provider.parent, {}, frozenset())
        )
        if result.waiting:
            provider = cpu_changes.with_recorded_cpus(provider, recorded.state, online)
        also_owned = {DISK_GB} if disk_is_measured and provider.parent is None else set()
        result.targets.append(_merge(provider, recorded, also_owned, result.warnings))
    _remove_unused(result, gone, recorded_tree)
    return result


def _remove_unused(result: Plan, gone: list[str], recorded_tree: RecordedTree) -> None:
    """Move the providers whose hardware is gone from the plan's targets to its removals.

    Such a provider stays for as long as it has an inventory or children.
    """
    while True:
        parents = recorded_tree.parents_of_others | {each.parent for each in result.targets}
        unused = [
            each.name
            for each in result.targets
            if each.name in gone and not each.inventories and each.name not in parents
        ]
        if not unused:
            return
        result.removals += unused
        result.targets = [each for each in result.targets if each.name not in unused]


def _merge(
    desired: ProviderState, recorded: RecordedProvider, also_owned: Set[str], warnings: list[str]
) -> ProviderState:
    """Return `desired` plus what others have set on the provider and what consumers still hold.

    Each change that has to wait is added to `warnings`.
    """
    current = recorded.state
    if lost := recorded.assigned_cpus - desired.cpu_ids:
        warnings.append(
            f"CPUs {format_cpu_list(lost)} of {desired.name} are gone, but still assigned."
        )
    desired = cpu_changes.with_lost_cpus(desired, lost)
    traits = desired.traits | {name for name in current.traits if not owns_trait(name)}
    if traits != current.traits and recorded.used.get(FPGA_CONTEXT):
        warnings.append(
            f"The traits of {desired.name} stay as they are while the slot is allocated."
        )
        traits = current.traits
    inventories = _merge_inventories(desired, recorded, also_owned, warnings)
    return replace(desired, inventories=inventories, traits=traits)


def resized(
    label: str, current: Inventory, total: int, reserved: int, used: int, warnings: list[str]
) -> Inventory:
    """Return `current` at a new size, but still with room for the `used` amount.

    If that keeps it larger than was asked, a line is added to `warnings`.
    """
    result = replace(current, total=total, reserved=min(reserved, total))
    if result.capacity >= min(used, current.capacity) and (total or not used):
        return result
    warnings.append(
        f"{label} has shrunk to {result.capacity}, but the {used} allocated stay until released."
    )
    if used >= current.capacity:
        return current
    # Keep only enough for the allocations, so that nothing that is gone can be claimed.
    result = replace(result, total=result.reserved + math.ceil(used / current.allocation_ratio))
    return result if result.capacity >= used else replace(result, total=result.total + 1)


def _merge_inventories(
    desired: ProviderState, recorded: RecordedProvider, also_owned: Set[str], warnings: list[str]
) -> dict[str, Inventory]:
    """Return the inventories to record: the agent's at their new sizes, and others' unchanged.

    `also_owned` names classes that are the agent's on this provider, besides those of hardware.
    """
    current = recorded.state
    result = {**desired.inventories, **current.inventories}
    owned = [name for name in current.inventories if owns_class(name) or name in also_owned]
    # Memory comes last, since its `reserved` depends on the merged huge page inventories.
    for name in sorted(owned, key=lambda each: each == MEMORY_MB):
        old, new = current.inventories[name], desired.inventories.get(name, Inventory(0))
        by_others = max(0, old.reserved - _reserved_by_agent(name, current, current.inventories))
        reserved = max(new.reserved, _reserved_by_agent(name, desired, result) + by_others)
        used = recorded.used.get(name, 0)
        result[name] = resized(
            f"{name} of {desired.name}", old, new.total, reserved, used, warnings
        )
    result = {name: each for name, each in result.items() if each.total}
    # A device that is still held whole is not also offered as virtual functions, nor the reverse.
    if (result.keys() - desired.inventories.keys()) & _DEVICE_CLASSES:
        not_yet_offered = _DEVICE_CLASSES - current.inventories.keys()
        return {name: each for name, each in result.items() if name not in not_yet_offered}
    return result


def _reserved_by_agent(
    name: str, provider: ProviderState, inventories: Mapping[str, Inventory]
) -> int:
    """Return the agent's part of `reserved`. Any more is an operator's, and stays."""
    if name == MEMORY_MB:
        pages = ((_HUGE_PAGES.fullmatch(key), each.total) for key, each in inventories.items())
        return math.ceil(sum(int(size[1]) * _MIB[size[2]] * n for size, n in pages if size))
    return len(provider.reserved_cpus) if name == PCPU else 0
