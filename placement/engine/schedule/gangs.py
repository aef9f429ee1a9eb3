"""The entry points of /schedule: alternatives for one consumer, or hosts for a whole gang."""

from collections import defaultdict

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.plan import Plan
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.scheduling import Affinity
from placement.model.trees import Tree


def best_hosts(ranking: Ranking, limit: int) -> list[RankedPlan]:
    """Return up to `limit` alternatives for one consumer, each on its own host, the best first."""
    return [ranked for _, ranked in zip(range(limit), iter(ranking.next_best, None), strict=False)]


def place(ranking: Ranking, count: int) -> list[RankedPlan]:
    """Return a plan for each of `count` consumers, under the request's affinity.

    It is greedy: each consumer in turn takes the best host. If they do not all fit, it returns
    plans for as many as do, which the caller reports and does not claim. If they do, the plans
    count as taken in the ranking's state.
    """
    if ranking.state.request.affinity is Affinity.SAME_HOST:
        return _on_one_host(ranking, count)
    may_reuse_host = ranking.state.request.affinity is Affinity.ANY
    ranked_plans: list[RankedPlan] = []
    while len(ranked_plans) < count and (ranked := ranking.next_best()):
        ranking.state.take([ranked.plan])
        ranked_plans.append(ranked)
        if may_reuse_host:
            ranking.put_back(ranked.rank.root_id)
    return (
        _repack(ranking, ranked_plans, count)
        if may_reuse_host and len(ranked_plans) < count
        else ranked_plans
    )


def _on_one_host(ranking: Ranking, count: int) -> list[RankedPlan]:
    """Return plans on the best host that holds all, or else on the one that holds the most.

    On each host it adds consumers one at a time, and plans them together only if that falls short.
    """
    state = ranking.state
    best: list[Plan] = []
    soft_budget = SoftBudget(state.budget)  # for an exact count of those that fit, if not all do
    for first in iter(ranking.next_best, None):
        tree, plans = ranking.trees[first.rank.root_id], [first.plan]
        bound = min(count, state.most_consumers(tree))
        if bound <= len(best):
            ranking.skip_equal_hosts()
            continue
        state.take(plans)
        while len(plans) < bound and (more := state.next_plan(tree)):
            state.take([more])
            plans.append(more)
        state.take(plans, -1)
        if len(plans) < bound == count and (together := state.plans(tree, count)):
            plans = together
        with soft_budget:
            _fit_most(state, tree, plans, min(bound, count - 1), soft_budget)
        best = max(best, plans, key=len)
        if len(best) == count:
            state.take(best)
            break
        ranking.skip_equal_hosts()
        ranking.bounds.known_to_fit = len(best)
    return [ranking.rank_plan(each) for each in best]


def _repack(ranking: Ranking, ranked_plans: list[RankedPlan], count: int) -> list[RankedPlan]:
    """Return plans for up to `count` consumers, by planning each host's consumers together.

    Placed one at a time, as in `ranked_plans`, consumers can get in each other's way.
    """
    state = ranking.state
    by_host: dict[Tree, list[Plan]] = defaultdict(list)
    for ranked in ranked_plans:
        by_host[ranking.trees[ranked.rank.root_id]].append(ranked.plan)
    gains = {}  # an upper bound on how many more consumers each host could hold
    for tree, plans in by_host.items():
        state.take(plans, -1)
        gains[tree] = state.most_consumers(tree) - len(plans)
        state.take(plans)

    missing, possible_gain = count - len(ranked_plans), sum(gains.values())
    soft_budget = SoftBudget(state.budget)
    for tree, plans in by_host.items():
        before = len(plans)
        target = before + min(missing, gains[tree])
        state.take(plans, -1)
        with soft_budget:
            # Once they cannot all fit, the search only makes the count of those that do exact.
            _fit_most(state, tree, plans, target, None if possible_gain >= missing else soft_budget)
        state.take(plans)
        missing, possible_gain = missing - (len(plans) - before), possible_gain - gains[tree]
    return [ranking.rank_plan(each) for plans in by_host.values() for each in plans]


def _fit_most(
    state: ScheduleState, tree: Tree, plans: list[Plan], target: int, budget: Budget | None
) -> None:
    """Replace `plans` with as many as fit when they are planned together, up to `target`.

    Binary search on the count. It works in place, so the best so far survives if a soft budget
    ends.
    """
    while len(plans) < target:
        count = (len(plans) + target + 1) // 2
        if more := state.plans(tree, count, budget):
            plans[:] = more
        else:
            target = count - 1
