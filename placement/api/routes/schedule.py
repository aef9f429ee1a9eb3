"""Ranking and claiming in one call."""

from marshmallow.fields import Nested

from placement.api import explanation_view, extensions, schedule_request
from placement.api.call import Call
from placement.api.endpoints import CLAIMERS, Json, Reply, Routes
from placement.model.cpus import format_cpu_list
from placement.model.explanations import Explanation
from placement.model.scheduling import Placement
from placement.service.consumer_side.schedule import claim, preview

route = Routes()


@route(
    "POST /schedule",
    "placement:schedule",
    allow=CLAIMERS,
    extension=extensions.SCHEDULE,
    body=Nested(schedule_request.Schedule),
)
def schedule(call: Call) -> Reply:
    """Rank the hosts for a request and, given consumers, claim for all of them or none."""
    limits = call.settings.limits
    body = call.body(lambda document: schedule_request.check_sizes(document, limits))
    request = schedule_request.parse(body, limits)
    call.count_as_claim(bool(request.consumers))
    place = claim if request.consumers else preview
    found = place(call.db, call.trees, call.settings, request)
    if isinstance(found, Explanation):
        return Reply({"placements": [], "explanation": explanation_view.render(found)})
    return Reply({"placements": [_view(placement) for placement in found]})


def _view(placement: Placement) -> Json:
    view: Json = {
        "host": {"uuid": placement.host_uuid, "name": placement.host_name},
        "allocations": {uuid: {"resources": each} for uuid, each in placement.allocations.items()},
        "mappings": {name: list(by_provider) for name, by_provider in placement.shares.items()},
        "numa_nodes": placement.numa_nodes,
        "preferred_met": placement.preferred_met,
        "score": placement.score,
    }
    if placement.consumer_uuid:
        cpus = {name: format_cpu_list(ids) for name, ids in placement.cpus.items()}
        view |= {"consumer": placement.consumer_uuid, "cpus": cpus}
    return view
