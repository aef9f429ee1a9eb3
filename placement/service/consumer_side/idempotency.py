"""Idempotency for /schedule claims, with the consumer's uuid as the idempotency key.

A consumer's row stores a digest of its request and the placement that it got. The same request then
gets the same answer, and claims nothing more.
"""

import hashlib

import orjson
import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import consumers
from placement.model.claims import IdempotencyRecord
from placement.model.errors import ConsumerTaken, listed
from placement.model.reservations import ReservationRequest
from placement.model.scheduling import NewConsumer, Placement, ScheduleRequest, Strategy
from placement.service.consumer_side import leases
from placement.service.consumer_side.stored_placements import from_stored_form, stored_form

_STORED = sa.select(*consumers.c["uuid", "request_digest", "placement"]).where(
    consumers.c.uuid.in_(KEYS)
)


def record_of(
    request: ScheduleRequest, consumer: NewConsumer, placement: Placement
) -> IdempotencyRecord:
    """Return what to store with the consumer, so that `replay` can answer its request again."""
    return IdempotencyRecord(_digest(request, consumer), stored_form(placement), request.ttl)


def replay(
    connection: sa.Connection, request: ScheduleRequest, minds_leases: bool
) -> list[Placement]:
    """Return the earlier answer to a request, of whose consumers at least one exists.

    It needs a snapshot, or a concurrent duplicate could seem half done. It raises ConsumerTaken if
    a consumer comes from another request or only some of them exist, and, if it `minds_leases`,
    `leases.Expired` if one's lease has run out. Once released, that consumer counts as new.
    """
    uuids = [consumer.uuid for consumer in request.consumers]
    rows = {row.uuid: row for row in rows_for(connection, _STORED, uuids)}
    if minds_leases:
        leases.refuse(leases.expired_holdings(connection, rows))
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
    return [from_stored_form(rows[uuid].placement) for uuid in uuids]


def digest_of_reservation(request: ReservationRequest) -> str:
    """Return a hash of all that a request to book asks for. It is stored, as a claim's is."""
    wanted, window = request.wanted, [request.start, request.end, request.duration]
    parts = [_digest(wanted, wanted.consumers[0]), len(wanted.consumers), window, request.earliest]
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()


def _digest(request: ScheduleRequest, consumer: NewConsumer) -> str:
    """Return a hash that ignores the order of a request's items, and its other consumers.

    Digests are stored, so this form must not change for a request that an earlier release took.
    A new field goes in only where it is not at its default.
    """
    groups = {
        name: [dict(group.resources), group.traits.as_lists(), sorted(group.preferred)]
        for name, group in request.groups.items()
    }
    member_of, root_traits = request.member_of.as_lists(), request.root_traits.as_lists()
    where = request.pool, request.in_tree, member_of, root_traits
    # Not the configured default, which may change between a request and its repeat.
    how = request.policy, request.strategy or Strategy.SPREAD, request.affinity, request.ttl
    who = consumer.uuid, consumer.project_id, consumer.user_id, consumer.consumer_type
    newer = {
        "unsplit": {n: sorted(g.unsplit) for n, g in request.groups.items() if g.unsplit},
        "hosts": sorted(request.hosts),
        "same_aggregate": sorted(request.same_aggregate),
        "reservation": request.reservation,
        "containers": [[e.name, dict(e.resources), e.is_init] for e in request.containers],
    }
    given = [{key: value} for key, value in newer.items() if value]
    text = orjson.dumps([groups, where, how, who, *given], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()
