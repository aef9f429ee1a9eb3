"""Whether the database is ready: the health check, and the wait for its server at start-up."""

import itertools
import logging
import threading
import time
from concurrent.futures import Future

import sqlalchemy as sa

from placement.db import unfinished_import
from placement.db.connection import engines, errors, fence
from placement.db.connection.database import Database
from placement.model.errors import SetupError, Unavailable
from placement.model.settings import DatabaseSettings

_LOG = logging.getLogger(__name__)

TIMEOUT_SECONDS = 2.0
# A check of a database that hangs keeps its thread and its connection, so there are only a few.
_CHECK_THREADS = threading.BoundedSemaphore(3)


def require_answer(database: Database) -> None:
    """Raise Unavailable unless the database answers within TIMEOUT_SECONDS, fit to be served.

    The query runs in a thread of its own, so the limit holds even if the database hangs.
    """
    deadline = time.monotonic() + TIMEOUT_SECONDS
    answer: Future[bool] = Future()

    def check() -> None:
        try:
            answer.set_result(database.read_autocommit(_has_unfinished_import))
        except Exception as error:
            answer.set_exception(error)
        finally:
            _CHECK_THREADS.release()

    if _CHECK_THREADS.acquire(timeout=TIMEOUT_SECONDS):
        # Not an executor, whose threads would hold up the worker's exit.
        threading.Thread(target=check, name="health-probe", daemon=True).start()
    try:
        is_marked = answer.result(deadline - time.monotonic())
    except fence.Outdated:
        raise
    except (Unavailable, TimeoutError) as error:
        raise Unavailable("The database does not answer.") from error
    except Exception as error:
        # No outage, but a load balancer must still pass this server over.
        raise Unavailable("The database cannot be used. The log has the cause.") from error
    if is_marked:
        raise Unavailable(unfinished_import.EXPLANATION)
    database.standby.require_flowing()


def _has_unfinished_import(connection: sa.Connection) -> bool:
    fence.require_open(connection)  # first, since a newer schema may lack the other table
    return unfinished_import.is_marked(connection)


def wait_for_server(settings: DatabaseSettings) -> None:
    """Wait until the server's outage is over or the retries are spent.

    Any other failure, such as a wrong password, ends the wait, because waiting would not change it.
    Reporting a driver's error is left to the first real use.
    """
    try:
        _wait(settings)
    except SetupError as error:
        raise engines.with_origin(error, settings) from error


def _wait(settings: DatabaseSettings) -> None:
    url = engines.parse_url(settings.connection, settings.connection_parameters)
    if url.get_backend_name() == "sqlite":
        return
    engine = engines.open_url(url, poolclass=sa.NullPool)
    for _ in itertools.count() if settings.max_retries == -1 else range(settings.max_retries):
        try:
            engine.connect().close()
            return
        except sa.exc.DBAPIError as error:
            if not (errors.is_outage_on_connect(error) or _is_starting_or_stopping(engine)):
                return
            _LOG.warning(
                "%sThe database server is down. Trying again in %d s. (%s)",
                settings.origin and f"{settings.origin}: ",
                settings.retry_interval,
                " ".join(str(error.orig).split()),
            )
        time.sleep(settings.retry_interval)


def _is_starting_or_stopping(engine: sa.Engine) -> bool:
    """Return whether libpq's ping finds a PostgreSQL server that is not accepting connections.

    This works even if the server's messages are not in English.
    """
    if engine.name != "postgresql":
        return False
    from psycopg import conninfo, pq

    _, parameters = engine.dialect.create_connect_args(engine.url)
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    address = conninfo.make_conninfo(**{k: v for k, v in parameters.items() if k in known})
    return pq.PGconn.ping(address.encode()) == pq.Ping.REJECT
