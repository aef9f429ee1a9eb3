"""Allocation candidates."""

from placement.api import candidate_query, candidate_view, explanation_view, extensions, versions
from placement.api.call import Call
from placement.api.endpoints import Reply, Routes
from placement.service.consumer_side import candidates, explain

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


@route(
    "GET /allocation_candidates/explain",
    "placement:allocation_candidates:explain",
    extension=extensions.EXPLAIN,
    query=candidate_query.PARAMETERS,
)
def explain_candidates(call: Call) -> Reply:
    """Tell how many hosts each part of a candidates query leaves, and which come closest."""
    query = candidate_query.parse(call.query(), call.settings.limits)
    found = call.db.glance(explain.of_query, call.trees, call.settings, query)
    return Reply(explanation_view.render(found))
