"""Whether the database is ready: the health check, and the wait for its server at start-up."""

import itertools
import logging
import threading
import time
from concurrent.futures import Future

import sqlalchemy as sa

from placement.db import unfinished_import
from placement.db.connection import engines
from placement.db.connection.database import Database
from placement.model.errors import Unavailable
from placement.model.settings import DatabaseSettings

_LOG = logging.getLogger(__name__)

TIMEOUT_SECONDS = 2.0
# A check of a database that hangs keeps its thread and its connection, so there are only a few.
_CHECK_THREADS = threading.BoundedSemaphore(3)
# Too many connections, a Galera node that is not ready, shutting down; then the client's own codes
# for a server that it cannot reach or has lost.
_MARIADB_NOT_READY = {1040, 1047, 1053, 2002, 2003, 2006, 2013}


def require_answer(database: Database) -> None:
    """Raise Unavailable unless the database answers within TIMEOUT_SECONDS, fit to be served.

    The query runs in a thread of its own, so the limit holds even if the database hangs.
    """
    deadline = time.monotonic() + TIMEOUT_SECONDS
    answer: Future[bool] = Future()

    def check() -> None:
        try:
            answer.set_result(database.read_autocommit(unfinished_import.is_marked))
        except Exception as error:
            answer.set_exception(error)
        finally:
            _CHECK_THREADS.release()

    if _CHECK_THREADS.acquire(timeout=TIMEOUT_SECONDS):
        # Not an executor, whose threads would hold up the worker's exit.
        threading.Thread(target=check, name="health-probe", daemon=True).start()
    try:
        is_marked = answer.result(deadline - time.monotonic())
    except Exception as error:
        raise Unavailable("The database does not answer.") from error
    if is_marked:
        raise Unavailable(unfinished_import.EXPLANATION)


def wait_for_server(settings: DatabaseSettings) -> None:
    """Wait until the server answers or the retries are spent.

    It reports no failure, which is left to the first real use. A refusal, as of a wrong password,
    counts as an answer, because waiting would not change it.
    """
    url = engines.parse_url(settings.connection, settings.connection_parameters)
    if url.get_backend_name() == "sqlite":
        return
    engine = engines.open_url(url, poolclass=sa.NullPool)
    is_down = _postgresql_is_down if engine.name == "postgresql" else _mariadb_is_down
    for _ in itertools.count() if settings.max_retries == -1 else range(settings.max_retries):
        if not is_down(engine):
            return
        _LOG.warning("The database server is down. Trying again in %d s.", settings.retry_interval)
        time.sleep(settings.retry_interval)


def _postgresql_is_down(engine: sa.Engine) -> bool:
    """Return whether libpq's ping finds the server unreachable or not accepting connections.

    A failed connection has no error code that would tell.
    """
    from psycopg import conninfo, pq

    _, parameters = engine.dialect.create_connect_args(engine.url)
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    address = conninfo.make_conninfo(**{k: v for k, v in parameters.items() if k in known})
    return pq.PGconn.ping(address.encode()) in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)


def _mariadb_is_down(engine: sa.Engine) -> bool:
    try:
        engine.connect().close()
    except sa.exc.DBAPIError as error:
        return error.orig is not None and error.orig.args[0] in _MARIADB_NOT_READY
    return False
