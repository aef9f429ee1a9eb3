"""From a complete outcome of a schedule request to its claims."""

from collections.abc import Sequence, Set

from placement.engine.schedule.ranking import RankedPlan
from placement.model.changes import ChangeSet, Claim
from placement.model.memo import memoized
from placement.model.requests.scheduling import GangRules, ScheduleRequest, Strategy, TopologyPolicy
from placement.model.search.workload import request_shape
from placement.service.consumer_side.placing import contention, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search.choosing import Outcome


def claim(
    fleet: Attempt, request: ScheduleRequest, rules: GangRules, outcome: Outcome
) -> ChangeSet:
    """Lock the outcome's hosts, and return the change set that claims them."""
    plans, trees = contention.lock_plans(fleet, outcome)
    changes = ChangeSet(claims=claims(request, rules, outcome, plans), trees=trees)
    return results.pinned(changes, [each.plan for each in plans], outcome.ranking.trees)


def claims(
    request: ScheduleRequest, rules: GangRules, outcome: Outcome, plans: Sequence[RankedPlan]
) -> list[Claim]:
    kept = results.kept_request(request, rules, request.gang)
    placements = [results.placement_of(each, outcome.view.domains) for each in plans]
    return results.claims_for(request, placements, kept, _shapes(outcome, plans))


def _shapes(outcome: Outcome, plans: Sequence[RankedPlan]) -> list[str | None]:
    """Return the request's shape under the policy of each plan's host, for `tight` to learn."""
    state, trees = outcome.ranking.state, outcome.ranking.trees
    if state.request.strategy is not Strategy.TIGHT:
        return []
    shared = outcome.view.stats.shared
    return [
        _stored_shape(state.request, shared, state.policy(trees[e.rank.root_id])) for e in plans
    ]


@memoized
def _stored_shape(
    request: ScheduleRequest, shared: Set[str], policy: TopologyPolicy | None
) -> str | None:
    return policy and request_shape(request, shared)._replace(policy=policy).stored_form()
