"""From a choice of victims to their notice and the hold."""

import uuid as uuids
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import Any

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.search.view import FleetView
from placement.engine.numa.plan import Plan, amounts_of
from placement.model.changes import ChangeSet, Rules
from placement.model.fleet.providers import Amounts, totals_of
from placement.model.holdings.holds import NOTICE, Hold, NewHold, Waiter
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.totals import kind_of
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import replay
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search.preemption.finding import Preemption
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
    amounts = _amounts(view, request, plans, [each.id for each in victims.values()])
    ready_at = max(each.expires_at for each in victims.values())
    new = Hold(str(uuids.uuid4()), ready_at, sorted(victims), charges)
    return ChangeSet(
        hold=NewHold(new, waiters, amounts),
        notices={uuid: NOTICE for uuid, row in victims.items() if not row.notice},
        # Sums cannot tell which cores the victims will leave whole, and the search has.
        rules=Rules.BUT_FULL_CORES,
    )


def _amounts(
    view: FleetView, request: ScheduleRequest, plans: Sequence[Plan], victim_ids: list[int]
) -> dict[str, Amounts]:
    """Return what to hold, by provider uuid.

    Two things come on top of the plans. A kubelet may want room for init containers beside the
    others. And where only whole cores are given out, a victim's half of a core is of no help.
    """
    planned = {key: each for plan in plans for key, each in plan.inventories.items()}
    amounts, found = amounts_of(plans), defaultdict[str, Amounts](dict)
    of_init = totals_of({e.name: dict(e.resources) for e in request.containers if e.is_init})
    amounts += Counter(
        {k: min(of_init[k[1]], planned[k].stored.free - n) for k, n in amounts.items()}
    )
    if cores := {key: e.stored.full_cores for key, e in planned.items() if e.stored.full_cores}:
        trees = view.load(sorted({planned[key].provider.root_id for key in cores})).values()
        now = {e.id: e.cores.total for tree in trees for e in tree.providers if e.cores}
        awaited = holds.held_by(view.connection, victim_ids)
        amounts += Counter({k: max(0, awaited[k] - e.total + now[k[0]]) for k, e in cores.items()})
    for key, amount in amounts.items():
        found[planned[key].provider.uuid][key[1]] = amount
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
