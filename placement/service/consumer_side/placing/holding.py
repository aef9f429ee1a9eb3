"""From a choice of victims to their notice and the hold."""

import uuid as uuids
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from typing import Any

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.search.view import FleetView
from placement.engine.numa.plan import amounts_of
from placement.model.changes import ChangeSet, Rules
from placement.model.fleet.providers import Amounts
from placement.model.holdings.holds import NOTICE, Hold, NewHold, Waiter
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.totals import kind_of
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import replay
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.preemption.search import Preemption
from placement.service.reads import holds, preemptible


def hold(fleet: Attempt, request: ScheduleRequest, found: Preemption, view: FleetView) -> ChangeSet:
    """Lock the victims and the trees, and return the change set. The `view` still has the victims.

    It raises Raced unless the choice still stands. Whether its idle units are still free is left to
    the commit's guard.
    """
    victims, plans = _locked(fleet, found), [each.plan for each in found.outcome.ranked_plans]
    _lock_trees(fleet, view, view.changed | {key for each in plans for key in each.root_ids})
    waiters, charges = [], defaultdict[str, Counter[str]](Counter)
    for each, plan in zip(request.consumers, plans, strict=True):
        who, digest = (each.uuid, each.project_id, each.user_id), replay.digest(request, each)
        waiters.append(Waiter(*who, digest, plan.root.id, request.gang))
        charges[each.project_id].update(request.totals)
    amounts = _amounts(view, found.outcome, [each.id for each in victims.values()])
    ready_at = max(each.expires_at for each in victims.values())
    new = Hold(str(uuids.uuid4()), ready_at, sorted(victims), charges)
    return ChangeSet(
        hold=NewHold(new, waiters, amounts),
        notices={uuid: NOTICE for uuid, row in victims.items() if not row.notice},
        # Sums cannot tell which cores the victims will leave whole, and the search has.
        rules=Rules.BUT_FULL_CORES,
    )


def _amounts(view: FleetView, outcome: Outcome, victim_ids: list[int]) -> dict[str, Amounts]:
    """Return what to hold, by provider uuid. The `view` has the victims, and the outcome's not."""
    plans, request = [each.plan for each in outcome.ranked_plans], outcome.ranking.state.request
    planned = {key: each for plan in plans for key, each in plan.inventories.items()}
    amounts, providers = amounts_of(plans), {key[0]: e.provider for key, e in planned.items()}
    if any(each.is_init for each in request.containers):
        # A kubelet may want room for those anywhere on the host, beyond what the pod keeps.
        for tree in outcome.view.load(sorted({each.root.id for each in plans})).values():
            for name in request.classes:
                for each in filter(view.context.is_schedulable, tree.holders.get(name, ())):
                    amounts[each.id, name] = each.inventories[name].without_full_cores().free
                    providers[each.id] = each
    elif cores := {key: e.stored.full_cores for key, e in planned.items() if e.stored.full_cores}:
        # A victim's half of a core that stays in use is of no help, and so comes on top.
        trees = view.load(sorted({planned[key].provider.root_id for key in cores})).values()
        now = {e.id: e.cores.total for tree in trees for e in tree.providers if e.cores}
        awaited = holds.held_by(view.connection, victim_ids)
        amounts += Counter({k: max(0, awaited[k] - e.total + now[k[0]]) for k, e in cores.items()})
    found = defaultdict[str, Amounts](dict)
    for (provider_id, name), amount in (+amounts).items():
        found[providers[provider_id].uuid][name] = amount
    return found


def _locked(fleet: Attempt, found: Preemption) -> Mapping[str, Any]:
    """Return the victims' rows. It waits for none, as the request's gang may be locked already."""
    connection = fleet.writer
    rows = locking.consumers(connection, (each.uuid for each in found.victims), wait=False)
    now = {(each.uuid, each.id, each.generation, each.hold) for each in rows.values()}
    if not now or now != {each[:4] for each in found.victims}:
        raise Raced
    if not locking.gangs_if_free(connection, found.gangs):
        raise Raced
    if not {each.uuid for each in preemptible.members(connection, (), found.gangs)} <= rows.keys():
        raise Raced  # one has joined
    return rows


def _lock_trees(fleet: Attempt, view: FleetView, root_ids: Set[int]) -> None:
    """Lock the trees, or raise Raced if more than their use has changed since the view."""
    if fleet.try_to_lock_trees(root_ids, wait=not fleet.trees_to_lock) != root_ids:
        raise Raced
    read = view.load(sorted(root_ids))
    for root_id, tree in locks.read_again(fleet.writer, read).items():
        if kind_of(tree) != kind_of(read[root_id]):
            raise Raced
