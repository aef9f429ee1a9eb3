"""Finding the first start at which a reservation fits that its own window refuses."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np

from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.schedule.earliest import Sweep
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import LimitExceeded
from placement.model.holdings.reservations import NEVER, Window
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
    """Return the outcome for a later start that fits, and whether it is surely the first.

    It is None only if no start up to `last` fits. If the search is too long, and need not find the
    first `exactly`, it settles for the end of all bookings.
    """
    view, window = refused.view, window_of(refused)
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
        (tree,) = view.load_rows(np.array([row])).values()
        tree = calendar.tree_during(window, tree, is_unbooked=True)
        if not (state.admits(tree.root) and state.plans(tree)):
            return 0
        return state.most_consumers(tree) if len(request.consumers) > 1 else 1

    hosts = view.eligible()
    racks = view.members(request.same_aggregate).values() if request.same_aggregate else ()
    table, window = view.stored_table(request.classes), window_of(refused)
    return Sweep(calendar, table, request, view.stats.shared, window, most_on).starts(hosts, racks)
