"""Which network exports are missing: those that no host mounts, twins, and those held back."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import SHARING_MEMBERS, export_names, provider_states, providers, reports
from placement.db.tables import provider_aggregates as members
from placement.model.descriptions.pools import EXPORT_PREFIX
from placement.model.descriptions.reports import is_export_aggregate
from placement.service.provider_side import generations, records

_own, _older = export_names.alias("own"), export_names.alias("older")
_joined, _host = members.alias("joined"), members.alias("host")


def has_hosts(aggregate: sa.ColumnElement[str]) -> conditions.Condition:
    """Return the condition that an aggregate has a member that is no sharing provider."""
    return conditions.probe(_host, _host.c.aggregate == aggregate, _host.c.sharing == sa.false())


def is_mounted(export_id: sa.ColumnElement[int]) -> conditions.Condition:
    """Return the condition that some host is in one of an export's aggregates."""
    is_own = _joined.c.provider_id == export_id
    return conditions.probe(_joined, is_own, has_hosts(_joined.c.aggregate))


_HAS_OLDER_TWIN = conditions.probe(
    _own.join(_older, _older.c.name == _own.c.name),
    _own.c.provider_id == providers.c.id,
    _older.c.provider_id < _own.c.provider_id,
    _older.c.file_system == _own.c.file_system,
)
_STATES = (
    sa.select(
        providers.c.id, provider_states.c.missing, is_mounted(providers.c.id), _HAS_OLDER_TWIN
    )
    .add_columns(reports.c.record)
    .select_from(providers.outerjoin(provider_states).outerjoin(reports))
    .where(providers.c.id.in_(KEYS))
)
_EXPORTS_IN = (
    conditions.using(
        SHARING_MEMBERS, members, sa.select(*providers.c["id", "name", "reported_name"])
    )
    .join_from(members, providers)
    .where(members.c.aggregate.in_(KEYS), members.c.sharing == sa.true())
    .where(providers.c.parent_id.is_(None))
)


def follow_aggregates(connection: sa.Connection, changed: Iterable[str]) -> None:
    """Update the exports in those aggregates that a provider has just joined or left."""
    update(connection, set(exports_in(connection, changed)))


def trees_around(connection: sa.Connection, root_id: int) -> set[int]:
    """Return the other trees that deleting a tree, or any provider of it, locks: its exports."""
    joined = sa.select(members.c.aggregate).where(members.c.root_id == root_id)
    return exports_in(connection, connection.scalars(joined).all()).keys() - {root_id}


def exports_of(connection: sa.Connection, provider_ids: Iterable[int]) -> dict[int, str]:
    """Return the names, by id, of the exports that share an aggregate with these providers."""
    return exports_in(connection, aggregates_of(connection, provider_ids))


def aggregates_of(connection: sa.Connection, provider_ids: Iterable[int]) -> set[str]:
    """Return the exports' aggregates that any of the providers is in."""
    joined = sa.select(members.c.aggregate).where(members.c.provider_id.in_(KEYS))
    return {
        each for (each,) in rows_for(connection, joined, provider_ids) if is_export_aggregate(each)
    }


def exports_in(connection: sa.Connection, aggregates: Iterable[str]) -> dict[int, str]:
    """Return the names of the exports in these aggregates, by id."""
    rows = rows_for(connection, _EXPORTS_IN, filter(is_export_aggregate, aggregates))
    return {
        row.id: row.name
        for row in rows
        if (row.reported_name or row.name).startswith(EXPORT_PREFIX)
    }


def update(connection: sa.Connection, export_ids: set[int]) -> None:
    """Mark each of the exports as missing or present."""
    # Locked first, or a host that leaves would not see another that joins at the same time.
    generations.lock_more(connection, export_ids)
    for row in rows_for(connection, _STATES, export_ids):
        own_id, was_missing, has_host, has_twin, _ = row
        if (missing := bool(has_twin or not has_host or _is_held_back(row))) != bool(was_missing):
            records.set_missing(connection, own_id, own_id, missing)


def wrongly_offered(connection: sa.Connection) -> list[int]:
    """Return the ids of the exports that are recorded as held back, and are not missing."""
    ids = connection.scalars(sa.select(export_names.c.provider_id).distinct()).all()
    rows = rows_for(connection, _STATES, ids)
    return [row.id for row in rows if _is_held_back(row) and not row.missing]


def _is_held_back(row: Any) -> bool:
    own = row.record and records.parse(row.record).export
    return bool(own and own.held_back_by)


def set_waiting(connection: sa.Connection, export_id: int, why: str | None) -> None:
    """Record in the status of a locked export why it is not offered, or clear that."""
    update(connection, {export_id})  # one that is not offered is missing, and so has a status
    own = provider_states.c.provider_id == export_id
    connection.execute(sa.update(provider_states).where(own), {"waiting_for": why})
