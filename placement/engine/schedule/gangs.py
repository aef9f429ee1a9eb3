"""The entry points of /schedule: alternatives for one consumer, or hosts for a whole gang."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.plan import Plan
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.host_table import Floats, Ints, Mask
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


def place_in_one_aggregate(
    ranking: Ranking,
    ranking_of: Callable[[Mask], Ranking],
    members: Mapping[str, Ints],
    most: Floats,
    count: int,
) -> tuple[Ranking, list[RankedPlan]]:
    """Return what `place` does for the hosts of one aggregate, with the ranking that it used.

    `ranking` is of all their hosts, and `ranking_of` makes one of some. `members` gives each
    aggregate's rows in the host table, and `most` bounds the consumers of each row. The aggregate
    of the best host is tried first, and then that of the best among the others, until one holds
    all. Those that are too small in sum come last, and only tell how many consumers fit.
    """

    def among(aggregates: list[str]) -> Ranking:
        hosts = np.zeros(len(most), np.bool_)
        hosts[np.concatenate([members[each] for each in aggregates])] = True
        return ranking_of(hosts)

    best = ranking, best_hosts(ranking, 1)
    bounds = {aggregate: most[rows].sum() for aggregate, rows in sorted(members.items())}
    while 0 < len(best[1]) < min(count, max(bounds.values(), default=0)):
        chosen = max(bounds, key=bounds.__getitem__)
        if len(large := [each for each in bounds if bounds[each] >= count]) > 1:
            if not (first := among(large).next_best()):
                bounds = {each: bound for each, bound in bounds.items() if bound < count}
                continue
            chosen = next(each for each in large if each in first.plan.root.aggregates)
        del bounds[chosen]
        own = among([chosen])
        best = max(best, (own, place(own, count)), key=lambda pair: len(pair[1]))
    return best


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
            fit_most(state, tree, plans, min(bound, count - 1), soft_budget)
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
            fit_most(state, tree, plans, target, None if possible_gain >= missing else soft_budget)
        state.take(plans)
        missing, possible_gain = missing - (len(plans) - before), possible_gain - gains[tree]
    return [ranking.rank_plan(each) for plans in by_host.values() for each in plans]


def fit_most(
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
