"""The entry points of /schedule: alternatives for one consumer, or hosts for a whole gang."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from placement.engine.budget import SoftBudget
from placement.engine.numa.plan import Plan, amounts_of
from placement.engine.schedule import packing, sharing
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.engine.schedule.reuse import Reuse
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import Affinity
from placement.model.search.host_table import Floats, Ints, Mask
from placement.model.search.trees import Tree

_MOST_HOSTS_FOR_REUSE = 64

Placed = tuple[Ranking, list[RankedPlan]]  # what `place` returns, after the ranking that it used


def best_hosts(ranking: Ranking, limit: int) -> list[RankedPlan]:
    """Return up to `limit` alternatives for one consumer, each on its own host, the best first."""
    return [ranked for _, ranked in zip(range(limit), iter(ranking.next_best, None), strict=False)]


def place(ranking: Ranking, count: int) -> list[RankedPlan]:
    """Return a plan for each of `count` consumers, unless they cannot all fit.

    In that case it returns plans for as many as it has found room for, which the caller reports and
    does not claim, and sets `ranking.most_that_fit`. Otherwise the plans count as taken in the
    ranking's state, which must be new.
    """
    ranked_plans = place_in_turn(ranking, count)
    if 0 < len(ranked_plans) < count and ranking.state.request.affinity is not Affinity.SAME_HOST:
        return repack(ranking, ranked_plans, count)
    return ranked_plans


def place_in_turn(ranking: Ranking, count: int) -> list[RankedPlan]:
    """Return plans for up to `count` more consumers, under the request's affinity.

    It is greedy: each consumer in turn takes the best host. So it may fall short where all would
    fit, unless they are for one host.
    """
    if ranking.state.request.affinity is Affinity.SAME_HOST:
        found = _on_one_host(ranking, count)
        reuse = ranking.state.reuse
        return _reusing_most(ranking, reuse, found) if reuse and len(found) == count else found
    return list(itertools.islice(each_in_turn(ranking), count))


def each_in_turn(ranking: Ranking) -> Iterator[RankedPlan]:
    """Yield a plan on the best host for one more consumer, which then counts as taken."""
    for ranked in iter(ranking.next_best, None):
        ranking.state.take([ranked.plan])
        if ranking.state.request.affinity is Affinity.ANY:
            ranking.put_back(ranked.rank.root_id)
        yield ranked


def place_in_one_aggregate(
    ranking_of: Callable[[Mask], Ranking],
    place_among: Callable[[Mask], Placed],
    members: Mapping[str, Ints],
    most: Floats,
    count: int,
) -> Placed:
    """Return what `place_among` does for the hosts of one aggregate.

    `members` gives each aggregate's rows in the host table, and `most` bounds the consumers of each
    row. The aggregate of the best host is tried first, and then that of the best among the others,
    until one holds all. Those that are too small in sum come last, and only tell how many fit.
    """

    def among(aggregates: list[str]) -> Mask:
        hosts = np.zeros(len(most), np.bool_)
        hosts[np.concatenate([members[each] for each in aggregates])] = True
        return hosts

    ranking = ranking_of(most > 0)
    best, most_that_fit = (ranking, best_hosts(ranking, 1)), 0
    bounds = {aggregate: most[rows].sum() for aggregate, rows in sorted(members.items())}
    while 0 < len(best[1]) < min(count, max(bounds.values(), default=0)):
        chosen = max(bounds, key=bounds.__getitem__)
        if len(large := [each for each in bounds if bounds[each] >= count]) > 1:
            if not (first := ranking_of(among(large)).next_best()):
                bounds = {each: bound for each, bound in bounds.items() if bound < count}
                continue
            chosen = next(each for each in large if each in first.plan.root.aggregates)
        del bounds[chosen]
        own = place_among(among([chosen]))
        best = max(best, own, key=lambda pair: len(pair[1]))
        most_that_fit = max(most_that_fit, own[0].most_that_fit)
    best[0].most_that_fit = most_that_fit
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
            ranking.skip_alike_hosts()
            continue
        state.take(plans)
        while len(plans) < bound and (more := state.next_plan(tree)):
            state.take([more])
            plans.append(more)
        together = packing.on_host(state, tree, plans, bound)
        fitting = packing.fill([together], count, state.budget, soft_budget)
        ranking.most_that_fit = max(ranking.most_that_fit, fitting.at_most)
        best = max(best, together.plans, key=len)
        if len(best) == count:
            break
        state.take(together.plans, -1)
        ranking.skip_alike_hosts()
        ranking.bounds.known_to_fit = len(best)
    return [ranking.rank_plan(each) for each in best]


def _reusing_most(ranking: Ranking, reuse: Reuse, found: list[RankedPlan]) -> list[RankedPlan]:
    """Return the plans on one host that reuse most, given those on the first that holds them all.

    Hosts come in the order of what their sums promise, so it goes on while that is more.
    """
    state, count, best, most = ranking.state, len(found), found, -1
    for tries in itertools.count(1):
        state.take(plans := [each.plan for each in found], -1)
        if (value := reuse.value_of(plans, state.taken)) > most:
            best, most = found, value
        if most >= -found[0].rank.standing or tries == _MOST_HOSTS_FOR_REUSE:
            break
        ranking.skip_equal_hosts()
        if len(found := _on_one_host(ranking, count)) < count:
            break
    state.take(each.plan for each in best)
    return best


def repack(
    ranking: Ranking,
    ranked_plans: list[RankedPlan],
    count: int,
    most_on: Callable[[int], int] | None = None,
) -> list[RankedPlan]:
    """Return plans for up to `count` consumers, by planning together those that compete.

    Placed one at a time, as in `ranked_plans`, consumers can get in each other's way: inside a
    host, and on the sharing providers of several. `most_on` bounds a host's consumers by its id.
    """
    state, by_host = ranking.state, _by_host(ranked_plans)
    trees, peak = [ranking.trees[each] for each in by_host], state.taken.copy()
    packings = [_of_host(state, tree, by_host[tree.root.id], most_on) for tree in trees]
    most_on_one = max(each.most for each in packings)
    fitting = packing.fill(packings, count, state.budget, SoftBudget(state.budget))
    for tree, each in zip(trees, packings, strict=True):
        if each.plans is not by_host[tree.root.id]:
            peak += amounts_of(each.plans) - amounts_of(by_host[tree.root.id])
            by_host[tree.root.id] = each.plans

    rooms = {key: n for tree in trees for key, n in sharing.scarce(state, tree, count).items()}
    if fitting.at_least < count and sharing.have_competed(state, rooms, peak, most_on_one):
        packings = sharing.clusters(state, ranking.host_sets(by_host, count), peak, count)
        soft_budget = SoftBudget(state.budget, sharing.STEPS_FOR_A_COUNT)
        fitting = packing.fill(packings, count, state.budget, soft_budget)
        state.taken = amounts_of(plan for each in packings for plan in each.plans)
    ranking.most_that_fit = fitting.at_most
    return [ranking.rank_plan(plan) for each in packings for plan in each.plans]


def repack_hosts(
    ranking: Ranking, ranked_plans: list[RankedPlan], count: int, most_on: Callable[[int], int]
) -> list[RankedPlan]:
    """Return what `repack` does, but with each host's plans beside those of all the others."""
    state, by_host = ranking.state, _by_host(ranked_plans).items()
    packings = [_of_host(state, ranking.trees[key], plans, most_on) for key, plans in by_host]
    packing.fill(packings, count, state.budget, SoftBudget(state.budget))
    return [ranking.rank_plan(plan) for each in packings for plan in each.plans]


def _by_host(ranked_plans: list[RankedPlan]) -> dict[int, list[Plan]]:
    by_host = defaultdict(list)
    for ranked in ranked_plans:
        by_host[ranked.rank.root_id].append(ranked.plan)
    return by_host


def _of_host(
    state: ScheduleState, tree: Tree, plans: list[Plan], most_on: Callable[[int], int] | None
) -> packing.Packing:
    most = len(plans)
    if most_on:
        most = max(most, most_on(tree.root.id))
    elif state.request.affinity is Affinity.ANY:
        state.take(plans, -1)
        most = state.most_consumers(tree)
        state.take(plans)
    return packing.on_host(state, tree, plans, most)
