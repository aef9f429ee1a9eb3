"""Consumers and their leases."""

import itertools

import orjson
from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http import grammar, paging
from placement.api.http.call import Call
from placement.api.http.endpoints import (
    CLAIMERS_AND_TENANTS,
    READERS_AND_TENANTS,
    Json,
    Reply,
    Routes,
)
from placement.api.http.parameters import DOMAIN, Parameter
from placement.api.routes import schedule
from placement.api.schemas.extended import Renewal
from placement.model import clock
from placement.model.fleet.cpus import format_cpu_list
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.holdings.claims import UNKNOWN_TYPE, Arrival, Consumer, ConsumerQuery
from placement.service.consumer_side.operations.allocate import renew
from placement.service.reads import consumers

route = Routes()

_RULE = "placement:consumers"
_MOST_OF_REQUESTS = 2**22  # characters on a page, since each member of a gang repeats its request
_FILTERS = (
    Parameter("host", "The name or uuid of any provider in a tree that they draw on.", "compute-1"),
    Parameter("provider", "The name or uuid of a provider that they draw on itself.", "compute-1"),
    DOMAIN,
    Parameter("project_id", "Their project.", "research"),
    Parameter("user_id", "Their user.", "batch"),
    Parameter("consumer_type", "Their type, or `unknown`.", "INSTANCE"),
    Parameter("gang", "The uuid of their gang.", "5d1c9e0a-7b3f-4c62-8a14-f2e6b09d7c35"),
    Parameter("name", "The name that their schedule request gave them.", "job-4711"),
    Parameter(
        "search",
        "Part of their name or project, in upper or lower case, or at least the first eight "
        "characters of their uuid.",
        "job-47",
    ),
    Parameter("older_than", "The least age, in seconds since the first claim.", "86400"),
    Parameter("moving", "Whether they hold a second place: `true` or `false`.", "false"),
    Parameter("preemptible", "Whether their room may be taken back: `true` or `false`.", "false"),
    *paging.PARAMETERS,
)


@route(
    "GET /consumers",
    f"{_RULE}:list",
    allow=READERS_AND_TENANTS,
    extension=extensions.CONSUMERS,
    query=_FILTERS,
)
def list_consumers(call: Call) -> Reply:
    """List the consumers that pass every filter, with what they hold."""
    query = call.query()
    age, size = query.last("older_than"), paging.size(query)
    filters = ConsumerQuery(
        query.last("host"),
        *call.owner().narrowed(query.last("project_id"), query.last("user_id")),
        query.last("consumer_type"),
        None if age is None else min(grammar.bigint("older_than", age), MAX_AMOUNT),
        query.last("provider"),
        grammar.optional_uuid(query, "gang"),
        query.last("name"),
        query.last("domain"),
        grammar.optional_flag(query, "moving"),
        grammar.optional_flag(query, "preemptible"),
        query.last("search"),
    )
    found = call.db.read(
        consumers.find_consumers, filters, size + 1, grammar.optional_uuid(query, "marker")
    )
    lengths = itertools.accumulate(len(each.request or "") for each in found)
    size = min(size, 1 + sum(each <= _MOST_OF_REQUESTS for each in lengths))
    page, next_link = paging.split(call, found, size, lambda consumer: consumer.uuid)
    return Reply({"consumers": [_view(consumer) for consumer in page], "next": next_link})


@route(
    "GET /consumers/{consumer_uuid}",
    f"{_RULE}:show",
    allow=READERS_AND_TENANTS,
    extension=extensions.CONSUMERS,
)
def show_consumer(call: Call, consumer_uuid: str) -> Reply:
    """Show a consumer, with what it holds."""
    return Reply(_view(call.db.read(consumers.get_consumer, consumer_uuid, call.owner())))


@route(
    "POST /consumers/{consumer_uuid}/renew",
    f"{_RULE}:renew",
    allow=CLAIMERS_AND_TENANTS,
    extension=extensions.LEASES,
    body=Nested(Renewal),
    body_is_optional=True,
)
def renew_lease(call: Call, consumer_uuid: str) -> Reply:
    """Let a lease run from now, for `ttl` seconds or else for as long as it last did."""
    call.commit(renew, consumer_uuid, call.body().get("ttl"), call.owner())
    return show_consumer(call, consumer_uuid)


def _view(consumer: Consumer) -> Json:
    return {
        "uuid": consumer.uuid,
        "project_id": consumer.project_id,
        "user_id": consumer.user_id,
        "consumer_type": consumer.consumer_type or UNKNOWN_TYPE,
        "consumer_generation": consumer.generation,
        "created_at": clock.iso(consumer.created_at),
        "updated_at": clock.iso(consumer.updated_at or consumer.created_at),
        "ttl": consumer.ttl,
        "expires_at": consumer.expires_at and clock.iso(consumer.expires_at),
        "notice": consumer.notice and {"reason": consumer.notice},
        "preemptible": bool(consumer.preemptible),
        "reservation": consumer.reservation,
        "name": consumer.name,
        "gang": consumer.gang,
        "request": consumer.request and orjson.Fragment(consumer.request),
        "hosts": [{"uuid": uuid, "name": name} for uuid, name in consumer.hosts.items()],
        "allocations": {uuid: {"resources": each} for uuid, each in consumer.allocations.items()},
        "cpus": {uuid: format_cpu_list(ids) for uuid, ids in consumer.cpus.items()},
        **consumer.locations._asdict(),
        "moving_to": consumer.moving_to and _arrival_view(consumer.moving_to),
    }


def _arrival_view(arrival: Arrival) -> Json:
    return schedule.view(arrival.placement) | {"since": clock.iso(arrival.since)}
