"""The one path by which reservations and their bookings are written.

One rule holds for each inventory: its ordinary claims and the peak of its bookings together fit its
capacity. Its `held` is that peak, less what the reservations' own claims have in `used`, so a claim
still checks only one row. Each write here locks the trees, and works the peaks out again.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.combining import run_together
from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.search.bookings import bookings_on
from placement.db.sql import conditions
from placement.db.sql.availability import RESERVATION_HAS_EXPIRED
from placement.db.sql.batches import BATCH_SIZE, KEYS, rows_for, run_for
from placement.db.sql.dialects import NOW_MS, can_skip_locked
from placement.db.tables import bookings, copies, inventories, providers, reservations
from placement.model.calendar import Booking, peaks_of
from placement.model.errors import NotFound
from placement.model.history import EndedBy
from placement.model.identity import Owner
from placement.model.reservations import ALWAYS, DAY_MS, Reservation, Window
from placement.model.trees import InventoryKey, Tree
from placement.service.consumer_side import claims, quotas
from placement.service.consumer_side.stored_placements import stored_form

CopyKey = tuple[str, int]  # a reservation's uuid and a copy's number

_DAYS_REMEMBERED = 30  # after its end, a reservation is told from one that never was
_BY_UUID = (
    sa.select(reservations).where(reservations.c.uuid.in_(KEYS)).order_by(reservations.c.uuid)
)
_LOCK = {skip: _BY_UUID.with_for_update(skip_locked=skip) for skip in (False, True)}
_NOW = Prepared(sa.select(NOW_MS))
_root = sa.select(providers.c.root_id).where(providers.c.id == bookings.c.provider_id)
_BOOKINGS = sa.select(bookings, _root.scalar_subquery().label("root_id")).where(
    bookings.c.reservation.in_(KEYS)
)
_COPIES = sa.select(*copies.c["reservation", "number", "consumer"]).where(
    copies.c.reservation.in_(KEYS)
)
_ON_PROVIDERS = sa.union(
    sa.select(*bookings.c["reservation", "number"]).where(bookings.c.provider_id.in_(KEYS)),
    sa.select(*copies.c["reservation", "number"]).where(copies.c.host_id.in_(KEYS)),
)
_STILL_EXPIRED = sa.select(reservations.c.uuid).where(
    reservations.c.uuid.in_(KEYS), RESERVATION_HAS_EXPIRED
)
_FORGOTTEN = sa.select(reservations.c.uuid).where(
    reservations.c.ended == sa.true(),
    reservations.c.ends_at < NOW_MS - sa.literal(_DAYS_REMEMBERED * DAY_MS, sa.BigInteger),
)
_INSERT_RESERVATION, _INSERT_COPY, _INSERT_BOOKING = map(
    sa.insert, (reservations, copies, bookings)
)
_DELETE_PARTS = [
    sa.delete(table).where(
        table.c.reservation == sa.bindparam("uuid"), table.c.number == sa.bindparam("copy")
    )
    for table in (bookings, copies)
]
_DELETE = sa.delete(reservations).where(reservations.c.uuid.in_(KEYS))
_MARK_ENDED = sa.update(reservations).where(reservations.c.uuid.in_(KEYS)).values(ended=True)
_ADD_HELD = (
    sa.update(inventories)
    .where(
        inventories.c.provider_id == sa.bindparam("provider"),
        inventories.c.resource_class == sa.bindparam("name"),
    )
    .values(held=inventories.c.held + sa.bindparam("change", type_=sa.BigInteger))
)
# As for a claim, the UPDATE repeats the check that was made on the tree.
_ADD_HELD_IF_FITS = _ADD_HELD.where(
    conditions.within_capacity(inventories, sa.bindparam("needed", type_=sa.BigInteger))
)


def now(connection: sa.Connection) -> int:
    """Return the database's time, in milliseconds."""
    return int(_NOW.rows(connection)[0][0])


def lock(connection: sa.Connection, uuids: Iterable[str], *, wait: bool = True) -> dict[str, Any]:
    """Lock the reservations in the order of their uuids, and return the rows of those it got."""
    statement = _LOCK[not wait and can_skip_locked(connection.dialect)]
    return {row.uuid: row for row in rows_for(connection, statement, sorted(uuids))}


def lock_owned(connection: sa.Connection, uuid: str, owner: Owner) -> tuple[Any, int]:
    """Lock a reservation of this owner, and return its row and the time. It may have ended."""
    row = lock(connection, [uuid]).get(uuid)
    if row is None or not owner.owns(row.project_id, row.user_id):
        raise NotFound(f"There is no reservation {uuid}.")
    return row, now(connection)


