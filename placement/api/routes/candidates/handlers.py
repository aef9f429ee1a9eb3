"""Allocation candidates."""

from placement.api import extensions, versions
from placement.api.http import explanation_view
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Reply, Routes
from placement.api.routes.candidates.query import PARAMETERS, parse_query
from placement.api.routes.candidates.view import render_candidates
from placement.service.consumer_side import candidates, explain

route = Routes()


@route(
    "GET /allocation_candidates",
    "placement:allocation_candidates:list",
    allow=READERS_AND_TENANTS,
    since=versions.CANDIDATES,
    query=PARAMETERS,
)
def list_candidates(call: Call) -> Reply:
    """List the ways in which a request fits, each ready to be claimed."""
    query = parse_query(call.query(), call.settings.limits)
    found = candidates.find(call.db, call.trees, call.settings, query)
    return Reply(render_candidates(found, query.classes, call.version))


@route(
    "GET /allocation_candidates/explain",
    "placement:allocation_candidates:explain",
    allow=READERS_AND_TENANTS,
    extension=extensions.EXPLAIN,
    query=PARAMETERS,
)
def explain_candidates(call: Call) -> Reply:
    """Tell how many hosts each part of a candidates query leaves, and which come closest."""
    query = parse_query(call.query(), call.settings.limits)
    found = explain.of_query(call.db, call.trees, call.settings, query, call.owner())
    return Reply(explanation_view.render(found))
