"""The log of events."""

import math
import time

from placement.api import extensions
from placement.api.http import keys, paging
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Json, Reply, Routes
from placement.api.http.parameters import Parameter, Query
from placement.model import clock
from placement.model.errors import Invalid
from placement.model.events.cursors import Cursor
from placement.model.events.records import (
    MAX_WAIT_SECONDS,
    OF_TOKENS,
    EventQuery,
    Kind,
    LoggedEvent,
)
from placement.model.events.sentences import sentence
from placement.model.identity import Owner

route = Routes(extension=extensions.EVENTS)

_SECONDS_BETWEEN_LOOKS = 1  # of a reader that waits, at its client and at its worker


@route(
    "GET /events",
    "placement:events:list",
    allow=READERS_AND_TENANTS,
    query=(
        Parameter("after", "Only the events that follow this `cursor`.", "0-0-0"),
        Parameter("since", "Only those from this time on, in ISO 8601.", "2026-03-01"),
        Parameter(
            "kind",
            "Only those of this kind, or of a family such as `host`. For several, repeat it or "
            "use commas.",
            "inventory.changed,host",
        ),
        Parameter("host", "Only those that concern this host, by its name or uuid.", "compute-1"),
        paging.LIMIT,
        Parameter("last", "In place of `limit`: the newest so many. 0 gives only a cursor.", "20"),
        Parameter(
            "wait",
            f"If there is none, the seconds to wait for one: {MAX_WAIT_SECONDS} at most.",
            "30",
        ),
    ),
)
def list_events(call: Call) -> Reply:
    """List what has changed and who changed it, oldest first, or wait for the next change."""
    query = call.query()
    deadline, asked = time.monotonic() + _seconds_to_wait(query), _parse(call, query)
    page = call.tail.page(asked)
    while not page.events and time.monotonic() < deadline:
        size = asked.size or paging.DEFAULT_SIZE
        asked = asked._replace(after=page.cursor, size=size, from_the_end=False)
        if not (passed := _wait(call, asked, deadline)):
            break
        page = call.tail.page(asked._replace(after=passed))
    return Reply(
        {
            "events": [_view(each, asked.owner) for each in page.events],
            "cursor": str(page.cursor),
            "more": page.has_more,
        }
    )


def _wait(call: Call, asked: EventQuery, deadline: float) -> Cursor | None:
    """Wait without a permit until the query may have an event, and return a cursor before that.

    It returns None if the reader may not wait.
    """
    # Any other server would keep one of its few threads for the reader.
    most_waiting = call.request.environ.get(keys.MOST_WAITING, int)
    of_tenant = call.settings.max_tenant_requests or math.inf
    with call.tail.waiting(asked, most_waiting(), of_tenant) as waiter:
        if waiter is None:
            return None
        call.request.environ[keys.HAS_WAITED] = True
        with call.turn.away():
            while (left := deadline - time.monotonic()) > 0 and most_waiting():
                if waiter.bell.wait(min(left, _SECONDS_BETWEEN_LOOKS)):
                    break
                call.turn.require_client()
    call.identify(call.request)  # its token may have been revoked meanwhile
    return waiter.seen


def _parse(call: Call, query: Query) -> EventQuery:
    assert call.identity is not None
    after, since, host, last = map(query.last, ("after", "since", "host", "last"))
    if last is not None and (after is not None or query.all("limit")):
        raise Invalid("last: it cannot go with after or limit.")
    if host == "":
        raise Invalid("host: give the name or the uuid of a host.")
    kinds = Kind.named(query.all("kind"), "kind") or frozenset(Kind)
    return EventQuery(
        0 if last == "0" else paging.size(query, "limit" if last is None else "last"),
        None if after is None else Cursor.parse(after, "after"),
        None if since is None else clock.to_ms(clock.parse(since, "since")),
        kinds if call.policy.is_operator(call.identity) else kinds - OF_TOKENS,
        host and call.tail.host_named(host),
        call.owner(),
        from_the_end=last is not None,
    )


def _seconds_to_wait(query: Query) -> float:
    try:
        seconds = float(query.last("wait") or 0)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= MAX_WAIT_SECONDS:
        raise Invalid(f"wait: it must be a number of seconds from 0 to {MAX_WAIT_SECONDS}.")
    return seconds


def _view(event: LoggedEvent, reader: Owner) -> Json:
    author = event.author
    if (
        author
        and reader.project_id is not None
        and author.project_id not in (None, reader.project_id)
    ):
        author = None  # a victim does not learn which team has preempted it
    return {
        "time": clock.iso_of_ms(event.time),
        "kind": event.kind,
        "subject": event.subject._asdict(),
        "caller": author and author.user_id,
        "request_id": author and author.request_id,
        "before": event.before,
        "after": event.after,
        "summary": sentence(event._replace(author=author)),
        "cursor": str(event.cursor),
    }
