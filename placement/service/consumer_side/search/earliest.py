"""Finding the first start at which a reservation fits that its own window refuses."""

import dataclasses
import functools
import heapq
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.schedule.earliest import Sweep
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import LimitExceeded
from placement.model.holdings.reservations import NEVER, Window
from placement.model.maintenance import NO_END
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.host_table import Ints, Mask
from placement.model.settings import Limits
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.choosing import Outcome

_STEPS_FOR_A_TRY = 4000  # of one start on the whole fleet


def window_of(outcome: Outcome) -> Window:
    assert outcome.view.window is not None
    return outcome.view.window


def later_outcome(
    refused: Outcome, choose: Callable[[Window], Outcome], last: int, limits: Limits, exactly: bool
) -> tuple[Outcome | None, bool]:
    """Return the outcome for a later start that is allowed, and whether it is surely the first.

    It is None only if no start up to `last` will do. If the search is too long, and need not find
    the first `exactly`, it settles for the end of all bookings and maintenance.
    """
    view, window = refused.view, window_of(refused)
    if not (view.stats.has_bookings or view.stats.closures):
        return None, True
    budget = Budget(limits.search_budget)
    fits_unbooked = functools.cache(lambda: choose(NEVER).is_allowed)
    try:
        for start in _possible_starts(refused, budget):
            if start > last:
                break
            budget.spend(_STEPS_FOR_A_TRY)
            if (outcome := choose(window.moved_to(start))).is_allowed:
                return outcome, True
            if not fits_unbooked():
                break
    except LimitExceeded:
        if not fits_unbooked():
            return None, True
        start = max([view.calendar().last_end(view.shape.classes), *_reopenings(view)])
        if exactly or start > last or not (outcome := choose(window.moved_to(start))).is_allowed:
            raise
        return outcome, False
    return None, True


def _reopenings(view: FleetView) -> list[int]:
    return [
        e.maintenance.window.end for e in view.stats.closures if e.maintenance.window.end < NO_END
    ]


def _possible_starts(refused: Outcome, budget: Budget) -> Iterator[int]:
    """Yield the starts that are worth a try, in order.

    Between two times at which a window enters or leaves maintenance the same hosts are open, and
    one sweep covers them. A quota that is short may also allow a start where an own booking ends.
    """
    view, asked, window = refused.view.during(NEVER), refused.ranking.state, window_of(refused)
    calendar = view.calendar()
    groups = {n: each._replace(preferred=frozenset()) for n, each in asked.request.groups.items()}
    request = dataclasses.replace(asked.request, groups=groups)
    state = ScheduleState(request, view.context, asked.host_policies, budget)

    def most_on(row: int, window: Window, bound: int) -> int:
        """Return a bound on a host's copies, with nothing booked of its sharing providers."""
        (tree,) = view.load_rows(np.array([row])).values()
        tree = calendar.tree_during(window, tree, is_unbooked=True)
        if not (state.admits(tree.root) and state.plans(tree)):
            return 0
        return state.most_consumers(tree) if bound > 1 else 1

    short = choosing.short_of_quota(request, view.stats)
    hosts, table = (
        view.eligible() & _within_quota(view, request),
        view.stored_table(request.classes),
    )
    groups_of_rows = _together(view, request, hosts)
    entries = (each.maintenance.window.start - window.length + 1 for each in view.stats.closures)
    reopenings = set(_reopenings(view))
    edges = sorted(each for each in {*entries, *reopenings} if each > window.start)
    own_ends = calendar.ends_of(request.projects[0], short).tolist() if short else []
    for first, end in itertools.pairwise([window.start, *edges, NO_END]):
        moved = window.moved_to(first)
        opened = hosts & ~table.among(view.stats.withheld_roots(moved))
        sweep = Sweep(
            calendar, table, request, view.stats.shared, moved, most_on, view.domain_rules
        )
        others = [first] * (first in reopenings) + [e for e in own_ends if e >= first]
        starts = heapq.merge(sweep.starts(opened, groups_of_rows), others)
        for start, _ in itertools.groupby(itertools.takewhile(end.__gt__, starts)):
            yield from [start] * (start > window.start)


def _together(view: FleetView, request: ScheduleRequest, hosts: Mask) -> list[Ints]:
    """Return the rows of each domain or aggregate, if one of them must hold all the copies."""
    if (rules := view.domain_rules) and rules.within:
        return [*rules.domains.rows_by_domain(rules.within, hosts).values()]
    return [*view.members(request.same_aggregate).values()] if request.same_aggregate else []


def _within_quota(view: FleetView, request: ScheduleRequest) -> Mask:
    """Return the hosts that have spare units of each class of which the quota allows no copy."""
    hosts = np.ones(len(view.table), np.bool_)
    one = request.for_consumers(request.consumers[:1])
    for name in choosing.short_of_quota(one, view.stats) - view.stats.shared:
        hosts &= view.table.among(view.calendar().spare(one.projects[0], name, NEVER).root_ids)
    return hosts
