"""Counting exports that may be one space once: one is offered, and the others are held back."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.connection.transaction import Transaction
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import export_names, inventories, provider_states, providers, reports
from placement.db.tables import provider_aggregates as members
from placement.model.descriptions import export_offers
from placement.model.descriptions.applying import Action, Change
from placement.model.descriptions.export_likeness import KnownExport
from placement.model.descriptions.export_offers import Offer
from placement.model.descriptions.reports import (
    ExportRecord,
    Record,
    ReportedExport,
    ReportOutcome,
    export_aggregate,
)
from placement.model.errors import listed
from placement.model.fleet.hardware import DISK_GB
from placement.model.fleet.providers import Inventory
from placement.model.fleet.states import MAX_REASON_LENGTH
from placement.service.provider_side import aggregates, export_states, generations, records
from placement.service.provider_side.applying.writer import Writer
from placement.service.provider_side.reporting import inventory_merge, transaction
from placement.service.provider_side.reporting.stored import Stored, load_tree
from placement.service.reads.providers import get_provider

_disk = (inventories.c.provider_id == providers.c.id) & (inventories.c.resource_class == DISK_GB)
_EXPORTS = (
    sa.select(
        *providers.c["id", "uuid", "name", "reported_name"],
        *provider_states.c["missing", "waiting_for"],
        *inventories.c["total", "reserved"],
        (inventories.c.used + inventories.c.held).label("taken"),
        reports.c.record,
    )
    .select_from(providers.outerjoin(provider_states).outerjoin(reports))
    .outerjoin(inventories, _disk)
    .where(providers.c.id.in_(KEYS), providers.c.parent_id.is_(None))
    .order_by(providers.c.id)
)
_WITH_HOSTS = sa.select(*members.c["provider_id", "aggregate"]).where(
    members.c.provider_id.in_(KEYS), export_states.has_hosts(members.c.aggregate)
)
_ADVICE = "Say whether it is with `placement storage set`, and --separate or --same-as."


@dataclass(slots=True)
class Export:
    """An export as it is stored: the row of its oldest provider, and those of its twins."""

    row: Any
    file_system: str
    record: Record
    names: set[str] = field(default_factory=set)
    twins: list[Any] = field(default_factory=list)

    @property
    def own(self) -> ExportRecord:
        return self.record.export or ExportRecord()

    @property
    def known(self) -> KnownExport:
        size = self.row.total or 0
        return KnownExport(self.row.uuid, frozenset(self.names), self.file_system, size, self.own)

    @property
    def rows(self) -> list[Any]:
        return [self.row, *self.twins]

    @property
    def reserved(self) -> int:
        """What the service has reserved of it, apart from operators."""
        return self.record.classes[DISK_GB].reserved if DISK_GB in self.record.classes else 0


@dataclass(frozen=True, slots=True)
class _Target:
    """What an export is to have."""

    export: Export
    record: Record
    claimed_elsewhere: int
    reserved: int
    waiting: str | None
    pooled_with: Sequence[str] = ()  # by name

    @property
    def is_reached(self) -> bool:
        export = self.export
        is_reserved = self.reserved == export.reserved or not export.row.total
        is_explained = [row.waiting_for for row in export.rows] == self.waiting_by_row
        return is_reserved and is_explained and self.record == export.record

    @property
    def waiting_by_row(self) -> list[str | None]:
        twin = f"It is another name of {self.export.row.name}."
        return [self.waiting, *(twin for _ in self.export.twins)]


def load(connection: sa.Connection) -> dict[str, Export]:
    """Return every export that a host has reported, by the uuid of its oldest provider."""
    keys = defaultdict(list)
    for provider_id, name, file_system in connection.execute(sa.select(export_names)):
        keys[provider_id].append((name, file_system))
    found: dict[str, Export] = {}
    by_key: dict[tuple[str, str], Export] = {}
    for row in sorted(rows_for(connection, _EXPORTS, keys), key=lambda each: each.id):
        if older := [by_key[key] for key in keys[row.id] if key in by_key]:
            export = min(older, key=lambda each: each.row.id)
            export.twins.append(row)
        else:
            record = records.parse(row.record) if row.record else Record()
            export = found[row.uuid] = Export(row, keys[row.id][0][1], record)
        export.names.update(name for name, _ in keys[row.id])
        by_key |= dict.fromkeys(keys[row.id], export)
    return found


def lock(
    connection: sa.Connection,
    exports: Mapping[str, Export],
    root_ids: set[int],
    reported: Sequence[ReportedExport] = (),
) -> None:
    """Lock some trees, with the exports that are linked to one of them or to a reported one.

    It adds the exports in the aggregates of all those, which a change of aggregates updates.
    """
    known = _known(exports) | {each.name: KnownExport.of_report(each) for each in reported}
    seeds = _among(exports, root_ids) | (known.keys() - exports.keys())
    linked = export_offers.links_around(seeds, known).keys() & exports.keys()
    ids = root_ids | _ids(exports, linked)
    generations.lock_more(connection, ids.union(export_states.exports_of(connection, ids)))


def is_settled(connection: sa.Connection, ids: set[int], outcome: ReportOutcome) -> bool:
    """Return True if `settle` would write nothing, and add its warnings to `outcome`."""
    targets = _targets(connection, load(connection), ids) if ids else []
    _warn(targets, ids, outcome)
    return all(each.is_reached for each in targets)


def settle(writer: Writer, ids: set[int], left: Set[int], outcome: ReportOutcome) -> None:
    """Decide which are offered of these exports and all that are linked to them, and write that.

    What consumers hold of one that is not offered is reserved on each that may be the same space.
    `left` has exports that the host may have left, of which it is not warned.
    """
    connection = writer.connection
    # No claim can arrive between reading what is held of an export and holding it back.
    lock(connection, load(connection), ids.union(left))
    targets = _targets(connection, load(connection), ids.union(left))
    export_ids = {row.id for each in targets for row in each.export.rows}
    if not export_ids <= Transaction.of(connection).trees.keys():
        raise Raced  # a change of an export that was not locked has linked it
    for target in (each for each in targets if not each.is_reached):
        _write(writer, target, outcome)
    export_states.update(connection, export_ids)
    _warn(targets, ids, outcome)


def set_aggregates(connection: sa.Connection, provider: Stored, wanted: Iterable[str]) -> None:
    """Put a provider of a locked tree in exactly these aggregates."""
    if set(wanted) != provider.aggregates:
        generation = get_provider(connection, provider.uuid).generation
        aggregates.replace(connection, provider.uuid, sorted(wanted), generation)


def _targets(
    connection: sa.Connection, exports: Mapping[str, Export], ids: set[int]
) -> list[_Target]:
    known = _known(exports)
    links = export_offers.links_around(_among(exports, ids), known)
    with_hosts = defaultdict(set)
    for provider_id, aggregate in rows_for(connection, _WITH_HOSTS, _ids(exports, links)):
        with_hosts[provider_id].add(aggregate)
    linked = sorted((exports[uuid] for uuid in links), key=_preference)
    mounted = [e.row.uuid for e in linked if with_hosts[e.row.id].difference(e.own.borrowed)]
    offers = export_offers.decide(links, known, mounted)
    targets = {each.row.uuid: _target(each, exports, offers) for each in linked}
    return [
        _with_shares(each, [targets[other] for other in offers[uuid].pooled_with])
        for uuid, each in targets.items()
    ]


def _with_shares(target: _Target, pooled: Sequence[_Target]) -> _Target:
    """Return the target with an equal share reserved for each of the others, or what it holds."""
    share = math.ceil((target.export.row.total or 0) / (len(pooled) + 1))
    beyond = sum(max(0, (each.export.row.taken or 0) + each.reserved - share) for each in pooled)
    return replace(
        target,
        claimed_elsewhere=target.claimed_elsewhere + beyond,
        reserved=target.reserved + share * len(pooled) + beyond,
        pooled_with=[each.export.row.name for each in pooled],
    )


def _preference(export: Export) -> tuple[bool, bool, int]:
    """Return a sort key: first what is offered now, and what no operator has wholly reserved."""
    row = export.row
    is_closed = not row.total or row.reserved >= row.total > export.reserved
    return bool(row.missing), is_closed, row.id


def _target(export: Export, exports: Mapping[str, Export], offers: Mapping[str, Offer]) -> _Target:
    offer, last, carried = offers[export.row.uuid], export.own, dict(export.record.carried)
    if last.is_joined and not offer.held_back_by:
        # Its hosts have claimed on the other, and may have written here.
        former = (exports[uuid].row for uuid in last.held_back_by if uuid in exports)
        carried |= {row.uuid: row.taken for row in former if row.taken}
    others = [*export.twins, *(row for uuid in offer.stands_for for row in exports[uuid].rows)]
    held = carried | {row.uuid: row.taken or 0 for row in others}
    claimed = sum(held[uuid] for uuid in held.keys() - offer.pooled_with)  # see _with_shares
    joined = (row for u in offer.stands_for if offers[u].is_joined for row in exports[u].rows)
    own = replace(
        last,
        held_back_by=offer.held_back_by,
        is_joined=offer.is_joined,
        borrowed=sorted(export_aggregate(row.reported_name or row.name) for row in joined),
    )
    return _Target(
        export,
        replace(export.record, carried=carried, export=own),
        claimed,
        claimed + sum(exports[uuid].row.total or 0 for uuid in offer.quotas),
        _why_held_back([exports[uuid].row.name for uuid in offer.held_back_by], offer.is_joined),
    )


def _why_held_back(holders: list[str], is_joined: bool) -> str | None:
    if not holders:
        return None
    start, end = "It may be the same space as", f"which is offered instead. {_ADVICE}"
    if is_joined:
        start = "It is the same space as"
        end = "which its hosts use. If it is not, say so with `placement storage set --separate`."
    return f"{start} {holders[0][: MAX_REASON_LENGTH - len(start + end) - 3]}, {end}"


def _write(writer: Writer, target: _Target, outcome: ReportOutcome) -> None:
    connection, export = writer.connection, target.export
    old = load_tree(connection, export.row.id)[0]
    new = replace(old, record=target.record)
    if stored := old.inventories.get(DISK_GB):
        amounts = {DISK_GB: Inventory(stored.total, target.reserved)}
        merged, classes = inventory_merge.merge(old, target.record.classes, amounts)
        new = replace(old, inventories=merged, record=replace(target.record, classes=classes))
    transaction.write(writer, old, new, old.name, outcome, is_created=False)
    borrowed = target.record.export.borrowed if target.record.export else ()
    set_aggregates(connection, old, old.aggregates.difference(export.own.borrowed).union(borrowed))
    for row, waiting in zip(export.rows, target.waiting_by_row, strict=True):
        export_states.set_waiting(connection, row.id, waiting)
    if bool(target.waiting) != bool(export.row.waiting_for):
        detail = "held back" if target.waiting else "no longer held back"
        outcome.changes.append(Change(Action.UPDATE, "provider", old.name, old.name, (detail,)))


def _warn(targets: Sequence[_Target], ids: set[int], outcome: ReportOutcome) -> None:
    outcome.is_settled &= not any(each.claimed_elsewhere for each in targets)
    own = (each for each in targets if each.export.row.id in ids)
    outcome.warnings += (line for each in own for line in _warnings(each))


def _warnings(target: _Target) -> Iterator[str]:
    export = target.export
    if target.waiting and not (target.record.export and target.record.export.is_joined):
        yield f"{export.row.name} is not offered. {target.waiting}"
    if target.pooled_with:
        yield (
            f"{export.row.name} offers only its share of the Ceph cluster that it has in common "
            f"with {listed(target.pooled_with)}. If it has disks of its own, say so with "
            "`placement storage set --separate`."
        )
    if export.twins:
        yield (
            f"The file system of {export.row.name} has other providers, which are not offered. "
            f"Delete each once it has no allocations: {listed(row.name for row in export.twins)}."
        )


def _known(exports: Mapping[str, Export]) -> dict[str, KnownExport]:
    return {uuid: each.known for uuid, each in exports.items()}


def _among(exports: Mapping[str, Export], ids: set[int]) -> set[str]:
    return {uuid for uuid, each in exports.items() if any(row.id in ids for row in each.rows)}


def _ids(exports: Mapping[str, Export], uuids: Iterable[str]) -> set[int]:
    return {row.id for uuid in uuids for row in exports[uuid].rows}
