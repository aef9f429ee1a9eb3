"""Allocation candidates."""

import dataclasses

from placement.api import extensions, versions
from placement.api.http import explanation_view
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Reply, Routes
from placement.api.http.parameters import Parameter
from placement.api.routes.candidates.query import PARAMETERS, parse_query
from placement.api.routes.candidates.view import render_candidates
from placement.model.errors import Invalid
from placement.service.consumer_side.search import candidates
from placement.service.consumer_side.search.explain import explanations

route = Routes()

_WITH_CANDIDATES = {each.number: each for each in versions.HISTORY if each >= versions.CANDIDATES}
_MICROVERSION = Parameter(
    "microversion",
    "Explains the query as a client of this microversion would have it answered. The default is "
    "the newest, whatever the header says.",
    "1.28",
)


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
    found = call.search(candidates.find, query)
    with call.watch:
        return Reply(render_candidates(found, query.classes, call.version))


@route(
    "GET /allocation_candidates/explain",
    "placement:allocation_candidates:explain",
    allow=READERS_AND_TENANTS,
    extension=extensions.EXPLAIN,
    query=(*PARAMETERS, _MICROVERSION),
)
def explain_candidates(call: Call) -> Reply:
    """Tell how many hosts each part of a candidates query leaves, and which come closest."""
    number = call.query().last(_MICROVERSION.name) or versions.LATEST.number
    if not (version := _WITH_CANDIDATES.get(number)):
        first, last = versions.CANDIDATES.number, versions.LATEST.number
        raise Invalid(f"microversion: candidates exist from {first} to {last}, not at {number}.")
    query = parse_query(dataclasses.replace(call, version=version).query(), call.settings.limits)
    found = call.search(explanations.of_query, query, call.owner())
    return Reply(explanation_view.render(found))
