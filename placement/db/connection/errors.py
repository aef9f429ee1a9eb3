"""Classifying the three drivers' errors by what should happen next: retry, reconnect or give up."""

import sqlite3

import sqlalchemy as sa

# Serialization failure, deadlock, lock time-out.
_POSTGRESQL_RACES = {"40001", "40P01", "55P03"}
# Record changed, lock time-out, deadlock (which is also how Galera reports a failed certification).
_MARIADB_RACES = {1020, 1205, 1213}
_SQLITE_RACES = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
# Read-only, as a standby or a former primary is. 1047 is a Galera node outside the quorum.
_WRONG_SERVER = {"25006", 1047, 1290, 1792, 1836}


class Raced(Exception):
    """Another transaction changed what this one had read. It is safe to run it again."""


def is_race(error: sa.exc.DBAPIError) -> bool:
    """Return whether the transaction lost to another, so that nothing of it is stored."""
    cause = error.orig
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in _SQLITE_RACES
    return not _codes(error).isdisjoint(_POSTGRESQL_RACES | _MARIADB_RACES)


def needs_new_connections(error: sa.exc.DBAPIError) -> bool:
    """Return whether the connections lead to a server that has gone, or has given up its role."""
    return error.connection_invalidated or not _codes(error).isdisjoint(_WRONG_SERVER)


def is_outage(error: sa.exc.DBAPIError) -> bool:
    """Return whether the fault lies with the database's state, and not with the statement."""
    return needs_new_connections(error) or isinstance(error, sa.exc.OperationalError)


def _codes(error: sa.exc.DBAPIError) -> set[object]:
    """Return the error's SQLSTATE and its first argument, which is MariaDB's error number."""
    return {getattr(error.orig, "sqlstate", None), *(error.orig.args[:1] if error.orig else ())}
