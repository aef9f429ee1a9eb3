"""Locking the hosts that /schedule has chosen, while other schedulers choose the same ones.

The choice was made on a snapshot. A host is *won* if its lock is free and its revision is still the
snapshot's. Otherwise it is *conceded*: it is taken to have received one consumer like ours, and its
consumers are placed again, while all that was won is kept. So `spread` moves on to the next host.
If the same host is still the best, as under `pack`, its plans are checked again under its lock.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set

import sqlalchemy as sa

from placement.db.connection.transaction import Transaction
from placement.db.search.loader import out_of_service_among
from placement.engine.numa.plan import Plan
from placement.engine.schedule import gangs
from placement.engine.schedule.ranking import RankedPlan
from placement.model.holdings.reservations import Window
from placement.model.search.trees import ProviderNode, SearchContext, Tree
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search.choosing import Outcome


class Outrun(Exception):
    """Other writes have left too little of the snapshot to place the request on these trees."""

    def __init__(self, root_ids: set[int]) -> None:
        self.root_ids = root_ids


def lock_plans(
    fleet: Attempt, outcome: Outcome, others: Set[int] = frozenset()
) -> tuple[list[RankedPlan], dict[int, Tree]]:
    """Return as many plans as chosen, which hold now, or raise Outrun.

    It also returns their locked trees for `ChangeSet.trees`, or none if the view has an overlay.

    If the attempt `may_wait`, it waits for a host that is still the best after it was conceded.
    It also locks `others`, the root ids of further trees that the change will write.
    """
    view, ranking, ranked_plans = outcome.view, outcome.ranking, outcome.ranked_plans
    locked = Transaction.of(connection := fleet.writer).trees
    first_choice = _trees_of(ranked_plans)
    conceded, changed = set[int](), {*view.changed, *others}

    def is_lost(plan: Plan) -> bool:
        host = plan.root.id
        if not plan.root_ids <= locked.keys():
            return True
        return host not in conceded and locked[host] != ranking.trees[host].revision

    while True:
        needed = (_trees_of(ranked_plans) | changed) - locked.keys()
        # A sharing provider is always waited for, as no other host would help, and so is a tree of
        # the change. Waiting is safe from deadlock only while nothing is locked.
        hosts = {each.plan.root.id for each in ranked_plans} - changed
        if not locked and (fixed := needed - hosts):
            needed -= fleet.try_to_lock_trees(fixed, wait=True)
        wait = fleet.may_wait and not locked and needed <= conceded
        fleet.try_to_lock_trees(needed, wait=wait)
        if not (lost := {each.plan.root.id for each in ranked_plans if is_lost(each.plan)}):
            break
        if ranking.state.layouts.is_predicted or ranking.has_closed:
            raise Outrun(first_choice)
        if ranking.is_beside_others and needed - hosts - locked.keys():
            raise Outrun(first_choice)  # it cannot wait, and other hosts would need the same
        kept = [each for each in ranked_plans if each.plan.root.id not in lost]
        given_up = [each.plan for each in ranked_plans if each.plan.root.id in lost]
        ranking.concede(given_up, for_good=conceded)
        conceded |= lost
        replaced = gangs.place_in_turn(ranking, len(given_up))
        if len(replaced) < len(given_up):
            raise Outrun(first_choice)
        ranked_plans = outcome.in_order(kept + replaced)

    if view.window and conceded and outcome.refusal_of(ranked_plans):
        raise Outrun(first_choice)  # its quota may allow only the spare units that it has lost
    if changed - locked.keys():
        raise Outrun(first_choice | changed)
    sharing = view.loader.sharing_trees
    read = {each: ranking.trees.get(each) or sharing[each] for each in _trees_of(ranked_plans)}
    trees = view.read_again(connection, read)
    # Without a new revision, a heartbeat can run out and maintenance can begin.
    may_differ = trees != read or view.stats.has_states or bool(view.stats.closures)
    if ranking.is_beside_others and not may_differ:  # it may have ranked trees that were newer
        may_differ = view.table.revisions_of([*trees]) != {each: locked[each] for each in trees}
    plans = [each.plan for each in ranked_plans]
    if may_differ and not _still_hold(connection, plans, trees, view.window):
        raise Outrun(set(trees))
    if may_differ and ranking.state.request.traits and _traits_in(trees) != _traits_in(read):
        raise Outrun(set(trees))
    return ranked_plans, {} if view.window or view.changed else trees


def _still_hold(
    connection: sa.Connection,
    plans: Sequence[Plan],
    trees: Mapping[int, Tree],
    window: Window | None,
) -> bool:
    """Return whether the plans' providers are schedulable, as they were chosen, and have room."""
    chosen = {each for plan in plans for each in _providers_of(plan)}
    if out_of_service_among(connection, {n for each in chosen for n in each.lineage}, window):
        return False
    every = (each for tree in trees.values() for each in tree.providers)
    current = {each.id: each for each in filter(SearchContext().is_schedulable, every)}
    for each in chosen:
        if each.id not in current or _chosen_for(current[each.id]) != _chosen_for(each):
            return False
    taken = Counter[tuple[int, str]]()
    for plan in plans:
        for (provider_id, name), amount in plan.amounts.items():
            taken[provider_id, name] += amount
            if current[provider_id] is plan.inventories[provider_id, name].provider:
                continue  # it is just as it was planned on
            now = current[provider_id].inventories.get(name)
            if not now or amount not in now.sizes or taken[provider_id, name] > now.free:
                return False
    return True


def _chosen_for(provider: ProviderNode) -> object:
    """Return what a choice relies on in a provider, apart from its room."""
    return provider.lineage, provider.traits, provider.aggregates


def _traits_in(trees: Mapping[int, Tree]) -> object:
    """Return all that a group's traits depend on, which includes providers that do not serve it."""
    every = (each for tree in trees.values() for each in tree.providers)
    return {each.lineage: (each.traits, each.inventories.keys()) for each in every}


def _providers_of(plan: Plan) -> set[ProviderNode]:
    return {plan.root, *(each.provider for each in plan.inventories.values())}


def _trees_of(ranked_plans: Iterable[RankedPlan]) -> set[int]:
    return {root_id for each in ranked_plans for root_id in each.plan.root_ids}
