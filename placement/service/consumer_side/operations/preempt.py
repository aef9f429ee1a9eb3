"""POST /schedule with `preempt`: giving victims notice, holding their room, and then claiming it.

A hold keeps amounts, and no placement. At each try the usual search places the request again on the
held hosts, so that the claim obeys all that is true by then.
"""

import dataclasses
from collections import Counter
from collections.abc import Set

from placement.db.search.view import FleetView
from placement.model.changes import ChangeSet, Committed, RanOut
from placement.model.holdings.holds import Hold
from placement.model.identity import ANYONE, Owner
from placement.model.requests.explanations import NoFit
from placement.model.requests.scheduling import GangRules, ScheduleRequest
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import claiming, holding, replay
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.search import choosing, gangs
from placement.service.consumer_side.search.choosing import Outcome
from placement.service.consumer_side.search.explain import explanations
from placement.service.consumer_side.search.gangs import Joining
from placement.service.consumer_side.search.preemption import finding
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import consumers, holds


def preempt(
    fleet: Attempt, request: ScheduleRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claims if they fit, or else a hold: the request's own while that is sound.

    It may also return just the end of a hold that has failed, and must then be asked again. It
    raises QuotaNeeded, or else QuotaExceeded, or else NoFit.
    """
    if request.gang:
        locking.gang(fleet.writer_before_reading, request.gang)
    fleet.pin()
    stats, uuids = fleet.stats(request), [each.uuid for each in request.consumers]
    if stats.has_consumers and consumers.owned(fleet.connection, uuids, ANYONE):
        return replay.earlier(fleet.connection, request)
    joining = gangs.joining(fleet, request, owner)
    if stats.has_consumers:
        return _again(fleet, request, joining, *replay.earlier_hold(fleet.connection, request))
    choosing.require_limits(joining.request, stats, owner)
    explanations.require_quota(fleet, joining.request, stats, owner, None)
    outcome = choosing.choose(fleet, joining.request, stats)
    if changes := _claims_or_hold(fleet, fleet, request, joining, outcome):
        return changes
    raise NoFit(finding.why_not(fleet, joining.request, outcome, owner))


def _again(
    fleet: Attempt, request: ScheduleRequest, joining: Joining, hold: Hold, hosts: Set[int]
) -> ChangeSet | Committed[ChangeSet]:
    """Return what becomes of a request that has a hold, which its quota has allowed and counts."""
    left, ended = holds.victims_left(fleet.connection, hold), [hold.uuid]
    if left and all(each.has_run_out for each in left):
        raise RanOut([each.uuid for each in left])
    leaving = [each.uuid for each in left if each.is_in_the_way]
    when_ready = fleet.after(ChangeSet(ended_holds=ended, releases=leaving))
    if outcome := _on_hosts(when_ready, joining.request, hosts):
        if not left:
            claims = claiming.claim(fleet, request, joining.rules, outcome)
            return dataclasses.replace(claims, ended_holds=ended)
        if _is_intact(outcome.view, hold):
            return Committed(ChangeSet(), hold=hold)
    elif request.gang:
        # If only its gang has changed, the caller has done that, and must not preempt for free.
        alone = dataclasses.replace(request, **GangRules()._asdict())
        if _on_hosts(when_ready, alone, hosts):
            return ChangeSet(cancelled_holds=ended)
    without = fleet.after(ChangeSet(ended_holds=ended))
    outcome = choosing.choose(without, joining.request, without.stats(request))
    changes = _claims_or_hold(fleet, without, request, joining, outcome) or ChangeSet()
    return dataclasses.replace(changes, ended_holds=ended)


def _claims_or_hold(
    fleet: Attempt, seen: Snapshot, request: ScheduleRequest, joining: Joining, outcome: Outcome
) -> ChangeSet | None:
    """Return the claims of an outcome that is complete, or else a new hold, or else None."""
    if outcome.is_complete:
        return claiming.claim(fleet, request, joining.rules, outcome)
    fleet.lacked_room = True  # so that nobody is preempted for the room of a lease that is over
    for found in finding.find(seen, joining.request, outcome):
        return holding.hold(fleet, request, found, outcome.view)
    return None


def _on_hosts(fleet: Snapshot, request: ScheduleRequest, root_ids: Set[int]) -> Outcome | None:
    """Return a complete outcome among some hosts, or None."""
    if not (only_on := frozenset(root_ids & (request.only_on or root_ids))):
        return None
    request = dataclasses.replace(request, only_on=only_on)
    outcome = choosing.choose(fleet, request, fleet.stats(request))
    return outcome if outcome.is_complete else None


def _is_intact(view: FleetView, hold: Hold) -> bool:
    """Return whether all that a hold has is in service, and free in a view without it and victims.

    If not, the request fits only by room that is not held.
    """
    amounts, sound = holds.amounts_of(view.connection, [hold.uuid]), Counter[str]()
    trees = view.load_rows(
        (view.table.among({e.root_id for e in amounts}) & view.offered()).nonzero()[0]
    )
    every = (each for tree in trees.values() for each in tree.providers)
    by_id = {each.id: each for each in filter(view.context.is_schedulable, every)}
    for each in (each for each in amounts if each.provider_id in by_id):
        own = by_id[each.provider_id].inventories[each.resource_class]
        sound[each.resource_class] += min(each.amount, own.capacity - own.used - own.held)
    return sound >= sum(map(Counter, hold.charges.values()), Counter[str]())
