"""The aggregates that a provider is in."""

from marshmallow.fields import Nested

from placement.api import schemas, scoping, versions
from placement.api.call import Call
from placement.api.endpoints import REPORTERS, Json, Reply, Routes
from placement.model.providers import Labels
from placement.service.provider_side import aggregates
from placement.service.reads.providers import aggregates_of

route = Routes()

_PATH = "/resource_providers/{uuid}/aggregates"
_RULE = "placement:resource_providers:aggregates"


@route(f"GET {_PATH}", f"{_RULE}:list", since=versions.AGGREGATES)
def list_aggregates(call: Call, uuid: str) -> Reply:
    """List the aggregates that a provider is in."""
    return _reply(call, call.db.glance(aggregates_of, uuid))


@route(
    f"PUT {_PATH}",
    f"{_RULE}:update",
    allow=REPORTERS,
    since=versions.AGGREGATES,
    body=Nested(schemas.ProviderAggregates),
)
def replace_aggregates(call: Call, uuid: str) -> Reply:
    """Put a provider in these aggregates and no others."""
    body = call.body_about(uuid)
    wanted, generation = body["aggregates"], body["resource_provider_generation"]
    return _reply(call, scoping.write(call, aggregates.replace, uuid, wanted, generation))


def _reply(call: Call, found: Labels) -> Reply:
    body: Json = {"aggregates": found.names}
    if call.version >= versions.AGGREGATE_GENERATIONS:
        body["resource_provider_generation"] = found.generation
    return Reply(body)
