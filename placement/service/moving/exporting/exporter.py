"""The export from start to end, as one transaction."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import schema, tables, unfinished_import
from placement.db.connection import engines
from placement.db.connection.database import Database
from placement.model.errors import SetupError
from placement.service.moving import bulk
from placement.service.moving import openstack_tables as old
from placement.service.moving.exporting.losses import Loss, find_losses
from placement.service.moving.exporting.rows import Export
from placement.service.moving.problems import CopyStopped, explained
from placement.service.moving.source import Watched, find_change, open_existing, open_source

_consumers = tables.consumers.c
# A tree's row changes with every write to its providers and their allocations.
_WATCHED: Watched = {
    "providers or allocations": sa.select(tables.trees),
    "statuses or heartbeats": sa.select(tables.provider_states),
    "consumers": sa.select(sa.func.count(), sa.func.sum(_consumers.generation)),
    "leases": sa.select(*_consumers["id", "expires_at"]).where(_consumers.expires_at.is_not(None)),
    "reservations": sa.select(tables.reservations),
    "pools": sa.select(tables.pools),
    "maintenance windows": sa.select(tables.maintenance),
    "quotas": sa.select(tables.quotas),
    "resource classes": sa.select(tables.resource_classes.c.name),
    "traits": sa.select(tables.traits.c.name),
}
_MYSQL_SESSION = (
    # VCPU has the id 0, and a value that does not fit must be an error.
    "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES'",
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
)
_MUST_BE_EMPTY = (old.providers, old.inventories, old.consumers, old.allocations)


@dataclass(frozen=True, slots=True)
class Report:
    rows: Counter[str]  # by the target's table
    losses: list[Loss]
    source_change: str | None


def export_database(
    database: Database, target_url: str, progress: bulk.Progress, *, final: bool = True
) -> Report:
    """Copy all of `database` or none of it into an empty database of OpenStack Placement.

    The copy fails if `database` changes meanwhile, unless it is not `final`.
    """
    database.read(schema.require_newest)
    database.read(unfinished_import.refuse)
    engine, url = open_existing(engines.parse_url(target_url), "target"), database.writer.url
    with (
        explained("The target database cannot be written", engine.dialect),
        engine.connect() as target,
    ):
        theirs = _reserve(target)
        with open_source(url) as source:
            before = source.fingerprints(_WATCHED)
            export = Export(source, target, theirs, progress)
            with bulk.loading(target, list(theirs.values())):
                _copy(export)
                export.writer.announce("Indexing and checking")
            export.compare()
            losses = find_losses(export)
        report = Report(export.writer.rows, losses, find_change(url, _WATCHED, before, final))
        target.commit()
    with explained("The export is complete, but analyzing its tables failed", engine.dialect):
        bulk.analyze(engine, list(theirs.values()))
    return report


def _reserve(target: sa.Connection) -> dict[str, sa.Table]:
    """Begin the transaction, and return the target's tables. Raise SetupError if it has data."""
    engines.begin(target, writing=True)
    if target.dialect.name == "mysql":
        for statement in _MYSQL_SESSION:
            target.exec_driver_sql(statement)
    names = [table.name for table in old.present(target, "target")]
    # The lock on this row makes a second export wait, and then find the target filled.
    target.exec_driver_sql("UPDATE alembic_version SET version_num = version_num")
    for table in _MUST_BE_EMPTY:
        if count := bulk.count(target, table):
            raise SetupError(
                f"The target already holds {table.name} ({count}). Create a new database, and run "
                "OpenStack Placement's own `placement-manage db sync` on it."
            )
    metadata = sa.MetaData()
    metadata.reflect(target, only=names)
    return {name: metadata.tables[name] for name in names}


def _copy(export: Export) -> None:
    try:
        export.copy()
    except sa.exc.IntegrityError as error:
        if export.writer.target.dialect.name != "mysql":
            raise
        clash = (
            "The target takes two names for one, as it ignores case, accents and trailing spaces: "
            f"{error.orig}. Rename one of them, or create the target with COLLATE utf8mb4_bin, "
            "which ignores only trailing spaces"
        )
        raise CopyStopped([clash]) from error
