"""The tables and columns of OpenStack Placement that are imported and exported."""

import os_resource_classes
import sqlalchemy as sa

from placement.model.errors import SetupError, listed

TIMESTAMPS = ("created_at", "updated_at")
INVENTORY_FIELDS = ("total", "reserved", "min_unit", "max_unit", "step_size", "allocation_ratio")
# A standard class has its position in the library's list as its id, whether it is stored or not.
STANDARD_CLASS_IDS = {name: id_ for id_, name in enumerate(os_resource_classes.STANDARDS)}
FIRST_CUSTOM_CLASS_ID = 10_000


def _table(name: str, *columns: str) -> sa.TableClause:
    """Return a table in which only the timestamps have a type.

    Other values come as the driver gives them, so a single-precision ratio on MariaDB has the six
    digits that OpenStack Placement shows.
    """
    return sa.table(
        name, *(sa.column(c, sa.DateTime if c in TIMESTAMPS else None) for c in columns)
    )


resource_classes = _table("resource_classes", "id", "name", *TIMESTAMPS)
traits = _table("traits", "id", "name", *TIMESTAMPS)
aggregates = _table("placement_aggregates", "id", "uuid")
providers = _table(
    "resource_providers", "id", "uuid", "name", "generation", "parent_provider_id", *TIMESTAMPS
)
inventories = _table(
    "inventories", "resource_provider_id", "resource_class_id", *INVENTORY_FIELDS, *TIMESTAMPS
)
provider_traits = _table("resource_provider_traits", "resource_provider_id", "trait_id")
provider_aggregates = _table("resource_provider_aggregates", "resource_provider_id", "aggregate_id")
projects = _table("projects", "id", "external_id")
users = _table("users", "id", "external_id")
consumers = _table("consumers", "id", "uuid", "project_id", "user_id", "generation", *TIMESTAMPS)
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


def present(connection: sa.Connection, role: str) -> list[sa.TableClause]:
    """Return those of these tables that the database has, or raise SetupError if it lacks any.

    Only `consumer_types` may be missing. `role` is what the message calls the database.
    """
    inspector = sa.inspect(connection)
    names = set(inspector.get_table_names())
    sync = "Run OpenStack Placement's own `placement-manage db sync` on it first."
    if providers.name not in names:
        raise SetupError(
            f"The {role} is not an OpenStack Placement database: it has no table {providers.name}."
            + (f" {sync}" if role == "target" and not names else "")
        )
    missing = []
    for table in REQUIRED:
        if table.name in names:
            found = {column["name"] for column in inspector.get_columns(table.name)}
            missing += [f"{table.name}.{c.name}" for c in table.c if c.name not in found]
        else:
            missing.append(table.name)
    if missing:
        raise SetupError(f"The {role}'s schema is too old: it lacks {listed(missing)}. {sync}")
    return [table for table in (*REQUIRED, consumer_types) if table.name in names]
