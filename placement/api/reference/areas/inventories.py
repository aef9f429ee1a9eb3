"""Inventories."""

from placement.api import versions
from placement.api.reference.descriptions import FEW_CPUS, STALE, Answer, Area
from placement.api.reference.json_schema import CLASS, GENERATION, count, keyed, number, record
from placement.api.routes import inventories
from placement.model.errors import ConcurrentUpdate, Invalid, InventoryInUse, SingleInventoryInUse

area = Area(
    "Inventories",
    "An inventory says how much of one resource class a provider has, and in which units it is "
    "given out. Its capacity is `(total - reserved) * allocation_ratio`, which may be zero from "
    f"{versions.FULLY_RESERVED.number}.",
)

FIELDS = {
    "total": count(32, least=1),
    "reserved": count(2),
    "min_unit": count(1, least=1),
    "max_unit": count(16, least=1),
    "step_size": count(1, least=1),
    "allocation_ratio": number(4.0),
}
_ONE = record(**FIELDS, resource_provider_generation=GENERATION)
_ALL = record(inventories=keyed(CLASS, record(**FIELDS)), resource_provider_generation=GENERATION)
_CPUS = {"total": 32, "reserved": 2, "max_unit": 16, "allocation_ratio": 4.0}
_GENERATION = {"resource_provider_generation": 3}

area.describe(inventories.list_inventories, Answer(200, "The inventories.", _ALL))
area.describe(
    inventories.replace_inventories,
    Answer(200, "The inventories.", _ALL),
    notes="A class that the body leaves out is removed. A generation inside an inventory is "
    "ignored.",
    errors=STALE | FEW_CPUS | {InventoryInUse: "A class that would be removed has allocations."},
    example={"inventories": {"VCPU": _CPUS, "MEMORY_MB": {"total": 131072}}} | _GENERATION,
)
area.describe(
    inventories.create_inventory,
    Answer(201, "The inventory.", _ONE, location=True),
    notes="A generation in the body is ignored.",
    errors=FEW_CPUS | {ConcurrentUpdate: "The provider already has an inventory of that class."},
    example={"resource_class": "DISK_GB", "total": 2000, "reserved": 100},
)
area.describe(
    inventories.delete_inventories,
    Answer(204, "Deleted."),
    errors={InventoryInUse: "An inventory has allocations."},
)
area.describe(inventories.show_inventory, Answer(200, "The inventory.", _ONE))
area.describe(
    inventories.update_inventory,
    Answer(200, "The inventory.", _ONE),
    notes="A field that the body leaves out goes back to its default.",
    errors=STALE | FEW_CPUS | {Invalid: "The provider has no inventory of that class."},
    example=_CPUS | _GENERATION,
)
area.describe(
    inventories.delete_inventory,
    Answer(204, "Deleted."),
    errors={SingleInventoryInUse: "The inventory has allocations."},
)
