"""The route table. Each handler parses, calls once and renders."""

from placement.api.http.endpoints import Endpoint
from placement.api.routes import (
    aggregates,
    allocations,
    applying,
    classes,
    consumers,
    cpus,
    inventories,
    monitoring,
    pools,
    providers,
    reference,
    reshaper,
    root,
    schedule,
    states,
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
    *pools.route,
    *cpus.route,
    *reshaper.route,
    *trees.route,
    *applying.route,
    *monitoring.route,
)
