"""Reservations. Their copies are claimed with POST /schedule."""

import dataclasses
import re

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http import grammar, paging
from placement.api.http.call import Call
from placement.api.http.endpoints import (
    CLAIMERS_AND_TENANTS,
    NO_CONTENT,
    READERS_AND_TENANTS,
    Json,
    Reply,
    Routes,
)
from placement.api.http.parameters import DOMAIN, Parameter, Query
from placement.api.routes import history, schedule
from placement.api.schemas.extended import NewEnd, ReservationFields
from placement.model import clock
from placement.model.errors import Invalid, LimitExceeded
from placement.model.holdings.reservations import Reservation, ReservationQuery, ReservationRequest
from placement.model.requests.parsing import parse_booking
from placement.model.requests.scheduling import NewConsumer
from placement.model.settings import Limits
from placement.service.consumer_side.operations import reserve
from placement.service.reads import reservations

route = Routes()

_ONE = "/reservations/{reservation_uuid}"
_RULE = "placement:reservations"
_MARKER = re.compile(r"([0-9]{1,18})-([0-9a-f-]{36})")
_FILTERS = (
    Parameter("project_id", "Their project.", "research"),
    Parameter("user_id", "Their user.", "batch"),
    Parameter("host", "The name or uuid of any provider in a tree that they book.", "compute-1"),
    Parameter("provider", "The name or uuid of a provider that they book itself.", "compute-1"),
    Parameter("pool", "The pool of a host that they book.", "pinned"),
    DOMAIN,
    Parameter(
        "since",
        "They end after this time, in ISO 8601 and by default UTC. It can be in the past.",
        "2027-01-05",
    ),
    Parameter("until", "They start before this time.", "2027-01-06T00:00:00Z"),
    Parameter("at_risk", "Whether they are at risk: `true` or `false`.", "false"),
    *paging.PARAMETERS,
)


@route(
    "POST /reservations",
    f"{_RULE}:create",
    allow=CLAIMERS_AND_TENANTS,
    extension=extensions.RESERVATIONS,
    body=Nested(ReservationFields),
)
def create_reservation(call: Call) -> Reply:
    """Book providers for a window, chosen as `/schedule` would: for all copies or none."""
    limits = call.settings.limits
    body = call.validated(schedule.sized_document(call))
    call.owner().require(body["project_id"], body["user_id"])
    request = _parse(body, limits)
    unknown = schedule.unknown_hosts_view(call, request.wanted)
    if body.get("dry_run"):
        found, count = call.search(reserve.dry_run, request, call.owner())
        return Reply(_view(found) | schedule.count_view(count) | unknown)
    done = call.commit(reserve.book, request, call.owner())
    view = _view(done.reservations[0]) | unknown
    if done.changes.reservations:
        return Reply(view, 201, location=f"/reservations/{view['uuid']}")
    return Reply(view)


@route(
    "GET /reservations",
    f"{_RULE}:list",
    allow=READERS_AND_TENANTS,
    extension=extensions.RESERVATIONS,
    query=_FILTERS,
)
def list_reservations(call: Call) -> Reply:
    """List the reservations that pass every filter. Only `since` finds those that have ended."""
    query = call.query()
    size = paging.size(query)
    filters = ReservationQuery(
        *history.period(query),
        *call.owner().narrowed(query.last("project_id"), query.last("user_id")),
        query.last("host"),
        query.last("provider"),
        query.last("pool"),
        query.last("domain"),
        grammar.optional_flag(query, "at_risk"),
    )
    found = call.db.read(reservations.find, filters, size + 1, _marker(query))
    page, next_link = paging.split(call, found, size, lambda e: f"{e.window.start}-{e.uuid}")
    return Reply({"reservations": [*map(_view, page)], "next": next_link})


@route(f"GET {_ONE}", f"{_RULE}:show", allow=READERS_AND_TENANTS, extension=extensions.RESERVATIONS)
def show_reservation(call: Call, reservation_uuid: str) -> Reply:
    """Show a reservation, with its copies and whether they are at risk."""
    return Reply(_view(call.db.read(reservations.get, reservation_uuid, call.owner())))


@route(
    f"PUT {_ONE}",
    f"{_RULE}:update",
    allow=CLAIMERS_AND_TENANTS,
    extension=extensions.RESERVATIONS,
    body=Nested(NewEnd),
)
def move_reservation_end(call: Call, reservation_uuid: str) -> Reply:
    """Move a reservation's end, and that of its claims."""
    call.commit(reserve.move_end, reservation_uuid, call.body()["end"], call.owner())
    moved = call.db.read(reservations.get, reservation_uuid, call.owner(), or_ended=True)
    return Reply(_view(moved))


@route(
    f"POST {_ONE}/heal",
    f"{_RULE}:heal",
    allow=CLAIMERS_AND_TENANTS,
    extension=extensions.RESERVATIONS,
)
def heal_reservation(call: Call, reservation_uuid: str) -> Reply:
    """Book the unclaimed copies that are at risk anew, as far as there is room."""
    healed = len(call.commit(reserve.heal, reservation_uuid, call.owner()).changes.rebooked)
    found = call.db.read(reservations.get, reservation_uuid, call.owner(), or_ended=True)
    return Reply(_view(found) | {"healed": healed})


@route(
    f"DELETE {_ONE}",
    f"{_RULE}:delete",
    allow=CLAIMERS_AND_TENANTS,
    extension=extensions.RESERVATIONS,
)
def cancel_reservation(call: Call, reservation_uuid: str) -> Reply:
    """Cancel a reservation. Its claims with a `ttl` get notice, and the others are released."""
    call.commit(reserve.cancel, reservation_uuid, call.owner())
    return NO_CONTENT


def _parse(body: Json, limits: Limits) -> ReservationRequest:
    if ("end" in body) == ("duration" in body):
        raise Invalid("duration: give either it or end.")
    if body.get("count") and not body.get("dry_run"):
        raise Invalid("count: it is for a dry run.")
    if (count := body.get("copies", 1)) > limits.max_consumers:
        raise LimitExceeded("copies: too many", "max_consumers", limits.max_consumers)
    copies = (NewConsumer("", body["project_id"], body["user_id"]),) * count
    return ReservationRequest(
        dataclasses.replace(parse_booking(body, limits.max_group_terms), consumers=copies),
        body.get("uuid"),
        body.get("start"),
        body.get("end"),
        body["duration"] * 1000 if "duration" in body else None,
        body.get("earliest", False),
    )


def _marker(query: Query) -> tuple[int, str] | None:
    if (text := query.last("marker")) is None:
        return None
    if not (match := _MARKER.fullmatch(text)):
        raise Invalid("marker: it is not from `next` of this route.")
    return int(match[1]), match[2]


def _view(reservation: Reservation) -> Json:
    return {
        "uuid": reservation.uuid,
        "project_id": reservation.project_id,
        "user_id": reservation.user_id,
        "start": clock.short_iso(reservation.window.start),
        "end": clock.short_iso(reservation.window.end),
        "now": clock.iso_of_ms(reservation.now),
        "state": reservation.state,
        "at_risk": reservation.at_risk,
        "placements": [
            schedule.view(placement) | {"at_risk": at_risk}
            for placement, at_risk in reservation.copies
        ],
    }
