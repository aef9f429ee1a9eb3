"""What a scheduled consumer was told, so that sending its claim again is harmless."""

import dataclasses
import hashlib

import orjson
import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import consumers
from placement.model.claims import IdempotencyRecord
from placement.model.errors import ConsumerTaken, listed
from placement.model.queries import NameFilter
from placement.model.scheduling import NewConsumer, Placement, ScheduleRequest
from placement.service.consumer_side import leases

_STORED = sa.select(
    *consumers.c["uuid", "request_digest", "placement"], leases.HAS_EXPIRED.label("has_expired")
).where(consumers.c.uuid.in_(KEYS))


def record_of(
    request: ScheduleRequest, consumer: NewConsumer, placement: Placement
) -> IdempotencyRecord:
    return IdempotencyRecord(
        _digest(request, consumer), orjson.dumps(placement).decode(), request.ttl
    )


def replay(database: Database, request: ScheduleRequest) -> list[Placement] | None:
    """The earlier answer to this request, or None if all of its consumers are new."""
    uuids = [consumer.uuid for consumer in request.consumers]
    # Many are read in batches, between which a twin of this request must not seem half done.
    read = database.read if len(uuids) > 1 else database.read_autocommit
    stored = read(lambda connection: rows_for(connection, _STORED, uuids))
    rows = {row.uuid: row for row in stored}
    if expired := [uuid for uuid, row in rows.items() if row.has_expired]:
        database.write_as_consumer(leases.release_expired, expired)
        return replay(database, request)
    if not rows:
        return None
    others = [
        consumer.uuid
        for consumer in request.consumers
        if consumer.uuid in rows
        and rows[consumer.uuid].request_digest != _digest(request, consumer)
    ]
    if others:
        raise ConsumerTaken(
            f"consumers: {listed(others)} already holds allocations from another request. "
            "Release them first, or use a new uuid."
        )
    if len(rows) < len(uuids):
        raise ConsumerTaken(
            f"consumers: {listed(rows)} already holds allocations, and the others do not. "
            "Release the first, or send only the others."
        )
    return [Placement(**orjson.loads(rows[uuid].placement)) for uuid in uuids]


def _digest(request: ScheduleRequest, consumer: NewConsumer) -> str:
    """The same for two requests that differ only in order, or in their other consumers."""
    groups = {
        name: [dict(group.resources), _plain(group.traits), sorted(group.preferred)]
        for name, group in request.groups.items()
    }
    where = request.pool, request.in_tree, _plain(request.member_of), _plain(request.root_traits)
    how = request.policy, request.strategy, request.affinity, request.ttl
    text = orjson.dumps(
        [groups, where, how, dataclasses.astuple(consumer)], option=orjson.OPT_SORT_KEYS
    )
    return hashlib.sha256(text).hexdigest()


def _plain(wish: NameFilter) -> object:
    return sorted(map(sorted, wish.required)), sorted(wish.forbidden)
