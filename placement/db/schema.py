"""Creating, upgrading and checking the schema.

Alembic is imported only to migrate, which spares each worker its memory.
"""

import re
from importlib import resources
from typing import TYPE_CHECKING

import sqlalchemy as sa

from placement.db import closing, locks, tables, timestamps
from placement.db.connection import fence
from placement.model import names
from placement.model.errors import SetupError

if TYPE_CHECKING:
    from alembic.config import Config

NEWEST_REVISION = tables.NEWEST_REVISION
# Not Alembic's default name, which OpenStack Placement uses for its own revisions.
VERSION_TABLE = "schema_version"
_OPENSTACK_REVISION = re.compile("[0-9a-f]{12}")


def alembic_config(connection: sa.Connection | None = None) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = str(resources.files("placement.migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def current_revision(connection: sa.Connection) -> str | None:
    """Return the schema's revision, or None if there is no schema.

    It raises SetupError for a database of OpenStack Placement.
    """
    inspector = sa.inspect(connection)
    revision: str | None = None
    if inspector.has_table(VERSION_TABLE):
        versions = sa.table(VERSION_TABLE, sa.column("version_num", sa.String))
        revision = connection.scalar(sa.select(versions.c.version_num))
    if revision is None and inspector.has_table(tables.OPENSTACK_TABLE):
        raise SetupError(
            "This is a database of OpenStack Placement. Set [placement_database] connection to "
            "an empty one, and copy this one there with `placement-manage db import URL`."
        )
    return revision


def require_newest(connection: sa.Connection) -> None:
    revision = _upgradable_revision(connection)
    if revision != NEWEST_REVISION:
        state = f"is at revision {revision}, not {NEWEST_REVISION}" if revision else "has no schema"
        raise SetupError(f"The database {state}. Run `placement-manage db sync`.")
    if not fence.is_open(connection):
        raise SetupError(
            "An upgrade of the database is not complete. Run `placement-manage db sync`."
        )


def sync(connection: sa.Connection) -> None:
    """Shut out older servers, bring the schema up to date, and `complete` it."""
    # Before any read, whose lock on a table would hold up the upgrade that this one waits for.
    with locks.schema_lock(connection):
        _migrate(connection)
    complete(connection)


def _migrate(connection: sa.Connection) -> None:
    revision = _upgradable_revision(connection)
    if revision == NEWEST_REVISION and fence.is_open(connection):
        return
    # MariaDB and MySQL commit each CREATE TABLE, so a creation can stop half-way.
    if (
        revision is None
        and tables.metadata.tables.keys() & sa.inspect(connection).get_table_names()
    ):
        raise SetupError(
            "The database has tables of this service but no revision. Unless another command is "
            "creating them now, their creation was interrupted: drop the database, and create it "
            "again. If they hold your data, run `placement-manage db stamp` instead."
        )
    if revision != NEWEST_REVISION:
        from alembic import command

        fence.shut_out_others(connection)
        command.upgrade(alembic_config(connection), "head")
    fence.admit_only_this_release(connection)


def complete(connection: sa.Connection) -> None:
    """Store what only the installed release can work out: standard names, and trees' totals."""
    add_standard_names(connection)
    # Each tree that is locked gets its totals at the commit.
    locks.lock_trees(connection, closing.without_totals(connection))


def stamp(connection: sa.Connection, revision: str) -> None:
    """Record that the tables are those of `revision`, and run no migration."""
    from alembic import command
    from alembic.script import ScriptDirectory

    _upgradable_revision(connection)
    if _OPENSTACK_REVISION.fullmatch(revision):
        raise SetupError(
            f"{revision} is a revision id of OpenStack Placement, whose schema is not used here. "
            "Run `placement-manage db sync` to create the schema, or `placement-manage db import "
            "URL` to copy that service's database."
        )
    config = alembic_config(connection)
    known = sorted(each.revision for each in ScriptDirectory.from_config(config).walk_revisions())
    if revision not in (*known, "head"):
        raise SetupError(f"There is no revision {revision!r}. Name {', '.join(known)} or head.")
    # Once stamped, an empty database would never get its tables.
    if not sa.inspect(connection).has_table(tables.providers.name):
        raise SetupError("The database has no schema to stamp. Run `placement-manage db sync`.")
    command.stamp(config, revision, purge=True)
    if current_revision(connection) == NEWEST_REVISION:
        fence.admit_only_this_release(connection)


def add_standard_names(connection: sa.Connection) -> None:
    """Store the classes and traits that the installed libraries know and the database does not."""
    for table, standard in (
        (tables.resource_classes, names.STANDARD_CLASSES),
        (tables.traits, names.STANDARD_TRAITS),
    ):
        stored = set(connection.scalars(sa.select(table.c.name)))
        rows = [
            {"name": n, "created_at": timestamps.now(connection)}
            for n in standard
            if n not in stored
        ]
        if rows:
            connection.execute(sa.insert(table), rows)


def _upgradable_revision(connection: sa.Connection) -> str | None:
    """Return the current revision, or raise SetupError if no migration here starts from it."""
    revision = current_revision(connection)
    # Revisions are numbers of one width, so they sort as text.
    if revision is not None and revision > NEWEST_REVISION:
        raise SetupError(
            f"The database is at revision {revision}, and this release knows none after "
            f"{NEWEST_REVISION}. Install a newer release."
        )
    return revision
