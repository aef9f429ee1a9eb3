"""POST /schedule, which ranks hosts and claims in one call: its handler and view."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import orjson
from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http import explanation_view
from placement.api.http.call import Call
from placement.api.http.endpoints import CLAIMERS_AND_TENANTS, Json, Reply, Routes
from placement.api.schemas import bodies
from placement.api.schemas.extended import Schedule
from placement.model import clock
from placement.model.checkpoints import Watch
from placement.model.errors import Invalid, LimitExceeded
from placement.model.fleet.cpus import format_cpu_list
from placement.model.holdings.holds import Hold
from placement.model.identity import ANYONE, Owner
from placement.model.requests.parsing import consumers_of, parse
from placement.model.requests.scheduling import (
    Count,
    Placement,
    ScheduleRequest,
)
from placement.model.settings import Limits
from placement.service.consumer_side.operations import schedule as scheduling
from placement.service.consumer_side.operations.claim_copies import claim_copies
from placement.service.consumer_side.operations.preempt import preempt
from placement.service.consumer_side.placing import group_commit
from placement.service.reads import host_names

route = Routes()

_RULE = "placement:schedule"
_BODY = Nested(Schedule)
_LONGEST_FORM = 4096  # in bytes of JSON, of those that are cached
_ANY_CONSUMER = {"uuid": "00000000-0000-0000-0000-000000000000", "project_id": "-", "user_id": "-"}
_LIMITED = {
    "groups": "max_groups",
    "containers": "max_groups",
    "consumers": "max_consumers",
    "hosts": "max_hosts",
    "same_aggregate": "max_group_terms",
}


@route(
    "POST /schedule",
    _RULE,
    allow=CLAIMERS_AND_TENANTS,
    extension=extensions.SCHEDULE,
    body=_BODY,
)
def schedule(call: Call) -> Reply:
    """Rank the hosts for a request and, given consumers, claim for all of them or none."""
    owner = call.owner()
    request = request_of(call, owner)
    call.count_as_claim(bool(request.consumers))
    unknown = unknown_hosts_view(call, request)
    if request.consumers:
        done = _preempt(call, request, owner) if request.preempt else _claim(call, request, owner)
        if isinstance(done, Hold):
            shown = hold_view(done) | _victims_view(done.victims, owner)
            return Reply(shown | unknown, HTTPStatus.ACCEPTED)
        return Reply({"placements": [*map(view, done)], **unknown})
    found = call.search(scheduling.dry_run, request, owner)
    answer: Json = {"placements": [view(placement) for placement in found.placements]}
    if request.preempt:
        for shown, victims in itertools.zip_longest(answer["placements"], found.victims):
            shown |= _victims_view(victims or (), owner)
    if found.explanation:
        answer["explanation"] = explanation_view.render(found.explanation)
    return Reply(answer | count_view(found.how_many) | unknown)


def _victims_view(uuids: Sequence[str], owner: Owner) -> Json:
    """Return how many they are and, unless the caller sees only its own consumers, who."""
    return {"victim_count": len(uuids)} | ({"victims": uuids} if owner == ANYONE else {})


def _preempt(call: Call, request: ScheduleRequest, owner: Owner) -> Sequence[Placement] | Hold:
    """Return the placements that the request has claimed, or the hold that it waits for."""
    done = call.commit(preempt, request, owner)
    # With neither, it has only ended a hold that had failed, and is now a new request.
    return done.hold or done.placements or _preempt(call, request, owner)


def _claim(call: Call, request: ScheduleRequest, owner: Owner) -> Sequence[Placement]:
    """Return the placements that the request has claimed, by itself or in a batch."""

    def alone() -> Sequence[Placement]:
        use_case = claim_copies if request.reservation else scheduling.schedule
        return call.commit(use_case, request, owner).placements

    def together(requests: list[ScheduleRequest]) -> list[Sequence[Placement] | None]:
        hurried = dataclasses.replace(call, watch=Watch(call.turn, group_commit.BATCH_SECONDS))
        done = hurried.commit(scheduling.schedule_batch, requests)
        placed = {each.consumer_uuid: [each] for each in done.placements}
        return [placed.pop(each.consumers[0].uuid, None) for each in requests]

    if not scheduling.may_go_in_batch(request):
        return alone()
    return call.group_commit.run(call.identity, request, alone, together)


@route("GET /identity", _RULE, allow=CLAIMERS_AND_TENANTS, extension=extensions.SCHEDULE)
def show_identity(call: Call) -> Reply:
    """Show who the caller is, and the only project or user that it may schedule for."""
    who = {key: getattr(call.identity, key) for key in ("user_id", "project_id", "roles")}
    return Reply(who | {"schedules_for": call.owner()._asdict()})


def request_of(call: Call, owner: Owner) -> ScheduleRequest:
    """Return the request in the call's body, which must be for a project of the owner's."""
    document, limits = sized_document(call), call.settings.limits
    request = _by_form(document, limits) if call.endpoint.body is _BODY else None
    request = request or parse(call.validated(document), limits.max_group_terms)
    if request.preemptible and request.ttl:
        limits.check_preemptible(request.ttl)
    owner.require(request.project_id)
    for each in request.consumers:
        owner.require(each.project_id, each.user_id)
    if not request.consumers and request.project_id is None and call.identity:
        return dataclasses.replace(request, project_id=call.identity.project_id)
    return request


def view(placement: Placement) -> Json:
    shown: Json = {
        "host": {"uuid": placement.host_uuid, "name": placement.host_name},
        "domain": placement.domain,
        "allocations": {uuid: {"resources": each} for uuid, each in placement.allocations.items()},
        "mappings": {name: list(by_provider) for name, by_provider in placement.shares.items()},
        "numa_nodes": placement.numa_nodes,
        **placement.locations._asdict(),
        "preferred_met": placement.preferred_met,
        "score": placement.score,
    }
    if placement.consumer_uuid:
        cpus = {name: format_cpu_list(ids) for name, ids in placement.cpus.items()}
        shown |= {"consumer": placement.consumer_uuid, "gang": placement.gang, "cpus": cpus}
    return shown


def hold_view(hold: Hold) -> Json:
    times = {"ready_at": hold.ready_at, "lapses_at": hold.lapses_at}
    shown: Json = {key: clock.iso(clock.from_ms(each)) for key, each in times.items()}
    return shown | {"victim_count": len(hold.victims)}


def count_view(count: Count | None) -> Json:
    return {"how_many": count.at_least, "how_many_exact": count.is_exact} if count else {}


def unknown_hosts_view(call: Call, request: ScheduleRequest) -> Json:
    """Return `unknown_hosts` for an answer, if some of the request's `hosts` do not exist."""
    # A claim on a single host succeeds only if that exists, which spares it the look.
    if len(request.hosts) <= bool(request.consumers):
        return {}
    unknown = call.db.read_autocommit(host_names.unknown, request.hosts)
    return {"unknown_hosts": unknown} if unknown else {}


