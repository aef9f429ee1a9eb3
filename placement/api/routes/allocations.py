"""Allocations: claiming, reading and releasing."""

import functools
from collections.abc import Iterable

from marshmallow.fields import Nested

from placement.api import versions
from placement.api.http.call import Call
from placement.api.http.endpoints import (
    CLAIMERS,
    CLAIMERS_AND_TENANTS,
    NO_CONTENT,
    READERS_AND_TENANTS,
    Json,
    Reply,
    Routes,
)
from placement.api.http.spooling import spooled
from placement.api.http.streaming import StreamedJson
from placement.api.schemas import core
from placement.model.changes import Claim, Unchecked
from placement.model.errors import NotFound, OutOfScope
from placement.model.holdings.claims import UNKNOWN_TYPE, ProviderAllocations
from placement.model.identity import ANYONE
from placement.model.requests import terms
from placement.service.consumer_side.operations.allocate import allocate, release
from placement.service.reads import consumers

route = Routes()

_ONE = "/allocations/{consumer_uuid}"
_RULE = "placement:allocations"


@route(f"GET {_ONE}", f"{_RULE}:list", allow=READERS_AND_TENANTS)
def show_allocations(call: Call, consumer_uuid: str) -> Reply:
    """Show what a consumer holds."""
    found = call.db.read_autocommit(consumers.allocations_of_consumer, consumer_uuid)
    if found is None:
        return Reply({"allocations": {}})
    if not call.owner().owns(found.project_id, found.user_id):
        raise NotFound(f"Consumer {consumer_uuid} has no allocations.")
    body: Json = {
        "allocations": {
            uuid: {"resources": share.resources, "generation": share.generation}
            for uuid, share in found.by_provider.items()
        }
    }
    if call.version >= versions.KEYED_ALLOCATIONS:
        body |= {"project_id": found.project_id, "user_id": found.user_id}
    if call.version >= versions.CONSUMER_GENERATIONS:
        body["consumer_generation"] = found.generation
    if call.version >= versions.CONSUMER_TYPES:
        body["consumer_type"] = found.consumer_type or UNKNOWN_TYPE
    return Reply(body, modified_at=found.modified_at)


@route(f"PUT {_ONE}", f"{_RULE}:update", allow=CLAIMERS, body=Nested(core.SingleClaim))
def replace_allocations(call: Call, consumer_uuid: str) -> Reply:
    """Make a consumer hold exactly these allocations."""
    body = {terms.uuid("consumer_uuid", consumer_uuid): call.body()}
    call.commit(allocate, parse_claims(call, body))
    return NO_CONTENT


@route(
    "POST /allocations",
    f"{_RULE}:manage",
    allow=CLAIMERS,
    since=versions.BATCH_CLAIMS,
    body=core.CLAIMS,
)
def replace_many_allocations(call: Call) -> Reply:
    """Write the allocations of several consumers, all or none."""
    call.commit(allocate, parse_claims(call, call.body()))
    return NO_CONTENT


@route(f"DELETE {_ONE}", f"{_RULE}:delete", allow=CLAIMERS_AND_TENANTS)
def delete_allocations(call: Call, consumer_uuid: str) -> Reply:
    """Release all that a consumer holds."""
    call.commit(release, consumer_uuid, call.owner())
    return NO_CONTENT


@route(
    "GET /resource_providers/{uuid}/allocations", "placement:resource_providers:allocations:list"
)
def list_provider_allocations(call: Call, uuid: str) -> Reply:
    """List what each consumer holds of a provider."""
    render = functools.partial(_provider_reply, call)
    return call.read_list(consumers.allocations_of_provider, uuid, call.owner(), render)


def _provider_reply(call: Call, batches: Iterable[ProviderAllocations]) -> Reply:
    generation, times = 0, []

    def views_of(batch: ProviderAllocations) -> Json:
        nonlocal generation
        generation, shares = batch.generation, batch.by_consumer
        if batch.modified_at:
            times.append(batch.modified_at)
        views: Json = {uuid: {"resources": each.resources} for uuid, each in shares.items()}
        if call.version >= versions.CONSUMER_GENERATIONS:
            for uuid, share in shares.items():
                views[uuid]["consumer_generation"] = share.generation
        return views

    members = spooled(map(views_of, batches))
    end = b'},"resource_provider_generation":%d}' % generation
    body = StreamedJson([b'{"allocations":{', *members, end])
    return Reply(body, modified_at=max(times, default=None))


def parse_claims(call: Call, by_consumer: Json) -> list[Claim]:
    """Return a Claim for each consumer's body, and mark the request for the metrics."""
    if call.owner() != ANYONE:
        raise OutOfScope("A tenant claims with POST /schedule, and cannot write allocations.")
    defaults = call.settings.placement
    call.count_as_claim(any(body["allocations"] for body in by_consumer.values()))
    return [
        Claim(
            consumer_uuid,
            {uuid: share["resources"] for uuid, share in body["allocations"].items()},
            body.get("project_id", defaults.incomplete_consumer_project_id),
            body.get("user_id", defaults.incomplete_consumer_user_id),
            body.get("consumer_type"),
            body.get("consumer_generation", Unchecked.GENERATION),
        )
        for consumer_uuid, body in by_consumer.items()
    ]
