"""Creating, upgrading and checking the schema."""

from importlib import resources

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from placement.db import tables
from placement.model import clock, names

# Not Alembic's default name, which OpenStack Placement uses for its own revisions.
VERSION_TABLE = "schema_version"


def alembic_config(connection: sa.Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    folder = str(resources.files("placement.migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def newest_revision() -> str | None:
    return ScriptDirectory.from_config(alembic_config()).get_current_head()


def current_revision(connection: sa.Connection) -> str | None:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    return context.get_current_revision()


def sync(connection: sa.Connection) -> None:
    """Bring the schema, and the standard names, up to date."""
    command.upgrade(alembic_config(connection), "head")
    add_standard_names(connection)


def add_standard_names(connection: sa.Connection) -> None:
    """Store the classes and traits that the installed libraries know and the database does not."""
    for table, standard in (
        (tables.resource_classes, names.STANDARD_CLASSES),
        (tables.traits, names.STANDARD_TRAITS),
    ):
        stored = set(connection.scalars(sa.select(table.c.name)))
        rows = [{"name": n, "created_at": clock.now()} for n in standard if n not in stored]
        if rows:
            connection.execute(sa.insert(table), rows)
