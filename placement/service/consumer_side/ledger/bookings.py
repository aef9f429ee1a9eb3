"""Writing reservations, their copies and their bookings."""

from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.connection.transaction import Write
from placement.db.sql.batches import BATCH_SIZE, KEYS, key_rows, run_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import bookings, copies, reservations
from placement.model.changes import NewReservation
from placement.model.holdings.history import EndedBy
from placement.model.holdings.reservations import DAY_MS
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.effect import Effect

_DAYS_REMEMBERED = 30  # after its end, a reservation is told from one that never was
_uuid = sa.bindparam("key", type_=sa.String)
_FORGOTTEN = sa.select(reservations.c.uuid).where(
    reservations.c.ended == sa.true(),
    reservations.c.ends_at < NOW_MS - sa.literal(_DAYS_REMEMBERED * DAY_MS, sa.BigInteger),
)
_INSERT_RESERVATION, _INSERT_COPY, _INSERT_BOOKING = map(
    sa.insert, (reservations, copies, bookings)
)
_SET_END = sa.update(reservations).where(reservations.c.uuid == _uuid)
_TAKE_COPY = sa.update(copies).where(
    copies.c.reservation == _uuid,
    copies.c.number == sa.bindparam("copy"),
    copies.c.consumer.is_(None),
)
_FREE_COPIES = sa.update(copies).where(copies.c.consumer.in_(KEYS)).values(consumer=sa.null())
_DELETE_SOME = [
    sa.delete(each).where(each.c.reservation == _uuid, each.c.number.in_(KEYS))
    for each in (bookings, copies)
]
_DELETE_ALL = [sa.delete(each).where(each.c.reservation.in_(KEYS)) for each in (bookings, copies)]
_DELETE = sa.delete(reservations).where(reservations.c.uuid.in_(KEYS))
_MARK_ENDED = sa.update(reservations).where(reservations.c.uuid.in_(KEYS)).values(ended=sa.true())


def writes(effect: Effect) -> Iterator[Write]:
    before, changes = effect.before, effect.before.changes
    if not (before.reservations or changes.reservations or effect.of_copies):
        return
    for new in changes.reservations:
        yield from _adding(effect, new)
    yield Write(_SET_END, [{"key": uuid, "ends_at": end} for uuid, end in changes.new_ends.items()])
    dropped = {before.holders.get(key) for key in changes.dropped_copies}
    rows = (before.consumers.get(e.consumer_uuid) for e in before.claims if not e.allocations)
    freed = [row.uuid for row in rows if row and row.reservation and row.uuid not in dropped]
    yield Write(_FREE_COPIES, key_rows(freed))
    taken = [
        {"key": each.copy[0], "copy": each.copy[1], "consumer": each.consumer_uuid}
        for each in changes.claims
        if each.copy
    ]
    yield Write(_TAKE_COPY, taken, is_guarded=True)
    yield from _dropping(before) if changes.dropped_copies else ()


def forget_old(database: Database) -> bool:
    """Delete a batch of the reservations that ended long ago, and return if more may be left."""
    uuids = database.read_autocommit(lambda each: each.scalars(_FORGOTTEN.limit(BATCH_SIZE)).all())
    if uuids:
        database.write_as_consumer(lambda each: run_for(each, _DELETE, sorted(uuids)))
    return len(uuids) == BATCH_SIZE


def _adding(effect: Effect, new: NewReservation) -> Iterator[Write]:
    own, copy_rows, booking_rows = new.reservation, [], []
    for number, (placement, _) in enumerate(own.copies):
        key = {"reservation": own.uuid, "number": number}
        host = effect.by_uuid[placement.host_uuid]
        copy_rows.append(key | {"host_id": host.id, "placement": placement.stored_form()})
        booking_rows += [
            key | {"provider_id": provider_id, "resource_class": name, "amount": amount}
            for (provider_id, name), amount in effect.by_key(placement.allocations).items()
        ]
    row = {
        "uuid": own.uuid,
        "project_id": own.project_id,
        "user_id": own.user_id,
        "starts_at": own.window.start,
        "ends_at": own.window.end,
        "copy_count": len(copy_rows),
        "request_digest": new.request_digest,
        "request": new.request,
        "gang": new.gang,
    }
    yield Write(_INSERT_RESERVATION, [row])
    yield Write(_INSERT_COPY, copy_rows)
    yield Write(_INSERT_BOOKING, booking_rows)


def _dropping(before: Before) -> Iterator[Write]:
    """Yield the writes that drop copies. With its last, a reservation goes or is marked ended."""
    dropped, numbers = before.changes.dropped_copies, defaultdict(list)
    for uuid, number in sorted(dropped):
        numbers[uuid].append(number)
    kept = {key[0] for key in before.holders if key not in dropped}
    some = [row | {"key": uuid} for uuid in sorted(kept) for row in key_rows(numbers.pop(uuid, ()))]
    yield from (Write(each, some) for each in _DELETE_SOME)
    last = _MARK_ENDED if before.changes.ended_by is EndedBy.EXPIRY else _DELETE
    yield from (Write(each, key_rows(numbers)) for each in (*_DELETE_ALL, last))
