"""Reading preemptible claims, as the choice of victims needs them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.availability import IS_PREEMPTIBLE
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import by_row, probe
from placement.db.sql.id_lists import ids_in, listed
from placement.db.tables import allocations, consumers, holds, inventories
from placement.model.search.host_table import Ints


class Member(NamedTuple):
    """A victim's consumer. If its first four are the same under its lock, so is all it holds."""

    uuid: str
    id: int
    generation: int
    hold: str | None
    expires_at: int


_is_live = holds.c.cancelled == sa.false(), holds.c.uuid != sa.bindparam("ended", type_=sa.String)
_is_counted_on = probe(holds, holds.c.uuid == consumers.c.hold, *_is_live)
_ANY = Prepared(sa.select(probe(consumers, IS_PREEMPTIBLE)))
_UNDER_NOTICE = Prepared(
    sa.select(listed(consumers.c.id), _is_counted_on)
    .where(IS_PREEMPTIBLE, consumers.c.hold > "")
    .group_by(consumers.c.hold)
)
_source = inventories.join(allocations).join(consumers)
_IN_TREES = Prepared(
    sa.select(inventories.c.root_id, *consumers.c["id", "uuid", "gang", "hold"])
    .add_columns(*allocations.c["provider_id", "resource_class", "amount"])
    .select_from(_source)
    .where(inventories.c.root_id.in_(KEYS), by_row(IS_PREEMPTIBLE), ~_is_counted_on)
)
_in_gangs = consumers.c.gang.in_(KEYS), consumers.c.gang.is_not(None)
_GANGS = Prepared(
    sa.select(consumers.c.gang, sa.func.count(), sa.func.min(consumers.c.id))
    .where(*_in_gangs)
    .group_by(consumers.c.gang)
)
_trees = sa.select(inventories.c.root_id).select_from(_source).distinct()
_TREES = Prepared(_trees.where(consumers.c.uuid.in_(KEYS))), Prepared(_trees.where(*_in_gangs))
_members = sa.select(*consumers.c[Member._fields])
_BY_UUID = Prepared(_members.where(consumers.c.uuid.in_(KEYS)))
_OF_GANGS = Prepared(_members.where(*_in_gangs))


def exist(connection: sa.Connection) -> bool:
    return bool(_ANY.rows(connection)[0][0])


def under_notice(connection: sa.Connection, ended: str) -> tuple[Ints, Ints]:
    """Return the ids of those under notice, and of those among them that no hold counts on.

    One hold may be taken to have `ended`.
    """
    rows = _UNDER_NOTICE.rows(connection, ended=ended)
    costless = (ids for ids, is_counted_on in rows if not is_counted_on)
    return ids_in(",".join(ids for ids, _ in rows)), ids_in(",".join(costless))


def in_trees(connection: sa.Connection, root_ids: Iterable[int], ended: str) -> list[Any]:
    """Return the allocations of those that no hold counts on, but for one that has `ended`.

    Each has a root id, the consumer's id, uuid, gang and last hold, and an inventory's amount.
    """
    return _IN_TREES.rows_for(connection, sorted(root_ids), ended=ended)


def gangs(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Return the number of each gang's members, and the lowest of their ids."""
    return {uuid: (size, first) for uuid, size, first in _GANGS.rows_for(connection, sorted(uuids))}


def trees_of(connection: sa.Connection, uuid: str, *, is_gang: bool) -> list[int]:
    """Return the root ids of the trees in which a consumer or a gang holds something."""
    return [root_id for (root_id,) in _TREES[is_gang].rows_for(connection, [uuid])]


def members(connection: sa.Connection, uuids: Iterable[str], gangs: Iterable[str]) -> list[Member]:
    """Return some consumers and all those of some gangs, in the order of their uuids."""
    rows = _BY_UUID.rows_for(connection, uuids) + _OF_GANGS.rows_for(connection, gangs)
    return sorted(map(Member._make, rows))
