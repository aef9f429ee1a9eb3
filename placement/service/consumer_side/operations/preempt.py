"""POST /schedule with `preempt`: giving victims notice, holding their room, and then claiming it.

A hold keeps amounts, and no placement. At each try the usual search places the request again on the
held hosts, so that the claim obeys all that is true by then.
"""

import dataclasses
from collections import Counter
from collections.abc import Set

from placement.db.search.view import FleetView
from placement.model.changes import ChangeSet, Committed, RanOut
from placement.model.errors import Conflict, Invalid, NotFound
from placement.model.holdings.holds import Hold
from placement.model.identity import ANYONE, Owner
from placement.model.requests.explanations import NoFit
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.totals import kind_of
from placement.model.search.trees import NO_TREE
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
    if stats.has_consumers:
        return _again(fleet, request, owner)
    joining = gangs.joining(fleet, request, owner)
    choosing.require_limits(joining.request, stats, owner)
    explanations.require_quota(fleet, joining.request, stats, owner, None)
    outcome = choosing.choose(fleet, joining.request, stats)
    if changes := _claims_or_hold(fleet, fleet, request, joining, outcome):
        return changes
    raise NoFit(finding.why_not(fleet, joining.request, outcome, owner))


def _again(
    fleet: Attempt, request: ScheduleRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return what becomes of a request that has a hold, which its quota has allowed and counts.

    A hold is replaced for free only if the fleet has failed it. One that its gang or other claims
    have broken is cancelled, since the caller could do that again and again.
    """
    hold, hosts = replay.earlier_hold(fleet.connection, request)
    left, ended = holds.victims_left(fleet.connection, hold), [hold.uuid]
    if left and all(each.has_run_out for each in left):
        raise RanOut([each.uuid for each in left])
    try:
        joining = gangs.joining(fleet, request, owner)
    except (NotFound, Conflict, Invalid):
        return ChangeSet(cancelled_holds=ended)
    leaving = [each.uuid for each in left if each.is_in_the_way]
    when_ready = fleet.after(ChangeSet(ended_holds=ended, releases=leaving))
    only_on = frozenset(hosts & (joining.request.only_on or hosts)) or frozenset([NO_TREE])
    there = dataclasses.replace(joining.request, only_on=only_on)
    outcome = choosing.choose(when_ready, there, when_ready.stats(there))
    if outcome.is_complete and not left:
        claims = claiming.claim(fleet, request, joining.rules, outcome)
        return dataclasses.replace(claims, ended_holds=ended)
    waiting = Committed(ChangeSet(), hold=hold)
    if _is_intact(outcome.view, hold, hosts):
        if outcome.is_complete:
            return waiting
        if request.gang or choosing.ever_fits(outcome):
            return ChangeSet(cancelled_holds=ended)
    without = fleet.after(ChangeSet(ended_holds=ended))
    anywhere = choosing.choose(without, joining.request, without.stats(request))
    if changes := _claims_or_hold(fleet, without, request, joining, anywhere):
        return dataclasses.replace(changes, ended_holds=ended)
    return waiting if outcome.is_complete else ChangeSet(ended_holds=ended)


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


def _is_intact(view: FleetView, hold: Hold, hosts: Set[int]) -> bool:
    """Return whether a hold's room is as it was chosen, and will be in service until it lapses.

    The view is without the hold and its victims.
    """
    amounts, sound = holds.amounts_of(view.connection, [hold.uuid]), Counter[str]()
    root_ids = {*hosts, *(each.root_id for each in amounts)}
    closed = view.stats.withheld_until(hold.lapses_at)
    trees = view.load_rows((view.table.among(root_ids) & ~view.table.among(closed)).nonzero()[0])
    if len(trees) < len(root_ids):
        return False
    by_id = {each.id: each for tree in trees.values() for each in tree.providers}
    for each in amounts:
        provider, kind = by_id[each.provider_id], kind_of(trees[each.root_id])
        if each.tree_kind == kind.with_aggregates and view.context.is_schedulable(provider):
            own = provider.inventories[each.resource_class]
            sound[each.resource_class] += min(each.amount, own.capacity - own.used - own.held)
    return sound >= sum(map(Counter, hold.charges.values()), Counter[str]())
