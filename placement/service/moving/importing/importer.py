"""The import from start to end: one transaction marks the target, and a second fills it."""

from collections.abc import Iterable

import sqlalchemy as sa

from placement.db import schema, tables, unfinished_import
from placement.db.connection import engines, fence
from placement.db.connection.database import Database
from placement.db.connection.transaction import Transaction
from placement.model.settings import PlacementSettings
from placement.service.consumer_side.ledger import quotas
from placement.service.moving import bulk
from placement.service.moving import openstack_tables as old
from placement.service.moving.importing import checks, rehearsal
from placement.service.moving.importing.claims import copy_claims
from placement.service.moving.importing.providers import copy_providers
from placement.service.moving.importing.transfer import Report, Transfer
from placement.service.moving.problems import CopyStopped, explained
from placement.service.moving.source import Source, Watched, find_change, open_source
from placement.service.provider_side import pools

_ORIGINS = {
    tables.providers: old.providers,
    tables.provider_traits: old.provider_traits,
    tables.provider_aggregates: old.provider_aggregates,
    tables.inventories: old.inventories,
    tables.consumers: old.consumers,
    tables.allocations: old.allocations,
}
_FILLED = (*_ORIGINS, tables.trees)


def _totals(table: sa.TableClause, *others: sa.ColumnElement[object]) -> sa.Executable:
    """Return a query for the table's row count, the sum of each whole number, and `others`."""
    not_whole = {"uuid", "consumer_id", "allocation_ratio", *old.TIMESTAMPS}
    sums = (sa.func.sum(column) for column in table.c if column.name not in not_whole)
    return sa.select(sa.func.count(), *sums, *others).select_from(table)


def _newest(names: Iterable[str]) -> list[sa.ColumnElement[object]]:
    return [sa.func.max(sa.column(name)) for name in names]


# Tables of names are read whole. The large ones are summed up by the server, which is enough:
# nearly every write to them also advances a provider's generation.
_WATCHED: Watched = {
    "providers": sa.select(old.providers),
    "resource classes": sa.select(old.resource_classes),
    "traits": sa.select(old.traits),
    "trait links": _totals(old.provider_traits),
    "aggregate links": _totals(old.provider_aggregates, *_newest(["created_at"])),
    "inventories": _totals(old.inventories, *_newest(old.TIMESTAMPS)),
    "consumers": _totals(old.consumers, *_newest(old.TIMESTAMPS)),
    "allocations": _totals(old.allocations, *_newest(["created_at"])),
}


def import_database(
    database: Database,
    source_url: str,
    settings: PlacementSettings,
    progress: bulk.Progress,
    *,
    final: bool = True,
) -> Report:
    """Copy all of the source or none of it. The target's schema is brought up to date first.

    Until a copy succeeds, the target is marked as an unfinished import. It fails if the source
    changes meanwhile, unless it is not `final`: that marks the target as a rehearsal.
    """
    database.write(_prepare)
    url, engine = engines.parse_url(source_url), database.writer
    # Not Database.write: an import is too long to run again unasked.
    with (
        explained("The target database cannot be written", engine.dialect),
        engine.connect() as target,
    ):
        engines.begin(target, writing=True)
        _reserve(target)
        with open_source(url) as source:
            with source.reading() as connection:
                has_types = old.consumer_types in old.present(connection, "source")
            before = source.fingerprints(_WATCHED)
            report = _copy(source, has_types, target, settings, progress)
        report.source_change = find_change(url, _WATCHED, before, final)
        unfinished_import.clear(target)
        rehearsal.set_mark(target, not final)
        target.commit()
    with explained("The import is complete, but analyzing its tables failed", engine.dialect):
        # SQLite never renews its statistics, and those of a small fleet would make it scan later.
        if engine.name != "sqlite":
            bulk.analyze(engine, (*_FILLED, tables.resource_classes, tables.traits))
    return report


def _prepare(target: sa.Connection) -> None:
    # Before any other table is read: a running import holds the mark, and on PostgreSQL it waits
    # for every reader of the tables that it fills.
    if fence.is_open(target):
        unfinished_import.mark(target)
    checks.refuse_used_target(target)
    schema.sync(target)
    _reserve(target)
    # A host that is being created has either committed by now, or will see the mark.
    pools.lock_membership(target)
    checks.refuse_used_target(target)


def _reserve(target: sa.Connection) -> None:
    """Wait for any other import into the target, and raise SetupError if that has filled it."""
    unfinished_import.mark(target)
    checks.refuse_used_target(target)


def _copy(
    source: Source,
    has_consumer_types: bool,
    target: sa.Connection,
    settings: PlacementSettings,
    progress: bulk.Progress,
) -> Report:
    in_source = {table: source.count(origin) for table, origin in _ORIGINS.items()}
    writer = bulk.Writer(target, {table.name: rows for table, rows in in_source.items()}, progress)
    transfer = Transfer(source, has_consumer_types, writer, Report(writer.rows))
    with bulk.loading(target, _FILLED):
        copy_claims(transfer, copy_providers(transfer), settings)
        if transfer.problems:
            raise CopyStopped(transfer.problems)
        writer.announce("Indexing and checking")
    checks.compare_counts(target, in_source, transfer.report)
    checks.compare_usage(target)
    pools.join_all(target)
    quotas.recount(target)
    writer.announce("Adding up each host")
    Transaction.of(target).close(target)
    return transfer.report
