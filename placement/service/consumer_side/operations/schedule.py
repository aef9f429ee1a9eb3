"""POST /schedule: choosing hosts for a request, and claiming them in the same call."""

import dataclasses
import itertools
import uuid as uuids
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from placement.db.connection.errors import NeedsSnapshot, Raced
from placement.engine.schedule.ranking import RankedPlan
from placement.model.changes import ChangeSet, Claim, Committed, NewReservation
from placement.model.errors import Invalid, SearchTimedOut
from placement.model.holdings.reservations import Copy, Reservation, ReservationRequest, Window
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation, NoFit
from placement.model.requests.scheduling import (
    Count,
    GangRules,
    Placement,
    ScheduleRequest,
)
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import claiming, contention, replay, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.placing.contention import Outrun
from placement.service.consumer_side.search import choosing, gangs, windows
from placement.service.consumer_side.search.choosing import Outcome, Won, choose, quota_refusal
from placement.service.consumer_side.search.earliest import window_of
from placement.service.consumer_side.search.explain import explanations
from placement.service.consumer_side.search.preemption import finding
from placement.service.consumer_side.search.preemption.search import Preemption
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import reservations


class DryRun(NamedTuple):
    placements: list[Placement]  # the best first
    explanation: Explanation | None  # if there are none
    how_many: Count | None  # if the request asks for a count
    victims: Sequence[Sequence[str]] = ()  # of each placement, if they are needed


def schedule(
    fleet: Attempt, request: ScheduleRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claims that place every consumer, or raise QuotaExceeded or else NoFit.

    With a `duration` it also books what they take.
    """
    if request.gang:
        locking.gang(fleet.writer_before_reading, request.gang)
    if not _totals_will_do(request):
        fleet.pin()
    stats = fleet.stats(request)
    if stats.has_consumers:
        stats.require_snapshot()
        return replay.earlier(fleet.connection, request)
    wanted, rules = gangs.joining(fleet, request, owner)
    if request.duration:
        now = reservations.time_on(fleet.connection)
        outcome = windows.choose(fleet, ReservationRequest.firm(wanted, now), stats, now, owner)
        plans, _ = contention.lock_plans(fleet, outcome)
        claims = claiming.claims(request, rules, outcome, plans)
        return _with_firm_end(claims, request, window_of(outcome))
    explanations.require_quota(fleet, wanted, stats, owner, None)
    outcome = choose(fleet, wanted, stats)
    if not outcome.is_complete:
        raise NoFit(finding.why_not(fleet, wanted, outcome, owner))
    return claiming.claim(fleet, request, rules, outcome)


def may_go_in_batch(request: ScheduleRequest) -> bool:
    """Return whether the request is a plain claim for one consumer, as `schedule_batch` takes."""
    is_bound = request.reservation or request.containers or request.gang_rules != GangRules()
    return _totals_will_do(request) and not is_bound


def schedule_batch(
    fleet: Attempt, requests: Sequence[ScheduleRequest]
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claims of those requests that can be placed at once, each beside the earlier.

    It leaves out those for which `schedule` has more to do or to say, and all but the first for one
    consumer. It must run under a short deadline, past which it leaves out the rest.
    """
    fleet.polls, stats = True, fleet.stats(*requests)
    firsts: dict[str, ScheduleRequest] = {}
    for request in requests if stats.names_exist and not stats.has_consumers else ():
        firsts.setdefault(request.consumers[0].uuid, request)
    claims, won = [], Won({}, [])
    for request in firsts.values():
        if quota_refusal(request, own := stats.binding(preemptible=request.preemptible)):
            continue
        try:
            own = own._replace(shared=stats.shared & request.classes)
            if (outcome := choose(fleet, request, own, beside=won)).is_complete:
                plans, trees = contention.lock_plans(fleet, outcome)
                claims += claiming.claims(request, request.gang_rules, outcome, plans)
                won = Won({**won.trees, **trees}, [*won.plans, plans[0].plan])
        except (Invalid, SearchTimedOut):
            continue
        except NeedsSnapshot:
            if not claims:
                raise
        except Outrun:
            if not claims:
                raise Raced from None  # and not Outrun, after which the driver may wait for locks
    return ChangeSet(claims=claims, trees=won.trees) if claims else Committed(ChangeSet())


def dry_run(fleet: Snapshot, request: ScheduleRequest, owner: Owner) -> DryRun:
    """Return the best placements without claiming them, or an explanation if there is none."""
    fleet.pin()
    wanted, stats = gangs.joining(fleet, request, owner).request, fleet.stats(request)
    window = None
    if request.preempt:
        choosing.require_limits(wanted, stats, owner)
    if request.duration:
        now = reservations.time_on(fleet.connection)
        window = ReservationRequest.firm(wanted, now).window(now, fleet.settings.limits)
    outcome = windows.within_quota(fleet, wanted, stats, window)
    if (refusal := outcome.quota_refusal) or not outcome.is_complete:
        if request.preempt and not refusal and (found := finding.find(fleet, wanted, outcome)):
            fleet.lacked_room = True
            return _with_victims(found, request.limit)
        why = explanations.of_quota(outcome, refusal, owner) if refusal else None
        why = why or finding.why_not(fleet, wanted, outcome, owner)
        fleet.lacked_room = why.ever_fits is not False
        return DryRun([], why, Count(0, 0) if request.count else None)
    fleet.lacked_room = request.count  # for one more than it counts
    allowed = (e for e in _one_a_host(outcome)[: request.limit] if not outcome.refusal_of([e]))
    count = windows.count(fleet, wanted, outcome) if request.count else None
    return DryRun([results.placement_of(e, outcome.view.domains) for e in allowed], None, count)


def _one_a_host(outcome: Outcome) -> list[RankedPlan]:
    """Return the first plan on each host, as those of a slice may share hosts."""
    return [next(own) for _, own in itertools.groupby(outcome.ranked_plans, lambda e: e.plan.root)]


def _with_victims(found: Sequence[Preemption], limit: int) -> DryRun:
    plans = [(plan, each) for each in found for plan in _one_a_host(each.outcome)][:limit]
    placements = [results.placement_of(plan, each.outcome.view.domains) for plan, each in plans]
    return DryRun(placements, None, None, [[e.uuid for e in each.victims] for _, each in plans])


def _with_firm_end(claims: Sequence[Claim], request: ScheduleRequest, window: Window) -> ChangeSet:
    """Return the claims as those of copies, with a firm reservation for each project and user."""
    by_owner: dict[tuple[str, str], Reservation] = {}
    taking = []
    for claim in claims:
        assert claim.origin
        if (who := (claim.project_id, claim.user_id)) not in by_owner:
            by_owner[who] = Reservation(str(uuids.uuid4()), *who, window, [], window.start)
        own = by_owner[who]
        taking.append(dataclasses.replace(claim, copy=(own.uuid or "", len(own.copies))))
        own.copies.append(Copy(claim.origin.placement))
    fields = orjson.dumps(request.fields).decode()
    new = [NewReservation(each, "", fields, is_firm=True) for each in by_owner.values()]
    return ChangeSet(claims=taking, reservations=new)


def _totals_will_do(request: ScheduleRequest) -> bool:
    """Return whether hosts' totals are likely to be enough to rank them, which needs no pin."""
    prefers = any(group.preferred for group in request.groups.values())
    return not (prefers or request.gang or request.duration or len(request.consumers) > 1)
