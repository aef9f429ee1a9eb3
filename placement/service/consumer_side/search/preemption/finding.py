"""Finding victims for a refused request, or telling that there are some. Nothing is written."""

import dataclasses
from contextlib import suppress

from placement.engine.budget import Budget
from placement.model.errors import LimitExceeded
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation
from placement.model.requests.scheduling import ScheduleRequest
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.explain import explanations
from placement.service.consumer_side.search.preemption.search import Preemption, Search
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import preemptible

_STEPS_FOR_A_HINT, _MORE_FOR_A_CONSUMER = 200_000, 2000
_WOULD_FIT = "It would fit by preempting claims that are preemptible, which `preempt` asks for."
_NEEDS_LIMITS = " That needs a limit on each of its classes in the project's quota."
_IN_VAIN = (
    "No victims would make it fit now. It passes over those that another claim waits for, and "
    "those that could stay until their host's maintenance."
)


def find(fleet: Snapshot, request: ScheduleRequest, refused: Outcome) -> list[Preemption]:
    """Return the cheapest way to place a request, or for a dry run one on each of the best hosts.

    `refused` is its outcome as things are, on the same pinned snapshot.
    """
    return _find(fleet, request, refused, fleet.settings.limits.search_budget)


def why_not(
    fleet: Snapshot, request: ScheduleRequest, refused: Outcome, viewer: Owner
) -> Explanation:
    """Return the explanation of a refusal, whose hint says what preempting would do or has not."""
    why = explanations.of_refusal(refused, viewer)
    if why.ever_fits is False or request.preemptible or request.duration:
        return why
    hint = _IN_VAIN if request.preempt else _advice(fleet, request, refused, viewer)
    return dataclasses.replace(why, hint=" ".join(filter(None, (hint, why.hint))) or None)


def _advice(fleet: Snapshot, request: ScheduleRequest, refused: Outcome, viewer: Owner) -> str:
    """Return a sentence if a short search finds victims."""
    steps = _STEPS_FOR_A_HINT + _MORE_FOR_A_CONSUMER * len(request.consumers)
    steps = min(steps, fleet.settings.limits.search_budget)
    with suppress(LimitExceeded):
        if _find(fleet, dataclasses.replace(request, limit=1), refused, steps):
            lacks_limits = choosing.unlimited(request, refused.view.stats, viewer)
            return _WOULD_FIT + _NEEDS_LIMITS * bool(lacks_limits)
    return ""


def _find(
    fleet: Snapshot, request: ScheduleRequest, refused: Outcome, steps: int
) -> list[Preemption]:
    if not preemptible.exist(fleet.connection):
        return []
    budget, stats = Budget(steps), refused.view.stats
    # For a dry run in slices, the outcome has the consumers of one.
    request = request.for_consumers(refused.ranking.state.request.consumers)
    found = Search(fleet, request, refused.view, budget).cheapest()
    if not found and refused.completes_slices and (new := request.in_new_slices()):
        view = fleet.view(choosing.resolved(new, stats, fleet.settings)[0], stats)
        return Search(fleet, new, view, budget).cheapest()
    return found
