"""The transaction that takes in a host's network exports. Any host that mounts one may write it."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from placement.db.tables import inventories, providers
from placement.model.descriptions.applying import Action, Change, uuid_of
from placement.model.descriptions.reports import (
    ClassRecord,
    ExportRecord,
    Record,
    ReportedExport,
    ReportOutcome,
    is_export_aggregate,
    is_same_size,
)
from placement.model.fleet.hardware import DISK_GB
from placement.model.fleet.providers import Inventory
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.settings import Settings
from placement.service.provider_side import export_states, pools, records
from placement.service.provider_side.applying.writer import Writer
from placement.service.provider_side.providers import create
from placement.service.provider_side.reporting import (
    export_lookup,
    export_overlaps,
    first_release,
    inventory_merge,
    transaction,
)
from placement.service.provider_side.reporting.stored import Stored, load_roots, load_tree

_DISK_USED = (
    sa.select(inventories.c.used + inventories.c.held)
    .join_from(providers, inventories)
    .where(providers.c.uuid == sa.bindparam("uuid"), inventories.c.resource_class == DISK_GB)
)


def take_in(
    connection: sa.Connection,
    host: str,
    exports: Sequence[ReportedExport],
    settings: Settings,
) -> ReportOutcome:
    """Bring the exports up to date, put the host in exactly their aggregates, and return that.

    An export whose size is unknown is not written, and the host neither joins nor leaves it.
    """
    # With this lock no other host creates or joins an export, so all trees can be locked in order.
    pools.lock_membership(connection)
    if not (root_id := _root_id(connection, host)):
        return ReportOutcome(is_settled=False)
    ids = {root_id, *export_states.exports_of(connection, [root_id])}
    ids.update(each for export in exports for each in export_lookup.find(connection, export))
    export_overlaps.lock(connection, export_overlaps.load(connection), ids, exports)
    return _write(Writer(connection, settings.traits), root_id, exports, settings)


def outcome_if_done(
    connection: sa.Connection, host: str, exports: Sequence[ReportedExport]
) -> ReportOutcome | None:
    """Return the outcome if `take_in` would write nothing, and otherwise None. Give a snapshot."""
    if not (root_id := _root_id(connection, host)):
        return None
    root = load_tree(connection, root_id)[0]
    outcome, wanted, mounted = ReportOutcome(), set(), set()
    for export in exports:
        ids = export_lookup.find(connection, export)
        if not export.size:
            wanted |= _kept_aggregates(connection, root, ids)
            continue
        if not ids or export_lookup.unrecorded_names(connection, export, ids):
            return None
        old, *twins = load_roots(connection, ids)
        is_lost = old.missing and not _own(old).held_back_by
        if is_lost or not all(each.missing for each in twins):
            return None
        if _merged(connection, root, export, old, twins) != old:
            return None
        wanted.add(old.export_aggregate)
        mounted.update(ids)
    if wanted != _joined(root) or _sizes(root, exports) != _record(root).export_sizes:
        return None
    return outcome if export_overlaps.is_settled(connection, mounted, outcome) else None


def _root_id(connection: sa.Connection, host: str) -> int | None:
    """Return the id of the host's tree, unless that has gone since its hardware was taken in."""
    root = transaction.find_host(connection, host)
    return root.id if root and not root.parent_uuid else None


