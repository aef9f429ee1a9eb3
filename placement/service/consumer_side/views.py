"""The first and the last step of a search, which candidates, schedules and explanations share."""

import numpy as np
import sqlalchemy as sa

from placement.db.search.cache import TreeCache
from placement.db.search.shape import Shape
from placement.db.search.stats import Stats, read_stats
from placement.db.search.view import FleetView
from placement.model.queries import CandidateQuery
from placement.model.scheduling import ScheduleRequest
from placement.service.consumer_side import leases
from placement.service.reads import catalog


def open_view(
    connection: sa.Connection,
    cache: TreeCache,
    request: CandidateQuery | ScheduleRequest,
    shape: Shape,
    stats: Stats | None = None,
) -> FleetView:
    """Return the request's view of the fleet, or raise Invalid for an unknown class or trait."""
    stats = stats or read_stats(connection, shape)
    if not stats.names_exist:
        catalog.require_known_in(connection, request)
    return FleetView(connection, cache, shape, stats)


def refuse_expired_leases(view: FleetView) -> None:
    """Raise `leases.Expired` if leases that have run out hold what the request could use."""
    if not view.stats.has_expired_leases:
        return
    classes, empty = view.shape.classes, view.when_empty()
    held = [e for e in leases.expired_holdings(view.connection) if e.resource_class in classes]
    rows = np.flatnonzero(empty.with_room() & view.table.among({each.root_id for each in held}))
    could_serve = set(view.table.root_ids[rows[empty.pass_filters(rows)]].tolist())
    leases.refuse(each for each in held if each.sharing or each.root_id in could_serve)
