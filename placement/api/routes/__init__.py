"""The route table. Each handler parses, calls once and renders."""

from placement.api.endpoints import Endpoint
from placement.api.routes import (
    aggregates,
    allocations,
    candidates,
    classes,
    consumers,
    cpus,
    inventories,
    pools,
    providers,
    reference,
    reshaper,
    root,
    schedule,
    states,
    traits,
    usages,
)

ALL: tuple[Endpoint, ...] = (
    *root.route,
    *reference.route,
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
)
