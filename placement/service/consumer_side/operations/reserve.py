"""Making a reservation, moving its end, and cancelling it.

Providers are chosen and locked as for a /schedule claim, on a view of the fleet in the window.
"""

import functools
import uuid as uuids
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db import locks
from placement.db.search.bookings import calendar_of
from placement.engine.schedule.ranking import RankedPlan
from placement.model import clock
from placement.model.changes import ChangeSet, Committed, NewReservation
from placement.model.errors import Conflict
from placement.model.holdings.reservations import (
    Copy,
    Reservation,
    ReservationRequest,
    Window,
    latest_start,
)
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation, NoFitInWindow, Step
from placement.model.requests.scheduling import Count, GangRules
from placement.model.search.trees import InventoryKey
from placement.model.settings import Limits
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import contention, replay, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search.choosing import Outcome, choose
from placement.service.consumer_side.search.counts import how_many
from placement.service.consumer_side.search.earliest import later_outcome, window_of
from placement.service.consumer_side.search.explain import explanations, obstacles
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import quotas, reservations

_NO_LIMITS = Limits(max_days_booked=10**6)  # for a shortening, after a limit has been lowered


def book(
    fleet: Attempt, request: ReservationRequest, viewer: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the booking of every copy, or raise QuotaExceeded or else NoFitInWindow."""
    fleet.pin()
    now = reservations.time_on(fleet.connection)
    if earlier := _earlier(fleet.connection, request, now):
        return Committed(ChangeSet(), reservations=[earlier])
    outcome = _choose(fleet, request, now, viewer)
    plans, _ = contention.lock_plans(fleet, outcome)
    new = _reservation(request.uuid or str(uuids.uuid4()), outcome, plans, now)
    digest, fields = replay.digest_of_reservation(request), orjson.dumps(request.wanted.fields)
    gang = None if request.wanted.gang_rules == GangRules() else str(uuids.uuid4())
    return ChangeSet(reservations=[NewReservation(new, digest, fields.decode(), gang)])


def dry_run(
    fleet: Snapshot, request: ReservationRequest, viewer: Owner
) -> tuple[Reservation, Count | None]:
    """Return what `book` would store, and how many copies would fit if the request asks."""
    fleet.pin()
    now = reservations.time_on(fleet.connection)
    if earlier := _earlier(fleet.connection, request, now):
        return earlier, None
    outcome = _choose(fleet, request, now, viewer)
    count = how_many(outcome) if request.wanted.count else None
    return _reservation(request.uuid, outcome, outcome.ranked_plans, now), count


def move_end(fleet: Attempt, uuid: str, end: int, owner: Owner) -> ChangeSet:
    """Return the change of a reservation's end, which its claims follow.

    For a later end its own providers must be in service and have room, or it raises NoFitInWindow.
    """
    connection = fleet.writer
    row, now = _lock(connection, uuid, owner)
    limits = fleet.settings.limits if end > row.ends_at else _NO_LIMITS
    Window(row.starts_at, end).checked(now, limits)
    if end > row.ends_at:
        _require_room(connection, row, Window(row.ends_at, end), owner)
    return ChangeSet(new_ends={uuid: end} if end != row.ends_at else {})


def cancel(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet:
    _lock(fleet.writer, uuid, owner)
    return ChangeSet(dropped_copies=reservations.holders_of(fleet.writer, [uuid]).keys())


def _choose(fleet: Snapshot, request: ReservationRequest, now: int, viewer: Owner) -> Outcome:
    """Return a plan for each copy, in the window or, with `earliest`, in the first that fits."""
    wanted, limits = request.wanted, fleet.settings.limits
    window, stats = request.window(now, limits), fleet.stats(wanted)
    explanations.require_quota(fleet, wanted, stats, viewer, window)
    during = functools.partial(choose, fleet, wanted, stats)
    if (outcome := during(window)).is_complete:
        return outcome
    later, is_exact = later_outcome(
        outcome, during, latest_start(now, limits), limits, request.earliest
    )
    if later and request.earliest:
        fleet.lacked_room = True  # the window that it asks for
        return later
    why = explanations.of_refusal(outcome, viewer)
    raise NoFitInWindow(why, window_of(later).start if later else None, is_exact=is_exact)


def _reservation(
    uuid: str | None, outcome: Outcome, plans: Sequence[RankedPlan], now: int
) -> Reservation:
    holder = outcome.ranking.state.request.consumers[0]
    copies = [Copy(results.placement_of(each)) for each in plans]
    return Reservation(uuid, holder.project_id, holder.user_id, window_of(outcome), copies, now)


def _earlier(
    connection: sa.Connection, request: ReservationRequest, now: int
) -> Reservation | None:
    """Return the reservation that this request has made before, or None if its uuid is new."""
    if not (row := request.uuid and reservations.row_of(connection, request.uuid)):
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


def _require_room(connection: sa.Connection, row: Any, more: Window, viewer: Owner) -> None:
    """Lock a locked reservation's parts, and raise unless they can be had for more time."""
    holders = reservations.holders_of(connection, [row.uuid]).values()
    locking.consumers(connection, filter(None, holders))
    booked = reservations.bookings_of(connection, [row.uuid])
    locks.try_to_lock_trees(connection, {each.root_id for each in booked}, wait=True)
    amounts, by_class = Counter[InventoryKey](), Counter[str]()
    for each in booked:
        amounts[each.provider_id, each.resource_class] += each.amount
        by_class[each.resource_class] += each.amount
    for quota in quotas.find(connection, row.project_id):
        if refusal := quota.plus({name: -n for name, n in by_class.items()}).refusal(by_class):
            raise refusal
    if misses := list(_misses(connection, row.uuid, amounts, more, viewer)):
        steps = [Step(f"the reservation's own providers, {more}", 0)]
        raise NoFitInWindow(Explanation(steps, True, misses), None)


def _misses(
    connection: sa.Connection,
    uuid: str,
    amounts: Counter[InventoryKey],
    window: Window,
    viewer: Owner,
) -> Iterator[str]:
    """Yield why a reservation's locked providers cannot give its amounts in another window."""
    placements = list(reservations.copies_of(connection, [uuid]).values())
    present = reservations.Providers(connection, placements)
    refusals = dict.fromkeys(filter(None, map(present.refusal, placements)))
    yield from (each.removesuffix(".") for each in list(refusals)[:5])
    calendar = calendar_of(connection, present.trees.values())
    trees = [calendar.tree_during(window, each) for each in present.trees.values()]
    yield from obstacles.in_the_way(connection, trees, amounts, window, viewer)
