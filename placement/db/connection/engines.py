"""Connections to SQLite, PostgreSQL, MariaDB and MySQL, set up to behave alike.

MariaDB and MySQL share the backend `mysql`. Only a connection tells which of them a URL names.
"""

import logging
import re
import time
from typing import Any
from urllib.parse import parse_qsl

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection import versions
from placement.db.connection.driver import defer, fetch, replan_when_slow, set_read_timeout
from placement.db.connection.standby import Standby
from placement.model.errors import SetupError
from placement.model.settings import DatabaseSettings

_DRIVERS = {
    "sqlite": "sqlite+pysqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_PACKAGES = {"postgresql": "psycopg", "mysql": "PyMySQL"}
_MYSQL_SETUP = (
    "SET sql_mode = 'TRADITIONAL', time_zone = '+00:00', group_concat_max_len = 1073741824"
)
_SESSION_SETUP = {
    "SQLite": (
        "PRAGMA synchronous = FULL",
        "PRAGMA foreign_keys = ON",
        "PRAGMA cache_size = -16384",
    ),
    "PostgreSQL": (
        # Compiling or planning one of our queries takes longer than running it.
        "SET jit = off",
        "SET plan_cache_mode = force_generic_plan",
        # A plan that was made while a table was tiny must stay good as the table grows.
        "SET enable_seqscan = off",
        "SET enable_bitmapscan = off",
        # A command or a server that vanishes must not keep its session for the kernel's two hours.
        "SET tcp_keepalives_idle = 10",
        "SET tcp_keepalives_interval = 3",
        "SET tcp_keepalives_count = 3",
    ),
    # A subquery runs once for each tree, so caching its answers only costs time.
    "MariaDB": (f"{_MYSQL_SETUP}, optimizer_switch = 'subquery_cache=off'",),
    "MySQL": (_MYSQL_SETUP,),
}
_LOCK_TIMEOUT = {
    "postgresql": "SET lock_timeout = '{0}s'",
    "mysql": "SET innodb_lock_wait_timeout = {0}, lock_wait_timeout = {0}",
}
_IDLE_TRANSACTION_TIMEOUT = {
    "PostgreSQL": "SET idle_in_transaction_session_timeout = '{0}s'",
    "MariaDB": "SET idle_transaction_timeout = {0}",
    "MySQL": "SET wait_timeout = {0}",  # which ends a session outside a transaction too
}
_BEGIN_SNAPSHOT = {
    "sqlite": "BEGIN",
    "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ",
    "mysql": "START TRANSACTION",
}
_ROW_ON_GALERA = "SHOW VARIABLES WHERE Variable_name = 'wsrep_on' AND Value = 'ON'"
_SQLITE_BUSY_SECONDS = 5
_CONNECT_SECONDS = 3
_RUNS_BEFORE_PREPARING = 1
# With these, a URL could turn text into bytes, clash with utf8mb4, or end transactions early.
_IGNORED_MYSQL_KEYS = ("use_unicode", "collation", "autocommit")
_LATE_AT = re.compile(r"@[^?]*\?[^=]*@")  # in what would be the name of a parameter
_MYSQL_TLS_FILES = ("ssl_ca", "ssl_cert", "ssl_key")
# DevStack's SQLAlchemy plugin, which counts statements for its own reports.
_IGNORED_PLUGIN = "dbcounter"


def parse_url(connection: str, parameters: str = "") -> sa.URL:
    """Return the URL with `parameters` added, and with our driver in place of any that it names."""
    try:
        url = sa.make_url(connection)
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError(
            "The database URL is malformed. It should look like postgresql://user@host/name, "
            "mysql://user@host/name or sqlite:////path/to/file."
        ) from None
    backend = url.get_backend_name()
    if backend not in _DRIVERS:
        raise SetupError(f"{backend} is not supported: use sqlite, postgresql, mariadb or mysql.")
    # The rest of such a password is taken for the host, which the driver's error would show.
    if backend != "sqlite" and ("@" in f"{url.host}{url.database}" or _LATE_AT.search(connection)):
        raise SetupError("The database URL has more than one @. In a password, write it as %40.")
    if url.port is not None and not 0 < url.port < 2**16:
        raise SetupError("The database URL's port must be from 1 to 65535.")
    url = url.set(drivername=_DRIVERS[backend]).update_query_pairs(parse_qsl(parameters))
    plugins = [name for name in url.normalized_query.get("plugin", ()) if name != _IGNORED_PLUGIN]
    url = url.difference_update_query(["plugin"]).update_query_pairs(("plugin", p) for p in plugins)
    if url.get_backend_name() == "mysql":
        # Existing URLs often say charset=utf8, which cannot hold every name.
        return url.difference_update_query(_IGNORED_MYSQL_KEYS).update_query_dict(
            {"charset": "utf8mb4"}
        )
    return url


def open_url(url: sa.URL, **options: Any) -> sa.Engine:
    """Return an engine for the URL. A missing package or a bad parameter raises SetupError."""
    backend = url.get_backend_name()
    try:
        engine = sa.create_engine(url, **options)
    except ImportError as error:
        if backend not in _PACKAGES:
            raise SetupError(f"This Python was built without SQLite: {error}") from error
        raise _missing_package(_PACKAGES[backend], backend) from error
    except (sa.exc.ArgumentError, ValueError, TypeError) as error:
        raise _bad_parameter(error) from error

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: sa.Dialect, _: object, args: Any, keywords: Any) -> Any:
        try:
            connection: Any = dialect.connect(*args, **keywords)
        except (TypeError, ValueError, NotImplementedError) as error:  # such as an unknown key
            raise _bad_parameter(error) from error
        except OSError as error:  # from loading a TLS file, which the error does not name
            files = (f"{key}={url.query[key]}" for key in _MYSQL_TLS_FILES if key in url.query)
            raise _bad_parameter(" ".join([str(error), *files])) from error
        except RuntimeError as error:
            # PyMySQL looks for a package only once an account's authentication needs it.
            if needed := re.match(r"'(\w+)' package is required", str(error)):
                raise _missing_package(needed[1], backend) from error
            raise
        if backend == "mysql" and not connection.db:
            connection.close()
            raise SetupError("The database URL names no database, as in mysql://user@host/name.")
        return connection

    return engine


