"""The route table, `ALL`, with one module for each part of the API.

A handler parses its request, calls the service layer once and renders the result. Its name and the
first line of its docstring are published in the API reference.

Start with aggregates.py, which is short and typical. Then read allocations.py for claims, and
candidates/ and schedule.py for the two searches.
"""

from placement.api.http.endpoints import Endpoint
from placement.api.routes import (
    aggregates,
    allocations,
    applying,
    classes,
    consumers,
    cpus,
    events,
    history,
    holds,
    inventories,
    maintenance,
    monitoring,
    moves,
    plans,
    pods,
    pools,
    providers,
    quotas,
    reference,
    reports,
    reservations,
    reshaper,
    root,
    schedule,
    states,
    topology,
    traits,
    trees,
    ui,
    usages,
)
from placement.api.routes.candidates import handlers as candidates

ALL: tuple[Endpoint, ...] = (
    *root.route,
    *reference.route,
    *ui.route,
    *providers.route,
    *inventories.route,
    *classes.route,
    *traits.route,
    *aggregates.route,
    *states.route,
    *allocations.route,
    *usages.route,
    *candidates.route,
    *schedule.route,
    *consumers.route,
    *holds.route,
    *plans.route,
    *moves.route,
    *reservations.route,
    *pods.route,
    *quotas.route,
    *history.route,
    *events.route,
    *pools.route,
    *topology.route,
    *maintenance.route,
    *cpus.route,
    *reshaper.route,
    *trees.route,
    *applying.route,
    *reports.route,
    *monitoring.route,
)
