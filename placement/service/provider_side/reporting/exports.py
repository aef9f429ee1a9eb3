"""The transaction that takes in a host's network exports. Any host that mounts one may write it."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

import sqlalchemy as sa

from placement.db import locks
from placement.db.tables import inventories, providers
from placement.model.applying import Action, Change, uuid_of
from placement.model.errors import listed
from placement.model.hardware import DISK_GB
from placement.model.names import SHARES_VIA_AGGREGATE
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
from placement.service.provider_side.reporting import export_lookup, inventory_merge, transaction
from placement.service.provider_side.reporting.stored import Stored, load_tree
from placement.service.reads.providers import get_provider

_DISK_USED = (
    sa.select(inventories.c.used + inventories.c.held)
    .join_from(providers, inventories)
    .where(providers.c.uuid == sa.bindparam("uuid"), inventories.c.resource_class == DISK_GB)
)


@dataclass(frozen=True, slots=True)
class _ExportPlan:
    """An export's oldest provider as it is and as it is to be, and its other providers."""

    old: Stored
    new: Stored
    twins: list[Stored]

    @property
    def is_done(self) -> bool:
        return self.new == self.old and not self.old.missing and all(t.missing for t in self.twins)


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
    if outcome := _outcome_if_done(connection, root, exports):
        return outcome
    # With this lock no other host creates or joins an export, so all trees can be locked in order.
    pools.lock_membership(connection)
    found = export_lookup.find_all(connection, exports)
    joined_before = export_states.exports_in(
        connection, export_states.aggregates_of(connection, [root_id])
    )
    locks.lock_trees(connection, {root_id, *joined_before}.union(*found))
    return _write(Writer(connection, author, settings.traits), root_id, exports, settings)


def _outcome_if_done(
    connection: sa.Connection, root: Stored, exports: Sequence[ReportedExport]
) -> ReportOutcome | None:
    """Return the outcome if nothing needs to be written, and otherwise None. It takes no lock."""
    outcome, wanted = ReportOutcome(), set()
    for export, ids in zip(exports, export_lookup.find_all(connection, exports), strict=True):
        if not export.size:
            wanted |= _kept_aggregates(connection, root, ids)
            continue
        if not ids or export_lookup.unrecorded_names(connection, export, ids):
            return None
        if not (plan := _plan(connection, root, export, ids)).is_done:
            return None
        wanted.add(_aggregate(plan.new))
        _warn(plan, outcome)
    is_done = wanted == _joined(root) and _sizes(root, exports) == _record(root).export_sizes
    return outcome if is_done else None


def _write(
    writer: Writer, root_id: int, exports: Sequence[ReportedExport], settings: Settings
) -> ReportOutcome:
    connection, outcome = writer.connection, ReportOutcome()
    root = load_tree(connection, root_id)[0]
    before = export_states.exports_in(connection, root.aggregates)
    wanted: set[str] = set()
    taken: dict[int, str] = {}
    for export in exports:
        ids = export_lookup.find(connection, export, taken)
        if not export.size:
            wanted |= _kept_aggregates(connection, root, ids)
            continue
        if is_created := not ids:
            name = export_lookup.free_name(connection, export)
            ids = [create(connection, uuid_of(name), name, None, settings.limits).id]
            taken[ids[0]] = export.file_system
        export_lookup.record_names(connection, export, ids)
        plan = _plan(connection, root, export, ids)
        transaction.write(writer, plan.old, plan.new, plan.new.name, outcome, is_created=is_created)
        _set_aggregates(connection, plan.old, plan.new.aggregates)
        export_states.update(connection, set(ids))
        wanted.add(_aggregate(plan.new))
        _warn(plan, outcome)
    records.store(connection, root_id, replace(_record(root), export_sizes=_sizes(root, exports)))
    _set_aggregates(connection, root, root.aggregates - _joined(root) | wanted)
    after = export_states.exports_in(connection, wanted)
    details = [f"mounts {after[each]}" for each in after if each not in before]
    details += (f"no longer mounts {before[each]}" for each in before if each not in after)
    if details:
        outcome.changes.append(Change(Action.UPDATE, "provider", root.name, root.name, (*details,)))
    return outcome