def _missing_package(package: str, extra: str) -> SetupError:
    return SetupError(
        f"Connecting to the database needs the package {package}, which cannot be imported. "
        f"Install the `{extra}` extra: pip install 'fleet-placement[{extra}]'."
    )


def cannot_open(url: sa.URL, error: sa.exc.DBAPIError) -> SetupError:
    """Return the error for a failure to connect that is no outage, with the driver's reason."""
    reason = " ".join(str(error.orig).split())
    return SetupError(f"The database {url.database} cannot be opened: {reason}")


def with_origin(error: SetupError, settings: DatabaseSettings) -> SetupError:
    """Return an error in opening the database, with where its URL is set."""
    return SetupError(f"{settings.origin}: {error}" if settings.origin else str(error))


def _bad_parameter(error: object) -> SetupError:
    return SetupError(f"A parameter of the database URL, or a file it names, is unusable: {error}")


def create_engine(
    settings: DatabaseSettings,
    *,
    writing: bool,
    serving: bool = False,
    lock_timeout: int = 0,
    standby: Standby | None = None,
) -> sa.Engine:
    """Return the engine for writes or the engine for reads, with its sessions set up.

    Writers use READ COMMITTED, so they see all that was committed before they got a lock. Readers
    are in autocommit mode until `begin`. The timeouts of the settings hold only for `serving`. A
    wait for a lock then ends after half of `answer_timeout`, or after `lock_timeout`. While the
    `standby` is stalled, a wait for the server ends after a second, which frees its thread for
    reads. Connecting to an engine that is too old raises SetupError.
    """
    timeout = settings.answer_timeout if serving else 0
    idle_timeout = settings.idle_transaction_timeout if serving else 0
    url = parse_url(settings.connection, settings.connection_parameters)
    if settings.connection_debug >= 50:
        level = logging.DEBUG if settings.connection_debug >= 100 else logging.INFO
        logging.getLogger("sqlalchemy.engine").setLevel(level)
    backend = url.get_backend_name()
    url = url.set(query=_timeout_parameters(backend, timeout) | dict(url.query))
    options: dict[str, Any]
    if backend == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise SetupError(
                "SQLite needs a file, as in sqlite:////var/lib/placement/placement.db."
            )
        # The driver would begin late, and never for a read. `begin` does it instead.
        options = {"connect_args": {"isolation_level": None, "timeout": _SQLITE_BUSY_SECONDS}}
    else:
        options = {"isolation_level": "READ COMMITTED" if writing else "AUTOCOMMIT"}
        options["skip_autocommit_rollback"] = not writing
    if backend == "postgresql":
        options["connect_args"] = {"prepare_threshold": _RUNS_BEFORE_PREPARING}
        # The server's own placeholders, which psycopg need not search a statement for.
        options["paramstyle"] = "numeric_dollar"
    engine = open_url(
        url,
        pool_size=settings.max_pool_size,
        max_overflow=settings.max_overflow,
        pool_timeout=settings.pool_timeout,
        pool_recycle=settings.connection_recycle_time,
        pool_use_lifo=True,
        pool_reset_on_return=None,  # every transaction is ended by hand
        hide_parameters=True,
        **options,
    )

    if backend == "postgresql":
        # One INSERT for a claim's few rows is quicker than psycopg's pipeline.
        engine.dialect.use_insertmanyvalues_wo_returning = True
        replan_when_slow(engine)
        from placement.db.connection import pipeline  # which needs psycopg

        pipeline.install(engine)
    if backend == "mysql" and idle_timeout:
        _replace_when_idle(engine, idle_timeout / 2)

    @sa.event.listens_for(engine, "connect", insert=True)
    def set_up_session(driver_connection: Any, entry: sa.pool.ConnectionPoolEntry) -> None:
        if backend == "postgresql":
            driver_connection.cursor_factory = engine.dialect.loaded_dbapi.RawCursor
            if timeout:
                set_read_timeout(
                    driver_connection, lambda: 1 if standby and standby.is_stalled else timeout
                )
        cursor = driver_connection.cursor()
        try:
            name = entry.info["engine"] = versions.identify(backend, cursor)
        except SetupError:
            driver_connection.close()
            raise
        if backend == "mysql":
            # PyMySQL would send a claim's rows one at a time, as their INSERT has an expression.
            engine.dialect.use_insertmanyvalues_wo_returning = True
        if backend == "sqlite":
            _use_write_ahead_log(cursor)
        if backend == "mysql" and not writing:
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        if backend == "mysql":
            _enable_galera_sync_wait(cursor)
        for statement in _SESSION_SETUP[name]:
            cursor.execute(statement)
        if timeout and backend in _LOCK_TIMEOUT:
            # The server must end a lock wait itself: an abandoned session keeps its other locks.
            cursor.execute(_LOCK_TIMEOUT[backend].format(lock_timeout or max(1, timeout // 2)))
        if idle_timeout and name in _IDLE_TRANSACTION_TIMEOUT:
            # A proxy can keep a lost link open, so TCP keepalives may never free its locks.
            cursor.execute(_IDLE_TRANSACTION_TIMEOUT[name].format(idle_timeout))
        cursor.close()
        driver_connection.commit()

    return engine


def _replace_when_idle(engine: sa.Engine, seconds: float) -> None:
    """Make the pool replace a MySQL connection that `wait_timeout` has ended, or soon will."""

    @sa.event.listens_for(engine, "checkin")
    def note_return(_: object, entry: sa.pool.ConnectionPoolEntry) -> None:
        if entry.info.get("engine") == "MySQL":
            entry.info["usable_until"] = time.monotonic() + seconds

    @sa.event.listens_for(engine, "checkout")
    def check_age(_: object, entry: sa.pool.ConnectionPoolEntry, __: object) -> None:
        if time.monotonic() > entry.info.pop("usable_until", float("inf")):
            raise sa.exc.DisconnectionError("It has been idle for too long.")


def _timeout_parameters(backend: str, timeout: int) -> dict[str, str]:
    """Return the URL parameters for those timeouts that the driver itself supports."""
    if backend == "sqlite" or not timeout:
        return {}
    others = ("read_timeout", "write_timeout") if backend == "mysql" else ()
    connecting = {"connect_timeout": str(min(timeout, _CONNECT_SECONDS))}
    return connecting | dict.fromkeys(others, str(timeout))


def is_galera(connection: sa.Connection) -> bool:
    return connection.dialect.name == "mysql" and bool(fetch(connection, _ROW_ON_GALERA))


def _enable_galera_sync_wait(cursor: Any) -> None:
    """Make a Galera node catch up before it answers, or it could miss an acknowledged write."""
    if cursor.execute(_ROW_ON_GALERA):
        cursor.execute("SET wsrep_sync_wait = 7")


def _use_write_ahead_log(cursor: Any) -> None:
    """Put an SQLite file in WAL mode, unless it is a database of OpenStack Placement.

    The mode is stored in the file, and such a file must stay as it is.
    """
    cursor.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (tables.OPENSTACK_TABLE,))
    if not cursor.fetchall():
        cursor.execute("PRAGMA journal_mode = WAL")


def allow_scans(connection: sa.Connection) -> None:
    """Allow sequential scans in this transaction, for work on whole tables.

    Our PostgreSQL sessions turn them off, which would make such work slow.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL enable_seqscan = on")


def begin(connection: sa.Connection, *, writing: bool) -> None:
    """Start a transaction. An SQLite writer takes the file's lock first, so it cannot deadlock."""
    connection.begin()
    if not writing and connection.dialect.name == "postgresql":
        defer(connection, _BEGIN_SNAPSHOT["postgresql"].encode())
    elif not writing:
        fetch(connection, _BEGIN_SNAPSHOT[connection.dialect.name])
    elif connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