def _write(
    writer: Writer, root_id: int, exports: Sequence[ReportedExport], settings: Settings
) -> ReportOutcome:
    connection, outcome = writer.connection, ReportOutcome()
    root = load_tree(connection, root_id)[0]
    before = export_states.exports_of(connection, [root_id])
    wanted: set[str] = set()
    mounted: set[int] = set()
    for export in exports:
        ids = export_lookup.find(connection, export)
        if not export.size:
            wanted |= _kept_aggregates(connection, root, ids)
            continue
        if is_created := not ids:
            name = export_lookup.free_name(connection, export)
            ids = [create(connection, uuid_of(name), name, None, settings.limits).id]
        export_lookup.record_names(connection, export, ids)
        old, *twins = load_roots(connection, ids)
        new = _merged(connection, root, export, old, twins)
        transaction.write(writer, old, new, new.name, outcome, is_created=is_created)
        export_overlaps.set_aggregates(connection, old, new.aggregates)
        wanted.add(new.export_aggregate)
        mounted.update(ids)
    records.store(connection, root_id, replace(_record(root), export_sizes=_sizes(root, exports)))
    export_overlaps.set_aggregates(connection, root, root.aggregates - _joined(root) | wanted)
    export_overlaps.settle(writer, mounted, before.keys(), outcome)
    after = export_states.exports_of(connection, [root_id])
    details = [f"mounts {after[each]}" for each in after if each not in before]
    details += (f"no longer mounts {before[each]}" for each in before if each not in after)
    if details:
        outcome.changes.append(Change(Action.UPDATE, "provider", root.name, root.name, (*details,)))
    return outcome


def _merged(
    connection: sa.Connection,
    root: Stored,
    export: ReportedExport,
    old: Stored,
    twins: list[Stored],
) -> Stored:
    """Return an export's oldest provider with what a host reports of it."""
    size, record = export.size or 0, _record(old)
    # A host writes a size only when its own measurement changes. Otherwise hosts that see
    # different sizes would overwrite each other for ever.
    is_new_size = size != _record(root).export_sizes.get(export.name)
    stored = old.inventories.get(DISK_GB)
    if stored and (not is_new_size or is_same_size(stored.total, size)):
        size = stored.total
    amount = Inventory(size, record.classes.get(DISK_GB, ClassRecord()).reserved)
    merged, classes = inventory_merge.merge(old, record.classes, {DISK_GB: amount})
    shares, own = frozenset([SHARES_VIA_AGGREGATE]), _own(old).updated(export, root.name)
    carried = _carried(connection, root, export, [old, *twins], record)
    return replace(
        old,
        inventories=merged,
        traits=old.traits | shares,
        # Hosts that know only another of its names reach it through that name's aggregate.
        aggregates=old.aggregates.union([e.export_aggregate for e in (old, *twins)], own.borrowed),
        record=replace(record, classes=classes, traits=shares, carried=carried, export=own),
    )


def _carried(
    connection: sa.Connection,
    root: Stored,
    export: ReportedExport,
    own: list[Stored],
    record: Record,
) -> dict[str, int]:
    """Return what is still held on the providers that the export's space was once counted under.

    Those are a host whose own disk it was taken for, and an export that it was joined to or
    mistaken for. An amount only falls, since later claims there are not of this space.
    """
    former = [root.uuid] if export.has_disk and _record(root).withdraws(DISK_GB) else []
    former += first_release.mistaken_for(connection, root, export, own)
    used = {
        uuid: connection.scalar(_DISK_USED, {"uuid": uuid}) or 0
        for uuid in {*record.carried, *former}
    }
    amounts = {uuid: min(used[uuid], record.carried.get(uuid, used[uuid])) for uuid in used}
    return {uuid: amount for uuid, amount in amounts.items() if amount}


def _sizes(root: Stored, exports: Sequence[ReportedExport]) -> dict[str, int]:
    """Return the host's measurement of each export, or its last if there is none now."""
    last = _record(root).export_sizes
    return {each.name: size for each in exports if (size := each.size or last.get(each.name))}


def _record(provider: Stored) -> Record:
    return provider.record or Record()


def _own(export: Stored) -> ExportRecord:
    return _record(export).export or ExportRecord()


def _joined(root: Stored) -> set[str]:
    return set(filter(is_export_aggregate, root.aggregates))


def _kept_aggregates(connection: sa.Connection, root: Stored, ids: list[int]) -> set[str]:
    return {each.export_aggregate for each in load_roots(connection, ids)} & root.aggregates