def lock_unended(connection: sa.Connection, uuid: str, owner: Owner) -> tuple[Any, int]:
    row, time = lock_owned(connection, uuid, owner)
    if row.ended or row.ends_at <= time:
        raise NotFound(f"Reservation {uuid} has ended.")
    return row, time


def add(
    connection: sa.Connection, new: Reservation, request_digest: str, trees: Mapping[int, Tree]
) -> None:
    """Store a reservation whose placements fit its window on these locked trees.

    The commit raises QuotaExceeded if its project's quota does not allow it.
    """
    ids = {each.uuid: each.id for tree in trees.values() for each in tree.providers}
    copy_rows, booking_rows, amounts = [], [], Counter[InventoryKey]()
    for number, (placement, _) in enumerate(new.copies):
        key = {"reservation": new.uuid, "number": number}
        copy_rows.append(
            key | {"host_id": ids[placement.host_uuid], "placement": stored_form(placement)}
        )
        for uuid, by_class in placement.allocations.items():
            for name, amount in by_class.items():
                amounts[ids[uuid], name] += amount
                booking_rows.append(
                    key | {"provider_id": ids[uuid], "resource_class": name, "amount": amount}
                )
    locks.lock_trees(connection, trees)
    _hold(connection, amounts, new.window)
    row = {
        "uuid": new.uuid,
        "project_id": new.project_id,
        "user_id": new.user_id,
        "starts_at": new.window.start,
        "ends_at": new.window.end,
        "copy_count": len(copy_rows),
        "request_digest": request_digest,
    }
    run_together(
        connection,
        (_INSERT_RESERVATION, [row]),
        (_INSERT_COPY, copy_rows),
        (_INSERT_BOOKING, booking_rows),
    )
    quotas.charge_at_commit(connection, {new.project_id: by_class_of(amounts)})


def consumers_of(connection: sa.Connection, uuids: Iterable[str]) -> set[str]:
    return {each.consumer for each in rows_for(connection, _COPIES, uuids) if each.consumer}


def trees_of(connection: sa.Connection, uuids: Iterable[str]) -> set[int]:
    return {each.root_id for each in rows_for(connection, _BOOKINGS, uuids)}


def lock_parts(connection: sa.Connection, uuid: str) -> tuple[Counter[InventoryKey], list[str]]:
    """Lock a locked reservation's consumers and trees. Return its amounts, and those consumers."""
    consumers = list(claims.lock_consumers(connection, consumers_of(connection, [uuid])))
    rows = rows_for(connection, _BOOKINGS, [uuid])
    locks.lock_trees(connection, {each.root_id for each in rows})
    return _amounts(rows), consumers


def set_end(connection: sa.Connection, row: Any, amounts: Counter[InventoryKey], end: int) -> None:
    """Move the end of a reservation after `lock_parts`. A later end must have been found to fit."""
    if end > row.ends_at:
        _hold(connection, amounts, Window(row.ends_at, end))
    else:
        _unhold(connection, [(*key, end, row.ends_at, amount) for key, amount in amounts.items()])
    own = reservations.c.uuid == row.uuid
    connection.execute(sa.update(reservations).where(own), {"ends_at": end})


def cancel(connection: sa.Connection, uuid: str, owner: Owner, caller: str | None = None) -> None:
    """Delete a reservation, and release its claims."""
    row, _ = lock_unended(connection, uuid, owner)
    _drop(connection, {uuid: row}, None, caller)
    run_for(connection, _DELETE, [uuid])


def end_expired(connection: sa.Connection, uuids: Sequence[str], *, wait: bool = True) -> None:
    """End those of the reservations whose windows are still over once they are locked.

    Unless it may `wait`, it leaves those that another write holds, or one of whose trees it holds.
    """
    locked = lock(connection, uuids, wait=wait)
    expired = {uuid for (uuid,) in rows_for(connection, _STILL_EXPIRED, locked)}
    claims.lock_consumers(connection, consumers_of(connection, expired))
    rows = rows_for(connection, _BOOKINGS, expired)
    trees = locks.try_to_lock_trees(connection, {each.root_id for each in rows}, wait=wait)
    expired -= {each.reservation for each in rows if each.root_id not in trees}
    _drop(connection, {uuid: locked[uuid] for uuid in expired}, None, None)
    run_for(connection, _MARK_ENDED, sorted(expired))


