"""Finding the providers of a network export, which hosts may know by different names."""

from typing import Any

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import export_names, providers
from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.reports import ReportedExport
from placement.model.errors import Conflict
from placement.model.names import MAX_PROVIDER_NAME_LENGTH

_BY_NAME = (
    sa.select(export_names, providers.c.name.label("provider"), providers.c.parent_id)
    .join_from(export_names, providers)
    .where(export_names.c.name.in_(KEYS))
)
_BY_PROVIDER = sa.select(export_names).where(export_names.c.provider_id.in_(KEYS))
_PROVIDERS = sa.select(*providers.c["id", "uuid", "name", "parent_id", "reported_name"])
_NAMED = _PROVIDERS.where(providers.c.name.in_(KEYS))
_WITH_UUID = _PROVIDERS.where(providers.c.uuid.in_(KEYS))


def find(connection: sa.Connection, export: ReportedExport) -> list[int]:
    """Return the ids of the providers that stand for an export, the oldest first.

    They are all that its names lead to, directly or through their other names. The later ones are
    the *twins* of the first.
    """
    found = set(_unreported(connection, export.names))
    rows = rows_for(connection, _BY_NAME, export.names)
    found.update(row.provider_id for row in rows if row.file_system == export.file_system)
    return sorted(_with_twins(connection, found))


def namesakes(connection: sa.Connection, export: ReportedExport) -> set[int]:
    """Return the ids of the providers that have one of its names, whatever their file system."""
    rows = rows_for(connection, _BY_NAME, export.names)
    return {row.provider_id for row in rows if row.parent_id is None}


def free_name(connection: sa.Connection, export: ReportedExport) -> str:
    """Return the name for a new provider of the export, with a number if its own is taken."""
    name, number = export.name, 1
    while _made_for(connection, {name}):
        number += 1
        name = f"{export.name[: MAX_PROVIDER_NAME_LENGTH - 8]}~{number}"
    return name


def unrecorded_names(
    connection: sa.Connection, export: ReportedExport, ids: list[int]
) -> list[dict[str, object]]:
    """Return the rows that `export_names` lacks for each provider to be found by every name."""
    rows = rows_for(connection, _BY_PROVIDER, ids)
    recorded = {(row.provider_id, row.name) for row in rows}
    return [
        {"provider_id": each, "name": name, "file_system": export.file_system}
        for each in ids
        for name in sorted(export.names)
        if (each, name) not in recorded
    ]


def record_names(connection: sa.Connection, export: ReportedExport, ids: list[int]) -> None:
    """Record that these locked providers stand for the export, under all of its names."""
    if rows := unrecorded_names(connection, export, ids):
        connection.execute(sa.insert(export_names), rows)
    new = _unreported(connection, export.names)
    for each in ids:
        unnamed = providers.c.id == each, providers.c.reported_name.is_(None)
        naming = sa.update(providers).where(*unnamed)
        connection.execute(naming.values(reported_name=new.get(each, providers.c.name)))


def _unreported(connection: sa.Connection, names: set[str]) -> dict[int, str]:
    """Return the providers that were made for any of the names, and that no host has reported.

    Each is given by its id, with the name that it was made for.
    """
    by_uuid = {uuid_of(name): name for name in names}
    rows = (row for row in _made_for(connection, names) if row.parent_id is None)
    return {row.id: by_uuid.get(row.uuid, row.name) for row in rows if not row.reported_name}


def _made_for(connection: sa.Connection, names: set[str]) -> list[Any]:
    """Return the providers that have one of the names, or had it before they were renamed."""
    uuids = map(uuid_of, names)
    return [*rows_for(connection, _NAMED, names), *rows_for(connection, _WITH_UUID, uuids)]


def _with_twins(connection: sa.Connection, ids: set[int]) -> set[int]:
    """Return the ids with all that share a name and a file system with one: their closure."""
    new = ids
    while new:
        keys = {(row.name, row.file_system) for row in rows_for(connection, _BY_PROVIDER, new)}
        rows = rows_for(connection, _BY_NAME, {name for name, _ in keys})
        rows = [row for row in rows if (row.name, row.file_system) in keys]
        if moved := next((row.provider for row in rows if row.parent_id), None):
            raise Conflict(f"{moved} lies below another provider, and an export must be a root.")
        new = {row.provider_id for row in rows} - ids
        ids = ids | new
    return ids
