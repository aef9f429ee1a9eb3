"""Allocation candidates."""

from placement.api import candidate_query, candidate_view, versions
from placement.api.call import Call
from placement.api.endpoints import Reply, Routes
from placement.service.consumer_side import candidates

route = Routes()


@route(
    "GET /allocation_candidates",
    "placement:allocation_candidates:list",
    since=versions.CANDIDATES,
    query=candidate_query.PARAMETERS,
)
def list_candidates(call: Call) -> Reply:
    """List the ways in which a request fits, each ready to be claimed."""
    query = candidate_query.parse(call.query(), call.settings.limits)
    found = call.db.glance(candidates.find, call.trees, call.settings, query)
    return Reply(candidate_view.render(found, query.classes, call.version))
