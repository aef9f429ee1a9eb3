"""The three-way merge of one provider's inventories.

The agent decides `total`, and a part of `reserved`. The ratio, the unit rules and the rest of
`reserved` are others', and outlive both a shrinking and an absence of the hardware.
"""

from collections.abc import Mapping
from dataclasses import replace

from placement.model.cpus import PCPU
from placement.model.hardware import MEMORY_MB, huge_pages_mb
from placement.model.providers import Inventory
from placement.model.reports import ClassRecord, Stage
from placement.service.provider_side.reporting.stored import Stored


def merge(
    old: Stored, base: Mapping[str, ClassRecord], reported: Mapping[str, Inventory | None]
) -> tuple[dict[str, Inventory], dict[str, ClassRecord]]:
    """Return all the inventories that the provider is to have, and its classes' new records."""
    amounts = _amounts(old, base, reported)
    inventories, classes = dict(old.inventories), dict(base)
    for name, amount in amounts.items():
        settings = _settings(old.inventories.get(name), base.get(name), amount)
        if name == PCPU:  # a dedicated CPU cannot be overcommitted
            settings = replace(settings, allocation_ratio=min(settings.allocation_ratio, 1.0))
        classes[name] = ClassRecord(Stage.REPORTED, amount.total, amount.reserved, settings)
        inventories[name] = _inventory_of(classes[name])
    for name in base.keys() - amounts.keys():
        if (last := base[name]).stage is not Stage.UNREPORTED:
            settings = _settings(old.inventories.get(name), last, Inventory(0))
            stage = Stage.LEAVING if name in old.used else Stage.UNREPORTED
            classes[name] = replace(last, stage=stage, settings=settings)
            if stage is Stage.UNREPORTED:
                inventories.pop(name, None)
    return inventories, classes


def _amounts(
    old: Stored, base: Mapping[str, ClassRecord], reported: Mapping[str, Inventory | None]
) -> dict[str, Inventory]:
    """Return the agent's amounts, with the last one wherever it could not measure."""
    amounts = {}
    for name, amount in reported.items():
        if amount:
            amounts[name] = amount
        elif (last := base.get(name)) and last.stage is Stage.REPORTED:
            amounts[name] = Inventory(last.total, last.reserved)
    if memory := amounts.get(MEMORY_MB):
        # Huge pages that a consumer still holds are not offered again as ordinary memory.
        totals = {name: each.total for name, each in amounts.items()}
        pages = totals | {name: max(used, totals.get(name, 0)) for name, used in old.used.items()}
        amounts[MEMORY_MB] = replace(memory, reserved=max(memory.reserved, huge_pages_mb(pages)))
    return amounts


def _settings(stored: Inventory | None, last: ClassRecord | None, amount: Inventory) -> Inventory:
    """Return what others have set on an inventory, with their own part of `reserved`."""
    if stored is None:
        return last.settings if last and last.stage is Stage.UNREPORTED else Inventory(0)
    if last is None or not last.total:
        reserved = stored.reserved - amount.reserved
    elif stored.reserved == _inventory_of(last).reserved:
        reserved = last.settings.reserved  # which may be more than fits in the total
    else:
        reserved = stored.reserved - last.reserved
    return replace(stored, total=0, reserved=max(0, reserved))


def _inventory_of(record: ClassRecord) -> Inventory:
    reserved = min(record.total, record.reserved + record.settings.reserved)
    return replace(record.settings, total=record.total, reserved=reserved)