def copies_on(connection: sa.Connection, provider_ids: Iterable[int]) -> set[CopyKey]:
    """Return the copies that book some of these providers, or have one as their host."""
    return set(map(tuple, rows_for(connection, _ON_PROVIDERS, provider_ids)))


def reservations_on(connection: sa.Connection, provider_ids: Iterable[int]) -> set[str]:
    return {uuid for uuid, _ in copies_on(connection, provider_ids)}


def drop_copies(
    connection: sa.Connection, some: Collection[CopyKey], caller: str | None
) -> list[str]:
    """Delete copies whose providers are to go, and return the consumers that were released.

    A reservation keeps its other copies, and is deleted with its last.
    """
    locked = lock(connection, {uuid for uuid, _ in some})
    released = _drop(connection, locked, some, caller, EndedBy.RETIRE)
    left = {each.reservation for each in rows_for(connection, _COPIES, locked)}
    run_for(connection, _DELETE, sorted(uuid for uuid in locked.keys() - left))
    return released


def forget_old(database: Database) -> None:
    """Delete a batch of the reservations that ended long ago."""
    uuids = database.read_autocommit(lambda each: each.scalars(_FORGOTTEN.limit(BATCH_SIZE)).all())
    if uuids:
        database.write_as_consumer(lambda each: run_for(each, _DELETE, sorted(uuids)))


def by_class_of(amounts: Mapping[InventoryKey, int]) -> Counter[str]:
    sums = Counter[str]()
    for (_, name), amount in amounts.items():
        sums[name] += amount
    return sums


def _drop(
    connection: sa.Connection,
    locked: Mapping[str, Any],
    only: Collection[CopyKey] | None,
    caller: str | None,
    ended_by: EndedBy | None = None,
) -> list[str]:
    """Delete all or `only` some copies of locked reservations, and return their consumers."""
    going, rows = (
        [
            each
            for each in rows_for(connection, statement, locked)
            if only is None or each[:2] in only
        ]
        for statement in (_COPIES, _BOOKINGS)
    )
    if not going:
        return []
    consumers = list(claims.lock_consumers(connection, (e.consumer for e in going if e.consumer)))
    locks.lock_trees(connection, {each.root_id for each in rows})
    if consumers:
        claims.release_all(connection, consumers, caller=caller, ended_by=ended_by)
    freed, by_project = list[Booking](), defaultdict[str, Counter[str]](Counter)
    for each in rows:
        own = locked[each.reservation]
        freed.append(
            (each.provider_id, each.resource_class, own.starts_at, own.ends_at, each.amount)
        )
        by_project[own.project_id][each.resource_class] -= each.amount
    _unhold(connection, freed)
    for statement in _DELETE_PARTS:
        connection.execute(statement, [{"uuid": each[0], "copy": each[1]} for each in going])
    quotas.charge_at_commit(connection, by_project)
    return consumers


def _hold(connection: sa.Connection, amounts: Counter[InventoryKey], window: Window) -> None:
    """Raise `held` for bookings that are not yet stored, or raise Raced if they do not fit."""
    stored = bookings_on(connection, (provider_id for provider_id, _ in amounts))
    peaks, in_window = peaks_of(stored, ALWAYS), peaks_of(stored, window)
    rows = [
        {"provider": key[0], "name": key[1], "needed": needed, "change": max(0, needed)}
        for key, amount in sorted(amounts.items())
        for needed in [in_window.get(key, 0) + amount - peaks.get(key, 0)]
    ]
    if run_together(connection, (_ADD_HELD_IF_FITS, rows)) != [len(rows)]:
        raise Raced


def _unhold(connection: sa.Connection, freed: Sequence[Booking]) -> None:
    """Lower `held` for bookings, or parts of their windows, that are still stored."""
    stored = bookings_on(connection, (each[0] for each in freed))
    before = peaks_of(stored, ALWAYS)
    after = peaks_of([*stored, *((*each[:4], -each[4]) for each in freed)], ALWAYS)
    rows = [
        {"provider": key[0], "name": key[1], "change": after[key] - peak}
        for key, peak in sorted(before.items())
        if after[key] != peak
    ]
    run_together(connection, (_ADD_HELD, rows))


def _amounts(rows: Iterable[Any]) -> Counter[InventoryKey]:
    amounts = Counter[InventoryKey]()
    for each in rows:
        amounts[each.provider_id, each.resource_class] += each.amount
    return amounts
