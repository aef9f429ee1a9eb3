"""What all routes have in common: the introduction, headers, and errors of the protocol."""

from collections.abc import Iterator

from placement.api import errors, versions
from placement.api.http.endpoints import Endpoint, Json
from placement.api.http.keys import REQUEST_ID_HEADER, TOKEN_HEADER
from placement.api.reference.json_schema import (
    MOMENT,
    array,
    choice,
    count,
    flag,
    nullable,
    optional,
    record,
    text,
)
from placement.api.reference.members import annotated
from placement.api.reference.microversions import since
from placement.model.errors import SearchTimedOut, TooManyRequests

_FIRST, _LATEST = versions.FIRST.number, versions.LATEST.number
_NEWEST_HEADER = f"{versions.SERVICE_TYPE} {_LATEST}"

INTRODUCTION = f"""\
The service records what each host of a fleet has, and who uses it. *Providers* have *inventories*
of *resource classes*, and *traits* that say what they can do. *Consumers* hold *allocations* from
those inventories.

Send a token in `{TOKEN_HEADER}`, and choose a microversion with
`{versions.HEADER}: {_NEWEST_HEADER}`. Without that header a request gets {_FIRST}, and
`{versions.SERVICE_TYPE} latest` gets the newest. Shapes and examples here are those of {_LATEST}
unless they say otherwise.

Providers and consumers have a *generation*, which rises when what they have changes. A write sends
the generation that it read, and gets a 409 with the code `placement.concurrent_update` if that is
no longer current. Read again, then retry.

An *extension* is a route or query key that OpenStack Placement lacks. Such a route works at every
microversion, and always takes and gives the shapes of {_LATEST}. `GET /extensions` lists them.

In the OpenAPI document, `x-since` is the first version that has a thing, and `x-until` the first
that no longer does. `x-older` lists the earlier forms of a schema or an operation, oldest first.
`x-policy` has a route's policy rule and that rule's default. `x-extension` names the extension that
adds a route or a query key.
"""

# An explanation is both an answer and a part of an error.
_CONSTRAINT = text("one provider with room for 4 PCPU")
EXPLANATION = record(
    fits=flag(False),
    steps=array(
        record(constraint=_CONSTRAINT, hosts_left=count(0), lower_bound=optional(flag(True)))
    ),
    blocked_by=nullable(_CONSTRAINT),
    ever_fits=nullable(flag(True)),
    near_misses=array(text("host7 has 5 PCPU free, but at most 3 on one NUMA node; 4 wanted")),
    hint=optional(text("POST /schedule would place it on host7.")),
)
EXPLANATION_MEANINGS = {
    "explanation": "Why nothing fits.",
    "fits": "Whether the request fits now.",
    "steps": "The request's constraints, in the order in which they are applied. They end at "
    "the first that leaves no host.",
    "constraint": "In words, for people to read.",
    "hosts_left": "The hosts that meet this constraint and all before it.",
    "lower_bound": "Present if the search stopped early, so that more hosts may be left.",
    "blocked_by": "The first constraint that leaves no host.",
    "ever_fits": "Whether it would fit with nothing allocated or booked, and every provider "
    "enabled and up. Null if the search's budget ended before that was known.",
    "near_misses": "What the closest hosts lack, and which reservations are in the way. Empty if "
    "the request fits.",
    "hint": "For a candidates query that fails only because it cannot split an amount.",
}

