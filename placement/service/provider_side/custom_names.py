"""Creating, renaming and deleting custom resource classes and traits."""

import sqlalchemy as sa

from placement.db import timestamps
from placement.db.events import recording
from placement.db.sql.availability import IS_MOVING
from placement.db.tables import allocations, bookings, consumers, inventories, quotas
from placement.model.errors import Conflict, Invalid, listed
from placement.model.fleet.providers import CatalogEntry
from placement.model.names import CUSTOM_PREFIX
from placement.service import scope
from placement.service.consumer_side.ledger.quotas import recorded
from placement.service.provider_side import generations
from placement.service.reads import catalog, holds
from placement.service.reads.catalog import CLASSES, Catalog


def ensure(connection: sa.Connection, kind: Catalog, name: str) -> tuple[CatalogEntry, bool]:
    """Create the name unless it exists. Return its entry, and whether it is new."""
    scope.of(connection)  # any scope may create a name
    if found := catalog.find(connection, kind, name):
        return found, False
    now = timestamps.now(connection)
    connection.execute(sa.insert(kind.table), {"name": name, "created_at": now})
    return CatalogEntry(name, now), True


def create(connection: sa.Connection, kind: Catalog, name: str) -> None:
    _require_free(connection, kind, name)
    ensure(connection, kind, name)


def delete(connection: sa.Connection, kind: Catalog, name: str) -> None:
    scope.require_whole_fleet(connection, f"delete a {kind.noun}")
    _require_custom(connection, kind, name)
    if connection.scalar(sa.select(kind.is_used(name))):
        raise Conflict(f"The {kind.noun} {name} is in use by a provider, so it cannot be deleted.")
    if kind is CLASSES and (projects := _limiting(connection, name)):
        raise Conflict(
            f"{name} has a limit or a borrow in the quota of {listed(projects)}. Remove that first."
        )
    connection.execute(sa.delete(kind.table).where(kind.table.c.name == name))


def rename_class(connection: sa.Connection, name: str, new_name: str) -> CatalogEntry:
    scope.require_whole_fleet(connection, "rename a resource class")
    _require_custom(connection, CLASSES, name)
    if new_name != name:
        _require_free(connection, CLASSES, new_name)
        holders = sa.select(inventories.c.root_id).where(inventories.c.resource_class == name)
        generations.lock_more(connection, connection.scalars(holders).all())
        recording.watch(
            connection, connection.scalars(holders.with_only_columns(inventories.c.provider_id))
        )
        booked = sa.select(bookings.c.reservation).join_from(inventories, bookings)
        if uuids := set(connection.scalars(booked.where(inventories.c.resource_class == name))):
            raise Conflict(f"{name} cannot be renamed while it is booked: by {listed(uuids)}.")
        moving = sa.select(consumers.c.uuid).join(allocations).where(IS_MOVING)
        if uuids := set(connection.scalars(moving.where(allocations.c.resource_class == name))):
            raise Conflict(f"{name} cannot be renamed while {listed(uuids)} is moving with it.")
        if any(name in each for each in holds.charges(connection).values()):
            raise Conflict(f"{name} cannot be renamed while a claim that preempts waits for it.")
    now = timestamps.now(connection)
    # Foreign keys carry the new name into inventories, allocations and quotas.
    renaming = sa.update(CLASSES.table).where(CLASSES.table.c.name == name)
    with recorded(connection, _limiting(connection, name)):
        connection.execute(renaming, {"name": new_name, "renamed_at": now})
    holders = sa.select(inventories.c.root_id).where(inventories.c.resource_class == new_name)
    generations.lock_more(connection, connection.scalars(holders).all())
    return CatalogEntry(new_name, now)


def _limiting(connection: sa.Connection, name: str) -> list[str]:
    """Return the projects whose quotas name a class."""
    limiting = sa.select(quotas.c.project_id).where(quotas.c.resource_class == name)
    return sorted(connection.scalars(limiting))


def _require_custom(connection: sa.Connection, kind: Catalog, name: str) -> None:
    catalog.get(connection, kind, name)
    if not name.startswith(CUSTOM_PREFIX):
        raise Invalid(f"{name} is a standard {kind.noun}, so it cannot be changed or deleted.")


def _require_free(connection: sa.Connection, kind: Catalog, name: str) -> None:
    if catalog.find(connection, kind, name):
        raise Conflict(f"The {kind.noun} {name} already exists.")