def sized_document(call: Call, inner: str | None = None) -> Any:
    """Return the call's document. A list that is too long is refused now, to be quick about it.

    The request is the document itself, or its member `inner`.
    """
    document = call.document()
    request = document.get(inner) if inner and isinstance(document, dict) else document
    for key, option in _LIMITED.items():
        if isinstance(request, dict) and key in request:
            given, limit = request[key], getattr(call.settings.limits, option)
            if isinstance(given, dict | list) and len(given) > limit:
                raise LimitExceeded(f"{key}: too many", option, limit)
    return document


def _by_form(document: Any, limits: Limits) -> ScheduleRequest | None:
    """Return a good claim's request, from the cached *form* that it shares with others.

    A form is all but the consumers. Any other request gives None, and is parsed whole.
    """
    if not (isinstance(document, dict) and "consumers" in document):
        return None
    with suppress(Invalid, orjson.JSONEncodeError):  # the latter if it is nested too deeply
        if len(form := orjson.dumps(document | {"consumers": [_ANY_CONSUMER]})) <= _LONGEST_FORM:
            given = bodies.check(_BODY.schema.fields["consumers"], document["consumers"])
            return _parse_form(form, limits).for_consumers(consumers_of(given))
    return None


@functools.lru_cache(maxsize=128)
def _parse_form(form: bytes, limits: Limits) -> ScheduleRequest:
    return parse(bodies.check(_BODY, orjson.loads(form)), limits.max_group_terms)
