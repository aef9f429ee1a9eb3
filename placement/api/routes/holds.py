"""The consumers that wait for the room of their victims."""

from placement.api import extensions
from placement.api.http import grammar, paging
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Json, Reply, Routes
from placement.api.http.parameters import Parameter
from placement.api.routes.schedule import hold_view
from placement.model.identity import Owner
from placement.service.reads import holds

route = Routes(extension=extensions.PREEMPTION)

_FILTERS = (Parameter("project_id", "Their project.", "research"), *paging.PARAMETERS)


@route("GET /holds", "placement:holds:list", allow=READERS_AND_TENANTS, query=_FILTERS)
def list_holds(call: Call) -> Reply:
    """List the consumers that have preempted others, and for which room is held."""
    query = call.query()
    whose, size = Owner(*call.owner().narrowed(query.last("project_id"), None)), paging.size(query)
    found = call.db.read(holds.find, whose, size + 1, grammar.optional_uuid(query, "marker"))
    page, next_link = paging.split(call, found, size, lambda each: each.waiter.consumer)
    return Reply({"holds": [*map(_view, page)], "next": next_link})


def _view(waiting: holds.Waiting) -> Json:
    who = {key: getattr(waiting.waiter, key) for key in ("consumer", "project_id", "user_id")}
    host = waiting.host and dict(zip(("uuid", "name"), waiting.host, strict=True))
    return who | {"host": host} | hold_view(waiting.hold)
