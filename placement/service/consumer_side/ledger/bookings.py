"""Writing reservations, their copies and their bookings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from placement.db.connection.combining import run_together
from placement.db.connection.database import Database
from placement.db.connection.transaction import Write
from placement.db.sql.batches import BATCH_SIZE, KEYS, key_rows, run_for
from placement.db.sql.conditions import probe
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import bookings, copies, past_copies, reservations
from placement.model.changes import NewReservation
from placement.model.holdings.history import EndedBy
from placement.model.holdings.reservations import DAY_MS, CopyKey
from placement.model.requests.scheduling import Placement
from placement.model.settings import HistorySettings
from placement.service.consumer_side.effects.effect import Effect
from placement.service.consumer_side.ledger import events
from placement.service.reads.history import horizon

_DAYS_REMEMBERED = 30  # at least, after its end, a reservation is told from one that never was
_uuid, _number = sa.bindparam("key", type_=sa.String), sa.bindparam("copy", type_=sa.Integer)
_FORGOTTEN = sa.select(reservations.c.uuid).where(
    reservations.c.ended == sa.true(),
    reservations.c.ends_at < NOW_MS - sa.literal(_DAYS_REMEMBERED * DAY_MS, sa.BigInteger),
    ~probe(copies, copies.c.reservation == reservations.c.uuid),
)
_INSERT_RESERVATION, _INSERT_COPY, _INSERT_BOOKING, _INSERT_PAST_COPY = map(
    sa.insert, (reservations, copies, bookings, past_copies)
)
_INSERT_FIRM = _INSERT_RESERVATION.values(is_firm=sa.true())
_CHANGE = sa.update(reservations).where(reservations.c.uuid == _uuid)
_EXPIRE = _CHANGE.values(ended=sa.true(), unlogged_start=sa.null())
_CANCEL = _EXPIRE.values(cancelled=sa.true())
_DELETE = sa.delete(reservations).where(reservations.c.uuid.in_(KEYS))
_DELETE_PAST_COPIES = sa.delete(past_copies).where(past_copies.c.reservation.in_(KEYS))
_CHANGE_COPY = sa.update(copies).where(
    copies.c.reservation == _uuid,
    copies.c.number == _number,
    sa.func.coalesce(copies.c.consumer, sa.literal_column("''")) == sa.bindparam("holder"),
)
_SET_OWN_END = sa.update(bookings).where(
    bookings.c.reservation == _uuid,
    bookings.c.number == _number,
    bookings.c.provider_id == sa.bindparam("provider"),
    bookings.c.resource_class == sa.bindparam("name"),
)
_DELETE_BOOKINGS, _DELETE_COPIES = (
    sa.delete(each).where(each.c.reservation == _uuid, each.c.number.in_(KEYS))
    for each in (bookings, copies)
)
_DELETE_ALL = [sa.delete(each).where(each.c.reservation.in_(KEYS)) for each in (bookings, copies)]


def writes(connection: sa.Connection, effect: Effect) -> Iterator[Write]:
    changes = effect.before.changes
    for new in changes.reservations:
        _forget(connection, [new.reservation.uuid or ""] * new.replaces_cancelled)
        yield from _adding(effect, new)
        if not new.is_firm:
            events.record_booking(connection, new.reservation)
    if effect.before.copies.after:
        # At once, since a write cannot share a statement with one of the same rows.
        run_together(connection, Write(_DELETE_BOOKINGS, _by_reservation(changes.rebooked)))
        yield from _changing_copies(effect)
        yield from _changing_reservations(connection, effect)


def forget_old(database: Database, settings: HistorySettings) -> bool:
    """Delete a batch of the reservations that ended long ago, and return if more may be left."""
    old = _FORGOTTEN.where(reservations.c.ends_at <= horizon(settings)).limit(BATCH_SIZE)
    if uuids := database.read_autocommit(lambda each: each.scalars(old).all()):
        database.write_as_consumer(_forget, sorted(uuids))
    return len(uuids) == BATCH_SIZE


def _forget(connection: sa.Connection, uuids: list[str]) -> None:
    run_for(connection, _DELETE.where(reservations.c.ended == sa.true()), uuids)
    run_for(connection, _DELETE_PAST_COPIES, uuids)


def _adding(effect: Effect, new: NewReservation) -> Iterator[Write]:
    own = new.reservation
    row = {
        "uuid": own.uuid,
        "project_id": own.project_id,
        "user_id": own.user_id,
        "starts_at": own.window.start,
        "ends_at": own.window.end,
        "copy_count": len(own.copies),
        "request_digest": new.request_digest,
        "request": new.request,
        "gang": new.gang,
        "unlogged_start": None if new.is_firm else own.window.start,
    }
    yield Write(_INSERT_FIRM if new.is_firm else _INSERT_RESERVATION, [row])
    placed = {(own.uuid or "", number): each.placement for number, each in enumerate(own.copies)}
    rows = [
        _key(key) | _place(effect, each) | {"consumer": each.consumer_uuid}
        for key, each in placed.items()
    ]
    yield Write(_INSERT_COPY, rows)
    yield _booking(effect, placed.items())


def _changing_copies(effect: Effect) -> Iterator[Write]:
    """Yield the writes for the copies that stay, or that come back after they were lost."""
    before = effect.before
    stored, found = before.copies, []
    updates: dict[bool, list[dict[str, Any]]] = defaultdict(list)  # by whether they move
    for key, kept in stored.after.items():
        row = stored.rows.get(key)
        if not (kept and (time := before.time_of_change(key))):
            continue
        values = {"consumer": kept.consumer, "changed_at": time}
        values |= _place(effect, kept.rebooked) if kept.rebooked else {}
        if row:
            which = {"key": key[0], "copy": key[1], "holder": row.consumer or ""}
            updates[bool(kept.rebooked)].append(which | values)
        else:
            found.append(_key(key) | values)
    yield from (Write(_CHANGE_COPY, each, is_guarded=True) for each in updates.values())
    yield Write(_INSERT_COPY, found)
    yield _booking(effect, before.changes.rebooked.items())
    ends = [
        {"key": e.reservation, "copy": e.number, "provider": e.provider_id}
        | {"name": e.resource_class, "ends_at": own_end}
        for e in stored.bookings
        if (kept := stored.after[e[:2]]) and not kept.rebooked
        if (own_end := kept.end if kept.end > stored.end_of(e.reservation) else None) != e.ends_at
    ]
    yield Write(_SET_OWN_END, ends)


def _changing_reservations(connection: sa.Connection, effect: Effect) -> Iterator[Write]:
    """Yield the writes that drop copies and move ends. With its last copy, a reservation ends.

    Its row then stays for the history, unless it is firm or has not begun.
    """
    before = effect.before
    stored, changes = before.copies, before.changes
    dropped = [key for key, kept in stored.after.items() if not kept]
    counts = Counter(key[0] for key in dropped)
    emptied = counts.keys() - {
        e[0] for e in (*stored.rows, *stored.after) if stored.after.get(e, 1)
    }
    some = _by_reservation(key for key in dropped if key[0] not in emptied)
    yield from (Write(each, some) for each in (_DELETE_BOOKINGS, _DELETE_COPIES))
    yield from (Write(each, key_rows(sorted(emptied))) for each in _DELETE_ALL)
    deleted, ending, updates = [], set(), defaultdict(list)
    for uuid in sorted({*counts, *changes.new_ends, *changes.endings} & stored.reservations.keys()):
        row, end = stored.reservations[uuid], stored.end_of(uuid)
        # A firm one is written for each copy, so that its last two cannot go unseen by each other.
        values = {"key": uuid, "copy_count": row.copy_count - counts[uuid] * row.is_firm}
        if uuid in emptied and (row.is_firm or (before.now <= row.starts_at and not row.ended)):
            deleted.append(uuid)
        elif not row.ended and (uuid in emptied or uuid in changes.endings):
            ending |= set() if row.is_firm else {uuid}
            how = _EXPIRE if changes.ended_by is EndedBy.EXPIRY else _CANCEL
            updates[how].append(values | {"ends_at": min(end, before.now)})
        elif row.is_firm or end != row.ends_at:
            updates[_CHANGE].append(values | {"ends_at": end})
    events.record_reservations(connection, before, {*deleted, *ending})
    yield Write(_DELETE, key_rows(deleted))
    yield from (Write(*each) for each in updates.items())
    past = [
        _key(key) | {"host": row.host, "placement": row.placement}
        for key, row in stored.rows.items()
        if key[0] in ending
    ]
    yield Write(_INSERT_PAST_COPY, past)


def _booking(effect: Effect, placed: Iterable[tuple[CopyKey, Placement]]) -> Write:
    rows = [
        _key(key) | {"provider_id": provider_id, "resource_class": name, "amount": amount}
        for key, placement in placed
        for (provider_id, name), amount in effect.by_key(placement.allocations).items()
    ]
    return Write(_INSERT_BOOKING, rows)


def _key(key: CopyKey) -> dict[str, Any]:
    return {"reservation": key[0], "number": key[1]}


def _place(effect: Effect, placement: Placement) -> dict[str, Any]:
    return {"host_id": effect.by_uuid[placement.host_uuid].id, "placement": placement.stored_form()}


def _by_reservation(keys: Iterable[CopyKey]) -> list[dict[str, Any]]:
    numbers = defaultdict(list)
    for uuid, number in sorted(keys):
        numbers[uuid].append(number)
    return [row | {"key": uuid} for uuid, own in numbers.items() for row in key_rows(own)]
