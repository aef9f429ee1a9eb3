"""Sorting the three drivers' errors by what should happen next."""

import sqlite3

import sqlalchemy as sa

# Serialization failure, deadlock.
_POSTGRESQL_RACES = {"40001", "40P01"}
# Record changed, deadlock (which is also how Galera reports a failed certification).
_MARIADB_RACES = {1020, 1213}
_SQLITE_RACES = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}


class Raced(Exception):
    """Another transaction changed what this one had read. It is safe to run it again."""


def is_race(error: sa.exc.DBAPIError) -> bool:
    """The database rolled this transaction back in favour of another."""
    cause = error.orig
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in _SQLITE_RACES
    code = cause.args[0] if cause and cause.args else None
    return getattr(cause, "sqlstate", None) in _POSTGRESQL_RACES or code in _MARIADB_RACES


def is_outage(error: sa.exc.DBAPIError) -> bool:
    """The fault lies with the database's state, not with the statement."""
    return error.connection_invalidated or isinstance(error, sa.exc.OperationalError)
