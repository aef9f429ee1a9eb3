"""The transaction that takes in a host's network exports. Any host that mounts one may write it.

Hosts may know one export by different names, so it is found by any of its aliases. If those lead to
several providers, the oldest stands for the export, and the others are marked as missing.
"""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from placement.db import locks
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import export_names, providers
from placement.model.applying import Action, Change, uuid_of
from placement.model.errors import listed
from placement.model.hardware import DISK_GB
from placement.model.names import MAX_PROVIDER_NAME_LENGTH, SHARES_VIA_AGGREGATE
from placement.model.providers import Inventory
from placement.model.reports import (
    Record,
    ReportedExport,
    ReportOutcome,
    export_aggregate,
    is_export_aggregate,
    is_same_size,
)
from placement.model.settings import Settings
from placement.model.trait_changes import Author
from placement.service.provider_side import aggregates, export_states, generations, pools, records
from placement.service.provider_side.applying.writer import Writer
from placement.service.provider_side.providers import create
from placement.service.provider_side.reporting import inventory_merge, transaction
from placement.service.provider_side.reporting.stored import Stored, load_tree
from placement.service.reads.providers import get_provider

_KNOWN_AS = sa.select(*export_names.c["provider_id", "name", "file_system"]).where(
    export_names.c.name.in_(KEYS)
)
_NAMED = sa.select(*providers.c["id", "name", "parent_id", "reported_name"]).where(
    providers.c.name.in_(KEYS)
)
_UUIDS = sa.select(providers.c.uuid).where(providers.c.uuid.in_(KEYS))


def take_in(
    connection: sa.Connection,
    host: str,
    exports: Sequence[ReportedExport],
    author: Author,
    settings: Settings,
) -> ReportOutcome:
    """Bring the exports up to date, put the host in exactly their aggregates, and return that.

    An export whose size is unknown is not written, and the host neither joins nor leaves it.
    """
    root_id = get_provider(connection, uuid_of(host)).id
    root = load_tree(connection, root_id)[0]
    last_sizes = root.record.export_sizes if root.record else {}
    writer, outcome = Writer(connection, author, settings.traits), ReportOutcome()
    joined: dict[str, str] = {}  # the name of each export, by its aggregate
    kept: set[str] = set()
    taken: dict[int, str] = {}  # the file system that each provider has been taken for
    for export in exports:
        ids = _find(connection, export, taken)
        if export.size and not ids:
            pools.lock_membership(connection)  # so that two hosts do not both create it
            ids = _find(connection, export, taken)
        if export.size:
            is_new_size = export.size != last_sizes.get(export.name)
            provider = _update(writer, export, ids, is_new_size, settings, outcome)
            joined[_aggregate(provider)] = provider.name
            ids = [provider.id or 0]
        else:
            kept.update(_aggregate(load_tree(connection, each)[0]) for each in ids)
        taken |= dict.fromkeys(ids, export.file_system)

    sizes = {
        each.name: size for each in exports if (size := each.size or last_sizes.get(each.name))
    }
    before = set(filter(is_export_aggregate, root.aggregates))
    if sizes != last_sizes or before & kept | joined.keys() != before:
        locks.lock_trees(connection, [root_id])
        root = load_tree(connection, root_id)[0]
        records.store(connection, root_id, replace(root.record or Record(), export_sizes=sizes))
        left = before - kept - joined.keys()
        _set_aggregates(connection, root, (root.aggregates - left).union(joined))
        details = [f"mounts {name}" for each, name in joined.items() if each not in before]
        details += (
            f"no longer mounts {name}"
            for name in export_states.exports_in(connection, left).values()
        )
        if details:
            outcome.changes.append(Change(Action.UPDATE, "provider", root.name, host, (*details,)))
    return outcome


def _find(connection: sa.Connection, export: ReportedExport, taken: dict[int, str]) -> list[int]:
    """Return the ids of the providers that stand for an export, the oldest first.

    A mount that names no file system may be of any that has its name. So it shares a provider with
    one that does, unless this same host has both.
    """
    names = {export.name, *export.aliases}
    known = {row.provider_id: row.file_system for row in rows_for(connection, _KNOWN_AS, names)}
    same = {each for each, file_system in known.items() if file_system == export.file_system}
    # A fleet file, or an agent of the first release, records no aliases.
    named = rows_for(connection, _NAMED, names)
    same.update(row.id for row in named if row.parent_id is None and not row.reported_name)
    possible = (
        each
        for each, file_system in sorted(known.items())
        if "" in (file_system, export.file_system)
        and taken.get(each, export.file_system) == export.file_system
    )
    return sorted(same) or list(possible)[:1]


