"""Placing every consumer of a request, or none."""

from collections import defaultdict

from placement.engine.numa.plans import Plan
from placement.engine.ranking import Fleet, Offer, Ranking
from placement.model.scheduling import Affinity
from placement.model.trees import Tree


def best_hosts(ranking: Ranking, limit: int) -> list[Offer]:
    """Alternatives for one consumer, best first."""
    return [offer for _, offer in zip(range(limit), iter(ranking.next_best, None), strict=False)]


def place(ranking: Ranking, count: int) -> list[Offer]:
    """An offer for each consumer. Fewer means that they do not all fit, and says how many do."""
    if ranking.fleet.request.affinity is Affinity.SAME_HOST:
        return _on_one_host(ranking, count)
    may_share = ranking.fleet.request.affinity is Affinity.ANY
    offers: list[Offer] = []
    while len(offers) < count and (offer := ranking.next_best()):
        ranking.fleet.take([offer.plan])
        offers.append(offer)
        if may_share:
            ranking.put_back(offer.rank.root_id)
    return _repack(ranking, offers, count) if may_share and len(offers) < count else offers


def _on_one_host(ranking: Ranking, count: int) -> list[Offer]:
    fleet = ranking.fleet
    most: list[Plan] = []
    for first in iter(ranking.next_best, None):
        tree, plans = ranking.trees[first.rank.root_id], [first.plan]
        fleet.take(plans)
        while len(plans) < count and (more := fleet.plans(tree)):
            fleet.take(more)
            plans += more
        plans = _squeeze(fleet, tree, plans, count)
        fleet.take(plans, -1)
        most = max(most, plans, key=len)
        if len(most) == count:
            break
    return [ranking.offer(each) for each in most]


def _repack(ranking: Ranking, offers: list[Offer], count: int) -> list[Offer]:
    """One at a time, consumers can get in each other's way. Plan each host's together."""
    by_host: dict[int, list[Plan]] = defaultdict(list)
    for offer in offers:
        by_host[offer.rank.root_id].append(offer.plan)
    missing = count - len(offers)
    for root_id, plans in by_host.items():
        by_host[root_id] = _squeeze(
            ranking.fleet, ranking.trees[root_id], plans, len(plans) + missing
        )
        missing -= len(by_host[root_id]) - len(plans)
    return [ranking.offer(each) for plans in by_host.values() for each in plans]


def _squeeze(fleet: Fleet, tree: Tree, plans: list[Plan], wanted: int) -> list[Plan]:
    """In place of `plans`, which are taken, as many as fit when they are planned together."""
    fleet.take(plans, -1)
    while len(plans) < wanted and (more := fleet.plans(tree, len(plans) + 1)):
        plans = more
    fleet.take(plans)
    return plans
