"""Pairing each reported provider with the stored one that stands for the same hardware."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.reports import (
    ClassRecord,
    Record,
    Report,
    ReportedProvider,
    Stage,
)
from placement.model.fleet import hardware
from placement.model.fleet.providers import Inventory
from placement.model.names import NUMA_ROOT
from placement.service.provider_side.reporting import first_release
from placement.service.provider_side.reporting.stored import Stored


@dataclass(frozen=True, slots=True)
class Pair:
    """A provider that a report bears on: as it is stored, as last reported, and as reported now."""

    old: Stored
    base: Record
    new: ReportedProvider  # has nothing if the report lacks the provider
    reported_name: str | None  # None for someone else's provider, which the report only limits
    missing: bool = False

    @property
    def is_switch(self) -> bool:
        return hardware.is_switch(self.reported_name or "")

    @property
    def amounts(self) -> dict[str, Inventory]:
        """What is now reported, with the last amount wherever the agent could not measure."""
        found = {}
        for name, amount in self.new.inventories.items():
            if amount:
                found[name] = amount
            elif (last := self.base.classes.get(name)) and last.stage is Stage.REPORTED:
                found[name] = Inventory(last.total, last.reserved + last.kept_back)
        return found

    def total(self, resource_class: str) -> int:
        """Return the amount that is now reported, or 0."""
        return self.amounts.get(resource_class, Inventory(0)).total

    def limited(self, resource_class: str, most: int) -> "Pair":
        """Return the pair with no more than `most` of a class reported."""
        amounts = self.amounts
        if (inventory := amounts.pop(resource_class, None)) and most:
            amounts[resource_class] = replace(inventory, total=min(inventory.total, most))
        return replace(self, new=replace(self.new, inventories=amounts))


def pair_up(report: Report, tree: Sequence[Stored]) -> tuple[list[Pair], list[Stored]]:
    """Return the pairs, those of the report first, and the providers that it has no bearing on."""
    root, *rest = tree
    is_upgrade = first_release.left_host(root)
    unmatched = {each.uuid: each for each in rest}
    pairs = []
    for new in report.providers:
        old = root if new.parent is None else _find(new, unmatched)
        unmatched.pop(old.uuid, None)
        pairs.append(Pair(old, _base(old, new.name, is_upgrade), new, new.name))
    others = []
    for old in unmatched.values():
        is_left = is_upgrade and first_release.made_provider(old, report.host)
        if name := old.reported_name or (old.name if is_left or _is_twin(old, report) else None):
            base = _base(old, name, is_upgrade)
            # An unreported switch may well be there, and a missing one would withhold its devices.
            missing = not hardware.is_switch(name)
            pairs.append(Pair(old, base, ReportedProvider(name), name, missing))
        elif NUMA_ROOT in old.traits:
            pairs.append(Pair(old, _base(old, old.name, False), ReportedProvider(old.name), None))
        else:
            others.append(old)
    return pairs, others


def _find(new: ReportedProvider, unmatched: dict[str, Stored]) -> Stored:
    """Return the stored provider for a reported one, even if it was renamed, or else a blank."""
    uuid = uuid_of(new.name)
    rules: tuple[Callable[[Stored], bool], ...] = (
        lambda old: old.reported_name == new.name,
        lambda old: old.uuid == uuid or old.name == new.name,
        lambda old: first_release.was_accelerator(old, new),
    )
    found = (old for rule in rules for old in unmatched.values() if rule(old))
    return next(found, Stored(uuid, new.name))


def _is_twin(old: Stored, report: Report) -> bool:
    """Return True if a provider's name says that it is a reported device, as another kind."""
    if not hardware.whole_device_class(old.name):
        return False
    location = hardware.locate(old.name)
    return any(hardware.locate(each.name) == location for each in report.providers)


def _base(old: Stored, name: str, is_upgrade: bool) -> Record:
    """Return the provider's record, or what stands in for one at its first report.

    The agent measures all of a host's CPUs and memory, and the whole of a device. So those classes
    are its own even where it reports none: an inventory of them would count the hardware twice.
    """
    if old.record:
        return old.record
    base = first_release.record_of(old) if is_upgrade else Record()
    is_root = old.id is not None and old.parent is None
    own = {hardware.whole_device_class(each) for each in (name, old.name)}
    if is_root or NUMA_ROOT in old.traits or hardware.locate(name).numa_node_id is not None:
        own = {*hardware.HOST_WIDE_CLASSES}
    return replace(base, classes={each: ClassRecord() for each in own if each} | {**base.classes})
