"""Reading reservations, with their copies and what puts those at risk."""

import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.availability import HAS_COPIES
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import Condition, probe
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import (
    bookings,
    consumers,
    copies,
    past_copies,
    pool_hosts,
    pools,
    providers,
    reservations,
)
from placement.model.errors import NotFound, UnknownName
from placement.model.holdings.reservations import (
    Copy,
    CopyKey,
    Reservation,
    ReservationQuery,
    Window,
)
from placement.model.identity import Owner
from placement.model.requests.parsing import stored_booking
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.service.reads import cpus, risks, topology
from placement.service.reads.providers import find_by_word

_JUDGED_AT_ONCE = 5000
_NOW = Prepared(sa.select(NOW_MS))
_ROWS = sa.select(*(each for each in reservations.c if each.name != "request"))
RESERVATIONS = _ROWS.where(reservations.c.uuid.in_(KEYS)).order_by(reservations.c.uuid)
_REQUESTS = sa.select(*reservations.c["uuid", "request"]).where(
    reservations.c.uuid.in_(KEYS), reservations.c.request.is_not(None)
)
_PAST = sa.select(past_copies).where(past_copies.c.reservation.in_(KEYS))
_root = sa.select(providers.c.root_id).where(providers.c.id == bookings.c.provider_id)
_BOOKINGS = sa.select(bookings, _root.scalar_subquery().label("root_id")).where(
    bookings.c.reservation.in_(KEYS)
)
_HOLDERS = sa.select(*copies.c["reservation", "number", "consumer"]).where(
    copies.c.reservation.in_(KEYS)
)
_ON_PROVIDERS = sa.union(
    sa.select(*bookings.c["reservation", "number"]).where(bookings.c.provider_id.in_(KEYS)),
    sa.select(*copies.c["reservation", "number"]).where(copies.c.host_id.in_(KEYS)),
)
_gang = sa.select(consumers.c.gang).where(consumers.c.uuid == copies.c.consumer).scalar_subquery()
_COPIES = sa.select(copies, _gang.label("gang")).where(copies.c.reservation.in_(KEYS))


def time_on(connection: sa.Connection) -> int:
    """Return the database's time, in milliseconds."""
    return int(_NOW.rows(connection)[0][0])


def get(connection: sa.Connection, uuid: str, owner: Owner, or_ended: bool = False) -> Reservation:
    """Return a reservation that has not ended, `or_ended` just now. It needs a snapshot."""
    row, now = owned(row_of(connection, uuid), uuid, owner), time_on(connection)
    return completed(connection, [row if or_ended else unended(row, now)], now)[0]


def row_of(connection: sa.Connection, uuid: str) -> Any:
    return next(iter(rows_for(connection, RESERVATIONS, [uuid])), None)


def owned(row: Any, uuid: str, owner: Owner) -> Any:
    """Return a reservation's row, or raise NotFound if there is none or it is another's.

    One that was cancelled is only history.
    """
    if row is None or row.cancelled or not owner.owns(row.project_id, row.user_id):
        raise NotFound(f"There is no reservation {uuid}.")
    return row


def unended(row: Any, now: int) -> Any:
    if row.ended or row.ends_at <= now:
        raise NotFound(f"Reservation {row.uuid} has ended.")
    return row


def requests_of(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, ScheduleRequest]:
    """Return what each copy has asked for, by reservation. Before schema 0008 it was not stored."""
    return {uuid: stored_booking(text) for uuid, text in rows_for(connection, _REQUESTS, uuids)}


def bookings_of(connection: sa.Connection, uuids: Iterable[str]) -> list[Any]:
    """Return the reservations' rows in `bookings`, each with its provider's `root_id`."""
    return rows_for(connection, _BOOKINGS, uuids)


def holders_of(connection: sa.Connection, uuids: Iterable[str]) -> dict[CopyKey, str | None]:
    """Return the consumer of each of the reservations' copies, or None if it is unclaimed."""
    return {row[:2]: row.consumer for row in rows_for(connection, _HOLDERS, uuids)}


def lost_copies(row: Any, stored: Container[CopyKey]) -> list[CopyKey]:
    """Return the copies that went with their providers. Those of a firm one are not missed."""
    keys = ((row.uuid, number) for number in range(0 if row.is_firm else row.copy_count))
    return [each for each in keys if each not in stored]


def copies_on(connection: sa.Connection, provider_ids: Iterable[int]) -> set[CopyKey]:
    """Return the copies that book some of these providers, or have one as their host."""
    return set(map(tuple, rows_for(connection, _ON_PROVIDERS, provider_ids)))


def reservations_on(connection: sa.Connection, provider_ids: Iterable[int]) -> set[str]:
    return {uuid for uuid, _ in copies_on(connection, provider_ids)}


def find(
    connection: sa.Connection, query: ReservationQuery, size: int, after: tuple[int, str] | None
) -> list[Reservation]:
    """Return up to `size` by start and uuid, from `after` on. It needs a snapshot.

    Only a query's `since` finds those that have ended.
    """
    if query.is_at_risk is None:
        return _page(connection, query, size, after)
    return list(itertools.islice(every(connection, query, after), size))


def every(
    connection: sa.Connection, query: ReservationQuery, after: tuple[int, str] | None = None
) -> Iterator[Reservation]:
    """Yield all that `find` would give. Risk is not stored, so it judges them batch by batch."""
    while page := _page(connection, query, _JUDGED_AT_ONCE, after):
        yield from (each for each in page if query.is_at_risk in (None, bool(each.at_risk)))
        after = page[-1].window.start, page[-1].uuid or ""


