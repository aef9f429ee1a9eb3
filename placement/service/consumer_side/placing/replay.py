"""Idempotency for /schedule claims, with the consumer's uuid as the idempotency key.

A consumer's row stores a digest of its request and the placement that it got. The same request then
gets the same answer, and claims nothing more.
"""

import hashlib
from collections.abc import Iterable, Set

import orjson
import sqlalchemy as sa

from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import consumers
from placement.model.changes import ChangeSet, Committed, RanOut
from placement.model.errors import ConsumerTaken, listed
from placement.model.holdings.holds import Hold, Waiter
from placement.model.holdings.reservations import ReservationRequest
from placement.model.memo import memoized
from placement.model.requests.scheduling import (
    GangRules,
    NewConsumer,
    Placement,
    ScheduleRequest,
    Strategy,
)
from placement.service.reads import cpus, holds
from placement.service.reads.locations import locations_of
from placement.service.reads.topology import with_domains

_STORED = sa.select(
    *consumers.c["uuid", "request_digest", "placement", "gang"], LEASE_HAS_EXPIRED.label("ran_out")
).where(consumers.c.uuid.in_(KEYS))


def earlier(connection: sa.Connection, request: ScheduleRequest) -> Committed[ChangeSet]:
    """Return the earlier answer to a request, of whose consumers at least one exists or waits.

    It needs a snapshot or their locks, or a concurrent duplicate could seem half done. It raises
    ConsumerTaken if a consumer comes from another request or only some of them exist.
    """
    uuids = [consumer.uuid for consumer in request.consumers]
    rows = {row.uuid: row for row in rows_for(connection, _STORED, uuids)}
    if not rows:
        raise _waiting(holds.waiters_among(connection, uuids))
    if ran_out := [uuid for uuid, row in rows.items() if row.ran_out]:
        raise RanOut(ran_out)
    existing = (each for each in request.consumers if each.uuid in rows)
    if others := [e.uuid for e in existing if rows[e.uuid].request_digest != digest(request, e)]:
        raise ConsumerTaken(
            f"consumers: {listed(others)} already holds allocations from another request. "
            "Release them first, or use a new uuid."
        )
    if len(rows) < len(uuids):
        otherwise = ", or send only the others" if request.gang_rules == GangRules() else ""
        if not request.reservation and (gang := next(iter(rows.values())).gang):
            otherwise = f", or send only the others with gang {gang}"
        raise ConsumerTaken(
            f"consumers: {listed(rows)} already holds allocations, and the others do not. "
            f"Release the first{otherwise}."
        )
    stored = {uuid: Placement.from_stored_form(rows[uuid].placement) for uuid in uuids}
    locations = locations_of(connection, {own for e in stored.values() for own in e.allocations})
    held = cpus.held_by(connection, uuids)
    placements = [
        each._replace(gang=rows[uuid].gang).located(locations).with_cpus(held.get(uuid, {}))
        for uuid, each in stored.items()
    ]
    return Committed(ChangeSet(), with_domains(connection, placements))


def earlier_hold(connection: sa.Connection, request: ScheduleRequest) -> tuple[Hold, Set[int]]:
    """Return the hold of a request of whose consumers one waits, and the ids of its hosts.

    It raises ConsumerTaken if that is another request's.
    """
    digests = {each.uuid: digest(request, each) for each in request.consumers}
    waiting = holds.waiters_among(connection, digests)
    uuid = next(iter(waiting.values()))
    is_same = all(each.request_digest == digests[each.consumer] for each in waiting)
    if not is_same or holds.waiters_of(connection, uuid) != digests.keys():
        raise _waiting(waiting)
    return holds.by_uuid(connection, [uuid])[0], {each.host_id for each in waiting}


def _waiting(waiters: Iterable[Waiter]) -> ConsumerTaken:
    return ConsumerTaken(
        f"consumers: {listed(each.consumer for each in waiters)} is waiting for the room of "
        "another request. Send that again, release it first, or use a new uuid."
    )


def digest_of_reservation(request: ReservationRequest) -> str:
    """Return a hash of all that a request to book asks for. It is stored, as a claim's is."""
    wanted, window = request.wanted, [request.start, request.end, request.duration]
    parts = [digest(wanted, wanted.consumers[0]), len(wanted.consumers), window, request.earliest]
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()


def digest(request: ScheduleRequest, consumer: NewConsumer) -> str:
    """Return a hash that ignores the order of a request's items, and its other consumers.

    Digests are stored, so this form must not change for a request that an earlier release took.
    A new field goes in only where it is not at its default.
    """
    asked, newer = _digested(request)
    who = consumer.uuid, consumer.project_id, consumer.user_id, consumer.consumer_type
    named = [{"name": consumer.name}] if consumer.name else []
    text = orjson.dumps([*asked, who, *newer, *named], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()


@memoized
def _digested(request: ScheduleRequest) -> tuple[list[object], list[object]]:
    """Return the parts of a digest that come before the consumer's, and those that come after."""
    groups = {
        name: [dict(group.resources), group.traits.as_lists(), sorted(group.preferred)]
        for name, group in request.groups.items()
    }
    member_of, root_traits = request.member_of.as_lists(), request.root_traits.as_lists()
    where = request.pool, request.in_tree, member_of, root_traits
    # Not the configured default, which may change between a request and its repeat.
    how = request.policy, request.strategy or Strategy.SPREAD, request.affinity, request.ttl
    newer = {
        "unsplit": {n: sorted(g.unsplit) for n, g in request.groups.items() if g.unsplit},
        "hosts": sorted(request.hosts),
        "same_aggregate": sorted(request.same_aggregate),
        "reservation": request.reservation,
        "containers": [[e.name, dict(e.resources), e.is_init] for e in request.containers],
        "gang": request.gang,
        "duration": request.duration,
        "preemptible": request.preemptible,
        "preempt": request.preempt,
        "immovable": request.movable is False and not request.containers,  # as pods always are
        "same_parent": {
            name: sorted(e.same_parent) for name, e in request.groups.items() if e.same_parent
        },
        **request.gang_rules.of_domains,
    }
    return [groups, where, how], [{key: value} for key, value in newer.items() if value]
