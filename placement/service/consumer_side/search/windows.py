"""Choosing hosts for a window of time, within the quota: for a reservation, or a firm end."""

import bisect
import dataclasses
from collections.abc import Iterator, Set
from typing import Any

from placement.db.search.stats import Stats
from placement.model.descriptions.topology import lies_in
from placement.model.holdings.reservations import ReservationRequest, Window, latest_start
from placement.model.identity import Owner
from placement.model.requests.explanations import NoFitInWindow
from placement.model.requests.scheduling import Count, NewConsumer, ScheduleRequest, Strategy
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.counts import how_many
from placement.service.consumer_side.search.earliest import later_outcome, window_of
from placement.service.consumer_side.search.explain import explanations, leases
from placement.service.consumer_side.search.snapshot import Snapshot


def choose(
    fleet: Snapshot, request: ReservationRequest, stats: Stats, now: int, viewer: Owner
) -> Outcome:
    """Return a plan for each copy, in the window or, with `earliest`, in the first that fits.

    It raises QuotaNeeded, or else QuotaExceeded, or else NoFitInWindow.
    """
    wanted, limits = request.wanted, fleet.settings.limits
    window = request.window(now, limits)

    def during(other: Window) -> Outcome:
        return within_quota(fleet, wanted, stats, other)

    if window.start > now:
        choosing.require_limits(wanted, stats, viewer)
    if not stats.has_bookings:
        explanations.require_quota(fleet, wanted, stats, viewer, window)
    if (outcome := during(window)).is_allowed:
        return outcome
    refusal, later, is_exact = outcome.quota_refusal, None, True
    if request.earliest or not refusal:
        last = latest_start(now, limits)
        later, is_exact = later_outcome(outcome, during, last, limits, request.earliest)
    if later and request.earliest:
        choosing.require_limits(wanted, stats, viewer)
        fleet.lacked_room = True  # the window that it asks for
        return later
    if refusal:
        raise explanations.explained(outcome, refusal, viewer)
    why = explanations.of_refusal(outcome, viewer)
    if why.ever_fits:
        why.near_misses[:0] = leases.in_the_way(fleet, outcome, viewer)
    raise NoFitInWindow(why, window_of(later).start if later else None, is_exact=is_exact)


def within_quota(
    fleet: Snapshot, request: ScheduleRequest, stats: Stats, window: Window | None
) -> Outcome:
    """Return the outcome of the first of a few searches that the quota allows, or of the first.

    What a booking closes depends on where it goes, so its search can aim at the wrong spare units.
    """
    first = choosing.choose(fleet, request, stats, window)
    if first.is_complete and first.quota_refusal and not first.hopeless_refusal:
        return next((e for e in _variations(fleet, request, first) if e.is_allowed), first)
    return first


def count(fleet: Snapshot, request: ScheduleRequest, outcome: Outcome) -> Count:
    """Return how many consumers the fleet and the quota allow, given an outcome that they do.

    Where spare units let more in than the quota has left, a binary search finds how many.
    """
    found, view, rules = how_many(outcome), outcome.view, outcome.view.domain_rules
    if outcome.completes_slices and (new := request.in_new_slices()):
        other = within_quota(fleet, new, view.stats, view.window)
        return Count.largest([found, count(fleet, new, other)]) if other.is_allowed else found
    if not (outcome.ranking.state.reuse and view.stats.quotas):
        return found
    return narrowed(fleet, request, view.stats, view.window, found, rules.step if rules else 1)


def narrowed(
    fleet: Snapshot,
    request: ScheduleRequest,
    stats: Stats,
    window: Window | None,
    found: Count,
    step: int,
) -> Count:
    """Return a count with closer bounds, by placing gangs of some sizes (binary search)."""
    holder = NewConsumer("", next(iter(request.projects), ""), "")

    def is_refused(number: int) -> bool:
        gang = request.for_consumers((holder,) * number)
        return not within_quota(fleet, gang, stats, window).is_allowed

    last = min(found.at_most, fleet.settings.limits.max_consumers)
    numbers = range(found.at_least + step, last + 1, step)
    more = bisect.bisect_left(numbers, True, key=is_refused)
    most = found.at_least + more * step
    return Count(most, most if more < len(numbers) else found.at_most)


def _variations(fleet: Snapshot, request: ScheduleRequest, first: Outcome) -> Iterator[Outcome]:
    """Yield outcomes that favour one class, or keep to one aggregate or domain with spare units.

    The fewest domains may have too few of those, so on a topology it does without.
    """
    view, reuse, rules = first.view, first.ranking.state.reuse, first.view.domain_rules
    assert reuse

    def varied(favoured: Set[str] = frozenset(), **fields: Any) -> Outcome:
        other = dataclasses.replace(request, **fields)
        return choosing.choose(fleet, other, view.stats, view.window, favoured=favoured)

    if rules:
        request = dataclasses.replace(request, strategy=Strategy.SPREAD)
        yield varied()
    short = choosing.short_of_quota(request, view.stats)
    for name in sorted(short) if len(short) > 1 else ():
        yield varied({name})
    has_spare = (reuse.hosts(view.table, short) != 0) & view.eligible()
    if len(request.same_aggregate) > 1:
        for aggregate, rows in sorted(view.members(request.same_aggregate).items()):
            if has_spare[rows].any():
                yield varied(same_aggregate=frozenset([aggregate]))
    if rules and rules.within:
        for name in rules.domains.rows_by_domain(rules.within, has_spare):
            if lies_in(name, request.domain or name):
                yield varied(domain=name)