def _update(
    writer: Writer,
    export: ReportedExport,
    ids: list[int],
    is_new_size: bool,
    settings: Settings,
    outcome: ReportOutcome,
) -> Stored:
    """Write what differs of an export, whose providers are `ids`, and return the oldest of them."""
    connection, is_created = writer.connection, not ids
    ids = ids or [_create(connection, export, settings)]
    old, new, twins = _plan(connection, export, ids, is_new_size)
    unnamed = _unrecorded_names(connection, export, ids)
    if new != old or unnamed or old.missing or not all(each.missing for each in twins):
        locks.lock_trees(connection, ids)
        old, new, twins = _plan(connection, export, ids, is_new_size)
        if unnamed := _unrecorded_names(connection, export, ids):
            connection.execute(sa.insert(export_names), unnamed)
        transaction.write(writer, old, new, new.name, outcome, is_created=is_created)
        _set_aggregates(connection, old, new.aggregates)
        export_states.update(connection, set(ids))
    if twins:
        outcome.warnings.append(
            f"{listed(each.name for each in twins)} is the same file system as {old.name}, and is "
            "not offered. Delete it once it has no allocations."
        )
        outcome.is_settled &= not any(each.used for each in twins)
    return new


def _plan(
    connection: sa.Connection, export: ReportedExport, ids: list[int], is_new_size: bool
) -> tuple[Stored, Stored, list[Stored]]:
    """Return an export's provider as it is and as it is to be, and its other providers."""
    old, *twins = (load_tree(connection, each)[0] for each in ids)
    size, record = export.size or 0, old.record or Record()
    # A host writes a size only when its own measurement changes. Otherwise hosts that see
    # different sizes would overwrite each other for ever.
    if (stored := old.inventories.get(DISK_GB)) and (
        not is_new_size or is_same_size(stored.total, size)
    ):
        size = stored.total
    held_elsewhere = sum(each.used.get(DISK_GB, 0) for each in twins)
    amounts = {DISK_GB: Inventory(size, held_elsewhere)}
    inventories, classes = inventory_merge.merge(old, record.classes, amounts)
    new = replace(
        old,
        inventories=inventories,
        traits=old.traits | {SHARES_VIA_AGGREGATE},
        # Hosts that know only another of its names reach it through that name's aggregate.
        aggregates=old.aggregates.union(map(_aggregate, [old, *twins])),
        reported_name=old.reported_name or old.name,
        record=replace(record, classes=classes, traits=frozenset([SHARES_VIA_AGGREGATE])),
    )
    return old, new, twins


def _create(connection: sa.Connection, export: ReportedExport, settings: Settings) -> int:
    """Create a provider for an export, and return its id. If its name is taken, it is numbered."""
    name, number = export.name, 1
    while rows_for(connection, _NAMED, [name]) or rows_for(connection, _UUIDS, [uuid_of(name)]):
        number += 1
        name = f"{export.name[: MAX_PROVIDER_NAME_LENGTH - 8]}~{number}"
    return create(connection, uuid_of(name), name, None, settings.limits).id


def _unrecorded_names(
    connection: sa.Connection, export: ReportedExport, ids: list[int]
) -> list[dict[str, object]]:
    """Return the rows that `export_names` lacks for each provider to be found by every name."""
    names = {export.name, *export.aliases}
    rows = rows_for(connection, _KNOWN_AS, names)
    recorded = {(row.provider_id, row.name) for row in rows}
    file_systems = {row.provider_id: row.file_system for row in rows}
    return [
        {"provider_id": each, "name": name, "file_system": file_system}
        for each in ids
        for file_system in [file_systems.get(each, export.file_system)]
        for name in sorted(names)
        if (each, name) not in recorded
    ]


def _aggregate(export: Stored) -> str:
    return export_aggregate(export.reported_name or export.name)


def _set_aggregates(connection: sa.Connection, provider: Stored, wanted: frozenset[str]) -> None:
    if wanted != provider.aggregates:
        generation = generations.lock(connection, provider.uuid).generation
        aggregates.replace(connection, provider.uuid, sorted(wanted), generation)
