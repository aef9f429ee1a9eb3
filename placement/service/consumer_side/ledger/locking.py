"""Locking reservations, consumers, a gang and a host, in the order that db/locks.py gives."""

from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.connection.transaction import Transaction
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import can_skip_locked
from placement.db.tables import gang_requests
from placement.model.changes import ChangeSet
from placement.model.identity import Owner
from placement.model.search.trees import Tree
from placement.service.consumer_side.effects.before import CONSUMERS, Before
from placement.service.reads.host_names import tree_of_host
from placement.service.reads.providers import root_ids_of
from placement.service.reads.reservations import RESERVATIONS, holders_of, owned

_LOCK_GANG = (
    sa.update(gang_requests)
    .where(gang_requests.c.uuid == sa.bindparam("key"))
    .values(generation=gang_requests.c.generation + 1)
)
_GANGS = sa.select(gang_requests.c.uuid).where(gang_requests.c.uuid.in_(KEYS))
_LOCK = {
    (kind, skip): rows.with_for_update(skip_locked=skip)
    for kind, rows in ((locks.Kind.RESERVATION, RESERVATIONS), (locks.Kind.CONSUMER, CONSUMERS))
    for skip in (False, True)
}


def reservations(
    connection: sa.Connection, uuids: Iterable[str], *, wait: bool = True
) -> dict[str, Any]:
    """Lock the reservations as `consumers` does consumers, and return their rows."""
    held = Transaction.of(connection).reservations
    return _lock(connection, locks.Kind.RESERVATION, held, set(uuids), wait)


def reservation(connection: sa.Connection, uuid: str, owner: Owner) -> Any:
    """Lock a reservation and return its row, or raise NotFound unless it is this owner's."""
    return owned(reservations(connection, [uuid]).get(uuid), uuid, owner)


def consumers(
    connection: sa.Connection, uuids: Iterable[str], *, wait: bool = True
) -> dict[str, Any]:
    """Lock the consumers, and return the rows of those that exist, as they were when first locked.

    Unless it may `wait`, it leaves out those that another write holds.
    """
    held = Transaction.of(connection).consumers
    return _lock(connection, locks.Kind.CONSUMER, held, set(uuids), wait)


def is_owned(connection: sa.Connection, uuid: str, owner: Owner) -> bool:
    """Lock the consumer, and return whether it exists and is this owner's."""
    row = consumers(connection, [uuid]).get(uuid)
    return row is not None and owner.owns(row.project_id, row.user_id)


def holders(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, Any]:
    """Lock the consumers of some locked reservations' copies, and return their rows."""
    return consumers(connection, filter(None, holders_of(connection, uuids).values()))


def gang(connection: sa.Connection, uuid: str) -> bool:
    """Lock a gang, so that those who join it take turns, and return whether it is stored."""
    locks.note(connection, locks.Kind.GANG, [uuid], wait=True)
    return bool(connection.execute(_LOCK_GANG, {"key": uuid}).rowcount)


def gangs_if_free(connection: sa.Connection, uuids: Collection[str]) -> bool:
    """Lock some gangs without waiting, and return whether it has got them all."""
    locks.note(connection, locks.Kind.GANG, uuids, wait=False)
    free = _GANGS.with_for_update(skip_locked=can_skip_locked(connection.dialect))
    if len(rows_for(connection, free, sorted(uuids))) < len(uuids):
        return False
    for uuid in sorted(uuids):
        connection.execute(_LOCK_GANG, {"key": uuid})
    return True


def tree_of(connection: sa.Connection, host: str) -> Tree:
    """Lock the tree of the root with this name, and return it."""
    tree = tree_of_host(connection, host)
    if not locks.try_to_lock_trees(connection, [tree.root.id], wait=True):
        raise Raced
    return locks.read_again(connection, {tree.root.id: tree})[tree.root.id]


def trees_of(connection: sa.Connection, changes: ChangeSet) -> set[int]:
    """Lock the reservations and consumers of a change set, and return the root ids of its trees.

    It is for a write that locks further trees, and must take them all at once.
    """
    before = Before(connection, changes, reservations, consumers)
    claimed = set(root_ids_of(connection, before.provider_uuids()).values())
    return claimed | before.giving_back()


def _lock(
    connection: sa.Connection, kind: locks.Kind, held: dict[str, Any], uuids: set[str], wait: bool
) -> dict[str, Any]:
    if new := sorted(uuids - held.keys()):
        locks.note(connection, kind, new, wait=wait)
        skips = not wait and can_skip_locked(connection.dialect)
        rows = rows_for(connection, _LOCK[kind, skips], new)
        held |= dict.fromkeys(new if wait else ()) | {row.uuid: row for row in rows}
    return {uuid: held[uuid] for uuid in uuids if held.get(uuid)}
