"""The fence that stops the servers of an older release once the schema is being upgraded.

Such a server would not keep up what the newer schema adds. So each revision has an empty table that
is named after it, and a server's every write and health check reads that of its own revision. An
upgrade first drops that table, which waits for the writes that have read it and fails all others.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from placement.db.connection import engines, errors
from placement.db.connection.driver import defer, fetch
from placement.db.tables import NEWEST_REVISION
from placement.model.errors import Unavailable

NAMES = re.compile("fence_[0-9]{4}")
_EXPLANATION = (
    f"The database has been upgraded past revision {NEWEST_REVISION}, which this server needs. "
    "Nothing was changed. Replace this server with one of the newer release."
)
_OWN = f"fence_{NEWEST_REVISION}"
_READ = f"SELECT 1 FROM {_OWN}"
_LOCK = f"LOCK TABLE {_OWN} IN ACCESS SHARE MODE".encode()  # as that does, but with no plan


class Outdated(Unavailable):
    """This server's release is shut out."""


@contextmanager
def writing(connection: sa.Connection) -> Iterator[None]:
    """Start a server's transaction, which raises Outdated if its release is shut out."""
    with _as_outdated():
        if connection.dialect.name == "postgresql":
            # In place of the driver's own BEGIN, so that neither costs a round trip.
            driver: Any = connection.connection.dbapi_connection
            if not driver.autocommit:
                driver.autocommit = True
            connection.begin()
            defer(connection, b"BEGIN ISOLATION LEVEL READ COMMITTED", _LOCK)
        else:
            engines.begin(connection, writing=True)
            fetch(connection, _READ)
        yield


def require_open(connection: sa.Connection) -> None:
    """Raise Outdated if this release is shut out."""
    with _as_outdated():
        connection.exec_driver_sql(_READ)


@contextmanager
def _as_outdated() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        if errors.is_unknown_table(error) and _OWN in str(error.orig):
            raise Outdated(_EXPLANATION) from error
        raise


def is_open(connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(_OWN)


def shut_out_others(connection: sa.Connection) -> None:
    for name in sa.inspect(connection).get_table_names():
        if NAMES.fullmatch(name) and name != _OWN:
            _table(name).drop(connection)


def admit_only_this_release(connection: sa.Connection) -> None:
    shut_out_others(connection)
    _table(_OWN).create(connection, checkfirst=True)


def _table(name: str) -> sa.Table:
    key = sa.Column("id", sa.Integer, primary_key=True, autoincrement=False)  # for clusters' sake
    return sa.Table(name, sa.MetaData(), key, mysql_engine="InnoDB")
