"""The history of claims, and the usage that follows from it."""

import dataclasses
import functools
import re
import zoneinfo
from datetime import UTC, tzinfo

from placement.api import extensions
from placement.api.http import paging
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Json, Reply, Routes
from placement.api.http.parameters import DOMAIN, Parameter, Query
from placement.model import clock
from placement.model.errors import Invalid
from placement.model.holdings.claims import UNKNOWN_TYPE
from placement.model.holdings.history import (
    Grouping,
    HistoryQuery,
    PastClaim,
    UnitHours,
    UsageQuery,
)
from placement.service.reads import history, past_usage

route = Routes(extension=extensions.HISTORY)

_RULE = "placement:history"
_MARKER = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")
_SINCE = Parameter("since", "The period's start, in ISO 8601 and by default UTC.", "2026-03-01")
_OTHERS = (
    Parameter("until", "The period's end, which is now unless given.", "2026-04-01T00:00:00Z"),
    Parameter("project_id", "Only this project's claims.", "research"),
    Parameter("user_id", "Only this user's claims.", "batch"),
    DOMAIN,
)
_known_zones = functools.cache(zoneinfo.available_timezones)


@route(
    "GET /history/claims",
    f"{_RULE}:claims",
    allow=READERS_AND_TENANTS,
    query=(
        *(_SINCE, *_OTHERS),
        Parameter("host", "The name that their host had, or its uuid.", "compute-1"),
        *paging.PARAMETERS,
    ),
)
def list_past_claims(call: Call) -> Reply:
    """List the claims that have ended and that overlap a period, in the order of their ends."""
    query = call.query()
    size = paging.size(query)
    found = call.db.read_autocommit(history.find, _filters(call, query), size + 1, _marker(query))
    page, next_link = paging.split(call, found, size, lambda each: f"{each.ended_at}-{each.id}")
    return Reply({"claims": [*map(_view, page)], "next": next_link})


@route(
    "GET /history/usage",
    f"{_RULE}:usage",
    allow=READERS_AND_TENANTS,
    query=(
        *(dataclasses.replace(_SINCE, required=True), *_OTHERS),
        Parameter("pool", "Only what was on the hosts that this pool now lists.", "pinned"),
        Parameter(
            "by",
            "What to sum by: `project`, which is the default, `user`, `pool` or `day`. For "
            "several, repeat it or use commas.",
            "project,day",
        ),
        Parameter("time_zone", "The IANA zone of the days, by default UTC.", "Europe/Berlin"),
    ),
)
def show_past_usage(call: Call) -> Reply:
    """Show the hours for which each class was held, or booked and not claimed, in a period."""
    query = call.query()
    filters = _filters(call, query)
    by = Grouping.named((name for each in query.all("by") for name in each.split(",")), "by")
    asked = UsageQuery(filters, by, query.last("pool"), _zone(query))
    usages = [*map(_usage_view, call.db.read(past_usage.usage, asked))]
    gap = call.db.read_autocommit(history.forgotten_until, call.settings.history, filters.since)
    return Reply({"usages": usages, "incomplete_until": gap and clock.short_iso(gap)})


def period(query: Query) -> tuple[int | None, int | None]:
    """Return the query's `since` and `until`, in milliseconds."""
    since, until = (
        None if (text := query.last(key)) is None else clock.to_ms(clock.parse(text, key))
        for key in ("since", "until")
    )
    if since is not None and until is not None and until < since:
        raise Invalid("until: it is before since.")
    return since, until


def _filters(call: Call, query: Query) -> HistoryQuery:
    since, until = period(query)
    owner = call.owner().narrowed(query.last("project_id"), query.last("user_id"))
    return HistoryQuery(since, until, *owner, query.last("host"), query.last("domain"))


def _zone(query: Query) -> tzinfo:
    if (name := query.last("time_zone")) is None or name == "UTC":
        return UTC
    if name not in _known_zones():
        raise Invalid(f"time_zone: {name!r} is not a time zone such as Europe/Berlin.")
    return zoneinfo.ZoneInfo(name)


def _marker(query: Query) -> tuple[int, int] | None:
    if (text := query.last("marker")) is None:
        return None
    if not (match := _MARKER.fullmatch(text)):
        raise Invalid("marker: it is not from `next` of this route.")
    return int(match[1]), int(match[2])


def _usage_view(row: UnitHours) -> Json:
    return {
        **row.group,
        "resource_class": row.resource_class,
        "unit_hours": row.unit_hours,
        "booked_hours": row.booked_hours,
        "preemptible_hours": row.preemptible_hours,
    }


def _view(claim: PastClaim) -> Json:
    return {
        "consumer": claim.consumer,
        "project_id": claim.project_id,
        "user_id": claim.user_id,
        "consumer_type": claim.consumer_type or UNKNOWN_TYPE,
        "host": claim.host,
        "resources": claim.resources,
        "start": clock.iso_of_ms(claim.started_at),
        "end": clock.iso_of_ms(claim.ended_at),
        "ended_by": claim.ended_by,
        "claimed_by": claim.claimed_by,
        "caller": claim.caller,
        "preemptible": bool(claim.preemptible),
    }
