"""The reference's chapters, in the order in which they are read."""

from placement.api.reference.areas import (
    aggregates,
    allocations,
    applying,
    candidates,
    classes,
    discovery,
    fleet,
    inventories,
    pools,
    projects,
    providers,
    reports,
    scheduling,
    states,
    traits,
    usages,
)

ALL = (
    discovery.area,
    providers.area,
    inventories.area,
    classes.area,
    traits.area,
    states.area,
    aggregates.area,
    candidates.area,
    allocations.area,
    usages.area,
    scheduling.area,
    projects.area,
    pools.area,
    fleet.area,
    applying.area,
    reports.area,
)
