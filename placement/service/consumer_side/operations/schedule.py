"""POST /schedule: choosing hosts for a request, and claiming them in the same call."""

from collections.abc import Sequence
from typing import NamedTuple

from placement.engine.schedule.ranking import RankedPlan
from placement.model.changes import ChangeSet, Committed
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation, NoFit
from placement.model.requests.scheduling import Count, Placement, ScheduleRequest, Strategy
from placement.model.search.workload import RequestShape
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import contention, replay, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import gangs
from placement.service.consumer_side.search.choosing import Outcome, choose, quota_refusal
from placement.service.consumer_side.search.counts import how_many
from placement.service.consumer_side.search.explain import explanations
from placement.service.consumer_side.search.snapshot import Snapshot


class DryRun(NamedTuple):
    placements: list[Placement]  # the best first
    explanation: Explanation | None  # if there are none
    how_many: Count | None  # if the request asks for a count


def schedule(
    fleet: Attempt, request: ScheduleRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claims that place every consumer, or raise QuotaExceeded or else NoFit."""
    if request.gang:
        locking.gang(fleet.writer_before_reading, request.gang)
    if not _totals_will_do(request):
        fleet.pin()
    stats = fleet.stats(request)
    if stats.has_consumers:
        stats.require_snapshot()
        return replay.earlier(fleet.connection, request)
    wanted, rules = gangs.joining(fleet, request, owner)
    explanations.require_quota(fleet, wanted, stats, owner, None)
    outcome = choose(fleet, wanted, stats)
    if not outcome.is_complete:
        raise NoFit(explanations.of_refusal(outcome, owner))
    kept = results.kept_request(request, rules, request.gang)
    plans, trees = contention.lock_plans(fleet, outcome)
    placements = [results.placement_of(each) for each in plans]
    claims = results.claims_for(request, placements, kept, _shapes(outcome, plans))
    return ChangeSet(claims=claims, trees=trees)


def dry_run(fleet: Snapshot, request: ScheduleRequest, owner: Owner) -> DryRun:
    """Return the best placements without claiming them, or an explanation if there is none."""
    fleet.pin()
    wanted, stats = gangs.joining(fleet, request, owner).request, fleet.stats(request)
    refusal, outcome = quota_refusal(wanted, stats), choose(fleet, wanted, stats)
    if refusal or not outcome.is_complete:
        why = explanations.of_quota(outcome, refusal, owner) if refusal else None
        why = why or explanations.of_refusal(outcome, owner)
        fleet.lacked_room = why.ever_fits is not False
        return DryRun([], why, Count(0, 0) if request.count else None)
    fleet.lacked_room = request.count  # for one more than it counts
    placements = [results.placement_of(each) for each in outcome.ranked_plans]
    return DryRun(placements, None, how_many(outcome) if request.count else None)


def _totals_will_do(request: ScheduleRequest) -> bool:
    """Return whether hosts' totals are likely to be enough to rank them, which needs no pin."""
    prefers = any(group.preferred for group in request.groups.values())
    return not (prefers or request.gang or len(request.consumers) > 1)


def _shapes(outcome: Outcome, plans: Sequence[RankedPlan]) -> list[str | None]:
    """Return the request's shape under the policy of each plan's host, for `tight` to learn."""
    state, trees = outcome.ranking.state, outcome.ranking.trees
    if state.request.strategy is not Strategy.TIGHT:
        return []
    shape = RequestShape.of(state.request, outcome.view.stats.shared)
    policies = [state.policy(trees[each.rank.root_id]) for each in plans]
    stored = {each: each and shape._replace(policy=each).stored_form() for each in {*policies}}
    return [stored[each] for each in policies]
