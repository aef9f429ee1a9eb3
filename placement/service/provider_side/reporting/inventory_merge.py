"""The three-way merge of one provider's inventories.

The agent decides `total`, and a part of `reserved`. The ratio, the unit rules and the rest of
`reserved` are others', and outlive both a shrinking and an absence of the hardware. Their part
of memory includes what the agent keeps back, since both are meant for the system.
"""

from collections.abc import Mapping
from dataclasses import replace

from placement.model.descriptions.reports import ClassRecord, Stage, allowed_settings
from placement.model.fleet.hardware import MEMORY_MB, huge_pages_mb
from placement.model.fleet.providers import Inventory
from placement.service.provider_side.reporting.stored import Stored


def merge(
    old: Stored, base: Mapping[str, ClassRecord], reported: Mapping[str, Inventory]
) -> tuple[dict[str, Inventory], dict[str, ClassRecord]]:
    """Return all the inventories that the provider is to have, and its classes' new records."""
    amounts = _with_held_pages(old, reported)
    inventories, classes = dict(old.inventories), dict(base)
    for name, amount in amounts.items():
        settings = _settings(old.inventories.get(name), base.get(name), amount)
        settings = allowed_settings(name, settings)
        kept_back = memory_kept_back(reported) if name == MEMORY_MB else 0
        classes[name] = ClassRecord(
            Stage.REPORTED, amount.total, amount.reserved, settings, kept_back
        )
        inventories[name] = classes[name].inventory
    for name in base.keys() - amounts.keys():
        if (last := base[name]).stage is not Stage.UNREPORTED:
            settings = _settings(old.inventories.get(name), last, Inventory(0))
            stage = Stage.LEAVING if name in old.used else Stage.UNREPORTED
            classes[name] = replace(last, stage=stage, settings=settings)
            if stage is Stage.UNREPORTED:
                inventories.pop(name, None)
    return inventories, classes


def memory_kept_back(reported: Mapping[str, Inventory]) -> int:
    """Return the reserved memory that is not huge pages: the system's, or beyond a limit."""
    pages_mb = huge_pages_mb({name: each.total for name, each in reported.items()})
    return max(0, reported.get(MEMORY_MB, Inventory(0)).reserved - pages_mb)


def _with_held_pages(old: Stored, reported: Mapping[str, Inventory]) -> dict[str, Inventory]:
    """Return the amounts with memory reserved for just the huge pages that exist or are held."""
    amounts = dict(reported)
    if memory := amounts.get(MEMORY_MB):
        totals = {name: each.total for name, each in amounts.items()}
        pages = totals | {name: max(used, totals.get(name, 0)) for name, used in old.used.items()}
        amounts[MEMORY_MB] = replace(memory, reserved=huge_pages_mb(pages))
    return amounts


def _settings(stored: Inventory | None, last: ClassRecord | None, amount: Inventory) -> Inventory:
    """Return what others have set on an inventory, with their own part of `reserved`."""
    if stored is None:
        return last.settings if last and last.stage is Stage.UNREPORTED else Inventory(0)
    if last is None or not last.total:
        reserved = stored.reserved - amount.reserved
    elif stored.reserved == last.inventory.reserved:
        reserved = last.settings.reserved  # which may be more than fits in the total
    else:
        reserved = stored.reserved - last.reserved
    return replace(stored, total=0, reserved=max(0, reserved))