_ERROR_MEANINGS = {
    "errors": "Always one error.",
    "status": "The HTTP status.",
    "title": "The status in words.",
    "detail": "Text for people to read. Its last line is the cause.",
    "request_id": "Finds the request in the service's log.",
    "code": "The cause, for programs. Absent if the request failed before its version was read.",
    "problems": "The parts of the request that are refused, where the service can tell.",
    "path": "The keys and indexes that lead to the part, joined by dots.",
    "unknown": "What the request names, and does not exist.",
    "kind": "What the names were taken to be.",
    "names": "Up to ten of them.",
    "limit_option": "The option of `[limits]` that a 400 is for.",
    "earliest_start": "When a refused reservation would fit, or null if waiting cannot help.",
    "earliest_start_exact": "False if the search was cut short, so that an earlier start may fit.",
    "expires_at": "When a lease that has been given notice ends.",
    "notice": "The notice that a lease has been given.",
    "reason": "Why, in words.",
    "quota": "The limit or the borrow that has refused a claim.",
    "project_id": "The project whose quota it is.",
    "resource_class": "The class that is limited.",
    "limit": "The most that the project may hold.",
    "used": "What it holds, with what its bookings close.",
    "wanted": "How much more the claim would take.",
    "borrow": "True if `limit` and `used` are what the project may borrow, and has borrowed. It is "
    "left out otherwise.",
    "min_version": "The oldest microversion, if the one asked for does not exist.",
    "max_version": "The newest microversion, in the same case.",
}
REQUEST_ID = text("req-7b1e4c90-2a6f-4d38-95c1-f08d3e62a7b4", pattern="^req-")
_ERROR = record(
    status=count(404, least=400),
    title=text("Not Found"),
    detail=text("No such trait: CUSTOM_FAST."),
    request_id=REQUEST_ID,
    code=since(versions.ERROR_CODES, text(errors.UNDEFINED)),
    min_version=optional(text(_FIRST)),
    max_version=optional(text(_LATEST)),
    problems=optional(array(record(path=text("trees.0.name"), detail=text("Not a valid string.")))),
    unknown=optional(
        record(
            kind=choice(
                "trait",
                "host",
                "resource class",
                "domain",
                "level",
                "resource provider",
                "pool",
                "maintenance window",
            ),
            names=array(text("CUSTOM_FAST")),
        )
    ),
    limit_option=optional(text("max_groups")),
    explanation=optional(EXPLANATION),
    earliest_start=optional(nullable(MOMENT)),
    earliest_start_exact=optional(flag(True)),
    expires_at=optional(MOMENT),
    notice=optional(record(reason=text("Its reservation was cancelled."))),
    quota=optional(
        record(
            project_id=text("research"),
            resource_class=text("PGPU"),
            limit=count(16),
            used=count(12),
            wanted=count(8),
            borrow=optional(flag(True)),
        )
    ),
)
ERRORS = annotated(
    record(
        errors=array(_ERROR) | {"minItems": 1, "maxItems": 1},
        explanation=optional(EXPLANATION),
        earliest_start=optional(nullable(MOMENT)),
        earliest_start_exact=optional(flag(True)),
        expires_at=optional(MOMENT),
    ),
    _ERROR_MEANINGS | EXPLANATION_MEANINGS,
    versions.FIRST,
)

_LATER = "Try again after `Retry-After` seconds."
_PLAIN_FAILURES = {
    400: "The request is malformed, names something unknown, or is past a limit.",
    401: "The token is missing, expired or revoked.",
    403: "The policy rule does not allow these credentials.",
    404: "Something in the path does not exist, or this microversion lacks the route.",
    405: "The path does not take this method at this microversion.",
    406: "The microversion does not exist, or `Accept` rules out the answer's media type.",
    408: "The client closed its side of the connection while the request waited or searched.",
    413: "The body is larger than `[limits] max_body_bytes`.",
    415: "`Content-Type` is not `application/json`.",
    500: "The service failed. Its log has the cause.",
    503: f"The database is unreachable or too busy. {_LATER}",
}
_CODED_FAILURES = {
    TooManyRequests: f"The tenant has `[api] max_tenant_requests` under way already. {_LATER}",
    SearchTimedOut: f"A search was stopped after `[api] search_timeout`. {_LATER}",
}


def _failures() -> dict[int, list[tuple[str, str]]]:
    found = {status: [(errors.UNDEFINED, words)] for status, words in _PLAIN_FAILURES.items()}
    for kind, words in _CODED_FAILURES.items():
        status, code = errors.STATUSES[kind]
        found.setdefault(status, []).append((code, words))
    return dict(sorted(found.items()))


FAILURES = _failures()  # by status, each cause's code and description


def failures_of(endpoint: Endpoint) -> Iterator[int]:
    """Yield the error statuses that follow from an endpoint's declaration alone."""
    yield from (400, 406, 408, 500)
    if endpoint.rule:
        yield from (401, 403, 429, 503)
    if "{" in endpoint.path:
        yield 404
    if endpoint.since > versions.FIRST:
        yield endpoint.too_early_status
    if endpoint.body:
        yield from (413, 415)


def _header(description: str, schema: Json) -> Json:
    return {"description": description, "required": True, "schema": schema}


_CACHED = f"Since {versions.CACHE_HEADERS.number}."
HEADERS = {
    REQUEST_ID_HEADER: _header("Finds the request in the service's log.", REQUEST_ID),
    versions.HEADER: _header("The microversion of the answer.", text(_NEWEST_HEADER)),
    "Location": _header("The URL of what was written.", {"type": "string", "format": "uri"}),
    "Last-Modified": _header(
        f"When the content last changed, or else now. {_CACHED}",
        text("Tue, 03 Mar 2026 09:30:00 GMT"),
    ),
    "Cache-Control": _header(f"Always `no-cache`. {_CACHED}", {"const": "no-cache"}),
}
VERSION_PARAMETER = {
    "name": versions.HEADER,
    "in": "header",
    "description": f"The microversion, from {_FIRST} (the default) to {_LATEST}, or `latest`.",
    "schema": {"type": "string"},
    "example": _NEWEST_HEADER,
}
TOKEN = {
    "type": "apiKey",
    "in": "header",
    "name": TOKEN_HEADER,
    "description": "From Keystone or `placement-manage token create`, by `[api] auth_strategy`. "
    "`Authorization: Bearer` may carry it instead.",
}
