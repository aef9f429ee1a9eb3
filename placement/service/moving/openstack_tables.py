"""The tables and columns of OpenStack Placement that the import reads."""

import sqlalchemy as sa

_TIMESTAMPS = ("created_at", "updated_at")


def _table(name: str, *columns: str) -> sa.TableClause:
    """Return a table in which only the timestamps have a type.

    Other values come as the driver gives them, so a single-precision ratio on MariaDB has the six
    digits that OpenStack Placement shows.
    """
    return sa.table(
        name, *(sa.column(c, sa.DateTime if c in _TIMESTAMPS else None) for c in columns)
    )


resource_classes = _table("resource_classes", "id", "name", *_TIMESTAMPS)
traits = _table("traits", "id", "name", *_TIMESTAMPS)
aggregates = _table("placement_aggregates", "id", "uuid")
providers = _table(
    "resource_providers", "id", "uuid", "name", "generation", "parent_provider_id", *_TIMESTAMPS
)
inventories = _table(
    "inventories",
    "resource_provider_id",
    "resource_class_id",
    "total",
    "reserved",
    "min_unit",
    "max_unit",
    "step_size",
    "allocation_ratio",
    *_TIMESTAMPS,
)
provider_traits = _table("resource_provider_traits", "resource_provider_id", "trait_id")
provider_aggregates = _table("resource_provider_aggregates", "resource_provider_id", "aggregate_id")
projects = _table("projects", "id", "external_id")
users = _table("users", "id", "external_id")
consumers = _table("consumers", "id", "uuid", "project_id", "user_id", "generation", *_TIMESTAMPS)
allocations = _table(
    "allocations", "consumer_id", "resource_provider_id", "resource_class_id", "used", "created_at"
)

# Older databases have neither this table nor the column that points to it.
consumer_types = _table("consumer_types", "id", "name")
consumer_type_id: sa.ColumnClause[int] = sa.literal_column("consumers.consumer_type_id")

REQUIRED = (
    resource_classes,
    traits,
    aggregates,
    providers,
    inventories,
    provider_traits,
    provider_aggregates,
    projects,
    users,
    consumers,
    allocations,
)
NAMES = {table.name for table in (*REQUIRED, consumer_types)}
