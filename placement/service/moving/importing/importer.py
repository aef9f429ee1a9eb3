"""The import from start to end, as one transaction."""

from collections.abc import Callable

import sqlalchemy as sa

from placement.db import schema, tables
from placement.db.connection import engines
from placement.db.connection.database import Database
from placement.model.settings import PlacementSettings
from placement.service.moving import bulk
from placement.service.moving import openstack_tables as old
from placement.service.moving.importing import checks
from placement.service.moving.importing.claims import copy_claims
from placement.service.moving.importing.providers import copy_providers
from placement.service.moving.importing.transfer import Report, Transfer
from placement.service.moving.openstack_database import Source, open_source
from placement.service.moving.problems import explained
from placement.service.provider_side import pools

# Told what is being done, how many rows have been copied, and how many the source has.
Progress = Callable[[str, int, int], None]

_ORIGINS = {
    tables.providers: old.providers,
    tables.provider_traits: old.provider_traits,
    tables.provider_aggregates: old.provider_aggregates,
    tables.inventories: old.inventories,
    tables.consumers: old.consumers,
    tables.allocations: old.allocations,
}
_FILLED = (*_ORIGINS, tables.trees)


def import_database(
    database: Database, source_url: str, settings: PlacementSettings, progress: Progress
) -> Report:
    """Copy all of the source or none of it. The target's schema is brought up to date first."""
    url, engine = engines.parse_url(source_url), database.writer
    with open_source(url) as source:
        checks.refuse_same_file(url, engine.url)
        # Not Database.write: an import is too long to run again unasked.
        with (
            explained("The target database cannot be written", engine.dialect),
            engine.connect() as target,
        ):
            engines.begin(target, writing=True)
            checks.refuse_used_target(target)
            schema.sync(target)
            if engine.name == "mysql":
                # MariaDB has committed the new tables. Their revision must not be rolled back.
                target.commit()
            report = _copy(source, target, settings, progress)
            target.commit()
    with explained("The import is complete, but analyzing its tables failed", engine.dialect):
        bulk.analyze(engine, (*_FILLED, tables.resource_classes, tables.traits))
    return report


def _copy(
    source: Source, target: sa.Connection, settings: PlacementSettings, progress: Progress
) -> Report:
    in_source = {table: source.count(origin) for table, origin in _ORIGINS.items()}
    done, total = 0, sum(in_source.values())

    def advance(table: sa.Table, rows: int) -> None:
        nonlocal done
        if table in in_source:
            done += rows
            progress(f"Copying {table.name.replace('_', ' ')}", min(done, total), total)

    transfer = Transfer(source, target, advance)
    with bulk.loading(target, _FILLED):
        copy_claims(transfer, copy_providers(transfer), settings)
        progress("Indexing and checking", total, total)
    checks.compare_counts(target, in_source, transfer.report)
    checks.compare_usage(target)
    pools.join_all(target)
    return transfer.report
