"""Classifying the three drivers' errors by what should happen next: retry, reconnect or give up.

An outage is a state of the database that can pass, so that the same request may work later. Only
what is listed here is one. The drivers' OperationalError does not tell, since it also covers a
wrong password, a missing privilege and, on SQLite, a syntax error.
"""

import re
import sqlite3
import ssl

import sqlalchemy as sa

_SQLITE_RACES = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
_SQLITE_OUTAGES = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PROTOCOL,  # too much contention for the write-ahead log
}
# The servers' codes: PostgreSQL's are SQLSTATEs, and those of MariaDB and MySQL are numbers.
_RACES = {
    *("40001", "40P01", "55P03"),  # serialization failure, deadlock, lock time-out
    *(1020, 1205),  # record changed, lock time-out
    *(1213, 3101),  # deadlock or a failed certification: on Galera, on Group Replication
    3058,  # MySQL's deadlock over an advisory lock
}
# Read-only, as a standby or a former primary is. 1047 is a Galera node outside the quorum.
_WRONG_SERVER = {"25006", 1047, 1290, 1792, 1836}
_OUTAGES = {
    # Whole SQLSTATE classes: connection, resources, operator intervention, and system errors.
    *("08", "53", "57", "58"),
    "40003",  # the statement's outcome is unknown
    *(2002, 2003, 2006, 2013, 2055),  # the server cannot be reached, or was lost
    *(1152, 1158, 1159, 1160, 1161, 1184),  # the server lost the connection
    *(1053, 3032),  # shutting down, offline mode
    *(1040, 1135, 1203, 1226, 1637),  # too many connections, threads or transactions
    *(3, 1021, 1026, 1030, 1037, 1041, 1114),  # the disk or the memory is full or fails
    *(1180, 3100),  # the storage engine or replication failed during a commit
    *(1317, 1927, 1969, 3024),  # killed, or past MariaDB's or MySQL's statement time-out
    *(9001, 9002),  # ProxySQL finds no server
}
# libpq gives no code for a failure to connect, so its text must tell.
_POSTGRESQL_OUTAGE = re.compile(
    "Connection refused|Connection reset|timed out|timeout expired|unreachable|No route to host"
    "|Cannot assign requested address|Resource temporarily unavailable"
    "|could not translate host name|failed to resolve host"
    '|on socket "[^"]*" failed: No such file'
    "|server closed the connection|connection is (closed|lost)|SSL SYSCALL|unexpected eof"
    "|SSL connection has been closed|terminating connection"
    "|session is read-only|server is in hot standby"  # no server takes writes yet
    "|the database system is|too many (clients|connections)|connection slots"
    "|out of (shared )?memory|could not fork|error response during SSL exchange"
    "|no more connections allowed|server login has been failing|(login|wait)_timeout"  # PgBouncer
)
# A statement stops the COMMIT behind it by casting this to a number, as plain SQL has no RAISE.
CALLED_OFF = "harmless: placement met a quota or a race, and runs the transaction again"


class Raced(Exception):
    """Another transaction changed what this one had read. It is safe to run it again."""


class NeedsSnapshot(Exception):
    """A read outside a transaction has met a write, or cannot tell. It must run on a snapshot."""


def is_race(error: sa.exc.DBAPIError) -> bool:
    """Return whether the transaction lost to another, so that nothing of it is stored."""
    if isinstance(error.orig, sqlite3.Error):
        return _sqlite_code(error.orig) in _SQLITE_RACES
    return _code(error) in _RACES


def is_called_off(error: sa.exc.DBAPIError) -> bool:
    """Return whether a statement has failed on purpose, so that nothing is stored."""
    return _code(error) == "22P02" and CALLED_OFF in str(error.orig)


def is_unknown_table(error: sa.exc.DBAPIError) -> bool:
    if isinstance(error.orig, sqlite3.Error):
        return str(error.orig).startswith("no such table")  # it has no code of its own
    return _code(error) in ("42P01", 1146)


def needs_new_connections(error: sa.exc.DBAPIError) -> bool:
    """Return whether the connections lead to a server that has gone, or has given up its role."""
    return error.connection_invalidated or _code(error) in _WRONG_SERVER


def is_outage(error: sa.exc.DBAPIError) -> bool:
    """Return whether a statement failed for the database's state, and not for a lasting fault."""
    if needs_new_connections(error):
        return True
    if isinstance(error.orig, sqlite3.Error):
        return _sqlite_code(error.orig) in _SQLITE_OUTAGES
    if (code := _code(error)) is None:
        return _is_libpq_outage(str(error.orig))
    return code in _OUTAGES or (isinstance(code, str) and code[:2] in _OUTAGES)


def is_outage_on_connect(error: sa.exc.DBAPIError) -> bool:
    """Return whether connecting failed for the database's state, and not for a lasting fault."""
    # PyMySQL reports these as a server that it cannot reach or has lost.
    cause = error.orig and error.orig.__context__
    if isinstance(cause, PermissionError | ssl.SSLError):
        return isinstance(cause, ssl.SSLEOFError | ssl.SSLSyscallError | ssl.SSLZeroReturnError)
    return is_outage(error)


def _is_libpq_outage(message: str) -> bool:
    """Return whether the message tells of an outage at every address that was tried.

    `localhost` is often two addresses, of which one refuses while the other rejects a password.
    """
    first, *attempts = message.split("\n- host: ")
    return all(_POSTGRESQL_OUTAGE.search(each) for each in attempts or [first])


def _code(error: sa.exc.DBAPIError) -> str | int | None:
    """Return MariaDB's or MySQL's error number, or else PostgreSQL's SQLSTATE, if there is one."""
    first = error.orig.args[0] if error.orig and error.orig.args else None
    return first if isinstance(first, int) else getattr(error.orig, "sqlstate", None)


def _sqlite_code(error: sqlite3.Error) -> int:
    """Return the primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
