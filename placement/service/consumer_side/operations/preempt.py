"""POST /schedule with `preempt`: giving victims notice, holding their room, and then claiming it.

A hold keeps amounts, and no placement. When its victims have left, the usual search places the
request again on the held hosts, so that the claim obeys all that is true by then.
"""

import dataclasses
import uuid as uuids
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from typing import Any

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.model.changes import ChangeSet, Committed, RanOut, Rules
from placement.model.errors import ConsumerTaken, listed
from placement.model.holdings.holds import NOTICE, Hold, NewHold, Waiter
from placement.model.identity import Owner
from placement.model.requests.explanations import NoFit
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.totals import kind_of
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import claiming, replay
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import choosing, gangs
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.explain import explanations
from placement.service.consumer_side.search.preemption import finding
from placement.service.consumer_side.search.preemption.finding import Preemption
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import holds, preemptible


def preempt(
    fleet: Attempt, request: ScheduleRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claims if they fit, or else a hold: the request's own while that is sound.

    If its hold has failed and nothing else fits, it returns just the end of that hold, and must be
    asked again. It raises QuotaNeeded, or else QuotaExceeded, or else NoFit.
    """
    if request.gang:
        locking.gang(fleet.writer_before_reading, request.gang)
    fleet.pin()
    if (stats := fleet.stats(request)).has_consumers:
        return replay.earlier(fleet.connection, request)
    wanted, rules = gangs.joining(fleet, request, owner)
    hold, held_hosts = _hold_of(fleet, request)
    ended = [hold.uuid] if hold else []
    seen: Snapshot = fleet

    def claims(outcome: Outcome) -> ChangeSet:
        found = claiming.claim(fleet, request, rules, outcome)
        return dataclasses.replace(found, ended_holds=ended)

    if hold:  # which its quota has allowed, and counts
        left = holds.victims_left(fleet.connection, hold)
        if left and all(each.has_run_out for each in left):
            raise RanOut([each.uuid for each in left])
        leaving = [each.uuid for each in left if each.is_in_the_way]
        seen = fleet.after(ChangeSet(ended_holds=ended, releases=leaving))
        if (outcome := _on_hosts(seen, wanted, held_hosts)) and outcome.is_complete:
            return Committed(ChangeSet(), hold=hold) if left else claims(outcome)
        seen = fleet.after(ChangeSet(ended_holds=ended))
    else:
        choosing.require_limits(wanted, stats, owner)
        explanations.require_quota(fleet, wanted, stats, owner, None)
    if (outcome := choosing.choose(seen, wanted, stats)).is_complete:
        return claims(outcome)
    fleet.lacked_room = True  # so that nobody is preempted for the room of a lease that is over
    for found in finding.find(seen, wanted, outcome):
        return _holding(fleet, request, found, ended)
    if hold:
        return ChangeSet(ended_holds=ended)
    raise NoFit(explanations.of_refusal(outcome, owner))


def _hold_of(fleet: Snapshot, request: ScheduleRequest) -> tuple[Hold | None, frozenset[int]]:
    """Return the hold that this request has made and the ids of its hosts, if there is one."""
    digests = {each.uuid: replay.digest(request, each) for each in request.consumers}
    if not (waiting := holds.waiters_among(fleet.connection, digests)):
        return None, frozenset()
    uuid = next(iter(waiting.values()))
    is_same = all(each.request_digest == digests[each.consumer] for each in waiting)
    if not is_same or holds.waiters_of(fleet.connection, uuid) != digests.keys():
        raise ConsumerTaken(
            f"consumers: {listed(each.consumer for each in waiting)} is waiting for the room of "
            "another request. Send that again, release it first, or use a new uuid."
        )
    return holds.by_uuid(fleet.connection, [uuid])[0], frozenset(e.host_id for e in waiting)


def _on_hosts(fleet: Snapshot, request: ScheduleRequest, root_ids: Set[int]) -> Outcome | None:
    """Return the outcome among some hosts, or None if the request's gang allows none of them."""
    if not (only_on := frozenset(root_ids & (request.only_on or root_ids))):
        return None
    request = dataclasses.replace(request, only_on=only_on)
    return choosing.choose(fleet, request, fleet.stats(request))


def _holding(
    fleet: Attempt, request: ScheduleRequest, found: Preemption, ended: list[str]
) -> ChangeSet:
    """Return the hold of a placement and the notice to its victims, all of which it locks."""
    victims = _locked(fleet, found)
    plans = [each.plan for each in found.outcome.ranked_plans]
    allocations, charges = (defaultdict[str, Counter[str]](Counter) for _ in range(2))
    waiters = []
    for each, plan in zip(request.consumers, plans, strict=True):
        for key, amount in plan.amounts.items():
            allocations[plan.inventories[key].provider.uuid][key[1]] += amount
        charges[each.project_id].update(request.totals)
        digest = replay.digest(request, each)
        waiters.append(Waiter(each.uuid, each.project_id, each.user_id, digest, plan.root.id))
    ready_at = max(each.expires_at for each in victims.values())
    hold = Hold(str(uuids.uuid4()), ready_at, sorted(victims), charges)
    changes = ChangeSet(
        hold=NewHold(hold, waiters, allocations),
        ended_holds=ended,
        notices={uuid: NOTICE for uuid, row in victims.items() if not row.notice},
        # Sums cannot tell which cores the victims will leave whole, and the search has.
        rules=Rules.BUT_FULL_CORES,
    )
    _lock_trees(fleet, found.outcome, changes)
    return changes


def _locked(fleet: Attempt, found: Preemption) -> Mapping[str, Any]:
    """Lock the victims and return their rows, or raise Raced unless the choice still stands.

    It waits for none, since the request's gang may be locked already.
    """
    connection = fleet.writer
    rows = locking.consumers(connection, (each.uuid for each in found.victims), wait=False)
    now = {(each.uuid, each.id, each.generation, each.hold) for each in rows.values()}
    if not now or now != set(found.victims) or not locking.gangs_if_free(connection, found.gangs):
        raise Raced
    if not {each.uuid for each in preemptible.members(connection, (), found.gangs)} <= rows.keys():
        raise Raced  # one has joined
    return rows


def _lock_trees(fleet: Attempt, outcome: Outcome, changes: ChangeSet) -> None:
    """Lock a hold's trees, or raise Raced if more than their use has changed since the search.

    Whether the room is still there is left to the commit's guard.
    """
    root_ids, view = locking.trees_of(fleet.writer, changes), outcome.view
    root_ids.update(*(each.plan.root_ids for each in outcome.ranked_plans))
    if fleet.try_to_lock_trees(root_ids, wait=not fleet.trees_to_lock) != root_ids:
        raise Raced
    read = view.load_rows(view.table.among(root_ids).nonzero()[0])
    if any(
        kind_of(e) != kind_of(read[key]) for key, e in locks.read_again(fleet.writer, read).items()
    ):
        raise Raced
