"""Locking the hosts that /schedule has chosen, while other schedulers choose the same ones.

The choice was made on a snapshot. A host is *won* if its lock is free and its revision is still the
snapshot's. Otherwise it is *conceded*: it is taken to have received one consumer like ours, and its
consumers are placed again, while all that was won is kept. So `spread` moves on to the next host.
If the same host is still the best, as under `pack`, its plans are checked again under its lock.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from placement.db import locks
from placement.db.search.loader import reload_schedulable
from placement.engine.numa.plan import Plan
from placement.engine.schedule import gangs
from placement.engine.schedule.ranking import RankedPlan, Ranking
from placement.model.host_table import HostTable
from placement.model.trees import ProviderNode


class Outrun(Exception):
    """Other writes have left too little of the snapshot to place the request on these trees."""

    def __init__(self, root_ids: set[int]) -> None:
        self.root_ids = root_ids


def lock_plans(
    connection: sa.Connection,
    table: HostTable,
    ranking: Ranking,
    ranked_plans: list[RankedPlan],
    locked: dict[int, int],
) -> list[RankedPlan]:
    """Return as many plans as given, which hold now and whose trees are locked, or raise Outrun.

    `locked` has the revisions, by root id, of the trees that the transaction has locked already.
    """
    first_choice, conceded = _trees_of(ranked_plans), set[int]()

    def is_lost(plan: Plan) -> bool:
        host = plan.root.id
        if any(provider.root_id not in locked for provider in _providers_of(plan)):
            return True
        return host not in conceded and locked[host] != table.revisions_of([host])[host]

    while True:
        needed = _trees_of(ranked_plans) - locked.keys()
        # A sharing provider is always waited for, as no other host would help. Waiting is safe from
        # deadlock only while nothing is locked.
        shares = needed > {each.plan.root.id for each in ranked_plans}
        wait = not locked and (shares or needed <= conceded)
        locked |= locks.try_to_lock_trees(connection, needed, wait=wait)
        if not (lost := {each.plan.root.id for each in ranked_plans if is_lost(each.plan)}):
            break
        kept = [each for each in ranked_plans if each.plan.root.id not in lost]
        given_up = [each.plan for each in ranked_plans if each.plan.root.id in lost]
        ranking.concede(given_up, for_good=conceded)
        conceded |= lost
        replaced = gangs.place(ranking, len(given_up))
        if len(replaced) < len(given_up):
            raise Outrun(first_choice)
        ranked_plans = kept + replaced

    # Even an unchanged tree is read again, since a heartbeat runs out without a new revision.
    if not _still_hold(connection, [each.plan for each in ranked_plans]):
        raise Outrun(_trees_of(ranked_plans))
    return ranked_plans


def _still_hold(connection: sa.Connection, plans: Sequence[Plan]) -> bool:
    """Return whether the plans' providers are schedulable, as they were chosen, and have room."""
    chosen = {each for plan in plans for each in _providers_of(plan)}
    current = reload_schedulable(connection, chosen)
    for each in chosen:
        if each.id not in current or _chosen_for(current[each.id]) != _chosen_for(each):
            return False
    taken = Counter[tuple[int, str]]()
    for plan in plans:
        for (provider_id, name), amount in plan.amounts.items():
            taken[provider_id, name] += amount
            now = current[provider_id].inventories.get(name)
            if not now or amount not in now.sizes or taken[provider_id, name] > now.free:
                return False
    return True


def _chosen_for(provider: ProviderNode) -> object:
    """Return what a choice relies on in a provider, apart from its room."""
    return provider.lineage, provider.traits, provider.aggregates


def _providers_of(plan: Plan) -> set[ProviderNode]:
    return {plan.root} | {each.provider for split in plan.splits.values() for each in split}


def _trees_of(ranked_plans: Iterable[RankedPlan]) -> set[int]:
    return {provider.root_id for each in ranked_plans for provider in _providers_of(each.plan)}
