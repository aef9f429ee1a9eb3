"""The reshaper."""

from marshmallow.fields import Nested

from placement.api import versions
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, Reply, Routes
from placement.api.routes import allocations, inventories
from placement.api.schemas import core
from placement.service.provider_side import reshaper

route = Routes()


@route(
    "POST /reshaper",
    "placement:reshaper:reshape",
    allow="rule:service_api",
    since=versions.RESHAPER,
    body=Nested(core.Reshape),
)
def reshape(call: Call) -> Reply:
    """Replace the inventories of several providers, and the allocations on them, in one step."""
    body = call.body()
    by_provider = {
        uuid: inventories.parse_all(call, each) for uuid, each in body["inventories"].items()
    }
    call.write_as_consumer(
        reshaper.reshape,
        by_provider,
        allocations.parse_claims(call, body["allocations"]),
    )
    return NO_CONTENT