def _plan(
    connection: sa.Connection, root: Stored, export: ReportedExport, ids: list[int]
) -> _ExportPlan:
    """Return the plan for an export whose providers are `ids`.

    What consumers hold of its space under another provider is reserved on it.
    """
    old, *twins = (load_tree(connection, each)[0] for each in ids)
    size, record = export.size or 0, _record(old)
    # A host writes a size only when its own measurement changes. Otherwise hosts that see
    # different sizes would overwrite each other for ever.
    is_new_size = size != _record(root).export_sizes.get(export.name)
    stored = old.inventories.get(DISK_GB)
    if stored and (not is_new_size or is_same_size(stored.total, size)):
        size = stored.total
    carried = _carried(connection, root, export, ids, record)
    held = sum(carried.values()) + sum(each.used.get(DISK_GB, 0) for each in twins)
    merged, classes = inventory_merge.merge(old, record.classes, {DISK_GB: Inventory(size, held)})
    shares = frozenset([SHARES_VIA_AGGREGATE])
    new = replace(
        old,
        inventories=merged,
        traits=old.traits | shares,
        # Hosts that know only another of its names reach it through that name's aggregate.
        aggregates=old.aggregates.union(map(_aggregate, [old, *twins])),
        record=replace(record, classes=classes, traits=shares, carried=carried),
    )
    return _ExportPlan(old, new, twins)


def _carried(
    connection: sa.Connection, root: Stored, export: ReportedExport, ids: list[int], record: Record
) -> dict[str, int]:
    """Return what is still held on the providers that the export's space was once counted under.

    Those are a host whose own disk it was taken for, and an export that the first release did not
    tell apart from it. An amount only falls, since later claims there are not of this space.
    """
    former = [root.uuid] if export.has_disk and _record(root).withdraws(DISK_GB) else []
    if not _record(root).export_sizes:
        others = export_lookup.namesakes(connection, export) - set(ids)
        exports = (load_tree(connection, each)[0] for each in sorted(others))
        former += (each.uuid for each in exports if _aggregate(each) in root.aggregates)
    used = {
        uuid: connection.scalar(_DISK_USED, {"uuid": uuid}) or 0
        for uuid in {*record.carried, *former}
    }
    amounts = {uuid: min(used[uuid], record.carried.get(uuid, used[uuid])) for uuid in used}
    return {uuid: amount for uuid, amount in amounts.items() if amount}


def _warn(plan: _ExportPlan, outcome: ReportOutcome) -> None:
    warning = (
        f"The file system of {plan.old.name} has other providers, which are not offered. Delete "
        f"each once it has no allocations: {listed(each.name for each in plan.twins)}."
    )
    if plan.twins and warning not in outcome.warnings:
        outcome.warnings.append(warning)
    outcome.is_settled &= not _record(plan.new).classes[DISK_GB].reserved


def _sizes(root: Stored, exports: Sequence[ReportedExport]) -> dict[str, int]:
    """Return the host's measurement of each export, or its last if there is none now."""
    last = _record(root).export_sizes
    return {each.name: size for each in exports if (size := each.size or last.get(each.name))}


def _record(provider: Stored) -> Record:
    return provider.record or Record()


def _aggregate(export: Stored) -> str:
    return export_aggregate(export.reported_name or export.name)


def _joined(root: Stored) -> set[str]:
    return set(filter(is_export_aggregate, root.aggregates))


def _kept_aggregates(connection: sa.Connection, root: Stored, ids: list[int]) -> set[str]:
    return {_aggregate(load_tree(connection, each)[0]) for each in ids} & root.aggregates


def _set_aggregates(connection: sa.Connection, provider: Stored, wanted: Set[str]) -> None:
    if wanted != provider.aggregates:
        generation = generations.lock(connection, provider.uuid).generation
        aggregates.replace(connection, provider.uuid, sorted(wanted), generation)
