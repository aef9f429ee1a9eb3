"""Reading consumers as a move or a plan needs them."""

import dataclasses
from collections.abc import Iterable

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import probe
from placement.db.tables import allocations, consumers, gang_requests, inventories, providers
from placement.model.holdings.movers import Allocation, Mover
from placement.model.plans import Fixed
from placement.model.requests.containers import is_pod

_other = consumers.alias("other")
_of_gang = sa.select(gang_requests.c.request).where(
    gang_requests.c.uuid == consumers.c.gang_request
)
_rules = sa.select(gang_requests.c.rules).where(gang_requests.c.uuid == consumers.c.gang)
_DERIVED = {
    "rules": _rules.scalar_subquery(),
    "request": sa.func.coalesce(consumers.c.request, _of_gang.scalar_subquery()),
    "has_run_out": LEASE_HAS_EXPIRED,
    "is_stand_in": probe(_other, _other.c.uuid == consumers.c.stands_in_for),
}
_COLUMNS = [each.name for each in dataclasses.fields(Mover) if each.name != "allocation_rows"]
_ROWS = sa.select(*(_DERIVED[e] if e in _DERIVED else consumers.c[e] for e in _COLUMNS))
_BY_UUID = Prepared(_ROWS.where(consumers.c.uuid.in_(KEYS)))
_BY_ID = Prepared(_ROWS.where(consumers.c.id.in_(KEYS)))
_IN_TREES = Prepared(
    sa.select(allocations.c.consumer_id)
    .join_from(inventories, allocations)
    .where(inventories.c.root_id.in_(KEYS))
)
_KINDS_IN_TREES = Prepared(
    sa.select(inventories.c.root_id, *consumers.c["project_id", "consumer_type", "user_id"])
    .select_from(inventories.join(allocations).join(consumers))
    .where(inventories.c.root_id.in_(KEYS), consumers.c.reservation.is_(None))
    .where(consumers.c.movable.is_not(sa.false()))
    .distinct()
)
_HELD = Prepared(
    sa.select(allocations.c.consumer_id, *providers.c["id", "uuid"])
    .add_columns(*allocations.c["resource_class", "amount"], *inventories.c["root_id", "sharing"])
    .select_from(allocations.join(inventories))
    .join(providers, providers.c.id == allocations.c.provider_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)


def by_uuid(connection: sa.Connection, uuids: Iterable[str]) -> list[Mover]:
    return _loaded(connection, _BY_UUID, uuids)


def in_trees(connection: sa.Connection, root_ids: Iterable[int]) -> list[Mover]:
    """Return the consumers that hold anything in these trees, the oldest first."""
    ids = {own for (own,) in _IN_TREES.rows_for(connection, sorted(root_ids))}
    return _loaded(connection, _BY_ID, ids)


def trees_with_any(connection: sa.Connection, root_ids: Iterable[int], fixed: Fixed) -> set[int]:
    """Return those of the trees in which some consumer may be able to move.

    It is a quick test of the usual obstacles, which spares reading the consumers of other trees.
    """
    rows = _KINDS_IN_TREES.rows_for(connection, sorted(root_ids))
    return {
        root_id
        for root_id, project_id, consumer_type, user_id in rows
        if not (fixed.has_all(project_id, consumer_type) or is_pod(consumer_type, user_id))
    }


def _loaded(
    connection: sa.Connection, statement: Prepared, keys: Iterable[int] | Iterable[str]
) -> list[Mover]:
    found = {row[0]: Mover(*row) for row in statement.rows_for(connection, sorted(keys))}
    for own, *rest in sorted(map(tuple, _HELD.rows_for(connection, sorted(found)))):
        found[own].allocation_rows.append(Allocation(*rest))
    return [found[own] for own in sorted(found)]
