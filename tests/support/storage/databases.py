"""Throw-away databases on the engine that PLACEMENT_TEST_ENGINE names."""

import contextlib
import os
import uuid

import sqlalchemy as sa

from placement.db import schema, tables
from placement.db.connection import engines
from placement.db.connection.database import Database
from placement.model import names
from placement.model.settings import DatabaseSettings

ENGINE = os.environ.get("PLACEMENT_TEST_ENGINE", "sqlite")
_SERVERS = {
    "postgresql": os.environ.get(
        "PLACEMENT_TEST_POSTGRESQL", "postgresql://root@127.0.0.1/postgres"
    ),
    "mariadb": os.environ.get("PLACEMENT_TEST_MARIADB", "mysql://root@127.0.0.1/mysql"),
    "mysql": os.environ.get("PLACEMENT_TEST_MYSQL", "mysql://root@127.0.0.1/mysql"),
}
ENGINES = ("sqlite", *_SERVERS)
BACKEND = "mysql" if ENGINE == "mariadb" else ENGINE  # MariaDB and MySQL share one
_STANDARD_NAMES = {
    tables.resource_classes: names.STANDARD_CLASSES,
    tables.traits: names.STANDARD_TRAITS,
}


@contextlib.contextmanager
def scratch_database(folder, engine=ENGINE):
    """The URL of a new database without a schema. Its name is random, so runs never meet."""
    name = f"placement_test_{uuid.uuid4().hex[:16]}"
    if engine == "sqlite":
        yield f"sqlite:///{folder / name}.db"
        return
    url = sa.make_url(_SERVERS[engine])
    server = sa.create_engine(
        engines.parse_url(_SERVERS[engine]), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield url.set(database=name).render_as_string(hide_password=False)
    finally:
        force = " WITH (FORCE)" if engine == "postgresql" else ""
        with server.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name}{force}")


def synced_file(folder):
    """The URL of an SQLite file with the schema, whatever the engine under test."""
    url = f"sqlite:///{folder}/books.db"
    with contextlib.closing(Database(DatabaseSettings(url))) as database:
        database.write(schema.sync)
    return url


def wipe(connection):
    """Leave only what `db sync` stores."""
    for table in reversed(tables.metadata.sorted_tables):
        # MariaDB checks a table's references to itself row by row.
        for key in table.foreign_keys:
            if key.column.table is table:
                connection.execute(sa.update(table).values({key.parent: None}))
        delete = sa.delete(table)
        if table in _STANDARD_NAMES:
            stored = set(connection.scalars(sa.select(table.c.name)))
            delete = delete.where(table.c.name.in_(stored - set(_STANDARD_NAMES[table])))
        connection.execute(delete)
    schema.add_standard_names(connection)


def contents(connection):
    """Every row of every table, to show that a request changed nothing."""
    return {
        table.name: connection.execute(sa.select(table).order_by(*table.primary_key)).all()
        for table in tables.metadata.sorted_tables
    }


@contextlib.contextmanager
def on_each_statement(database, listener):
    with contextlib.ExitStack() as listening:
        for engine in (database.reader, database.writer):
            sa.event.listen(engine, "before_cursor_execute", listener)
            listening.callback(sa.event.remove, engine, "before_cursor_execute", listener)
        yield


@contextlib.contextmanager
def recorded_statements(database):
    """A list that gains the text of each statement that `database` runs."""
    statements = []
    with on_each_statement(database, lambda _c, _cursor, text, *_: statements.append(text)):
        yield statements