def _page(
    connection: sa.Connection, query: ReservationQuery, size: int, after: tuple[int, str] | None
) -> list[Reservation]:
    own, now, rows = reservations.c, time_on(connection), list[Any]()
    since = now if query.since is None else query.since
    for has_ended in (False, True)[: 1 + (since < now)]:
        found = _ROWS.where(~HAS_COPIES if has_ended else HAS_COPIES, own.ends_at > since)
        if after:
            start, uuid = after
            found = found.where(own.starts_at >= start, (own.starts_at > start) | (own.uuid > uuid))
        found = found.where(*_conditions(connection, query, has_ended))
        rows += connection.execute(found.order_by(own.starts_at, own.uuid).limit(size))
    return completed(connection, sorted(rows, key=lambda e: (e.starts_at, e.uuid))[:size], now)


def risks_on(connection: sa.Connection, provider_ids: Iterable[int]) -> dict[tuple[str, int], str]:
    """Return why copies of the reservations on these providers are at risk, by uuid and place."""
    rows = rows_for(connection, RESERVATIONS, sorted(reservations_on(connection, provider_ids)))
    now = time_on(connection) if rows else 0
    return {
        (each.uuid or "", place): risk
        for each in completed(connection, [e for e in rows if e.ends_at > now and not e.ended], now)
        for place, (_, risk) in enumerate(each.copies)
        if risk
    }


def copies_of(connection: sa.Connection, uuids: Sequence[str]) -> dict[CopyKey, Placement]:
    """Return the stored placements of the reservations' copies in order, each with its consumer."""
    return {
        row[:2]: Placement.from_stored_form(row.placement)._replace(
            consumer_uuid=row.consumer, gang=row.gang
        )
        for row in sorted(rows_for(connection, _COPIES, uuids))
    }


def completed(connection: sa.Connection, rows: Sequence[Any], now: int) -> list[Reservation]:
    """Return rows of `reservations` with their copies, or with those that they had at their end."""
    by_uuid: dict[str, list[Copy]] = {row.uuid: [] for row in rows}
    for key, each in judged(connection, [row for row in rows if not row.ended], now).items():
        by_uuid[key[0]].append(each)
    for uuid, _, host, text in sorted(
        rows_for(connection, _PAST, [e.uuid for e in rows if e.ended])
    ):
        placement = Placement.from_stored_form(text)._replace(host_name=host, consumer_uuid=None)
        by_uuid[uuid].append(Copy(placement))
    return [
        Reservation(
            *(row.uuid, row.project_id, row.user_id, Window(row.starts_at, row.ends_at)),
            *(by_uuid[row.uuid], now),
            lost_copies=0 if row.ended else row.copy_count - len(by_uuid[row.uuid]),
            is_cancelled=row.cancelled,
        )
        for row in rows
    ]


def judged(connection: sa.Connection, rows: Sequence[Any], now: int) -> dict[CopyKey, Copy]:
    """Return the copies of some reservations in order, each with why it is at risk."""
    windows = {
        row.uuid: Window(max(row.starts_at, min(now, row.ends_at - 1)), row.ends_at) for row in rows
    }
    stored, requests = copies_of(connection, list(windows)), requests_of(connection, windows)
    present = risks.Providers(connection, list(stored.values()))
    lacks = risks.lacks(connection, present, stored, windows)
    held = cpus.held_by(connection, filter(None, (e.consumer_uuid for e in stored.values())))
    return {
        key: Copy(
            present.completed(each).with_cpus(held.get(each.consumer_uuid or "", {})),
            present.refusal(each, requests.get(key[0]), windows[key[0]]) or lacks.get(key),
        )
        for key, each in stored.items()
    }


def _conditions(
    connection: sa.Connection, query: ReservationQuery, has_ended: bool
) -> Iterator[Condition]:
    own = reservations.c
    if query.until is not None:
        yield own.starts_at < query.until
    if query.project_id is not None:
        yield own.project_id == query.project_id
    if query.user_id is not None:
        yield own.user_id == query.user_id
    booking, hosted = sa.select(bookings.c.reservation), sa.select(copies.c.reservation)
    past = sa.select(past_copies.c.reservation)
    if query.host is not None:
        root_id = find_by_word(connection, "host", query.host).root_id
        members = sa.select(providers.c.id).where(providers.c.root_id == root_id)
        in_tree = booking.where(bookings.c.provider_id.in_(members))
        either = sa.union(in_tree, hosted.where(copies.c.host_id == root_id)).subquery()
        yield _had_drawn_on(connection, root_id) if has_ended else own.uuid.in_(sa.select(either))
    if query.provider is not None:
        provider_id = find_by_word(connection, "provider", query.provider).id
        drawing = own.uuid.in_(booking.where(bookings.c.provider_id == provider_id))
        yield _had_drawn_on(connection, provider_id) if has_ended else drawing
    lists = [] if query.domain is None else [topology.hosts_in(connection, query.domain)]
    if query.pool is not None:
        if connection.scalar(sa.select(pools.c.name).where(pools.c.name == query.pool)) is None:
            raise UnknownName("pool", [query.pool], "pool")
        lists.append(sa.select(pool_hosts.c.host).where(pool_hosts.c.pool == query.pool))
    for names in lists:
        hosts = sa.select(providers.c.id).where(providers.c.name.in_(names))
        was_there = past.where(past_copies.c.host.in_(names))
        yield own.uuid.in_(was_there if has_ended else hosted.where(copies.c.host_id.in_(hosts)))


def _had_drawn_on(connection: sa.Connection, provider_id: int) -> Condition:
    """Return the condition that a past copy's placement names the provider."""
    uuid = connection.scalar(sa.select(providers.c.uuid).where(providers.c.id == provider_id))
    own = past_copies.c
    return probe(past_copies, own.reservation == reservations.c.uuid, own.placement.contains(uuid))
