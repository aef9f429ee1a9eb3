"""The transaction in which an operator says whether exports are one space."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import sqlalchemy as sa

from placement.model.descriptions.export_likeness import APART, Likeness, likeness
from placement.model.descriptions.export_offers import closure
from placement.model.descriptions.reports import ReportOutcome
from placement.model.errors import Invalid, ProviderNotFound
from placement.model.fleet.states import Status
from placement.model.settings import Settings
from placement.service import scope
from placement.service.provider_side import pools, records
from placement.service.provider_side.applying.writer import Writer
from placement.service.provider_side.reporting import export_overlaps
from placement.service.provider_side.reporting.export_overlaps import Export
from placement.service.reads.providers import get_provider, status_of

# Whether two exports are the same space, by their uuids. None takes back what was said.
_Decisions = dict[tuple[str, str], bool | None]


def decide(
    connection: sa.Connection,
    uuid: str,
    separate: bool,
    same_as: str | None,
    settings: Settings,
) -> Status:
    """Record what an operator says of an export, apply it, and return the export's status.

    It is separate from those that hold it back or share its disks, or the same as another. With
    neither, all that was said of it is forgotten. Both of a pair record it, so it outlasts the
    deletion of either.
    """
    scope.require_whole_fleet(connection, "say which exports are one")
    if separate and same_as:
        raise Invalid("Give separate or same_as, and not both.")
    pools.lock_membership(connection)
    exports = export_overlaps.load(connection)
    export = _export(connection, exports, uuid)
    if same_as:
        decisions = _same(exports, export, _other(connection, exports, export, same_as))
    elif separate:
        known = export.known
        pooled = (u for u in exports if likeness(known, exports[u].known) is Likeness.POOLED)
        decisions = {(uuid, each): False for each in (*export.own.held_back_by, *pooled)}
    else:
        decisions = {(uuid, each): None for each in _said_of(exports, uuid)}
    decisions |= {(second, first): said for (first, second), said in decisions.items()}
    changed = {first: exports[first] for first, _ in decisions if first in exports}
    ids = {each.row.id for each in (export, *changed.values())}
    export_overlaps.lock(connection, exports, ids)
    for own, each in changed.items():
        new = {second: said for (first, second), said in decisions.items() if first == own}
        kept = {
            key: said for key, said in {**each.own.is_same_as, **new}.items() if said is not None
        }
        record = replace(each.record, export=replace(each.own, is_same_as=kept))
        records.store(connection, each.row.id, record)
    export_overlaps.settle(Writer(connection, settings.traits), ids, set(), ReportOutcome())
    return status_of(connection, uuid)


def _export(connection: sa.Connection, exports: Mapping[str, Export], uuid: str) -> Export:
    if uuid in exports:
        return exports[uuid]
    name = get_provider(connection, uuid).name
    for each in exports.values():
        if any(row.uuid == uuid for row in each.twins):
            raise Invalid(f"{name} is only another name of {each.row.name}. Give that one.")
    raise Invalid(f"{name} is not an export that an agent has reported.")


def _other(
    connection: sa.Connection, exports: Mapping[str, Export], export: Export, uuid: str
) -> Export:
    if uuid == export.row.uuid:
        raise Invalid("same_as: give another export than this one.")
    try:
        return _export(connection, exports, uuid)
    except ProviderNotFound:
        raise Invalid(f"same_as: no provider has the uuid {uuid}.") from None


def _same(exports: Mapping[str, Export], export: Export, other: Export) -> _Decisions:
    """Return the decisions that make two exports one, with all that were said to be either.

    The first then differs from those that held it back, if the second is known to.
    """
    decisions: _Decisions = {
        (export.row.uuid, uuid): False
        for uuid in export.own.held_back_by
        if uuid in exports and likeness(other.known, exports[uuid].known) in APART
    }
    first, second = (
        closure(each.row.uuid, lambda u: (k for k, same in _said_of(exports, u).items() if same))
        for each in (export, other)
    )
    return decisions | {pair: True for pair in product(first, second) if pair[0] != pair[1]}


def _said_of(exports: Mapping[str, Export], uuid: str) -> dict[str, bool]:
    """Return what was said of an export and each other, whichever of the two has recorded it."""
    said = {key: each.own.is_same_as for key, each in exports.items()}
    return {key: each[uuid] for key, each in said.items() if uuid in each} | {**said.get(uuid, {})}
