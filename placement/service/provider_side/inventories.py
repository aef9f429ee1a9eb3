"""Writing a provider's inventories."""

import dataclasses
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from placement.db import timestamps
from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.tables import bookings, inventories
from placement.model.errors import (
    ConcurrentUpdate,
    Invalid,
    InventoryInUse,
    InventoryNotFound,
    SingleInventoryInUse,
    listed,
)
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.providers import Inventories, Inventory, Provider
from placement.service import scope
from placement.service.provider_side import cpus, generations, records, sharing
from placement.service.reads import catalog, holds
from placement.service.reads.providers import inventories_of

_BOOKED = sa.select(*bookings.c["resource_class", "reservation"]).where(
    bookings.c.provider_id == sa.bindparam("provider"), bookings.c.resource_class.in_(KEYS)
)


def replace(
    connection: sa.Connection,
    uuid: str,
    wanted: Mapping[str, Inventory],
    expected_generation: int | None,
) -> Inventories:
    provider = generations.lock(connection, uuid, expected_generation)
    store(connection, provider, wanted)
    keep_only(connection, provider, wanted)
    return _finish(connection, provider)


def add(connection: sa.Connection, uuid: str, name: str, inventory: Inventory) -> Inventories:
    provider = generations.lock(connection, uuid)
    if name in inventories_of(connection, uuid).by_class:
        raise ConcurrentUpdate(f"Provider {uuid} already has an inventory of {name}.")
    store(connection, provider, {name: inventory})
    return _finish(connection, provider)


def change(
    connection: sa.Connection, uuid: str, name: str, inventory: Inventory, expected_generation: int
) -> Inventories:
    provider = generations.lock(connection, uuid, expected_generation)
    if name not in inventories_of(connection, uuid).by_class:
        catalog.get(connection, catalog.CLASSES, name)
        raise Invalid(f"No inventory of class {name} exists on provider {uuid}. Create it first.")
    store(connection, provider, {name: inventory})
    return _finish(connection, provider)


def remove(connection: sa.Connection, uuid: str, name: str) -> None:
    provider = generations.lock(connection, uuid)
    present = inventories_of(connection, uuid).by_class
    if name not in present:
        raise InventoryNotFound(uuid, name)
    keep_only(connection, provider, present.keys() - {name}, refusal=SingleInventoryInUse)
    generations.advance(connection, provider)


def store(connection: sa.Connection, provider: Provider, wanted: Mapping[str, Inventory]) -> None:
    """Add or change these inventories of a locked provider, and leave its others."""
    present = inventories_of(connection, provider.uuid).by_class
    catalog.require_known(connection, catalog.CLASSES, wanted.keys() - present.keys())
    now = timestamps.now(connection)
    new, changed = [], []
    for name, inventory in wanted.items():
        values = dataclasses.asdict(inventory) | {"capacity": inventory.capacity}
        if name not in present:
            new.append(values | {"resource_class": name, "used": 0, "created_at": now})
        elif inventory != present[name]:
            changed.append(values | {"provider": provider.id, "name": name, "updated_at": now})
    scope.require_export_classes(
        connection, provider, (n for n in wanted if wanted[n] != present.get(n))
    )
    if new:
        derived = sharing.derived_columns(connection, provider)
        connection.execute(sa.insert(inventories), [row | derived for row in new])
    if changed:
        connection.execute(records.UPDATE_INVENTORY, changed)
    records.update_capacities(connection, [provider.id])
    if PCPU in wanted:
        cpus.require_enough(connection, provider)


def keep_only(
    connection: sa.Connection,
    provider: Provider,
    kept: Collection[str],
    refusal: type[InventoryInUse] = InventoryInUse,
) -> None:
    """Delete a locked provider's inventories except `kept`, or raise `refusal` if one is in use."""
    used = inventories_of(connection, provider.uuid).used
    removed = [name for name in used if name not in kept]
    scope.require_export_classes(connection, provider, removed)
    if in_use := [name for name in removed if used[name]]:
        raise refusal(
            f"Inventory for '{listed(in_use)}' on resource provider '{provider.uuid}' in use. "
            "Release its allocations first."
        )
    booked = rows_for(connection, _BOOKED, removed, provider=provider.id)
    if booked:
        raise refusal(
            f"Inventory for '{listed({name for name, _ in booked})}' on resource provider "
            f"'{provider.uuid}' in use. It is booked. Cancel these reservations first: "
            f"{listed({uuid for _, uuid in booked})}."
        )
    amounts = holds.amounts_on(connection, [provider.id]) if removed else ()
    if held := [each for each in amounts if each.resource_class in removed]:
        raise refusal(
            f"Inventory for '{listed({each.resource_class for each in held})}' on resource "
            f"provider '{provider.uuid}' in use. It is held for claims that have preempted others. "
            f"Release these first: {holds.waiting_for(connection, held)}."
        )
    own = inventories.c.provider_id == provider.id
    deletion = sa.delete(inventories).where(own, inventories.c.resource_class.in_(KEYS))
    run_for(connection, deletion, removed)


def _finish(connection: sa.Connection, provider: Provider) -> Inventories:
    """Advance the provider's generation, and return its inventories."""
    generations.advance(connection, provider)
    return inventories_of(connection, provider.uuid)
