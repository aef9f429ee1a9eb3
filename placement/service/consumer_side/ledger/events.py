"""The events of leases and reservations. An ordinary claim or release has none."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from placement.db.events import recording
from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.tables import allocations, consumers, copies, providers, reservations
from placement.model import clock
from placement.model.events.records import Event, Kind, Subject
from placement.model.holdings.history import EndedBy
from placement.model.holdings.reservations import Reservation
from placement.model.identity import Owner
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.ledger import locking

_root = providers.alias("root")
_HELD = (
    sa.select(
        *consumers.c["uuid", "name"], _root.c.name, *allocations.c["resource_class", "amount"]
    )
    .join_from(consumers, allocations)
    .join(providers, providers.c.id == allocations.c.provider_id)
    .join(_root, _root.c.id == providers.c.root_id)
    .where(consumers.c.uuid.in_(KEYS))
)
_HOSTS = (
    sa.select(*copies.c["reservation", "number"], providers.c.name)
    .join_from(copies, providers)
    .where(copies.c.reservation.in_(KEYS))
)
_LOG_START = sa.update(reservations).where(reservations.c.uuid.in_(KEYS))


def record_leases(connection: sa.Connection, before: Before) -> None:
    """Record the leases to which a change set gives notice, and those that end as they run out."""
    rows = before.consumers
    noticed = {
        e: why for e, why in before.changes.notices.items() if e in rows and not rows[e].notice
    }
    released = (each.consumer_uuid for each in before.claims if not each.allocations)
    expired = {uuid for uuid in released if uuid in rows and before.has_run_out(rows[uuid])}
    names, hosts, amounts = {}, defaultdict(set), defaultdict[str, Counter[str]](Counter)
    for uuid, name, host, resource_class, amount in rows_for(
        connection, _HELD, sorted({*noticed, *expired})
    ):
        names[uuid] = name or uuid
        hosts[uuid].add(host)
        amounts[uuid][resource_class] += amount
    for uuid, name in sorted(names.items()):
        row, owner = rows[uuid], Owner(rows[uuid].project_id, rows[uuid].user_id)
        state = owner._asdict() | {
            "hosts": sorted(hosts[uuid]),
            "resources": dict(sorted(amounts[uuid].items())),
            "expires_at": clock.short_iso(row.expires_at),
            "notice": row.notice,
        }
        kind = Kind.CONSUMER_EXPIRED if uuid in expired else Kind.CONSUMER_NOTICE
        after = None if uuid in expired else state | {"notice": noticed[uuid]}
        recording.record(
            connection, Event(kind, Subject(name, uuid), state, after, hosts[uuid], owner)
        )


def record_booking(connection: sa.Connection, new: Reservation) -> None:
    assert new.uuid is not None
    hosts = [each.placement.host_name for each in new.copies]
    after = _state(new, *new.window, hosts, "pending")
    _record(connection, Kind.RESERVATION_CHANGED, new, None, after)


def record_reservations(connection: sa.Connection, before: Before, ended: Collection[str]) -> None:
    """Record what a change set does to the ends and the copies of stored reservations."""
    stored, changes = before.copies, before.changes
    dropped = (key for key, kept in stored.after.items() if not kept)
    healed = Counter(uuid for uuid, _ in changes.rebooked)
    altered = {*ended, *changes.new_ends, *healed, *(uuid for uuid, _ in dropped)}
    rows = [stored.reservations[e] for e in sorted(altered & stored.reservations.keys())]
    if not (rows := [row for row in rows if not (row.is_firm or row.ended)]):
        return
    old = _by_reservation({key: row.host for key, row in stored.rows.items()})
    kept = {key: row.host for key, row in stored.rows.items() if stored.after.get(key, True)}
    new = _by_reservation(kept | {key: each.host_name for key, each in changes.rebooked.items()})
    for row in rows:
        uuid, hosts, has_begun = row.uuid, old[row.uuid], row.starts_at < before.now
        if uuid in ended and has_begun and row.unlogged_start is not None:
            _record_start(connection, row, hosts)
        stage = "active" if has_begun else "pending"
        was, end = _state(row, row.starts_at, row.ends_at, hosts, stage), stored.end_of(uuid)
        if uuid in ended:
            how = "ended" if changes.ended_by is EndedBy.EXPIRY else "cancelled"
            end = min(end, before.now) if has_begun else row.ends_at
            _record(
                connection,
                Kind.RESERVATION_ENDED,
                row,
                was,
                _state(row, row.starts_at, end, hosts, how),
            )
        else:
            after = _state(row, row.starts_at, end, new[uuid], stage)
            after |= {"healed": healed[uuid]} if healed[uuid] else {}
            _record(connection, Kind.RESERVATION_CHANGED, row, was, after)


def record_starts(connection: sa.Connection, uuids: list[str]) -> None:
    """Record the starts that these reservations still lack, unless another write has them."""
    locked = locking.reservations(connection, uuids, wait=False)
    due = {uuid: row for uuid, row in locked.items() if row.unlogged_start is not None}
    run_for(connection, _LOG_START, due, unlogged_start=None)
    hosts = _by_reservation({row[:2]: row.name for row in rows_for(connection, _HOSTS, due)})
    for uuid, row in due.items():
        _record_start(connection, row, hosts[uuid])


def _record_start(connection: sa.Connection, row: Any, hosts: list[str]) -> None:
    was, now = (_state(row, row.starts_at, row.ends_at, hosts, e) for e in ("pending", "active"))
    _record(connection, Kind.RESERVATION_STARTED, row, was, now)


def _by_reservation(host_by_copy: Mapping[Any, str]) -> dict[str, list[str]]:
    """Return the host of each copy, in the order of the copies' numbers."""
    found = defaultdict(list)
    for (uuid, _), host in sorted(host_by_copy.items()):
        found[uuid].append(host)
    return found


def _state(own: Any, start: int, end: int, hosts: list[str], stage: str) -> dict[str, Any]:
    window = {"start": clock.short_iso(start), "end": clock.short_iso(end)}
    return {
        "project_id": own.project_id,
        "user_id": own.user_id,
        **window,
        "hosts": hosts,
        "state": stage,
    }


def _record(
    connection: sa.Connection, kind: Kind, own: Any, was: dict[str, Any] | None, now: dict[str, Any]
) -> None:
    hosts, owner = (
        {*now["hosts"], *(was["hosts"] if was else ())},
        Owner(own.project_id, own.user_id),
    )
    recording.record(connection, Event(kind, Subject(own.uuid, own.uuid), was, now, hosts, owner))
