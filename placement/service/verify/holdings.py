"""The checks of consumers, reservations and quotas."""

import contextlib
import functools
import itertools
from collections.abc import Iterator

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import conditions
from placement.db.tables import (
    allocations,
    bookings,
    consumers,
    copies,
    cpus,
    reservations,
)
from placement.model.holdings.movers import Mover
from placement.model.requests.scheduling import Placement
from placement.service.reads import movers, quotas
from placement.service.verify.differences import Difference, wrong_value

_is_its_copy = (
    copies.c.consumer == consumers.c.uuid,
    copies.c.reservation == consumers.c.reservation,
)
_WITHOUT_COPY = sa.select(*consumers.c["uuid", "reservation"]).where(
    consumers.c.reservation.is_not(None), ~conditions.probe(copies, *_is_its_copy)
)
_WITHOUT_CONSUMER = sa.select(*copies.c["reservation", "number", "consumer"]).where(
    copies.c.consumer.is_not(None), ~conditions.probe(consumers, *_is_its_copy)
)
_LEFT_OVER = (
    sa.select(*copies.c["reservation", "number"])
    .join_from(copies, reservations)
    .where(copies.c.consumer.is_(None), reservations.c.is_firm | reservations.c.ended)
)
_count = sa.select(sa.func.count()).where(copies.c.reservation == reservations.c.uuid)
_stored, _actual = reservations.c.copy_count, _count.scalar_subquery()
_MISCOUNTED = sa.select(reservations.c.uuid, _stored, _actual).where(
    (_stored < _actual) | (reservations.c.is_firm & (_stored > _actual))
)
_outlasts = consumers.c.notice.is_not(None) & (consumers.c.expires_at > reservations.c.ends_at)
_own_end = sa.case((_outlasts, consumers.c.expires_at))
_WRONG_ENDS = (
    sa.select(*bookings.c["reservation", "number", "ends_at"], _own_end)
    .select_from(bookings.join(copies).join(reservations))
    .outerjoin(consumers, consumers.c.uuid == copies.c.consumer)
    .where(sa.func.coalesce(bookings.c.ends_at, 0) != sa.func.coalesce(_own_end, 0))
    .distinct()
)
_EMPTY = sa.select(*consumers.c["id", "uuid"]).where(
    ~conditions.probe(allocations, allocations.c.consumer_id == consumers.c.id)
)


def check_copies(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each link between a consumer and a copy that only one of them has."""
    for uuid, reservation in connection.execute(_WITHOUT_COPY).all():
        own = consumers.c.uuid == uuid
        yield wrong_value(f"Consumer {uuid}", consumers.c.reservation, reservation, None, own)
    for reservation, number, uuid in connection.execute(_WITHOUT_CONSUMER).all():
        own = (copies.c.reservation == reservation) & (copies.c.number == number)
        yield wrong_value(f"Reservation {reservation}", copies.c.consumer, uuid, None, own)


def check_leftovers(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each copy that should have gone with its claim."""
    for uuid, number in connection.execute(_LEFT_OVER).all():
        words = f"Reservation {uuid}: copy {number} has outlasted its claim"
        yield Difference(words, functools.partial(_remove_copy, uuid, number))


def _remove_copy(uuid: str, number: int, connection: sa.Connection) -> None:
    for table in bookings, copies:
        connection.execute(sa.delete(table).filter_by(reservation=uuid, number=number))
    firm = reservations.c.uuid == uuid, reservations.c.is_firm
    connection.execute(
        sa.update(reservations).where(*firm).values(copy_count=reservations.c.copy_count - 1)
    )
    connection.execute(sa.delete(reservations).where(*firm, reservations.c.copy_count == 0))


def check_copy_counts(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each `copy_count` that its copies rule out."""
    for uuid, stored, actual in connection.execute(_MISCOUNTED).all():
        yield wrong_value(
            f"Reservation {uuid}", _stored, stored, actual, reservations.c.uuid == uuid
        )


def check_own_ends(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each copy that is not booked for as long as its claim under notice."""
    for row in connection.execute(_WRONG_ENDS).all():
        uuid, number, stored, expected = row[0], row[1], row.ends_at, row[-1]
        own = bookings.c.reservation == uuid, bookings.c.number == number
        yield wrong_value(f"Reservation {uuid}", bookings.c.ends_at, stored, expected, *own)


def check_consumers(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each consumer that has no allocations."""
    for own_id, uuid in connection.execute(_EMPTY).all():
        yield Difference(
            f"Consumer {uuid} has no allocations", functools.partial(_remove_consumer, own_id)
        )


def check_gangs(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each consumer whose gang, or whose request in it, is not stored."""
    stored = tables.gang_requests
    for column in consumers.c["gang", "gang_request"]:
        is_stored = conditions.probe(
            stored, stored.c.uuid == column, stored.c.gang == consumers.c.gang
        )
        lacking = sa.select(consumers.c.uuid, column).where(column.is_not(None), ~is_stored)
        for uuid, value in connection.execute(lacking).all():
            yield wrong_value(f"Consumer {uuid}", column, value, None, consumers.c.uuid == uuid)


def check_moves(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each move whose two places are not what its consumer holds."""
    uuids = connection.scalars(sa.select(consumers.c.uuid).where(consumers.c.move.is_not(None)))
    for each in movers.by_uuid(connection, uuids.all()):
        if not _is_sound(each):
            words = f"Consumer {each.uuid}: its move is not between the places that it holds"
            yield Difference(words, functools.partial(_forget_move, each.uuid))


def _is_sound(mover: Mover) -> bool:
    with contextlib.suppress(KeyError, TypeError, ValueError):  # of JSON that is damaged
        source = Placement.from_stored_form(mover.placement or "").allocations
        if (move := mover.under_way) and mover.moved_at:
            return move.source == source and move.allocations == mover.allocations
    return False


def _forget_move(uuid: str, connection: sa.Connection) -> None:
    """Leave the consumer all that it holds, since it may be running in either place."""
    forgotten = dict.fromkeys(("move", "moved_at", "placement", "request_digest"))
    connection.execute(sa.update(consumers).where(consumers.c.uuid == uuid), forgotten)


def _remove_consumer(consumer_id: int, connection: sa.Connection) -> None:
    connection.execute(
        sa.update(cpus).where(cpus.c.consumer_id == consumer_id).values(consumer_id=None)
    )
    connection.execute(sa.delete(consumers).where(consumers.c.id == consumer_id))


def check_quotas(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each sum in a quota that is not that of what its project has."""
    columns = tables.quotas.c
    stored = connection.execute(sa.select(tables.quotas).order_by(*tables.quotas.primary_key)).all()
    for project_id, rows in itertools.groupby(stored, lambda row: row.project_id):
        expected = {
            columns.used: quotas.use_of(connection, project_id),
            columns.preemptible: quotas.preemptible_use_of(connection, project_id),
        }
        for row, (column, sums) in itertools.product(rows, expected.items()):
            if (found := getattr(row, column.name)) != sums[name := row.resource_class]:
                own = columns.project_id == project_id, columns.resource_class == name
                yield wrong_value(f"Project {project_id}, {name}", column, found, sums[name], *own)
