"""Placing every consumer of a request, or none."""

from collections import defaultdict

from placement.engine.budget import Budget, Spare
from placement.engine.numa.plan import Plan
from placement.engine.schedule.ranking import Offer, Ranking
from placement.engine.schedule.state import ScheduleState
from placement.model.scheduling import Affinity
from placement.model.trees import Tree


def best_hosts(ranking: Ranking, limit: int) -> list[Offer]:
    """Alternatives for one consumer, best first."""
    return [offer for _, offer in zip(range(limit), iter(ranking.next_best, None), strict=False)]


def place(ranking: Ranking, count: int) -> list[Offer]:
    """An offer for each consumer. Fewer means that they do not all fit, though that many do."""
    if ranking.state.request.affinity is Affinity.SAME_HOST:
        return _on_one_host(ranking, count)
    may_share = ranking.state.request.affinity is Affinity.ANY
    offers: list[Offer] = []
    while len(offers) < count and (offer := ranking.next_best()):
        ranking.state.take([offer.plan])
        offers.append(offer)
        if may_share:
            ranking.put_back(offer.rank.root_id)
    return _repack(ranking, offers, count) if may_share and len(offers) < count else offers


def _on_one_host(ranking: Ranking, count: int) -> list[Offer]:
    state = ranking.state
    most: list[Plan] = []
    spare = Spare()  # for making the count of those that fit exact
    for first in iter(ranking.next_best, None):
        tree, plans = ranking.trees[first.rank.root_id], [first.plan]
        room = min(count, state.most_consumers(tree))
        if room <= len(most):
            continue
        state.take(plans)
        while len(plans) < room and (more := state.next_plan(tree)):
            state.take([more])
            plans.append(more)
        state.take(plans, -1)
        if len(plans) < room == count and (together := state.plans(tree, count)):
            plans = together
        with spare:
            _squeeze(state, tree, plans, min(room, count - 1), spare)
        most = max(most, plans, key=len)
        if len(most) == count:
            break
    return [ranking.offer(each) for each in most]


def _repack(ranking: Ranking, offers: list[Offer], count: int) -> list[Offer]:
    """One at a time, consumers can get in each other's way. Plan each host's together."""
    state = ranking.state
    by_host: dict[Tree, list[Plan]] = defaultdict(list)
    for offer in offers:
        by_host[ranking.trees[offer.rank.root_id]].append(offer.plan)
    gains = {}  # the most that each host could hold more
    for tree, plans in by_host.items():
        state.take(plans, -1)
        gains[tree] = state.most_consumers(tree) - len(plans)
        state.take(plans)

    missing, hope, spare = count - len(offers), sum(gains.values()), Spare()
    for tree, plans in by_host.items():
        before = len(plans)
        wanted = before + min(missing, gains[tree])
        state.take(plans, -1)
        with spare:
            # Once they cannot all fit, the search only makes the count of those that do exact.
            _squeeze(state, tree, plans, wanted, None if hope >= missing else spare)
        state.take(plans)
        missing, hope = missing - (len(plans) - before), hope - gains[tree]
    return [ranking.offer(each) for plans in by_host.values() for each in plans]


def _squeeze(
    state: ScheduleState, tree: Tree, plans: list[Plan], wanted: int, budget: Budget | None
) -> None:
    """Replace `plans` with as many as fit when they are planned together, up to `wanted`."""
    while len(plans) < wanted:
        count = (len(plans) + wanted + 1) // 2
        if more := state.plans(tree, count, budget):
            plans[:] = more
        else:
            wanted = count - 1
