"""Making a reservation, and moving its end.

Providers are chosen and locked as for a /schedule claim, on a view of the fleet in the window.
"""

import dataclasses
import functools
import uuid as uuids
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.database import Database, snapshot_on
from placement.db.connection.errors import Raced
from placement.db.search.bookings import calendar_of
from placement.db.search.cache import TreeCache
from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.schedule.earliest import Sweep
from placement.engine.schedule.state import ScheduleState
from placement.model import clock
from placement.model.errors import Conflict, LimitExceeded
from placement.model.explanations import Explanation, NoFitInWindow, Step
from placement.model.identity import Owner
from placement.model.reservations import (
    NEVER,
    Copy,
    Reservation,
    ReservationRequest,
    Window,
    latest_start,
)
from placement.model.scheduling import Count
from placement.model.settings import Limits, Settings
from placement.model.trees import InventoryKey
from placement.service.consumer_side import (
    bookings,
    choosing,
    contention,
    explain,
    idempotency,
    leases,
    obstacles,
    quotas,
    reservations,
    schedule,
)
from placement.service.consumer_side.choosing import Outcome
from placement.service.consumer_side.learning import Learner
from placement.service.consumer_side.views import refuse_expired_leases

_STEPS_FOR_A_TRY = 4000  # of one start on the whole fleet
_NO_LIMITS = Limits(max_days_booked=10**6)  # for a shortening, after a limit has been lowered


class Booked(NamedTuple):
    reservation: Reservation
    is_new: bool  # this call has stored it
    how_many: Count | None = None  # if a dry run asks for a count


def book(
    database: Database,
    cache: TreeCache,
    learner: Learner,
    settings: Settings,
    request: ReservationRequest,
    viewer: Owner,
) -> Booked:
    """Book every copy or none, and return the reservation.

    It raises QuotaExceeded, or else NoFitInWindow. Like a claim, it locks the trees that it has
    wanted before its next snapshot, if other writes outrun it twice.
    """
    wanted, digest = request.wanted, idempotency.digest_of_reservation(request)
    holder = wanted.consumers[0]
    outruns: list[set[int]] = []

    def attempt(minds_leases: bool) -> Booked:
        with ExitStack() as stack:
            reader = stack.enter_context(database.autocommit())
            writer = functools.cache(
                lambda: stack.enter_context(database.transaction(as_consumer=True))
            )
            if len(outruns) > 1:
                locks.try_to_lock_trees(writer(), set().union(*outruns), wait=True)
            stack.enter_context(snapshot_on(reader))
            now = bookings.now(reader)
            if request.uuid and (earlier := _replay(reader, request.uuid, digest, now)):
                return Booked(earlier, is_new=False)
            window = request.window(now, settings.limits)
            stats = schedule.stats_of(reader, wanted)
            if refusal := schedule.quota_refusal(reader, wanted, stats, minds_leases):
                asked = reader, cache, settings, wanted, stats, viewer
                raise schedule.explained(refusal, *asked, window)
            choose = functools.partial(
                choosing.choose, reader, cache, learner, settings, wanted, stats
            )
            outcome = choose(window)
            if not outcome.is_complete:
                if minds_leases:
                    refuse_expired_leases(outcome.view)
                last = latest_start(now, settings.limits)
                later, is_exact = _earliest(
                    outcome, choose, last, settings.limits, request.earliest
                )
                if not (later and request.earliest):
                    why = explain.of_refusal(outcome, False, viewer)
                    start = _window_of(later).start if later else None
                    raise NoFitInWindow(why, start, is_exact=is_exact)
                outcome, window = later, _window_of(later)
            plans, trees = outcome.ranked_plans, None
            try:
                if not request.dry_run:
                    plans, trees = contention.lock_plans(
                        writer(), outcome.view, outcome.ranking, plans, may_wait=True
                    )
            except contention.Outrun as outrun:
                outruns.append(outrun.root_ids)
            else:
                uuid = request.uuid or (None if request.dry_run else str(uuids.uuid4()))
                copies = [Copy(schedule.placement_of(each)) for each in plans]
                new = Reservation(uuid, holder.project_id, holder.user_id, window, copies, now)
                if trees:
                    bookings.add(writer(), new, digest, trees)
                count = schedule.count_of(outcome) if wanted.count else None
                return Booked(new, not request.dry_run, count)
        raise Raced

    return leases.without_expired(
        database, lambda minds_leases: database.with_retries(lambda: attempt(minds_leases))
    )


