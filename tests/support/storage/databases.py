"""Throw-away databases on the engine that PLACEMENT_TEST_ENGINE names."""

import contextlib
import functools
import os
import tempfile
import uuid
from pathlib import Path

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
_CHILDREN_FIRST = tables.metadata.sorted_tables[::-1]
_HAVE_ROWS = sa.select(*(sa.exists().select_from(table) for table in _CHILDREN_FIRST))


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
    """The URL of a new SQLite file with the schema, whatever the engine under test."""
    with (folder / "books.db").open("xb") as file:
        file.write(_synced_bytes())
    return f"sqlite:///{file.name}"


@functools.cache
def _synced_bytes():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "books.db")
        with contextlib.closing(Database(DatabaseSettings(f"sqlite:///{path}"))) as database:
            database.write(schema.sync)
        return path.read_bytes()  # which is all of it, since closing empties the write-ahead log


def wipe(connection):
    """Leave only what `db sync` stores. It runs before most tests, so it skips what is clean."""
    lacks_names = False
    for table, has_rows in zip(_CHILDREN_FIRST, connection.execute(_HAVE_ROWS).one(), strict=True):
        if table in _STANDARD_NAMES:
            stored = set(connection.scalars(sa.select(table.c.name)).all())
            if custom := stored.difference(_STANDARD_NAMES[table]):
                connection.execute(sa.delete(table).where(table.c.name.in_(custom)))
            lacks_names |= not stored.issuperset(_STANDARD_NAMES[table])
        elif has_rows:
            # MariaDB checks a table's references to itself row by row.
            for key in table.foreign_keys:
                if key.column.table is table:
                    connection.execute(sa.update(table).values({key.parent: None}))
            connection.execute(sa.delete(table))
    if lacks_names:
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
