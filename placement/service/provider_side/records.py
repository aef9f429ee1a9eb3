"""The stored records of agents' reports, and the capacity that is withdrawn because of them.

An inventory is *withdrawn* if its hardware is gone: its provider is missing, or the agent reports
none of its class. It keeps its fields and its allocations, and has a stored capacity of 0. So every
search and every claim refuses it by the one rule for free room.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.events import recording
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import inventories, provider_states, reports
from placement.model.descriptions.reports import ClassRecord, ExportRecord, Record, Stage
from placement.model.fleet.providers import Inventory

# What `capacity_of` needs of an inventory.
CAPACITY_ROWS = (
    sa.select(inventories, provider_states.c.missing, reports.c.record)
    .outerjoin_from(
        inventories, provider_states, provider_states.c.provider_id == inventories.c.provider_id
    )
    .outerjoin(reports, reports.c.provider_id == inventories.c.provider_id)
    .where(inventories.c.provider_id.in_(KEYS))
)
UPDATE_INVENTORY = sa.update(inventories).where(
    inventories.c.provider_id == sa.bindparam("provider"),
    inventories.c.resource_class == sa.bindparam("name"),
)


def parse(text: str) -> Record:
    """Return the record in the column `reports.record`. Its keys are a stored format."""
    stored = orjson.loads(text)
    classes = {
        name: ClassRecord(
            Stage(each["stage"]),
            each["total"],
            each["reserved"],
            Inventory(**each["settings"]),
            each.get("kept_back", 0),
        )
        for name, each in stored["classes"].items()
    }
    return Record(
        stored["parent"],
        classes,
        frozenset(stored["traits"]),
        tuple(stored["gpu_ids"]),
        stored["export_sizes"],
        stored["carried"],
        export=stored.get("export") and ExportRecord(**stored["export"]),
    )


def store(connection: sa.Connection, provider_id: int, record: Record) -> None:
    text = orjson.dumps(dataclasses.asdict(record) | {"traits": sorted(record.traits)}).decode()
    own = reports.c.provider_id == provider_id
    if not connection.execute(sa.update(reports).where(own), {"record": text}).rowcount:
        connection.execute(sa.insert(reports), {"provider_id": provider_id, "record": text})


def set_missing(connection: sa.Connection, provider_id: int, root_id: int, missing: bool) -> None:
    """Mark a provider of a locked tree as missing or present, and update its capacities."""
    recording.watch(connection, [provider_id])
    own = provider_states.c.provider_id == provider_id
    if not connection.execute(sa.update(provider_states).where(own), {"missing": missing}).rowcount:
        row = {"provider_id": provider_id, "is_root": provider_id == root_id, "enabled": True}
        connection.execute(sa.insert(provider_states), row | {"missing": missing})
    update_capacities(connection, [provider_id])


def capacity_of(row: Any) -> int:
    """Return the capacity that the inventory in a row of CAPACITY_ROWS should have stored."""
    if row.missing or (row.record and parse(row.record).withdraws(row.resource_class)):
        return 0
    return Inventory(row.total, row.reserved, allocation_ratio=row.allocation_ratio).capacity


def update_capacities(connection: sa.Connection, provider_ids: Iterable[int]) -> None:
    """Withdraw those of the providers' inventories that should be, and restore the others."""
    changed = [
        {"provider": row.provider_id, "name": row.resource_class, "capacity": capacity}
        for row in rows_for(connection, CAPACITY_ROWS, provider_ids)
        if (capacity := capacity_of(row)) != row.capacity
    ]
    if changed:
        connection.execute(UPDATE_INVENTORY, changed)
