"""Making a reservation, healing it, moving its end, and cancelling it.

Providers are chosen and locked as for a /schedule claim, on a view of the fleet in the window.
"""

import uuid as uuids
from collections import Counter
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db import locks
from placement.engine.schedule.ranking import RankedPlan
from placement.model import clock
from placement.model.changes import ChangeSet, Committed, NewReservation
from placement.model.errors import Conflict
from placement.model.holdings.reservations import (
    ALWAYS,
    Copy,
    Reservation,
    ReservationRequest,
    Window,
)
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation, NoFitInWindow, Step
from placement.model.requests.scheduling import Count, GangRules
from placement.model.settings import Limits
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.effect import Effect
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import contention, replay, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.placing.healing import Healing
from placement.service.consumer_side.search import windows
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.earliest import window_of
from placement.service.consumer_side.search.explain import obstacles
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import quotas, reservations, risks

_NO_LIMITS = Limits(max_days_booked=10**6)  # for a shortening, after a limit has been lowered


def book(
    fleet: Attempt, request: ReservationRequest, viewer: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the booking of every copy, or raise as `windows.choose` does."""
    fleet.pin()
    now = reservations.time_on(fleet.connection)
    row = request.uuid and reservations.row_of(fleet.connection, request.uuid)
    if earlier := _earlier(fleet.connection, request, row, now):
        return Committed(ChangeSet(), reservations=[earlier])
    outcome = windows.choose(fleet, request, fleet.stats(request.wanted), now, viewer)
    plans, _ = contention.lock_plans(fleet, outcome)
    new = _reservation(request.uuid or str(uuids.uuid4()), outcome, plans, now)
    digest, fields = replay.digest_of_reservation(request), orjson.dumps(request.wanted.fields)
    gang = None if request.wanted.gang_rules == GangRules() else str(uuids.uuid4())
    stored = NewReservation(new, digest, fields.decode(), gang, replaces_cancelled=bool(row))
    return ChangeSet(reservations=[stored])


def dry_run(
    fleet: Snapshot, request: ReservationRequest, viewer: Owner
) -> tuple[Reservation, Count | None]:
    """Return what `book` would store, and how many copies would fit if the request asks."""
    fleet.pin()
    now, wanted = reservations.time_on(fleet.connection), request.wanted
    row = request.uuid and reservations.row_of(fleet.connection, request.uuid)
    if earlier := _earlier(fleet.connection, request, row, now):
        return earlier, None
    outcome = windows.choose(fleet, request, fleet.stats(wanted), now, viewer)
    count = windows.count(fleet, wanted, outcome) if wanted.count else None
    return _reservation(request.uuid, outcome, outcome.ranked_plans, now), count


def heal(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet:
    """Return new places, as far as there is room, for lost copies and unclaimed ones at risk."""
    connection = fleet.writer_before_reading
    row, now = _lock(connection, uuid, owner)
    if row.gang:
        locking.gang(connection, row.gang)
    fleet.pin()
    copies = reservations.judged(fleet.connection, [row], now)
    keys = [
        key for key, each in copies.items() if each.at_risk and not each.placement.consumer_uuid
    ]
    if not (keys := keys + reservations.lost_copies(row, copies)):
        return ChangeSet()
    healing = Healing(fleet, row)
    healing.rebook(keys, len(keys))
    healing.lock({})
    fleet.lacked_room = len(healing.rebooked) < len(keys)
    return ChangeSet(rebooked=healing.rebooked)


def move_end(fleet: Attempt, uuid: str, end: int, owner: Owner) -> ChangeSet:
    """Return the change of a reservation's end, which its claims follow or get notice of.

    For a later end its own providers must be in service and have room, or it raises NoFitInWindow.
    """
    connection = fleet.writer
    row, now = _lock(connection, uuid, owner)
    limits = fleet.settings.limits if end > row.ends_at else _NO_LIMITS
    Window(row.starts_at, end).checked(now, limits)
    if end == row.ends_at:
        return ChangeSet()
    why = f"Reservation {uuid} was shortened, to end at {clock.short_iso(end)}."
    changes = ChangeSet(new_ends={uuid: end}, notices=_notices(connection, uuid, end, why))
    if end > row.ends_at:
        _require_room(connection, row, changes, owner)
    return changes


def cancel(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet:
    _, now = _lock(fleet.writer, uuid, owner)
    notices = _notices(fleet.writer, uuid, now, f"Reservation {uuid} was cancelled.")
    return ChangeSet(new_ends={uuid: now}, endings=[uuid], notices=notices)


def _notices(connection: sa.Connection, uuid: str, end: int, why: str) -> dict[str, str]:
    """Lock a reservation's claims, and return notice for those whose own lease runs past `end`."""
    holders = locking.holders(connection, [uuid]).values()
    return {e.uuid: why for e in holders if e.ttl and e.expires_at > end and not e.notice}


def _reservation(
    uuid: str | None, outcome: Outcome, plans: Sequence[RankedPlan], now: int
) -> Reservation:
    holder = outcome.ranking.state.request.consumers[0]
    copies = [Copy(results.placement_of(each, outcome.view.domains)) for each in plans]
    return Reservation(uuid, holder.project_id, holder.user_id, window_of(outcome), copies, now)


def _earlier(
    connection: sa.Connection, request: ReservationRequest, row: Any, now: int
) -> Reservation | None:
    """Return the reservation that this request has made before, or None if its uuid is free."""
    if not row:
        return None
    is_own = row.project_id == request.wanted.consumers[0].project_id
    if row.cancelled and is_own and not reservations.holders_of(connection, [row.uuid]):
        return None
    if row.request_digest != replay.digest_of_reservation(request):
        raise Conflict(f"uuid: another request has made reservation {row.uuid}. Use a new uuid.")
    if row.ended or row.ends_at <= now:
        ended = clock.short_iso(row.ends_at)
        raise Conflict(f"uuid: reservation {row.uuid} ended at {ended}. Use a new uuid.")
    return reservations.completed(connection, [row], now)[0]


def _lock(connection: sa.Connection, uuid: str, owner: Owner) -> tuple[Any, int]:
    """Lock a reservation of this owner that has not ended, and return its row and the time."""
    row = locking.reservation(connection, uuid, owner)
    now = reservations.time_on(connection)
    return reservations.unended(row, now), now


def _require_room(connection: sa.Connection, row: Any, changes: ChangeSet, viewer: Owner) -> None:
    """Lock a reservation's trees, and raise unless its parts can be had until the later end."""
    before = Before(connection, changes, locking.reservations, locking.consumers)
    locks.try_to_lock_trees(connection, {e.root_id for e in before.copies.bookings}, wait=True)
    placements = list(reservations.copies_of(connection, [row.uuid]).values())
    present = risks.Providers(connection, placements)
    effect = Effect(connection, before, present.trees, {})
    booked = sum((each.totals for each in placements), Counter[str]())
    added = Window(row.ends_at, changes.new_ends[row.uuid])
    for quota in quotas.find(connection, row.project_id):
        refusal = quota.refusal(quota.part_of(effect.charges))
        if not refusal and quota.refusal_of_time(booked, booked):  # only if it is over a limit
            closed, then = (
                quotas.booked_by(connection, row.project_id, e) for e in (ALWAYS, added)
            )
            refusal = quota.refusal_of_time(booked, closed - then)
        if refusal:
            raise quotas.with_booked(connection, refusal)
    request = reservations.requests_of(connection, [row.uuid]).get(row.uuid)
    refusals = dict.fromkeys(present.refusal(each, request, added) for each in placements)
    misses = [each.removesuffix(".") for each in refusals if each][:5]
    misses += obstacles.in_the_way(connection, present.trees.values(), effect.needed, added, viewer)
    if misses:
        steps = [Step(f"the reservation's own providers, {added}", 0)]
        raise NoFitInWindow(Explanation(steps, True, misses), None)
