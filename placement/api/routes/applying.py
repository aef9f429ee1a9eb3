"""Applying a description of pools and trees."""

import dataclasses

from marshmallow.fields import Nested

from placement.api import extensions, fleet_request
from placement.api.call import Call
from placement.api.endpoints import Reply, Routes
from placement.service.provider_side.applying import transaction

route = Routes()


@route(
    "POST /fleet/apply",
    "placement:fleet:apply",
    extension=extensions.APPLY,
    body=Nested(fleet_request.Fleet),
)
def apply_fleet(call: Call) -> Reply:
    """Create and change pools and trees to match a description, all of them or none."""
    body = call.body()
    pools, trees = list(fleet_request.parse_pools(body)), fleet_request.parse_trees(call, body)
    dry_run = body.get("dry_run", False)
    try:
        changes = call.db.write(
            transaction.apply, pools, trees, call.author, call.settings, dry_run=dry_run
        )
    except transaction.Rehearsed as rehearsal:
        changes = rehearsal.changes
    return Reply({"changes": list(map(dataclasses.asdict, changes))})
