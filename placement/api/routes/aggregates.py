"""The aggregates that a provider is in."""

from marshmallow.fields import Nested

from placement.api import versions
from placement.api.http.call import Call
from placement.api.http.endpoints import REPORTERS, Json, Reply, Routes
from placement.api.schemas import core
from placement.model.fleet.providers import NameList
from placement.service.provider_side import aggregates
from placement.service.reads.providers import aggregates_of

route = Routes(since=versions.AGGREGATES)

_PATH = "/resource_providers/{uuid}/aggregates"
_RULE = "placement:resource_providers:aggregates"


@route(f"GET {_PATH}", f"{_RULE}:list")
def list_aggregates(call: Call, uuid: str) -> Reply:
    """List the aggregates that a provider is in."""
    return _reply(call, call.db.read_autocommit(aggregates_of, uuid))


@route(f"PUT {_PATH}", f"{_RULE}:update", allow=REPORTERS, body=Nested(core.ProviderAggregates))
def replace_aggregates(call: Call, uuid: str) -> Reply:
    """Put a provider in these aggregates and no others."""
    body = call.body_for_provider(uuid)
    uuids, generation = body["aggregates"], body["resource_provider_generation"]
    return _reply(call, call.write(aggregates.replace, uuid, uuids, generation))


def _reply(call: Call, found: NameList) -> Reply:
    body: Json = {"aggregates": found.names}
    if call.version >= versions.AGGREGATE_GENERATIONS:
        body["resource_provider_generation"] = found.generation
    return Reply(body)