def move_end(
    connection: sa.Connection, uuid: str, end: int, limits: Limits, owner: Owner
) -> Reservation:
    """Move a reservation's end, with that of its claims, and return it.

    For a later end its own providers must be in service and have room, or it raises NoFitInWindow.
    """
    row, now = bookings.lock_unended(connection, uuid, owner)
    Window(row.starts_at, end).checked(now, limits if end > row.ends_at else _NO_LIMITS)
    amounts, consumers = bookings.lock_parts(connection, uuid)
    if end > row.ends_at:
        quotas.require_within(connection, row.project_id, bookings.by_class_of(amounts))
        more = Window(row.ends_at, end)
        if misses := list(_misses(connection, uuid, amounts, more, owner)):
            steps = [Step(f"the reservation's own providers, {more}", 0)]
            raise NoFitInWindow(Explanation(steps, True, misses), None)
    if end != row.ends_at:
        bookings.set_end(connection, row, amounts, end)
        leases.follow_end(connection, consumers, row.ends_at, end)
    return reservations.completed(connection, [reservations.row_of(connection, uuid)], now)[0]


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


def _replay(connection: sa.Connection, uuid: str, digest: str, now: int) -> Reservation | None:
    """Return the reservation that this request has made before, or None if the uuid is new."""
    if (row := reservations.row_of(connection, uuid)) is None:
        return None
    if row.request_digest != digest:
        raise Conflict(f"uuid: another request has made reservation {uuid}. Use a new uuid.")
    if row.ended or row.ends_at <= now:
        ended = clock.short_iso(row.ends_at)
        raise Conflict(f"uuid: reservation {uuid} ended at {ended}. Use a new uuid.")
    return reservations.completed(connection, [row], now)[0]


def _window_of(outcome: Outcome) -> Window:
    assert outcome.view.window is not None
    return outcome.view.window


def _earliest(
    refused: Outcome, choose: Callable[[Window], Outcome], last: int, limits: Limits, exactly: bool
) -> tuple[Outcome | None, bool]:
    """Return the outcome for a later start that fits, and whether it is surely the first.

    It is None only if no start up to `last` fits. If the search is too long, and need not find the
    first `exactly`, it settles for the end of all bookings.
    """
    view, window = refused.view, _window_of(refused)
    if not view.stats.has_bookings:
        return None, True
    unbooked, budget = view.during(NEVER), Budget(limits.search_budget)
    fits_unbooked = functools.cache(lambda: choosing.choose_again(refused, unbooked).is_complete)
    try:
        for start in _possible_starts(refused, unbooked, budget):
            if start > last:
                break
            budget.spend(_STEPS_FOR_A_TRY)
            if (outcome := choose(window.moved_to(start))).is_complete:
                return outcome, True
            if not fits_unbooked():
                break
    except LimitExceeded:
        if not fits_unbooked():
            return None, True
        if exactly or (start := view.calendar().last_end(view.shape.classes)) > last:
            raise
        return choose(window.moved_to(start)), False
    return None, True


def _possible_starts(refused: Outcome, view: FleetView, budget: Budget) -> Iterator[int]:
    """Return the starts that are worth a try, given the `view` in which nothing is booked."""
    calendar, asked = view.calendar(), refused.ranking.state
    groups = {n: each._replace(preferred=frozenset()) for n, each in asked.request.groups.items()}
    request = dataclasses.replace(asked.request, groups=groups)
    state = ScheduleState(request, view.context, asked.host_policies, budget)

    def most_on(row: int, window: Window) -> int:
        """Return a bound on a host's copies, with nothing booked of its sharing providers."""
        (tree,) = view.load_any(np.array([row])).values()
        tree = calendar.tree_during(window, tree, is_unbooked=True)
        if not (state.admits(tree.root) and state.plans(tree)):
            return 0
        return state.most_consumers(tree) if len(request.consumers) > 1 else 1

    hosts = view.with_room() & view.offered() & view.with_rare_labels()
    racks = view.members(request.same_aggregate).values() if request.same_aggregate else ()
    table, window = view.stored_table(request.classes), _window_of(refused)
    return Sweep(calendar, table, request, view.stats.shared, window, most_on).starts(hosts, racks)
